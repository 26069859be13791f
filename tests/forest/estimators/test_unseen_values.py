"""Intervals for rows that hold a level, a blank or a number that the fit never saw."""

import numpy as np
import pytest

import hornbeam as hb


@pytest.fixture(scope="module", params=[hb.XBARTRegressor, hb.BARTRegressor])
def model(request):
    rng = np.random.default_rng(0)
    X = {"x": rng.uniform(0, 100, 500), "side": rng.choice(["north", "south"], 500), "idle": rng.random(500)}
    y = 0.3 * X["x"] + 10 * (X["side"] == "north") + rng.normal(size=500)
    return request.param(n_draws=100, n_jobs=1, random_state=0).fit(X, y)


def interval(model, **changes):
    return model.predict_interval({"x": 50.0, "side": "south", "idle": 0.5} | changes)[0]


def test_an_unseen_level_may_be_either_level(model):
    low, high = interval(model, side="nroth")
    assert 11 < low < 15 and 25 < high < 29
    rows = {"x": [50.0, 50.0], "side": ["nroth", "south"], "idle": [0.5, 0.5]}
    assert model.predict_draws(rows).mean(axis=1) == pytest.approx(model.predict(rows))
    assert model.predict_interval(rows)[0] == pytest.approx([low, high])


def test_an_unforeseen_blank_may_be_any_number(model):
    low, high = interval(model, x=None)
    assert -3 < low < 5 and 25 < high < 33


@pytest.mark.parametrize("x", [140.0, 900.0, -40.0])
def test_an_interval_beyond_the_range_holds_the_continued_line(model, x):
    low, high = interval(model, x=x)
    assert low < 0.3 * x < high and high - low < 4 * 0.3 * (abs(x - 50) - 50)


def test_rows_within_the_range_or_beyond_that_of_an_idle_column_stay_narrow(model):
    for changes in {"x": 100.0}, {"x": 0.0}, {"idle": 1.4}, {"idle": None}:
        assert np.ptp(interval(model, **changes)) < 5


def amounts(rng, n_rows):
    X = {
        "x": rng.uniform(0, 3, n_rows),
        "kind": rng.choice(["a", "b", "c"], n_rows),
        "idle": rng.random(n_rows),
    }
    return X, np.exp(1 + X["x"] + (X["kind"] == "c") + rng.normal(0, 0.15, n_rows))


@pytest.fixture(scope="module")
def of_amounts():
    return hb.XBARTRegressor(family="positive", n_jobs=1, random_state=0).fit(
        *amounts(np.random.default_rng(0), 1000)
    )


@pytest.mark.filterwarnings("ignore:.*Column")
@pytest.mark.parametrize(("column", "value"), [("x", np.nan), ("kind", "new"), ("idle", np.nan)])
def test_amounts_with_a_hidden_column_keep_their_total_and_their_coverage(of_amounts, column, value):
    X, y = amounts(np.random.default_rng(1), 2000)
    hidden = X | {column: np.full(len(y), value)}
    assert of_amounts.predict(hidden).mean() == pytest.approx(y.mean(), rel=0.12)
    low, high = of_amounts.predict_interval(hidden).T
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.96  # over 7 standard errors of the sample each way
    assert of_amounts.predict_exceedance(hidden, high) == pytest.approx(0.05, abs=1e-3)


def test_an_amount_has_one_interval_alone_and_beside_a_blank(of_amounts):
    rows = [{"x": x, "kind": "a", "idle": 0.5} for x in (1.0, None)]
    alone = np.vstack([of_amounts.predict_interval(row) for row in rows])
    assert np.array_equal(of_amounts.predict_interval(rows), alone)


@pytest.mark.filterwarnings("ignore:.*Column")
def test_exceedances_invert_the_quantiles_of_rows_inside_and_beyond_the_range(of_amounts):
    rows = [{"x": x, "kind": "a", "idle": 0.5} for x in (1.0, 4.0, 2.0, -1.0)]
    low, high = of_amounts.predict_interval(rows).T
    assert high[1] / low[1] > 1.5 * high[2] / low[2]
    assert of_amounts.predict_exceedance(rows, high) == pytest.approx(0.05, abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*Column")
def test_a_later_row_beyond_a_range_is_widened_for_both():
    rng, days = np.random.default_rng(0), np.datetime64("2022-01-01") + np.arange(800)
    x = rng.uniform(0, 10, 800)
    y = x + np.cumsum(rng.normal(0, 0.2, 800)) + rng.normal(size=800)
    model = hb.XBARTRegressor(random_state=0).fit({"day": days, "x": x}, y)
    rows = {"day": days[-1] + np.array([-9, 150, -9, 150]), "x": [10, 10, 14, 14]}
    high = model.predict_quantiles(rows, 0.95)
    inside, later, beyond, both = np.square(high - model.predict(rows))
    assert min(later, beyond) > 2 * inside and both == pytest.approx(later + beyond - inside, rel=0.1)
    assert model.predict_exceedance(rows, high) == pytest.approx(0.05, abs=1e-3)

import datetime as dt
import itertools

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.forest.quantiles import draw_quantiles
from tests.forest.inspection.test_attribution import dated_table
from tests.forest.made_up import made_up


@pytest.mark.parametrize("column", ["size", "town", "count", "day"])
@pytest.mark.parametrize("family", ["lognormal", "categorical"])
def test_curves_are_predictions_with_the_column_overwritten(family, column):
    fit = made_up(family, X=dated_table(50))
    found = fit.model.partial_dependence(column, fit.X, grid=6, level=0.5, max_rows=20)
    assert 5 <= len(found.grid) <= 6 and set(found.grid) <= set(fit.X[column])
    for at, value in enumerate(found.grid):
        draws = fit.model.predict_draws(fit.X[found.rows].with_columns(pl.lit(value).alias(column)))
        np.testing.assert_allclose(found.individual[:, at], draws.mean(axis=-1))
        np.testing.assert_allclose(
            found.individual_high[:, at], np.quantile(draws, 0.75, -1, method="weibull")
        )
        np.testing.assert_allclose(found.mean[at], draws.mean(axis=(0, -1)))
        np.testing.assert_allclose(found.low[at], np.quantile(draws.mean(axis=0), 0.25, -1, method="weibull"))
    assert found.to_frame()["mean"].to_list() == found.mean.ravel().tolist()


def test_without_rows_the_stored_histograms_stand_in():
    X = np.array([[a, b] for a in range(5) for b in (0, 0, 0, 1)], float)
    model = made_up(X=X).model
    stored, given = model.partial_dependence(0), model.partial_dependence("x0", X)
    assert stored.grid == given.grid == [0, 1, 2, 3, 4] and model.partial_dependence(-1).grid == [0, 1]
    np.testing.assert_allclose(stored.mean, given.mean)


def test_a_given_grid_may_hold_blanks_and_dates():
    model = made_up(X=dated_table(50)).model
    for column, grid in [("town", ["town 3", None]), ("size", [None, 1]), ("day", [dt.date(2021, 3, 1)])]:
        assert model.partial_dependence(column, grid=grid).to_frame()["value"].to_list() == grid


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("twon", {}, "Did you mean 'town'"),
        (4, {}, "position 4"),
        ("<b>colour</b>", {"grid": ["gren"]}, "Did you mean 'green'"),
        ("size", {"grid": ["large"]}, "not a number"),
        ("size", {"grid": []}, "no values"),
        ("size", {"grid": 0}, "grid must be"),
    ],
)
def test_bad_arguments_are_named(column, options, message):
    with pytest.raises(InputError, match=message):
        made_up().model.partial_dependence(column, **options)


def test_a_pair_is_the_average_prediction_with_both_columns_set():
    rng = np.random.default_rng(0)
    X = {"a": rng.normal(size=150), "b": rng.choice(["p", "q"], 150), "c": rng.normal(size=150)}
    model = hb.XBARTClassifier(n_trees=5, n_draws=9, random_state=0).fit(
        X, X["a"] * (X["b"] == "p") + X["c"] > 0
    )
    found = model.partial_dependence(("a", 1), X, grid=([-1, 0, None], 5))
    assert found.grids == ([-1, 0, None], ["p", "q"]) and found.to_frame().height == 12
    for (i, j), (a, b) in zip(np.ndindex(3, 2), itertools.product([-1, 0, np.nan], "pq"), strict=True):
        draws = model.predict_draws(X | {"a": np.full(150, a), "b": [b] * 150}).mean(axis=0)
        np.testing.assert_allclose(found.mean[i, j], draws.mean(axis=1))
        np.testing.assert_allclose(found.low[i, j], draw_quantiles(draws, np.array([0.05]))[:, 0].clip(min=0))
    for pair, cause in (("a", 0), "twice"), (("a", "b", "c"), "pair"):
        with pytest.raises(hb.HornbeamError, match=cause):
            model.partial_dependence(pair)

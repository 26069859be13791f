"""Rows that stand for many cases. The contracts compare counts with copies in every estimator."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.counts import N_PIECES, n_pieces
from tests.forest.made_up import prepared

pytestmark = pytest.mark.filterwarnings("error::hornbeam.errors.HornbeamWarning")

REGRESSORS = [hb.XBARTRegressor, hb.BARTRegressor]
QUICK = {"n_trees": 5, "n_draws": 10, "n_burn": 10, "weights": "counts", "random_state": 0}
AGE = np.arange(30, 101, 5)


def test_pieces_are_copies_until_the_cases_are_very_many():
    assert n_pieces(np.array([0, 0.2, 1, 2, 500])).tolist() == [0, 1, 1, 2, 500]
    pieces = n_pieces(np.array([0, 1, 2, 50, 1e9, 3e9]))
    assert pieces.tolist() == [0, 1, 2, 3, N_PIECES / 4, N_PIECES * 3 / 4]


@pytest.mark.parametrize("scale", [1, 1000])
class TestAFewRowsOfManyCases:
    """Both sizes of count, so that the rows become their copies and then pieces."""

    def test_classes_have_their_shares(self, scale):
        X, counts = {"dose": [1, 2, 3] * 2}, scale * np.array([100, 800, 300, 900, 200, 700])
        model = hb.XBARTClassifier(**QUICK).fit(X, [1] * 3 + [0] * 3, counts)
        assert model.predict_proba(X)[:3, 1] == pytest.approx([0.1, 0.8, 0.3], abs=0.05)

    def test_survival_is_kaplan_meiers(self, scale):
        counts, row = scale * np.array([400, 240, 140, 90, 50, 80]), np.arange(6)
        model = hb.SurvivalForest(**QUICK, calibrate=False).fit(
            {"x": row * 0}, row + 1, counts, event=row < 5
        )
        assert model.predict_survival({"x": [0]}, [2, 4])[0] == pytest.approx([0.36, 0.13], abs=0.03)

    def test_the_highest_rate_is_not_capped(self, scale):
        X, counts = {"kind": list("aaaabb")}, scale * np.array([500, 300, 150, 50, 200, 200])
        model = hb.XBARTRegressor(**QUICK, family="count", calibrate=False).fit(
            X, [0, 1, 2, 3, 20, 21], counts
        )
        assert model.predict({"kind": ["a", "b"]}) == pytest.approx([0.75, 20.5], rel=0.1)

    def test_a_file_keeps_a_group_of_one_row(self, scale, tmp_path):
        model = hb.XBARTRegressor(**QUICK, calibrate=False)
        model.fit({"x": [0, 1] * 3}, [1, 5, 2, 9, 4, 7], 50 * scale, groups=list("abcdef")).save(
            tmp_path / "m"
        )
        assert list(hb.load(tmp_path / "m").group_effects_) == list("abcdef")


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("bands", [AGE, [f"{age}-{age + 4}" for age in AGE[:-1]] + ["100+"]])
def test_each_band_of_a_table_of_rates_has_its_own_rate(estimator, bands):
    years = np.full(len(AGE), 1e5)
    deaths = np.random.default_rng(0).poisson(years * np.exp(0.09 * AGE - 10))
    model = estimator(random_state=0).fit({"age": bands}, deaths, exposure=years)
    assert model.predict({"age": bands}, exposure=years)[-6:] == pytest.approx(deaths[-6:], rel=0.05)
    low, high = model.predict_interval({"age": bands}, exposure=years).T
    assert np.sum((low <= deaths) & (deaths <= high)) >= 14


@pytest.mark.parametrize("seed", range(8))
def test_no_chain_takes_the_rates_of_named_bands_for_noise(seed):
    X, years = {"age": [f"{age}-{age + 4}" for age in AGE[:-1]] + ["100+"]}, np.full(len(AGE), 1e5)
    deaths = np.random.default_rng(0).poisson(years * np.exp(0.09 * AGE - 10))
    model = hb.XBARTRegressor(calibrate=False, random_state=seed).fit(X, deaths, exposure=years)
    assert model.predict(X, exposure=years)[-6:] == pytest.approx(deaths[-6:], rel=0.05)


@pytest.mark.parametrize("y", [[0, 1, 2, 0, 1] * 3 + [40], [0, 250, 1200, 0] * 4], ids=["visits", "costs"])
def test_a_short_table_of_people_is_no_table_of_rates(y):
    target = Target(np.array(y, float), exposure=np.ones(16))
    assert not prepared({"age": np.arange(16)}, y, target).is_of_rates


def test_a_table_of_rates_keeps_no_name_of_one_row(tmp_path):
    X = {"age": AGE, "seller": [f"Seller {number}" for number in range(len(AGE))]}
    with pytest.warns(hb.HornbeamWarning, match="'seller' has 15 values that occur only once"):
        hb.XBARTRegressor(n_trees=3).fit(X, AGE * 2, exposure=AGE).save(path := tmp_path / "m.hbm")
    assert b"Seller" not in path.read_bytes()


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("family", ["count", "positive"])
def test_new_groups_have_the_mean_of_the_fitted_ones_where_many_are_all_zero(estimator, family):
    """Normal intercepts would give half as much again. Seeds differ by 2%."""
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(10)
    X = {"x": rng.normal(size=600) + rng.normal(size=60)[groups], "of group": rng.normal(size=60)[groups]}
    y = rng.poisson(np.exp(2 + 0.3 * X["x"] + rng.normal(0, 0.3, 60)[groups]) * (groups % 5 < 3))
    model = estimator(family=family, n_trees=10, n_draws=50, calibrate=False, random_state=0)
    model.fit(X, y, groups=groups)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)
    assert model.predict(X, groups=groups).mean() == pytest.approx(y.mean(), rel=0.03)


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("form", ["counts", "large counts", "copies", "join"])
def test_repeated_measurements_predict_new_rows_as_single_ones_would(estimator, form):
    """Counted in full, they give errors of 1.2 or more, and a join's intervals cover a half or less.

    The coverage has a standard error near 0.025, and the error one near 0.025 about 1.03.
    """
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(1300, 4)), rng.integers(1, 8, 300)
    y, rows = X[:, 0] + rng.normal(size=1300), np.repeat(np.arange(300), counts)
    given = {
        "counts": (X[:300], y[:300], counts),
        "large counts": (X[:300], y[:300], 100 * counts),
        "copies": (X[rows], y[rows]),
        "join": (np.column_stack([X[rows, :3], rng.normal(size=len(rows))]), y[rows]),
    }
    model = estimator(weights="counts", n_draws=40, random_state=0).fit(*given[form])
    low, high = model.predict_interval(X[300:]).T
    assert np.mean((low < y[300:]) & (y[300:] < high)) == pytest.approx(0.9, abs=0.07)
    assert np.sqrt(np.mean((model.predict(X[300:]) - y[300:]) ** 2)) < 1.12


def test_twins_weigh_as_one_measurement_but_still_count_as_cases():
    x = np.random.default_rng(0).normal(size=(100, 1))
    training = prepared(np.repeat(x, 4, axis=0), np.repeat(x[:, 0] ** 2, 4))
    assert training.target.weight.tolist() == [0.25] * 400
    assert training.count_cases(np.zeros(400, int), 1).tolist() == [400]


def test_copies_of_the_highest_target_are_no_cap():
    x = np.sort(np.random.default_rng(0).normal(size=100))
    y, counts = x + np.random.default_rng(1).normal(size=100), np.full(100, 8)
    model = hb.XBARTRegressor(**QUICK).fit({"x": x}, y, counts)
    assert model.predict_quantiles({"x": x[-1:]}, [0.9999])[0, 0] > y.max()


def test_targets_that_tie_by_rounding_or_by_a_price_list_are_not_twins():
    rng = np.random.default_rng(0)
    X, product = rng.normal(size=(2000, 3)), rng.integers(60, size=2000)
    assert prepared(X, (30 * X[:, 0] + rng.normal(size=2000)).round()).twins is None
    listed = {"product": [f"product {each}" for each in product], "x": X[:, 0]}
    assert prepared(listed, rng.normal(size=60)[product]).twins is None


def test_a_band_with_no_events_leaves_a_table_of_rates_one():
    deaths = np.array([0, *np.exp(0.09 * AGE[1:]).round()])
    model = hb.XBARTRegressor(random_state=0).fit({"age": AGE}, deaths, exposure=np.ones(len(AGE)))
    assert model.predict({"age": AGE}, exposure=1)[-6:] == pytest.approx(deaths[-6:], rel=0.05)


def test_only_rows_that_share_a_continuous_value_are_twins():
    rng, twice = np.random.default_rng(0), np.repeat(np.arange(200), 2)
    kinds, number, is_paid = rng.integers(3, size=(200, 4)), rng.normal(size=200), rng.random(200) < 0.5

    def twins_of(X, y):
        return prepared(X, y).twins

    assert twins_of(kinds[twice], number[twice]).tolist() == (2 * twice).tolist()
    assert twins_of(number[twice, None], is_paid[twice]).tolist() == (2 * twice).tolist()
    assert twins_of(kinds[twice], is_paid[twice]) is None
    assert twins_of(kinds, number * is_paid) is None  # Its zeros are separate cases.
    assert twins_of(number[:, None], is_paid) is None


def test_a_life_table_of_two_sexes_keeps_the_rate_of_infants():
    age, sex = np.divmod(np.arange(222), 2)
    rate = np.exp(0.08 * age - 10 + 0.2 * sex) + 0.004 * (age == 0)
    model = hb.XBARTRegressor(calibrate=False, random_state=0)
    model.fit({"age": age, "sex": sex}, (1e6 * rate).round(), exposure=np.full(222, 1e6))
    assert model.predict({"age": age, "sex": sex}, exposure=1)[:2] == pytest.approx(rate[:2], rel=0.3)

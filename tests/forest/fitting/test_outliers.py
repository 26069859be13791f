"""A row is left out only if nothing known of it sets it apart."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.treatment_likelihood import TreatmentTarget
from hornbeam.forest.fitting.inputs import gather_inputs
from hornbeam.forest.fitting.outliers import find_outliers
from hornbeam.forest.fitting.specification import Specification
from hornbeam.forest.fitting.training import prepare_training

ROW = np.arange(2000)
EVERY_OTHER = ROW % 2 == 0


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def outliers_of(X, y, treatment=None, **roles):
    y = np.asarray(y, float)
    inputs = gather_inputs(X, y, weights="counts", **roles)
    target = Target(y) if treatment is None else TreatmentTarget(y, treatment=treatment)
    training = prepare_training(inputs, target, Specification())
    rows = find_outliers(inputs, training, training.target.y)
    return sorted({*(rows if training.positions is None else training.positions[rows]).tolist()})


@pytest.mark.parametrize("tail", ["lognormal", "pareto", "standard_cauchy", "poisson"])
def test_a_long_tail_is_no_outlier(rng, tail):
    """At a true rate of 1%, over 5 of 100 tables would be flagged once in 2,000 runs."""
    shape = {"lognormal": (0, 2), "pareto": (1.2,), "standard_cauchy": (), "poisson": (0.1,)}[tail]
    X = rng.random((500, 2))
    assert sum(bool(outliers_of(X, getattr(rng, tail)(*shape, size=500))) for _ in range(100)) <= 5


# The rows that are extreme, a column that sets them apart, and the roles that do.
SET_APART = {
    "a flag": (range(4), ROW < 4, {}),
    "a flag of one row": ([0], ROW == 0, {}),
    "a level of two rows": ([0, 1], np.where(ROW < 2, "rare", "usual"), {}),
    "the middle of a column": (range(900, 940, 8), ROW * 1.0, {}),
    "a remote value": ([0], np.where(ROW == 0, 50, ROW % 7), {}),
    "a day of each year": ([0, 365, 730], np.datetime64("2001-12-25") + ROW, {}),
    "a group": (range(56, 64), None, {"groups": ROW // 8}),
    "a group of two": ([4, 5], None, {"groups": ROW // 2}),
    "a part of a group": ([0, 3, 7], None, {"groups": ROW // 40}),
    "a time": (range(1995, 2000), None, {"order": ROW // 5}),
    "a small arm": ([0, 1], None, {"treatment": ROW < 12}),
    "one of two equal arms": ([0, 2, 4], None, {"treatment": EVERY_OTHER}),
}


@pytest.mark.parametrize("size", [500, -12])
@pytest.mark.parametrize("case", SET_APART)
def test_extreme_rows_stay_if_they_are_set_apart(rng, case, size):
    rows, column, roles = SET_APART[case]
    X, y = {"x": rng.random(2000), "other": rng.normal(size=2000)}, rng.random(2000) * 4
    y[list(rows)] += size
    assert outliers_of(X, y) == list(rows)
    assert outliers_of(X if column is None else X | {"cause": column}, y, **roles) == []


def test_an_error_beside_an_outlying_group_is_still_left_out(rng):
    y = rng.normal(size=2000) + 400 * (ROW // 8 == 7)
    y[1000] = 99_999
    assert outliers_of({"x": rng.random(2000)}, y, groups=ROW // 8) == [1000]


@pytest.mark.parametrize("n_errors", [1, 2, 4])
def test_errors_at_random_are_seldom_taken_to_be_set_apart(rng, n_errors):
    """At a true rate of 4%, over 9 of 60 tables would keep an error once in 8,000 runs."""
    n_missed = 0
    for _ in range(60):
        X = {
            "x": rng.normal(size=1000),
            "size": rng.lognormal(size=1000),
            "kind": rng.choice(list("abc"), 1000),
        }
        y, errors = rng.normal(size=1000), np.sort(rng.choice(1000, n_errors, replace=False))
        y[errors] = 9999
        n_missed += outliers_of(X, y, groups=ROW[:1000] // 10, order=ROW[:1000]) != errors.tolist()
    assert n_missed <= 9


@pytest.mark.parametrize("others", [3, 10**6])
def test_a_row_of_many_cases_stays_and_a_row_of_one_does_not(rng, others):
    X, y = {"kind": EVERY_OTHER}, np.append([1000, -1e6], rng.normal(size=1998))
    assert outliers_of(X, y, weight=np.append([50, 1], np.full(1998, others))) == [1]


@pytest.mark.parametrize("estimator", [hb.XBARTRegressor, hb.BARTRegressor])
def test_an_outlying_group_is_predicted_as_it_is(rng, estimator):
    x, groups = rng.normal(size=2000), ROW // 8
    y = 100 + 5 * x + rng.normal(size=2000) + 400 * (groups == 7)
    model = estimator(n_trees=10, n_draws=20, calibrate=False, random_state=0).fit({"x": x}, y, groups=groups)
    assert model.predict({"x": [0, 0]}, groups=[7, 8]) == pytest.approx([500, 100], abs=3)


def test_a_row_that_is_filled_with_a_code_is_left_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + rng.normal(size=300)
    X[7], y[7] = 9999, 9999
    with pytest.warns(hb.HornbeamWarning, match="9999.0 in row 7"):
        model = hb.XBARTRegressor(random_state=0).fit(X, y)
    assert model.held_out_.scores["rmse"] < 1.3


@pytest.mark.parametrize(
    "codes", [[9999], [-999], [999.9], [9998, 9999], [-999, 9999], [996, 997, 998, 999], [77, 888]]
)
@pytest.mark.parametrize("n_coded", [15, 200])
@pytest.mark.parametrize("is_filled", [False, True])
def test_a_code_for_a_blank_is_left_out_however_many_rows_hold_it(rng, codes, n_coded, is_filled):
    X = rng.normal(size=(600, 2))
    y = (3 * X[:, 0] + rng.normal(size=600)).round()
    y[:n_coded] = np.resize(codes, n_coded)
    if is_filled:
        X[:n_coded] = y[:n_coded, None]
    assert outliers_of(X, y) == list(range(n_coded))


def test_several_codes_are_seldom_taken_to_be_set_apart(rng):
    """At a true rate of 2%, over 11 of 200 tables would keep a code about once in 1,200 runs."""
    y = np.append(np.resize([9997, 9998, 9999], 48), rng.normal(size=552))
    assert sum(outliers_of(rng.normal(size=(600, 2)), y) != list(range(48)) for _ in range(200)) <= 11


def test_a_code_does_not_hide_the_slips_beside_it(rng):
    y = np.append([*[9999] * 20, 5200, 7300], rng.normal(50, 5, 278))
    assert outliers_of(rng.random((300, 1)), y) == list(range(22))


@pytest.mark.parametrize(
    ("others", "value", "is_code"),
    [
        ([4.99, 7.99, 9.99, 12.99], 99, False),
        ([4.95, 7.95, 9.95, 10], 99.99, False),
        ([9, 19, 29, 49], 999, False),
        ([9, 19, 29, 49], -999, True),
        ([4.99, 7.99, 9.99, 12.99], 9999, True),
        (range(20, 50), 999, True),
    ],
)
def test_nines_among_prices_are_a_price(rng, others, value, is_code):
    y = np.append([value] * 30, rng.choice(others, 570))
    assert outliers_of(rng.random((600, 1)), y) == list(range(30 * is_code))


def test_a_common_value_stays_if_it_is_no_code_or_is_set_apart_or_is_not_far(rng):
    X, y, is_high = {"x": rng.random(600)}, rng.uniform(5, 50, 600), ROW[:600] < 15
    assert outliers_of(X, np.where(is_high, 5000, y)) == []
    assert outliers_of(X | {"plan": np.where(is_high, "gold", "basic")}, np.where(is_high, 999, y)) == []
    assert outliers_of(X, np.where(is_high, 99, 2 * y - 5)) == []


@pytest.mark.parametrize("estimator", [hb.XBARTRegressor, hb.BARTRegressor])
def test_many_codes_harm_no_other_row_and_are_named_briefly(rng, estimator):
    X = rng.normal(size=(600, 2))
    y = np.where(ROW[:600] % 40 == 0, 9999, X[:, 0] + rng.normal(size=600))
    with pytest.warns(hb.HornbeamWarning, match=r"in row 360 \(from 0\) and 5 more"):
        model = estimator(n_trees=10, n_draws=20, random_state=0).fit(X, y)
    assert len(model.outliers_) == 15 and np.std(model.predict(X) - X[:, 0]) < 0.3


@pytest.mark.parametrize("n_rows", [10, 30, 100])
def test_a_short_table_seldom_loses_a_real_row(rng, n_rows):
    """At a true rate of 1%, over 8 of 200 tables would be flagged once in 5,000 runs."""
    X = rng.random((n_rows, 1))
    for draw in rng.lognormal, lambda size: rng.poisson(0.3, size):
        assert sum(bool(outliers_of(X, draw(size=n_rows))) for _ in range(200)) <= 8


def test_an_effect_leaves_out_a_code_and_keeps_another_large_outcome(rng):
    X, treated = rng.normal(size=(600, 1)), EVERY_OTHER[:600]
    y = np.append([9999, 9999, 60], (X[:, 0] + treated + rng.normal(size=600))[3:])
    with pytest.warns(hb.HornbeamWarning) as notices:
        model = hb.CausalForest(n_draws=10, random_state=0).fit(X, y, treatment=treated)
    assert model.outliers_.tolist() == [0, 1] and any("Kept" in str(each.message) for each in notices)
    assert model.average_effect().draws.mean() == pytest.approx(1.2, abs=0.6)

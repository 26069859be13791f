import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import HornbeamWarning, InputError
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.api import fit_classification, fit_regression
from hornbeam.forest.fitting.inputs import gather_inputs
from hornbeam.forest.fitting.specification import XBARTClassifierSpec, XBARTRegressorSpec

TABLE = np.array([[0.0], [1.0], [2.0], [3.0]])
QUICK = {"n_trees": 1, "n_draws": 1, "n_burn": 0}


def regression(y, weight=None, **options):
    spec = XBARTRegressorSpec(drop_outliers=False, **QUICK, **options)
    return fit_regression(gather_inputs(TABLE, y, weight=weight, weights=spec.weights), spec)


def classification(y, weight=None, **options):
    spec = XBARTClassifierSpec(**QUICK, **options)
    return fit_classification(gather_inputs(TABLE, y, weight=weight, weights=spec.weights), spec)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, np.nan, 2, np.nan], {}, "The target is blank (NaN) in row 1 (from 0) and 1 other row."),
        (pl.Series([1, 2, None, 4]), {}, "blank (NaN) in row 2"),
        (pd.Series([1, 2, 3, pd.NA], dtype="Int64"), {}, "blank (NaN) in row 3"),
        ([1, 2, -np.inf, 3], {}, "infinite in row 2"),
        (["a", "b", "c", "d"], {}, "The target must be numbers"),
        ([1, 2, 0, 3], {"log_target": True}, "not positive in row 2"),
        ([1, 2, 0.5, 3], {"family": "count"}, "not a whole number of at least 0 in row 2"),
        ([1, -2, 0, 3], {"family": "count"}, "not a whole number of at least 0 in row 1"),
        ([1, 2, 3, 4], {"exposure": [1, 1, 0, 1]}, "exposure is not positive in row 2"),
        ([1, 2, 3, 4], {"exposure": [1, None, 1, 1]}, "exposure is blank (NaN) in row 1"),
        ([1, 2, 3, 4], {"weights": "copies"}, "weights cannot be 'copies'"),
        ([1, 2, 3, 4], {"groups": "town"}, "not the name 'town'"),
        ([1, 2, 3, 4], {"groups": [1, 2]}, "groups has the shape (2,)"),
        ([1, 2, 3, 4], {"order": [1, 2, None, 4]}, "order is blank in row 2"),
        ([1, 2, 3, 4], {"order": list("abcd")}, "order must be numbers or dates"),
        ([1, 2, 3], {}, "The target has the shape (3,), but needs a value for each of the 4 rows."),
        (np.ones((4, 2)), {}, "not the shape (4, 2)"),
        ("price", {}, "not the name 'price'"),
        ([1, 2, 3, 4], {"sample_weight": [1, -1, 1, 1]}, "sample_weight is negative in row 1"),
        ([1, 2, 3, 4], {"sample_weight": [1, 1, np.nan, 1]}, "sample_weight is blank (NaN) in row 2"),
        ([1, 2, 3, 4], {"sample_weight": [1, 1]}, "sample_weight has the shape (2,)"),
        ([1, 2, 3, 4], {"sample_weight": [0, 0, 0, 0]}, "All weights are zero"),
        ([1, 2, 3, 4], {"sample_weight": 1e20, "weights": "counts"}, "The weights sum to 4e+20"),
    ],
)
def test_bad_regression_input_is_refused(y, options, message):
    settings = {name: options[name] for name in options.keys() & {"family", "log_target", "weights"}}
    with pytest.raises(InputError, match=re.escape(message)):
        hb.XBARTRegressor(**settings).fit(
            TABLE, y, **{name: options[name] for name in options.keys() - settings}
        )


@pytest.mark.parametrize(
    ("y", "class_weight", "message"),
    [
        (["a", np.nan, "b", "a"], None, "blank in row 1"),
        (pl.Series(["a", "b", None, "a"]), None, "blank in row 2"),
        ([0, 1, np.nan, 1], None, "blank (NaN) in row 2"),
        ([0, 1, 0.5, 1], None, "continuous, with a fraction in row 2"),
        (["a"] * 4, None, "only one class, 'a'"),
        (["a", 1, "a", 1], None, "mixes text with other labels"),
        (["yes", "no"] * 2, {"Yes": 2}, "Did you mean 'yes'?"),
        ([0, 1] * 2, {1: -2}, "class_weight[1] must be a number at least 0"),
        ([0, 1] * 2, "even", 'None, "balanced" or a dict'),
    ],
)
def test_bad_labels_are_refused(y, class_weight, message):
    with pytest.raises(InputError, match=re.escape(message)):
        classification(y, class_weight=class_weight)


@pytest.mark.parametrize(
    "y",
    [
        ["b", "a", "b", "c"],
        [True, False, True, True],
        np.array([7, -1, 7, 2**62]),
        np.array(["2020-02-01", "2020-01-01", "2020-02-01", "2021-01-01"], "datetime64[D]"),
        pd.Series(["b", "a", "b", "c"], dtype=pd.CategoricalDtype(["c", "unused", "b", "a"])),
        pd.Series([3, 1, 3, 3], dtype="Int64"),
        pl.Series(["b", "a", "b", "c"], dtype=pl.Categorical),
        pl.Series([2.0, 1.0, 2.0, 5.0]),
    ],
)
def test_classes_keep_their_type(y):
    fit = classification(y)
    assert list(fit.posterior.classes[fit.training.target.y]) == list(y)
    assert list(fit.posterior.classes) == sorted(set(y))


@pytest.mark.parametrize("size", [1e-200, 1e-9, 1e12, 1e200])
def test_targets_of_any_size_are_standardised(size):
    likelihood = Normal().likelihood(Target(size * np.array([1.0, 1, 3, 3])))
    assert likelihood.response.state[:, 0] == pytest.approx([-1, -1, 1, 1])
    assert (*likelihood.offset, likelihood.scale) == pytest.approx((2 * size, size), rel=1e-12, abs=0)


def test_weights_count_repeats_and_zero_drops_the_row():
    y = pl.Series("price", [0.0, 1e9, 4, 4])
    posterior, _, training = regression(y, [9, 0, 1.5, 1.5], weights="counts")
    assert posterior.target_name == "price"
    assert training.count_cases(training.positions, 4).tolist() == [9, 0, 1.5, 1.5]
    assert training.features.codes[0].tolist() == [1 if row == 0 else 2 for row in training.positions]
    likelihood = Normal().likelihood(training.target)
    assert (*likelihood.offset, likelihood.scale**2) == pytest.approx((1, 3))


def test_balanced_class_weights_allow_for_row_weights():
    for class_weight, expected in ({"a": 3}, [3, 1]), ("balanced", [2, 2 / 3]):
        fit = classification(["a", "b", "b", "b"], [2, 1, 1, 4], class_weight=class_weight)
        assert fit.training.target.class_weights == pytest.approx(expected)


def test_relative_weights_add_up_to_the_effective_number_of_rows():
    training = regression([1, 2, 3, 4], [1e-7, 1e-7, 2e-7, 4e-7]).training
    assert training.target.weight == pytest.approx(np.array([1, 1, 2, 4]) * 8 / 22)


def test_weights_that_look_relative_get_a_warning():
    with pytest.warns(HornbeamWarning, match="count as only 0.04"):
        regression([1, 2, 3, 4], [0.01] * 4, weights="counts")


def test_a_target_left_among_the_columns_is_noticed():
    frame = pl.DataFrame({"area": [1.0, 2.0, 3.0], "price": [2.0, 5.0, 6.0]})
    with pytest.warns(HornbeamWarning, match="X has a column 'price', which is also the name of y"):
        hb.XBARTRegressor(**QUICK).fit(frame, frame["price"])


@pytest.mark.parametrize("role", ["treatment", "groups"])
def test_a_column_is_left_out_only_if_it_says_the_same_as_the_argument_of_its_name(role):
    X = pd.DataFrame({"age": [20, 30, 60, 70], "arm": ["drug", "none"] * 2, "size": [1, 2, 2, 4]})
    for given, left in (X["age"] > 50, ["age", "arm", "size"]), (X["arm"] == "drug", ["age", "size"]):
        columns = gather_inputs(X, [1, 2, 3, 4], **{role: given}).table.schema.columns
        assert [column.name for column in columns] == left


def test_a_column_that_may_tell_the_event_is_noticed():
    X = pd.DataFrame({"age": [20, 30, 60, 70], "status": ["dead", "alive", "lost", "dead"]})
    with pytest.warns(HornbeamWarning, match="'status', which is also the name of event"):
        gather_inputs(X, [1, 2, 3, 4], event=X["status"] == "dead")

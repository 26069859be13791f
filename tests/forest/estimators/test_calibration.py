import numpy as np
import pytest

from hornbeam.forest.estimators.calibration import _is_better, plan_folds
from hornbeam.forest.estimators.training import prepare_regression
from hornbeam.forest.families.normal import Normal
from hornbeam.table.columns import learn_table


@pytest.mark.parametrize(
    ("n_rows", "n_folds", "n_fitted", "n_held"),
    [
        (29, 0, 0, 0),
        (500, 5, 400, 100),
        (3000, 1, 2400, 600),
        (12_000, 1, 6000, 2400),
        (50_000, 1, 16_000, 4000),
    ],
)
def test_folds_are_tested_on_rows_that_they_did_not_fit(n_rows, n_folds, n_fitted, n_held):
    rng = np.random.default_rng(0)
    training = prepare_regression(
        learn_table(rng.normal(size=(n_rows, 1))), rng.normal(size=n_rows), family=Normal()
    )
    folds = plan_folds(training, rng)
    assert [(len(fitted), len(held)) for fitted, held in folds] == [(n_fitted, n_held)] * n_folds
    assert all(len({*fitted, *held}) == n_fitted + n_held for fitted, held in folds)
    assert len({row for _, held in folds for row in held}) == n_folds * n_held


@pytest.mark.parametrize(
    ("gain", "scatter", "expected"), [(0.005, 0, False), (0.02, 0, True), (0.02, 1, False)]
)
def test_a_variance_forest_must_gain_surely_and_materially(gain, scatter, expected):
    scores = 1 - gain + scatter * (-1.0) ** np.arange(600)
    assert _is_better(scores, np.ones(600), None) == expected

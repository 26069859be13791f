import numpy as np
import pytest

from hornbeam.forest.estimators.calibration import _is_better, plan_trials
from hornbeam.forest.estimators.training import prepare_regression
from hornbeam.table.columns import learn_table


@pytest.mark.parametrize(
    ("n_rows", "n_trials", "n_fitted", "n_held"),
    [
        (29, 0, 0, 0),
        (500, 5, 400, 100),
        (3000, 1, 2400, 600),
        (12_000, 1, 6000, 2400),
        (50_000, 1, 16_000, 4000),
    ],
)
def test_trials_are_tested_on_rows_that_they_did_not_fit(n_rows, n_trials, n_fitted, n_held):
    rng = np.random.default_rng(0)
    training = prepare_regression(learn_table(rng.normal(size=(n_rows, 1))), rng.normal(size=n_rows))
    trials = plan_trials(training, rng)
    assert [(len(fitted), len(held)) for fitted, held in trials] == [(n_fitted, n_held)] * n_trials
    assert all(len({*fitted, *held}) == n_fitted + n_held for fitted, held in trials)
    assert len({row for _, held in trials for row in held}) == n_trials * n_held


@pytest.mark.parametrize(
    ("gain", "scatter", "expected"), [(0.005, 0, False), (0.02, 0, True), (0.02, 1, False)]
)
def test_a_variance_forest_must_gain_surely_and_materially(gain, scatter, expected):
    scores = 1 - gain + scatter * (-1.0) ** np.arange(600)
    assert _is_better(scores, np.ones(600), None) == expected

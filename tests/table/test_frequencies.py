"""Which weights are taken as counts of cases."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.table.cells import column_cells
from hornbeam.table.frequencies import weights_are_counts

X = np.tile(np.arange(6.0), 2)
SIZES, RATES = np.array([500, 400, 300, 300, 400, 500]), np.where(X[:6] > 2, 60, 10)
TABLE = {"x": X, "y": np.arange(12) < 6, "n": np.r_[SIZES * RATES, SIZES * (100 - RATES)] // 100}


def test_why_reads_a_frequency_table_as_its_cases():
    rules = hb.why(TABLE, "y", sample_weight="n", holdout=0)
    assert (rules.n_rows, rules[0].rate, rules[0].rate_outside) == (2400, 0.6, 0.1)
    assert not hb.why(TABLE, "y", sample_weight="n", weights="relative")


def test_a_forest_reads_a_frequency_table_as_its_cases():
    """Each rate has 1,200 cases, so the tolerance is over three standard errors."""
    model = hb.XBARTClassifier(calibrate=False, n_jobs=1, random_state=0).fit(TABLE, "y", sample_weight="n")
    assert model.predict_proba({"x": [1.0, 4.0]})[:, 1] == pytest.approx([0.1, 0.6], abs=0.05)


def test_other_tables_with_whole_weights_are_not_counts():
    rng = np.random.default_rng(0)
    weights, state, year = rng.integers(500, 3000, 200), np.arange(200) // 10, np.arange(200) % 10
    for outcome, columns in [
        (rng.random(200) < 0.5, [rng.integers(3, size=200), rng.integers(4, size=200)]),  # a survey
        (rng.random(200) < 0.5, [state, year]),  # a panel, weighted by population
        (rng.normal(size=200), [state]),  # means, weighted by their sizes
    ]:
        assert not weights_are_counts("auto", weights, outcome, map(column_cells, columns))

"""What a column of weights holds: counts of cases, or relative weights."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hornbeam.checks import one_of
from hornbeam.table.cells import Cells

# A sample of cases that should have this many pairs of equal rows has none in 1 table of 150.
_MIN_EXPECTED_PAIRS, _ROWS_PER_PAIR = 5, 8


def weights_are_counts(
    kind: Any, weights: np.ndarray | None, outcome: np.ndarray, columns: Iterable[Cells]
) -> bool:
    """Settle the option `weights`. "auto" takes the whole weights of a frequency table as counts.

    In a frequency table, rows with the same `columns` recur with different outcomes, but never with the same
    one, as they would in a sample of cases. A column's name proves nothing: "n" may be the size of a mean.
    """
    if one_of("weights", kind, ("auto", "relative", "counts")) != "auto":
        return bool(kind == "counts")
    if weights is None or len(weights) < 2 or np.any(weights % 1) or weights.max() <= 1:
        return False
    n_rows, pattern = len(weights), np.zeros(len(weights), np.intp)
    for cells in columns:
        if (pattern := _crossed(pattern, cells[0])).max() == n_rows - 1:
            return False
    if _crossed(pattern, outcome).max() < n_rows - 1:
        return False
    expected = _n_pairs(pattern) * _n_pairs(outcome) / (n_rows * (n_rows - 1) / 2)
    return bool(expected >= min(_MIN_EXPECTED_PAIRS, n_rows / _ROWS_PER_PAIR))


def _crossed(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of a code and a value from 0."""
    return np.unique(codes * len(codes) + np.unique(values, return_inverse=True)[1], return_inverse=True)[1]


def _n_pairs(values: np.ndarray) -> float:
    """How many pairs of rows have the same value."""
    sizes = np.unique(values, return_counts=True)[1]
    return float(np.sum(sizes * (sizes - 1.0)) / 2)

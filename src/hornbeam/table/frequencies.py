"""What a column of weights holds: counts of cases, or relative weights."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from hornbeam.checks import one_of
from hornbeam.table.cells import Cells

# A sample of cases that should have this many pairs of equal rows has none in 1 table of 150.
_MIN_EXPECTED_PAIRS, _ROWS_PER_PAIR = 5, 8


def weights_are_counts(
    kind: Any, weights: np.ndarray | None, outcome: np.ndarray | None, columns: Iterable[Cells]
) -> bool:
    """Settle the option `weights`. "auto" takes the whole weights of a frequency table as counts.

    In a frequency table, rows with the same `columns` recur with different outcomes, but never with the same
    one, as they would in a sample of cases. A column's name proves nothing: "n" may be the size of a mean.
    Without an `outcome`, any of the columns may be it.
    """
    if one_of("weights", kind, ("auto", "relative", "counts")) != "auto":
        return bool(kind == "counts")
    if weights is None or len(weights) < 2 or np.any(weights % 1) or weights.max() <= 1:
        return False
    if outcome is None:
        values = [cells[0] for cells in columns]
        if len(values) < 2:  # A tally of one column has each value once.
            return any(len(np.unique(each)) == len(each) for each in values)
        return any(map(partial(_lacks_repeats, weights), _patterns_without_each(values), values))
    pattern = np.zeros(len(weights), np.intp)
    for cells in columns:
        if (pattern := _crossed(pattern, cells[0])).max() == len(weights) - 1:
            return False
    return _lacks_repeats(weights, pattern, outcome)


def _lacks_repeats(weights: np.ndarray, pattern: np.ndarray, outcome: np.ndarray) -> bool:
    """Whether no two rows are equal, although in a sample of cases some would be."""
    n_rows = len(pattern)
    expected = _n_pairs(pattern) * _n_pairs(outcome) / (n_rows * (n_rows - 1) / 2)
    # No survey gives one row most of the weight, but a short table that counts rare faults does.
    is_dominated = expected > 0 and weights.max() > weights.sum() / 2
    if expected < min(_MIN_EXPECTED_PAIRS, n_rows / _ROWS_PER_PAIR) and not is_dominated:
        return False
    return bool(_crossed(pattern, outcome).max() == n_rows - 1)


def _patterns_without_each(columns: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """For each column, number the distinct rows of the others."""
    first = np.zeros(len(columns[0]), np.intp)
    later = list(accumulate(columns[:0:-1], _crossed, initial=first))
    for earlier in accumulate(columns[:-1], _crossed, initial=first):
        yield _crossed(earlier, later.pop())


def _crossed(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of a code and a value from 0."""
    return np.unique(codes * len(codes) + np.unique(values, return_inverse=True)[1], return_inverse=True)[1]


def _n_pairs(values: np.ndarray) -> float:
    """How many pairs of rows have the same value."""
    sizes = np.unique(values, return_counts=True)[1]
    return float(np.sum(sizes * (sizes - 1.0)) / 2)

"""Rows that stand for many cases: rows with a count, and the rows of a table of rates.

A counted row is repeated before any fit, so no rule that counts rows needs to know of counts.
"""

import numpy as np

from hornbeam.forest.families.target import Target
from hornbeam.table.columns import MIN_ROWS

MAX_COPIES, N_PIECES = 10_000, 2000  # Few defaults change with more rows, and the time does.

# This holds two sexes by single years of age. A longer table may well be of people, and one with three rows
# for each age loses nothing by bins of three rows.
_MAX_ROWS_OF_RATES = 250
_EVENTS_OF_MANY, _LEAST_SHARE = 10, 0.25  # Among people, a few have this many events, but not this share.


def n_pieces(counts: np.ndarray) -> np.ndarray:
    """How many rows each counted row becomes. They share its count equally.

    Up to `MAX_COPIES` cases, the pieces are the copies themselves. Past that about `N_PIECES` are shared in
    proportion to the counts, but a row keeps enough to fill a bin, a leaf or a group if its copies would.
    """
    share = 1 if counts.sum() <= MAX_COPIES else N_PIECES / counts.sum()
    least = np.rint(counts).clip(1, MIN_ROWS) * (counts > 0)
    return np.maximum(least, np.rint(counts * share)).astype(np.intp)


def pooled_rows(target: Target, n_rows: int) -> np.ndarray | None:
    """In a short table of events and exposures, the rows with too many events to be one person's.

    Such a row may have a bin and a leaf to itself. The result is None for any other table. `n_rows` is the
    table's length once counted rows are repeated.
    """
    y = target.y
    if target.exposure is None or n_rows > _MAX_ROWS_OF_RATES or np.any(y % 1):
        return None
    is_pooled = y >= _EVENTS_OF_MANY
    # Whole-number costs are either 0 or large, whereas counts have small values too.
    are_amounts = np.count_nonzero(y == 0) >= MIN_ROWS and np.all(is_pooled | (y == 0))
    return is_pooled if is_pooled.mean() >= _LEAST_SHARE and not are_amounts else None

"""Twins: rows that repeat one measurement, by a count or by a join. They are one piece of evidence.

Equal rows of a table of categories are separate cases, and new rows will equal them too. Rows that also share
a value of a continuous column, or target, are one case over again. Parted, they flatter any test; and counted
in full, they let the trees fit their noise. So they are held out together, and their weights are discounted.
"""

from collections.abc import Iterable

import numpy as np

from hornbeam.forest.families.base import ENOUGH_ROWS
from hornbeam.table.codes import Binned

MAX_SHARE = 0.05  # of the rows. A record with more is a kind of case, which new rows will repeat.
_MAX_PAIRS = 2000
_FULL_WORTH = 0.8  # A smaller discount changes little, and a fit without weights is faster.


def find_twins(rows: Binned, y: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray | None:
    """A number for each row that only its twins share, or None if there are none.

    A *record* is a distinct target with the features that were copied with it. A column is continuous if most
    records have a value of it to themselves, and they are too many for categories to differ so.
    """
    features = list(rows.by_feature())
    copied = _copied_with_target(features, y) or list(range(len(features)))
    if len(copied) == 1 and rows.is_category[copied[0]]:
        return None  # The target is looked up by a level, as in a price list, and new rows will repeat it.
    keys = _mixed(np.zeros(len(y), np.uint64), y)
    for index in copied:
        keys = keys * np.uint64(0x100000001B3) + features[index]  # a hash, as FNV's
    n_records = n_distinct(keys)
    if n_records == len(y):
        return None
    for values in columns:
        if 2 * n_distinct(values) < max(n_records, ENOUGH_ROWS):
            continue
        _, first, record_of, sizes = np.unique_all(_mixed(keys, values))
        _, value_of, n_sharing = np.unique(values[first], return_inverse=True, return_counts=True)
        is_own = n_sharing[value_of] == 1
        if is_own.sum() >= max(len(first) / 2, ENOUGH_ROWS):
            is_own &= sizes <= MAX_SHARE * len(y)
            twins = np.where(is_own[record_of], first[record_of], np.arange(len(y)))
            return twins if np.any(twins != np.arange(len(y))) else None
    return None


def worth_of_a_case(twins: np.ndarray, weight: np.ndarray, are_counts: bool) -> float:
    """The factor on the weights that makes them sum to Kish's effective number of distinct measurements."""
    totals = np.bincount(twins, weight)
    # A counted row with no twin holds separate cases, each of weight 1.
    squares = np.where(are_counts & (np.bincount(twins) == 1), totals, totals**2)
    worth = float(totals.sum() / squares.sum())
    return worth if worth < _FULL_WORTH else 1.0


def _copied_with_target(features: list[np.ndarray], y: np.ndarray) -> list[int]:
    """The features in which rows with one target agree far more often than rows with neighbouring targets.

    A join copies such columns with the target, and adds others that vary.
    """
    ordered = np.sort(y)
    values = np.unique(ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] < ordered[-1])])
    if len(values) < ENOUGH_ROWS:
        return []
    values, order = values[:: len(values) // _MAX_PAIRS + 1], np.argsort(y, kind="stable")
    start, end = np.searchsorted(ordered, values), np.searchsorted(ordered, values, "right")
    first, last, following = order[start], order[end - 1], order[end]
    return [
        index
        for index, codes in enumerate(features)
        if np.mean(codes[first] == codes[last]) - np.mean(codes[last] == codes[following]) > 1 / 2
    ]


def _mixed(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    bits = values.astype(np.float64).view(np.uint64)
    return (keys + (bits ^ (bits >> np.uint64(32)))) * np.uint64(0x9E3779B97F4A7C15)


def n_distinct(values: np.ndarray) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] > ordered[:-1]))

"""Twins: rows that repeat one measurement, by a count or by a join, and so must be held out together.

Equal rows of a table of categories are separate cases, and new rows will equal them too. Rows that also share
a value of a continuous column, or target, are one case over again, and flatter any test that parts them.
"""

from collections.abc import Iterable

import numpy as np

from hornbeam.table.codes import Binned

_MIN_RECORDS = 30  # In fewer, categories too may all differ.
_MAX_SHARE = 0.05  # of the rows. A record with more is a kind of case, which new rows will repeat.


def find_twins(rows: Binned, y: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray | None:
    """A number for each row that only its twins share, or None if there are none.

    A *record* is a distinct row. A column is continuous if most records have a value of it to themselves.
    """
    keys = _mixed(np.zeros(len(y), np.uint64), y)
    for codes in rows.by_feature():
        keys = keys * np.uint64(0x100000001B3) + codes  # a hash, as FNV's
    n_records = _n_distinct(keys)
    if n_records == len(y):
        return None
    for values in columns:
        if 2 * _n_distinct(values) < max(n_records, _MIN_RECORDS):
            continue
        _, first, record_of, sizes = np.unique_all(_mixed(keys, values))
        _, value_of, n_sharing = np.unique(values[first], return_inverse=True, return_counts=True)
        is_own = n_sharing[value_of] == 1
        if is_own.sum() >= max(len(first) / 2, _MIN_RECORDS):
            is_own &= sizes <= _MAX_SHARE * len(y)
            twins = np.where(is_own[record_of], first[record_of], np.arange(len(y)))
            return twins if np.any(twins != np.arange(len(y))) else None
    return None


def _mixed(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    bits = values.astype(np.float64).view(np.uint64)
    return (keys + (bits ^ (bits >> np.uint64(32)))) * np.uint64(0x9E3779B97F4A7C15)


def _n_distinct(values: np.ndarray) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] > ordered[:-1]))

"""Bin the searched rows of a table, and store the bins as bitsets."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.parallel.tasks import map_on_threads
from hornbeam.rules.bitsets import (
    DIGITS,
    MAX_BINS,
    ORDERED,
    POOLED,
    UNORDERED,
    Bitsets,
    set_bits,
    upper_edges,
)
from hornbeam.table.binning import thread_count
from hornbeam.table.codes import assign_codes
from hornbeam.table.columns import Table


class _BinnedColumn(NamedTuple):
    keys: np.ndarray  # The largest value in each ordered bin, or each bin's level code (-1: the pool).
    layout: int
    n_distinct: int
    bin_of_row: NDArray[np.uint8]


class BinnedRows:
    """Some rows of a table, in the order of the bits. Padding repeats a row and is never `present`."""

    def __init__(
        self, table: Table, hits: np.ndarray, misses: np.ndarray, min_rows: int, n_jobs: int = 1
    ) -> None:
        self.table = table
        self.first_miss = 64 * -(-len(hits) // 64)
        self._order = np.full(self.first_miss + 64 * -(-len(misses) // 64), -1)
        self._order[: len(hits)] = hits
        self._order[self.first_miss : self.first_miss + len(misses)] = misses
        self.present = self._order >= 0
        self._values: dict[int, np.ndarray] = {}
        self.keys: list[np.ndarray] = []  # of each `_BinnedColumn`
        self.bitsets = self._bin_columns(np.concatenate([hits, misses]), len(hits), min_rows, n_jobs)

    def values(self, column: int) -> np.ndarray:
        """A column's values in the order of the bits. Only those that rules use are ever kept."""
        if column not in self._values:
            self._values[column] = self.table.values(column).take(self._order)
        return self._values[column]

    def count(self, rows: np.ndarray) -> tuple[int, int]:
        """How many of the marked rows have the outcome, and how many there are."""
        return int(np.count_nonzero(rows[: self.first_miss])), int(np.count_nonzero(rows))

    def _bin_columns(self, rows: np.ndarray, n_hits: int, min_rows: int, n_jobs: int) -> Bitsets:
        columns = self.table.schema.columns
        # Pages that are never written cost no memory, so columns with few bins waste none.
        digits = np.zeros((len(columns), 2, DIGITS, len(self._order) // 64), np.int64)
        n_bins: list[int] = []
        layouts, n_distinct = [], []
        bin_column = partial(_bin_column, self.table, rows, n_hits, min_rows)
        for column in map_on_threads(
            bin_column, range(len(columns)), n_jobs=thread_count(self.table, n_jobs)
        ):
            set_bits(column.bin_of_row, n_hits, digits[len(n_bins)])
            self.keys.append(column.keys)
            layouts.append(column.layout)
            n_distinct.append(column.n_distinct)
            n_bins.append(len(column.keys) + (column.layout == ORDERED))
        return Bitsets(
            digits,
            np.array(n_bins),
            np.array(layouts),
            np.array(n_distinct),
            self.first_miss // 64,
        )


def _bin_column(table: Table, rows: np.ndarray, n_hits: int, min_rows: int, index: int) -> _BinnedColumn:
    values = table.values(index).take(rows)
    if table.schema.columns[index].kind == "category":
        return _bin_levels(values, n_hits)
    keys, n_distinct = upper_edges(np.sort(values), min_rows)
    codes = np.empty(len(values), np.uint8)
    assign_codes(values, keys, codes)
    codes -= 1  # A blank's 0 wraps round to 255, and is then brought down to the last bin.
    return _BinnedColumn(keys, ORDERED, n_distinct, np.minimum(codes, len(keys), out=codes))


def _bin_levels(codes: np.ndarray, n_hits: int) -> _BinnedColumn:
    sizes = np.bincount(codes)
    keys = used = sizes.nonzero()[0]
    if len(used) > MAX_BINS:
        # Those whose rate departs most surely from the table's. The choice is paid for in the set's cost.
        excess = np.bincount(codes[:n_hits], minlength=len(sizes))[used] - sizes[used] * n_hits / len(codes)
        notable = np.argsort(-(excess**2) / sizes[used], kind="stable")[: MAX_BINS - 1]
        keys = np.append(-1, used[np.sort(notable)])
    bin_of_code = np.zeros(len(sizes), np.uint8)
    bin_of_code[keys[keys >= 0]] = (keys >= 0).nonzero()[0]
    return _BinnedColumn(
        keys, POOLED if len(used) > len(keys) else UNORDERED, len(used), bin_of_code.take(codes)
    )

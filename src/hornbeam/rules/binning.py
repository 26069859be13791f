"""Bin the searched rows of a table, and store the bins as bitsets."""

from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.parallel.tasks import map_on_threads
from hornbeam.rules.bitsets import DIGITS, MAX_BINS, ORDERED, POOLED, UNORDERED, Bitsets, set_bits
from hornbeam.table.binning import thread_count
from hornbeam.table.codes import assign_codes
from hornbeam.table.columns import Table
from hornbeam.table.edges import quantile_gaps, sorted_values

_EVEN_BINS = 32
_MAX_SHARE_OF_A_VALUE = Fraction(1, _EVEN_BINS)
_MAX_TAIL_CUTS = 12  # at each end


class _BinnedColumn(NamedTuple):
    keys: np.ndarray  # the largest value in each ordered bin, or each bin's level code, with -1 for the pool
    layout: int
    bin_of_row: NDArray[np.uint8]
    n_levels: int = 0  # of a category, before pooling
    is_binary: bool = False  # The column is ordered, and has exactly two values.


class BinnedRows:
    """The searched rows of a table, in the order of the bits: first the hits, then the misses.

    Each of the two parts is padded to whole words of 64 rows. Padding repeats a row, and is never `present`.
    """

    def __init__(
        self, table: Table, hits: np.ndarray, misses: np.ndarray, min_rows: int, n_jobs: int = 1
    ) -> None:
        self.table = table
        self.first_miss = _padded(len(hits))
        self._order = np.full(self.first_miss + _padded(len(misses)), -1)
        self._order[: len(hits)] = hits
        self._order[self.first_miss : self.first_miss + len(misses)] = misses
        self.present = self._order >= 0
        self._values: dict[int, np.ndarray] = {}
        self.keys: list[np.ndarray] = []  # for each column, as in `_BinnedColumn`
        self.is_binary: list[bool] = []
        self.bitsets = self._bin_columns(np.concatenate([hits, misses]), len(hits), min_rows, n_jobs)

    def values(self, column: int) -> np.ndarray:
        """A column's values in the order of the bits. Only the columns that rules use are kept in memory."""
        if column not in self._values:
            self._values[column] = self.table.values(column).take(self._order)
        return self._values[column]

    def count(self, rows: np.ndarray) -> tuple[int, int]:
        """How many of the marked rows have the outcome, and how many rows are marked."""
        return int(np.count_nonzero(rows[: self.first_miss])), int(np.count_nonzero(rows))

    def _bin_columns(self, rows: np.ndarray, n_hits: int, min_rows: int, n_jobs: int) -> Bitsets:
        n_columns = len(self.table.schema.columns)
        # Pages that are never written cost no memory, so columns with few bins waste none.
        digits = np.zeros((n_columns, 2, DIGITS, len(self._order) // 64), np.int64)
        n_bins, layouts, n_levels = np.empty((3, n_columns), np.int64)
        bin_column = partial(_bin_column, self.table, rows, n_hits, min_rows)
        binned = map_on_threads(bin_column, range(n_columns), n_jobs=thread_count(self.table, n_jobs))
        for index, column in enumerate(binned):
            set_bits(column.bin_of_row, n_hits, digits[index])
            self.keys.append(column.keys)
            self.is_binary.append(column.is_binary)
            layouts[index], n_levels[index] = column.layout, column.n_levels
            n_bins[index] = len(column.keys) + 1 if column.layout == ORDERED else len(column.keys)
        return Bitsets(digits, n_bins, layouts, n_levels, self.first_miss // 64)


def _padded(n_rows: int) -> int:
    return (n_rows + 63) // 64 * 64


def _bin_column(table: Table, rows: np.ndarray, n_hits: int, min_rows: int, index: int) -> _BinnedColumn:
    values = table.values(index).take(rows)
    if table.schema.columns[index].kind == "category":
        return _bin_levels(values, n_hits)
    return _bin_quantities(values, min_rows)


def _bin_quantities(values: np.ndarray, min_rows: int) -> _BinnedColumn:
    ordered = sorted_values(values)
    # The outermost bin is halved for as long as a rule could still cover it.
    n_tail_cuts = max((len(ordered) // (_EVEN_BINS * min_rows)).bit_length() - 1, 0)
    quantiles = _quantiles(min(n_tail_cuts, _MAX_TAIL_CUTS))
    gaps = quantile_gaps(ordered, quantiles, max_share=_MAX_SHARE_OF_A_VALUE)
    keys = np.concatenate([ordered[gaps], ordered[-1:]])
    codes = np.empty(len(values), np.uint8)
    assign_codes(values, keys, codes)
    codes -= 1  # A blank's 0 wraps round to 255, and is then brought down to the last bin.
    is_binary = len(gaps) == 1 and ordered[0] == keys[0] and ordered[gaps[0] + 1] == keys[1]
    return _BinnedColumn(keys, ORDERED, np.minimum(codes, len(keys), out=codes), is_binary=bool(is_binary))


@cache
def _quantiles(n_tail_cuts: int) -> np.ndarray:
    """Even quantiles, halved again and again in the tails, where rare outcomes tend to lie."""
    tail = 0.5 ** np.arange(1, n_tail_cuts + 1) / _EVEN_BINS
    return np.concatenate([tail[::-1], np.arange(1, _EVEN_BINS) / _EVEN_BINS, 1 - tail])


def _bin_levels(codes: np.ndarray, n_hits: int) -> _BinnedColumn:
    sizes = np.bincount(codes)
    keys = used = sizes.nonzero()[0]
    if len(used) > MAX_BINS:
        # The levels whose rates differ most surely from the table's keep a bin, and the others are pooled.
        # A set's cost counts all the levels, so it pays for this choice.
        excess = np.bincount(codes[:n_hits], minlength=len(sizes))[used] - sizes[used] * n_hits / len(codes)
        notable = np.argsort(-(excess**2) / sizes[used], kind="stable")[: MAX_BINS - 1]
        keys = np.append(-1, used[np.sort(notable)])
    bin_of_code = np.zeros(len(sizes), np.uint8)
    bin_of_code[keys[keys >= 0]] = (keys >= 0).nonzero()[0]
    layout = POOLED if len(used) > MAX_BINS else UNORDERED
    return _BinnedColumn(keys, layout, bin_of_code.take(codes), n_levels=len(used))

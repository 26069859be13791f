"""The searched rows as bitsets: one for each bin of each column.

Rows with the outcome come first and fill whole words, so one pass of popcounts counts them and the
others apart. A condition is a *pick*: an integer with a bit for each bin that it admits.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import helper, kernel
from hornbeam.jit.simd import count_bits
from hornbeam.parallel.tasks import map_on_threads
from hornbeam.table.binning import thread_count
from hornbeam.table.codes import assign_codes
from hornbeam.table.columns import Table

# How a column's bins combine. An ordered column's last bin holds its blanks; a pooled column's first bin
# holds the levels that got none of their own.
ORDERED, UNORDERED, POOLED = range(3)
MAX_BINS = 62

_QUANTILES = 32
_MAX_TAIL_CUTS = 12
_BLOCK_WORDS = 256  # A beam's worth of these stays in the second-level cache.


class Bitsets(NamedTuple):
    bins: NDArray[np.int64]  # (bins of all columns, words)
    starts: NDArray[np.int64]  # column c owns bins[starts[c]:starts[c + 1]]
    layouts: NDArray[np.int64]  # ORDERED, UNORDERED or POOLED
    n_distinct: NDArray[np.int64]  # values or levels, before binning or pooling
    hit_words: int


class _BinnedColumn(NamedTuple):
    keys: (
        np.ndarray
    )  # The largest value in each ordered bin, or the code in each bin of a category (-1: pool).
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
        sizes = [min(len(c.levels) + 1, MAX_BINS) if c.kind == "category" else MAX_BINS for c in columns]
        # Pages that are never written cost no memory, so columns with few bins waste none.
        bins = np.zeros((sum(sizes), len(self._order) // 64), np.int64)
        starts, layouts, n_distinct = [0], [], []
        bin_column = partial(_bin_column, self.table, rows, n_hits, min_rows)
        for column in map_on_threads(
            bin_column, range(len(columns)), n_jobs=thread_count(self.table, n_jobs)
        ):
            _set_bits(column.bin_of_row, n_hits, bins[starts[-1] :])
            self.keys.append(column.keys)
            layouts.append(column.layout)
            n_distinct.append(column.n_distinct)
            starts.append(starts[-1] + len(column.keys) + (column.layout == ORDERED))
        return Bitsets(
            bins[: starts[-1]],
            np.array(starts),
            np.array(layouts),
            np.array(n_distinct),
            self.first_miss // 64,
        )


def pack(rows: np.ndarray) -> NDArray[np.int64]:
    """Marked rows as a bitset."""
    return np.packbits(rows, bitorder="little").view("<i8").astype(np.int64, copy=False)


def _bin_column(table: Table, rows: np.ndarray, n_hits: int, min_rows: int, index: int) -> _BinnedColumn:
    values = table.values(index).take(rows)
    if table.schema.columns[index].kind == "category":
        return _bin_levels(values, n_hits)
    keys, n_distinct = _upper_edges(np.sort(values), min_rows)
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


@kernel
def _upper_edges(ascending: NDArray[np.float64], min_rows: int) -> tuple:
    """The largest value of each bin, and the number of distinct values. Blanks come last in `ascending`.

    Bins are quantiles, halved again and again in the tails, where rare outcomes tend to lie. A value that
    fills many quantiles counts as one, so that a column of mostly zeros keeps its other cuts.
    """
    n_values = len(ascending)
    while n_values and math.isnan(ascending[n_values - 1]):
        n_values -= 1
    heaviest = max(n_values // _QUANTILES, 1)
    distinct, weight_up_to = np.empty(n_values), np.empty(n_values, np.int64)
    n_distinct = total = run = 0
    for row in range(n_values):
        run += 1
        if row + 1 == n_values or ascending[row + 1] != ascending[row]:
            total += min(run, heaviest)
            distinct[n_distinct], weight_up_to[n_distinct] = ascending[row], total
            n_distinct, run = n_distinct + 1, 0

    edges = np.empty(MAX_BINS)
    n_edges, done = 0, 0
    finest = max(total / _QUANTILES / 2**_MAX_TAIL_CUTS, min_rows)
    for index in range(n_distinct):
        to_nearest_end = min(done, (total - done) / 2)
        wanted = min(total / _QUANTILES, max(to_nearest_end, finest))
        full = n_distinct <= _QUANTILES or weight_up_to[index] - done >= wanted
        if (full and n_edges < MAX_BINS - 2) or index == n_distinct - 1:
            edges[n_edges] = distinct[index]
            n_edges, done = n_edges + 1, weight_up_to[index]
    return edges[:n_edges], n_distinct


@kernel
def _set_bits(bin_of_row: NDArray[np.uint8], n_hits: int, bins: NDArray[np.int64]) -> None:
    padding = -n_hits % 64
    for row in range(len(bin_of_row)):
        place = row if row < n_hits else row + padding
        bins[bin_of_row[row], place >> 6] |= np.int64(1) << (place & 63)


@kernel(no_cpython_wrapper=True)
def cover(bitsets: Bitsets, remaining: NDArray[np.int64], picks: NDArray[np.int64]) -> NDArray[np.int64]:
    """The remaining rows that meet each entry. `picks` is (entries, columns), 0 for no condition."""
    bins, n_words = bitsets.bins, len(remaining)
    covered, admitted = np.empty((len(picks), n_words), np.int64), np.empty(n_words, np.int64)
    for entry in range(len(picks)):
        for word in range(n_words):
            covered[entry, word] = remaining[word]
        for column in range(picks.shape[1]):
            if picks[entry, column]:
                first = bitsets.starts[column]
                for word in range(n_words):
                    admitted[word] = 0
                for bin_ in range(first, bitsets.starts[column + 1]):
                    if picks[entry, column] >> (bin_ - first) & 1:
                        for word in range(n_words):
                            admitted[word] |= bins[bin_, word]
                for word in range(n_words):
                    covered[entry, word] &= admitted[word]
    return covered


@helper
def count_bins(
    bitsets: Bitsets,
    column: int,
    covered: NDArray[np.int64],
    allowed: NDArray[np.bool_],
    counts: NDArray[np.int64],
) -> None:
    """Fill counts[entry, 0 for hits or 1 for misses, bin] for the entries that are allowed this column."""
    bins, first = bitsets.bins, bitsets.starts[column]
    n_bins, n_words = bitsets.starts[column + 1] - first, covered.shape[1]
    for entry in range(len(covered)):
        for bin_ in range(n_bins):
            counts[entry, 0, bin_] = counts[entry, 1, bin_] = 0
    start = 0
    while start < n_words:
        side = int(start >= bitsets.hit_words)
        stop = min(start + _BLOCK_WORDS, n_words if side else bitsets.hit_words)
        for entry in range(len(covered)):
            if allowed[entry, column]:
                for bin_ in range(n_bins):
                    count = 0
                    # Unsigned indices need no check for wrapping round, so the loop vectorises.
                    for word in range(np.uint64(start), np.uint64(stop)):
                        count += count_bits(covered[entry, word] & bins[first + bin_, word])
                    counts[entry, side, bin_] += count
        start = stop

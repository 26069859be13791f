"""The searched rows as bitsets: sixteen for each column, and each of its bins is the intersection of two.

Rows with the outcome come first and fill whole words, so one pass of popcounts counts them and the
others apart. A condition is a *mask*: an integer with a bit for each bin that it admits.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import helper, kernel
from hornbeam.jit.simd import count_bits

# How a column's bins combine. An ordered column's last bin holds its blanks; a pooled column's first bin
# holds the levels that got none of their own.
ORDERED, UNORDERED, POOLED = range(3)
MAX_BINS = 62
DIGITS = 8  # A bin is numbered with two of these. A bitset for each bin would take four times the memory.

_QUANTILES = 32
_MAX_TAIL_CUTS = 12
_BLOCK_WORDS = 256  # A beam's worth of these stays in the second-level cache.


class Bitsets(NamedTuple):
    digits: NDArray[np.int64]  # (columns, high or low, DIGITS, words): the rows whose bin has that digit
    n_bins: NDArray[np.int64]  # of each column
    layouts: NDArray[np.int64]  # ORDERED, UNORDERED or POOLED
    n_distinct: NDArray[np.int64]  # values or levels, before binning or pooling
    hit_words: int


def pack(rows: np.ndarray) -> NDArray[np.int64]:
    """Marked rows as a bitset."""
    return np.packbits(rows, bitorder="little").view("<i8").astype(np.int64, copy=False)


@kernel
def upper_edges(ascending: NDArray[np.float64], min_rows: int) -> tuple:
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
def set_bits(bin_of_row: NDArray[np.uint8], n_hits: int, digits: NDArray[np.int64]) -> None:
    padding = -n_hits % 64
    for row in range(len(bin_of_row)):
        place = row if row < n_hits else row + padding
        digits[0, bin_of_row[row] // DIGITS, place >> 6] |= np.int64(1) << (place & 63)
        digits[1, bin_of_row[row] % DIGITS, place >> 6] |= np.int64(1) << (place & 63)


@kernel(no_cpython_wrapper=True)
def cover(bitsets: Bitsets, remaining: NDArray[np.int64], masks: NDArray[np.int64]) -> NDArray[np.int64]:
    """The remaining rows that meet each entry. `masks` is (entries, columns), 0 for no condition."""
    digits, n_words = bitsets.digits, len(remaining)
    covered, admitted = np.empty((len(masks), n_words), np.int64), np.empty(n_words, np.int64)
    for entry in range(len(masks)):
        for word in range(n_words):
            covered[entry, word] = remaining[word]
        for column in range(masks.shape[1]):
            if masks[entry, column]:
                for word in range(n_words):
                    admitted[word] = 0
                for bin_ in range(bitsets.n_bins[column]):
                    if masks[entry, column] >> bin_ & 1:
                        high, low = bin_ // DIGITS, bin_ % DIGITS
                        for word in range(n_words):
                            admitted[word] |= digits[column, 0, high, word] & digits[column, 1, low, word]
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
    digits, n_bins, n_words = bitsets.digits[column], bitsets.n_bins[column], covered.shape[1]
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
                    count, high, low = 0, np.uint64(bin_ // DIGITS), np.uint64(bin_ % DIGITS)
                    # Unsigned indices need no check for wrapping round, so the loop vectorises.
                    for word in range(np.uint64(start), np.uint64(stop)):
                        count += count_bits(
                            covered[entry, word] & digits[0, high, word] & digits[1, low, word]
                        )
                    counts[entry, side, bin_] += count
        start = stop

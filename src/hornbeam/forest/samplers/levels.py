"""Orders of a category's levels, whose cuts are the subsets that a node considers.

A random order is what the prior prescribes, but with many levels it seldom comes near a good subset. Sorting
the levels by their effect finds one, and overfits badly if its cuts count as much as a random order's. So
where exactness is not needed, both are scanned, and a sorted cut counts only for the chance that a random
order would have offered the same subset. Noise cannot pay that price, and a real effect can.
"""

import math

import numpy as np

from hornbeam.forest.families.working import NORMAL
from hornbeam.forest.samplers.histograms import Workspace, cell_statistics
from hornbeam.forest.samplers.leaves import LeafModel
from hornbeam.forest.samplers.trees import integer
from hornbeam.jit import helper
from hornbeam.jit.simd import load_pair, store_pair

RANDOM, SORTED = range(2)

_FEW_LEVELS = 32
# These bound the levels' squared standard scores. Halving the levels pays from a mean square of about 2.2.
_LEAST_MEAN_SQUARE, _LARGEST_MARGIN = 1.5, 6.0


@helper
def hash32(value: int) -> int:
    """Wellons's 32-bit hash, with which any thread can shuffle levels without using the random stream."""
    value = integer(value) & 0xFFFFFFFF
    value = (value ^ value >> 16) * 0x21F0AAAD & 0xFFFFFFFF
    value = (value ^ value >> 15) * 0x735A2D97 & 0xFFFFFFFF
    return value ^ value >> 15


@helper
def shuffle(levels: np.ndarray, seed: int) -> None:
    for position in range(1, len(levels)):
        other = hash32(hash32(seed) ^ position) * (position + 1) >> 32
        levels[position], levels[other] = levels[other], levels[position]


@helper(optsize=True)
def sorting_may_pay(
    work: Workspace, model: LeafModel, cells: np.ndarray, node: np.ndarray, output: int, n_levels: int
) -> bool:
    """Whether to sort the levels. If many differ only as noise would, no sorted cut can beat its discount."""
    if n_levels <= _FEW_LEVELS:
        return True
    weight, total = cell_statistics(work.sums, node, output)
    mean, count, squares, largest = (total + model.prior_total) / (weight + model.prior_weight), 0, 0.0, 0.0
    for code in work.levels[RANDOM, :n_levels]:
        weight, total = cell_statistics(work.sums, cells[code * work.sums.width :], output)
        variance = model.noise * weight if model.kind == NORMAL else mean * total
        if variance > 0:
            square = (total - mean * weight) ** 2 / np.maximum(variance, 1e-300)
            count, squares, largest = count + 1, squares + square, np.maximum(largest, square)
    return squares > _LEAST_MEAN_SQUARE * count or largest > 2 * math.log(count + 1) + _LARGEST_MARGIN


@helper(optsize=True)
def sort_levels(
    work: Workspace, model: LeafModel, cells: np.ndarray, node: np.ndarray, output: int, levels: np.ndarray
) -> None:
    """Fill `levels` with the random order, sorted by each level's shrunken difference from the node."""
    weight, total = cell_statistics(work.sums, node, output)
    mean, keys = (total + model.prior_total) / (weight + model.prior_weight), work.level_keys
    for position in range(len(levels)):
        code = levels[position] = work.levels[RANDOM, position]
        weight, total = cell_statistics(work.sums, cells[code * work.sums.width :], output)
        keys[code] = (total - mean * weight) / (weight + model.prior_weight)
    gap = len(levels)
    while gap > 1:  # Shell's sort: it needs no memory, and compiles in a moment.
        gap = gap // 3 + 1 if gap > 12 else 1
        for position in range(gap, len(levels)):
            code, place = levels[position], position
            while place >= gap and keys[levels[place - gap]] > keys[code]:
                levels[place], place = levels[place - gap], place - gap
            levels[place] = code


@helper(optsize=True)
def sum_levels(cells: np.ndarray, levels: np.ndarray, width: int, out: np.ndarray) -> None:
    """Write the cumulative histogram of these levels, in their order, to `out`."""
    for place in range(0, width, 2):
        running = 0
        for position in range(len(levels)):
            running += load_pair(cells, integer(levels[position]) * width + place)
            store_pair(out, position * width + place, running)


@helper(optsize=True)
def discount_sorted_cuts(cells: np.ndarray, levels: np.ndarray, width: int, powers: np.ndarray) -> None:
    """Divide each cut's weight by the number of subsets of its size, among the levels that have rows."""
    n_left, n_right, log_subsets = 0, 0, 0.0
    for code in levels:
        n_right += cells[code * width] > 0
    for position in range(len(levels) - 1):
        if cells[levels[position] * width] > 0:
            log_subsets += math.log(n_right / (n_left + 1))
            n_left, n_right = n_left + 1, n_right - 1
        powers[position] -= log_subsets

"""The best condition to add to each conjunction on each column, from popcounts."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import kernel
from hornbeam.jit.simd import count_bits
from hornbeam.rules.bitsets import MAX_BINS, ORDERED, Bitsets, count_bins, cover
from hornbeam.rules.evidence import Population, best_range, best_set, evidence, fill_set_costs


class Entries(NamedTuple):
    """Conjunctions, as (entries, columns). Both are 0 where an entry has no condition on a column."""

    picks: NDArray[np.int64]
    costs: NDArray[np.float64]


class Additions(NamedTuple):
    """For each entry and column, the best condition to add and the entry's score with it."""

    scores: NDArray[np.float64]
    picks: NDArray[np.int64]
    costs: NDArray[np.float64]


class Room(NamedTuple):
    """The columns that an entry may use: any of the `free` ones, and `spare` others."""

    free: NDArray[np.bool_]
    spare: int
    outside: bool = False  # Whether two cuts take both tails, in place of what lies between.


class _Reach(NamedTuple):
    """What each entry covers, what its conditions cost together, and the columns that it may add."""

    covered: NDArray[np.int64]
    spent: NDArray[np.float64]
    allowed: NDArray[np.bool_]


@kernel
def extend(
    entries: Entries, additions: Additions, parents: NDArray[np.int32], added: NDArray[np.int32]
) -> tuple:
    """The picks and costs of the given entries, each with its best addition on the given column."""
    shape = (len(parents), entries.picks.shape[1])
    picks, costs = np.empty(shape, np.int64), np.empty(shape)
    for entry in range(len(parents)):
        parent = parents[entry]
        for column in range(shape[1]):
            is_new = column == added[entry]
            picks[entry, column] = (
                additions.picks[parent, column] if is_new else entries.picks[parent, column]
            )
            costs[entry, column] = (
                additions.costs[parent, column] if is_new else entries.costs[parent, column]
            )
    return picks, costs


@kernel
def measure(
    bitsets: Bitsets, population: Population, remaining: NDArray[np.int64], entries: Entries, room: Room
) -> tuple:
    """The entries' `_Reach`, and their own scores."""
    picks, costs = entries
    reach = _Reach(cover(bitsets, remaining, picks), np.empty(len(picks)), np.empty(picks.shape, np.bool_))
    scores = np.empty(len(picks))
    for entry in range(len(picks)):
        spent, spare = 0.0, room.spare
        for column in range(picks.shape[1]):
            spent += costs[entry, column]
            spare -= int(picks[entry, column] != 0 and not room.free[column])
        for column in range(picks.shape[1]):
            reach.allowed[entry, column] = picks[entry, column] == 0 and (spare > 0 or room.free[column])
        hits = rows = 0
        for word in range(len(remaining)):
            count = count_bits(reach.covered[entry, word])
            hits += count if word < bitsets.hit_words else 0
            rows += count
        reach.spent[entry], scores[entry] = spent, evidence(population, hits, rows) - spent
    return reach, scores


@kernel
def score_columns(
    bitsets: Bitsets,
    population: Population,
    reach: _Reach,
    outside: bool,
    columns: tuple[int, int],
    additions: Additions,
) -> None:
    covered, spent, allowed = reach
    counts = np.empty((len(covered), 2, MAX_BINS), np.int64)
    before, set_costs = np.empty((2, MAX_BINS + 1), np.int64), np.empty(MAX_BINS)
    column_cost = math.log(len(bitsets.layouts))
    for column in range(columns[0], columns[1]):
        layout, n_bins = bitsets.layouts[column], bitsets.starts[column + 1] - bitsets.starts[column]
        count_bins(bitsets, column, covered, allowed, counts)
        if layout != ORDERED:
            fill_set_costs(population, bitsets.n_distinct[column], n_bins, set_costs)
        for entry in range(len(covered)):
            if not allowed[entry, column]:
                gain, cost, pick = -np.inf, 0.0, 0
            elif layout == ORDERED:
                gain, cost, pick = best_range(population, counts[entry], n_bins, outside, before)
            else:
                gain, cost, pick = best_set(population, counts[entry], n_bins, layout, set_costs)
            additions.scores[entry, column] = gain - (spent[entry] + column_cost)
            additions.picks[entry, column] = pick
            additions.costs[entry, column] = cost + column_cost

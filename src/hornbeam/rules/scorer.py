"""The table's side of the beam search.

An item is a column, and stands for the best condition on it among the rows that the entry covers. So a
beam never fills up with neighbouring thresholds of one column. A score is the evidence less the costs.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import kernel
from hornbeam.jit.simd import count_bits
from hornbeam.parallel.tasks import map_on_threads
from hornbeam.rules.bitsets import MAX_BINS, ORDERED, Bitsets, count_bins, cover
from hornbeam.rules.evidence import Population, best_range, best_set, evidence, fill_set_costs
from hornbeam.search.scorer import Level

# About 10 ms of counting: enough to be worth a thread, and short enough for Ctrl-C.
_WORDS_PER_TASK = 30_000_000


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


class TableScorer:
    """A `Scorer` for the rows in `remaining`."""

    def __init__(
        self,
        bitsets: Bitsets,
        remaining: NDArray[np.int64],
        population: Population,
        room: Room,
        n_jobs: int = 1,
    ) -> None:
        self._bitsets, self._remaining, self._population = bitsets, remaining, population
        self._room, self._n_jobs = room, n_jobs
        self._scored: list[tuple[Entries, Additions]] = []

    def score_additions(self, level: Level) -> NDArray[np.float64]:
        entries = self.entries(level)
        additions, _ = self.score(entries)
        self._scored[level.members.shape[1] :] = [(entries, additions)]
        return additions.scores

    def entries(self, level: Level) -> Entries:
        """The conditions that a level's columns stand for."""
        size = level.members.shape[1]
        if size == 0:
            return self.empty_entry()
        parents, additions = self._scored[size - 1]
        return Entries(*extend(parents, additions, level.parents, level.added))

    def empty_entry(self) -> Entries:
        shape = (1, len(self._bitsets.layouts))
        return Entries(np.zeros(shape, np.int64), np.zeros(shape))

    def score(self, entries: Entries) -> tuple[Additions, NDArray[np.float64]]:
        """The best additions to any entries, and the entries' own scores."""
        n_entries, n_columns = shape = entries.picks.shape
        additions = Additions(np.empty(shape), np.empty(shape, np.int64), np.empty(shape))
        bitsets, population, outside = self._bitsets, self._population, self._room.outside
        reach, own = _measure(bitsets, population, self._remaining, entries, self._room)
        n_tasks = min(1 + n_entries * bitsets.bins.size // _WORDS_PER_TASK, n_columns)

        def score_share(task: int) -> None:
            columns = n_columns * task // n_tasks, n_columns * (task + 1) // n_tasks
            _score_columns(bitsets, population, reach, outside, columns, additions)

        if n_tasks == 1:
            score_share(0)
        else:
            list(map_on_threads(score_share, range(n_tasks), n_jobs=self._n_jobs))
        return additions, own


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
def _measure(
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
def _score_columns(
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

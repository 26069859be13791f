"""The scorer through which the beam search grows conjunctions of conditions.

An item is a column, and stands for the best condition on it among the rows that the entry covers. So a
beam never fills up with neighbouring thresholds of one column. A score is the log Bayes factor less
the conditions' costs.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.parallel.tasks import map_on_threads
from hornbeam.rules.additions import Additions, ColumnBudget, Conjunctions, extend, measure, score_columns
from hornbeam.rules.bayes_factors import Population
from hornbeam.rules.bitsets import Bitsets
from hornbeam.search.scorer import Level

# A task counts for about 10 ms, which is enough to be worth a thread and short enough for Ctrl-C.
_WORDS_PER_TASK = 30_000_000


class TableScorer:
    """A `Scorer` for the rows in `remaining`."""

    def __init__(
        self,
        bitsets: Bitsets,
        remaining: NDArray[np.int64],
        population: Population,
        budget: ColumnBudget,
        n_jobs: int = 1,
    ) -> None:
        self._bitsets, self._remaining, self._population = bitsets, remaining, population
        self._budget, self._n_jobs = budget, n_jobs
        self._scored: list[tuple[Conjunctions, Additions]] = []

    def score_additions(self, level: Level) -> NDArray[np.float64]:
        entries = self.entries(level)
        additions, _ = self.score(entries)
        self._scored[level.members.shape[1] :] = [(entries, additions)]
        return additions.scores

    def entries(self, level: Level) -> Conjunctions:
        """The conditions that a level's columns stand for."""
        size = level.members.shape[1]
        if size == 0:
            return self.empty_entry()
        parents, additions = self._scored[size - 1]
        return Conjunctions(*extend(parents, additions, level.parents, level.added))

    def empty_entry(self) -> Conjunctions:
        shape = (1, len(self._bitsets.layouts))
        return Conjunctions(np.zeros(shape, np.int64), np.zeros(shape))

    def score(self, entries: Conjunctions) -> tuple[Additions, NDArray[np.float64]]:
        """The best addition to each entry on each column, and the entries' own scores."""
        n_entries, n_columns = shape = entries.masks.shape
        additions = Additions(np.empty(shape), np.empty(shape, np.int64), np.empty(shape))
        bitsets, population, outside = self._bitsets, self._population, self._budget.outside
        coverage, own = measure(bitsets, population, self._remaining, entries, self._budget)
        n_words = n_entries * int(bitsets.n_bins.sum()) * bitsets.digits.shape[3]
        n_tasks = min(1 + n_words // _WORDS_PER_TASK, n_columns)

        def score_share(task: int) -> None:
            columns = n_columns * task // n_tasks, n_columns * (task + 1) // n_tasks
            score_columns(bitsets, population, coverage, outside, columns, additions)

        if n_tasks == 1:
            score_share(0)
        else:
            list(map_on_threads(score_share, range(n_tasks), n_jobs=self._n_jobs))
        return additions, own

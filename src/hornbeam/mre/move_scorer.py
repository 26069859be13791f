"""Scores the moves of local search: adding, changing or dropping one target's state."""

import numpy as np

from hornbeam.mre.problem import Budget, Constraints, Problem
from hornbeam.search.scorer import Entry, Neighbours


class MoveScorer:
    """The `LocalScorer` of explanations. Once its `budget` is spent, it allows only drops."""

    def __init__(self, problem: Problem, constraints: Constraints) -> None:
        self.groups = problem.items.groups
        self.budget = Budget()
        self._problem, self._constraints = problem, constraints
        self._log_probabilities: dict[Entry, list[float]] = {}

    def score_neighbours(self, entries: list[Entry]) -> list[Neighbours]:
        allowed, max_size, log_min_posterior = self._constraints
        near = self._problem.root if entries == [()] else self._problem.neighbourhood(entries)
        if log_min_posterior > -np.inf:
            allowed = allowed & (near.log_p[1] >= log_min_posterior)
        puts = np.where(allowed, near.put, -np.inf)
        if not self.budget.grant(self._problem.work_for(len(entries))):
            puts[:] = -np.inf
        neighbours = []
        for row, entry in enumerate(entries):
            members, put = np.array(entry, np.intp), puts[row]
            put[members] = -np.inf
            if len(entry) == max_size:  # A full entry can only change the state of one of its targets.
                put[~np.isin(self.groups, self.groups[members])] = -np.inf
            if entry:
                self._log_probabilities[entry] = near.log_p[:, row, entry[0]].tolist()
            neighbours.append(Neighbours(put, near.drop[row][members]))
        return neighbours

    def log_probabilities(self, entries: list[Entry]) -> list[list[float]]:
        """Each entry's log prior and log posterior."""
        if unseen := [entry for entry in entries if entry not in self._log_probabilities]:
            self.score_neighbours(unseen)
        return [self._log_probabilities[entry] for entry in entries]

"""The search for arcs under BIC: annealing over orders, which scores sets of parents as it reaches them."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.inference.plan import best_plan
from hornbeam.learn.orders import ParentSets, move_variables
from hornbeam.learn.scores import CountingColumns, information
from hornbeam.parallel.cancellation import checkpoint

ParentSet = tuple[int, ...]

MAX_ENTRIES = 1 << 20  # in all the buckets of variable elimination on a learnt network

# Up to so many small sets are all scored, which finds parents that matter only together.
_MAX_SETS_ENUMERATED = 400
_MAX_EXTENSIONS_KEPT = 24  # of the sets that adding one parent to a set gives
_MAX_TABLE_ENTRIES = 1 << 16
# Each round of annealing cools in some steps, and each step makes some sweeps over the variables.
_MIN_ROUNDS = 4
_N_STEPS = 6
_N_SWEEPS = 6
_ROUNDS_TIMES_VARIABLES = 120  # A small problem can afford more rounds.
_HOTTEST_PER_CASE = 0.02
_GREEDY_TEMPERATURE = 1e-8
_BACKWARD_ARC_COST = 1e-6  # Of graphs that tie, the search prefers the one whose arcs follow the columns.
_PENALTY_GROWTH = 1.5
_MIN_SHARE_COMPLETE = 0.2
# BIC drops the weak arcs that together predict a target, so a parameter that such an arc adds costs less.
_PENALTY_TO_A_TARGET = 1.0  # as in AIC
_PENALTY_FROM_A_TARGET = 0.5  # a useless parameter's expected gain. It grows with the number of targets.


class ArcConstraints(NamedTuple):
    required: Sequence[ParentSet]  # each variable's required parents, in rising order
    is_allowed: np.ndarray  # bool (child, parent)
    max_parents: int
    order: Sequence[int]  # an order of the variables that the required arcs follow
    targets: Sequence[int] = ()  # the variables whose arcs have the lower penalty
    unrelated: Sequence[int] = ()  # the columns independent of every target, which pay the full penalty


class _RankedSets(NamedTuple):
    """One variable's candidate sets of parents, best first."""

    sets: list[ParentSet]
    scores: np.ndarray
    members: np.ndarray  # the sets as rows, each padded with -1


class _LocalOptimum(NamedTuple):
    score: float
    parents: list[ParentSet]
    position: np.ndarray  # of each variable in the order


def search_arcs(
    rows: np.ndarray,
    weights: np.ndarray,
    sizes: Sequence[int],
    constraints: ArcConstraints,
    rng: np.random.Generator,
    *,
    scales_up: bool = False,
) -> list[ParentSet]:
    """Each variable's parents. The penalty on parameters is raised until exact inference is cheap enough.

    A family's gain is over the rows in which it is complete. With `scales_up`, that stands for all the rows.
    """
    if not is_tractable(constraints.required, sizes):
        raise LimitError("The required arcs alone make the network too large for exact inference.")
    search = _OrderSearch(
        CountingColumns.of(rows, weights, np.array(sizes, np.int64)), constraints, scales_up
    )
    while not is_tractable(parents := search.best_graph(rng), sizes):
        search.raise_penalty()
    return parents


def is_tractable(parents: Sequence[ParentSet], sizes: Sequence[int]) -> bool:
    families = [(*its_parents, variable) for variable, its_parents in enumerate(parents)]
    return best_plan(families, sizes, MAX_ENTRIES).n_entries <= MAX_ENTRIES


class Penalty:
    """What parents cost in log likelihood: BIC's penalty, but less for the arcs that link a target."""

    def __init__(
        self, sizes: Sequence[int], targets: Sequence[int], weights: np.ndarray, unrelated: Sequence[int] = ()
    ) -> None:
        self.per_parameter = max(math.log(weights.sum()) / 2, 1.0)
        is_target = np.isin(range(len(sizes)), targets)
        from_a_target = _PENALTY_FROM_A_TARGET * (1 + math.log(max(len(targets), 1)))
        self._shares = np.minimum(
            np.where(is_target, _PENALTY_TO_A_TARGET, from_a_target) / self.per_parameter, 1
        )
        self._shares[list(unrelated)] = 1
        self._is_target = is_target.astype(np.intp)
        self._sizes = np.array([*sizes, 1], np.float64)  # The last is for the padding.
        # For a child that is no target and for one that is: the sizes of the parents that cost in full.
        self._full_sizes = np.where(np.append(is_target, False) == [[False], [True]], self._sizes, 1.0)

    def of(self, child: int, members: np.ndarray) -> np.ndarray:
        """The cost of each set of parents, given as a row that may be padded with -1."""
        n_rows = self._sizes[members].prod(axis=-1)
        n_full = self._full_sizes[self._is_target[child]][members].prod(axis=-1)
        return (
            self.per_parameter * (self._sizes[child] - 1) * (n_full + self._shares[child] * (n_rows - n_full))
        )

    def of_adding(self, child: int, parents: ParentSet) -> np.ndarray:
        """For each variable, what it would cost as one more parent."""
        sizes, full_sizes, share = self._sizes, self._full_sizes[self._is_target[child]], self._shares[child]
        n_rows, n_full = (math.prod(each.item(parent) for parent in parents) for each in (sizes, full_sizes))
        added = share * n_rows * (sizes[:-1] - 1) + (1 - share) * n_full * (full_sizes[:-1] - 1)
        return self.per_parameter * (sizes[child] - 1) * added

    def of_graph(self, parents: Sequence[ParentSet]) -> float:
        return float(sum(self.of(child, np.array(each, np.intp)) for child, each in enumerate(parents)))


class _OrderSearch:
    """An order of the variables, and the sets of parents that have been scored for each."""

    def __init__(self, columns: CountingColumns, constraints: ArcConstraints, scales_up: bool) -> None:
        self._columns, self._constraints, self._sizes = columns, constraints, columns.sizes.tolist()
        self._n_cases = float(columns.weights.sum())
        self._penalty = Penalty(self._sizes, constraints.targets, columns.weights, constraints.unrelated)
        n_variables = len(self._sizes)
        self._shares_filled = np.ones(n_variables)
        if scales_up:
            for variable, (states, size) in enumerate(zip(columns.states, self._sizes, strict=True)):
                self._shares_filled[variable] = np.average(states != size, weights=columns.weights)
        self._position = np.argsort(constraints.order)
        # For each child, the gain in log likelihood from each set of parents that has been scored.
        self._information: list[dict[ParentSet, float]] = [{} for _ in range(n_variables)]
        # For each child's expanded sets, the one more parent that most nearly paid for itself, if any.
        self._expanded: list[dict[ParentSet, ParentSet]] = [{} for _ in range(n_variables)]
        self._ranked: list[_RankedSets | None] = [None] * n_variables  # None where it is outdated
        self._is_used = np.zeros((n_variables, n_variables), np.bool_)
        self._expand_small_sets()

    def raise_penalty(self) -> None:
        self._penalty.per_parameter *= _PENALTY_GROWTH
        self._ranked = [None] * len(self._ranked)

    def best_graph(self, rng: np.random.Generator) -> list[ParentSet]:
        """Anneal several times, each time from the best order so far."""
        best = self._climb(rng)
        hottest = max(_HOTTEST_PER_CASE * self._n_cases, 2 * self._penalty.per_parameter)
        for _ in range(max(_MIN_ROUNDS, _ROUNDS_TIMES_VARIABLES // len(self._sizes))):
            for temperature in np.geomspace(hottest, 0.5, _N_STEPS):
                self._step(temperature, rng)
            found = self._climb(rng)
            if found.score > best.score:
                best = found
            self._position = best.position.copy()
        return best.parents

    def _expand_small_sets(self) -> None:
        """Expand the required sets, and all those with a few more parents while there are few enough."""
        n_variables, n_sets = len(self._sizes), 0
        for n_added in range(max(self._constraints.max_parents, 1)):
            n_sets += n_variables * math.comb(n_variables - 1, n_added)
            if n_added and n_sets > _MAX_SETS_ENUMERATED:
                break
            for child, required in enumerate(self._constraints.required):
                allowed = np.flatnonzero(self._constraints.is_allowed[child]).tolist()
                for added in itertools.combinations([v for v in allowed if v not in required], n_added):
                    self._expand(child, tuple(sorted((*required, *added))))

    def _climb(self, rng: np.random.Generator) -> _LocalOptimum:
        """Take greedy steps until all the graph's neighbours have been scored."""
        while True:
            score, parents = self._step(_GREEDY_TEMPERATURE, rng)
            for child, its_parents in enumerate(parents):
                self._expand_neighbours(child, its_parents)
            if None not in self._ranked:
                return _LocalOptimum(score, parents, self._position.copy())

    def _step(self, temperature: float, rng: np.random.Generator) -> tuple[float, list[ParentSet]]:
        """Move the variables in the order, and expand the sets that they then take. Returns that graph."""
        ranked = [self._ranked_sets(child) for child in range(len(self._sizes))]
        start = np.array([0, *itertools.accumulate(len(each.sets) for each in ranked)])
        scores = np.concatenate([each.scores for each in ranked])
        flat = ParentSets(start, scores, np.concatenate([each.members for each in ranked]), self._is_used)
        uniforms = rng.random((_N_SWEEPS, len(ranked)))
        chosen = move_variables(flat, self._position, float(temperature), uniforms)
        parents = [
            each.sets[place] for each, place in zip(ranked, (chosen - start[:-1]).tolist(), strict=True)
        ]
        for child, its_parents in enumerate(parents):
            if len(its_parents) >= len(self._constraints.required[child]):
                self._expand(child, its_parents)
        return float(scores[chosen].sum()), parents

    def _expand_neighbours(self, child: int, parents: ParentSet) -> None:
        """Expand the set with the parent that most nearly paid for itself, and each set with one fewer."""
        if parents in self._expanded[child]:
            self._expand(child, tuple(sorted(parents + self._expanded[child][parents])))
        for place, parent in enumerate(parents):
            if parent not in self._constraints.required[child]:
                self._expand(child, parents[:place] + parents[place + 1 :])

    def _expand(self, child: int, parents: ParentSet) -> None:
        """Score a set, and keep the best of the sets that improve on it by one more parent."""
        if parents in self._expanded[child]:
            return
        self._expanded[child][parents] = ()
        constraints, sizes, size = self._constraints, self._columns.sizes, self._sizes[child]
        n_entries = size * math.prod(self._sizes[parent] for parent in parents)
        is_too_large = n_entries > _MAX_TABLE_ENTRIES or len(parents) > constraints.max_parents
        if is_too_large and parents != constraints.required[child]:
            return
        costs = self._penalty.of_adding(child, parents)
        may_be_added = constraints.is_allowed[child] & (len(parents) < constraints.max_parents)
        may_be_added &= n_entries * sizes <= _MAX_TABLE_ENTRIES
        # No parent can gain more than the child's largest possible entropy.
        may_be_added &= costs < self._n_cases * math.log(size)
        may_be_added[list(parents)] = False
        candidates = np.flatnonzero(may_be_added)

        found = information(self._columns, child, np.array(parents, np.int64), candidates)
        shares = self._shares_filled[[child, *parents]].prod() * np.append(self._shares_filled[candidates], 1)
        found /= np.maximum(shares, _MIN_SHARE_COMPLETE)
        self._information[child][parents] = float(found[-1])
        self._ranked[child] = None
        gains = found[:-1] - found[-1] - costs[candidates]
        by_gain, n_better = np.argsort(-gains, kind="stable"), np.count_nonzero(gains > 0)
        kept = by_gain[: min(n_better, _MAX_EXTENSIONS_KEPT)]
        for parent, value in zip(candidates[kept].tolist(), found[kept].tolist(), strict=True):
            self._information[child][tuple(sorted((*parents, parent)))] = value
        self._expanded[child][parents] = tuple(candidates[by_gain[n_better : n_better + 1]].tolist())
        checkpoint()

    def _ranked_sets(self, child: int) -> _RankedSets:
        ranked = self._ranked[child]
        if ranked is None:
            ranked = self._ranked[child] = self._rank_sets(child)
            self._is_used[ranked.members[ranked.members >= 0], child] = True
        return ranked

    def _rank_sets(self, child: int) -> _RankedSets:
        """Sort a child's scored sets by BIC, and drop those that are worse than its required set alone."""
        known, required = self._information[child], self._constraints.required[child]
        sets, width = list(known), self._constraints.max_parents + 1
        members = np.array([each + (-1,) * (width - len(each)) for each in sets], np.int32)
        scores = np.fromiter(known.values(), np.float64) - self._penalty.of(child, members)
        scores -= _BACKWARD_ARC_COST * (members > child).sum(axis=1)
        order = np.argsort(-scores, kind="stable").tolist()
        order = order[: order.index(sets.index(required)) + 1]
        sets, scores, members = [sets[place] for place in order], scores[order], members[order]
        if required:
            # An order that breaks a required arc gets the empty set, at a cost that no gain makes up for.
            sets.append(())
            scores = np.append(scores, scores[-1] - 100 * self._n_cases * len(self._sizes))
            members = np.vstack([members, np.full(width, -1, np.int32)])
        return _RankedSets(sets, scores, members)

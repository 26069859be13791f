"""The search for arcs under BIC: annealing over orders, which scores sets of parents as it reaches them."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.inference.ordering import good_orders
from hornbeam.learn.orders import ParentSets, move_variables
from hornbeam.learn.scores import Columns, information
from hornbeam.parallel.cancellation import checkpoint

Members = tuple[int, ...]

MAX_ENTRIES = 1 << 20  # in all the tables of variable elimination

_ALL_SETS = 400  # So many small sets are all scored, which finds parents that matter only together.
_KEPT = 24  # of the sets that one more parent gives
_MAX_TABLE = 1 << 16
_ROUNDS, _STEPS, _SWEEPS = 4, 6, 6
_ROUNDS_BY_SIZE = 120  # over the variables: a small problem can afford more
_HOTTEST = 0.02  # for each case
_COLDEST = 1e-8
_BACKWARDS = 1e-6  # Of graphs that tie, the search prefers the one whose arcs follow the columns' order.
_HEAVIER = 1.5


class Limits(NamedTuple):
    required: Sequence[Members]  # each variable's parents, rising
    is_allowed: np.ndarray  # bool (child, parent)
    max_parents: int
    order: Sequence[int]  # one that the required arcs follow


def search_arcs(
    rows: np.ndarray, weights: np.ndarray, sizes: Sequence[int], limits: Limits, rng: np.random.Generator
) -> list[Members]:
    """Each variable's parents. Parameters cost more and more until exact inference is cheap enough."""
    if not is_tractable(limits.required, sizes):
        raise LimitError("The required arcs alone make the network too large for exact inference.")
    search = _Search(Columns.of(rows, weights, np.array(sizes, np.int64)), limits)
    while not is_tractable(parents := search.best_graph(rng), sizes):
        search.raise_penalty()
    return parents


def is_tractable(parents: Sequence[Members], sizes: Sequence[int]) -> bool:
    families = [(*own, variable) for variable, own in enumerate(parents)]
    return good_orders(families, sizes, MAX_ENTRIES)[0].entries <= MAX_ENTRIES


def n_parameters(variable: int, parents: Members, sizes: Sequence[int]) -> int:
    return (sizes[variable] - 1) * math.prod(sizes[parent] for parent in parents)


def bic_penalty(weights: np.ndarray) -> float:
    """For each parameter."""
    return max(math.log(weights.sum()) / 2, 1.0)


class _Search:
    def __init__(self, columns: Columns, limits: Limits) -> None:
        self._columns, self._limits, self._sizes = columns, limits, columns.sizes.tolist()
        self._n_cases, self._penalty = float(columns.weights.sum()), bic_penalty(columns.weights)
        n = len(self._sizes)
        self._information: list[dict[Members, float]] = [{} for _ in range(n)]
        # For each set that has been expanded, the parent that most nearly paid for itself.
        self._expanded: list[dict[Members, Members]] = [{} for _ in range(n)]
        self._lists: list[tuple[list[Members], np.ndarray, np.ndarray] | None] = [None] * n
        self._is_used = np.zeros((n, n), np.bool_)
        self._width = limits.max_parents + 1
        self._position, n_sets = np.argsort(limits.order), 0
        for depth in range(max(limits.max_parents, 1)):
            if (n_sets := n_sets + n * math.comb(n - 1, depth)) > _ALL_SETS and depth:
                break
            for child, required in enumerate(limits.required):
                free = [
                    each for each in np.flatnonzero(limits.is_allowed[child]).tolist() if each not in required
                ]
                for more in itertools.combinations(free, depth):
                    self._expand(child, tuple(sorted((*required, *more))))

    def raise_penalty(self) -> None:
        self._penalty *= _HEAVIER
        self._lists = [None] * len(self._lists)

    def best_graph(self, rng: np.random.Generator) -> list[Members]:
        best = self._settled(rng)
        hottest = max(_HOTTEST * self._n_cases, 2 * self._penalty)
        for _ in range(max(_ROUNDS, _ROUNDS_BY_SIZE // len(self._sizes))):
            for temperature in np.geomspace(hottest, 0.5, _STEPS):
                self._step(temperature, rng)
            found = self._settled(rng)
            best = found if found[0] > best[0] else best
            self._position = best[2].copy()
        return best[1]

    def _settled(self, rng: np.random.Generator) -> tuple[float, list[Members], np.ndarray]:
        """Climb until the graph's neighbours have all been scored."""
        while True:
            score, parents, has_grown = self._step(_COLDEST, rng)
            if not has_grown:
                return score, parents, self._position.copy()

    def _step(self, temperature: float, rng: np.random.Generator) -> tuple[float, list[Members], bool]:
        lists = [self._sorted(child) for child in range(len(self._sizes))]
        sets, scores, members = zip(*lists, strict=True)
        start = np.array([0, *itertools.accumulate(map(len, sets))])
        flat = ParentSets(start, np.concatenate(scores), np.concatenate(members), self._is_used)
        chosen = move_variables(flat, self._position, float(temperature), rng.random((_SWEEPS, len(lists))))
        parents = [own[place] for own, place in zip(sets, (chosen - start[:-1]).tolist(), strict=True)]
        for child, own in enumerate(parents):
            required = self._limits.required[child]
            if own not in self._expanded[child] and len(own) >= len(required):
                self._expand(child, own)
            if temperature == _COLDEST and own in self._expanded[child]:
                self._expand(child, tuple(sorted(own + self._expanded[child][own])))
            for place in range(len(own) if temperature == _COLDEST else 0):
                if own[place] not in required:
                    self._expand(child, own[:place] + own[place + 1 :])
        return float(flat.scores[chosen].sum()), parents, None in self._lists

    def _expand(self, child: int, parents: Members) -> None:
        """Score a set, and keep the best of those that one more parent improves it to."""
        if parents in self._expanded[child]:
            return
        self._expanded[child][parents] = ()
        sizes, size = self._columns.sizes, self._sizes[child]
        cost = self._penalty * n_parameters(child, parents, self._sizes)
        n_cells = size * math.prod(self._sizes[parent] for parent in parents)
        is_open = self._limits.is_allowed[child] & (len(parents) < self._limits.max_parents)
        is_open &= (cost * sizes < self._n_cases * math.log(size) + cost) & (n_cells * sizes <= _MAX_TABLE)
        is_open[list(parents)] = False
        if parents != self._limits.required[child] and (
            n_cells > _MAX_TABLE or len(parents) > self._limits.max_parents
        ):
            return
        candidates = np.flatnonzero(is_open)
        found, known = (
            information(self._columns, child, np.array(parents, np.int64), candidates),
            self._information[child],
        )
        gains = found[:-1] - found[-1] - cost * (sizes[candidates] - 1)
        known[parents], self._lists[child] = float(found[-1]), None
        ranked, n_better = np.argsort(-gains, kind="stable"), np.count_nonzero(gains > 0)
        better = ranked[:n_better][:_KEPT]
        self._expanded[child][parents] = tuple(candidates[ranked[n_better:][:1]].tolist())
        for parent, value in zip(candidates[better].tolist(), found[better].tolist(), strict=True):
            known[tuple(sorted((*parents, parent)))] = value
        checkpoint()

    def _sorted(self, child: int) -> tuple[list[Members], np.ndarray, np.ndarray]:
        if (found := self._lists[child]) is None:
            known, required = self._information[child], self._limits.required[child]
            sets = list(known)
            members = np.array([(*each, *(-1,) * (self._width - len(each))) for each in sets], np.int32)
            rows = np.where(members < 0, 1, self._columns.sizes[members]).prod(axis=1, dtype=np.float64)
            scores = np.fromiter(known.values(), np.float64) - self._penalty * (self._sizes[child] - 1) * rows
            scores -= _BACKWARDS * (members > child).sum(axis=1)
            order = np.argsort(-scores, kind="stable").tolist()
            order = order[: order.index(sets.index(required)) + 1]
            sets, scores, members = [sets[place] for place in order], scores[order], members[order]
            if required:  # No gain elsewhere makes up for an order that breaks a required arc.
                sets, scores = (
                    [*sets, ()],
                    np.append(scores, scores[-1] - 100 * self._n_cases * len(self._sizes)),
                )
                members = np.vstack([members, np.full(self._width, -1, np.int32)])
            self._is_used[members[members >= 0], child] = True
            found = self._lists[child] = sets, scores, members
        return found

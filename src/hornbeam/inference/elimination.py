"""Bucket elimination on whole tables of logs (Dechter 1999).

It answers one query in a small part of the memory of a circuit, which pays only over many queries.
"""

import math
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from hornbeam.inference.circuit import log_of
from hornbeam.inference.graph import Graph, SplitEvidence
from hornbeam.inference.ordering import good_orders
from hornbeam.jit.simd import Floats
from hornbeam.network.sampling import States, draw_states
from hornbeam.parallel.cancellation import checkpoint

BYTES_PER_ENTRY = 24  # An upper bound: a bucket's product, its message, and one temporary.


class _Factor(NamedTuple):
    scope: tuple[int, ...]  # in the order of elimination
    logs: Floats


class Elimination:
    """The plan for the ancestors of the evidence and of some variables. `run` makes the upward pass.

    The `maximised` variables are eliminated last, by maxima, and the others by sums.
    """

    def __init__(
        self,
        graph: Graph,
        evidence: SplitEvidence,
        queried: Iterable[int],
        memory_limit: float,
        maximised: Collection[int] = (),
    ) -> None:
        self._graph, self._soft, self._maximised = graph, evidence.soft, frozenset(maximised)
        self.variables = sorted(graph.with_ancestors([*queried, *evidence.states, *evidence.soft]))
        # A variable of one state would only use up one of an array's axes.
        self._known = {v: 0 for v in self.variables if graph.sizes[v] == 1} | evidence.states
        scopes = ([axis for axis in graph.family(v) if axis not in self._known] for v in self.variables)
        order = good_orders(scopes, graph.sizes, memory_limit / BYTES_PER_ENTRY, last=self._maximised)[0]
        self.n_bytes, self._order = order.entries * BYTES_PER_ENTRY, order.variables
        self.fits = self.n_bytes <= memory_limit

    def run(self) -> float:
        """ln P(evidence), or with maximised variables ln P(their best states, evidence)."""
        graph, self._place = self._graph, {variable: place for place, variable in enumerate(self._order)}
        self._buckets: dict[int, list[_Factor]] = {variable: [] for variable in self._order}
        self._messages: dict[int, _Factor] = {}
        constants: list[float] = []

        def put(factor: _Factor) -> None:
            if factor.scope:
                self._buckets[factor.scope[0]].append(factor)
            else:
                constants.append(float(factor.logs))

        for variable in self.variables:
            family = graph.family(variable)
            put(self._sliced(family, graph.table(variable).reshape([graph.sizes[axis] for axis in family])))
        for variable, likelihood in self._soft.items():
            put(self._sliced((variable,), likelihood))
        for variable in self._order:
            scope, product = self._product(variable)
            logs = product.max(axis=0)
            if variable not in self._maximised:
                logs = logs + log_of(_exp_below(product, logs).sum(axis=0))
            self._messages[variable] = _Factor(scope[1:], logs)
            put(self._messages[variable])
            checkpoint()
        return math.fsum(constants)

    def marginals(self) -> dict[int, Floats]:
        """After `run`: each variable's posterior, by the downward pass."""
        sizes, children = self._graph.sizes, {variable: list[int]() for variable in self._order}
        for variable, message in self._messages.items():
            for parent in message.scope[:1]:
                children[parent].append(variable)
        found = {v: (np.arange(sizes[v]) == state).astype(np.float64) for v, state in self._known.items()}
        separators: dict[int, Floats] = {}
        for variable in reversed(self._order):
            scope, product = self._product(variable)
            belief = _exp_below(product, self._messages[variable].logs)
            belief *= separators.pop(variable, 1.0)
            own = belief.reshape(sizes[variable], -1).sum(axis=1)
            found[variable] = own / own.sum()
            for child in children[variable]:
                kept = self._messages[child].scope
                separators[child] = belief.sum(axis=tuple(i for i, v in enumerate(scope) if v not in kept))
            checkpoint()
        return found

    def best_states(self) -> dict[int, int]:
        """After `run`: the maximised variables' most probable states."""
        order = [variable for variable in self._order if variable in self._maximised]
        states = self._trace_back(order, 1, lambda logs: logs.argmax(axis=1))
        return {variable: states[variable].item() for variable in sorted(self._maximised)}

    def draw(self, n_cases: int, rng: np.random.Generator) -> dict[int, States]:
        """After `run`: independent draws of all its variables from their posterior."""
        return self._trace_back(
            self._order, n_cases, lambda logs: draw_states(np.exp(logs - logs.max(axis=1)[:, None]), rng)
        )

    def _trace_back(
        self, order: list[int], n_cases: int, choose: Callable[[Floats], States]
    ) -> dict[int, States]:
        states = {variable: np.full(n_cases, state, np.intp) for variable, state in self._known.items()}
        for variable in reversed(order):
            logs = np.zeros((n_cases, self._graph.sizes[variable]))
            for scope, table in self._buckets[variable]:
                logs += np.moveaxis(table, 0, -1)[tuple(states[other] for other in scope[1:])]
            states[variable] = choose(logs)
        return states

    def _sliced(self, axes: tuple[int, ...], table: Floats) -> _Factor:
        free = [axis for axis in axes if axis not in self._known]
        scope = tuple(sorted(free, key=self._place.__getitem__))
        table = np.asarray(table[tuple(self._known.get(axis, slice(None)) for axis in axes)])
        return _Factor(scope, log_of(table.transpose([free.index(axis) for axis in scope]).copy()))

    def _product(self, variable: int) -> tuple[tuple[int, ...], Floats]:
        """A new array. The small tables come first, so that few additions are of the full size."""
        factors, sizes = sorted(self._buckets[variable], key=lambda each: each.logs.size), self._graph.sizes
        scope = tuple(sorted({axis for each in factors for axis in each.scope}, key=self._place.__getitem__))
        product = np.zeros([1] * len(scope))
        for each in factors:
            product = product + each.logs.reshape(
                [sizes[axis] if axis in each.scope else 1 for axis in scope]
            )
        return scope, product


def _exp_below(logs: Floats, tops: Floats) -> Floats:
    """exp(logs - tops) in place, and 0 where both are -inf."""
    logs -= np.where(tops > -np.inf, tops, 0.0)
    return np.exp(logs, out=logs)

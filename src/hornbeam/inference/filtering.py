"""Exact filtering in a dynamic network: the interface algorithm (Murphy 2002), on circuits.

The *interface* is the variables through which the past reaches later steps, and the *belief* is their joint
posterior. It is kept as one table for each group of them that the log ties together. One step is a circuit
with an indicator table for each group before and after: the first hold the belief, and the derivatives by
the second are the next belief.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hornbeam.display import first_few
from hornbeam.errors import LimitError
from hornbeam.inference.cache import cache_of
from hornbeam.inference.circuits.scheduler import TooLarge, make_schedule
from hornbeam.inference.circuits.tape import make_tape
from hornbeam.inference.filter_kernel import Scaled, StepTape, filter_rows
from hornbeam.inference.graph import Graph, plain_graph, with_ancestors
from hornbeam.inference.items import Items
from hornbeam.jit.simd import Floats
from hornbeam.network.dynamic import DynamicNetwork, Lagged, first_step, lagged, network_of_step
from hornbeam.network.model import arrays_of
from hornbeam.parallel.cancellation import checkpoint

Groups = tuple[tuple[Lagged, ...], ...]

_CODE_PER_CALL = 1 << 26  # so that Ctrl-C is prompt
# An observed variable unties its children, but the groups must then be worked out at each blank. That pays
# only for a group with more joint states than this.
_MAX_TIED_STATES = 1 << 10
_MAX_PATTERNS_KEPT = 256


class _Interface(NamedTuple):
    """The shape of a belief. Lags count from the step that it enters."""

    step: int  # that step, or the first of those that are all alike
    groups: Groups
    certain: frozenset[Lagged]  # Each was observed, and is a group by itself.


class _Slice(NamedTuple):
    """The tables of one step."""

    graph: Graph
    places: dict[Lagged, int]  # each variable's number in the graph
    has_table: frozenset[int]  # The others come from the belief.
    passed_on: dict[Lagged, int]  # the next step's interface


class Filter:
    """The belief after the rows so far.

    Only the `wanted` variables get posteriors, and only those in `may_be_logged` may have evidence.
    """

    def __init__(
        self,
        network: DynamicNetwork,
        wanted: Sequence[int],
        may_be_logged: Collection[int],
        memory_limit: float,
    ) -> None:
        self._network, self._wanted, self._memory_limit = network, tuple(wanted), memory_limit
        self._sizes = arrays_of(first_step(network)).sizes
        self._lags = _interface_lags(network, wanted, may_be_logged)
        self._last_step = max([1, *(each.from_step or 1 for each in network.transitions)])
        self._slices: dict[int, _Slice] = {}
        self._separators: dict[tuple[int, ...], list[int]] = {}
        self._followings = lru_cache(_MAX_PATTERNS_KEPT)(self._following)
        self._interface = _Interface(0, (), frozenset())
        self._belief = _scaled(0)

    def advance(self, likelihoods: Mapping[int, Floats], n_rows: int) -> Floats:
        """Take some rows, given each logged variable's likelihoods as (rows, states).

        Returns the posteriors as (rows, the wanted variables' states). They stop at an impossible row.
        """
        logged = tuple(sorted(likelihoods))
        items = Items([*self._wanted, *logged], self._sizes)
        values = np.ones((n_rows, len(items)))
        for variable, rows in likelihoods.items():
            values[:, items.span(variable)] = rows
        separators = self._separators_among(logged)
        is_known = np.array([np.count_nonzero(likelihoods[v], axis=1) == 1 for v in separators], np.bool_)
        is_known = is_known.reshape(len(separators), n_rows)
        changes = np.flatnonzero((is_known[:, 1:] != is_known[:, :-1]).any(axis=0)) + 1
        for start, stop in pairwise([0, *changes.tolist(), n_rows] if n_rows else []):
            known = frozenset(v for v, flag in zip(separators, is_known[:, start], strict=True) if flag)
            n_done = self._take(values[start:stop], items, logged, known)
            if start + n_done < stop:
                values = values[: start + n_done]
                break
        posteriors = [values[:, items.span(variable)] for variable in self._wanted]
        # With each variable's own sum in place of the total, a certain state gets exactly 1.
        return np.hstack([each / (each @ np.ones((each.shape[1], 1))) for each in posteriors])

    def _take(self, values: Floats, items: Items, logged: tuple[int, ...], known: frozenset[int]) -> int:
        """Filter rows that all observe the `known` variables. Returns how many were possible."""
        row, compiled_for = 0, None
        while row < len(values):
            if self._interface != compiled_for:
                compiled_for = self._interface
                tape, following, n_states = self._compiled(items, logged, known)
                work = _scaled(tape.n_constants + tape.n_slots)
            is_steady = following == self._interface
            after = self._belief if is_steady else _scaled(n_states)
            some = values[row : row + 1 + is_steady * _CODE_PER_CALL // (len(tape.operations) + 1)]
            n_done = filter_rows(tape, work, self._belief, after, some)
            row += n_done
            if n_done < len(some):
                break
            self._interface, self._belief = following, after
            checkpoint()
        return row

    def _compiled(
        self, items: Items, logged: tuple[int, ...], known: frozenset[int]
    ) -> tuple[StepTape, _Interface, int]:
        """The next step's tape, and the shape and the size of the belief that it leaves."""
        following = self._followings(self._interface, logged, known)

        def make() -> tuple[StepTape, _Interface, int]:
            tape = self._tape(self._interface, following, items)
            return tape, following, sum(map(self._n_states, following.groups))

        # Patterns of blanks that leave the same groups share a tape, and ties last, so there are few.
        key = (
            "filter",
            tuple(self._lags.items()),
            items.variables,
            self._memory_limit,
            self._interface,
            following,
        )
        return cache_of(first_step(self._network)).get(
            key, make, lambda made: sum(array.nbytes for array in made[0][:4])
        )

    def _separators_among(self, logged: tuple[int, ...]) -> list[int]:
        """The logged variables whose being observed is used to keep the belief's groups small."""
        if logged not in self._separators:
            interface = _Interface(0, (), frozenset())
            for _ in range(2 * self._last_step + len(self._lags)):
                interface, earlier = self._following(interface, logged, frozenset()), interface
                if interface == earlier:
                    break
            is_large = any(self._n_states(group) > _MAX_TIED_STATES for group in interface.groups)
            network = self._network
            parents = {parent.name for own in _parents_at_any_step(network).values() for parent in own}
            self._separators[logged] = [v for v in logged if is_large and network.names[v] in parents]
        return self._separators[logged]

    def _slice(self, step: int) -> _Slice:
        if step not in self._slices:
            network, types = self._network, self._network.temporal_types
            past = [Lagged(name, k) for name, lag in self._lags.items() for k in range(1, min(lag, step) + 1)]
            whole = network_of_step(network, step, past)
            places = {lagged(network, name): place for place, name in enumerate(whole.names)}
            graph = plain_graph(whole)
            is_given = {
                p for each, p in places.items() if each.lag or (step and self._lags.get(each.name) == 0)
            }
            passed_on = {
                Lagged(name, k + (types[name] == "plate")): places[Lagged(name, k)]
                for name, lag in self._lags.items()
                for k in range(min(max(lag, 1), step + 1))
            }
            self._slices[step] = _Slice(
                graph, places, frozenset(range(len(graph.sizes))) - is_given, passed_on
            )
        return self._slices[step]

    def _following(self, before: _Interface, logged: Iterable[int], known: frozenset[int]) -> _Interface:
        """The shape of the belief after a step. Variables are tied by a path that no observed one blocks."""
        step, network = self._slice(before.step), self._network
        # No step follows evidence on a terminal variable, so it ties nothing.
        observed = [v for v in logged if network.temporal_types[network.names[v]] != "terminal"]
        blocked = known | {step.places[each] for each in before.certain}
        scopes = [step.graph.family(v) for v in _needed_tables(step, [*observed, *step.passed_on.values()])]
        scopes += [tuple(step.places[each] for each in group) for group in before.groups]
        tied: dict[int, frozenset[int]] = {}
        for scope in scopes:
            joined = frozenset().union(*{tied.get(v, frozenset([v])) for v in scope if v not in blocked})
            tied.update(dict.fromkeys(joined, joined))
        groups: dict[frozenset[int], list[Lagged]] = {}
        for each, place in step.passed_on.items():
            groups.setdefault(tied.get(place, frozenset([place])), []).append(each)
        certain = frozenset(each for each, place in step.passed_on.items() if place in blocked)
        return _Interface(min(before.step + 1, self._last_step), tuple(map(tuple, groups.values())), certain)

    def _tape(self, before: _Interface, after: _Interface, items: Items) -> StepTape:
        step = self._slice(before.step)
        indicators = [tuple(step.places[each] for each in group) for group in before.groups]
        indicators += [tuple(step.passed_on[each] for each in group) for group in after.groups]
        indicators += [(variable,) for variable in items.variables]
        variables = _needed_tables(step, [*step.passed_on.values(), *items.variables])
        scopes, tables = [step.graph.family(v) for v in variables], [step.graph.table(v) for v in variables]
        # A schedule sums a variable out in a product, so one that only the belief holds needs a partner.
        for variable, count in Counter(v for scope in (*scopes, *indicators) for v in scope).items():
            if count == 1:
                scopes.append((variable,))
                tables.append(np.ones(step.graph.sizes[variable]))
        try:
            schedule = make_schedule(scopes, indicators, step.graph.sizes, self._memory_limit)
        except TooLarge:
            raise self._too_large(after) from None
        if schedule.n_bytes > self._memory_limit:
            raise self._too_large(after)
        # Asking for the total in place of the derivatives by the old belief drops their work from the tape.
        schedule.outputs[: sum(map(self._n_states, before.groups))] = schedule.outputs[-1]
        inputs = np.concatenate([np.empty(0), *tables])
        return StepTape(inputs, *make_tape(schedule, inputs))

    def _n_states(self, group: Iterable[Lagged]) -> int:
        return math.prod(len(self._network.states[each.name]) for each in group)

    def _too_large(self, interface: _Interface) -> LimitError:
        group = max(interface.groups, key=self._n_states, default=())
        names = first_few(list(dict.fromkeys(repr(each.name) for each in group)))
        tied = f" The log ties together {self._n_states(group):,} joint states of {names}." if group else ""
        return LimitError(
            f"One step needs more memory than the limit of {self._memory_limit / 2**20:,.4g} MiB.{tied} "
            "Raise memory_mb (--memory-mb), or ask about fewer variables."
        )


def _interface_lags(
    network: DynamicNetwork, wanted: Iterable[int], may_be_logged: Iterable[int]
) -> dict[str, int]:
    """How many past steps of each variable the belief must hold. It is 0 for one that never changes."""
    types, parents = network.temporal_types, _parents_at_any_step(network)
    causes = {child: [parent.name for parent in own] for child, own in parents.items()}
    logged = {network.names[variable] for variable in may_be_logged}
    asked = logged | {network.names[variable] for variable in wanted}
    relevant = with_ancestors(causes, asked)
    # The first step settles these. Any other unchanging variable is worked out afresh from its parents.
    sources = (n for n in relevant if types[n] == "plate" or (n in logged and types[n] != "terminal"))
    settled = {name for name in with_ancestors(causes, sources) if types[name] != "plate"}
    lags = dict.fromkeys(settled & asked, 0)
    for child in relevant - settled:
        for name, lag in parents[child]:
            if lag or (name in settled and (types[child], types[name]) != ("plate", "anchor")):
                lags[name] = max(lag, lags.get(name, 0))
    return {name: lags[name] for name in network.names if name in lags}


def _parents_at_any_step(network: DynamicNetwork) -> dict[str, set[Lagged]]:
    parents = {node.name: {Lagged(name, 0) for name in node.parents} for node in network.nodes}
    for each in network.transitions:
        parents[each.variable] |= {lagged(network, name) for name in each.parents}
    return parents


def _needed_tables(step: _Slice, variables: Iterable[int]) -> list[int]:
    """Some variables and their ancestors, back to those that come from the belief."""
    parents = [own if v in step.has_table else () for v, own in enumerate(step.graph.parents)]
    return sorted(with_ancestors(parents, variables) & step.has_table)


def _scaled(size: int) -> Scaled:
    return Scaled(np.empty(size), np.empty(size, np.int64))

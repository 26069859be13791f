"""The executor that eliminates on whole tables.

It answers one query in a small part of the memory of a circuit, which pays only over many queries.
"""

import math
from collections.abc import Collection
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.arithmetic import log_of
from hornbeam.inference.blank import BLANK
from hornbeam.inference.cache import cache_of
from hornbeam.inference.case import Case
from hornbeam.inference.graph import Graph, SplitEvidence
from hornbeam.inference.greedy_order import Factors
from hornbeam.inference.plan import Integers, quick_order
from hornbeam.inference.table_passes import POWER, SCALE, UNDERFLOW, Cells, collect, distribute, trace_back
from hornbeam.inference.table_steps import ELIMINATED, MAX_LOOP, NONE, Steps, make_steps, relevant_scopes
from hornbeam.jit.simd import Floats
from hornbeam.network.sampling import States
from hornbeam.parallel.cancellation import checkpoint

_BYTES_PER_CELL = 16  # a cell of a table, and its derivative
# A bucket's entries are never all held. They count for this much so that the limit bounds the time too.
_BYTES_PER_ENTRY = 4
# Up to so many entries for each variable, all the posteriors come from one plan, whatever is observed.
_MAX_ENTRIES_UNSLICED = 300
_NO_NUMBERS = np.empty(0)
_OWN_BYTES = attrgetter("own_bytes")


class _TablePlan(NamedTuple):
    n_bytes: float
    steps: Steps | None  # None if the order was abandoned at the memory limit
    blank_posteriors: Floats  # a list of all states, with NaN for the queried variables and 0 for the others

    @property
    def own_bytes(self) -> int:
        return self.blank_posteriors.nbytes + sum([array.nbytes for array in self.steps or ()])


def table_bytes(case: Case, queried: Collection[int], maximised: Collection[int] = ()) -> float:
    """The memory that a `TableElimination` would take. Past the case's limit it is only a lower bound."""
    return _cached_plan(case, queried, maximised)[-1].n_bytes


def _cached_plan(
    case: Case, queried: Collection[int], maximised: Collection[int]
) -> tuple[Graph, SplitEvidence, _TablePlan]:
    """The choice of a plan depends on the case alone, so a result does not depend on earlier cases."""
    cache, limit = cache_of(case.network), case.memory_limit
    graph, asked = cache.graph, queried if isinstance(queried, range) else frozenset(queried)
    evidence = graph.split_evidence(case.observations)

    def plan_for(sliced: dict[int, int], max_bytes: float) -> _TablePlan:
        key = "tables", asked, frozenset(sliced), tuple(evidence.soft), frozenset(maximised), max_bytes
        make = partial(_make_plan, graph, sliced, evidence.soft, asked, maximised, max_bytes)
        return cache.plans.get(key, make, _OWN_BYTES)

    if len(asked) == len(case.network.nodes) and not maximised:
        # Nothing can be pruned, and in small tables slicing saves less time than planning for it takes.
        shared = plan_for({}, min(limit, _MAX_ENTRIES_UNSLICED * _BYTES_PER_ENTRY * len(asked)))
        if shared.steps is not None and shared.n_bytes <= limit:
            return graph, evidence, shared
    return graph, evidence, plan_for(evidence.states, limit)


def _make_plan(
    graph: Graph,
    sliced: dict[int, int],
    soft: Collection[int],
    queried: Collection[int],
    maximised: Collection[int],
    limit: float,
) -> _TablePlan:
    """Plan to eliminate the ancestors of the evidence and of the queried variables."""
    is_sliced, sizes = _known_states(graph, sliced) != BLANK, graph.families.sizes
    wanted = np.array([*soft, *sliced, *queried], np.int64)
    variables, starts, members = relevant_scopes(graph.families, is_sliced, wanted, len(soft))
    stages = np.zeros(len(sizes), np.int64)
    if maximised:
        stages[list(maximised)] = 1
    factors = Factors(starts, members, sizes, stages)
    n_entries, order = quick_order(factors, limit / _BYTES_PER_ENTRY)
    if n_entries * _BYTES_PER_ENTRY > limit:
        return _TablePlan(n_entries * _BYTES_PER_ENTRY, None, _NO_NUMBERS)
    blanks = np.zeros(len(sizes))
    blanks[wanted[len(wanted) - len(queried) :]] = np.nan
    max_width = int(n_entries).bit_length() + 1
    steps = Steps(variables, is_sliced, *make_steps(factors, order, np.isnan(blanks[variables]), max_width))
    n_cells = steps.starts.item(-1) - len(steps.starts) + 1  # A table's first cell counts as the plan's.
    n_bytes = max(n_entries * _BYTES_PER_ENTRY, n_cells * _BYTES_PER_CELL)
    return _TablePlan(n_bytes, steps, blanks.repeat(sizes))


def _known_states(graph: Graph, observed: dict[int, int]) -> Integers:
    """Each variable's state, or BLANK."""
    states = graph.sole_states.copy()
    for variable, state in observed.items():
        states[variable] = state
    return states


class TableElimination:
    """The upward pass over the ancestors of the evidence and of the queried variables. It must fit in memory.

    The `maximised` variables are eliminated last, by maxima, and the others by sums. `log_mass` is
    ln P(evidence), or with maximised variables ln P(their best states, evidence).
    """

    def __init__(self, case: Case, queried: Collection[int], maximised: Collection[int] = ()) -> None:
        self._graph, self._evidence, self._plan = _cached_plan(case, queried, maximised)
        assert self._plan.steps is not None, "The caller checks `table_bytes`."
        self._steps, self._maximised = self._plan.steps, maximised
        self._states = _known_states(self._graph, self._evidence.states)
        n_tables, n_cells = len(self._steps.starts) - 1, int(self._steps.starts[-1])
        positions = np.empty((4, max(MAX_LOOP, self._graph.max_size)), np.uint64)
        self._cells = Cells(np.empty(2 * n_cells), np.empty((2 * n_tables, 2)), positions, False)
        self._collect()
        total, power = self._cells.values.item(n_cells - 1), self._cells.ranges.item(n_tables - 1, POWER)
        if self._cells.logs:
            self.log_mass = total
        else:
            self.log_mass = math.log(total) + power * math.log(SCALE) if total else -math.inf

    @property
    def took_logs(self) -> bool:
        """Whether plain floats could have underflowed in the passes so far."""
        return self._cells.logs

    def marginals(self) -> Floats:
        """The queried variables' posteriors in a list of all states, with 0 for the others."""
        return self._distribute(is_whole=False)

    def log_derivatives(self) -> dict[int, Floats]:
        """For each table that took part, the log of the derivative of P(evidence) by each of its entries.

        The downward pass divides by nothing, so this holds for entries of 0 too. Nothing may be queried.
        """
        graph, states, found = self._graph, self._states.tolist(), {}
        for variable, logs in zip(self._steps.variables.tolist(), self._log_derivatives(0), strict=False):
            family = graph.family(variable)
            found[variable] = np.full([graph.sizes[axis] for axis in family], -np.inf)
            known: list[Any] = [slice(None) if states[axis] == BLANK else states[axis] for axis in family]
            part = found[variable][(*known, ...)]
            part[...] = logs.reshape(part.shape)
        return found

    def log_likelihood_derivatives(self) -> dict[int, Floats]:
        """For each variable with soft evidence, the same by each state's likelihood."""
        return dict(zip(self._evidence.soft, self._log_derivatives(len(self._steps.variables)), strict=True))

    def _log_derivatives(self, first: int) -> list[Floats]:
        """The logs of the derivatives by the input tables, from the `first` on. The likelihoods come last."""
        self._distribute(is_whole=True)
        cells, end = self._cells, len(self._steps.variables) + len(self._evidence.soft)
        starts, n_tables = self._steps.starts[first : end + 1], len(self._steps.starts) - 1
        values = cells.values[self._steps.starts[-1] :][starts[0] : starts[-1]]
        scales = cells.ranges[n_tables + first : n_tables + end, POWER] * math.log(SCALE)
        logs = (values if cells.logs else log_of(values)) + scales.repeat(np.diff(starts))
        return [logs[start:stop] for start, stop in pairwise((starts - starts[0]).tolist())]

    def best_states(self) -> dict[int, int]:
        """The most probable states of the maximised variables."""
        states = self._states.reshape(-1, 1).copy()
        trace_back(self._steps, self._cells, 0, len(self._steps.steps), _NO_NUMBERS, states)
        best = states.ravel().tolist()
        return {variable: best[variable] for variable in sorted(self._maximised)}

    def draw(self, n_cases: int, rng: "np.random.Generator") -> dict[int, States]:
        """Independent draws, from their joint posterior, of all the variables that took part."""
        variables = self._steps.variables
        states: NDArray[np.int64] = np.zeros((len(self._states), n_cases), np.int64)
        states[variables] = self._states[variables, None]
        for step in np.flatnonzero(self._steps.steps[:, ELIMINATED] != NONE)[::-1].tolist():
            trace_back(self._steps, self._cells, step, step + 1, rng.random(n_cases), states)
        return {variable: states[variable] for variable in variables.tolist()}

    def _collect(self) -> None:
        graph, soft, n_done = self._graph, self._evidence.soft, 0
        likelihoods = np.concatenate(list(soft.values())) if soft else _NO_NUMBERS
        while n_done < len(self._steps.steps):
            n_done = collect(
                graph.families, self._steps, self._cells, graph.cells, likelihoods, self._states, n_done
            )
            if n_done == UNDERFLOW:
                self._cells, n_done = self._cells._replace(logs=True), 0
            checkpoint()

    def _distribute(self, *, is_whole: bool) -> Floats:
        posteriors, n_done = self._plan.blank_posteriors.copy(), 0
        while n_done < len(self._steps.steps):
            n_done = distribute(
                self._graph.families, self._steps, self._cells, self._states, is_whole, posteriors, n_done
            )
            if n_done == UNDERFLOW:
                self._cells, n_done = self._cells._replace(logs=True), 0
                self._collect()
            checkpoint()
        return posteriors

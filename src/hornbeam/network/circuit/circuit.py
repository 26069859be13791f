"""Circuits for a network and evidence, reusing whatever an earlier case has compiled."""

import math
import threading
import weakref
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import InputError, LimitError
from hornbeam.lanes import NARROW, Floats
from hornbeam.network.circuit.graph import Graph, plain_graph
from hornbeam.network.circuit.plan import Plan, TooLarge, make_plan
from hornbeam.network.circuit.run import MOST_WIDE_SLOTS, SMALLEST_SAFE, Program, evaluate, fold_constants
from hornbeam.network.circuit.tape import make_tape
from hornbeam.network.evidence import Likelihoods
from hornbeam.network.model import Network, arrays_of

DEFAULT_MEMORY_LIMIT = 2**30

_MOST_CACHED = 256
_MOST_CACHED_BYTES = 2**28
_SLOWER_IN_LOGS = 20
_SLOWER_PAST_THE_CACHE = 2
_FASTER_WHEN_WIDE = 2
_MOST_NODES = 2**31 - 1

Result = TypeVar("Result")


class Underflow(ArithmeticError):
    """A product left the range of a float."""


def with_enough_range(work: Callable[[bool], Result]) -> Result:
    """`work(logs=False)`, which is fast, and if that underflows `work(logs=True)`, which cannot."""
    try:
        return work(False)
    except Underflow:
        pass
    return work(True)


class Layout(NamedTuple):
    """What the circuits for one choice of queried and observed variables share."""

    variables: list[int]  # whose tables are inputs, before those of any soft evidence
    scopes: list[tuple[int, ...]]  # of each input table
    starts: NDArray[np.int64]  # each input table's first cell
    sizes: NDArray[np.int64]
    is_likelihood: NDArray[np.bool_]  # the table says nothing about the queried variables' prior
    plan: Plan


class Circuit:
    """The probability of the evidence and of chosen states of the queried variables, with derivatives.

    There is an indicator for each state of each queried variable, in order. With the indicators of the
    states that x rules out set to 0, the total is P(x, e), and the derivative by the indicator of y is
    P(x less y's variable, y, e). Both are divided by `exp(log_scale)`. A circuit never changes, so
    threads can share it.
    """

    def __init__(self, layout: Layout, inputs: Floats, logs: bool) -> None:
        # With each likelihood table scaled to a largest entry of 1, many observations rarely underflow.
        tops = np.maximum.reduceat(inputs, layout.starts) if len(inputs) else inputs
        scales = np.where(layout.is_likelihood & (tops > 0), tops, 1.0)
        self.layout, self.logs = layout, logs
        self.log_scale = float(np.log(scales).sum())
        self.inputs = inputs / scales.repeat(layout.sizes)
        self.tape = make_tape(layout.plan, self.inputs)
        # No product is below that of every table's least positive entry.
        positive = np.where(self.inputs > 0, self.inputs, 1.0)
        self._may_underflow = len(inputs) > 0 and (
            np.log(np.minimum.reduceat(positive, layout.starts)).sum() < math.log(SMALLEST_SAFE)
        )
        self.program = self.program_for(log_of(self.inputs)[:, None] if logs else self.inputs[:, None])

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in (*self.tape[:2], self.program.constants, self.inputs))

    def work_for(self, n_queries: int) -> float:
        """The time that so many queries take, counted in multiply-adds on one narrow vector."""
        n_terms, n_vectors = len(self.tape.operations) // 2, -(-n_queries // NARROW)
        if self.logs:
            return n_terms * n_vectors * _SLOWER_IN_LOGS
        if self.tape.n_slots > MOST_WIDE_SLOTS:
            return n_terms * n_vectors * _SLOWER_PAST_THE_CACHE
        return n_terms * max(1, n_vectors / _FASTER_WHEN_WIDE)

    def program_for(self, inputs: Floats, maximise: bool = False) -> Program:
        """The tape with other inputs, (inputs, lanes), whose zeros and ones include the circuit's own."""
        tape, watch = self.tape, bool(self._may_underflow) and not self.logs
        constants = np.empty((tape.n_constants, NARROW))
        constants[: len(inputs)] = inputs
        constants[len(inputs)] = 0.0 if self.logs else 1.0
        program = Program(
            tape.constant_operations,
            tape.outputs,
            constants.reshape(-1),
            constants[0],
            tape.n_slots,
            self.logs,
            watch,
            maximise,
        )
        if not fold_constants(program):
            raise Underflow
        return program._replace(operations=tape.operations, first_lane=constants[:, 0].copy())

    def masses(self, indicators: Floats, *, weighted: bool = False) -> Floats:
        """The derivatives, then the total, for indicators of shape (indicators, queries).

        The number of queries is a multiple of NARROW. Indicators are 0 or 1, or if `weighted` between.
        """
        program = self.program._replace(watch=not self.logs) if weighted else self.program
        masses = np.empty((len(indicators) + 1, indicators.shape[1]))
        if not evaluate(program, indicators, masses):
            raise Underflow
        return masses

    def log_masses(self, queries: Floats, *, weighted: bool = False) -> Floats:
        """The logs of `masses`, with one row for each of any number of queries."""
        indicators = np.zeros((queries.shape[1], len(queries) + -len(queries) % NARROW))
        indicators[:, : len(queries)] = queries.T
        masses = np.ascontiguousarray(self.masses(indicators, weighted=weighted)[:, : len(queries)].T)
        return masses if self.logs else log_of(masses)


def log_of(values: Any) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)


class Compiler:
    """Makes one network's circuits, and keeps recent plans and priors."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._cache: dict[Hashable, tuple[Any, int]] = {}
        self._lock = threading.Lock()

    def layout(self, queried: tuple[int, ...], likelihoods: Likelihoods, memory_limit: float) -> Layout:
        """The plan for this evidence, refused if its circuit could need more than `memory_limit` bytes."""
        observed, soft = self.graph.split_evidence(likelihoods)
        try:
            layout = self._cached(
                (queried, tuple(observed), tuple(soft)),
                lambda: self._make_layout(queried, observed, soft, memory_limit),
                lambda layout: 4 * layout.plan.steps.nbytes,
            )
        except TooLarge as error:
            raise _too_large(error.args[0], memory_limit) from None
        check_memory([layout], memory_limit)
        return layout

    def circuit(self, layout: Layout, likelihoods: Likelihoods, logs: bool) -> Circuit:
        def build() -> Circuit:
            observed, soft = self.graph.split_evidence(likelihoods)
            tables = [self.graph.sliced_table(variable, observed) for variable in layout.variables]
            inputs = np.concatenate([np.empty(0), *tables, *soft.values()], axis=None)
            return Circuit(layout, inputs, logs)

        # A cached prior holds its layout, so no other layout can take that id.
        return (
            build() if likelihoods else self._cached((id(layout), logs), build, lambda prior: prior.n_bytes)
        )

    def compile(
        self, queried: tuple[int, ...], likelihoods: Likelihoods, memory_limit: float, logs: bool
    ) -> Circuit:
        return self.circuit(self.layout(queried, likelihoods, memory_limit), likelihoods, logs)

    def _make_layout(
        self, queried: tuple[int, ...], observed: dict[int, int], soft: Likelihoods, memory_limit: float
    ) -> Layout:
        graph = self.graph
        upstream = graph.with_ancestors(queried)
        variables = sorted(graph.with_ancestors([*queried, *observed, *soft]))
        scopes = [tuple(axis for axis in graph.family(v) if axis not in observed) for v in variables]
        scopes += [(variable,) for variable in soft]
        is_likelihood = [v in observed and v not in upstream for v in variables] + [True] * len(soft)
        sizes = np.array([math.prod(graph.sizes[axis] for axis in scope) for scope in scopes], np.int64)
        plan = make_plan(scopes, queried, graph.sizes, memory_limit)
        return Layout(
            variables, scopes, sizes.cumsum() - sizes, sizes, np.array(is_likelihood, np.bool_), plan
        )

    def _cached(self, key: Hashable, make: Callable[[], Result], n_bytes: Callable[[Result], int]) -> Result:
        with self._lock:
            if key in self._cache:
                self._cache[key] = self._cache.pop(key)  # The most recently used come last.
                return self._cache[key][0]
        value = make()
        with self._lock:
            self._cache[key] = value, n_bytes(value)
            held = sum(size for _, size in self._cache.values())
            while len(self._cache) > _MOST_CACHED or held > _MOST_CACHED_BYTES:
                held -= self._cache.pop(next(iter(self._cache)))[1]
        return value


_COMPILERS: "weakref.WeakKeyDictionary[Network, Compiler]" = weakref.WeakKeyDictionary()


def compiler_of(network: Network) -> Compiler:
    arrays = arrays_of(network)
    return _COMPILERS.get(network) or _COMPILERS.setdefault(network, Compiler(plain_graph(arrays)))


def check_memory_limit(memory_limit: Any) -> None:
    if isinstance(memory_limit, bool) or not isinstance(memory_limit, Real) or not float(memory_limit) > 0:
        raise InputError(f"memory_limit must be a positive number of bytes, not {memory_limit!r}.")


def check_memory(layouts: list[Layout], memory_limit: float) -> None:
    """Refuse circuits that together could pass the limit, before any of them is built."""
    needed = sum(layout.plan.n_bytes for layout in layouts)
    if needed > memory_limit:
        raise _too_large(needed, memory_limit)
    if any(layout.plan.n_cells >= _MOST_NODES for layout in layouts):
        raise LimitError(
            "Exact inference here needs a circuit of more than 2 billion nodes. Name fewer targets."
        )


def _too_large(needed: float, memory_limit: float) -> LimitError:
    return LimitError(
        f"Exact inference here could need {_as_size(needed)} or more, and the memory limit is "
        f"{_as_size(memory_limit)}. Raise the limit, or ask about fewer variables."
    )


def _as_size(n_bytes: float) -> str:
    for unit, name in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if n_bytes >= unit:
            return f"{n_bytes / unit:.4g} {name}"
    return f"{n_bytes:.0f} bytes"

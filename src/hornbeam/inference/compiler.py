"""Make circuits within a memory limit, reusing whatever an earlier case on the network has compiled."""

import math
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from hornbeam.checks import real_number
from hornbeam.errors import LimitError
from hornbeam.inference.circuit import Circuit
from hornbeam.inference.graph import Graph, SplitEvidence, plain_graph
from hornbeam.inference.inputs import BLANK
from hornbeam.inference.layout import InputLayout, make_layout
from hornbeam.inference.planner import TooLarge
from hornbeam.network.evidence import Observations
from hornbeam.network.model import Network, arrays_of

DEFAULT_MEMORY_MB = 1024

_MAX_CACHED = 256
_MAX_CACHED_BYTES = 2**27
_MAX_BYTES = 2**36  # This keeps a circuit's nodes within 32-bit numbers.
# Planning takes longer than a search on a circuit of this size, so cases with blanks share one such plan.
_MAX_SHARED_BYTES = 2**21
_MAX_BLANKS_PER_OBSERVATION = 2

Value = TypeVar("Value")


class Compiler:
    """Makes one network's circuits. Nothing that it keeps depends on the observed states."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._cache: dict[Hashable, tuple[Any, int]] = {}
        self._lock = threading.Lock()

    def circuits(
        self, queried: tuple[int, ...], cases: Sequence[Observations], memory_limit: float, logs: bool
    ) -> list[Circuit]:
        """One circuit for each case, unless together they could pass the limit: then none is built."""
        planned = self.plans(queried, cases, memory_limit)
        if planned is None:
            raise LimitError(memory_advice(lambda limit: self._size(queried, cases, limit), memory_limit))
        return [self._circuit(layout, evidence, logs) for layout, evidence in planned]

    def plans(
        self, queried: tuple[int, ...], cases: Sequence[Observations], memory_limit: float
    ) -> list[tuple[InputLayout, SplitEvidence]] | None:
        """None if the circuits could pass the limit."""
        limit = min(memory_limit, _MAX_BYTES)
        try:
            planned = [self._plan(queried, self.graph.split_evidence(case), limit) for case in cases]
        except TooLarge:
            return None
        return planned if sum(layout.plan.n_bytes for layout, _ in planned) <= limit else None

    def _size(self, queried: tuple[int, ...], cases: Sequence[Observations], memory_limit: float) -> float:
        """As a new process would plan them."""
        try:
            evidence = map(self.graph.split_evidence, cases)
            return sum(make_layout(self.graph, queried, each, memory_limit).plan.n_bytes for each in evidence)
        except TooLarge as error:
            return float(error.args[0])

    def cached(self, key: Hashable, make: Callable[[], Value], n_bytes: Callable[[Value], int]) -> Value:
        """`make()`, or what it gave for this key if that is still among the most recently used."""
        with self._lock:
            if key in self._cache:
                self._cache[key] = self._cache.pop(key)
                return self._cache[key][0]
        value = make()
        with self._lock:
            self._cache[key] = value, n_bytes(value)
            held = sum(size for _, size in self._cache.values())
            while len(self._cache) > _MAX_CACHED or held > _MAX_CACHED_BYTES:
                held -= self._cache.pop(next(iter(self._cache)))[1]
        return value

    def _plan(
        self, queried: tuple[int, ...], evidence: SplitEvidence, memory_limit: float
    ) -> tuple[InputLayout, SplitEvidence]:
        """A case's layout, and the evidence to fill it with.

        The rows of a table mostly differ in which leaves are blank. Where that costs little, those are
        planned for as if observed. The choice depends on the case alone, so results do not depend on others.
        """
        leaves = self.graph.leaves
        blanks = leaves.difference(queried, evidence.states, evidence.soft)
        if 0 < len(blanks) <= _MAX_BLANKS_PER_OBSERVATION * len(leaves.intersection(evidence.states)):
            states = evidence.states | dict.fromkeys(blanks, BLANK)
            padded = SplitEvidence({variable: states[variable] for variable in sorted(states)}, evidence.soft)
            shared = self.cached(
                (BLANK, *_pattern(queried, padded)),
                lambda: _small_layout(self.graph, queried, padded),
                lambda layout: layout.n_bytes if layout else 0,
            )
            if shared and 2 * shared.plan.n_bytes <= memory_limit:
                return shared, padded
        own = self.cached(
            _pattern(queried, evidence),
            lambda: make_layout(self.graph, queried, evidence, memory_limit),
            lambda layout: layout.n_bytes,
        )
        return own, evidence

    def _circuit(self, layout: InputLayout, evidence: SplitEvidence, logs: bool) -> Circuit:
        def make() -> Circuit:
            return Circuit(self.graph, layout, evidence, logs)

        return make() if any(evidence) else self.cached((layout, logs), make, lambda prior: prior.n_bytes)


_COMPILERS: "weakref.WeakKeyDictionary[Network, Compiler]" = weakref.WeakKeyDictionary()


def compiler_of(network: Network) -> Compiler:
    arrays = arrays_of(network)
    return _COMPILERS.get(network) or _COMPILERS.setdefault(network, Compiler(plain_graph(arrays)))


def memory_limit_of(memory_mb: Any) -> float:
    """The option `memory_mb`, checked and in bytes. It may be infinite."""
    return real_number("memory_mb", memory_mb, low=0, closed="high") * 2**20


def _pattern(queried: tuple[int, ...], evidence: SplitEvidence) -> tuple[tuple[int, ...], ...]:
    return queried, tuple(evidence.states), tuple(evidence.soft)


def _small_layout(graph: Graph, queried: tuple[int, ...], evidence: SplitEvidence) -> InputLayout | None:
    try:
        layout = make_layout(graph, queried, evidence, _MAX_SHARED_BYTES)
    except TooLarge:
        return None
    return layout if layout.plan.n_bytes <= _MAX_SHARED_BYTES else None


def memory_advice(size_under: Callable[[float], float], memory_limit: float) -> str:
    """A sentence with a limit that is known to be enough. Plans depend on the limit, so it is tried."""
    needed = size_under(_MAX_BYTES)
    while needed <= _MAX_BYTES:
        megabytes = math.ceil(needed / 2**20)
        if (needed := size_under(megabytes * 2**20)) <= megabytes * 2**20:
            return (
                f"Exact inference here needs up to {_as_size(needed)}, and the memory limit is "
                f"{_as_size(memory_limit)}. Set memory_mb={megabytes} (--memory-mb {megabytes})."
            )
        needed *= 1.25
    return (
        f"Exact inference here needs over {_as_size(_MAX_BYTES)}, which no memory limit allows. "
        "Ask about fewer variables, or leave out some observations."
    )


def _as_size(n_bytes: float) -> str:
    for unit, name in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if n_bytes >= unit:
            return f"{n_bytes / unit:.4g} {name}"
    return f"{n_bytes:.0f} bytes"

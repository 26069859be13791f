"""Make circuits within a memory limit, reusing whatever an earlier case on the network has compiled."""

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Any, TypeVar

from hornbeam.errors import InputError, LimitError
from hornbeam.network.circuit.circuit import Circuit
from hornbeam.network.circuit.graph import Graph, Observations, plain_graph
from hornbeam.network.circuit.layout import Layout, make_layout
from hornbeam.network.circuit.plan import TooLarge
from hornbeam.network.evidence import Likelihoods
from hornbeam.network.model import Network, arrays_of

DEFAULT_MEMORY_LIMIT = 2**30

_MOST_CACHED = 256
_MOST_CACHED_BYTES = 2**27
_MOST_NODES = 2**31 - 1

Value = TypeVar("Value")


class Compiler:
    """Makes one network's circuits. Nothing that it keeps depends on the observed states."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._cache: dict[Hashable, tuple[Any, int]] = {}
        self._lock = threading.Lock()

    def circuits(
        self, queried: tuple[int, ...], cases: Sequence[Likelihoods], memory_limit: float, logs: bool
    ) -> list[Circuit]:
        """One circuit for each case, unless together they could pass the limit: then none is built."""
        evidence = [self.graph.split_evidence(likelihoods) for likelihoods in cases]
        try:
            layouts = [self._layout(queried, observations, memory_limit) for observations in evidence]
        except TooLarge as error:
            raise _too_large(error.args[0], memory_limit) from None
        needed = sum(layout.plan.n_bytes for layout in layouts)
        if needed > memory_limit:
            raise _too_large(needed, memory_limit)
        if any(layout.plan.n_cells >= _MOST_NODES for layout in layouts):
            raise LimitError("Exact inference here needs over 2 billion nodes. Ask about fewer variables.")
        return [self._circuit(*pair, logs) for pair in zip(layouts, evidence, strict=True)]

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
            while len(self._cache) > _MOST_CACHED or held > _MOST_CACHED_BYTES:
                held -= self._cache.pop(next(iter(self._cache)))[1]
        return value

    def _layout(self, queried: tuple[int, ...], observations: Observations, memory_limit: float) -> Layout:
        return self.cached(
            (queried, tuple(observations.states), tuple(observations.soft)),
            lambda: make_layout(self.graph, queried, observations, memory_limit),
            lambda layout: 4 * layout.plan.steps.nbytes + layout.sources.nbytes,
        )

    def _circuit(self, layout: Layout, observations: Observations, logs: bool) -> Circuit:
        def make() -> Circuit:
            return Circuit(self.graph, layout, observations, logs)

        return make() if any(observations) else self.cached((layout, logs), make, lambda prior: prior.n_bytes)


_COMPILERS: "weakref.WeakKeyDictionary[Network, Compiler]" = weakref.WeakKeyDictionary()


def compiler_of(network: Network) -> Compiler:
    arrays = arrays_of(network)
    return _COMPILERS.get(network) or _COMPILERS.setdefault(network, Compiler(plain_graph(arrays)))


def check_memory_limit(memory_limit: Any) -> None:
    if isinstance(memory_limit, bool) or not isinstance(memory_limit, Real) or not float(memory_limit) > 0:
        raise InputError(f"memory_limit must be a positive number of bytes, not {memory_limit!r}.")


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

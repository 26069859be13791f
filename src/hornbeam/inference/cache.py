"""What is worked out once for a network and kept for later cases: its graph, plans and prior circuits."""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from hornbeam.inference.graph import Graph, plain_graph
from hornbeam.network.model import Network, arrays_of

_MAX_ENTRIES = 256
_MAX_BYTES = 2**27

Value = TypeVar("Value")


class NetworkCache:
    """A network's graph, and the most recently used values that do not depend on any observed state."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._entries: dict[Hashable, tuple[Any, int]] = {}  # each value with its bytes, oldest first
        self._n_bytes = 0
        self._lock = threading.Lock()
        self._shared_plans: NetworkCache | None = None

    @property
    def plans(self) -> "NetworkCache":
        """The cache for values that depend on the arcs alone, and on no table's numbers."""
        return self._shared_plans or self

    def get(
        self, key: Hashable, make: Callable[[], Value], n_bytes: Callable[[Value], int] | None = None
    ) -> Value:
        """The value that is kept under a key. If there is none, `make` is called and its value is kept.

        `n_bytes` gives the size of a value that is large enough to count.
        """
        with self._lock:
            if (entry := self._entries.pop(key, None)) is not None:
                self._entries[key] = entry
                return entry[0]
        value = make()
        with self._lock:
            if key not in self._entries:  # Another thread may have made it meanwhile.
                self._entries[key] = entry = value, n_bytes(value) if n_bytes else 0
                self._n_bytes += entry[1]
            while len(self._entries) > _MAX_ENTRIES or self._n_bytes > _MAX_BYTES:
                self._n_bytes -= self._entries.pop(next(iter(self._entries)))[1]
        return value


_CACHES: "weakref.WeakKeyDictionary[Network, NetworkCache]" = weakref.WeakKeyDictionary()


def cache_of(network: Network) -> NetworkCache:
    """The cache of a network, which lives as long as the network does."""
    arrays_of(network)  # This refuses what is not a network.
    return _CACHES.get(network) or _CACHES.setdefault(network, NetworkCache(plain_graph(network)))


def share_plans(network: Network, *, like: Network) -> None:
    """Let a network use the plans of another, from which it may differ only in its tables' numbers."""
    if network is not like and cache_of(network).graph.chains == cache_of(like).graph.chains:
        cache_of(network)._shared_plans = cache_of(like).plans

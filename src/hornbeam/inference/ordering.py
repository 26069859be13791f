"""Orders of elimination, by greedy heuristics. Sets of variables are bit masks."""

import heapq
import math
import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

# Past this many neighbours a variable is a last resort, and counting its fill-in would be slow.
_MAX_NEIGHBOURS_SCORED = 48
_HEURISTICS = ("fill", "weighted fill", "size")
# Another try costs about as much time as this many table entries a variable do in a search.
_ENTRIES_WORTH_A_TRY = 100
_MAX_TRIES = 12
_FEW_ENTRIES = 12  # a variable: too few for another heuristic to gain much


class Order(NamedTuple):
    entries: float  # in all the buckets' tables; where the search gave up, those up to that point
    variables: list[int]


def good_orders(
    scopes: Iterable[Sequence[int]], sizes: Sequence[int], max_entries: float, *, last: Collection[int] = ()
) -> list[Order]:
    """A few orders, the cheapest first. One of more than `max_entries` entries is unfinished.

    The variables in `last` come after all others.
    """
    neighbours: dict[int, int] = {}
    for scope in scopes:
        mask = sum(1 << variable for variable in scope)
        for variable in scope:
            neighbours[variable] = neighbours.get(variable, 0) | mask ^ 1 << variable
    orders: list[Order] = []
    for attempt in range(_MAX_TRIES):
        jitter = random.Random(attempt) if attempt >= len(_HEURISTICS) else None
        if orders:
            entries, worth = min(orders).entries, _ENTRIES_WORTH_A_TRY * attempt if jitter else _FEW_ENTRIES
            is_good_enough = entries <= min(worth * len(neighbours), max_entries)
            if is_good_enough or (jitter and entries >= max_entries):
                break
        graph = _MoralGraph(dict(neighbours), sizes, _HEURISTICS[attempt % len(_HEURISTICS)], jitter)
        orders.append(graph.eliminate_all(max_entries, last))
    return sorted(orders)


class _MoralGraph:
    def __init__(
        self, neighbours: dict[int, int], sizes: Sequence[int], heuristic: str, jitter: random.Random | None
    ) -> None:
        self.neighbours, self.sizes, self.heuristic, self.jitter = neighbours, sizes, heuristic, jitter
        self.by_weight: dict[int, int] = {}
        for variable in neighbours:
            weight = self._weight(variable)
            self.by_weight[weight] = self.by_weight.get(weight, 0) | 1 << variable

    def eliminate_all(self, max_entries: float, last: Collection[int]) -> Order:
        costs = {variable: self._cost(variable) for variable in self.neighbours}
        heap = [(variable in last, cost, variable) for variable, cost in costs.items()]
        heapq.heapify(heap)
        entries, order = 0, []
        while costs and entries <= max_entries:
            _, cost, variable = heapq.heappop(heap)
            if costs.get(variable) != cost:
                continue
            del costs[variable]
            entries += self._bucket_size(variable)
            order.append(variable)
            for touched in _members(self._eliminate(variable)):
                costs[touched] = self._cost(touched)
                heapq.heappush(heap, (touched in last, costs[touched], touched))
        return Order(min(entries, 1e300), order)

    def _eliminate(self, variable: int) -> int:
        """Join up a variable's neighbours and remove it. Returns the variables whose cost may change."""
        around = touched = self.neighbours.pop(variable)
        beside_new_edge = 0
        for other in _members(around):
            before = self.neighbours[other] ^ 1 << variable
            self.neighbours[other] = before | around ^ 1 << other
            if self.neighbours[other] != before:
                touched |= beside_new_edge & before
                beside_new_edge |= before
        return touched

    def _cost(self, variable: int) -> tuple[float, float]:
        around = self.neighbours[variable]
        if around.bit_count() > _MAX_NEIGHBOURS_SCORED:
            return math.inf, around.bit_count()
        fill = 0
        for other in _members(around):
            missing = around & ~self.neighbours[other] ^ 1 << other
            for weight, mask in self.by_weight.items() if missing else ():
                fill += self._weight(other) * weight * (missing & mask).bit_count()
        size, noise = self._bucket_size(variable), 1 + self.jitter.random() / 2 if self.jitter else 1
        return (size * noise if fill else 0, fill) if self.heuristic == "size" else (fill * noise, size)

    def _weight(self, variable: int) -> int:
        return self.sizes[variable] if self.heuristic == "weighted fill" else 1

    def _bucket_size(self, variable: int) -> int:
        return self.sizes[variable] * math.prod(self.sizes[v] for v in _members(self.neighbours[variable]))


def _members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest

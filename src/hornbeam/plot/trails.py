"""The arcs by which an explanation and the observations bear on each other."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any

from hornbeam.network.model import Network

Trail = tuple[str, ...]


class Trails:
    """Shortest trails that the evidence leaves open, in the sense of d-separation."""

    def __init__(self, network: Network, evidence: Mapping[str, Any]) -> None:
        self._parents = network.parents
        self._children: dict[str, list[str]] = {name: [] for name in network}
        for name, parents in self._parents.items():
            for parent in parents:
                self._children[parent].append(name)
        # An uncertain observation blocks nothing, but like any other it opens the colliders above it.
        self._blocked = {name for name, seen in evidence.items() if isinstance(seen, str)}
        self._opened, waiting = set[str](), list(evidence)
        while waiting:
            if (name := waiting.pop()) not in self._opened:
                self._opened.add(name)
                waiting += self._parents[name]

    def connecting(self, causes: Collection[str], observed: Collection[str]) -> set[tuple[str, str]]:
        """The (parent, child) arcs that link some causes with some observed variables.

        Each pair that has a directed path gets one. A variable at the end of no such path gets an open trail.
        """
        chosen = [
            trail
            for starts, ends in ((causes, observed), (observed, causes))
            for start in starts
            for end, trail in self.shortest(start, directed=True).items()
            if end in ends
        ]
        open_trails = (self.shortest(cause) for cause in causes)
        spare = [trail for trails in open_trails for end, trail in trails.items() if end in observed]
        linked = {name for trail in chosen for name in (trail[0], trail[-1])}
        for trail in sorted(spare, key=len):
            if not {trail[0], trail[-1]} <= linked:
                chosen.append(trail)
                linked |= {trail[0], trail[-1]}
        return {(a, b) if a in self._parents[b] else (b, a) for trail in chosen for a, b in pairwise(trail)}

    def shortest(self, start: str, *, directed: bool = False) -> dict[str, Trail]:
        """A shortest open trail to each variable that has one."""
        found: dict[str, Trail] = {}
        waiting: deque[tuple[Trail, bool]] = deque([((start,), False)])
        seen = {(start, False), (start, True)}
        while waiting:
            trail, from_parent = waiting.popleft()
            for step in self._steps(trail[-1], from_parent, is_start=len(trail) == 1):
                name, downwards = step
                if step not in seen and (downwards or not directed):
                    seen.add(step)
                    found.setdefault(name, (*trail, name))
                    waiting.append(((*trail, name), downwards))
        return found

    def _steps(self, name: str, from_parent: bool, *, is_start: bool) -> Iterator[tuple[str, bool]]:
        """The neighbours that a trail can go on to, each with whether that step follows an arc."""
        passable = is_start or name not in self._blocked
        if passable:
            yield from ((child, True) for child in self._children[name])
        # A trail that comes from a parent and goes on to a parent passes a collider.
        may_go_up = name in self._opened if from_parent else passable
        if may_go_up:
            yield from ((parent, False) for parent in self._parents[name])

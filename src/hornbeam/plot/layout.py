"""Layered drawing of a directed acyclic graph (Sugiyama, Tagawa and Toda 1981).

Boxes are put in layers so that arcs are short and all point one way, ordered within layers so that few
cross, and then slid towards their neighbours. *Along* is the arcs' direction, and *across* a layer's.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression, linprog
from scipy.sparse import coo_array

Point = tuple[float, float]  # (along, across)

_BOX_GAP, _BEND_GAP = 11.0, 6.0
_MIN_LAYER_GAP, _MAX_LAYER_GAP = 26.0, 75.0
_SWEEPS, _SLIDES = 6, 60
_SETTLED = 0.3  # Sliding stops once no box moves by this many points.
# This limits the restarts times the links, so that a large graph takes no longer than a small one.
_ORDERING_WORK = 600


class Arc(NamedTuple):
    parent: str
    child: str
    strong: bool


class Bend(NamedTuple):
    """The place at which the arcs from one parent pass through a layer, as one bundle."""

    parent: str
    strong: bool
    layer: int


class GraphLayout(NamedTuple):
    centres: dict[str, Point]
    # Each route runs from parent to child, with a curve within each pair of points and a line between pairs.
    routes: dict[Arc, list[Point]]
    size: Point


class LayeredGraph:
    """The layers and the order in each, which do not depend on the boxes' sizes."""

    def __init__(self, names: Sequence[str], arcs: Sequence[Arc]) -> None:
        self.layer_of: dict[Hashable, int] = dict(zip(names, _rank(names, arcs), strict=True))
        self.chains: dict[Arc, list[Hashable]] = {}
        self.weights: dict[tuple[Hashable, Hashable], float] = {}
        for arc in arcs:
            passed = range(self.layer_of[arc.parent] + 1, self.layer_of[arc.child])
            bends = [Bend(arc.parent, arc.strong, layer) for layer in passed]
            self.layer_of |= {bend: bend.layer for bend in bends}
            self.chains[arc] = [arc.parent, *bends, arc.child]
            self.weights |= dict.fromkeys(pairwise(self.chains[arc]), 1.0 if arc.strong else 0.3)
        self.members: list[list[Hashable]] = [[] for _ in range(max(self.layer_of.values()) + 1)]
        for member, layer in self.layer_of.items():
            self.members[layer].append(member)
        place = {member: index for layer in self.members for index, member in enumerate(layer)}
        # links[k][i, j] is the weight of the link from member i of layer k to member j of the next.
        self.links = [np.zeros((len(upper), len(lower))) for upper, lower in pairwise(self.members)]
        for (start, end), weight in self.weights.items():
            self.links[self.layer_of[start]][place[start], place[end]] = weight
        self._reorder(self._fewest_crossings())

    def place(self, sizes: Mapping[str, Point]) -> GraphLayout:
        """Give coordinates, starting from 0, to boxes of these sizes and to their arcs."""
        size_of: dict[Hashable, Point] = defaultdict(lambda: (0.0, 0.0), sizes.items())
        boxes = [np.array([size_of[member] for member in layer]) for layer in self.members]
        across = self._slide([layer[:, 1] for layer in boxes])
        depths = [layer[:, 0].max() for layer in boxes]
        starts = [0.0]
        for layer, links in enumerate(self.links):
            # Arcs that travel far across need more room along, or they merge into one band.
            travel = (abs(across[layer][:, None] - across[layer + 1]) * (links > 0)).max()
            starts.append(starts[-1] + depths[layer] + min(_MIN_LAYER_GAP + travel / 8, _MAX_LAYER_GAP))
        centres = {
            member: (start + depth / 2, float(position))
            for members, start, depth, positions in zip(self.members, starts, depths, across, strict=True)
            for member, position in zip(members, positions, strict=True)
        }
        breadth = max(
            (positions + layer[:, 1] / 2).max() for positions, layer in zip(across, boxes, strict=True)
        )
        routes = self._routes(centres, sizes, depths)
        return GraphLayout(
            {name: centres[name] for name in sizes}, routes, (starts[-1] + depths[-1], breadth)
        )

    def _fewest_crossings(self) -> list[np.ndarray]:
        """The best orders from several seeded starts. Each sorts by barycentres, then swaps neighbours."""
        generator = np.random.default_rng(0)
        best, fewest = [], np.inf
        for _ in range(int(np.clip(_ORDERING_WORK // (len(self.weights) + 1), 3, 6))):
            orders = [generator.permutation(len(layer)) for layer in self.members]
            for sweep in range(_SWEEPS):
                step = -1 if sweep % 2 else 1
                for layer in range(len(orders))[::step]:
                    if sweep < _SWEEPS // 2:
                        self._sort_by_barycentre(orders, layer, layer - step)
                    else:
                        self._swap_neighbours(orders, layer)
            count = sum(
                np.triu(_crossings(self._towards(orders, k, k + 1)), 1).sum() for k in range(len(self.links))
            )
            if count < fewest:
                best, fewest = orders, count
            if not fewest:
                break
        return best

    def _towards(self, orders: list[np.ndarray], layer: int, other: int) -> np.ndarray:
        """The links from a layer to one beside it, in the present orders."""
        if not 0 <= other < len(orders):
            return np.zeros((len(orders[layer]), 0))
        links = self.links[layer] if other > layer else self.links[other].T
        return links[orders[layer]][:, orders[other]]

    def _sort_by_barycentre(self, orders: list[np.ndarray], layer: int, other: int) -> None:
        links = self._towards(orders, layer, other)
        linked = links.any(axis=1)
        centres = links[linked] @ np.arange(links.shape[1]) / links[linked].sum(axis=1)
        orders[layer][linked] = orders[layer][linked][centres.argsort(kind="stable")]

    def _swap_neighbours(self, orders: list[np.ndarray], layer: int) -> None:
        above, below = (_crossings(self._towards(orders, layer, other)) for other in (layer - 1, layer + 1))
        costs, order = (above + below).tolist(), list(range(len(above)))
        for end in range(1, len(order)):
            # Sift each member back to where it crosses least.
            moved = order.pop(end)
            savings = np.cumsum(
                [0] + [costs[other][moved] - costs[moved][other] for other in order[:end][::-1]]
            )
            order.insert(end - int(savings.argmax()), moved)
        orders[layer] = orders[layer][order]

    def _reorder(self, orders: list[np.ndarray]) -> None:
        self.links = [self._towards(orders, layer, layer + 1) for layer in range(len(self.links))]
        self.members = [[layer[i] for i in order] for layer, order in zip(self.members, orders, strict=True)]

    def _slide(self, breadths: list[np.ndarray]) -> list[np.ndarray]:
        """Positions across that minimise the links' squared slants, a layer at a time, without overlap."""
        offsets = []
        for own in breadths:
            gaps = np.where(np.minimum(own[1:], own[:-1]) > 0, _BOX_GAP, _BEND_GAP)
            offsets.append(np.append(0, np.cumsum((own[1:] + own[:-1]) / 2 + gaps)))
        across = [offset - offset[-1] / 2 for offset in offsets]
        sides = [
            [
                (other, self.links[layer] if other > layer else self.links[other].T)
                for other in (layer - 1, layer + 1)
                if 0 <= other < len(offsets)
            ]
            for layer in range(len(offsets))
        ]
        # A slight pull to the middle keeps unlinked boxes from drifting.
        totals = [
            sum((links.sum(axis=1) for _, links in own), np.full(len(offset), 0.1))
            for own, offset in zip(sides, offsets, strict=True)
        ]
        for _ in range(_SLIDES):
            before = np.concatenate(across)
            for layer, (beside, total, offset) in enumerate(zip(sides, totals, offsets, strict=True)):
                wanted = sum(links @ across[other] for other, links in beside) / total - offset
                across[layer] = isotonic_regression(wanted, weights=total).x + offset
            if np.abs(np.concatenate(across) - before).max() < _SETTLED:
                break
        least = min((positions - layer / 2).min() for positions, layer in zip(across, breadths, strict=True))
        return [positions - least for positions in across]

    def _routes(
        self, centres: dict[Hashable, Point], sizes: Mapping[str, Point], depths: list[float]
    ) -> dict[Arc, list[Point]]:
        arriving = defaultdict(list)
        for arc in sorted(self.chains, key=lambda arc: centres[self.chains[arc][-2]][1]):
            arriving[arc.child].append(arc)
        routes = {}
        for arc, chain in self.chains.items():
            # Arrowheads arrive side by side, in the order that their arcs come from.
            others = arriving[arc.child]
            spacing = min(9, 0.8 * sizes[arc.child][1] / len(others))
            port = (others.index(arc) - (len(others) - 1) / 2) * spacing
            points = []
            for member in chain:
                (along, across), reach = centres[member], depths[self.layer_of[member]] / 2
                if member == arc.child:
                    across += port
                points += [(along - reach, across), (along + reach, across)]
            points[0] = (centres[arc.parent][0] + sizes[arc.parent][0] / 2, points[0][1])
            points[-1] = (centres[arc.child][0] - sizes[arc.child][0] / 2, points[-1][1])
            routes[arc] = points
        return routes


def _rank(names: Sequence[str], arcs: Sequence[Arc]) -> list[int]:
    """The layers that make the arcs shortest in total. The linear programme's corners are whole numbers."""
    if not arcs:
        return [0] * len(names)
    index = {name: place for place, name in enumerate(names)}
    ends = [index[name] for arc in arcs for name in arc[:2]]
    rows = np.repeat(np.arange(len(arcs)), 2)
    backwards = coo_array((np.tile([1, -1], len(arcs)), (rows, ends)), shape=(len(arcs), len(names)))
    cost = -(np.array([3 if arc.strong else 1 for arc in arcs]) @ backwards) + 0.1 / len(names)
    layers = linprog(cost, A_ub=backwards, b_ub=-np.ones(len(arcs)), method="highs-ds").x
    return np.unique(np.rint(layers), return_inverse=True)[1].tolist()


def _crossings(links: np.ndarray) -> np.ndarray:
    """A matrix whose [i, j] is the weight of crossings between members i and j, if i comes first."""
    return links @ (links.cumsum(axis=1) - links).T

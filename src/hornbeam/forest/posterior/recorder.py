"""Copying a sampler's working trees into stored draws."""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.posterior.draws import (
    CUT_BLANK_LEFT,
    CUT_BLANK_RIGHT,
    LEAF,
    SUBSET,
    ForestDraws,
    Shapes,
    check_size,
    subset_words,
)
from hornbeam.jit import bundle, helper, kernel


@bundle
class Snapshot(NamedTuple):
    """A forest as a sampler holds it. Nodes may come in any order; those that no root reaches are ignored."""

    root: np.ndarray  # int32 (trees,)
    left: np.ndarray  # int32 (nodes,): negative at a leaf
    right: np.ndarray  # int32 (nodes,)
    column: np.ndarray  # int32 (nodes,)
    cut: np.ndarray  # int32 (nodes,): codes 1..cut go left
    blank_left: np.ndarray  # bool (nodes,): where a cut sends code 0
    subset: np.ndarray  # int64 (nodes,): the first word of a category split in `subsets`; negative for a cut
    subsets: np.ndarray  # uint64 (words,): the codes that go left, blank included, as in `Shapes`
    value: np.ndarray  # float64 (nodes, outputs): read at leaves only


_SNAPSHOT_TYPES = (
    np.int32,
    np.int32,
    np.int32,
    np.int32,
    np.int32,
    np.bool_,
    np.int64,
    np.uint64,
    np.float64,
)


class _Filled(NamedTuple):
    shapes: int
    nodes: int
    words: int
    leaves: int


class Recorder:
    """Collects one chain's draws of one forest."""

    def __init__(self, n_bins: np.ndarray) -> None:
        """`n_bins` is each column's number of codes, the blank's included."""
        self._words_of = subset_words(n_bins)
        self._shapes = Shapes(
            start=np.zeros(1, np.int64),
            kind=np.empty(0, np.uint8),
            column=np.empty(0, np.int32),
            rule=np.empty(0, np.int32),
            subsets=np.empty(0, np.uint64),
        )
        self._values = np.empty((0, 0), np.float32)
        self._shape_of: list[np.ndarray] = []
        self._filled = _Filled(0, 0, 0, 0)

    def add(self, snapshot: Snapshot, *, n_draws: int = 1) -> None:
        """Keep a copy of the forest as the next draw, or its trees in equal parts as the next `n_draws`."""
        snapshot = Snapshot(*map(np.ascontiguousarray, snapshot, _SNAPSHOT_TYPES))
        shape_of = np.full((1 + n_draws, len(snapshot.root) // n_draws), -1, np.int32)
        if self._shape_of:
            shape_of[0] = self._shape_of[-1]
        else:
            self._values = np.empty((0, snapshot.value.shape[1]), np.float32)
        order, waiting = np.empty((2, len(snapshot.left)), np.int32)
        ends = np.empty(len(snapshot.root), np.int64)
        _preorder(snapshot.root, snapshot.left, snapshot.right, waiting, order, ends)
        order = order[: ends[-1]]
        subset_nodes = order[(snapshot.left[order] >= 0) & (snapshot.subset[order] >= 0)]
        n_words = int(self._words_of[snapshot.column[subset_nodes]].sum())
        self._reserve(_Filled(len(ends), len(order), n_words, len(order)))
        filled = _append(
            snapshot, order, ends, self._words_of, self._shapes, self._values, shape_of, self._filled
        )
        self._filled = _Filled(*filled)
        self._shape_of.extend(shape_of[1:])

    def finish(self) -> ForestDraws:
        """The draws so far, of which there must be at least one."""
        filled = self._filled
        lengths = (filled.shapes + 1, filled.nodes, filled.nodes, filled.nodes, filled.words)
        shapes = Shapes(*(array[:length].copy() for array, length in zip(self._shapes, lengths, strict=True)))
        return ForestDraws(shapes, np.stack(self._shape_of), self._values[: filled.leaves].copy())

    def _reserve(self, more: _Filled) -> None:
        shapes, nodes, words, leaves = (had + added for had, added in zip(self._filled, more, strict=True))
        check_size(max(nodes, words))
        self._shapes = Shapes(*map(_with_room, self._shapes, (shapes + 1, nodes, nodes, nodes, words)))
        self._values = _with_room(self._values, leaves)


def _with_room(array: np.ndarray, length: int) -> np.ndarray:
    if length <= len(array):
        return array
    larger = np.empty((2 * length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


@kernel(_nrt=False)
def _preorder(
    root: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    waiting: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
) -> None:
    """List the reachable nodes in `order`, and where each tree ends among them in `ends`."""
    n_nodes = 0
    for tree in range(len(root)):
        waiting[0] = root[tree]
        n_waiting = 1
        while n_waiting:
            n_waiting -= 1
            node = order[n_nodes] = waiting[n_waiting]
            n_nodes += 1
            if left[node] >= 0:
                waiting[n_waiting], waiting[n_waiting + 1] = right[node], left[node]
                n_waiting += 2
        ends[tree] = n_nodes


@kernel(_nrt=False, optsize=True)
def _append(
    snapshot: Snapshot,
    order: np.ndarray,
    ends: np.ndarray,
    words_of: np.ndarray,
    shapes: Shapes,
    values: np.ndarray,
    shape_of: np.ndarray,
    filled: _Filled,
) -> tuple[int, int, int, int]:
    """Write each tree as a new shape, and take the shape back if it equals the tree's last.

    `shape_of` (1 + draws, trees) comes with the draw before these.
    """
    n_shapes, n_nodes, n_words, n_leaves = filled
    begin = 0
    for tree in range(len(ends)):
        words_before = n_words
        for position in range(begin, ends[tree]):
            node = order[position]
            column, rule = snapshot.column[node], snapshot.cut[node]
            if snapshot.left[node] < 0:
                kind, column, rule = LEAF, 0, 0
                for output in range(values.shape[1]):
                    values[n_leaves, output] = snapshot.value[node, output]
                n_leaves += 1
            elif snapshot.subset[node] >= 0:
                kind, rule = SUBSET, n_words
                for word in range(words_of[column]):
                    shapes.subsets[n_words + word] = snapshot.subsets[snapshot.subset[node] + word]
                n_words += words_of[column]
            else:
                kind = CUT_BLANK_LEFT if snapshot.blank_left[node] else CUT_BLANK_RIGHT
            shapes.kind[n_nodes], shapes.column[n_nodes], shapes.rule[n_nodes] = kind, column, rule
            n_nodes += 1
        begin = ends[tree]
        shapes.start[n_shapes + 1] = n_nodes
        draw, place = divmod(tree, shape_of.shape[1])
        last = shape_of[draw + 1, place] = shape_of[draw, place]
        if last >= 0 and _same_shape(shapes, words_of, last, n_shapes):
            n_nodes, n_words = shapes.start[n_shapes], words_before
        else:
            shape_of[draw + 1, place] = n_shapes
            n_shapes += 1
    return n_shapes, n_nodes, n_words, n_leaves


@helper
def _same_shape(shapes: Shapes, words_of: np.ndarray, old: int, new: int) -> bool:
    size = shapes.start[old + 1] - shapes.start[old]
    if size != shapes.start[new + 1] - shapes.start[new]:
        return False
    for offset in range(size):
        one, other = shapes.start[old] + offset, shapes.start[new] + offset
        if shapes.kind[one] != shapes.kind[other] or shapes.column[one] != shapes.column[other]:
            return False
        if shapes.kind[one] == SUBSET:
            for word in range(words_of[shapes.column[one]]):
                if shapes.subsets[shapes.rule[one] + word] != shapes.subsets[shapes.rule[other] + word]:
                    return False
        elif shapes.rule[one] != shapes.rule[other]:
            return False
    return True

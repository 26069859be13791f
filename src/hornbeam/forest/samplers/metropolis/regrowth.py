"""Grow-from-root as an exact Metropolis-Hastings proposal, for a whole tree or the subtree under a node.

At each node, grow-from-root picks among options whose weights sum to some Z. A subtree's posterior over the
probability of growing it is proportional to the product of Z over its nodes, leaves included. So the ratio
is that product for the new subtree, over the product for the old one, replayed on the same residuals.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.working import WorkingResponse
from hornbeam.forest.samplers.cuts import Grower
from hornbeam.forest.samplers.grow_from_root.backfit import apply_tree
from hornbeam.forest.samplers.grow_from_root.grow import grow
from hornbeam.forest.samplers.histograms import build_histogram, load_totals, load_weights
from hornbeam.forest.samplers.metropolis.rule_prior import draw_index
from hornbeam.forest.samplers.monotone import Monotone, is_monotone
from hornbeam.forest.samplers.routing import find_leaves
from hornbeam.forest.samplers.trees import DEPTHS, Forest, integer, next_in_preorder, prune_to_leaf
from hornbeam.jit import Array1, Out1, Out2, bundle, inlined, kernel
from hornbeam.parallel.cancellation import checkpoint


@bundle
class _RegrowthWorkspace(NamedTuple):
    columns: Out1[np.int32]  # all the columns, since both subtrees must see the same candidates
    rows: Out1[np.uint32]  # (rows,)
    leaf_of: Out2[np.uint16]  # (2, rows): each row's leaf in the old tree, and in the new
    is_under: Out1[np.bool_]  # (slots,)
    ends: Out1[np.int64]  # (depths,)
    effect: Out2[np.float64]  # (slots, outputs)
    weights: Out1[np.float64]  # (slots,)


class Regrower:
    """Proposes regrowth in one forest, and counts proposals and acceptances of trees and of subtrees."""

    def __init__(self, forest: Forest, n_rows: int, n_columns: int, monotone: Monotone | None) -> None:
        self.move_counts, self._monotone = np.zeros((2, 2), np.int64), monotone
        self._space = _RegrowthWorkspace(
            columns=np.arange(n_columns, dtype=np.int32),
            rows=np.empty(n_rows, np.uint32),
            leaf_of=np.empty((2, n_rows), np.uint16),
            is_under=np.empty(forest.nodes.shape[1], np.bool_),
            ends=np.empty(DEPTHS + 1, np.int64),
            effect=np.empty(forest.value.shape[1:]),
            weights=np.empty(forest.value.shape[1]),
        )

    def update(
        self, grower: Grower, response: WorkingResponse, rates: tuple[float, float], rng: np.random.Generator
    ) -> Iterator[int]:
        """Give each tree its proposals, at these rates on average, and yield those that are replaced."""
        load_weights(grower.work.sums, response)
        n_trees = len(grower.forest.size)
        for is_subtree, rate in zip((False, True), rates, strict=True):
            for tree in np.repeat(np.arange(n_trees), (rate + rng.random(n_trees)).astype(int)).tolist():
                if self._propose(grower, response, tree, is_subtree, rng):
                    yield tree
                checkpoint()

    def _propose(
        self, grower: Grower, response: WorkingResponse, tree: int, is_subtree: bool, rng: np.random.Generator
    ) -> bool:
        """Make one proposal, keeping `response.state` current, and say whether the tree was replaced."""
        forest, space = grower.forest, self._space
        size = forest.size[tree]
        old = [array[tree, :size].copy() for array in (forest.nodes, forest.subset, forest.value)]
        is_accepted = _regrow(grower, response, space, tree, is_subtree, rng)
        if is_accepted and self._monotone is not None:
            is_accepted = is_monotone(self._monotone, forest, tree)
        if not is_accepted:
            forest.size[tree] = size
            forest.nodes[tree, :size], forest.subset[tree, :size], forest.value[tree, :size] = old
        _put_back(
            forest, tree, grower.model.kind, space.leaf_of[int(is_accepted)], space.effect, response.state
        )
        self.move_counts[int(is_subtree)] += 1, is_accepted
        return is_accepted


@kernel(optsize=True)
def _regrow(
    grower: Grower,
    response: WorkingResponse,
    space: _RegrowthWorkspace,
    tree: int,
    is_subtree: bool,
    rng: np.random.Generator,
) -> bool:
    """Take the tree out of the fit, put a proposal in its place, and say whether that is accepted."""
    features, forest, _, model, work = grower
    nodes, old_leaf_of, new_leaf_of = forest.nodes[tree], space.leaf_of[0], space.leaf_of[1]
    for row in range(len(space.rows)):
        space.rows[row] = row
    find_leaves(features, forest, tree, space.rows, work.spare, space.ends, old_leaf_of)
    apply_tree(forest, tree, model.kind, -1.0, old_leaf_of, space.effect, response.state)
    load_totals(work.sums, work.group, response, model.kind)
    n_old, top = _mark_under(nodes, integer(0), space.is_under), integer(0)
    if is_subtree:
        for _ in range(draw_index(n_old, rng)):
            top = next_in_preorder(nodes, top, 0)
    _mark_under(nodes, top, space.is_under)

    log_ratio = 0.0
    for replay in (True, False):
        n_rows = 0
        for row in range(len(space.rows)):
            space.rows[n_rows], new_leaf_of[row] = row, old_leaf_of[row]
            n_rows += space.is_under[old_leaf_of[row]]
        if not replay:
            prune_to_leaf(forest, tree, top)
        build_histogram(features, work, space.rows[:n_rows], space.columns, integer(0))
        log_z = grow(
            grower, tree, top, space.rows[:n_rows], space.columns, new_leaf_of, space.weights, replay, rng
        )
        log_ratio += -log_z if replay else log_z
    n_new = _mark_under(nodes, integer(0), space.is_under)
    if is_subtree:
        log_ratio += _log_return_ratio(n_old, n_new)
    # A full tree has stopped growing for want of room, which Z does not count.
    return max(n_old, n_new) < len(nodes) and rng.random() < math.exp(min(log_ratio, 0.0))


@inlined
def _log_return_ratio(n_old: int, n_new: int) -> float:
    """The log of the chance of picking the same node in the new tree, over that in the old."""
    return math.log(n_old / n_new)


@inlined
def _mark_under(nodes: np.ndarray, top: int, is_under: np.ndarray) -> int:
    """Mark the nodes of a subtree, and count them."""
    for slot in range(len(is_under)):
        is_under[slot] = False
    node, n_nodes = top, 0
    while node >= 0:
        is_under[node] = True
        n_nodes += 1
        node = next_in_preorder(nodes, node, top)
    return n_nodes


@kernel
def _put_back(
    forest: Forest,
    tree: int,
    kind: int,
    leaf_of: Array1[np.uint16],
    effect: Out2[np.float64],
    state: Out2[np.float64],
) -> None:
    apply_tree(forest, tree, kind, 1.0, leaf_of, effect, state)

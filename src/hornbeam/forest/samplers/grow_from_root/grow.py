"""Grow-from-root (He, Yalov and Hahn 2019)."""

import math

import numpy as np

from hornbeam.forest.samplers.cuts import Grower, NodeScan
from hornbeam.forest.samplers.grow_from_root.root_cache import cache_leaf
from hornbeam.forest.samplers.histograms import build_histogram, cell_statistics
from hornbeam.forest.samplers.leaves import draw_value
from hornbeam.forest.samplers.routing import mark_rows, partition
from hornbeam.forest.samplers.scan import draw_rule, score_node, sum_left
from hornbeam.forest.samplers.trees import LEAF, add_children, integer
from hornbeam.jit import helper, inlined


@helper(optsize=True)
def grow(
    grower: Grower,
    tree: int,
    top: int,
    rows: np.ndarray,
    columns: np.ndarray,
    leaf_of: np.ndarray,
    leaf_weights: np.ndarray,
    replay: bool,
    rng: np.random.Generator,
) -> float:
    """Grow a subtree under the leaf `top`, draw its values, and write the leaf of each of `rows` (uint16).

    Slot 0 must hold the histograms of those rows, and is used up. `leaf_weights` (slots,) gets the weight of
    each new leaf's rows.

    Each node splits or stops in proportion to the two terms of Z = (1 - P) + P sum prior(rule) exp(gain),
    with P its prior probability of splitting. The result is the sum of log Z over the subtree: up to a
    constant, its log posterior less the log probability of growing it. With `replay`, nothing is changed, and
    the result is that sum for the subtree that is already there. A full tree stops growing, uncounted.
    """
    _, forest, prior, model, work = grower
    work.waiting[0, 0], work.waiting[0, 1], work.waiting[0, 2] = top, 0, len(rows)
    log_ratio, slot = 0.0, integer(0)
    while slot >= 0:
        node, begin, end = work.waiting[slot, 0], work.waiting[slot, 1], work.waiting[slot, 2]
        is_split = replay and forest.nodes[tree, node]["left"] != LEAF
        scan = NodeScan(tree, node, slot, integer(rng.random() * 2**32), is_split)
        chance = prior.split_probability[forest.nodes[tree, node]["depth"]]
        usable = columns if chance > 0 else columns[:0]
        log_gain, listed = score_node(grower, scan, usable)
        if not math.isnan(log_gain):
            log_stop, log_split = math.log1p(-chance), math.log(chance) + log_gain
            log_z = np.maximum(log_stop, log_split) + math.log1p(math.exp(-abs(log_stop - log_split)))
            log_ratio += log_z
            if not replay and rng.random() < math.exp(log_split - log_z):
                is_split = add_children(forest, tree, node) >= 0
                if is_split:
                    draw_rule(grower, scan, listed, rng)
        if is_split:
            _descend(grower, scan, rows, columns)
            slot += 1
            continue
        if not replay:
            mark_rows(leaf_of, rows[begin:end], node)
            for output in range(work.sums.n_outputs):
                weight, total = cell_statistics(work.sums, work.node_cells[slot], output)
                forest.value[tree, node, output] = draw_value(model, weight, total, rng)
                leaf_weights[node] = weight
            if len(work.root_cache.unit):
                forest.value[tree, node, 0] = cache_leaf(work, tree, slot, forest.value[tree, node, 0])
        slot -= 1
    return log_ratio


@inlined
def _descend(grower: Grower, scan: NodeScan, rows: np.ndarray, columns: np.ndarray) -> None:
    """Give the node's slot to its larger child, and the next to its smaller. So log2(rows) slots suffice."""
    features, forest, prior, _, work = grower
    tree, node, slot = scan.tree, scan.node, scan.slot
    larger, smaller = work.node_cells[slot], work.node_cells[slot + 1]
    sum_left(grower, scan, smaller)
    is_left_smaller = smaller[0] <= larger[0] - smaller[0]
    for place in range(len(larger)):
        left, right = smaller[place], larger[place] - smaller[place]
        smaller[place], larger[place] = (left, right) if is_left_smaller else (right, left)
    begin, end = work.waiting[slot, 1], work.waiting[slot, 2]
    middle = begin + partition(features, forest, tree, node, rows[begin:end], work.spare)
    child = integer(forest.nodes[tree, node]["left"])
    left, right = work.waiting[slot + is_left_smaller], work.waiting[slot + 1 - is_left_smaller]
    left[0], left[1], left[2] = child, begin, middle
    right[0], right[1], right[2] = child + 1, middle, end
    may_split = (
        prior.split_probability[forest.nodes[tree, child]["depth"]] > 0 and larger[0] >= 2 * prior.min_leaf
    )
    if may_split or len(work.root_cache.unit):
        below = work.waiting[slot + 1]
        build_histogram(features, work, rows[below[1] : below[2]], columns, slot + 1)

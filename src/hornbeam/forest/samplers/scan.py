"""Weighing the rules of a node, and drawing one, under the prior in `prior`.

Most nodes hold only noise, and neighbouring cuts then weigh about the same. So a sweep first scores a few
cuts of each column. Where those favour a split, its exact place matters, and the sweep scores every cut of
the columns that came within half of the best gain.
"""

import math

import numpy as np

from hornbeam.forest.families.working import NORMAL
from hornbeam.forest.samplers.cuts import (
    Grower,
    NodeScan,
    find_leading_columns,
    list_cuts,
    order_levels,
    order_levels_by_effect,
    unpack_rule,
)
from hornbeam.forest.samplers.gains import (
    FACTOR,
    POWER,
    gamma_constant,
    pick_weighted,
    score_gamma_cuts,
    score_normal_cuts,
    weigh,
)
from hornbeam.forest.samplers.levels import SORTED
from hornbeam.forest.samplers.prior import open_ranges
from hornbeam.forest.samplers.thread_group import barrier
from hornbeam.forest.samplers.trees import SUBSET, add_to_subset, in_subset, integer
from hornbeam.jit import helper
from hornbeam.jit.simd import add_at, load_pair

_FEW_CUTS, _ALL_CUTS = 16, 256  # of an ordered column
_CLEAR_EVIDENCE = 1.0  # the log Bayes factor of splitting a node


@helper(optsize=True)
def score_node(grower: Grower, scan: NodeScan, columns: np.ndarray) -> tuple[float, tuple]:
    """The log of the sum of prior(rule) exp(gain) over these columns' rules, and what `draw_rule` needs.

    The log is -inf if every rule leaves too few rows, and NaN if no column is usable.
    """
    work = grower.work
    open_ranges(grower.features, grower.forest, scan.tree, scan.node, columns, work.ranges)
    barrier(work.group)  # Each thread has written only its own columns' histograms.
    n_cuts, usable = list_cuts(grower, scan, columns, integer(_ALL_CUTS if work.is_exact else _FEW_CUTS))
    peak, total = _weigh_listed(grower, scan.slot, n_cuts)
    if total == 0:
        return -np.inf if usable > 0 else np.nan, (n_cuts, total)
    is_normal, node = grower.model.kind == NORMAL, work.node_cells[scan.slot]
    constant = 0.0 if is_normal else gamma_constant(work.sums, grower.model, node)
    if not work.is_exact and peak + constant + math.log(total / usable) > _CLEAR_EVIDENCE:
        n_leading = find_leading_columns(work, n_cuts, peak - np.maximum((peak + constant) / 2, 1.0))
        n_cuts = list_cuts(grower, scan, work.leading_columns[:n_leading], integer(_ALL_CUTS))[0]
        peak, total = _weigh_listed(grower, scan.slot, n_cuts)
    return peak + constant + math.log(total / usable), (n_cuts, total)


@helper(noinline=True)
def _weigh_listed(grower: Grower, slot: int, n_cuts: int) -> tuple[float, float]:
    """Score the listed cuts, and return their `weigh`. Their weights stay in `cut_scores[FACTOR]`."""
    work, model, min_leaf = grower.work, grower.model, grower.prior.min_leaf
    node, scores = work.node_cells[slot], (work.cut_scores[POWER], work.cut_scores[FACTOR])
    if model.kind == NORMAL:
        score_normal_cuts(work.sums, model, min_leaf, work.cut_cells, n_cuts, node, scores)
    else:
        score_gamma_cuts(work.sums, model, min_leaf, work.cut_cells, n_cuts, node, scores)
    peak, total = weigh(scores[POWER], scores[FACTOR], n_cuts)
    return np.float64(peak), np.float64(total)


@helper(optsize=True)
def draw_rule(grower: Grower, scan: NodeScan, listed: tuple, rng: np.random.Generator) -> None:
    """Draw a rule for the node that `score_node` has just weighed, in proportion to prior(rule) exp(gain)."""
    features, forest, work, (n_cuts, total) = grower.features, grower.forest, grower.work, listed
    index = pick_weighted(work.cut_scores[FACTOR], n_cuts, total * rng.random())
    column, run, cut = unpack_rule(work.cut_rules[index])
    n_left, rule = work.cut_cells[index * work.sums.width], forest.nodes[scan.tree, scan.node]
    if features.is_category[column]:
        n_levels, words = order_levels(grower, scan, column), forest.subset[scan.tree, scan.node]
        if run == SORTED:
            order_levels_by_effect(grower, scan, column, n_levels)
        for word in range(len(words)):
            words[word] = 0
        for code in work.levels[run, : cut + 1]:
            add_to_subset(words, integer(code))
        rule["cut"] = SUBSET
    else:
        rule["cut"], rule["blank_left"] = cut, run > 0
    rule["column"] = column
    if not features.has_blank[column]:
        rule["blank_left"] = rng.random() * work.node_cells[scan.slot, 0] < n_left
        if rule["blank_left"] and features.is_category[column]:
            add_to_subset(forest.subset[scan.tree, scan.node], 0)


@helper(optsize=True)
def sum_left(grower: Grower, scan: NodeScan, left: np.ndarray) -> None:
    """Write the cell of the rows that the node's rule sends left."""
    sums, rule = grower.work.sums, grower.forest.nodes[scan.tree, scan.node]
    cells, width = sums.cells[scan.slot, sums.start[rule["column"]] :], sums.width
    if rule["cut"] != SUBSET:
        for place in range(width):
            left[place] = cells[integer(rule["cut"]) * width + place] - (
                0 if rule["blank_left"] else cells[place]
            )
        return
    for place in range(width):
        left[place] = 0
    for code in range(grower.features.n_bins[rule["column"]]):
        if in_subset(grower.forest.subset[scan.tree, scan.node], code):
            for place in range(0, width, 2):
                add_at(left, (place,), load_pair(cells, code * width + place))

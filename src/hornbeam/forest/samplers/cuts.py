"""Listing a node's cuts side by side, whatever their columns, so that one loop scores them all.

A listed cut has the cell of its left child, its rule, and its prior as a power and a factor (see `gains`).
A column has one or two *runs* of cuts. An ordered column's first run sends blanks right and its second sends
them left. A category's first run cuts its random order of levels, and its second the sorted one.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.working import NORMAL
from hornbeam.forest.samplers.gains import FACTOR, NEVER, POWER
from hornbeam.forest.samplers.histograms import Workspace, cell_statistics
from hornbeam.forest.samplers.leaves import LeafModel
from hornbeam.forest.samplers.levels import (
    RANDOM,
    SORTED,
    discount_sorted_cuts,
    hash32,
    shuffle,
    sort_levels,
    sorting_may_pay,
    sum_levels,
)
from hornbeam.forest.samplers.prior import TreePrior, count_cuts, open_levels
from hornbeam.forest.samplers.trees import Features, Forest, in_subset, integer
from hornbeam.jit import bundle, helper, inlined
from hornbeam.jit.simd import (
    LANES,
    REGISTER,
    lanes_less,
    load,
    load_pair,
    lowest_bit,
    splat,
    store,
    store_pair,
)

_MIN_LEVELS_SORTED = 4  # With fewer, a random order offers most subsets.


@bundle
class Grower(NamedTuple):
    """The data, the trees, the priors and the workspace with which a node's rules are scored."""

    features: Features
    forest: Forest
    prior: TreePrior
    model: LeafModel
    work: Workspace


class NodeScan(NamedTuple):
    """One scan of a node's rules. The node's histograms are in `slot`."""

    tree: int
    node: int
    slot: int
    seed: int  # below 2^32: it fixes each category's order, and which cuts stand for the others
    replay: bool  # The node is split already, and the order of its category must allow that split.


@inlined
def _pack_rule(column: int, run: int, cut: int) -> int:
    return (column << 32) + (run << 31) + cut


@inlined
def unpack_rule(rule: int) -> tuple[int, int, int]:
    """A listed cut's column, its run, and its code or its position in the order of levels."""
    return rule >> 32, rule >> 31 & 1, rule & 0x7FFFFFFF


@helper(noinline=True)
def list_cuts(grower: Grower, scan: NodeScan, columns: np.ndarray, max_cuts: int) -> tuple[int, float]:
    """List the cuts of these columns. Return their number, and the total weight of the usable columns.

    A run of more than `max_cuts` is represented by evenly spaced cuts from a random start, each with the
    prior of its neighbours too. Their sum is then an unbiased estimate of the run's.
    """
    features, work, n_listed, usable = grower.features, grower.work, integer(0), 0.0
    may_split = work.node_cells[scan.slot, 0] >= 2 * grower.prior.min_leaf
    for position in range(len(columns)):
        column = integer(columns[position])
        if features.is_category[column]:
            n_levels = order_levels(grower, scan, column)
            n_rules = n_levels - (n_levels > 0)
        else:
            n_levels, has_blank = 0, work.ranges[column, 2] > 0
            n_rules = count_cuts(work.ranges[column, 0], work.ranges[column, 1], has_blank)
        if n_rules == 0:
            continue
        usable += grower.prior.column_weight[column]
        prior = grower.prior.column_weight[column] / n_rules
        if may_split and n_levels:
            n_listed = _list_levels(grower, scan, column, n_levels, prior, n_listed)
        elif may_split:
            for run in range(1 + work.ranges[column, 2]):
                low, high = work.ranges[column, 0] - run, work.ranges[column, 1]
                step = np.maximum((high - low + max_cuts - 1) // max_cuts, 1)
                cuts = low + (scan.seed * step >> 32), high, step
                n_listed = _list_run(grower, scan, column, run, cuts, prior * step, n_listed)
    return n_listed, usable


@helper(optsize=True)
def find_leading_columns(work: Workspace, n_cuts: int, least_power: float) -> int:
    """Fill `leading_columns` with those of the cuts whose power is above this, and return their number."""
    n_found = 0
    for at in range(0, n_cuts, REGISTER):
        lanes = lanes_less(least_power, load(work.cut_scores[POWER], at, REGISTER))
        while lanes:
            column = unpack_rule(work.cut_rules[at + lowest_bit(lanes)])[0]
            if n_found == 0 or work.leading_columns[n_found - 1] != column:
                work.leading_columns[n_found], n_found = column, n_found + 1
            lanes &= lanes - 1
    return n_found


@inlined
def _list_run(
    grower: Grower, scan: NodeScan, column: int, run: int, cuts: tuple, prior: float, first: int
) -> int:
    """List a range of an ordered column's cuts from the place `first` on, and return where they end."""
    work, width, (cut, high, step) = grower.work, grower.work.sums.width, cuts
    cells, listed, at = work.sums.cells[scan.slot, work.sums.start[column] :], work.cut_cells, first
    # The cumulative cells include the blanks', which the first run sends right. The last node cell is 0.
    moved, rule = work.node_cells[-1] if run else cells, _pack_rule(column, run, integer(0))
    if width == 2:
        pair = load_pair(moved, 0)
        while cut < high:
            store_pair(listed, 2 * at, load_pair(cells, 2 * cut) - pair)
            work.cut_rules[np.uint64(at)], at, cut = rule + cut, at + 1, cut + step
    elif width == 4:
        cell = load(moved, 0, 4)
        while cut < high:
            store(listed, 4 * at, load(cells, 4 * cut, 4) - cell)
            work.cut_rules[np.uint64(at)], at, cut = rule + cut, at + 1, cut + step
    else:
        while cut < high:
            for place in range(0, width, LANES):
                store(listed, width * at + place, load(cells, width * cut + place) - load(moved, place))
            work.cut_rules[np.uint64(at)], at, cut = rule + cut, at + 1, cut + step
    _set_priors(work, first, at, prior)
    if len(grower.prior.directions) and grower.prior.directions[column]:
        is_rising = (grower.prior.directions[column] > 0) == (grower.model.kind == NORMAL)
        _skip_reversed(work, scan.slot, first, at, is_rising)
    return at


@inlined
def _set_priors(work: Workspace, first: int, end: int, prior: float) -> None:
    for at in range(first, end, REGISTER):
        store(work.cut_scores[POWER], at, splat(np.float32(0), REGISTER))
        store(work.cut_scores[FACTOR], at, splat(np.float32(prior), REGISTER))


@helper(optsize=True, noinline=True)
def _skip_reversed(work: Workspace, slot: int, first: int, end: int, is_rising: bool) -> None:
    """Give weight 0 to the cuts that go against a constraint. Pooling would undo them in every tree."""
    weight, total = cell_statistics(work.sums, work.node_cells[slot], 0)
    for at in range(first, end):
        left_weight, left_total = cell_statistics(work.sums, work.cut_cells[at * work.sums.width :], 0)
        if (left_total * weight > total * left_weight) == is_rising:
            work.cut_scores[POWER, at], work.cut_scores[FACTOR, at] = NEVER, 0.0


@inlined
def _list_levels(grower: Grower, scan: NodeScan, column: int, n_levels: int, prior: float, first: int) -> int:
    """List the cuts of a category that `order_levels` has just shuffled, and return where they end."""
    work, width, node = grower.work, grower.work.sums.width, grower.work.node_cells[scan.slot]
    cells = work.sums.cells[scan.slot, work.sums.start[column] :]
    is_sorted_too = not work.is_exact and n_levels >= _MIN_LEVELS_SORTED
    if is_sorted_too:
        output = _sorted_output(work, scan, column)
        is_sorted_too = sorting_may_pay(work, grower.model, cells, node, output, n_levels)
    for run in range(1 + is_sorted_too):
        levels, end = work.levels[run, :n_levels], first + n_levels - 1
        if run == SORTED:
            order_levels_by_effect(grower, scan, column, n_levels)
        sum_levels(cells, levels[:-1], width, work.cut_cells[first * width :])
        for at in range(first, end):
            work.cut_rules[at] = _pack_rule(column, run, at - first)
        _set_priors(work, first, end, prior)
        if run == SORTED:
            discount_sorted_cuts(cells, levels, width, work.cut_scores[POWER, first:])
        first = end
    return first


@inlined
def _sorted_output(work: Workspace, scan: NodeScan, column: int) -> int:
    """The output by whose effects this scan sorts a category's levels."""
    return hash32(scan.seed + column) % work.sums.n_outputs if work.sums.n_outputs > 1 else 0


@helper(optsize=True)
def order_levels_by_effect(grower: Grower, scan: NodeScan, column: int, n_levels: int) -> None:
    """Write the SORTED order of the category that `order_levels` has just shuffled."""
    work = grower.work
    cells, output = work.sums.cells[scan.slot, work.sums.start[column] :], _sorted_output(work, scan, column)
    sort_levels(work, grower.model, cells, work.node_cells[scan.slot], output, work.levels[SORTED, :n_levels])


@helper(optsize=True)
def order_levels(grower: Grower, scan: NodeScan, column: int) -> int:
    """Write this scan's RANDOM order of a category's open levels, and return their number."""
    forest, levels, spare = grower.forest, grower.work.levels[RANDOM], grower.work.levels[SORTED]
    node = scan.node if grower.work.ranges[column, 3] else 0  # Otherwise all the root's levels are open.
    n_levels = open_levels(grower.features, forest, scan.tree, node, column, levels)
    shuffle(levels[:n_levels], scan.seed + column)
    if scan.replay and forest.nodes[scan.tree, scan.node]["column"] == column:
        n_left = 0
        for position in range(n_levels):
            levels[n_left] = spare[position - n_left] = code = levels[position]
            n_left += in_subset(forest.subset[scan.tree, scan.node], integer(code))
        for position in range(n_left, n_levels):
            levels[position] = spare[position - n_left]
    return n_levels

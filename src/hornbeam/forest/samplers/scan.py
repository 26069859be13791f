"""Weighing all the rules of a node, and drawing one, under the prior in `prior`."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.working import NORMAL
from hornbeam.forest.samplers.gains import (
    FACTOR,
    NEVER,
    POWER,
    gamma_constant,
    pick_weighted,
    score_gamma_cuts,
    score_normal_cuts,
    weigh,
)
from hornbeam.forest.samplers.histograms import Histograms, Workspace, cell_statistics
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
from hornbeam.forest.samplers.prior import TreePrior, count_cuts, open_levels, open_ranges
from hornbeam.forest.samplers.thread_group import barrier, buffer_parity, share_columns
from hornbeam.forest.samplers.trees import SUBSET, Features, Forest, add_to_subset, in_subset, integer
from hornbeam.jit import bundle, helper, inlined
from hornbeam.jit.simd import REGISTER, add_at, load_pair

_PRIOR = 2  # the row of `own_scores` with the weights of usable columns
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
    seed: int  # below 2^32: it fixes each category's order
    replay: bool  # The node is split already, and the order of its category must allow that split.


@helper(optsize=True)
def score_node(grower: Grower, scan: NodeScan, columns: np.ndarray) -> float:
    """The log of the sum of prior(rule) exp(gain) over the rules of these columns.

    It is -inf if every rule leaves too few rows, and NaN if no column is usable.
    """
    work, length = grower.work, _whole_lanes(len(columns))
    first, last = share_columns(work.group, len(columns))
    open_ranges(grower.features, grower.forest, scan.tree, scan.node, columns, work.ranges)
    _score_columns(grower, scan, columns, first, last)
    scores = work.shared_scores[buffer_parity(work.group)]
    for position in range(first, length if last == len(columns) else last):
        for row in range(len(scores)):
            nothing = NEVER if row == POWER else 0.0
            scores[row, position] = work.own_scores[row, position] if position < last else nothing
    barrier(work.group)
    peak, total = weigh(scores[POWER], scores[FACTOR], length, work.column_weights)
    usable = 0.0
    for position in range(len(columns)):
        usable += scores[_PRIOR, position]
    if total == 0:
        return -np.inf if usable > 0 else np.nan
    log_sum = peak + math.log(total / usable)
    if grower.model.kind == NORMAL:
        return log_sum
    return log_sum + gamma_constant(work.sums, grower.model, work.node_cells[scan.slot])


@helper(optsize=True)
def draw_rule(grower: Grower, scan: NodeScan, columns: np.ndarray, rng: np.random.Generator) -> None:
    """Draw a rule for the node that `score_node` has just weighed, in proportion to prior(rule) exp(gain)."""
    features, forest, work = grower.features, grower.forest, grower.work
    total = 0.0
    for position in range(len(columns)):
        total += work.column_weights[position]
    position = pick_weighted(work.column_weights, len(columns), total * rng.random())
    column = integer(columns[position])
    n_rules, length, total = _score_columns(grower, scan, columns, position, position + 1)
    index = pick_weighted(work.cut_scores[FACTOR], length, total * rng.random())
    rule, width = forest.nodes[scan.tree, scan.node], work.sums.width
    cells, rule["column"] = work.sums.cells[scan.slot, work.sums.start[column] :], column
    if features.is_category[column]:
        rule["cut"], n_left, words = SUBSET, 0, forest.subset[scan.tree, scan.node]
        for word in range(len(words)):
            words[word] = 0
        for code in work.levels[index // _whole_lanes(n_rules), : index % _whole_lanes(n_rules) + 1]:
            add_to_subset(words, integer(code))
            n_left += cells[code * width]
    else:
        low, high, blank = _open_range(work, column)
        first_blank_left = _whole_lanes(high - low)
        rule["blank_left"] = blank and index >= first_blank_left
        rule["cut"] = low - 1 + index - first_blank_left if rule["blank_left"] else low + index
        n_left = cells[integer(rule["cut"]) * width]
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


@inlined
def _open_range(work: Workspace, column: int) -> tuple[int, int, bool]:
    return work.ranges[column, 0], work.ranges[column, 1], work.ranges[column, 2] > 0


@inlined
def _whole_lanes(length: int) -> int:
    """Round a length up to whole registers."""
    return (length + REGISTER - 1) & -REGISTER


@helper(noinline=True)
def _score_columns(
    grower: Grower, scan: NodeScan, columns: np.ndarray, first: int, last: int
) -> tuple[int, int, float]:
    """Fill these positions of `own_scores`. The last column's weights stay in `cut_scores[FACTOR]`.

    The result is that column's number of rules, and the length and the sum of its weights.
    """
    scores, n_rules, length, total = grower.work.own_scores, 0, 0, 0.0
    for position in range(first, last):
        n_rules, length, peak, total = _score_column(grower, scan, integer(columns[position]))
        weight = grower.prior.column_weight[columns[position]] if n_rules else 0.0
        scores[POWER, position] = peak
        scores[FACTOR, position] = weight * total / n_rules if n_rules else 0.0
        scores[_PRIOR, position] = weight
    return n_rules, length, total


@inlined
def _score_column(grower: Grower, scan: NodeScan, column: int) -> tuple[int, int, float, float]:
    """Score one column. Return its number of rules, the length of their weights, and `weigh` of those.

    There may be two runs of cuts, the second from the next whole lane: for an ordered column, blanks sent
    right and then left; for a category, its random order and then its sorted one.
    """
    features, work, min_leaf = grower.features, grower.work, grower.prior.min_leaf
    sums, node, nothing = work.sums, work.node_cells[scan.slot], work.node_cells[-1]
    cells, is_category = sums.cells[scan.slot, sums.start[column] :], features.is_category[column]
    output = hash32(scan.seed + column) % sums.n_outputs if is_category and sums.n_outputs > 1 else 0
    if is_category:
        n_levels = _shuffle_levels(grower, scan, column)
        low, n_rules, n_cuts = 0, n_levels - (n_levels > 0), n_levels - 1
        has_second = work.sorts_levels and n_levels >= _MIN_LEVELS_SORTED
        has_second = has_second and sorting_may_pay(work, grower.model, cells, node, output, n_levels)
    else:
        low, high, has_second = _open_range(work, column)
        n_levels, n_rules, n_cuts = 0, count_cuts(low, high, has_second), high - low
    if n_rules == 0 or node[0] < 2 * min_leaf:
        return n_rules, 0, NEVER, 0.0
    length = integer(0)
    for run in range(2 if has_second else 1):
        levels = work.levels[run, :n_levels]
        if is_category:
            if run == SORTED:
                sort_levels(work, grower.model, cells, node, output, levels)
            sum_levels(cells, levels, sums.width, work.level_cells)
            left, moved = work.level_cells, nothing
        else:
            left, moved = cells[(low - run) * sums.width :], cells if has_second and run == 0 else nothing
            n_cuts += run
        out = work.cut_scores[POWER, length:], work.cut_scores[FACTOR, length:]
        if grower.model.kind == NORMAL:
            score_normal_cuts(sums, grower.model, min_leaf, left, n_cuts, (node, moved), out)
        else:
            score_gamma_cuts(sums, grower.model, min_leaf, left, n_cuts, (node, moved), out)
        if is_category and run == SORTED:
            discount_sorted_cuts(cells, levels, sums.width, out[POWER])
        if len(grower.prior.directions) and grower.prior.directions[column] and not is_category:
            is_rising = (grower.prior.directions[column] > 0) == (grower.model.kind == NORMAL)
            _skip_reversed(sums, left, (integer(run), integer(n_cuts)), (node, moved), is_rising, out)
        length += _whole_lanes(n_cuts)
    peak, total = weigh(work.cut_scores[POWER], work.cut_scores[FACTOR], length, work.cut_scores[FACTOR])
    return n_rules, length, np.float64(peak), np.float64(total)


@helper(optsize=True, noinline=True)
def _skip_reversed(
    sums: Histograms, left: np.ndarray, cuts: tuple, cells: tuple, is_rising: bool, out: tuple
) -> None:
    """Give weight 0 to the cuts that go against a constraint. Pooling would undo them in every tree."""
    node, moved = cells
    weight, total = cell_statistics(sums, node, 0)
    moved_weight, moved_total = cell_statistics(sums, moved, 0)
    for cut in range(cuts[0], cuts[1]):
        left_weight, left_total = cell_statistics(sums, left[cut * sums.width :], 0)
        if ((left_total - moved_total) * weight > total * (left_weight - moved_weight)) == is_rising:
            out[POWER][cut], out[FACTOR][cut] = NEVER, 0.0


@helper(optsize=True)
def _shuffle_levels(grower: Grower, scan: NodeScan, column: int) -> int:
    """Put a category's open levels in this scan's order, and return their number."""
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

"""The informed proposal: weigh every rule of a few columns at one node, and draw one of them or none.

A node that is split already brings its own column, and the others are independent draws from the prior.
Given those columns, choosing in proportion to prior times likelihood is a Gibbs step, as in multiple-try
Metropolis. The weights assume that both children could split again; the caller corrects for that.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.forest.mcmc.labels import Span, inner, int64, list_rows
from hornbeam.forest.mcmc.passes import Rows, sum_absolute
from hornbeam.forest.mcmc.rules import Rules, draw_column
from hornbeam.forest.sampling.histograms import TOTAL, Histograms, build_histogram, unit_for
from hornbeam.forest.sampling.lanes import inlined
from hornbeam.forest.sampling.leaves import NORMAL
from hornbeam.forest.sampling.scan import Grower, Visit, draw_rule, score_node

_ROUNDING_MARGIN = 1.001


class Scanner(NamedTuple):
    grower: Grower  # Its prior's column weights are room to count how often each column was drawn.
    columns: np.ndarray  # int32 (columns tried,)


@inlined
def draw_informed_rule(
    scanner: Scanner,
    rules: Rules,
    rows: Rows,
    tree: int,
    span: Span,
    labels: np.ndarray,
    rng: np.random.Generator,
) -> bool:
    """Whether the node, which must be able to, is to split. If so it is given its rule."""
    features, forest, prior, _, work = grower = scanner.grower
    columns = scanner.columns[: _draw_columns(scanner, rules, tree, span, rng)]
    listed = work.spare[: list_rows(labels, span, work.spare)]
    _load_totals(work.sums, rows, listed)
    build_histogram(features, work, listed, columns, int64(0))
    visit = Visit(tree, span.node, int64(0), int64(rng.random() * 2**32), span.n_leaves > 1)
    depth = int64(forest.nodes[tree, span.node]["depth"])
    chance, childrens_chance = prior.split_probability[depth], prior.split_probability[depth + 1]
    log_odds = math.log(chance * (1 - childrens_chance) ** 2 / (1 - chance)) + score_node(
        grower, visit, columns
    )
    if rng.logistic() >= log_odds:
        return False
    draw_rule(grower, visit, columns, rng)
    return True


@inlined
def _draw_columns(scanner: Scanner, rules: Rules, tree: int, span: Span, rng: np.random.Generator) -> int:
    """Write the distinct columns to try, in order, and return their number."""
    forest, times, columns = scanner.grower.forest, scanner.grower.prior.column_weight, scanner.columns
    n_distinct = 0
    for attempt in range(len(columns)):
        if attempt == 0 and span.n_leaves > 1:
            column = int64(forest.nodes[tree, span.node]["column"])
        else:
            column = draw_column(rules, forest, tree, span.node, rng)
        place = 0
        while place < n_distinct and columns[place] < column:
            place += 1
        if place == n_distinct or columns[place] != column:
            for later in range(n_distinct, place, -1):
                columns[later] = columns[later - 1]
            columns[place], times[column] = column, 0.0
            n_distinct += 1
        times[column] += 1.0
    return n_distinct


@inner
def _load_totals(sums: Histograms, rows: Rows, listed: np.ndarray) -> None:
    """Round the listed rows' totals into their cells, in a unit that lets their sum fit."""
    cells, width, one = sums.row_cells, np.uint64(sums.width), np.uint64(1)
    residual, weight, state = rows.residual, rows.weight, rows.targets.state
    sums.unit[TOTAL] = unit_for(_ROUNDING_MARGIN * sum_absolute(rows, listed), len(state))
    scale = 1 / sums.unit[TOTAL]
    if rows.kind != NORMAL:
        for position in range(len(listed)):
            totals, rates = cells[listed[position] * width + one :], state[listed[position]]
            for output in range(sums.n_outputs):
                totals[output] = np.rint(rates[output] * scale)
    else:
        for position in range(len(listed)):
            row = listed[position]
            total = rows.first_total[row] + weight[row] * residual[row] if len(weight) else residual[row]
            cells[row * width + one] = np.rint(total * scale)

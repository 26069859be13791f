"""The informed proposal: weigh every rule of a few columns at one node, and draw one of them or none.

A node that is split already brings its own column, and the others are independent draws from the prior.
Given those columns, choosing in proportion to prior times likelihood is a Gibbs step, as in multiple-try
Metropolis. The weights assume that both children could split again; the caller corrects for that.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from hornbeam.forest.families.working import NORMAL
from hornbeam.forest.samplers.cuts import Grower, NodeScan
from hornbeam.forest.samplers.histograms import TOTAL, Histograms, build_histogram, unit_for
from hornbeam.forest.samplers.leaves import LeafModel
from hornbeam.forest.samplers.metropolis.leaf_indices import Span, list_rows
from hornbeam.forest.samplers.metropolis.leaf_statistics import WorkingRows, row_total, sum_absolute
from hornbeam.forest.samplers.metropolis.rule_prior import RulePrior, draw_column
from hornbeam.forest.samplers.scan import draw_rule, score_node
from hornbeam.forest.samplers.trees import integer
from hornbeam.jit import Out1, bundle, helper, inlined

_COLUMNS_TRIED = 2
_ROUNDING_MARGIN = 1.001


@bundle
class InformedWorkspace(NamedTuple):
    grower: Grower  # Its prior's column weights are scratch, to count how often each column was drawn.
    columns: Out1[np.int32]  # (columns tried,)

    @classmethod
    def of(cls, grower: Grower) -> Self:
        prior = grower.prior._replace(column_weight=np.empty_like(grower.prior.column_weight))
        return cls(grower._replace(prior=prior), np.empty(_COLUMNS_TRIED, np.int32))

    def with_model(self, model: LeafModel) -> Self:
        return self._replace(grower=self.grower._replace(model=model))


@inlined
def draw_informed_rule(
    informed: InformedWorkspace,
    rules: RulePrior,
    rows: WorkingRows,
    tree: int,
    span: Span,
    indices: np.ndarray,
    rng: np.random.Generator,
) -> bool:
    """Draw whether a node that can split does so. If it does, give it its rule."""
    features, forest, prior, _, work = grower = informed.grower
    columns = informed.columns[: _draw_columns(informed, rules, tree, span, rng)]
    listed = work.spare[: list_rows(indices, span, work.spare)]
    _load_totals(work.sums, rows, listed)
    build_histogram(features, work, listed, columns, integer(0))
    scan = NodeScan(tree, span.node, integer(0), integer(rng.random() * 2**32), span.n_leaves > 1)
    depth = integer(forest.nodes[tree, span.node]["depth"])
    chance, childrens_chance = prior.split_probability[depth], prior.split_probability[depth + 1]
    log_prior_odds = math.log(chance * (1 - childrens_chance) ** 2 / (1 - chance))
    log_gain, cuts = score_node(grower, scan, columns)
    if rng.logistic() >= log_prior_odds + log_gain:
        return False
    draw_rule(grower, scan, cuts, rng)
    return True


@inlined
def _draw_columns(
    informed: InformedWorkspace, rules: RulePrior, tree: int, span: Span, rng: np.random.Generator
) -> int:
    """Write the distinct columns to try, in order, and return their number."""
    forest, times, columns = informed.grower.forest, informed.grower.prior.column_weight, informed.columns
    n_distinct = 0
    for attempt in range(len(columns)):
        if attempt == 0 and span.n_leaves > 1:
            column = integer(forest.nodes[tree, span.node]["column"])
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


@helper(noinline=True)
def _load_totals(sums: Histograms, rows: WorkingRows, listed: np.ndarray) -> None:
    """Round the listed rows' totals into their cells, in a unit that lets their sum fit."""
    cells, width, one = sums.row_cells, np.uint64(sums.width), np.uint64(1)
    state = rows.response.state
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
            cells[row * width + one] = np.rint(row_total(rows, row) * scale)

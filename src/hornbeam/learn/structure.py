"""Arcs from rows that may have blanks: structural EM (Friedman 1998), with the blanks drawn."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from hornbeam.inference.blank import BLANK
from hornbeam.learn.em import TablePrior, fit_tables
from hornbeam.learn.scores import CountingColumns, information
from hornbeam.learn.search import ArcConstraints, ParentSet, Penalty, search_arcs

_N_ROUNDS = 2  # of drawing the blanks and searching again
_SIGNIFICANCE_LEVEL = 0.05


def learn_arcs(
    rows: np.ndarray,
    weights: np.ndarray,
    sizes: Sequence[int],
    constraints: ArcConstraints,
    rng: np.random.Generator,
) -> list[ParentSet]:
    """Each variable's parents.

    With blanks, the first search scores a family on the rows in which all of it is observed. Each later one
    is on rows whose blanks are drawn from the last graph. That first score denies arcs to a column of many
    blanks, and scaled up to all the rows it may allow too many, so both starts are tried. The graph with the
    best score on the real rows wins.
    """
    if not np.any(rows == BLANK):
        return search_arcs(rows, weights, sizes, constraints, rng)
    scored, penalty = [], Penalty(sizes, constraints.targets, weights, constraints.unrelated)
    for scales_up in False, True:
        parents = search_arcs(rows, weights, sizes, constraints, rng, scales_up=scales_up)
        for round_number in range(_N_ROUNDS + 1):
            fitted = fit_tables(sizes, parents, [TablePrior()] * len(sizes), rows, weights, rng)
            scored.append((fitted.log_likelihood - penalty.of_graph(parents), parents))
            if round_number < _N_ROUNDS:
                filled = fitted.inference.filled(fitted.tables, rng)
                parents = search_arcs(filled, weights, sizes, constraints, rng)
    _, best = max(scored)
    return best


def with_target_penalties(
    constraints: ArcConstraints,
    rows: np.ndarray,
    weights: np.ndarray,
    sizes: Sequence[int],
    targets: Sequence[int],
) -> ArcConstraints:
    """Lower the penalty between targets and the columns that depend on them more than chance would.

    Between any others, the lower penalty would only give arcs that mean nothing.
    """
    others = np.array([v for v, size in enumerate(sizes) if v not in targets and size > 1], np.int64)
    if not (targets and len(others)):
        return constraints
    columns = CountingColumns.of(rows, weights, np.array(sizes, np.int64))

    def dependent_columns(target: int) -> np.ndarray:
        gains = information(columns, target, np.empty(0, np.int64), others)[:-1].clip(min=0)
        return _are_significant(chdtrc(max(sizes[target] - 1, 1) * (columns.sizes[others] - 1), 2 * gains))

    is_dependent = np.array(list(map(dependent_columns, targets)))
    return constraints._replace(
        targets=np.compress(is_dependent.any(axis=1), targets).tolist(),
        unrelated=others[~is_dependent.any(axis=0)].tolist(),
    )


def _are_significant(p_values: np.ndarray) -> np.ndarray:
    """Those that stand out alone (Bonferroni's bound), and the rest if they do together (Fisher's method).

    Each of the two tests has half the level.
    """
    stands_out = p_values < _SIGNIFICANCE_LEVEL / 2 / len(p_values)
    rest = p_values[~stands_out]
    return stands_out | (chdtrc(2 * len(rest), -2 * np.log(rest).sum()) < _SIGNIFICANCE_LEVEL / 2)

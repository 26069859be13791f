"""Arcs from rows that may have blanks: structural EM (Friedman 1998), with the blanks drawn."""

from collections.abc import Sequence

import numpy as np

from hornbeam.inference.blank import BLANK
from hornbeam.learn.em import TablePrior, fit_tables
from hornbeam.learn.search import ArcConstraints, ParentSet, bic_penalty, n_parameters, search_arcs

_N_ROUNDS = 3  # of drawing the blanks and searching again


def learn_arcs(
    rows: np.ndarray,
    weights: np.ndarray,
    sizes: Sequence[int],
    constraints: ArcConstraints,
    rng: np.random.Generator,
) -> list[ParentSet]:
    """Each variable's parents.

    The first search scores a family on the rows in which all of it is observed. Each later search is on rows
    whose blanks are drawn from the last graph. The graph with the best BIC on the real rows wins.
    """
    parents = search_arcs(rows, weights, sizes, constraints, rng)
    if not np.any(rows == BLANK):
        return parents
    scored = []
    for round_number in range(_N_ROUNDS + 1):
        fitted = fit_tables(sizes, parents, [TablePrior()] * len(sizes), rows, weights, rng)
        size = sum(n_parameters(variable, its_parents, sizes) for variable, its_parents in enumerate(parents))
        scored.append((fitted.log_likelihood - bic_penalty(weights) * size, parents))
        if round_number < _N_ROUNDS:
            parents = search_arcs(
                fitted.inference.filled(fitted.tables, rng), weights, sizes, constraints, rng
            )
    _, best = max(scored)
    return best

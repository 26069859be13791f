"""Arcs from rows that may have blanks: structural EM (Friedman 1998), with the blanks drawn."""

from collections.abc import Sequence

import numpy as np

from hornbeam.learn.em import Family, fit_tables
from hornbeam.learn.expectation import BLANK
from hornbeam.learn.search import Limits, Members, bic_penalty, n_parameters, search_arcs

_ROUNDS = 3


def learn_arcs(
    rows: np.ndarray, weights: np.ndarray, sizes: Sequence[int], limits: Limits, rng: np.random.Generator
) -> list[Members]:
    """The first search scores a family on the rows that have it whole. BIC on the real rows picks a round."""
    parents = search_arcs(rows, weights, sizes, limits, rng)
    if not np.any(rows == BLANK):
        return parents
    found = []
    for is_last in [False] * _ROUNDS + [True]:
        fit = fit_tables(sizes, parents, [Family()] * len(sizes), rows, weights, rng)
        size = sum(n_parameters(variable, own, sizes) for variable, own in enumerate(parents))
        found.append((fit.log_likelihood - bic_penalty(weights) * size, parents))
        if not is_last:
            parents = search_arcs(fit.inference.filled(fit.tables, rng), weights, sizes, limits, rng)
    return max(found)[1]

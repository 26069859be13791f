"""Interweaving (ASIS; Yu and Meng 2011): a move that stretches a term and its prior's scale together.

A variance drawn given many small values stays near them, and they stay near it. So by Gibbs steps alone, a
term for which the data have no use fades only very slowly.
"""

import math
from collections.abc import Callable

import numpy as np

from hornbeam.forest.families.slice_sampling import slice_sample
from hornbeam.forest.families.working import WorkingResponse, weighted

_WIDTH = 3.0  # in the log of the factor


class Interweaver:
    """Keeps track of what one term adds to each row, under a normal response, so as to stretch it."""

    def __init__(self, n_rows: int) -> None:
        self._fitted = np.zeros(n_rows)

    def before_update(self, response: WorkingResponse) -> None:
        self._fitted += response.state[:, 0]

    def draw_factor(
        self,
        response: WorkingResponse,
        noise: float,
        log_prior: Callable[[float], float],
        rng: np.random.Generator,
    ) -> float:
        """Draw the factor after the term's update, and update the residuals. `log_prior` is of its log."""
        residual, fitted = response.state[:, 0], self._fitted
        fitted -= residual
        scaled = weighted(fitted, response.weight)
        slope, curvature = (float(np.einsum("i,i", scaled, each)) / noise for each in (residual, fitted))

        def log_density(log_factor: float) -> float:
            change = math.expm1(log_factor)
            return change * (slope - change * curvature / 2) + log_prior(log_factor)

        factor = math.exp(slice_sample(log_density, 0.0, _WIDTH, rng))
        residual -= (factor - 1) * fitted
        fitted *= factor
        return factor

"""Counts: Poisson with a log link, and a mean in proportion to each row's exposure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.forest.families.base import MEAN, Likelihood, NumericFamily, Predictor, PredictorDraws, Target
from hornbeam.forest.families.working import GAMMA, WorkingResponse, weighted

_MAX_COUNT = 2.0**53  # Past it, a float cannot tell neighbouring counts apart.


@dataclass(frozen=True)
class Count(NumericFamily):
    """y is Poisson with the mean exposure exp(f).

    A row's draws of that mean are taken as a gamma distribution, so a new count is negative binomial.
    """

    name = "count"
    takes_exposure = True

    def unsupported(self, y: Any) -> tuple[Any, str]:
        return (y < 0) | (y > _MAX_COUNT) | (y != np.floor(y)), "a whole number of at least 0"

    def likelihood(self, target: Target) -> "PoissonLikelihood":
        return PoissonLikelihood(target)

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        return weighted(np.exp(f.predictor_draws()[:, 0]), f.exposure[:, None])

    def quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        """The least count whose distribution function reaches each probability, by bisection."""
        mean, size = self._predictive(f)
        sd = np.sqrt(mean + mean**2 / size)
        # Cantelli's inequality brackets a quantile.
        low = np.maximum(np.floor(mean - sd * np.sqrt(1 / probabilities - 1)), 0)
        high = np.minimum(np.ceil(mean + sd * np.sqrt(probabilities / (1 - probabilities))), _MAX_COUNT)
        while np.any(low < high):
            middle = low + (high - low) // 2
            is_enough = _above(middle, mean, size) <= 1 - probabilities
            low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
        return high

    def exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        counts = np.floor(np.clip(thresholds, 0, _MAX_COUNT))[:, None]
        return np.where(thresholds < 0, 1.0, _above(counts, *self._predictive(f))[:, 0])

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        return {"noise": "Poisson counts"}

    def _predictive(self, f: PredictorDraws) -> tuple[np.ndarray, np.ndarray]:
        """The negative binomial's mean and size, each (rows, 1)."""
        draws = self.mean_draws(f)
        mean = draws.mean(axis=1, keepdims=True)
        return mean, 1 / np.maximum(np.var(draws / mean, axis=1, keepdims=True), 1e-9 / np.maximum(mean, 1))


def _above(count: np.ndarray, mean: np.ndarray, size: np.ndarray) -> np.ndarray:
    from scipy.special import betainc

    return betainc(count + 1, size, mean / (mean + size))


class PoissonLikelihood(Likelihood):
    """It needs no latent variable: a count is its row's weight, and the expected count its rate."""

    def __init__(self, target: Target) -> None:
        counts = weighted(target.y, target.weight)
        exposure = weighted(weighted(np.ones(len(counts)), target.exposure), target.weight)
        rate = (counts.sum() + 0.5) / exposure.sum()  # The half keeps a target of zeros finite.
        # The variance of the log of a lognormal rate that would spread the counts as much.
        expected = weighted(np.full(len(counts), rate), target.exposure)
        spread = target.average((target.y - expected) ** 2) / target.average(expected**2)
        self.predictors = {MEAN: Predictor(GAMMA, variance=min(max(math.log1p(spread), 0.01), 4.0))}
        self.offset = np.log([rate])
        self._response = WorkingResponse((rate * exposure)[:, None].copy(), counts.copy())

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        return self._response, 1.0

"""Numbers with normal noise, whose variance may have a predictor of its own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.checks import real_number, switch
from hornbeam.display import counted, format_number
from hornbeam.forest.families.base import MEAN, Likelihood, NumericFamily, Predictor, PredictorDraws, Target
from hornbeam.forest.families.normal_mixture import mixture_quantiles
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.working import GAMMA, NORMAL, WorkingResponse, weighted

VARIANCE = "variance"

_MIN_NOISE = 1e-12


@dataclass(frozen=True)
class Normal(NumericFamily):
    """y, or with `log` its logarithm, is normal with mean f and variance sigma^2 exp(`VARIANCE`)."""

    name = "normal"
    parameters = ("sigma",)
    predictors = (MEAN, VARIANCE)

    log: bool = False
    stretch: float = 1.0  # The calibration: a new outcome's distance from the mean of f is multiplied by it.

    def __post_init__(self) -> None:
        switch("log_target", self.log)
        real_number("stretch", self.stretch, low=0, closed="low")

    def unsupported(self, y: Any) -> tuple[Any, str]:
        return (y <= 0, "positive") if self.log else super().unsupported(y)

    def likelihood(self, target: Target, *, variance_power: float | None = None) -> "NormalLikelihood":
        """With a `variance_power`, the noise varies by row: see `HeteroscedasticLikelihood`."""
        target = target._replace(y=np.log(target.y)) if self.log else target
        if variance_power is None:
            return NormalLikelihood(target)
        return HeteroscedasticLikelihood(target, variance_power)

    def mean(self, f: PredictorDraws) -> np.ndarray:
        return super().mean(f) if self.log else f.predictor_mean()[:, 0]

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        means = f.predictor_draws()[:, 0]
        return np.exp(means + noise_sds(f) ** 2 / 2) if self.log else means

    def quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        quantiles = mixture_quantiles(*self._mixture(f), probabilities)
        return np.exp(quantiles) if self.log else quantiles

    def exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        means, sds = self._mixture(f)
        with np.errstate(divide="ignore", invalid="ignore"):
            z = (means - (np.log(np.maximum(thresholds, 0)) if self.log else thresholds)[:, None]) / sds
        return np.where(np.isnan(z), 0, ndtr(z)).mean(axis=1)  # NaN: no noise, and exactly at the threshold

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        if VARIANCE in n_trees:
            noise = f"varies by row, from {counted(n_trees[VARIANCE], 'tree')}"
        else:
            noise = f"standard deviation {format_number(parameters['sigma'].mean())}"
        return {"noise": noise + ", on the log scale" * self.log}

    def _mixture(self, f: PredictorDraws) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's mean and standard deviation for the outcome, or its log, as calibrated."""
        means = f.predictor_draws()[:, 0]
        if self.stretch != 1:
            middle = means.mean(axis=1, keepdims=True)
            means -= middle
            means *= self.stretch
            means += middle
        return means, self.stretch * noise_sds(f)


def noise_sds(f: PredictorDraws) -> np.ndarray:
    """(rows, draws), or (1, draws) where the noise is the same everywhere."""
    sigma = f.parameters["sigma"]
    return sigma * np.exp(f.predictor_draws(VARIANCE)[:, 0] / 2) if f.has(VARIANCE) else sigma[None]


class NormalLikelihood(Likelihood):
    """Works on the standardised target. `noise` and `noise_prior` are of a variance on that scale."""

    def __init__(self, target: Target) -> None:
        standard, centre, self.scale = _standardise(target)
        self.predictors = {MEAN: Predictor(NORMAL, self.scale)}
        self.offset = np.array([centre])
        self.noise, self.noise_prior = 1.0, VariancePrior(degrees=3, scale=0.01)
        self.response = WorkingResponse(standard[:, None].copy(), target.weight)
        self._count = float(target.weight.sum()) if len(target.weight) else len(standard)

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        return self.response, self.noise

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        self._draw_noise(self.response.weight, rng)

    def parameters(self) -> dict[str, float]:
        return {"sigma": self.scale * math.sqrt(self.noise)}

    def _draw_noise(self, weight: np.ndarray, rng: np.random.Generator) -> None:
        residual = self.response.state[:, 0]
        # Not a dot product: BLAS would add in an order that depends on its number of threads.
        squares = float(np.einsum("i,i", weighted(residual, weight), residual))
        self.noise = max(self.noise_prior.draw(self._count, squares, rng), _MIN_NOISE)


class HeteroscedasticLikelihood(NormalLikelihood):
    """A row's noise has the variance `noise / precision`, and its precision is a product of gamma leaves.

    The terms of f weight rows by their precision to the `power`. Only 1 gives the posterior, and with 0 they
    are fitted as for constant noise.
    """

    def __init__(self, target: Target, power: float) -> None:
        super().__init__(target)
        self.predictors = {**self.predictors, VARIANCE: Predictor(GAMMA, scale=-1.0)}
        n_rows = len(target.y)
        self.precision, self._power = np.ones(n_rows), power
        self._of_precision = WorkingResponse(
            np.empty((n_rows, 1)), weighted(np.full(n_rows, 0.5), target.weight)
        )
        self._of_mean = self.response._replace(weight=np.empty(n_rows)) if power else self.response
        self._rate_before = np.empty(n_rows)

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        squares, repeats = (
            np.square(self.response.state[:, 0]) + _MIN_NOISE * self.noise,
            self.response.weight,
        )
        if predictor == VARIANCE:
            rate, half, _ = self._of_precision
            rate[:, 0] = self._rate_before[:] = half * squares * self.precision / self.noise
            return self._of_precision, 1.0
        weight, noise = self.precision, self.noise
        if self._power != 1:
            weight, squares = weight**self._power, weighted(squares, repeats)
            noise *= np.mean(squares * weight) / np.mean(squares * self.precision)
        if self._power:
            self._of_mean.weight[:] = weighted(weight, repeats)
        return self._of_mean, noise

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        if predictor == VARIANCE:
            self.precision *= self._of_precision.state[:, 0] / self._rate_before
        self._draw_noise(weighted(self.precision, self.response.weight), rng)


def _standardise(target: Target) -> tuple[np.ndarray, float, float]:
    """z, a centre and a scale with y = centre + scale z. A constant target has the scale 0."""
    y = target.y
    if y.min() == y.max():
        return np.zeros(len(y)), float(y[0]), 0.0
    size = float(np.abs(y).max())  # Dividing first keeps the squares of extreme targets representable.
    standard = y / size
    standard -= (centre := target.average(standard))
    standard /= (spread := math.sqrt(target.average(np.square(standard))))
    return standard, centre * size, spread * size

"""What counts and positive amounts share: a mean of exposure times exp(f), fitted by quasi-likelihood.

The Poisson likelihood, divided by a dispersion, assumes only that the variance grows with the mean. Its fit
matches the totals of every leaf whatever the outcome's distribution, which each family then calibrates.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from hornbeam.checks import real_number
from hornbeam.forest.families.base import Likelihood, NumericFamily, Scale
from hornbeam.forest.families.predictors import MEAN, Predictor, PredictorDraws
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import GAMMA, WorkingResponse, weighted
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.rounding import round_up

_MAX_TOTAL_WEIGHT = 1e7  # The gains of cuts are rounded by 2e-7 of it.
_LARGEST = 1e300


@dataclass(frozen=True)
class LogLinkFamily(NumericFamily):
    takes_exposure = True
    needs_calibration = True
    parameters = ("dispersion",)
    least_dispersion: ClassVar[float] = 0.0

    # Factors that were each learnt on other rows can multiply to a rate that no row ever came near.
    max_rate: float = _LARGEST

    def __post_init__(self) -> None:
        real_number("max_rate", self.max_rate, low=0)

    @property
    def scale(self) -> Scale:
        return "log"

    def likelihood(self, target: Target, *, dispersion: float | None = None) -> Likelihood:
        """A `dispersion` of 1 is the Poisson likelihood. By default it is estimated."""
        return QuasiPoissonLikelihood(target, self.least_dispersion, dispersion)

    def suited_to(self, target: Target) -> Self:
        """Cap the rate at the mean of the highest rates, rounded up so that it gives none of them away."""
        rates = target.y if target.exposure is None else target.y / target.exposure
        top = float(np.sort(rates)[-MIN_ROWS:].mean())
        return self if top == 0 else replace(self, max_rate=round_up(top, 2))

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        log_rates = f.predictor_draws()[:, 0].clip(-math.log(_LARGEST), math.log(self.max_rate))
        return np.exp(log_rates) if f.exposure is None else np.exp(log_rates) * f.exposure[:, None]


class QuasiPoissonLikelihood(Likelihood):
    """Gamma leaves fit it directly: an outcome over the dispersion is a weight, and its mean a rate."""

    def __init__(self, target: Target, least_dispersion: float, dispersion: float | None) -> None:
        exposure = weighted(np.ones(len(target.y)), target.exposure)
        self._unit = float(target.y.max()) or 1.0  # Dividing keeps extreme targets' squares representable.
        self._target = target = replace(target, y=target.y / self._unit)
        self._outcomes = weighted(target.y, target.weight)
        total = self._outcomes.sum() or 0.5  # The half keeps a target of zeros finite.
        rate = total / weighted(exposure, target.weight).sum()
        # The variance of the log of a lognormal rate that would spread the outcomes as much.
        spread = target.average((target.y - rate * exposure) ** 2) / target.average((rate * exposure) ** 2)
        variance = min(max(math.log1p(spread), 1e-4), 4.0)
        self.predictors = {MEAN: Predictor(GAMMA, variance=variance, is_rate=True)}
        self.offset = np.log([rate * self._unit])
        self._least = max(least_dispersion / self._unit, total / _MAX_TOTAL_WEIGHT)
        self._is_fixed, self._dispersion = dispersion is not None, (dispersion or 1.0) / self._unit
        rates = weighted(rate * exposure, target.weight) / self._dispersion
        self._response = WorkingResponse(rates[:, None].copy(), self._outcomes / self._dispersion)
        self._estimate_dispersion()

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        return self._response, 1.0

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        self._estimate_dispersion()

    def start_from_least_noise(self) -> None:
        self._use_dispersion(self._least)

    def parameters(self) -> dict[str, float]:
        return {"dispersion": self._dispersion * self._unit}

    def _estimate_dispersion(self) -> None:
        """Use a ratio of sums, which a row of tiny mean cannot sway as it does Pearson's mean of ratios."""
        if self._is_fixed:
            return
        rates, weight = self._response.state[:, 0], self._target.weight
        means = rates * self._dispersion
        squares = np.square(self._outcomes - means)
        self._use_dispersion(
            max(float((squares if weight is None else squares / weight).sum() / means.sum()), self._least)
        )

    def _use_dispersion(self, dispersion: float) -> None:
        rates = self._response.state[:, 0]
        np.divide(rates * self._dispersion, dispersion, out=rates)
        np.divide(self._outcomes, dispersion, out=self._response.weight)
        self._dispersion = dispersion

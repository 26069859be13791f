"""Numbers with normal noise, whose variance may have a predictor of its own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from hornbeam.checks import real_number, switch
from hornbeam.display import counted, format_number
from hornbeam.errors import InputError
from hornbeam.forest.families.base import (
    ENOUGH_ROWS,
    Calibration,
    FinalFit,
    Likelihood,
    NoiseOptions,
    NumericFamily,
    Scale,
)
from hornbeam.forest.families.normal_mixture import mixture_quantiles
from hornbeam.forest.families.predictors import MEAN, VARIANCE, Predictor, PredictorDraws, noise_sds
from hornbeam.forest.families.priors import ForestDefaults, VariancePrior, standard_variance
from hornbeam.forest.families.quantile_table import (
    check_table,
    evenly_spread,
    score_of,
    smoothed_quantiles,
    value_at,
)
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import GAMMA, NORMAL, WorkingResponse, weighted

# A variance needs many more rows than a mean, so its trees are small and their leaves large.
VARIANCE_FOREST = ForestDefaults(
    10, beta=2, max_depth=10, min_leaf=20, leaf_degrees=math.inf, forest_variance=1
)
_NOISE_PRIOR_SD = 0.25  # of the target's standard deviation, for a fit that sets only the prior's degrees
_MIN_NOISE = 1e-12
_LEAST_FACTOR = 0.7  # by which Monte Carlo error narrows an interval
_AUTOCORRELATION = 2.0  # The halves of one short chain are this much more alike than independent runs.
_ROWS_AT_A_BOUND = 5
_NEAR_AN_END = 0.97  # Ages and temperatures also lie between 0 and 100, but seldom stop just short of it.


@dataclass(frozen=True)
class Normal(NumericFamily):
    """y, or with `log` its logarithm, is normal with mean f and variance sigma^2 exp(`VARIANCE`).

    A new outcome follows the mixture of the draws' normals. Once calibrated, it keeps that mixture's mean and
    unit, and takes its shape from `errors`.
    """

    name = "normal"
    parameters = ("sigma",)
    predictors = (MEAN, VARIANCE)
    has_normal_noise = True

    log: bool = False
    stretch: float = 1.0  # of the mixture about its mean: how files of format 1 were calibrated
    errors: np.ndarray | None = None  # a quantile table, in the mixture's standard deviations
    spread: float = 1.0  # a factor on the distance of the expected outcome's draws from their mean
    low: float = -math.inf  # Outcomes and predictions stop at these bounds.
    high: float = math.inf

    def __post_init__(self) -> None:
        switch("log_target", self.log)
        real_number("stretch", self.stretch, low=0, closed="low")
        real_number("spread", self.spread, low=0)
        if self.errors is not None:
            check_table(self.errors)
        if not self.low <= self.high:
            raise InputError("The outcome's bounds are out of order.")

    @property
    def scale(self) -> Scale:
        return "log" if self.log else "identity"

    @property
    def mean_bounds(self) -> tuple[float, float]:
        return max(self.low, super().mean_bounds[0]), self.high

    @property
    def noise_moves_mean(self) -> bool:
        return self.log

    def unsupported(self, y: Any) -> tuple[Any, str]:
        return (y <= 0, "positive") if self.log else super().unsupported(y)

    def transformed(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y, 0)) if self.log else y

    def likelihood(self, target: Target) -> "NormalLikelihood":
        return NormalLikelihood(replace(target, y=self.transformed(target.y)))

    def model_parts(
        self, target: Target, noise: NoiseOptions
    ) -> tuple[Likelihood, dict[str, ForestDefaults]]:
        if noise.n_variance_trees == 0:
            likelihood, forests = self.likelihood(target), {}
        else:
            target = replace(target, y=self.transformed(target.y))
            likelihood = HeteroscedasticLikelihood(target, noise.weights_by_precision)
            forests = {VARIANCE: VARIANCE_FOREST._replace(n_trees=noise.n_variance_trees)}
        likelihood.predictors = {
            **likelihood.predictors,
            MEAN: likelihood.predictors[MEAN]._replace(is_rate=self.log),
        }
        if noise.prior_degrees is not None:
            variance = _NOISE_PRIOR_SD**2
            if noise.prior_sd is not None:
                variance = standard_variance("noise_scale", noise.prior_sd, likelihood.scale)
            likelihood.noise_prior = VariancePrior(noise.prior_degrees, variance)
        return likelihood, forests

    def bounded_by(self, target: Target) -> Self:
        y, weight = target.y, target.row_weights
        return replace(self, low=-_upper_bound(-y, weight) + 0.0, high=_upper_bound(y, weight))

    def calibration(self, draws: OutOfFoldDraws, final: FinalFit) -> Calibration:
        return Calibration(self.calibrated(draws, draws.target)._without_monte_carlo_error(draws, final))

    def calibrated(self, f: PredictorDraws, target: Target) -> Self:
        errors, unit = self.standardised_errors(f, target.y)
        if not np.all(unit > 0):
            return self
        # An outcome at a bound stands for any beyond it.
        spread, shares = math.sqrt(target.average(errors**2)) or 1.0, evenly_spread(len(errors))
        for side, bound in (1, self.low), (-1, self.high):
            beyond = (
                side
                * spread
                * scipy.special.ndtri_exp(np.log(shares) + scipy.special.log_ndtr(side * errors / spread))
            )
            errors = np.where(target.y == bound, beyond, errors)
        # The prediction stays the mean. A bias in these rows may not recur, so it counts as more spread.
        bias = target.average(errors)
        widening = math.hypot(1, bias / (math.sqrt(target.average((errors - bias) ** 2)) or 1.0))
        return replace(self, errors=smoothed_quantiles((errors - bias) * widening, target.row_weights))

    def standardised_errors(self, f: PredictorDraws, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's error in standard deviations of its mixture, and that deviation."""
        middle, unit = (column[:, 0] for column in mixture_moments(f))
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.transformed(y) - middle) / unit, unit

    def mean(self, f: PredictorDraws) -> np.ndarray:
        return super().mean(f) if self.log else f.predictor_mean()[:, 0].clip(self.low, self.high)

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        means = _stretched(f.predictor_draws()[:, 0], self.spread)
        return self._restored(means + noise_sds(f) ** 2 / 2 if self.log else means)

    def quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        if self.errors is None:
            return self._restored(mixture_quantiles(*self._mixture(f), probabilities))
        middle, unit = mixture_moments(f)
        return self._restored(middle + unit * value_at(self.errors, scipy.special.ndtri(probabilities)))

    def exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        means, sds = self._mixture(f) if self.errors is None else mixture_moments(f)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            z = (self.transformed(thresholds)[:, None] - means) / sds
            z = z if self.errors is None else score_of(self.errors, z)
        above = np.where(np.isnan(z), 0, scipy.special.ndtr(-z)).mean(
            axis=1
        )  # NaN: no noise, and exactly at the threshold
        return np.select([thresholds < self.low, thresholds < self.high], [1.0, above], 0.0)

    def outcome_draws(self, f: PredictorDraws, rng: np.random.Generator) -> np.ndarray:
        means, sds = self._mixture(f)
        outcomes = means + sds * rng.standard_normal(means.shape)
        if self.errors is not None:
            middle, unit = mixture_moments(f)
            outcomes = middle + unit * value_at(self.errors, (outcomes - middle) / unit)
        return self._restored(outcomes)

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        values, sds = self.transformed(y)[:, None], noise_sds(f)
        z = (values - f.predictor_draws()[:, 0]) / sds
        densities = -(z**2) / 2 - np.log(sds * math.sqrt(2 * math.pi))
        return densities - values if self.log else densities

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        if VARIANCE in n_trees:
            noise = f"varies by row, from {counted(n_trees[VARIANCE], 'tree')}"
        else:
            noise = f"standard deviation {format_number(parameters['sigma'].mean())}"
        limits = zip(("at least", "at most"), (self.low, self.high), strict=True)
        bounds = [f", {words} {format_number(bound)}" for words, bound in limits if math.isfinite(bound)]
        if self.log:
            noise += ", on the log scale"
        return {"family": "".join([self.name, *bounds]), "noise": noise}

    def _without_monte_carlo_error(self, draws: OutOfFoldDraws, final: FinalFit) -> Self:
        """Narrow the errors by the Monte Carlo variance of a trial's few draws, as their halves show it.

        The final fit's errors are smaller by that much, and its draws are further apart. Sweeps of deep trees
        disagree by more than their mean is wrong, and the errors show by how much.
        """
        f, half = draws.predictors[MEAN][:, 0], draws.n_draws // 2
        if self.errors is None or final.n_draws <= draws.n_draws:
            return self
        errors, unit = self.standardised_errors(draws, draws.target.y)
        gap = (f[:, :half].mean(axis=1) - f[:, half:].mean(axis=1)) / unit
        monte_carlo_variance = np.mean(gap**2) / 4 * (_AUTOCORRELATION if draws.n_chains == 1 else 1)
        monte_carlo_variance *= 1 - draws.n_draws / final.n_draws  # The final fit keeps some of it.
        squares = np.mean(errors**2)
        left = (1 - monte_carlo_variance / (squares or 1)) / (1 + monte_carlo_variance)
        factor = math.sqrt(max(left, _LEAST_FACTOR**2))
        spread = (
            float(np.clip(factor * math.sqrt(squares), _LEAST_FACTOR, 1)) if final.has_deep_trees else 1.0
        )
        return replace(self, errors=factor * self.errors, spread=spread)

    def _mixture(self, f: PredictorDraws) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's mean and standard deviation for the outcome, or its log."""
        return _stretched(f.predictor_draws()[:, 0], self.stretch), self.stretch * noise_sds(f)

    def _restored(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `transformed`, within the outcome's bounds."""
        return (np.exp(values) if self.log else values).clip(self.low, self.high)


def _stretched(draws: np.ndarray, factor: float) -> np.ndarray:
    """Multiply the draws' distances from their row's mean by a factor, in place."""
    if factor != 1:
        middle = draws.mean(axis=1, keepdims=True)
        draws -= middle
        draws *= factor
        draws += middle
    return draws


def _upper_bound(y: np.ndarray, weight: np.ndarray) -> float:
    """The value at which outcomes pile up, if any; or 0, 1 or 100 for negatives, shares or percentages."""
    top = float(y.max())
    if len(y) < ENOUGH_ROWS:
        return math.inf
    n_at_top, n_below = (int(np.sum(y == value)) for value in (top, y[y < top].max(initial=-math.inf)))
    is_evidence = weight[y == top].sum() >= _ROWS_AT_A_BOUND  # One measurement's twins weigh less.
    if n_at_top >= max(_ROWS_AT_A_BOUND, n_below) and is_evidence:
        return top
    if top <= 0:
        return 0.0
    return next((end for end in (1.0, 100.0) if y.min() >= 0 and _NEAR_AN_END * end <= top <= end), math.inf)


def mixture_moments(f: PredictorDraws) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of the mixture of the draws' normals, each (rows, 1)."""
    means, sds = f.predictor_draws()[:, 0], noise_sds(f)
    middle, size = means.mean(axis=1, keepdims=True), sds[:, :1] + np.finfo(float).tiny
    means -= middle
    means /= size  # which keeps the squares of extreme targets representable
    variance = np.einsum("ij,ij->i", means, means) / means.shape[1] + np.square(sds / size).mean(axis=1)
    return middle, size * np.sqrt(variance)[:, None]


class NormalLikelihood(Likelihood):
    """The likelihood of the standardised target. `noise` is the noise's variance on that scale."""

    def __init__(self, target: Target) -> None:
        standard, centre, self.scale = _standardise(target)
        self.predictors = {MEAN: Predictor(NORMAL, self.scale)}
        self.offset = np.array([centre])
        self.noise, self.noise_prior = 1.0, VariancePrior(degrees=3, scale=0.01)
        self.response = WorkingResponse(standard[:, None].copy(), target.kernel_weight)
        self._count = len(standard) if target.weight is None else float(target.weight.sum())

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        return self.response, self.noise

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        self._draw_noise(self.response.weight, rng)

    def parameters(self) -> dict[str, float]:
        return {"sigma": self.scale * math.sqrt(self.noise)}

    def _draw_noise(self, weight: np.ndarray, rng: np.random.Generator) -> None:
        residual = self.response.state[:, 0]
        # A dot product would go through BLAS, which adds in an order that depends on its number of threads.
        squares = float(np.einsum("i,i", weighted(residual, weight), residual))
        self.noise = max(self.noise_prior.draw(self._count, squares, rng), _MIN_NOISE)


class HeteroscedasticLikelihood(NormalLikelihood):
    """A row's noise has the variance `noise / precision`, and its precision is a product of gamma leaves.

    With `weights_by_precision`, the terms of f weight each row by its precision, which gives the posterior.
    Otherwise they are fitted as for constant noise.
    """

    def __init__(self, target: Target, weights_by_precision: bool) -> None:
        super().__init__(target)
        self.predictors = {**self.predictors, VARIANCE: Predictor(GAMMA, scale=-1.0)}
        n_rows = len(target.y)
        self.precision, self._weights_by_precision = np.ones(n_rows), weights_by_precision
        self._of_precision = WorkingResponse(
            np.empty((n_rows, 1)), weighted(np.full(n_rows, 0.5), target.weight)
        )
        self._of_mean = (
            self.response._replace(weight=np.empty(n_rows)) if weights_by_precision else self.response
        )
        self._rate_before = np.empty(n_rows)

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        squares = np.square(self.response.state[:, 0]) + _MIN_NOISE * self.noise
        repeats = self.response.weight
        if predictor == VARIANCE:
            rate, half, _ = self._of_precision
            rate[:, 0] = self._rate_before[:] = half * squares * self.precision / self.noise
            return self._of_precision, 1.0
        if self._weights_by_precision:
            self._of_mean.weight[:] = weighted(self.precision, repeats)
            return self._of_mean, self.noise
        squares = weighted(squares, repeats)
        return self._of_mean, self.noise * np.mean(squares) / np.mean(squares * self.precision)

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        if predictor == VARIANCE:
            self.precision *= self._of_precision.state[:, 0] / self._rate_before
        self._draw_noise(weighted(self.precision, self.response.weight), rng)


def _standardise(target: Target) -> tuple[np.ndarray, float, float]:
    """Find z, a centre and a scale such that y = centre + scale z. A constant target has the scale 0."""
    y = target.y
    if y.min() == y.max():
        return np.zeros(len(y)), float(y[0]), 0.0
    size = float(np.abs(y).max())  # Dividing first keeps the squares of extreme targets representable.
    standard = y / size
    standard -= (centre := target.average(standard))
    standard /= (spread := math.sqrt(target.average(np.square(standard))))
    return standard, centre * size, spread * size

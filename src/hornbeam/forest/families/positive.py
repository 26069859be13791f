"""Amounts that cannot be negative, such as costs. They may have a long tail, and many zeros."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from hornbeam.errors import InputError
from hornbeam.forest.families.base import ENOUGH_ROWS, Likelihood, NoiseOptions
from hornbeam.forest.families.bernoulli import BernoulliLikelihood
from hornbeam.forest.families.log_link import LogLinkFamily
from hornbeam.forest.families.predictors import MEAN, PredictorDraws
from hornbeam.forest.families.priors import ForestDefaults
from hornbeam.forest.families.quantile_table import (
    SCORES,
    check_table,
    log_density,
    score_of,
    smoothed_quantiles,
    value_at,
)
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import WorkingResponse
from hornbeam.table.columns import MIN_ROWS

ZERO = "zero"

_ZERO_FOREST = ForestDefaults(20, beta=1, max_depth=10, min_leaf=5, leaf_degrees=3, forest_variance=3)
_NEWTON_STEPS = 12
_BISECTIONS = 24
_PRIOR_ROWS = 5.0  # Each slope is shrunk as if this many rows showed none.
_NEVER = -750.0  # log odds whose probability rounds to 0
_GRID = np.linspace(-5, 5, 41)  # of normal scores, for means


class _Hurdle(NamedTuple):
    """The parameters of each row's distribution, each as (rows, 1), or (rows, draws) for a mixture."""

    zero_odds: np.ndarray  # the log odds of a zero
    centre: np.ndarray  # of the log of another outcome
    unit: np.ndarray


@dataclass(frozen=True)
class Positive(LogLinkFamily):
    """An outcome of mean m is 0 with the probability p, and else m / (1 - p) exp(centre + unit e).

    e follows the quantile table `errors`. The log odds of p, the centre and the log of the unit are each
    linear in log m and in the predictor `ZERO`, held within `spans`. So the shape is free, and changes
    smoothly. The errors know nothing of unforeseen blanks, so a row with one takes the mixture of its draws.
    """

    name = "positive"
    predictors = (MEAN, ZERO)

    learns_zeros: bool = False  # `ZERO` has a forest: the log odds of a zero, up to a constant.
    spans: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))  # the two inputs' lows, then highs
    # For the log odds, the centre and the log unit: an intercept at the spans' middle, and two slopes.
    lines: np.ndarray = field(default_factory=lambda: np.array([[_NEVER, 0, 0], [-0.5, 0, 0], [0, 0, 0]]))
    errors: np.ndarray = field(default_factory=SCORES.copy)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_table(self.errors)
        for array, size in (self.spans, 2), (self.lines, 3):
            if not (array.shape == (size, size) and array.dtype == np.float64 and np.isfinite(array).all()):
                raise InputError("The positive family's spans or lines are malformed.")

    def unsupported(self, y: Any) -> tuple[Any, str]:
        return y < 0, "at least 0"

    def suited_to(self, target: Target) -> Self:
        n_zeros = int(np.sum(target.y == 0))
        learns_zeros = min(n_zeros, len(target.y) - n_zeros) >= ENOUGH_ROWS
        return replace(super().suited_to(target), learns_zeros=learns_zeros)

    def likelihood(self, target: Target, *, dispersion: float | None = None) -> Likelihood:
        of_mean = super().likelihood(target, dispersion=dispersion)
        if not self.learns_zeros:
            return of_mean
        return _WithZeros(of_mean, BernoulliLikelihood(replace(target, y=(target.y == 0).astype(np.int32))))

    def model_parts(
        self, target: Target, noise: NoiseOptions
    ) -> tuple[Likelihood, dict[str, ForestDefaults]]:
        likelihood, _ = super().model_parts(target, noise)
        return likelihood, {ZERO: _ZERO_FOREST} if self.learns_zeros else {}

    def calibrated(self, f: PredictorDraws, target: Target) -> Self:
        inputs, weight, is_zero = (
            self._inputs(f),
            target.row_weights / target.row_weights.mean(),
            target.y == 0,
        )
        found = replace(self, spans=np.quantile(inputs, [0.005, 0.995], axis=0), lines=type(self)().lines)
        design, lines = found._design(inputs), found.lines
        if is_zero.any():
            lines[0] = _logistic_fit(design, is_zero, weight)
        if np.count_nonzero(~is_zero) < MIN_ROWS:
            return found
        design, weight = design[~is_zero], weight[~is_zero]
        ratios = (
            np.log(target.y[~is_zero])
            - inputs[~is_zero, 0]
            + scipy.special.log_expit(-_linear_values(design, lines[0]))
        )
        lines[1] = _ridge_fit(design, ratios, weight)
        errors = ratios - _linear_values(design, lines[1])
        lines[2] = _ridge_fit(design, np.log(np.abs(errors) + 0.2 * np.abs(errors).mean() + 1e-12), weight)
        errors /= np.exp(_linear_values(design, lines[2]))
        return replace(found, errors=smoothed_quantiles(errors, target.row_weights[~is_zero]))

    def quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        found = self._quantiles(self._hurdle(self._inputs(f)[:, None]), 1 - probabilities)
        if (is_spread := f.is_spread).any():
            hurdle = self._hurdle(self._inputs_by_draw(f)[is_spread])
            found[is_spread] = np.column_stack([self._mixed_quantile(hurdle, 1 - p) for p in probabilities])
        return found

    def exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        above = self._above(self._hurdle(self._inputs(f)[:, None]), thresholds)
        if (is_spread := f.is_spread).any():
            above[is_spread] = self._above(
                self._hurdle(self._inputs_by_draw(f)[is_spread]), thresholds[is_spread]
            )
        return np.where(thresholds < 0, 1.0, above)

    def outcome_draws(self, f: PredictorDraws, rng: np.random.Generator) -> np.ndarray:
        """Scale the outcomes to have each draw's mean, which a long tail's quantiles give only roughly."""
        means, hurdle = self.mean_draws(f), self._hurdle(self._inputs(f)[:, None])
        amounts = np.exp(hurdle.centre + hurdle.unit * value_at(self.errors, _GRID))
        amount = np.average(amounts, axis=1, weights=np.exp(-(_GRID**2) / 2), keepdims=True)
        return self._quantiles(hurdle, 1 - rng.random(means.shape)) * (
            means / (scipy.special.expit(-hurdle.zero_odds) * amount)
        )

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        zero_odds, centre, unit = self._hurdle(self._inputs_by_draw(f))
        logs = np.log(np.where(y > 0, y, 1))[:, None]
        density = log_density(self.errors, (logs - centre) / unit) - np.log(unit) - logs
        return np.where(
            y[:, None] > 0, scipy.special.log_expit(-zero_odds) + density, scipy.special.log_expit(zero_odds)
        )

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        zeros = ", zeros among them" if self.lines[0, 0] > _NEVER else ""
        return {"family": f"positive amounts{zeros}: columns multiply the expected amount"}

    def _inputs(self, f: PredictorDraws) -> np.ndarray:
        log_mean = np.log(self.mean(f))
        return np.column_stack([log_mean, f.predictor_mean(ZERO) if f.has(ZERO) else np.zeros_like(log_mean)])

    def _inputs_by_draw(self, f: PredictorDraws) -> np.ndarray:
        log_means = np.log(self.mean_draws(f))
        of_zeros = f.predictor_draws(ZERO)[:, 0] if f.has(ZERO) else np.zeros_like(log_means)
        return np.dstack([log_means, of_zeros])

    def _design(self, inputs: np.ndarray) -> np.ndarray:
        return np.insert(inputs.clip(*self.spans) - self.spans.mean(axis=0), 0, 1.0, axis=-1)

    def _hurdle(self, inputs: np.ndarray) -> _Hurdle:
        design = self._design(inputs)
        zero_odds, centre, log_unit = (_linear_values(design, line) for line in self.lines)
        return _Hurdle(
            zero_odds, inputs[..., 0] - scipy.special.log_expit(-zero_odds) + centre, np.exp(log_unit)
        )

    def _quantiles(self, hurdle: _Hurdle, tails: np.ndarray) -> np.ndarray:
        scores = -scipy.special.ndtri(np.minimum(tails / scipy.special.expit(-hurdle.zero_odds), 1))
        return np.exp(hurdle.centre + hurdle.unit * value_at(self.errors, scores))

    def _above(self, hurdle: _Hurdle, thresholds: np.ndarray) -> np.ndarray:
        """The probability of passing each row's threshold, under the mixture of its distributions."""
        with np.errstate(divide="ignore"):
            errors = (np.log(np.maximum(thresholds, 0))[:, None] - hurdle.centre) / hurdle.unit
        above = scipy.special.ndtr(-score_of(self.errors, errors))
        return np.mean(scipy.special.expit(-hurdle.zero_odds) * above, axis=1)

    def _mixed_quantile(self, hurdle: _Hurdle, tail: float) -> np.ndarray:
        """A mixture's quantile lies among those of its parts, so bisection finds it."""
        parts = self._quantiles(hurdle, np.array(tail))
        low, high = parts.min(axis=1), parts.max(axis=1)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_low = self._above(hurdle, middle) > tail
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        return low


class _WithZeros(Likelihood):
    """The mean is fitted to all the rows, so that it keeps their total. Which are zeros is fitted apart."""

    def __init__(self, of_mean: Likelihood, of_zeros: Likelihood) -> None:
        self._parts, self.offset = {MEAN: of_mean, ZERO: of_zeros}, of_mean.offset
        self.predictors = {name: part.predictors[MEAN] for name, part in self._parts.items()}

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        return self._parts[predictor].augment(MEAN, rng)

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        self._parts[predictor].update(MEAN, rng)

    def parameters(self) -> dict[str, float]:
        return self._parts[MEAN].parameters()


def _linear_values(design: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Each row's value on a line. A matrix product's rounding would depend on the rows beside each row."""
    return (design * line).sum(axis=-1)


def _ridge_fit(design: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Fit a line by weighted least squares, with its two slopes shrunk toward 0."""
    products = np.einsum("i,ij,ik->jk", weight, design, design)
    spreads = products.diagonal() - products[0] ** 2 / products[0, 0]
    penalty = np.diag((spreads * _PRIOR_ROWS / len(y) + 0.5) * [0, 1, 1])
    return np.linalg.solve(products + penalty, np.einsum("i,ij,i->j", weight, design, y))


def _logistic_fit(design: np.ndarray, happened: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Fit log odds by reweighted least squares. The labels are smoothed, so that the fit stays finite."""
    labels, line = (happened * len(design) + 0.1) / (len(design) + 0.2), np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = scipy.special.expit(odds := _linear_values(design, line).clip(-30, 30))
        curvature = chance * (1 - chance)
        line = _ridge_fit(design, odds + (labels - chance) / curvature, weight * curvature)
    return line

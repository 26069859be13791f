"""Drift: how f moves after the last fitted time, where a forest stays level.

Forecasts from earlier origins show how its errors grow with the horizon. If they all err in one direction at
about one rate, that trend is continued. What is left of the errors widens the intervals.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from hornbeam.checks import real_number, whole_number
from hornbeam.errors import InputError
from hornbeam.forest.families.base import Likelihood, NumericFamily, Scale
from hornbeam.forest.families.predictors import PredictorDraws
from hornbeam.forest.families.quantile_table import evenly_spread
from hornbeam.forest.families.scoring.held_out import HeldOut, Split
from hornbeam.forest.families.scoring.numbers import score_numbers
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import Target
from hornbeam.forest.quantiles import interval_ends

_LEVELS = (0.5, 0.9)  # A steady trend needs about the same drift at both, and a random walk does not.
_LAGS = (0.0, 0.02, 0.05, 0.1, 0.2)  # The first wins a tie.
_STEADY_AGREEMENT = 2
LEAST_ORIGINS = 4
_CLEAR_TREND = 2  # A trend is the origins' mean slope, if that is this many times their sd.
_MOST_ON_LOG_SCALE = math.log(10)  # A rate that starts from nothing has grown by any factor at all.


@dataclass(frozen=True)
class Drift:
    """At the horizon h, f has moved by h `slope`, give or take hypot(h, `lag`) times a size for the level.

    A horizon is a share of the fitted span of time. The slope and the sizes are on the scale of f.
    """

    feature: int | None  # the one that tells the time. With None, every row has the horizon 1.
    lag: float = 0.0  # Even the next period differs from the fit's last level.
    sizes: tuple[float, ...] = (0.0, 0.0)  # for each of `_LEVELS`
    floor: float | None = None  # If given, the sizes are shares of a row's mean, or of this if it is more.
    slope: float = 0.0

    def __post_init__(self) -> None:
        if self.feature is not None:
            whole_number("The drift's feature", self.feature, least=0)
        for number in self.lag, *self.sizes, 0.0 if self.floor is None else self.floor:
            real_number("The drift", number, low=0, closed="low")
        real_number("The drift's slope", self.slope, low=-math.inf)
        if len(self.sizes) != len(_LEVELS) or list(self.sizes) != sorted(self.sizes):
            raise InputError(f"The drift must have {len(_LEVELS)} rising sizes.")

    def growth(self, horizons: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Each row's factor on the sizes."""
        growth = np.where(horizons > 0, np.hypot(horizons, self.lag), 0.0)
        return growth if self.floor is None else growth * np.maximum(means, self.floor)

    def size(self, scores: np.ndarray) -> np.ndarray:
        """The signed size at these normal scores. Past the last level, it grows as a normal quantile does."""
        known, distances = scipy.special.ndtri(0.5 + np.array(_LEVELS) / 2), np.abs(scores)
        sizes = np.interp(distances, [0, *known], [0, *self.sizes]) * np.maximum(distances / known[-1], 1)
        return np.sign(scores) * sizes


# A 90% interval reaches somewhat further than a column's last slope would lead, in either direction.
_EXTRAPOLATION = Drift(None, sizes=(0.6, 1.4))


@dataclass(frozen=True)
class Drifting(NumericFamily):
    """A family as it predicts rows that have horizons or overshoots. It is never sampled or stored.

    On the scale of f, a quantile's distance from the mean and the shifts for both add in quadrature.
    """

    family: NumericFamily
    drift: Drift
    continues_trend: bool = False  # `fitted_to` may give the drift a slope.

    @property
    def scale(self) -> Scale:
        return self.family.scale

    @property
    def mean_bounds(self) -> tuple[float, float]:
        return self.family.mean_bounds

    def likelihood(self, target: Target) -> Likelihood:
        return self.family.likelihood(target)

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        return self.family.log_likelihood(f, y)

    def mean(self, f: PredictorDraws) -> np.ndarray:
        mean = self.family.mean(f)
        return self._moved(mean, self._trend(f)) if self.drift.slope else mean

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        return self._with_drift(f, self.family.mean_draws(f))

    def outcome_draws(self, f: PredictorDraws, rng: np.random.Generator) -> np.ndarray:
        return self._rounded(self._with_drift(f, self.family.outcome_draws(f, rng)))

    def quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        ends, mean = self.family.quantiles(f, probabilities), self.family.mean(f)
        shifts = self._shifts(f, mean, scipy.special.ndtri(probabilities))
        side, size = np.sign(shifts), np.abs(shifts)
        with np.errstate(invalid="ignore", divide="ignore"):
            beyond = side * (self._linked(ends) - self._linked(mean)[:, None])
            added = np.where(beyond > 0, size * (size / (np.hypot(beyond, size) + beyond)), size)
        return self._rounded(self._moved(ends, side * added + self._trend(f)[:, None]))

    def exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        above = self.family.exceedance(f, thresholds)
        moved = np.flatnonzero(sum(each for each in (f.horizons, f.overshoots) if each is not None))
        if len(moved):
            own = f if len(moved) == len(above) else f.take(moved)
            above[moved] = self._bisected(own, np.broadcast_to(thresholds, len(above))[moved])
        return above

    def _bisected(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        """The exceedances, by bisection for the normal score whose quantile is the threshold."""
        thresholds = np.floor(thresholds) + 0.5 if self.family.is_whole else thresholds
        mean = self.family.mean(f)
        distance, scores = self._linked(thresholds) - self._linked(mean) - self._trend(f), np.zeros(len(mean))
        for step in 2.0 ** np.arange(2, -23, -1):
            shifts = self._shifts(f, mean, scores[:, None])[:, 0]
            side, size = np.sign(shifts), np.abs(shifts)
            with np.errstate(invalid="ignore", over="ignore"):
                before = np.where(side == 0, distance, side * _less_in_quadrature(side * distance, size))
                before = mean * np.exp(before) if self.scale == "log" else mean + before
            scores += np.where(self.family.exceedance(f, before) > scipy.special.ndtr(-scores), -step, step)
        low, high = self.mean_bounds
        return np.select([thresholds < low, thresholds < high], [1.0, scipy.special.ndtr(-scores)], 0.0)

    def fitted_to(self, later: OutOfFoldDraws) -> Self:
        """Fit the drift to forecasts from one or more origins, which are the folds.

        A positive outcome drifts in proportion to its mean, as prices and sizes do, unless the origins agree
        far better on an amount, as under a steady trend.
        """
        assert later.horizons is not None
        slope, slopes_of_others = self._slopes(later)
        trend = slopes_of_others * later.horizons
        needed = np.column_stack([self._least_covering_drift(later, level, trend) for level in _LEVELS])
        used, drift = needed.max(axis=1) < self._cap, Drift(self.drift.feature, slope=slope)
        if not used.any():
            return replace(self, drift=drift)
        rows = _LaterRows(
            *(
                each[used]
                for each in (
                    needed,
                    later.horizons,
                    self.family.mean(later),
                    later.target.row_weights,
                    later.fold,
                )
            )
        )
        amount, floor = rows.regressed(drift), float(np.quantile(rows.means, 1 - _LEVELS[-1]))
        if self.scale == "log" or self.mean_bounds[0] < 0 or floor <= 0:
            return replace(self, drift=amount)
        share = rows.regressed(replace(drift, floor=floor))
        is_steady = _STEADY_AGREEMENT * rows.disagreement(amount) < rows.disagreement(share)
        return replace(self, drift=amount if is_steady else share)

    def held_out_scores(
        self, split: Split, draws: OutOfFoldDraws, fitted: Sequence[Target], *, is_unseen: bool
    ) -> HeldOut:
        """Each origin's rows are scored under the drift of the other origins, if there are any."""
        parts = []
        for fold in np.unique(draws.fold):
            own, others = (draws.take(np.flatnonzero((draws.fold == fold) == is_own)) for is_own in (1, 0))
            parts.append((self if is_unseen or not others.n_rows else self.fitted_to(others), own))
        return score_numbers(split, parts, fitted)

    def _slopes(self, later: OutOfFoldDraws) -> tuple[float, np.ndarray]:
        """The slope of the trend, or 0 without one; and for each row, that of the other origins."""
        assert later.horizons is not None
        folds, origin = np.unique(later.fold, return_inverse=True)
        weight, none = later.target.row_weights, (0.0, np.zeros(later.n_rows))
        if not self.continues_trend or len(folds) < LEAST_ORIGINS:
            return none
        y, mean, horizon = (
            np.bincount(origin, weight * each) / np.bincount(origin, weight)
            for each in (later.target.y, self.family.mean(later), later.horizons)
        )
        with np.errstate(invalid="ignore", over="ignore"):
            slopes = (self._linked(y) - self._linked(mean)) / horizon
            if not _CLEAR_TREND * np.std(slopes / slopes.mean(), ddof=1) < 1:
                return none
        return float(slopes.mean()), ((slopes.sum() - slopes) / (len(y) - 1))[origin]

    def _trend(self, f: PredictorDraws) -> np.ndarray:
        horizons = np.zeros(1) if f.horizons is None else f.horizons
        return (self.drift.slope * horizons).clip(-self._cap, self._cap)

    def _least_covering_drift(self, f: OutOfFoldDraws, level: float, trend: np.ndarray) -> np.ndarray:
        """The least drift at which each row's interval holds its outcome. It may be infinite."""
        y, ends, side = f.target.y, self.family.quantiles(f, interval_ends(level)), np.array([-1, 1])
        centre, ends = self._linked(self.family.mean(f))[:, None], self._linked(ends)
        reached = self._linked(y[:, None] - side / 2 * self.family.is_whole) - trend[:, None]
        with np.errstate(invalid="ignore", over="ignore"):
            needed = _less_in_quadrature(side * (reached - centre), side * (ends - centre))
            is_outside = side * (reached - ends) > 0
        return np.where(is_outside, needed, 0).max(axis=1)

    @property
    def _cap(self) -> float:
        return _MOST_ON_LOG_SCALE if self.scale == "log" else math.inf

    def _shifts(self, f: PredictorDraws, mean: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """How far each row's f may have moved, at each normal score: (rows, scores)."""
        parts = []
        if f.horizons is not None:
            parts.append(self.drift.growth(f.horizons, mean)[:, None] * self.drift.size(scores))
        if f.overshoots is not None:
            parts.append(f.overshoots[:, None] * _EXTRAPOLATION.size(scores))
        return (parts[0] if len(parts) == 1 else np.sign(scores) * np.hypot(*parts)).clip(
            -self._cap, self._cap
        )

    def _with_drift(self, f: PredictorDraws, draws: np.ndarray) -> np.ndarray:
        """Move each draw by one quantile of the drift. The rows share it, so their totals drift too."""
        n_draws = draws.shape[1]
        scores = scipy.special.ndtri((evenly_spread(n_draws).argsort() + 1) / (n_draws + 1))
        return self._moved(draws, self._shifts(f, self.family.mean(f), scores) + self._trend(f)[:, None])

    def _moved(self, values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return (values * np.exp(shifts) if self.scale == "log" else values + shifts).clip(*self.mean_bounds)

    def _linked(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0)) if self.scale == "log" else values

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        return np.round(values) if self.family.is_whole else values


class _LaterRows(NamedTuple):
    needed: np.ndarray  # (rows, levels): the least drift at which each interval held the outcome
    horizons: np.ndarray
    means: np.ndarray
    weight: np.ndarray
    origin: np.ndarray

    def regressed(self, drift: Drift) -> Drift:
        """The drift with the lag and the sizes of a quantile regression of what the rows needed."""
        return min((self._sized(replace(drift, lag=lag)) for lag in _LAGS), key=self._pinball_loss)

    def disagreement(self, drift: Drift) -> float:
        """The coefficient of variation of the size that each origin would give by itself."""
        ratios = self.needed[:, -1] / drift.growth(self.horizons, self.means)
        sizes = np.array(
            [np.quantile(ratios[self.origin == each], _LEVELS[-1]) for each in np.unique(self.origin)]
        )
        return float(np.std(sizes / (sizes.mean() or 1)))

    def _sized(self, drift: Drift) -> Drift:
        growth = drift.growth(self.horizons, self.means)
        sizes = [
            np.quantile(own / growth, level, weights=self.weight, method="inverted_cdf")
            for own, level in zip(self.needed.T, _LEVELS, strict=True)
        ]
        return replace(drift, sizes=tuple(np.minimum(sizes, sizes[-1]).tolist()))

    def _pinball_loss(self, drift: Drift) -> np.float32:
        """Each doubling of the horizon counts alike. In single precision, rounding breaks no tie."""
        excess = self.needed[:, -1] - drift.sizes[-1] * drift.growth(self.horizons, self.means)
        losses = excess / (self.needed.max() or 1) * (_LEVELS[-1] - (excess < 0))
        return np.float32(np.average(losses, weights=self.weight / self.horizons))


def _less_in_quadrature(total: np.ndarray, leg: np.ndarray) -> np.ndarray:
    """What adds to `leg` in quadrature to give `total`. Where either part is negative, they simply add."""
    return np.where((leg > 0) & (total > leg), np.sqrt(total - leg) * np.sqrt(total + leg), total - leg)

"""Counts, which may vary more than Poisson counts do."""

import bisect
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from hornbeam.checks import real_number
from hornbeam.display import format_number
from hornbeam.forest.families.log_link import LogLinkFamily
from hornbeam.forest.families.predictors import PredictorDraws
from hornbeam.forest.families.quantile_table import (
    check_table,
    evenly_spread,
    score_of,
    smoothed_quantiles,
    value_at,
)
from hornbeam.forest.families.target import Target

_MAX_COUNT = 2.0**53  # Past it, a float cannot tell neighbouring counts apart.
_POWERS = (2.0, 1.5, 1.0)
_EXCESSES = (0.0, *np.geomspace(1e-3, 100, 26))  # squared coefficients of variation, at the average mean
_TAIL = 1e-12


@dataclass(frozen=True)
class Count(LogLinkFamily):
    """A count of mean m is negative binomial, with the variance m + `excess` m^`power`.

    A new count's variance has that of the draws of m as well. Calibration then moves its probabilities.
    """

    name = "count"
    least_dispersion = 1.0
    is_whole = True

    excess: float = 0.0
    power: float = 2.0
    scores: np.ndarray | None = None  # a quantile table of held-out counts' normal scores

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("excess", self.excess, low=0, closed="low")
        real_number("power", self.power, low=1, high=2, closed="low high")
        if self.scores is not None:
            check_table(self.scores)

    def unsupported(self, y: Any) -> tuple[Any, str]:
        return (y < 0) | (y > _MAX_COUNT) | (y != np.floor(y)), "a whole number of at least 0"

    def calibrated(self, f: PredictorDraws, target: Target) -> Self:
        y, (mean, uncertainty) = target.y[:, None], self._moments(f)
        typical = target.average(mean[:, 0])

        def with_excess(power: float, place: int) -> Any:
            excess = float(_EXCESSES[place] * typical ** (2 - power))
            return replace(self, excess=excess, power=power, scores=None)

        @functools.cache
        def fit(power: float, place: int) -> float:
            size = with_excess(power, place)._size(mean, uncertainty)
            return target.average(_log_mass(y, mean, size)[:, 0])

        def peak(power: float) -> tuple[float, int]:
            """The likelihood has one peak along the excesses, so bisection finds where it starts to fall."""
            places = range(len(_EXCESSES) - 1)
            return power, bisect.bisect(places, False, key=lambda at: fit(power, at) >= fit(power, at + 1))

        best = with_excess(*max(map(peak, _POWERS), key=lambda found: fit(*found)))
        size = best._size(mean, uncertainty)
        above, from_here = _above(y, mean, size)[:, 0], _above(y - 1, mean, size)[:, 0]
        tails = above + evenly_spread(len(y)) * (from_here - above)
        return replace(
            best,
            scores=smoothed_quantiles(-scipy.special.ndtri(tails.clip(_TAIL, 1 - _TAIL)), target.row_weights),
        )

    def quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        """The least count whose distribution function reaches each probability, by bisection."""
        mean, size = self._predictive(f)
        tails = 1 - probabilities
        if self.scores is not None:
            tails = scipy.special.ndtr(-value_at(self.scores, scipy.special.ndtri(probabilities))).clip(
                _TAIL, 1 - _TAIL
            )
        sd = np.sqrt(mean + mean**2 / size)
        # Cantelli's inequality brackets a quantile.
        low = np.clip(np.floor(mean - sd * np.sqrt(tails / (1 - tails))), 0, _MAX_COUNT)
        high = np.minimum(np.ceil(mean + sd * np.sqrt(1 / tails - 1)), _MAX_COUNT)
        while np.any(is_open := low < high):
            rows, columns = np.nonzero(is_open)
            middle = low[is_open] + (high - low)[is_open] // 2
            is_enough = _above(middle, mean[rows, 0], size[rows, 0]) <= tails[columns]
            low[is_open] = np.where(is_enough, low[is_open], middle + 1)
            high[is_open] = np.where(is_enough, middle, high[is_open])
        return high

    def exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        above = _above(np.floor(np.clip(thresholds, -1, _MAX_COUNT))[:, None], *self._predictive(f))[:, 0]
        return (
            above
            if self.scores is None
            else scipy.special.ndtr(-score_of(self.scores, -scipy.special.ndtri(above)))
        )

    def outcome_draws(self, f: PredictorDraws, rng: np.random.Generator) -> np.ndarray:
        means = self.mean_draws(f)
        size = self._size(means)
        return rng.poisson(np.minimum(rng.gamma(size, means / size), _MAX_COUNT)).astype(np.float64)

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        means = self.mean_draws(f)
        return _log_mass(y[:, None], means, self._size(means))

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        return {
            "family": "count: columns multiply the expected count",
            "noise": f"variance {format_number(parameters['dispersion'].mean(), 3)} times a Poisson count's",
        }

    def _moments(self, f: PredictorDraws) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the squared coefficient of variation of its draws: each (rows, 1)."""
        draws = self.mean_draws(f)
        mean = draws.mean(axis=1, keepdims=True)
        return mean, np.var(draws / mean, axis=1, keepdims=True)

    def _size(self, mean: np.ndarray, uncertainty: Any = 0.0) -> np.ndarray:
        """The negative binomial's size. Its cap leaves a Poisson count's variance as it is, to six digits."""
        return 1 / np.maximum(
            uncertainty + self.excess * mean ** (self.power - 2), 1e-6 / np.maximum(mean, 1)
        )

    def _predictive(self, f: PredictorDraws) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the size of a new count's negative binomial distribution."""
        mean, uncertainty = self._moments(f)
        return mean, self._size(mean, uncertainty)


def _above(count: np.ndarray, mean: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The probability that a negative binomial count is above `count`."""
    return np.where(
        count < 0, 1.0, scipy.special.betainc(np.maximum(count, 0) + 1, size, mean / (mean + size))
    )


def _log_mass(count: np.ndarray, mean: np.ndarray, size: np.ndarray) -> np.ndarray:
    ways = -scipy.special.betaln(size, count + 1) - np.log(size + count)
    return ways - scipy.special.xlog1py(size, mean / size) + scipy.special.xlogy(count, mean / (mean + size))

"""Durations that may be censored: proportional hazards, with a baseline that is constant in each period."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hornbeam.checks import real_number
from hornbeam.display import counted, format_number
from hornbeam.errors import InputError, warn
from hornbeam.forest.families.base import Family, Likelihood, OutputRequest, Scale
from hornbeam.forest.families.predictors import MEAN, Predictor, PredictorDraws
from hornbeam.forest.families.scoring.durations import score_survival
from hornbeam.forest.families.scoring.held_out import HeldOut, Split
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.forest.families.working import GAMMA, WorkingResponse
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.table.rounding import round_up

PRIOR_EVENTS = 0.5  # Each period's hazard has a gamma prior, worth so many events at the overall rate.

_MAX_PERIODS, _EVENTS_PER_PERIOD = 24, 5
_ROWS_FOLLOWED = 3
_LEAST_TIME = 1e-9  # of the follow-up
_MAX_LOG_RATIO = 50.0


@dataclass(frozen=True)
class Survival(Family[SurvivalTarget]):
    """A row's hazard is exp(f) times the period's. f averages 0 over the training rows."""

    name = "survival"
    task = "survival"

    edges: np.ndarray = field(default_factory=lambda: np.empty(0))  # the ends of all periods but the last
    follow_up: float = 1.0  # Hardly any row was observed for longer.

    def __post_init__(self) -> None:
        real_number("follow_up", self.follow_up, low=0)
        edges = self.edges
        is_array = isinstance(edges, np.ndarray) and edges.ndim == 1 and edges.dtype == np.float64
        if not (is_array and np.all(np.diff(edges, prepend=0) > 0) and np.isfinite(edges).all()):
            raise InputError("The ends of the periods must be rising positive numbers.")

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(f"hazard_{number}" for number in range(1, len(self.edges) + 2))

    @property
    def scale(self) -> Scale:
        return "log"

    def suited_to(self, target: SurvivalTarget) -> Self:
        """Choose periods with about equally many events. Their ends keep only two digits of a time."""
        times = target.y[target.event]
        n_periods = min(round(2 * len(times) ** (1 / 3)), len(times) // _EVENTS_PER_PERIOD, _MAX_PERIODS)
        follow_up = round_up(np.sort(target.y)[-_ROWS_FOLLOWED:][0] or target.y.max(), 2)
        # The last quantile parts the events from any later time in which there were none.
        ends = np.quantile(times, np.arange(1, n_periods + 1) / max(n_periods, 1), method="inverted_cdf")
        edges = np.unique([round_up(end, 2) for end in ends if end > 0])
        return replace(self, edges=edges[edges < follow_up], follow_up=follow_up)

    def likelihood(self, target: SurvivalTarget) -> "SurvivalLikelihood":
        return SurvivalLikelihood(target, self)

    def losses(self, draws: OutOfFoldDraws, unit: float) -> np.ndarray:
        """Log losses. The unit brings the density of times of any scale near a probability's size."""
        target = draws.target
        densities = self.log_likelihood(draws, np.column_stack([target.y, target.event])).mean(axis=1)
        return -densities - target.event * math.log(unit)

    def held_out_scores(
        self, split: Split, draws: OutOfFoldDraws, fitted: Sequence[SurvivalTarget], *, is_unseen: bool
    ) -> HeldOut | None:
        return score_survival(split, self, draws, fitted)

    def mean(self, f: PredictorDraws) -> np.ndarray:
        return np.exp(f.predictor_mean()[:, 0])

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        """Draws of the hazard ratio."""
        return np.exp(f.predictor_draws()[:, 0].clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))

    def baseline(self, f: PredictorDraws, times: float | np.ndarray) -> np.ndarray:
        """The cumulative hazard where f is 0, at one time or at one for each row: (rows or 1, draws)."""
        spent = np.clip(np.reshape(times, (-1, 1)) - np.append(0, self.edges), 0, self._lengths())
        return (spent[:, :, None] * self._hazards(f)).sum(axis=1)

    def curves(
        self, f: PredictorDraws, times: np.ndarray, probabilities: Sequence[float] | np.ndarray = ()
    ) -> np.ndarray:
        """The chance of no event by each time, and then its quantiles: (rows, times, 1 + quantiles)."""
        ratios = self.mean_draws(f)
        found = np.empty((len(ratios), len(times), 1 + len(probabilities)))
        for place, time in enumerate(times):
            draws = np.exp(-ratios * self.baseline(f, time))
            found[:, place, 0] = draws.mean(axis=1)
            if len(probabilities):
                found[:, place, 1:] = draw_quantiles(draws, np.array(probabilities), (0, 1))
        return found

    def median_times(self, f: PredictorDraws, probabilities: Sequence[float] | np.ndarray = ()) -> np.ndarray:
        """The median time and its quantiles: (rows, 1 + quantiles). Past the follow-up, each is infinite."""
        hazard_left = math.log(2) / self.mean_draws(f)
        draws = np.zeros_like(hazard_left)
        for length, hazard in zip(self._lengths(), self._hazards(f).transpose(1, 0, 2), strict=True):
            draws += np.minimum(hazard_left / hazard, length)
            hazard_left = np.maximum(hazard_left - length * hazard, 0)
        found = draw_quantiles(draws, np.array([0.5, *probabilities]), (0, math.inf))
        return np.where(found > self.follow_up, np.inf, found)

    def warn_if_late(self, times: np.ndarray) -> None:
        if times.max(initial=0) > self.follow_up:
            warn(
                f"The fitted rows were followed until about {format_number(self.follow_up)}. "
                "Later chances assume that the last hazard goes on."
            )

    def output_columns(self, f: PredictorDraws, request: OutputRequest) -> dict[str, np.ndarray]:
        ends = [] if request.level is None else interval_ends(request.level).tolist()
        sides = [] if request.level is None else ["low", "high"]
        columns = super().output_columns(f, request)
        names = ["median", *(f"{side}_median" for side in sides)]
        columns |= zip(names, self.median_times(f, ends).T, strict=True)
        chances = 1 - self.curves(f, np.array(request.times), ends[::-1])
        for place, time in enumerate(request.times):
            names = [f"{start}_event_by_{time:.12g}" for start in ("p", *sides)]
            columns |= zip(names, chances[:, place].T, strict=True)
        return columns

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        """`y` is (rows, 2): the duration, and 1 if it ended in the event."""
        (times, event), ratio, hazards = y.T, self.mean_draws(f), self._hazards(f)
        own = hazards[np.arange(len(y)) % len(hazards), np.searchsorted(self.edges, times)]
        return event[:, None] * np.log(own * ratio) - ratio * self.baseline(f, times)

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        periods = counted(len(self.parameters), "period")
        return {
            "family": "survival: columns multiply the hazard",
            "follow-up": f"to about {format_number(self.follow_up)}, in {periods}",
        }

    def quantity(self, target_name: str) -> str:
        return "hazard, against a typical row's"

    def _lengths(self) -> np.ndarray:
        return np.diff(self.edges, prepend=0, append=np.inf)

    def _hazards(self, f: PredictorDraws) -> np.ndarray:
        """The draws of the baseline hazard: (rows or 1, periods, draws)."""
        hazards = np.stack([np.atleast_2d(f.parameters[name]) for name in self.parameters], axis=1)
        return np.maximum(hazards, np.finfo(float).tiny ** 0.5)


class SurvivalLikelihood(Likelihood):
    """A Poisson likelihood, with the event as the count and the baseline's cumulative hazard as exposure."""

    def __init__(self, target: SurvivalTarget, family: Survival) -> None:
        self.predictors, self.offset = {MEAN: Predictor(GAMMA)}, np.zeros(1)
        self._family, self._weight = family, target.row_weights
        starts = np.append(0, family.edges) / family.follow_up
        times = np.maximum(_time_at_risk(target) / family.follow_up, _LEAST_TIME)
        self._period = np.searchsorted(starts[1:], times)
        self._lengths, self._spent = np.diff(starts), times - starts[self._period]
        events = self._weight * target.event
        self._events = np.bincount(self._period, events, len(starts))
        self._overall = (events.sum() or PRIOR_EVENTS) / np.sum(self._weight * times)
        self.ratio = np.ones(len(times))
        self.hazards = (PRIOR_EVENTS + self._events) / self._rates()
        self._response = WorkingResponse(np.empty((len(times), 1)), events)

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        before = np.append(0, np.cumsum(self._lengths * self.hazards[:-1]))
        self._exposure = self._weight * (before[self._period] + self._spent * self.hazards[self._period])
        np.multiply(self._exposure, self.ratio, out=self._response.state[:, 0])
        return self._response, 1.0

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        self.ratio = self._response.state[:, 0] / self._exposure
        self.hazards = np.maximum(rng.standard_gamma(PRIOR_EVENTS + self._events), 1e-12) / self._rates()

    def level(self) -> float:
        """The data fix only the product of the hazards and exp(f), so the stored f is centred."""
        return -float(np.average(np.log(self.ratio), weights=self._weight))

    def parameters(self) -> dict[str, float]:
        hazards = self.hazards * (math.exp(-self.level()) / self._family.follow_up)
        return dict(zip(self._family.parameters, hazards.tolist(), strict=True))

    def _rates(self) -> np.ndarray:
        """The rates of the hazards' gamma posteriors: each period's time at risk, weighted by exp(f)."""
        risk, n_periods = self._weight * self.ratio, len(self._events)
        later = np.cumsum(np.bincount(self._period, risk, n_periods)[::-1])[-2::-1]
        inside = np.bincount(self._period, risk * self._spent, n_periods)
        return PRIOR_EVENTS / self._overall + inside + np.append(later * self._lengths, 0)


def _time_at_risk(target: SurvivalTarget) -> np.ndarray:
    """Each row's duration. A tied event, as in whole years, is moved halfway back to the time before."""
    times, place = np.unique(target.y, return_inverse=True)
    is_tied = target.event & (np.bincount(place, target.row_weights)[place] > target.row_weights)
    return target.y - is_tied * np.diff(times, prepend=0)[place] / 2

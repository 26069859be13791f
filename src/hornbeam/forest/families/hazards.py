"""The likelihood of durations: a Poisson one, with the event as the count and the cumulative hazard as mean.

Each cause has a baseline hazard in each period, and each row a hazard ratio in each of the cause's stages.
"""

from collections.abc import Sequence

import numpy as np

from hornbeam.forest.families.base import Likelihood
from hornbeam.forest.families.periods import Periods
from hornbeam.forest.families.predictors import MEAN, Predictor
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.forest.families.working import GAMMA, WorkingResponse
from hornbeam.table.columns import MIN_ROWS

STAGES = "stages"  # the predictor of how each stage's log hazard ratio differs from f

# A period without events has a gamma prior worth this many. The others have Breslow's flat prior on the log,
# since any fixed amount of prior time would swamp the few hardy rows that reach the last periods.
PRIOR_EVENTS = 0.2

_LEAST_EXPOSURE = 1e-100  # A rate over its exposure then gives the hazard ratio, even of a row not at risk.
_LEAST_EVENTS = 1e-12


class SurvivalLikelihood(Likelihood):
    """`stages` is (causes, periods), and f multiplies the hazard in the stages `of_event`.

    `names` are those of the hazards, cause after cause.
    """

    def __init__(
        self,
        target: SurvivalTarget,
        periods: Periods,
        stages: np.ndarray,
        of_event: slice,
        names: Sequence[str],
    ) -> None:
        n_rows, n_stages = len(target.y), int(stages.max()) + 1
        self.predictors, self.offset = {MEAN: Predictor(GAMMA)}, np.zeros(1)
        if n_stages > 1:
            self.predictors[STAGES] = Predictor(GAMMA, n_outputs=n_stages)
        self._stages, self._of_event, self._names = stages, of_event, names
        self._weight, self._is_instant = target.row_weights, periods.is_instant
        self._lengths, self._starts = np.append(periods.lengths[:-1], 0), periods.starts
        self._exit = periods.locate(target.y)
        self._entry = None if target.entry is None else periods.locate(target.entry_times)
        period, cause = self._exit[0], target.cause_codes
        self._row_events = self._weight * (cause > 0)
        self._stage_of_event = stages[cause - 1, period].astype(np.int32)
        self._events = np.array(
            [
                np.bincount(period, self._weight * (cause == 1 + own), stages.shape[1])
                for own in range(len(stages))
            ]
        )
        self._tied, self._earliest, self._spans = self._tied_events(target, periods)
        self._exit[1][self._tied] = self._earliest + self._spans / 2

        risk = np.tile(self._weight, (n_stages, 1))
        at_risk = self._time_at_risk(risk)
        self._is_followed_to_the_end = bool(at_risk[0, -1] > 0)
        # The prior's time is that in which a row would have its events, at the overall rate.
        time_at_risk = np.sum(self._weight * (target.y - np.maximum(target.entry_times, 0))) or 1.0
        waits = np.where(self._is_instant, self._weight.sum(), time_at_risk)
        totals = np.maximum(self._events.sum(axis=1, keepdims=True), PRIOR_EVENTS)
        self._prior_events = PRIOR_EVENTS * (self._events == 0)
        self._prior_time = self._prior_events * waits / totals
        self.hazards = (self._events + self._prior_events) / self._with_prior(at_risk)
        self._exposure = self._baseline_exposure()
        self._rates = risk * self._exposure  # (stages, rows): the expected events
        self._mean_f = 0.0
        self._response = WorkingResponse(np.empty((n_rows, 1)), self._weight * target.event)

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        if predictor == STAGES:
            return WorkingResponse(self._rates.T, self._row_events, self._stage_of_event), 1.0
        self._before = self._rates[self._of_event].sum(axis=0)
        self._response.state[:, 0] = self._before
        return self._response, 1.0

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        if predictor == STAGES:
            return
        factors = self._response.state[:, 0] / self._before
        self._mean_f += float(np.average(np.log(factors), weights=self._weight))
        risk = np.divide(self._rates, self._exposure, out=self._rates)
        risk[self._of_event] *= factors
        self._draw_tied_times(risk, rng)
        events = np.maximum(rng.standard_gamma(self._events + self._prior_events), _LEAST_EVENTS)
        self.hazards = events / self._with_prior(self._time_at_risk(risk))
        self._exposure = self._baseline_exposure()
        risk *= self._exposure

    def level(self) -> float:
        """The data fix only the product of the hazards and the ratios, so the stored f is centred."""
        return -self._mean_f

    def parameters(self) -> dict[str, float]:
        """The hazards of a row whose log hazard ratio is the rows' average in every stage."""
        logs = np.log(self._rates / self._exposure) - np.log(self._weight)
        hazards = self.hazards * np.exp(np.average(logs, axis=1, weights=self._weight))[self._stages]
        if (
            not self._is_followed_to_the_end
            and (earlier := np.flatnonzero(self._starts < self._starts[-1])).size
        ):
            # The last step is spread over the time since the edge before it, and goes on so.
            last = slice(earlier[-1], -1)
            elapsed = self._starts[-1] - self._starts[earlier[-1]]
            hazards[:, -1] = (hazards[:, last] * self._lengths[last]).sum(axis=1) / elapsed
        return dict(zip(self._names, hazards.ravel().tolist(), strict=True))

    def _tied_events(self, target: SurvivalTarget, periods: Periods) -> tuple[np.ndarray, ...]:
        """The rows whose event lies somewhere in a span of its period, with each span's start and length.

        An event at an instant may lie anywhere in it. Any other tied one came after the time before.
        """
        times, place, n_rows = np.unique(target.y, return_inverse=True, return_counts=True)
        period, passed = self._exit
        rows = np.flatnonzero(
            (target.cause_codes > 0) & ((n_rows[place] >= MIN_ROWS) | self._is_instant[period])
        )
        since = np.maximum(np.append(-1, times)[place[rows]], target.entry_times[rows])
        period_before, passed_before = periods.locate(since)
        earliest = np.where(period_before == period[rows], passed_before, 0)
        return rows, earliest, passed[rows] - earliest

    def _draw_tied_times(self, risk: np.ndarray, rng: np.random.Generator) -> None:
        """Draw where in its span each tied event lies, from an exponential that is cut off there."""
        rows, weight = self._tied, self._weight[self._tied]
        period = self._exit[0][rows]
        hazard = (self.hazards[:, period] * risk[self._stages[:, period], rows]).sum(axis=0) / weight
        mass = np.clip(hazard * self._spans, 1e-6, 700)
        drawn = -np.log1p(rng.random(len(rows)) * np.expm1(-mass)) / mass
        mean = 1 / mass - 1 / np.expm1(mass)  # A row that stands for many cases holds the mean of theirs.
        self._exit[1][rows] = self._earliest + self._spans * (mean + (drawn - mean) / np.sqrt(weight.clip(1)))

    def _time_at_risk(self, risk: np.ndarray) -> np.ndarray:
        """The time that the rows spent in each period, each times its `risk`: (causes, periods)."""
        n_periods, rows = self._stages.shape[1], np.arange(risk.shape[1])

        def until(period: np.ndarray, passed: np.ndarray) -> np.ndarray:
            ending = np.array([np.bincount(period, own, n_periods + 1) for own in risk])
            later = np.cumsum(ending[:, :0:-1], axis=1)[:, ::-1]
            inside = [
                np.bincount(period, risk[own[period], rows] * passed, n_periods) for own in self._stages
            ]
            return later[self._stages, np.arange(n_periods)] * self._lengths + inside

        if self._entry is None:
            return until(*self._exit)
        whole = until(*self._exit)
        return np.maximum(whole - until(*self._entry), 1e-12 * whole)  # Less is lost in rounding.

    def _with_prior(self, at_risk: np.ndarray) -> np.ndarray:
        return np.maximum(at_risk + self._prior_time, _LEAST_EXPOSURE)

    def _baseline_exposure(self) -> np.ndarray:
        """Each row's cumulative baseline hazard within each stage: (stages, rows)."""
        exposure = np.empty((self._stages.max() + 1, len(self._weight)))
        for stages, hazards in zip(self._stages, self.hazards, strict=True):
            before = np.append(0, np.cumsum(hazards * self._lengths)[:-1])
            starts = before[np.flatnonzero(np.diff(stages, prepend=-1))]
            low, high = starts[:, None], np.append(starts[1:], np.inf)[:, None]
            (period, passed), own = self._exit, exposure[stages[0] : stages[-1] + 1]
            np.minimum(before[period] + passed * hazards[period], high, out=own)
            if self._entry is not None:
                period, passed = self._entry
                low = np.maximum(before[period] + passed * hazards[period], low)
            own -= low
        return np.maximum(exposure, _LEAST_EXPOSURE, out=exposure)

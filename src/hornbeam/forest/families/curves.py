"""Survival curves from hazards that are constant in each period, and what is read off those curves.

A *curve* is the chance that none of some chosen causes has struck yet: one less their cumulative incidence.
If all the causes are chosen, it is the survival function. Most results are (rows, draws).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.periods import Periods
from hornbeam.forest.quantiles import draw_quantiles

_NEVER = 1e300  # Quantiles of infinite times would be NaN.


class _Period(NamedTuple):
    """Within a period, a curve is `floor` + `exposed` exp(-`hazard` times the length passed)."""

    hazard: np.ndarray  # of all the causes together
    exposed: np.ndarray  # the chance of reaching the period, times the chosen causes' share of its hazard
    floor: np.ndarray | float


@dataclass(frozen=True, eq=False)
class HazardDraws:
    """Draws of some rows' hazards: a baseline in each period, times a ratio in each stage."""

    periods: Periods
    stages: np.ndarray  # (causes, periods)
    baseline: np.ndarray  # (rows or 1, causes, periods, draws)
    ratios: np.ndarray  # (rows, stages, draws)

    def cumulative(self, times: float | np.ndarray, causes: slice = slice(None)) -> np.ndarray:
        """The causes' cumulative hazard, at one time or at one for each row."""
        period, passed = (each[:, None] for each in self.periods.locate(np.atleast_1d(times)))
        places = np.arange(self.stages.shape[1])
        spent = np.where(places < period, self.periods.lengths, passed * (places == period))
        by_period = spent[:, None, :, None] * self.baseline[:, causes]
        stages = self.stages[causes].ravel()
        firsts = np.flatnonzero(np.diff(stages, prepend=-1))
        by_stage = np.add.reduceat(by_period.reshape(len(by_period), len(stages), -1), firsts, axis=1)
        return np.einsum("...sd,...sd->...d", by_stage, self.ratios[:, stages[0] : stages[-1] + 1])

    def curves(self, times: np.ndarray, causes: slice) -> Iterator[tuple[int, np.ndarray]]:
        """Each time's place, with the curve then."""
        if self._are_all(causes):
            yield from enumerate(np.exp(-self.cumulative(time)) for time in times)
            return
        period_of, passed = self.periods.locate(times)
        for number, period in zip(range(period_of.max(initial=-1) + 1), self._walk(causes), strict=False):
            for place in np.flatnonzero(period_of == number).tolist():
                yield place, period.floor + period.exposed * np.exp(-period.hazard * passed[place])

    def curves_after(self, entries: np.ndarray, times: np.ndarray, causes: slice) -> np.ndarray:
        """The mean curves of rows that were still at risk at their entries. `times` is (rows, times) too."""
        period_of, passed = self.periods.locate(np.column_stack([entries, times]))
        found = np.empty(passed.shape)
        for number, period in zip(range(period_of.max() + 1), self._walk(causes), strict=False):
            rows, _ = places = np.nonzero(period_of == number)
            hazard, exposed, floor = (np.broadcast_to(each, period.hazard.shape)[rows] for each in period)
            found[places] = (floor + exposed * np.exp(-hazard * passed[places][:, None])).mean(axis=1)
        alive = np.exp(-self.cumulative(entries)).mean(axis=1, keepdims=True)
        return np.clip(1 - (found[:, :1] - found[:, 1:]) / np.maximum(alive, 1e-300), 0, 1)

    def expected_events(
        self, times: np.ndarray, ended: np.ndarray, entries: np.ndarray, causes: slice
    ) -> np.ndarray:
        """The causes' cumulative hazard over each row's time at risk, whose mean is that of its events."""
        hazards, (period, _) = self._at_exit(times), self.periods.locate(times)
        # A row that ended at an instant was at risk for only a part of it, as in a cut-off exponential.
        total = hazards.sum(axis=1).clip(1e-6, 700)
        unspent = (1 - 1 / total + 1 / np.expm1(total)) * hazards[:, causes].sum(axis=1)
        unspent[~(ended & self.periods.is_instant[period])] = 0
        return self.cumulative(times, causes) - self.cumulative(entries, causes) - unspent

    def restricted_means(self, horizons: np.ndarray, causes: slice) -> Iterator[tuple[int, np.ndarray]]:
        """Each horizon's place, with the area under the curve up to it."""
        (period_of, passed), periods = self.periods.locate(horizons), self.periods
        area: np.ndarray | float = 0.0
        for number, period in zip(range(period_of.max(initial=-1) + 1), self._walk(causes), strict=False):
            takes_time = not periods.is_instant[number]
            for place in np.flatnonzero(period_of == number).tolist():
                before = min(periods.origin, horizons[place])
                yield place, before + area + _area(period, takes_time * passed[place])
            if number < len(periods.edges):
                area = area + _area(period, takes_time * periods.lengths[number])

    def medians(self, causes: slice) -> np.ndarray:
        """The first time at which the curve is down to a half, or a huge one if it never is."""
        if self._are_all(causes):
            return self._times_at(math.log(2))
        found, periods = np.full(self.ratios[:, 0].shape, _NEVER), self.periods
        for start, length, is_instant, period in zip(
            periods.starts, periods.lengths, periods.is_instant, self._walk(causes), strict=True
        ):
            is_here = (found == _NEVER) & (
                period.floor + period.exposed * np.exp(-period.hazard * length) < 0.5
            )
            hazard, exposed, floor = (np.broadcast_to(each, found.shape)[is_here] for each in period)
            found[is_here] = start if is_instant else start + np.log(exposed / (0.5 - floor)).clip(0) / hazard
        return found

    def log_likelihood(self, times: np.ndarray, causes: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """An event has a probability at an instant, and a density at any other time. Cause 0 is censoring."""
        rows, (period, _) = np.arange(len(times)), self.periods.locate(times)
        hazards = self._at_exit(times)
        total = hazards.sum(axis=1)
        # The row did not outlast its instant, whose whole hazard `cumulative` counts.
        step = np.where(self.periods.is_instant[period, None], total + np.log(-np.expm1(-total) / total), 0)
        of_event = np.where(causes[:, None] > 0, np.log(hazards[rows, causes - 1]) + step, 0)
        return of_event - self.cumulative(times) + (self.cumulative(entries) if entries.max() > 0 else 0)

    def _at_exit(self, times: np.ndarray) -> np.ndarray:
        """Each row's hazards at its own time: (rows, causes, draws)."""
        rows, (period, _) = np.arange(len(times)), self.periods.locate(times)
        ratios = self.ratios[rows[:, None], self.stages[:, period].T]
        return self.baseline[rows % len(self.baseline), :, period] * ratios

    def _are_all(self, causes: slice) -> bool:
        return len(self.stages[causes]) == len(self.stages)

    def _times_at(self, cumulative: float) -> np.ndarray:
        """When the cumulative hazard of all the causes reaches a value. This needs no exponentials."""
        periods, shape = self.periods, self.ratios[:, 0].shape
        times, left = np.full(shape, periods.origin), np.full(shape, cumulative)
        for number, (length, is_instant) in enumerate(zip(periods.lengths, periods.is_instant, strict=True)):
            parts = [
                self.baseline[:, cause, number] * self.ratios[:, stage]
                for cause, stage in enumerate(self.stages[:, number])
            ]
            hazard = sum(parts[1:], parts[0])
            if not is_instant:
                times += np.minimum(left / hazard, length)
            np.maximum(left - length * hazard, 0, out=left)
        return times

    def _walk(self, causes: slice) -> Iterator[_Period]:
        alive, curve = np.ones_like(self.ratios[:, 0]), np.ones_like(self.ratios[:, 0])
        for number, length in enumerate(self.periods.lengths):
            hazards = self.baseline[:, :, number] * self.ratios[:, self.stages[:, number]]
            hazard = hazards.sum(axis=1)
            left = np.exp(-hazard * length)
            if self._are_all(causes):
                yield _Period(hazard, alive, 0.0)
            else:
                exposed = alive * hazards[:, causes].sum(axis=1) / hazard
                floor = np.maximum(curve - exposed, 0)
                yield _Period(hazard, exposed, floor)
                curve = floor + exposed * left
            alive = alive * left


def _area(period: _Period, length: float) -> np.ndarray:
    return period.floor * length - period.exposed * np.expm1(-period.hazard * length) / period.hazard


def summarised(
    draws: Iterator[tuple[int, np.ndarray]],
    shape: tuple[int, int],
    probabilities: Sequence[float] | np.ndarray,
    most: np.ndarray,
) -> np.ndarray:
    """The mean of each place's draws, and then their quantiles up to its `most`: (*shape, 1 + quantiles)."""
    found = np.empty((*shape, 1 + len(probabilities)))
    for place, own in draws:
        found[:, place, 0] = own.mean(axis=1)
        if len(probabilities):
            found[:, place, 1:] = draw_quantiles(own, np.array(probabilities), (0, most[place]))
    return found

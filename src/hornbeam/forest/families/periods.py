"""The periods in which a baseline hazard is constant, and the stages in which a hazard ratio is.

A period runs from just after one edge to the next, which it includes. Where two edges are equal, the period
between them is an *instant*: a time that many events share, at which survival drops by a step.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.rounding import roundest

_MAX_EVEN_PERIODS, _EVENTS_PER_PERIOD = 24, 5
_MAX_ADDED_EDGES = 24
_LEAST_GAIN = 5.0  # in log likelihood. A constant hazard gets a needless edge in about one period in 20.
_SMALLEST_RISK_SET = 1 / 100  # of the largest. Smaller ones all count as of one size.
_MAX_CANDIDATES = 20_000


class Periods(NamedTuple):
    origin: float  # The first period starts here, and the last has no end.
    edges: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.append(self.origin, self.edges)

    @property
    def is_instant(self) -> np.ndarray:
        return np.append(self.edges, np.inf) == self.starts

    @property
    def lengths(self) -> np.ndarray:
        """An instant counts as 1 long, so that a period's cumulative hazard is always hazard times length."""
        return np.where(self.is_instant, 1.0, np.diff(self.starts, append=np.inf))

    def locate(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each time's period, and how much of that period's length has passed by then."""
        period = np.searchsorted(self.edges, times)
        is_instant, starts = self.is_instant, self.starts
        following = np.minimum(period + 1, len(self.edges))
        period = np.where(is_instant[following] & (starts[following] == times), following, period)
        passed = times - starts[period]
        return period, np.where(is_instant[period], passed == 0, np.maximum(passed, 0))


def choose_periods(target: SurvivalTarget) -> Periods:
    """Give heavy ties their instants, part the other events evenly, and then add the hazard's change points.

    No choice depends on the unit of time, and no edge is a time that under three rows have.
    """
    risk = _RiskTable(target)
    n_events = risk.events.sum()
    n_even = int(max(1, min(2 * n_events ** (1 / 3), n_events / _EVENTS_PER_PERIOD, _MAX_EVEN_PERIODS)))
    shares = risk.events.sum(axis=1) / n_events
    is_instant = (risk.n_rows >= MIN_ROWS) & (shares >= 1 / (2 * n_even)) & (shares > 0)
    is_instant |= (risk.times == 0) & (shares > 0)
    instants, origin = risk.times[is_instant], _origin(target)

    is_spread = (shares > 0) & ~is_instant
    before, after = (ends[is_spread] for ends in risk.surroundings())
    # Each instant ends a period already, so only the stretches with more than their share are parted.
    stretch, passed = np.searchsorted(instants, risk.times[is_spread]), np.cumsum(shares[is_spread])
    even = []
    for rows in np.split(np.arange(len(stretch)), np.flatnonzero(np.diff(stretch)) + 1):
        if len(rows):
            own = passed[rows] - passed[rows[0]] + shares[is_spread][rows[0]]
            n_parts = max(1, round(own[-1] * n_even))
            cuts = own[-1] * (np.arange(1, n_parts) - 1e-9) / n_parts
            even += after[rows[np.searchsorted(own, cuts)]].tolist()
    even += before[_risk_set_doublings(risk.at_risk()[is_spread])].tolist()
    step = len(after) // _MAX_CANDIDATES + 1
    # The longest gaps between events are where a hazard is likeliest to change.
    gaps = np.argsort(before[1:] - after[:-1])[-_MAX_ADDED_EDGES:]
    candidates = np.concatenate([before[::step], after[::-step], before[gaps + 1], after[gaps]])
    candidates = np.unique(np.concatenate([candidates, even, instants, [origin, np.inf]]))
    candidates = candidates[candidates >= origin]
    spread_events = np.cumsum(np.vstack([0 * risk.events[:1], risk.events * is_spread[:, None]]), axis=0)
    events = spread_events[np.searchsorted(risk.times, candidates, "right")]
    kept = np.flatnonzero(np.isin(candidates, [*even, *instants, origin, np.inf]))
    added = list(_change_points(events, risk.exposure_until(candidates), kept))
    edges = candidates[np.union1d(kept, np.array(added, int))[1:-1]]
    return Periods(origin, np.sort(np.append(edges[edges <= risk.times[-1]], instants)))


def choose_stages(events: np.ndarray, n_stages: int) -> np.ndarray:
    """Each period's stage, given its events. Stages are runs of periods, with about equally many events."""
    middles = (np.cumsum(events) - events / 2) / (events.sum() or 1)
    # A period without events stays with the last that had some.
    stages = np.maximum.accumulate(np.where(events > 0, (middles * n_stages).astype(np.int64), 0))
    stages = np.maximum(stages, stages[np.argmax(events > 0)])
    return np.unique(stages, return_inverse=True)[1]


class _RiskTable:
    """The distinct durations, with the events of each cause at each."""

    def __init__(self, target: SurvivalTarget) -> None:
        self._target, cause = target, target.cause_codes
        self.times, place, self.n_rows = np.unique(target.y, return_inverse=True, return_counts=True)
        self.events = np.column_stack(
            [np.bincount(place, target.row_weights * (cause == code)) for code in range(1, cause.max() + 1)]
        )

    def surroundings(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends of a short stretch around each time. A tied time stands for the stretch that it ends."""
        gaps = np.diff(self.times, prepend=0, append=np.inf)
        width, is_tied = np.minimum(gaps[:-1], gaps[1:]), self.n_rows >= MIN_ROWS
        # Ends are found from the neighbours, so that those which should coincide do so exactly.
        earlier, later = np.append(0, self.times[:-1]), np.append(self.times[1:], np.inf)
        is_near = gaps[:-1] <= width * (1 + 1e-6)
        start = np.where(is_near, earlier, self.times - width)
        end = np.where(gaps[1:] <= width * (1 + 1e-6), later, self.times + width)
        is_shared = np.append(True, is_tied[:-1]) | ~is_near
        before = np.where(is_tied & is_shared, start, (start + self.times) / 2)
        return before, np.where(is_tied, self.times, (self.times + end) / 2)

    def at_risk(self) -> np.ndarray:
        """The weight of the rows at risk at each time."""
        target, n_times = self._target, len(self.times)
        n_reached = (np.searchsorted(self.times, ends, "right") for ends in (target.y, target.entry_times))
        ending, entering = (np.bincount(each, target.row_weights, n_times + 1) for each in n_reached)
        return np.cumsum((ending - entering)[:0:-1])[::-1]

    def exposure_until(self, times: np.ndarray) -> np.ndarray:
        """The rows' total time at risk up to each time, in units of the longest duration."""
        unit, weight = self.times[-1], self._target.row_weights
        times = np.minimum(times / unit, 1)

        def total(ends: np.ndarray) -> np.ndarray:
            order = np.argsort(ends)
            n_ended = np.searchsorted(ends[order], times)
            ended = np.append(0, np.cumsum((weight * ends)[order]))[n_ended]
            return ended + times * np.append(np.cumsum(weight[order][::-1])[::-1], 0)[n_ended]

        entry = self._target.entry
        return total(self._target.y / unit) - (0 if entry is None else total(entry / unit))


def _risk_set_doublings(at_risk: np.ndarray) -> np.ndarray:
    """The places at which the risk set has doubled, as rows enter, or halved, as they leave.

    A period's hazard is mostly that of its part with the most rows, and would mislead for its other parts.
    """
    sizes = np.minimum(np.maximum.accumulate(at_risk), np.maximum.accumulate(at_risk[::-1])[::-1])
    largest = sizes.max(initial=0)
    halvings = np.log2(largest / np.maximum(sizes, largest * _SMALLEST_RISK_SET)).astype(int)
    return np.flatnonzero(np.diff(halvings, prepend=0))


def _origin(target: SurvivalTarget) -> float:
    """A round time at or just after the first entry. Nothing is known of the hazard before it."""
    if target.entry is None or not target.entry.all():
        return 0.0
    first = target.entry[target.entry < target.y].min(keepdims=True)
    first_event = target.y[target.cause_codes > 0].min(keepdims=True)
    return roundest(first, first + (first_event - first) / 4)[1]


def _change_points(events: np.ndarray, exposure: np.ndarray, kept: np.ndarray) -> Iterator[int]:
    """Binary segmentation: add the edges that most raise the Poisson likelihood, among the candidates.

    `events` (candidates, causes) and `exposure` are cumulative, and `kept` holds the places of the edges.
    """
    waiting: list[tuple[float, int, int, int]] = []

    def fit(counts: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
        counts = np.maximum(counts, 0)
        return scipy.special.xlogy(counts, counts / np.maximum(at_risk, 1e-300)[..., None]).sum(axis=-1)

    def consider(first: int, last: int) -> None:
        counts, at_risk = events[first + 1 : last + 1] - events[first], exposure[first + 1 : last + 1]
        at_risk = at_risk - exposure[first]
        left, right = at_risk[:-1], at_risk[-1] - at_risk[:-1]
        gains = fit(counts[:-1], left) + fit(counts[-1] - counts[:-1], right) - fit(counts[-1], at_risk[-1])
        gains = np.where((left > 0) & (right > 0), gains, 0)
        if gains.max(initial=0) > _LEAST_GAIN + events.shape[1] - 1:
            heapq.heappush(waiting, (-gains.max(), first, first + 1 + int(gains.argmax()), last))

    for first, last in zip(kept[:-1].tolist(), kept[1:].tolist(), strict=True):
        consider(first, last)
    for _ in range(_MAX_ADDED_EDGES):
        if waiting:
            _, first, place, last = heapq.heappop(waiting)
            yield place
            consider(first, place)
            consider(place, last)

"""Scores of held-out durations, of which some are censored, beside the Kaplan-Meier curve."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from hornbeam.forest.families.scoring.held_out import HeldOut, Split
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.table.rounding import roundest

if TYPE_CHECKING:
    from hornbeam.forest.families.survival import Survival

_TIME_QUANTILES, _HORIZON_QUANTILES = (0.1, 0.9), (0.7, 0.8)  # of the events' times
_N_TIMES = 16
_MAX_BINS, _EVENTS_PER_BIN = 8, 20
_MAX_STANDING_FOR = 100  # A row stands for at most this many that are not observed.
_LEAST_LEFT = 1e-6


def score_survival(
    split: Split, family: "Survival", draws: OutOfFoldDraws, fitted: Sequence[SurvivalTarget]
) -> HeldOut | None:
    """Score the draws' risks and curves. The result is None if no held-out row had the event.

    Curves are scored by the time since each row's entry, since only what followed it was open to chance.
    """
    target = draws.target
    if not target.event.any():
        return None
    entries, start = target.entry_times, np.maximum(target.entry_times, 0)[:, None]
    followed = replace(target, y=target.y - start[:, 0], entry=None)
    first, last = np.quantile(followed.y[target.event], _TIME_QUANTILES)
    low, high = np.quantile(followed.y[target.event], _HORIZON_QUANTILES)[:, None]
    _, horizon = roundest(low, high if high > low else 1.05 * low)
    times = np.linspace(first, last, _N_TIMES)
    predict = partial(family.hazards(draws).curves_after, entries, causes=family.chosen())
    curves, guesses = predict(start + times), np.empty((len(start), _N_TIMES))
    for number, own in enumerate(fitted):
        rows = draws.fold == number
        guesses[rows] = kaplan_meier_after(own, entries[rows], start[rows] + times)
    scores, baseline = (
        {
            "concordance": concordance(target, risk, draws.fold),
            "integrated_brier_score": float(brier_scores(followed, chances, times).mean()),
        }
        for risk, chances in ((family.mean(draws), curves), (np.zeros(len(curves)), guesses))
    )
    reliability = _reliability(followed, lambda ends: predict(start + ends[:, None])[:, 0], horizon)
    sizes, predicted, happened, _ = np.transpose(reliability)
    scores["calibration_error"] = float(np.average(np.abs(predicted - happened), weights=sizes))
    found = HeldOut(split, len(curves), len(fitted), scores, baseline, reliability=reliability)
    return replace(found, horizon=horizon, since_entry=target.entry is not None)


def _reliability(
    target: SurvivalTarget, curve_at: Callable[[np.ndarray], np.ndarray], horizon: float
) -> list[tuple[int, float, float, float]]:
    """Bins as in `HeldOut.reliability`. One that is censored before the horizon is judged where it ends."""
    ends, n_bins = (
        np.full(len(target.y), horizon),
        np.clip(target.event.sum() // _EVENTS_PER_BIN, 1, _MAX_BINS),
    )
    bins, reliability = np.array_split(np.argsort(-curve_at(ends), kind="stable"), n_bins), []
    for rows in bins:
        ends[rows] = (
            min(horizon, target.y[rows].max()) if _RiskSets.of(target.take(rows)).alive[-1] > 0 else horizon
        )
    curve = curve_at(ends)
    for rows in bins:
        own = target.take(rows)
        (observed,), (error,) = kaplan_meier(own, ends[rows[:1]])
        reliability.append((len(rows), 1 - own.average(curve[rows]), 1 - float(observed), float(error)))
    return reliability


class _RiskSets(NamedTuple):
    """At each distinct duration, the weight of the rows at risk, of their events, and of all their causes."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    ended: np.ndarray

    @classmethod
    def of(cls, target: SurvivalTarget) -> Self:
        times, place = np.unique(target.y, return_inverse=True)
        weight = target.row_weights
        at_risk = np.cumsum(np.bincount(place, weight)[::-1])[::-1]
        if target.entry is not None:
            n_times_passed = np.searchsorted(times, target.entry_times, "right")
            at_risk -= np.cumsum(np.bincount(n_times_passed, weight, len(times) + 1)[:0:-1])[::-1]
        events, ended = (np.bincount(place, weight * each) for each in (target.event, target.cause_codes > 0))
        return cls(times, np.maximum(at_risk, np.maximum(ended, 1e-300)), events, ended)

    @property
    def alive(self) -> np.ndarray:
        """The chance of having met no cause: before the first time, and after each."""
        return np.append(1, np.cumprod(1 - self.ended / self.at_risk))


def kaplan_meier(target: SurvivalTarget, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chance of no event by each time, and Greenwood's standard error.

    With competing causes, that is one less Aalen and Johansen's estimate of the event's incidence.
    """
    sets = _RiskSets.of(target)
    reaching, left = sets.alive[:-1], sets.at_risk - sets.ended
    jumps = reaching * sets.events / sets.at_risk
    incidence, steps = np.append(0, np.cumsum(jumps)), np.searchsorted(sets.times, times, "right")
    greenwood = sets.ended / sets.at_risk / np.where(left > 0, left, np.inf)

    def variance(step: int) -> float:
        later = incidence[step] - incidence[1:]
        of_jump = jumps * (reaching * (1 - sets.events / sets.at_risk) - 2 * later) / sets.at_risk
        return float((later**2 * greenwood + of_jump)[:step].sum())

    return np.maximum(1 - incidence[steps], 0), np.sqrt(np.maximum(list(map(variance, steps)), 0))


def kaplan_meier_after(target: SurvivalTarget, entries: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The same estimate for rows that were still at risk at their entries. `times` is (rows, times) too."""
    sets = _RiskSets.of(target)
    # A small early risk set may end altogether, which must not erase what the later ones show.
    alive = np.append(1, np.cumprod(np.maximum(1 - sets.ended / sets.at_risk, _LEAST_LEFT)))
    to_come = np.append(np.cumsum((alive[:-1] * sets.events / sets.at_risk)[::-1])[::-1], 0)
    first, last = (np.searchsorted(sets.times, each, "right") for each in (entries[:, None], times))
    return np.clip(1 - (to_come[first] - to_come[last]) / np.maximum(alive[first], 1e-300), 0, 1)


def brier_scores(target: SurvivalTarget, curves: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The Brier score at each time (Graf et al. 1999), of rows that all enter at 0.

    A row counts also for those like it that were censored. So its weight is its part of the Kaplan-Meier
    estimate: of the step at which it ended, or else of what is left.
    """
    sets, weight, y = _RiskSets.of(target), target.row_weights, target.y[:, None]
    is_at_risk = times < y
    left = sets.alive[np.searchsorted(sets.times, times, "right")]
    of_left = left / np.maximum(np.einsum("r,rt->t", weight, is_at_risk), 1e-300)
    of_step = (sets.alive[:-1] / sets.at_risk)[np.searchsorted(sets.times, y)]
    parts = np.where(y <= times, of_step * (target.cause_codes > 0)[:, None], of_left * is_at_risk)
    parts = np.minimum(parts, _MAX_STANDING_FOR / weight.sum())
    is_free = (y > times) | ~target.event[:, None]
    return np.einsum("r,rt->t", weight, parts * (is_free - curves) ** 2)


def concordance(target: SurvivalTarget, risk: np.ndarray, fold: np.ndarray | None = None) -> float:
    """Harrell's C: among pairs whose order is known, the share where the riskier row's event came first.

    A pair is an event and a row of its fold that was at risk then, and did not have the event then too.
    """
    lead = n_pairs = 0.0
    for number in [None] if fold is None else np.unique(fold):
        rows = np.arange(len(risk)) if fold is None else np.flatnonzero(fold == number)
        own, (_, rank) = target.take(rows), np.unique(risk[rows], return_inverse=True)
        weight, first, late = own.row_weights, np.flatnonzero(own.event), np.flatnonzero(own.entry_times > 0)
        # Going back in time, a row joins the risk set at its duration, and leaves it at its entry.
        times = np.concatenate([own.y, own.entry_times[late], own.y[first]])
        turn = np.concatenate([2 * own.event, np.zeros(len(late)), np.ones(len(first))])
        order = np.lexsort([turn, -times])
        joining = np.concatenate([weight, -weight[late], np.zeros(len(first))])[order]
        asking = np.append(np.zeros(len(rows) + len(late)), weight[first])[order]
        lead += _signed_pairs(np.concatenate([rank, rank[late], rank[first]])[order], joining, asking)
        n_pairs += float(np.sum(asking * np.cumsum(joining)))
    return 0.5 + lead / (2 * n_pairs or 1)


def _signed_pairs(ranks: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> float:
    """The sum over i < j of earlier[i] later[j] sign(ranks[j] - ranks[i]), in n log n.

    A pair is counted at the highest bit in which its ranks differ. Sorting by each bit in turn keeps together
    the places that agree in all higher bits, and in their order.
    """
    total = 0.0
    for bit in reversed(range(int(ranks.max(initial=0)).bit_length())):
        is_high = (ranks >> bit) & 1 == 1
        is_first = np.diff(ranks >> (bit + 1), prepend=-1) != 0
        firsts = np.maximum.accumulate(np.where(is_first, np.arange(len(ranks)), 0))
        for sign, is_asking in (1, is_high), (-1, ~is_high):
            sums = np.append(0, np.cumsum(earlier * ~is_asking))
            total += sign * float(np.sum(later * is_asking * (sums[:-1] - sums[firsts])))
        order = np.argsort(is_high, kind="stable")
        ranks, earlier, later = ranks[order], earlier[order], later[order]
    return total

"""Scores of held-out durations, of which some are censored, beside the Kaplan-Meier curve."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hornbeam.forest.families.scoring.held_out import HeldOut, Split
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.table.rounding import round_up

if TYPE_CHECKING:
    from hornbeam.forest.families.survival import Survival

_ROWS_COMPARED = 3000
_TIME_QUANTILES = (0.1, 0.9)  # of the events' times
_N_TIMES = 16
_MAX_BINS, _EVENTS_PER_BIN = 8, 20
_LEAST_UNCENSORED = 0.01


def score_survival(
    split: Split, family: "Survival", draws: OutOfFoldDraws, fitted: Sequence[SurvivalTarget]
) -> HeldOut | None:
    """Score the draws' risks and curves. The result is None if no held-out row had the event."""
    target, ratios = draws.target, family.mean_draws(draws)
    if not target.event.any():
        return None
    first, last = np.quantile(target.y[target.event], _TIME_QUANTILES)
    horizon = round_up(float(np.quantile(target.y[target.event], 0.75)), 2)
    times = np.append(np.linspace(first, last, _N_TIMES), horizon)
    curves = np.column_stack([np.exp(-ratios * family.baseline(draws, time)).mean(axis=1) for time in times])
    guesses = np.array([kaplan_meier(each, times)[0] for each in fitted])[draws.fold]
    scores, baseline = (
        {
            "concordance": concordance(target, risk, draws.fold),
            "integrated_brier_score": float(brier_scores(target, chances[:, :-1], times[:-1]).mean()),
        }
        for risk, chances in ((family.mean(draws), curves), (np.zeros(len(curves)), guesses))
    )
    n_bins = np.clip(target.event.sum() // _EVENTS_PER_BIN, 1, _MAX_BINS)
    reliability = []
    for rows in np.array_split(np.argsort(-curves[:, -1], kind="stable"), n_bins):
        own = target.take(rows)
        (observed,), (error,) = kaplan_meier(own, times[-1:])
        reliability.append((len(rows), 1 - own.average(curves[rows, -1]), 1 - float(observed), float(error)))
    sizes, predicted, happened, _ = np.transpose(reliability)
    scores["calibration_error"] = float(np.average(np.abs(predicted - happened), weights=sizes))
    return HeldOut(
        split, len(curves), len(fitted), scores, baseline, reliability=reliability, horizon=horizon
    )


def kaplan_meier(target: SurvivalTarget, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chance of no event by each time, and Greenwood's standard error."""
    distinct, events, at_risk = _risk_sets(target)
    steps, left = np.searchsorted(distinct, times, "right"), np.maximum(at_risk - events, 0)
    curve = np.append(1, np.cumprod(left / at_risk))[steps]
    variance = np.append(0, np.cumsum(events / at_risk / np.where(left > 0, left, math.inf)))[steps]
    return curve, curve * np.sqrt(variance)


def brier_scores(target: SurvivalTarget, curves: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The Brier score at each time. A row counts for those like it that were censored (Graf et al. 1999)."""
    distinct, events, at_risk = _risk_sets(target)
    later = np.append(at_risk[1:], 0)  # In a tie, events come before censoring.
    uncensored = np.append(1, np.cumprod(later / np.maximum(at_risk - events, later + 1e-300)))
    uncensored = np.maximum(uncensored, _LEAST_UNCENSORED)
    is_alive = target.y[:, None] > times
    weights = np.where(
        is_alive,
        1 / uncensored[np.searchsorted(distinct, times, "right")],
        (target.event / uncensored[np.searchsorted(distinct, target.y)])[:, None],
    )
    return np.average(weights * (is_alive - curves) ** 2, axis=0, weights=target.row_weights)


def concordance(target: SurvivalTarget, risk: np.ndarray, fold: np.ndarray) -> float:
    """Harrell's C: among pairs whose order is known, the share where the riskier row's event came first."""
    rows = np.arange(0, len(risk), len(risk) // _ROWS_COMPARED + 1)
    target, risk, fold = target.take(rows), risk[rows], fold[rows]
    first = np.flatnonzero(target.event)[:, None]
    is_later = (target.y > target.y[first]) | ((target.y == target.y[first]) & ~target.event)
    pairs = (is_later & (fold == fold[first])) * target.row_weights * target.row_weights[first]
    return 0.5 + float(np.sum(pairs * np.sign(risk[first] - risk)) / (2 * pairs.sum() or 1))


def _risk_sets(target: SurvivalTarget) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times, the weight of their events, and that of the rows which reach them."""
    distinct, place = np.unique(target.y, return_inverse=True)
    at_risk = np.cumsum(np.bincount(place, target.row_weights)[::-1])[::-1]
    return distinct, np.bincount(place, target.row_weights * target.event), at_risk

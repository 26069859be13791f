"""Scores of held-out numbers and of their intervals, beside a baseline that ignores the columns."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hornbeam.forest.families.scoring.held_out import LEVELS, HeldOut, Split, reliability_bins
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import weighted
from hornbeam.table.columns import MIN_ROWS

if TYPE_CHECKING:
    from hornbeam.forest.families.base import NumericFamily

_LEVELS = np.array(LEVELS)
_ENDS = np.concatenate([(1 - _LEVELS) / 2, (1 + _LEVELS) / 2])
_ROWS_FOR_WIDTHS = 400


def score_numbers(
    split: Split, parts: Sequence[tuple["NumericFamily", OutOfFoldDraws]], fitted: Sequence[Target]
) -> HeldOut:
    """Score each part by its own family, which other rows calibrated. `fitted` holds each fit's rows."""
    draws = OutOfFoldDraws.joined([rows for _, rows in parts])
    target, y = draws.target, draws.target.y
    mean, median, below, at_most = np.concatenate([_summarise(*part) for part in parts]).T
    is_inside = (at_most[:, None] >= _ENDS[: len(LEVELS)]) & (below[:, None] < _ENDS[len(LEVELS) :])
    some = [rows.take(np.arange(0, rows.n_rows, len(y) // _ROWS_FOR_WIDTHS + 1)) for _, rows in parts]
    ends = np.concatenate(
        [family.quantiles(rows, _ENDS) for (family, _), rows in zip(parts, some, strict=True)]
    )
    guesses = np.array([_baseline_predictions(each) for each in fitted])[draws.fold]
    rate, middle, low, high = guesses[:, 0], guesses[:, 1], *np.split(guesses[:, 2:], 2, axis=1)

    def errors(mean: np.ndarray, median: np.ndarray) -> dict[str, float]:
        unit = float(np.abs(mean - y).max()) or 1.0
        bias = target.average(mean - y)
        return {
            "rmse": unit * math.sqrt(target.average(((mean - y) / unit) ** 2)),
            "mae": target.average(np.abs(median - y)),
            # Over all of equal folds the baseline's errors cancel, but for rounding.
            "bias": bias if abs(bias) > 1e-10 * unit else 0.0,
        }

    def by_level(values: np.ndarray, weight: np.ndarray) -> dict[float, float]:
        return dict(zip(LEVELS, np.average(values, axis=0, weights=weight).tolist(), strict=True))

    return HeldOut(
        split,
        len(y),
        len(fitted),
        scores=errors(mean, median),
        baseline=errors(weighted(rate, target.exposure), middle),
        coverage=by_level(is_inside, target.row_weights),
        widths=by_level(
            ends[:, len(LEVELS) :] - ends[:, : len(LEVELS)], OutOfFoldDraws.joined(some).target.row_weights
        ),
        baseline_coverage=by_level((low <= y[:, None]) & (y[:, None] <= high), target.row_weights),
        baseline_widths=by_level(high - low, target.row_weights),
        reliability=reliability_bins(mean, y, target.row_weights),
        tied=target.average(at_most - below > 1e-6),
    )


def _summarise(family: "NumericFamily", draws: OutOfFoldDraws) -> np.ndarray:
    """Each row's mean and median, and the probabilities of less than its outcome and of at most that."""
    y = draws.target.y
    below, at_most = (1 - family.exceedance(draws, each) for each in (np.nextafter(y, -np.inf), y))
    return np.column_stack([family.mean(draws), family.quantiles(draws, np.array([0.5])), below, at_most])


def _baseline_predictions(fitted: Target) -> np.ndarray:
    """The rows' mean for an exposure of 1, their median, and interval ends short of the extremes."""
    least = min((MIN_ROWS + 0.5) / len(fitted.y), 0.5)
    probabilities = np.append(0.5, _ENDS.clip(least, 1 - least))
    rate = fitted.average(fitted.y) / (fitted.average(fitted.exposure) if fitted.exposure is not None else 1)
    return np.append(
        rate, np.quantile(fitted.y, probabilities, weights=fitted.row_weights, method="inverted_cdf")
    )

"""Scoring tested rows, beside a baseline that ignores the columns."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from hornbeam.forest.estimators.tested_rows import TestedRows
from hornbeam.forest.families.base import Family, NumericFamily, Target
from hornbeam.forest.families.survival import Survival
from hornbeam.forest.posterior.held_out import LEVELS, HeldOut, Split
from hornbeam.table.columns import MIN_ROWS

_LEVELS = np.array(LEVELS)
_ENDS = np.concatenate([(1 - _LEVELS) / 2, (1 + _LEVELS) / 2])
_ROWS_FOR_WIDTHS = 400
_MAX_GROUPS, _ROWS_PER_GROUP = 10, 20


def row_losses(family: Family, tested: TestedRows, unit: float) -> np.ndarray:
    """Log losses, or squared errors in this `unit`."""
    y = tested.target.y
    if isinstance(family, Survival):
        # The unit takes the log density of a time of any scale to about that of a probability.
        densities = family.log_likelihood(tested, np.column_stack([y, tested.target.event])).mean(axis=1)
        return -densities - tested.target.event * math.log(unit)
    predicted = family.mean(tested)
    if isinstance(family, NumericFamily):
        return np.square((predicted - y) / unit)
    return -np.log(np.maximum(predicted[np.arange(len(y)), y], np.finfo(float).eps))


def ranked_probability_scores(chances: np.ndarray, y: np.ndarray) -> np.ndarray:
    misses = chances.cumsum(axis=1) - (y[:, None] <= np.arange(chances.shape[1]))
    return np.square(misses).sum(axis=1) / (chances.shape[1] - 1)


def score_numbers(
    split: Split, parts: Sequence[tuple[NumericFamily, TestedRows]], fitted: Sequence[Target]
) -> HeldOut:
    """Each part's family was calibrated on other rows. `fitted` holds what each fold's fit saw."""
    tested = TestedRows.joined([rows for _, rows in parts])
    target, y = tested.target, tested.target.y
    mean, median, below, at_most = np.concatenate([_summarise(*part) for part in parts]).T
    is_inside = (at_most[:, None] >= _ENDS[: len(LEVELS)]) & (below[:, None] < _ENDS[len(LEVELS) :])
    some = [rows.take(np.arange(0, len(rows.fold), len(y) // _ROWS_FOR_WIDTHS + 1)) for _, rows in parts]
    ends = np.concatenate(
        [family.quantiles(rows, _ENDS) for (family, _), rows in zip(parts, some, strict=True)]
    )
    guesses = np.array([_ignoring_columns(each) for each in fitted])[tested.fold]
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
        baseline=errors(rate * target.exposure if len(target.exposure) else rate, middle),
        coverage=by_level(is_inside, target.weights),
        widths=by_level(
            ends[:, len(LEVELS) :] - ends[:, : len(LEVELS)], TestedRows.joined(some).target.weights
        ),
        baseline_coverage=by_level((low <= y[:, None]) & (y[:, None] <= high), target.weights),
        baseline_widths=by_level(high - low, target.weights),
        reliability=_reliability(mean, y, target.weights),
        tied=target.average(at_most - below > 1e-6),
    )


def _summarise(family: NumericFamily, tested: TestedRows) -> np.ndarray:
    """Each row's mean and median, and the probabilities of less than its outcome and of at most that."""
    y = tested.target.y
    below, at_most = (1 - family.exceedance(tested, each) for each in (np.nextafter(y, -np.inf), y))
    return np.column_stack([family.mean(tested), family.quantiles(tested, np.array([0.5])), below, at_most])


def _ignoring_columns(fitted: Target) -> np.ndarray:
    """The mean for an exposure of 1, the median, and the intervals' ends, short of the extremes."""
    least = min((MIN_ROWS + 0.5) / len(fitted.y), 0.5)
    probabilities = np.append(0.5, _ENDS.clip(least, 1 - least))
    rate = fitted.average(fitted.y) / (fitted.average(fitted.exposure) if len(fitted.exposure) else 1)
    return np.append(
        rate, np.quantile(fitted.y, probabilities, weights=fitted.weights, method="inverted_cdf")
    )


def score_classes(
    split: Split,
    family: Family,
    tested: TestedRows,
    fitted: Sequence[Target],
    class_weights: np.ndarray,
    *,
    is_ordered: bool = False,
) -> HeldOut:
    y, predicted = tested.target.y, family.mean(tested)
    n_classes = predicted.shape[1]
    of_class = class_weights if len(class_weights) else np.ones(n_classes)
    weight = tested.target.weights * (of_class[y] if of_class[y].any() else 1)
    counts = np.array([np.bincount(each.y, each.weights, n_classes) + 1e-9 for each in fitted]) * of_class
    shares = (counts / counts.sum(axis=1, keepdims=True))[tested.fold]

    def scores(chances: np.ndarray) -> dict[str, float]:
        losses = {
            "log_loss": -np.log(np.maximum(chances[np.arange(len(y)), y], np.finfo(float).eps)),
            "error_rate": chances.argmax(axis=1) != y,
            "expected_error_rate": 1 - chances.max(axis=1),
        }
        if is_ordered:
            losses["ranked_probability_score"] = ranked_probability_scores(chances, y)
        return {name: float(np.average(values, weights=weight)) for name, values in losses.items()}

    model, baseline = scores(predicted), scores(shares)
    if n_classes == 2 and np.ptp(y[weight > 0]):
        model["auc"], baseline["auc"] = float(roc_auc_score(y, predicted[:, 1], sample_weight=weight)), 0.5
    named: Any = 1 if n_classes == 2 else predicted.argmax(axis=1)
    reliability = _reliability(predicted[np.arange(len(y)), named], (y == named) * 1.0, weight)
    return HeldOut(split, len(y), len(fitted), model, baseline, {}, {}, {}, {}, reliability)


def _reliability(
    predicted: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> list[tuple[int, float, float, float]]:
    counted = np.flatnonzero(weight)
    n_groups = np.clip(len(counted) // _ROWS_PER_GROUP, 1, _MAX_GROUPS)
    groups, unit = [], float(np.abs(y).max()) or 1.0
    for rows in np.array_split(counted[np.argsort(predicted[counted], kind="stable")], n_groups):
        share = weight[rows] / weight[rows].sum()
        observed = float(np.sum(share * y[rows]))
        error = unit * math.sqrt(np.sum((share * (y[rows] - observed) / unit) ** 2))
        groups.append((len(rows), float(np.sum(share * predicted[rows])), observed, error))
    return groups

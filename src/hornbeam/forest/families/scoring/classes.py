"""Scores of held-out classes, beside a baseline that predicts each class's share of the fitted rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.forest.families.scoring.held_out import HeldOut, Split, reliability_bins
from hornbeam.forest.families.scoring.ranking import area_under_roc, rank_rare_class
from hornbeam.forest.families.target import ClassTarget


def score_classes(
    split: Split, predicted: np.ndarray, target: ClassTarget, fold: np.ndarray, fitted: Sequence[ClassTarget]
) -> HeldOut:
    """Score probabilities of (rows, classes). `fitted` holds the rows that each fold's fit saw."""
    y, n_classes = target.y, target.n_classes
    class_weights = np.ones(n_classes) if target.class_weights is None else target.class_weights
    weight = target.row_weights * (class_weights[y] if class_weights[y].any() else 1)
    counts = np.array([np.bincount(each.y, each.row_weights, n_classes) + 1e-9 for each in fitted])
    counts *= class_weights
    shares = (counts / counts.sum(axis=1, keepdims=True))[fold]

    def scores(chances: np.ndarray) -> dict[str, float]:
        losses = {
            "log_loss": log_losses(chances, y),
            "error_rate": chances.argmax(axis=1) != y,
            "expected_error_rate": 1 - chances.max(axis=1),
        }
        if target.is_ordered:
            losses["ranked_probability_score"] = ranked_probability_scores(chances, y)
        return {name: float(np.average(values, weights=weight)) for name, values in losses.items()}

    model, baseline = scores(predicted), scores(shares)
    if n_classes == 2 and np.ptp(y[weight > 0]):
        model["auc"], baseline["auc"] = area_under_roc(predicted[:, 1], y == 1, weight), 0.5
    named: Any = 1 if n_classes == 2 else target.positive
    if named is None:
        named = predicted.argmax(axis=1)
    reliability = reliability_bins(predicted[np.arange(len(y)), named], (y == named).astype(float), weight)
    ranking = rank_rare_class(predicted, target, fitted)
    return HeldOut(split, len(y), len(fitted), model, baseline, reliability=reliability, ranking=ranking)


def log_losses(chances: np.ndarray, y: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(chances[np.arange(len(y)), y], np.finfo(float).eps))


def ranked_probability_scores(chances: np.ndarray, y: np.ndarray) -> np.ndarray:
    misses = chances.cumsum(axis=1) - (y[:, None] <= np.arange(chances.shape[1]))
    return np.square(misses).sum(axis=1) / (chances.shape[1] - 1)

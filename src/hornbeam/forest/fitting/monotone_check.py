"""Finding the `monotone` constraints that the data contradict.

Where the outcome falls with a column that must make it rise, the fit is flat. So its errors are positive
below some value of the column and negative above it. Shrinkage towards the mean gives the opposite pattern.
"""

from typing import Any, cast

import numpy as np

from hornbeam.forest.fitting.groups import is_constant_within
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.fitting.trials import group_codes
from hornbeam.forest.posterior.posterior import Forecast, Posterior

_MAX_ROWS = 20_000
_CUTS = np.arange(1, 10) / 10  # quantiles of the column
_STANDARD_ERRORS = 3.7  # At nine cuts, a column with no effect passes this in under one fit in a thousand.


def directions_by_column(training: Training) -> dict[str, int]:
    if training.directions is None:
        return {}
    pairs = zip(training.binner.features, training.directions.tolist(), strict=True)
    return {feature.name: direction for feature, direction in pairs if direction}


def contradicted(posterior: Posterior, training: Training) -> tuple[str, ...]:
    """The constrained columns along which the outcome clearly goes the other way, over part of the range."""
    directions = training.directions
    if directions is None:
        return ()
    if training.n_rows > _MAX_ROWS:
        training = training.take(np.random.default_rng(0).choice(training.n_rows, _MAX_ROWS, replace=False))
    target, rows, found = training.target, np.arange(training.n_rows), []
    weight = target.row_weights
    if target.n_classes and target.class_weights is not None:  # The fit's odds are those of such a sample.
        weight = weight * target.class_weights[target.y]
    known, groups = group_codes(posterior, training), training.groups
    errors = _errors(posterior, training, known)
    for index in np.flatnonzero(directions).tolist():
        codes, own_errors, clusters = training.binned.by_feature()[index], errors, rows
        if known is not None and groups is not None and is_constant_within(groups, codes):
            # The intercepts absorb such a column's effect, and each group is one piece of evidence.
            own_errors, clusters = _errors(posterior, training, None), groups
        used = np.flatnonzero((codes > 0) & (weight > 0))
        falls = (
            _largest_fall(codes[used], directions[index] * each[used], weight[used], clusters[used])
            for each in own_errors
        )
        if len(used) and max(falls) > _STANDARD_ERRORS:
            found.append(training.binner.features[index].name)
    return tuple(found)


def _errors(posterior: Posterior, training: Training, groups: np.ndarray | None) -> list[np.ndarray]:
    """Observed less expected: the number, the rank of the class, or the count of events.

    The first and the last quarter of the events are also counted apart, since crossing hazards cancel out.
    """
    target, family = training.target, cast(Any, posterior.family)
    options: dict[str, Any] = {"groups": groups, "exposure": target.exposure}
    if family.task == "survival":

        def until(time: float) -> np.ndarray:
            (y, cause, entry), is_over = target.as_columns().T, target.y <= time
            cut = np.column_stack([y.clip(max=time), cause * is_over, entry.clip(max=time)])
            expected = posterior.predict(family.expected_events, training.binned, by_row=(cut,), **options)
            return target.event * is_over - expected

        quartiles = np.quantile(target.y[target.event], [0.25, 0.75]) if target.event.any() else (0, 0)
        early, most, whole = map(until, (*quartiles, np.inf))
        return [whole, early, whole - most]
    expected = posterior.predict(Forecast.mean, training.binned, **options)
    errors = target.y - (expected @ np.arange(target.n_classes) if target.n_classes else expected)
    return [errors / (np.abs(errors).max() or 1.0)]


def _largest_fall(codes: np.ndarray, errors: np.ndarray, weight: np.ndarray, clusters: np.ndarray) -> float:
    """By how many (cluster-robust) standard errors the errors below a cut pass those above it, at most."""
    errors, largest = errors - np.average(errors, weights=weight), 0.0
    for cut in np.unique(np.quantile(codes, _CUTS, method="lower")):
        is_below = codes <= cut
        scores = np.bincount(clusters, weight * errors * (is_below - np.average(is_below, weights=weight)))
        if spread := np.linalg.norm(scores):
            largest = max(largest, float(scores.sum() / spread))
    return largest

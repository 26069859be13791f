"""Widening or narrowing outcome intervals until they cover rows that a fit has not seen.

Sweeps are not posterior draws, and real noise is not normal, so raw intervals can miss their level either
way. Short trial fits, each without a fifth of the rows, measure by how much.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hornbeam.forest.posterior import Calibration, Posterior
from hornbeam.forest.predictive import Predictive, interval_ends
from hornbeam.forest.training import Training

LEVEL = 0.9

_FOLDS = 5
_FEWEST_ROWS = 30
_ROWS_TO_HOLD_OUT = 1000  # enough to know the coverage to 1%
_MOST_ROWS = 40_000

Trial = tuple[np.ndarray, np.ndarray]  # the rows to fit, and those held out


def plan_trials(training: Training, rng: np.random.Generator) -> list[Trial]:
    if training.n_rows < _FEWEST_ROWS or training.scale == 0:
        return []
    rows = np.sort(rng.choice(training.n_rows, min(training.n_rows, _MOST_ROWS), replace=False))
    fold = rng.permutation(len(rows)) % _FOLDS
    n_trials = min(_FOLDS, math.ceil(_ROWS_TO_HOLD_OUT * _FOLDS / len(rows)))
    return [(rows[fold != trial], rows[fold == trial]) for trial in range(n_trials)]


def calibrate(
    training: Training, trials: Sequence[Trial], fit: Callable[[Training], Posterior]
) -> Calibration:
    """The stretch about the mean at which intervals at `LEVEL` cover that share of the held-out rows."""
    if not trials:
        return Calibration()
    training = replace(training, link="identity", centre=0.0, scale=1.0)
    needed = np.concatenate(
        [_stretches(fit(training.take(fitted)), training.take(held)) for fitted, held in trials]
    )
    weight = training.weight[np.concatenate([held for _, held in trials])] if len(training.weight) else None
    stretch = float(np.quantile(needed, LEVEL, weights=weight, method="inverted_cdf"))
    return Calibration(noise=stretch, spread=stretch)


def _stretches(posterior: Posterior, held_out: Training) -> np.ndarray:
    """How far each row's interval must be stretched to reach its outcome."""
    predictive = Predictive(posterior)
    mean = predictive.link_mean(held_out.binned)
    reach = predictive.outcome_quantiles(held_out.binned, interval_ends(LEVEL)) - mean
    return ((held_out.y[:, None] - mean) / reach).max(axis=1)

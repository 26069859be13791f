"""Widening or narrowing outcome intervals until they cover rows that a fit has not seen.

Sweeps are not posterior draws, and real noise is not normal, so raw intervals can miss their level either
way. Short trial fits, each tested on rows that it left out, measure by how much, and whether a variance
forest is worth having.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.forest.estimators.training import Training
from hornbeam.forest.posterior.posterior import Calibration, Posterior
from hornbeam.forest.posterior.predictive import Forecast, Predictive, interval_ends
from hornbeam.parallel.tasks import map_on_threads

LEVEL = 0.9

_FOLDS = 5
_MIN_ROWS = 30
_ROWS_TO_HOLD_OUT = 600  # enough to know the coverage to about 1%
_MAX_ROWS = 20_000
_ROWS_WORTH_HALVING = 4000  # From a table of twice this many, a trial fits only half the rows.
_MIN_GAIN = 0.01  # of the interval score. A variance forest makes a fit two or three times slower.

Trial = tuple[np.ndarray, np.ndarray]  # the rows to fit, and those held out


def plan_trials(training: Training, rng: np.random.Generator) -> list[Trial]:
    if training.n_rows < _MIN_ROWS or training.scale == 0:
        return []
    rows = np.sort(rng.choice(training.n_rows, min(training.n_rows, _MAX_ROWS), replace=False))
    fold = rng.permutation(len(rows)) % _FOLDS
    n_trials = min(_FOLDS, math.ceil(_ROWS_TO_HOLD_OUT * _FOLDS / len(rows)))
    n_fitted = max(_ROWS_WORTH_HALVING, training.n_rows // 2)
    return [
        (np.sort(rng.permutation(rows[fold != trial])[:n_fitted]), rows[fold == trial])
        for trial in range(n_trials)
    ]


class Findings(NamedTuple):
    """What the trial fits showed."""

    as_fitted: Calibration = Calibration()
    with_constant_noise: Calibration = Calibration()  # for the same forests without their variance forest
    noise_varies: bool = True  # The variance forest gave clearly better intervals than constant noise.


def run_trials(
    training: Training,
    trials: Sequence[Trial],
    fit: Callable[[Training, np.random.Generator], Posterior],
    rng: np.random.Generator,
    n_threads: int,
) -> Findings:
    """Trials run side by side, each on a random stream of its own."""
    if not trials:
        return Findings()
    standard = replace(training, link="identity", centre=0.0, scale=1.0)

    def run(task: tuple[Trial, np.random.Generator]) -> np.ndarray:
        (fitted, held), stream = task
        return _test(fit(standard.take(fitted), stream), standard.take(held))

    tasks = zip(trials, rng.spawn(len(trials)), strict=True)
    results = list(map_on_threads(run, tasks, n_jobs=min(n_threads, len(trials))))
    as_fitted, constant = np.concatenate(results, axis=-1)
    weight = training.weight[np.concatenate([held for _, held in trials])] if len(training.weight) else None
    stretch, constant_stretch = [
        float(np.quantile(needed, LEVEL, weights=weight, method="inverted_cdf"))
        for needed, _, _ in (as_fitted, constant)
    ]
    noise_varies = _is_better(
        _interval_scores(as_fitted, stretch), _interval_scores(constant, constant_stretch), weight
    )
    return Findings(
        Calibration(stretch, stretch), Calibration(constant_stretch, constant_stretch), noise_varies
    )


def _is_better(scores: np.ndarray, plainer: np.ndarray, weight: np.ndarray | None) -> bool:
    """By more than a standard error, and by enough to pay for a slower fit."""
    gain = plainer - scores
    least = max(gain.std() / math.sqrt(len(gain)), _MIN_GAIN * np.average(plainer, weights=weight))
    return bool(np.average(gain, weights=weight) > least)


def _test(posterior: Posterior, held_out: Training) -> np.ndarray:
    """With the fit's noise, then with its average, three numbers for each row.

    They are the stretch at which the row's interval reaches its outcome, the interval's reach on that side of
    the mean, and its width.
    """
    forecast = Forecast(Predictive(posterior), held_out.binned)
    averaged = replace(posterior, variance=None, sigma=np.sqrt(np.mean(forecast.noise_sds**2, axis=0)))
    mean, results = forecast.link_mean()[:, 0], []
    for candidate in (forecast, Forecast(Predictive(averaged), held_out.binned)):
        low, high = candidate.quantiles(interval_ends(LEVEL), "outcome").T
        reach = np.where(held_out.y > mean, high - mean, mean - low)
        results.append([np.abs(held_out.y - mean) / reach, reach, high - low])
    return np.array(results)


def _interval_scores(tested: np.ndarray, stretch: float) -> np.ndarray:
    """Width plus a penalty for missing (Gneiting and Raftery 2007): lower is better."""
    needed, reach, width = tested
    return stretch * width + 2 / (1 - LEVEL) * reach * np.maximum(needed - stretch, 0)

"""Widening or narrowing outcome intervals until they cover rows that a fit has not seen.

Sweeps are not posterior draws, and real noise is not normal, so raw intervals can miss their level either
way. Short validation fits, each tested on rows that it left out, measure by how much, and whether a variance
forest is worth having.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.forest.estimators.training import Training
from hornbeam.forest.families.base import MEAN
from hornbeam.forest.families.normal import Normal, noise_sds
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.quantiles import interval_ends
from hornbeam.parallel.tasks import map_on_threads

LEVEL = 0.9

_FOLDS = 5
_MIN_ROWS = 30
_ROWS_TO_HOLD_OUT = 600  # enough to know the coverage to about 1%
_MAX_ROWS = 20_000
_ROWS_WORTH_HALVING = 4000  # From a table of twice this many, a fold's fit takes only half the rows.
_MIN_GAIN = 0.01  # of the interval score. A variance forest makes a fit two or three times slower.

Fold = tuple[np.ndarray, np.ndarray]  # the rows to fit, and those held out


def plan_folds(training: Training, rng: np.random.Generator) -> list[Fold]:
    if training.n_rows < _MIN_ROWS or np.ptp(training.target.y) == 0:
        return []
    rows = np.sort(rng.choice(training.n_rows, min(training.n_rows, _MAX_ROWS), replace=False))
    fold = rng.permutation(len(rows)) % _FOLDS
    n_folds = min(_FOLDS, math.ceil(_ROWS_TO_HOLD_OUT * _FOLDS / len(rows)))
    n_fitted = max(_ROWS_WORTH_HALVING, training.n_rows // 2)
    return [
        (np.sort(rng.permutation(rows[fold != index])[:n_fitted]), rows[fold == index])
        for index in range(n_folds)
    ]


class Calibration(NamedTuple):
    """The stretch of the intervals with a variance forest and without, and which the folds favoured."""

    stretch: float = 1.0
    constant_stretch: float = 1.0
    noise_varies: bool = True


def calibrate(
    training: Training,
    folds: Sequence[Fold],
    fit: Callable[[Training, np.random.Generator], Posterior],
    rng: np.random.Generator,
    n_threads: int,
) -> Calibration:
    """Folds run side by side, each on a random stream of its own."""
    if not folds:
        return Calibration()
    assert isinstance(training.family, Normal)
    y = np.log(training.target.y) if training.family.log else training.target.y
    standard = replace(training, family=Normal(), target=training.target._replace(y=y / np.abs(y).max()))

    def run(task: tuple[Fold, np.random.Generator]) -> np.ndarray:
        (fitted, held), stream = task
        return _test(fit(standard.take(fitted), stream), standard.take(held))

    tasks = zip(folds, rng.spawn(len(folds)), strict=True)
    results = list(map_on_threads(run, tasks, n_jobs=min(n_threads, len(folds))))
    as_fitted, constant = np.concatenate(results, axis=-1)
    weights = training.target.take(np.concatenate([held for _, held in folds])).weight
    weight = weights if len(weights) else None
    stretch, constant_stretch = [
        float(np.quantile(needed, LEVEL, weights=weight, method="inverted_cdf"))
        for needed, _, _ in (as_fitted, constant)
    ]
    noise_varies = _is_better(
        _interval_scores(as_fitted, stretch), _interval_scores(constant, constant_stretch), weight
    )
    return Calibration(stretch, constant_stretch, noise_varies)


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
    forecast, y = Forecast(posterior, held_out.binned), held_out.target.y
    sigma = np.sqrt(np.mean(noise_sds(forecast) ** 2, axis=0))
    averaged = replace(posterior, terms={MEAN: posterior.forest}, parameters={"sigma": sigma})
    mean, results = forecast.mean(), []
    for candidate in (forecast, Forecast(averaged, held_out.binned)):
        low, high = candidate.quantiles(interval_ends(LEVEL), "outcome").T
        reach = np.where(y > mean, high - mean, mean - low)
        results.append([np.abs(y - mean) / reach, reach, high - low])
    return np.array(results)


def _interval_scores(tested: np.ndarray, stretch: float) -> np.ndarray:
    """Width plus a penalty for missing (Gneiting and Raftery 2007): lower is better."""
    needed, reach, width = tested
    return stretch * width + 2 / (1 - LEVEL) * reach * np.maximum(needed - stretch, 0)

"""Finding the few targets that are too wild to be real, such as a code for a blank or a slipped digit.

One such target would inflate the noise until the trees fitted nothing else. It stands alone beyond a gap that
is wide for the spacing of the values before it, and a long tail has no such gap. A row that anything known
of it sets apart is no outlier.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.checks import switch
from hornbeam.errors import warn
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.priors import ForestDefaults
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.inputs import Inputs
from hornbeam.forest.fitting.set_apart import CHANCE, set_apart
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.linear import LinearPrior, linear_basis
from hornbeam.forest.gibbs.sampling import sample_posterior
from hornbeam.forest.gibbs.terms import ForestPrior, TermPrior
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.posterior.terms import LINEAR
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot

_MAX_OUTLIERS, _ROWS_PER_OUTLIER = 10, 200  # More are a part of the distribution.
_WILD_GAP, _SUSPECT_GAP, _RESIDUAL_GAP = 5.0, 1.25, 3.0  # as ratios of distances from the median
_TAIL_INDICES = 6.0  # A Pareto tail has a gap of so many once in 200 tables, and lighter tails less often.
_TAIL_ROWS = 20
_PILOT = ForestDefaults(20, beta=1, max_depth=10, min_leaf=5, leaf_degrees=3, forest_variance=0.3)
_PILOT_SWEEPS = 5  # to burn in, and as many to keep
_MIN_PILOT_ROWS, _MAX_PILOT_ROWS = 50, 5000


def without_outliers(
    inputs: Inputs, training: Training, drop_outliers: Any, family: Family | None
) -> tuple[Training, np.ndarray]:
    """Leave the outliers out, in place and with a warning. Also return their positions in the user's table.

    They are sought on the scale that `family` models, or on the target's own.
    """
    y, rows, file = training.target.y, np.empty(0, np.intp), inputs.values["target"].file
    if switch("drop_outliers", drop_outliers):
        rows = find_outliers(inputs, training, y if family is None else family.transformed(y))
    if len(rows) == 0:
        return training, rows
    positions, first = np.unique(
        rows if training.positions is None else training.positions[rows], return_index=True
    )
    places = [
        f"row {row:,} (from 0)" if file is None else f"data row {row + 1:,} of {file}" for row in positions
    ]
    values = y[rows[first]].tolist()
    listed = ", ".join(f"{value} in {place}" for value, place in zip(values, places, strict=True))
    remedy = (
        "set drop_outliers=False" if file is None else "add --keep-outliers, or drop_outliers=False in Python"
    )
    warn(f"Left out as far beyond all the other targets: {listed}. If that is real, {remedy}.")
    return training.take(np.delete(np.arange(training.n_rows), rows), in_place=True), positions


def find_outliers(inputs: Inputs, training: Training, y: np.ndarray) -> np.ndarray:
    """The rows, in order, whose `y` is an outlier."""
    exposure, y = training.target.exposure, y / (np.abs(y).max() or 1)
    is_high, distances = y > np.median(y), np.abs(y - np.median(y))
    wild, suspects = _beyond_gap(distances, _WILD_GAP, _TAIL_INDICES), _beyond_gap(distances, _SUSPECT_GAP, 0)
    if exposure is not None:
        wild = np.intersect1d(wild, _beyond_gap(y / exposure, _WILD_GAP, _TAIL_INDICES))
    elif len(y) >= _MIN_PILOT_ROWS and len(suspects) > len(wild):
        wild = np.union1d(wild, _unexplained(replace(training, target=Target(y)), suspects))
    if training.has_frequency_weights:  # A few pieces may hold many cases.
        row_of = np.arange(len(y)) if training.positions is None else training.positions
        wild = wild[training.count_cases(row_of, 0)[row_of[wild]] <= _MAX_OUTLIERS]
    real = [set_apart(inputs, training, side) for side in (wild[is_high[wild]], wild[~is_high[wild]])]
    return np.setdiff1d(wild, np.concatenate(real))


def _beyond_gap(distances: np.ndarray, least_ratio: float, n_indices: float) -> np.ndarray:
    """The rows beyond the innermost wide gap. The tail's index is Hill's, from the rows before it."""
    n_used = np.count_nonzero(distances)
    most = np.clip(len(distances) // _ROWS_PER_OUTLIER, 2, _MAX_OUTLIERS)
    n_top = min(n_used, most + _TAIL_ROWS + 1)
    rows = np.argpartition(-distances, n_top - 1)[:n_top]
    rows = rows[np.argsort(-distances[rows], kind="stable")]
    logs = np.log(distances[rows])
    for count in range(min(most, n_used // 5), 0, -1):
        tail = logs[count : count + 1 + np.clip(n_used // 4, 2, _TAIL_ROWS)]
        if logs[count - 1] - logs[count] > max(
            np.log(least_ratio), n_indices * np.mean(tail[:-1] - tail[-1])
        ):
            return rows[:count]
    return rows[:0]


def _unexplained(training: Training, suspects: np.ndarray) -> np.ndarray:
    """The suspects that are wild as residuals of a quick fit to the others, unless it expects an extreme."""
    rng = np.random.default_rng(0)
    others = np.sort(rng.permutation(np.delete(np.arange(training.n_rows), suspects))[:_MAX_PILOT_ROWS])
    fitted, rows = training.take(others), np.concatenate([suspects, others])
    terms: dict[str, TermPrior] = {
        LINEAR: LinearPrior(linear_basis(fitted.binner, fitted.features)),
        MEAN: ForestPrior.of(_PILOT, training.n_columns),
    }
    model = Model(fitted.features, Normal().likelihood(fitted.target), terms)
    phase = Phase(GrowFromRoot(), _PILOT_SWEEPS, _PILOT_SWEEPS)
    pilot, _ = sample_posterior(fitted.binner, Normal(), model, [phase], [rng])
    predicted = Forecast(pilot, training.binned.take(rows)).mean()
    residuals = training.target.y[rows] - predicted
    low, high = np.quantile(predicted, [CHANCE, 1 - CHANCE])
    is_expected = np.where(residuals > 0, predicted > high, predicted < low)
    wild = _beyond_gap(np.abs(residuals), _RESIDUAL_GAP, _TAIL_INDICES)
    return rows[wild[(wild < len(suspects)) & ~is_expected[wild]]]

"""Finding the few targets that are too wild to be real, such as a code for a blank or a slipped digit.

One such target would inflate the noise until the trees fitted nothing else. It stands alone beyond a gap that
is wide for the spacing of the values before it, and a long tail has no such gap.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.checks import switch
from hornbeam.errors import warn
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.defaults import Outliers
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.linear import LinearPrior, linear_basis
from hornbeam.forest.gibbs.sampling import sample_posterior
from hornbeam.forest.gibbs.terms import ForestPrior, TermPrior
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.posterior.terms import LINEAR
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.table.columns import MIN_ROWS


def without_outliers(
    training: Training, drop_outliers: Any, family: Family | None, file: str | None
) -> tuple[Training, np.ndarray]:
    """Leave the outliers out, in place and with a warning. Also return their positions in the user's table.

    They are sought on the scale that `family` models, or on the target's own.
    """
    y, rows = training.target.y, np.empty(0, np.intp)
    if switch("drop_outliers", drop_outliers):
        rows = find_outliers(training, y if family is None else family.transformed(y))
    positions = rows if training.positions is None else training.positions[rows]
    if len(rows) == 0:
        return training, positions
    places = [
        f"row {row:,} (from 0)" if file is None else f"data row {row + 1:,} of {file}" for row in positions
    ]
    listed = ", ".join(f"{value} in {place}" for value, place in zip(y[rows].tolist(), places, strict=True))
    remedy = (
        "set drop_outliers=False" if file is None else "add --keep-outliers, or drop_outliers=False in Python"
    )
    warn(f"Left out as far beyond all the other targets: {listed}. If that is real, {remedy}.")
    return training.take(np.delete(np.arange(training.n_rows), rows), in_place=True), positions


def find_outliers(training: Training, y: np.ndarray) -> np.ndarray:
    """The rows, in order, whose `y` is an outlier."""
    exposure, y = training.target.exposure, y / (np.abs(y).max() or 1)
    distances = np.abs(y - np.median(y))
    wild = _beyond_gap(distances, Outliers.wild_gap, Outliers.tail_indices)
    if exposure is not None:
        wild = np.intersect1d(wild, _beyond_gap(y / exposure, Outliers.wild_gap, Outliers.tail_indices))
    elif len(y) >= Outliers.min_pilot_rows and len(
        suspects := _beyond_gap(distances, Outliers.suspect_gap, 0)
    ) > len(wild):
        wild = np.union1d(wild, _unexplained(replace(training, target=Target(y)), suspects))
    return wild[:0] if _stand_together(training, wild) else np.sort(wild)


def _beyond_gap(distances: np.ndarray, least_ratio: float, n_indices: float) -> np.ndarray:
    """The rows beyond the innermost wide gap. The tail's index is Hill's, from the rows before it."""
    n_used, most = (
        np.count_nonzero(distances),
        np.clip(len(distances) // Outliers.rows_per_outlier, 2, Outliers.max_rows),
    )
    n_top = min(n_used, most + Outliers.tail_rows + 1)
    rows = np.argpartition(-distances, n_top - 1)[:n_top]
    rows = rows[np.argsort(-distances[rows], kind="stable")]
    logs = np.log(distances[rows])
    for count in range(min(most, n_used // 5), 0, -1):
        tail = logs[count : count + 1 + np.clip(n_used // 4, 2, Outliers.tail_rows)]
        if logs[count - 1] - logs[count] > max(
            np.log(least_ratio), n_indices * np.mean(tail[:-1] - tail[-1])
        ):
            return rows[:count]
    return rows[:0]


def _unexplained(training: Training, suspects: np.ndarray) -> np.ndarray:
    """The suspects that are wild as residuals of a quick fit to the others, unless it expects an extreme."""
    rng = np.random.default_rng(0)
    others = np.sort(
        rng.permutation(np.delete(np.arange(training.n_rows), suspects))[: Outliers.max_pilot_rows]
    )
    fitted, rows = training.take(others), np.concatenate([suspects, others])
    terms: dict[str, TermPrior] = {
        LINEAR: LinearPrior(linear_basis(fitted.binner, fitted.features)),
        MEAN: ForestPrior.of(Outliers.pilot, training.n_columns),
    }
    model = Model(fitted.features, Normal().likelihood(fitted.target), terms)
    phase = Phase(GrowFromRoot(), Outliers.pilot_burn, Outliers.pilot_draws)
    pilot, _ = sample_posterior(fitted.binner, Normal(), model, [phase], [rng])
    predicted = Forecast(pilot, training.binned.take(rows)).mean()
    residuals = training.target.y[rows] - predicted
    low, high = np.quantile(predicted, [Outliers.extreme_share, 1 - Outliers.extreme_share])
    is_expected = np.where(residuals > 0, predicted > high, predicted < low)
    wild = _beyond_gap(np.abs(residuals), Outliers.residual_gap, Outliers.tail_indices)
    return rows[wild[(wild < len(suspects)) & ~is_expected[wild]]]


def _stand_together(training: Training, rows: np.ndarray) -> bool:
    """Whether one column singles these rows out, so that a tree can learn them."""
    features = training.features
    return len(rows) >= MIN_ROWS and any(
        np.count_nonzero((codes >= codes[rows].min()) & (codes <= codes[rows].max()))
        <= Outliers.rows_per_singled_out * len(rows)
        for codes in (*features.codes, *features.wide_codes)
    )

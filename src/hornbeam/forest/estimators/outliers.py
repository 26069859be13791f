"""Finding the few targets that are too wild to be real, such as a code for a blank or a slipped digit.

One would inflate the noise until the trees fitted nothing else. It stands alone beyond a gap that is wide for
the spacing of the values before it, and a long tail has no such gap.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.checks import switch
from hornbeam.errors import warn
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.families.base import MEAN, Target
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.linear import LINEAR, LinearPrior, linear_basis
from hornbeam.forest.gibbs.sampling import sample_posterior
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.table.columns import MIN_ROWS

OUTLIER_NOTICE = "Left out as far beyond all the other targets"

_MAX_OUTLIERS, _ROWS_PER_OUTLIER = 10, 200  # More are a part of the distribution.
_WILD_GAP, _SUSPECT_GAP, _RESIDUAL_GAP = 5.0, 1.25, 3.0  # as ratios of distances from the median
_TAIL_INDICES = 6.0  # A Pareto tail has a gap of so many once in 200 tables, and lighter tails less often.
_TAIL_ROWS = 20
_PILOT_ROWS, _MIN_PILOT_ROWS, _PILOT_TREES = 5000, 50, 20
_EXTREME_SHARE = 0.02


def without_outliers(training: Training, drop_outliers: Any) -> tuple[Training, np.ndarray]:
    """In place and with a warning; and the positions in the user's table of the rows left out."""
    rows = find_outliers(training) if switch("drop_outliers", drop_outliers) else np.empty(0, np.intp)
    positions = training.positions[rows] if len(training.positions) else rows
    if not len(rows):
        return training, positions
    places = zip(positions, training.target.y[rows], strict=True)
    listed = ", ".join(f"{value:g} in row {row:,}" for row, value in places)
    warn(f"{OUTLIER_NOTICE}: {listed} (from 0). If that is real, set drop_outliers=False.")
    return training.take(np.delete(np.arange(training.n_rows), rows), in_place=True), positions


def find_outliers(training: Training) -> np.ndarray:
    """Their rows, in order."""
    family, target = training.family, training.target
    y = np.log(target.y) if isinstance(family, Normal) and family.log else target.y
    y = y / (np.abs(y).max() or 1)
    distances = np.abs(y - np.median(y))
    wild = _beyond_gap(distances, _WILD_GAP, _TAIL_INDICES)
    if len(target.exposure):
        wild = np.intersect1d(wild, _beyond_gap(y / target.exposure, _WILD_GAP, _TAIL_INDICES))
    elif len(y) >= _MIN_PILOT_ROWS and len(suspects := _beyond_gap(distances, _SUSPECT_GAP, 0)) > len(wild):
        wild = np.union1d(wild, _unexplained(replace(training, family=Normal(), target=Target(y)), suspects))
    return wild[:0] if _stand_together(training, wild) else np.sort(wild)


def _beyond_gap(distances: np.ndarray, least_ratio: float, n_indices: float) -> np.ndarray:
    """The rows beyond the innermost wide gap. The tail's index is Hill's, from the rows before it."""
    n_used, most = np.count_nonzero(distances), np.clip(len(distances) // _ROWS_PER_OUTLIER, 2, _MAX_OUTLIERS)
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
    """Those that are wild as residuals of a quick fit to the others, unless it expects an extreme."""
    rng = np.random.default_rng(0)
    others = np.sort(rng.permutation(np.delete(np.arange(training.n_rows), suspects))[:_PILOT_ROWS])
    fitted, rows = training.take(others), np.concatenate([suspects, others])
    plan = ForestPlan(
        _PILOT_TREES, tree_prior(training.n_columns, alpha=0.95, beta=1, max_depth=10, min_leaf=5)
    )
    terms: dict[str, LinearPrior | ForestPrior] = {
        LINEAR: LinearPrior(linear_basis(fitted.binner, fitted.features)),
        MEAN: ForestPrior(plan, VariancePrior(degrees=3, scale=0.3 / _PILOT_TREES)),
    }
    model = Model(fitted.features, fitted.family.likelihood(fitted.target), terms)
    pilot, _ = sample_posterior(fitted.binner, fitted.family, model, [Phase(GrowFromRoot(), 4, 6)], [rng])
    predicted = Forecast(pilot, training.binned.take(rows)).mean()
    residuals = training.target.y[rows] - predicted
    low, high = np.quantile(predicted, [_EXTREME_SHARE, 1 - _EXTREME_SHARE])
    is_expected = np.where(residuals > 0, predicted > high, predicted < low)
    wild = _beyond_gap(np.abs(residuals), _RESIDUAL_GAP, _TAIL_INDICES)
    return rows[wild[(wild < len(suspects)) & ~is_expected[wild]]]


def _stand_together(training: Training, rows: np.ndarray) -> bool:
    """Whether one column singles these rows out, so that a tree can learn them."""
    features = training.features
    return len(rows) >= MIN_ROWS and any(
        np.count_nonzero((codes >= codes[rows].min()) & (codes <= codes[rows].max())) <= 4 * len(rows)
        for codes in (*features.codes, *features.wide_codes)
    )

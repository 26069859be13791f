"""Work that a noisy table does not repay. Both rules save time, and leave the loss as it is."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.base import Family
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.fitting.defaults import Validation
from hornbeam.forest.fitting.method import Candidate


def may_gain(other: Candidate, present: Candidate, draws: OutOfFoldDraws) -> bool:
    """Deep trees, a sharper likelihood, weights and another link pay only where the columns explain much."""
    is_free = other.sampled_as == present.sampled_as
    # Sparsity may be what finds the signal, and many classes gain from sharpening even where it is weak.
    if is_free or other.is_sparse != present.is_sparse or draws.target.n_classes > 2:
        return True
    squares = _mean_squares(present.family, draws)
    return squares.error < (1 - Validation.least_explained) * squares.outcome


def draw_share(family: Family, draws: OutOfFoldDraws) -> float:
    """The share of the usual draws to take. Fewer add a little to the error, which much noise hides."""
    squares = _mean_squares(family, draws)
    enough = Validation.spread_for_all_draws * squares.error
    if not squares.spread < enough:
        return 1.0
    return max(Validation.least_draw_share, math.sqrt(squares.spread / enough))


class _MeanSquares(NamedTuple):
    error: float  # of the predictions
    outcome: float  # of the outcomes about their mean
    spread: float  # of the draws about theirs


def _mean_squares(family: Family, tested: OutOfFoldDraws) -> _MeanSquares:
    target, draws = tested.target, family.mean_draws(tested)
    if target.n_classes:
        y = np.eye(target.n_classes)[target.y]
    else:
        unit = float(np.abs(target.y).max()) or 1.0
        y, draws = target.y[:, None] / unit, draws[:, None] / unit
    with np.errstate(over="ignore", invalid="ignore"):
        errors, deviations = draws.mean(axis=2) - y, y - np.average(y, 0, target.row_weights)
        parts = errors**2, deviations**2, draws.var(axis=2)
        return _MeanSquares(*(target.average(part.sum(axis=1)) for part in parts))

"""Finding a column that gives the target away, as one that was filled in after the outcome does."""

import numpy as np

from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.forest.fitting.folds import centred_ranks
from hornbeam.forest.fitting.training import Training

_MAX_ROWS = 2000
_LEAST_UNUSUAL = 10  # rows without the commonest target. Fewer may share a bin by chance.
# The share of the target's variance that such a column leaves. Close fits to numbers are more often real.
_LEFT_OF_CLASSES, _LEFT_OF_NUMBERS = 0.05, 0.005


def find_giveaway(training: Training) -> str | None:
    """The column whose bins leave the least of the target's variance, if they leave hardly any."""
    target = training.target
    rows = np.random.default_rng(0).choice(training.n_rows, min(training.n_rows, _MAX_ROWS), replace=False)
    y = target.y[rows]
    values, counts = np.unique(y, return_counts=True)
    if isinstance(target, SurvivalTarget) or len(y) - counts.max() < _LEAST_UNUSUAL:
        return None
    # Of many classes, the two commonest are tested. A column may well settle one class alone.
    tested = values[np.argsort(-counts)[: min(2, len(values) - 1)]]
    outcomes = [y == each for each in tested] if target.n_classes else [centred_ranks(y)]
    least, name = _LEFT_OF_CLASSES if target.n_classes else _LEFT_OF_NUMBERS, None
    time = training.time and training.time.feature
    for index, (feature, codes) in enumerate(
        zip(training.binner.features, training.binned.by_feature(), strict=True)
    ):
        if index != time and feature.name != training.group_column:
            left = max(_share_left(codes[rows], outcome) for outcome in outcomes)
            if left < least:
                least, name = left, feature.column.name
    return name


def _share_left(codes: np.ndarray, outcome: np.ndarray) -> float:
    """The variance of the outcome within the codes, as a share of its whole variance."""
    sizes, sums = np.bincount(codes), np.bincount(codes, outcome)
    n_free = len(codes) - np.count_nonzero(sizes)
    squares = np.sum((outcome - (sums / sizes.clip(min=1))[codes]) ** 2)
    return float(squares / n_free / outcome.var()) if 2 * n_free > len(codes) else 1.0

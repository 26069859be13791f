"""What the families for class labels share."""

from dataclasses import dataclass

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.families.base import Family, PredictorDraws, Scale, Target


@dataclass(frozen=True)
class ClassFamily(Family):
    """An outcome is a place among `classes`."""

    classes: np.ndarray

    def __post_init__(self) -> None:
        if not isinstance(self.classes, np.ndarray) or self.classes.ndim != 1 or len(self.classes) < 2:
            raise InputError("The classes must be an array of at least two labels.")

    @property
    def scale(self) -> Scale:
        return "log odds"

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(self.mean_draws(f)[np.arange(len(y)), y], np.finfo(float).tiny))

    def outcome_draws(self, f: PredictorDraws, rng: np.random.Generator) -> np.ndarray:
        cumulative = self.mean_draws(f).cumsum(axis=1)[:, :-1]
        return (cumulative < rng.random((len(cumulative), 1, cumulative.shape[2]))).sum(axis=1)


def log_shares(target: Target, n_classes: int) -> np.ndarray:
    counts = np.bincount(target.y, target.weight if len(target.weight) else None, n_classes) + 0.5
    return np.log(counts / counts.sum())

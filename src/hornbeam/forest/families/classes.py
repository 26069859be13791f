"""What the families for class labels share: their classes, and tempering."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.families.base import Family, Likelihood, Target
from hornbeam.forest.families.working import weighted

_ITERATIONS_BEFORE_TEMPERING = 3


@dataclass(frozen=True)
class ClassFamily(Family):
    classes: np.ndarray

    def __post_init__(self) -> None:
        if not isinstance(self.classes, np.ndarray) or self.classes.ndim != 1 or len(self.classes) < 2:
            raise InputError("The classes must be an array of at least two labels.")

    @abstractmethod
    def likelihood(self, target: Target, *, max_power: float = 1.0) -> "TemperedLikelihood": ...


class TemperedLikelihood(Likelihood):
    """The likelihood to a power, from 1 up to `max_power`. Only 1 gives the posterior.

    The power is one less than the factor by which the fit has lowered the log loss. A higher power lowers
    that loss further, so it must stay at 1 while much of the outcome is noise.
    """

    def __init__(self, target: Target, n_classes: int, max_power: float) -> None:
        counts = np.bincount(target.y, target.weight if len(target.weight) else None, n_classes) + 0.5
        self.target, self.log_shares = target, np.log(counts / counts.sum())
        self._entropy = target.average(-self.log_shares[target.y])
        self._max_power, self._n_iterations = max_power, 0
        # The rows' weights times the power; empty if all are 1.
        self.weight = target.weight if max_power == 1 else weighted(np.ones(len(target.y)), target.weight)

    @abstractmethod
    def row_losses(self) -> np.ndarray:
        """Minus the log of each row's probability of its own class."""

    def temper(self) -> None:
        """Bring `weight` up to date, once an iteration."""
        self._n_iterations += 1
        if self._max_power > 1 and self._n_iterations > _ITERATIONS_BEFORE_TEMPERING:
            loss = max(self.target.average(self.row_losses()), self._entropy / (self._max_power + 1))
            power = max(1.0, self._entropy / loss - 1)
            self.weight[:] = weighted(np.array(power), self.target.weight)

"""More than two classes, with a softmax link and gamma leaves (Murray 2021)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hornbeam.checks import switch
from hornbeam.forest.families.base import Likelihood
from hornbeam.forest.families.classes import ClassFamily, log_shares
from hornbeam.forest.families.predictors import MEAN, Predictor, PredictorDraws
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.scoring.temperature import Cost, softmax_cost
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import GAMMA, WorkingResponse

_MIN_LATENT = 1e-30


@dataclass(frozen=True)
class Categorical(ClassFamily):
    """f has an output for each class, and the probabilities are its softmax."""

    name = "categorical"

    averages_link: bool = False  # Predict the softmax of the mean of f, and not the mean of the softmax.

    def __post_init__(self) -> None:
        super().__post_init__()
        switch("averages_link", self.averages_link)

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def likelihood(self, target: Target) -> "CategoricalLikelihood":
        return CategoricalLikelihood(target, len(self.classes))

    def for_sharpening(self) -> Self:
        return replace(self, averages_link=True)

    def temperature_cost(self, draws: OutOfFoldDraws) -> Cost:
        return softmax_cost(draws, averages_link=self.averages_link)

    def mean(self, f: PredictorDraws) -> np.ndarray:
        return _softmax(f.predictor_mean()) if self.averages_link else super().mean(f)

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        return _softmax(f.predictor_draws())

    def centred(self, values: np.ndarray, axis: int) -> np.ndarray:
        return values - values.mean(axis, keepdims=True)


def _softmax(f: np.ndarray) -> np.ndarray:
    """The softmax along the second axis, in place."""
    f -= f.max(axis=1, keepdims=True)
    return np.divide(np.exp(f, out=f), f.sum(axis=1, keepdims=True), out=f)


class CategoricalLikelihood(Likelihood):
    """Given a gamma latent variable for each row's total rate, the classes are independent Poisson counts."""

    def __init__(self, target: Target, n_classes: int) -> None:
        self.weight, self.offset = target.kernel_weight, log_shares(target, n_classes)
        self.predictors = {MEAN: Predictor(GAMMA, n_outputs=n_classes)}
        self.rate = np.tile(np.exp(self.offset), (len(target.y), 1))  # in proportion to the probabilities
        self._response = WorkingResponse(self.rate, self.weight, target.y.astype(np.int32))

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        latent = rng.standard_gamma(self.weight if len(self.weight) else 1.0, len(self.rate))
        self.rate *= (np.maximum(latent, _MIN_LATENT) / np.einsum("ij->i", self.rate))[:, None]
        return self._response, 1.0

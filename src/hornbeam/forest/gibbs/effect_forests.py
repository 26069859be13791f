"""Two variants of a forest that a treatment's model has: one that starts late, and that of the noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hornbeam.forest.families.predictors import VARIANCE, Predictor
from hornbeam.forest.families.treatment_likelihood import is_noise_due
from hornbeam.forest.families.working import WorkingResponse
from hornbeam.forest.gibbs.terms import ForestPrior, ForestState
from hornbeam.forest.posterior.terms import Term
from hornbeam.forest.samplers.trees import Features


@dataclass(frozen=True)
class LateForestPrior:
    """A forest that stays at 0 for a chain's first steps, so that other terms have the first claim."""

    forest: ForestPrior
    first_step: int
    burst: int = 1  # the updates in each step in which it has any

    @property
    def predictor(self) -> str:
        return self.forest.predictor

    def start(self, predictor: Predictor, features: Features) -> "LateForestState":
        state = NoiseForestState if self.predictor == VARIANCE else LateForestState
        return state(self, predictor, features)


class LateForestState(ForestState):
    def __init__(self, prior: LateForestPrior, predictor: Predictor, features: Features) -> None:
        super().__init__(prior.forest, predictor, features)
        self._timing, self._n_steps = prior, 0

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        for _ in range(self._timing.burst if self._is_due() else 0):
            super().update(response, noise, rng)
        self._n_steps += 1

    def _is_due(self) -> bool:
        return self._n_steps >= self._timing.first_step


class NoiseForestState(LateForestState):
    """It is drawn only when the likelihood takes new precisions, and is not stored."""

    def _is_due(self) -> bool:
        return super()._is_due() and is_noise_due(self._n_steps)

    def record(self) -> dict[str, float]:
        return {}

    def draws(self, name: str) -> Sequence[tuple[str, Term]]:
        return ()

"""A model's predictors, each a sum of terms. Every family has `MEAN`, which the manual calls f."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

MEAN = "mean"
VARIANCE = "variance"  # the log of a factor on the variance of normal noise


class Predictor(NamedTuple):
    """How the terms of one predictor are sampled."""

    leaves: int  # NORMAL or GAMMA
    scale: float = 1.0  # what a leaf's value, or the log of its factor, is worth in the predictor's own units
    n_outputs: int = 1
    variance: float = 1.0  # a rough variance of the leaves' sum over the rows, to which defaults scale priors
    is_rate: bool = False  # The model predicts its exponential.


class PredictorDraws(Protocol):
    """The posterior of a model's predictors at some rows."""

    @property
    def parameters(self) -> Mapping[str, np.ndarray]:
        """The draws of the family's parameters: (draws,), or (rows, draws) for rows of several fits."""

    @property
    def exposure(self) -> np.ndarray | None:
        """The rows' exposures, or None if all are 1."""

    @property
    def horizons(self) -> np.ndarray | None:
        """How far each row lies past the last fitted time, as `Drift` measures it; or None."""

    @property
    def overshoots(self) -> np.ndarray | None:
        """How far each row's f would move if it kept its slope beyond the columns' ranges; or None."""

    @property
    def is_spread(self) -> np.ndarray:
        """Whether each row's draws are spread over the values that an unforeseen blank may stand for."""

    def take(self, rows: np.ndarray) -> "PredictorDraws":
        """The same at some of the rows."""

    def has(self, predictor: str) -> bool:
        """Whether the predictor has any term."""

    def predictor_draws(self, predictor: str = MEAN) -> np.ndarray:
        """The predictor's draws as (rows, outputs, draws). The caller may overwrite them."""

    def predictor_mean(self, predictor: str = MEAN) -> np.ndarray:
        """The predictor's posterior mean as (rows, outputs), often much sooner than from the draws."""


def noise_sds(f: PredictorDraws) -> np.ndarray:
    """Draws of normal noise's standard deviation: (rows, draws), or (1, draws) if all rows share it."""
    sigma = f.parameters["sigma"]
    return sigma * np.exp(f.predictor_draws(VARIANCE)[:, 0] / 2) if f.has(VARIANCE) else np.atleast_2d(sigma)

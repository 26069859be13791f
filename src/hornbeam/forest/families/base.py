"""What a family provides: a `Family` for predicting, and a `Likelihood` for sampling.

A model has one or more *predictors*, each a sum of terms. Every family has `MEAN`, which the manual calls f.
docs/architecture.md adds a family step by step.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from hornbeam.forest.families.working import WorkingResponse

MEAN = "mean"

Scale = Literal["identity", "log", "log odds"]
_BOUNDS = {"identity": (-np.inf, np.inf), "log": (0.0, np.inf), "log odds": (0.0, 1.0)}


class Target(NamedTuple):
    """What was observed in the training rows."""

    y: np.ndarray  # float64; or int32, each row's place among the classes
    weight: np.ndarray = np.empty(0)  # float64, positive, on the log likelihood; empty if all are 1
    exposure: np.ndarray = np.empty(0)  # float64, positive; empty if all are 1
    event: np.ndarray = np.empty(0)  # bool: y is the time of an event, and not of censoring
    treated: np.ndarray = np.empty(0)  # bool

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] if len(column) else column for column in self))

    @property
    def weights(self) -> np.ndarray:
        """One for every row."""
        return self.weight if len(self.weight) else np.ones(len(self.y))

    def average(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weight if len(self.weight) else None))


class Predictor(NamedTuple):
    """How the terms of one predictor are sampled."""

    leaves: int  # NORMAL or GAMMA
    scale: float = 1.0  # what a leaf's value, or the log of its factor, is worth in the predictor's own units
    n_outputs: int = 1
    variance: float = 1.0  # a rough variance of the leaves' sum over the rows, to which defaults scale priors
    is_rate: bool = False  # Its exponential is predicted, so one odd row must not send it far.


class Likelihood(ABC):
    """One chain's latent variables and parameters. It starts with every term at 0, and is copied to fork."""

    predictors: Mapping[str, Predictor]  # in the order in which they are updated
    offset: np.ndarray  # float64 (outputs,): what f adds to its terms

    @abstractmethod
    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        """Draw the latent variables. Return the working response, and the noise variance of normal leaves.

        Returning the same response each time, changed in place, spares a sampler its set-up.
        """

    def update(self, predictor: str, rng: np.random.Generator) -> None:  # noqa: B027
        """Draw the parameters, now that the predictor's terms have changed the working response."""

    def parameters(self) -> dict[str, float]:
        """The present values of the family's `parameters`, in the target's own units."""
        return {}

    def level(self) -> float:
        """A constant of f that the likelihood holds. It is stored with the forest, on the leaves' scale."""
        return 0.0


class PredictorDraws(Protocol):
    """The posterior of a model's predictors at some rows."""

    @property
    def parameters(self) -> Mapping[str, np.ndarray]:
        """Each (draws,), or (rows, draws) for rows of several fits."""

    @property
    def exposure(self) -> np.ndarray:
        """(rows,); empty if all are 1."""

    def has(self, predictor: str) -> bool: ...

    def predictor_draws(self, predictor: str = MEAN) -> np.ndarray:
        """(rows, outputs, draws), which the caller may overwrite."""

    def predictor_mean(self, predictor: str = MEAN) -> np.ndarray:
        """(rows, outputs), often much sooner than from the draws."""


@dataclass(frozen=True)
class Family(ABC):
    """A kind of outcome. A model file stores its `name` and its fields, which `__post_init__` must check."""

    name: ClassVar[str]
    predictors: ClassVar[tuple[str, ...]] = (MEAN,)  # those that may have terms
    averaged: ClassVar[tuple[str, ...]] = ()  # those used only by their mean, which may have other draws
    has_signed_parameters: ClassVar[bool] = False

    @property
    def parameters(self) -> tuple[str, ...]:
        """The numbers of which every draw has one."""
        return ()

    @property
    def n_outputs(self) -> int:
        """Of f."""
        return 1

    @abstractmethod
    def likelihood(self, target: Target) -> Likelihood:
        """The state in which a chain starts. A family may take keywords for its own priors."""

    @abstractmethod
    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        """The expected outcome as (rows, draws), or probabilities as (rows, classes, draws)."""

    def mean(self, f: PredictorDraws) -> np.ndarray:
        """The prediction: (rows,) or (rows, classes)."""
        return self.mean_draws(f).mean(axis=-1)

    @abstractmethod
    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        """Of each row's outcome in each draw: (rows, draws)."""

    @property
    def scale(self) -> Scale:
        """What f is of the expected outcome."""
        return "identity"

    @property
    def mean_bounds(self) -> tuple[float, float]:
        """What `mean_draws` cannot pass."""
        return _BOUNDS[self.scale]

    def centred(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Values of f as they are reported, where the likelihood leaves a shift along the outputs free."""
        return values

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        """Labelled phrases for people, given the parameters' draws and each predictor's number of trees."""
        return {}


@dataclass(frozen=True)
class NumericFamily(Family):
    """A family for numbers, which a regressor's `family` can name."""

    takes_exposure: ClassVar[bool] = False

    def unsupported(self, y: Any) -> tuple[Any, str]:
        """Which finite values the family cannot give, and what all must be, such as "positive"."""
        return np.zeros(len(y), bool), "a number"

    def suited_to(self, target: Target) -> Self:
        """With what the training targets decide before any fit, such as bounds on predictions."""
        return self

    def calibrated(self, f: PredictorDraws, target: Target) -> Self:
        """With the distribution of a new outcome fitted to these rows, which f should not have seen."""
        return self

    @abstractmethod
    def quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        """Of a new outcome: (rows, probabilities)."""

    @abstractmethod
    def exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        """The probability that a new outcome is above a threshold, which is (rows,) or (1,)."""

    @abstractmethod
    def outcome_draws(self, f: PredictorDraws, rng: np.random.Generator) -> np.ndarray:
        """A new outcome for each row and draw. Rows share a draw's f, so sums over rows are draws too."""

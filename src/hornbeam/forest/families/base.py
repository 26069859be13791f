"""What a kind of outcome provides: a `Likelihood` for sampling, and a `Family` for everything else.

A family holds the link, the default terms, the loss, the calibration, the held-out scores and the output
columns. docs/architecture.md adds a family step by step.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.families.predictors import MEAN, Predictor, PredictorDraws
from hornbeam.forest.families.priors import ForestDefaults
from hornbeam.forest.families.scoring.held_out import HeldOut, Split
from hornbeam.forest.families.scoring.numbers import score_numbers
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import WorkingResponse
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.table.row_values import DROP_OR_CORRECT, RowValues, finite_numbers

Task = Literal["regression", "classification", "survival", "effect"]
Scale = Literal["identity", "log", "log odds"]
Of = Literal["outcome", "mean"]
TargetT = TypeVar("TargetT", bound=Target)

ENOUGH_ROWS = 30  # to show the shape or the bounds of a distribution, or to give a score

_SCORED_QUANTILES = np.linspace(0.05, 0.95, 10)
_BOUNDS = {"identity": (-np.inf, np.inf), "log": (0.0, np.inf), "log odds": (0.0, 1.0)}


class Likelihood(ABC):
    """One chain's latent variables and parameters. Each chain copies it, with every term at 0."""

    predictors: Mapping[str, Predictor]  # in the order in which they are updated
    offset: np.ndarray  # float64 (outputs,): what f adds to its terms

    @abstractmethod
    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        """Draw the latent variables. Return the working response, and the noise variance of normal leaves.

        Returning the same response each time, changed in place, spares a sampler its set-up.
        """

    def update(self, predictor: str, rng: np.random.Generator) -> None:  # noqa: B027
        """Draw the parameters, now that the predictor's terms have changed the working response."""

    def start_from_least_noise(self) -> None:  # noqa: B027
        """Let the next update of the terms fit the rows as closely as the family allows."""

    def parameters(self) -> dict[str, float]:
        """The present values of the family's `parameters`, in the target's own units."""
        return {}

    def level(self) -> float:
        """A constant of f that the likelihood holds. It is stored with the forest, on the leaves' scale."""
        return 0.0


class NoiseOptions(NamedTuple):
    """What a fit asks of the noise. Only normal noise has these options."""

    n_variance_trees: int = 0
    weights_by_precision: bool = True  # With a variance forest, the terms of f discount the noisy rows.
    prior_degrees: float | None = (
        None  # of the prior on the noise's variance; None for the family's own prior
    )
    prior_sd: float | None = None  # that prior's scale in the target's units; None to follow the target


class FinalFit(NamedTuple):
    """What calibration needs to know of the fit on all rows, which is longer than validation's trials."""

    n_draws: int
    has_deep_trees: bool


class Calibration(NamedTuple):
    """What out-of-fold draws change in the fit on all rows."""

    family: "Family"
    factor: float = 1.0  # A classifier's f is multiplied by this, and then shifted.
    shift: np.ndarray | None = None  # (outputs,); None leaves f as it is

    def applied_to(self, draws: OutOfFoldDraws) -> OutOfFoldDraws:
        """The draws as the calibrated model would have given them."""
        return draws if self.shift is None else draws.rescaled(self.factor, self.shift)


class OutputRequest(NamedTuple):
    """What to add to each row's prediction. A family ignores the fields that it has no use for."""

    level: float | None = None  # of intervals
    quantiles: tuple[float, ...] = ()
    above: float | None = None  # a threshold, whose probability of being exceeded is wanted
    of: Of = "outcome"
    times: tuple[float, ...] = ()
    restricted_to: tuple[float, ...] = ()  # the horizons of restricted means


@dataclass(frozen=True)
class Family(ABC, Generic[TargetT]):
    """A kind of outcome. A model file stores its `name` and its fields, which `__post_init__` must check."""

    name: ClassVar[str]
    task: ClassVar[Task]
    predictors: ClassVar[tuple[str, ...]] = (MEAN,)  # the predictors that may have terms
    averaged: ClassVar[tuple[str, ...]] = ()  # predictors used only by their mean, which may have other draws
    has_signed_parameters: ClassVar[bool] = False
    has_normal_noise: ClassVar[bool] = False  # The family takes `NoiseOptions`.
    needs_calibration: ClassVar[bool] = False  # The likelihood alone gives no distribution of outcomes.
    calibrates_new_groups_apart: ClassVar[bool] = False  # Otherwise one calibration serves all groups.

    # The model

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the numbers, such as sigma, that each draw has besides its terms."""
        return ()

    @property
    def n_outputs(self) -> int:
        """The number of outputs of f."""
        return 1

    def n_outputs_of(self, predictor: str) -> int:
        return self.n_outputs if predictor == MEAN else 1

    @property
    def class_labels(self) -> np.ndarray | None:
        """The classes that the family predicts, or None if it predicts none."""
        return None

    @property
    def focus(self) -> int | None:
        """The place of the class that reasons and pictures are about, if there is one such class."""
        return None

    @property
    def subject(self) -> str | None:
        """The class or classes that f is about, in words such as "bad"; None if it is about no class."""
        return None

    @property
    def scale(self) -> Scale:
        """The link: what f is of the expected outcome."""
        return "identity"

    @property
    def mean_bounds(self) -> tuple[float, float]:
        """The least and the greatest value that `mean_draws` can take."""
        return _BOUNDS[self.scale]

    @property
    def noise_moves_mean(self) -> bool:
        """Whether the expected outcome depends on the noise, so that a variance forest would change it."""
        return False

    def transformed(self, y: np.ndarray) -> np.ndarray:
        """The outcomes as the likelihood models them, such as their logarithms."""
        return y

    def centred(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Values of f as they are reported, where the likelihood leaves a shift along the outputs free."""
        return values

    # Fitting

    def suited_to(self, target: TargetT) -> Self:
        """The family with the settings that the training targets decide before any fit."""
        return self

    @abstractmethod
    def likelihood(self, target: TargetT) -> Likelihood:
        """The state in which a chain starts."""

    def model_parts(
        self, target: TargetT, noise: NoiseOptions
    ) -> tuple[Likelihood, dict[str, ForestDefaults]]:
        """The likelihood, and the default forest of each predictor besides f."""
        for option, is_given in ("n_variance_trees", noise.n_variance_trees), ("noise_scale", noise.prior_sd):
            if is_given:
                raise InputError(f"{option} is for the normal family, and this model's is {self.name}.")
        return self.likelihood(target), {}

    # Validation

    def losses(self, draws: OutOfFoldDraws, unit: float) -> np.ndarray:
        """Each held-out row's loss under a proper scoring rule. `unit` is the outcomes' size."""
        raise NotImplementedError

    def losses_once_calibrated(self, draws: OutOfFoldDraws, unit: float) -> np.ndarray:
        """The losses after calibrating on these rows, by which validation compares candidates."""
        return self.calibrated(draws, draws.target).losses(draws, unit)

    def calibrated(self, f: PredictorDraws, target: TargetT) -> Self:
        """The family with its distribution of outcomes fitted to these rows, which f should not have seen."""
        return self

    def no_calibration(self, target: TargetT) -> Calibration:
        """What stands in for `calibration` in a fit that holds no rows out."""
        return Calibration(self)

    def calibration(self, draws: OutOfFoldDraws, final: FinalFit) -> Calibration:
        """Calibrate the final fit on the out-of-fold draws of its trials."""
        return Calibration(self.calibrated(draws, draws.target))

    def held_out_scores(
        self, split: Split, draws: OutOfFoldDraws, fitted: Sequence[TargetT], *, is_unseen: bool
    ) -> HeldOut | None:
        """Score calibrated draws, beside a baseline that is learnt from the rows that each fold `fitted`.

        `is_unseen` says that the family was calibrated on other rows than these.
        """
        raise NotImplementedError

    # Prediction

    @abstractmethod
    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        """The expected outcome as (rows, draws), or probabilities as (rows, classes, draws)."""

    def mean(self, f: PredictorDraws) -> np.ndarray:
        """The prediction: (rows,) or (rows, classes)."""
        return self.mean_draws(f).mean(axis=-1)

    def mean_quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        """Quantiles of `mean_draws`, in place of its last axis."""
        return draw_quantiles(self.mean_draws(f), probabilities, self.mean_bounds)

    @abstractmethod
    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        """The log likelihood of each row's outcome in each draw: (rows, draws)."""

    def output_columns(self, f: PredictorDraws, request: OutputRequest) -> dict[str, np.ndarray]:
        """The columns that `hornbeam predict` writes, by name."""
        columns = {"prediction": self.mean(f)}
        if request.level is not None:
            columns["low"], columns["high"] = self.mean_quantiles(f, interval_ends(request.level)).T
        return columns

    # Words

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        """Labelled phrases for people, given the parameters' draws and each predictor's number of trees."""
        return {}

    def notes(self) -> list[str]:
        """What a reader of the predictions must know of the kind of outcome."""
        return []

    def quantity(self, target_name: str) -> str:
        """What `mean` predicts, as a label for an axis."""
        return f"predicted {target_name}"


@dataclass(frozen=True)
class NumericFamily(Family[Target]):
    """A family for numbers, which a regressor's `family` can name."""

    task = "regression"
    calibrates_new_groups_apart = True
    takes_exposure: ClassVar[bool] = False
    is_whole: ClassVar[bool] = False  # Every outcome is a whole number.

    def unsupported(self, y: Any) -> tuple[Any, str]:
        """Which finite values the family cannot give, and what all must be, such as "positive"."""
        return np.zeros(len(y), bool), "a number"

    def read_outcomes(self, values: RowValues) -> np.ndarray:
        """Each row's outcome as a number. A value that the family cannot give is refused."""
        y = finite_numbers(values)
        is_unsupported, support = self.unsupported(y)
        values.refuse_rows(is_unsupported, f"is not {support}", f"The model needs that. {DROP_OR_CORRECT}")
        return y

    def bounded_by(self, target: Target) -> Self:
        """The family with the bounds that the training targets seem to have, as a part of calibration."""
        return self

    def losses(self, draws: OutOfFoldDraws, unit: float) -> np.ndarray:
        """The continuous ranked probability score, as twice the mean pinball loss of some quantiles."""
        excess = (draws.target.y[:, None] - self.quantiles(draws, _SCORED_QUANTILES)) / unit
        return 2 * np.mean(excess * (_SCORED_QUANTILES - (excess < 0)), axis=1)

    def held_out_scores(
        self, split: Split, draws: OutOfFoldDraws, fitted: Sequence[Target], *, is_unseen: bool
    ) -> HeldOut:
        """Rows that calibrated the family would flatter it, so each half is calibrated on the other."""
        is_odd = (draws.fold if len(fitted) > 1 else np.arange(draws.n_rows)) % 2 == 1
        if is_unseen or not is_odd.any():
            return score_numbers(split, [(self, draws)], fitted)
        odd, even = draws.take(np.flatnonzero(is_odd)), draws.take(np.flatnonzero(~is_odd))
        halves = [(self.calibrated(even, even.target), odd), (self.calibrated(odd, odd.target), even)]
        return score_numbers(split, halves, fitted)

    @abstractmethod
    def quantiles(self, f: PredictorDraws, probabilities: np.ndarray) -> np.ndarray:
        """Quantiles of a new outcome: (rows, probabilities)."""

    @abstractmethod
    def exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        """The probability that a new outcome is above a threshold, which is (rows,) or (1,)."""

    @abstractmethod
    def outcome_draws(self, f: PredictorDraws, rng: np.random.Generator) -> np.ndarray:
        """A new outcome for each row and draw. Rows share a draw's f, so sums over rows are draws too."""

    def mean_exceedance(self, f: PredictorDraws, thresholds: np.ndarray) -> np.ndarray:
        """The probability that the expected outcome is above a threshold."""
        return (self.mean_draws(f) > thresholds[:, None]).mean(axis=1)

    def output_columns(self, f: PredictorDraws, request: OutputRequest) -> dict[str, np.ndarray]:
        columns, probabilities = {"prediction": self.mean(f)}, {}
        if request.level is not None:
            probabilities["low"], probabilities["high"] = interval_ends(request.level)
        probabilities |= {f"quantile_{probability}": probability for probability in request.quantiles}
        if probabilities:
            quantiles = self.mean_quantiles if request.of == "mean" else self.quantiles
            columns |= zip(probabilities, quantiles(f, np.array(list(probabilities.values()))).T, strict=True)
        if request.above is not None:
            exceedance = self.mean_exceedance if request.of == "mean" else self.exceedance
            columns["p_above"] = exceedance(f, np.array([request.above]))
        return columns

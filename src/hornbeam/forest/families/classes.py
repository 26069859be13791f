"""What the families for class labels share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.families.base import Calibration, Family, FinalFit, OutputRequest, Scale
from hornbeam.forest.families.predictors import PredictorDraws
from hornbeam.forest.families.scoring.classes import log_losses, ranked_probability_scores, score_classes
from hornbeam.forest.families.scoring.held_out import HeldOut, Split
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.scoring.temperature import Cost, fit_temperature, softmax_cost
from hornbeam.forest.families.target import ClassTarget, Target
from hornbeam.forest.quantiles import interval_ends
from hornbeam.table.columns import as_labels
from hornbeam.table.labels import level_codes
from hornbeam.table.row_values import DROP_OR_CORRECT, RowValues, given_values

_LEAST_CLASS_WEIGHT = 1e-30


@dataclass(frozen=True)
class ClassFamily(Family[ClassTarget]):
    """A family whose outcome is a place among `classes`.

    During a fit, ordered classes run from the lowest, and of two classes the one that f is about is second.
    A fitted model has them sorted.
    """

    task = "classification"

    classes: np.ndarray
    order: tuple[int, ...] | None = None  # the places of ordered classes, from the lowest
    positive: int | None = None  # the place of the class that the user named as the one of interest

    def __post_init__(self) -> None:
        if not isinstance(self.classes, np.ndarray) or self.classes.ndim != 1 or len(self.classes) < 2:
            raise InputError("The classes must be an array of at least two labels.")
        places = list(range(len(self.classes)))
        if self.positive not in (None, *places) or sorted(self.order or places) != places:
            raise InputError("The order of the classes, or the positive class, is malformed.")

    @property
    def class_labels(self) -> np.ndarray:
        return self.classes

    @property
    def from_lowest(self) -> list[int]:
        """The classes' places in their order, if they have one. Outputs for people list them so."""
        return list(self.order or range(len(self.classes)))

    @property
    def ranks(self) -> np.ndarray:
        """Each class's rank from the lowest. Without an order, that is its place."""
        return np.argsort(self.from_lowest)

    @property
    def focus(self) -> int | None:
        return self.positive

    @property
    def toward(self) -> int | None:
        """The place of the class that reasons and `monotone` are about: the one that a higher f favours."""
        return self.focus

    @property
    def subject(self) -> str | None:
        return None if self.toward is None else str(self.classes[self.toward])

    def with_sorted_classes(self) -> tuple[Self, np.ndarray]:
        """The same family after sorting its classes, and the former place of each."""
        places = np.argsort(self.classes, kind="stable")
        moved = np.argsort(places).tolist()
        order = self.order and tuple(moved[place] for place in self.order)
        positive = None if self.positive is None else moved[self.positive]
        return replace(self, classes=self.classes[places], order=order, positive=positive), places

    @property
    def scale(self) -> Scale:
        return "log odds"

    def read_outcomes(self, values: RowValues) -> np.ndarray:
        """Each row's place among the classes. Any other value is refused."""
        own = as_labels(given_values(self.classes, "The classes", len(self.classes)).cells)
        places = level_codes(as_labels(values.cells), tuple(own.labels[code] for code in own.codes)) - 1
        values.refuse_rows(places < 0, "is blank, or none of the model's classes,", DROP_OR_CORRECT)
        return places

    def for_sharpening(self) -> Self:
        """The family as it should predict where validation may raise its likelihood to a power."""
        return self

    def temperature_cost(self, draws: OutOfFoldDraws) -> Cost:
        """What temperature scaling minimises for this family."""
        return softmax_cost(draws, averages_link=False)

    def losses(self, draws: OutOfFoldDraws, unit: float) -> np.ndarray:
        """Log losses, or ranked probability scores for ordered classes."""
        loss = ranked_probability_scores if draws.target.is_ordered else log_losses
        return loss(self.mean(draws), draws.target.y)

    def losses_once_calibrated(self, draws: OutOfFoldDraws, unit: float) -> np.ndarray:
        return self.losses(draws.rescaled(*fit_temperature(self, draws)), unit)

    def no_calibration(self, target: ClassTarget) -> Calibration:
        return Calibration(self, shift=self._class_weight_shift(target))

    def calibration(self, draws: OutOfFoldDraws, final: FinalFit) -> Calibration:
        factor, shift = fit_temperature(self, draws)
        return Calibration(self, factor, self._class_weight_shift(draws.target) + shift)

    def held_out_scores(
        self, split: Split, draws: OutOfFoldDraws, fitted: Sequence[ClassTarget], *, is_unseen: bool
    ) -> HeldOut:
        return score_classes(split, self.mean(draws), draws.target, draws.fold, fitted)

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(self.mean_draws(f)[np.arange(len(y)), y], np.finfo(float).tiny))

    def outcome_draws(self, f: PredictorDraws, rng: np.random.Generator) -> np.ndarray:
        """A new outcome's place among the classes, for each row and draw."""
        cumulative = self.mean_draws(f).cumsum(axis=1)[:, :-1]
        return (cumulative < rng.random((len(cumulative), 1, cumulative.shape[2]))).sum(axis=1)

    def output_columns(self, f: PredictorDraws, request: OutputRequest) -> dict[str, np.ndarray]:
        chances = self.mean(f)
        ends = None if request.level is None else self.mean_quantiles(f, interval_ends(request.level))
        columns = {"prediction": self.classes[chances.argmax(axis=1)]}
        for place, label in zip(self.from_lowest, self.classes[self.from_lowest], strict=True):
            columns[f"p_{label}"] = chances[:, place]
            if ends is not None:
                columns[f"low_{label}"], columns[f"high_{label}"] = ends[:, place].T
        return columns

    def quantity(self, target_name: str) -> str:
        """The target's name alone. A picture adds the class whose probability it draws."""
        return target_name

    def _class_weight_shift(self, target: ClassTarget) -> np.ndarray:
        """Class weights multiply the odds. As row weights, they would teach the trees each rare row."""
        if target.class_weights is None:
            return np.zeros(self.n_outputs)
        logs = np.log(np.maximum(target.class_weights / target.class_weights.max(), _LEAST_CLASS_WEIGHT))
        return np.diff(logs) if self.n_outputs == 1 else logs


def log_shares(target: Target, n_classes: int) -> np.ndarray:
    """The log of each class's share of the weight, with half a row added to each."""
    counts = np.bincount(target.y, target.weight, n_classes) + 0.5
    return np.log(counts / counts.sum())

"""What the families for class labels share."""

from collections.abc import Sequence
from dataclasses import dataclass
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
    """A family whose outcome is a place among `classes`."""

    task = "classification"

    classes: np.ndarray

    def __post_init__(self) -> None:
        if not isinstance(self.classes, np.ndarray) or self.classes.ndim != 1 or len(self.classes) < 2:
            raise InputError("The classes must be an array of at least two labels.")

    @property
    def class_labels(self) -> np.ndarray:
        return self.classes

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
        """Log losses, or ranked probability scores for ordered classes, after temperature scaling."""
        chances = self.mean(draws.rescaled(*fit_temperature(self, draws)))
        loss = ranked_probability_scores if draws.target.is_ordered else log_losses
        return loss(chances, draws.target.y)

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
        for place, label in enumerate(self.classes):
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

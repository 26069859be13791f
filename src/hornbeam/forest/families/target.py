"""What was observed in the training rows. A kind of outcome that observes more has a subclass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from hornbeam.forest.families.working import UNWEIGHTED


@dataclass(frozen=True, eq=False)
class Target:
    """Each row's outcome, with its weight and its exposure."""

    # the fields with a value for each row
    row_fields: ClassVar[tuple[str, ...]] = ("y", "weight", "exposure")

    y: np.ndarray  # float64; or int32, each row's place among the classes
    weight: np.ndarray | None = None  # float64, positive, on the log likelihood; None if all are 1
    exposure: np.ndarray | None = None  # float64, positive

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of several parts of one target, in order."""
        columns = [part._columns() for part in parts]
        whole: dict[str, Any] = {name: np.concatenate([own[name] for own in columns]) for name in columns[0]}
        return replace(parts[0], **whole)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: column[rows] for name, column in self._columns().items()})

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 for an outcome that is no class."""
        return 0

    @property
    def row_weights(self) -> np.ndarray:
        """A weight for every row, even where all are 1."""
        return np.ones(len(self.y)) if self.weight is None else self.weight

    @property
    def kernel_weight(self) -> np.ndarray:
        """The weights as a kernel or a working response takes them."""
        return UNWEIGHTED if self.weight is None else self.weight

    def average(self, values: np.ndarray) -> float:
        """The weighted mean of a value for each row."""
        return float(np.average(values, weights=self.weight))

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.row_fields if getattr(self, name) is not None}


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassTarget(Target):
    """Each row's place among some classes, and what the user said of those classes."""

    classes: np.ndarray
    is_ordered: bool = False  # Three or more classes run from the lowest, whichever family fits them.
    positive: int | None = None  # the place of the class that the user named as the one of interest
    class_weights: np.ndarray | None = None  # (classes,): factors on the classes' odds

    @property
    def n_classes(self) -> int:
        return len(self.classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalTarget(Target):
    """Durations, of which some are censored."""

    row_fields = (*Target.row_fields, "event", "cause", "entry")

    event: np.ndarray  # bool: the duration ended in the event, and not in censoring or a competing cause
    cause: np.ndarray | None = None  # int32: 0 if censored, or else from 1; None if there is one cause
    entry: np.ndarray | None = None  # float64: the row is at risk only after it; None if all are 0

    @property
    def cause_codes(self) -> np.ndarray:
        """A `cause` for every row, even where there is only one."""
        return self.event.astype(np.int32) if self.cause is None else self.cause

    @property
    def entry_times(self) -> np.ndarray:
        """The time after which each row is at risk. An entry of 0 becomes -1, so as to include time 0."""
        return np.full(len(self.y), -1.0) if self.entry is None else np.where(self.entry > 0, self.entry, -1)

    def as_columns(self) -> np.ndarray:
        """The durations, `cause_codes` and `entry_times`, as a family's `log_likelihood` takes them."""
        return np.column_stack([self.y, self.cause_codes, self.entry_times])

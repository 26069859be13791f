"""What inspecting a forest returns."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

import numpy as np

from hornbeam.display import counted, format_number
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.errors import MissingExtraError
from hornbeam.forest.families.base import Scale
from hornbeam.table.frames import Backend, make_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import shap

IMPORTANCE_LEGEND = (
    "The share of the variation in the model's output that involves each column. Columns that act together "
    "each count that part, so the shares need not add up to 100%."
)
DEPENDENCE_LEGEND = (
    "The average prediction when a column is set to each value, and the others stay as they are. These are "
    "associations that the model has learnt, which need not be causes."
)

_MAX_ROWS_SHOWN = 30
_ON_SCALE = {"identity": "", "log": " on the log scale", "log odds": " in log odds"}


class _Result(Result, ABC):
    """A result whose document is the first rows of its frame."""

    _legend: ClassVar[str] = ""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _columns(self) -> dict[str, Any]: ...

    def _first_rows(self, n_rows: int) -> Self:
        """Enough of a large result for that many rows of its frame."""
        return self

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """The result as a frame, with the columns that its class describes.

        Args:
            backend: "polars" or "pandas".
        """
        return make_frame(self._columns(), backend=backend)

    def _document(self, *, in_full: bool) -> Document:
        columns = self._first_rows(_MAX_ROWS_SHOWN + 1)._columns()
        first = list(itertools.islice(zip(*columns.values(), strict=True), _MAX_ROWS_SHOWN + 1))
        rows = [[_as_text(cell) for cell in row] for row in first]
        if len(rows) > _MAX_ROWS_SHOWN:
            rows[-1] = ["..."] * len(columns)
        text_columns = {place for row in first for place, cell in enumerate(row) if isinstance(cell, str)}
        table = Section(
            "table", "The figures", (), TextTable(list(columns), rows, text_columns), self._legend
        )
        return Document("model", self._title().partition(", with ")[0], [f"{self._title()}."], [table])


@dataclass(frozen=True, eq=False, repr=False)
class Importance(_Result):
    """Shares of the variance of f, largest first: the result of `importance` and `pair_importance`.

    `to_frame` has the columns column, with (for pairs only), importance, low and high.

    Attributes:
        names: The columns' names, or pairs of them.
        mean: Their shares: (names,). An interaction counts for each of its columns, so the sum can pass 1.
        low: The low ends of their posterior intervals: (names,).
        high: The high ends of those intervals: (names,).
        level: The probability of the intervals.
    """

    _legend = (
        f"{IMPORTANCE_LEGEND} A column passes 100% only if it moves with another whose effect partly cancels "
        "its own, as a start and an end do. A model's report measures such columns together."
    )

    names: tuple[Any, ...]
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float

    def _title(self) -> str:
        return f"Share of the variance of f, with {100 * self.level:g}% intervals"

    def _columns(self) -> dict[str, Any]:
        if all(isinstance(name, tuple) for name in self.names):
            names = {"column": [pair[0] for pair in self.names], "with": [pair[1] for pair in self.names]}
        else:
            names = {"column": list(self.names)}
        return {**names, "importance": self.mean, "low": self.low, "high": self.high}


@dataclass(frozen=True, eq=False, repr=False)
class _Dependence(_Result):
    """A result that describes the model, so its document withholds the labels that a model file does."""

    _legend = DEPENDENCE_LEGEND

    _stand_ins: Mapping[Any, Any] = field(default_factory=dict, kw_only=True)

    def _with_rare_labels_withheld(self: Any) -> Any:
        if not self._stand_ins or self.classes is None:
            return self
        labels = [self._stand_ins.get(label, label) for label in self.classes.tolist()]
        return replace(self, classes=np.array(labels, object))

    def _document(self, *, in_full: bool) -> Document:
        return _Result._document(self._with_rare_labels_withheld(), in_full=in_full)


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(_Dependence):
    """The average prediction with one column set to each value of a grid, and each row's own curve.

    Curves are on the scale of `predict`, or of `predict_proba` with a last axis for the classes. `to_frame`
    has the columns value, class (for a classifier), mean, low and high.

    Attributes:
        column: The name of the column that was set.
        is_category: Whether the grid holds the levels of a category.
        grid: The values that it was set to, with None for a blank.
        mean: The average prediction: (grid,).
        low: The low ends of its posterior intervals: (grid,).
        high: The high ends of those intervals: (grid,).
        level: The probability of the intervals.
        individual: Each row's own prediction: (rows, grid).
        individual_low: The low ends of their intervals: (rows, grid).
        individual_high: The high ends of their intervals: (rows, grid).
        rows: The positions in X of the rows used, or None without X.
        classes: The classes along the last axis, or None for a regressor.
        positive: The place among them of the class that pictures show, or None.
    """

    column: str
    is_category: bool
    grid: list[Any]
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    individual: np.ndarray
    individual_low: np.ndarray
    individual_high: np.ndarray
    rows: np.ndarray | None
    classes: np.ndarray | None
    positive: int | None

    def _title(self) -> str:
        return f"Partial dependence on {self.column}, with {100 * self.level:g}% intervals"

    def _columns(self) -> dict[str, Any]:
        axes = {"value": self.grid} | ({} if self.classes is None else {"class": self.classes.tolist()})
        return _long_form(axes, {"mean": self.mean, "low": self.low, "high": self.high})


@dataclass(frozen=True, eq=False, repr=False)
class PairDependence(_Dependence):
    """The average prediction with two columns set to each pair of values from their grids.

    It is on the scale of `predict`, or of `predict_proba` with a last axis for the classes. `to_frame` has
    the columns value_1, value_2, class (for a classifier), mean, low and high.

    Attributes:
        columns: The names of the two columns.
        is_category: For each, whether its grid holds the levels of a category.
        grids: For each, the values that it was set to, with None for a blank.
        mean: The average prediction: (first grid, second grid).
        low: The low ends of its posterior intervals, in the same shape.
        high: The high ends of those intervals.
        level: The probability of the intervals.
        classes: The classes along the last axis, or None for a regressor.
        positive: The place among them of the class that pictures show, or None.
    """

    columns: tuple[str, str]
    is_category: tuple[bool, bool]
    grids: tuple[list[Any], list[Any]]
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    classes: np.ndarray | None
    positive: int | None

    def _title(self) -> str:
        return f"Partial dependence on {' and '.join(self.columns)}, with {100 * self.level:g}% intervals"

    def _columns(self) -> dict[str, Any]:
        axes: dict[str, Sequence[Any]] = {"value_1": self.grids[0], "value_2": self.grids[1]}
        axes |= {} if self.classes is None else {"class": self.classes.tolist()}
        return _long_form(axes, {"mean": self.mean, "low": self.low, "high": self.high})


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues(_Result):
    """SHAP values of f: `base_value` plus the sum of a row's `values` is its `predict_link`.

    With three or more unordered classes, `values`, `low` and `high` end in their axis. `to_frame` has the
    columns row, column, class (with that axis), shap, and with intervals low and high.

    Attributes:
        columns: The columns' names.
        values: What each cell adds to f: (rows, columns).
        low: The low ends of their posterior intervals: (rows, columns), or None with `level=None`.
        high: The high ends of those intervals, or None.
        level: The probability of the intervals, or None.
        base_value: The mean of f over the training rows: a number, or (classes,).
        data: The cells as the model read them, with None for a blank or an unseen level: (rows, columns).
        classes: The classes along that last axis, or else None.
        scale: The scale of f: "identity", "log" or "log odds". On the last two, exp(value) is a factor.
    """

    columns: tuple[str, ...]
    values: np.ndarray
    low: np.ndarray | None
    high: np.ndarray | None
    level: float | None
    base_value: float | np.ndarray
    data: np.ndarray
    classes: np.ndarray | None
    scale: Scale
    _about: str  # the class whose log odds these are, as the end of a phrase

    def to_shap(self) -> "shap.Explanation":
        """A `shap.Explanation`, for the plots of the shap package."""
        if find_spec("shap") is None:
            raise MissingExtraError("to_shap needs the shap package. Run: pip install shap")
        import shap

        return shap.Explanation(
            values=self.values,
            base_values=np.full((len(self.values), *np.shape(self.base_value)), self.base_value),
            data=np.column_stack([_as_numbers(cells) for cells in self.data.T]),
            display_data=np.where(np.equal(self.data, np.array(None)), "blank", self.data),
            feature_names=list(self.columns),
            output_names=None if self.classes is None else list(map(str, self.classes)),
        )

    def _first_rows(self, n_rows: int) -> Self:
        low, high = (None if end is None else end[:n_rows] for end in (self.low, self.high))
        return replace(self, values=self.values[:n_rows], low=low, high=high)

    def _title(self) -> str:
        intervals = "" if self.level is None else f", with {100 * self.level:g}% intervals"
        value = self.base_value
        base = "" if isinstance(value, np.ndarray) else f"; the base value is {format_number(value)}"
        rows = counted(len(self.values), "row")
        return f"SHAP values of {rows}{_ON_SCALE[self.scale]}{self._about}{intervals}{base}"

    def _columns(self) -> dict[str, Any]:
        axes: dict[str, Sequence[Any]] = {"row": range(len(self.values)), "column": self.columns}
        if self.classes is not None:
            axes["class"] = self.classes.tolist()
        numbers = {"shap": self.values, "low": self.low, "high": self.high}
        return _long_form(axes, {name: array for name, array in numbers.items() if array is not None})


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(_Result):
    """Each row's `k` largest SHAP values by size, largest first: the result of `reasons`.

    `to_frame` has a row for each row, with the columns reason_1 (in words), effect_1, reason_2 and so on.
    On the log scale it has factor_1 too, by which the reason multiplies the prediction. A classifier's ends
    with the column toward.

    Attributes:
        columns: The names of the columns that they belong to: (rows, k).
        data: The row's cells in those columns, with None for a blank or an unseen level: (rows, k).
        effects: The SHAP values, on the scale of `predict_link`: (rows, k).
        scale: That scale: "identity", "log" or "log odds".
        toward: For a classifier, the class that a positive effect makes likelier: (rows,). Otherwise None.
    """

    columns: np.ndarray
    data: np.ndarray
    effects: np.ndarray
    scale: Scale
    toward: np.ndarray | None
    _about: str
    _categories: frozenset[str]  # the columns in which None may also be an unseen level

    def _first_rows(self, n_rows: int) -> Self:
        first = slice(n_rows)
        toward = None if self.toward is None else self.toward[first]
        return replace(
            self,
            columns=self.columns[first],
            data=self.data[first],
            effects=self.effects[first],
            toward=toward,
        )

    def _title(self) -> str:
        effects = "" if self.scale == "identity" else f", with effects{_ON_SCALE[self.scale]}{self._about}"
        return f"Main reasons for {counted(len(self.effects), 'row')}{effects}"

    def _columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for rank in range(self.effects.shape[1]):
            columns[f"reason_{rank + 1}"] = list(map(self._phrase, self.columns[:, rank], self.data[:, rank]))
            columns[f"effect_{rank + 1}"] = self.effects[:, rank]
            if self.scale == "log":
                columns[f"factor_{rank + 1}"] = np.exp(self.effects[:, rank])
        return columns if self.toward is None else columns | {"toward": self.toward.tolist()}

    def _phrase(self, name: str, cell: Any) -> str:
        if cell is None:
            return f"{name} is blank or new" if name in self._categories else f"{name} is blank"
        return f"{name} = {cell:.10g}" if isinstance(cell, float) else f"{name} = {cell}"


def _long_form(axes: dict[str, Sequence[Any]], numbers: dict[str, np.ndarray]) -> dict[str, Any]:
    """A column of labels for each axis, and each array flattened beside them."""
    positions = np.indices([len(labels) for labels in axes.values()]).reshape(len(axes), -1)
    labelled = {
        name: np.fromiter(labels, object)[at].tolist()
        for (name, labels), at in zip(axes.items(), positions, strict=True)
    }
    return labelled | {name: array.ravel() for name, array in numbers.items()}


def _as_text(cell: Any) -> str:
    return format_number(cell) if isinstance(cell, float) else "blank" if cell is None else str(cell)


def _as_numbers(cells: np.ndarray) -> np.ndarray:
    """Turn cells into numbers for shap's plots to colour by. A cell that is no number gets its rank."""
    present = {cell for cell in cells if cell is not None}
    ordered = sorted(present, key=lambda cell: (isinstance(cell, str), cell))
    numbers = {cell: cell if isinstance(cell, int | float) else rank for rank, cell in enumerate(ordered)}
    return np.array([numbers.get(cell, np.nan) for cell in cells], np.float64)

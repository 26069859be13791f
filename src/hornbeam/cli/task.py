"""From a table file and a target's name to what an estimator is fitted on."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.forest.families.base import NumericFamily
from hornbeam.table.columns import MIN_ROWS
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import find_column, load_table

Kind = Literal["regression", "classification"]

_FEW_VALUES = 10
_MANY_CLASSES = 20


@dataclass(frozen=True)
class Task:
    kind: Kind
    X: pl.DataFrame
    y: pl.Series
    weight: np.ndarray | None
    exposure: pl.Series | None
    groups: pl.Series | None
    order: pl.Series | None
    rows: np.ndarray  # each one's number in the file, from 1
    n_dropped: int
    conventions: Any  # How the file spells its numbers and dates, for reading later files alike.

    @property
    def description(self) -> str:
        size = f"{counted(self.X.height, 'row')} and {counted(self.X.width, 'other column')}"
        n_values = self.y.n_unique()
        if self.kind == "classification":
            return f"Classification: {self.y.name} has {n_values:,} classes, in a table of {size}."
        text = f"Regression: {self.y.name} is a number, in a table of {size}."
        if 2 < n_values <= _FEW_VALUES and _is_whole(self.y):
            text += f" If its {n_values} values are codes for classes, add --task classification."
        return text

    def find_columns(self, names: Iterable[str]) -> list[str]:
        return [find_column(name, self.X.columns) for name in names]


def read_task(
    path: str,
    reading: ReadOptions,
    *,
    target: str,
    kind: Kind | Literal["auto"],
    weight: str | None,
    exclude: Collection[str],
    exposure: str | None,
    group: str | None,
    order: str | None,
    family: NumericFamily,
) -> Task:
    """Rows with a blank target or a very rare class are dropped. A number must suit `family`."""
    table = load_table(path, reading, exclude=exclude)
    for notice in table.notices:
        warn(notice)
    frame = table.frame
    y = _target(path, frame[find_column(target, frame.columns)], family)
    if n_blank := y.null_count():
        warn(f"Dropped {counted(n_blank, 'row')} where the target {y.name!r} is blank.")
    chosen, kept = _checked_kind(path, y.drop_nulls(), kind), y.is_not_null()
    if chosen == "classification":
        y = y.cast(pl.Int64 if _is_whole(y) else pl.String) if y.dtype.is_float() else y
        kept = _of_common_classes(y)

    def named(name: str | None) -> pl.Series | None:
        return None if name is None else frame[find_column(name, frame.drop(y.name).columns)]

    weights, sizes, groups, times = map(named, (weight, exposure, group, order))
    if times is not None:
        if not (times.dtype.is_numeric() or times.dtype.is_temporal()):
            raise InputError(f"{path}: the order in {times.name!r} must be numbers or dates.")
        _refuse_rows(path, times, times.is_null() & kept, "has no place in the order")
    # The order stays a column, since seasons and levels change with it. A new group's name says nothing.
    X = frame.drop({column.name for column in (y, weights, sizes, groups) if column is not None})
    if not X.width:
        raise InputError(f"{path}: there is no other column to predict {y.name!r} from.")
    return Task(
        chosen,
        X if kept.all() else X.filter(kept),
        y.filter(kept),
        weight=None if weights is None else _weights(path, weights, kept),
        exposure=None if sizes is None else pl.Series(sizes.name, exposures(path, sizes, used=kept)),
        groups=None if groups is None else groups.filter(kept),
        order=None if times is None else times.filter(kept),
        rows=kept.arg_true().to_numpy() + 1,
        n_dropped=len(kept) - int(kept.sum()),
        conventions=table.conventions,
    )


def _of_common_classes(y: pl.Series) -> pl.Series:
    """The model file and the report name every class, which would give away the rows of a very rare one."""
    is_common = y.is_not_null() & (y.to_frame("y").select(pl.len().over("y")).to_series() >= MIN_ROWS)
    if y.filter(is_common).n_unique() < 2:
        return y.is_not_null()
    if n_rare := int(y.count() - is_common.sum()):
        warn(f"Dropped {counted(n_rare, 'row')} whose class of {y.name!r} has under {MIN_ROWS} rows.")
    return is_common


def _target(path: str, y: pl.Series, family: NumericFamily) -> pl.Series:
    y = y.cast(pl.Float64) if y.dtype.is_decimal() else y
    y = y.fill_nan(None) if y.dtype.is_float() else y
    if y.null_count() == len(y):
        raise InputError(f"{path}: the target {y.name!r} has no values.")
    if y.dtype.is_numeric():
        _refuse_rows(path, y, ~y.is_finite(), "is infinite")
        is_unsupported, support = family.unsupported(y.cast(pl.Float64).to_numpy())
        _refuse_rows(
            path, y, pl.Series(is_unsupported) & y.is_not_null(), f"is not {support}, as the model needs"
        )
    return y


def _weights(path: str, column: pl.Series, kept: pl.Series) -> np.ndarray:
    if not column.dtype.is_numeric():
        raise InputError(f"{path}: the weights in {column.name!r} must be numbers.")
    weights = column.cast(pl.Float64)
    is_count = (weights.is_finite() & (weights >= 0)).fill_null(False)
    _refuse_rows(path, column, kept & ~is_count, "is not a weight of at least 0")
    return weights.filter(kept).to_numpy()


def exposures(
    path: str, column: pl.Series, rows_before: int = 0, *, used: pl.Series | None = None
) -> np.ndarray:
    """The column's values in the `used` rows, by default all, which must be positive."""
    if not column.dtype.is_numeric():
        raise InputError(f"{path}: the exposures in {column.name!r} must be numbers.")
    values = column.cast(pl.Float64)
    is_bad = ~(values.is_finite() & (values > 0)).fill_null(False)
    _refuse_rows(
        path, column, is_bad if used is None else is_bad & used, "is not a positive exposure", rows_before
    )
    return (values if used is None else values.filter(used)).to_numpy()


def _checked_kind(path: str, y: pl.Series, kind: Kind | Literal["auto"]) -> Kind:
    if y.dtype.is_temporal() or y.dtype.is_nested() or y.dtype == pl.Binary:
        held = "dates or times" if y.dtype.is_temporal() else f"values of type {y.dtype}"
        raise InputError(f"{path}: the target {y.name!r} holds {held}, not numbers or classes.")
    is_number = y.dtype.is_numeric() or y.dtype == pl.Boolean
    if kind == "regression" and not is_number:
        raise InputError(f"{path}: regression needs numbers, but the target {y.name!r} holds {y[0]!r}.")
    if kind != "auto":
        return kind
    n_values = y.n_unique()
    if y.dtype.is_numeric() and n_values != 2:
        return "regression"
    if n_values > max(_MANY_CLASSES, len(y) / 2):
        raise InputError(
            f"{path}: the target {y.name!r} is text with {n_values:,} values in {counted(len(y), 'row')}. "
            "If they really are classes, add --task classification."
        )
    return "classification"


def _is_whole(y: pl.Series) -> bool:
    return y.dtype.is_integer() or bool(((y == y.floor()) & (y.abs() < 2**53)).all())


def _refuse_rows(path: str, column: pl.Series, is_bad: pl.Series, fault: str, rows_before: int = 0) -> None:
    if len(rows := is_bad.arg_true()):
        value = "a blank" if column[rows[0]] is None else column[rows[0]]
        others = f" So it is in {counted(len(rows) - 1, 'other row')}." if len(rows) > 1 else ""
        place = f"data row {rows_before + rows[0] + 1:,}, column {column.name!r}"
        raise InputError(f"{path}, {place}: {value} {fault}.{others}")

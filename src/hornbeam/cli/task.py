"""From a table file and a target's name to what an estimator is fitted on."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from hornbeam.cli.classes import class_named, class_order, column_and_value
from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.forest.estimators.row_values import UnmarkedError, two_values
from hornbeam.forest.families.base import NumericFamily
from hornbeam.forest.families.normal import Normal
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.stored import StoredFrame
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import find_column, load_table

Kind = Literal["regression", "classification", "ordinal", "survival", "effect"]

NO_COLUMN = "(none)"  # a constant, which stands in where a trial has no other column

_FEW_VALUES = 10
_MANY_CLASSES = 20
_NO_EVENT = re.compile("cens|alive|surviv", re.IGNORECASE)  # In such a column, 1 may mean either.


class Roles(NamedTuple):
    """The columns that the flags name, as typed."""

    target: str
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    order: str | None = None
    event: str | None = None
    treatment: str | None = None


@dataclass(frozen=True)
class Task:
    kind: Kind
    X: StoredFrame
    y: pl.Series
    weight: np.ndarray | None
    exposure: pl.Series | None
    groups: pl.Series | None
    order: pl.Series | None
    event: pl.Series | None  # booleans
    treatment: pl.Series | None
    marked: Any  # the value that means the event, or the treatment
    classes: list[Any]  # from the lowest, if they are ordered
    rows: np.ndarray  # each one's number in the file, from 1
    n_dropped: int
    conventions: Any  # How the file spells its numbers and dates, for reading later files alike.

    @property
    def description(self) -> str:
        size = f"{counted(self.X.height, 'row')} and {counted(self.X.width, 'other column')}"
        n_values = self.y.n_unique()
        if self.kind == "classification":
            return f"Classification: {self.y.name} has {n_values:,} classes, in a table of {size}."
        if self.kind == "ordinal":
            order = " < ".join(map(str, self.classes))
            return f"Ordered classes: {self.y.name} runs {order}, in a table of {size}."
        if self.event is not None:
            ended = f"{self.event.sum():,} of the durations in {self.y.name} ended in the event"
            ended += f" ({self.event.name} is {self.marked})"
            return f"Survival: {ended}, and the others are censored, in a table of {size}."
        text = f"Regression: {self.y.name} is a number, in a table of {size}."
        if 2 < n_values <= _FEW_VALUES and _is_whole(self.y):
            text += f" If its {n_values} values are codes for classes, add --task classification or ordinal."
        return text

    def find_columns(self, names: Iterable[str]) -> list[str]:
        return [find_column(name, self.X.columns) for name in names]


def read_task(
    path: str,
    reading: ReadOptions,
    roles: Roles,
    *,
    kind: Kind | Literal["auto"],
    exclude: Collection[str],
    classes: Sequence[str] = (),
    family: NumericFamily = Normal(),  # noqa: B008
) -> Task:
    """Rows with a blank target, event or treatment, or a very rare class, are dropped."""
    table = load_table(path, reading, exclude=exclude, may_spill=True)
    for notice in table.notices:
        warn(notice)
    frame = table.stored
    y = _target(
        path, _outcome(frame, roles.target) if kind == "effect" else _column(frame, roles.target), family
    )
    frame = frame.drop([column_and_value(roles.target, frame.columns)[0]])
    event = treatment = marked = None
    if roles.event is not None:
        event, marked = _marked(frame, roles.event, "event")
        if marked is None:
            raise InputError(f"{path}: no row of {event.name!r} had the event, so there is nothing to learn.")
        event = event == marked
    elif roles.treatment is not None:
        treatment, marked = _marked(frame, roles.treatment, "treatment")
    kept = pl.repeat(True, len(y), eager=True)
    for role, column in ("target", y), ("event", event), ("treatment", treatment):
        if column is not None and (n_blank := int((kept & column.is_null()).sum())):
            warn(f"Dropped {counted(n_blank, 'row')} where the {role} {column.name!r} is blank.")
            kept &= column.is_not_null()
    chosen = _checked_kind(path, y.drop_nulls(), kind)
    if chosen in ("classification", "ordinal"):
        order = class_order(y.drop_nulls(), classes) if chosen == "ordinal" else []
        if y.dtype.is_float():
            dtype = pl.Int64 if _is_whole(y) else pl.String
            y, order = y.cast(dtype), pl.Series(order, dtype=y.dtype).cast(dtype).to_list()
        kept = _of_common_classes(y)
    elif chosen == "survival":
        _refuse_rows(path, y, y.to_physical() < 0, "is a negative duration")

    weights, sizes, groups, times = (
        None if name is None else _column(frame, name)
        for name in (roles.weight, roles.exposure, roles.group, roles.order)
    )
    if times is not None:
        if not (times.dtype.is_numeric() or times.dtype.is_temporal()):
            raise InputError(f"{path}: the order in {times.name!r} must be numbers or dates.")
        _refuse_rows(path, times, times.is_null() & kept, "has no place in the order")
    # The order stays a column, since seasons and levels change with it.
    X = frame.drop({each.name for each in (weights, sizes, groups, event, treatment) if each is not None})
    if not X.width and chosen == "effect":  # A trial needs no other column.
        X = StoredFrame.of(pl.DataFrame({NO_COLUMN: np.zeros(len(y))}))
    if not X.width:
        raise InputError(f"{path}: there is no other column to predict {y.name!r} from.")
    groups, times, event, treatment = (
        None if column is None else column.filter(kept) for column in (groups, times, event, treatment)
    )
    return Task(
        chosen,
        X if kept.all() else X.filter(kept),
        y.filter(kept),
        weight=None if weights is None else _weights(path, weights, kept),
        exposure=None if sizes is None else pl.Series(sizes.name, exposures(path, sizes, used=kept)),
        groups=groups,
        order=times,
        event=event,
        treatment=treatment,
        marked=marked,
        classes=[label for label in order if (y.filter(kept) == label).any()] if chosen == "ordinal" else [],
        rows=kept.arg_true().to_numpy() + 1,
        n_dropped=len(kept) - int(kept.sum()),
        conventions=table.conventions,
    )


def _column(frame: StoredFrame, name: str) -> pl.Series:
    return frame[find_column(name, frame.columns)]


def _outcome(frame: StoredFrame, text: str) -> pl.Series:
    name, value = column_and_value(text, frame.columns)
    column = frame[name]
    if value is not None:
        return (column == (marked := class_named(column, value))).alias(f"{name} = {marked}")
    if column.dtype.to_python() is str and column.drop_nulls().n_unique() > 2:
        example = f"{name}={column.drop_nulls()[0]}"
        raise InputError(f"The outcome {name!r} has more than two classes. Name one: --outcome {example!r}")
    return column


def _marked(frame: StoredFrame, text: str, flag: str) -> tuple[pl.Series, Any]:
    """The column that a flag names, and the value that it means."""
    name, value = column_and_value(text, frame.columns)
    column = frame[name].fill_nan(None) if frame[name].dtype.is_float() else frame[name]
    if not len(present := column.drop_nulls()):
        raise InputError(f"The {flag} {name!r} has no values.")
    if value is not None:
        return column, class_named(column, value)
    try:
        if flag == "event" and (_NO_EVENT.search(name) or present.n_unique() > 2):
            raise UnmarkedError(f"Column {name!r} does not say which of its values is the event.")
        is_marked, _ = two_values(present, name, len(present))
    except UnmarkedError as error:
        raise InputError(f"{error} Write it as --{flag} {f'{name}=VALUE'!r}.") from None
    return column, present.filter(is_marked).first()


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
    if kind == "survival":
        if not (y.dtype.is_numeric() or y.dtype == pl.Duration):
            raise InputError(
                f"{path}: --event needs durations, but the target {y.name!r} holds {str(y[0])!r}."
            )
        return kind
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

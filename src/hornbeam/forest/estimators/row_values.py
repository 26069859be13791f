"""Reading the arguments that hold a value for each row: targets, weights, exposures, groups and times."""

from typing import Any

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.forest.families.base import Family, NumericFamily
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.table.columns import as_labels, sorted_levels
from hornbeam.table.labels import blank_rows, level_codes
from hornbeam.table.quantities import as_quantities, quantities_in_text
from hornbeam.table.sources import SECONDS_PER_DAY, Cells, Label, Labels, Quantities, column_cells

_RANKS = dict.fromkeys(
    ["0", "no", "n", "false", "control", "placebo", "untreated", "unexposed", "none", "alive", "censored"], 0
) | dict.fromkeys(
    [
        "1",
        "yes",
        "y",
        "true",
        "treated",
        "treatment",
        "exposed",
        "dead",
        "died",
        "deceased",
        "event",
        "failed",
    ],
    1,
)


class UnmarkedError(InputError):
    """Which of a column's two values is meant has to be said."""


def name_of(column: Any) -> str | None:
    name = next(iter(getattr(column, "columns", [getattr(column, "name", None)])), None)
    return name if isinstance(name, str) and name else None


def as_column(column: Any, name: str) -> Any:
    """A Series as it is; anything else as an array of one column."""
    if hasattr(column, "dtype") and len(getattr(column, "shape", ())) == 1:
        return column
    try:
        array = np.asarray(column)
    except ValueError:
        raise InputError(f"{name} must have one value for each row.") from None
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must have one value for each row, not the shape {array.shape}.")
    if array.dtype.kind in "US" and isinstance(column, list | tuple):
        # NumPy would spell a blank among texts as "nan".
        objects = np.array(column, dtype=object)
        return array if all(isinstance(cell, str) for cell in objects.flat) else objects
    return array


def named_cells(column: Any, subject: str) -> Cells:
    try:
        return column_cells(column)
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def finite_numbers(column: Any, subject: str) -> np.ndarray:
    cells = named_cells(column, subject)
    if isinstance(cells, Labels) and all(isinstance(label, bool) for label in cells.labels):
        cells = Quantities(np.array([*cells.labels, np.nan], np.float64)[cells.codes])
    try:
        values = as_quantities(cells, "number").astype(np.float64, copy=False)
    except InputError as error:
        raise InputError(f"{subject} must be numbers: {error}") from None
    refuse_rows(np.isnan(values), f"{subject} is blank (NaN)", "Drop or fill those rows.")
    refuse_rows(np.isinf(values), f"{subject} is infinite", "Drop or correct those rows.")
    return values


def refuse_rows(is_bad: np.ndarray, fault: str, remedy: str) -> None:
    if count := int(np.count_nonzero(is_bad)):
        others = f" and {counted(count - 1, 'other row')}" if count > 1 else ""
        raise InputError(f"{fault} in row {is_bad.argmax():,} (from 0){others}. {remedy}")


def row_numbers(given: Any, name: str, n_rows: int) -> np.ndarray:
    """A finite number for each row, from as many or from one."""
    return finite_numbers(
        _of_length(np.full(n_rows, given) if np.isscalar(given) else given, name, n_rows), name
    )


def row_exposures(exposure: Any, n_rows: int) -> np.ndarray:
    """Empty for None."""
    if exposure is None:
        return np.empty(0)
    values = row_numbers(exposure, "exposure", n_rows)
    refuse_rows(values <= 0, "exposure is not positive", "Drop or correct those rows.")
    return values


def group_cells(groups: Any, n_rows: int) -> Labels:
    is_read = isinstance(groups, Labels | Quantities)
    return as_labels(groups if is_read else named_cells(_of_length(groups, "groups", n_rows), "groups"))


def row_groups(groups: Any, n_rows: int) -> tuple[np.ndarray, tuple[Label | None, ...]]:
    """Each row's place among the groups' names, or nothing for None. A blank is a group of one row."""
    if groups is None:
        return np.empty(0, np.intp), ()
    cells = group_cells(groups, n_rows)
    names = sorted_levels(cells)
    places = level_codes(cells, names).astype(np.intp) - 1
    n_blank = np.count_nonzero(is_blank := places < 0)
    places[is_blank] = len(names) + np.arange(n_blank)
    return places, (*names, *[None] * n_blank)


def two_values(
    given: Any, name: str, n_rows: int, marked: Any = None
) -> tuple[np.ndarray, tuple[Label, ...]]:
    """Which rows have the `marked` value, and the values with that one last. Other values are refused.

    It need not be named where it is plain: the larger of two numbers, or a word such as yes or treated.
    """
    cells = as_labels(named_cells(_of_length(given, name, n_rows), name))
    refuse_rows(blank_rows(cells), f"{name} is blank", "Drop or fill those rows.")
    values = sorted_levels(cells)
    shown = ", ".join(map(repr, values[:4])) + ", ..." * (len(values) > 4)
    if len(values) > 2:
        raise InputError(f"{name} must have two values, and has {len(values):,}: {shown}.")
    if marked is not None:
        place = level_codes(as_labels(column_cells(np.array([marked]))), values)[0] - 1
        if place < 0:
            raise InputError(f"{name} is never {marked!r}. It holds {shown}.")
    else:
        ranks = [_RANKS.get(value.casefold(), 0.5) if isinstance(value, str) else value for value in values]
        ranks += [0.5] * (len(values) == 1)
        if ranks[0] == ranks[1]:
            raise UnmarkedError(f"{name} holds {shown}, and nothing says which is meant.")
        place = int(ranks[1] > ranks[0])
    return level_codes(cells, values) == place + 1, (
        *values[:place],
        *values[place + 1 :],
        *values[place : place + 1],
    )


def row_times(order: Any, n_rows: int) -> np.ndarray:
    """Numbers that rise with time, or empty for None."""
    if order is None:
        return np.empty(0)
    cells = named_cells(_of_length(order, "order", n_rows), "order")
    if isinstance(cells, Labels):
        if (parsed := quantities_in_text(cells)) is None:
            raise InputError("order must hold numbers or dates, and holds text.")
        cells = parsed
    refuse_rows(np.isnan(cells.values), "order is blank", "Drop or fill those rows.")
    return cells.values


def _of_length(given: Any, name: str, n_rows: int) -> Any:
    if isinstance(given, str):
        raise InputError(
            f"{name} must hold a value for each row, not the name {given!r}. Pass the column itself."
        )
    column = as_column(given, name)
    if column.shape != (n_rows,):
        raise InputError(f"X has {counted(n_rows, 'row')}, but {name} has the shape {column.shape}.")
    return column


def read_outcomes(y: Any, family: Family, n_rows: int) -> np.ndarray:
    """As a fitted family takes them: numbers that it can give, or places among its classes."""
    y = _of_length(y, "y", n_rows)
    if isinstance(family, ClassFamily):
        places = {label: place for place, label in enumerate(family.classes.tolist())}
        found = np.array([places.get(label, -1) for label in np.asarray(y).tolist()], np.intp)
        refuse_rows(found < 0, "y is none of the model's classes", "Drop or correct those rows.")
        return found
    assert isinstance(family, NumericFamily)
    values = finite_numbers(y, "The target")
    is_unsupported, support = family.unsupported(values)
    refuse_rows(is_unsupported, f"The target is not {support}", "This model's family needs that.")
    return values


def as_numbers(given: Any, name: str) -> np.ndarray:
    try:
        numbers = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.ndim > 1 or np.isnan(numbers).any():
        raise InputError(f"{name} must be a number or a list of numbers, with no blanks.")
    return numbers


def row_durations(given: Any, n_rows: int) -> np.ndarray:
    """Numbers as they are, and lengths of time in days."""
    column = _of_length(given, "y", n_rows)
    cells = named_cells(column, "The duration")
    if isinstance(cells, Quantities) and cells.kind == "duration":
        column = cells.values / SECONDS_PER_DAY
    return finite_numbers(column, "The duration")

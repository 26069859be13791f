"""Reading an effect's treatments, which are arms or a dose, and its outcomes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.checks import switch
from hornbeam.display import first_few, shell_line
from hornbeam.errors import InputError
from hornbeam.forest.fitting.durations import with_one_spelling
from hornbeam.forest.fitting.targets import (
    CONTROL_WORDS,
    UnmarkedError,
    rows_with_value,
    two_values,
    value_named,
)
from hornbeam.table.cells import Label, Labels, Quantities, column_cells
from hornbeam.table.columns import as_labels, sorted_levels
from hornbeam.table.labels import blank_rows, level_codes, used_levels
from hornbeam.table.row_values import DROP_OR_CORRECT, DROP_OR_FILL, RowValues, finite_numbers

# Arms assume nothing of the numbers that name them, so a few values are arms unless the user says otherwise.
_MOST_NUMBERED_ARMS, _MOST_ARMS = 6, 20


class Treatments(NamedTuple):
    values: np.ndarray  # int32, each row's place among the arms; or float64, its dose
    arms: tuple[Label, ...]  # with the control first; none for a dose


def read_treatments(
    values: RowValues, treated: Any, control: Any, dose: Any, *, in_command: bool = False
) -> Treatments:
    """The arms or the doses, given the options of `fit`."""
    values, option = with_one_spelling(values), "with --control VALUE" if in_command else "in `control`"
    values.refuse_rows(blank_rows(values.cells), "is blank", DROP_OR_FILL)
    is_number = isinstance(values.cells, Quantities) and values.cells.kind == "number"
    is_named = treated is not None or control is not None
    are_many = is_number and len(np.unique(values.cells[0])) > _MOST_NUMBERED_ARMS
    if switch("dose", dose, auto=are_many and not is_named):
        if is_named:
            raise values.refusal("is a dose, which has no treated value and no control.")
        doses = finite_numbers(values)
        if doses.min() == doses.max():
            raise values.refusal(f"is {doses[0]:g} in every row, so nothing can be compared.")
        return Treatments(doses, ())
    cells = as_labels(values.cells)
    levels = sorted_levels(cells)
    if len(levels) < 2:
        raise values.refusal(f"is {levels[0]!r} in every row, so nothing can be compared.")
    if len(levels) > _MOST_ARMS:
        raise values.refusal(
            f"has {len(levels):,} values. Arms are at most {_MOST_ARMS}, and a dose is a number."
        )
    if len(levels) > 2 and treated is not None:
        raise values.refusal(
            f"has {len(levels)} arms, and each is compared with the control. Name only that, {option}."
        )
    if control is not None:
        control = value_named(values, levels, control)
        if treated is not None and value_named(values, levels, treated) == control:
            raise values.refusal(f"cannot have {control!r} as both its treated value and its control.")
    elif len(levels) == 2:
        try:
            control = two_values(values, treated)[1][0]
        except UnmarkedError as error:
            flag = f"Write it as --treatment {shell_line(f'{values.name}=VALUE')}."
            remedy = flag if in_command else "Name the treatment in `treated`, or the other in `control`."
            raise InputError(f"{error} {remedy}") from None
    else:
        control = _plain_control(values, levels, option)
    arms = (control, *(level for level in levels if level != control))
    return Treatments(level_codes(cells, arms) - 1, arms)


def _plain_control(values: RowValues, levels: Sequence[Label], option: str) -> Label:
    """The least number, or the one word such as "placebo"."""
    if not any(isinstance(level, str) for level in levels):
        return 0 if 0 in levels else min(levels)
    found = [level for level in levels if str(level).casefold() in CONTROL_WORDS]
    if len(found) != 1:
        shown = first_few([repr(level) for level in levels])
        raise values.refusal(f"holds {shown}, and nothing says which is the control. Name it {option}.")
    return found[0]


def treatments_as_fitted(values: RowValues, arms: tuple[Label, ...]) -> np.ndarray:
    """Other rows' treatments, in the terms of a fit's arms."""
    if not arms:
        return finite_numbers(values)
    return _places(values, arms, "arm")


def counted_class(values: RowValues, value: str | None) -> RowValues:
    """The outcome as true and false, if it was named as COLUMN=VALUE."""
    values = with_one_spelling(values)
    if value is None:
        return values
    happened, level = rows_with_value(values, value)
    return replace(values, cells=column_cells(happened), name=f"{values.name} = {level}")


def read_outcomes(values: RowValues, *, is_named: bool) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """An effect's outcomes, and their two classes if they are text, booleans, or 0 and 1."""
    n_levels = len(used_levels(values.cells)) if isinstance(values.cells, Labels) else None
    if n_levels is not None and n_levels > 2 and is_named:
        example = f"{values.name}={sorted_levels(as_labels(values.cells))[0]}"
        raise values.refusal(f"has more than two classes. Name the one to count, as in {example!r}.")
    if n_levels is None or n_levels > 2:
        numbers = finite_numbers(values)
        if numbers.min() < numbers.max() and not np.all((numbers == 0) | (numbers == 1)):
            return numbers, None
    try:
        happened, classes = two_values(values)
    except UnmarkedError:
        happened, classes = two_values(values, max(sorted_levels(as_labels(values.cells)), key=str))
    if len(classes) < 2:
        raise values.refusal(f"is {classes[0]!r} in every row, so nothing can have changed it.")
    return happened.astype(np.int32), classes


def outcomes_as_fitted(values: RowValues, classes: tuple[Any, ...] | None) -> np.ndarray:
    """Other rows' outcomes, in the terms of a fit's classes."""
    return finite_numbers(values) if classes is None else _places(values, classes, "class")


def _places(values: RowValues, levels: tuple[Any, ...], noun: str) -> np.ndarray:
    values.refuse_rows(blank_rows(values.cells), "is blank", DROP_OR_FILL)
    places = level_codes(as_labels(values.cells), levels) - 1
    known = first_few([repr(level) for level in levels])
    values.refuse_rows(places < 0, f"is no {noun} of the fit ({known})", DROP_OR_CORRECT)
    return places

"""The outcome to explain: which rows have it, and what it is called."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import InputError, suggest
from hornbeam.rules.conditions import Cut, Range, format_level, format_value, listed
from hornbeam.table.cells import Cells, Labels, Quantities, column_cells
from hornbeam.table.columns import Column
from hornbeam.table.labels import level_codes, used_levels
from hornbeam.table.quantities import as_quantities, inferred_cells, quantities_in_text
from hornbeam.table.row_values import RowValues, refuse_marked_outcome, refuse_marked_text
from hornbeam.table.sources import Source

_UNNAMED = "the outcome"
_VERBS = {
    "equals": "equals",
    "above": "is above",
    "at_least": "is at least",
    "below": "is below",
    "at_most": "is at most",
}


class Outcome(NamedTuple):
    text: str  # "Churn is Yes"
    happened: np.ndarray
    known: np.ndarray  # False where the outcome is blank


class WantedValues(NamedTuple):
    """Which values of the outcome to explain. They may be text, as a command line gives them."""

    equals: Any
    above: Any
    at_least: Any
    below: Any
    at_most: Any


class NoQuestionError(InputError):
    """The outcome is not a boolean, and nothing says which of its values to explain."""

    sign = "="  # the comparison that a command should suggest


class _NoLimitError(NoQuestionError):
    """The outcome is a quantity, so a limit is more likely to be meant than one value."""

    sign = ">"


def read_outcome(source: Source, outcome: Any, question: WantedValues) -> Outcome:
    """Read the outcome from a column's name or an array, and mark the rows that have the wanted values."""
    given = [name for name, value in question._asdict().items() if value is not None]
    for one, other in itertools.combinations(given, 2):
        if one == "equals" or (one, other) in (("above", "at_least"), ("below", "at_most")):
            raise InputError(f"Say what the outcome {_VERBS[one]} or what it {_VERBS[other]}: not both.")
    name, cells = _outcome_cells(source, outcome)
    try:
        if given and question.equals is None:
            found = _within_limits(name, cells, question)
        elif isinstance(cells, Quantities):
            found = _equal_quantity(name, cells, question.equals)
        else:
            found = _equal_level(name, cells, question.equals)
    except InputError as error:
        subject = "Outcome" if name == _UNNAMED else f"Outcome {name!r}"
        raise type(error)(f"{subject}: {error}") from None
    n_happened = np.count_nonzero(found.happened)
    if n_happened in (0, np.count_nonzero(found.known)):
        rows = "every row" if n_happened else "no row"
        raise InputError(f"There is nothing to explain: {found.text} in {rows}.")
    return found


def _outcome_cells(source: Source, outcome: Any) -> tuple[str, Cells]:
    if isinstance(outcome, str):
        name, cells = source.find(outcome), source.cells(outcome)
        refuse_marked_outcome(source, name)
        return name, cells if source.is_inferred else _inferred(name, cells)
    shape = outcome.shape if hasattr(outcome, "shape") else np.asarray(outcome, dtype=object).shape
    if shape != (source.n_rows,):
        given = f"an array of shape {shape}" if shape else repr(outcome)
        raise InputError(
            f"The outcome must be a column's name, or one value for each of the {source.n_rows:,} rows, "
            f"not {given}."
        )
    return _UNNAMED, _inferred("", column_cells(outcome))


def _inferred(name: str, cells: Cells) -> Cells:
    refuse_marked_text(RowValues(cells, f"The outcome {name!r}" if name else "The outcome"))
    return inferred_cells(name, cells)


def _within_limits(name: str, cells: Cells, question: WantedValues) -> Outcome:
    if isinstance(cells, Labels):
        cells = quantities_in_text(cells) or Quantities(as_quantities(cells, "number"))
    column, values = Column(name, cells.kind), cells.values

    def cut(just_above: Any, just_below: Any) -> Cut | None:
        """The cut just above the first value or just below the second, whichever is given."""
        if just_above is not None:
            return Cut(_quantity(just_above, cells), equal_is_low=True)
        return None if just_below is None else Cut(_quantity(just_below, cells), equal_is_low=False)

    lower, upper = cut(question.above, question.at_least), cut(question.at_most, question.below)
    if lower and upper and lower >= upper:
        low, high = Range(column, lower, None), Range(column, None, upper)
        raise InputError(f"nothing is both {low.predicate()} and {high.predicate()}.")
    wanted = Range(column, lower, upper)
    with np.errstate(over="ignore"):  # A limit takes the column's own type, so that a float32 0.1 is 0.1.
        return Outcome(str(wanted), wanted.holds(values), ~np.isnan(values))


def _equal_quantity(name: str, cells: Quantities, equals: Any) -> Outcome:
    known = ~np.isnan(cells.values)
    if equals is None:
        if cells.kind != "number" or not np.all((cells.values == 0) | (cells.values == 1) | ~known):
            raise _NoLimitError("say which values to explain: those equal to, above or below some value.")
        equals = 1
    wanted = [_quantity(value, cells) for value in _each(equals)]
    names = [format_value(Column(name, cells.kind), value) for value in wanted]
    matches = [cells.values == value for value in wanted]
    for spelled, match in zip(names, matches, strict=True):
        if not match.any():
            raise InputError(f"it is {spelled} in no row.")
    return Outcome(f"{name} is {listed(names, 'or')}", np.logical_or.reduce(matches), known)


def _equal_level(name: str, cells: Labels, equals: Any) -> Outcome:
    levels = tuple(sorted(used_levels(cells), key=str))
    if equals is None:
        if not set(levels) <= {False, True}:
            raise NoQuestionError(f"say which value to explain. {suggest('', levels)}")
        levels, equals = (False, True), True
    wanted = []
    for value in _each(equals):
        label = value.item() if isinstance(value, np.generic) else value
        code = level_codes(Labels(np.zeros(1, int), [label]), levels)[0]
        if not code:
            raise InputError(f"it has no value {label!r}. {suggest(label, levels)}")
        wanted.append(code)
    codes = level_codes(cells, levels)
    names = [format_level(levels[code - 1]) for code in wanted]
    return Outcome(f"{name} is {listed(names, 'or')}", np.isin(codes, wanted), codes > 0)


def _each(equals: Any) -> list[Any]:
    values = list(equals) if isinstance(equals, Iterable) and not isinstance(equals, str) else [equals]
    if not values:
        raise InputError("the list of values to explain is empty.")
    return values


def _quantity(value: Any, like: Quantities) -> float:
    """Convert a number, a date or a text to the scale of the column's values."""
    try:
        (quantity,) = as_quantities(column_cells([value]), like.kind).tolist()
    except (InputError, TypeError, ValueError):
        quantity = np.nan
    if np.isnan(quantity):
        raise InputError(f"it holds {like.kind}s, and {value!r} is not one.")
    return float(quantity)

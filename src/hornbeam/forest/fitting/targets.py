"""Reading classes, their order and their weights, and which of a column's two values is the marked one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.checks import real_number, switch
from hornbeam.display import first_few
from hornbeam.errors import InputError, suggest
from hornbeam.table.cells import Label, Labels, Quantities, column_cells
from hornbeam.table.columns import as_labels, sorted_levels
from hornbeam.table.labels import blank_rows, level_codes
from hornbeam.table.row_values import DROP_OR_FILL, RowValues, finite_numbers

CONTROL_WORDS = (
    "0",
    "no",
    "none",
    "control",
    "ctrl",
    "placebo",
    "untreated",
    "unexposed",
    "no treatment",
    "usual care",
)
_NO_WORDS = (*CONTROL_WORDS, "n", "false", "alive", "censored")
_YES_WORDS = ("1", "yes", "y", "true", "treated", "treatment", "exposed")
_EVENT_WORDS = ("dead", "died", "deceased", "event", "failed")
_RANKS = dict.fromkeys(_NO_WORDS, 0) | dict.fromkeys(_YES_WORDS + _EVENT_WORDS, 1)

_LEADING_NUMBER = re.compile(r"\s*(\d+)\s*[-=:.)\u2013 ]\s*\D")
# Each scale runs from its lowest word. A table may use any of a scale's words.
_SCALES = (
    "none, very low, low, medium, moderate, high, very high, critical",
    "none, minimal, mild, moderate, severe, very severe, critical",
    "strongly disagree, disagree, somewhat disagree, neutral, neither agree nor disagree, "
    "somewhat agree, agree, strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "very poor, very bad, poor, bad, fair, average, good, very good, excellent",
    "never, rarely, sometimes, often, very often, always",
    "too little, about right, too much",
    "very small, small, medium, large, very large",
)


class UnmarkedError(InputError):
    """A column does not say which of its values is meant. The caller adds how to name one."""


def read_classes(values: RowValues, column: Any, *, is_named: bool) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, in the type that `column` gave them, and each row's place among them.

    A column that `is_named` in a table may hold any numbers as classes. Otherwise fractions are refused, as
    scikit-learn requires.
    """
    cells = values.cells
    if isinstance(cells, Labels):
        values.refuse_rows(cells.codes < 0, "is blank", DROP_OR_FILL)
    else:
        numbers = finite_numbers(replace(values, cells=Quantities(cells.values)))
        is_fraction = numbers != np.floor(numbers)
        if cells.kind == "number" and not is_named:
            remedy = "Unknown label type: use a regressor, or give the classes as whole numbers or text."
            values.refuse_rows(is_fraction, "is continuous, with a fraction", remedy)
        elif cells.kind == "number" and cells.values.dtype.kind == "f":
            are_whole = not is_fraction.any() and np.abs(numbers).max() < 2**53
            column = numbers.astype(np.int64) if are_whole else cells.values
    _, first, key_of_row = np.unique(cells[0], return_index=True, return_inverse=True)
    found = np.asarray(column)[first]
    if found.dtype == object and not any(isinstance(label, str) for label in found):
        found = np.array(found.tolist())
    try:
        classes, class_of_key = np.unique(found, return_inverse=True)
    except TypeError:
        raise values.refusal("mixes text with other labels. Convert them all to one type.") from None
    if len(classes) < 2:
        raise values.refusal(f"has only one class, {classes.tolist()[0]!r}; a classifier needs at least two.")
    return classes, class_of_key[key_of_row].astype(np.int32)


def class_order(ordered: Any, column: Any, labels: Sequence[Any]) -> list[Any] | None:
    """The labels from the lowest to the highest, as the option `ordered` has them; or None for no order."""
    dtype = getattr(column, "dtype", None)
    is_declared = getattr(dtype, "ordered", type(dtype).__name__ == "Enum")  # by pandas, or by polars
    if isinstance(ordered, list | tuple | np.ndarray):
        listed = list(ordered)
    elif not switch("ordered", ordered, auto=bool(is_declared)):
        return None
    elif is_declared:
        listed = column.dtype.categories.to_list()
    elif isinstance(labels[0], str) and len(labels) > 2:
        listed = _order_of_words(labels)
    else:
        listed = list(labels)
    for label in labels:
        if listed.count(label) != 1:
            raise InputError(f"The order must list the class {label!r} once. {suggest(label, listed)}")
    return sorted(labels, key=listed.index)


def _order_of_words(labels: Sequence[str]) -> list[str]:
    """Sort text by its leading numbers, or by a usual scale of words."""
    words = [" ".join(label.casefold().replace("_", " ").split()) for label in labels]
    candidates = [[int(match[1]) for match in map(_LEADING_NUMBER.match, labels) if match]]
    for scale in (text.split(", ") for text in _SCALES):
        candidates.append([scale.index(word) for word in words if word in scale])
    for ranks in candidates:
        if len(set(ranks)) == len(labels):
            return [label for _, label in sorted(zip(ranks, labels, strict=True))]
    raise InputError(
        "The classes are text that shows no order. List them from the lowest, by --class or `ordered`."
    )


def read_class_weights(class_weight: Any, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A factor for each class, from the option `class_weight` and the classes' weighted `counts`."""
    labels = classes.tolist()
    if isinstance(class_weight, str) and class_weight == "balanced":
        return counts.sum() / (max(1, np.count_nonzero(counts)) * np.where(counts > 0, counts, 1))
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be None, "balanced" or a dict by class, not {class_weight!r}.')
    # A fold may lack a rare class, so a spare key is refused only where some class has no key.
    if any(label not in class_weight for label in labels):
        for key in class_weight:
            if key not in labels:
                raise InputError(f"class_weight names {key!r}, which is not a class. {suggest(key, labels)}")
    weights = np.array(
        [
            real_number(f"class_weight[{label!r}]", class_weight.get(label, 1), low=0, closed="low")
            for label in labels
        ]
    )
    if not np.any(weights * counts):
        raise InputError("All weights are zero. class_weight must be above 0 for some class that has rows.")
    return weights


def value_named(values: RowValues, levels: Sequence[Any], name: Any) -> Any:
    """The level that a user means by a value, which may be typed as text or in another case."""
    code = level_codes(as_labels(column_cells(np.array([name]))), tuple(levels))[0]
    if code == 0:
        raise values.refusal(f"is never {name!r}. {suggest(name, levels)}")
    return levels[code - 1]


def rows_with_value(values: RowValues, name: Any) -> tuple[np.ndarray, Label]:
    """Which rows hold the value that a user named, and that value as the column spells it."""
    cells = as_labels(values.cells)
    levels = sorted_levels(cells)
    level = value_named(values, levels, name)
    return level_codes(cells, levels) == levels.index(level) + 1, level


def two_values(values: RowValues, marked: Any = None) -> tuple[np.ndarray, tuple[Label, ...]]:
    """Which rows have the `marked` value, and the column's values with that one last. A third is refused.

    The value need not be named where it is plain: the larger of two numbers, or a word such as yes.
    """
    cells = as_labels(values.cells)
    values.refuse_rows(blank_rows(cells), "is blank", DROP_OR_FILL)
    levels = sorted_levels(cells)
    shown = first_few([repr(level) for level in levels])
    if len(levels) > 2:
        raise values.refusal(f"must have two values, and has {len(levels):,}: {shown}.")
    if marked is not None:
        place = levels.index(value_named(values, levels, marked))
    else:
        ranks = [_RANKS.get(level.casefold(), 0.5) if isinstance(level, str) else level for level in levels]
        first, second = (*ranks, 0.5)[:2]  # A lone value may be the unmarked one.
        if first == second:
            raise UnmarkedError(str(values.refusal(f"holds {shown}, and nothing says which is meant.")))
        place = int(second > first)
    others = levels[:place] + levels[place + 1 :]
    return level_codes(cells, levels) == place + 1, others + levels[place : place + 1]

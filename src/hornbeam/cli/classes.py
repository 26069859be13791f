"""Classes as a command names them: one that is marked, or all in their order."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from hornbeam.errors import InputError, suggest
from hornbeam.table.labels import level_codes
from hornbeam.table.sources import column_cells
from hornbeam.tablefile.reading import find_column

_LEADING_NUMBER = re.compile(r"\s*(\d+)\s*[-=:.)\u2013 ]\s*\D")
# Each from the lowest. A table may use any of a scale's words.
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


def column_and_value(text: str, names: Sequence[str]) -> tuple[str, str | None]:
    """From COLUMN or COLUMN=VALUE. Either may hold an equals sign."""
    for match in re.finditer("=", text) if text not in names else ():
        if text[: match.start()].strip() in names or "=" not in text[match.end() :]:
            return find_column(text[: match.start()].strip(), names), text[match.end() :].strip()
    return find_column(text, names), None


def class_named(column: pl.Series, text: str) -> Any:
    """The column's value that was typed so."""
    values = column.drop_nulls().unique().sort().to_list()
    cells: Any = column_cells(pl.Series([text]))
    if not (code := level_codes(cells, tuple(values))[0]):
        raise InputError(f"Column {column.name!r} is never {text!r}. {suggest(text, map(str, values))}")
    return values[code - 1]


def class_order(y: pl.Series, listed: Sequence[str]) -> list[Any]:
    """The classes from the lowest: as `--class` listed them, or as their type or their words say."""
    classes = y.unique().sort().to_list()
    if listed:
        texts = listed[0].split(",") if len(listed) == 1 else listed
        order = [class_named(y, text) for text in texts]
        for label in classes:
            if order.count(label) != 1:
                raise InputError(f"--class must name the class {label!r} of {y.name!r} once.")
        return order
    if not isinstance(classes[0], str) or y.dtype == pl.Enum or len(classes) == 2:
        return classes
    words = [" ".join(label.casefold().replace("_", " ").split()) for label in classes]
    numbers = [_LEADING_NUMBER.match(label) for label in classes]
    candidates = [[int(match[1]) for match in numbers if match]]
    for scale in _SCALES:
        candidates.append([scale.split(", ").index(word) for word in words if word in scale.split(", ")])
    for ranks in candidates:
        if len(set(ranks)) == len(classes):
            return [label for _, label in sorted(zip(ranks, classes, strict=True))]
    flags = " ".join(f"--class {label!r}" for label in classes[:3]) + " ..." * (len(classes) > 3)
    raise InputError(
        f"The order of the classes of {y.name!r} is not plain. List them from the lowest: {flags}"
    )

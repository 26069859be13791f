"""Where some columns of text came from, which decides how messages name a cell and what they advise."""

import copy
import re
from collections.abc import Collection
from typing import Any, Literal, Self

from hornbeam.display import first_few

# What a notice or a refusal of type inference is about.
Problem = Literal[
    "odd cells",  # cells that do not fit their column's inferred kind, and are blanked or lose a sign
    "text",  # cells that make a column text
    "misfit",  # a cell that does not fit the kind that the user or a model stated
    "units",
    "decimal mark",
    "assumed point",
    "date order",
    "year first",
    "lost NA",
    "kept NA",
    "lists",
    "day numbers",
]

_MAX_ALIKE = 3
_QUOTED = r"""'[^']*'|"[^"]*\""""
_CONVERT = ". Convert the column to {}, or make it categorical."
_REMEDIES: dict[Problem, str] = {
    "odd cells": "; a categorical column keeps every cell as it is.",
    "text": "; blank such cells to change that.",
    "kept NA": "; blank it if it is missing.",
    "misfit": ". Correct or blank it.",
    "units": ". Use one unit, or make the column categorical.",
    "decimal mark": _CONVERT.format("numbers"),
    "assumed point": "; convert the column to numbers to change that.",
    "date order": _CONVERT.format("dates"),
    "year first": ". Convert the column to dates, or write four digits.",
    "lost NA": "; a categorical column keeps it.",
    "lists": "; convert it if it holds numbers.",
    "day numbers": "; convert it if it holds dates.",
}


class Origin:
    """The origin of a frame's or an array's text. A subclass for files knows their lines and options."""

    separator: str | None = None  # between the cells of a delimited file
    stated_notations: Collection[str] = ()  # the decimal mark and the order of dates, if the user gave them
    stated_blanks: Collection[str] = ()

    def __init__(self, notices: list[str] | None = None) -> None:
        self.notices = [] if notices is None else notices

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)

    def fork(self) -> Self:
        """The same origin, with notices of its own."""
        forked = copy.copy(self)
        forked.notices = []
        return forked

    def row_name(self, row: int) -> str:
        return f"row {row:,} (from 0)"

    def cell_name(self, column: str, row: int) -> str:
        """The subject of a refusal. Values that are no table's column have the name ""."""
        return f"Column {column!r}: {self.row_name(row)}" if column else self.row_name(row)

    def remedy(self, problem: Problem, column: str) -> str:
        """What the user can do. It ends a message, so it starts with its own punctuation."""
        return _REMEDIES[problem]

    def typed_numbers(self, column: str) -> Any:
        """A boolean Series that marks the cells that were numbers before they became text, or None."""
        return None


def condensed(notices: list[str]) -> list[str]:
    """The notices, of which a wide table can have hundreds. Past a few alike, only the columns are named."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for notice in notices:
        found = re.match(rf"Column ({_QUOTED}|[0-9]+)([^;]*)", notice)
        key = re.sub(rf"{_QUOTED}|[0-9,]+| \(likewise.*", "", found[2]) if found else notice
        groups.setdefault(key, []).append((notice, found[1] if found else ""))
    shown = []
    for alike in groups.values():
        n_shown = _MAX_ALIKE if len(alike) > _MAX_ALIKE + 1 else len(alike)
        shown += [notice for notice, _ in alike[:n_shown]]
        if columns := [column for _, column in alike[n_shown:]]:
            shown.append(f"The same goes for the columns {first_few(columns)}.")
    return shown


def column_subject(name: str) -> str:
    """How a notice starts."""
    return f"Column {name!r}" if name else "The column"

"""What `fit` decides from a table: the kind of task, and the values that its flags name."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.forest.fitting.durations import read_events
from hornbeam.forest.fitting.targets import class_order, rows_with_value, value_named
from hornbeam.rules.conditions import listed
from hornbeam.table.cells import Label, Labels
from hornbeam.table.columns import as_labels, sorted_levels
from hornbeam.table.labels import blank_rows
from hornbeam.table.row_values import RowValues, column_and_value, row_values
from hornbeam.table.sources import Source

Task = Literal["regression", "classification", "ordinal", "survival"]

_FEW_VALUES = 10
_MANY_CLASSES = 20


class TargetColumn:
    """The target of `fit`, without its blanks. It is named as COLUMN, or with a class as COLUMN=VALUE."""

    def __init__(self, source: Source, text: str) -> None:
        name, value = column_and_value(text, source.names)
        self._source, self._values = source, _present(source, name, "The target")
        self.name, cells = source.find(name), self._values.cells
        self.positive = None if value is None else rows_with_value(self._values, value)[1]
        self._kind: str = "text" if isinstance(cells, Labels) else cells.kind
        if isinstance(cells, Labels):
            self._distinct: Any = sorted_levels(cells)
            self._kind = "boolean" if isinstance(self._distinct[0], bool) else "text"
        else:
            self._distinct = np.unique(cells.values)

    def task(self, asked: Task | Literal["auto"]) -> Task:
        """Check the task that the flags ask for, or else choose one."""
        n_values, held = len(self._distinct), f"{self._kind}s"
        if self._kind in ("text", "boolean"):
            held = f"values such as {self._distinct[0]!r}"
        if self.positive is not None and asked in ("regression", "survival"):
            raise InputError(f"--target names the class {self.positive!r}, but {asked} has no classes.")
        if asked == "survival":
            if self._kind not in ("number", "duration"):
                raise self._values.refusal(f"holds {held}, but --event needs durations.")
            return asked
        if self._kind not in ("number", "text", "boolean"):
            raise self._values.refusal(f"holds {held}, not numbers or classes.")
        if asked == "regression" and self._kind == "text" and any(isinstance(x, str) for x in self._distinct):
            raise self._values.refusal(f"holds {held}, but regression needs numbers.")
        if asked != "auto":
            return asked
        if self._kind == "number" and n_values != 2 and self.positive is None:
            return "regression"
        if n_values > max(_MANY_CLASSES, len(self._values) / 2):
            raise self._values.refusal(
                f"is {'text' if self._kind == 'text' else 'numeric'} with {n_values:,} values "
                f"in {counted(len(self._values), 'row')}. "
                "If they really are classes, add --task classification."
            )
        return "classification"

    def order(self, given: Sequence[str]) -> list[Any]:
        """The classes from the lowest: as `--class` listed them, or as their type or their words say."""
        labels = sorted_levels(as_labels(self._values.cells))
        texts = given[0].split(",") if len(given) == 1 else given
        ordered = [value_named(self._values, labels, text) for text in texts] if given else True
        return class_order(ordered, self._source.column(self.name), labels) or []

    def announcement(
        self, task: Task, n_columns: int, order: Sequence[Any], event: str | None, censored: list[str] | None
    ) -> str:
        """Say what the task was taken to be, so that a user can stop a long fit of the wrong one."""
        size = f"in a table of {counted(len(self._values), 'row')} and {counted(n_columns, 'other column')}"
        n_values = len(self._distinct)
        if task == "classification":
            return f"Classification: {self.name} has {n_values:,} classes, {size}."
        if task == "ordinal":
            return f"Ordered classes: {self.name} runs {' < '.join(map(str, order))}, {size}."
        if event is not None:
            return f"Survival: {self._endings(event, censored)}, {size}."
        text = f"Regression: {self.name} is a number, {size}."
        if 2 < n_values <= _FEW_VALUES and np.all(np.asarray(self._distinct) % 1 == 0):
            text += f" If its {n_values} values are codes for classes, add --task classification or ordinal."
        return text

    def _endings(self, event: str, censored: list[str] | None) -> str:
        """How many rows ended in the event and in each competing cause, and which values are censored."""
        name, marked = column_and_value(event, self._source.names)
        values = _present(self._source, name, "The event")
        events = read_events(values, marked, censored, is_named=True, in_command=True)
        if not events.causes:
            raise InputError("No row had the event, so there is nothing to learn from.")
        n_events, n_ended = np.count_nonzero(events.happened), np.count_nonzero(events.cause)
        text = f"{n_events:,} of the durations in {self.name} ended in the event"
        text += f" ({name} is {_either(events.event_values)})"
        if events.competing_values:
            text += f", {n_ended - n_events:,} in a competing cause ({_either(events.competing_values)})"
        elif len(events.causes) > 1:
            text += ", whose causes compete"
        if not events.censored:
            return f"{text}, and none is censored"
        is_plain = len(events.causes) == len(events.censored) == 1
        return f"{text}, and the others are censored" + ("" if is_plain else f" ({_either(events.censored)})")


def _either(values: Sequence[Label]) -> str:
    return listed([str(value) for value in values], "or")


def _present(source: Source, name: str, subject: str) -> RowValues:
    values = row_values(name, subject, source)
    is_blank = blank_rows(values.cells)
    if is_blank.all():
        raise values.refusal("has no values.")
    return values.take(np.flatnonzero(~is_blank)) if is_blank.any() else values

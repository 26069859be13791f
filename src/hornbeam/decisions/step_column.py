"""The column of a log that numbers or times its rows, and the check that no step is missing."""

import contextlib
import itertools
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from hornbeam.errors import InputError
from hornbeam.table.cells import SECONDS_PER_DAY, Quantities, column_cells
from hornbeam.table.inference import TypeInference
from hornbeam.table.names import loose_name
from hornbeam.table.origin import Origin, Problem
from hornbeam.table.spelling import DAY_FIRST, MONTH_FIRST
from hornbeam.table.stored import held
from hornbeam.tablefile.options import ReadOptions

_COUNTERS = ("step", "timestep", "slice", "timeslice")
_TIMES = ("timestamp", "datetime", "time", "t", "ts", "date", "day")
_UNIT = re.compile(r"\s*[(\[].*[)\]]\s*$")
_DATE = re.compile(r"[0-9]{1,4}[-/. ]\w{1,9}[-/., ]+[0-9]{2}|[A-Za-z]{3,9} [0-9]{1,2}, [0-9]{4}")
_SAMPLE_ROWS = 100
# Clocks jitter and months differ, but a missing row doubles an interval.
_MAX_STRETCH = 1.45
_UNCHECKED = "To take the rows as they come, name the column among the identifiers (--id)."


def step_columns(columns: Sequence[str]) -> list[str]:
    """The columns that are named like steps or times, the most exact first."""
    words = {name: loose_name(_UNIT.sub("", name)) for name in columns}
    return [name for word in (*_COUNTERS, *_TIMES) for name in columns if words[name] == word]


def holds_dates(cells: Iterable[Any]) -> bool:
    """Whether a column's first cells are dates that mostly differ, unlike that of a last service."""
    texts = [str(cell).strip() for cell in itertools.islice(cells, _SAMPLE_ROWS)]
    dates = {text for text in texts if _DATE.match(text)}
    if len(dates) <= max(len(texts) / 2, 1):
        return False
    # Whether they are day first does not matter yet, and may be refused later.
    for day_first in True, False:
        with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
            column = StepColumn("dates", ReadOptions(day_first=day_first))
            column.values(sorted(dates))
            return column.kind == "datetime"
    return False


class StepColumn(Origin):
    """Reads a column of steps or times some rows at a time, and refuses rows that are not evenly spaced."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__()
        self.name, self.counts_steps = name, loose_name(_UNIT.sub("", name)) in _COUNTERS
        self.dates: StepColumn | None = None  # the column that gives the day, if this has only the clock
        order = {True: DAY_FIRST, False: MONTH_FIRST, None: None}[options.day_first]
        self.stated_notations = [notation for notation in (options.decimal, order) if notation]
        self._options, self._inference = options, TypeInference(self)
        self._kinds: dict[str, str] = {}  # what the first rows held
        self._interval = 1.0 if self.counts_steps else None
        self._last_text: list[str | None] = []
        self._last_value = np.empty(0)
        self._n_rows = 0

    @property
    def kind(self) -> str | None:
        """ "number", "datetime", "time" and so on, once some rows are read."""
        return self._kinds.get(self.name)

    def read(self, texts: list[str | None], dates: list[str | None] | None = None) -> pl.Series:
        """Check the next rows. Steps come back as whole numbers, and times as they were written."""
        cells = pl.Series(self.name, texts, pl.String)
        if not texts:
            return cells.cast(pl.Int64) if self.counts_steps else cells
        values = self.values(texts)
        if self.dates and dates and self.kind == "time":
            self.dates._n_rows = self._n_rows
            days = self.dates.values(dates)
            values += days * (1 if self.dates.kind == "datetime" else SECONDS_PER_DAY)
            texts = [f"{date} {time}" for date, time in zip(dates, texts, strict=True)]
        else:
            self.dates = None
        if self.counts_steps and not self._n_rows:
            if values[0] % 1 or abs(values[0]) > 2**52:
                raise InputError(
                    f"Column {self.name!r} must hold whole numbers, not {texts[0]!r}. {_UNCHECKED}"
                )
            if values[0] > 1:
                raise InputError(
                    f"The log starts at step {texts[0]}, and the network at 0 or 1. If the earlier steps "
                    f"have passed, give each a row of blanks. {_UNCHECKED}"
                )
        self._check_spacing(np.diff(np.concatenate([self._last_value, values])), [*self._last_text, *texts])
        self._last_text, self._last_value, self._n_rows = texts[-1:], values[-1:], self._n_rows + len(texts)
        return pl.Series(self.name, values).cast(pl.Int64) if self.counts_steps else cells

    def row_name(self, row: int) -> str:
        return f"data row {self._n_rows + row + 1:,}"

    def remedy(self, problem: Problem, column: str) -> str:
        if problem == "date order" and self._options.caller == "command":
            return ". Pass --day-first or --month-first"
        return f". {_UNCHECKED}"

    def values(self, texts: Sequence[str | None]) -> np.ndarray:
        """Some cells as numbers, which for dates and times are seconds."""
        cells = pl.Series(self.name, texts, pl.String)
        typed = self._inference.read({self.name: held(cells)}, self._kinds)[self.name]
        found = column_cells(typed.fetch())
        if not isinstance(found, Quantities) or (self.counts_steps and found.kind != "number"):
            kind = "whole numbers" if self.counts_steps else "numbers, dates or times"
            raise InputError(f"Column {self.name!r} must hold {kind}, to tell the steps. {_UNCHECKED}")
        self._kinds = {self.name: "datetime" if found.kind == "date" else found.kind}
        values = found.values.astype(np.float64)
        if np.isnan(values).any():
            row = self.row_name(int(np.isnan(values).argmax()))
            raise InputError(f"Column {self.name!r} gives no step or time in {row}. {_UNCHECKED}")
        return values

    def _check_spacing(self, intervals: np.ndarray, texts: Sequence[str | None]) -> None:
        if not len(intervals):
            return
        if self.kind == "time" and not self.dates:  # The time of day starts again at midnight.
            intervals = (intervals + SECONDS_PER_DAY / 2) % SECONDS_PER_DAY - SECONDS_PER_DAY / 2
        if self._interval is None and (intervals > 0).any():
            self._interval = float(np.quantile(intervals[intervals > 0], 0.5, method="lower"))
        ratios, stretch = intervals / (self._interval or 1.0), 1 if self.counts_steps else _MAX_STRETCH
        is_uneven = (ratios > stretch) | (ratios < 2 - stretch)
        if not is_uneven.any():
            return
        place = int(is_uneven.argmax())
        if ratios[place] > 1:
            cause = "The log has a gap"
            advice = f"Give each missing step a row, with blanks for what was not observed. {_UNCHECKED}"
        elif ratios[place] > 0:
            cause, advice = "The rows are unevenly spaced", f"A log needs one row for each step. {_UNCHECKED}"
        else:
            cause = "The rows are repeated or out of order"
            advice = (
                "A log is of one machine, with one row for each step, oldest first. If only the clock was "
                "put back, name the column among the identifiers (--id)."
            )
        raise InputError(
            f"{cause}: in {self.row_name(place + 1 - len(self._last_text))}, column {self.name!r} goes from "
            f"{texts[place]!r} to {texts[place + 1]!r}. {advice}"
        )

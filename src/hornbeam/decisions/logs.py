"""A log, which is a table of cases with a row for each step, read some rows at a time."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam.decisions.step_column import StepColumn, holds_dates, step_columns
from hornbeam.errors import InputError, errors_at
from hornbeam.files import display_name
from hornbeam.inference.case_columns import CodedColumn, match_columns
from hornbeam.inference.case_tables import CaseHeader, CodedCases, open_cases
from hornbeam.network.dynamic import DynamicNetwork, first_step
from hornbeam.table.cells import Quantities
from hornbeam.table.names import find_column, loose_name
from hornbeam.table.sources import Source, open_source
from hornbeam.tablefile.given import is_path
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import read_text_batches

BATCH_ROWS = 8192

_MAX_VALUES_REMEMBERED = 10_000  # of each identifier, so that memory does not grow with the log


class LogPart(NamedTuple):
    """Some rows of a log."""

    cases: CodedCases
    first_row: int  # from 0
    carried: list[pl.Series]  # the steps or times, and then the identifiers


class Log:
    """Iterating gives at least one part, with its steps checked."""

    def __init__(
        self,
        network: DynamicNetwork,
        given: Any,
        step: str | None,
        identifiers: Sequence[str],
        options: ReadOptions | None = None,
        batch_rows: int = BATCH_ROWS,
    ) -> None:
        self._network, self._given, self._batch_rows = first_step(network), given, batch_rows
        self._terminals = [v for v, kind in enumerate(network.temporal_types.values()) if kind == "terminal"]
        self._step, self.identifiers = step, list(identifiers)
        self._options = options or ReadOptions(caller="python")
        self.steps: StepColumn | None = None  # known once the first part is read
        self._unchecked_times: list[str] = []  # the identifiers that hold steps or times
        self._frame_times: pl.Series | None = None
        self.file_name = display_name(given) if is_path(given) else None
        # Later mappings may name further variables, whereas a table has its columns from the start.
        self.may_grow = _holds_mappings(given)

    def __iter__(self) -> Iterator[LogPart]:
        first_row, ending, machines = 0, None, _OneMachineCheck()
        for cases in self._parts():
            texts = cases.identifier_texts()
            with errors_at(self.file_name):
                if self.steps:
                    dates = texts[self.steps.dates.name] if self.steps.dates else None
                    carried = [self.steps.read(texts.pop(self.steps.name), dates)]
                    if self._frame_times is not None:
                        carried = [self._frame_times.slice(first_row, cases.n_rows)]
                else:
                    numbers = pl.Series("step", np.arange(first_row, first_row + cases.n_rows), pl.Int64)
                    carried = [] if "step" in texts else [numbers]
                    for name, cells in texts.items():
                        is_variable = bool(match_columns(self._network, [name])[0])
                        if not (is_variable or loose_name(name) in map(loose_name, self._unchecked_times)):
                            machines.read(name, cells, first_row)
                ending = ending or self._first_terminal_finding(cases, first_row)
                if ending and ending[0] < first_row + cases.n_rows - 1:
                    raise InputError(
                        f"Data row {ending[0] + 1:,} gives {ending[1]!r}, but more rows follow. A terminal "
                        "variable depends on the last step, so give it in the last row only."
                    )
            carried += [pl.Series(name, cells, pl.String) for name, cells in texts.items()]
            yield LogPart(cases, first_row, carried)
            first_row += cases.n_rows

    @property
    def time_columns(self) -> list[str]:
        """The carried columns that together say when a row was, even if their spacing is not checked."""
        if self.steps:
            return [each.name for each in (self.steps.dates, self.steps) if each]
        return [*filter(None, [_date_beside(self._unchecked_times)]), *self._unchecked_times[:1]]

    def _parts(self) -> Iterator[CodedCases]:
        if is_path(self._given):
            header = None
            for frame in read_text_batches(self._given, self._options, batch_rows=self._batch_rows):
                with errors_at(self.file_name):
                    header = header or CaseHeader(
                        self._network, frame.columns, self._carried(frame.columns, frame.get_column)
                    )
                    part = header.part(frame.to_dict(as_series=False), frame.height, self._options.decimal)
                yield part
        elif self.may_grow:
            yield from self._parts_of_mappings(iter(self._given))
        else:
            source = open_source(_with_time_index(self._given))
            (whole,) = open_cases(
                self._network, source, self._carried(source.names, source.column), None
            ).parts
            if self.steps and not self.steps.counts_steps:
                self._frame_times = _in_own_type(source, self.steps.name)
            for start in range(0, max(whole.n_rows, 1), self._batch_rows):
                rows = slice(start, start + self._batch_rows)
                states, carried = _sliced(whole.states, rows), _sliced(whole.identifiers, rows)
                yield CodedCases(states, carried, len(range(whole.n_rows)[rows]))

    def _parts_of_mappings(self, rows: Iterator[Any]) -> Iterator[CodedCases]:
        keys: dict[Any, None] = {}
        header = None
        while (some := list(itertools.islice(rows, self._batch_rows))) or header is None:
            for row in some:
                if not isinstance(row, Mapping):
                    raise InputError(
                        f"Each row must map variables to states, but one is a {type(row).__name__}."
                    )
            n_keys = len(keys)
            named = (
                itertools.chain.from_iterable(some) if some else filter(None, [self._step, *self.identifiers])
            )
            keys |= dict.fromkeys(named)
            columns = list(map(str, keys))
            cells = {str(key): [row.get(key) for row in some] for key in keys}
            if header is None:
                carried = self._carried(columns, cells.__getitem__)
            if header is None or len(keys) > n_keys:
                header = CaseHeader(self._network, columns, carried)
            yield header.part(cells, len(some), self._options.decimal)

    def _carried(self, columns: Sequence[str], cells: Callable[[str], Any]) -> list[str]:
        """Choose the column of steps. Any others that are named like one are carried as identifiers."""
        taken = {find_column(name, columns) for name in self.identifiers}
        _, unknown = match_columns(self._network, [name for name in columns if name not in taken])
        chosen = [] if self._step is None else [find_column(self._step, columns)]
        named = [name for name in columns if name in taken]
        self._unchecked_times = step_columns(named) or [name for name in named if holds_dates(cells(name))]
        chosen += step_columns(unknown)
        if not (chosen or self._unchecked_times):
            chosen = [name for name in unknown if holds_dates(cells(name))]
        self.steps = StepColumn(chosen[0], self._options) if chosen else None
        if self.steps and (date := _date_beside(chosen)):
            self.steps.dates = StepColumn(date, self._options)
        return list(dict.fromkeys([*chosen, *self.identifiers]))

    def _first_terminal_finding(self, cases: CodedCases, first_row: int) -> tuple[int, str] | None:
        found = (
            (first_row + row, self._network.names[variable])
            for variable in self._terminals
            if variable in cases.states
            for row, cell in enumerate(cases.states[variable].cells(slice(None)))
            if cell is not None and cell == cell  # NaN is a blank.
        )
        return min(found, default=None)


class _OneMachineCheck:
    """Refuses an identifier that sorts the rows into groups, which may be several machines.

    A constant is no such identifier, and neither is a serial number, which never repeats.
    """

    def __init__(self) -> None:
        self._values: dict[str, dict[str, None]] = {}
        self._repeating: set[str] = set()

    def read(self, name: str, cells: Sequence[str | None], first_row: int) -> None:
        values = self._values.setdefault(name, {})
        for row, cell in enumerate(cells, first_row + 1):
            if cell in values:
                self._repeating.add(name)
            elif cell and len(values) < _MAX_VALUES_REMEMBERED:
                values[cell] = None
            if len(values) > 1 and name in self._repeating:
                first, second = itertools.islice(values, 2)
                raise InputError(
                    f"By data row {row:,}, column {name!r} sorts the rows into groups, such as {first!r} and "
                    f"{second!r}. If those are machines, give each its own log. If the rows are of one "
                    "machine, number them in a column named step, or leave this column out."
                )


def _date_beside(names: Sequence[str]) -> str | None:
    """The column of dates that may complete the first of some columns."""
    return next((name for name in names[1:] if loose_name(name) == "date" and name != names[0]), None)


def _holds_mappings(given: Any) -> bool:
    is_table = is_path(given) or isinstance(given, Mapping) or hasattr(given, "shape")
    return isinstance(given, Iterable) and not is_table


def _with_time_index(frame: Any) -> Any:
    """A pandas log often has its times in the index, where a gap would go unseen."""
    index = getattr(frame, "index", None)
    if getattr(getattr(index, "dtype", None), "kind", "") not in ("M", "m"):
        return frame
    return frame if step_columns(list(map(str, frame.columns))) else frame.reset_index(names="time")


def _in_own_type(source: Source, name: str) -> pl.Series | None:
    """A frame's column of numbers or times as it was given, so that the result can be joined to the frame."""
    if isinstance(source.cells(name), Quantities):
        # polars needs pyarrow for pandas' own types, and takes NumPy's times in only some units.
        with contextlib.suppress(ImportError, TypeError, ValueError):
            return pl.Series(name, source.column(name))
    return None


def _sliced(columns: Mapping[Any, CodedColumn], rows: slice) -> dict[Any, CodedColumn]:
    return {key: column._replace(codes=column.codes[rows]) for key, column in columns.items()}

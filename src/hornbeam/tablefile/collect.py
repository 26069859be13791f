"""Gather a whole file's columns from its batches, and hold as little of its text as possible."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

import polars as pl

from hornbeam.errors import InputError, LimitError
from hornbeam.table.plain import plain_columns
from hornbeam.table.stored import Fetch
from hornbeam.tablefile.opening import RowBatch, TableFile
from hornbeam.tablefile.store import Store

MAX_CELLS = 1_000_000_000  # of a table that is held in memory

_BYTES_WAITING = 1 << 25


class Collected(NamedTuple):
    columns: dict[str, Fetch]
    lines: pl.Series  # each row's line in the file
    plain: dict[str, bool]  # the columns that are numbers already, and whether each had decimal points


def collect(
    file: TableFile,
    batches: Iterable[RowBatch],
    names: list[str],
    maybe_plain: Collection[str],
    reopen: Callable[[], TableFile],
    store: Store,
) -> Collected:
    """Read the named columns. Those in `maybe_plain` become numbers batch by batch, for as long as they can.

    A column that stops being plain must be judged as a whole, so `reopen` then gives its text a second time.
    """
    parts = _Parts(names, store)
    plain = dict.fromkeys(maybe_plain, False)
    to_read_again: set[str] = set()
    lines, n_cells = [], 0
    for rows in batches:
        lines.append(rows.lines)
        n_cells += rows.cells.height * rows.cells.width
        if n_cells > MAX_CELLS and store.is_unlimited:
            raise LimitError(
                f"{file.name}: has more cells than the limit of {MAX_CELLS:,} for a whole table."
            )
        cells = {column.name: column for column in rows.cells}
        numbers = {part.name: part for part in plain_columns((name, cells[name]) for name in plain)}
        for name in list(plain):
            if name in numbers:
                cells[name] = numbers[name].values
                plain[name] |= numbers[name].has_points
            elif len(lines) > 1 and not cells[name].count():  # A later batch holds only blanks.
                cells[name] = cells[name].cast(pl.Int64)
            else:
                del plain[name]
                if len(lines) > 1:
                    to_read_again.add(name)
                    parts.forget(name)
        parts.add(cells[name] for name in names if name not in to_read_again)
    if to_read_again:
        n_rows = 0
        for rows in reopen().batches:
            n_rows += rows.cells.height
            parts.add(rows.cells[name] for name in to_read_again)
        if n_rows != sum(map(len, lines)):
            raise InputError(f"{file.name}: changed while it was being read.")
    return Collected(parts.finish(), pl.concat(lines), plain)


class _Parts:
    """Each column's parts. A wide file's batch has few rows, so several are joined before they are kept."""

    def __init__(self, names: list[str], store: Store) -> None:
        self._store, self._n_bytes = store, 0.0
        self._waiting: dict[str, list[pl.Series]] = {name: [] for name in names}
        self._kept: dict[str, list[Fetch]] = {name: [] for name in names}

    def add(self, columns: Iterable[pl.Series]) -> None:
        for column in columns:
            self._waiting[column.name].append(column)
            self._n_bytes += column.estimated_size()
        if self._n_bytes > _BYTES_WAITING:
            self._flush()

    def forget(self, name: str) -> None:
        self._waiting[name], self._kept[name] = [], []

    def finish(self) -> dict[str, Fetch]:
        self._flush()
        return {name: partial(_fetched, parts) for name, parts in self._kept.items()}

    def _flush(self) -> None:
        for name, columns in self._waiting.items():
            if columns:
                self._kept[name].append(self._store.keep(_joined(columns)))
                columns.clear()
        self._n_bytes = 0


def _fetched(parts: list[Fetch]) -> pl.Series:
    return _joined([fetch() for fetch in parts])


def _joined(columns: list[pl.Series]) -> pl.Series:
    if len({column.dtype for column in columns}) > 1:  # Some parts of a plain column are integers.
        columns = [column.cast(pl.Float64) for column in columns]
    return pl.concat(columns, rechunk=False) if len(columns) > 1 else columns[0]

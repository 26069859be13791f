"""Where a file's columns wait: in memory, or past a budget in a temporary file that has no name."""

import contextlib
import io
import math
import os
import tempfile
import threading
import weakref
from functools import cached_property, partial
from typing import IO, NamedTuple

import polars as pl

from hornbeam.errors import LimitError
from hornbeam.table.stored import Fetch, held


class _Written(NamedTuple):
    """The place of a column in the temporary file."""

    name: str
    start: int
    size: int


class Store:
    """Holds columns in memory until they pass `budget` bytes, and on disk from then on."""

    def __init__(self, budget: float = math.inf) -> None:
        self._room = budget
        self._lock = threading.Lock()
        self._columns: list[pl.Series | _Written] = []
        self._n_written = 0

    @property
    def is_unlimited(self) -> bool:
        return self._room == math.inf

    def keep(self, column: pl.Series) -> Fetch:
        """Put a column away.

        Past the budget, the earlier columns go to disk too. They are scattered through the heap, and would
        keep all of it from being freed.
        """
        if self.is_unlimited:
            return held(column)
        self._room -= column.estimated_size()
        self._columns.append(column)
        while self._room < 0 and self._n_written < len(self._columns):
            self._columns[self._n_written] = self._write(self._fetch(self._n_written))
            self._n_written += 1
        return partial(self._fetch, len(self._columns) - 1)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, file)
        return file

    def _write(self, column: pl.Series) -> _Written:
        column.rechunk().to_frame("cells").write_ipc_stream(packed := io.BytesIO())
        try:
            with self._lock:
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(packed.getbuffer())
                self._file.flush()
        except OSError as error:
            raise LimitError(
                f"The table is too large for memory, and {tempfile.gettempdir()} cannot take it "
                f"({error.strerror}). Name another folder in TMPDIR."
            ) from None
        return _Written(column.name, start, packed.getbuffer().nbytes)

    def _fetch(self, index: int) -> pl.Series:
        if not isinstance(column := self._columns[index], _Written):
            return column
        with self._lock:
            self._file.seek(column.start)
            packed = self._file.read(column.size)
        return pl.read_ipc_stream(packed).to_series().alias(column.name)


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()

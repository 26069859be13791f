"""Where a file's columns wait: in memory, or past a budget in a temporary file that has no name."""

import contextlib
import io
import math
import os
import tempfile
import threading
import weakref
from functools import cached_property, partial
from typing import IO

import polars as pl

from hornbeam.errors import LimitError
from hornbeam.table.stored import Fetch, held


class Store:
    def __init__(self, budget: float = math.inf) -> None:
        self._room = budget  # bytes
        self._lock = threading.Lock()

    @property
    def is_unlimited(self) -> bool:
        return self._room == math.inf

    def keep(self, column: pl.Series) -> Fetch:
        self._room -= 0 if self.is_unlimited else column.estimated_size()
        if self._room >= 0:
            return held(column)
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
        return partial(self._read, column.name, start, packed.getbuffer().nbytes)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, file)
        return file

    def _read(self, name: str, start: int, size: int) -> pl.Series:
        with self._lock:
            self._file.seek(start)
            packed = self._file.read(size)
        return pl.read_ipc_stream(packed).to_series().alias(name)


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()

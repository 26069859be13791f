"""Open a table file of any format as batches of named columns. They hold text, except in Parquet."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import polars as pl

from hornbeam.checks import file_path
from hornbeam.errors import HornbeamError, InputError
from hornbeam.files import FilePath, display_name
from hornbeam.tablefile.delimited import read_delimited
from hornbeam.tablefile.layout import TableExtractor
from hornbeam.tablefile.options import ReadOptions, ReadRequest
from hornbeam.tablefile.streams import LineBlocks, byte_blocks

_OTHER_FORMATS = {
    rb".{257}ustar": "a tar archive, which must be unpacked first",
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\x00": "a Stata file",
    rb"\$FL[23]@": "an SPSS file",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS file",
    rb"(RDX[23]\n)?X\n\x00\x00\x00": "an R data file",
    b"%PDF-": "a PDF file",
    b"SQLite format": "an SQLite database",
    b"ARROW1": "an Arrow file",
    b"\x93NUMPY": "a NumPy file",
    b"\x89PNG": "a picture",
    b"\xfd7zXZ": "packed with xz",
    rb"\x28\xb5\x2f\xfd": "packed with zstd",
    b"BZh91AY": "packed with bzip2",
}
_PARQUET = rb"PAR1.{0,3}\x15"  # A page header follows, not more of a name.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_reading_process: int | None = None  # the id of the first process that read a table


class RowBatch(NamedTuple):
    cells: pl.DataFrame
    lines: pl.Series  # each row's line in the file, for messages


class TableFile:
    """A file being read. `batches` yields at least one batch; `notices` grows as it is consumed."""

    def __init__(self, path: FilePath, options: ReadOptions, request: ReadRequest) -> None:
        self.name = display_name(path)
        self.notices: list[str] = []
        self.separator: str | None = None
        self.has_types = False
        self.categorical: dict[str, bool] = {}  # as in `FileFacts`
        self.row_noun = "row"  # what messages call a row: "line" in a text file
        self._format = "Parquet"
        self._lines: LineBlocks | None = None
        self._is_number: pl.DataFrame | None = None
        _refuse_after_fork(self.name)
        is_folder = os.path.isdir(file_path(path))
        rest = iter([b""]) if is_folder else byte_blocks(path)
        head = next(rest, b"")
        blocks = itertools.chain([head], rest)
        for start, what in _OTHER_FORMATS.items():
            if re.match(start, head, re.DOTALL):
                raise InputError(f"{self.name}: is {what}. Save the table as CSV, Parquet or xlsx.")
        if is_folder or re.match(_PARQUET, head, re.DOTALL):
            from hornbeam.tablefile.parquet import read_folder, read_parquet

            read = partial(read_folder, path) if is_folder else partial(read_parquet, path, blocks)
            frames = read(self.name, request.choose, self.categorical)
            self.has_types, self.batches = True, _numbered(frames)
            return
        if head.startswith(_WORKBOOKS):
            from hornbeam.tablefile.workbooks import read_workbook

            title, grid, self._is_number = read_workbook(blocks, self.name, options, self.notices)
            self._format, grids = f"workbook, sheet {title!r}", iter([grid])
        else:
            self._format, self.row_noun = "CSV", "line"
            self._lines = LineBlocks(blocks, self.name, options.encoding)
            self.separator, grids = read_delimited(self._lines, self.name, options.separator)
        self._extractor = TableExtractor(self.name, self.notices, options, request, self.row_noun)
        self.batches = (RowBatch(grid.cells, grid.lines) for grid in self._extractor.data_rows(grids))

    def typed_numbers(self, column: str, lines: pl.Series) -> pl.Series | None:
        """Which of a column's cells a workbook holds as numbers, and not as text. None for other formats."""
        if self._is_number is None:
            return None
        position = next(position for position, name in self._extractor.names.items() if name == column)
        return self._is_number[position].gather(lines - 1)

    def encoding_notices(self, options: ReadOptions) -> list[str]:
        decoder = self._lines and self._lines.decoder
        return [decoder.notice(options.spell("encoding"))] if decoder and decoder.is_guess else []

    def describe(self) -> str:
        """The format, for `hornbeam info`."""
        if self._lines is None:
            return self._format
        return f"{self._format}, {self._lines.decoder.encoding or 'utf-8'}, separated by {self.separator!r}"


def _refuse_after_fork(name: str) -> None:
    """polars' threads do not survive a fork, and the child would wait for them forever."""
    global _reading_process
    _reading_process = _reading_process or os.getpid()
    if _reading_process != os.getpid():
        raise HornbeamError(
            f"{name}: cannot be read in a process that was forked after a table was read. "
            'Start workers with multiprocessing.get_context("spawn"), or use threads.'
        )


def _numbered(frames: Iterable[pl.DataFrame]) -> Iterator[RowBatch]:
    """Give Parquet's rows their numbers, from 1."""
    first = 1
    for frame in frames:
        yield RowBatch(frame, pl.int_range(first, first + frame.height, eager=True))
        first += frame.height

"""Open a table file of any format as batches of named columns, not yet typed unless the format has types."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import polars as pl

from hornbeam.errors import InputError
from hornbeam.files import FilePath, display_name
from hornbeam.tablefile import parquet
from hornbeam.tablefile.delimited import read_delimited
from hornbeam.tablefile.layout import TableExtractor
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.streams import LineBlocks, byte_blocks

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF-": "a PDF file",
    b"SQLite format": "an SQLite database",
    b"ARROW1": "an Arrow file",
    b"\x93NUMPY": "a NumPy file",
    b"\x89PNG": "a picture",
    b"\xfd7zXZ": "packed with xz",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"BZh91AY": "packed with bzip2",
}


class RowBatch(NamedTuple):
    cells: pl.DataFrame
    lines: pl.Series  # Where each row is in the file, for messages.


class ReadRequest(NamedTuple):
    """The columns and rows that a caller needs. `TableExtractor` explains the first three fields."""

    expected: Collection[str] = ()
    all_text: bool = False
    keep_empty_rows: bool = False
    choose: Callable[[list[str]], list[str]] = list  # Of the file's columns, those that must be read.


class TableFile:
    """A file being read. `batches` yields at least one batch; `notices` grows as it is consumed."""

    def __init__(self, path: FilePath, options: ReadOptions, request: ReadRequest) -> None:
        self.name = display_name(path)
        self.notices: list[str] = []
        self.separator: str | None = None
        self.has_types = False
        self.unit = "row"
        self._format = "Parquet"
        self._lines: LineBlocks | None = None
        rest = byte_blocks(path)
        head = next(rest, b"")
        blocks = itertools.chain([head], rest)
        for magic, what in _OTHER_FORMATS.items():
            if head.startswith(magic):
                raise InputError(f"{self.name}: is {what}. Save the table as CSV, Parquet or xlsx.")
        if (
            head.startswith(parquet.MAGIC) and b"\x15" in head[:8]
        ):  # A page header follows, not more of a name.
            self.has_types = True
            self.batches = _numbered(parquet.read_parquet(path, blocks, self.name, request.choose))
            return
        if head.startswith(b"PK\x03\x04"):
            from hornbeam.tablefile.workbooks import read_workbook

            sheet, grid = read_workbook(blocks, self.name, options, self.notices)
            self._format, grids = f"xlsx, sheet {sheet!r}", iter([grid])
        else:
            self._format, self.unit = "CSV", "line"
            self._lines = LineBlocks(blocks, self.name, options.encoding)
            self.separator, grids = read_delimited(self._lines, self.name, options.separator)
        extractor = TableExtractor(
            self.name,
            self.notices,
            options,
            self.unit,
            request.expected,
            request.all_text,
            request.keep_empty_rows,
        )
        self.batches = (RowBatch(grid.cells, grid.lines) for grid in extractor.data_rows(grids))

    @property
    def encoding(self) -> str:
        return (self._lines and self._lines.encoding) or "utf-8"

    def describe(self) -> str:
        if self._lines is None:
            return self._format
        return f"{self._format}, {self.encoding}, separated by {self.separator!r}"

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def _numbered(frames: Iterable[pl.DataFrame]) -> Iterator[RowBatch]:
    first = 1
    for frame in frames:
        yield RowBatch(frame, pl.int_range(first, first + frame.height, eager=True))
        first += frame.height

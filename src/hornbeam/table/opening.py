"""Open a table file of any format as batches of named columns, not yet typed unless the format has types."""

import itertools
import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.table.delimited import read_delimited
from hornbeam.table.grids import check_width
from hornbeam.table.layout import Layout, literal_name
from hornbeam.table.options import ReadOptions
from hornbeam.table.streams import LineBlocks, byte_blocks, display_name

_PARQUET_BATCH_CELLS = 4_000_000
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


class Rows(NamedTuple):
    cells: pl.DataFrame
    lines: pl.Series  # Where each row is in the file, for messages.


class TableFile:
    """A file being read. `batches` yields at least one batch; `notices` grows as it is consumed."""

    def __init__(
        self, path: FilePath, options: ReadOptions, *, expected: Collection[str] = (), all_text: bool = False
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"Expected the path of a table file, not {type(path).__name__}.")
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
        if head.startswith(b"PAR1") and b"\x15" in head[:8]:
            self.has_types = True
            self.batches = self._parquet_batches(path, blocks)
            return
        if head.startswith(b"PK\x03\x04"):
            from hornbeam.table.workbooks import read_workbook

            sheet, grid = read_workbook(blocks, self.name, options.sheet, self.notices)
            self._format, grids = f"xlsx, sheet {sheet!r}", iter([grid])
        else:
            self._format, self.unit = "CSV", "line"
            self._lines = LineBlocks(blocks, self.name, options.encoding)
            self.separator, grids = read_delimited(self._lines, self.name, options.separator)
        layout = Layout(self.name, self.notices, self.unit, options.header_row, expected, all_text)
        self.batches = (Rows(grid.cells, grid.lines) for grid in layout.data_rows(grids))

    @property
    def encoding(self) -> str:
        return (self._lines and self._lines.encoding) or "utf-8"

    def describe(self) -> str:
        if self._lines is None:
            return self._format
        return f"{self._format}, {self.encoding}, separated by {self.separator!r}"

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def _parquet_batches(self, path: FilePath, blocks: Iterator[bytes]) -> Iterator[Rows]:
        """Parquet's index is at its end, so a pipe or a gzipped file goes through a temporary one."""
        try:
            if os.fspath(path) != "-" and os.path.isfile(path) and _starts_as_parquet(path):
                yield from self._scan(Path(path).resolve())
                return
            with tempfile.TemporaryDirectory() as folder:
                with open(copy := Path(folder, "table.parquet"), "wb") as file:
                    file.writelines(blocks)
                yield from self._scan(copy)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{self.name}: is not a readable Parquet file ({cause}).") from None

    def _scan(self, path: Path) -> Iterator[Rows]:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False).rename(literal_name)
        width = len(scan.collect_schema())
        check_width(self.name, width)
        step = _PARQUET_BATCH_CELLS // max(1, width)
        for start in itertools.count(0, step):
            cells = scan.slice(start, step).collect()
            yield Rows(cells, pl.int_range(start + 1, start + 1 + cells.height, eager=True))
            if cells.height < step:
                return


def _starts_as_parquet(path: FilePath) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"

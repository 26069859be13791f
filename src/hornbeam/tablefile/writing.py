"""Writing results a batch at a time: to standard output, or to a file that appears only when whole."""

import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from hornbeam.display import printable
from hornbeam.errors import InputError
from hornbeam.files import FilePath, atomic_write, check_writable, gzipped_if_named
from hornbeam.tablefile.grids import BYTES_PER_CELL

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": ",", "": ","}
_PARQUET_SUFFIXES = (".parquet", ".pq")
_PARQUET_GROUP_BYTES = 1 << 24
_FORMULA = r"^(?:\s*[-=+@]|[\t\r])"
_HARMLESS = r"^(?:[-+]?(?:[0-9][0-9.,]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?%?|[-+]+)$"


def check_output(path: FilePath | None) -> None:
    """Refuse now what `write_batches` would refuse after the work is done."""
    if path is not None and os.fspath(path) != "-":
        _separator(path)
        check_writable(path)


def write_batches(frames: Iterable[pl.DataFrame], path: FilePath | None) -> int:
    """Write frames of one schema in the format that the extension names, and return the number of rows.

    None or "-" means CSV on standard output.
    """
    if path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        return _write_delimited(frames, sys.stdout.buffer, ",")
    separator = _separator(path)
    with atomic_write(path) as file:
        if separator is None:
            return _write_parquet(frames, file)
        with gzipped_if_named(file, path, level=3) as stream:
            return _write_delimited(frames, stream, separator)


def _separator(path: FilePath) -> str | None:
    """The separator that the file's name asks for, or None for Parquet."""
    name = Path(path).name.lower()
    if name.endswith(_PARQUET_SUFFIXES):
        return None
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS:
        raise InputError(
            f"{path}: cannot write {suffix} files. Use .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
        )
    return _SEPARATORS[suffix]


def _write_delimited(frames: Iterable[pl.DataFrame], stream: Any, separator: str) -> int:
    n_rows, on_terminal = 0, stream.isatty()
    for index, frame in enumerate(frames):
        parts = [frame]
        if index == 0:  # The names are written as a row of text, so that they are guarded too.
            parts.insert(0, pl.DataFrame({str(j): [name] for j, name in enumerate(frame.columns)}))
        for part in parts:
            guarded = pl.DataFrame([_guarded(column, on_terminal) for column in part])
            guarded.write_csv(text := io.BytesIO(), separator=separator, include_header=False)
            stream.write(text.getbuffer())  # polars would hide the cause of a failure, such as a closed pipe.
        n_rows += frame.height
        stream.flush()
    return n_rows


def _guarded(column: pl.Series, on_terminal: bool) -> pl.Series:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front; -5 is left alone."""
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, dtype=pl.String)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    texts = column.cast(pl.String)
    if on_terminal:
        texts = pl.Series(column.name, [text and printable(text) for text in texts], dtype=pl.String)
    runs = (texts.str.contains(_FORMULA) & ~texts.str.contains(_HARMLESS)).fill_null(False)
    return texts.zip_with(~runs, "'" + texts) if runs.any() else texts


def _write_parquet(frames: Iterable[pl.DataFrame], file: Any) -> int:
    import pyarrow.parquet as pq

    tables = (frame.to_arrow() for frame in _in_groups(frames))
    first, n_rows = next(tables), 0
    with pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(first.schema))
            n_rows += len(table)
    return n_rows


def _in_groups(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join the frames into pieces of about the size of a row group."""
    held, size = [], 0.0
    for frame in frames:
        held.append(frame)
        size += frame.estimated_size() + BYTES_PER_CELL * frame.height * frame.width
        if size >= _PARQUET_GROUP_BYTES:
            yield pl.concat(held, how="vertical_relaxed")
            held, size = [], 0
    if held:
        yield pl.concat(held, how="vertical_relaxed")

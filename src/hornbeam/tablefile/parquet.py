"""Parquet files and folders of them, in batches of bounded size."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.table.arrow import ArrowColumn, common_schema, named_ranges, table_columns
from hornbeam.table.names import literal_name
from hornbeam.tablefile.grids import BYTES_PER_CELL, check_width
from hornbeam.tablefile.streams import check_packing, is_regular_file

Choose = Callable[[list[str]], list[str]]

_BATCH_BYTES = 1 << 25
_BLANK_KEY = "__HIVE_DEFAULT_PARTITION__"
_HIDDEN = re.compile(r"\..*|_[^=]*")
# These keep superseded rows in their files, and a log of which rows are current.
_LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata/*.metadata.json*": "an Iceberg"}


class _Part(NamedTuple):
    """One file of a table."""

    source: Any  # a path, or an open file
    name: str
    n_bytes: int
    keys: dict[str, pl.Series]  # for each column that its folders' names add, its one value

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        with _refusing_damage(self.name):
            # Reading ahead would hold the whole file. In nanoseconds, Spark's 9999-12-31 would overflow.
            yield pq.ParquetFile(self.source, pre_buffer=False, coerce_int96_timestamp_unit="us")


def read_parquet(
    path: FilePath, blocks: Iterator[bytes], name: str, choose: Choose, categorical: dict[str, bool]
) -> Iterator[pl.DataFrame]:
    """Yield at least one batch, of the columns that `choose` picks. `blocks` is the file's content.

    Parquet's index is at its end, so a pipe or a gzipped file is first copied to a temporary file.
    """
    with _refusing_damage(name), contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(open(path, "rb")) if is_regular_file(path) else None
        if file is None or file.read(4) != b"PAR1":
            (file := stack.enter_context(tempfile.TemporaryFile())).writelines(blocks)
        yield from _batches([_Part(file, name, file.seek(0, os.SEEK_END), {})], choose, categorical)


def read_folder(
    path: FilePath, name: str, choose: Choose, categorical: dict[str, bool]
) -> Iterator[pl.DataFrame]:
    """Read a folder's files in the natural order of their names. A subfolder `year=2024` adds a column."""
    with _refusing_damage(name):
        files = sorted(filter(lambda file: _holds_rows(file, path), Path(path).rglob("*")), key=_natural)
    folders = {above for file in files for above in file.relative_to(path).parents}
    _refuse_logged_table(root := Path(path).resolve(), [root / each for each in folders], name)
    if not files:
        raise InputError(f"{name}: is a folder with no Parquet file in it.")
    named = [dict(re.findall("([^/=]+)=([^/]*)/", file.relative_to(path).as_posix())) for file in files]
    names = dict.fromkeys(key for each in named for key in each)
    keys = {literal_name(unquote(key)): _typed([each.get(key) for each in named]) for key in names}
    rows = ({key: values[[row]] for key, values in keys.items()} for row in range(len(files)))
    parts = [_Part(file, str(file), file.stat().st_size, next(rows)) for file in files]
    yield from _batches(parts, choose, categorical)


def _refuse_logged_table(root: Path, subfolders: list[Path], name: str) -> None:
    folders = [*subfolders, root]
    while folders[-1].name == "data" or "=" in folders[-1].name:  # The folder may be a part of a table.
        folders.append(folders[-1].parent)
    for log, kind in _LOGS.items():
        if any(any(folder.glob(log)) for folder in folders):
            raise InputError(f"{name}: holds {kind} table, with superseded rows. Export its current rows.")


def _holds_rows(file: Path, folder: FilePath) -> bool:
    """Writers hide their own records under _ or a dot. Hive's files have no extension."""
    if not file.is_file() or any(map(_HIDDEN.fullmatch, file.relative_to(folder).parts)):
        return False
    with file.open("rb") as content:
        return file.suffix.lower() in (".parquet", ".pq", ".parq") or content.read(4) == b"PAR1"


def _natural(file: Path) -> tuple[list[Any], Path]:
    """A key by which part.2 comes before part.10."""
    return [int(run) if j % 2 else run for j, run in enumerate(re.split("([0-9]+)", str(file)))], file


def _typed(keys: list[str | None]) -> pl.Series:
    """Folders' keys as numbers or dates, if those are spelt the same. So 007 stays text."""
    texts = pl.Series([key and unquote(key) for key in keys], dtype=pl.String).replace(_BLANK_KEY, None)
    numbers = (texts.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    readings = [*numbers, texts.str.to_date("%Y-%m-%d", strict=False), texts == "true"]
    return next((values for values in readings if values.cast(pl.String).equals(texts)), texts)


@contextlib.contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: is not a readable Parquet file ({cause}).") from None


def _batches(parts: list[_Part], choose: Choose, categorical: dict[str, bool]) -> Iterator[pl.DataFrame]:
    """The batches of all the files, with one type for each column. Fills `categorical` as in `FileFacts`."""
    schema, ranges = None, []
    for part in parts:
        with part.open() as file:
            ranges.append(named_ranges(own := file.schema_arrow, file.metadata.num_rows))
        if len(set(own.names)) < len(own.names):
            raise InputError(f"{part.name}: more than one column is named {mode(own.names)!r}.")
        if (schema := common_schema(own if schema is None else schema, own)) is None:
            raise InputError(f"{part.name}: its columns or their types differ from those of {parts[0].name}.")
    stored = {literal_name(column.field.name): column for column in table_columns(schema).values()}
    categorical |= {name: c.is_ordered for name, c in stored.items() if c.is_categorical and c.holds_numbers}
    check_width(parts[0].name, len(stored))
    counters = [name for name in ranges[0] if all(name in each for each in ranges)]
    chosen = choose(list(dict.fromkeys([*stored, *counters, *parts[0].keys])))
    columns = {
        name: stored[name].with_levels(batch[0] for part in parts for batch in _read(part, [stored[name]]))
        for name in chosen
        if name in stored
    }
    for part, counts in zip(parts, ranges, strict=True):
        for batch in _read(part, list(columns.values())):
            cells = {key: value.new_from_index(0, len(batch)) for key, value in part.keys.items()}
            for name, rows in counts.items():
                cells[name], counts[name] = pl.Series(rows[: len(batch)], dtype=pl.Int64), rows[len(batch) :]
            for name, column in columns.items():
                cells[name] = column.convert(batch[column.field.name], f"{part.name}, column {name!r}: ")
            yield pl.DataFrame({name: cells[name] for name in chosen})


def _read(part: _Part, columns: list[ArrowColumn]) -> Iterator[Any]:
    """At least one batch of a file, as Arrow has it."""
    with part.open() as file:
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        check_packing(part.name, part.n_bytes, sum(group.total_byte_size for group in groups))
        sizes = (group.total_byte_size // max(group.num_rows, 1) for group in groups)
        n_rows = max(1, _BATCH_BYTES // max(BYTES_PER_CELL * len(file.schema_arrow), 1, *sizes))
        names = [column.field.name for column in columns]
        if not file.metadata.num_rows:
            yield pa.record_batch([pa.nulls(0, column.field.type) for column in columns], names)
        for batch in file.iter_batches(n_rows, columns=names, use_threads=False):
            batch.validate(full=True)
            yield batch

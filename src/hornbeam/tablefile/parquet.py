"""Parquet files and folders of them, in batches of bounded size."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.table.names import literal_name
from hornbeam.tablefile.grids import BYTES_PER_CELL, check_width
from hornbeam.tablefile.streams import check_packing, is_regular_file

Choose = Callable[[list[str]], list[str]]

_BATCH_BYTES = 1 << 25


def read_parquet(
    path: FilePath, blocks: Iterator[bytes], name: str, choose: Choose
) -> Iterator[pl.DataFrame]:
    """Yield at least one batch, of the columns that `choose` picks. `blocks` is the file's content.

    Parquet's index is at its end, so a pipe or a gzipped file is first copied to a temporary file.
    """
    with _refusing_damage(name), contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(open(path, "rb")) if is_regular_file(path) else None
        if file is None or file.read(4) != b"PAR1":
            (file := stack.enter_context(tempfile.TemporaryFile())).writelines(blocks)
        yield from _batches(file, file.seek(0, os.SEEK_END), name, choose, {})


def read_folder(path: FilePath, name: str, choose: Choose) -> Iterator[pl.DataFrame]:
    """Read a folder's files in the order of their names. A subfolder such as `year=2024` adds a column."""
    from pyarrow import dataset

    files = [each for each in Path(path).rglob("*") if each.suffix.lower() in (".parquet", ".pq", ".parq")]
    files = [f for f in files if f.is_file() and not any(p[0] in "._" for p in f.relative_to(path).parts)]
    if not files:
        raise InputError(f"{name}: is a folder with no Parquet file in it.")
    with _refusing_damage(name):
        paths, schema = sorted(map(str, files)), None
        whole = dataset.dataset(paths, partitioning="hive", partition_base_dir=os.fspath(path))
        for part in whole.get_fragments():
            keys = dataset.get_partition_keys(part.partition_expression)
            typed = {key: pa.scalar(value, whole.schema.field(key).type) for key, value in keys.items()}
            for frame in _batches(part.path, os.path.getsize(part.path), part.path, choose, typed):
                if dict(frame.schema) != dict(schema := schema or frame.schema):
                    raise InputError(
                        f"{part.path}: its columns or their types differ from those of {paths[0]}."
                    )
                yield frame.select(schema.names())


@contextlib.contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: is not a readable Parquet file ({cause}).") from None


def _batches(
    source: Any, n_bytes: int, name: str, choose: Choose, keys: dict[str, Any]
) -> Iterator[pl.DataFrame]:
    """One file's batches. `keys` holds the values of the columns that its folders' names add."""
    file = pq.ParquetFile(source, pre_buffer=False)  # Reading ahead would hold the whole file.
    stored = {literal_name(each): each for each in file.schema_arrow.names}
    check_width(name, len(stored))
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    check_packing(name, n_bytes, sum(group.total_byte_size for group in groups))
    row_bytes = max(
        [BYTES_PER_CELL * len(stored), 1, *(g.total_byte_size // max(g.num_rows, 1) for g in groups)]
    )
    chosen = choose(list(dict.fromkeys([*stored, *keys])))
    columns = [stored[each] for each in chosen if each in stored]
    batches = file.iter_batches(max(1, _BATCH_BYTES // row_bytes), columns=columns, use_threads=False)
    for batch in batches if file.metadata.num_rows else [file.schema_arrow.empty_table()]:
        batch.validate(full=True)
        arrays = (
            batch[stored[each]] if each in stored else pa.repeat(keys[each], len(batch)) for each in chosen
        )
        yield pl.DataFrame(
            [pl.Series(each, _in_utc(array)) for each, array in zip(chosen, arrays, strict=True)]
        )


def _in_utc(array: Any) -> Any:
    """Move timestamps to UTC if their zone is only an offset, such as +05:30, which polars refuses."""
    has_offset = pa.types.is_timestamp(array.type) and (array.type.tz or "UTC")[0] in "+-"
    return array.cast(pa.timestamp(array.type.unit, "UTC")) if has_offset else array

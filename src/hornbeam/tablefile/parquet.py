"""Parquet files, in slices of bounded size."""

import io
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.tablefile.grids import check_width
from hornbeam.tablefile.layout import literal_name
from hornbeam.tablefile.streams import check_packing, is_regular_file

MAGIC = b"PAR1"
BYTES_PER_CELL = 16  # What polars spends on a cell of text, beside the text.

_SLICE_BYTES = 1 << 25
_MAX_SLICES_PER_GROUP = 8  # polars reads a row group again for each slice of it.

# Field numbers in Parquet's `FileMetaData` and `RowGroup`, and type numbers in Thrift's compact protocol.
_ROW_GROUPS, _UNPACKED_BYTES, _N_ROWS = 4, 2, 3
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST = range(1, 10)
_STRUCT = 12


class _RowGroup(NamedTuple):
    n_rows: int
    unpacked_bytes: int


def read_parquet(
    path: FilePath, blocks: Iterator[bytes], name: str, choose: Callable[[list[str]], list[str]]
) -> Iterator[pl.DataFrame]:
    """At least one slice, of the columns that `choose` picks. `blocks` is the file's content.

    Parquet's index is at its end, so a pipe or a gzipped file goes through a temporary one.
    """
    try:
        if is_regular_file(path) and _starts_as_parquet(path):
            yield from _slices(Path(path).resolve(), name, choose)
            return
        with tempfile.TemporaryDirectory() as folder:
            with open(copy := Path(folder, "table.parquet"), "wb") as file:
                file.writelines(blocks)
            yield from _slices(copy, name, choose)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: is not a readable Parquet file ({cause}).") from None


def _starts_as_parquet(path: FilePath) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _slices(path: Path, name: str, choose: Callable[[list[str]], list[str]]) -> Iterator[pl.DataFrame]:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False).rename(literal_name)
    names = scan.collect_schema().names()
    check_width(name, len(names))
    groups = _row_groups(path)
    check_packing(name, path.stat().st_size, sum(group.unpacked_bytes for group in groups))
    scan = scan.select(choose(names))
    start = 0
    for n_rows in _slice_lengths(groups, len(names)):
        yield scan.slice(start, n_rows).collect()
        start += n_rows
    if not start:
        yield scan.clear().collect()


def _slice_lengths(groups: list[_RowGroup], width: int) -> Iterator[int]:
    """Small row groups go together, and large ones in parts."""
    held_rows = held_bytes = 0
    for n_rows, unpacked_bytes in groups:
        size = max(unpacked_bytes, BYTES_PER_CELL * width * n_rows)
        if held_rows and held_bytes + size > _SLICE_BYTES:
            yield held_rows
            held_rows = held_bytes = 0
        if size <= _SLICE_BYTES or n_rows < 2:
            held_rows, held_bytes = held_rows + n_rows, held_bytes + size
            continue
        # A group of a few bytes can declare any number of rows, so its parts are never too many.
        part_bytes = max(_SLICE_BYTES, unpacked_bytes // _MAX_SLICES_PER_GROUP)
        step = -(-n_rows * part_bytes // size)
        yield from (min(step, n_rows - start) for start in range(0, n_rows, step))
    if held_rows:
        yield held_rows


def _row_groups(path: Path) -> list[_RowGroup]:
    """The sizes that the file's index declares. polars has no way to ask for them."""
    with open(path, "rb") as file:
        file.seek(-4 - len(MAGIC), os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        file.seek(-4 - length, os.SEEK_CUR)
        index = io.BytesIO(file.read(length))
    try:
        declared = _read_value(index, _STRUCT)[_ROW_GROUPS]
        groups = [_RowGroup(group[_N_ROWS], group[_UNPACKED_BYTES]) for group in declared]
        if all(size >= 0 for size in itertools.chain(*groups)):
            return groups
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise OSError("its index is damaged")


def _read_value(stream: io.BytesIO, kind: int) -> Any:
    """One value in Thrift's compact protocol. A struct is a dict by field number."""
    if kind in (_I16, _I32, _I64):
        zigzag = _read_unsigned(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _STRUCT:
        fields, number = {}, 0
        while header := stream.read(1)[0]:
            step, kind = divmod(header, 16)
            number = number + step if step else _read_value(stream, _I16)
            fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _read_value(stream, kind)
        return fields
    if kind == _LIST:
        length, kind = divmod(stream.read(1)[0], 16)
        return [_read_value(stream, kind) for _ in range(length if length < 15 else _read_unsigned(stream))]
    size = _read_unsigned(stream) if kind == _BINARY else {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]
    if len(content := stream.read(size)) < size:
        raise ValueError
    return content


def _read_unsigned(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError

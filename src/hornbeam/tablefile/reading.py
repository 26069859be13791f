"""Reading table files: whole, or in batches by a fitted model's columns, or as plain text."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from hornbeam.errors import InputError, warn
from hornbeam.files import FilePath
from hornbeam.table.columns import Column, Schema, describe_missing, is_named_as_identifier
from hornbeam.table.labels import level_spellings, near_duplicates
from hornbeam.table.names import find_column as find_column
from hornbeam.table.names import loose_name, match_name
from hornbeam.table.parsers import read_day_numbers
from hornbeam.table.stored import StoredFrame
from hornbeam.tablefile.collect import collect
from hornbeam.tablefile.opening import ReadRequest, RowBatch, TableFile
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.store import Store
from hornbeam.tablefile.streams import is_regular_file
from hornbeam.tablefile.type_inference import TEXT_BLANKS, TypeInference

BYTES_IN_MEMORY = 1 << 26  # of a table that may spill

_DATE_NAME = re.compile(r"(?i:(\b|_)(date|datum|fecha)(\b|_))|Date")
_BATCH_ROWS = 65_536
_MAX_LEVELS_COMPARED = 1_000


class LoadedTable(NamedTuple):
    """A file's content, and what was inferred on the way."""

    stored: StoredFrame
    layout: str
    column_formats: dict[str, str]
    notices: tuple[str, ...]
    conventions: dict[str, dict[str, str]]  # For `read_batches`; plain JSON.

    @property
    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([fetch() for fetch in self.stored.fetch.values()])


class Batch(NamedTuple):
    frame: pl.DataFrame  # The schema's columns, typed.
    carried: pl.DataFrame  # Other columns, as the file has them.
    groups: pl.Series | None  # likewise


def read_table(
    path: FilePath,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | int | None = None,
    day_first: bool | None = None,
    blanks: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet, xlsx, xls or ods file, gzipped or not, as a polars frame.

    Whatever is not given is inferred. An assumption worth checking is a `HornbeamWarning`, and a file
    that could be read in two ways is refused.

    Args:
        path: The file, a folder of Parquet files, or "-" for standard input. The content tells the format.
        separator: The character between cells, or "tab".
        decimal: The decimal mark, "." or ",".
        encoding: A Python codec name, such as "cp1250".
        header_row: The line or row that names the columns, from 1; 0 if none does.
        sheet: A sheet's name, or its position from 1. By default the largest visible one.
        day_first: Whether 01/02/2024 is in February.
        blanks: More spellings of a blank, such as "-999".
        types: For some columns, "number", "category", "text", "boolean", "date", "datetime", "time" or
            "duration".

    Example:
        >>> from pathlib import Path
        >>> import hornbeam as hb
        >>> _ = Path("flats.csv").write_text("id;price\\n007;1.250,50\\n008;n/a\\n")
        >>> hb.read_table("flats.csv").rows()
        [('007', 1250.5), ('008', None)]
    """
    options = ReadOptions(
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        header_row=header_row,
        sheet=sheet,
        day_first=day_first,
        blanks=blanks,
        types=types or {},
        caller="read_table",
    )
    loaded = load_table(path, options)
    for notice in loaded.notices:
        warn(notice)
    return loaded.frame


def load_table(
    path: FilePath,
    options: ReadOptions | None = None,
    *,
    exclude: Collection[str] = (),
    may_spill: bool = False,
) -> LoadedTable:
    """Read a whole file. Columns in `exclude` are dropped before they can cause a refusal.

    If it `may_spill`, a large table waits on disk, for a caller that takes a column at a time.
    """
    options, store = options or ReadOptions(), Store(BYTES_IN_MEMORY) if may_spill else Store()
    file = TableFile(path, options, ReadRequest())
    first = next(file.batches)
    names = first.cells.columns
    kinds = {_find_in(file, name, names): kind for name, kind in options.types.items()}
    excluded = {_find_in(file, name, names) for name in exclude}
    names = [name for name in names if name not in excluded]
    inference = TypeInference(file, options)
    # A pipe cannot be read a second time, so all its text is kept.
    maybe_plain = (
        [name for name in names if inference.may_be_plain(name, kinds)] if is_regular_file(path) else []
    )
    batches = itertools.chain([first], file.batches)
    table = collect(file, batches, names, maybe_plain, lambda: TableFile(path, options, ReadRequest()), store)
    typed = inference.type_collected(table, kinds, store)
    for name in filter(is_named_as_identifier, kinds):
        if kinds[name] == "number" and name in typed:  # Only integers are taken for identifiers.
            typed[name] = store.keep(typed[name]().cast(pl.Float64))
    frame = StoredFrame(typed, table.cells.height)
    notices = [*file.encoding_notices(options), *file.notices, *_column_notices(frame, options)]
    formats = {name: inference.formats[name] for name in frame.columns}
    conventions = {name: {**ways} for name, ways in inference.conventions.items() if ways}
    for name in frame.columns if options.blanks else ():
        conventions.setdefault(name, {})["blanks"] = "\n".join(options.blanks)
    return LoadedTable(frame, file.describe(), formats, tuple(notices), conventions)


def read_batches(
    path: FilePath,
    options: ReadOptions | None = None,
    *,
    schema: Schema,
    conventions: Any = None,
    carry: Sequence[str] = (),
    groups: str | None = None,
    needs_groups: bool = False,
    batch_rows: int = _BATCH_ROWS,
) -> Iterator[Batch]:
    """Stream a file with the types of `schema`, so that a row is read alone as it would be among many.

    `conventions` are those of the table that the schema was learnt from. Notices are warnings.
    """
    options = options or ReadOptions()
    needed = [column.name for column in schema.columns]

    def choose(names: list[str]) -> list[str]:
        wanted = {loose_name(name) for name in [*needed, *carry, *filter(None, [groups])]}
        found = [name for name in names if loose_name(name) in wanted]
        # Matching by position, and suggesting a near name, take all the columns.
        return found if len(set(map(loose_name, found))) == len(wanted) else names

    file = TableFile(path, options, ReadRequest(needed, keep_empty_rows=True, choose=choose))
    inference, told = TypeInference(file, options, _checked_conventions(conventions)), set[str]()
    for index, rows in enumerate(_at_most(batch_rows, file.batches)):
        if index == 0:
            inference.sources = sources = _match_columns(file, schema, rows.cells.columns)
            carried = dict.fromkeys(_find_in(file, name, rows.cells.columns) for name in carry)
            if groups is not None:
                find = partial(_find_in, file) if needs_groups else match_name
                groups = find(groups, rows.cells.columns)
        given = {
            column.name: rows.cells[sources[column.name]].alias(column.name) for column in schema.columns
        }
        kinds = {
            column.name: "text" if column.kind == "category" else column.kind
            for column in schema.columns
            if given[column.name].dtype == pl.String
        }
        typed = inference.type_columns(RowBatch(pl.DataFrame(given), rows.lines), kinds)
        for column in schema.columns:
            if column.kind == "category" and column.name in kinds:
                typed[column.name] = _respelled(typed[column.name], column, told, file.notices)
        _tell(file, options, told)
        frame = pl.DataFrame([typed[name] for name in needed])
        carried_cells = pl.DataFrame([rows.cells[name] for name in carried])
        yield Batch(frame, carried_cells, None if groups is None else rows.cells[groups])


def read_text_batches(
    path: FilePath, options: ReadOptions | None = None, *, batch_rows: int = _BATCH_ROWS
) -> Iterator[pl.DataFrame]:
    """Stream a file as text: only an empty cell or one of `options.blanks` is null. Notices are warnings."""
    options = options or ReadOptions(caller="python")
    file = TableFile(path, options, ReadRequest(all_text=True, keep_empty_rows=True))
    inference, told = TypeInference(file, options), set[str]()
    for rows in _at_most(batch_rows, file.batches):
        _tell(file, options, told)
        yield pl.DataFrame(inference.type_columns(rows, dict.fromkeys(rows.cells.columns, "text")))


def _find_in(file: TableFile, name: str, names: Collection[str]) -> str:
    try:
        return find_column(name, names)
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None


def _match_columns(file: TableFile, schema: Schema, names: list[str]) -> dict[str, str]:
    """The file's name for each of the schema's columns."""
    present, spare = set(names), set(names) - set(schema.input_names)
    found = {c.name: c.name if c.name in present else match_name(c.name, spare) for c in schema.columns}
    missing = [name for name, source in found.items() if source is None]
    if missing and schema.feature_names_in is None and len(names) == len(schema.input_names):
        file.notices.append("The model was fitted without column names, so the columns are taken in order.")
        return dict(zip(schema.input_names, names, strict=True))
    if missing:
        raise InputError(f"{file.name}: {describe_missing(missing, spare, 'the model')}")
    return {name: source for name, source in found.items() if source is not None}


def _checked_conventions(stored: Any) -> dict[str, dict[str, str]]:
    if not stored:
        return {}
    if isinstance(stored, dict) and all(
        isinstance(ways, dict) and all(isinstance(way, str) for way in ways.values())
        for ways in stored.values()
    ):
        return stored
    raise InputError("The model's record of how its table was written is damaged.")


def _at_most(batch_rows: int, batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
    for cells, lines in batches:
        for start in range(0, max(1, cells.height), batch_rows):
            yield RowBatch(cells.slice(start, batch_rows), lines.slice(start, batch_rows))


def _tell(file: TableFile, options: ReadOptions, told: set[str]) -> None:
    for notice in [*file.encoding_notices(options), *file.notices]:
        if notice not in told:
            told.add(notice)
            warn(notice)


def _column_notices(frame: StoredFrame, options: ReadOptions) -> Iterator[str]:
    for column in (fetch() for fetch in frame.fetch.values()):
        named_as_date = column.dtype.is_numeric() and _DATE_NAME.search(column.name)
        if named_as_date and 0 < column.count() == read_day_numbers(column.cast(pl.String)).count():
            advice = options.spell("types", {column.name: "date"})
            yield f"Column {column.name!r} is read as numbers; {advice} reads them as dates."
        if column.dtype == pl.String and len(levels := column.drop_nulls().unique()) <= _MAX_LEVELS_COMPARED:
            for one, other in near_duplicates(sorted(levels))[:1]:
                yield f"Column {column.name!r} has both {one!r} and {other!r}; they count as two values."


def _respelled(texts: pl.Series, column: Column, told: set[str], notices: list[str]) -> pl.Series:
    """Text in the spelling of the column's levels. A column's first unseen value gets a notice."""
    spellings = level_spellings(texts.drop_nulls().unique(maintain_order=True).to_list(), column.levels)
    unseen = [text for text, level in spellings.items() if level is None and text not in TEXT_BLANKS]
    if unseen and column.levels and column.name not in told:
        told.add(column.name)
        notices.append(
            f"Column {column.name!r} has values that the model has not seen, such as {unseen[0][:60]!r}; "
            "they count as blanks."
        )
    return texts.replace(spellings) if spellings else texts

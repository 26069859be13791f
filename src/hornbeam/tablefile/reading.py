"""Reading table files: whole, or in batches by a fitted model's columns, or as plain text."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from hornbeam.errors import InputError, errors_at, warn
from hornbeam.files import FilePath
from hornbeam.table.columns import Column, Schema, describe_missing, is_named_as_identifier
from hornbeam.table.inference import TypedColumn, TypeInference, notice_day_numbers
from hornbeam.table.labels import level_spellings, notice_near_duplicates
from hornbeam.table.names import find_column, loose_name, match_name
from hornbeam.table.origin import condensed
from hornbeam.table.sources import FileFacts, Source
from hornbeam.table.spelling import UNKNOWN
from hornbeam.table.stored import Fetch, Keep, held
from hornbeam.table.words import TEXT_BLANKS
from hornbeam.tablefile.collect import collect
from hornbeam.tablefile.opening import RowBatch, TableFile
from hornbeam.tablefile.options import ReadOptions, ReadRequest
from hornbeam.tablefile.origin import FileOrigin
from hornbeam.tablefile.store import Store
from hornbeam.tablefile.streams import is_regular_file

BYTES_IN_MEMORY = 1 << 26  # A table that may spill goes to disk past this size.

_BATCH_ROWS = 65_536


class LoadedTable(NamedTuple):
    """A file's content, and what was inferred on the way."""

    source: Source
    layout: str
    column_formats: dict[str, str]
    notices: tuple[str, ...]

    @property
    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([self.source.column(name) for name in self.source.names])


class Batch(NamedTuple):
    """Some rows of a file, read for a model."""

    frame: pl.DataFrame  # the schema's columns, typed
    carried: pl.DataFrame  # other columns, as the file has them
    groups: pl.Series | None  # the column of groups, as the file has it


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

    With `may_spill`, a large table waits on disk. That suits a caller that takes one column at a time.
    """
    options = options or ReadOptions()
    store = Store(BYTES_IN_MEMORY) if may_spill else Store()
    file = TableFile(path, options, ReadRequest())
    first = next(file.batches)
    kinds = {_find_in(file, name, first.cells.columns): kind for name, kind in options.types.items()}
    excluded = {_find_in(file, name, first.cells.columns) for name in exclude}
    names = [name for name in first.cells.columns if name not in excluded]
    origin = FileOrigin(file, options)
    inference = TypeInference(origin)
    maybe_plain = []
    if is_regular_file(path) and not file.has_types:  # A pipe cannot be read again, so all its text is kept.
        maybe_plain = [name for name in names if inference.may_be_plain(name, kinds)]
    batches = itertools.chain([first], file.batches)
    columns, origin.lines, plain = collect(
        file, batches, names, maybe_plain, lambda: TableFile(path, options, ReadRequest()), store
    )
    if file.has_types:
        typed = _retype(columns, kinds, inference, origin, store.keep)
    else:
        typed = inference.read(columns, kinds, plain=plain, keep=store.keep)

    columns = {name: typed[name].fetch for name in names}
    for name in names:
        # Only integers are taken for identifiers, so a stated number is made a float.
        if kinds.get(name) == "number" and is_named_as_identifier(name):
            columns[name] = store.keep(columns[name]().cast(pl.Float64))
    spellings = dict(inference.spellings)
    if options.blanks:
        blanks = tuple(options.blanks)
        spellings = {name: spellings.get(name, UNKNOWN)._replace(blanks=blanks) for name in names}
    shape = (len(origin.lines), len(names))
    source = Source(names, shape, lambda j: columns[names[j]](), is_frame=True, is_stored=may_spill)
    source.file = FileFacts(
        file.name, tuple(exclude), spellings, not file.has_types, store.keep, file.categorical
    )
    formats = {name: typed[name].description for name in names}
    return LoadedTable(
        source, file.describe(), formats, (*file.encoding_notices(options), *condensed(file.notices))
    )


def _retype(
    columns: Mapping[str, Fetch],
    kinds: Mapping[str, str],
    inference: TypeInference,
    origin: FileOrigin,
    keep: Keep,
) -> dict[str, TypedColumn]:
    """A Parquet file's columns keep their own types, except those for which the user stated another."""
    typed, texts = {}, {}
    for name, fetch in columns.items():
        column, kind = fetch(), kinds.get(name)
        if kind is None or (kind == "number" and column.dtype.is_numeric() and not origin.stated_blanks):
            typed[name] = TypedColumn(fetch, str(column.dtype), str(column.dtype))
        else:
            texts[name] = keep(_as_text(column))
        if kind is None and column.dtype.is_numeric():
            notice_day_numbers(name, held(column), origin)
        elif kind is None and column.dtype == pl.String:
            notice_near_duplicates(name, column.drop_nulls().unique(), column.count(), origin)
    return typed | inference.read(texts, kinds, keep=keep)


def read_batches(
    path: FilePath,
    options: ReadOptions | None = None,
    *,
    schema: Schema,
    carry: Sequence[str] = (),
    groups: str | None = None,
    needs_groups: bool = False,
    batch_rows: int = _BATCH_ROWS,
) -> Iterator[Batch]:
    """Stream a file with the types of `schema`, so that a row is read alone as it would be among many.

    Notices are warnings. The columns in `carry`, and that of `groups`, come as the file has them. A file
    may lack the column of groups, unless it `needs_groups`.
    """
    options = options or ReadOptions()
    needed = [column.name for column in schema.columns]

    def choose(names: list[str]) -> list[str]:
        wanted = {loose_name(name) for name in [*needed, *carry, *filter(None, [groups])]}
        found = [name for name in names if loose_name(name) in wanted]
        # Matching by position, and suggesting a near name, take all the columns.
        return found if len(set(map(loose_name, found))) == len(wanted) else names

    file = TableFile(path, options, ReadRequest(needed, keep_empty_rows=True, choose=choose))
    origin, warned, have_unseen = FileOrigin(file, options), set[str](), set[str]()
    inference = TypeInference(origin, schema.spellings)
    kinds = {column.name: "text" if column.kind == "category" else column.kind for column in schema.columns}
    for index, (cells, origin.lines) in enumerate(_at_most(batch_rows, file.batches)):
        if index == 0:
            origin.file_names = _match_columns(file, schema, cells.columns)
            carried = dict.fromkeys(_find_in(file, name, cells.columns) for name in carry)
            if groups is not None:
                groups = (partial(_find_in, file) if needs_groups else match_name)(groups, cells.columns)
        columns = {name: cells[origin.file_names[name]].alias(name) for name in needed}
        texts = {name: column for name, column in columns.items() if column.dtype == pl.String}
        columns |= _read_stated(file, inference, texts, kinds)
        for column in schema.columns:
            if column.kind == "category" and column.name in texts:
                columns[column.name] = _as_levels(columns[column.name], column, have_unseen, file.notices)
        _warn_once(file, options, warned)
        frame = pl.DataFrame(list(columns.values()))
        carried_cells = pl.DataFrame([cells[name] for name in carried])
        yield Batch(frame, carried_cells, None if groups is None else cells[groups])


def read_text_batches(
    path: FilePath, options: ReadOptions | None = None, *, batch_rows: int = _BATCH_ROWS
) -> Iterator[pl.DataFrame]:
    """Stream a file as text: only an empty cell or one of `options.blanks` is null. Notices are warnings."""
    options = options or ReadOptions(caller="python")
    file = TableFile(path, options, ReadRequest(all_text=True, keep_empty_rows=True))
    inference, warned = TypeInference(FileOrigin(file, options)), set[str]()
    for cells, _ in _at_most(batch_rows, file.batches):
        _warn_once(file, options, warned)
        yield pl.DataFrame(
            _read_stated(file, inference, cells.to_dict(), dict.fromkeys(cells.columns, "text"))
        )


def _read_stated(
    file: TableFile, inference: TypeInference, columns: Mapping[str, pl.Series], kinds: Mapping[str, str]
) -> dict[str, pl.Series]:
    """Read the columns of one batch as the stated kinds."""
    texts = {name: held(_as_text(column) if file.has_types else column) for name, column in columns.items()}
    return {name: column.fetch() for name, column in inference.read(texts, kinds).items()}


def _as_text(column: pl.Series) -> pl.Series:
    """A Parquet column as the cells of a CSV file: 3.0 becomes "3", and empty text becomes null."""
    if column.dtype.is_float() and (column.fill_nan(None) % 1 == 0).all():
        column = column.cast(pl.Int64, strict=False)
    try:
        return column.cast(pl.String).replace("", None)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"Column {column.name!r} holds {column.dtype}, which cannot be read as text."
        ) from None


def _find_in(file: TableFile, name: str, names: Collection[str]) -> str:
    """`find_column`, with the file's name in a refusal."""
    with errors_at(file.name):
        return find_column(name, names)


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


def _at_most(batch_rows: int, batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
    """Cut the batches into pieces of at most `batch_rows` rows."""
    for cells, lines in batches:
        for start in range(0, max(1, cells.height), batch_rows):
            yield RowBatch(cells.slice(start, batch_rows), lines.slice(start, batch_rows))


def _warn_once(file: TableFile, options: ReadOptions, warned: set[str]) -> None:
    """Give the file's new notices as warnings."""
    for notice in [*file.encoding_notices(options), *file.notices]:
        if notice not in warned:
            warned.add(notice)
            warn(notice)


def _as_levels(texts: pl.Series, column: Column, have_unseen: set[str], notices: list[str]) -> pl.Series:
    """Respell text as the column's levels, with null for others. The first unseen value gets a notice."""
    spellings = level_spellings(texts.drop_nulls().unique(maintain_order=True).to_list(), column.levels)
    unseen = [text for text, level in spellings.items() if level is None and text not in TEXT_BLANKS]
    if unseen and column.levels and column.name not in have_unseen:
        have_unseen.add(column.name)
        notices.append(
            f"Column {column.name!r} has values that the model has not seen, such as {unseen[0][:60]!r}; "
            "they count as blanks."
        )
    return texts.replace(spellings) if spellings else texts

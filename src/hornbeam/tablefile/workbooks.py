"""Workbooks in xlsx, xls and ods: choose the sheet, and give its cells as text."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import fastexcel
import numpy as np
import polars as pl

from hornbeam.display import first_few
from hornbeam.errors import InputError, LimitError, suggest
from hornbeam.tablefile.grids import Grid, make_grid, trimmed
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.streams import check_packing
from hornbeam.tablefile.workbook_parts import SheetMarks, cells_spanned, sheet_marks, with_ods_times_as_text
from hornbeam.tablefile.xls_records import xls_marks

MAX_WORKBOOK_BYTES = 1 << 31
MAX_SHEET_CELLS = 50_000_000

_MAIN_PARTS = ("workbook.xml", "content.xml")
_ERRORS = "Errors such as #DIV/0! are read as blanks, in {}."
_UNCALCULATED = (
    "Formulas in {} seem never to have been calculated, so they are blanks. "
    "Open the workbook in a spreadsheet and save it."
)
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_EARLY = "^(18|19[0-4])[0-9]+-[0-9-]{5} "  # fastexcel writes a time or a duration as such a date.
_DAMAGE = (
    *(fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, struct.error),
    *(EOFError, OSError, RuntimeError, UnicodeError, OverflowError, SyntaxError),
)


class Sheet(NamedTuple):
    title: str
    grid: Grid
    is_number: pl.DataFrame  # which of the grid's cells are typed as numbers


def read_workbook(blocks: Iterator[bytes], name: str, options: ReadOptions, notices: list[str]) -> Sheet:
    """Read the sheet that the options name, or else the largest visible sheet."""
    content = io.BytesIO()
    for block in blocks:
        content.write(block)
        _check_size(name, content.tell())
    try:
        archive = zipfile.ZipFile(content) if content.getbuffer()[:2] == b"PK" else None
        if archive:
            _check_archive(archive, len(content.getbuffer()), name)
        workbook = fastexcel.read_excel((archive and with_ods_times_as_text(archive)) or content.getvalue())
        title = _choose_sheet(workbook, name, options, notices)
        position = workbook.sheet_names.index(title)
        marks = sheet_marks(archive, title) if archive else xls_marks(content.getvalue(), position)
        return _read_sheet(workbook, title, marks, notices)
    except InputError:
        raise
    except BaseException as error:
        # A panic in the Rust reader arrives as a BaseException of a class that cannot be imported.
        if isinstance(error, (*_DAMAGE, ValueError)) or type(error).__name__ == "PanicException":
            cause = str(error).partition("\n")[0]
            raise InputError(f"{name}: is not a readable workbook, or needs a password ({cause}).") from None
        raise


def _check_size(name: str, size: int) -> None:
    if size > MAX_WORKBOOK_BYTES:
        raise LimitError(f"{name}: passes the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")


def _check_archive(archive: zipfile.ZipFile, packed: int, name: str) -> None:
    members = archive.infolist()
    if not any(member.filename.lower().endswith(_MAIN_PARTS) for member in members):
        raise InputError(f"{name}: is a zip archive but no xlsx or ods workbook. Unpack it first.")
    unpacked = sum(member.file_size for member in members)
    _check_size(name, unpacked)
    check_packing(name, packed, unpacked)
    if (cells := max(cells_spanned(archive, member) for member in members)) > MAX_SHEET_CELLS:
        raise LimitError(
            f"{name}: a sheet spans {cells:,} cells, more than the limit of "
            f"{MAX_SHEET_CELLS:,}. Delete its unused rows and columns, or save it as CSV."
        )


def _choose_sheet(workbook: Any, name: str, options: ReadOptions, notices: list[str]) -> str:
    sheet = options.sheet
    titles: list[str] = workbook.sheet_names
    if sheet in titles:
        return str(sheet)
    if sheet is not None:
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(titles):
            return titles[int(sheet) - 1]
        raise InputError(f"{name}: has no sheet {sheet!r}. {suggest(sheet, titles)}")
    if len(titles) == 1:
        return titles[0]
    sizes = {}
    for title in titles:
        loaded = workbook.load_sheet(title, header_row=None, dtypes="string")
        if loaded.visible == "visible" and loaded.total_height:
            sizes[title] = loaded.total_height * loaded.width
    if not sizes:
        raise InputError(f"{name}: is empty.")
    largest = max(sizes, key=sizes.__getitem__)
    if len(sizes) > 1:
        flag = options.spell("sheet")
        notices.append(f"Sheet {largest!r} is read, the largest of {len(sizes)}; {flag} chooses another.")
    return largest


def _read_sheet(workbook: Any, title: str, marks: SheetMarks, notices: list[str]) -> Sheet:
    def load(dtype: str) -> pl.DataFrame:
        frame = workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        return frame.rename(dict(zip(frame.columns, map(str, range(frame.width)), strict=True)))

    # fastexcel gives a float even for text that spells one, but a boolean only for a cell that is typed.
    texts, numbers = load("string"), load("float")
    is_number = [column.is_not_null() & numbers[column.name].is_not_null() for column in load("boolean")]
    columns = [_as_typed(*each) for each in zip(texts, numbers, is_number, strict=True)]
    if early := [column.name for column in texts if column.str.contains(_EARLY).any()]:
        spans = load("duration").select(early)  # how far each cell lies from the workbook's first day
        durations = _formatted_as_durations(workbook, title, spans)
        for span in spans:
            clocks = _as_clock(span.dt.total_milliseconds() / 1000, span.name in durations)
            columns[int(span.name)] = clocks.fill_null(columns[int(span.name)]).alias(span.name)
    if columns:
        _blank_placeholders(columns, marks)
        _fill_merged(columns, marks, notices)
    for cells, cause in (marks.errors, _ERRORS), (marks.uncalculated, _UNCALCULATED):
        if cells:
            notices.append(cause.format(first_few(cells)))
    grid = make_grid(trimmed(pl.DataFrame(columns)), range(1, texts.height + 1), [texts.width] * texts.height)
    return Sheet(title, grid, pl.DataFrame(is_number))


def _as_typed(texts: pl.Series, numbers: pl.Series, is_number: pl.Series) -> pl.Series:
    """Undo fastexcel's changes: it rounds to nine decimals, and gives dates a time."""
    rounded = is_number & (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    texts = texts.zip_with(~rounded, numbers.cast(pl.String))
    dates = texts.str.replace(rf"^({_DATE}) 00:00:00$", "$1")
    return texts if dates.str.contains(f"^{_DATE} [0-9]").any() else dates


def _formatted_as_durations(workbook: Any, title: str, spans: pl.DataFrame) -> set[str]:
    """Only its format tells 48 hours from a day in 1900. fastexcel types a column of one cell by that."""
    firsts = {span.name: span.is_not_null().arg_max() for span in spans if span.count()}
    found = set[str]()
    for row in set(firsts.values()):
        names = [name for name, first in firsts.items() if first == row]
        wanted = [f"__UNNAMED__{name}" for name in names]
        cells = workbook.load_sheet(title, header_row=None, skip_rows=row, n_rows=1, use_columns=wanted)
        found |= {
            name for name, cell in zip(names, cells.to_polars(), strict=True) if cell.dtype == pl.Duration
        }
    return found


def _as_clock(seconds: pl.Series, is_duration: bool) -> pl.Series:
    """Write times as 08:30:00 and durations as 39:00:00, with null for a date."""
    days, minutes = seconds / 86_400, (seconds.abs() // 60).cast(pl.Int64)
    parts = (minutes // 60, minutes % 60, (seconds.abs() % 60).round(3))
    hours, minute, second = (part.cast(pl.String).str.replace("^([0-9])(\\.|$)", "0$1$2") for part in parts)
    clocks, is_time = hours + ":" + minute + ":" + second.str.strip_suffix(".0"), days // 1 == 0
    plus = "+" if is_duration and is_time.all() else ""  # Without it, these would be times of day.
    # A sum of times keeps their format, which hides its days. No date comes so early and has a time too.
    is_duration |= bool((days.abs() < 366).all() and (days % 1 > 0).any())
    return (
        ("-" + clocks).zip_with(days < 0, plus + clocks).set(~(is_time | is_duration).fill_null(False), None)
    )


def _blank_placeholders(columns: list[pl.Series], marks: SheetMarks) -> None:
    rows = dict[int, list[int]]()
    for column, row in marks.placeholders:
        if 0 <= (position := column - marks.first_column) < len(columns) and 0 <= row < len(columns[0]):
            rows.setdefault(position, []).append(row)
    for position, own in rows.items():
        columns[position] = columns[position].scatter(sorted(own), None)


def _fill_merged(columns: list[pl.Series], marks: SheetMarks, notices: list[str]) -> None:
    """Give the value of a cell that is merged down several rows to each of those rows."""
    sources = dict[int, np.ndarray]()
    for column, first, last in marks.merged:
        if 0 <= (position := column - marks.first_column) < len(columns) and 0 <= first < len(columns[0]):
            sources.setdefault(position, np.arange(len(columns[0])))[first : last + 1] = first
    for position, rows in sources.items():
        columns[position] = columns[position].gather(rows)
    if sources:
        notices.append("Cells that are merged down several rows give their value to each of those rows.")

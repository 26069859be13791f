"""Excel workbooks: choose the sheet, and give its cells as text."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import fastexcel
import polars as pl

from hornbeam.errors import InputError, LimitError, suggest
from hornbeam.tablefile.grids import Grid, make_grid, trimmed
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.streams import BLOCK_BYTES, check_packing

MAX_WORKBOOK_BYTES = 1 << 31
MAX_SHEET_CELLS = 50_000_000

_ADDRESS = re.compile(rb"""\sr=["']([A-Za-z]*)(\d{1,12})""")
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_DAMAGE = (
    *(fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error),
    *(EOFError, OSError, RuntimeError, UnicodeError, OverflowError),
)


def read_workbook(
    blocks: Iterator[bytes], name: str, options: ReadOptions, notices: list[str]
) -> tuple[str, Grid]:
    """The sheet's name and cells. Unless one is asked for, it is the visible sheet that holds most."""
    content = io.BytesIO()
    for block in blocks:
        content.write(block)
        _check_size(name, content.tell())
    try:
        _check_archive(content, name)
        workbook = fastexcel.read_excel(content.getvalue())
        title = _choose_sheet(workbook, name, options, notices)
        return title, _read_sheet(workbook, title)
    except InputError:
        raise
    except BaseException as error:
        # A panic in the Rust reader arrives as a BaseException of a class that cannot be imported.
        if isinstance(error, (*_DAMAGE, ValueError)) or type(error).__name__ == "PanicException":
            cause = str(error).partition("\n")[0]
            raise InputError(f"{name}: is not a readable xlsx workbook ({cause}).") from None
        raise


def _check_size(name: str, size: int) -> None:
    if size > MAX_WORKBOOK_BYTES:
        raise LimitError(f"{name}: passes the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")


def _check_archive(content: io.BytesIO, name: str) -> None:
    """The reader allocates a sheet's whole rectangle, so two cells far apart could exhaust the memory."""
    packed = content.tell()
    with zipfile.ZipFile(content) as archive:
        members = archive.infolist()
        if not any(member.filename.lower().endswith("workbook.xml") for member in members):
            raise InputError(f"{name}: is a zip archive but no xlsx workbook. Unpack it, or save it as xlsx.")
        unpacked = sum(member.file_size for member in members)
        _check_size(name, unpacked)
        check_packing(name, packed, unpacked)
        for member in members:
            with archive.open(member) as part:
                if (cells := _cells_spanned(part)) > MAX_SHEET_CELLS:
                    raise LimitError(
                        f"{name}: a sheet spans {cells:,} cells, more than the limit of "
                        f"{MAX_SHEET_CELLS:,}. Delete its unused rows and columns, or save it as CSV."
                    )


def _cells_spanned(part: Any) -> int:
    width = height = 0
    tail = b""
    while block := part.read(BLOCK_BYTES):
        if addresses := _ADDRESS.findall(tail + block):
            letters, rows = zip(*addresses, strict=True)
            width = max(width, *map(_column_number, set(letters)))
            height = max(height, *map(int, set(rows)))
        tail = block[-40:]
    return width * height


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[:-9:-1]))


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


def _read_sheet(workbook: Any, title: str) -> Grid:
    texts, numbers = (
        workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        for dtype in ("string", "float")
    )
    cells = pl.DataFrame([_as_typed(*pair) for pair in zip(texts, numbers, strict=True)])
    return make_grid(trimmed(cells), range(1, cells.height + 1), [cells.width] * cells.height)


def _as_typed(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo what the reader does: it rounds numbers to nine decimals, gives times a date, and dates a time."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    texts = texts.zip_with(~rounded, numbers.cast(pl.String)).str.replace("^1899-12-3[01] ", "")
    dates = texts.str.replace(rf"^({_DATE}) 00:00:00$", "$1")
    return texts if dates.str.contains(f"^{_DATE} [0-9]").any() else dates

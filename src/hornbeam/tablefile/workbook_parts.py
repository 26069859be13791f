"""What only a workbook's own XML shows: its extent, merged cells, errors and formulas without values."""

import html
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from string import ascii_letters, digits

from defusedxml.ElementTree import fromstring

from hornbeam.tablefile.streams import BLOCK_BYTES

_TAG, _ADDRESS = rb"<(?:\w+:)?", rb"""\sr=["']([A-Za-z]+)(\d{1,12})"""
# A cell that is only formatted takes no memory. A pattern that starts with a literal is found far sooner.
_FILLED = re.compile(rb"""r=(?<=\sr=)["']([A-Za-z]++\d{1,12}+)[^<>]*+(?<!/)>(?!\s*</)""")
_ERROR = re.compile(_TAG + rb"""c(?=\s[^<>]*?\bt=["']e["'])[^<>]*?""" + _ADDRESS)
_FORMULA = re.compile(
    _ADDRESS + rb"([^<>]*+)>\s*" + _TAG + rb"f\b(?:[^<>]*/>|[^<]*+<[^<>]*+>)\s*(?:" + _TAG + rb"v>([^<]*))?"
)
_MERGED = re.compile(_TAG + rb"""mergeCell\s+ref=["']([A-Za-z]+)(\d{1,9}):[A-Za-z]+(\d{1,9})""")
_BOOK, _ASKS_TO_CALCULATE = "xl/workbook.xml", re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_ODS_ROW, _ODS_CELL = (
    re.compile(rb"<table:table-row(?![-\w])"),
    re.compile(rb"<table:(?:covered-)?table-cell\b([^<>]*)"),
)
_ODS_SHEET, _ODS_NAME = re.compile(rb"<table:table\s"), re.compile(rb"""[^<>]*?table:name=(["'])(.*?)\1""")
_SPANNED = re.compile(rb"""number-rows-spanned=["'](\d{1,9})""")
_ODS_TIME = re.compile(rb"""office:time-value=["'](-?)PT(\d+)H(\d\d)M(\d\d[\d.]*)S["']""")
_REPEATED = re.compile(rb"""[^<>]*?number-(?:rows|columns)-repeated=["'](\d{1,12})""")


@dataclass
class SheetMarks:
    """The cells of a sheet that need a notice or a repair."""

    errors: list[str] = field(default_factory=list)  # addresses, such as E3
    uncalculated: list[str] = field(default_factory=list)  # the addresses of formulas without a value
    merged: list[tuple[int, int, int]] = field(default_factory=list)  # column, first and last row, from 0
    placeholders: list[tuple[int, int]] = field(default_factory=list)  # the column and row of each false 0
    first_column: int = 0  # fastexcel leaves out the empty columns before this one.


def cells_spanned(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """The size of the rectangle around a sheet's filled cells, all of which fastexcel allocates."""
    width = height = n_rows = 0
    for block in _blocks(archive, member):
        columns, rows = _filled(block)
        width, height = max([width, *columns]), max([height, *rows])
        for row in _ODS_ROW.split(block)[1:]:
            n_rows, n_cells = n_rows + _repeats(row), 0
            for cell in _ODS_CELL.findall(row):
                n_cells += _repeats(cell)
                if b"value-type" in cell:
                    width, height = max(width, n_cells), n_rows
            if b"</table:table>" in row:  # The next sheet starts.
                n_rows = 0
    return width * height


def sheet_marks(archive: zipfile.ZipFile, title: str) -> SheetMarks:
    marks, results = SheetMarks(), dict[str, bytes]()
    member = _member_of(archive, title)
    if member is None:
        return _ods_marks(archive, title) if "content.xml" in archive.namelist() else marks
    for block in _blocks(archive, member):
        if b'"e"' in block or b"'e'" in block:
            marks.errors.extend(b"".join(address).decode() for address in _ERROR.findall(block))
        if b"<f" in block or b":f" in block:
            formulas = (each for each in _FORMULA.findall(block) if each[3] or b"str" not in each[2])
            results |= {(letters + row).decode(): value for letters, row, _, value in formulas}
        if b"mergeCell" in block:
            marks.merged.extend(
                (_column_number(letters) - 1, int(first) - 1, int(last) - 1)
                for letters, first, last in _MERGED.findall(block)
                if first != last
            )
    # Some programs that cannot calculate write 0 for every formula, and ask the next reader to calculate.
    are_placeholders = set(results.values()) == {b"0"} and _ASKS_TO_CALCULATE.search(archive.read(_BOOK))
    marks.uncalculated.extend(address for address, value in results.items() if are_placeholders or not value)
    if are_placeholders:
        places = ((name.rstrip(digits), name.lstrip(ascii_letters)) for name in results)
        marks.placeholders = [(_column_number(letters.encode()) - 1, int(row) - 1) for letters, row in places]
    if marks.merged or marks.placeholders:
        used = {column for block in _blocks(archive, member) for column in _filled(block)[0]}
        marks.first_column = min(used, default=1) - 1
    return marks


def _ods_marks(archive: zipfile.ZipFile, title: str) -> SheetMarks:
    """The merged cells of an ods sheet."""
    marks, content, used = SheetMarks(), archive.read("content.xml"), set[int]()
    if b"number-rows-spanned" not in content:
        return marks
    for sheet in _ODS_SHEET.split(content)[1:]:
        if not (name := _ODS_NAME.match(sheet)) or html.unescape(name[2].decode()) != title:
            continue
        n_rows = 0
        for row in _ODS_ROW.split(sheet)[1:]:
            n_cells = 0
            for cell in _ODS_CELL.findall(row):
                if b"value-type" in cell:
                    used.add(n_cells)
                    if (span := _SPANNED.search(cell)) and int(span[1]) > 1:
                        marks.merged.append((n_cells, n_rows, n_rows + int(span[1]) - 1))
                n_cells += _repeats(cell)
            n_rows += _repeats(row)
    marks.first_column = min(used, default=0)
    return marks


def with_ods_times_as_text(archive: zipfile.ZipFile) -> bytes | None:
    """An ods file whose times and durations, which fastexcel would lose, are text. None if there are none."""
    if "content.xml" not in archive.namelist() or b"time-value" not in (cells := archive.read("content.xml")):
        return None
    with zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
        copy.writestr("content.xml", _ODS_TIME.sub(rb'office:string-value="\1\2:\3:\4"', cells))
        for name in "mimetype", "META-INF/manifest.xml":
            copy.writestr(name, archive.read(name) if name in archive.namelist() else b"")
    return content.getvalue()


def _member_of(archive: zipfile.ZipFile, title: str) -> zipfile.ZipInfo | None:
    """The part of an xlsx file that holds a sheet. None for an ods file, which has no such part."""
    try:
        book, links = (fromstring(archive.read(name)) for name in (_BOOK, "xl/_rels/workbook.xml.rels"))
        sheet = next(each for each in book.iterfind("{*}sheets/*") if each.get("name") == title)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(each.get("Target") for each in links if each.get("Id") == link)
        return archive.getinfo(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"))
    except (KeyError, StopIteration):
        return None


def _blocks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A part's XML, in blocks that end between rows."""
    rest = b""
    with archive.open(member) as part:
        while block := part.read(BLOCK_BYTES):
            end = max(block.rfind(b"<row "), block.rfind(b":row "), block.rfind(b"<table:table-row "))
            yield rest + (block if end < 0 else block[:end])
            rest = b"" if end < 0 else block[end:]
    yield rest


def _filled(block: bytes) -> tuple[set[int], set[int]]:
    """The columns and the rows, from 1, in which a block of an xlsx sheet has filled cells."""
    addresses = b" ".join(_FILLED.findall(block))
    columns, rows = (
        set(addresses.translate(None, each.encode()).split()) for each in (digits, ascii_letters)
    )
    return set(map(_column_number, columns)), set(map(int, rows))


def _repeats(tag: bytes) -> int:
    """How many rows or cells an ods tag stands for."""
    return int(found[1]) if (found := _REPEATED.match(tag)) else 1


def _column_number(letters: bytes) -> int:
    """A column's number from its letters: A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[:-9:-1]))

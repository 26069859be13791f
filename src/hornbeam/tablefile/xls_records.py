"""The merged cells of an xls sheet, which fastexcel omits. [MS-XLS] and [MS-CFB] specify the format."""

import re
import struct
from collections.abc import Iterator

from hornbeam.tablefile.workbook_parts import SheetMarks

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_SHEET, _END, _MERGED = 0x85, 0x0A, 0xE5
_VALUES = frozenset({0x06, 0xBD, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E})  # the records of filled cells
_MIN_STREAM_BYTES = 4096  # A shorter stream lies in sectors of 64 bytes, within the root's stream.


def xls_marks(content: bytes, position: int) -> SheetMarks:
    """The marks of the sheet at a position, from 0."""
    marks, starts, used = SheetMarks(), [], set()
    stream = _workbook_stream(content) if content.startswith(_COMPOUND_FILE) else b""
    for kind, body in _records(stream):
        if kind == _END:
            break
        if kind == _SHEET:
            starts.append(int.from_bytes(body[:4], "little"))
    if position >= len(starts):
        return marks
    end = min((start for start in starts if start > starts[position]), default=len(stream))
    sheet = stream[starts[position] : end]
    # Walking a large sheet's records is slow, so first look for the start of one that lists merged cells.
    heads = (struct.unpack("<2H", head) for head in re.findall(rb"\xe5\0(?=(....))", sheet, re.DOTALL))
    if not any(length == 2 + 8 * count for length, count in heads):
        return marks
    for kind, body in _records(sheet):
        if kind in _VALUES:
            used.add(body[2:4])
        elif kind == _MERGED:
            areas = struct.iter_unpack("<4H", body[2:])
            marks.merged += [(column, first, last) for first, last, column, _ in areas if first != last]
    marks.first_column = min((int.from_bytes(column, "little") for column in used), default=0)
    return marks


def _records(stream: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(stream):
        kind, length = struct.unpack_from("<2H", stream, at)
        yield kind, stream[at + 4 : (at := at + 4 + length)]


def _workbook_stream(content: bytes) -> bytes:
    """The records of a workbook, gathered from the sectors of its compound file."""
    shift, n_table_sectors, directory, small_table, more = struct.unpack_from("<30xH12x2I8xI4xI", content)
    size = 1 << shift
    sectors = content[size:]
    n_table_sectors, listed = min(n_table_sectors, len(sectors) // size), content[76:512]
    while len(listed) < 4 * n_table_sectors and (sector := sectors[more * size : (more + 1) * size])[4:]:
        listed, more = listed + sector[:-4], int.from_bytes(sector[-4:], "little")
    numbers = struct.unpack_from(f"<{n_table_sectors}I", listed)
    table = b"".join(sectors[number * size : (number + 1) * size] for number in numbers)
    entries = list(struct.iter_unpack("<64s52x2I4x", _chain(sectors, size, table, directory)))
    for name, first, length in entries:
        if name.lower().startswith("workbook\0".encode("utf-16-le")):
            if length >= _MIN_STREAM_BYTES:
                return _chain(sectors, size, table, first)[:length]
            root, links = (_chain(sectors, size, table, start) for start in (entries[0][1], small_table))
            return _chain(root, 64, links, first)[:length]
    return b""


def _chain(sectors: bytes, size: int, table: bytes, number: int) -> bytes:
    """Join the sectors from a first one on. The table gives each sector's successor."""
    parts: dict[int, bytes] = {}
    while 4 * number < len(table) and number not in parts:
        parts[number] = sectors[number * size : (number + 1) * size]
        number = int.from_bytes(table[4 * number : 4 * number + 4], "little")
    return b"".join(parts.values())

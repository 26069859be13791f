"""CSV and its relatives: find the separator, and split lines into cells."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, zip_longest

import numpy as np
import polars as pl

from hornbeam.errors import InputError, LimitError
from hornbeam.table.patterns import cell_type, is_figure
from hornbeam.table.words import PADDING
from hornbeam.tablefile.body import MAX_COLUMNS_TYPED
from hornbeam.tablefile.grids import Grid, check_width, make_grid, trimmed
from hornbeam.tablefile.streams import LineBlocks

# A tie goes to the earlier separator, because commas also turn up in numbers and in text.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 400
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE | re.ASCII)
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?|NA")
_QUOTED_NAMES = re.compile(r'"[^"]+"(."[^"]+")*')
_NOT_A_TABLE = re.compile(r'\s*(\{\s*["\n]|\[\s*[{\[\n]|<(\?xml|!doctype|html|table))', re.IGNORECASE)
_MAX_CELLS_PER_CHARACTER = 8
_FREELY_PADDED_CELLS = 10_000_000


def read_delimited(blocks: LineBlocks, name: str, separator: str | None) -> tuple[str, Iterator[Grid]]:
    """Find the separator, unless it is given. Returns it, and a grid for each block of lines."""
    text = blocks.take()
    lines = text.split("\n", _SAMPLE_LINES)[:-1]
    if _NOT_A_TABLE.match("\n".join(lines[:3])):
        raise InputError(f"{name}: holds JSON, XML or HTML. Save the table as CSV, Parquet or xlsx.")
    if lines and (declared := _SEPARATOR_LINE.fullmatch(lines[0])) and declared[1].isascii():
        separator, text = separator or declared[1].replace('"', ","), text.removeprefix(lines[0])
    separator = separator or _find_separator(lines)
    if separator == " ":
        text = "\n".join([*_with_quoted_names(lines), text.split("\n", len(lines))[-1]])
    if _has_row_names(text, separator):
        text = f'""{separator}{text}'  # The header gets the empty cell that it lacks.
    blocks.put_back(text)
    return separator, _grids(blocks, name, separator)


def _with_quoted_names(lines: list[str]) -> Iterator[str]:
    """Where wide gaps align the columns, a single space belongs to a name. The names may be a comment."""
    widths = Counter(len(line.split()) for line in lines if line)
    width = max(widths, key=widths.__getitem__, default=0)
    for line, below in pairwise([*lines, ""]):
        is_last_comment = (
            line.startswith("# ") and not below.startswith("#") and len(line.split()) == width + 1
        )
        cells = line.split()[1:] if is_last_comment else re.split(" {2,}", line.strip())
        yield " ".join(f'"{cell}"' for cell in cells) if '"' not in line and 1 < len(cells) == width else line


def _has_row_names(text: str, separator: str) -> bool:
    """R's `write.table` quotes the header, and gives it no cell over the rows' quoted names."""
    header, *lines = text.split("\n", _SAMPLE_LINES)[:-1] or [""]
    if not lines or not _QUOTED_NAMES.fullmatch(header) or not all(line.startswith('"') for line in lines):
        return False
    first, *rows = (_split_line(line, separator) for line in (header, *lines))
    return all(len(row) == len(first) + 1 for row in rows) and any(row[-1] for row in rows)


def _split_line(line: str, separator: str) -> list[str]:
    with contextlib.suppress(csv.Error):
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    return []


def _find_separator(lines: list[str]) -> str:
    """The separator that splits most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if line.split()[0] != "#"] or lines
    if not lines:
        return ","
    if not set(_SEPARATORS) & set(lines[0]) and all(map(_COMMA_NUMBER.fullmatch, lines[1:])):
        # The file has one column, and any commas in it are decimal marks.
        return ";" if any("," in line for line in lines) else ","
    agreement = {separator: _agreement(lines, separator) for separator in _SEPARATORS}
    best = max(agreement, key=lambda each: agreement[each][0] * (1 + agreement[each][1]))
    is_minor = 2 * agreement[best][0] <= len(lines)
    for other in " :":  # These also occur in text and in times, so they come last.
        if is_minor and _splits_into_figures(lines, other):
            return other
    # Titles and notes can outnumber a table's rows.
    if agreement[best][0] and (
        best == "," or not is_minor or sum(line.count(best) > 1 for line in lines) > 2
    ):
        return best
    is_quoted = _has_row_names("\n".join(lines) + "\n", " ") or _QUOTED_NAMES.fullmatch(lines[0])
    if is_quoted and len(_split_line(lines[0], " ")) > 1:
        return " "
    return best if best in lines[0] else ","


def _splits_into_figures(lines: list[str], separator: str) -> bool:
    """Whether most lines split into the same number of cells, with numbers among them."""
    rows = [_split_line(line, separator) for line in lines]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    is_one_column = (len(rows[0]), count) == (1, len(rows) - 1) or "moment" in map(cell_type, lines[-3:])
    if width < 2 or count < 2 or 2 * count <= len(rows) or is_one_column:  # as of 1 234 or 1 Jan 2024
        return False
    # A word and a number, such as "Route 66", are as often one cell as two.
    rows = [row for row in rows if len(row) == width][1:]
    numeric = [sum(map(bool, map(_COMMA_NUMBER.fullmatch, cells))) for cells in zip(*rows, strict=True)]
    return 2 * sum(numeric) > len(rows) * width or (
        width > 2 and count == len(lines) and len(rows) in numeric
    )


def _agreement(lines: list[str], separator: str) -> tuple[int, float]:
    """The most lines that split into one same number of cells, other than 1, and their share of figures."""
    by_width: dict[int, list[list[str]]] = {}
    with contextlib.suppress(csv.Error):  # The rows so far decide. The full reading will name the line.
        for row in csv.reader(
            lines if separator in "".join(lines) else [], delimiter=separator, skipinitialspace=True
        ):
            by_width.setdefault(len(row), []).append(row[:MAX_COLUMNS_TYPED])
    rows = max((rows for width, rows in by_width.items() if width > 1), key=len, default=[])
    cells = [cell.strip() for cell in rows[len(rows) // 2]] if rows else []
    return len(rows), sum(map(len, filter(is_figure, cells))) / max(1, sum(map(len, cells)))


def _grids(blocks: LineBlocks, name: str, separator: str) -> Iterator[Grid]:
    first_line = 1
    while text := blocks.take():
        if _is_regular(text, separator):
            grid = _split_regular(text, first_line, name, separator)
            first_line += len(grid)
        else:
            grid, n_lines = _split_irregular(text, first_line, name, separator, blocks)
            first_line += n_lines
        yield grid


def _is_regular(text: str, separator: str) -> bool:
    """Whether each line is one record, with tidy quoting."""
    if separator == " ":
        return False
    if '"' not in text:
        return True
    mark = _escaped(separator)
    field = rf'(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)'
    return _contains(text, rf"^(?:{field}[\n{mark}])*$")


def _split_regular(text: str, first_line: int, name: str, separator: str) -> Grid:
    """Split lines that `_is_regular` accepts, with polars."""
    content = text.encode()
    fields = _count_fields(content, separator)
    width = int(fields.max())
    _check_shape(width, len(fields), len(text), name)
    # A first line of full width tells polars how many columns there are.
    content = (separator.join("-" * width) + "\n").encode() + content
    cells = pl.read_csv(content, has_header=False, separator=separator, infer_schema=False)[1:]
    if _has_padded_cells(text, separator):
        cells = trimmed(cells)
    return make_grid(cells, np.arange(first_line, first_line + len(fields)), fields)


def _count_fields(content: bytes, separator: str) -> np.ndarray:
    """Each line's number of cells, which is one more than its separators outside quotes."""
    others = bytes(range(256)).translate(None, f'{separator}"\n'.encode())
    marks = np.frombuffer(content.translate(None, others), np.uint8)
    if (is_quote := marks == ord('"')).any():
        marks = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]
    return np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1)


def _has_padded_cells(text: str, separator: str) -> bool:
    """Whether a cell may start or end with padding, or be an empty pair of quotes."""
    padding = "".join(_escaped(each) for each in PADDING if each not in separator + "\n" and each in text)
    edge = rf'["\n{_escaped(separator)}]'
    if '"' in text and ('""' in text or separator in PADDING):
        return True
    return bool(padding) and _contains(text, f"(?:^|{edge})[{padding}]|[{padding}]{edge}")


def _escaped(character: str) -> str:
    """A character as it is written in one of polars' patterns."""
    return rf"\x{{{ord(character):x}}}"


def _contains(text: str, pattern: str) -> bool:
    """Search with polars, whose regular expressions take linear time and are much quicker than Python's."""
    return bool(pl.Series([text]).str.contains(pattern).item())


def _split_irregular(
    text: str, first_line: int, name: str, separator: str, blocks: LineBlocks
) -> tuple[Grid, int]:
    """Split lines that have padding around quotes, stray quotes or line breaks in cells.

    Returns the grid and the number of lines used. A cell that runs past the end of `text` takes lines from
    `blocks`.
    """
    lines = text.split("\n")[:-1]
    wanted = len(lines)

    def feed() -> Iterator[str]:
        fresh = lines.copy()
        while fresh:
            yield from ((line.strip() if separator == " " else line) + "\n" for line in fresh)
            fresh = blocks.take().split("\n")[:-1]
            lines.extend(fresh)
        raise csv.Error

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    rows, numbers = [], []
    while (start := reader.line_num) < wanted:
        try:
            rows.append(next(reader))
            if reader.line_num > start + 1:
                _check_quoting(record := lines[start : reader.line_num], separator)
                if _are_rows_themselves(record, len(rows[-1]), separator):
                    raise InputError(
                        f"{name}, line {first_line + start}: a quotation mark opens a cell that runs to line "
                        f"{first_line + reader.line_num - 1}, yet each of those lines is a whole row. If "
                        "they are rows, remove the mark. If they are one cell, save it as xlsx or Parquet."
                    )
        except csv.Error:
            raise InputError(
                f"{name}, line {first_line + start}: a quotation mark is not closed, or a cell is longer "
                f"than the limit of {csv.field_size_limit():,} characters."
            ) from None
        numbers.append(first_line + start)
    blocks.put_back("".join(line + "\n" for line in lines[reader.line_num :]))
    fields = [max(1, len(row)) for row in rows]
    _check_shape(max(fields), len(rows), len(text), name)
    columns = zip_longest(*(row or [""] for row in rows))
    cells = pl.DataFrame([pl.Series(str(j), column, dtype=pl.String) for j, column in enumerate(columns)])
    return make_grid(trimmed(cells), numbers, fields), reader.line_num


def _check_quoting(record: list[str], separator: str) -> None:
    """Check a record of several lines strictly. Two stray quotes would swallow the rows between them."""
    unpadded = (re.sub('" +', '"', line) if separator != " " else line for line in record)
    next(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))


def _are_rows_themselves(record: list[str], width: int, separator: str) -> bool:
    """Whether each line of a record is a whole row. A separator before a space counts as punctuation."""
    counts = (line.replace(separator + " ", "").count(separator) for line in record if line)
    return width > 1 and separator != " " and all(count == width - 1 for count in counts)


def _check_shape(width: int, n_rows: int, n_characters: int, name: str) -> None:
    """Short rows are padded to the longest, which must not turn a small file into a vast table."""
    check_width(name, width)
    if width * n_rows > _MAX_CELLS_PER_CHARACTER * n_characters + _FREELY_PADDED_CELLS:
        raise LimitError(f"{name}: one line has {width:,} cells, but most have hardly any.")

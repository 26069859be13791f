"""CSV and its relatives: find the separator, and split lines into cells."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

import polars as pl

from hornbeam.errors import InputError, LimitError
from hornbeam.table.grids import Grid, check_width, make_grid, trimmed
from hornbeam.table.streams import LineBlocks

# A tie goes to the earlier one, because commas also turn up in numbers and in text.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 200
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE | re.ASCII)
_COMMA_NUMBER = re.compile(r"-?[\d.]+(,\d+)?")
_SPACED_NUMBER = re.compile(r"-?[\d.]+([eE][-+]?\d+)?")
_NOT_A_TABLE = re.compile(r'\s*(\{\s*["\n]|\[\s*[{\[\n]|<(\?xml|!doctype|html|table))', re.IGNORECASE)
_ASCII_PADDING = b' \t\x0b\x0c\x1a"'  # The quote, because "" is an empty cell.
_MOST_CELLS_A_CHARACTER = 8


def read_delimited(blocks: LineBlocks, name: str, separator: str | None) -> tuple[str, Iterator[Grid]]:
    """The separator, and a grid for each block of lines."""
    lines = blocks.take()
    if _NOT_A_TABLE.match("\n".join(lines[:3])):
        raise InputError(f"{name}: holds JSON, XML or HTML. Save the table as CSV, Parquet or xlsx.")
    if lines and (declared := _SEPARATOR_LINE.fullmatch(lines[0])) and declared[1].isascii():
        separator, lines[0] = separator or declared[1].replace('"', ","), ""
    separator = separator or _find_separator(lines[:_SAMPLE_LINES])
    blocks.put_back(lines)
    return separator, _grids(blocks, name, separator)


def _find_separator(lines: list[str]) -> str:
    """The one that splits most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    if not lines:
        return ","
    if not set(_SEPARATORS) & set(lines[0]) and all(map(_COMMA_NUMBER.fullmatch, lines[1:])):
        return ";" if any("," in line for line in lines) else ","  # One column, with decimal commas or not.
    best = max(_SEPARATORS, key=lambda separator: _agreement(lines, separator))
    if _agreement(lines, best) > (len(lines) / 2 if best != "," else 0):
        return best
    spaced = [line.strip() for line in lines]
    words = " ".join(spaced[1:]).split()
    if sum(bool(_SPACED_NUMBER.fullmatch(word)) for word in words) * 2 > len(words) and _agreement(
        spaced, " "
    ) == len(lines):
        return " "
    return best if best in lines[0] else ","


def _agreement(lines: list[str], separator: str) -> int:
    widths = Counter[int]()
    with contextlib.suppress(csv.Error):  # The rows so far decide; reading proper will name the line.
        widths.update(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _grids(blocks: LineBlocks, name: str, separator: str) -> Iterator[Grid]:
    first_line = 1
    while lines := blocks.take():
        grid = _split_regular(lines, first_line, name, separator)
        if grid is None:
            grid = _split_irregular(lines, first_line, name, separator, blocks)
        first_line += len(lines)
        yield grid


def _split_regular(lines: list[str], first_line: int, name: str, separator: str) -> Grid | None:
    """The fast way, for lines that each are one record with tidy quoting; None for any others."""
    texts, mark = pl.Series(lines, dtype=pl.String), rf"\x{ord(separator):02x}"
    if separator == " ":
        return None
    if texts.str.contains('"', literal=True).any():
        field = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        if not texts.str.contains(f"^{field}(?:{mark}{field})*$").all():
            return None
        texts = texts.str.replace_all('"[^"]*"', "")
    fields = texts.str.count_matches(separator, literal=True) + 1
    width = _checked_width(int(fields.to_numpy().max()), lines, name)
    # A first line of full width tells polars how many columns there are.
    content = "\n".join([separator.join("-" * width), *lines, ""]).encode()
    cells = pl.read_csv(content, has_header=False, separator=separator, infer_schema=False)[1:]
    if not content.isascii() or any(
        byte in content for byte in _ASCII_PADDING.replace(separator.encode(), b"")
    ):
        cells = trimmed(cells)
    return make_grid(cells, pl.int_range(first_line, first_line + len(lines), eager=True), fields)


def _split_irregular(
    lines: list[str], first_line: int, name: str, separator: str, blocks: LineBlocks
) -> Grid:
    """Cope with padding around quotes, stray quotes and line breaks in cells.

    A cell that runs on past the block's end takes lines from `blocks`, and they are added to `lines`.
    """
    wanted = len(lines)

    def feed() -> Iterator[str]:
        fresh = lines.copy()
        while fresh:
            yield from ((line.strip() if separator == " " else line) + "\n" for line in fresh)
            fresh = blocks.take()
            lines.extend(fresh)
        raise csv.Error

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    rows, numbers = [], []
    while (start := reader.line_num) < wanted:
        try:
            rows.append(next(reader))
            if reader.line_num > start + 1:
                _check_quoting(lines[start : reader.line_num], separator)
        except csv.Error:
            raise InputError(
                f"{name}, line {first_line + start}: a quotation mark is not closed, or a cell is longer "
                f"than the limit of {csv.field_size_limit():,} characters."
            ) from None
        numbers.append(first_line + start)
    blocks.put_back(lines[reader.line_num :])
    del lines[reader.line_num :]
    fields = [max(1, len(row)) for row in rows]
    _checked_width(max(fields), lines, name)
    columns = zip_longest(*(row or [""] for row in rows))
    cells = pl.DataFrame([pl.Series(str(j), column, dtype=pl.String) for j, column in enumerate(columns)])
    return make_grid(trimmed(cells), numbers, fields)


def _check_quoting(record: list[str], separator: str) -> None:
    """A stray quote that another closes lines later would swallow the rows between, so be strict there."""
    unpadded = (re.sub('" +', '"', line) if separator != " " else line for line in record)
    next(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))


def _checked_width(width: int, lines: list[str], name: str) -> int:
    """Short rows are padded to the longest, which must not turn a small file into a vast table."""
    check_width(name, width)
    if width * len(lines) > _MOST_CELLS_A_CHARACTER * sum(map(len, lines)) + 10_000_000:
        raise LimitError(f"{name}: one line has {width:,} cells, but most have hardly any.")
    return width

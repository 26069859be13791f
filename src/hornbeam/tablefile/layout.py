"""Where in a grid the table is: its header, and the titles, units, totals and notes around it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.table.labels import BLANK_WORDS
from hornbeam.tablefile.grids import Grid, join_grids
from hornbeam.tablefile.options import ReadOptions

_HEAD_ROWS = 100
_FOOT_ROWS = 20
_MIN_SHARE_OF_FIGURES = 0.9
_MAX_FIGURE_LENGTH, _MAX_UNIT_LENGTH = 50, 20
_MIN_MARKS_ON_PER_SCALE = 8
_YEARS = range(1801, 2200)
_MAX_ROWS_HELD = 1 << 20  # A spreadsheet may export empty rows down to its last.
_FIGURE = re.compile(r"[-+(\u2212]?[$€£¥]? ?[.,]?\d[\d.,' \xa0\u202f/:-]*([eE][-+]?\d+)? ?[%€)]?")
_RULE = re.compile(r":?[-=+]{3,}:?")
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|итого|合计|合計)\s*:?", re.I)
_NOTE = re.compile(r"#|```|\*|©|\(\d+ rows?|(sources?|notes?|generated|exported|printed|created)\b", re.I)

Row = tuple[str | None, ...]


@dataclass
class TableExtractor:
    """Turns a file's grids into grids of data rows under their column names."""

    name: str
    notices: list[str]
    options: ReadOptions
    unit: str = "line"
    expected: Collection[str] = ()  # Names that the header probably holds.
    all_text: bool = False  # Numbers are names too, so they say nothing about which row is the header.
    keep_empty_rows: bool = False  # For output that must line up with the file.

    def data_rows(self, grids: Iterator[Grid]) -> Iterator[Grid]:
        """Yield at least one grid, which may have no rows."""
        held = self._collect_head(grids)
        header, held = self._split_header(held)
        names = self._column_names(header, held)
        skipped = Counter[str]()
        for grid in grids:
            if settled := _rows_above_any_footer(held):
                yield self._tidy(held.rows(slice(settled)), header, names, skipped)
            held = join_grids([held.rows(slice(settled, None)), grid])
        last = self._tidy(self._without_footer(held), header, names, skipped)
        self.notices += [what.format(counted(count, "row")) for what, count in skipped.items() if count]
        yield last

    def _collect_head(self, grids: Iterator[Grid]) -> Grid:
        head: list[Grid] = []
        for grid in grids:
            if grid.cells.width and (head or grid.is_filled().any()):
                head.append(grid)
            if sum(map(len, head)) > _HEAD_ROWS + (self.options.header_row or 0):
                break
        if not head:
            raise InputError(f"{self.name}: is empty.")
        return join_grids(head)

    def _split_header(self, grid: Grid) -> tuple[Row, Grid]:
        """The header's cells, as many as it has fields (none for a file without one), and the rows below."""
        header_row, spell = self.options.header_row, self.options.spell
        if header_row == 0:
            return (), grid
        head = grid.rows(grid.is_filled() & (grid.lines >= (header_row or 0))).rows(slice(_HEAD_ROWS))
        rows, lines = head.cells.rows(), head.lines.to_list()
        if header_row and lines[:1] != [header_row]:
            raise InputError(f"{self.name}: {self.unit} {header_row} is empty, so it is no header.")
        at = 0 if header_row else _find_header(rows, lines, self.expected)
        if at:
            self.notices.append(
                f"The table starts at {self.unit} {lines[at]}; what is above is skipped. "
                f"{spell('header_row')} chooses another."
            )
        if not (header_row or self.all_text) and _is_data(rows[at], rows[at + 1 :], self.expected):
            self.notices.append(
                f"There seems to be no header, so the columns are called column_1, column_2 and so on. "
                f"If {self.unit} {lines[at]} is the header, pass {spell('header_row', lines[at])}."
            )
            return (), grid.rows(grid.lines >= lines[at])
        last = at
        if len(rows) > at + 1 and all(_RULE.fullmatch(cell) for cell in rows[at + 1] if cell):
            last += 1
        elif not self.all_text and len(rows) > at + 2 and _is_units(rows[at + 1], rows[at + 2 :]):
            last += 1
            self.notices.append(f"{self.unit.capitalize()} {lines[last]} is skipped: it seems to hold units.")
        return rows[at][: head.fields[at]], grid.rows(grid.lines > lines[last])

    def _column_names(self, header: Row, body: Grid) -> dict[str, str]:
        """A name for each column of the grid that has a header or, under an empty one, any content."""
        names: dict[str, str] = {}
        taken, repeats = set[str](), Counter[str]()
        for position, cell in enumerate(header or [None] * body.cells.width):
            if cell is None and body.cells.to_series(position).null_count() == len(body):
                continue
            name = stem = tidy_name(cell) if cell else f"{'unnamed' if header else 'column'}_{position + 1}"
            while name in taken:
                repeats[stem] += 1
                name = f"{stem}_{repeats[stem] + 1}"
            if name != stem:
                self.notices.append(f"Column {position + 1} is also called {stem!r}, so it becomes {name!r}.")
            names[str(position)] = name
            taken.add(name)
        return names

    def _tidy(self, grid: Grid, header: Row, names: dict[str, str], skipped: Counter[str]) -> Grid:
        if len(names) > 1:  # In a table of one column, an empty line is a blank.
            first = grid.cells.to_series(int(next(iter(names))))
            comments = (grid.fields == 1) & first.str.starts_with("#").fill_null(False)
            empty, repeated = ~grid.is_filled(), _equal_to(grid, header)
            blanks = empty & (grid.fields > 1)  # A line without a separator is no row at all.
            if self.keep_empty_rows:
                empty &= ~blanks
            verb = "Kept" if self.keep_empty_rows else "Skipped"
            skipped[verb + " {} in which every cell is empty."] += int(blanks.sum())
            skipped["Skipped {} of comments."] += int(comments.sum())
            skipped["Skipped {} repeating the header."] += int(repeated.sum())
            if (unwanted := empty | comments | repeated).any():
                grid = grid.rows(~unwanted)
        width = int(next(reversed(names))) + 1
        skipped["Found {} shorter than the header; the missing cells are blanks."] += int(
            (grid.fields < width).sum()
        )
        for extra in grid.cells.drop(names):
            if extra.null_count() < len(extra):
                row = extra.is_not_null().arg_true()[0]
                raise InputError(
                    f"{self.name}, {self.unit} {grid.lines[row]}: has more cells than the header has names: "
                    f"cell {int(extra.name) + 1} is {extra[row][:60]!r}. Quote cells that contain the "
                    f"separator, or pass {' or '.join(map(self.options.spell, ['separator', 'header_row']))}."
                )
        cells = grid.cells.select(list(names))
        cells.columns = list(names.values())
        return Grid(cells, grid.lines, grid.fields)

    def _without_footer(self, grid: Grid) -> Grid:
        filled = grid.is_filled().arg_true()
        end = len(filled)
        while end > max(1, len(filled) - _FOOT_ROWS) and (what := _footer_kind(grid, filled[end - 1])):
            end -= 1
            self.notices.append(f"{self.unit.capitalize()} {grid.lines[filled[end]]} is skipped: {what}.")
        return grid.rows(slice(filled[end - 1] + 1 if end else 0))


def tidy_name(text: str) -> str:
    """One way of writing accents, and single plain spaces, even where a header cell wraps."""
    return literal_name(" ".join(unicodedata.normalize("NFC", text).split()))


def literal_name(name: str) -> str:
    """polars takes * and ^...$ for patterns wherever they name a column."""
    return name + "_" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def loose_name(text: str) -> str:
    """What is left of a name when case and spacing do not count."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", text).casefold())


def _rows_above_any_footer(grid: Grid) -> int:
    """How many rows are data, whatever follows. The rest may turn out to be totals, notes or empty."""
    last_filled = grid.is_filled().arg_true().tail(_FOOT_ROWS + 1)
    return max(last_filled[0] if len(last_filled) else 0, len(grid) - _MAX_ROWS_HELD)


def _equal_to(grid: Grid, header: Row) -> pl.Series:
    same = pl.repeat(bool(header), len(grid), eager=True)
    for column, cell in zip(grid.cells, header, strict=False):
        if cell is not None and same.any():
            same &= column.eq_missing(cell)
    return same


def _is_figure(cell: str | None) -> bool:
    return cell is not None and len(cell) < _MAX_FIGURE_LENGTH and _FIGURE.fullmatch(cell) is not None


def _is_blank(cell: str | None) -> bool:
    return cell is None or cell.lower() in BLANK_WORDS


def _names_found(row: Row, expected: Collection[str]) -> int:
    return len({loose_name(cell) for cell in row if cell} & set(map(loose_name, expected)))


def _find_header(rows: list[Row], lines: list[int], expected: Collection[str]) -> int:
    """The row that has the expected names; else words over figures; else the first that is mostly filled."""
    for at, row in enumerate(rows if expected else ()):
        if _names_found(row, expected) > len(expected) / 2:
            return at
    filled = [len(row) - row.count(None) for row in rows]
    # One overlong row must not make the header look like a title.
    width = max((n for n, count in Counter(filled).items() if n > 1 and count > 1), default=max(filled))
    is_comment = [(row[0] or "").startswith(("# ", "```")) for row in rows]
    for at, row in enumerate(rows[:-1]):
        is_whole = len({cell for cell in row if not _is_blank(cell)}) >= width and not is_comment[at]
        if is_whole and not any(map(_is_figure, row)) and any(_columns_of_figures(rows[at + 1 :])):
            return at  # Words over figures. What came before was partial, a comment or set apart.
        if is_whole and lines[at + 1] == lines[at] + 1:
            break
    for at, row in enumerate(rows):
        heads_an_index = width == 2 and row[0] is None
        if filled[at] >= width or (not is_comment[at] and (filled[at] * 2 > width or heads_an_index)):
            return at
    return 0


def _columns_of_figures(rows: list[Row]) -> Iterator[bool]:
    columns = ([cell for cell in column if not _is_blank(cell)] for column in zip(*rows, strict=True))
    return (sum(map(_is_figure, cells)) > _MIN_SHARE_OF_FIGURES * len(cells) for cells in columns)


def _is_data(row: Row, below: list[Row], expected: Collection[str]) -> bool:
    """Has the row figures wherever those below have, and not as names do: 0, 1, 2, or years, or a scale?"""
    if not any(map(_is_figure, row)) or _names_found(row, expected):
        return False
    cells = [cell for cell, figures in zip(row, _columns_of_figures(below or [row]), strict=True) if figures]
    if not cells or not all(_is_figure(cell) or _is_blank(cell) for cell in cells):
        return False
    try:
        numbers = [float(cell) for cell in cells if cell]
    except ValueError:
        return True
    counts_up = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
    rises = len(numbers) >= _MIN_MARKS_ON_PER_SCALE and all(a < b for a, b in pairwise(numbers))
    return not (rises or (counts_up and (numbers[0] == 0 or numbers[0] in _YEARS)))


def _is_units(row: Row, below: list[Row]) -> bool:
    """Short words over the figures, and nothing over the text."""
    if any(map(_is_figure, row)):
        return False
    words = [
        (figures and len(cell) <= _MAX_UNIT_LENGTH) or cell[0] + cell[-1] in ("()", "[]")
        for cell, figures in zip(row, _columns_of_figures(below), strict=True)
        if cell and not _is_blank(cell) and not cell.startswith("#")
    ]
    return bool(words) and all(words) and sum(map(bool, below[0])) > 1


def _footer_kind(grid: Grid, at: int) -> str | None:
    row = grid.cells.row(at)
    position, label = next((position, cell) for position, cell in enumerate(row) if cell)
    others = [cell for cell in row[position + 1 :] if cell]
    column = grid.cells.to_series(position)
    if _TOTAL.fullmatch(label) and others and all(_is_figure(cell) or _is_blank(cell) for cell in others):
        return "it holds totals" if (column == label).sum() == 1 else None
    alone = not others and (len(row) > 2 or grid.fields[at] < len(row) or label == "```")
    if alone and position == 0 and _NOTE.match(label):
        return "it is a note" if column.str.starts_with(label[0]).sum() <= max(1, len(grid) // 2) else None
    return None

"""Find the table in a grid: its header and its rows, among titles, units, totals and notes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from hornbeam.display import counted, first_few
from hornbeam.errors import InputError
from hornbeam.table.names import tidy_name
from hornbeam.table.patterns import is_figure
from hornbeam.tablefile.body import Body, Row, n_filled
from hornbeam.tablefile.grids import Grid, join_grids
from hornbeam.tablefile.headers import (
    count_metadata,
    find_header,
    find_later_header,
    spaced_names,
    stacked_names,
)
from hornbeam.tablefile.options import ReadOptions, ReadRequest
from hornbeam.tablefile.totals import Totals

_HEAD_ROWS, _HEAD_CELLS, _MIN_HEAD_ROWS = 400, 50_000, 30
_FOOT_ROWS = 200
_MAX_ROWS_HELD = 1 << 20  # A spreadsheet may export all its empty rows, down to the last.
_RULE = re.compile(r":?[-=+*_]{3,}:?")
_COMMENT = r"#(?:\S*\s|#|$)"  # A case number such as #102 is no comment.
_SECTION_TITLE = r"^\D{5,}$"


@dataclass
class TableExtractor:
    """Turns a file's grids into grids of data rows under their column names."""

    name: str
    notices: list[str]
    options: ReadOptions
    request: ReadRequest
    row_noun: str
    names: dict[str, str] = field(default_factory=dict)  # each kept column's name, by its name in the grid

    def data_rows(self, grids: Iterator[Grid]) -> Iterator[Grid]:
        """Yield at least one grid, which may have no rows."""
        held = self._collect_head(grids)
        header, titles, held, body = self._split_header(held)
        self.names = self._column_names(titles, held)
        skipped, totals, is_whole = Counter[str](), Totals(len(self.names)), True
        grids = self._first_table(chain([held], grids), header, body)
        held = next(grids)
        for grid in grids:
            if settled := _rows_above_any_footer(held):
                rows, is_whole = self._tidy(held.rows(slice(settled)), header, body, skipped), False
                yield totals.without_totals(rows, is_last=False)
            held = join_grids([held.rows(slice(settled, None)), grid])
        rows = self._tidy(self._without_footer(held, body), header, body, skipped)
        last = totals.without_totals(rows, is_last=True)
        if not (is_filled := last.is_filled()).all():
            last = last.rows(slice(sum(is_filled.arg_true().tail(1) + 1)))
        # An unnamed column may have held nothing but notes and totals.
        if is_whole and any(titles) and None in titles:
            unnamed = (name for position, name in self.names.items() if not titles[int(position)])
            empty = [name for name in unnamed if not last.cells[name].count()]
            last = Grid(last.cells.drop(empty), last.lines, last.fields)
        self.notices += [what.format(counted(count, "row")) for what, count in skipped.items() if count]
        if totals.lines:
            self.notices.append(f"{self._places(totals.lines)} skipped as totals of other rows.")
        if totals.doubtful:
            places = self._places(totals.doubtful)
            self.notices.append(f"{places} kept as data, because the rows above do not add up to that.")
        yield last

    def _collect_head(self, grids: Iterator[Grid]) -> Grid:
        """Join the first grids, until they hold enough rows to find the header in."""
        head: list[Grid] = []
        for grid in grids:
            if grid.cells.width and (head or grid.is_filled().any()):
                head.append(grid)
            if sum(map(len, head)) > _HEAD_ROWS + (self.options.header_row or 0):
                break
        if not head:
            raise InputError(f"{self.name}: is empty.")
        return join_grids(head)

    def _split_header(self, grid: Grid) -> tuple[Row, Row, Grid, Body]:
        """The header's cells (none for a file without one), the titles, the rows below and their look."""
        header_row, spell, request = self.options.header_row, self.options.spell, self.request
        n_rows = min(_HEAD_ROWS, max(_MIN_HEAD_ROWS, _HEAD_CELLS // grid.cells.width))
        head = grid.rows(grid.is_filled() & (grid.lines >= (header_row or 0))).rows(slice(n_rows))
        rows, lines, fields = head.cells.rows(), head.lines.to_list(), head.fields.to_list()
        if header_row and lines[:1] != [header_row]:
            raise InputError(f"{self.name}: {self.row_noun} {header_row} is empty, so it is no header.")
        body = Body.of(rows, fields)
        if header_row == 0:
            return (), (), grid, body
        for at, names in spaced_names(rows, fields, body):
            rows[at], fields[at] = names, body.extent
        at, is_header = (0, True) if header_row else find_header(rows, lines, body, request.expected)
        is_header = is_header or request.all_text or bool(set(rows[at]) & set(request.expected))
        header, below = rows[at][: fields[at]], rows[at + 1 :]
        is_ruled = bool(below) and all(_RULE.fullmatch(cell) for cell in below[0] if cell)  # as in Markdown
        count = count_metadata(rows[at], below, body) if is_header and not is_ruled else 0
        top = at
        while is_header and top and lines[top - 1] == lines[top] - 1 and n_filled(rows[top - 1]) > 1:
            top -= 1
        next_row = below[0][: len(header)] if count else None
        titles, n_above = stacked_names(header, rows[top:at][::-1], next_row, body)
        if at > n_above:
            self.notices.append(
                f"The table starts at {self.row_noun} {lines[at - n_above]}; what is above is skipped. "
                f"{spell('header_row')} chooses another."
            )
        if not is_header:
            self.notices.append(
                f"There seems to be no header, so the columns are called column_1, column_2 and so on. "
                f"If {self.row_noun} {lines[at]} is the header, pass {spell('header_row', lines[at])}."
            )
            return (), (), grid.rows(grid.lines >= lines[at]), body
        if not header_row and not request.all_text and all(map(is_figure, rows[at])):
            self.notices.append(
                f"{self._places([lines[at]])} taken as the header, though it holds only numbers. "
                f"If it is data, pass {spell('header_row', 0)}."
            )
        if n_above:
            self.notices.append(f"{self._places(lines[at - n_above : at + 1])} joined to name the columns.")
        if count:
            self.notices.append(f"{self._places(lines[at + 1 : at + count + 1])} skipped as units or labels.")
        return header, titles, grid.rows(grid.lines > lines[at + count + is_ruled]), body

    def _first_table(self, grids: Iterator[Grid], header: Row, body: Body) -> Iterator[Grid]:
        """The grids, up to the header of a second table. Only `header_row` says which table is meant."""
        for grid in grids:
            if (found := find_later_header(grid, header, body)) is None:
                yield grid
                continue
            (end, line), spell = found, self.options.spell
            if not self.options.header_row:
                raise InputError(
                    f"{self.name}, {self.row_noun} {line}: seems to be the header of a second table. "
                    f"Choose a table by its header, as with {spell('header_row', line)}, or remove the gap "
                    f"above that {self.row_noun} if it is data."
                )
            self.notices.append(f"A second table, whose header is {self.row_noun} {line}, is skipped.")
            yield grid.rows(slice(end))
            return

    def _column_names(self, header: Row, body: Grid) -> dict[str, str]:
        """Name each column of the grid that has a header cell or any content. The names are distinct."""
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

    def _tidy(self, grid: Grid, header: Row, body: Body, skipped: Counter[str]) -> Grid:
        """Name the columns, and drop comments, empty rows and repeated headers. `skipped` counts those."""
        names = self.names
        if len(names) > 1:  # In a table of one column, an empty line is a blank.
            first = grid.cells.to_series(int(next(iter(names))))
            comments = (grid.fields == 1) & first.str.contains(f"^{_COMMENT}").fill_null(False)
            empty, repeated = ~grid.is_filled(), _equal_to(grid, header)
            n_named = max((j + 1 for j, cell in enumerate(header) if cell), default=grid.cells.width)
            if n_named < len(header) and n_named > 1:  # A label beside the table is no row of it.
                comments |= ~empty & ~grid.is_filled(slice(n_named))
            if body.start in body.types and (is_lone := ~grid.is_filled(slice(body.start + 1, None))).any():
                comments |= is_lone & first.str.contains(_SECTION_TITLE).fill_null(False)
            blanks = empty & (grid.fields > 1)  # A line without a separator is no row at all.
            if self.request.keep_empty_rows:
                empty &= ~blanks
            verb = "Kept" if self.request.keep_empty_rows else "Skipped"
            skipped[verb + " {} in which every cell is empty."] += int(blanks.sum())
            skipped["Skipped {} of comments or stray labels."] += int(comments.sum())
            skipped["Skipped {} repeating the header."] += int(repeated.sum())
            if (unwanted := empty | comments | repeated).any():
                grid = grid.rows(~unwanted)
        width = int(next(reversed(names))) + 1
        skipped["Found {} shorter than the header; the missing cells are blanks."] += int(
            (grid.fields < width).sum()
        )
        for extra in grid.cells.drop(names):
            # A stray separator would have pushed a last column of figures out, so words there are remarks.
            if (
                width - 1 in body.types
                and 2 * extra.count() < len(grid)
                and not extra.str.contains("[0-9]").any()
            ):
                skipped["Skipped a remark beyond the last column in {}."] += extra.count()
            elif extra.count():
                row = extra.is_not_null().arg_true()[0]
                raise InputError(
                    f"{self.name}, {self.row_noun} {grid.lines[row]}: has more cells than the header has "
                    f"names: cell {int(extra.name) + 1} is {extra[row][:60]!r}. Quote cells that contain the "
                    f"separator, or pass {' or '.join(map(self.options.spell, ['separator', 'header_row']))}."
                )
        cells = grid.cells.select(list(names))
        cells.columns = list(names.values())
        return Grid(cells, grid.lines, grid.fields)

    def _without_footer(self, grid: Grid, body: Body) -> Grid:
        """Drop the notes and the empty rows below the body."""
        filled = grid.is_filled().arg_true()
        end, top = len(filled), max(1, len(filled) - _FOOT_ROWS)
        while end > top and not body.holds(grid.cells.row(filled[end - 1])):
            end -= 1
        labels = grid.cells.to_series(body.start).gather(filled[:end].tail(_FOOT_ROWS)).drop_nulls().to_list()
        last_with_figures = end
        for at in filled[end:]:
            is_apart = grid.lines[at] > grid.lines[filled[end - 1]] + 1 or grid.fields[at] < body.width
            if not body.continues(row := grid.cells.row(at), labels, is_apart=is_apart):
                if body.label(row) is None and not is_apart:  # Notes are scattered over the columns.
                    end = last_with_figures
                break
            end += 1
            last_with_figures = end if body.matches(row) else last_with_figures
        if end < len(filled):
            self.notices.append(
                f"{self._places(grid.lines.gather(filled[end:]).to_list())} skipped as notes."
            )
        return grid.rows(slice(filled[end - 1] + 1 if end else 0))

    def _places(self, lines: list[int]) -> str:
        """The start of a notice: `Line 2 is`, or `Lines 2, 3 are`."""
        noun = self.row_noun.capitalize()
        return f"{noun}s {first_few(lines)} are" if len(lines) > 1 else f"{noun} {lines[0]} is"


def _rows_above_any_footer(grid: Grid) -> int:
    """How many rows are data, whatever follows. The rest may turn out to be totals, notes or empty."""
    last_filled = grid.is_filled().arg_true().tail(_FOOT_ROWS + 1)
    return max(last_filled[0] if len(last_filled) else 0, len(grid) - _MAX_ROWS_HELD)


def _equal_to(grid: Grid, header: Row) -> pl.Series:
    """Which rows repeat the header."""
    same = pl.repeat(bool(header), len(grid), eager=True)
    for column, cell in zip(grid.cells, header, strict=False):
        if cell is not None and same.any():
            same &= column.eq_missing(cell)
    return same

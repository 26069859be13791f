"""Rows of totals, which are known by adding up."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from hornbeam.table.parsers import read_numbers
from hornbeam.tablefile.grids import Grid
from hornbeam.tablefile.headers import is_figure

_WORD = (
    "(sub-?)?total(s|e|es|en)?|totaal|sum|suma|summe|(ins)?gesamt(ergebnis)?|zwischensumme"
    "|итого|всего|合计|合計|小计"
)
_MENTION, _LABEL = rf"(?i)\b({_WORD})\b", re.compile(rf"(?i)(grand )?({_WORD})\s*:?")
_LABEL_COLUMNS = 3
_MAX_BYTES_WAITING = 1 << 23
_ROUNDING = 1e-3  # of a total, where its parts were rounded
_MANY, _LOOSE = 20, 0.05  # No single row comes near the sum of so many, even if some are suppressed.
_MIN_UNLABELLED = 6  # numbers that a row with no known label must add up
_MAX_LEVELS = 50  # that mention a total and are none, after which the column is taken for free text
# Rows and cells of plain numbers, of which 1.234 might be a thousand and more.
_ROWS_READ_TWO_WAYS, _CELLS_READ_TWO_WAYS = 5000, 250_000
_MAX_STARTS = 200  # totals back, that a larger one can reach

# Indices of `Sums`. Each number is read with a decimal point and with a comma.
_VALUE, _COUNT = range(2)
Sums = np.ndarray  # (value or count of those that are not 0, reading, columns)


class _Label(NamedTuple):
    text: str  # empty for a last row that mentions no total
    position: int
    is_among_figures: bool = False  # There it cannot be a value, whatever the row's own figures are.

    @property
    def is_plain(self) -> bool:
        return _LABEL.fullmatch(self.text) is not None


class Totals:
    """Finds the rows that add up those above: all of them, or those since an earlier total."""

    def __init__(self, width: int, *, needs_label: bool) -> None:
        self._needs_label = needs_label
        self.lines: list[int] = []
        self.doubtful: list[int] = []  # the lines that are labelled as totals, but are none
        self._sums = np.zeros((2, 2, width))
        self._starts = [self._sums]  # at the top, and at each total
        self._waiting: list[pl.DataFrame] = []  # rows not yet in the sums, since most files never need them
        self._levels = set[str]()

    def without_totals(self, grid: Grid, *, is_last: bool) -> Grid:
        labels = _labels(grid.cells)
        if is_last and len(grid) > 3 and not (self._needs_label or is_figure(grid.cells[-1, 0])):
            labels = ({len(grid) - 1: _Label("", 0)} if self._may_close(grid) else {}) | labels
        keep, start = np.ones(len(grid), np.bool_), 0
        is_whole_table = is_last and not self._waiting and not self._sums.any()
        for row, label in sorted(labels.items()):
            is_futile = label.text in self._levels or (len(self._levels) > _MAX_LEVELS and not label.is_plain)
            if is_futile or not any(map(is_figure, grid.cells.row(row))):
                continue
            self._waiting.append(grid.cells[start:row])
            self._add_waiting()
            parts = [self._sums - each for each in self._starts]
            if row == 0 and is_whole_table and len(grid) > 2:  # Statistics offices put it first.
                parts = [_sums(grid.cells[1:])]
            own = _sums(grid.cells[row])
            keep[row] = not (label.is_among_figures or any(_adds_up(own, each, label) for each in parts))
            start = row + (not keep[row])
            if keep[row]:
                self._levels.add(label.text)
                self.doubtful += [grid.lines[row]] * label.is_plain
            else:
                self.lines.append(grid.lines[row])
                self._starts[1:] = [*self._starts[1:][-_MAX_STARTS:], self._sums]
        self._waiting.append(grid.cells[start:])
        if not is_last and sum(each.estimated_size() for each in self._waiting) > _MAX_BYTES_WAITING:
            self._add_waiting()
        return grid if keep.all() else grid.rows(pl.Series(keep))

    def _may_close(self, grid: Grid) -> bool:
        """A quick test of a last row with no known label: a sum of many is longer than its usual part."""
        above = grid.cells.row(len(grid) - 2), grid.cells.row(len(grid) - 3)
        cells = [
            (cell, others)
            for cell, *others in zip(grid.cells.row(-1), *above, strict=True)
            if is_figure(cell)
        ]
        return all(len(cell) >= min(len(other or "") for other in others) for cell, others in cells) and any(
            len(cell) > max(len(other or "") for other in others) for cell, others in cells
        )

    def _add_waiting(self) -> None:
        if self._waiting:
            self._sums, self._waiting = self._sums + _sums(pl.concat(self._waiting)), []


def _labels(cells: pl.DataFrame) -> dict[int, _Label]:
    """The rows that mention a total."""
    labels = {}
    for position, column in enumerate(cells[:, :_LABEL_COLUMNS]):
        if (mentions := column.str.contains(_MENTION)).any():
            others = column.filter(~mentions).head(_MANY)
            is_among_figures = position == 0 and len(others) > 2 and all(map(is_figure, others))
            for row in mentions.arg_true():
                labels[row] = _Label(column[row], position, is_among_figures)
    return labels


def _adds_up(own: Sums, parts: Sums, label: _Label) -> bool:
    """The less a label says, the more numbers must bear it out."""
    (values, counts), claimed = parts, own[_COUNT] > 0
    claimed[:, : label.position] = False
    tolerance = np.select([(counts >= _MANY) & bool(label.text), counts > 2], [_LOOSE, _ROUNDING], 1e-9)
    matches = claimed & (np.abs(values - own[_VALUE]) <= tolerance * np.abs(values))
    n_claimed, n_matched = claimed.any(axis=0).sum(), matches.any(axis=0).sum()
    n_added = (counts * matches).max(axis=0).sum()
    if label.is_plain:  # Its other columns may hold averages.
        return bool(n_matched == n_claimed > 0 or n_added >= max(2, min(n_claimed, _MIN_UNLABELLED)))
    if label.text:
        return bool(n_added >= 2 * n_matched and (n_matched == n_claimed > 0 or n_matched > 1))
    return bool(n_matched == n_claimed and n_added >= max(_MIN_UNLABELLED, 3 * n_matched))


def _sums(cells: pl.DataFrame) -> Sums:
    sums = np.zeros((2, 2, cells.width))
    plain = cells.cast(pl.Float64, strict=False)
    is_large = cells.height > _ROWS_READ_TWO_WAYS or cells.height * cells.width > _CELLS_READ_TWO_WAYS
    for position, (column, numbers) in enumerate(zip(cells, plain, strict=True)):
        if is_large and numbers.null_count() == column.null_count():
            readings = numbers.to_numpy()[:, None]
        elif any(map(is_figure, column.drop_nulls().head(5))):
            readings = read_numbers(column).select(".", ",").to_numpy()
        else:
            continue
        readings = np.where(np.isfinite(readings), readings, 0)
        sums[:, :, position] = readings.sum(axis=0), np.count_nonzero(readings, axis=0)
    return sums

"""Rows of totals, which are known by adding up."""

import re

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
_MAX_STARTS = 200  # totals back, that a larger one can reach

# Indices of `Sums`. Each number is read with a decimal point and with a comma.
_VALUE, _COUNT = range(2)
Sums = np.ndarray  # (value or count of those that are not 0, reading, columns)


class Totals:
    """Finds the rows that add up those above: all of them, or those since an earlier total."""

    def __init__(self, width: int) -> None:
        self.lines: list[int] = []
        self.doubtful: list[int] = []  # the lines that are labelled as totals, but are none
        self._sums = np.zeros((2, 2, width))
        self._starts = [self._sums]  # at the top, and at each total
        self._waiting: list[pl.DataFrame] = []  # rows not yet in the sums, since most files never need them
        self._levels = set[str]()

    def without_totals(self, grid: Grid, *, is_last: bool) -> Grid:
        labels = {len(grid) - 1: ""} if is_last and len(grid) > 3 and not is_figure(grid.cells[-1, 0]) else {}
        misplaced = set[int]()
        for column in grid.cells[:, :_LABEL_COLUMNS]:
            rows = column.str.contains(_MENTION).arg_true()
            labels |= zip(rows, column.gather(rows), strict=True)
            # Among figures the word cannot be a value, whatever the row's own figures are.
            others = column.clone().scatter(rows, None).drop_nulls().head(_MANY) if len(rows) else ()
            misplaced.update(rows if len(others) > 2 and all(map(is_figure, others)) else ())
        keep, start = np.ones(len(grid), np.bool_), 0
        for row, label in sorted(labels.items()):
            if (
                label not in self._levels
                and any(map(is_figure, grid.cells.row(row)))
                and (label or self._may_close(grid))
            ):
                self._waiting.append(grid.cells[start:row])
                keep[row] = not (self._adds_up(grid.cells[row], label) or row in misplaced)
                start = row + (not keep[row])
                if not keep[row]:
                    self.lines.append(grid.lines[row])
                elif label:
                    self._levels.add(label)
                    self.doubtful += [grid.lines[row]] * bool(_LABEL.fullmatch(label))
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

    def _adds_up(self, row: pl.DataFrame, label: str) -> bool:
        self._add_waiting()
        own = _sums(row)
        claimed = own[_COUNT] > 0
        for start in reversed(self._starts):
            values, counts = self._sums - start
            matches = claimed & (
                np.abs(values - own[_VALUE])
                <= np.select([(counts >= _MANY) & bool(label), counts > 2], [_LOOSE, _ROUNDING], 1e-9)
                * np.abs(values)
            )
            is_whole = bool(matches.any() and np.array_equal(matches.any(axis=0), claimed.any(axis=0)))
            if _LABEL.fullmatch(label):  # Its other columns may hold averages.
                is_total = is_whole or (matches & (counts > 1)).any()
            elif label:
                is_total = is_whole or (matches & (counts > 1)).any(axis=0).sum() > 1
            else:
                is_total = is_whole and (matches & (counts > 2)).any()
            if is_total:
                self._starts[1:] = [*self._starts[1:][-_MAX_STARTS:], self._sums]
                return True
        return False

    def _add_waiting(self) -> None:
        if self._waiting:
            self._sums, self._waiting = self._sums + _sums(pl.concat(self._waiting)), []


def _sums(cells: pl.DataFrame) -> Sums:
    sums = np.zeros((2, 2, cells.width))
    for position, column in enumerate(cells):
        if any(map(is_figure, column.drop_nulls().head(5))):
            readings = np.nan_to_num(read_numbers(column).select(".", ",").to_numpy(), posinf=0, neginf=0)
            sums[:, :, position] = readings.sum(axis=0), np.count_nonzero(readings, axis=0)
    return sums

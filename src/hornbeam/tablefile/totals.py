"""Find rows of totals, by checking that they add up other rows."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from hornbeam.table.parsers import read_numbers
from hornbeam.table.patterns import cell_type, is_figure
from hornbeam.tablefile.grids import Grid

_WORD = (
    "(sub-?)?total(s|e|es|en)?|totaal|sum|suma|summe|(ins)?gesamt(ergebnis)?|zwischensumme"
    "|итого|всего|合计|合計|小计"
)
_MENTION, _LABEL = rf"(?i)\b({_WORD})\b", re.compile(rf"(?i)(grand )?({_WORD})\s*:?")
_MEAN = r"(?i)^(average|avg|mean|mittel(wert)?|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde|平均)\W*$"
_LABEL_COLUMNS = 3
_MAX_BYTES_WAITING = 1 << 23
_ROUNDING_TOLERANCE = 1e-3  # A total of rounded parts may be off by this share.
# No one row comes near the sum of this many rows, even if some are suppressed, so the tolerance is loose.
_MANY_ROWS, _LOOSE_TOLERANCE = 20, 0.05
_MIN_UNLABELLED = 6  # A row with no known label must add up at least this many numbers.
_MAX_FALSE_LABELS = 50  # After this many labels that only mention a total, the column is free text.
# In a larger table, a plain 1.234 is not also tried as 1234.
_ROWS_READ_TWO_WAYS, _CELLS_READ_TWO_WAYS = 5000, 250_000
_MAX_STARTS = 200  # A total may add up the rows since any of this many earlier totals.

# `Sums` has the shape (2, 2, columns). Its first index is `_VALUE` for the sum, or `_COUNT` for the count of
# numbers other than 0. Its second index is the decimal mark: a point or a comma.
_VALUE, _COUNT = range(2)
Sums = np.ndarray


class _Label(NamedTuple):
    """The cell that suggests that its row is a total."""

    text: str  # empty for a last row that mentions no total
    position: int  # its column
    is_among_figures: bool = False  # In a column of figures, a word cannot be data.

    @property
    def is_plain(self) -> bool:
        """Whether the label says "total" and nothing else."""
        return _LABEL.fullmatch(self.text) is not None


class Totals:
    """Finds the rows that add up those above: all of them, or those since an earlier total."""

    def __init__(self, width: int) -> None:
        self.lines: list[int] = []  # the lines that are totals
        self.doubtful: list[int] = []  # the lines that are labelled as totals, but are none
        self._sums = np.zeros((2, 2, width))
        self._starts = [self._sums]  # the running sums at the top, and at each total
        self._waiting: list[pl.DataFrame] = []  # rows not yet in the sums, since most files never need them
        self._false_labels = set[str]()  # texts that mention a total, on rows that are none

    def without_totals(self, grid: Grid, *, is_last: bool) -> Grid:
        """The next grid of a table, without its rows of totals."""
        labels = _labels(grid.cells)
        if is_last and len(grid) > 3 and not is_figure(grid.cells[-1, 0]) and self._may_end_with_total(grid):
            labels.setdefault(len(grid) - 1, _Label("", 0))
        keep, start = np.ones(len(grid), np.bool_), 0
        is_whole_table = is_last and not self._waiting and not self._sums.any()
        for row, label in sorted(labels.items()):
            is_free_text = len(self._false_labels) > _MAX_FALSE_LABELS and not label.is_plain
            if (
                label.text in self._false_labels
                or is_free_text
                or not any(map(is_figure, grid.cells.row(row)))
            ):
                continue
            self._waiting.append(grid.cells[start:row])
            self._add_waiting()
            parts = [self._sums - each for each in self._starts]
            if row == 0 and is_whole_table and len(grid) > 2:  # Statistics offices put the total first.
                parts = [_sums(grid.cells[1:])]
            own = _sums(grid.cells[row])
            keep[row] = not (label.is_among_figures or any(_adds_up(own, each, label) for each in parts))
            if keep[row]:
                start = row
                self._false_labels.add(label.text)
                if label.is_plain:
                    self.doubtful.append(grid.lines[row])
            else:
                start = row + 1
                self.lines.append(grid.lines[row])
                self._starts[1:] = [*self._starts[1:][-_MAX_STARTS:], self._sums]
        self._waiting.append(grid.cells[start:])
        if not is_last and sum(each.estimated_size() for each in self._waiting) > _MAX_BYTES_WAITING:
            self._add_waiting()
        grid = grid if keep.all() else grid.rows(pl.Series(keep))
        if is_last and len(grid) > 2 and (_ends_with_mean(grid.cells) or _ends_with_empty_total(grid.cells)):
            self.lines.append(grid.lines[-1])
            return grid.rows(slice(-1))
        return grid

    def _may_end_with_total(self, grid: Grid) -> bool:
        """A quick test of an unlabelled last row: a sum of many numbers has more digits than they do."""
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


def _ends_with_mean(cells: pl.DataFrame) -> bool:
    """Whether the last row, and no other, is labelled as a mean, and its numbers are the means."""
    labels = cells.to_series(0)
    if not labels.tail(1).str.contains(_MEAN).any() or labels.str.contains(_MEAN).sum() > 1:
        return False
    own, counts = _sums(cells[-1])[_VALUE], np.maximum(cells[:-1].count().row(0), 1)
    means = _sums(cells[:-1])[_VALUE] / counts
    return bool((np.isclose(own, means, rtol=_LOOSE_TOLERANCE).all(axis=1) & own.any(axis=1)).any())


def _ends_with_empty_total(cells: pl.DataFrame) -> bool:
    """Whether the last row is a total of figures that cannot be added, and so holds only dashes."""
    label, *rest = cells.row(-1)
    is_dashes = any(rest) and not any(map(cell_type, rest)) and any(map(is_figure, cells.row(-2)))
    return is_dashes and re.search(rf"{_MENTION}\W*$", label or "") is not None


def _labels(cells: pl.DataFrame) -> dict[int, _Label]:
    """The label of each row that mentions a total, by row."""
    labels = {}
    for position, column in enumerate(cells[:, :_LABEL_COLUMNS]):
        if (mentions := column.str.contains(_MENTION)).any():
            others = column.filter(~mentions).head(_MANY_ROWS)
            is_among_figures = position == 0 and len(others) > 2 and all(map(is_figure, others))
            for row in mentions.arg_true():
                labels[row] = _Label(column[row], position, is_among_figures)
    return labels


def _adds_up(own: Sums, parts: Sums, label: _Label) -> bool:
    """Whether a row is the total of some parts. The less its label says, the more numbers must agree."""
    (values, counts), claimed = parts, own[_COUNT] > 0
    claimed[:, : label.position] = False
    tolerance = np.where(counts > 2, _ROUNDING_TOLERANCE, 1e-9)
    if label.text:
        tolerance[counts >= _MANY_ROWS] = _LOOSE_TOLERANCE
    matches = claimed & (np.abs(values - own[_VALUE]) <= tolerance * np.abs(values))
    n_claimed, n_matched = claimed.any(axis=0).sum(), matches.any(axis=0).sum()
    n_added = (counts * matches).max(axis=0).sum()
    if label.is_plain:  # The row's other columns may hold averages.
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

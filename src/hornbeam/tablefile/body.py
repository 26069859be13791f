"""A table's body: the rows that have the prevailing width and types.

A *figure* is a cell that looks like a number, a date or a time. Any other cell but a blank is a *word*.
"""

import re
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from hornbeam.table.patterns import cell_type

Row = tuple[str | None, ...]

MAX_COLUMNS_TYPED = 60  # The types of this many columns tell the body's rows from the others.

_OPENS_A_NOTE = re.compile(r"^\W|^\w\)|:|^(?=(.)\1{3})")  # a sign, a footnote's number, a label, a rule


def n_filled(row: Row) -> int:
    return len(row) - row.count(None)


class Body(NamedTuple):
    """What a row of data looks like."""

    start: int  # Its first column. A sheet may have a margin before it.
    extent: int  # It has no cell in this column or beyond.
    width: int  # how many of its cells hold something
    types: dict[int, str]  # the type of each column of figures, by position
    rows: list[Row]  # some such rows

    @classmethod
    def of(cls, rows: list[Row], fields: list[int]) -> "Body":
        """Judge by the later of the full rows, since whatever is above a table may be as wide as it is."""
        filled, cells_by_fields = list(map(n_filled, rows)), Counter[int]()
        most = sorted(filled)[-2:][0]  # One overlong row must not outweigh the others.
        for count, n_fields in zip(filled, fields, strict=True):
            cells_by_fields[n_fields] += min(count, most) ** 2
        n_fields = max(cells_by_fields, key=lambda each: (cells_by_fields[each], each))
        alike = [(row, n) for row, n, each in zip(rows, filled, fields, strict=True) if each == n_fields]
        widths = sorted(n for _, n in alike)
        sums = list(accumulate(min(n, most) ** 2 for n in widths))
        width = widths[bisect_left(sums, sums[-1] / 2)]  # the median, in which wide rows count most
        full = [row for row, n in alike if 2 * n > width]
        later, types = full[len(full) // 2 :][-40:], {}
        for position, cells in enumerate(zip(*(row[:MAX_COLUMNS_TYPED] for row in later), strict=True)):
            counts = Counter(filter(None, map(cell_type, cells)))
            kind = max("number", "moment", key=counts.__getitem__)
            n_odd = counts.total() - counts[kind]
            if n_odd < counts[kind] and n_odd <= 1 + counts[kind] / 5 and 3 * counts[kind] > len(later):
                types[position] = kind
        extent = next(j for j in range(n_fields, 0, -1) if any(row[j - 1] for row in later))
        start = next(j for j in range(extent) if any(row[j] for row in full))
        body = cls(start, extent, width, types, [])
        body.rows.extend(filter(body.holds, full[-60:]))
        return body

    def matches(self, row: Row) -> list[str]:
        """The row's figures that have their columns' types."""
        return [cell for j, kind in self.types.items() if (cell := row[j]) and cell_type(cell) == kind]

    def clashes(self, row: Row) -> list[str]:
        """The row's other cells in columns of figures, but for blanks."""
        cells = ((row[j], kind) for j, kind in self.types.items())
        return [cell for cell, kind in cells if cell and cell_type(cell) not in (kind, None)]

    def label(self, row: Row) -> str | None:
        """The row's cell in the first column, or in the margin."""
        return next(filter(None, row[: self.start + 1]), None)

    def is_wide(self, row: Row) -> bool:
        return 2 * n_filled(row) > self.width

    def holds(self, row: Row) -> bool:
        """Whether a row has the prevailing width and types. Some odd cells do not matter."""
        return self.is_wide(row) and (not self.types or len(self.matches(row)) > len(self.clashes(row)))

    def continues(self, row: Row, labels: list[str], *, is_apart: bool) -> bool:
        """Whether a row below the last typical one is data all the same, with many cells blank or odd.

        `labels` are the first cells of the rows above, and `is_apart` says that a gap or its length sets the
        row off from them.
        """
        label = self.label(row)
        if self.matches(row) and not (is_apart and self.clashes(row)):
            return True
        if label is None:
            has_room = self.width <= 2 or self.is_wide(row)
            return not is_apart and all(has_room and len(cell.split()) < 4 for cell in self.clashes(row))
        if label in labels or (label[0].isalpha() and cell_type(label) is None):
            return True
        if (is_full := self.is_wide(row) and not is_apart) or self.start in self.types:
            return is_full and not label.endswith(":")
        if sign := _OPENS_A_NOTE.search(label):
            return 2 * sum(sign[0] in each for each in labels) > len(labels) and sign[0] != ""
        longest = max((len(each.split()) for each in labels), default=1)
        return not is_apart and len(label.split()) <= longest + 2

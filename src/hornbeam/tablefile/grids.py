"""Rows of text cells as a file holds them, before anything is known of headers or types."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from hornbeam.errors import LimitError
from hornbeam.table.words import PADDING

MAX_COLUMNS = 100_000
BYTES_PER_CELL = 16  # polars spends this on each cell of text, beside the text itself.


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # trimmed text, or null where empty; the columns are named "0", "1" and so on
    lines: pl.Series  # each row's line in the file
    fields: pl.Series  # how many cells each row had, before short rows were padded

    def __len__(self) -> int:
        return len(self.lines)

    def rows(self, chosen: pl.Series | slice) -> "Grid":
        if isinstance(chosen, slice):
            return Grid(self.cells[chosen], self.lines[chosen], self.fields[chosen])
        return Grid(self.cells.filter(chosen), self.lines.filter(chosen), self.fields.filter(chosen))

    def is_filled(self, columns: slice = slice(None)) -> pl.Series:
        """Which rows hold something, in any of the columns."""
        positions = range(self.cells.width)[columns]
        if any(not self.cells.to_series(position).has_nulls() for position in positions):
            return pl.repeat(True, len(self), eager=True)
        return self.cells[:, columns].select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def make_grid(cells: pl.DataFrame, lines: ArrayLike, fields: ArrayLike) -> Grid:
    cells.columns = [str(position) for position in range(cells.width)]
    return Grid(cells, pl.Series(np.asarray(lines, np.int64)), pl.Series(np.asarray(fields, np.int64)))


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(pl.all().str.strip_chars(PADDING).replace("", None))


def join_grids(grids: Sequence[Grid]) -> Grid:
    return Grid(
        pl.concat([grid.cells for grid in grids], how="diagonal"),
        pl.concat([grid.lines for grid in grids]),
        pl.concat([grid.fields for grid in grids]),
    )


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise LimitError(f"{name}: has {width:,} columns, more than the limit of {MAX_COLUMNS:,}.")

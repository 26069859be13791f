"""Histogram accumulation, the hot loop: adding rows' cells into the bins of columns.

A thread's partial histogram gives each narrow column that it is asked for the same number of cells, in turn,
so that the loop reaches four columns' bins from one register. Wide categories follow, each at its own length.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.samplers.trees import Features, integer
from hornbeam.jit import helper, inlined
from hornbeam.jit.simd import LANES, add_at, load, load_pair, prefetch

COLUMN_CELLS = 264  # This is a little over 256, so that columns do not compete for the same cache sets.
CACHE_LINE = 64

_STRIDE = 64  # rows between prefetches
_BY_ROW_MARGIN = 6  # By row pays once reading by column would fetch this many times more memory.
_BLOCK = 1024  # Rows. Their cells are read once for every four columns, and must stay in the cache meanwhile.


class RowCells(NamedTuple):
    """Each row's cell, and the number of int32 in one, as `Histograms` holds them."""

    width: int
    cells: np.ndarray


@helper
def cells_needed(features: Features, column: int) -> int:
    """The number of cells that a column takes in a partial histogram."""
    return COLUMN_CELLS if features.n_bins[column] < COLUMN_CELLS else integer(features.n_bins[column])


@helper(optsize=True)
def accumulate_rows(
    features: Features, source: RowCells, rows: np.ndarray, columns: np.ndarray, partial: np.ndarray
) -> None:
    """Add each row's cell to its bin in each of these columns."""
    width, (n_narrow, n_rows) = source.width, features.codes.shape
    n_passes = np.maximum(len(columns) // 4, 1)
    for begin in range(0, len(rows), _BLOCK):
        block = rows[begin : begin + _BLOCK]
        is_by_row = _reads_by_row(features, block, len(columns))
        table, row_step, column_step, skip = (
            (features.by_row, n_narrow, 1, 0) if is_by_row else (features.codes, 1, n_rows, features.n_before)
        )
        # The next block is fetched a few rows at a time, while this one is added up.
        stride, n_ahead = (_STRIDE, _STRIDE // n_passes + 1) if is_by_row else (_BLOCK, 0)
        done, start, ahead = 0, integer(0), begin + _BLOCK
        last = len(columns) - 1
        # The last two or three columns are padded to four with repeats, whose sums land past the end.
        while done < last and columns[np.minimum(done + 3, last)] < n_narrow:
            a, b = columns[done], columns[done + 1]
            c, d = columns[np.minimum(done + 2, last)], columns[np.minimum(done + 3, last)]
            places = (
                a * column_step + skip,
                b * column_step + skip,
                c * column_step + skip,
                d * column_step + skip,
            )
            for part in range(0, len(block), stride):
                _prefetch_rows(features.by_row, source, rows[ahead : ahead + n_ahead], columns)
                ahead += n_ahead
                _accumulate_four(
                    table, row_step, places, block[part : part + stride], source, partial[start:]
                )
            done, start = done + 4, start + 4 * COLUMN_CELLS * width
        for position in range(done, len(columns)):
            column, own = integer(columns[position]), partial[start:]
            if column < n_narrow:
                _accumulate_one(table, row_step, column * column_step + skip, block, source, own)
            else:
                place = (column - n_narrow) * n_rows + features.n_before
                _accumulate_one(features.wide_codes, 1, place, block, source, own)
            start += cells_needed(features, column) * width


@helper
def _reads_by_row(features: Features, rows: np.ndarray, n_columns: int) -> bool:
    """Whether to read the row-major codes. By column, each scattered row costs a cache line per column."""
    gap = np.minimum((integer(rows[-1]) - integer(rows[0])) // len(rows), CACHE_LINE)
    row_bytes = np.maximum(len(features.codes), CACHE_LINE)
    return len(features.by_row) > 0 and gap * n_columns > _BY_ROW_MARGIN * row_bytes


@inlined
def _prefetch_rows(by_row: np.ndarray, source: RowCells, rows: np.ndarray, columns: np.ndarray) -> None:
    n_narrow = by_row.shape[1]
    for position in range(len(rows)):
        row = integer(rows[position])
        prefetch(by_row, row * n_narrow + columns[0])
        prefetch(by_row, row * n_narrow + np.minimum(integer(columns[-1]), n_narrow - 1))
        prefetch(source.cells, row * source.width)


@helper(noinline=True)
def _accumulate_four(
    table: np.ndarray, row_step: int, places: tuple, rows: np.ndarray, source: RowCells, partial: np.ndarray
) -> None:
    width, cells = source
    if width == 2:
        for position in range(len(rows)):
            row = integer(rows[position])
            add_at(partial, _bins(table, row * row_step, places, integer(2)), load_pair(cells, 2 * row))
    elif width == 4:
        for position in range(len(rows)):
            row = integer(rows[position])
            add_at(partial, _bins(table, row * row_step, places, integer(4)), load(cells, 4 * row, 4))
    else:
        for position in range(len(rows)):
            row = integer(rows[position])
            a, b, c, d = _bins(table, row * row_step, places, width)
            for place in range(0, width, LANES):
                add_at(
                    partial, (a + place, b + place, c + place, d + place), load(cells, width * row + place)
                )


@inlined
def _bins(table: np.ndarray, row_start: int, places: tuple, width: int) -> tuple:
    return (
        width * integer(table.flat[np.uint64(row_start + places[0])]),
        width * (integer(table.flat[np.uint64(row_start + places[1])]) + COLUMN_CELLS),
        width * (integer(table.flat[np.uint64(row_start + places[2])]) + 2 * COLUMN_CELLS),
        width * (integer(table.flat[np.uint64(row_start + places[3])]) + 3 * COLUMN_CELLS),
    )


@helper(noinline=True)
def _accumulate_one(
    table: np.ndarray, row_step: int, place: int, rows: np.ndarray, source: RowCells, partial: np.ndarray
) -> None:
    width, cells = source
    for position in range(len(rows)):
        row = integer(rows[position])
        code = integer(table.flat[np.uint64(row * row_step + place)])
        if width == 2:
            add_at(partial, (2 * code,), load_pair(cells, 2 * row))
        elif width == 4:
            add_at(partial, (4 * code,), load(cells, 4 * row, 4))
        else:
            for lane in range(0, width, LANES):
                add_at(partial, (width * code + lane,), load(cells, width * row + lane))

"""The hot loop: adding rows' cells into the bins of columns.

A thread's *tally* gives each narrow column that it is asked for the same room, in turn, so that the loop
reaches four columns' bins from one register. Wide categories follow, each as long as it needs.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.sampling.lanes import add_2, add_4, add_8, inlined, keep_separate, prefetch
from hornbeam.forest.sampling.trees import Features, integer
from hornbeam.jit import kernel

ROOM = 264  # cells: a few more than a byte can name, so that columns do not compete for the same cache sets
CACHE_LINE = 64

_STRIDE = 64  # rows between prefetches
_BLOCK = 1024  # Rows. Their cells are read once for every four columns, and must stay in the cache meanwhile.


class RowCells(NamedTuple):
    """As in `Histograms`."""

    width: int
    cells: np.ndarray
    by_row: np.ndarray


@inlined
def room_needed(features: Features, column: int) -> int:
    return max(ROOM, integer(features.n_bins[column]))


@kernel(_nrt=False, no_cpython_wrapper=True)
def tally_rows(
    features: Features, source: RowCells, rows: np.ndarray, columns: np.ndarray, tally: np.ndarray
) -> None:
    """Add each row's cell to its bin in each of these columns."""
    width, (n_narrow, n_rows) = source.width, features.codes.shape
    for begin in range(0, len(rows), _BLOCK):
        block = rows[begin : begin + _BLOCK]
        # By column, a row far from its neighbours costs a cache line in every column; by row, one in 64.
        gap = min((integer(block[-1]) - integer(block[0])) // len(block), CACHE_LINE)
        is_by_row = len(source.by_row) > 0 and gap * len(columns) > 6 * max(n_narrow, CACHE_LINE)
        table, row_step, column_step = (
            (source.by_row, n_narrow, 1) if is_by_row else (features.codes, 1, n_rows)
        )
        # The next block is fetched a few rows at a time, while this one is added up.
        stride, n_ahead = (_STRIDE, 4 * _STRIDE // max(len(columns) - 3, 4) + 1) if is_by_row else (_BLOCK, 0)
        done, start, ahead = 0, integer(0), begin + _BLOCK
        while done + 4 <= len(columns) and columns[done + 3] < n_narrow:
            a, b, c, d = columns[done], columns[done + 1], columns[done + 2], columns[done + 3]
            places = a * column_step, b * column_step, c * column_step, d * column_step
            for part in range(0, len(block), stride):
                ahead = _prefetch_rows(source, rows, ahead, n_ahead, columns)
                _tally_four(
                    table, row_step, places, block[part : part + stride], source.cells, width, tally[start:]
                )
            done, start = done + 4, start + 4 * ROOM * width
        for column in columns[done:]:
            if column < n_narrow:
                _tally_one(table, row_step, column * column_step, block, source.cells, width, tally[start:])
            else:
                _tally_one(
                    features.wide_codes,
                    integer(1),
                    (column - n_narrow) * n_rows,
                    block,
                    source.cells,
                    width,
                    tally[start:],
                )
            start += room_needed(features, integer(column)) * width


@inlined
def _prefetch_rows(source: RowCells, rows: np.ndarray, first: int, count: int, columns: np.ndarray) -> int:
    n_narrow = source.by_row.shape[1]
    for position in range(first, min(first + count, len(rows))):
        row = integer(rows[position])
        prefetch(source.by_row, row * n_narrow + columns[0])
        prefetch(source.by_row, row * n_narrow + min(columns[-1], n_narrow - 1))
        prefetch(source.cells, row * source.width)
    return first + count


@kernel(_nrt=False, no_cpython_wrapper=True)
def _tally_four(
    table: np.ndarray,
    row_step: int,
    places: tuple,
    rows: np.ndarray,
    cells: np.ndarray,
    width: int,
    tally: np.ndarray,
) -> None:
    keep_separate()
    if width == 2:
        for position in range(len(rows)):
            row = integer(rows[position])
            add_2(tally, _bins(table, row * row_step, places, integer(2)), cells, 2 * row)
    elif width == 4:
        for position in range(len(rows)):
            row = integer(rows[position])
            add_4(tally, _bins(table, row * row_step, places, integer(4)), cells, 4 * row)
    else:
        for position in range(len(rows)):
            row = integer(rows[position])
            a, b, c, d = _bins(table, row * row_step, places, width)
            for place in range(0, width, 8):
                add_8(tally, (a + place, b + place, c + place, d + place), cells, width * row + place)


@inlined
def _bins(table: np.ndarray, row_start: int, places: tuple, width: int) -> tuple:
    return (
        width * integer(table.flat[np.uint64(row_start + places[0])]),
        width * (integer(table.flat[np.uint64(row_start + places[1])]) + ROOM),
        width * (integer(table.flat[np.uint64(row_start + places[2])]) + 2 * ROOM),
        width * (integer(table.flat[np.uint64(row_start + places[3])]) + 3 * ROOM),
    )


@kernel(_nrt=False, no_cpython_wrapper=True)
def _tally_one(
    table: np.ndarray,
    row_step: int,
    place: int,
    rows: np.ndarray,
    cells: np.ndarray,
    width: int,
    tally: np.ndarray,
) -> None:
    keep_separate()
    for position in range(len(rows)):
        row = integer(rows[position])
        code = integer(table.flat[np.uint64(row * row_step + place)])
        if width == 2:
            add_2(tally, (2 * code,), cells, 2 * row)
        elif width == 4:
            add_4(tally, (4 * code,), cells, 4 * row)
        else:
            for lane in range(0, width, 8):
                add_8(tally, (width * code + lane,), cells, width * row + lane)

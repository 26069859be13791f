"""Histogram accumulation, the hot loop: adding rows' cells into the bins of columns.

A thread's partial histogram gives each narrow column that it is asked for the same number of cells, in turn,
so that the loop reaches many columns' bins from one register. Wide categories follow, each at its own length.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.samplers.trees import WORD, Features, integer
from hornbeam.jit import helper, inlined
from hornbeam.jit.simd import LANES, add_at, lane, load, load_pair, prefetch, reinterpret

COLUMN_CELLS = 264  # This is a little over 256, so that columns do not compete for the same cache sets.
CACHE_LINE = 64

_AHEAD = 16  # rows between a prefetch and its use
_STRIDE = 64  # rows between prefetches
_BY_ROW_MARGIN = 6  # By row pays once reading by column would fetch this many times more memory.
_CACHED_CODES = 1 << 19  # So many stay in a core's own cache.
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
    """Add each row's cell to its bin in each of these columns.

    The last few columns are padded to a whole group, and the sums of the padding land past the end.
    """
    width, (n_narrow, n_rows), last = source.width, features.codes.shape, len(columns) - 1
    n_passes = np.maximum(len(columns) // 4, 1)
    for begin in range(0, len(rows), _BLOCK):
        block = rows[begin : begin + _BLOCK]
        done, start, ahead = integer(0), integer(0), begin + _BLOCK
        while done < last:
            n_words = _count_words(features, width, columns[done:])
            if n_words == 0:
                break
            _accumulate_words(
                features.by_row, integer(columns[done]), n_words, rows[begin:], source, partial[start:]
            )
            done, start = done + n_words * WORD, start + n_words * WORD * COLUMN_CELLS * width
        is_by_row = done > 0 or _reads_by_row(features, block, len(columns))
        table, row_step, column_step, skip = (
            (features.by_row, features.by_row.shape[1], 1, 0)
            if is_by_row
            else (features.codes, 1, n_rows, features.n_before)
        )
        # The next block is fetched a few rows at a time, while this one is added up.
        stride, n_ahead = (_STRIDE, _STRIDE // n_passes + 1) if is_by_row and done == 0 else (_BLOCK, 0)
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
    is_large = len(features.by_row) > 0 and features.codes.size > _CACHED_CODES
    return is_large and gap * n_columns > _BY_ROW_MARGIN * row_bytes


@inlined
def _prefetch_rows(by_row: np.ndarray, source: RowCells, rows: np.ndarray, columns: np.ndarray) -> None:
    step = by_row.shape[1]
    for position in range(len(rows)):
        row = integer(rows[position])
        prefetch(by_row, row * step + columns[0])
        prefetch(by_row, row * step + np.minimum(integer(columns[-1]), step - 1))
        prefetch(source.cells, row * source.width)


@helper
def _count_words(features: Features, width: int, columns: np.ndarray) -> int:
    """How many words of a row, at most two, hold just the first of these columns."""
    for n_words in range(2 if width <= 4 and len(features.by_row) else 0, 0, -1):
        n_columns = np.minimum(n_words * WORD, len(columns))
        if n_columns > n_words * WORD - 4:
            first, last = integer(columns[0]), integer(columns[n_columns - 1])
            is_inside = last < len(features.codes) and first + n_words * WORD <= features.by_row.shape[1]
            if is_inside and last - first == n_columns - 1:
                return n_words
    return 0


@helper(noinline=True)
def _accumulate_words(
    by_row: np.ndarray, first: int, n_words: int, rows: np.ndarray, source: RowCells, partial: np.ndarray
) -> None:
    """Add up a block of `rows` in the neighbouring columns from `first` on."""
    if source.width == 2 and n_words == 2:
        _add_words(by_row, first, integer(2), rows, source.cells, integer(2), partial)
    elif source.width == 2:
        _add_words(by_row, first, integer(1), rows, source.cells, integer(2), partial)
    elif n_words == 2:
        _add_words(by_row, first, integer(2), rows, source.cells, integer(4), partial)
    else:
        _add_words(by_row, first, integer(1), rows, source.cells, integer(4), partial)


@inlined
def _add_words(
    by_row: np.ndarray,
    first: int,
    n_words: int,
    rows: np.ndarray,
    cells: np.ndarray,
    width: int,
    partial: np.ndarray,
) -> None:
    """The next row's codes are read before this row's stores, behind which the CPU would make them wait."""
    step, last, further = by_row.shape[1], len(rows) - 1, (n_words - 1) * WORD
    row = integer(rows[0])
    next_row = integer(rows[np.uint64(np.minimum(1, last))])
    word, other = _load_word(by_row, row * step + first), _load_word(by_row, row * step + first + further)
    for position in range(np.minimum(len(rows), _BLOCK)):
        far_row = integer(rows[np.uint64(np.minimum(position + _AHEAD, last))])
        prefetch(by_row, far_row * step + first)
        prefetch(cells, far_row * width)
        later_row = integer(rows[np.uint64(np.minimum(position + 2, last))])
        next_word = _load_word(by_row, next_row * step + first)
        next_other = _load_word(by_row, next_row * step + first + further)
        if width == 2:
            pair = load_pair(cells, 2 * row)
            add_at(partial, _word_bins(word, integer(0), width), pair)
            if n_words == 2:
                add_at(partial, _word_bins(other, integer(WORD), width), pair)
        else:
            cell = load(cells, 4 * row, 4)
            add_at(partial, _word_bins(word, integer(0), width), cell)
            if n_words == 2:
                add_at(partial, _word_bins(other, integer(WORD), width), cell)
        row, next_row, word, other = next_row, later_row, next_word, next_other


@inlined
def _load_word(by_row: np.ndarray, start: int) -> int:
    return lane(reinterpret(load(by_row, start, WORD), np.int64), 0)


@inlined
def _word_bins(word: int, first: int, width: int) -> tuple:
    """The places of a word's codes in the histograms from the `first` on."""
    return (
        width * ((word & 255) + first * COLUMN_CELLS),
        width * ((word >> 8 & 255) + (first + 1) * COLUMN_CELLS),
        width * ((word >> 16 & 255) + (first + 2) * COLUMN_CELLS),
        width * ((word >> 24 & 255) + (first + 3) * COLUMN_CELLS),
        width * ((word >> 32 & 255) + (first + 4) * COLUMN_CELLS),
        width * ((word >> 40 & 255) + (first + 5) * COLUMN_CELLS),
        width * ((word >> 48 & 255) + (first + 6) * COLUMN_CELLS),
        width * ((word >> 56 & 255) + (first + 7) * COLUMN_CELLS),
    )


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
            for part in range(0, width, LANES):
                add_at(partial, (width * code + part,), load(cells, width * row + part))

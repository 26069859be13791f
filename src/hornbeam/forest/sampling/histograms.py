"""Fixed-point histograms.

A *cell* is a run of int32: a count of rows, each output's total, then each output's weight. Where rows are
unweighted the count is the weight, and a cell is two numbers that one 64-bit addition updates. Integer sums
are exact, so a sibling's histogram is its parent's minus the other child's, and neither the order of the rows
nor the number of threads matters. Units are powers of 2 chosen so that the sum over all rows fits: a row is
rounded by at most `rows / 2^30` of the mean absolute row, far below the sampling noise of any sum.

An ordered column's histogram is cumulative, from the blank upwards; a category's is not.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.sampling.lanes import (
    LANES,
    add_8,
    clear_8,
    copy_8,
    inlined,
    load_pair,
    store_pair,
    subtract_8,
)
from hornbeam.forest.sampling.leaves import NORMAL, Targets
from hornbeam.forest.sampling.tally import CACHE_LINE, ROOM, RowCells, room_needed, tally_rows
from hornbeam.forest.sampling.team import Team, form_team, meet, share
from hornbeam.forest.sampling.trees import Features, integer
from hornbeam.jit import kernel

BLOCK = 2048  # Rows. Threads share out whole blocks, and float sums are made block by block.
WEIGHT, TOTAL = range(2)

_CACHED_CODES = 1 << 19


class Histograms(NamedTuple):
    """The sums that all threads share."""

    width: int  # int32 in a cell
    n_outputs: int
    first_weight: int  # the place in a cell of the first output's weight; its total is at 1
    unit: np.ndarray  # float64 (2,): what 1 stands for in a WEIGHT and in a TOTAL
    row_cells: np.ndarray  # int32 (rows * width,)
    block_sums: np.ndarray  # float64 (blocks,)
    by_row: np.ndarray  # uint8 (rows, narrow columns): the codes transposed; empty for a small table
    start: np.ndarray  # int64 (columns + 1,): where each column's cells start in a slot
    cells: np.ndarray  # int32 (slots, cells * width)
    tallies: np.ndarray  # int32 (threads, room * width): each thread's sums over its own rows


class Workspace(NamedTuple):
    """One thread's memory for growing trees."""

    sums: Histograms
    team: Team
    sorts_levels: bool  # See `levels`. An exact sampler must not.
    node_cells: np.ndarray  # int32 (slots + 1, width): the sum over each slot's node; the last is 0
    waiting: np.ndarray  # int64 (slots, 3): each slot's node, and where its rows begin and end
    spare: np.ndarray  # uint32 (rows of this thread,)
    levels: np.ndarray  # int32 (2, most bins): a category's random and sorted orders
    level_keys: np.ndarray  # float64 (most bins,)
    level_cells: np.ndarray  # int32 (most bins * width,): its cumulative histogram in one of them
    cut_scores: np.ndarray  # float32 (2, most rules)
    column_scores: np.ndarray  # float32 (3, columns), shared
    column_weights: np.ndarray  # float32 (columns,)
    tree_cells: (
        np.ndarray
    )  # int32 (cells * width,): the growing tree's share of slot 0, for `carry`; or empty


def make_workspaces(
    features: Features, targets: Targets, n_threads: int = 1, *, by_row: bool = True
) -> list[Workspace]:
    """Memory for each thread. It serves any targets of the same shape that are likewise weighted or not.

    `by_row` spends a second copy of the codes to speed up small nodes of a large table.
    """
    n_rows, n_outputs = targets.state.shape
    is_plain = n_outputs == 1 and len(targets.weight) == 0
    width = 2 if is_plain else 4 if n_outputs == 1 else _padded(1 + 2 * n_outputs)
    n_slots, most_bins = n_rows.bit_length() + 1, int(features.n_bins.max()) + LANES + 1
    start = np.append(0, np.cumsum(_padded(features.n_bins.astype(np.int64) * width)))
    is_large = by_row and features.codes.size > _CACHED_CODES
    sums = Histograms(
        width=width,
        n_outputs=n_outputs,
        first_weight=0 if is_plain else 1 + n_outputs,
        unit=np.ones(2),
        row_cells=_aligned(1, n_rows * width)[0],
        block_sums=np.zeros(-(-n_rows // BLOCK)),
        by_row=np.ascontiguousarray(features.codes[:, : n_rows if is_large else 0].T),
        start=start,
        cells=_aligned(n_slots, _padded(start[-1] + (LANES + 1) * width)),
        tallies=_aligned(n_threads, _padded((np.maximum(features.n_bins, ROOM).sum() + LANES) * width)),
    )
    sums.row_cells[: n_rows * width : width] = 1
    column_scores = np.zeros((3, _padded(len(features.n_bins))), np.float32)
    return [
        Workspace(
            sums=sums,
            team=team,
            sorts_levels=False,
            node_cells=np.zeros((n_slots + 1, width), np.int32),
            waiting=np.zeros((n_slots, 3), np.int64),
            spare=np.zeros(n_rows // n_threads + 2 * BLOCK, np.uint32),
            levels=np.zeros((2, most_bins), np.int32),
            level_keys=np.zeros(most_bins),
            level_cells=np.zeros(most_bins * width, np.int32),
            cut_scores=np.zeros((2, 2 * most_bins), np.float32),
            column_scores=column_scores,
            column_weights=np.zeros(column_scores.shape[1], np.float32),
            tree_cells=np.zeros(0, np.int32),
        )
        for team in form_team(n_threads)
    ]


def _padded(length: Any) -> Any:
    return -(-length // LANES) * LANES


def _aligned(n_rows: int, length: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no cell straddles two."""
    buffer = np.zeros(n_rows * length + CACHE_LINE, np.int32)
    skipped = -buffer.ctypes.data % CACHE_LINE // buffer.itemsize
    return buffer[skipped : skipped + n_rows * length].reshape(n_rows, length)


@inlined
def unit_for(absolute_sum: float, n_rows: int) -> float:
    """The least power of 2 in which a sum fits an int32 even if every row is rounded up."""
    least = max(absolute_sum, 1e-200) / (2.0**31 - 1 - n_rows)
    return 2.0 ** np.ceil(math.log2(least))


@kernel(_nrt=False)
def load_weights(sums: Histograms, targets: Targets) -> None:
    """Round the rows' weights into their cells. Call it, from one thread, whenever they change."""
    if sums.first_weight == 0:
        return
    weight, n_rows, all_weight = targets.weight, len(targets.state), 0.0
    for row in range(n_rows):
        all_weight += weight[row] if len(weight) else 1.0
    sums.unit[WEIGHT] = unit = unit_for(all_weight, n_rows)
    for row in range(n_rows):
        place = row * sums.width + sums.first_weight + (targets.label[row] if len(targets.label) else 0)
        sums.row_cells[place] = np.rint((weight[row] if len(weight) else 1.0) / unit)


@kernel(_nrt=False, fastmath={"reassoc"})
def load_totals(sums: Histograms, team: Team, targets: Targets, kind: int) -> None:
    """Round `targets.state`, from which the caller has taken the tree out, into the rows' cells."""
    first_block, last_block = share(team, len(sums.block_sums))
    n_rows, is_weighted = len(targets.state), kind == NORMAL and len(targets.weight) > 0
    for block in range(first_block, last_block):
        state = targets.state[block * BLOCK : (block + 1) * BLOCK]
        weight, absolute_sum = targets.weight[block * BLOCK : (block + 1) * BLOCK], 0.0
        if sums.n_outputs == 1:
            for row in range(len(state)):
                absolute_sum += abs(state.flat[row] * weight[row] if is_weighted else state.flat[row])
        else:
            for entry in range(state.size):
                absolute_sum += state.flat[entry]
        sums.block_sums[block] = absolute_sum
    meet(team)
    absolute_sum = 0.0
    for block in range(len(sums.block_sums)):
        absolute_sum += sums.block_sums[block]
    least = unit_for(absolute_sum, n_rows)
    # Keeping the last unit where it will do lets sums be carried from tree to tree.
    sums.unit[TOTAL] = unit = min(max(sums.unit[TOTAL], least), 2 * least)
    scale, begin, end = 1 / unit, first_block * BLOCK, last_block * BLOCK
    state, weight, cells = (
        targets.state[begin:end],
        targets.weight[begin:end],
        sums.row_cells[begin * sums.width :],
    )
    if sums.width == 2:
        for row in range(len(state)):
            store_pair(cells, 2 * row, (integer(np.int32(np.rint(state.flat[row] * scale))) << 32) + 1)
    elif sums.width == 4:
        for row in range(len(state)):
            total = state.flat[row] * weight[row] if is_weighted else state.flat[row]
            store_pair(cells, 4 * row, (integer(np.int32(np.rint(total * scale))) << 32) + 1)
    else:
        for row in range(len(state)):
            totals = cells[row * sums.width + 1 :]
            for output in range(sums.n_outputs):
                totals[output] = np.rint(state[row, output] * scale)


@inlined
def cell_statistics(sums: Histograms, cell: np.ndarray, output: int) -> tuple[float, float]:
    """One output's weight and total in a cell."""
    return cell[sums.first_weight + output] * sums.unit[WEIGHT], cell[1 + output] * sums.unit[TOTAL]


@kernel(_nrt=False, no_cpython_wrapper=True)
def build_histogram(
    features: Features, work: Workspace, rows: np.ndarray, columns: np.ndarray, slot: int
) -> None:
    """Fill a slot with the histograms of these columns (int32, ascending) over the whole team's `rows`.

    Slot 0 also gets its node's cell. Any other slot is taken out of the one before it, its parent's.
    """
    sums, team, width = work.sums, work.team, work.sums.width
    tally, at = sums.tallies[team.rank], 0
    for column in columns:
        for place in range(at, at + sums.start[column + 1] - sums.start[column], LANES):
            clear_8(tally, place)
        at += room_needed(features, integer(column)) * width
    tally_rows(features, RowCells(width, sums.row_cells, sums.by_row), rows, columns, tally)
    meet(team)
    (first, last), at = share(team, len(columns)), 0
    for position in range(last):
        column = integer(columns[position])
        if position >= first:
            begin, length = sums.start[column], sums.start[column + 1] - sums.start[column]
            for rank in range(team.size):
                for place in range(at, at + length if rank != team.rank else at, LANES):
                    add_8(tally, (place,), sums.tallies[rank], place)
            run = sums.cells[slot, begin : begin + length]
            if features.is_category[column]:
                for place in range(0, length, LANES):
                    copy_8(run, (place,), tally, at + place)
            else:
                accumulate(tally[at:], integer(features.n_bins[column]), width, run)
            for place in range(0, length if slot > 0 else 0, LANES):
                subtract_8(sums.cells[slot - 1], (begin + place,), run, place)
        at += room_needed(features, column) * width
    if slot == 0:
        sum_top(features, work, integer(columns[0]))


@kernel(_nrt=False, no_cpython_wrapper=True)
def sum_top(features: Features, work: Workspace, column: int) -> None:
    """Read the cell of the node in slot 0 from any of its columns."""
    meet(work.team)
    cells, width, n_bins = (
        work.sums.cells[0, work.sums.start[column] :],
        work.sums.width,
        features.n_bins[column],
    )
    for place in range(0, width, 2):
        pair = 0
        for code in range(0 if features.is_category[column] else n_bins - 1, n_bins):
            pair += load_pair(cells, code * width + place)
        store_pair(work.node_cells[0], place, pair)


@inlined
def accumulate(cells: np.ndarray, n_cells: int, width: int, out: np.ndarray) -> None:
    """Write for each cell the sum of the cells up to it. `out` may be `cells`."""
    if width == 2:
        running = 0
        for cell in range(n_cells):
            running += load_pair(cells, 2 * cell)
            store_pair(out, 2 * cell, running)
    elif width == 4:
        running = other = 0
        for cell in range(n_cells):
            running, other = running + load_pair(cells, 4 * cell), other + load_pair(cells, 4 * cell + 2)
            store_pair(out, 4 * cell, running)
            store_pair(out, 4 * cell + 2, other)
    else:
        for place in range(0, n_cells * width, LANES):
            copy_8(out, (place,), cells, place)
            if place >= width:
                add_8(out, (place,), out, place - width)

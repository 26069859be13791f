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

from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.samplers.accumulate import (
    CACHE_LINE,
    COLUMN_CELLS,
    RowCells,
    accumulate_rows,
    cells_needed,
)
from hornbeam.forest.samplers.thread_group import ThreadGroup, barrier, make_group, share_columns, share_rows
from hornbeam.forest.samplers.trees import Features, integer
from hornbeam.jit import Array1, Out1, Out2, bundle, helper, inlined, kernel
from hornbeam.jit.simd import LANES, REGISTER, load, load_pair, splat, store, store_pair, summed

BLOCK = 512  # Rows. Threads share out whole blocks, and float sums are made block by block.
WEIGHT, TOTAL = range(2)

_SPARE_MARGIN = 4096  # for loops that write ahead of what they keep


@bundle
class Histograms(NamedTuple):
    """The sums that all threads share."""

    width: int  # int32 in a cell
    n_outputs: int
    first_weight: int  # the place in a cell of the first output's weight; its total is at 1
    unit: Out1[np.float64]  # (2,): what 1 stands for in a WEIGHT and in a TOTAL
    row_cells: Out1[np.int32]  # (rows * width,)
    block_sums: Out1[np.float64]  # (blocks,)
    start: Array1[np.int64]  # (columns + 1,): where each column's cells start in a slot
    cells: Out2[np.int32]  # (slots, cells * width)
    partials: Out2[np.int32]  # (threads, cells * width): each thread's sums over its own rows


@bundle
class RootCache(NamedTuple):
    """The root histograms of each tree's values, and last those of the residual. See `root_cache`."""

    cells: Out2[np.int32]  # (trees + 1, cells * 2); each thread keeps up those of its own columns
    unit: Out1[np.float64]  # (trees + 1,): the unit of each row of `cells`, 0 if that is out of date
    columns: Array1[np.int32]  # all of them, which are built even for a tree that tries only some


NO_ROOT_CACHE = RootCache(np.zeros((0, 0), np.int32), np.zeros(0), np.zeros(0, np.int32))


@bundle
class Workspace(NamedTuple):
    """One thread's memory for growing trees."""

    sums: Histograms
    group: ThreadGroup
    is_exact: bool  # Otherwise a few cuts stand for a column's, and levels are also cut in sorted order.
    node_cells: Out2[np.int32]  # (slots + 1, width): the sum over each slot's node; the last is 0
    waiting: Out2[np.int64]  # (slots, 3): each slot's node, and where its rows begin and end
    spare: Out1[np.uint32]  # (rows and a margin,); the pages that a thread never touches cost nothing
    ranges: Out2[np.int64]  # (columns, 4): the `open_ranges` of the node last scored
    levels: Out2[np.int32]  # (2, most bins): a category's random and sorted orders
    level_keys: Out1[np.float64]  # (most bins,)
    leading_columns: Out1[np.int32]  # (columns,)
    cut_cells: Out1[np.int32]  # (rules * width,): the left child of each listed cut (see `cuts`)
    cut_rules: Out1[np.int64]  # (rules,)
    cut_scores: Out2[np.float32]  # (2, rules)
    root_cache: RootCache = NO_ROOT_CACHE  # shared


def make_workspaces(features: Features, response: WorkingResponse, n_threads: int = 1) -> list[Workspace]:
    """Allocate each thread's memory. It serves any response of this shape that is weighted alike."""
    n_rows, n_outputs = response.state.shape
    is_plain = n_outputs == 1 and len(response.weight) == 0
    width = 2 if is_plain else 4 if n_outputs == 1 else _padded(1 + 2 * n_outputs)
    n_slots, max_bins = n_rows.bit_length() + 1, int(features.n_bins.max())
    start = np.append(0, np.cumsum(_padded(features.n_bins.astype(np.int64) * width)))
    sums = Histograms(
        width=width,
        n_outputs=n_outputs,
        first_weight=0 if is_plain else 1 + n_outputs,
        unit=np.ones(2),
        row_cells=_aligned(1, n_rows * width)[0],
        block_sums=np.zeros(-(-n_rows // BLOCK)),
        start=start,
        cells=_aligned(n_slots, start[-1]),
        partials=_aligned(
            n_threads, _padded((np.maximum(features.n_bins, COLUMN_CELLS).sum() + 3 * COLUMN_CELLS) * width)
        ),
    )
    sums.row_cells[: n_rows * width : width] = 1
    n_rules = _padded(2 * int(features.n_bins.sum()) + 2 * REGISTER)
    return [
        Workspace(
            sums=sums,
            group=group,
            is_exact=True,
            node_cells=np.zeros((n_slots + 1, width), np.int32),
            waiting=np.zeros((n_slots, 3), np.int64),
            spare=np.zeros(n_rows + _SPARE_MARGIN, np.uint32),
            ranges=np.zeros((len(features.n_bins), 4), np.int64),
            levels=np.zeros((2, max_bins), np.int32),
            level_keys=np.zeros(max_bins),
            leading_columns=np.zeros(len(features.n_bins), np.int32),
            cut_cells=_aligned(1, n_rules * width)[0],
            cut_rules=np.zeros(n_rules, np.int64),
            cut_scores=np.zeros((2, n_rules), np.float32),
        )
        for group in make_group(n_threads)
    ]


def _padded(length: Any) -> Any:
    return -(-length // LANES) * LANES


def _aligned(n_rows: int, length: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no cell straddles two. Unused pages cost no memory."""
    buffer = np.zeros(n_rows * length + CACHE_LINE, np.int32)
    skipped = -buffer.ctypes.data % CACHE_LINE // buffer.itemsize
    return buffer[skipped : skipped + n_rows * length].reshape(n_rows, length)


@inlined
def unit_for(absolute_sum: float, n_rows: int) -> float:
    """The least power of 2 in which a sum fits an int32 even if every row is rounded up."""
    least = np.maximum(absolute_sum, 1e-200) / (2.0**31 - 1 - n_rows)
    return 2.0 ** np.ceil(math.log2(least))


@kernel
def load_weights(sums: Histograms, response: WorkingResponse) -> None:
    """Round the rows' weights into their cells. Call it, from one thread, whenever they change."""
    if sums.first_weight == 0:
        return
    weight, n_rows, all_weight = response.weight, len(response.state), 0.0
    for row in range(n_rows):
        all_weight += weight[row] if len(weight) else 1.0
    sums.unit[WEIGHT] = unit = unit_for(all_weight, n_rows)
    for row in range(n_rows):
        place = row * sums.width + sums.first_weight + (response.label[row] if len(response.label) else 0)
        # A row with a total but no weight would make its leaf overshoot without bound.
        sums.row_cells[place] = np.maximum(np.rint((weight[row] if len(weight) else 1.0) / unit), 1.0)


@helper(noinline=True)
def load_totals(sums: Histograms, group: ThreadGroup, response: WorkingResponse, kind: int) -> None:
    """Round `response.state`, from which the caller has taken the tree out, into the rows' cells."""
    first_block, last_block = share_rows(group, len(sums.block_sums))
    factors = response.weight[: len(response.weight) if kind == NORMAL else 0]
    for block in range(first_block, last_block):
        rows = slice(block * BLOCK, (block + 1) * BLOCK)
        sums.block_sums[block] = _absolute_sum(response.state[rows], factors[rows])
    barrier(group)
    absolute_sum = 0.0
    for block in range(len(sums.block_sums)):
        absolute_sum += sums.block_sums[block]
    least = unit_for(absolute_sum, len(response.state))
    # Keeping the last unit where it will do keeps the root histogram cache valid.
    sums.unit[TOTAL] = unit = np.minimum(np.maximum(sums.unit[TOTAL], least), 2 * least)
    scale, rows = 1 / unit, slice(first_block * BLOCK, last_block * BLOCK)
    state, factors, cells = response.state[rows], factors[rows], sums.row_cells[rows.start * sums.width :]
    if sums.width == 2:
        for row in range(len(state)):
            store_pair(cells, 2 * row, _counted(state.flat[row] * scale))
    elif sums.width == 4:
        for row in range(len(state)):
            total = state.flat[row] * factors[row] if len(factors) else state.flat[row]
            store_pair(cells, 4 * row, _counted(total * scale))
    else:
        for row in range(len(state)):
            totals = cells[row * sums.width + 1 :]
            for output in range(sums.n_outputs):
                totals[output] = np.rint(state[row, output] * scale)


@helper(optsize=True)
def _absolute_sum(values: np.ndarray, factors: np.ndarray) -> float:
    """The sum of the absolute values, each times its factor if there are factors."""
    totals, n_whole = splat(0.0), values.size & -LANES
    for at in range(0, n_whole, LANES):
        totals = totals + abs(load(values, at) * load(factors, at) if len(factors) else load(values, at))
    total = summed(totals)
    for at in range(n_whole, values.size):
        total += abs(values.flat[at] * (factors[at] if len(factors) else 1.0))
    return total


@inlined
def _counted(total: float) -> int:
    """Pack a count of 1 and a rounded total into the 64 bits of a cell."""
    return (integer(np.int32(np.rint(total))) << 32) + 1


@helper
def cell_statistics(sums: Histograms, cell: np.ndarray, output: int) -> tuple[float, float]:
    """One output's weight and total in a cell."""
    return cell[sums.first_weight + output] * sums.unit[WEIGHT], cell[1 + output] * sums.unit[TOTAL]


@helper(optsize=True, noinline=True)
def build_histogram(
    features: Features, work: Workspace, rows: np.ndarray, columns: np.ndarray, slot: int
) -> None:
    """Fill a slot with the histograms of these columns (int32, ascending) over the whole group's `rows`.

    Slot 0 also gets its node's cell. Any other slot is taken out of the one before it, its parent's.
    """
    sums, group, width = work.sums, work.group, work.sums.width
    columns = work.root_cache.columns if len(work.root_cache.columns) else columns
    partial, at = sums.partials[group.rank], 0
    for column in columns:
        for place in range(at, at + sums.start[column + 1] - sums.start[column], LANES):
            store(partial, place, splat(np.int32(0)))
        at += cells_needed(features, column) * width
    accumulate_rows(features, RowCells(width, sums.row_cells), rows, columns, partial)
    barrier(group)
    (first, last), at = share_columns(group, len(columns)), 0
    built, parent = sums.cells[slot], sums.cells[slot - 1]
    for position in range(last):
        column = columns[position]
        if position >= first:
            begin, end = sums.start[column], sums.start[column + 1]
            source, run = partial[at:], built[begin:]
            for rank in range(group.size):
                if rank != group.rank:
                    other = sums.partials[rank, at:]
                    for place in range(0, end - begin, LANES):
                        store(run, place, load(source, place) + load(other, place))
                    source = run
            if features.is_category[column]:
                for place in range(0, end - begin, LANES):
                    store(run, place, load(source, place))
            else:
                _cumulate(source, int(features.n_bins[column]), width, run)
            if slot > 0:
                for place in range(begin, end, LANES):
                    store(parent, place, load(parent, place) - load(built, place))
        at += cells_needed(features, column) * width
    if slot == 0:
        read_root_cell(features, work, columns[0])


@helper(optsize=True)
def read_root_cell(features: Features, work: Workspace, column: int) -> None:
    """Read the cell of the node in slot 0 from any of its columns."""
    barrier(work.group)
    cells, width = work.sums.cells[0, work.sums.start[column] :], work.sums.width
    n_bins = integer(features.n_bins[column])
    for place in range(0, width, 2):
        pair = 0
        for code in range(0 if features.is_category[column] else n_bins - 1, n_bins):
            pair += load_pair(cells, code * width + place)
        store_pair(work.node_cells[0], place, pair)


@helper(noinline=True)
def _cumulate(cells: np.ndarray, n_cells: int, width: int, out: np.ndarray) -> None:
    """Write for each cell the sum of the cells up to it. `out` may be `cells`."""
    if width == 2:
        running = 0
        for cell in range(n_cells):
            running += load_pair(cells, 2 * cell)
            store_pair(out, 2 * cell, running)
    elif width == 4:
        four = splat(np.int32(0), 4)
        for cell in range(n_cells):
            four = four + load(cells, 4 * cell, 4)
            store(out, 4 * cell, four)
    else:
        for place in range(0, width, LANES):
            part = splat(np.int32(0))
            for cell in range(n_cells):
                part = part + load(cells, cell * width + place)
                store(out, cell * width + place, part)

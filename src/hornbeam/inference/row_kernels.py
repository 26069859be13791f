"""Exact inference on each row's blanks: its probability, its expected counts, and a draw of its blanks.

All rows follow one elimination plan. A row's observed values slice the tables, and only its blank variables
get a bucket, so it pays for those alone. A *factor* is a variable's table or a bucket's message: the tables
are numbered first, and then the messages.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.inference.blank import BLANK
from hornbeam.jit import Array1, Array2, Out1, Out2, bundle, helper, inlined, kernel

_MIN_SAFE = 1e-300  # A smaller product may have lost digits.
_UNDERFLOW = math.inf  # in place of a log probability
_END = -1  # of a linked list of factors


@bundle
class BucketArrays(NamedTuple):
    """An elimination plan and the shapes of the tables, as int64 arrays.

    There is a bucket for each variable that may be blank, in order, and a last one for constants.
    """

    sizes: Array1[np.int64]  # (variables,)
    rank: Array1[np.int64]  # (variables,): each variable's bucket
    scope_start: Array1[np.int64]  # (buckets,): where each bucket's scope starts in `scopes`
    scopes: Array1[np.int64]  # each bucket's variables, for a row in which all of them are blank
    table_start: Array1[np.int64]  # (variables,): where each table starts in the flat array of tables
    axis_start: Array1[np.int64]  # (variables + 1,): where each table's axes start in `axes`
    axes: Array2[np.int64]  # (axes, 2): an axis's variable and its stride


@bundle
class RowWorkspace(NamedTuple):
    """The buckets of the row in hand. The arrays are int64 unless they say otherwise."""

    states: Out1[np.int64]  # (variables,): the row, followed by blanks for the hidden variables
    strides: Out1[np.int64]  # (variables,): each variable's stride in the factor in hand
    first_factor: Out1[np.int64]  # (buckets,): the head of each bucket's list of factors
    next_factor: Out1[np.int64]  # (factors,): the next factor in the same bucket
    factor_start: Out1[np.int64]  # (factors,): each factor's first cell, in the tables or in `values`
    members: Out1[np.int64]  # laid out as `BucketArrays.scopes`, with each bucket's blank variables first
    n_members: Out1[np.int64]  # (buckets,): how many of a bucket's variables are blank
    start: Out1[np.int64]  # (buckets,): where each bucket's table starts in `values`
    values: Out1[np.float64]  # each bucket's table, and then its message
    positions: Out1[np.uint32]  # for each cell of the bucket in hand, the cell of the factor in hand

    @classmethod
    def of(cls, plan: BucketArrays, n_cells: int) -> "RowWorkspace":
        """A workspace for rows whose buckets have at most `n_cells` cells in all."""
        n_variables, n_buckets = len(plan.sizes), len(plan.scope_start)
        return cls(
            states=np.full(n_variables, BLANK, np.int64),
            strides=np.zeros(n_variables, np.int64),
            first_factor=np.zeros(n_buckets, np.int64),
            next_factor=np.zeros(n_variables + n_buckets, np.int64),
            factor_start=np.zeros(n_variables + n_buckets, np.int64),
            members=np.zeros(len(plan.scopes), np.int64),
            n_members=np.zeros(n_buckets, np.int64),
            start=np.zeros(n_buckets, np.int64),
            values=np.empty(2 * n_cells),
            positions=np.empty(n_cells + 1, np.uint32),
        )


@kernel(optsize=True)
def count_cells(
    plan: BucketArrays, states: Out1[np.int64], rows: Array2[np.int16], cells: Out1[np.float64]
) -> None:
    """Write to `cells` how many cells each row's buckets have in all. `states` is workspace."""
    for row in range(len(rows)):
        _load(states, rows[row])
        cells[row] = 0
        for bucket in range(len(plan.scope_start) - 1):
            if states[plan.scopes[plan.scope_start[bucket]]] == BLANK:
                size = 1.0
                for variable in plan.scopes[plan.scope_start[bucket] : plan.scope_start[bucket + 1]]:
                    size *= plan.sizes[variable] if states[variable] == BLANK else 1
                cells[row] += size


@kernel(optsize=True)
def add_expected_counts(
    plan: BucketArrays,
    work: RowWorkspace,
    tables: Array1[np.float64],
    rows: Array2[np.int16],
    weights: Array1[np.float64],
    logs: Out1[np.float64],
    counts: Out1[np.float64],
) -> None:
    """Write each row's log probability to `logs`, and add its weighted expected counts to `counts`."""
    for row in range(len(rows)):
        _load(work.states, rows[row])
        logs[row] = _collect(plan, work, tables)
        if weights[row] > 0 and logs[row] > -np.inf:
            _distribute(plan, work, weights[row], counts)


@kernel(optsize=True)
def draw_blanks(
    plan: BucketArrays,
    work: RowWorkspace,
    tables: Array1[np.float64],
    rows: Out2[np.int16],
    uniforms: Array2[np.float64],
) -> None:
    """Fill each row's blanks with a draw from their posterior. An impossible row is left as it is."""
    for row in range(len(rows)):
        _load(work.states, rows[row])
        if _collect(plan, work, tables) > -np.inf:
            _draw(plan, work, uniforms[row], rows[row])


@helper(optsize=True)
def _load(states: np.ndarray, row: np.ndarray) -> None:
    for variable in range(len(row)):
        states[variable] = row[variable]


@helper(optsize=True)
def _place_tables(plan: BucketArrays, work: RowWorkspace) -> None:
    """Slice each table by the row's states, and put it in the bucket of its first blank variable."""
    last = len(plan.scope_start) - 1
    for bucket in range(last + 1):
        work.first_factor[bucket] = _END
    for table in range(len(plan.sizes)):
        cell, bucket = plan.table_start[table], last
        for axis in range(np.uintp(plan.axis_start[table]), np.uintp(plan.axis_start[table + 1])):
            variable = np.uintp(plan.axes[axis, 0])
            cell += max(work.states[variable], 0) * plan.axes[axis, 1]
            # An observed variable is ranked past the last bucket, which spares a branch.
            bucket = min(bucket, plan.rank[variable] + last * (work.states[variable] != BLANK))
        _place(work, table, cell, bucket)


@inlined
def _place(work: RowWorkspace, factor: int, start: int, bucket: int) -> None:
    work.factor_start[factor], work.next_factor[factor] = start, work.first_factor[bucket]
    work.first_factor[bucket] = factor


@inlined
def _span(plan: BucketArrays, work: RowWorkspace, bucket: int) -> slice:
    """Where a bucket's blank variables lie in `members`."""
    return slice(plan.scope_start[bucket], plan.scope_start[bucket] + work.n_members[bucket])


@inlined
def _locate(plan: BucketArrays, work: RowWorkspace, members: np.ndarray, factor: int) -> int:
    """Fill `positions` with the factor's cell for each cell of a bucket, whose first member changes fastest.

    If the factor is a message, the result is its number of cells.
    """
    strides, index = work.strides, work.positions
    n_tables, size = len(plan.sizes), 1
    for variable in members:
        strides[variable] = 0
    if factor < n_tables:
        for axis in range(plan.axis_start[factor], plan.axis_start[factor + 1]):
            strides[plan.axes[axis, 0]] = plan.axes[axis, 1]
    else:
        for variable in work.members[_span(plan, work, factor - n_tables)][1:]:
            strides[variable] = size
            size *= int(plan.sizes[variable])
    index[0] = work.factor_start[factor]
    length = np.uintp(1)
    for variable in members:
        end, stride = length * np.uintp(plan.sizes[variable]), np.uint32(strides[variable])
        for cell in range(length, end):
            index[cell] = index[np.uintp(cell - length)] + stride
        length = end
    return size


@helper(optsize=True)
def _collect(plan: BucketArrays, work: RowWorkspace, tables: np.ndarray) -> float:
    """The upward pass, which returns the row's log probability. It is redone in logs if it underflows.

    Rescaling would not do: one cell may fall out of range beside another, and later evidence favour it.
    """
    for in_logs in (False, True):
        _place_tables(plan, work)
        log = _eliminate(plan, work, tables, in_logs)
        if log != _UNDERFLOW:
            break
    return log


@helper(optsize=True)
def _eliminate(plan: BucketArrays, work: RowWorkspace, tables: np.ndarray, in_logs: bool) -> float:
    """Sum out the blanks, with messages that are plain or in logs. Returns the log probability or _UNDERFLOW.

    It leaves in each bucket the plain distribution of the bucket's own variable, given its other variables.
    """
    n_tables, last = len(plan.sizes), len(plan.scope_start) - 1
    at, log, scale = 0, 0.0, 1.0
    for bucket in range(last):
        factor = work.first_factor[bucket]
        if factor == _END:
            continue
        first, count, size = plan.scope_start[bucket], 0, 1
        for variable in plan.scopes[first : plan.scope_start[bucket + 1]]:
            work.members[first + count] = variable
            count += work.states[variable] == BLANK
        work.n_members[bucket], work.start[bucket] = count, at
        members = work.members[_span(plan, work, bucket)]
        for variable in members:
            size *= plan.sizes[variable]
        cells = work.values[at : at + size]
        for cell in range(size):
            cells[cell] = 0.0 if in_logs else 1.0
        while factor != _END:
            _locate(plan, work, members, factor)
            factors = tables if factor < n_tables else work.values
            if in_logs:
                for cell in range(size):
                    value = factors[work.positions[cell]]
                    cells[cell] += np.log(value) if factor < n_tables else value
            else:
                for cell in range(size):
                    before, value = cells[cell], factors[work.positions[cell]]
                    cells[cell] = before * value
                    if cells[cell] < _MIN_SAFE and before > 0 and value > 0:
                        return _UNDERFLOW
            factor = work.next_factor[factor]
        _place(work, n_tables + bucket, at + size, plan.rank[members[1]] if count > 1 else last)
        at += size
        for cell in range(0, size, plan.sizes[members[0]]):
            own = cells[cell : cell + plan.sizes[members[0]]]
            work.values[at] = _normalise_logs(own) if in_logs else _normalise(own)
            at += 1
    factor = work.first_factor[last]
    while factor != _END:
        value = (tables if factor < n_tables else work.values)[work.factor_start[factor]]
        if in_logs and factor >= n_tables:
            log += value
        elif scale * value < _MIN_SAFE:
            log, scale = log + np.log(scale) + np.log(value), 1.0
        else:
            scale *= value
        factor = work.next_factor[factor]
    return log + math.log(scale)


@inlined
def _normalise(cells: np.ndarray) -> float:
    total = 0.0
    for cell in cells:
        total += cell
    if total > 0:
        for place in range(len(cells)):
            cells[place] /= total
    return total


@helper(optsize=True)
def _normalise_logs(cells: np.ndarray) -> float:
    """Turn logs into a plain distribution, and return the log of their total."""
    top = -np.inf
    for cell in cells:
        top = max(top, cell)
    for place in range(len(cells)):
        cells[place] = math.exp(cells[place] - top) if top > -np.inf else 0.0
    return top + np.log(_normalise(cells))


@helper(optsize=True)
def _distribute(plan: BucketArrays, work: RowWorkspace, weight: float, counts: np.ndarray) -> None:
    """The downward pass. It turns each message into the weighted posterior of its variables, and counts."""
    n_tables, last, values = len(plan.sizes), len(plan.scope_start) - 1, work.values
    factor = work.first_factor[last]
    while factor != _END:
        if factor < n_tables:
            counts[work.factor_start[factor]] += weight
        else:
            values[work.factor_start[factor]] = weight
        factor = work.next_factor[factor]
    for bucket in range(last - 1, -1, -1):
        factor = work.first_factor[bucket]
        if factor == _END:
            continue
        members, at = work.members[_span(plan, work, bucket)], work.factor_start[n_tables + bucket]
        cells, own = values[work.start[bucket] : at], plan.sizes[members[0]]
        for first in range(0, len(cells), own):
            for cell in range(first, first + own):
                cells[cell] *= values[at]
            at += 1
        while factor != _END:
            size = _locate(plan, work, members, factor)
            sums = counts if factor < n_tables else values
            if factor >= n_tables:
                for cell in range(size):
                    values[work.factor_start[factor] + cell] = 0.0
            for cell in range(len(cells)):
                sums[work.positions[cell]] += cells[cell]
            factor = work.next_factor[factor]


@helper(optsize=True)
def _draw(plan: BucketArrays, work: RowWorkspace, uniforms: np.ndarray, row: np.ndarray) -> None:
    """Draw each blank given those that were eliminated after it. Every variable must have a column."""
    for bucket in range(len(plan.scope_start) - 2, -1, -1):
        if work.first_factor[bucket] != _END:
            members = work.members[_span(plan, work, bucket)]
            at, stride, left = work.start[bucket], plan.sizes[members[0]], uniforms[members[0]]
            for variable in members[1:]:
                at, stride = at + stride * row[variable], stride * plan.sizes[variable]
            for state in range(plan.sizes[members[0]]):
                if work.values[at + state] > 0 and left >= 0:
                    row[members[0]], left = state, left - work.values[at + state]

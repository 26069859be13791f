"""Exact inference on each row's blanks: its probability, its expected counts, and a draw of its blanks.

It is bucket elimination in one order for all rows. A row's observed values slice the tables, and only its
blank variables get a bucket, so it pays for those alone.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.jit import bundle, helper, inlined, kernel

BLANK = -1

_SMALL = 1e-100
_END = -1


@bundle
class Elimination(NamedTuple):
    """There is a bucket for each variable that may be blank, in order, and a last one for constants."""

    sizes: np.ndarray  # int64 (variables,)
    rank: np.ndarray  # int64 (variables,): each one's bucket
    scope_start: np.ndarray  # int64 (buckets,)
    scopes: np.ndarray  # int64: a bucket's own variable, then in order its neighbours were all of them blank
    table_start: np.ndarray  # int64 (variables,)
    axis_start: np.ndarray  # int64 (variables + 1,)
    axes: np.ndarray  # int64 (axes, 2): each table's variables, with their strides


@bundle
class Scratch(NamedTuple):
    """For one row. A *factor* is a variable's table, or after those a bucket's message."""

    states: np.ndarray  # int64 (variables,). Those past the row's columns are blank.
    strides: np.ndarray  # int64 (variables,)
    first_factor: np.ndarray  # int64 (buckets,)
    next_factor: np.ndarray  # int64 (factors,): in the same bucket
    factor_start: np.ndarray  # int64 (factors,)
    members: np.ndarray  # int64, as `scopes`: the blank ones come first
    n_members: np.ndarray  # int64 (buckets,)
    start: np.ndarray  # int64 (buckets,): in `values`
    values: np.ndarray  # float64: each bucket's table, and then its message
    positions: np.ndarray  # uint32 (cells of the largest bucket,)

    @classmethod
    def of(cls, plan: Elimination, n_cells: int) -> "Scratch":
        n, n_buckets = len(plan.sizes), len(plan.scope_start)
        lengths = n, n_buckets, n + n_buckets, n + n_buckets, len(plan.scopes), n_buckets, n_buckets
        zeros = [np.zeros(length, np.int64) for length in lengths]
        arrays = np.full(n, BLANK), *zeros, np.empty(2 * n_cells), np.empty(n_cells + 1, np.uint32)
        return cls._make(arrays)


@kernel(_nrt=False, optsize=True)
def count_cells(plan: Elimination, states: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> None:
    """How many each row's buckets have in all."""
    for row in range(len(rows)):
        _load(states, rows[row])
        cells[row] = 0
        for bucket in range(len(plan.scope_start) - 1):
            if states[plan.scopes[plan.scope_start[bucket]]] == BLANK:
                size = 1.0
                for variable in plan.scopes[plan.scope_start[bucket] : plan.scope_start[bucket + 1]]:
                    size *= plan.sizes[variable] if states[variable] == BLANK else 1
                cells[row] += size


@kernel(_nrt=False, optsize=True)
def expect(
    plan: Elimination,
    scratch: Scratch,
    tables: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    logs: np.ndarray,
    counts: np.ndarray,
    uniforms: np.ndarray,
) -> None:
    """Write each row's log probability. Unless they are empty, add to `counts` and use `uniforms`."""
    for row in range(len(rows)):
        _load(scratch.states, rows[row])
        _place_tables(plan, scratch)
        logs[row] = _collect(plan, scratch, tables)
        if len(counts) and logs[row] > -np.inf:
            _distribute(plan, scratch, weights[row], counts)
        if len(uniforms) and logs[row] > -np.inf:
            _draw(plan, scratch, uniforms[row], rows[row])


@helper(optsize=True)
def _load(states: np.ndarray, row: np.ndarray) -> None:
    for variable in range(len(row)):
        states[variable] = row[variable]


@helper(optsize=True)
def _place_tables(plan: Elimination, scratch: Scratch) -> None:
    """Each goes to the bucket of its first blank variable."""
    last = len(plan.scope_start) - 1
    for bucket in range(last + 1):
        scratch.first_factor[bucket] = _END
    for table in range(len(plan.sizes)):
        cell, bucket = plan.table_start[table], last
        for axis in range(np.uintp(plan.axis_start[table]), np.uintp(plan.axis_start[table + 1])):
            variable = np.uintp(plan.axes[axis, 0])
            cell += max(scratch.states[variable], 0) * plan.axes[axis, 1]
            bucket = min(bucket, plan.rank[variable] + last * (scratch.states[variable] != BLANK))
        _place(scratch, table, cell, bucket)


@inlined
def _place(scratch: Scratch, factor: int, start: int, bucket: int) -> None:
    scratch.factor_start[factor], scratch.next_factor[factor] = start, scratch.first_factor[bucket]
    scratch.first_factor[bucket] = factor


@inlined
def _span(plan: Elimination, scratch: Scratch, bucket: int) -> slice:
    return slice(plan.scope_start[bucket], plan.scope_start[bucket] + scratch.n_members[bucket])


@inlined
def _locate(plan: Elimination, scratch: Scratch, members: np.ndarray, factor: int) -> int:
    """Write the factor's cell for each of the bucket's, the first member changing fastest.

    The result is a message's number of cells.
    """
    strides, index, n, size = scratch.strides, scratch.positions, len(plan.sizes), 1
    for variable in members:
        strides[variable] = 0
    if factor < n:
        for axis in range(plan.axis_start[factor], plan.axis_start[factor + 1]):
            strides[plan.axes[axis, 0]] = plan.axes[axis, 1]
    else:
        for variable in scratch.members[_span(plan, scratch, factor - n)][1:]:
            strides[variable] = size
            size *= plan.sizes[variable]
    index[0] = scratch.factor_start[factor]
    length = np.uintp(1)
    for variable in members:
        end, stride = length * np.uintp(plan.sizes[variable]), np.uint32(strides[variable])
        for cell in range(length, end):
            index[cell] = index[np.uintp(cell - length)] + stride
        length = end
    return size


@helper(optsize=True)
def _collect(plan: Elimination, scratch: Scratch, tables: np.ndarray) -> float:
    """Leave in each bucket the distribution of its own variable given its others."""
    n, last, at, log, scale = len(plan.sizes), len(plan.scope_start) - 1, 0, 0.0, 1.0
    for bucket in range(last):
        factor = scratch.first_factor[bucket]
        if factor == _END:
            continue
        first, count, size = plan.scope_start[bucket], 0, 1
        for variable in plan.scopes[first : plan.scope_start[bucket + 1]]:
            scratch.members[first + count] = variable
            count += scratch.states[variable] == BLANK
        scratch.n_members[bucket], scratch.start[bucket] = count, at
        members = scratch.members[_span(plan, scratch, bucket)]
        for variable in members:
            size *= plan.sizes[variable]
        cells = scratch.values[at : at + size]
        for cell in range(size):
            cells[cell] = 1.0
        while factor != _END:
            _locate(plan, scratch, members, factor)
            factors, top = tables if factor < n else scratch.values, 0.0
            for cell in range(size):
                cells[cell] *= factors[scratch.positions[cell]]
                top = max(top, cells[cell])
            if top < _SMALL:
                if top == 0:
                    return -np.inf
                log += math.log(top)
                for cell in range(size):
                    cells[cell] /= top
            factor = scratch.next_factor[factor]
        _place(scratch, n + bucket, at + size, plan.rank[members[1]] if count > 1 else last)
        at += size
        for cell in range(0, size, plan.sizes[members[0]]):
            scratch.values[at] = _normalise(cells[cell : cell + plan.sizes[members[0]]])
            at += 1
    factor = scratch.first_factor[last]
    while factor != _END:
        scale *= (tables if factor < n else scratch.values)[scratch.factor_start[factor]]
        if scale < _SMALL:
            log, scale = log + np.log(scale), 1.0
        factor = scratch.next_factor[factor]
    return log + math.log(scale)


@inlined
def _normalise(cells: np.ndarray) -> float:
    total = 0.0
    for cell in cells:
        total += cell
    for place in range(len(cells) if total > 0 else 0):
        cells[place] /= total
    return total


@helper(optsize=True)
def _distribute(plan: Elimination, scratch: Scratch, weight: float, counts: np.ndarray) -> None:
    """From the last bucket back, each message becomes the weighted posterior of its variables."""
    n, last, values = len(plan.sizes), len(plan.scope_start) - 1, scratch.values
    factor = scratch.first_factor[last]
    while factor != _END:
        if factor < n:
            counts[scratch.factor_start[factor]] += weight
        else:
            values[scratch.factor_start[factor]] = weight
        factor = scratch.next_factor[factor]
    for bucket in range(last - 1, -1, -1):
        factor = scratch.first_factor[bucket]
        if factor == _END:
            continue
        members, at = scratch.members[_span(plan, scratch, bucket)], scratch.factor_start[n + bucket]
        cells, own = values[scratch.start[bucket] : at], plan.sizes[members[0]]
        for first in range(0, len(cells), own):
            for cell in range(first, first + own):
                cells[cell] *= values[at]
            at += 1
        while factor != _END:
            size, sums = _locate(plan, scratch, members, factor), counts if factor < n else values
            for cell in range(size if factor >= n else 0):
                values[scratch.factor_start[factor] + cell] = 0.0
            for cell in range(len(cells)):
                sums[scratch.positions[cell]] += cells[cell]
            factor = scratch.next_factor[factor]


@helper(optsize=True)
def _draw(plan: Elimination, scratch: Scratch, uniforms: np.ndarray, row: np.ndarray) -> None:
    """Every variable has a column."""
    for bucket in range(len(plan.scope_start) - 2, -1, -1):
        if scratch.first_factor[bucket] != _END:
            members = scratch.members[_span(plan, scratch, bucket)]
            at, stride, left = scratch.start[bucket], plan.sizes[members[0]], uniforms[members[0]]
            for variable in members[1:]:
                at, stride = at + stride * row[variable], stride * plan.sizes[variable]
            for state in range(plan.sizes[members[0]]):
                if scratch.values[at + state] > 0 and left >= 0:
                    row[members[0]], left = state, left - scratch.values[at + state]

"""An upper bound on P(e | z) over every allowed extension z of an explanation x.

P(e | z) is the prior expectation of the likelihood given z. So the likelihood's variables are eliminated
one by one. A variable that is *left out* of every z is averaged over under the prior, which keeps that
expectation. A *free* one, which z may still set, is maximised over, which can only raise it.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.circuits.tape import Ints, add_axis
from hornbeam.jit import helper
from hornbeam.jit.simd import (
    NARROW,
    Floats,
    gather,
    if_less,
    larger,
    largest,
    load,
    multiply_add,
    smaller,
    splat,
    store,
)
from hornbeam.mre.proof.tables import (
    LIKELIHOOD,
    MAX_BUCKET_CELLS,
    N_AXES,
    N_CELLS,
    N_TABLES,
    NONE,
    PRIOR,
    STAMP,
    TINY,
    USED,
    WORK,
    BoundTables,
)

Allowed = NDArray[np.bool_]

_MAX_AVERAGED_CELLS = 100_000
# The smallest bucket goes first, but these penalties put averages before maxima, which tightens the bound.
_BESIDE_LEFT_OUT = 1e3
_SHARES_PRIOR_WITH_LEFT_OUT = 1e6
_BEFORE_LEFT_OUT_CHILD = 1e6
_TOO_LARGE_TO_AVERAGE = 1e9
# Work is counted in multiply-adds of a circuit that take about as long.
_WORK_PER_TABLE = 60
_CELLS_PER_WORK = 2
_INNER_CELLS = 48
_LANE_NUMBERS = np.arange(NARROW, dtype=np.float64)


@helper(optsize=True)
def log_likelihood_bound(tables: BoundTables, allowed: Allowed) -> float:
    """The log of the bound, for the x in `tables.variables.state`. It is infinite if there is no room."""
    variables = tables.variables
    for variable in variables:
        variable.free = False
        if variable.first_item != NONE:
            for item in range(variable.first_item, variable.first_item + variable.n_states):
                variable.free |= allowed[item]
        variable.needed = variable.free or variable.state != NONE
        variable.latest_axis = NONE
    log_bound = _slice_own_tables(tables)
    for number in range(len(variables)):
        variables[number].cost = _cost(tables, number)

    while log_bound < np.inf:
        cheapest, least = NONE, np.inf
        for number in range(len(variables)):
            if variables[number].cost < least:
                cheapest, least = number, variables[number].cost
        if cheapest == NONE:
            break
        first_new_axis = tables.used[N_AXES]
        log_bound += _eliminate(tables, cheapest, allowed)
        variables[cheapest].cost = np.inf
        for axis in range(first_new_axis, tables.used[N_AXES]):
            variables[tables.axes[axis].variable].cost = _cost(tables, tables.axes[axis].variable)
        tables.used[WORK] += len(variables)
    return log_bound


@helper(optsize=True)
def _slice_own_tables(tables: BoundTables) -> float:
    """Slice the case's tables by x, without those of barren variables. Returns the log of the constants."""
    used, log_constant = tables.used, 0.0
    used[N_TABLES], used[N_CELLS] = tables.n_own_tables, tables.n_own_cells
    used[N_AXES] = tables.tables[tables.n_own_tables - 1].end_axis
    for own in tables.tables[: tables.n_own_tables]:
        if own.kind == USED or (own.kind == PRIOR and not tables.variables[own.child].needed):
            continue
        start, first_axis = int(own.start), used[N_AXES]
        for axis in tables.axes[own.first_axis : own.end_axis]:
            variable = tables.variables[axis.variable]
            variable.needed = True
            if variable.state == NONE:
                _add_axis(tables, axis.variable, axis.stride)
            else:
                start += variable.state * axis.stride
        if used[N_AXES] > first_axis:
            _add_table(tables, start, first_axis, own.kind, own.child, own.least)
        elif own.kind == LIKELIHOOD:
            log_constant += np.log(max(tables.cells[start], TINY))
    used[WORK] += _WORK_PER_TABLE * tables.n_own_tables // 4
    return log_constant


@helper
def _add_axis(tables: BoundTables, number: int, stride: int) -> None:
    """Give the next table an axis."""
    axis, variable = tables.axes[tables.used[N_AXES]], tables.variables[number]
    axis.variable, axis.stride = number, stride
    axis.table, axis.earlier = tables.used[N_TABLES], variable.latest_axis
    variable.latest_axis = tables.used[N_AXES]
    tables.used[N_AXES] += 1


@helper
def _add_table(tables: BoundTables, start: int, first_axis: int, kind: int, child: int, least: float) -> None:
    table = tables.tables[tables.used[N_TABLES]]
    table.start, table.first_axis, table.end_axis = start, first_axis, tables.used[N_AXES]
    table.kind, table.child, table.least = kind, child, least
    tables.used[N_TABLES] += 1


@helper(optsize=True)
def _collect(tables: BoundTables, number: int, kind: int, n_collected: int) -> tuple[int, float]:
    """Add to the bucket the variables that share a table of one kind with a variable.

    The kind LIKELIHOOD starts a new bucket. Returns the bucket's length, and the number of cells that the
    additions span, which is 0 if there is no such table.
    """
    if kind == LIKELIHOOD:
        tables.used[STAMP] += 1
        tables.variables[number].stamp = tables.used[STAMP]
    stamp, cells, link = tables.used[STAMP], 0.0, tables.variables[number].latest_axis
    while link != NONE:
        table, link = tables.tables[tables.axes[link].table], tables.axes[link].earlier
        if table.kind == kind:
            cells = max(cells, 1.0)
            for axis in range(table.first_axis, table.end_axis):
                other = tables.variables[tables.axes[axis].variable]
                if other.stamp != stamp:
                    other.stamp, tables.bucket[n_collected] = stamp, tables.axes[axis].variable
                    n_collected, cells = n_collected + 1, cells * other.n_states
    return n_collected, cells


@helper(optsize=True)
def _cost(tables: BoundTables, number: int) -> float:
    """The cells of a variable's bucket, times a penalty if eliminating it now would loosen the bound."""
    variable = tables.variables[number]
    n_beside, cells = _collect(tables, number, LIKELIHOOD, 0)
    if cells == 0:
        return np.inf
    cells = min(cells * variable.n_states, 1e100)
    penalty, link = 1.0, variable.latest_axis
    if variable.free:
        for place in range(n_beside):
            if not tables.variables[tables.bucket[place]].free:
                penalty = _BESIDE_LEFT_OUT
    else:
        with_prior = cells * _collect(tables, number, PRIOR, n_beside)[1]
        if with_prior > _MAX_AVERAGED_CELLS:
            return cells * _TOO_LARGE_TO_AVERAGE
        cells = with_prior
    while link != NONE:
        table, link = tables.tables[tables.axes[link].table], tables.axes[link].earlier
        if table.kind != PRIOR:
            continue
        for axis in range(table.first_axis, table.end_axis):
            other = tables.axes[axis].variable
            if other != number and not tables.variables[other].free:
                if variable.free:
                    penalty = _SHARES_PRIOR_WITH_LEFT_OUT
                elif other == table.child:
                    penalty = _BEFORE_LEFT_OUT_CHILD
    return cells * penalty


@helper(optsize=True)
def _eliminate(tables: BoundTables, number: int, allowed: Allowed) -> float:
    """Take a variable out of the likelihood. Returns the log of the scale taken from the new table."""
    variable, used = tables.variables[number], tables.used
    n_beside, cells = _collect(tables, number, LIKELIHOOD, 0)
    n_with_prior, more_cells = _collect(tables, number, PRIOR, n_beside)
    averaged = not variable.free and cells * more_cells * variable.n_states <= _MAX_AVERAGED_CELLS
    if averaged:
        n_beside, cells = n_with_prior, cells * more_cells
    for place in range(n_beside, n_with_prior):
        tables.variables[tables.bucket[place]].stamp = 0
    if (
        cells * variable.n_states > MAX_BUCKET_CELLS
        or used[N_CELLS] + 2 * cells + NARROW > len(tables.cells)
        or used[N_AXES] + 2 * n_beside > len(tables.axes)
        or used[N_TABLES] + 2 > len(tables.tables)
    ):
        return np.inf
    n_cells = int(cells)
    min_weight, has_child = _multiply_bucket(tables, number, n_beside, n_cells * variable.n_states, averaged)
    if min_weight < TINY:
        return np.inf
    top, top_weight, min_weight = _reduce(tables, number, n_cells, allowed, n_beside == n_with_prior)
    if averaged and has_child and top_weight > 0:
        _store_table(tables, PRIOR, n_beside, n_cells, top_weight, min_weight)
    _store_table(tables, LIKELIHOOD, n_beside, n_cells, top, top)
    return np.log(top)


@helper(optsize=True)
def _multiply_bucket(
    tables: BoundTables, number: int, n_beside: int, n_cells: int, averaged: bool
) -> tuple[float, bool]:
    """Fill `products` from the variable's tables that lie within the bucket, its own axis outermost.

    Returns a floor under the positive priors, and whether any is not the variable's own distribution.
    """
    variables, inner, outer = tables.variables, tables.places[0], tables.places[1]
    for start in range(0, n_cells, NARROW):
        store(tables.products[PRIOR], start, splat(1.0, NARROW))
        store(tables.products[LIKELIHOOD], start, splat(1.0, NARROW))
    least, has_child, link = 1.0, False, variables[number].latest_axis
    while link != NONE:
        table, link = tables.tables[tables.axes[link].table], tables.axes[link].earlier
        inside = table.kind != USED
        for axis in range(table.first_axis, table.end_axis):
            inside &= variables[tables.axes[axis].variable].stamp == tables.used[STAMP]
        if not inside:
            continue
        for axis in range(table.first_axis, table.end_axis):
            variable = variables[tables.axes[axis].variable]
            variable.stride = tables.axes[axis].stride
            if table.kind == PRIOR:
                variable.prior_stamp = variable.stamp
        inner[0], outer[0], n_inner, n_outer = 0, table.start, 1, 1
        for place in range(n_beside + 1):
            variable = variables[tables.bucket[place] if place < n_beside else number]
            if n_inner < _INNER_CELLS:
                n_inner = add_axis(inner, n_inner, variable.n_states, variable.stride)
            else:
                n_outer = add_axis(outer, n_outer, variable.n_states, variable.stride)
            variable.stride = 0
        floor = TINY if table.kind == LIKELIHOOD else 0.0
        _multiply_in(tables.products[table.kind], tables.cells, inner[:n_inner], outer[:n_outer], floor)
        least *= table.least
        has_child |= (table.kind == PRIOR) & (table.child != number)
        if averaged or table.kind == LIKELIHOOD:
            table.kind = USED
        tables.used[WORK] += _WORK_PER_TABLE + n_cells // _CELLS_PER_WORK
    return least, has_child


@helper(optsize=True)
def _multiply_in(product: Floats, cells: Floats, inner: Ints, outer: Ints, floor: float) -> None:
    """Multiply a bucket's product by a table's cells, and raise each result to at least `floor`."""
    at, floors = 0, splat(floor, NARROW)
    for start in outer:
        table, place = cells[np.uint32(start) :], 0
        while place + NARROW <= len(inner):
            factors = gather(table, 0, inner, place, NARROW)
            store(product, at, larger(load(product, at, NARROW) * factors, floors))
            at, place = at + NARROW, place + NARROW
        for rest in inner[place:]:
            product[at] = max(product[at] * table[rest], floor)
            at += 1


@helper(optsize=True)
def _reduce(
    tables: BoundTables, number: int, n_cells: int, allowed: Allowed, whole_prior: bool
) -> tuple[float, float, float]:
    """Fill `reduced`. Returns its greatest likelihood, and its greatest and least positive prior.

    z may leave the variable out, so its average counts beside its allowed states. That average is known
    only if the bucket holds the `whole_prior` of the variable; otherwise any possible state bounds it.
    """
    variable, zero, one = tables.variables[number], splat(0.0, NARROW), splat(1.0, NARROW)
    tops, top_weights, min_weights = splat(TINY, NARROW), zero, one
    for start in range(0, n_cells, NARROW):
        total = weighted = best = zero
        for state in range(variable.n_states):
            weight = load(tables.products[PRIOR], state * n_cells + start, NARROW)
            likelihood = load(tables.products[LIKELIHOOD], state * n_cells + start, NARROW)
            total, weighted = total + weight, multiply_add(weight, likelihood, weighted)
            if not whole_prior or (variable.free and allowed[variable.first_item + state]):
                best = if_less(zero, weight, larger(best, likelihood), best)
        total = if_less(load(_LANE_NUMBERS, 0, NARROW), splat(float(n_cells - start), NARROW), total, zero)
        best = if_less(zero, total, larger(best, weighted / total), zero)
        store(tables.reduced[PRIOR], start, total)
        store(tables.reduced[LIKELIHOOD], start, best)
        tops, top_weights = larger(tops, best), larger(top_weights, total)
        min_weights = smaller(min_weights, if_less(zero, total, total, one))
    return largest(tops), largest(top_weights), -largest(zero - min_weights)


@helper(optsize=True)
def _store_table(
    tables: BoundTables, kind: int, n_beside: int, n_cells: int, top: float, least: float
) -> None:
    """Make a table over the bucket from a row of `reduced`, divided by its largest entry `top`."""
    start, first_axis, stride = tables.used[N_CELLS], tables.used[N_AXES], 1
    for cell in range(0, n_cells, NARROW):
        store(tables.cells, start + cell, load(tables.reduced[kind], cell, NARROW) * splat(1 / top, NARROW))
    tables.used[N_CELLS] += n_cells
    for place in range(n_beside):
        variable = tables.variables[tables.bucket[place]]
        if kind == LIKELIHOOD or variable.prior_stamp == variable.stamp:
            _add_axis(tables, tables.bucket[place], stride)
        stride *= variable.n_states
    _add_table(tables, start, first_axis, kind, NONE, least / top)

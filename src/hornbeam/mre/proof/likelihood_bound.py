"""An upper bound on P(e | z) over every allowed extension z of an explanation x.

P(e | z) is the prior expectation of the likelihood given z. So the likelihood's variables are eliminated
one by one. A variable that is *left out* of every z is averaged over under the prior, which keeps that
expectation. A *free* one, which z may still set, is maximised over, which can only raise it.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.lanes import helper, short_loops
from hornbeam.mre.proof.tables import (
    LIKELIHOOD,
    MOST_BUCKET_CELLS,
    N_AXES,
    N_CELLS,
    N_TABLES,
    NONE,
    PRIOR,
    STAMP,
    TINY,
    USED,
    WORK,
    Tables,
)
from hornbeam.network.circuit.tape import add_axis

Allowed = NDArray[np.bool_]

_MOST_AVERAGED_CELLS = 100_000
# The smallest bucket goes first, but the bound is tighter if averages come before maxima.
_BESIDE_LEFT_OUT = 1e3
_SHARES_PRIOR_WITH_LEFT_OUT = 1e6
_BEFORE_LEFT_OUT_CHILD = 1e6
_TOO_LARGE_TO_AVERAGE = 1e9
# Work is counted in multiply-adds of a circuit that take about as long.
_WORK_A_TABLE = 60


@helper
def log_likelihood_bound(case: Tables, allowed: Allowed) -> float:
    """The log of the bound, for the x in `case.variables.state`. Infinite if it cannot be had."""
    short_loops()
    variables = case.variables
    if not case.n_own_tables:
        return np.inf
    for variable in variables:
        variable.free = False
        if variable.first_item != NONE:
            for item in range(variable.first_item, variable.first_item + variable.n_states):
                variable.free |= allowed[item]
        variable.needed = variable.free or variable.state != NONE
        variable.latest_axis = NONE
    log_bound = _slice_own_tables(case)
    for number in range(len(variables)):
        variables[number].cost = _cost(case, number)

    while log_bound < np.inf:
        cheapest, least = NONE, np.inf
        for number in range(len(variables)):
            if variables[number].cost < least:
                cheapest, least = number, variables[number].cost
        if cheapest == NONE:
            break
        first_new_axis = case.used[N_AXES]
        log_bound += _eliminate(case, cheapest, allowed)
        variables[cheapest].cost = np.inf
        for axis in range(first_new_axis, case.used[N_AXES]):
            variables[case.axes[axis].variable].cost = _cost(case, case.axes[axis].variable)
        case.used[WORK] += len(variables)
    return log_bound


@helper
def _slice_own_tables(case: Tables) -> float:
    """Start from the case's tables, sliced by x and less the barren. Returns the log of the constants."""
    short_loops()
    used, log_constant = case.used, 0.0
    used[N_TABLES], used[N_CELLS] = case.n_own_tables, case.n_own_cells
    used[N_AXES] = case.tables[case.n_own_tables - 1].end_axis
    for own in case.tables[: case.n_own_tables]:
        if own.kind == PRIOR and not case.variables[own.child].needed:
            continue
        start, first_axis = int(own.start), used[N_AXES]
        for axis in case.axes[own.first_axis : own.end_axis]:
            variable = case.variables[axis.variable]
            variable.needed = True
            if variable.state == NONE:
                _add_axis(case, axis.variable, axis.stride)
            else:
                start += variable.state * axis.stride
        if used[N_AXES] > first_axis:
            _add_table(case, start, first_axis, own.kind, own.child)
        elif own.kind == LIKELIHOOD:
            log_constant += np.log(max(case.cells[start], TINY))
    used[WORK] += _WORK_A_TABLE * case.n_own_tables // 4
    return log_constant


@helper
def _add_axis(case: Tables, number: int, stride: int) -> None:
    """Give the next table an axis."""
    axis, variable = case.axes[case.used[N_AXES]], case.variables[number]
    axis.variable, axis.stride, axis.table, axis.earlier = (
        number,
        stride,
        case.used[N_TABLES],
        variable.latest_axis,
    )
    variable.latest_axis = case.used[N_AXES]
    case.used[N_AXES] += 1


@helper
def _add_table(case: Tables, start: int, first_axis: int, kind: int, child: int) -> None:
    table = case.tables[case.used[N_TABLES]]
    table.start, table.first_axis, table.end_axis = start, first_axis, case.used[N_AXES]
    table.kind, table.child = kind, child
    case.used[N_TABLES] += 1


@helper
def _gather(case: Tables, number: int, kind: int, n_gathered: int) -> tuple[int, float]:
    """Add to the bucket the variables of a variable's tables of one kind.

    Likelihoods start a new bucket. Returns its length and the number of cells that the additions span,
    which is 0 if there is no such table.
    """
    short_loops()
    if kind == LIKELIHOOD:
        case.used[STAMP] += 1
        case.variables[number].stamp = case.used[STAMP]
    stamp, cells, link = case.used[STAMP], 0.0, case.variables[number].latest_axis
    while link != NONE:
        table, link = case.tables[case.axes[link].table], case.axes[link].earlier
        if table.kind == kind:
            cells = max(cells, 1.0)
            for axis in range(table.first_axis, table.end_axis):
                other = case.variables[case.axes[axis].variable]
                if other.stamp != stamp:
                    other.stamp, case.bucket[n_gathered] = stamp, case.axes[axis].variable
                    n_gathered, cells = n_gathered + 1, cells * other.n_states
    return n_gathered, cells


@helper
def _cost(case: Tables, number: int) -> float:
    short_loops()
    variable = case.variables[number]
    n_beside, cells = _gather(case, number, LIKELIHOOD, 0)
    if cells == 0:
        return np.inf
    cells = min(cells * variable.n_states, 1e100)
    penalty, link = 1.0, variable.latest_axis
    if variable.free:
        for place in range(n_beside):
            if not case.variables[case.bucket[place]].free:
                penalty = _BESIDE_LEFT_OUT
    else:
        with_prior = cells * _gather(case, number, PRIOR, n_beside)[1]
        if with_prior > _MOST_AVERAGED_CELLS:
            return cells * _TOO_LARGE_TO_AVERAGE
        cells = with_prior
    while link != NONE:
        table, link = case.tables[case.axes[link].table], case.axes[link].earlier
        for axis in range(table.first_axis, table.end_axis if table.kind == PRIOR else 0):
            other = case.axes[axis].variable
            if other != number and not case.variables[other].free:
                if variable.free:
                    penalty = _SHARES_PRIOR_WITH_LEFT_OUT
                elif other == table.child:
                    penalty = _BEFORE_LEFT_OUT_CHILD
    return cells * penalty


@helper
def _eliminate(case: Tables, number: int, allowed: Allowed) -> float:
    """Take a variable out of the likelihood. Returns the log of the scale taken from the new table."""
    short_loops()
    variable, used = case.variables[number], case.used
    n_beside, cells = _gather(case, number, LIKELIHOOD, 0)
    n_with_prior, more_cells = _gather(case, number, PRIOR, n_beside)
    averaged = not variable.free and cells * more_cells * variable.n_states <= _MOST_AVERAGED_CELLS
    if averaged:
        n_beside, cells = n_with_prior, cells * more_cells
    for place in range(n_beside, n_with_prior):
        case.variables[case.bucket[place]].stamp = 0
    if (
        cells * variable.n_states > MOST_BUCKET_CELLS
        or used[N_CELLS] + 2 * cells > len(case.cells)
        or used[N_AXES] + 2 * n_beside > len(case.axes)
        or used[N_TABLES] + 2 > len(case.tables)
    ):
        return np.inf
    n_cells = int(cells)
    safe, has_child = _multiply_bucket(case, number, n_beside, n_cells * variable.n_states, averaged)
    if not safe:
        return np.inf

    # Where z may leave the variable out, its average counts beside its allowed states. That average
    # is known only if the bucket holds all of its prior; otherwise any possible state bounds it.
    whole_prior = n_beside == n_with_prior
    weights, likelihoods = case.products[0], case.products[1]
    top_weight = top = 0.0
    for cell in range(n_cells):
        weight = weighted = best = 0.0
        for state in range(variable.n_states):
            at = np.uintp(state * n_cells + cell)
            weight, weighted = weight + weights[at], weighted + weights[at] * likelihoods[at]
            if weights[at] > 0 and (
                not whole_prior or (variable.free and allowed[variable.first_item + state])
            ):
                best = max(best, likelihoods[at])
        weights[cell], likelihoods[cell] = weight, max(best, weighted / weight) if weight > 0 else TINY
        top_weight, top = max(top_weight, weight), max(top, likelihoods[cell])
    if averaged and has_child and top_weight > 0:
        _store_table(case, PRIOR, n_beside, n_cells, top_weight)
    _store_table(case, LIKELIHOOD, n_beside, n_cells, top)
    return np.log(top)


@helper
def _multiply_bucket(
    case: Tables, number: int, n_beside: int, n_cells: int, averaged: bool
) -> tuple[bool, bool]:
    """Fill `products` from the variable's tables that lie within the bucket, its own axis outermost.

    Returns whether no prior underflowed, and whether one was other than the variable's own distribution.
    """
    short_loops()
    variables, index, products = case.variables, case.index, case.products
    for cell in range(n_cells):
        products[PRIOR, cell] = products[LIKELIHOOD, cell] = 1.0
    safe, has_child, link = True, False, variables[number].latest_axis
    while link != NONE:
        table, link = case.tables[case.axes[link].table], case.axes[link].earlier
        inside = table.kind != USED
        for axis in range(table.first_axis, table.end_axis):
            inside &= variables[case.axes[axis].variable].stamp == case.used[STAMP]
        if not inside:
            continue
        for axis in range(table.first_axis, table.end_axis):
            variable = variables[case.axes[axis].variable]
            variable.stride = case.axes[axis].stride
            if table.kind == PRIOR:
                variable.prior_stamp = variable.stamp
        index[0], length = table.start, 1
        for place in range(n_beside + 1):
            variable = variables[case.bucket[place] if place < n_beside else number]
            length = add_axis(index, length, variable.n_states, variable.stride)
            variable.stride = 0
        if table.kind == LIKELIHOOD:
            for cell in range(n_cells):
                products[LIKELIHOOD, cell] = max(
                    products[LIKELIHOOD, cell] * case.cells[np.uint32(index[cell])], TINY
                )
        else:
            has_child |= table.child != number
            for cell in range(n_cells):
                weight = products[PRIOR, cell] * case.cells[np.uint32(index[cell])]
                products[PRIOR, cell] = weight
                safe &= (weight == 0) | (weight >= TINY)
        if averaged or table.kind == LIKELIHOOD:
            table.kind = USED
        case.used[WORK] += _WORK_A_TABLE + n_cells
    return safe, has_child


@helper
def _store_table(case: Tables, kind: int, n_beside: int, n_cells: int, scale: float) -> None:
    """Make a table over the bucket from one of the `products`, divided by `scale`."""
    short_loops()
    start, first_axis, stride = case.used[N_CELLS], case.used[N_AXES], 1
    for cell in range(n_cells):
        case.cells[np.uintp(start + cell)] = case.products[kind, cell] / scale
    case.used[N_CELLS] += n_cells
    for place in range(n_beside):
        variable = case.variables[case.bucket[place]]
        if kind == LIKELIHOOD or variable.prior_stamp == variable.stamp:
            _add_axis(case, case.bucket[place], stride)
        stride *= variable.n_states
    _add_table(case, start, first_axis, kind, NONE)

"""Run the steps of an elimination on whole tables: upwards, downwards, and back along a choice of states.

Plain floats have a scale for each table. Where the range within tables is too wide for that, a pass says so,
and is run again in logs.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.inference.blank import BLANK
from hornbeam.inference.table_steps import (
    ELIMINATED,
    END_AXES,
    IN_LARGE,
    IN_RESULT,
    IN_SMALL,
    INNER_AXES,
    IS_QUERIED,
    LARGE,
    MAXIMISES,
    MIDDLE_AXES,
    NONE,
    OUTER_AXES,
    SIZE,
    SMALL,
    VARIABLE,
    Families,
    Steps,
)
from hornbeam.jit import Array1, Out1, Out2, bundle, helper, inlined, kernel
from hornbeam.jit.simd import LANES, if_less, larger, largest, load, log_sum, smaller, splat

UNDERFLOW = -1
# The columns of `ranges`: a table's least positive cell, and the power of SCALE that its cells are short of.
LEAST, POWER = range(2)
SCALE = 2.0**32

_MIN_SAFE_PRODUCT = 1e-290
_TERMS_PER_CALL = 1 << 24  # Kernels return after about so many, so that Ctrl-C works.
_SLOWER_IN_LOGS = 16
_INNER = 3  # The row of `positions` for the inner loop. The middle loop has one for each of a step's tables.


@bundle
class Cells(NamedTuple):
    """The numbers of one elimination. The first two arrays hold the tables, and then their derivatives."""

    values: Out1[np.float64]
    ranges: Out2[np.float64]
    positions: Out2[np.uint64]  # (4, the longest loop)
    logs: bool


@kernel
def collect(
    graph: Families,
    plan: Steps,
    cells: Cells,
    tables: Array1[np.float64],
    likelihoods: Array1[np.float64],
    states: Array1[np.int64],
    n_done: int,
) -> int:
    """Go on with the upward pass after `n_done` steps. Returns how many are done then, or UNDERFLOW."""
    first_result, n_terms = len(plan.starts) - 1 - len(plan.steps), 0
    if n_done == 0:
        _load(graph, plan, cells, tables, likelihoods, states)
    while n_done < len(plan.steps) and n_terms < _TERMS_PER_CALL:
        step, result = plan.steps[n_done], first_result + n_done
        if _may_underflow(cells, step[SMALL], step[LARGE]):
            return UNDERFLOW
        _clear(cells, plan.starts[result], plan.starts[result + 1])
        n_terms += _run(plan, cells, step, result, False, True)
        _rescale(cells, result, plan.starts[result], plan.starts[result + 1], step[SMALL], step[LARGE])
        n_done += 1
    return n_done


@kernel
def distribute(
    graph: Families,
    plan: Steps,
    cells: Cells,
    states: Array1[np.int64],
    is_whole: bool,
    posteriors: Out1[np.float64],
    n_done: int,
) -> int:
    """Go on with the downward pass, which finds the derivatives of the total. It returns as `collect` does.

    Unless it `is_whole`, it visits only the queried tables and their positive cells, and ends by writing
    the posterior of each variable whose place in `posteriors`, a list of all states, is NaN.
    """
    n_tables, n_cells, n_terms = len(plan.starts) - 1, plan.starts[-1], 0
    if n_done == 0:
        cells.values[2 * n_cells - 1] = 0.0 if cells.logs else 1.0
        cells.ranges[2 * n_tables - 1, LEAST], cells.ranges[2 * n_tables - 1, POWER] = 1.0, 0.0
    while n_done < len(plan.steps) and n_terms < _TERMS_PER_CALL:
        n_done += 1
        step, result = plan.steps[len(plan.steps) - n_done], n_tables - n_done
        if not (is_whole or step[IS_QUERIED]):
            continue
        pairs = (step[SMALL], step[LARGE]), (step[LARGE], step[SMALL])
        for table, partner in pairs:
            if _may_underflow(cells, n_tables + result, partner):
                return UNDERFLOW
            _clear(cells, n_cells + plan.starts[table], n_cells + plan.starts[table + 1])
        n_terms += _run(plan, cells, step, result, True, not is_whole)
        for table, partner in pairs:
            start, end = n_cells + plan.starts[table], n_cells + plan.starts[table + 1]
            _rescale(cells, n_tables + table, start, end, n_tables + result, partner)
    if n_done == len(plan.steps) and not is_whole:
        for table in range(len(plan.variables)):
            start, end = graph.first_states[plan.variables[table] : plan.variables[table] + 2]
            if math.isnan(posteriors[start]) and states[plan.variables[table]] != BLANK:
                for state in range(end - start):
                    posteriors[start + state] = state == states[plan.variables[table]]
            elif math.isnan(posteriors[start]):
                if _may_underflow(cells, table, n_tables + table):
                    return UNDERFLOW
                _write_posterior(plan, cells, table, posteriors[start:end])
    return n_done


@kernel(optsize=True)
def trace_back(
    plan: Steps, cells: Cells, first: int, end: int, uniforms: Array1[np.float64], states: Out2[np.int64]
) -> None:
    """Choose the states (variables, cases) of what some steps eliminated, given those of the later steps.

    A step that maximised takes its best state. One that summed draws, if each case has a uniform number.
    """
    for number in range(end - 1, first - 1, -1):
        step = plan.steps[number]
        if step[ELIMINATED] == NONE or not (step[MAXIMISES] or len(uniforms)):
            continue
        own = plan.axes[step[MIDDLE_AXES]]
        for case in range(states.shape[1]):
            small, large = plan.starts[step[SMALL]], plan.starts[step[LARGE]]
            for axis in range(step[INNER_AXES], step[END_AXES]):
                state = states[plan.axes[axis, VARIABLE], case] * (axis != step[MIDDLE_AXES])
                small, large = (
                    small + state * plan.axes[axis, IN_SMALL],
                    large + state * plan.axes[axis, IN_LARGE],
                )
            chosen, top = 0, -np.inf
            for state in range(own[SIZE]):
                mass = _product(cells, small + state * own[IN_SMALL], large + state * own[IN_LARGE])
                if mass > top:
                    chosen, top = state, mass
            if not step[MAXIMISES]:
                chosen = _drawn(cells, small, large, own, top, uniforms[case])
            states[step[ELIMINATED], case] = chosen


@inlined
def _drawn(cells: Cells, small: int, large: int, own: np.ndarray, top: float, uniform: float) -> int:
    left, chosen = 0.0, 0
    for state in range(own[SIZE]):
        mass = _product(cells, small + state * own[IN_SMALL], large + state * own[IN_LARGE])
        left += math.exp(mass - top) if cells.logs else mass
    left *= uniform
    for state in range(own[SIZE]):
        mass = _product(cells, small + state * own[IN_SMALL], large + state * own[IN_LARGE])
        mass = math.exp(mass - top) if cells.logs else mass
        # Rounding must never pick an impossible state.
        chosen = state if (left >= 0) & (mass > 0) else chosen
        left -= mass
    return chosen


@inlined
def _product(cells: Cells, one: int, other: int) -> float:
    left, right = cells.values[np.uint64(one)], cells.values[np.uint64(other)]
    return left + right if cells.logs else left * right


@helper(optsize=True)
def _load(
    graph: Families,
    plan: Steps,
    cells: Cells,
    tables: np.ndarray,
    likelihoods: np.ndarray,
    states: np.ndarray,
) -> None:
    """Fill the input tables: the graph's own at the known states, the likelihoods and the 1.

    A known variable that is not sliced gets zeros for its other states.
    """
    for table in range(len(plan.variables)):
        variable = plan.variables[table]
        first, end = graph.starts[variable], graph.starts[variable + 1]
        run = 1  # The axes after the last sliced one are copied together.
        while end > first and not plan.is_sliced[graph.members[end - 1]]:
            run, end = run * graph.sizes[graph.members[end - 1]], end - 1
        for number in range((plan.starts[table + 1] - plan.starts[table]) // run):
            source, stride, rest = graph.first_cells[variable], run, number
            for place in range(end - 1, first - 1, -1):
                state, size = states[graph.members[place]], graph.sizes[graph.members[place]]
                if not plan.is_sliced[graph.members[place]]:
                    rest, state = rest // size, rest % size
                source, stride = source + state * stride, stride * size
            target = plan.starts[table] + number * run
            for cell in range(run):
                cells.values[np.uint64(target + cell)] = tables[np.uint64(source + cell)]
        if states[variable] != BLANK and not plan.is_sliced[variable]:
            for cell in range(plan.starts[table + 1] - plan.starts[table]):
                cells.values[plan.starts[table] + cell] *= cell % graph.sizes[variable] == states[variable]
    start = plan.starts[len(plan.variables)]
    for cell in range(len(likelihoods)):
        cells.values[start + cell] = likelihoods[cell]
    cells.values[start + len(likelihoods)] = 1.0
    for cell in range(start + len(likelihoods) + 1 if cells.logs else 0):
        cells.values[cell] = math.log(cells.values[cell]) if cells.values[cell] > 0 else -np.inf
    for table in range(len(plan.starts) - 1 - len(plan.steps)):
        _rescale(cells, table, plan.starts[table], plan.starts[table + 1], NONE, NONE)


@inlined
def _may_underflow(cells: Cells, one: int, other: int) -> bool:
    return not cells.logs and cells.ranges[one, LEAST] * cells.ranges[other, LEAST] < _MIN_SAFE_PRODUCT


@inlined
def _clear(cells: Cells, start: int, end: int) -> None:
    values, nothing = cells.values, -np.inf if cells.logs else 0.0
    for cell in range(np.uint64(start), np.uint64(end)):
        values[cell] = nothing


@helper(optsize=True)
def _rescale(cells: Cells, table: int, start: int, end: int, one: int, other: int) -> None:
    """Bring the largest cell of a table near 1, and note its range. It is made of two others, or of NONE."""
    values, top, least = cells.values, 0.0, 1.0
    power = 0.0 if one == NONE else cells.ranges[one, POWER] + cells.ranges[other, POWER]
    rest = end if cells.logs else start
    if end - rest >= LANES:
        zeros, ones = splat(0.0, LANES), splat(1.0, LANES)
        tops, lows = zeros, ones
        while rest + LANES <= end:
            some = load(values, rest, LANES)
            tops, lows, rest = (
                larger(tops, some),
                smaller(lows, if_less(zeros, some, some, ones)),
                rest + LANES,
            )
        top, least = largest(tops), -largest(zeros - lows)
    for cell in range(np.uint64(rest), np.uint64(end)):
        top, least = max(top, values[cell]), min(least, values[cell] if values[cell] > 0 else 1.0)
    factor = 1.0
    while _MIN_SAFE_PRODUCT < top * factor < 1 / SCALE:
        factor, power = factor * SCALE, power - 1
    while top * factor > SCALE:
        factor, power = factor / SCALE, power + 1
    if factor != 1:
        for cell in range(np.uint64(start), np.uint64(end)):
            values[cell] *= factor
    cells.ranges[table, LEAST], cells.ranges[table, POWER] = least * factor, power


@helper(optsize=True)
def _list_positions(
    positions: np.ndarray, row: int, axes: np.ndarray, first: int, end: int, column: int
) -> int:
    """List a table's cells along some axes, the first of which changes fastest. Returns how many."""
    listed, length = positions[row], np.uint64(1)
    listed[0] = 0
    for axis in range(first, end):
        stride, longer = np.uint64(axes[axis, column]), length * np.uint64(axes[axis, SIZE])
        for at in range(length, longer):
            listed[at] = listed[np.uint64(at) - length] + stride
        length = longer
    return int(length)


@helper(optsize=True)
def _run(
    plan: Steps, cells: Cells, step: np.ndarray, result: int, is_downward: bool, skips_zeros: bool
) -> int:
    """Add one step's terms to its result or, downwards, to its two tables' derivatives. Returns the work."""
    axes, positions = plan.axes, cells.positions
    n_inner = _list_positions(positions, _INNER, axes, step[INNER_AXES], step[MIDDLE_AXES], IN_LARGE)
    n_middle = n_outer = 1
    for row in range(_INNER):
        n_middle = _list_positions(positions, row, axes, step[MIDDLE_AXES], step[OUTER_AXES], IN_SMALL + row)
    for axis in range(step[OUTER_AXES], step[END_AXES]):
        n_outer *= axes[axis, SIZE]
    shift = plan.starts[-1] if is_downward else 0
    for outer in range(n_outer):
        small, large, target = plan.starts[step[SMALL]], plan.starts[step[LARGE]], plan.starts[result] + shift
        rest = outer
        for axis in range(step[OUTER_AXES], step[END_AXES]):
            rest, state = rest // axes[axis, SIZE], rest % axes[axis, SIZE]
            small, large = small + state * axes[axis, IN_SMALL], large + state * axes[axis, IN_LARGE]
            target += state * axes[axis, IN_RESULT]
        block = np.uint64(small), np.uint64(large), np.uint64(target), np.uint64(n_middle), np.uint64(n_inner)
        if cells.logs:
            _block_in_logs(cells.values, positions, block, np.uint64(shift), step[MAXIMISES], skips_zeros)
        elif is_downward:
            _block_downwards(cells.values, positions, block, np.uint64(shift), skips_zeros)
        else:
            _block_upwards(cells.values, positions, block, step[MAXIMISES])
    return n_outer * n_middle * n_inner * (_SLOWER_IN_LOGS if cells.logs else 1)


@helper(optsize=True, noinline=True)
def _block_upwards(values: np.ndarray, positions: np.ndarray, block: tuple, maximises: int) -> None:
    small, large, result, n_middle, n_inner = block
    inner = positions[_INNER]
    for middle in range(n_middle):
        factor = values[small + positions[0, middle]]
        if factor == 0:
            continue
        source, target = large + positions[1, middle], result + positions[2, middle]
        if maximises:
            for at in range(n_inner):
                values[target + at] = max(values[target + at], factor * values[source + inner[at]])
        else:
            for at in range(n_inner):
                values[target + at] += factor * values[source + inner[at]]


@helper(optsize=True, noinline=True)
def _block_downwards(
    values: np.ndarray, positions: np.ndarray, block: tuple, shift: np.uint64, skips_zeros: bool
) -> None:
    """Each derivative lies `shift` cells after its table. That of the result is given in its place."""
    small, large, result, n_middle, n_inner = block
    inner = positions[_INNER]
    for middle in range(n_middle):
        cell = small + positions[0, middle]
        factor = values[cell]
        if factor == 0 and skips_zeros:
            continue
        source, above, total = large + positions[1, middle], result + positions[2, middle], 0.0
        target = source + shift
        for at in range(n_inner):
            derivative, place = values[above + at], inner[at]
            total += derivative * values[source + place]
            values[target + place] += derivative * factor
        values[cell + shift] += total


@helper(optsize=True, noinline=True)
def _block_in_logs(
    values: np.ndarray,
    positions: np.ndarray,
    block: tuple,
    shift: np.uint64,
    maximises: int,
    skips_zeros: bool,
) -> None:
    """Do what `_block_downwards` does, or with a `shift` of 0 what `_block_upwards` does."""
    small, large, result, n_middle, n_inner = block
    for middle in range(n_middle):
        left = small + positions[0, middle]
        if values[left] == -np.inf and skips_zeros:
            continue
        for at in range(n_inner):
            right, cell = (
                large + positions[1, middle] + positions[_INNER, at],
                result + positions[2, middle] + at,
            )
            if shift:
                values[left + shift] = log_sum(values[left + shift], values[cell] + values[right])
                values[right + shift] = log_sum(values[right + shift], values[cell] + values[left])
            elif maximises:
                values[cell] = max(values[cell], values[left] + values[right])
            else:
                values[cell] = log_sum(values[cell], values[left] + values[right])


@helper(optsize=True)
def _write_posterior(plan: Steps, cells: Cells, table: int, masses: np.ndarray) -> None:
    """A table times its derivative is the joint mass of its variables, of which its own changes fastest."""
    top, total = -np.inf, 0.0
    for state in range(len(masses)):
        mass, cell = -np.inf if cells.logs else 0.0, plan.starts[table] + state
        while cell < plan.starts[table + 1]:
            term = _product(cells, cell, plan.starts[-1] + cell)
            mass, cell = log_sum(mass, term) if cells.logs else mass + term, cell + len(masses)
        masses[state], top = mass, max(top, mass)
    for state in range(len(masses)):
        masses[state] = math.exp(masses[state] - top) if cells.logs else masses[state]
        total += masses[state]
    for state in range(len(masses)):
        masses[state] /= total

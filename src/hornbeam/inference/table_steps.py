"""Turn an order of elimination into steps, each of which multiplies two whole tables into a third.

The last step of a bucket also sums or maximises over the bucket's variable. The tables are numbered: first
the network's own without their sliced axes, then the soft evidence, then the number 1, and then each step's
result. The last is the total.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.inference.greedy_order import Factors
from hornbeam.jit import Array1, Array2, bundle, helper, inlined, kernel
from hornbeam.jit.simd import lowest_bit

# The columns of a step. It runs three loops, over the axes from each of its offsets to the next: the inner
# loop is over axes that the small table lacks, so that each zero of the small table saves a whole loop.
SMALL, LARGE, ELIMINATED, MAXIMISES, IS_QUERIED, INNER_AXES, MIDDLE_AXES, OUTER_AXES, END_AXES = range(9)
# The columns of an axis: its variable and size, and its stride in each of the step's tables.
VARIABLE, SIZE, IN_SMALL, IN_LARGE, IN_RESULT = range(5)
NONE = -1

# The inner and the middle loop read lists of positions, which are this long at most, or as long as one axis.
MAX_LOOP = 256
_MAX_TABLES_PAIRED = 8

# The columns of a table's row while steps are made. Each bucket's tables are a linked list.
_FIRST_MEMBER, _END_MEMBER, _N_CELLS, _NEXT, _LEADS_TO_QUERY = range(5)
# The columns of a variable's row. Its bit stands for it in the masks of the bucket in hand.
_RANK, _BUCKET, _BIT, _SMALL_STRIDE, _LARGE_STRIDE = range(5)
# The places in `counts`.
_N_TABLES, _N_STEPS, _N_AXES = range(3)


@bundle
class Families(NamedTuple):
    """The shapes of a graph's tables."""

    sizes: Array1[np.int64]  # (variables,)
    starts: Array1[np.int64]  # (variables + 1,): where each family starts in `members`
    members: Array1[np.int64]  # each variable's parents, and then itself
    first_cells: Array1[np.int64]  # (variables + 1,): where each table starts among the graph's cells
    first_states: Array1[np.int64]  # (variables + 1,): where each variable starts in a list of all states


@bundle
class Steps(NamedTuple):
    """All that an elimination needs besides the numbers and the observed states."""

    variables: Array1[np.int64]  # those whose tables take part
    is_sliced: Array1[np.bool_]  # (variables,): whether the tables hold only the variable's known state
    starts: Array1[np.int64]  # (tables + 1,): each table's first cell, and then the number of cells
    steps: Array2[np.int64]
    axes: Array2[np.int64]


class _Draft(NamedTuple):
    sizes: np.ndarray
    variables: np.ndarray
    tables: np.ndarray
    members: np.ndarray  # each table's variables, the fastest changing first
    heads: np.ndarray  # each bucket's first table. The last bucket is for tables of one cell.
    steps: np.ndarray
    axes: np.ndarray
    counts: np.ndarray


@kernel(allocates=True, optsize=True)
def relevant_scopes(
    graph: Families, is_sliced: Array1[np.bool_], wanted: Array1[np.int64], n_soft: int
) -> tuple[Array1[np.int64], Array1[np.int64], Array1[np.int64]]:
    """The wanted variables with their ancestors, and the starts and members of the input tables' scopes.

    The first `n_soft` of the wanted have soft evidence. A sliced variable is no member.
    """
    n_variables = len(graph.sizes)
    is_reached, variables = np.zeros(n_variables, np.bool_), np.empty(n_variables, np.int64)
    n_reached = 0
    for variable in wanted:
        n_reached = _reach(is_reached, variables, n_reached, variable)
    place = 0
    while place < n_reached:
        for member in range(graph.starts[variables[place]], graph.starts[variables[place] + 1]):
            n_reached = _reach(is_reached, variables, n_reached, graph.members[member])
        place += 1

    starts = np.zeros(n_reached + n_soft + 1, np.int64)
    members = np.empty(len(graph.members) + n_soft, np.int64)
    table = end = 0
    for variable in range(n_variables):
        if is_reached[variable]:
            for member in range(graph.starts[variable + 1] - 1, graph.starts[variable] - 1, -1):
                members[end] = graph.members[member]
                end += not is_sliced[members[end]]
            variables[table], starts[table + 1] = variable, end
            table += 1
    for place in range(n_soft):
        members[end] = wanted[place]
        end += not is_sliced[members[end]]
        starts[table + place + 1] = end
    return variables[:n_reached], starts, members[:end]


@inlined
def _reach(is_reached: np.ndarray, variables: np.ndarray, n_reached: int, variable: int) -> int:
    if is_reached[variable]:
        return n_reached
    is_reached[variable], variables[n_reached] = True, variable
    return n_reached + 1


@kernel(allocates=True, optsize=True)
def make_steps(
    factors: Factors, order: Array1[np.int64], is_queried: Array1[np.bool_], max_width: int
) -> tuple[Array1[np.int64], Array2[np.int64], Array2[np.int64]]:
    """The starts, steps and axes of `Steps`, for some factors. Past stage 0, steps maximise.

    `is_queried` marks the first tables that a downward pass must reach. No bucket has over `max_width`
    variables, which is below 64.
    """
    starts, members, sizes = factors.starts, factors.members, factors.sizes
    n_inputs = len(starts) - 1
    max_steps = n_inputs + len(order) + 1
    draft = _Draft(
        sizes,
        np.zeros((len(sizes), 5), np.int64),
        np.zeros((n_inputs + 1 + max_steps, 5), np.int64),
        np.empty(len(members) + max_steps * max_width, np.int64),
        np.empty(len(order) + 1, np.int64),
        np.empty((max_steps, 9), np.int64),
        np.empty((max_steps * max_width, 5), np.int64),
        np.zeros(3, np.int64),
    )
    _place_inputs(draft, starts, members, order, is_queried)
    waiting, masks = np.empty((2, len(draft.tables)), np.int64), np.empty(64, np.int64)
    for bucket in range(len(order) + 1):
        variable = order[bucket] if bucket < len(order) else NONE
        _empty_bucket(draft, bucket, variable, n_inputs, waiting, masks)
        draft.steps[draft.counts[_N_STEPS] - 1, MAXIMISES] = variable != NONE and factors.stages[variable] > 0
    first_cells = np.zeros(draft.counts[_N_TABLES] + 1, np.int64)
    for table in range(len(first_cells) - 1):
        first_cells[table + 1] = first_cells[table] + draft.tables[table, _N_CELLS]
    return first_cells, draft.steps[: draft.counts[_N_STEPS]], draft.axes[: draft.counts[_N_AXES]]


@helper(optsize=True)
def _place_inputs(
    draft: _Draft, starts: np.ndarray, members: np.ndarray, order: np.ndarray, is_queried: np.ndarray
) -> None:
    for bucket in range(len(order)):
        draft.variables[order[bucket], _RANK], draft.variables[order[bucket], _BUCKET] = bucket, NONE
        draft.heads[bucket] = NONE
    draft.heads[len(order)] = NONE
    for place in range(len(members)):
        draft.members[place] = members[place]
    for table in range(len(starts)):  # The last is the number 1.
        _add_table(draft, starts[table], starts[min(table + 1, len(starts) - 1)])
        _put_in_bucket(draft, table)
        draft.tables[table, _LEADS_TO_QUERY] = table < len(is_queried) and is_queried[table]


@helper(optsize=True)
def _add_table(draft: _Draft, first: int, end: int) -> None:
    table, n_cells = draft.counts[_N_TABLES], 1
    for place in range(first, end):
        n_cells *= draft.sizes[draft.members[place]]
    draft.tables[table, _FIRST_MEMBER], draft.tables[table, _END_MEMBER] = first, end
    draft.tables[table, _N_CELLS] = n_cells
    draft.counts[_N_TABLES] += 1


@helper(optsize=True)
def _put_in_bucket(draft: _Draft, table: int) -> None:
    bucket = len(draft.heads) - 1
    for place in range(draft.tables[table, _FIRST_MEMBER], draft.tables[table, _END_MEMBER]):
        bucket = min(bucket, draft.variables[draft.members[place], _RANK])
    draft.tables[table, _NEXT], draft.heads[bucket] = draft.heads[bucket], table


@helper(optsize=True)
def _empty_bucket(
    draft: _Draft, bucket: int, variable: int, one: int, waiting: np.ndarray, bit_sizes: np.ndarray
) -> None:
    """Multiply a bucket's tables two at a time, the cheapest pair of the smallest few first.

    `waiting` is workspace for the tables and the masks of their scopes, and `bit_sizes` for a size a bit.
    """
    tables, masks = waiting[0], waiting[1]
    count, n_bits, table = 0, 0, draft.heads[bucket]
    while table != NONE:
        mask = 0
        for place in range(draft.tables[table, _FIRST_MEMBER], draft.tables[table, _END_MEMBER]):
            member = draft.members[place]
            if draft.variables[member, _BUCKET] != bucket:
                draft.variables[member, _BUCKET], draft.variables[member, _BIT] = bucket, n_bits
                bit_sizes[n_bits] = draft.sizes[member]
                n_bits += 1
            mask |= 1 << draft.variables[member, _BIT]
        count = _insert(draft, tables, masks, count, table, mask)
        table = draft.tables[table, _NEXT]

    while count > 2:
        first, second, least = 0, 0, np.inf
        for later in range(count - 1, max(count - _MAX_TABLES_PAIRED, 0), -1):
            for earlier in range(later - 1, max(count - _MAX_TABLES_PAIRED, 0) - 1, -1):
                n_terms = draft.tables[tables[earlier], _N_CELLS]
                if n_terms >= least:
                    break
                extra = masks[later] & ~masks[earlier]
                while extra:
                    n_terms, extra = n_terms * bit_sizes[lowest_bit(extra)], extra & (extra - 1)
                if n_terms < least:
                    first, second, least = earlier, later, float(n_terms)
        mask = masks[first] | masks[second]
        table = _add_step(draft, tables[second], tables[first], NONE)
        for place in range(first, count - 2):
            source = place + 1 + (place + 1 >= second)
            tables[place], masks[place] = tables[source], masks[source]
        count = _insert(draft, tables, masks, count - 2, table, mask)
    _put_in_bucket(draft, _add_step(draft, tables[1] if count == 2 else one, tables[0], variable))


@inlined
def _insert(draft: _Draft, tables: np.ndarray, masks: np.ndarray, count: int, table: int, mask: int) -> int:
    """Add to a list of tables that is sorted from the largest down. Returns its new length."""
    place = count
    while place and draft.tables[tables[place - 1], _N_CELLS] < draft.tables[table, _N_CELLS]:
        tables[place], masks[place] = tables[place - 1], masks[place - 1]
        place -= 1
    tables[place], masks[place] = table, mask
    return count + 1


@helper(optsize=True)
def _add_step(draft: _Draft, small: int, large: int, eliminated: int) -> int:
    """Add the step that multiplies two tables, and return its result, whose axes follow the loops."""
    variables, tables, members, counts = draft.variables, draft.tables, draft.members, draft.counts
    for table, column in (small, _SMALL_STRIDE), (large, _LARGE_STRIDE):
        stride = 1
        for place in range(tables[table, _FIRST_MEMBER], tables[table, _END_MEMBER]):
            variables[members[place], column] = stride
            stride *= draft.sizes[members[place]]

    step = draft.steps[counts[_N_STEPS]]
    step[SMALL], step[LARGE], step[ELIMINATED], step[MAXIMISES] = small, large, eliminated, 0
    step[IS_QUERIED] = tables[small, _LEADS_TO_QUERY] | tables[large, _LEADS_TO_QUERY]
    step[INNER_AXES], length = counts[_N_AXES], 1
    for place in range(tables[large, _FIRST_MEMBER], tables[large, _END_MEMBER]):
        member = members[place]
        is_short = length == 1 or length * draft.sizes[member] <= MAX_LOOP
        if is_short and member != eliminated and not variables[member, _SMALL_STRIDE]:
            length *= draft.sizes[member]
            _add_axis(draft, member)
    # The next axes come back to the cells that the inner loop has just had.
    step[MIDDLE_AXES] = counts[_N_AXES]
    if eliminated != NONE:
        _add_axis(draft, eliminated)
    for place in range(tables[small, _FIRST_MEMBER], tables[small, _END_MEMBER]):
        if not variables[members[place], _LARGE_STRIDE]:
            _add_axis(draft, members[place])
    for place in range(tables[large, _FIRST_MEMBER], tables[large, _END_MEMBER]):
        _add_axis(draft, members[place])
    step[END_AXES], axis, length = counts[_N_AXES], step[MIDDLE_AXES], 1
    while axis < step[END_AXES] and (length == 1 or length * draft.axes[axis, SIZE] <= MAX_LOOP):
        length, axis = length * draft.axes[axis, SIZE], axis + 1
    step[OUTER_AXES] = axis

    result, stride = counts[_N_TABLES], 1
    first = end = tables[result - 1, _END_MEMBER]
    for axis in range(step[INNER_AXES], step[END_AXES]):
        draft.axes[axis, IN_RESULT] = 0
        if draft.axes[axis, VARIABLE] != eliminated:
            members[end], draft.axes[axis, IN_RESULT] = draft.axes[axis, VARIABLE], stride
            end, stride = end + 1, stride * draft.axes[axis, SIZE]
    _add_table(draft, first, end)
    tables[result, _LEADS_TO_QUERY] = step[IS_QUERIED]
    counts[_N_STEPS] += 1
    return result


@helper(optsize=True)
def _add_axis(draft: _Draft, variable: int) -> None:
    """Make a variable the step's next axis, unless it already is one. That uses up its strides."""
    axis, row = draft.axes[draft.counts[_N_AXES]], draft.variables[variable]
    if row[_SMALL_STRIDE] or row[_LARGE_STRIDE]:
        axis[VARIABLE], axis[SIZE] = variable, draft.sizes[variable]
        axis[IN_SMALL], axis[IN_LARGE] = row[_SMALL_STRIDE], row[_LARGE_STRIDE]
        row[_SMALL_STRIDE] = row[_LARGE_STRIDE] = 0
        draft.counts[_N_AXES] += 1

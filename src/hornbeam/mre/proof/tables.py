"""A case's tables, kept apart as prior and likelihood, in the form that `likelihood_bound` works on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.lanes import Floats
from hornbeam.mre.problem import Problem
from hornbeam.network.circuit.graph import Graph

PRIOR, LIKELIHOOD, USED = range(3)
NONE = -1
# Likelihoods are raised to this, which keeps a bound valid; smaller priors void the bound.
TINY = 1e-150
MOST_BUCKET_CELLS = 1 << 18
_SPARE_CELLS = 1 << 21

Records = Any  # NumPy record arrays, of the types below

_VARIABLE = np.dtype(
    [
        ("n_states", np.int32),
        ("first_item", np.int32),  # NONE unless it is a target
        ("state", np.int32),  # the state that x gives it, or NONE
        ("free", np.bool_),  # it is a target that an extension of x may still set
        ("needed", np.bool_),  # it is not barren
        ("latest_axis", np.int32),  # the head of the list of the axes that are this variable's
        ("stamp", np.int64),  # equal to the bucket's while the variable is in it
        ("prior_stamp", np.int64),  # likewise, while it is in one of the bucket's prior tables
        ("stride", np.int32),  # in the table being multiplied in, else 0
        ("cost", np.float64),  # of eliminating it now; infinite if no likelihood depends on it
    ],
    align=True,
)
_TABLE = np.dtype(
    [
        ("start", np.int32),
        ("first_axis", np.int32),
        ("end_axis", np.int32),
        ("kind", np.int32),
        ("child", np.int32),  # the variable whose conditional distribution it is, or NONE
    ]
)
_AXIS = np.dtype([("variable", np.int32), ("stride", np.int32), ("table", np.int32), ("earlier", np.int32)])


class Tables(NamedTuple):
    """The case's own tables, axes and cells come first in their arrays. The rest is working space."""

    variables: Records
    tables: Records  # likelihoods, then priors with children before parents
    axes: Records
    cells: Floats
    bucket: NDArray[np.int32]  # the variables that share a table with the one being eliminated
    index: NDArray[np.int32]
    products: Floats  # (2, MOST_BUCKET_CELLS): a bucket's prior and its likelihood
    used: NDArray[np.int64]  # see the names below
    n_own_tables: int  # 0 if the bound cannot be used
    n_own_cells: int


N_TABLES, N_AXES, N_CELLS, STAMP, WORK = range(5)


def tables_of(problem: Problem) -> Tables:
    graph, layout, inputs = problem.compiler.graph, problem.posterior.layout, problem.posterior.inputs
    observed, _ = graph.split_evidence(problem.likelihoods)
    upstream = graph.with_ancestors(problem.items.variables)
    likelihoods: list[tuple[int, tuple[int, ...], Floats]] = []
    priors = {}
    for position, (scope, start, size) in enumerate(
        zip(layout.scopes, layout.starts, layout.sizes, strict=True)
    ):
        if layout.is_likelihood[position]:
            likelihoods.append((NONE, scope, inputs[start : start + size]))
            continue
        variable = layout.variables[position]
        if variable not in upstream:
            priors[variable] = (variable, scope, inputs[start : start + size])
            continue
        # The targets' prior does not know the evidence, so an observed ancestor is hidden from it.
        priors[variable] = (variable, graph.family(variable), graph.tables[variable].ravel())
        if variable in observed:
            likelihoods.append((NONE, (variable,), np.arange(graph.sizes[variable]) == observed[variable]))
    own = likelihoods + [priors[variable] for variable in _children_first(graph, list(priors))]
    number = {variable: position for position, variable in enumerate(priors)}

    variables = np.zeros(len(number), _VARIABLE).view(np.recarray)
    variables.n_states = [graph.sizes[variable] for variable in number]
    variables.first_item = variables.state = NONE
    variables.first_item[[number[target] for target in problem.items.variables]] = problem.items.firsts[:-1]

    table_rows, axis_rows, n_cells = [], [], 0
    for child, scope, values in own:
        stride, first_axis = 1, len(axis_rows)
        for variable in reversed(scope):
            axis_rows.append((number[variable], stride, len(table_rows), NONE))
            stride *= graph.sizes[variable]
        kind = LIKELIHOOD if child == NONE else PRIOR
        table_rows.append((n_cells, first_axis, len(axis_rows), kind, number.get(child, NONE)))
        n_cells += len(values)

    cells = np.empty(n_cells + _SPARE_CELLS)
    np.concatenate([values for _, _, values in own], out=cells[:n_cells])
    prior_cells = cells[table_rows[len(likelihoods)][0] : n_cells]
    return Tables(
        variables,
        _with_room(table_rows, _TABLE, len(table_rows) + 8 * len(variables)),
        _with_room(axis_rows, _AXIS, len(axis_rows) + 64 * len(variables)),
        cells,
        bucket=np.empty(len(variables), np.int32),
        index=np.empty(MOST_BUCKET_CELLS, np.int32),
        products=np.empty((2, MOST_BUCKET_CELLS)),
        used=np.zeros(5, np.int64),
        n_own_tables=0 if np.any((prior_cells > 0) & (prior_cells < TINY)) else len(table_rows),
        n_own_cells=n_cells,
    )


def _with_room(rows: list[Any], kind: np.dtype, spare: int) -> Records:
    records = np.zeros(len(rows) + spare, kind)
    records[: len(rows)] = rows
    return records.view(np.recarray)


def _children_first(graph: Graph, variables: list[int]) -> list[int]:
    reached = graph.with_ancestors(variables)
    n_children = dict.fromkeys(reached, 0)
    for variable in reached:
        for parent in graph.parents[variable]:
            n_children[parent] += 1
    order = sorted(variable for variable in reached if not n_children[variable])
    for variable in order:
        for parent in graph.parents[variable]:
            n_children[parent] -= 1
            if not n_children[parent]:
                order.append(parent)
    wanted = set(variables)
    return [variable for variable in order if variable in wanted]

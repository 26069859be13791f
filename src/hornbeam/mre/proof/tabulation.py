"""Fill the likelihood bound's tables from a case's circuits."""

from graphlib import TopologicalSorter
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.blank import BLANK
from hornbeam.inference.circuits.circuit import Circuit
from hornbeam.inference.graph import Graph
from hornbeam.inference.items import Items
from hornbeam.jit.simd import NARROW, Floats
from hornbeam.mre.problem import Problem
from hornbeam.mre.proof.tables import (
    AXIS,
    LIKELIHOOD,
    MAX_BUCKET_CELLS,
    NONE,
    PRIOR,
    TABLE,
    USED,
    VARIABLE,
    BoundTables,
)

_SPARE_CELLS = 1 << 21
_SPARE_TABLES_PER_VARIABLE, _SPARE_AXES_PER_VARIABLE = 8, 64


class Template(NamedTuple):
    """The part of `BoundTables` that depends only on which variables are observed.

    Records are kept as bytes, which are many times quicker to copy. Tables and axes end in spare rows.
    """

    variables: bytes
    tables: bytes
    axes: bytes
    n_tables: int  # without the spare ones
    cells: Floats  # Those after the posterior circuit's inputs: whole tables, then zeros for `indicators`.
    indicators: dict[int, int]  # for each observed ancestor of the targets, the first cell of its evidence
    observed: list[int]  # the variables of the first likelihood tables
    targets: NDArray[np.int32]  # their places in `variables`
    is_root: NDArray[np.bool_]  # for each target


def tables_of(circuit: Circuit, template: Template) -> BoundTables:
    """The tables of a posterior circuit, with workspace for the bound."""
    states = circuit.evidence.states
    n_cells = len(circuit.inputs) + len(template.cells)
    cells = np.empty(n_cells + _SPARE_CELLS)
    view = cells.data  # NumPy's own copying would hand the GIL over.
    view[: len(circuit.inputs)], view[len(circuit.inputs) : n_cells] = (
        circuit.inputs.data,
        template.cells.data,
    )
    for variable, start in template.indicators.items():
        cells[start + states[variable]] = 1.0
    tables = np.frombuffer(bytearray(template.tables), TABLE)
    if BLANK in states.values():
        tables["kind"][[table for table, v in enumerate(template.observed) if states[v] == BLANK]] = USED
    variables = np.frombuffer(bytearray(template.variables), VARIABLE)
    return BoundTables(
        variables,
        tables,
        np.frombuffer(bytearray(template.axes), AXIS),
        cells,
        bucket=np.empty(len(variables), np.int32),
        places=np.empty((2, MAX_BUCKET_CELLS), np.int32),
        products=np.empty((2, MAX_BUCKET_CELLS + NARROW)),
        reduced=np.empty((2, MAX_BUCKET_CELLS + NARROW)),
        used=np.zeros(5, np.int64),
        n_own_tables=template.n_tables,
        n_own_cells=n_cells,
    )


def template_of(problem: Problem) -> Template:
    """The template that the cases of one layout share."""
    return problem.cache.get(
        (problem.posterior.layout, Template),
        lambda: _template(problem.cache.graph, problem.posterior, problem.items),
        lambda made: len(made.tables) + len(made.axes) + made.cells.nbytes,
    )


def _template(graph: Graph, circuit: Circuit, items: Items) -> Template:
    # The targets' prior does not know the evidence, so their ancestors keep their whole tables. An
    # observed ancestor counts as hidden, and its evidence as a likelihood.
    layout, upstream = circuit.layout, sorted(graph.with_ancestors(items.variables))
    hidden = [variable for variable in upstream if variable in circuit.evidence.states]
    likelihoods, priors = [], {}
    for table, place in enumerate(zip(layout.starts[:-1].tolist(), layout.scopes, strict=True)):
        if layout.is_likelihood[table]:
            likelihoods.append(place)
        else:
            priors[layout.variables[table]] = place
    start = len(circuit.inputs)
    for variable in upstream:
        priors[variable] = start, graph.family(variable)
        start += len(graph.table(variable))
    indicators = {}
    for variable in hidden:
        indicators[variable] = start
        likelihoods.append((start, (variable,)))
        start += graph.sizes[variable]

    number = {variable: position for position, variable in enumerate(priors)}
    variables = np.zeros(len(number), VARIABLE)
    variables["n_states"] = [graph.sizes[variable] for variable in number]
    variables["first_item"] = variables["state"] = NONE
    targets = np.array([number[target] for target in items.variables], np.int32)
    variables["first_item"][targets] = items.firsts[:-1]

    tables: list[tuple[Any, ...]] = []
    axes: list[tuple[int, ...]] = []

    def add_table(start: int, scope: tuple[int, ...], *details: float) -> None:
        stride, first_axis = 1, len(axes)
        for variable in reversed(scope):
            axes.append((number[variable], stride, len(tables), NONE))
            stride *= graph.sizes[variable]
        tables.append((start, first_axis, len(axes), *details))

    for place in likelihoods:
        add_table(*place, LIKELIHOOD, NONE, 1.0)
    parents_first = TopologicalSorter({v: graph.parents[v] for v in priors}).static_order()
    for child in reversed([v for v in parents_first if v in priors]):
        cells = graph.table(child)
        add_table(*priors[child], PRIOR, number[child], cells.min(where=cells > 0, initial=1.0))
    whole_tables = [graph.table(variable) for variable in upstream]
    return Template(
        variables.tobytes(),
        np.array(tables, TABLE).tobytes() + bytes(TABLE.itemsize * _SPARE_TABLES_PER_VARIABLE * len(number)),
        np.array(axes, AXIS).tobytes() + bytes(AXIS.itemsize * _SPARE_AXES_PER_VARIABLE * len(number)),
        len(tables),
        np.concatenate([*whole_tables, np.zeros(sum(graph.sizes[variable] for variable in hidden))]),
        indicators,
        list(compress(layout.variables, layout.is_likelihood)),
        targets,
        np.array([not graph.parents[target] for target in items.variables]),
    )

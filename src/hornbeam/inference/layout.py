"""Which tables a circuit needs and where their numbers lie, whatever the observed states are."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.graph import BLANK, Graph, SplitEvidence
from hornbeam.inference.plan import Plan, make_plan
from hornbeam.jit import kernel
from hornbeam.jit.simd import Floats


class Inputs(NamedTuple):
    cells: Floats
    log_scale: float  # what the likelihoods were divided by
    log_min_product: float  # no product of the tables' positive entries is lower


class _Sources(NamedTuple):
    """Where a graph's tables lie in its cells."""

    places: NDArray[np.int64]  # of each input, were every observed state the first
    observed_axes: NDArray[np.int64]  # rows of (table, which observation, its stride), by table


@dataclass(frozen=True, eq=False)
class Layout:
    """The inputs are the variables' tables without their observed axes, then any soft evidence."""

    variables: list[int]
    scopes: list[tuple[int, ...]]  # of each input table
    starts: NDArray[np.int64]  # each input table's first cell, then the number of cells
    is_likelihood: NDArray[np.bool_]  # the table says nothing about the queried variables' prior
    plan: Plan
    sources: _Sources

    @property
    def n_bytes(self) -> int:
        return self.plan.steps.nbytes + self.plan.axes.nbytes + self.sources.places.nbytes

    def inputs(self, graph: Graph, evidence: SplitEvidence) -> Inputs:
        """With each likelihood table scaled to a largest entry of 1, many observations rarely underflow."""
        cells = np.empty(self.plan.n_inputs)
        if evidence.soft:
            cells[len(self.sources.places) :] = np.concatenate(list(evidence.soft.values()))
        states = np.fromiter(evidence.states.values(), np.int64)
        return Inputs(
            cells, *_fill_inputs(self.sources, self.starts, self.is_likelihood, graph.cells, states, cells)
        )


def make_layout(
    graph: Graph, queried: tuple[int, ...], evidence: SplitEvidence, memory_limit: float
) -> Layout:
    observed = {variable: position for position, variable in enumerate(evidence.states)}
    upstream = graph.with_ancestors(queried)
    variables = sorted(graph.with_ancestors([*queried, *observed, *evidence.soft]))
    scopes = [tuple(axis for axis in graph.family(v) if axis not in observed) for v in variables]
    scopes += [(variable,) for variable in evidence.soft]
    plan = make_plan(scopes, queried, graph.sizes, memory_limit)

    sources, observed_axes = [np.empty(0, np.int64)], []
    for table, variable in enumerate(variables):
        places, stride = np.array([graph.starts[variable]]), 1
        for axis in reversed(graph.family(variable)):
            if axis in observed:
                observed_axes.append((table, observed[axis], stride))
            else:
                places = np.add.outer(stride * np.arange(graph.sizes[axis]), places).ravel()
            stride *= graph.sizes[axis]
        sources.append(places)
    sizes = (math.prod(graph.sizes[axis] for axis in scope) for scope in scopes)
    is_likelihood = [v in observed and v not in upstream for v in variables] + [True] * len(evidence.soft)
    return Layout(
        variables,
        scopes,
        starts=np.array([0, *accumulate(sizes)], np.int64),
        is_likelihood=np.array(is_likelihood, np.bool_),
        plan=plan,
        sources=_Sources(np.concatenate(sources), np.array(observed_axes, np.int64).reshape(-1, 3)),
    )


@kernel(_nrt=False, nogil=False, optsize=True)  # Too short to be worth handing the GIL over.
def _fill_inputs(
    sources: _Sources,
    starts: NDArray[np.int64],
    is_likelihood: NDArray[np.bool_],
    graph_cells: Floats,
    states: NDArray[np.int64],
    cells: Floats,
) -> tuple[float, float]:
    """Fill the cells that come from the graph, and scale all. Returns the logs of `Inputs`."""
    axes, axis, log_scale, log_min_product = sources.observed_axes, 0, 0.0, 0.0
    for table in range(len(is_likelihood)):
        shift, is_blank, top, least = 0, False, 0.0, np.inf
        while axis < len(axes) and axes[axis, 0] == table:
            state = states[axes[axis, 1]]
            shift, is_blank, axis = shift + state * axes[axis, 2], is_blank or state == BLANK, axis + 1
        for cell in range(starts[table], starts[table + 1]):
            if cell < len(sources.places):
                cells[cell] = 1.0 if is_blank else graph_cells[sources.places[cell] + shift]
            top, least = max(top, cells[cell]), min(least, cells[cell] if cells[cell] > 0 else np.inf)
        scale = top if is_likelihood[table] and top > 0 else 1.0
        for cell in range(starts[table], starts[table + 1]):
            cells[cell] /= scale
        log_scale += np.log(scale)
        log_min_product += np.log(min(least / scale, 1.0))
    return log_scale, log_min_product

"""Find an order of elimination by a greedy heuristic, on a moral graph whose fill-in is kept up to date."""

from typing import NamedTuple

import numpy as np

from hornbeam.jit import Array1, Out1, bundle, helper, inlined, kernel

N_HEURISTICS = 3
_FILL, _WEIGHTED_FILL, _SIZE = range(N_HEURISTICS)

# Past this many neighbours a variable is a last resort.
_MAX_NEIGHBOURS_SCORED = 48
MANY_ENTRIES = 1e300  # A count of entries stops here, so that it stays finite.
_NONE = -1

# The columns of a variable's row. Its fill-in is the weight of the pairs of its neighbours that lack an edge.
_FIRST_EDGE, _DEGREE, _WEIGHT, _WEIGHT_AROUND, _FILL_IN, _MARK, _IS_LEFT, _IS_STALE = range(8)
# The columns of an edge's row. Each variable's edges are a linked list.
_TO, _NEXT = range(2)
# The columns of a variable's cost, which are compared in this order.
_STAGE, _SCORE, _TIE_BREAK = range(3)
# The places in `counts`.
_N_EDGES, _N_STALE, _LAST_MARK, _RANDOM = range(4)


@bundle
class Factors(NamedTuple):
    """What is to be eliminated."""

    starts: Array1[np.int64]  # where each factor's scope starts in `members`, and then where the last ends
    members: Array1[np.int64]
    sizes: Array1[np.int64]  # for each variable, whether or not a factor holds it
    stages: Array1[np.int64]  # for each variable. Stages rise along an order.


class _MoralGraph(NamedTuple):
    sizes: np.ndarray
    variables: np.ndarray
    costs: np.ndarray
    winners: np.ndarray  # a tournament tree: node i holds the cheaper variable of the nodes 2i and 2i + 1
    stale: np.ndarray  # the variables whose costs are out of date
    counts: np.ndarray


@kernel(allocates=True, optsize=True)
def greedy_order(
    factors: Factors, attempt: int, max_entries: float, order: Out1[np.int64]
) -> tuple[int, float]:
    """Write an order for some factors. Returns its length, and its buckets' entries.

    Stages rise along the order, which is abandoned past `max_entries`. The attempts take the heuristics in
    turn: first each as it is, and then with noise.
    """
    starts, members, n_variables = factors.starts, factors.members, len(factors.sizes)
    graph = _MoralGraph(
        factors.sizes,
        np.zeros((n_variables, 8), np.int64),
        np.empty((n_variables, 3), np.float64),
        np.empty(2 * n_variables + 2, np.int64),
        np.empty(n_variables, np.int64),
        np.zeros(4, np.int64),
    )
    _start(graph, members, factors.stages, attempt)
    n_edges = 0
    for factor in range(len(starts) - 1):
        n_edges += (starts[factor + 1] - starts[factor]) ** 2
    edges = np.empty((2 * n_edges, 2), np.int64)
    for factor in range(len(starts) - 1):
        _join_all(graph, edges, members, starts[factor], starts[factor + 1])

    around = np.empty(n_variables, np.int64)
    length, n_entries = 0, 0.0
    while n_entries <= max_entries:
        variable = _cheapest(graph, edges, attempt)
        if variable == _NONE:
            break
        order[length] = variable
        length += 1
        n_entries = min(n_entries + _bucket_size(graph, edges, variable), MANY_ENTRIES)
        degree, n_edges = graph.variables[variable, _DEGREE], graph.counts[_N_EDGES]
        if n_entries <= max_entries:
            if n_edges + degree**2 > len(edges):
                larger = np.empty((2 * (n_edges + degree**2), 2), np.int64)
                for edge in range(n_edges):
                    larger[edge, _TO], larger[edge, _NEXT] = edges[edge, _TO], edges[edge, _NEXT]
                edges = larger
            _eliminate(graph, edges, variable, around)
    return length, n_entries


@helper(optsize=True)
def _start(graph: _MoralGraph, members: np.ndarray, stages: np.ndarray, attempt: int) -> None:
    """Make a graph without edges of the variables that some factor holds."""
    graph.counts[_RANDOM] = attempt
    for node in range(len(graph.winners)):
        graph.winners[node] = _NONE
    for variable in members:
        graph.variables[variable, _FIRST_EDGE], graph.variables[variable, _IS_LEFT] = _NONE, 1
        is_weighted = attempt % N_HEURISTICS == _WEIGHTED_FILL
        graph.variables[variable, _WEIGHT] = graph.sizes[variable] if is_weighted else 1
        graph.costs[variable, _STAGE] = stages[variable]
        _make_stale(graph, variable)


@inlined
def _make_stale(graph: _MoralGraph, variable: int) -> None:
    if not graph.variables[variable, _IS_STALE]:
        graph.variables[variable, _IS_STALE] = 1
        graph.stale[graph.counts[_N_STALE]] = variable
        graph.counts[_N_STALE] += 1


@helper(optsize=True)
def _join_all(graph: _MoralGraph, edges: np.ndarray, clique: np.ndarray, start: int, end: int) -> None:
    """Add the edges that some variables lack between them."""
    variables = graph.variables
    for place in range(start, end - 1):
        one = clique[place]
        graph.counts[_LAST_MARK] += 1
        mark, edge = graph.counts[_LAST_MARK], variables[one, _FIRST_EDGE]
        while edge != _NONE:
            variables[edges[edge, _TO], _MARK] = mark * variables[edges[edge, _TO], _IS_LEFT]
            edge = edges[edge, _NEXT]
        for later in range(place + 1, end):
            other = clique[later]
            if variables[other, _MARK] == mark:
                continue
            # The common neighbours no longer lack this edge.
            common, edge = 0, variables[other, _FIRST_EDGE] if variables[one, _DEGREE] else _NONE
            while edge != _NONE:
                third = edges[edge, _TO]
                if variables[third, _MARK] == mark:
                    common += variables[third, _WEIGHT]
                    variables[third, _FILL_IN] -= variables[one, _WEIGHT] * variables[other, _WEIGHT]
                    _make_stale(graph, third)
                edge = edges[edge, _NEXT]
            _add_neighbour(graph, edges, one, other, common)
            _add_neighbour(graph, edges, other, one, common)
            variables[other, _MARK] = mark


@inlined
def _add_neighbour(graph: _MoralGraph, edges: np.ndarray, variable: int, new: int, common: int) -> None:
    """`common` is the weight of the neighbours that the two share."""
    variables, edge = graph.variables, graph.counts[_N_EDGES]
    edges[edge, _TO], edges[edge, _NEXT] = new, variables[variable, _FIRST_EDGE]
    variables[variable, _FIRST_EDGE], graph.counts[_N_EDGES] = edge, edge + 1
    variables[variable, _FILL_IN] += variables[new, _WEIGHT] * (variables[variable, _WEIGHT_AROUND] - common)
    variables[variable, _WEIGHT_AROUND] += variables[new, _WEIGHT]
    variables[variable, _DEGREE] += 1


@helper(optsize=True)
def _eliminate(graph: _MoralGraph, edges: np.ndarray, variable: int, around: np.ndarray) -> None:
    """Join up a variable's neighbours and remove it. `_bucket_size` must have pruned its edges."""
    variables = graph.variables
    degree, edge = variables[variable, _DEGREE], variables[variable, _FIRST_EDGE]
    for place in range(degree):
        around[place], edge = edges[edge, _TO], edges[edge, _NEXT]
    if variables[variable, _FILL_IN]:
        _join_all(graph, edges, around, 0, degree)
    variables[variable, _IS_LEFT] = 0
    _make_stale(graph, variable)
    weight = variables[variable, _WEIGHT]
    for place in range(degree):
        other = around[place]
        variables[other, _WEIGHT_AROUND] -= weight
        variables[other, _DEGREE] -= 1
        shared = variables[variable, _WEIGHT_AROUND] - variables[other, _WEIGHT]
        variables[other, _FILL_IN] -= weight * (variables[other, _WEIGHT_AROUND] - shared)
        _make_stale(graph, other)


@helper(optsize=True)
def _bucket_size(graph: _MoralGraph, edges: np.ndarray, variable: int) -> float:
    """The entries of a variable's bucket. On the way this drops its edges to the eliminated variables."""
    size, last, edge = float(graph.sizes[variable]), _NONE, graph.variables[variable, _FIRST_EDGE]
    while edge != _NONE:
        if graph.variables[edges[edge, _TO], _IS_LEFT]:
            size, last = min(size * float(graph.sizes[edges[edge, _TO]]), MANY_ENTRIES), edge
        elif last == _NONE:
            graph.variables[variable, _FIRST_EDGE] = edges[edge, _NEXT]
        else:
            edges[last, _NEXT] = edges[edge, _NEXT]
        edge = edges[edge, _NEXT]
    return size


@helper(optsize=True)
def _cheapest(graph: _MoralGraph, edges: np.ndarray, attempt: int) -> int:
    """Bring the stale costs up to date, and return the variable of least cost."""
    winners = graph.winners
    for place in range(graph.counts[_N_STALE]):
        variable = graph.stale[place]
        graph.variables[variable, _IS_STALE] = 0
        node = len(graph.sizes) + variable
        winners[node] = _NONE
        if graph.variables[variable, _IS_LEFT]:
            _score(graph, edges, variable, attempt)
            winners[node] = variable
        while node > 1:
            one, other = winners[node], winners[node ^ 1]
            node >>= 1
            winner = one if _is_cheaper(graph.costs, one, other) else other
            if winner == winners[node] and winner != variable:
                break
            winners[node] = winner
    graph.counts[_N_STALE] = 0
    return winners[1]


@inlined
def _score(graph: _MoralGraph, edges: np.ndarray, variable: int, attempt: int) -> None:
    score, tie_break = np.inf, float(graph.variables[variable, _DEGREE])
    if tie_break <= _MAX_NEIGHBOURS_SCORED:
        score, tie_break = float(graph.variables[variable, _FILL_IN]), _bucket_size(graph, edges, variable)
        if attempt % N_HEURISTICS == _SIZE:
            score, tie_break = (tie_break if score else 0.0), score
        if attempt >= N_HEURISTICS:
            graph.counts[_RANDOM] = graph.counts[_RANDOM] * 48271 % 2147483647  # Lehmer's generator
            score *= 1 + graph.counts[_RANDOM] / 2**32
    graph.costs[variable, _SCORE], graph.costs[variable, _TIE_BREAK] = score, tie_break


@inlined
def _is_cheaper(costs: np.ndarray, one: int, other: int) -> bool:
    if one == _NONE or other == _NONE:
        return other == _NONE
    for column in range(3):
        if costs[one, column] != costs[other, column]:
            return costs[one, column] < costs[other, column]
    return one < other

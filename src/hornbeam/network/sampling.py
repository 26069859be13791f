"""Forward sampling: each variable from its table, given its parents, for many cases at once."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hornbeam.network.nodes import Node, NoisyMax, Probabilities
from hornbeam.table.frames import make_frame

if TYPE_CHECKING:
    import polars as pl

States = NDArray[np.intp]

_CELLS_PER_BATCH = 1 << 22


def conditional_rows(
    table: Probabilities | NoisyMax, parents: Sequence[States], n_cases: int
) -> Probabilities:
    """A variable's distribution given each case's states of its parents, as (cases, states)."""
    if not isinstance(table, NoisyMax):
        rows = table.reshape(-1, table.shape[-1]).take(row_numbers(parents, table.shape[:-1]), axis=0)
        return rows if parents else np.broadcast_to(rows, (n_cases, table.shape[-1]))
    this_or_milder = np.tile(table.leak[::-1].cumsum(), (n_cases, 1))
    for effect, states in zip(table.effects, parents, strict=True):
        this_or_milder *= effect[:, ::-1].cumsum(axis=1).take(states, axis=0)
    return np.diff(this_or_milder, prepend=0)[:, ::-1]


def row_numbers(states: Sequence[States], sizes: Sequence[int]) -> States:
    """Each case's row in a table over some variables, of which the last changes fastest."""
    if not sizes:
        return np.zeros(1, np.intp)
    rows = states[0].astype(np.intp)
    for column, size in zip(states[1:], sizes[1:], strict=True):
        rows *= size
        rows += column
    return rows


def draw_states(weights: Probabilities, rng: "np.random.Generator") -> States:
    """Draw one state for each row, in proportion to the row's weights."""
    return _draw_from_rows(weights, np.arange(len(weights)), rng)


def draw_given_parents(
    table: Probabilities | NoisyMax, parents: Sequence[States], n_cases: int, rng: "np.random.Generator"
) -> States:
    """Draw a variable's state in each case, given that case's states of its parents."""
    if isinstance(table, NoisyMax) or table.size > n_cases * table.shape[-1]:
        return draw_states(conditional_rows(table, parents, n_cases), rng)
    rows = row_numbers(parents, table.shape[:-1]) if parents else np.zeros(n_cases, np.intp)
    return _draw_from_rows(table.reshape(-1, table.shape[-1]), rows, rng)


def _draw_from_rows(weights: Probabilities, rows: States, rng: "np.random.Generator") -> States:
    from hornbeam.network.draw_kernel import fill_draws  # Reading a network needs no kernel.

    states = np.empty(len(rows), np.intp)
    fill_draws(np.ascontiguousarray(weights, np.float64), rows, rng.random(len(rows)), states)
    return states


def batch_size(sizes: Sequence[int]) -> int:
    """How many cases to draw at once, of variables with these numbers of states."""
    return max(1, _CELLS_PER_BATCH // max(len(sizes), *sizes))


def sample_batches(
    nodes: Sequence[Node], order: Sequence[int], n_cases: int, rng: "np.random.Generator"
) -> Iterator["pl.DataFrame"]:
    """Draw frames with a column of states for each variable. `order` has parents before their children."""
    names = make_frame({"states": [state for node in nodes for state in node.states]})["states"]
    sizes, index = [len(node.states) for node in nodes], {node.name: v for v, node in enumerate(nodes)}
    firsts, size = np.cumsum([0, *sizes[:-1]], dtype=np.uint32), batch_size(sizes)
    for start in range(0, n_cases, size):
        n_rows = min(size, n_cases - start)
        drawn = np.empty((len(nodes), n_rows), np.uint32)
        for variable in order:
            parents = [drawn[index[parent]] for parent in nodes[variable].parents]
            drawn[variable] = draw_given_parents(nodes[variable].table, parents, n_rows, rng)
        drawn += firsts[:, None]
        cells = names.gather(drawn.ravel())  # A call for each column would cost more than its cells.
        yield make_frame({name: cells.slice(v * n_rows, n_rows) for name, v in index.items()})

"""The numbers of a network as its author gave them: full tables, and a noisy-MAX's effects and leak."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.arithmetic import log_of, log_sum
from hornbeam.inference.graph import Graph
from hornbeam.jit.simd import Floats
from hornbeam.network.gates import reversed_noisy_or
from hornbeam.network.model import Network, arrays_of, with_tables_of
from hornbeam.network.nodes import NoisyMax

Kind = Literal["table", "effect", "leak"]


class Block(NamedTuple):
    """Rows of probabilities over one variable's states, of which each case uses exactly one."""

    variable: int
    kind: Kind
    given: tuple[int, ...]  # the variables whose states choose the row
    rows: Floats  # (rows, states)
    absent: int = -1  # a noisy-MAX's absent state, which is the last but in a noisy-OR that lists it first

    @property
    def by_severity(self) -> slice:
        """The index that puts the states in the order of a `NoisyMax`, and back."""
        return slice(None, None, -1 if self.absent == 0 else 1)

    def free_rows(self) -> NDArray[np.bool_]:
        """Whether each row may change. An inactive state's row is part of what makes a noisy-MAX."""
        if self.kind == "effect":
            return np.delete(self.rows, self.absent, axis=1).sum(axis=1) > 0
        return np.ones(len(self.rows), np.bool_)


def blocks_of(network: Network, variable: int) -> list[Block]:
    """A variable's table as one block, or else the effect of each of its parents and then its leak."""
    arrays = arrays_of(network)
    parents, reversed_noisy = arrays.parents[variable], reversed_noisy_or(network.nodes[variable])
    table = reversed_noisy or arrays.tables[variable]
    if not isinstance(table, NoisyMax):
        return [Block(variable, "table", parents, table.reshape(-1, table.shape[-1]))]
    step, absent = (-1, 0) if reversed_noisy else (1, arrays.sizes[variable] - 1)
    effects = zip(parents, table.effects, strict=True)
    return [
        *(Block(variable, "effect", (parent,), effect[:, ::step], absent) for parent, effect in effects),
        Block(variable, "leak", (), np.array([table.leak])[:, ::step], absent),
    ]


def block_derivatives(graph: Graph, blocks: list[Block], by_table: Mapping[int, Floats]) -> Iterator[Floats]:
    """The log derivatives by each block of a variable, from those by the graph's tables: the chain rule.

    All the arrays have a first axis for the masses of which they are the derivatives.
    """
    variable = blocks[0].variable
    if blocks[0].kind == "table":
        yield by_table[variable].reshape(-1, *blocks[0].rows.shape)
        return
    order = blocks[0].by_severity
    *effects, leak = (block.rows[:, order] for block in blocks)
    # The first link of a chain joins the leak and one effect. A small noisy-MAX is one link for all.
    first, *later = [*graph.chains.get(variable, range(0)), variable]
    n_first = len(effects) - len(later)
    joined, by_first = [*effects[:n_first], leak], by_table[first][..., np.newaxis, order]
    yield from (_by_effect(joined, place, by_first)[..., order] for place in range(n_first))
    for link, effect in zip(later, effects[n_first:], strict=True):
        yield _by_effect([np.eye(leak.size)[order], effect], 1, by_table[link][..., order])[..., order]
    yield _by_effect(joined, n_first, by_first)[..., order]


def _by_effect(effects: list[Floats], place: int, by_table: Floats) -> Floats:
    """The log derivatives by one effect of a noisy-MAX without a leak, from those by its full table."""
    each_outcome = np.eye(effects[place].shape[1])
    table = NoisyMax([*effects[:place], each_outcome, *effects[place + 1 :]]).to_table()
    # The axes of the terms are the mass, the parent's state, its outcome, the other parents and the child.
    terms = np.moveaxis(by_table, place + 1, 1)[:, :, np.newaxis] + log_of(np.moveaxis(table, place, 0))
    return log_sum(terms, tuple(range(3, terms.ndim)))


def with_entry(network: Network, block: Block, row: int, state: int, value: float) -> Network:
    """The network with one entry set. The rest of its row keeps its proportions, or is even if it was 0."""
    rows = block.rows.copy()
    rest = np.delete(rows[row], state)
    shares = rest / rest.sum() if rest.any() else np.full(len(rest), 1 / len(rest))
    rows[row] = np.insert((1 - value) * shares, state, value)
    node = replace(network.nodes[block.variable], table=rows)
    if block.kind != "table":
        blocks = blocks_of(network, block.variable)
        *effects, leak = (
            (rows if each.given == block.given else each.rows)[:, block.by_severity] for each in blocks
        )
        noisy = NoisyMax(effects, leak=leak[0])
        node = replace(node, table=noisy)
        if block.absent == 0:
            strengths = np.concatenate([*effects, leak])[:, 0].tolist()
            node = replace(node, table=noisy.to_table()[..., ::-1], noisy_or=tuple(strengths))
    return with_tables_of(network, {block.variable: node})

"""A network as plain tables: each large noisy-MAX becomes a chain of hidden variables."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.blank import BLANK
from hornbeam.inference.table_steps import Families
from hornbeam.network.evidence import Observations
from hornbeam.network.model import Arrays
from hornbeam.network.nodes import NoisyMax, Probabilities

# Up to this size one table costs about what a chain does, and gives the proof tighter bounds.
_MAX_EXPANDED_NOISY_MAX = 512


class SplitEvidence(NamedTuple):
    """Evidence on a graph, with the observed states apart from the soft evidence."""

    states: dict[int, int]
    soft: dict[int, Probabilities]  # the likelihoods that leave several states possible


class Graph(NamedTuple):
    """The network's variables by index, then the links of its chains."""

    sizes: list[int]
    parents: list[tuple[int, ...]]
    cells: Probabilities  # every table, one after another
    starts: list[int]  # each table's first cell, and then the number of cells
    chains: dict[int, range]  # the links that lead to each factorised noisy-MAX
    leaves: frozenset[int]  # the variables without a child or a chain
    families: Families  # the sizes, parents and starts again, for kernels
    first_states: list[int]  # where each variable starts in a list of all states, and then their number
    sole_states: NDArray[np.int64]  # 0 for a variable of one state, which counts as observed, and else BLANK
    max_size: int

    def family(self, variable: int) -> tuple[int, ...]:
        """The variables along the axes of a variable's table."""
        return (*self.parents[variable], variable)

    def table(self, variable: int) -> Probabilities:
        return self.cells[self.starts[variable] : self.starts[variable + 1]]

    def with_ancestors(self, variables: Iterable[int]) -> set[int]:
        return with_ancestors(self.parents, variables)

    def split_evidence(self, observations: Observations) -> SplitEvidence:
        states: dict[int, Any] = dict(observations)
        soft = {v: states.pop(v) for v, seen in observations.items() if not isinstance(seen, int)}
        for variable, links in self.chains.items():
            if states.get(variable) == self.sizes[variable] - 1:
                # An absent effect is absent at every link, which leaves its causes independent.
                states.update(dict.fromkeys(links, states[variable]))
        return SplitEvidence(states, soft)


def with_ancestors(parents: Sequence[Sequence[int]], variables: Iterable[int]) -> set[int]:
    reached = set(variables)
    waiting = list(reached)
    while waiting:
        unseen = [parent for parent in parents[waiting.pop()] if parent not in reached]
        reached.update(unseen)
        waiting += unseen
    return reached


def plain_graph(arrays: Arrays) -> Graph:
    """Expand each small noisy-MAX to its full table, and replace each large one by a chain."""
    sizes, parents = list(arrays.sizes), list(arrays.parents)
    chains, tables, link_tables = {}, [], []
    for variable, table in enumerate(arrays.tables):
        causes, size = parents[variable], sizes[variable]
        if not isinstance(table, NoisyMax):
            tables.append(table)
        elif len(causes) <= 2 or size * math.prod(sizes[c] for c in causes) <= _MAX_EXPANDED_NOISY_MAX:
            tables.append(table.to_table())
        else:
            links = range(len(sizes), len(sizes) + len(causes) - 1)
            chains[variable] = links
            sizes += [size] * len(links)
            # Each link adds one cause to the link before it, and the variable itself adds the last.
            chain_parents = [causes[:1], *zip(links, causes[1:], strict=True)]
            parents += chain_parents[:-1]
            parents[variable] = chain_parents[-1]
            chain_tables = _chain_tables(table, size)
            link_tables += chain_tables[:-1]
            tables.append(chain_tables[-1])
    tables += link_tables
    starts = [0, *accumulate(table.size for table in tables)]
    leaves = frozenset(v for v, children in enumerate(arrays.children) if not children and v not in chains)
    first_states = [0, *accumulate(sizes)]
    family_starts = [0, *accumulate(len(its_parents) + 1 for its_parents in parents)]
    members = [member for v, its_parents in enumerate(parents) for member in (*its_parents, v)]
    lists = sizes, family_starts, members, starts, first_states
    families = Families(*(np.array(each, np.int64) for each in lists))
    return Graph(
        sizes,
        parents,
        np.concatenate(tables, axis=None),
        starts,
        chains,
        leaves,
        families,
        first_states,
        sole_states=np.where(families.sizes == 1, 0, BLANK),
        max_size=max(sizes),
    )


def _chain_tables(noisy: NoisyMax, size: int) -> list[Probabilities]:
    """The tables of a chain, in which each link is the most severe outcome so far.

    All factors are non-negative, so zeros stay exact.
    """
    first = NoisyMax(noisy.effects[:1], leak=noisy.leak).to_table()
    return [first, *(NoisyMax([np.eye(size), effect]).to_table() for effect in noisy.effects[1:])]

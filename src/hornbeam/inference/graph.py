"""A network as plain tables: a noisy-MAX becomes a full table, or a chain of hidden variables."""

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.blank import BLANK
from hornbeam.inference.plan import attempt_order, factors_of
from hornbeam.inference.table_steps import Families
from hornbeam.network.evidence import Observations
from hornbeam.network.gates import reversed_noisy_or
from hornbeam.network.model import Arrays, Network, arrays_of
from hornbeam.network.nodes import NoisyMax, Probabilities

Key = TypeVar("Key")

# Up to this size one table costs about what a chain does, and gives the proof tighter bounds.
_MAX_EXPANDED_NOISY_MAX = 512
# Past so many entries in an elimination, it matters more that an absent effect cuts its chain.
_MAX_ENTRIES_EXPANDED = 2**22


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
    absent_states: dict[int, int]  # of each chain's variable, and so of its links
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
        for variable, absent in self.absent_states.items():
            if states.get(variable) == absent:
                # An absent effect is absent at every link, which leaves its causes independent.
                states.update(dict.fromkeys(self.chains[variable], absent))
        return SplitEvidence(states, soft)


def with_ancestors(parents: Any, variables: Iterable[Key]) -> set[Key]:
    """Some variables and their ancestors. `parents` is a list by index, or a mapping by name."""
    reached = set(variables)
    waiting = list(reached)
    while waiting:
        unseen = [parent for parent in parents[waiting.pop()] if parent not in reached]
        reached.update(unseen)
        waiting += unseen
    return reached


def plain_graph(network: Network) -> Graph:
    """Replace each noisy-MAX by a chain, or by its full table where that is cheap."""
    arrays = arrays_of(network)
    chained = _chained(network, arrays)
    sizes, parents = list(arrays.sizes), list(arrays.parents)
    chains, absent_states, tables, link_tables = {}, {}, [], []
    for variable, table in enumerate(arrays.tables):
        causes, size = parents[variable], sizes[variable]
        if variable not in chained:
            tables.append(table.to_table() if isinstance(table, NoisyMax) else table)
        else:
            links = range(len(sizes), len(sizes) + len(causes) - 1)
            is_reversed = not isinstance(table, NoisyMax)
            chains[variable], absent_states[variable] = links, 0 if is_reversed else size - 1
            sizes += [size] * len(links)
            # Each link adds one cause to the link before it, and the variable itself adds the last.
            chain_parents = [causes[:1], *zip(links, causes[1:], strict=True)]
            parents += chain_parents[:-1]
            parents[variable] = chain_parents[-1]
            chain_tables = _chain_tables(chained[variable], size, -1 if is_reversed else 1)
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
        absent_states,
        leaves,
        families,
        first_states,
        sole_states=np.where(families.sizes == 1, 0, BLANK),
        max_size=max(sizes),
    )


def _chained(network: Network, arrays: Arrays) -> dict[int, NoisyMax]:
    """Each noisy-MAX that becomes a chain: the large ones, or all of them if the network is dense."""
    large: list[int] = []
    small: list[int] = []
    for variable, (node, causes) in enumerate(zip(network.nodes, arrays.parents, strict=True)):
        if len(causes) > 1 and (isinstance(node.table, NoisyMax) or len(node.noisy_or)):
            n_entries = math.prod(arrays.sizes[member] for member in (*causes, variable))
            (small if len(causes) == 2 or n_entries <= _MAX_EXPANDED_NOISY_MAX else large).append(variable)
    if small:
        uncounted = set(large)
        families = [(*causes, v) for v, causes in enumerate(arrays.parents) if v not in uncounted]
        total, _ = attempt_order(factors_of(families, arrays.sizes, {}), 0, _MAX_ENTRIES_EXPANDED)
        large += small if total > _MAX_ENTRIES_EXPANDED else []
    tables = {v: reversed_noisy_or(network.nodes[v]) or arrays.tables[v] for v in large}
    return {variable: table for variable, table in tables.items() if isinstance(table, NoisyMax)}


def _chain_tables(noisy: NoisyMax, size: int, step: int) -> list[Probabilities]:
    """The tables of a chain, in which each link is the most severe outcome so far.

    All factors are non-negative, so zeros stay exact. A `step` of -1 puts each link's absent state first.
    """
    first = NoisyMax(noisy.effects[:1], leak=noisy.leak).to_table()
    later = (NoisyMax([np.eye(size)[::step], effect]).to_table() for effect in noisy.effects[1:])
    return [table[..., ::step] for table in (first, *later)]

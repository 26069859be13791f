"""A network as plain tables: each large noisy-MAX becomes a chain of hidden variables."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from hornbeam.network.evidence import Likelihoods, observed_state
from hornbeam.network.model import Arrays
from hornbeam.network.nodes import NoisyMax, Probabilities

# Up to this size one table costs about what a chain does, and gives the proof tighter bounds.
_LARGEST_EXPANDED_NOISY_MAX = 512


class Graph(NamedTuple):
    """The network's variables by index, then the links of its chains."""

    sizes: list[int]
    parents: list[tuple[int, ...]]
    tables: list[Probabilities]
    chains: dict[int, range]  # the links that lead to each factorised noisy-MAX

    def family(self, variable: int) -> tuple[int, ...]:
        """The variables along the axes of a variable's table."""
        return (*self.parents[variable], variable)

    def with_ancestors(self, variables: Iterable[int]) -> set[int]:
        reached = set(variables)
        waiting = list(reached)
        while waiting:
            unseen = [parent for parent in self.parents[waiting.pop()] if parent not in reached]
            reached.update(unseen)
            waiting += unseen
        return reached

    def split_evidence(self, likelihoods: Likelihoods) -> tuple[dict[int, int], Likelihoods]:
        """The observed states, and the evidence that leaves several states possible."""
        observed, soft = {}, {}
        for variable, likelihood in likelihoods.items():
            state = observed_state(likelihood)
            if state is None:
                soft[variable] = likelihood
                continue
            observed[variable] = state
            if variable in self.chains and state == len(likelihood) - 1:
                # An absent effect is absent at every link, which leaves its causes independent.
                observed.update(dict.fromkeys(self.chains[variable], state))
        return observed, soft

    def sliced_table(self, variable: int, observed: Mapping[int, int]) -> Probabilities:
        """A variable's table without the axes of the observed variables."""
        table = self.tables[variable]
        if observed.keys().isdisjoint(self.parents[variable]):
            return table[..., observed[variable]] if variable in observed else table
        return table[(*[observed.get(axis, _ALL) for axis in self.family(variable)], ...)]


_ALL = slice(None)


def plain_graph(arrays: Arrays) -> Graph:
    graph = Graph(list(arrays.sizes), list(arrays.parents), [np.empty(0)] * len(arrays.sizes), {})
    for variable, table in enumerate(arrays.tables):
        if not isinstance(table, NoisyMax):
            graph.tables[variable] = table
        elif len(table.effects) <= 2 or _table_size(graph, variable) <= _LARGEST_EXPANDED_NOISY_MAX:
            graph.tables[variable] = table.to_table()
        else:
            _add_chain(graph, variable, table)
    return graph


def _table_size(graph: Graph, variable: int) -> int:
    return math.prod(graph.sizes[axis] for axis in graph.family(variable))


def _add_chain(graph: Graph, variable: int, noisy: NoisyMax) -> None:
    """Each link is the most severe outcome so far. All factors are non-negative, so zeros stay exact."""
    causes, size, first = graph.parents[variable], graph.sizes[variable], len(graph.sizes)
    parents: tuple[int, ...] = causes[:1]
    table = NoisyMax(noisy.effects[:1], leak=noisy.leak).to_table()
    for cause, effect in zip(causes[1:], noisy.effects[1:], strict=True):
        graph.sizes.append(size)
        graph.parents.append(parents)
        graph.tables.append(table)
        parents, table = (len(graph.sizes) - 1, cause), NoisyMax([np.eye(size), effect]).to_table()
    graph.parents[variable], graph.tables[variable] = parents, table
    graph.chains[variable] = range(first, len(graph.sizes))

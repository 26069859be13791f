"""A network that holds a system twice: as it was observed, and as it would be had some variables been set.

Each later copy is coupled with its original, so that nothing changes unless one of its causes does.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.network.evidence import resolve_assignment
from hornbeam.network.model import Network, arrays_of, unused_affix
from hornbeam.network.nodes import Node, NoisyMax, Probabilities

# A coupled table has an axis for each changed parent twice over. These are the most entries that it may have.
_MAX_COUPLED_NOISY_MAX = 2**14
_MAX_COUPLED_TABLE = 2**22
ROUNDING = 1e-12  # Probabilities that differ by less than this share are equal.


def twin_network(network: Network, states: Mapping[str, Any]) -> tuple[Network, list[int]]:
    """The network with a later copy of whatever the states can change, and each variable's later index.

    All other variables are shared, so what the evidence says of the other causes carries over.
    """
    changed, twin = resolve_assignment(network, states, "intervention"), _Twin(network)
    for variable in arrays_of(network).order:
        node = network.nodes[variable]
        if variable in changed:
            twin.set(node, changed[variable])
        elif any(parent in twin.later for parent in node.parents):
            twin.follow(node)
    index = {name: place for place, name in enumerate(twin.nodes)}
    return Network(twin.nodes.values()), [index[twin.later.get(name, name)] for name in network]


def coupled_rows(before: Probabilities, after: Probabilities, states: Any) -> Probabilities:
    """The distribution of the later state in each case, under the coupling that takes fewest moves.

    `before` and `after` are (cases, states), and `states` has the former state of each case.

    A state x is kept with the probability min(1, after(x) / before(x)). Otherwise the new state is drawn in
    proportion to what each state gains.
    """
    former = np.arange(len(before)), states
    rows = np.maximum(after - before, 0)
    total, was, now = rows @ np.ones(rows.shape[1]), before[former], after[former]
    is_free = (was > now * (1 + ROUNDING)) & (total > 0)
    kept = np.divide(now, was, out=np.ones(len(was)), where=is_free)
    rows *= np.divide(1 - kept, total, out=np.zeros(len(was)), where=is_free)[:, None]
    rows[former] += kept
    return rows


def maximal_coupling(before: Probabilities, after: Probabilities) -> Probabilities:
    """`coupled_rows` for whole tables, with an axis for the former state and then one for the later."""
    before, after = np.broadcast_arrays(before, after)
    size = before.shape[-1]
    rows = before.reshape(-1, size), after.reshape(-1, size)
    return np.stack([coupled_rows(*rows, state).reshape(before.shape) for state in range(size)], axis=-2)


class _Twin:
    """The nodes of a twin network, which begin with the original ones in their order."""

    def __init__(self, network: Network) -> None:
        self.nodes = {node.name: node for node in network.nodes}
        self.later: dict[str, str] = {}  # the name of each copy
        self._settings: dict[str, int] = {}
        self._prefix = unused_affix(network)

    def set(self, node: Node, state: int) -> None:
        self._settings[node.name] = state
        self.later[node.name] = self._add(node.states, np.arange(len(node.states)) == state, []).name

    def follow(self, node: Node) -> None:
        """Add the copy of a node of which some parent has one."""
        changed = [name for name in node.parents if name in self.later]
        twice = [name for name in changed if name not in self._settings]
        n_entries = math.prod(self._size(name) for name in (*node.parents, *twice, node.name, node.name))
        if isinstance(node.table, NoisyMax) and n_entries > _MAX_COUPLED_NOISY_MAX and len(node.parents) > 1:
            copy = self._follow_each_link(node, node.table)
        elif n_entries > _MAX_COUPLED_TABLE:
            copy = node  # The parents change one at a time, so that no table has more than one of them twice.
            for place, name in enumerate(changed):
                copy = self._couple(node, [name], copy.name, changed[:place])
        else:
            copy = self._couple(node, changed, node.name)
        self.later[node.name] = copy.name

    def _couple(
        self, node: Node, changing: Sequence[str], former: str, changed: Collection[str] = ()
    ) -> Node:
        """A copy of a node, which moves from the state of `former` as some parents change.

        The parents in `changed` have their later states already.
        """
        twice = [name for name in changing if name not in self._settings]
        settings = {name: self._settings[name] for name in changing if name not in twice}
        table = node.table.to_table() if isinstance(node.table, NoisyMax) else node.table
        shape = [self._size(name) for name in (*node.parents, *twice)]
        axes = np.indices(shape, sparse=True)
        later_axes = dict(zip(twice, axes[len(node.parents) :], strict=True)) | settings
        own_axes = dict(zip(node.parents, axes, strict=False))
        before = table[tuple(own_axes.values())]
        after = table[tuple(later_axes.get(name, axis) for name, axis in own_axes.items())]
        parents = [self.later[name] if name in changed else name for name in node.parents]
        parents += [*(self.later[name] for name in twice), former]
        return self._add(node.states, maximal_coupling(before, after), parents)

    def _follow_each_link(self, node: Node, table: NoisyMax) -> Node:
        """Keep a noisy-MAX factorised, by making a variable of what each changed cause brings about."""
        effects = dict(zip(node.parents, table.effects, strict=True))
        kept = {name: effect for name, effect in effects.items() if name not in self.later}
        rest = self._add(
            node.states, NoisyMax(list(kept.values()), leak=table.leak) if kept else table.leak, list(kept)
        )
        links = [
            self._add(node.states, effect, [name]) for name, effect in effects.items() if name not in kept
        ]
        for link in links:
            self.follow(link)
        most_severe = NoisyMax([np.eye(len(node.states))] * (1 + len(links)))
        self.nodes[node.name] = replace(
            node, table=most_severe, parents=[rest.name, *(link.name for link in links)]
        )
        return self._add(node.states, most_severe, [rest.name, *(self.later[link.name] for link in links)])

    def _add(self, states: Sequence[str], table: Any, parents: Sequence[str]) -> Node:
        node = Node(f"{self._prefix}{len(self.nodes)}", states, table, parents=parents)
        self.nodes[node.name] = node
        return node

    def _size(self, name: str) -> int:
        return len(self.nodes[name].states)

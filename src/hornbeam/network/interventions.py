"""A network that holds a system twice: as it was observed, and after some variables are set."""

from collections.abc import Mapping
from typing import Any

from hornbeam.network.evidence import resolve_assignment
from hornbeam.network.model import Network, arrays_of
from hornbeam.network.nodes import Node


def twin_network(network: Network, states: Mapping[str, Any]) -> tuple[Network, list[int]]:
    """The network with a later copy of whatever the states can change, and each variable's later index.

    All other variables are shared, so what the evidence says of the other causes carries over. The
    copies' own randomness is drawn afresh.
    """
    changed, arrays = resolve_assignment(network, states, "intervention"), arrays_of(network)
    after = network.do(states)
    nodes, later = list(network.nodes), list(range(len(network)))
    suffix = "'" * max(map(len, network.names))  # No name of the network's is as long as a copy's.
    for variable in arrays.order:
        if variable in changed or any(later[parent] != parent for parent in arrays.parents[variable]):
            node = after.nodes[variable]
            later[variable] = len(nodes)
            parents = [nodes[later[parent]].name for parent in arrays_of(after).parents[variable]]
            nodes.append(Node(node.name + suffix, node.states, node.table, parents=parents))
    return Network(nodes), later

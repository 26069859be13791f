"""A part that another fault can damage, such as a fuse behind a short circuit.

Replacing such a part ends only its *own fault*: the state that it would have with its causes in their normal
states. That becomes a new variable, from which the part follows by the least change that gives its table. So
no probability of the network changes, and a cause that remains damages the new part as its table says.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hornbeam.inference.case import Case
from hornbeam.inference.marginals import marginals
from hornbeam.network.interventions import maximal_coupling
from hornbeam.network.model import Network, arrays_of, blaming, unused_affix
from hornbeam.network.nodes import Node, NoisyMax


def with_own_faults(case: Case, good_states: Mapping[int, int]) -> tuple[Network, dict[int, int]]:
    """The network with the own faults after its variables, and for each the part that it belongs to."""
    network, arrays = case.network, arrays_of(case.network)
    nodes, may_fail = list(network.nodes), set[int]()
    for variable in arrays.order:
        if nodes[variable].repair_cost is not None or not may_fail.isdisjoint(arrays.parents[variable]):
            may_fail.add(variable)
    causes = {part: may_fail.intersection(arrays.parents[part]) for part in good_states}
    if not any(causes.values()):
        return network, {}
    healthy = network.do({nodes[part].name: nodes[part].states[good] for part, good in good_states.items()})
    priors = marginals(Case(healthy, {}, case.memory_limit), sorted(set().union(*causes.values())))
    parts, prefix = {}, unused_affix(network)
    for part in filter(causes.get, causes):
        node, parents = nodes[part], arrays.parents[part]
        with blaming(node.name):
            table = node.table.to_table() if isinstance(node.table, NoisyMax) else node.table
        normal = table
        for axis, parent in enumerate(parents):
            if parent in causes[part]:
                normal = normal.take([priors.probabilities[parent].argmax()], axis)
        others = [network.names[parent] for parent in parents if parent not in causes[part]]
        own = Node(
            prefix + node.name, node.states, np.reshape(normal, (-1, len(node.states))), parents=others
        )
        nodes[part] = replace(node, table=maximal_coupling(normal, table), parents=[*node.parents, own.name])
        parts[len(nodes)] = part
        nodes.append(own)
    return Network(nodes), parts

"""Seeded networks, and comparisons that ignore the order of variables and parents."""

import itertools

import numpy as np

from hornbeam.network.model import Network
from hornbeam.network.nodes import Node, NoisyMax


def full_table(node):
    return node.table.to_table() if isinstance(node.table, NoisyMax) else node.table


def assert_same_tables(first, second, atol=0.0, rename=str):
    assert sorted(map(rename, first.names)) == sorted(map(rename, second.names))
    twins = {rename(node.name): node for node in second.nodes}
    for node in first.nodes:
        twin = twins[rename(node.name)]
        parents = [rename(parent) for parent in twin.parents]
        assert sorted(map(rename, node.parents)) == sorted(parents)
        axes = [parents.index(rename(parent)) for parent in node.parents]
        aligned = full_table(twin).transpose(*axes, len(axes))
        np.testing.assert_allclose(full_table(node), aligned, rtol=0, atol=atol, err_msg=node.name)


def random_noisy_max(rng, parent_sizes, size):
    effects = [rng.dirichlet(np.ones(size), parent_size) for parent_size in parent_sizes]
    for effect in effects:
        effect[rng.integers(len(effect))] = np.arange(size) == size - 1
    return NoisyMax(effects, leak=rng.dirichlet(np.ones(size)))


def random_network(seed, n_variables=7):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, n_variables)
    nodes = []
    for child, size in enumerate(sizes):
        parents = rng.permutation(child)[: rng.integers(0, 4)]
        if len(parents) and rng.random() < 0.3:
            table = random_noisy_max(rng, sizes[parents], size)
        else:
            table = rng.dirichlet(np.ones(size), sizes[parents])
        states = [f"s{state}" for state in range(size)]
        nodes.append(Node(f"v{child}", states, table, parents=[f"v{parent}" for parent in parents]))
    return Network([nodes[i] for i in rng.permutation(n_variables)], name="random")


def probability(network, **states):
    """By summing over every full assignment."""
    tables = {node.name: full_table(node) for node in network.nodes}
    choices = [
        [node.states.index(states[node.name])] if node.name in states else range(len(node.states))
        for node in network.nodes
    ]
    total = 0.0
    for indices in itertools.product(*choices):
        at = dict(zip(network.names, indices, strict=True))
        total += np.prod([tables[n.name][(*(at[p] for p in n.parents), at[n.name])] for n in network.nodes])
    return total

"""Random networks, and explanations by enumerating the joint distribution."""

import functools
import itertools
import math

import numpy as np

import hornbeam as hb
from hornbeam.network.model import Network
from hornbeam.network.nodes import Node, NoisyMax

paper_explain = functools.partial(hb.explain, min_posterior=0, faults_only=False)


def random_rows(rng, shape, zeros):
    rows = rng.dirichlet(np.full(shape[-1], rng.choice([0.4, 1.0, 3.0])), size=shape[:-1]) + 1e-4
    rows[(rng.random(rows.shape) < zeros) & (rows < rows.max(axis=-1, keepdims=True))] = 0
    return rows / rows.sum(axis=-1, keepdims=True)


def random_network(rng, n_variables):
    """Some tables have zeros, some are deterministic and some are noisy-MAX."""
    nodes = []
    for variable in range(n_variables):
        size = int(rng.choice([1, 2, 3], p=[0.02, 0.68, 0.3]))
        parents = [nodes[p] for p in rng.permutation(variable)[: rng.integers(0, 4)]]
        kind = rng.choice(["plain", "zeros", "deterministic", "noisy"], p=[0.55, 0.2, 0.1, 0.15])
        if kind == "noisy" and parents:
            effects = [random_rows(rng, (len(parent.states), size), 0.2) for parent in parents]
            for effect in effects:
                effect[-1] = np.eye(size)[-1]
            table = NoisyMax(effects, leak=random_rows(rng, (size,), 0.3))
        else:
            shape = (*(len(parent.states) for parent in parents), size)
            table = random_rows(rng, shape, {"zeros": 0.4, "deterministic": 1.0}.get(kind, 0.0))
        nodes.append(Node(f"v{variable}", list("abc")[:size], table, parents=[p.name for p in parents]))
    return Network([nodes[position] for position in rng.permutation(n_variables)])


def random_case(seed, n_variables=8, max_targets=5):
    """A network, possible evidence of every kind, and targets that leave some variables hidden."""
    rng = np.random.default_rng(seed)
    network = random_network(rng, n_variables)
    joint = Joint(network, {}).prior
    world = np.unravel_index(rng.choice(joint.size, p=joint.ravel()), joint.shape)
    order = rng.permutation(n_variables)
    n_observed = rng.integers(1, 4)
    evidence, targets = {}, []
    for variable in order[:n_observed]:
        node, kind = network.nodes[variable], rng.random()
        evidence[node.name] = node.states[world[variable]]
        if kind < 0.15:
            evidence[node.name] = {evidence[node.name], node.states[0]}
        elif kind < 0.3 and len(node.states) > 1:
            evidence[node.name] = {state: rng.uniform(0.05, 2) for state in node.states}
            targets += [node.name] if kind < 0.2 else []
    targets += [network.names[variable] for variable in order[n_observed:]]
    return network, evidence, targets[:max_targets]


def random_constraints(seed, network, targets):
    rng = np.random.default_rng([seed, 1])
    if rng.random() < 0.4:
        targets = {
            name: list(rng.permutation(network.states[name])[: rng.integers(1, 3)]) for name in targets
        }
    return {
        "targets": targets,
        "max_size": [None, None, 1, 2, 3][rng.integers(5)],
        "min_posterior": [0.0, 0.0, 0.031, 0.23][rng.integers(4)],
    }


class Joint:
    def __init__(self, network, evidence):
        self.network = network
        axes = {name: axis for axis, name in enumerate(network.names)}
        self.prior = np.ones([len(node.states) for node in network.nodes])
        every = list(axes.values())
        for node in network.nodes:
            table = node.table.to_table() if isinstance(node.table, NoisyMax) else node.table
            self.prior = np.einsum(
                self.prior, every, table, [axes[n] for n in (*node.parents, node.name)], every
            )
        self.posterior = self.prior
        for name, value in evidence.items():
            weights = (
                value
                if isinstance(value, dict)
                else dict.fromkeys({value} if isinstance(value, str) else value, 1)
            )
            vector = [weights.get(state, 0.0) for state in network.states[name]]
            self.posterior = np.einsum(self.posterior, every, vector, [axes[name]], every)
        self.evidence = self.posterior.sum()
        self.posterior = self.posterior / (self.evidence or 1)

    def where(self, assignment):
        holds = np.zeros(self.prior.shape, bool)
        nodes = self.network.nodes
        holds[
            tuple(n.states.index(assignment[n.name]) if n.name in assignment else slice(None) for n in nodes)
        ] = True
        return holds

    def factor(self, assignment, given=None):
        """The GBF or CBF; NaN where it is undefined."""
        holds, assumed = self.where(assignment), self.where(given or {})
        yes, no = holds & assumed, ~holds & assumed
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.posterior[yes].sum() / self.prior[yes].sum()) / (
                self.posterior[no].sum() / self.prior[no].sum()
            )

    def factors(self, targets, max_size=None, min_posterior=0.0):
        """Every allowed explanation's factor, keyed by its set of (name, state)."""
        allowed = (
            targets if isinstance(targets, dict) else {name: self.network.states[name] for name in targets}
        )
        found = {}
        for states in itertools.product(*([None, *states] for states in allowed.values())):
            assignment = {name: state for name, state in zip(allowed, states, strict=True) if state}
            if 0 < len(assignment) <= (max_size or math.inf):
                factor = self.factor(assignment)
                if factor > 0 and self.posterior[self.where(assignment)].sum() >= min_posterior:
                    found[frozenset(assignment.items())] = factor
        return found


def undominated(factors):
    """The factors above 1 that no subset matches and no surviving superset beats, best first."""
    minimal = {
        x: factor
        for x, factor in factors.items()
        if factor > 1 + 1e-9
        and not any(y < x and other >= factor * (1 - 1e-9) for y, other in factors.items())
    }
    kept = {x: factor for x, factor in minimal.items() if not any(x < y for y in minimal)}
    return dict(sorted(kept.items(), key=lambda pair: -pair[1]))

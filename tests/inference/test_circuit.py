import math

import numpy as np
import pytest

from hornbeam.inference import cache
from hornbeam.inference.arithmetic import Underflow
from hornbeam.inference.case import Case
from hornbeam.inference.circuits import compiler
from hornbeam.network.model import Network
from hornbeam.network.nodes import Node
from tests.mre.brute_force import Joint, random_case


def circuit_of(network, queried, evidence, logs=False):
    return compiler.compile_circuits(Case.of(network, evidence, math.inf), queried, logs, with_prior=False)[0]


@pytest.mark.parametrize("logs", [False, True])
@pytest.mark.parametrize("n_queries", [1, 5, 16, 19, 40])
def test_totals_and_derivatives_equal_enumeration(n_queries, logs):
    for seed in range(8):
        network, evidence, targets = random_case(seed)
        joint = Joint(network, evidence).posterior
        queried = tuple(sorted(map(network.names.index, targets)))
        compiled = circuit_of(network, queried, evidence, logs)
        rng = np.random.default_rng(seed)
        weights = [rng.choice([0, 0.3, 1], (n_queries, joint.shape[variable])) for variable in queried]
        masses = compiled.log_masses(np.hstack(weights))
        scale = compiled.log_masses(np.ones_like(masses[:1, 1:]))[0, -1]

        operands = [joint, list(range(joint.ndim)), np.ones(n_queries), [50]]
        factors = [[weight, [50, variable]] for weight, variable in zip(weights, queried, strict=True)]
        expected = [
            np.einsum(*operands, *(part for other in factors if other is not own for part in other), own[1])
            for own in factors
        ]
        expected.append(np.einsum(*operands, *(part for each in factors for part in each), [50])[:, None])
        np.testing.assert_allclose(np.exp(masses - scale), np.hstack(expected), rtol=1e-11)


@pytest.mark.parametrize("n_queries", [1, 16])
def test_a_false_zero_is_noticed(n_queries):
    network = Network([Node(name, ["rare", "usual"], [1e-200, 1]) for name in "ab"])
    plain, in_logs = (circuit_of(network, (0, 1), {}, logs) for logs in (False, True))
    both_rare = np.tile([1.0, 0, 1, 0], (n_queries, 1))
    with pytest.raises(Underflow):
        plain.log_masses(both_rare)
    assert in_logs.log_masses(both_rare)[:, -1] == pytest.approx(-400 * math.log(10))


@pytest.mark.parametrize("has_room", [True, False])
def test_cases_with_blank_leaves_share_a_plan_if_it_is_small(has_room, monkeypatch):
    if not has_room:
        monkeypatch.setattr(compiler, "_MAX_SHARED_BYTES", 100)
    chances = {"b": 0.9, "c": 0.7, "d": 0.4, "e": 0.15}
    signs = [
        Node(name, ["on", "off"], [[p, 1 - p], [0.2, 0.8]], parents=["a"]) for name, p in chances.items()
    ]
    network, layouts = Network([Node("a", ["yes", "no"], [0.5, 0.5]), *signs]), set()
    for observed in ("bc", "de", "bce"):
        circuit = circuit_of(network, (0,), dict.fromkeys(observed, "on"))
        masses = np.exp(circuit.log_masses(np.ones((1, 2)))[0, :2] + circuit.log_scale)
        assert masses == pytest.approx([math.prod(map(chances.get, observed)) / 2, 0.2 ** len(observed) / 2])
        layouts.add(circuit.layout)
    assert len(layouts) == (1 if has_room else 3)


def test_cases_that_observe_the_same_variables_share_a_plan(monkeypatch):
    monkeypatch.setattr(cache, "_MAX_ENTRIES", 3)
    names = "bcdef"
    signs = [Node(name, ["on", "off"], [[0.9, 0.1], [0.2, 0.8]], parents=["a"]) for name in names]
    network = Network([Node("a", ["yes", "no"], [0.5, 0.5]), *signs])

    def layout(**evidence):
        return circuit_of(network, (0,), evidence).layout

    first = layout(b="on")
    assert layout(b="off") is first
    assert len({id(each) for each in [layout(**{name: "on"}) for name in names]}) == len(names)
    assert layout(b="on") is not first

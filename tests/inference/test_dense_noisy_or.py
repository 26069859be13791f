"""Many faults and many signs, each with a few causes. Absent signs must cost nothing."""

import math
from itertools import combinations

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.inference import graph
from tests.mre.brute_force import Joint

PRIOR, LEAK = 0.02, 0.01
ORDERS = [("yes", "no"), ("no", "yes")]


def two_layers(n_faults, n_signs, n_causes, states):
    """The network, and each fault's strength on each sign."""
    rng, strengths = np.random.default_rng(0), np.zeros((n_signs, n_faults))
    nodes = [hb.Node(f"d{n}", ["yes", "no"], [PRIOR, 1 - PRIOR], faults=["yes"]) for n in range(n_faults)]
    for sign, row in enumerate(strengths):
        causes = rng.choice(n_faults, n_causes, replace=False)
        row[causes] = rng.uniform(0.2, 0.9, n_causes)
        nodes.append(hb.Node(f"s{sign}", states, hb.NoisyOr({f"d{n}": row[n] for n in causes}, leak=LEAK)))
    return hb.Network(nodes), strengths


def quickscore(strengths, present):
    """P(evidence) and each fault's posterior, by inclusion and exclusion (Heckerman 1989)."""
    total, joint = 0.0, np.zeros(strengths.shape[1])
    for size in range(len(present) + 1):
        for free in combinations(present, size):
            absent = np.delete(strengths, list(free), axis=0)
            masses = PRIOR * (1 - absent).prod(axis=0)
            term = (-1) ** (len(present) - size) * (1 - LEAK) ** len(absent) * (masses + 1 - PRIOR).prod()
            total += term
            joint += term * masses / (masses + 1 - PRIOR)
    return total, joint / total


@pytest.mark.parametrize("states", ORDERS)
@pytest.mark.parametrize(("n_signs", "n_causes"), [(80, 6), (600, 2)])
def test_a_dense_network_is_exact(states, n_signs, n_causes):
    network, strengths = two_layers(60, n_signs, n_causes, states)
    faults = network.names[:60]
    presents = [np.flatnonzero(strengths[:, 0])[:4].tolist(), []]
    cases = [{f"s{n}": "yes" if n in present else "no" for n in range(n_signs)} for present in presents]
    totals, expected = zip(*(quickscore(strengths, present) for present in presents), strict=True)

    found = hb.posteriors(network, cases[0], targets=faults)
    assert [found[name]["yes"] for name in faults] == pytest.approx(expected[0], rel=1e-6)
    frame = hb.posteriors_of_cases(network, cases, targets=faults)
    assert frame[[f"{name}=yes" for name in faults]].to_numpy() == pytest.approx(np.array(expected), rel=1e-6)
    logs = hb.log_likelihood(network, [*cases, cases[0]])
    assert logs == pytest.approx(np.log([*totals, totals[0]]), rel=1e-6)
    assert hb.most_probable(network, cases[0], targets=faults).optimal
    explained = hb.explain(network, cases[0])
    healthy = (1 - PRIOR) ** 60 * LEAK ** len(presents[0]) * (1 - LEAK) ** (n_signs - len(presents[0]))
    assert explained.optimal
    assert explained.no_fault == pytest.approx(healthy / totals[0], rel=1e-6)


@pytest.mark.parametrize("states", ORDERS)
@pytest.mark.parametrize("n_causes", [2, 4])
def test_chains_equal_full_tables(states, n_causes, monkeypatch):
    evidence = {"s0": "yes", "s1": "no", "s2": {"yes": 0.9, "no": 0.2}}

    def slopes(network):
        found = hb.sensitivity(network, evidence, of={"d0": "yes"})
        return {(e.variable, e.state, e.kind, *e.given.items()): e.slope for e in found}

    expected = slopes(two_layers(4, 4, n_causes, states)[0])
    monkeypatch.setattr(graph, "_MAX_ENTRIES_EXPANDED", 0)
    network, _ = two_layers(4, 4, n_causes, states)
    assert len(graph.plain_graph(network).chains) == 4
    assert slopes(network) == pytest.approx(expected, abs=1e-12)
    joint = Joint(network, evidence)
    for name, found in hb.posteriors(network, evidence).items():
        assert math.isclose(found["yes"], joint.posterior[joint.where({name: "yes"})].sum(), rel_tol=1e-11)


def test_a_row_that_no_plan_can_sum_out_is_refused():
    network, _ = two_layers(60, 80, 6, ORDERS[0])
    with pytest.raises(hb.HornbeamError, match="too densely connected"):
        hb.log_likelihood(network, {f"s{n}": ["yes"] for n in range(80)})

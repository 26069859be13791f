"""Whole tables against enumeration in logs and against pyAgrum, at sizes that reach each of their loops."""

import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import logsumexp

import hornbeam as hb
from hornbeam.inference import tables
from hornbeam.inference.blank import BLANK
from hornbeam.inference.case import Case
from hornbeam.inference.rows import log_probabilities_of_rows
from hornbeam.inference.table_steps import END_AXES, OUTER_AXES
from hornbeam.inference.tables import TableElimination, table_bytes
from hornbeam.network.model import arrays_of
from tests.mre.brute_force import random_rows
from tests.shared_data import SHARED, needs_shared

SIZES = [[2] * 15, [3, 4, 2, 5, 1, 3, 2, 4, 3], [300, 2, 3, 7, 5]]


def dense_case(sizes, seed, rare):
    """Most variables have many parents. A tenth of the entries are 0, and a tenth are `rare` times less."""
    rng, nodes = np.random.default_rng(seed), []
    for variable, size in enumerate(sizes):
        parents = [nodes[parent] for parent in rng.permutation(variable)[: rng.integers(2, 11)]]
        table = random_rows(rng, (*(len(parent.states) for parent in parents), size), 0.1)
        table *= np.where(rng.random(table.shape) < 0.1, rare, 1)
        table /= table.sum(axis=-1, keepdims=True)
        nodes.append(hb.Node(f"v{variable}", [f"s{n}" for n in range(size)], table, parents=parents))
    network = hb.Network(nodes)
    row, hard, soft = network.sample(1, random_state=seed).row(0, named=True), *rng.permutation(nodes[1:])[:2]
    return network, {
        hard.name: row[hard.name],
        soft.name: dict(zip(soft.states, 1 + rng.random(300), strict=False)),
    }


def log_joint(case, without=None):
    """ln P(all states, evidence), with an axis for each variable, and without one variable's table."""
    sizes = case.graph.sizes
    factors = [(case.graph.family(v), n.table) for v, n in enumerate(case.network.nodes) if v != without]
    joint = np.zeros(sizes)
    for scope, table in factors + [((v,), case.likelihood(v)) for v in case.observations]:
        spread = [size if variable in scope else 1 for variable, size in enumerate(sizes)]
        with np.errstate(divide="ignore"):
            joint += np.log(table).transpose(np.argsort(scope)).reshape(spread)
    return joint


def summed_to(joint, kept):
    logs = logsumexp(joint, axis=tuple(axis for axis in range(joint.ndim) if axis not in kept))
    return np.transpose(logs, np.argsort(np.argsort(kept)))


@pytest.mark.parametrize("rare", [1, 1e-30, 1e-200, 1e-320])
@pytest.mark.parametrize("sizes", SIZES)
def test_each_pass_equals_enumeration(sizes, rare, monkeypatch):
    for seed in range(4):
        monkeypatch.setattr(tables, "_MAX_ENTRIES_UNSLICED", 10**6 * (seed % 2))
        network, evidence = dense_case(sizes, seed, rare)
        case, every = Case.of(network, evidence, 1024), range(len(sizes))
        joint = log_joint(case)
        log_evidence = logsumexp(joint)
        for targets in None, network.names[1:3]:
            for name, found in hb.posteriors(network, evidence, targets=targets).items():
                expected = np.exp(summed_to(joint, [network.names.index(name)]) - log_evidence)
                np.testing.assert_allclose([*found.values()], expected, rtol=1e-10, atol=1e-320)

        for maximised in every, every[1::2]:
            best = hb.most_probable(network, evidence, targets=[network.names[v] for v in maximised])
            masses = summed_to(joint, maximised) - log_evidence
            chosen = evidence | best.assignment
            states = tuple(network.nodes[v].states.index(chosen[network.names[v]]) for v in maximised)
            assert [best.log_probability, masses[states]] == pytest.approx([masses.max()] * 2)

        # With evidence on every variable, every table takes part.
        case = case._replace(observations={v: np.ones(sizes[v]) for v in every} | case.observations)
        elimination = TableElimination(case, ())
        assert elimination.log_mass == pytest.approx(log_evidence, abs=1e-10)
        for variable, found in list(elimination.log_derivatives().items())[::3]:
            expected = summed_to(log_joint(case, without=variable), case.graph.family(variable))
            np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_dense_cases_reach_the_outer_loop_and_logs():
    for rare, needs_logs in (1, False), (1e-200, True):
        elimination = TableElimination(Case.of(*dense_case(SIZES[0], 0, rare), 1024), range(15))
        steps = elimination._steps.steps
        assert elimination._cells.logs == needs_logs and (steps[:, OUTER_AXES] < steps[:, END_AXES]).any()


@pytest.mark.parametrize("rare", [1, 1e-200])
def test_draws_follow_the_joint_posterior(rare):
    """One of 720 counts is this far off by chance in fewer than 1 run of 10,000."""
    case = Case.of(*dense_case([3, 4, 2, 5, 1, 3], 0, rare), 1024)
    joint, n_draws = log_joint(case), 50_000
    draws = TableElimination(case, range(6)).draw(n_draws, np.random.default_rng(0))
    counts, expected = np.zeros(joint.shape), n_draws * np.exp(joint - logsumexp(joint))
    np.add.at(counts, tuple(draws[variable] for variable in range(6)), 1)
    assert np.all(np.abs(counts - expected) <= 5.5 * np.sqrt(expected) + 4 * (expected > 1e-9))


def test_thousands_of_observations_of_one_cause():
    signs = [hb.Node(f"s{n}", ["on", "off"], [[0.1, 0.9], [0.9, 0.1]], parents=["c"]) for n in range(3001)]
    network = hb.Network([hb.Node("c", ["a", "b"], [0.5, 0.5]), *signs])
    for is_on in np.arange(3001) % 2, np.arange(3001) < 1500:  # The second strays far from even odds.
        evidence = {sign.name: "on" if on else "off" for sign, on in zip(signs, is_on, strict=True)}
        assert hb.posteriors(network, evidence)["c"]["a"] == pytest.approx(0.9)
        found = TableElimination(Case.of(network, evidence, 1024), ()).log_mass
        assert found == pytest.approx(1500 * math.log(0.09) + math.log(0.5))


def test_a_product_that_underflows_only_on_the_way_down():
    rare = [[1e-200, 1], [0, 1]]
    nodes = [hb.Node("a", ["on", "off"], [1e-100, 1]), hb.Node("b", ["on", "off"], rare, parents=["a"])]
    found = hb.posteriors(hb.Network([*nodes, hb.Node("c", ["on", "off"], rare, parents=["b"])]), {"c": "on"})
    assert found["a"] == found["b"] == {"on": 1, "off": 0}


def grid(side, n_states=2):
    """Each variable depends on the one above it and on the one to its left."""
    rng, nodes = np.random.default_rng(0), []
    for row, column in np.ndindex(side, side):
        parents = [f"v{r}_{c}" for r, c in ((row - 1, column), (row, column - 1)) if min(r, c) >= 0]
        table = random_rows(rng, (n_states,) * (len(parents) + 1), 0)
        nodes.append(hb.Node(f"v{row}_{column}", [f"s{n}" for n in range(n_states)], table, parents=parents))
    return hb.Network(nodes)


def test_a_pass_goes_on_after_returning_to_python_and_keeps_to_its_memory():
    network, evidence = grid(6, n_states=10), {"v5_5": "s0", "v2_3": "s1"}
    case = Case.of(network, evidence, 1024)
    n_bytes = table_bytes(case, range(36))
    assert n_bytes > 2**26  # which is more than one call's work
    tracemalloc.start()
    found = hb.posteriors(network, evidence)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.01 * n_bytes
    # Observing the variable as well takes another plan, and no downward pass.
    masses = [
        TableElimination(Case.of(network, evidence | more, 1024), ()).log_mass
        for more in ({}, {"v3_2": "s0"})
    ]
    assert found["v3_2"]["s0"] == pytest.approx(math.exp(masses[1] - masses[0]))


def test_the_probability_of_rows_needs_only_their_ancestors():
    network = grid(30)  # which is far too densely connected as a whole
    on_top = hb.posteriors(network, targets="v0_29")["v0_29"]["s1"]
    arrays, rows = arrays_of(network), np.full((2, 900), BLANK, np.int16)
    assert log_probabilities_of_rows(arrays.sizes, arrays.parents, arrays.tables, rows).tolist() == [0, 0]
    rows[0, 29] = 1
    found = log_probabilities_of_rows(arrays.sizes, arrays.parents, arrays.tables, rows)
    assert np.exp(found) == pytest.approx([on_top, 1])


def test_threads_share_a_network():
    network = grid(9)
    cases = [dict.fromkeys(network.names[first::20], "s0") for first in range(20)] * 4
    expected = [hb.posteriors(hb.Network(network.nodes), case) for case in cases[:20]] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda case: hb.posteriors(network, case), cases)) == expected


@needs_shared
@pytest.mark.parametrize("file", ["alarm.bif", "hepar2.bif", "andes.bif", "pigs.bif", "diabetes.bif.gz"])
def test_public_networks_agree_with_pyagrum(file):
    gum = pytest.importorskip("pyagrum")
    from benchmarks.posteriors import to_pyagrum

    network = hb.read_network(SHARED / "networks" / file)
    evidence = dict(list(network.sample(1, random_state=0).row(0, named=True).items())[::-15])
    peer = to_pyagrum(network)
    engine = gum.LazyPropagation(peer)
    engine.setEvidence({name: network.states[name].index(state) for name, state in evidence.items()})
    for name, found in hb.posteriors(network, evidence).items():
        np.testing.assert_allclose([*found.values()], engine.posterior(name).toarray(), rtol=1e-9)
    log_mass = TableElimination(Case.of(network, evidence, 1024), ()).log_mass
    assert log_mass == pytest.approx(math.log(engine.evidenceProbability()))

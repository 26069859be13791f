"""`posteriors(after=...)` is a counterfactual: against explicit links, and an enumeration of both worlds."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.network import interventions
from tests.mre.brute_force import Joint, random_case

CAR = hb.examples.network("car")


@pytest.fixture(params=["coupled", "links", "in turn"])
def coupling(request, monkeypatch):
    """Treat small tables as they are, as a large noisy-MAX is, and as any other large table is."""
    if request.param == "links":
        monkeypatch.setattr(interventions, "_MAX_COUPLED_NOISY_MAX", 0)
    if request.param == "in turn":
        monkeypatch.setattr(interventions, "_MAX_COUPLED_TABLE", 0)


def enumerated(network, evidence, changes):
    """Each variable's later distribution, from every earlier world and every later one."""
    joint, names = Joint(network, evidence), network.names
    tables = {
        n.name: n.table.to_table() if isinstance(n.table, hb.NoisyMax) else n.table for n in network.nodes
    }
    found = {name: np.zeros(len(network.states[name])) for name in names}
    worlds = [dict(zip(names, states, strict=True)) for states in np.ndindex(joint.prior.shape)]
    for old, new in itertools.product(worlds, worlds):
        mass = joint.posterior[tuple(old.values())]
        for name in names:
            if not mass:
                break
            if name in changes:
                mass *= network.states[name][new[name]] == changes[name]
                continue
            before, after = (
                tables[name][tuple(world[p] for p in network.parents[name])] for world in (old, new)
            )
            kept, gains = min(1, after[old[name]] / before[old[name]]), np.maximum(after - before, 0)
            mass *= kept if new[name] == old[name] else (1 - kept) * gains[new[name]] / (gains.sum() or 1)
        for name in names:
            found[name][new[name]] += mass
    return found


def test_it_equals_an_enumeration_of_both_worlds():
    for seed in range(40):
        network, evidence, targets = random_case(seed, n_variables=5)
        changes = {name: network.states[name][-1] for name in targets[: 1 + seed % 2]}
        found = hb.posteriors(network, evidence, after=changes)
        for name, expected in enumerated(network, evidence, changes).items():
            assert list(found[name].values()) == pytest.approx(expected, abs=1e-12)


def test_without_evidence_it_is_the_do_operator(coupling):
    for seed in range(40):
        network, _, targets = random_case(seed)
        changes = {name: network.states[name][0] for name in targets[:2]}
        found = hb.posteriors(network, after=changes)
        for name, expected in hb.posteriors(network.do(changes)).items():
            assert found[name] == pytest.approx(expected, abs=1e-12)


def test_a_large_table_keeps_the_least_change_where_every_parent_moves_it_one_way(monkeypatch):
    network = hb.Network(
        replace(node, table=node.table.to_table()) if node.parents else node for node in CAR.nodes
    )
    seen, after = {"engine": "dead"}, {"battery": "ok", "tank": "ok"}
    expected = hb.posteriors(network, seen, after=after)["engine"]
    monkeypatch.setattr(interventions, "_MAX_COUPLED_TABLE", 0)
    assert hb.posteriors(network, seen, after=after)["engine"] == pytest.approx(expected, rel=1e-9)
    # The spark may return, but that hardly ever cures a dead engine that gets no fuel.
    assert hb.posteriors(network, seen | {"pressure": "low"}, after={"plugs": "ok"})["engine"]["runs"] < 0.001


def test_a_finding_clears_no_more_often_than_the_part_was_faulty(coupling):
    for seed in range(40):
        network, evidence, targets = random_case(seed)
        part, good = targets[0], network.states[targets[0]][0]
        before, after = hb.posteriors(network, evidence), hb.posteriors(network, evidence, after={part: good})
        for name in network:
            change = sum(abs(after[name][state] - before[name][state]) for state in before[name]) / 2
            assert change <= 1 - before[part][good] + 1e-12
    seen = {"engine": "dead", "plugs": "ok"}
    assert hb.posteriors(CAR, seen, after={"plugs": "ok"})["engine"]["dead"] == 1


@pytest.mark.parametrize("n_causes", [2, 60])
def test_a_noisy_or_behaves_as_its_links_do(n_causes):
    priors, strengths = np.linspace(0.04, 0.01, n_causes), np.linspace(0.7, 0.3, n_causes)
    causes = [hb.Node(f"c{i}", ["bad", "ok"], [prior, 1 - prior]) for i, prior in enumerate(priors)]
    table = hb.NoisyMax([[[each, 1 - each], [0, 1]] for each in strengths], leak=[0.02, 0.98])
    network = hb.Network([*causes, hb.Node("sign", ["on", "off"], table, parents=causes)])
    # The sign clears if a replaced cause brought it about, and no other cause did.
    quiet = 1 - priors * strengths
    for n_replaced in 1, 2:
        cured = (1 - quiet[:n_replaced].prod()) * quiet[n_replaced:].prod() * 0.98 / (1 - quiet.prod() * 0.98)
        found = hb.posteriors(network, {"sign": "on"}, after={f"c{i}": "ok" for i in range(n_replaced)})
        assert found["sign"]["off"] == pytest.approx(cured, rel=1e-12)

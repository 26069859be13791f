"""Most probable states, interventions and samples, against enumeration and pyAgrum."""

import math

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.inference import graph
from tests.mre.brute_force import Joint, random_case

CAR = hb.examples.network("car")


def masses_over(joint, names):
    return joint.posterior.sum(
        axis=tuple(i for i, name in enumerate(joint.network.names) if name not in names)
    )


@pytest.mark.parametrize("largest_expanded", [0, 512])
def test_most_probable_states_equal_enumeration(largest_expanded, monkeypatch):
    monkeypatch.setattr(graph, "_MAX_EXPANDED_NOISY_MAX", largest_expanded)
    for seed in range(60):
        network, evidence, targets = random_case(seed, max_targets=3)
        joint = Joint(network, evidence)
        for names in None, targets:
            found = hb.most_probable(network, evidence, targets=names)
            assert found.optimal and set(found.assignment) >= set(names or network) - set(evidence)
            assert found.probability == pytest.approx(masses_over(joint, names or network.names).max())
            assert found.probability == pytest.approx(joint.posterior[joint.where(found.assignment)].sum())


def test_a_local_search_reports_a_true_probability():
    n_searched = n_best = 0
    for seed in range(60):
        network, evidence, _ = random_case(seed)
        joint = Joint(network, evidence)
        try:
            found = hb.most_probable(network, evidence, memory_mb=1e-3)
        except hb.HornbeamError:
            continue
        assert found.probability == pytest.approx(joint.posterior[joint.where(found.assignment)].sum())
        n_searched += not found.optimal
        n_best += not found.optimal and math.isclose(found.probability, joint.posterior.max())
    assert n_searched > 10 and n_best > 0.8 * n_searched


def test_do_is_the_truncated_product():
    asia = hb.examples.network("asia")
    found = hb.posteriors(asia.do({"lung": "yes"}), targets=["smoke", "lung", "xray"])
    assert [shares["yes"] for shares in found.values()] == pytest.approx([0.5, 1, 0.98])
    assert CAR.do({"battery": "ok"}).faults == CAR.faults and asia.parents["lung"] == ("smoke",)


def test_samples_follow_the_joint_distribution():
    """A count of some 2,000 is 5.5 standard errors off by chance in 1 run of 1,000."""
    for seed in range(12):
        network = random_case(seed, n_variables=6)[0]
        prior, rows = Joint(network, {}).prior, network.sample(40_000, random_state=seed)
        counts = np.zeros(prior.shape)
        for *states, count in rows.group_by(network.names).len().iter_rows():
            counts[tuple(node.states.index(s) for node, s in zip(network.nodes, states, strict=True))] = count
        assert np.all(np.abs(counts - 40_000 * prior) <= 5.5 * np.sqrt(40_000 * prior) + 3 * (prior > 0))
    assert CAR.sample(50, random_state=1).equals(CAR.sample(50, random_state=1))


def test_queries_agree_with_pyagrum(tmp_path):
    gum = pytest.importorskip("pyagrum")
    evidence, faults = {"engine": "dead", "lights": "bright"}, list(CAR.targets)

    def engine_for(network):
        hb.write_network(network, tmp_path / "car.bif")
        peer = gum.loadBN(str(tmp_path / "car.bif"))
        engine = gum.LazyPropagation(peer)
        engine.setEvidence(evidence)
        return peer, engine

    peer, engine = engine_for(CAR)
    assert list(hb.posteriors(CAR, evidence, targets="pump")["pump"].values()) == pytest.approx(
        engine.posterior("pump").tolist(), rel=1e-5
    )
    assert hb.most_probable(CAR, evidence).assignment | evidence == engine.mpe().todict(withLabels=True)
    engine.addJointTarget(set(faults))
    best = engine.jointPosterior(set(faults)).max()
    assert hb.most_probable(CAR, evidence, targets=faults).probability == pytest.approx(best, rel=1e-5)

    repaired = gum.BayesNet(peer)
    for parent in ("battery", "alternator"):
        repaired.eraseArc(parent, "voltage")
    repaired.cpt("voltage").fillWith([0, 1])
    expected = gum.getPosterior(repaired, target="pump", evs=evidence).tolist()
    found = hb.posteriors(CAR.do({"voltage": "normal"}), evidence)["pump"]
    assert list(found.values()) == pytest.approx(expected, rel=1e-5)


def test_most_probable_says_so_if_every_target_is_observed():
    found = hb.most_probable(CAR, {"tank": "ok"}, targets="tank")
    assert str(found) == "Most probable (100%): every target is observed."

"""`no_fault`, confirmed faults, and which states are usual."""

import json
from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.mre import answer
from tests.mre.brute_force import Joint, random_case

ASIA, CAR = hb.examples.network("asia"), hb.examples.network("car")


def faultless(joint, faults):
    has_fault = np.zeros(joint.prior.shape, bool)
    for name, states in faults.items():
        for state in states:
            has_fault |= joint.where({name: state})
    return joint.posterior[~has_fault].sum()


def random_faults(seed):
    """A case with a fault of each of four variables, of which some may be observed."""
    network, evidence, _ = random_case(seed)
    rng = np.random.default_rng([seed, 2])
    names = rng.permutation(network.names)[:4].tolist()
    return network, evidence, {name: [str(rng.choice(network.states[name]))] for name in names}


def marked(network, faults):
    return hb.Network(replace(node, faults=faults.get(node.name, ())) for node in network.nodes)


@pytest.mark.parametrize("has_circuit", [True, False])
def test_no_fault_equals_enumeration(has_circuit, arithmetic, monkeypatch):
    if not has_circuit:
        monkeypatch.setattr(answer, "choose_engine", lambda *_: None)
    kinds = set()
    for seed in range(100):
        network, evidence, faults = random_faults(seed)
        expected = faultless(Joint(network, evidence), faults)
        confirmed = {
            name: states[0]
            for name, states in faults.items()
            if evidence.get(name) in (states[0], {states[0]})
        }
        paper = hb.explain(marked(network, faults), evidence, min_posterior=0, faults_only=False)
        assert paper.no_fault == pytest.approx(expected, abs=1e-12) and paper.answer is paper.best
        for found in (
            hb.explain(network, evidence, targets=faults),
            hb.explain(marked(network, faults), evidence),
        ):
            assert found.no_fault == pytest.approx(expected, abs=1e-12)
            assert found.confirmed == confirmed
            if found.no_fault > 0.5 or (found and found.best.bayes_factor >= 1.2):
                assert found.answer is (None if found.no_fault > 0.5 else found.best)
            assert all([state] == faults[name] for each in found for name, state in each.assignment.items())
            if confirmed:
                assert found.best.assignment == confirmed and found.best.posterior == 1
                joint = Joint(network, evidence)
                assert found.best.prior == pytest.approx(joint.prior[joint.where(confirmed)].sum())
        kinds.add("confirmed" if confirmed else bool(expected > 0.5))
    assert kinds == {"confirmed", True, False}


def test_no_fault_is_sampled_where_nothing_fits():
    evidence = {"gauge": "empty"}
    found = hb.explain(CAR, evidence, memory_mb=1e-9)
    # The standard error is under 0.003, so a false alarm has a chance under 1e-6.
    assert found.no_fault == pytest.approx(hb.explain(CAR, evidence).no_fault, abs=0.015)
    assert "no fault is an estimate" in repr(found)
    found = hb.explain(ASIA, {"xray": "yes", "lung": "yes"}, targets=["lung", "tub"], memory_mb=1e-9)
    assert (str(found.answer), found.no_fault) == ("lung=yes", 0)


def test_no_fault_is_the_answer_in_every_medium():
    evidence = {"engine": "runs", "lights": "bright", "belt": "slack", "voltage": "normal", "spark": "strong"}
    healthy = evidence | {"belt": "tight"}
    assert not hb.explain(CAR, healthy) and "=ok" not in repr(hb.explain(CAR, healthy).diagnosis())
    found = hb.explain(ASIA, {"dysp": "yes", "smoke": "no"}, targets={"tub": "yes", "lung": "yes"})
    assert found.no_fault > 0.9 and found.answer is None
    headline, offer = repr(found).splitlines()[:2]
    assert headline == f"Most likely there is no fault, with a probability of {found.no_fault:.1%}."
    assert offer == f"If something is wrong, the best explanation is {found.best}."
    record = json.loads(json.dumps(found.to_dict()))
    assert (record["no_fault"], record["answer"]) == (found.no_fault, None)
    assert set(found.to_frame()["no_fault"]) == {found.no_fault}
    results = hb.explain_cases(ASIA, [found.evidence], targets=found.targets)
    (row,) = results.to_frame().to_dicts()
    assert (row["explanation"], row["in_words"], row["posterior"]) == (None, None, None)
    assert (row["no_fault"], row["if_something_is_wrong"]) == (found.no_fault, str(found.best))
    assert "No fault; if something is wrong" in repr(results)


@pytest.mark.parametrize("targets", [None, ["tub", "lung", "bronc"]])
def test_without_marks_it_is_nothing_unusual(targets):
    evidence = {"dysp": "no", "xray": "no"}
    found = hb.explain(ASIA, evidence, targets=targets)
    names = targets or ["asia", "tub", "smoke", "lung", "bronc"]
    assert found.no_fault == pytest.approx(faultless(Joint(ASIA, evidence), dict.fromkeys(names, ("yes",))))
    claim = (
        "every target is as usual, including bronc=no" if targets else "all is as usual, including bronc=no"
    )
    assert repr(found).startswith(f"Most likely {claim}, ") and not found


@pytest.mark.parametrize("targets", [["disease"], ["disease", "risk"], None])
def test_the_commonest_disease_is_a_diagnosis_whatever_the_other_targets(targets):
    risk = hb.Node("risk", ["high", "low"], [0.1, 0.9])
    disease = hb.Node("disease", ["a", "b", "c"], [[0.3, 0.4, 0.3], [0.42, 0.33, 0.25]], parents=[risk])
    sign = hb.Node("sign", ["on", "off"], [[0.9, 0.1], [0.1, 0.9], [0.6, 0.4]], parents=[disease])
    found = hb.explain(hb.Network([risk, disease, sign]), {"sign": "on"}, targets=targets)
    assert (str(found.answer), found.suspects[0].state, found.no_fault) == ("disease=a", "a", 0)


def test_a_state_named_as_normal_is_never_blamed():
    rate = hb.Node("rate", ["low", "normal", "high"], [0.05, 0.15, 0.8])
    part = hb.Node("part", ["worn", "ok"], [0.7, 0.3])
    found = hb.explain(hb.Network([rate, part]), {}, targets=["rate", "part"])
    assert found.targets == {"rate": ("low",), "part": ("worn",)}


def test_an_absence_is_usual_where_none_holds_in_most_cases():
    disease = hb.Node("disease", ["flu", "cold", "None"], [0.25, 0.35, 0.4])
    sign = hb.Node("sign", ["on", "off"], [[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]], parents=[disease])
    found = hb.explain(hb.Network([disease, sign]), {"sign": "off"}, targets="disease")
    assert found.no_fault == pytest.approx(0.36 / (0.36 + 0.025 + 0.07)) and not found


@pytest.mark.parametrize(
    "targets", [None, ["battery", "plugs"], ["plugs"], {"battery": "flat", "tank": None}]
)
def test_a_confirmed_fault_is_the_answer(targets):
    found = hb.explain(CAR, {"engine": "dead", "battery": "flat"}, targets=targets)
    assert (str(found.answer), found.no_fault, found.optimal) == ("battery=flat", 0, True)
    assert (found.best.prior, found.best.posterior) == pytest.approx((0.03, 1))
    assert repr(found).startswith("The explanation is the observed fault battery=flat.")
    assert (found.suspects[0].in_words, found.suspects[0].posterior) == ("battery=flat", 1)
    (finding,) = found.diagnosis().findings
    expected = hb.bayes_factor(CAR, {"engine": "dead"}, explanation={"battery": "flat"})
    assert finding.bayes_factor == pytest.approx(expected)


def test_all_the_observed_faults_are_the_answer():
    evidence = {"engine": "dead", "battery": "flat", "tank": "empty", "lights": "bright"}
    (row,) = hb.explain_cases(CAR, [evidence]).to_frame().to_dicts()
    assert (row["explanation"], row["prior"]) == ("tank=empty, battery=flat", pytest.approx(0.015 * 0.03))
    text = repr(hb.explain(CAR, evidence).diagnosis())
    assert "For and against" not in text and "each part adds" not in text


def test_healthy_findings_blame_none_of_many_parts():
    parts = [hb.Node(f"part{n}", ["ok", "bad"], [0.96, 0.04], faults=["bad"]) for n in range(30)]
    gauge = hb.Node("gauge", ["normal", "high"], [[0.9, 0.1], [0.91, 0.09]], parents=parts[:1])
    found = hb.explain(hb.Network([*parts, gauge]), {"gauge": "normal"})
    assert (found.answer, str(found.best)) == (None, "part0=bad")
    assert repr(found).startswith("There is nothing unusual in what was observed.\nIf something is wrong")
    assert f"no fault is {0.96**29 * 0.864 / 0.9004:.1%}" in repr(found)
    assert "Nothing unusual; if" in repr(hb.explain_cases(found.network, [found.evidence]))


def test_no_fault_says_when_it_leaves_out_marked_faults():
    evidence = {"voltage": "low", "lights": "dim"}
    assert "no fault among those asked about, with" in repr(hb.explain(CAR, evidence, targets="pump"))
    assert "asked about" not in repr(hb.explain(CAR, evidence, targets=CAR.targets))

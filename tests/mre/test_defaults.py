"""The default answer: the best of the plausible faults, with its suspects."""

import math

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.mre.candidates import PLAUSIBLE
from tests.mre.brute_force import Joint, random_case
from tests.shared_data import SHARED, needs_shared

CAR = hb.examples.network("car")


def while_causes_are_normal(network, name):
    """A variable's distribution given independent parents, each in its normal state if it has one."""
    node, of_parents = network[name], []
    for parent in node.parents:
        chances = while_causes_are_normal(network, parent)
        of_parents.append(chances > 2 / 3 if chances.max() > 2 / 3 else chances)
    table = node.table.to_table() if isinstance(node.table, hb.NoisyMax) else node.table
    return sum(
        table[row] * math.prod(chances[state] for chances, state in zip(of_parents, row, strict=True))
        for row in np.ndindex(table.shape[:-1])
    )


def unusual_states(network, joint, targets):
    states = {}
    for name in targets:
        prior = {state: joint.prior[joint.where({name: state})].sum() for state in network.states[name]}
        chances = dict(zip(prior, while_causes_are_normal(network, name), strict=True))
        abnormal = [state for state in prior if chances[state] <= 2 / 3]
        is_choice = len(abnormal) == len(prior) > 2
        states[name] = [state for state in abnormal if is_choice or prior[state] <= 0.5] or abnormal
    return states


def posterior(joint, states):
    return joint.posterior[joint.where(dict(states))].sum()


@pytest.mark.parametrize("is_listed", [True, False])
def test_the_default_equals_brute_force(is_listed, request, arithmetic):
    if not is_listed:
        request.getfixturevalue("never_listed")
    kinds = set()
    for seed in range(150):
        network, evidence, targets = random_case(seed)
        joint, found = Joint(network, evidence), hb.explain(network, evidence, targets=targets)
        faults = unusual_states(network, joint, targets)
        singles = {x: factor for x, factor in joint.factors(faults, max_size=1).items() if factor > 1 + 1e-9}
        assert found.optimal and found.basis == "unusual"
        assert {(each.variable, each.state) for each in found.suspects} == {
            (name, state) for name, states in faults.items() for state in states
        }
        for each in found.suspects:
            holds = joint.where({each.variable: each.state})
            assert (each.prior, each.posterior) == pytest.approx(
                (joint.prior[holds].sum(), joint.posterior[holds].sum())
            )
        shares = [round(each.posterior, 9) for each in found.suspects]
        assert shares == sorted(shares, reverse=True)
        if math.inf in singles.values():
            kinds.add("certain")
            assert found.best.infinite and frozenset(found.best.assignment.items()) in singles
            continue
        telling = [x for x, factor in singles.items() if factor >= 1.2 and posterior(joint, x) >= 0.1]
        floor = min(PLAUSIBLE, max((posterior(joint, x) for x in telling or singles), default=1))
        best = max([1, *joint.factors(faults, min_posterior=floor * (1 - 1e-12)).values()])
        assert (found.best.bayes_factor if found else 1) == pytest.approx(best, rel=2e-9)
        assert found.min_posterior == pytest.approx(floor)
        kinds |= {"some" if found else "none", "lowered" if floor < PLAUSIBLE else "kept"}
        for each in found:
            assert each.bayes_factor == pytest.approx(joint.factor(each.assignment), rel=1e-9)
            assert not any(each.assignment.items() < other.assignment.items() for other in found)
            kinds |= {"below"} if each.posterior < 0.99 * floor else set()
    assert kinds == {"certain", "some", "none", "lowered", "kept", "below"}


def test_one_of_many_rare_causes_is_named_and_not_all_at_once():
    causes = [hb.Node(f"c{i}", ["bad", "ok"], [0.01 - i / 1000, 0.99 + i / 1000]) for i in range(7)]
    table = hb.NoisyMax([[[0.5, 0.5], [0, 1]]] * 7)
    network = hb.Network([*causes, hb.Node("sign", ["on", "off"], table, parents=causes)])
    found = hb.explain(network, {"sign": "on"})
    assert [list(each.assignment) for each in found] == [["c0"], ["c1"], ["c2"]]
    assert "unusual" in found.notes[0] and found.min_posterior == pytest.approx(found.best.posterior)
    assert len(hb.explain(network, {"sign": "on"}, min_posterior=0, faults_only=False).best.assignment) > 3


def test_a_common_state_that_hardly_moves_does_not_hide_the_cause():
    causes = [hb.Node("common", ["bad", "ok"], [0.4, 0.6]), hb.Node("rare", ["bad", "ok"], [0.01, 0.99])]
    table = hb.NoisyMax([[[0.001, 0.999], [0, 1]], [[0.9, 0.1], [0, 1]]], leak=[0.03, 0.97])
    network = hb.Network([*causes, hb.Node("sign", ["on", "off"], table, parents=causes)])
    assert str(hb.explain(network, {"sign": "on"}).best) == "rare=bad"
    assert "hardly favours" in hb.explain(network, {"sign": "on"}, targets=["common"]).notes[-1]


def test_a_certain_fault_leads_and_a_certain_normal_state_never_does():
    circuit = hb.examples.network("circuit")
    found = hb.explain(circuit, {"Output": "current", "B": "ok"})
    assert (str(found.best), found.best.infinite, found.basis) == ("A=defective", True, "faults")
    assert (found.suspects[0].variable, found.suspects[0].posterior) == ("A", 1)
    asia = hb.examples.network("asia")
    healthy = hb.explain(asia, {"either": "no"}, targets=["tub", "asia"], faults_only=False)
    assert (str(healthy.best), healthy.implied, healthy.basis) == ("asia=no", {"tub": "no"}, "all")
    assert not hb.explain(asia, {"either": "no"}, targets=["tub", "asia"])


def test_a_marked_default_is_the_usual_state_however_rare():
    cause = hb.Node("cause", ["worn", "new"], [0.8, 0.2], default="new")
    sign = hb.Node("sign", ["on", "off"], [[0.9, 0.1], [0.2, 0.8]], parents=[cause])
    found = hb.explain(hb.Network([cause, sign]), {"sign": "on"})
    assert (str(found.best), found.basis, found.targets) == ("cause=worn", "unusual", {"cause": ("worn",)})


def test_the_commonest_of_several_diseases_can_be_the_diagnosis():
    disease = hb.Node("disease", ["a", "b", "c"], [0.4, 0.35, 0.25])
    sign = hb.Node("sign", ["on", "off"], [[0.9, 0.1], [0.1, 0.9], [0.6, 0.4]], parents=[disease])
    found = hb.explain(hb.Network([disease, sign]), {"sign": "on"}, targets="disease")
    assert (str(found.best), found.suspects[0].state) == ("disease=a", "a")


def test_without_marks_tests_follow_up_the_evidence():
    nodes = []
    for number, prior in enumerate([0.01, *[0.45] * 6]):
        nodes.append(cause := hb.Node(f"cause{number}", ["bad", "ok"], [prior, 1 - prior]))
        rows = [[0.9, 0.1], [0.05, 0.95]]
        nodes += [
            hb.Node(f"{name}{number}", ["on", "off"], rows, parents=[cause]) for name in ("sign", "test")
        ]
    assert hb.explain(hb.Network(nodes), {"sign0": "on"}).next_tests()[0].variable == "test0"


def test_an_observed_target_is_dropped():
    evidence = {"engine": "dead", "tank": "ok"}
    found = hb.explain(CAR, evidence, targets=["tank", "pump"])
    assert list(found.targets) == ["pump"]
    nothing = hb.explain(CAR, evidence, targets=["tank"])
    assert (len(nothing), nothing.suspects, nothing.next_tests(), nothing.optimal) == (0, [], [], True)
    assert nothing.log_evidence == pytest.approx(found.log_evidence)


@needs_shared
def test_public_networks_get_answers_to_act_on():
    tcc = hb.explain(hb.read_network(SHARED / "networks/tcc4f.obfuscated.xdsl"), {"n7": "s0"})
    assert len(tcc.best.assignment) == 1 and tcc.best.posterior > 0.1 and tcc.next_tests()[0].bits > 0.5
    printer = hb.read_network(SHARED / "networks/win95pts.bif")
    found = hb.explain(printer, {"Problem1": "No_Output", "PrtStatPaper": "No_Error"})
    assert found.optimal and all("Has_Paper" not in each.assignment.values() for each in found)
    signs = {
        "jaundice": "present",
        "itching": "present",
        "fatigue": "present",
        "sex": "female",
        "age": "age51_65",
    }
    liver = hb.explain(hb.read_network(SHARED / "networks/hepar2.bif"), signs)
    assert liver.suspects[0].variable == "PBC" and liver.best.posterior >= PLAUSIBLE

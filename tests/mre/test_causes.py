"""With no marks and no targets the answer is a cause; and what a confirmed or replaced fault leaves."""

from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.mre.causes import residuals_of
from tests.mre.brute_force import Joint, random_case

CAR = hb.examples.network("car")
BARE_CAR = hb.Network(replace(node, role=None, faults=(), default=None, cost=None) for node in CAR.nodes)


def test_the_residual_equals_enumeration():
    for seed in range(60):
        network, evidence, _ = random_case(seed)
        if not any(network.parents.values()):
            continue
        joint, found = Joint(network, evidence), hb.explain(network, evidence)
        singles = found._answer.singles
        residual = residuals_of(found._question().case, singles, singles.items.variables)
        for variable in singles.items.variables:
            node, axes = network.nodes[variable], list(range(len(network)))
            table = node.table.to_table() if isinstance(node.table, hb.NoisyMax) else node.table
            family = [*map(network.names.index, node.parents), len(network)]
            afresh = np.einsum(joint.posterior, axes, table, family, [len(network)])
            expected = np.einsum(joint.posterior, axes, [variable]) - afresh
            assert residual[singles.items.span(variable)] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    "evidence", [{"engine": "dead"}, {"lights": "dim"}, {"engine": "dead", "pressure": "low"}]
)
def test_the_car_has_the_same_causes_without_its_marks(evidence):
    found, marked = hb.explain(BARE_CAR, evidence), hb.explain(CAR, evidence)
    assert found.answer.assignment == marked.best.assignment
    assert found.suspects[0].in_words == marked.suspects[0].in_words
    assert all(name in CAR.targets for each in found for name in each.assignment)
    assert "voltage" not in repr(found) and "spark" not in repr(found)


def test_a_fault_tree_is_explained_by_its_basic_events():
    events = [
        hb.Node(name, ["yes", "no"], [p, 1 - p])
        for name, p in zip("abcd", (0.02, 0.01, 0.1, 0.2), strict=True)
    ]
    gates = [
        hb.Node(name, ["yes", "no"], hb.Gate(kind), parents=parents)
        for name, kind, parents in [
            ("g1", "or", ["a", "b"]),
            ("g2", "and", ["c", "d"]),
            ("g3", "or", ["g1", "g2"]),
            ("top", "or", ["g3"]),
        ]
    ]
    found = hb.explain(hb.Network(events + gates), {"top": "yes"})
    assert {str(each) for each in found} == {"c=yes, d=yes", "a=yes", "b=yes"}
    assert {each.variable for each in found.suspects} == set("abcd") and not found.implied
    assert not any(gate in repr(found.diagnosis(among=[])) for gate in ("g1", "g2", "g3"))


def test_a_disease_is_named_and_not_its_risk_factor():
    asia = hb.examples.network("asia")
    assert str(hb.explain(asia, {"dysp": "yes"}).answer) == "bronc=yes"
    assert str(hb.explain(asia, {"xray": "yes", "smoke": "yes"}).answer) == "lung=yes"


def test_a_state_that_only_usual_findings_favour_is_no_cause():
    sex = hb.Node("sex", ["male", "female"], [0.4, 0.6])
    fault = hb.Node("fault", ["yes", "no"], [0.02, 0.98])
    ache = hb.Node("ache", ["yes", "no"], [[0.05, 0.95], [0.6, 0.4]], parents=[sex])
    rash = hb.Node(
        "rash", ["yes", "no"], [[0.5, 0.5], [0.5, 0.5], [0.09, 0.91], [0.1, 0.9]], parents=[fault, sex]
    )
    found = hb.explain(hb.Network([sex, fault, ache, rash]), {"ache": "no", "rash": "yes"})
    assert [str(each) for each in found] == ["fault=yes"]


def test_usual_findings_are_blamed_on_nothing():
    causes = [hb.Node(f"c{i}", ["odd", "plain"], [0.4, 0.6]) for i in range(2)]
    sign = hb.Node(
        "sign", ["high", "Normal"], [[0.1, 0.9], [0.1, 0.9], [0.3, 0.7], [0.3, 0.7]], parents=causes
    )
    network = hb.Network([*causes, sign])
    found = hb.explain(network, {"sign": "Normal"})
    assert (found.answer, str(found.best)) == (None, "c0=odd") and found.no_fault < 0.5
    assert repr(found).startswith("There is nothing unusual in what was observed.\nIf something is wrong")
    assert hb.explain_cases(network, [found.evidence]).to_frame()["explanation"].to_list() == [None]


def test_an_observed_cause_leaves_only_what_it_does_not_explain():
    evidence = {"engine": "dead", "battery": "flat"}
    assert [str(each) for each in hb.explain(CAR, evidence)] == ["battery=flat"]
    assert "points to nothing further" in repr(hb.explain(CAR, evidence))
    assert repr(hb.explain(BARE_CAR, evidence)).startswith(
        "The evidence points to no cause beyond battery=flat"
    )
    found = hb.explain(CAR, evidence | {"belt": "slack"})
    assert [str(each) for each in found] == ["battery=flat", "alternator=failed"]
    assert "leaves unexplained points to alternator=failed" in repr(found)
    assert str(hb.explain(CAR, found.evidence, skip_implied=True).best) == "alternator=failed"
    assert str(hb.explain(BARE_CAR, found.evidence).answer) == "alternator=failed"


def test_what_only_a_confirmed_fault_makes_likely_is_not_left_unexplained():
    asia, targets = hb.examples.network("asia"), {"lung": "yes", "bronc": "yes"}
    found = hb.explain(asia, {"lung": "yes", "xray": "yes"}, targets=targets)
    assert [str(each) for each in found] == ["lung=yes"]
    assert found.suspects[1].posterior > 1.2 * found.suspects[1].prior


def test_a_diagnosis_says_what_a_replacement_cures():
    seen = {"engine": "dead", "lights": "dim", "gauge": "normal", "battery": "flat", "plugs": "ok"}
    diagnosis = hb.explain(CAR, seen).diagnosis(replace=["battery", "plugs"])
    battery, plugs = diagnosis.to_dict()["repairs"]
    after = hb.posteriors(CAR, seen, after={"battery": "ok"})
    assert battery["remains"] == pytest.approx(
        {"engine": after["engine"]["dead"], "lights": after["lights"]["dim"]}
    )
    assert (battery["state"], set(plugs["remains"].values())) == ("ok", {1})
    assert "With plugs set to ok, a second look would find the same." in repr(diagnosis)


def test_a_target_with_a_cost_can_be_the_next_test():
    found = hb.explain(CAR, {"engine": "dead"})
    assert not {test.variable for test in found.next_tests()} & set(CAR.targets)
    priced = hb.Network(replace(node, cost=0.5) if node.name == "battery" else node for node in CAR.nodes)
    chance = found.suspects[0].posterior
    for first, *_ in (
        found.next_tests(costs={"battery": 0.5}),
        hb.explain(priced, found.evidence).next_tests(),
    ):
        assert (first.variable, first.cost) == ("battery", 0.5)
        assert first.bits == pytest.approx(-chance * np.log2(chance) - (1 - chance) * np.log2(1 - chance))
    assert "What to check next, by bits for the cost" in repr(found.diagnosis())


def test_a_row_may_name_its_own_possible_causes():
    cells = ['["tank", "pump"]', '{"plugs": ["fouled"]}', None, "tank", '["tnak"]']
    rows = [{"engine": "dead", "possible causes": cell} for cell in cells]
    results = hb.explain_cases(CAR, rows)
    assert [str(each.best) for each in results[:3]] == ["tank=empty", "plugs=fouled", "battery=flat"]
    assert "must be JSON" in results.errors[3] and "Did you mean 'tank'" in results.errors[4]
    assert {str(each.best) for each in hb.explain_cases(CAR, rows, targets="pump")} == {"pump=failed"}


def machine(**marks):
    load = hb.Node("load", ["heavy", "light"], [0.4, 0.6])
    shaft = hb.Node("shaft", ["bent", "straight"], [0.02, 0.98], **marks)
    bearing = hb.Node("bearing", ["worn", "good"], [0.01, 0.99], **marks)
    active = {"vibration": "high", "load": "heavy", "shaft": "bent"}
    table = hb.NoisyOr({"load": 0.08, "shaft": 0.9, "bearing": 0.7}, leak=0.02, active=active)
    return hb.Network([load, shaft, bearing, hb.Node("vibration", ["high", "low"], table)])


def test_a_common_setting_does_not_hide_a_strong_cause():
    found = hb.explain(machine(), {"vibration": "high"})
    assert str(found.answer) == "shaft=bent" and found.answer.posterior < 1 / 3 < found.suspects[0].posterior


def test_an_observed_fault_is_not_said_to_leave_an_unlikely_one():
    found = hb.explain(machine(role="target"), {"vibration": "high", "bearing": "worn"})
    assert str(found[1]) == "shaft=bent" and found[1].posterior < 0.03
    assert repr(found).splitlines()[1] == "The other evidence makes no further fault likely."


def test_a_replacement_bears_on_an_uncertain_finding():
    seen = {"lights": {"dim": 0.9, "bright": 0.1}}
    diagnosis = hb.explain(CAR, seen).diagnosis(replace="battery")
    chance = hb.posteriors(CAR, seen, after={"battery": "ok"})["lights"]["dim"]
    assert diagnosis.repairs[0].remains == {"lights": pytest.approx(chance)}
    assert f"lights=dim  {chance:.1%}" in repr(diagnosis)


def test_a_replacement_with_no_other_finding_promises_nothing():
    diagnosis = hb.explain(CAR, {"battery": "flat"}).diagnosis(replace="battery")
    assert "there is no other finding that could change" in repr(diagnosis)


def test_the_headline_says_when_the_causes_were_guessed():
    asia, seen = hb.examples.network("asia"), {"xray": "yes", "dysp": "yes"}
    guessed = "With the possible causes only guessed, the best explanation is lung=yes."
    assert repr(hb.explain(asia, seen)).startswith(guessed)
    for options in ({"targets": ["tub", "lung"]}, {"faults_only": False}):
        assert "guessed" not in repr(hb.explain(asia, seen, **options))


@pytest.mark.parametrize("targets", [None, ["kind"]])
def test_a_reading_that_hardly_favours_an_improbable_state_gets_no_diagnosis(targets):
    kind = hb.Node("kind", ["a", "b", "c"], [0.3, 0.3, 0.4])
    rows = [[0.42, 0.38, 0.2], [0.4, 0.4, 0.2], [0.4, 0.58, 0.02]]
    network = hb.Network([kind, hb.Node("reading", ["3", "4", "9"], rows, parents=[kind])])
    found = hb.explain(network, {"reading": "3"}, targets=targets)
    assert (found.answer, str(found.best)) == (None, "kind=a")
    assert repr(found).startswith("The evidence hardly points to any one cause.\nIf something is wrong")
    assert "No clear cause; if" in repr(hb.explain_cases(network, [found.evidence], targets=targets))
    assert str(hb.explain(network, {"reading": "4"}, targets=targets).answer) == "kind=c"


def test_a_replacement_lists_what_it_changes_and_counts_the_rest():
    parts = [hb.Node(name, ["bad", "ok"], [0.1, 0.9], faults=["bad"]) for name in "ab"]
    signs = [hb.Node(f"s{i}", ["on", "ok"], [[0.9, 0.1], [0, 1]], parents=[parts[i % 2]]) for i in range(13)]
    found = hb.explain(hb.Network([*parts, *signs]), {sign.name: "on" for sign in signs})
    section = repr(found.diagnosis(replace="b")).partition("is replaced?")[2].partition("\n\n")[0]
    assert "7 findings not listed would stay" in section and section.count("=on") == 6

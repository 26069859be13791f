"""Which states are usual where faults are common, so that the prior cannot tell."""

import pytest

import hornbeam as hb
from tests.shared_data import SHARED, needs_shared


@pytest.mark.parametrize(
    "states",
    [("Okay", "Faulty"), ("working", "broken"), ("good", "bad")],
)
def test_a_normal_state_is_not_blamed_for_being_the_rarer(states):
    part = hb.Node("part", states, [0.4, 0.6])
    network = hb.Network([part, hb.Node("sign", ["a", "b"], [[0.9, 0.1], [0.1, 0.9]], parents=[part])])
    assert hb.explain(network, {"sign": "a"}, targets="part").best is None
    assert hb.explain(network, {"sign": "b"}, targets="part").answer.assignment == {"part": states[1]}


def test_a_rare_absence_is_a_fault():
    power = hb.Node("power", ["yes", "no"], [0.9, 0.1])
    assert hb.explain(hb.Network([power]), {}, targets="power").targets == {"power": ("no",)}


@pytest.mark.parametrize("n_events", [12, 70])
def test_a_top_event_that_holds_in_most_cases_is_still_explained(n_events):
    chances = [0.2, *[0.06] * (n_events - 1)]
    events = [hb.Node(f"e{n}", ["T", "F"], [p, 1 - p]) for n, p in enumerate(chances)]
    tree = hb.Network([*events, hb.Node("top", ["T", "F"], hb.Gate("or"), parents=events)])
    assert hb.posteriors(tree)["top"]["T"] > 0.5
    assert hb.explain(tree, {}, targets="top").targets == {"top": ("T",)}
    assert "e0=T" in str(hb.explain(tree, {"top": "T"}).answer)


def diseases(*priors, **marks):
    disease = hb.Node("disease", ["cold", "flu", "strep"][: len(priors)], priors, **marks)
    rows = [[0.9, 0.1], [0.2, 0.8], [0.2, 0.8]][: len(priors)]
    return hb.Network([disease, hb.Node("sneeze", ["yes", "no"], rows, parents=[disease])])


def lamp(chance_of_power):
    power = hb.Node("power", ["yes", "no"], [chance_of_power, 1 - chance_of_power])
    return hb.Network([power, hb.Node("lamp", ["lit", "dark"], [[0.99, 0.01], [0, 1]], parents=[power])])


def test_the_commonest_disease_can_be_the_answer():
    named = hb.explain(diseases(0.6, 0.3, 0.1), {"sneeze": "yes"}, targets="disease")
    marked = hb.explain(diseases(0.6, 0.3, 0.1, role="target"), {"sneeze": "yes"})
    for found in named, marked:
        assert (str(found.answer), found.answer.posterior) == ("disease=cold", pytest.approx(0.54 / 0.62))


def test_either_state_can_be_the_answer_if_the_absence_is_the_rarer():
    assert str(hb.explain(lamp(0.6), {"lamp": "dark"}, targets="power").answer) == "power=no"
    assert str(hb.explain(lamp(0.6), {"lamp": "lit"}, targets="power").answer) == "power=yes"


@pytest.mark.parametrize(
    ("network", "evidence", "targets", "claim", "chance"),
    [
        (diseases(0.8, 0.1, 0.1), {"sneeze": "yes"}, "disease", "disease=cold", 0.72 / 0.76),
        (diseases(0.6, 0.4), {"sneeze": "yes"}, "disease", "disease=cold", 0.54 / 0.62),
        (diseases(0.6, 0.3, 0.1), {"sneeze": "yes"}, None, "disease=cold", 0.54 / 0.62),
        (lamp(0.6), {"lamp": "dark"}, None, "power=no", 0.4 / 0.406),
        (lamp(0.3), {"lamp": "dark"}, "power", "power=no", 0.7 / 0.703),
        (lamp(0.99), {"lamp": "lit"}, "power", "there is nothing unusual", 1),
    ],
)
def test_the_headline_names_a_usual_state_that_may_be_the_diagnosis(
    network, evidence, targets, claim, chance
):
    found = hb.explain(network, evidence, targets=targets)
    assert repr(found).startswith(f"Most likely {claim}, with a probability")
    assert found.no_fault == pytest.approx(chance)
    in_a_table = repr(hb.explain_cases(network, [evidence], targets=targets))
    assert claim.removeprefix("there is ").casefold() in in_a_table.casefold()


@needs_shared
def test_a_car_that_seldom_starts_is_blamed_on_no_sound_part():
    car = hb.read_network(SHARED / "formats/dne/car-diagnosis.netica.dnet")
    assert hb.explain(car, {"ST": "True"}).answer is None
    assert str(hb.explain(car, {"ST": "False", "HL": "off"}).answer) == "CS=Faulty"
    assert str(hb.explain(car, {"ST": "False", "HL": "bright"}).answer) in ("FS=Faulty", "SP=fouled")

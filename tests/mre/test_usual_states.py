"""Which states are usual where faults are common, so that the prior cannot tell."""

import pytest

import hornbeam as hb
from tests.shared_data import SHARED, needs_shared


@pytest.mark.parametrize(
    "states",
    [("Okay", "Faulty"), ("working", "broken"), ("good", "bad"), ("absent", "present"), ("no", "yes")],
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


def test_a_disease_that_is_taken_as_usual_is_named():
    disease = hb.Node("disease", ["cold", "flu", "strep"], [0.55, 0.3, 0.15])
    fever = hb.Node("fever", ["yes", "no"], [[0.1, 0.9], [0.9, 0.1], [0.8, 0.2]], parents=[disease])
    network = hb.Network([disease, fever])
    assert "takes disease=cold as usual" in hb.explain(network, {"fever": "no"}, targets="disease").notes[0]
    found = hb.explain(network, {"fever": "no"}, targets={"disease": disease.states})
    assert (str(found.answer), found.notes) == ("disease=cold", ())


@needs_shared
def test_a_car_that_seldom_starts_is_blamed_on_no_sound_part():
    car = hb.read_network(SHARED / "formats/dne/car-diagnosis.netica.dnet")
    assert hb.explain(car, {"ST": "True"}).answer is None
    assert str(hb.explain(car, {"ST": "False", "HL": "off"}).answer) == "CS=Faulty"
    assert str(hb.explain(car, {"ST": "False", "HL": "bright"}).answer) in ("FS=Faulty", "SP=fouled")

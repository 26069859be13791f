import itertools
import math

import pytest

import hornbeam as hb

# Each part, with the states in which it is active.
PARTS = {
    hb.Node("a", ["failed", "ok"], [0.1, 0.9]): {"failed"},
    hb.Node("b", ["No", "Yes"], [0.8, 0.2]): {"Yes"},
    hb.Node("c", ["on", "off"], [0.7, 0.3], faults=["off"]): {"off"},
    hb.Node("d", ["low", "mid", "high"], [0.2, 0.5, 0.3], default="mid"): {"low", "high"},
    hb.Node("e", ["dead", "runs"], [0.5, 0.5]): {"dead"},
}


def chances(table, states):
    """For each combination of the parts' states, which parts are active and the probability of `alarm`."""
    network = hb.Network([*PARTS, hb.Node("top", states, table, parents=list(PARTS))])
    for combination in itertools.product(*(part.states for part in PARTS)):
        evidence = dict(zip("abcde", combination, strict=True))
        are_active = [evidence[part.name] in active for part, active in PARTS.items()]
        yield are_active, hb.posteriors(network, evidence)["top"]["alarm"]


@pytest.mark.parametrize("states", [["alarm", "ok"], ["ok", "alarm"]])
@pytest.mark.parametrize(("needs", "k"), [("or", 1), ("AND", 5), (2, 2), (4, 4)])
def test_a_gate_counts_its_active_parents(needs, k, states):
    for are_active, found in chances(hb.Gate(needs), states):
        assert found == (sum(are_active) >= k)


@pytest.mark.parametrize("states", [["alarm", "ok"], ["ok", "alarm"]])
def test_a_noisy_or_fails_only_if_every_cause_does(states):
    strengths = [0.9, 0.5, 0.3, 1, 0.2]
    for are_active, found in chances(hb.NoisyOr(strengths, leak=0.01), states):
        assert found == pytest.approx(
            1 - 0.99 * math.prod(1 - p for p in itertools.compress(strengths, are_active))
        )


def test_a_pass_causes_nothing():
    check = hb.Node("check", ["pass", "fail"], [0.9, 0.1])
    network = hb.Network([check, hb.Node("top", ["runs", "dead"], hb.NoisyOr({"check": 0.8}))])
    assert hb.posteriors(network)["top"]["dead"] == pytest.approx(0.08)


@pytest.mark.parametrize("states", [["low", "high"], ["no_leak", "leak"], ["nein", "ja"], ["off", "ok"]])
def test_the_active_state_is_never_guessed_from_the_order(states):
    for own, parents in (states, ["no", "yes"]), (["no", "yes"], states):
        with pytest.raises(hb.HornbeamError, match="nothing says which states"):
            hb.Network([hb.Node("a", parents, [0.9, 0.1]), hb.Node("top", own, hb.NoisyOr({"a": 0.8}))])


def test_states_can_be_named():
    table = hb.NoisyOr({"d": {"low": 0.2, "high": 0.6}, "a": 0.5}, active={"a": "ok", "top": "y"})
    network = hb.Network([*PARTS, hb.Node("top", ["x", "y"], table)])
    assert network.parents["top"] == ("d", "a")
    assert hb.posteriors(network, {"d": "high", "a": "ok"})["top"]["y"] == pytest.approx(0.8)


def test_an_or_of_many_parents_needs_no_full_table():
    parts = [hb.Node(f"p{n}", ["failed", "ok"], [0.01, 0.99]) for n in range(80)]
    network = hb.Network([*parts, hb.Node("top", ["failed", "ok"], hb.Gate("or"), parents=parts)])
    assert hb.posteriors(network, targets="top")["top"]["ok"] == pytest.approx(0.99**80)
    with pytest.raises(hb.HornbeamError, match="active state first"):
        hb.Network([*parts, hb.Node("top", ["ok", "failed"], hb.Gate("or"), parents=parts)])


@pytest.mark.parametrize(
    ("table", "parents", "cause"),
    [
        (hb.Gate("xor"), "ab", "'and', 'or' or a number"),
        (hb.Gate(3), "ab", "Gate needs"),
        (hb.Gate("or"), "", "at least one parent"),
        (hb.Gate("or"), "at", "which states of 't' are active"),
        (hb.Gate("or", active={"z": "on"}), "ab", "'z', which is not in its Gate"),
        (hb.Gate("or", active={"a": "faild"}), "ab", "Did you mean 'failed'"),
        (hb.NoisyOr([0.5]), "ab", "one strength for each"),
        (hb.NoisyOr({"a": 0.5, "c": 0.5}), "ab", "one strength for each"),
        (hb.NoisyOr([0.5, 50]), "ab", "strength of 'b'"),
        (hb.NoisyOr([0.5, 0.5], leak=-1), "ab", "leak"),
    ],
)
def test_refusals(table, parents, cause):
    three = hb.Node("t", ["x", "y", "z"], [0.2, 0.3, 0.5])
    with pytest.raises(hb.HornbeamError, match=f"Variable 'top'.*{cause}"):
        hb.Network([*PARTS, three, hb.Node("top", ["yes", "no"], table, parents=list(parents))])

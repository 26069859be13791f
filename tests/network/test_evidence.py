import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.network.evidence import (
    allowed_states,
    choose_targets,
    describe_observation,
    label_evidence,
    likelihood_of,
    resolve_evidence,
)
from hornbeam.network.model import Network
from hornbeam.network.nodes import Node


def uniform(name, *states, **marks):
    return Node(name, states, [1 / len(states)] * len(states), **marks)


NETWORK = Network(
    [
        uniform("bp", "LOW", "NORMAL", "HIGH", label="Blood pressure", state_labels=["Bas", None, "Élevé"]),
        uniform("flag", "TRUE", "FALSE", label="bp"),
        uniform("count", "3", "1", "0", label="Twin"),
        uniform("pain", "None", "1_5", label="Twin"),
    ]
)


@pytest.mark.parametrize(
    ("name", "value", "likelihood"),
    [
        ("bp", "HIGH", [0, 0, 1]),
        ("Blood pressure", "Bas", [1, 0, 0]),
        ("bp", "E\u0301leve\u0301", [0, 0, 1]),
        ("bp", {"LOW", "HIGH"}, [1, 0, 1]),
        ("bp", ["LOW", "NORMAL"], [1, 1, 0]),
        ("bp", {"HIGH": 0.1, "LOW": 0.4, "NORMAL": 0}, [1, 0, 0.25]),
        ("bp", np.array([0.1, 0.2, 0.4]), [0.25, 0.5, 1]),
        ("flag", True, [1, 0]),
        ("flag", np.False_, [0, 1]),
        ("count", 0, [0, 0, 1]),
        ("count", 3.0, [1, 0, 0]),
        ("count", [0, 3], [1, 0, 1]),
        ("pain", "None", [1, 0]),
    ],
)
def test_each_form_of_evidence_becomes_a_likelihood(name, value, likelihood):
    resolved = resolve_evidence(NETWORK, {name: value})
    assert [likelihood_of(NETWORK, *pair).tolist() for pair in resolved.items()] == [likelihood]
    again = resolve_evidence(NETWORK, label_evidence(NETWORK, resolved))
    assert [likelihood_of(NETWORK, *pair).tolist() for pair in again.items()] == [likelihood]


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"bp": 1}, "never by its position"),
        ({"bp": "1"}, "never by its position"),
        ({"bp": True}, "no state True"),
        ({"flag": 1}, "no state 1"),
        ({"count": True}, "no state True"),
        ({"count": 2}, "no state 2"),
        ({"pain": 15}, "no state 15"),
        ({0: "LOW"}, "no variable 0"),
        ({"bp": "low"}, "Did you mean 'LOW'"),
        ({"Blood presure": "LOW"}, "Did you mean 'Blood pressure'"),
        ({"Twin": "3"}, "could mean the variable 'count' or 'pain'"),
        ({"bp": "LOW", "Blood pressure": "LOW"}, "named twice"),
        ({"bp": set()}, "is empty"),
        ({"bp": [0, 1]}, "each of its 3 states"),
        ({"bp": {"LOW": 1}}, "each of its 3 states"),
        ({"bp": [0.0, 0.0, 0.0]}, "not all 0"),
        ({"bp": [1, -1, 1]}, "at least 0"),
        ({"bp": [1, np.nan, 1]}, "finite"),
        ({"count": [0, 1, 0]}, "could be states or likelihoods"),
        ({"pain": None}, "it has a state 'None'"),
        (["bp"], "must map variables to states"),
    ],
)
def test_unclear_evidence_is_refused(evidence, message):
    with pytest.raises(InputError, match=message):
        resolve_evidence(NETWORK, evidence)


def test_a_likelihood_that_leaves_one_state_is_that_state():
    assert resolve_evidence(NETWORK, {"flag": {"FALSE"}, "bp": [0, 0.3, 0]}) == {0: 1, 1: 1}


def test_none_and_nan_are_unobserved():
    assert resolve_evidence(NETWORK, {"bp": None, "flag": np.nan}) == {}


def test_observations_read_as_they_are_typed():
    texts = [
        describe_observation(NETWORK, 0, seen) for seen in (0, np.array([1, 1, 0]), np.array([1, 0.2, 0]))
    ]
    assert texts == ["bp=LOW", "bp=LOW or NORMAL", "bp=(LOW 1, NORMAL 0.2, HIGH 0)"]


def allowed(example, targets, evidence, faults_only=False):
    network = hb.examples.network(example)
    chosen, observations = choose_targets(network, targets), resolve_evidence(network, evidence)
    masks = allowed_states(network, chosen, observations, faults_only=faults_only)
    return {network.names[variable]: mask.tolist() for variable, mask in masks.items()}


def test_default_targets_are_the_marked_ones_or_else_the_unobserved_parents():
    assert list(allowed("circuit", None, {"B": "ok"})) == ["A", "C", "D"]
    assert list(allowed("asia", None, {"smoke": "no"})) == ["asia", "tub", "lung", "bronc", "either"]


def test_targets_may_be_limited_to_states():
    assert allowed("asia", "tub", {}) == {"tub": [True, True]}
    assert allowed("asia", {"lung": "no", "tub": None}, {}) == {"tub": [True, True], "lung": [False, True]}
    assert allowed("circuit", ["C"], {}, faults_only=True) == {"C": [True, False]}
    assert allowed("circuit", None, {"A": "ok"}, faults_only=True) == {gate: [True, False] for gate in "BCD"}


@pytest.mark.parametrize(
    ("example", "targets", "faults_only", "message"),
    [
        ("asia", [], False, "no target"),
        ("asia", ["lungs"], False, "Did you mean 'lung'"),
        ("asia", None, True, "marks no state as a fault"),
        ("asia", ["lung"], True, "no allowed state"),
    ],
)
def test_bad_targets_are_refused(example, targets, faults_only, message):
    with pytest.raises(InputError, match=message):
        allowed(example, targets, {"smoke": "no"}, faults_only=faults_only)

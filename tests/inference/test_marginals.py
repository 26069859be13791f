import pytest

import hornbeam as hb
from hornbeam.inference import graph
from tests.mre.brute_force import Joint, random_case


@pytest.mark.parametrize("largest_expanded", [0, 512])
def test_posteriors_equal_enumeration(largest_expanded, monkeypatch):
    monkeypatch.setattr(graph, "_MAX_EXPANDED_NOISY_MAX", largest_expanded)
    for seed in range(40):
        network, evidence, _ = random_case(seed, n_variables=9)
        joint, found = Joint(network, evidence), hb.posteriors(network, evidence)
        assert list(found) == list(network.names)
        for name, states in network.states.items():
            expected = {state: joint.posterior[joint.where({name: state})].sum() for state in states}
            assert found[name] == pytest.approx(expected, rel=1e-11, abs=0)


def test_posteriors_with_all_or_nothing_observed():
    network = hb.Network([hb.Node("coin", ["heads", "tails"], [0.25, 0.75])])
    assert hb.posteriors(network) == {"coin": pytest.approx({"heads": 0.25, "tails": 0.75})}
    assert hb.posteriors(network, {"coin": "tails"}) == {"coin": {"heads": 0, "tails": 1}}


def test_posteriors_far_below_the_range_of_floats_keep_their_ratio():
    signs = [hb.Node(f"s{i}", ["on", "off"], [[1e-200, 1], [2e-200, 1]], parents=["c"]) for i in range(5)]
    network = hb.Network([hb.Node("c", ["a", "b"], [0.5, 0.5]), *signs])
    found = hb.posteriors(network, {sign.name: "on" for sign in signs}, targets="c")
    assert found == {"c": pytest.approx({"a": 1 / 33, "b": 32 / 33})}

import json
import math
import pickle

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from tests.mre.brute_force import Joint, paper_explain, random_case


def entropy(masses):
    return -sum(mass * math.log2(mass) for mass in masses if mass > 0)


def explained_cases(count):
    for seed in range(count):
        network, evidence, targets = random_case(seed)
        if found := paper_explain(network, evidence, targets=targets, skip_implied=True):
            yield network, evidence, found, Joint(network, evidence)


def test_bayes_factors_equal_enumeration(arithmetic):
    kinds = set()
    for seed in range(80):
        network, evidence, targets = random_case(seed)
        rng = np.random.default_rng(seed)
        pairs = [(name, rng.choice(network.states[name])) for name in targets]
        explanation, given = dict(pairs[: 1 + seed % 2]), dict(pairs[2 : 2 + seed % 3])
        expected = Joint(network, evidence).factor(explanation, given)
        kinds.add(str(expected) if not 0 < expected < math.inf else "finite")
        if math.isnan(expected):
            with pytest.raises(InputError, match="no Bayes factor"):
                hb.bayes_factor(network, evidence, explanation=explanation, given=given)
        else:
            found = hb.bayes_factor(network, evidence, explanation=explanation, given=given)
            assert found == pytest.approx(expected, rel=1e-10)
    assert kinds >= {"finite", "nan", "0.0"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"explanation": {}}, "is empty"),
        ({"explanation": {"dysp": "yes"}}, "'dysp' is observed"),
        ({"explanation": {"tub": "yes"}, "given": {"tub": "no"}}, "in both"),
        ({"explanation": {"tubb": "yes"}}, "Did you mean 'tub'"),
    ],
)
def test_bayes_factor_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        hb.bayes_factor(hb.examples.network("asia"), {"dysp": "yes"}, **arguments)


def test_parts_are_conditional_factors(arithmetic):
    for _, _, found, joint in explained_cases(30):
        assignment = found.best.assignment
        assert {part.variable: part.state for part in found.parts()} == assignment
        for part in found.parts():
            rest = {name: state for name, state in assignment.items() if name != part.variable}
            assert part.bayes_factor == pytest.approx(
                joint.factor({part.variable: part.state}, rest), rel=1e-9
            )


@pytest.mark.parametrize("one_by_one", [False, True])
def test_findings_are_the_change_in_the_factor(one_by_one, monkeypatch):
    if one_by_one:
        monkeypatch.setattr("hornbeam.inference.events.one_pass_repays", lambda *_: False)
    for network, evidence, found, _ in explained_cases(30):
        findings = found.findings(found[-1])
        assert {finding.variable for finding in findings} == set(evidence)
        for finding in findings:
            others = {name: value for name, value in evidence.items() if name != finding.variable}
            before = Joint(network, others).factor(found[-1].assignment)
            assert finding.bayes_factor == pytest.approx(found[-1].bayes_factor / before, rel=1e-9)
            alone = Joint(network, {finding.variable: evidence[finding.variable]}).factor(
                found[-1].assignment
            )
            assert np.exp(finding.log_bayes_factor_alone) == pytest.approx(alone, rel=1e-9)


def test_findings_stay_exact_where_floats_would_underflow():
    fault = hb.Node("fault", ["yes", "no"], [0.1, 0.9], faults=["yes"])
    signs = [hb.Node(f"s{i}", ["on", "off"], [[0.5, 0.5], [5e-41, 1]], parents=[fault]) for i in range(12)]
    for each in hb.explain(hb.Network([fault, *signs]), {sign.name: "on" for sign in signs}).findings():
        assert (each.log_bayes_factor, each.log_bayes_factor_alone) == pytest.approx([40 * np.log(10)] * 2)


def test_findings_that_repeat_each_other_are_shown_by_their_own_weight():
    fault = hb.Node("fault", ["yes", "no"], [0.1, 0.9], faults=["yes"])
    block = hb.Node("block", ["yes", "no"], [[0.9, 0.1], [0.01, 0.99]], parents=[fault])
    signs = [hb.Node(f"sign{i}", ["on", "off"], [[1, 0], [0, 1]], parents=[block]) for i in range(3)]
    found = hb.explain(hb.Network([fault, block, *signs]), {sign.name: "on" for sign in signs})
    rows = [line.split() for line in repr(found.diagnosis()).splitlines()]
    assert all([f"{sign.name}=on", "for", "1", "90"] in rows for sign in signs)


def test_findings_for_and_against():
    found = paper_explain(
        hb.examples.network("asia"), {"dysp": "yes", "xray": "no"}, targets=["lung", "bronc"]
    )
    first, last = found.findings({"lung": "yes"})
    assert (first.observation, last.observation) == ("dysp=yes", "xray=no")
    assert first.bayes_factor > 1 > last.bayes_factor


def test_next_tests_are_mutual_information_with_the_faults():
    for network, evidence, found, joint in explained_cases(30):
        doubtful = sorted(found.suspects, key=lambda each: round(abs(each.posterior - 0.5), 12))[:6]
        pattern = sum(joint.where({each.variable: each.state}) << bit for bit, each in enumerate(doubtful))
        tests = found.next_tests(among=network.names)
        assert {test.variable for test in tests} >= set(network.names) - set(evidence)
        assert [test.bits for test in tests] == sorted((test.bits for test in tests), reverse=True)
        for test in tests:
            outcomes = [joint.where({test.variable: state}) for state in network.states[test.variable]]
            table = np.array([np.bincount(pattern[where], joint.posterior[where], 64) for where in outcomes])
            bits = entropy(table.sum(0)) + entropy(table.sum(1)) - entropy(table.flat)
            assert test.bits == pytest.approx(bits, abs=1e-9)
            assert list(test.outcomes.values()) == pytest.approx(table.sum(1), abs=1e-12)


def test_next_tests_keep_to_ranked_observations_and_weigh_costs():
    nodes = [hb.Node("cause", ["yes", "no"], [0.2, 0.8])]
    for name, error, marks in [
        ("seen", 0.2, {"role": "observation"}),
        ("weak", 0.3, {"role": "observation"}),
        ("dear", 0.1, {"role": "observation", "cost": 50}),
        ("useless", 0.5, {"role": "observation", "cost": 0}),
        ("unranked", 0.05, {"role": "observation", "ranked": False}),
        ("strong", 0.01, {}),
    ]:
        rows = [[1 - error, error], [error, 1 - error]]
        nodes.append(hb.Node(name, ["on", "off"], rows, parents=["cause"], **marks))
    found = hb.explain(hb.Network(nodes), {"seen": "on"})

    def ranking(**options):
        return [test.variable for test in found.next_tests(**options)]

    assert ranking() == ["weak", "dear", "useless"]
    assert (
        ranking(costs={"dear": 2}) == ranking(costs={"dear": 0, "weak": 1e-9}) == ["dear", "weak", "useless"]
    )
    assert ranking(among=["weak", "strong", "seen"]) == ["strong", "weak"]
    with pytest.raises(InputError, match="The cost of 'weak' must be a number at least 0"):
        ranking(costs={"weak": -1})


def test_the_tests_are_the_variables_that_are_not_targets():
    asia, targets = hb.examples.network("asia"), ["tub", "lung", "bronc"]
    tests = hb.explain(asia, {"dysp": "yes"}, targets=targets).next_tests()
    assert {test.variable for test in tests} == {"asia", "smoke", "either", "xray"}


def test_without_marks_a_target_is_a_test_only_as_a_last_resort():
    asia = hb.examples.network("asia")
    assert [test.variable for test in hb.explain(asia, {"dysp": "yes"}).next_tests()] == ["xray"]
    assert len(hb.explain(asia, {"dysp": "yes", "xray": "yes"}).next_tests()) == 6


def test_best_likely_equals_brute_force():
    for _, _, found, joint in explained_cases(30):
        allowed = {name: states for name, states in found.targets.items() if name not in found.implied}
        optimum = max([1, *joint.factors(allowed, min_posterior=0.41).values()])
        likely = found.best_likely(min_posterior=0.41)
        assert (likely.bayes_factor if likely else 1) == pytest.approx(optimum)


def test_results_display_and_travel():
    cause = hb.Node("<b>\x1b", ["yes", "no"], [0.2, 0.8])
    sign = hb.Node("sign", ["on", "off"], [[0.9, 0.1], [0.3, 0.7]], parents=[cause.name])
    found = paper_explain(hb.Network([cause, sign]), {"sign": "on"})
    assert repr(found).splitlines()[:3] == [
        "The best explanation is <b>\\x1b=yes.",
        "The evidence is 3 times as probable if that holds as if it does not. "
        "This raises its probability from 20.0% to 42.9%.",
        "Proven best.",
    ]
    assert "&lt;b&gt;" in found._repr_html_()
    assert found.to_frame()["bayes_factor"].to_list() == pytest.approx([3])
    assert list(found.to_frame(backend="pandas")["size"]) == [1]
    copy = pickle.loads(pickle.dumps(found))
    records = [
        copy.to_dict(),
        *(each.to_dict() for each in copy.parts() + copy.findings() + copy.next_tests()),
    ]
    assert json.loads(json.dumps(records, allow_nan=False))[0] == found.to_dict()

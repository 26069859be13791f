"""Every other question takes the decisions as evidence, and so equals that question on a plain network."""

import json

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import HornbeamWarning, InputError
from tests.decisions.diagrams import oil

WEAR = {"yes": [0.02, 0.98], "no": [0.3, 0.7]}
NOISE = [[0.99, 0.01], [0.8, 0.2], [0.7, 0.3], [0.01, 0.99]]
MISSING = "The decision 'service' is not given, but needed for"


def pump(service=None):
    """A diagram with a decision before the faults and one after; or the plain network for one choice."""
    marks = {"role": "target", "faults": ["bad"]}
    seal = hb.Node("seal", ["bad", "ok"], [0.1, 0.9], **marks)
    noise = hb.Node("noise", ["loud", "quiet"], NOISE, parents=["bearing", "seal"])
    if service:
        return hb.Network([seal, hb.Node("bearing", ["bad", "ok"], WEAR[service], **marks), noise])
    return hb.Network(
        [
            hb.Decision("service", ["yes", "no"], knows=[seal]),
            hb.Decision("stop", ["yes", "no"], knows=[noise]),
            hb.Node("flood", ["yes", "no"], [[0, 1], [0, 1], [0.5, 0.5], [0, 1]], parents=["stop", "seal"]),
            seal,
            hb.Node("bearing", ["bad", "ok"], WEAR, parents=["service"], **marks),
            noise,
            hb.Utility("damage", [-100, 0], parents=["flood"]),
        ]
    )


def figures(found):
    return [
        (each.assignment, pytest.approx((each.bayes_factor, each.prior, each.posterior))) for each in found
    ]


@pytest.mark.parametrize("service", ["yes", "no"])
def test_priors_and_posteriors_both_assume_the_decision(service):
    plain, loud = pump(service), {"noise": "loud"}
    given = loud | {"service": service}
    expected = hb.explain(plain, loud)
    for found in hb.explain(pump(), given), hb.explain_cases(pump(), [given])[0]:
        assert [(e.assignment, (e.bayes_factor, e.prior, e.posterior)) for e in found] == figures(expected)
        assert (found.no_fault, found.log_evidence) == pytest.approx(
            (expected.no_fault, expected.log_evidence)
        )
        diagnosis = found.diagnosis(replace="bearing")
        assert not {"stop", "flood"} & {test.variable for test in diagnosis.next_tests}
        assert diagnosis.repairs[0].remains["noise"] == pytest.approx(
            expected.diagnosis(replace="bearing").repairs[0].remains["noise"]
        )
    bad = {"bearing": "bad"}
    factor = hb.bayes_factor(pump(), given, explanation=bad)
    assert factor == pytest.approx(hb.bayes_factor(plain, loud, explanation=bad))
    faults = ["seal", "bearing"]
    assert hb.posteriors(pump(), given, targets=iter(faults))["seal"] == pytest.approx(
        hb.posteriors(plain, loud)["seal"]
    )
    likeliest = hb.most_probable(pump(), given, targets=faults)
    assert likeliest.probability == pytest.approx(hb.most_probable(plain, loud).probability)
    row = {"service": [service], "noise": ["loud"]}
    assert hb.log_likelihood(pump(), row) == pytest.approx([expected.log_evidence])


def test_a_decision_says_nothing_of_what_it_knew_and_is_needed_only_below_it():
    assert hb.posteriors(pump(), {"service": "yes"}, targets="seal")["seal"]["bad"] == pytest.approx(0.1)
    assert hb.posteriors(pump(), targets="seal")["seal"]["bad"] == pytest.approx(0.1)
    with pytest.raises(InputError, match="'test' is not given"):
        hb.explain(oil(), {})
    assert list(hb.posteriors(oil(), {"test": "yes"})) == ["oil", "test", "seismic"]
    assert hb.explain(oil(), {"test": "yes", "seismic": "closed"}).best.assignment == {"oil": "soaking"}
    later = hb.posteriors(
        pump(), {"service": "no", "bearing": "bad"}, targets="bearing", after={"service": "yes"}
    )
    assert later["bearing"]["bad"] == pytest.approx(0.02 / 0.3)


@pytest.mark.filterwarnings("ignore:.*learnt as hidden")
@pytest.mark.parametrize(
    "ask",
    [
        lambda net: hb.explain(net, {"noise": "loud"}),
        lambda net: hb.explain(net, {"seal": "ok"}),
        lambda net: hb.posteriors(net, {"stop": "no"}),
        lambda net: hb.posteriors(net, {"noise": "loud"}, targets="seal"),
        lambda net: hb.most_probable(net, targets="bearing"),
        lambda net: hb.bayes_factor(net, {"seal": "ok"}, explanation={"bearing": "bad"}),
        lambda net: hb.posteriors_of_cases(net, [{"seal": "ok"}], targets="noise"),
        lambda net: hb.validate(net, [{"noise": "loud", "seal": "ok", "bearing": "bad"}]),
        lambda net: hb.log_likelihood(net, {"service": ["yes", None], "noise": ["loud", "loud"]}),
        lambda net: hb.learn_network({"service": ["yes", None], "noise": ["loud", "loud"]}, arcs=net),
        lambda net: net.sample(5, decisions={"stop": "no"}),
    ],
)
def test_a_decision_that_matters_must_be_given(ask):
    with pytest.raises(InputError, match=MISSING):
        ask(pump())


@pytest.mark.parametrize("n_copies", [1, 200])  # which are solved one by one, and on a circuit
def test_a_case_that_lacks_its_decision_fails_alone(n_copies):
    cases = [
        {"service": "no", "noise": "loud"},
        {"noise": "loud"},
        {},
        {"service": {"yes", "no"}, "noise": "loud"},
    ]
    with pytest.warns(
        HornbeamWarning, match=f"{2 * n_copies} cases. Data row 2: {MISSING} .* row 4: .* exactly one state"
    ):
        found = hb.posteriors_of_cases(pump(), cases * n_copies, targets="seal")["seal=bad"].to_list()
    expected = hb.posteriors(pump("no"), {"noise": "loud"})["seal"]["bad"]
    assert found == [pytest.approx(expected), None, pytest.approx(0.1), None] * n_copies
    assert MISSING in hb.explain_cases(pump(), cases[:2]).errors[1]


def test_samples_follow_the_decisions_and_learning_keeps_the_diagram():
    import polars as pl

    choices = [{"service": service, "stop": "no"} for service in WEAR]
    cases = pl.concat([pump().sample(4000, decisions=each, random_state=i) for i, each in enumerate(choices)])
    learnt = hb.learn_network(cases, arcs=pump(), targets={"seal": "bad"})
    # Four standard errors, which fail once in 15,000 seeds
    np.testing.assert_allclose(learnt["bearing"].table, list(WEAR.values()), atol=0.03)
    assert learnt["service"].knows == ("seal",) and learnt["stop"].table.tolist() == [0.5, 0.5]
    assert hb.decide(learnt, {"service": "no", "stop": "no"}).expected_utility == pytest.approx(-5, abs=1)
    assert learnt.held_out_.log_likelihood > learnt.held_out_.without_arcs
    assert oil().sample(2, decisions={"test": "no"}).columns == ["oil", "test", "seismic"]
    with pytest.raises(InputError, match="'oil' is no decision"):
        oil().sample(2, decisions={"test": "no", "oil": "dry"})


def test_the_page_takes_a_decision_as_a_finding():
    pytest.importorskip("jinja2")
    from hornbeam.serve.questions import Questions
    from hornbeam.serve.view import answer_html

    questions = Questions(oil(), "oil.xdsl", None, 100)
    assert questions.describe()["targets"] == ["oil"]
    assert "soaking" in answer_html(
        questions, json.dumps({"evidence": {"test": "yes", "seismic": "closed"}}).encode()
    )
    with pytest.raises(InputError, match="'test' is not given"):
        answer_html(questions, b'{"evidence": {"seismic": "closed"}}')

"""What is answered when the memory limit does not allow everything."""

import re

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import LimitError
from hornbeam.inference import engines
from hornbeam.inference.case import Case
from tests.mre.brute_force import Joint, random_case, random_constraints


def dense(n_roots):
    """Each pair of roots has a sign, so the signs together tie all roots into one table."""
    roots = [hb.Node(f"r{i}", ["bad", "ok"], [0.1, 0.9]) for i in range(n_roots)]
    rows = [[0.9, 0.1], [0.6, 0.4], [0.6, 0.4], [0.1, 0.9]]
    pairs = [(a.name, b.name) for i, a in enumerate(roots) for b in roots[:i]]
    signs = [hb.Node(a + b, ["on", "off"], rows, parents=[a, b]) for a, b in pairs]
    return hb.Network(roots + signs), [sign.name for sign in signs]


def test_posteriors_that_do_not_fit_together_are_still_exact():
    network, signs = dense(11)
    whole, split = (hb.posteriors(network, {signs[0]: "on"}, memory_mb=limit) for limit in (100, 0.02))
    assert (
        engines.choose_engine(engines.Query.MARGINALS, Case.of(network, {}, 0.02), range(len(network)))
        is engines.Engine.FALLBACK
    )
    assert split.standard_errors == {}
    assert all(split[name] == pytest.approx(whole[name], rel=1e-12) for name in network)


def test_targets_that_do_not_fit_together_leave_those_that_move_most():
    network, _ = dense(40)
    found = hb.explain(network, {"r1r0": "on", "r2r0": "on"}, targets=set(network) - {"r1r0", "r2r0"})
    assert not found.optimal and "not proven" in found.verdict and "memory limit" in found.notes[-2]
    assert found.suspects[0].variable == "r0" and len(found.suspects) == len(network) - 2
    for each in found:
        assert each.bayes_factor == pytest.approx(hb.bayes_factor(network, found.evidence, explanation=each))


def test_without_a_circuit_single_states_are_still_ranked(monkeypatch):
    cases = [random_case(seed) for seed in range(60)]
    expected = [hb.explain(network, e, targets=t, max_size=1, k=1) for network, e, t in cases]
    monkeypatch.setattr(engines, "circuits_fit", lambda *arguments, **options: False)
    for (network, evidence, targets), exact in zip(cases, expected, strict=True):
        found = hb.explain(network, evidence, targets=targets, k=1)
        assert [each.bayes_factor for each in found] == pytest.approx([each.bayes_factor for each in exact])
        assert (found.implied, found.basis) == (exact.implied, exact.basis)
        assert found.log_evidence == pytest.approx(exact.log_evidence)


@pytest.mark.parametrize("memory_mb", [1e-9, 2e-4, 6e-4])
def test_sampled_posteriors_lie_within_their_errors(memory_mb):
    """Among some 500 shares, one is five standard errors off by chance in 1 run of 3,000."""
    deviations = []
    for seed in range(25):
        network, evidence, _ = random_case(seed)
        with pytest.warns(hb.HornbeamWarning, match="had to be sampled"):
            found = hb.posteriors(network, evidence, memory_mb=memory_mb)
            if not found.standard_errors:
                hb.posteriors(network, evidence, memory_mb=1e-9)
        joint = Joint(network, evidence)
        for name, errors in found.standard_errors.items():
            for state, error in errors.items():
                exact = joint.posterior[joint.where({name: state})].sum()
                deviations.append((found[name][state] - exact) / error)
    assert np.abs(deviations).max() < 5 and np.std(deviations) > 0.6


def test_sampled_tests_agree_with_exact_ones(monkeypatch):
    found = hb.explain(hb.examples.network("car"), {"engine": "dead"})
    exact = {test.variable: test.bits for test in found.next_tests()}
    monkeypatch.setattr("hornbeam.inference.engines._SMALL_CIRCUIT_BYTES", 1)
    sampled = {test.variable: test.bits for test in found.next_tests()}
    assert sampled == pytest.approx(exact, abs=0.04) and sampled != exact


def test_a_refusal_names_a_limit_that_works():
    signs = dense(16)[1]
    evidence = dict.fromkeys(signs, "off")
    questions = (
        lambda limit: hb.most_probable(dense(16)[0], evidence, memory_mb=limit),
        lambda limit: hb.bayes_factor(dense(16)[0], evidence, explanation={"r0": "ok"}, memory_mb=limit),
    )
    for ask in questions:
        with pytest.raises(LimitError, match="memory limit is 1 MiB") as refusal:
            ask(1)
        assert ask(int(re.search(r"memory_mb=(\d+)", str(refusal.value))[1]))


def test_evidence_beyond_both_exact_inference_and_sampling_is_refused(monkeypatch):
    monkeypatch.setattr("hornbeam.inference.sampling._MAX_CELLS_DRAWN", 1e6)
    network, signs = dense(40)
    with pytest.raises(LimitError, match=r"too improbable to sample.* no memory limit allows"):
        hb.posteriors(network, dict.fromkeys(signs, "on"), targets="r0")


@pytest.mark.parametrize("names_targets", [False, True])
def test_a_search_over_only_the_candidates_equals_one_over_all_targets(
    names_targets, arithmetic, monkeypatch
):
    def results():
        for seed in range(80):
            network, evidence, targets = random_case(seed)
            options = {}
            if names_targets:
                options = random_constraints(seed, network, targets) if seed % 2 else {"targets": targets}
            yield hb.explain(network, evidence, **options)

    wholes = list(results())
    monkeypatch.setattr("hornbeam.mre.faults._MAX_SMALL_BYTES", -1)
    for found, whole in zip(results(), wholes, strict=True):
        assert [each.assignment for each in found] == [each.assignment for each in whole]
        for name in ("log_bayes_factor", "prior", "posterior"):
            assert [getattr(x, name) for x in found] == pytest.approx([getattr(x, name) for x in whole])
        assert (found.optimal, found.implied, found.notes) == (True, whole.implied, whole.notes)
        assert found.no_fault == pytest.approx(whole.no_fault)


def test_an_answer_is_proven_if_the_candidates_fit_though_the_targets_do_not():
    network, _ = dense(40)
    evidence = {"r1r0": "on", "r2r0": "on"}
    targets = {name: network.states[name][0] for name in network if name not in evidence}
    found = hb.explain(network, evidence, targets=targets, min_posterior=0.45)
    assert found.optimal and found.best.assignment == {"r0": "bad"}
    # Each sign is on with a chance of 0.63 if r0 is bad, and of 0.15 if it is not.
    assert found.best.bayes_factor == pytest.approx((0.63 / 0.15) ** 2)
    assert not any("memory" in note for note in found.notes)


def test_overwhelming_evidence_is_not_taken_for_certainty(monkeypatch):
    monkeypatch.setattr("hornbeam.mre.faults._MAX_SMALL_BYTES", -1)
    part = hb.Node("part", ["bad", "ok"], [0.1, 0.9], faults=["bad"])
    signs = [
        hb.Node(f"s{i}", ["on", "off"], [[0.9, 0.1], [0.001, 0.999]], parents=["part"]) for i in range(200)
    ]
    found = hb.explain(hb.Network([part, *signs]), {sign.name: "on" for sign in signs})
    figures = [found.best, *found.parts()]
    assert [each.log_bayes_factor for each in figures] == pytest.approx([200 * np.log(900)] * 2)
    assert [each.bayes_factor for each in found.findings()] == pytest.approx([900] * 200)

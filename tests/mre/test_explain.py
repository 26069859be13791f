import functools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.mre.api import check_options
from tests.mre.brute_force import Joint, paper_explain, random_case, random_constraints, undominated

METHODS = [None, hb.Exact(), hb.HierarchicalBeam(), hb.Beam(), hb.Beam(pruning=[2]), hb.Forward(), hb.Tabu()]
ASIA = ["tub", "lung", "bronc"]


@functools.cache
def solved_case(seed):
    network, evidence, targets = random_case(seed)
    options, joint = random_constraints(seed, network, targets), Joint(network, evidence)
    return network, evidence, options, joint, joint.factors(**options)


def key(explanation):
    return frozenset(explanation.assignment.items())


def one_cause(prior, rows, n_effects):
    effects = [hb.Node(f"e{i}", ["on", "off"], rows, parents=["cause"]) for i in range(n_effects)]
    return hb.Network([hb.Node("cause", ["yes", "no"], prior), *effects]), {
        node.name: "on" for node in effects
    }


@pytest.mark.parametrize("method", METHODS[:4])
@pytest.mark.parametrize(
    ("name", "options", "evidence", "targets", "expected"),
    [
        ("asia", {}, {"dysp": "yes"}, ASIA, {"bronc=yes": 6.1391, "lung=yes": 1.9678, "tub=yes": 1.8276}),
        ("asia", {}, {"xray": "yes"}, ASIA, {"lung=yes": 16.4231, "tub=yes": 9.6886, "bronc=yes": 1.2535}),
        (
            "circuit",
            {},
            {"Output": "current"},
            None,
            {
                "B=defective, C=defective": 42.6152,
                "A=defective": 39.4513,
                "B=defective, D=defective": 35.8848,
            },
        ),
        ("vacation", {"trails": 100}, {"Life": "dead"}, None, {"Health=unhealthy": 26}),
    ],
)
def test_known_values(method, name, options, evidence, targets, expected):
    found = paper_explain(
        hb.examples.network(name, **options), evidence, targets=targets, method=method, k=len(expected)
    )
    assert list(map(str, found)) == list(expected)
    assert [each.bayes_factor for each in found] == pytest.approx(list(expected.values()), abs=5e-5)


def test_one_trail_belongs_in_the_explanation():
    best = paper_explain(hb.examples.network("vacation", trails=1), {"Life": "dead"}).best
    assert len(best.assignment) == 2
    assert best.bayes_factor == pytest.approx(36)


@pytest.mark.parametrize("method", [None, hb.Beam(width=10_000)])
def test_top_k_equals_brute_force(method, arithmetic):
    for seed in range(80):
        network, evidence, options, joint, factors = solved_case(seed)
        expected = undominated(factors)
        found = paper_explain(network, evidence, k=6, method=method, **options)
        assert [each.bayes_factor for each in found] == pytest.approx(list(expected.values())[:6], rel=1e-9)
        assert found.implied.items() == {min(x) for x, factor in expected.items() if factor == math.inf}
        for each in found:
            assert each.bayes_factor == pytest.approx(expected[key(each)], rel=1e-9)
            assert each.prior == pytest.approx(joint.prior[joint.where(each.assignment)].sum(), rel=1e-10)
            assert each.posterior == pytest.approx(
                joint.posterior[joint.where(each.assignment)].sum(), rel=1e-10
            )
            assert each.update_ratio == pytest.approx(each.posterior / each.prior)


@pytest.mark.parametrize(
    "method", [*METHODS, hb.HierarchicalBeam(width=1, successors=1), hb.Exact(time_limit=0)]
)
def test_every_method_reports_true_minimal_factors_and_a_true_bound(method, never_listed):
    for seed in range(80):
        network, evidence, options, _, factors = solved_case(seed)
        finite = {
            x: factor
            for x, factor in factors.items()
            if not any(factors.get(frozenset([y])) == math.inf for y in x)
        }
        optimum = max([1, *finite.values()])
        found = paper_explain(network, evidence, method=method, skip_implied=True, **options)
        assert found.upper_bound >= optimum * (1 - 2e-9)
        assert found.optimal or method not in (None, hb.Exact())
        if found.optimal:
            assert (found.best.bayes_factor if found else 1) == pytest.approx(optimum, rel=2e-9)
        for each in found:
            assert each.bayes_factor == pytest.approx(finite[key(each)], rel=1e-9)
            assert all(
                factors.get(key(each) - {part}, 0) < each.bayes_factor * (1 - 1e-10) for part in key(each)
            )
            assert not any(key(each) < key(other) for other in found)


@pytest.mark.parametrize("method", METHODS)
def test_a_factor_near_certainty_keeps_its_digits(method, never_listed):
    network, evidence = one_cause([0.3, 0.7], [[0.9, 0.1], [0.009, 0.991]], 8)
    best = paper_explain(network, evidence, method=method).best
    assert best.bayes_factor == pytest.approx(1e16, rel=1e-12)
    assert not best.infinite


@pytest.mark.parametrize("method", METHODS)
def test_a_thousand_observations_that_favour_one_state(method, never_listed):
    network, evidence = one_cause([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], 1000)
    found = paper_explain(network, evidence, method=method)
    assert found.best.log_bayes_factor == pytest.approx(1000 * math.log(9), rel=1e-12)
    assert (found.best.bayes_factor, found.best.infinite, found.implied) == (math.inf, False, {})
    assert found.log_evidence == pytest.approx(1000 * math.log(0.9) + math.log(0.5))
    assert found.to_dict()["explanations"][0]["bayes_factor"] is None


def test_underflow_that_only_a_long_explanation_meets(never_listed):
    causes = [hb.Node(f"c{i}", ["yes", "no"], [1e-9, 1 - 1e-9]) for i in range(40)]
    signs = [
        hb.Node(f"s{i}", ["on", "off"], [[1, 0], [1e-9, 1 - 1e-9]], parents=[f"c{i}"]) for i in range(40)
    ]
    found = paper_explain(hb.Network(causes + signs), {sign.name: "on" for sign in signs}, k=1)
    assert len(found.best.assignment) == 40
    assert found.best.log_bayes_factor == pytest.approx(40 * math.log(0.5e9))
    assert found.optimal


def test_certain_states_rank_first_the_least_expected_leading():
    asia = hb.examples.network("asia")
    options = {"evidence": {"either": "no", "dysp": "yes"}, "targets": ASIA}
    found = paper_explain(asia, **options)
    assert [(str(each), each.infinite) for each in found] == [
        ("lung=no", True),
        ("tub=no", True),
        ("bronc=yes", False),
    ]
    assert (found.optimal, found.upper_bound) == (True, math.inf)
    others = paper_explain(asia, **options, skip_implied=True)
    assert (list(others), others.implied) == ([found[2]], {"lung": "no", "tub": "no"})


@pytest.mark.parametrize("method", METHODS)
def test_an_irrelevant_variable_ties_and_stays_out(method, never_listed):
    nodes = [hb.Node(f"idle{i}", ["a", "b", "c"], [0.1, 0.2, 0.7]) for i in range(4)]
    network, evidence = one_cause([1e-13, 1 - 1e-13], [[0.9, 0.1], [0.3, 0.7]], 1)
    network = hb.Network([*nodes, *network.nodes])
    found = paper_explain(network, evidence, targets=network.names[:5], method=method)
    assert list(map(str, found)) == ["cause=yes"]
    assert not paper_explain(network, evidence, targets=network.names[:4], method=method)


def test_a_noisy_or_of_thirty_causes_stays_factorised():
    rng = np.random.default_rng(0)
    priors, strengths = rng.uniform(0.01, 0.05, 30), rng.uniform(0.3, 0.95, 30)
    causes = [hb.Node(f"c{i}", ["yes", "no"], [p, 1 - p]) for i, p in enumerate(priors)]
    table = hb.NoisyMax([[[s, 1 - s], [0, 1]] for s in strengths], leak=[0.01, 0.99])
    network = hb.Network([*causes, hb.Node("sign", ["on", "off"], table, parents=[c.name for c in causes])])
    found = paper_explain(network, {"sign": "on"}, memory_mb=4)
    chosen = np.isin([cause.name for cause in causes], list(found.best.assignment))
    assert set(found.best.assignment.values()) == {"yes"}
    evidence = 1 - 0.99 * np.prod(1 - priors * strengths)
    likelihood = 1 - 0.99 * np.prod(np.where(chosen, 1 - strengths, 1 - priors * strengths))
    prior = priors[chosen].prod()
    assert found.best.bayes_factor == pytest.approx(
        likelihood * (1 - prior) / (evidence - likelihood * prior)
    )
    assert hb.posteriors(network, {"sign": "off"})["c0"]["yes"] == pytest.approx(
        priors[0] * (1 - strengths[0]) / (1 - priors[0] * strengths[0])
    )


def test_fault_states_only():
    cause = hb.Node("cause", ["broken", "sound"], [0.1, 0.9], faults=["broken"])
    sign = hb.Node("sign", ["on", "off"], [[0.9, 0.1], [0.2, 0.8]], parents=["cause"])
    network = hb.Network([cause, sign])
    assert str(paper_explain(network, {"sign": "off"}).best) == "cause=sound"
    found = paper_explain(network, {"sign": "off"}, faults_only=True)
    assert (found.best, len(found), found.optimal, found.upper_bound) == (None, 0, True, 1)


def test_no_evidence_has_no_explanation():
    found = paper_explain(hb.examples.network("asia"), {})
    assert (found.best, found.optimal) == (None, True)
    assert "Nothing is observed" in repr(found)


def test_impossible_evidence_names_only_the_conflict():
    evidence = {"asia": "yes", "tub": "yes", "smoke": "no", "either": "no", "xray": "yes"}
    for ask in (hb.explain, hb.posteriors, functools.partial(hb.bayes_factor, explanation={"lung": "no"})):
        with pytest.raises(InputError, match=r"impossible: tub=yes and either=no cannot all hold"):
            ask(hb.examples.network("asia"), evidence)


def test_the_limit_holds_for_circuits_compiled_before():
    asia = hb.examples.network("asia")
    assert paper_explain(asia, {"dysp": "yes"}).optimal
    assert not paper_explain(asia, {"dysp": "yes"}, memory_mb=2 / 1024).optimal


@pytest.mark.parametrize(
    "options",
    [
        {"k": 0},
        {"k": 1.5},
        {"k": True},
        {"max_size": 0},
        {"min_posterior": 1.1},
        {"min_posterior": math.nan},
        {"min_posterior": "likely"},
        {"faults_only": "yes"},
        {"method": "beam"},
        {"method": hb.Beam},
        {"memory_mb": 0},
        {"memory_mb": "1GB"},
    ],
)
def test_bad_options_are_named(options):
    asia = hb.examples.network("asia")
    for ask in (functools.partial(hb.explain, asia, {"dysp": "yes"}), functools.partial(check_options, asia)):
        with pytest.raises(InputError, match=f"^{next(iter(options))} must be"):
            ask(**options)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (hb.Beam, {"width": 0}),
        (hb.Beam, {"pruning": (4,)}),
        (hb.Beam, {"pruning": 1}),
        (hb.Beam, {"threshold": 0}),
        (hb.HierarchicalBeam, {"successors": -1}),
        (hb.Tabu, {"steps": 0}),
        (hb.Exact, {"time_limit": -1}),
    ],
)
def test_bad_settings_are_named(method, settings):
    with pytest.raises(InputError, match=f"^{next(iter(settings))} must"):
        method(**settings)


def test_threads_sharing_compiled_work_agree_with_fresh_networks(never_listed):
    asia = hb.examples.network("asia")
    cases = [
        {"dysp": a, "xray": b, "asia": c} for a in ("yes", "no") for b in ("yes", "no") for c in ("yes", None)
    ]
    alone = [list(paper_explain(pickle.loads(pickle.dumps(asia)), case)) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda case: list(paper_explain(asia, case)), cases * 3)) == alone * 3

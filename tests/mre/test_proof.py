import itertools
import math

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.inference import graph
from hornbeam.inference.case import Case
from hornbeam.jit import Array1, kernel
from hornbeam.mre import solver
from hornbeam.mre.climb_kernel import Constraints
from hornbeam.mre.problem import Budget, Problem
from hornbeam.mre.proof import prover
from hornbeam.mre.proof.likelihood_bound import log_likelihood_bound
from hornbeam.mre.proof.tables import BoundTables
from hornbeam.mre.proof.tabulation import tables_of, template_of
from hornbeam.network.evidence import allowed_states, choose_targets
from tests.mre.brute_force import Joint, paper_explain, random_case, random_constraints


def problem_of(network, evidence, targets, logs=False, max_size=None, min_posterior=0.0):
    case = Case.of(network, evidence, math.inf)
    allowed = allowed_states(network, choose_targets(network, targets), case.observations, faults_only=False)
    problem = Problem(case, case.items(allowed), logs)
    mask = np.concatenate(list(allowed.values())) & (problem.root.put[0] < math.inf)
    return problem, Constraints(
        mask, max_size or len(allowed), math.log(min_posterior) if min_posterior else -math.inf
    )


def listed_optimum(network, evidence, **options):
    """A beam wide enough to hold everything, which test_explain checks against the joint distribution."""
    best = paper_explain(
        network, evidence, method=hb.Beam(width=10**6), skip_implied=True, k=1, **options
    ).best
    return best.log_bayes_factor if best else 0.0


@pytest.mark.parametrize(("logs", "largest_expanded"), [(False, 512), (True, 512), (False, 0)])
def test_finds_the_optimum_with_no_start(logs, largest_expanded, monkeypatch):
    monkeypatch.setattr(graph, "_MAX_EXPANDED_NOISY_MAX", largest_expanded)
    for seed in range(150):
        network, evidence, targets = random_case(seed, n_variables=11, max_targets=8)
        options = random_constraints(seed, network, targets)
        proof = prover.prove(*problem_of(network, evidence, logs=logs, **options), 0.0, Budget())
        assert proof.finished
        assert proof.score == pytest.approx(listed_optimum(network, evidence, **options), abs=3e-9)


def test_a_stopped_search_has_a_true_bound(monkeypatch):
    monkeypatch.setattr(prover, "WORK_PER_SLICE", 1)
    monkeypatch.setattr(prover, "_FIRST_DEPTH", 1)
    stopped = 0
    for seed in range(60):
        network, evidence, targets = random_case(seed, n_variables=11, max_targets=8)
        options = random_constraints(seed, network, targets)
        optimum, bounds = listed_optimum(network, evidence, **options), []
        for work in (0, 2e4, 2e5, math.inf):
            proof = prover.prove(*problem_of(network, evidence, **options), 0.0, Budget(work))
            assert proof.score - 1e-9 <= optimum <= proof.log_upper_bound + 2e-9
            bounds.append(proof.log_upper_bound)
            stopped += not proof.finished
        assert bounds[-1] == pytest.approx(optimum, abs=3e-9)
    assert stopped > 30


@kernel
def _bound(tables: BoundTables, allowed: Array1[np.bool_]) -> float:
    return log_likelihood_bound(tables, allowed)


def test_the_likelihood_bound_covers_every_extension():
    exact = 0
    for seed in range(80):
        network, evidence, targets = random_case(seed)
        rng, joint = np.random.default_rng(seed), Joint(network, evidence)
        problem, _ = problem_of(network, evidence, targets)
        tables, allowed = (
            tables_of(problem.posterior, template_of(problem)),
            rng.random(len(problem.items)) < 0.6,
        )
        choices = []
        for variable in problem.items.variables:
            node, span = network.nodes[variable], problem.items.span(variable)
            choices.append([{}] + [{node.name: node.states[state]} for state in allowed[span].nonzero()[0]])
            if rng.random() < 0.25:
                allowed[span], choices[-1] = False, [{node.name: node.states[0]}]
                tables.variables["state"][tables.variables["first_item"] == span.start] = 0
        events = [
            joint.where({n: s for part in parts for n, s in part.items()})
            for parts in itertools.product(*choices)
        ]
        ratios = [
            joint.posterior[z].sum() / joint.prior[z].sum() for z in events if joint.posterior[z].sum() > 0
        ]
        if ratios:
            bound = math.exp(_bound(tables, allowed) - problem.log_scaled_evidence)
            assert bound >= max(ratios) * (1 - 1e-12)
            exact += bound <= max(ratios) * (1 + 1e-9)
    assert exact > 40


def test_a_narrowed_beam_is_reported_and_results_repeat(never_listed, monkeypatch):
    monkeypatch.setattr(solver, "_BEAM_WORK", 1000)
    first, second = (
        paper_explain(hb.examples.network("asia"), {"xray": "yes", "dysp": "yes"}) for _ in range(2)
    )
    assert first.statistics.width < 160
    assert "narrowed" in first.notes[0]
    assert first.to_dict() == second.to_dict()

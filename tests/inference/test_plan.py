"""The elimination plan, and its three executors on the same cases."""

import math
from itertools import combinations

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.inference import tables
from hornbeam.inference.case import Case
from hornbeam.inference.plan import attempt_order, best_plan, factors_of
from tests.mre.brute_force import Joint, random_case


@pytest.mark.parametrize("seed", range(20))
def test_buckets_are_those_of_eliminating_sets_of_variables(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, 14).tolist()
    factors = [set(rng.choice(14, rng.integers(1, 5), replace=False).tolist()) for _ in range(12)] + [
        {0},
        {1},
    ]
    plan = best_plan([sorted(scope) for scope in factors], sizes, math.inf)
    assert sorted(plan.order) == sorted(set.union(*factors))
    _, staged = attempt_order(factors_of(list(map(sorted, factors)), sizes, {0: 1, 1: 1}), seed, math.inf)
    assert set(staged[-2:]) == {0, 1}
    n_entries = 0
    for variable in plan.order:
        bucket = set.union(*(scope for scope in factors if variable in scope))
        assert plan.scopes[variable] == tuple(v for v in plan.order if v in bucket)
        factors = [scope for scope in factors if variable not in scope] + [bucket - {variable}]
        n_entries += math.prod(sizes[v] for v in bucket)
    assert plan.n_entries == n_entries


def plain_greedy_order(factors, sizes, heuristic):
    """The slow twin of the kernel, which counts each fill-in afresh."""
    edges = {frozenset(pair) for scope in factors for pair in combinations(scope, 2)}
    left, order = set().union(*factors), []

    def around(variable):
        return [other for other in left if {variable, other} in edges]

    def cost(variable):
        missing = [pair for pair in combinations(around(variable), 2) if frozenset(pair) not in edges]
        size = sizes[variable] * math.prod(sizes[other] for other in around(variable))
        scores = (
            (len(missing), size),
            (sum(sizes[one] * sizes[other] for one, other in missing), size),
            (size if missing else 0, len(missing)),
        )
        return *scores[heuristic], variable

    while left:
        order.append(min(left, key=cost))
        edges |= set(map(frozenset, combinations(around(order[-1]), 2)))
        left.remove(order[-1])
    return order


@pytest.mark.parametrize("heuristic", range(3))
@pytest.mark.parametrize(("n_variables", "n_factors"), [(1, 1), (9, 6), (33, 30), (90, 190)])
def test_orders_are_the_greedy_ones(n_variables, n_factors, heuristic):
    """The largest graph gets so many edges that their array must grow."""
    rng = np.random.default_rng(n_variables)
    sizes, widest = rng.integers(2, 4, n_variables).tolist(), min(n_variables, 2 if n_factors > 99 else 4)
    factors = [rng.choice(n_variables, widest, replace=False).tolist() for _ in range(n_factors)]
    _, order = attempt_order(factors_of(factors, sizes, {}), heuristic, math.inf)
    assert order.tolist() == plain_greedy_order(factors, sizes, heuristic)


def test_circuits_tables_and_rows_give_the_enumerated_probability_of_evidence():
    for seed in range(30):
        network, _, targets = random_case(seed)
        row = network.sample(1, random_state=seed).row(0, named=True)
        evidence = {name: state for name, state in row.items() if name not in targets}
        joint = Joint(network, {})
        expected = pytest.approx(math.log(joint.prior[joint.where(evidence)].sum()), abs=1e-10)
        case = Case.of(network, evidence, 1024)
        assert hb.explain(network, evidence, targets=targets).log_evidence == expected
        assert tables.TableElimination(case, ()).log_mass == expected
        if evidence:
            assert hb.log_likelihood(network, [evidence])[0] == expected


@pytest.fixture
def plans_made(monkeypatch):
    calls, make_plan = [], tables._make_plan
    monkeypatch.setattr(tables, "_make_plan", lambda *given: calls.append(1) or make_plan(*given))
    return calls


def test_cases_that_observe_the_same_variables_are_planned_once(plans_made):
    asia = hb.examples.network("asia")
    first, second = (hb.posteriors(asia, {"xray": s}, targets="lung")["lung"]["yes"] for s in ("yes", "no"))
    assert len(plans_made) == 1 and first == pytest.approx(0.4887, abs=1e-4) and second < 0.002
    hb.posteriors(asia, {"dysp": "yes"}, targets="lung")
    assert len(plans_made) == 2


def test_all_the_posteriors_of_a_small_network_are_planned_once(plans_made):
    asia = hb.examples.network("asia")
    found = [hb.posteriors(asia, case)["lung"]["yes"] for case in ({}, {"xray": "yes"}, {"smoke": "yes"})]
    assert len(plans_made) == 1 and found == pytest.approx([0.055, 0.4887, 0.1], abs=1e-4)

"""The elimination plan, and its three executors on the same cases."""

import math

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.inference import tables
from hornbeam.inference.case import Case
from hornbeam.inference.plan import best_plan
from tests.mre.brute_force import Joint, random_case


@pytest.mark.parametrize("seed", range(20))
def test_buckets_are_those_of_eliminating_sets_of_variables(seed):
    rng = np.random.default_rng(seed)
    sizes, last = rng.integers(2, 5, 14).tolist(), {0, 1} if seed % 2 else set()
    factors = [set(rng.choice(14, rng.integers(1, 5), replace=False).tolist()) for _ in range(12)] + [
        {0},
        {1},
    ]
    plan = best_plan([sorted(scope) for scope in factors], sizes, math.inf, last=last)
    assert sorted(plan.order) == sorted(set.union(*factors)) and last <= set(plan.order[-2:])
    n_entries = 0
    for variable in plan.order:
        bucket = set.union(*(scope for scope in factors if variable in scope))
        assert plan.scopes[variable] == tuple(v for v in plan.order if v in bucket)
        factors = [scope for scope in factors if variable not in scope] + [bucket - {variable}]
        n_entries += math.prod(sizes[v] for v in bucket)
    assert plan.n_entries == n_entries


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


def test_cases_that_observe_the_same_variables_are_planned_once(monkeypatch):
    asia, calls, make_plan = hb.examples.network("asia"), [], tables._make_plan
    monkeypatch.setattr(tables, "_make_plan", lambda *given: calls.append(1) or make_plan(*given))
    first, second = (hb.posteriors(asia, {"xray": state})["lung"]["yes"] for state in ("yes", "no"))
    assert len(calls) == 1 and first == pytest.approx(0.4887, abs=1e-4) and second < 0.002
    hb.posteriors(asia, {"dysp": "yes"})
    assert len(calls) == 2

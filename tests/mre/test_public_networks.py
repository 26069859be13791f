from itertools import islice

import pytest

import hornbeam as hb
from benchmarks import mre_protocol
from tests.shared_data import SHARED, needs_shared

pytestmark = needs_shared


@pytest.mark.parametrize("name", [*mre_protocol.FILES, "water.bif", "pathfinder.bif.gz"])
def test_no_search_beats_the_bound_and_factors_can_be_recomputed(name):
    network = mre_protocol.read(SHARED, name)
    for evidence, targets in islice(mre_protocol.cases(network, name, seed=7), 2):
        options = {"targets": targets, "skip_implied": True}
        found = mre_protocol.explain(network, evidence, **options)
        for method in (hb.Tabu(), hb.Beam(width=32)):
            rival = mre_protocol.explain(network, evidence, method=method, **options)
            assert mre_protocol.best_score(rival) <= found.log_upper_bound + 2e-9
        for each in found:
            recomputed = hb.bayes_factor(network, evidence, explanation=each.assignment, log=True)
            assert each.log_bayes_factor == pytest.approx(recomputed, abs=1e-10)


def test_munin_is_proven_though_its_targets_do_not_fit_together():
    network = mre_protocol.read(SHARED, "munin1.bif")
    evidence = {network.names[-1]: network.nodes[-1].states[1]}
    found = hb.explain(network, evidence, skip_implied=True)
    assert found.optimal
    assert found.best.bayes_factor == pytest.approx(
        hb.bayes_factor(network, evidence, explanation=found.best)
    )

"""What a learnt network says of itself."""

import pickle

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.learn import results

ASIA = hb.examples.network("asia")


@pytest.mark.parametrize("is_counted", [False, True])
def test_held_out_scores_are_near_the_true_ones(is_counted):
    """A mean of 4,000 log likelihoods has an error of 0.025, so 0.1 is a false alarm once in 10,000."""
    rows, fresh = ASIA.sample(20_000, random_state=0), ASIA.sample(200_000, random_state=1)
    table, weight = (rows.group_by(rows.columns).len().sort("len"), "len") if is_counted else (rows, None)
    scores = hb.learn_network(table, weight=weight, targets={"lung": "yes"}).held_out_
    marginals = [np.array(list(each.values())) for each in hb.posteriors(ASIA).values()]
    assert scores.n_cases == pytest.approx(4000, abs=250) and scores.validation.n_cases == 2000
    assert scores.log_likelihood == pytest.approx(hb.log_likelihood(ASIA, fresh).mean(), abs=0.1)
    assert scores.without_arcs == pytest.approx(sum(p @ np.log(p) for p in marginals), abs=0.15)


def test_the_held_out_cases_are_not_learnt_from():
    """Each level is one row's, so a network that had seen a row would know its other column."""
    keys = [f"k{n}" for n in range(60)]
    table = pl.DataFrame({"a": keys, "b": keys}).cast(pl.Enum(keys))
    network = hb.learn_network(table, [("a", "b")])
    assert (
        network.held_out_.log_likelihood < -2 * np.log(60) + 1e-9 < hb.log_likelihood(network, table).mean()
    )


def test_scores_wait_until_asked_for_and_ignore_later_changes_to_the_table(monkeypatch):
    rng = np.random.default_rng(0)
    table, weights = {"x": rng.normal(size=500), "y": rng.integers(3, size=500)}, np.full(500, 2.0)
    expected = hb.learn_network(table, weight=weights, weights="counts", n_bootstrap=2).to_dict()
    with monkeypatch.context() as patched:
        patched.setattr(results, "held_out_scores", lambda *arguments: pytest.fail("It was not asked for."))
        network = hb.learn_network(table, weight=weights, weights="counts", n_bootstrap=2)
        assert repr(network).startswith("Learnt a network of 2 variables")
    table["x"][:], table["y"][:], weights[:] = 0, 0, 9
    assert network.to_dict() == expected


def test_a_pickle_holds_no_cases():
    network = hb.learn_network(ASIA.sample(20_000, random_state=0))
    assert network.held_out_ and len(saved := pickle.dumps(network)) < 10_000
    assert type(pickle.loads(saved)) is hb.Network and pickle.loads(saved).parents == network.parents


def test_arcs_have_the_shares_of_arc_shares():
    rows = ASIA.sample(500, random_state=0)
    arcs, shares = hb.learn_network(rows, n_bootstrap=5).arcs_, hb.arc_shares(rows, n_runs=5)
    assert arcs and [arc.share for arc in arcs] == [shares.get((arc.parent, arc.child), 0) for arc in arcs]
    assert [arc.share for arc in hb.learn_network(rows, [("smoke", "lung")]).arcs_] == [None]


def test_too_few_cases_leave_the_network_untested():
    assert hb.learn_network({"a": ["x", "y"] * 5}).held_out_ is None

"""Learning a network for a target."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime

import hornbeam as hb
from hornbeam.learn import shrinkage
from hornbeam.learn.search import Penalty

TRUTH = hb.Network(
    [
        hb.Node("y", ["bad", "ok"], [0.4, 0.6]),
        *(hb.Node(f"x{n}", ["a", "b"], [[0.55, 0.45], [0.45, 0.55]], parents=["y"]) for n in range(40)),
    ]
)


def log_loss(network, rows):
    stated = hb.posteriors_of_cases(network, rows.drop("y"), targets="y")["y=bad"].to_numpy()
    return -np.log(np.where(rows["y"] == "bad", stated, 1 - stated)).mean()


@pytest.mark.parametrize("blank", [0, 0.1])
def test_many_weak_signs_add_up(blank):
    """Many of these arcs do not pay for themselves under BIC. The truth gains 0.17 over the prior."""
    rows, fresh = TRUTH.sample(800, random_state=0).to_pandas(), TRUTH.sample(5000, random_state=1)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < blank)
    learnt, plain = hb.learn_network(rows, targets={"y": "bad"}), hb.learn_network(rows)
    assert log_loss(learnt, fresh) < min(log_loss(TRUTH, fresh) + 0.08, log_loss(plain, fresh) - 0.015)


def test_copies_of_a_sign_are_not_counted_again():
    sign = hb.Node("x", ["a", "b"], [[0.8, 0.2], [0.3, 0.7]], parents=["y"])
    truth = hb.Network([TRUTH["y"], sign])
    rows = truth.sample(4000, random_state=0).with_columns(**{f"copy{n}": pl.col("x") for n in range(4)})
    learnt = hb.learn_network(
        rows, targets="y", max_parents=1, required=[("y", name) for name in rows.columns[1:]]
    )
    found = hb.posteriors(learnt, dict.fromkeys(rows.columns[1:], "a"))["y"]["bad"]
    assert found == pytest.approx(hb.posteriors(truth, {"x": "a"})["y"]["bad"], abs=0.04)


@pytest.mark.parametrize("trust", ["auto", 2000])
def test_an_update_does_not_count_the_copies_again(trust):
    truth = hb.Network([TRUTH["y"], hb.Node("x", ["a", "b"], [[0.8, 0.2], [0.3, 0.7]], parents=["y"])])
    rows = truth.sample(4000, random_state=0).with_columns(**{f"copy{n}": pl.col("x") for n in range(4)})
    arcs = [("y", name) for name in rows.columns[1:]]
    first = hb.learn_network(rows[:2000], targets="y", max_parents=1, required=arcs)
    updated = hb.learn_network(rows[2000:], hb.Network(first.nodes), trust=trust)
    found = hb.posteriors(updated, dict.fromkeys(rows.columns[1:], "a"))["y"]["bad"]
    assert found == pytest.approx(hb.posteriors(truth, {"x": "a"})["y"]["bad"], abs=0.04)
    assert updated.parents == first.parents


def test_an_update_of_a_true_network_follows_the_counts():
    rows = TRUTH.sample(3000, random_state=0)
    marked, plain = hb.learn_network(rows, TRUTH, targets="y"), hb.learn_network(rows, TRUTH)
    for name in TRUTH:
        assert marked[name].table == pytest.approx(plain[name].table)


def test_one_sign_does_not_bring_in_the_noise_beside_it():
    """Each run lets the noise in with a chance of 5%, so over 3 of 10 is a false alarm once in 1,000."""
    noise = [hb.Node(f"n{n}", list("abcd"), [0.25] * 4) for n in range(30)]
    sign = hb.Node("x", ["a", "b"], [[0.8, 0.2], [0.3, 0.7]], parents=["y"])
    truth, n_noisy = hb.Network([TRUTH["y"], sign, *noise]), 0
    for seed in range(10):
        learnt = hb.learn_network(truth.sample(600, random_state=seed), targets="y")
        children = [name for name, parents in learnt.parents.items() if "y" in parents]
        assert "x" in children
        n_noisy += len(children) > 1
    assert n_noisy <= 3


def test_the_notes_do_not_advise_tiers_that_would_starve_the_target():
    rows = TRUTH.sample(3000, random_state=0)[:, :8]
    (note,) = hb.learn_network(rows, targets="y").notes
    assert "tier" not in note
    bound = hb.learn_network(rows, targets="y", tiers=[rows.columns[1:], "y"])
    assert "may only be parents of 'y'" in bound.notes[-1]


def test_tables_like_its_own_are_cases_though_columns_were_left_out(tmp_path):
    rows = TRUTH.sample(1000, random_state=0)[:, :4].with_columns(y=pl.col("y").eq("bad").cast(int))
    table = rows.with_columns(site=pl.lit("north"), customer_id=pl.int_range(1000))
    with pytest.warns(hb.HornbeamWarning):
        learnt = hb.learn_network(table, targets={"y": 1})
        hb.write_network(learnt, tmp_path / "n.xdsl")
    expected = hb.posteriors_of_cases(learnt, rows.drop("y"), targets="y")
    with pytest.warns(hb.HornbeamWarning, match="no variable for 'site', 'customer_id'"):
        found = hb.posteriors_of_cases(hb.read_network(tmp_path / "n.xdsl"), table.drop("y"), targets="y")
        assert hb.validate(learnt, table).n_faulty == rows["y"].sum()
    assert found.columns == ["y=0", "y=1"] and found.to_numpy() == pytest.approx(expected.to_numpy())
    with pytest.raises(hb.HornbeamError, match="'x11' is not a variable"):
        hb.posteriors_of_cases(learnt, rows.rename({"x1": "x11"}))
    hidden = hb.posteriors_of_cases(learnt, rows, targets="y")  # A sole target's own column is no evidence.
    assert hidden["y=1"].to_numpy() == pytest.approx(expected["y=1"].to_numpy())


def test_tables_of_a_true_model_are_hardly_shrunk():
    car = hb.examples.network("car")
    learnt = hb.learn_network(car.sample(20_000, random_state=0), targets=car.faults)
    evidence = {"engine": "dead", "cranking": "silent", "voltage": "normal"}
    for name in car.targets:
        assert hb.posteriors(learnt, evidence)[name] == pytest.approx(
            hb.posteriors(car, evidence)[name], abs=0.06
        )


def test_a_target_of_pure_noise_is_mostly_left_unlinked_and_says_so():
    """The test of signal has a level of 5%, so over 5 of 20 is a false alarm once in 3,000."""
    n_linked = 0
    for rng in map(np.random.default_rng, range(20)):
        table = {name: rng.integers(3, size=600) for name in "yabcdefgh"}
        network = hb.learn_network(table, targets={"y": 0})
        n_linked += any(network.parents.values())
        assert any(network.parents.values()) != str(network).startswith("No column is linked to 'y'")
    assert n_linked <= 5
    assert "no better than ignoring the evidence" in str(
        hb.learn_network(table, [], targets={"y": 0}).held_out_
    )


def test_what_the_user_says_of_arcs_holds():
    rows = TRUTH.sample(5000, random_state=0).select("y", "x0", "x1", "x2", "x3")
    network = hb.learn_network(rows, targets="y", tiers=["x0", "y"], forbidden=[("y", "x1"), ("x1", "y")])
    assert network.parents["y"] == ("x0",) and "y" not in network.parents["x1"]
    assert "y" in network.parents["x2"] and "y" in network.parents["x3"]


def test_the_cost_of_one_more_parent_is_the_difference_of_two_costs():
    penalty = Penalty([2, 3, 4, 5, 2], [1, 4], np.ones(5000))
    for child, parents, added in (0, (1,), 2), (0, (2,), 1), (0, (2, 4), 1), (1, (4,), 3), (1, (), 4):
        before, after = (penalty.of(child, np.array(each, int)) for each in (parents, (*parents, added)))
        assert penalty.of_adding(child, parents)[added] == pytest.approx(after - before)


def test_the_loss_of_the_powers_is_that_of_learning_without_each_row():
    rng, sizes, parents = np.random.default_rng(0), [2, 3, 2, 4], [(), (0,), (0, 1), (1, 2)]
    rows = rng.integers(sizes, size=(40, 4))

    def counts_of(some):
        tables = [np.ones([sizes[v] for v in (*own, child)]) for child, own in enumerate(parents)]
        for child, own in enumerate(parents):
            np.add.at(tables[child], tuple(some[:, [*own, child]].T), 1)
        return tables

    expected = 0.0
    for left, row in enumerate(rows):
        tables = [each / each.sum(-1, keepdims=True) for each in counts_of(np.delete(rows, left, 0))]
        joint = tables[1][row[0]] * tables[2][row[0], :, row[2]] * tables[3][:, row[2], row[3]]
        expected -= np.log(joint[row[1]] / joint.sum())
    cases = shrinkage._Cases(rows, np.ones(rows.shape, bool), np.ones(40))
    loss = shrinkage._PowerLoss(counts_of(rows), parents, 1, [2, 3], cases)
    assert loss.value_and_slopes(np.ones(2))[0] == pytest.approx(expected)
    powers = np.array([0.3, 0.8])
    slopes = approx_fprime(powers, lambda each: loss.value_and_slopes(each)[0])
    assert loss.value_and_slopes(powers)[1] == pytest.approx(slopes, rel=1e-4)

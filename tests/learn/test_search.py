import numpy as np
import pytest

import hornbeam as hb
from hornbeam.learn import search
from hornbeam.learn.scores import CountingColumns, information
from tests.learn import slow

pytestmark = pytest.mark.filterwarnings("ignore:.*hardly varies")


def sample(seed, n=5, n_rows=400):
    rng = np.random.default_rng(seed)
    parents, sizes = slow.random_graph(rng, n)[1], rng.integers(2, 4, n).tolist()
    cases, chances = slow.joint(sizes, parents, slow.random_tables(rng, sizes, parents))
    rows = np.column_stack(
        [np.unique(c, return_inverse=True)[1] for c in rng.choice(cases, n_rows, p=chances).T]
    )
    return rows.astype(np.int16), (rows.max(axis=0) + 1).tolist(), rng


def learnt_score(rows, sizes, **options):
    network = hb.learn_network({str(v): column for v, column in enumerate(rows.T)}, **options)
    return sum(slow.bic(rows, sizes, int(v), list(map(int, own))) for v, own in network.parents.items())


@pytest.mark.parametrize("seed", range(4))
def test_information_is_that_of_the_complete_rows(seed):
    rows, sizes, rng = sample(seed)
    rows[rng.random(rows.shape) < 0.2 * (seed % 2)] = -1
    weights = rng.uniform(0, 30, 400) if seed > 1 else np.ones(400)
    found = information(
        CountingColumns.of(rows, weights, np.array(sizes)), 2, np.array([0, 4]), np.array([1, 3])
    )
    for value, parents in zip(found, [(0, 4, 1), (0, 4, 3), (0, 4)], strict=True):
        kept = (rows[:, [2, *parents]] >= 0).all(axis=1)
        with_them, alone = (slow.log_likelihood(rows[kept], weights[kept], 2, each) for each in (parents, ()))
        assert value == pytest.approx(with_them - alone, abs=1e-7)


@pytest.mark.parametrize("scores_all_sets", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_the_best_of_all_graphs(seed, scores_all_sets, monkeypatch):
    if not scores_all_sets:
        monkeypatch.setattr(search, "_MAX_SETS_ENUMERATED", 0)
    rows, sizes, _ = sample(seed)
    assert learnt_score(rows, sizes) == pytest.approx(slow.best_score(rows, sizes), abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_and_the_best_within_limits(seed):
    rows, sizes, _ = sample(seed)

    def is_allowed(child, parents):
        is_ruled_out = {1: {2}, 3: {0, 1}}.get(child, set()) & set(parents)
        return len(parents) <= 2 and not is_ruled_out and (child != 0 or 4 in parents)

    limits = {
        "required": [("4", "0")],
        "forbidden": [("2", "1")],
        "tiers": ["3", ["0", "1"]],
        "max_parents": 2,
    }
    assert learnt_score(rows, sizes, **limits) == pytest.approx(
        slow.best_score(rows, sizes, is_allowed), abs=1e-4
    )


def test_parents_that_matter_only_together_are_found():
    a, b, noise = np.random.default_rng(0).integers(2, size=(3, 500))
    assert hb.learn_network({"a": a, "b": b, "noise": noise, "odd": a ^ b}).parents["odd"] == ("a", "b")


def test_the_result_stays_small_enough_for_inference(monkeypatch):
    cases = hb.examples.network("car").sample(5000, random_state=0)
    free = hb.learn_network(cases)
    monkeypatch.setattr(search, "MAX_ENTRIES", 3 * len(free) + 10)
    assert 0 < sum(map(len, hb.learn_network(cases).parents.values())) < sum(map(len, free.parents.values()))


def test_links_are_found_through_blanks():
    rng = np.random.default_rng(0)
    chain = (rng.random((6, 3000)) < np.array([[0.5]] + [[0.15]] * 5)).cumsum(axis=0) % 2
    blanks = rng.random(chain.shape) < np.array([[0.3]] * 5 + [[0.9]])
    network = hb.learn_network(dict(zip("abcdef", np.where(blanks, np.nan, chain), strict=True)))
    links = {"".join(sorted(child + parent)) for child, own in network.parents.items() for parent in own}
    assert links == {"ab", "bc", "cd", "de", "ef"}


def test_bootstrap_shares_tell_a_real_link_from_none_on_any_threads():
    a, noise, flip = np.random.default_rng(0).random((3, 600)) < [[0.5], [0.5], [0.1]]
    table = {"a": a, "b": a ^ flip, "noise": noise}
    shares = hb.arc_shares(table, n_runs=20)
    assert shares == hb.arc_shares(table, n_runs=20, n_jobs=2)
    assert shares.pop(("a", "b")) == 1 and sum(shares.values()) < 0.5

import numpy as np
import pytest

from hornbeam.rules import scorer as scorer_module
from hornbeam.rules.bitsets import MAX_BINS, POOLED
from hornbeam.rules.covering import best_rule
from hornbeam.search.beam import beam_search
from tests.rules.slow import Problem, as_dict


def mixed_problem(seed, n_rows=700):
    rng = np.random.default_rng(seed)
    data = {
        "smooth": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
        "count": rng.poisson(2, n_rows),
        "flag": rng.random(n_rows) < 0.4,
        "few": rng.choice(np.array(["a", "b", "c", "d", None]), n_rows),
        "many": rng.choice([f"level {j}" for j in range(90)], n_rows),
    }
    chance = 0.15 + 0.5 * ((abs(data["smooth"]) < 0.7) & data["flag"]) + 0.3 * (data["few"] == "b")
    return Problem(data, rng.random(n_rows) < chance, remaining=rng.random(n_rows) < 0.8)


# The larger table has more words than one block of the counting kernel.
@pytest.mark.parametrize(("seed", "n_rows"), [(0, 130), (1, 700), (2, 700), (3, 30_000)])
def test_every_entry_of_the_beam_scores_as_its_slow_twin(seed, n_rows):
    problem = mixed_problem(seed, n_rows)
    scorer = problem.scorer()
    levels = beam_search(scorer, width=30, max_size=3).levels
    assert len(levels) == 3
    for level in levels:
        entries = scorer.entries(level)
        expected = [problem.score(as_dict(masks)) for masks in entries.masks]
        assert level.scores == pytest.approx(expected)
        assert scorer.score(entries)[1] == pytest.approx(expected)
        assert [list(as_dict(masks)) for masks in entries.masks] == level.members.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_an_addition_is_at_least_as_good_as_every_threshold_and_every_set(seed):
    problem = mixed_problem(seed)
    scorer = problem.scorer()
    entries = scorer.entries(beam_search(scorer, width=3, max_size=1).levels[0])
    additions, _ = scorer.score(entries)
    for entry, masks in enumerate(map(as_dict, entries.masks)):
        for column in {0, 1, 2, 3} - set(masks):
            best = max(problem.score(masks | {column: p}) for p in problem.all_picks(column, ranges=False))
            # Sets are searched greedily, which can miss only among those that do not pay for themselves.
            if column != 3 or best > problem.score(masks):
                assert additions.scores[entry, column] >= best - 1e-9


def test_both_tails_score_as_their_slow_twin():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    problem = Problem({"x": x}, rng.random(500) < np.where(abs(x) > 1, 0.8, 0.1))
    scorer = problem.scorer(outside=True)
    additions, _ = scorer.score(scorer.empty_entry())
    filled = 2 ** len(problem.rows.keys[0]) - 1
    best = max(problem.score({0: filled ^ mask}) for mask in problem.all_picks(0)[1:] if mask != filled)
    assert additions.scores[0, 0] == pytest.approx(best)


@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_the_rule_that_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    data = {name: rng.integers(4, size=400) for name in "ab"} | {
        "c": rng.choice(list("xyz"), 400),
        "d": rng.random(400) < 0.5,
    }
    parts = [data["a"] >= 2, np.isin(data["b"], [1, 2]), data["c"] != "y", data["d"]]
    inside = np.all([parts[j] for j in rng.choice(4, 1 + seed % 3, replace=False)], axis=0)
    problem = Problem(data, rng.random(400) < np.where(inside, 0.7, 0.2))
    score, masks = best_rule(problem.scorer(), 3)
    assert score == pytest.approx(problem.score({column: mask.bins for column, mask in masks.items()}))
    assert score == pytest.approx(problem.brute_force(3))


def test_threads_change_nothing(monkeypatch):
    problem = mixed_problem(0)
    alone = best_rule(problem.scorer(), 3)
    monkeypatch.setattr(scorer_module, "_WORDS_PER_TASK", 100)
    assert best_rule(problem.scorer(n_jobs=2), 3) == alone


def test_an_entry_uses_no_more_columns_than_it_has_room_for():
    assert len(beam_search(mixed_problem(1).scorer(spare=2), width=30, max_size=3).levels) == 2


def test_levels_beyond_the_bins_are_pooled():
    rows = mixed_problem(1).rows
    assert (rows.bitsets.layouts[4], len(rows.keys[4]), rows.bitsets.n_levels[4]) == (POOLED, MAX_BINS, 90)


@pytest.mark.parametrize("n_rows", [300, 200_000])
def test_bins_are_finer_in_the_tails_and_survive_a_heap_of_zeros(n_rows):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=n_rows), "zeros": rng.random(n_rows) * (rng.random(n_rows) < 0.2)}
    problem = Problem(data, rng.random(n_rows) < 0.5)
    sizes = np.bincount(problem.bins[0])
    assert max(sizes[0], sizes[-1]) <= 15
    assert sizes.max() <= n_rows / 32 + 1
    assert len(problem.rows.keys[1]) >= 12

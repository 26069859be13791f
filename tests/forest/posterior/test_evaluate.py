import numpy as np
import pytest

from hornbeam.forest.posterior import evaluate as predict
from hornbeam.forest.posterior.evaluate import ForestEvaluator
from tests.forest.posterior.random_forests import (
    Split,
    binned_rows,
    random_chain,
    record,
    slow_draws,
    sum_trees,
)

N_BINS = np.array([256, 3, 2, 4, 9, 10, 256, 700], np.int32)
IS_CATEGORY = [False, False, False, True, True, True, True, True]


def random_rows(rng, n_rows):
    rows = rng.integers(N_BINS, size=(n_rows, len(N_BINS)))
    return rows * (rng.random(rows.shape) > 0.1)


@pytest.mark.parametrize(
    ("depth", "n_outputs", "n_rows"),
    [(0, 1, 3), (2, 1, 1), (3, 1, 513), (7, 1, 1030), (13, 1, 520), (4, 3, 70), (4, 8, 9), (12, 11, 65)]
    + [(depth, n_outputs, 1) for depth in (0, 5, 13) for n_outputs in (1, 11)],
)
def test_draws_and_their_mean_match_a_walk_down_each_tree(depth, n_outputs, n_rows):
    rng = np.random.default_rng(depth)
    chain = random_chain(rng, N_BINS, IS_CATEGORY, n_draws=3, depth=depth, n_outputs=n_outputs)
    rows, forest = random_rows(rng, n_rows), record(chain, N_BINS)
    assert depth < 12 or forest.leaf_counts().max() > 256
    binned, expected = binned_rows(rows, N_BINS, IS_CATEGORY), slow_draws(chain, rows)
    predictor = ForestEvaluator(forest, N_BINS)
    np.testing.assert_allclose(sum_trees(forest, binned), expected, atol=2e-6)
    mean = predictor.evaluate(predictor.mean_parts, binned).sum(axis=2)
    np.testing.assert_allclose(mean, expected.mean(axis=2), atol=2e-6)
    some = predictor.evaluate(predictor.some_draws(np.array([0, 2])), binned)
    np.testing.assert_allclose(some, expected[:, :, [0, 2]], atol=2e-6)


@pytest.mark.parametrize("n_leaves", [8, 9, 256, 257, 65_537])
def test_every_leaf_is_reached_at_the_sizes_where_the_method_changes(n_leaves):
    n_bins = np.array([256, 256, 256], np.int32)

    def tree(low, size):
        """Leaf k is for the row whose codes are k's digits in base 128, plus one."""
        if size == 1:
            return np.array([low], np.float32)
        middle = low + size // 2
        if middle >= n_leaves:
            return tree(low, size // 2)
        column = (size.bit_length() - 2) // 7
        cut = middle >> 7 * column & 127
        return Split(column, frozenset(), cut, tree(low, size // 2), tree(middle, size // 2))

    leaves = np.unique(np.linspace(0, n_leaves - 1, 1000).astype(int))
    rows = (leaves[:, None] >> np.array([0, 7, 14]) & 127) + 1
    found = sum_trees(record([[tree(0, 2**17)]], n_bins), binned_rows(rows, n_bins, [False] * 3))
    assert found.ravel().tolist() == leaves.tolist()


def test_a_row_gets_the_same_bits_alone_or_among_others_and_however_work_is_cut_up(monkeypatch):
    rng = np.random.default_rng(0)
    forest = record(random_chain(rng, N_BINS, IS_CATEGORY, n_draws=20, n_trees=10), N_BINS)
    binned = binned_rows(random_rows(rng, 600), N_BINS, IS_CATEGORY)
    together = sum_trees(forest, binned)
    monkeypatch.setattr(predict, "_STEPS_PER_CALL", 1)
    np.testing.assert_array_equal(sum_trees(forest, binned.take(slice(515, 516))), together[515:516])


@pytest.mark.parametrize("n_leaves", [8, 9, 16, 17, 32, 33, 255])
def test_every_leaf_is_found_at_each_size_of_look_up(n_leaves):
    tree = np.float32([n_leaves])
    for cut in range(n_leaves - 1, 0, -1):
        tree = Split(0, frozenset(range(1, cut + 1)), cut, np.float32([cut]), tree)
    codes = np.arange(1, n_leaves + 1)
    found = sum_trees(record([[tree]], N_BINS[:1]), binned_rows(codes[:, None], N_BINS[:1], [False]))
    np.testing.assert_array_equal(found.ravel(), codes)

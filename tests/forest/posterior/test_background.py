import numpy as np
import pytest

from hornbeam.forest.posterior import background
from hornbeam.forest.posterior.routing import plan_routes
from tests.forest.posterior.random_forests import Split, binned_rows, random_chain, record

N_BINS = np.array([256, 3, 10, 700], np.int32)
IS_CATEGORY = [False, False, True, True]


def slow_shares(tree, rows, weights):
    if not isinstance(tree, Split):
        return [weights.sum()]
    left = np.isin(rows[:, tree.column], list(tree.left_codes))
    return slow_shares(tree.left, rows, weights * left) + slow_shares(tree.right, rows, weights * ~left)


@pytest.mark.parametrize(
    ("weigh", "max_rows", "tolerance"),
    [
        (lambda rng: None, 2000, 1e-7),
        (lambda rng: rng.integers(0, 9, 1300), 2000, 1e-7),
        (lambda rng: rng.lognormal(-20, 1, 1300), 2000, 1e-3),
        (lambda rng: None, 1000, 0.05),  # six standard deviations of a sampled share
    ],
)
def test_shares_match_the_weight_that_reaches_each_leaf(weigh, max_rows, tolerance, monkeypatch):
    monkeypatch.setattr(background, "MAX_ROWS_COUNTED", max_rows)
    monkeypatch.setattr(background, "_ROWS_PER_TASK", 1024)
    rng = np.random.default_rng(0)
    chain = random_chain(rng, N_BINS, IS_CATEGORY, n_draws=1, n_trees=6)
    rows, weights = rng.integers(N_BINS, size=(1300, 4)), weigh(rng)
    routes = plan_routes(record(chain, N_BINS).shapes, N_BINS)
    found = background.count_background(routes, binned_rows(rows, N_BINS, IS_CATEGORY), weights, n_jobs=2)
    shares = np.full(1300, 1 / 1300) if weights is None else weights / weights.sum()
    expected = [share for tree in chain[0] for share in slow_shares(tree, rows, shares)]
    np.testing.assert_allclose(found.leaf_shares, expected, atol=tolerance)
    np.testing.assert_allclose(
        found.shares_by_feature(N_BINS)[1], np.bincount(rows[:, 1], shares), atol=tolerance
    )

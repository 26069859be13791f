"""Whole forests: the vector passes against plain NumPy, on tables with every kind of column."""

import numpy as np
import pytest

from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.target import Target
from hornbeam.forest.gibbs.chain import Chain, Model
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.metropolis import sampler
from hornbeam.forest.samplers.metropolis import visit as local
from hornbeam.forest.samplers.metropolis.sampler import Metropolis, MoveRates
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.forest.samplers.trees import LEAF, SUBSET, Features
from hornbeam.table.codes import Binned
from tests.forest.samplers.slow import leaf_values

EVERY_MOVE = MoveRates(grow_prune=3, change=1, informed=1, regrow_tree=0.1, regrow_subtree=0.3)
LOCAL_MOVES = MoveRates(grow_prune=3, change=1, informed=1)
N_ROWS = 8503  # Whole blocks of every pass, and a tail that fills no vector.


def make_features(n_rows=N_ROWS):
    """Numbers with and without blanks, a constant, and categories of 6, 70 and 400 levels."""
    rng = np.random.default_rng(0)
    lowest, n_bins = [1, 0, 1, 0, 1, 0], np.array([256, 256, 2, 7, 71, 401], np.int32)
    codes = rng.integers(lowest, n_bins, (n_rows, 6)).T
    narrow, wide = np.ascontiguousarray(codes[:5], np.uint8), np.ascontiguousarray(codes[5:], np.uint16)
    return Features.of(Binned(narrow, wide, n_bins, np.arange(6) > 2)), codes


def chain_of(features, likelihood, plan, leaf_variance, mix, table_bytes=1 << 24):
    terms = {MEAN: ForestPrior(plan, VariancePrior(np.inf, leaf_variance))}
    chain = Chain(Model(features, likelihood, terms), np.random.default_rng(2))
    chain.use(Metropolis(mix, table_bytes))
    return chain


def make_chain(
    kind="plain", *, mix=EVERY_MOVE, beta=0.5, alpha=0.95, noise=0.3, n_trees=6, table_bytes=1 << 24
):
    features, codes = make_features()
    rng = np.random.default_rng(1)
    y = np.sin(codes[0] / 30) * (codes[1] > 90) + codes[3] % 2 + 0.5 * rng.standard_normal(N_ROWS)
    weight = rng.uniform(0.2, 3, N_ROWS) if kind == "weighted" else np.empty(0)
    plan = ForestPlan(n_trees, tree_prior(6, alpha=alpha, beta=beta, max_depth=10, min_leaf=3))
    if kind == "classes":
        likelihood, variance = Categorical(np.arange(3)).likelihood(Target(np.digitize(y, [0, 1]))), 0.3
    else:
        likelihood, variance = Normal().likelihood(Target(y, weight if len(weight) else None)), 0.1
        likelihood.noise, likelihood.noise_prior = noise, VariancePrior(np.inf, noise)
        y = likelihood.response.state[:, 0]
    return chain_of(features, likelihood, plan, variance, mix, table_bytes), codes, y, weight


def run(chain, n_steps):
    chain.run(n_steps)
    return chain.terms[MEAN].forest


def find_leaves(forest, tree, codes, rows=None, node=0):
    """Each leaf from left to right, with its rows."""
    rows, rule = np.arange(codes.shape[1]) if rows is None else rows, forest.nodes[tree, node]
    if rule["left"] == LEAF:
        return [(node, rows)]
    code = codes[rule["column"], rows]
    if rule["cut"] == SUBSET:
        is_left = np.unpackbits(forest.subset[tree, node].view(np.uint8), bitorder="little")[code] == 1
    else:
        is_left = np.where(code == 0, rule["blank_left"], code <= rule["cut"])
    sides = enumerate((rows[is_left], rows[~is_left]), start=rule["left"])
    return [leaf for child, part in sides for leaf in find_leaves(forest, tree, codes, part, child)]


def fit_of(forest, codes):
    fit = np.zeros((codes.shape[1], forest.value.shape[2]))
    for tree in range(len(forest.size)):
        for node, rows in find_leaves(forest, tree, codes):
            assert len(rows) >= 3
            fit[rows] += forest.value[tree, node]
    return fit


@pytest.mark.parametrize("kind", ["plain", "weighted"])
@pytest.mark.parametrize("beta", [3, 0.7, 0.1])  # From trees of a few leaves to trees of dozens.
def test_kept_residuals_labels_and_sums_equal_recomputed_ones(kind, beta):
    chain, codes, y, weight = make_chain(kind, beta=beta)
    forest = run(chain, 60)
    residual = y - fit_of(forest, codes)[:, 0]
    np.testing.assert_allclose(chain.likelihood.response.state[:, 0], residual, atol=2e-5)
    kept, weight = chain.terms[MEAN].sampler, weight if len(weight) else np.ones(N_ROWS)
    for label, (node, rows) in enumerate(find_leaves(forest, -1, codes)):
        assert np.all(kept._table.indices[-1, rows] == label)
        total = weight[rows] @ (residual[rows] + forest.value[-1, node, 0])
        np.testing.assert_allclose(
            kept.state.space.sums[label], [len(rows), weight[rows].sum(), total], atol=0.02
        )


@pytest.mark.parametrize("mix", [EVERY_MOVE, LOCAL_MOVES])
def test_rows_of_tiny_weight_keep_their_log_odds(mix):
    """Their Polya-Gamma residuals are so large that float32 cannot add a leaf's value to them."""
    features, codes = make_features(300)
    label = (codes[0] > 128).astype(np.int32)
    likelihood = Bernoulli(np.arange(2)).likelihood(Target(label, np.where(codes[3] % 2, 1e-4, 1.0)))
    prior = tree_prior(6, alpha=0.95, beta=1, max_depth=10, min_leaf=3)
    chain = chain_of(features, likelihood, ForestPlan(4, prior), 1.0, mix)
    fit = fit_of(run(chain, 5), codes)[:, 0]
    np.testing.assert_allclose(chain.likelihood.logit, likelihood.offset + fit, atol=1e-4)


@pytest.mark.parametrize("mix", [EVERY_MOVE, LOCAL_MOVES])
def test_kept_class_rates_equal_recomputed_ones(mix):
    chain, codes, *_ = make_chain("classes", mix=mix)
    forest = run(chain, 30)
    error = np.log(chain.likelihood.rate) - chain.likelihood.offset - fit_of(forest, codes)
    assert np.ptp(error, axis=1).max() < 1e-9  # Each row has a free factor of its own.


@pytest.mark.parametrize("kind", ["plain", "weighted", "classes"])
def test_draws_do_not_depend_on_the_leaf_tables_budget(kind):
    budgets = (1 << 20, 3 * N_ROWS, 0)
    whole, part, none = (leaf_values(run(make_chain(kind, table_bytes=size)[0], 25)) for size in budgets)
    assert len(whole) > 30
    assert np.array_equal(whole, part)
    assert np.array_equal(whole, none)


def test_trees_grow_past_256_leaves_with_the_same_draws_wherever_bytes_give_out(monkeypatch):
    def grow():
        chain, codes, y, _ = make_chain(
            mix=MoveRates(grow_prune=20, informed=20), beta=0, noise=0.02, n_trees=2
        )
        forest = run(chain, 150)
        np.testing.assert_allclose(
            chain.likelihood.response.state, y[:, None] - fit_of(forest, codes), atol=2e-5
        )
        assert len(find_leaves(forest, 0, codes)) > 256
        return leaf_values(forest)

    values = grow()
    for module in (local, sampler):
        monkeypatch.setattr(module, "BYTE_LEAVES", 120)
    assert np.array_equal(values, grow())


@pytest.mark.parametrize("kind", ["plain", "weighted", "classes"])
def test_draws_do_not_depend_on_where_calls_end(kind, monkeypatch):
    whole = leaf_values(run(make_chain(kind, mix=LOCAL_MOVES)[0], 30))
    monkeypatch.setattr(sampler, "_SECONDS_PER_CALL", 0)
    assert np.array_equal(whole, leaf_values(run(make_chain(kind, mix=LOCAL_MOVES)[0], 30)))


def test_leaves_are_drawn_from_their_conditional_posterior():
    chain, codes, y, weight = make_chain("weighted", n_trees=1, beta=1)
    forest = run(chain, 20)
    chain.use(Metropolis(MoveRates()))
    nodes, rows = zip(*find_leaves(forest, 0, codes), strict=True)
    precision = np.array([weight[part].sum() for part in rows]) / 0.3 + 1 / 0.1
    mean = np.array([weight[part] @ y[part] for part in rows]) / 0.3 / precision
    scores = []
    for _ in range(400):
        chain.run(1)
        scores.append((forest.value[0, nodes, 0] - mean) * np.sqrt(precision))
    # Five standard errors: fewer than 1 false alarm in 10,000 over up to 100 leaves.
    assert np.abs(np.mean(scores, axis=0)).max() < 5 / np.sqrt(400)
    assert abs(np.var(scores) - 1) < 5 * np.sqrt(2 / np.size(scores))


def test_blanks_follow_the_rows_in_a_column_that_had_none():
    chain, *_ = make_chain(mix=MoveRates(grow_prune=1, change=1), noise=1e9, n_trees=2000, beta=5)
    roots = run(chain, 8).nodes[:, 0]
    roots = roots[(roots["left"] != LEAF) & (roots["column"] == 0)]
    is_mostly_left = roots["cut"] > 127
    # The larger side has three quarters of the rows on average. This allows 4.5 standard errors.
    assert abs(np.mean(roots["blank_left"] == is_mostly_left) - 0.75) < 4.5 * np.sqrt(3 / 16 / len(roots))

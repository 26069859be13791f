import itertools

import numpy as np
import pytest
from scipy.special import softmax

from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.count import Count
from hornbeam.forest.families.normal import HeteroscedasticLikelihood, Normal
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.target import Target
from hornbeam.forest.gibbs.chain import Chain, Model
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.grow_from_root import sampler as sweeps
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.grow_from_root.thread_pool import ThreadPool
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.forest.samplers.trees import (
    FREE,
    LEAF,
    add_children,
    copy_trees,
    count_splits_by_column,
    make_forest,
    prune_to_leaf,
)
from hornbeam.table.codes import Binned
from tests.forest.posterior.random_forests import sum_trees
from tests.forest.samplers import slow

KINDS = ["constant", "varying", "two", "many", "count"]
N_BINS = [256, 6, 40, 2, 256, 1, 3, 400]


def _sweep(kind, n_rows=7000, n_threads=1, n_sweeps=3, table_bytes=1 << 20, **plan):
    rng = np.random.default_rng(0)
    features = slow.make_features(rng, n_rows, N_BINS, categories=(1, 5, 7), blanks=(1, 2, 5))
    codes = slow.all_codes(features)
    y = (
        np.sin(codes[0] / 30)
        + codes[1] % 2
        + (codes[7] < 99)
        + rng.standard_normal(n_rows) * codes[6] / 4
        - 0.7
    ) / 1.1
    likelihood = {
        "constant": lambda: Normal().likelihood(Target(y)),
        "varying": lambda: HeteroscedasticLikelihood(Target(y), weights_by_precision=True),
        "two": lambda: Bernoulli(np.arange(2)).likelihood(Target((y > 0).astype(np.int32))),
        "many": lambda: Categorical(np.arange(4)).likelihood(Target(np.digitize(y, [-1, 0, 1]))),
        "count": lambda: Count().likelihood(Target(np.floor(np.exp(y)))),
    }[kind]()
    plan = ForestPlan(5, tree_prior(len(N_BINS), alpha=0.95, beta=1.5, max_depth=5, min_leaf=3), **plan)
    terms = {name: ForestPrior(plan, VariancePrior(3, 0.1), name) for name in likelihood.predictors}
    chain = Chain(Model(features, likelihood, terms), rng)
    chain.use(GrowFromRoot(n_threads, table_bytes))
    chain.run(n_sweeps)
    return chain, y


def stored_trees(term):
    return dict(term.draws("trees"))["trees"].draws


def _assert_same(one, other):
    for name, term in one.terms.items():
        assert term.forest.size.sum() > 10
        assert term.record() == other.terms[name].record()
        draws, expected = stored_trees(term), stored_trees(other.terms[name])
        np.testing.assert_equal(tuple(draws.shapes), tuple(expected.shapes))
        np.testing.assert_array_equal(
            slow.leaf_values(term.forest), slow.leaf_values(other.terms[name].forest)
        )
    assert one.likelihood.parameters() == other.likelihood.parameters()


@pytest.mark.parametrize("kind", KINDS)
def test_the_running_state_matches_the_trees(kind):
    chain, y = _sweep(kind)
    state, fits = (
        chain.likelihood,
        [slow.fit_of(chain._model.features, term.forest) for term in chain.terms.values()],
    )
    if kind == "two":
        np.testing.assert_allclose(state.logit, state.offset + fits[0][:, 0], atol=1e-9)
    elif kind == "many":
        shares = state.rate / state.rate.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(shares, softmax(state.offset + fits[0], axis=1), atol=1e-9)
    elif kind == "count":
        np.testing.assert_allclose(
            np.log(state.augment(MEAN, None)[0].state), state.offset + fits[0], atol=1e-9
        )
    else:
        np.testing.assert_allclose(
            state.response.state[:, 0], (y - y.mean()) / y.std() - fits[0][:, 0], atol=1e-9
        )
    if kind == "varying":
        np.testing.assert_allclose(np.log(state.precision), fits[1][:, 0], atol=1e-9)


@pytest.mark.parametrize("kind", ["constant", "many"])
def test_recorded_trees_predict_what_the_working_trees_fit(kind):
    chain, _ = _sweep(kind)
    chain.record()
    term, features = chain.terms[MEAN], chain._model.features
    predicted = sum_trees(stored_trees(term), Binned(*features[:4]))[:, :, 0]
    np.testing.assert_allclose(predicted, slow.fit_of(features, term.forest), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("plan", [{}, {"n_columns_tried": 2, "is_sparse": True}, {"n_columns_tried": 5}])
def test_threads_do_not_change_a_bit(kind, plan, monkeypatch):
    monkeypatch.setattr(sweeps, "_MIN_CELLS_PER_THREAD", 1)
    monkeypatch.setattr(ThreadPool, "_adapt", lambda *_: None)
    alone, together = _sweep(kind, n_sweeps=2, **plan)[0], _sweep(kind, n_sweeps=2, n_threads=3, **plan)[0]
    assert together.terms[MEAN].sampler.pool.max_size == 3
    _assert_same(alone, together)


@pytest.mark.parametrize("kind", KINDS)
def test_budgets_do_not_change_a_bit(kind, monkeypatch):
    ample, _ = _sweep(kind)
    meagre, _ = _sweep(kind, table_bytes=0)
    monkeypatch.setattr(sweeps, "_CELLS_PER_CALL", 0)
    _assert_same(ample, meagre)
    _assert_same(ample, _sweep(kind)[0])


@pytest.mark.parametrize("table_bytes", [0, 1 << 20])
def test_the_number_of_threads_may_change_between_any_two_trees(table_bytes, monkeypatch):
    sizes = itertools.cycle([1, 3, 2, 2, 1, 2, 3])
    alone, _ = _sweep("constant", n_rows=20_000, n_sweeps=4)
    monkeypatch.setattr(sweeps, "_MIN_CELLS_PER_THREAD", 1)
    monkeypatch.setattr(sweeps, "_CELLS_PER_CALL", 0)
    monkeypatch.setattr(ThreadPool, "_adapt", lambda pool, *_: setattr(pool, "size", next(sizes)))
    _assert_same(
        alone, _sweep("constant", n_rows=20_000, n_sweeps=4, n_threads=3, table_bytes=table_bytes)[0]
    )


@pytest.mark.parametrize("plan", [{}, {"n_columns_tried": 5}])
def test_cached_roots_are_the_roots_built_from_rows(plan, monkeypatch):
    root_cache_for_sweep, recalled = sweeps.root_cache_for_sweep, []

    def forgetting(root_cache, is_wanted):
        unit = root_cache.unit
        recalled.append(is_wanted and np.sum(unit[1:-1] == unit[:-2]) * (unit[0] > 0))
        unit[:] = 0
        return root_cache_for_sweep(root_cache, is_wanted)

    cached, _ = _sweep("constant", n_rows=20_000, n_sweeps=5, **plan)
    monkeypatch.setattr(sweeps, "root_cache_for_sweep", forgetting)
    _assert_same(cached, _sweep("constant", n_rows=20_000, n_sweeps=5, **plan)[0])
    assert sum(recalled) >= 8


def test_dirichlet_weights_keep_the_columns_that_matter():
    chain, _ = _sweep("constant", n_sweeps=15, n_columns_tried=3, is_sparse=True)
    counts = count_splits_by_column(chain.terms[MEAN].forest, len(N_BINS))
    assert counts[[0, 1, 7]].sum() > 0.8 * counts.sum()


def test_slots_are_freed_and_reused():
    features = slow.make_features(np.random.default_rng(0), 5, [4])
    forest = make_forest(1, features, max_leaves=4)
    assert [add_children(forest, 0, node) for node in (0, 1, 2, 3)] == [1, 3, 5, -1]
    copy = make_forest(1, features, max_leaves=4)
    copy_trees(forest, copy, slice(0, 1))
    prune_to_leaf(forest, 0, 1)
    assert forest.nodes["left"][0].tolist() == [1, LEAF, 5, FREE, FREE, LEAF, LEAF]
    assert add_children(forest, 0, 6) == 3
    assert forest.nodes[0, 4][["parent", "depth"]].tolist() == (6, 3)
    prune_to_leaf(forest, 0, 0)
    assert (forest.size[0], copy.size[0], copy.nodes["left"][0, 1]) == (1, 7, 3)

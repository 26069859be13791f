"""The linear term's steps against exact posteriors. Each comparison has a false-alarm rate of 1e-4."""

import numpy as np
import pytest
from scipy import special, stats

from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.predictors import MEAN, Predictor
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import GAMMA, NORMAL, WorkingResponse
from hornbeam.forest.gibbs import linear
from hornbeam.forest.gibbs.chain import Chain, Model, Phase
from hornbeam.forest.gibbs.linear import LinearPrior, LinearState, linear_basis
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.posterior.linear import Basis
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.linear import Coefficients, draw_slopes_jointly
from hornbeam.forest.samplers.metropolis.sampler import Metropolis, MoveRates
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.forest.samplers.trees import Features
from hornbeam.table.binning import Binner
from hornbeam.table.columns import learn_table
from tests.forest.samplers import slow

N_DRAWS, N_BATCHES = 6000, 30


def start(X, predictor, variance=None):
    """A state, and the design matrix that it stands for. A `variance` fixes the prior."""
    binner = Binner.learn(learn_table(X))
    features = Features.of(binner.transform(X))
    basis = linear_basis(binner, features)
    state = LinearState(LinearPrior(basis), predictor, features)
    if variance is not None:
        state.coefficients.variance[:], state._draw_variances = variance, lambda rng: None
    design = np.zeros((features.codes.shape[1], len(state.coefficients.values)))
    for first, codes in zip(basis.start, features.codes, strict=False):
        design[np.arange(len(design)), basis.slot[first + codes]] = basis.value[first + codes]
    return state, design


def sample(state, response, noise=1.0):
    rng = np.random.default_rng(0)
    for _ in range(N_DRAWS):
        state.update(response, noise, rng)
        state.record()
    return dict(state.draws("linear"))["linear"].coefficients


def assert_means(draws, expected):
    batches = draws.reshape(len(draws), N_BATCHES, -1).mean(axis=2)
    errors = np.abs(batches.mean(axis=1) - expected) / stats.sem(batches, axis=1)
    assert errors.max() < stats.t.isf(0.5e-4 / len(draws), N_BATCHES - 1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("most_joint", [2, 128])
def test_normal_coefficients_have_the_ridge_posterior(weighted, most_joint, monkeypatch):
    monkeypatch.setattr(linear, "_MAX_JOINT", most_joint)
    rng = np.random.default_rng(1)
    a, noise = rng.normal(size=300), rng.normal(size=(3, 300))
    X = {
        "a": a,
        "b": a + 0.7 * noise[0],
        "c": np.where(a > 1, np.nan, noise[1]),
        "d": rng.choice(list("xyz"), 300),
    }
    state, design = start(X, Predictor(NORMAL), variance=0.3)
    y, weight = a + (X["d"] == "x") + noise[2], rng.uniform(0.2, 2, 300) if weighted else np.ones(300)
    response = WorkingResponse(y[:, None].copy(), weight if weighted else np.empty(0))
    draws = sample(state, response, noise=2.0)[:, 0]
    covariance = np.linalg.inv(design.T * weight @ design / 2 + np.eye(design.shape[1]) / 0.3)
    mean = covariance @ design.T @ (weight * y) / 2
    stored = np.eye(len(mean))
    stored[3] = [0, 0, 0, 0, *(np.mean(X["d"] == level) for level in "xyz")]  # A blank gets the levels' mean.
    mean, covariance = stored @ mean, stored @ covariance @ stored.T
    assert_means(draws, mean)
    assert_means((draws - mean[:, None]) * (draws[0] - mean[0]), covariance[0])
    np.testing.assert_allclose(response.state[:, 0], y - design @ state.coefficients.values[:, 0], atol=1e-9)


def test_a_slope_of_counts_has_the_poisson_posterior():
    counts = np.array([0.0, 1, 0, 3, 2, 7])
    state, design = start({"x": np.arange(6)}, Predictor(GAMMA), variance=0.5)
    (draws,) = sample(state, WorkingResponse(np.full((6, 1), 1.5), counts))[:, 0]
    grid = np.linspace(-3, 3, 2000)
    log_density = stats.poisson.logpmf(counts, 1.5 * np.exp(grid[:, None] * design[:, 0])).sum(axis=1)
    masses = special.softmax(log_density - grid**2)
    assert_means(np.array([draws, draws**2]), [masses @ grid, masses @ grid**2])


@pytest.mark.parametrize("n_outputs", [2, 11])
def test_each_output_gets_the_weight_of_its_own_rows(n_outputs):
    label, levels = np.array([0, 0, 1, 0, 1, 1], np.int32) * (n_outputs - 1), list("aaaabb")
    state, design = start({"x": levels}, Predictor(GAMMA, n_outputs=n_outputs), variance=9.0)
    response = WorkingResponse(np.full((6, n_outputs), 0.5), np.empty(0), label)
    draws = sample(state, response)[1]
    np.testing.assert_allclose(response.state, 0.5 * np.exp(design @ state.coefficients.values))
    grid = np.linspace(-15, 15, 3000)
    effect = grid * design[0, 1]
    expected = [
        special.softmax(count * effect - 2 * np.exp(effect) - grid**2 / 18) @ grid
        for count in (3, *[0] * (n_outputs - 2), 1)
    ]
    assert_means(draws, expected)


def test_the_prior_tightens_where_nothing_is_linear():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 30)), rng.normal(size=400)
    state, design = start(X, Predictor(NORMAL))
    slopes = sample(state, WorkingResponse(y[:, None].copy(), np.empty(0)))[:, 0].mean(axis=1)
    assert np.linalg.norm(slopes) < 0.3 * np.linalg.norm(np.linalg.lstsq(design, y)[0])


@pytest.mark.parametrize("twice", [False, True])
def test_a_part_of_the_rows_samples_as_its_copy_does(twice):
    rng, n_bins = np.random.default_rng(0), [256] * 37 + [6, 70, 400]
    whole = slow.make_features(rng, 20_000, n_bins, categories=(37, 38, 39), blanks=(1, 38))
    whole = whole if twice else whole._replace(by_row=np.empty((0, 0), np.uint8))
    assert bool(whole.by_row.size) == twice
    codes = slow.all_codes(copy := whole.take(np.arange(1001, 18_000)))
    y = (
        np.sin(codes[0] / 30)
        + codes[37] % 2
        + codes[38] % 2
        + (codes[39] < 99)
        + rng.normal(size=copy.n_rows)
    )
    slots = np.concatenate([np.full(256, j) for j in range(37)] + [37 + np.arange(476)]).astype(np.int32)
    basis = Basis(np.append(0, np.cumsum(n_bins)), slots, rng.normal(size=len(slots)))
    plan = ForestPlan(8, tree_prior(40, alpha=0.95, beta=0.5, max_depth=8, min_leaf=3))
    terms = {"linear": LinearPrior(basis), MEAN: ForestPrior(plan, VariancePrior(3, 0.1))}
    moves = MoveRates(grow_prune=3, change=1, informed=1, regrow_subtree=0.3)

    def residuals(features):
        chain = Chain(Model(features, Normal().likelihood(Target(y)), terms), np.random.default_rng(1))
        chain.sample([Phase(GrowFromRoot(1, 0), 3), Phase(Metropolis(moves, 0), 10, 1)])
        return chain.likelihood.response.state

    assert np.array_equal(residuals(whole.part(1001, 18_000)), residuals(copy))


def test_the_kept_products_of_the_slopes_are_those_of_their_columns():
    rng = np.random.default_rng(0)
    features, weight = slow.make_features(rng, 700, [9] * 11), rng.uniform(0.5, 2, 700)
    basis = Basis(np.arange(12) * 9, np.repeat(np.arange(11, dtype=np.int32), 9), rng.normal(size=99))
    state, gram = (
        Coefficients(basis, np.zeros((11, 1)), np.ones(11), np.zeros(11, np.int8)),
        np.zeros((2, 11, 11)),
    )
    response = WorkingResponse(rng.normal(size=(700, 1)), weight)
    draw_slopes_jointly(features, np.arange(11), state, response, 1.0, gram, rng)
    columns = basis.value[basis.start[:-1, None] + features.codes]
    assert gram[0] == pytest.approx(np.tril((columns * weight) @ columns.T), rel=1e-10)

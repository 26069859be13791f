"""Whole chains of one leaf a forest, under both samplers, against posteriors worked out on a grid.

Each comparison has a false-alarm rate of 1e-4.
"""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.count import Count
from hornbeam.forest.families.normal import HeteroscedasticLikelihood, Normal, NormalLikelihood
from hornbeam.forest.families.ordinal import CUT_VARIANCE, PRIOR_ROWS, Ordinal
from hornbeam.forest.families.predictors import MEAN, VARIANCE
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.survival import Survival
from hornbeam.forest.families.target import SurvivalTarget, Target
from hornbeam.forest.families.treatment import Treatment, propensity_curves
from hornbeam.forest.families.treatment_likelihood import BASELINE, UNTREATED, TreatmentTarget
from hornbeam.forest.gibbs.chain import Chain, Model, Phase
from hornbeam.forest.gibbs.constant_effect import CURVE_SD, EFFECT_SD, INTERCEPT_SD, ConstantEffectPrior
from hornbeam.forest.gibbs.intercepts import InterceptsPrior
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.metropolis.sampler import Metropolis, MoveRates
from hornbeam.forest.samplers.prior import tree_prior
from tests.forest.samplers import slow

WEIGHT = np.array([1, 3, 0.5, 2])
Y = np.array([0.4, 1.9, -0.3, 1.2])
Y -= np.average(Y, weights=WEIGHT)
Y /= np.sqrt(np.average(Y**2, weights=WEIGHT))  # so that the likelihood's own scale is the same
ONE_LEAF = ForestPlan(1, tree_prior(1, alpha=0.5, beta=1, max_depth=1, min_leaf=9))
N_BATCHES = 30

pytestmark = pytest.mark.parametrize(
    "sampler", [GrowFromRoot(), Metropolis(MoveRates(grow_prune=1))], ids=["XBART", "BART"]
)


def fixed(variance, predictor=MEAN):
    return ForestPrior(ONE_LEAF, VariancePrior(np.inf, variance), predictor)


def sample(likelihood, sampler, n_draws=3000, **terms):
    """By name: each term's leaf as (outputs, draws), and the traces."""
    rng = np.random.default_rng(0)
    model = Model(slow.make_features(rng, 4, [2]), likelihood, terms)
    drawn = Chain(model, rng).sample([Phase(sampler, 100, n_draws)])
    return {name: term.draws.values.T for name, term in drawn.terms.items()} | drawn.parameters | drawn.traces


def assert_mean(draws, grid, log_density):
    batches = draws.reshape(N_BATCHES, -1).mean(axis=1)
    assert abs(batches.mean() - np.sum(grid * special.softmax(log_density))) < 4.6 * stats.sem(batches)


def log_gamma_leaf(value, variance):
    return stats.loggamma.logpdf(value, 1 / variance + 0.5, np.log(variance))


def test_normal(sampler):
    likelihood = Normal().likelihood(Target(Y, WEIGHT))
    likelihood.noise_prior = VariancePrior(6, 0.5)
    found = sample(likelihood, sampler, mean=fixed(0.8))
    m, v = np.meshgrid(np.linspace(-3, 3, 200), np.linspace(0.02, 12, 600))
    log_density = stats.norm.logpdf(m, 0, 0.8**0.5) + stats.invgamma.logpdf(v, 3, scale=1.5)
    log_density += stats.norm.logpdf(Y, m[..., None], np.sqrt(v)[..., None]) @ WEIGHT
    assert_mean(found[MEAN] ** 2, m**2, log_density)
    assert_mean(found["sigma"] ** 2, v, log_density)


def test_two_terms_share_a_predictor(sampler):
    likelihood = Normal().likelihood(Target(Y, WEIGHT))
    likelihood.noise_prior = VariancePrior(np.inf, 2.0)
    found = sample(likelihood, sampler, mean=fixed(0.8), other=fixed(0.3))
    a, b = np.meshgrid(*[np.linspace(-4, 4, 200)] * 2)
    log_density = stats.norm.logpdf(a, 0, 0.8**0.5) + stats.norm.logpdf(b, 0, 0.3**0.5)
    log_density += stats.norm.logpdf(Y, (a + b)[..., None], 2**0.5) @ WEIGHT
    assert_mean(found[MEAN] * found["other"], a * b, log_density)
    assert_mean(found["other"] ** 2, b**2, log_density)


def test_normal_with_a_variance_forest(sampler):
    likelihood = HeteroscedasticLikelihood(Target(Y, WEIGHT), weights_by_precision=True)
    likelihood.noise_prior = VariancePrior(np.inf, 3.0)
    found = sample(likelihood, sampler, mean=fixed(0.8), variance=fixed(0.5, VARIANCE))
    m, p = np.meshgrid(np.linspace(-4, 4, 200), np.linspace(-4, 4, 200))
    log_density = stats.norm.logpdf(m, 0, 0.8**0.5) + log_gamma_leaf(p, 0.5)
    log_density += stats.norm.logpdf(Y, m[..., None], np.sqrt(3 / np.exp(p))[..., None]) @ WEIGHT
    assert_mean(found[MEAN] ** 2, m**2, log_density)
    assert_mean(found[VARIANCE], p, log_density)


def test_bernoulli_with_a_sampled_leaf_variance(sampler):
    label = np.array([0, 1, 0, 1], np.int32)
    likelihood = Bernoulli(np.arange(2)).likelihood(Target(label, WEIGHT))
    found = sample(likelihood, sampler, mean=ForestPrior(ONE_LEAF, VariancePrior(6, 0.8, 3.0)))
    m, v = np.meshgrid(np.linspace(-6, 6, 300), np.linspace(0.005, 2.995, 300))
    log_density = stats.norm.logpdf(m, 0, v**0.5) + stats.invgamma.logpdf(v, 3, scale=2.4)
    log_density += special.log_expit((likelihood.offset + m[..., None]) * (2 * label - 1)) @ WEIGHT
    for draws, grid in (found[MEAN], m), (found[MEAN] ** 2, m**2), (found["leaf_scale"] ** 2, v):
        assert_mean(draws, grid, log_density)


def test_categorical(sampler):
    label = np.array([0, 1, 2, 1], np.int32)
    likelihood = Categorical(np.arange(3)).likelihood(Target(label, WEIGHT))
    values = sample(likelihood, sampler, mean=fixed(0.5))[MEAN]
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 3, 40)] * 3), axis=-1)
    log_density = log_gamma_leaf(grid, 0.5).sum(axis=-1)
    log_density += special.log_softmax(likelihood.offset + grid, axis=-1)[..., label] @ WEIGHT
    for output in range(3):
        assert_mean(values[output], grid[..., output], log_density)
    assert_mean((values[0] - values[1]) ** 2, (grid[..., 0] - grid[..., 1]) ** 2, log_density)


def test_counts_with_exposure_and_a_sampled_leaf_variance(sampler):
    y, exposure = np.array([2.0, 0, 5, 1]), np.array([0.5, 2, 3, 0.1])
    likelihood = Count().likelihood(Target(y, WEIGHT, exposure), dispersion=1)
    found = sample(likelihood, sampler, mean=ForestPrior(ONE_LEAF, VariancePrior(6, 0.8, 3.0)))
    m, v = np.meshgrid(np.linspace(-5, 3, 300), np.linspace(0.005, 2.995, 300))
    log_density = log_gamma_leaf(m, v) + stats.invgamma.logpdf(v, 3, scale=2.4)
    log_density += stats.poisson.logpmf(y, exposure * np.exp(likelihood.offset + m[..., None])) @ WEIGHT
    for draws, grid in (found[MEAN], m), (found[MEAN] ** 2, m**2), (found["leaf_scale"] ** 2, v):
        assert_mean(draws, grid, log_density)


def test_a_subclass_has_all_its_steps_taken(sampler):
    class Counting(NormalLikelihood):
        n_steps = 0

        def augment(self, predictor, rng):
            self.n_steps += 1
            return super().augment(predictor, rng)

        def update(self, predictor, rng):
            self.n_steps += 1

        def parameters(self):
            return {"n_steps": self.n_steps}

    assert sample(Counting(Target(Y)), sampler, 3, mean=fixed(1))["n_steps"].tolist() == [202, 204, 206]


def test_ordinal(sampler):
    y, family = np.array([0, 1, 2, 1], np.int32), Ordinal(np.arange(3))
    likelihood = family.likelihood(Target(y, WEIGHT))
    found = sample(likelihood, sampler, mean=fixed(0.8))
    leaf, gap = np.meshgrid(np.linspace(-5, 5, 200), np.linspace(0.01, 25, 500))
    low, high = special.expit(likelihood.offset + leaf), special.expit(likelihood.offset + leaf - gap)
    chances = np.array([1 - low, low - high, high])
    log_density = np.tensordot(WEIGHT, np.log(chances[y]), 1) - leaf**2 / 1.6 - gap**2 / (2 * CUT_VARIANCE)
    log_density += PRIOR_ROWS * np.log1p(-np.exp(-gap))
    assert_mean(found[MEAN][0], leaf, log_density)
    assert_mean(found["gap_1"], gap, log_density)


def test_survival(sampler):
    """With f fixed, a period's hazard has a gamma posterior of its events and its time at risk.

    That of an instant has the likelihood of a binomial, whose chance is 1 - exp(-hazard).
    """
    times, event = np.array([0.5, 1.5, 2, 2, 2.5, 4.0]), np.array([True, True, True, True, False, True])
    target = SurvivalTarget(times, event=event, entry=np.array([0, 1, 0, 0, 2, 0.0]))
    likelihood = Survival(np.array([2.0, 2.0]), 4.0).likelihood(target)
    found, grid = sample(likelihood, sampler, mean=fixed(1e-8)), np.linspace(1e-4, 12, 12000)
    for name, n_events, at_risk in ("hazard_1", 2, 7.0), ("hazard_3", 1, 2.5):
        assert_mean(found[name], grid, stats.gamma.logpdf(grid, n_events, scale=1 / at_risk))
    assert_mean(found["hazard_2"], grid, 2 * np.log(-np.expm1(-grid)) - grid - np.log(grid))


def test_a_rescaled_forest_keeps_its_posterior(sampler):
    likelihood = Normal().likelihood(Target(Y, WEIGHT))
    likelihood.noise, likelihood.noise_prior = 2.0, VariancePrior(np.inf, 2.0)
    likelihood.response.state[:] += 1
    found = sample(likelihood, sampler, mean=ForestPrior(ONE_LEAF, VariancePrior(2, 0.1), interweaves=True))
    leaf = np.linspace(-4, 5, 2000)
    log_density = stats.t.logpdf(leaf, 2, scale=0.1**0.5) - WEIGHT.sum() * (leaf - 1) ** 2 / 4
    assert_mean(found[MEAN][0], leaf, log_density)


def test_intercepts_are_the_shrunken_means_of_their_groups(sampler):
    rng, groups = np.random.default_rng(0), np.array([0, 0, 1, 2], np.int32)
    likelihood = Normal().likelihood(Target(Y, WEIGHT))
    likelihood.noise, likelihood.noise_prior = 0.7, VariancePrior(np.inf, 0.7)
    intercepts = InterceptsPrior(groups, {"a": 0, "b": 1, "c": 2})
    model = Model(slow.make_features(rng, 4, [2]), likelihood, {"groups": intercepts, MEAN: fixed(1e-8)})
    drawn = Chain(model, rng).sample([Phase(sampler, 100, 6000)])
    totals = drawn.terms["groups"].effects[:, 0] + drawn.terms[MEAN].draws.values.T

    sizes, sds = np.bincount(groups, WEIGHT), np.geomspace(1e-3, 300, 600)
    means, logs, shrunken = np.bincount(groups, WEIGHT * Y) / sizes, [], []
    for sd in sds:
        prior = 1 + sd**2 * np.eye(3)
        spread = prior + np.diag(0.7 / sizes)
        logs.append(stats.multivariate_normal.logpdf(means, cov=spread) + np.log(sd / (1 + sd**2)))
        shrunken.append(prior @ np.linalg.solve(spread, means))
    for own, expected in zip(totals, np.transpose(shrunken), strict=True):
        assert_mean(own, expected, np.array(logs))


@pytest.mark.parametrize(
    "groups", [None, [0, 0, 1, 1, 2, 2, 3, 3], [0, 1, 1, 1, 0, 0, 1, 2]], ids=["rows", "clusters", "sites"]
)
def test_a_constant_effect_is_that_of_conjugate_regression(sampler, groups):
    """With forests fixed at 0, the posterior given the variances is normal. Those are summed on a grid."""
    y, treated = np.array([0.3, -0.9, 0.1, -1.4, 0.4, 1.9, 0.2, 0.8]), np.arange(8) > 3
    y, rng = (y - y.mean()) / y.std(), np.random.default_rng(0)
    likelihood = Treatment().likelihood(TreatmentTarget(y, treatment=treated.astype(np.int32)))
    intercepts = groups and InterceptsPrior(np.array(groups, np.int32), predictor=BASELINE)
    terms = {name: fixed(1e-10, name) for name in (BASELINE, MEAN, UNTREATED)}
    terms["constant"] = ConstantEffectPrior(treated, np.zeros(8), intercepts)
    subsets = {name: slow.make_features(rng, 4, [2]) for name in (MEAN, UNTREATED)}
    model = Model(slow.make_features(rng, 8, [2]), likelihood, terms, subsets)
    effects = Chain(model, rng).sample([Phase(sampler, 100, 6000)]).terms[MEAN].draws.values[:, 0]

    curves, contrast = propensity_curves(np.zeros(1))[0, 1:], treated - 0.5
    shared = INTERCEPT_SD**2 + CURVE_SD**2 * curves @ curves + EFFECT_SD**2 * np.outer(contrast, contrast)
    sds, same_group = np.ones(1), np.zeros((8, 8))
    if groups:
        sds, same_group = np.geomspace(1e-3, 300, 40), np.equal.outer(groups, groups)
        shares = same_group @ treated.astype(float) / same_group.sum(axis=1)
        shared += 1  # The intercepts have a common level too.
        if np.any(shares != treated):
            shared += EFFECT_SD**2 * np.outer(shares - shares.mean(), shares - shares.mean())
    grid = np.array(list(itertools.product(*[np.geomspace(0.01, 30, 30)] * 2, sds)))
    noises, sd, link = grid[:, :2], grid[:, 2], EFFECT_SD**2 * contrast
    spread = shared + sd[:, None, None] ** 2 * same_group + np.repeat(noises, 4, axis=1)[:, None] * np.eye(8)
    inverse = np.linalg.inv(spread)
    logs = -(np.linalg.slogdet(spread)[1] + y @ inverse @ y) / 2 + np.log(sd / (1 + sd**2))
    logs += np.vectorize(VariancePrior(3, 0.01).log_density)(np.log(noises)).sum(axis=1)
    means = link @ inverse @ y
    assert_mean(effects, means, logs)
    assert_mean(effects**2, means**2 + EFFECT_SD**2 - link @ inverse @ link, logs)

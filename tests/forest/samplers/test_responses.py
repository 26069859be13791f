"""Each statistical test here has a false-alarm rate of 1e-4 or less."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from hornbeam.forest.families.polya_gamma import draw_polya_gamma
from hornbeam.forest.gibbs.responses import (
    MEAN,
    PRECISION,
    ConstantNoise,
    ManyClasses,
    TwoClasses,
    VariancePrior,
    VaryingNoise,
)
from hornbeam.forest.samplers import leaves
from hornbeam.forest.samplers.leaves import NORMAL, gamma_leaves, normal_leaves
from hornbeam.forest.samplers.trees import make_forest
from hornbeam.jit import kernel
from tests.forest.samplers import slow


@kernel(_nrt=False)
def log_marginal(model, weight, total):
    return leaves.log_marginal(model, weight, total)


@kernel(_nrt=False)
def draw_value(model, weight, total, rng):
    return leaves.draw_value(model, weight, total, rng)


def test_log_marginals_are_the_integrals():
    normal = integrate.quad(
        lambda m: np.exp((2.5 * m - 4 * m * m / 2) / 0.7) * stats.norm.pdf(m, 0, 0.3**0.5), -9, 9
    )
    assert log_marginal(normal_leaves(0.3, 0.7), 4.0, 2.5) == pytest.approx(np.log(normal[0]))
    gamma = integrate.quad(lambda f: f**4 * np.exp(-2.5 * f) * stats.gamma.pdf(f, 5.5, scale=0.2), 0, 30)
    assert log_marginal(gamma_leaves(0.2), 4.0, 2.5) == pytest.approx(np.log(gamma[0]))


@pytest.mark.parametrize("count", [1.0, 3.0, 0.4, 25.0])
@pytest.mark.parametrize("logit", [0.0, -1.5, 3.2, 12.0])
def test_polya_gamma_has_the_known_laplace_transform(count, logit):
    draws = np.empty(40_000)
    draw_polya_gamma(np.full(len(draws), count), np.full(len(draws), logit), np.random.default_rng(0), draws)
    for t in np.array([0.3, 3]) / draws.mean():
        exact = (np.cosh(logit / 2) / np.cosh(np.sqrt(logit**2 / 4 + t / 2))) ** count
        assert abs(np.exp(-t * draws).mean() - exact) < 4.5 * stats.sem(np.exp(-t * draws))


def test_polya_gamma_returns_for_a_logit_that_is_not_finite():
    draws = np.zeros(2)
    draw_polya_gamma(np.empty(0), np.array([np.nan, np.inf]), np.random.default_rng(0), draws)
    assert np.isnan(draws).all()


@pytest.mark.parametrize("most", [np.inf, 0.6])
def test_variances_follow_the_truncated_posterior(most):
    rng, exact = np.random.default_rng(0), stats.invgamma((3 + 10) / 2, scale=(3 * 0.5 + 7) / 2)
    draws = [VariancePrior(3, 0.5, most).draw(10, 7, rng) for _ in range(2000)]
    assert stats.kstest(draws, lambda x: exact.cdf(x) / exact.cdf(most)).pvalue > 1e-4


def _run_single_leaves(response, n_forests, n_iterations=3000):
    """Gibbs sampling with one leaf a forest: the leaf values of every iteration, and the noise."""
    rng = np.random.default_rng(0)
    features = slow.make_features(rng, 1, [2])
    forests = [
        make_forest(1, features, n_outputs=n, max_leaves=1) for n in (response.n_outputs, 1)[:n_forests]
    ]
    trace = []
    for _ in range(n_iterations):
        for index, forest in enumerate(forests):
            targets, model = response.begin(index, rng)
            value = forest.value[0, 0]
            targets.state[:] = (
                targets.state + value if model.kind == NORMAL else targets.state / np.exp(value)
            )
            weight, total = (statistic.sum(axis=0) for statistic in slow.row_statistics(targets, model))
            value[:] = [draw_value(model, *pair, rng) for pair in zip(weight, total, strict=True)]
            targets.state[:] = (
                targets.state - value if model.kind == NORMAL else targets.state * np.exp(value)
            )
            response.end(index, forest, rng)
        trace.append([*np.concatenate([forest.value[0, 0] for forest in forests]), response.noise])
    return np.array(trace)[100:].T


def _assert_mean(draws, grid, log_density):
    batches = draws.reshape(29, -1).mean(axis=1)
    assert abs(batches.mean() - np.sum(grid * special.softmax(log_density))) < 4.6 * stats.sem(batches)


_Y, _WEIGHT, _FIXED = np.array([0.4, 1.9, -0.3, 1.2]), np.array([1, 3, 0.5, 2]), VariancePrior(np.inf, 0.8)


def test_constant_noise_samples_the_posterior():
    mean, noise = _run_single_leaves(ConstantNoise(_Y, _WEIGHT, _FIXED, VariancePrior(6, 0.5)), 1)
    m, v = np.meshgrid(np.linspace(-3, 4, 200), np.linspace(0.02, 12, 600))
    log_density = stats.norm.logpdf(m, 0, 0.8**0.5) + stats.invgamma.logpdf(v, 3, scale=1.5)
    log_density += stats.norm.logpdf(_Y, m[..., None], np.sqrt(v)[..., None]) @ _WEIGHT
    _assert_mean(mean, m, log_density)
    _assert_mean(noise, v, log_density)


def test_varying_noise_samples_the_posterior():
    response = VaryingNoise(_Y, _WEIGHT, _FIXED, VariancePrior(np.inf, 3.0), log_variance=0.5)
    trace = _run_single_leaves(response, 2)
    m, p = np.meshgrid(np.linspace(-3, 4, 200), np.linspace(-4, 4, 200))
    log_density = stats.norm.logpdf(m, 0, 0.8**0.5) + stats.loggamma.logpdf(p, 2.5, -np.log(2))
    log_density += stats.norm.logpdf(_Y, m[..., None], np.sqrt(3 / np.exp(p))[..., None]) @ _WEIGHT
    _assert_mean(trace[MEAN], m, log_density)
    _assert_mean(trace[PRECISION], p, log_density)


def test_two_classes_sample_the_posterior():
    label = np.array([0, 1, 0, 1], np.int32)
    response = TwoClasses(label, _WEIGHT, _FIXED)
    value, _ = _run_single_leaves(response, 1)
    grid = np.linspace(-6, 6, 500)
    log_likelihood = special.log_expit((response.offset + grid[:, None]) * (2 * label - 1)) @ _WEIGHT
    _assert_mean(value**2, grid**2, stats.norm.logpdf(grid, 0, 0.8**0.5) + log_likelihood)
    _assert_mean(value, grid, stats.norm.logpdf(grid, 0, 0.8**0.5) + log_likelihood)


def test_many_classes_sample_the_posterior():
    label = np.array([0, 1, 2, 1], np.int32)
    response = ManyClasses(label, _WEIGHT, 3, log_variance=0.5)
    values = _run_single_leaves(response, 1)
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 3, 40)] * 3), axis=-1)
    log_density = stats.loggamma.logpdf(grid, 2.5, -np.log(2)).sum(axis=-1)
    log_density += special.log_softmax(response.offset + grid, axis=-1)[..., label] @ _WEIGHT
    for output in range(3):
        _assert_mean(values[output], grid[..., output], log_density)
    _assert_mean((values[0] - values[1]) ** 2, (grid[..., 0] - grid[..., 1]) ** 2, log_density)

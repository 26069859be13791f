import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import ndtr

from hornbeam.forest.families.normal_mixture import mixture_quantiles

PROBABILITIES = np.array([1e-12, 1e-4, 0.05, 0.37, 0.5, 0.6, 0.975, 1 - 1e-9])


def slow_quantile(means, sds, probability):
    side, tail = (1, probability) if probability <= 0.5 else (-1, 1 - probability)
    low, high = np.min(means - 40 * sds), np.max(means + 40 * sds)
    return brentq(lambda x: ndtr(side * (x - means) / sds).mean() - tail, low, high, xtol=1e-14)


@pytest.mark.parametrize("n_draws", [1, 3, 61])
@pytest.mark.parametrize(("apart", "unequal"), [(0.1, 0.1), (1, 0.5), (30, 0.1), (1, 3), (1e4, 1)])
def test_quantiles_match_a_root_finder(n_draws, apart, unequal):
    rng = np.random.default_rng(n_draws)
    means, sds = rng.normal(0, apart, (8, n_draws)), rng.lognormal(0, unequal, (8, n_draws))
    expected = [[slow_quantile(m, s, p) for p in PROBABILITIES] for m, s in zip(means, sds, strict=True)]
    unit = np.sqrt(means.var(axis=1) + np.mean(sds**2, axis=1))[:, None]
    assert np.max(np.abs(mixture_quantiles(means, sds, PROBABILITIES) - expected) / unit) < 1e-7


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e12, 1e200])
def test_quantiles_scale_with_the_target(scale):
    means, sds = np.array([[5.0, 6, 8]]), np.array([[1.0, 2, 1]])
    expected = scale * mixture_quantiles(means, sds, PROBABILITIES)
    np.testing.assert_allclose(
        mixture_quantiles(scale * means, scale * sds, PROBABILITIES), expected, rtol=1e-8
    )


def test_without_noise_the_quantiles_are_the_draws():
    found = mixture_quantiles(np.array([[2.0, 2, 2], [1, 2, 7]]), np.zeros((1, 3)), np.array([0.1, 0.5, 0.9]))
    np.testing.assert_allclose(found, [[2, 2, 2], [1, 2, 7]], atol=1e-9)

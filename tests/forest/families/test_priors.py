"""Each test here has a false-alarm rate of 1e-4."""

import numpy as np
import pytest
from scipy import stats

from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.slice_sampling import slice_sample


@pytest.mark.parametrize(("count", "most"), [(1, 0.5), (400, 1.05), (400, 0.95), (400, 0.5), (9, np.inf)])
def test_a_variance_is_an_inverse_gamma_cut_off_at_its_limit(count, most):
    rng, exact = np.random.default_rng(0), stats.invgamma((3 + count) / 2, scale=(3 + count) / 2)
    draws = [VariancePrior(3, 1, most).draw(count, count, rng) for _ in range(4000)]
    assert stats.kstest(draws, lambda x: exact.cdf(x) / exact.cdf(most)).pvalue > 1e-4


def test_a_slice_step_keeps_the_prior_of_a_log_variance():
    rng, prior, exact = np.random.default_rng(0), VariancePrior(4, 0.5, 1.5), stats.invgamma(2, scale=1)
    draws = np.log(exact.ppf(rng.random(4000) * exact.cdf(1.5)))
    moved = draws
    for _ in range(5):
        moved = [slice_sample(prior.log_density, x, 2.0, rng) for x in moved]
    assert abs(np.corrcoef(draws, moved)[0, 1]) < 0.2
    assert stats.kstest(np.exp(moved), lambda x: exact.cdf(x) / exact.cdf(1.5)).pvalue > 1e-4

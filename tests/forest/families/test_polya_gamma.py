"""Each statistical test here has a false-alarm rate of 1e-4 or less."""

import numpy as np
import pytest
from scipy import stats

from hornbeam.forest.families.polya_gamma import draw_polya_gamma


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

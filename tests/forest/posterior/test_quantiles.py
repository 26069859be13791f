import numpy as np
import pytest

from hornbeam.forest.posterior.quantiles import draw_quantiles, interval_ends


@pytest.mark.parametrize("n_draws", [1, 2, 7, 30, 400])
def test_quantiles_are_numpys_by_weibulls_method(n_draws):
    draws, probabilities = np.random.default_rng(0).normal(size=(3, 2, n_draws)), np.linspace(0, 1, 41)
    expected = np.moveaxis(np.quantile(draws, probabilities, axis=-1, method="weibull"), 0, -1)
    np.testing.assert_allclose(draw_quantiles(draws, probabilities), expected)


@pytest.mark.parametrize(("n_draws", "level"), [(8, 0.5), (20, 0.9), (30, 0.9), (40, 0.95), (100, 0.95)])
def test_an_interval_of_few_draws_holds_as_much_as_its_level(n_draws, level):
    # Of uniform draws, an interval's width is what it covers. 0.006 is over five standard errors: a false
    # alarm in a million seeds. NumPy's default method falls short by 0.018 to 0.11.
    ends = draw_quantiles(np.random.default_rng(0).random((20_000, n_draws)), interval_ends(level))
    assert np.diff(ends).mean() == pytest.approx(level, abs=0.006)

import numpy as np
import pytest
from scipy.special import ndtr

import hornbeam as hb
from hornbeam.forest.quantiles import draw_quantiles, interval_ends


@pytest.mark.parametrize("n_draws", [1, 2, 7, 30, 400])
def test_quantiles_among_the_draws_are_numpys_by_weibulls_method(n_draws):
    draws = np.random.default_rng(0).normal(size=(3, 2, n_draws))
    probabilities = np.linspace(1, n_draws, 41) / (n_draws + 1)
    expected = np.moveaxis(np.quantile(draws, probabilities, axis=-1, method="weibull"), 0, -1)
    np.testing.assert_allclose(draw_quantiles(draws, probabilities), expected)


@pytest.mark.parametrize(("n_draws", "level"), [(8, 0.5), (20, 0.9), (30, 0.9), (40, 0.95), (100, 0.95)])
def test_an_interval_of_few_draws_holds_as_much_as_its_level(n_draws, level):
    # Of uniform draws, an interval's width is what it covers. 0.006 is over five standard errors: a false
    # alarm in a million seeds. NumPy's default method falls short by 0.018 to 0.11.
    ends = draw_quantiles(np.random.default_rng(0).random((20_000, n_draws)), interval_ends(level))
    assert np.diff(ends).mean() == pytest.approx(level, abs=0.006)


@pytest.mark.parametrize(("n_draws", "level"), [(20, 0.95), (30, 0.95), (20, 0.99), (60, 0.99), (100, 0.999)])
def test_an_interval_wider_than_the_draws_holds_nearly_its_level(n_draws, level):
    # The shortfall is at most 0.005, and 0.002 more is over six standard errors: a false alarm in a billion
    # seeds. The draws' whole range falls short by 0.015 to 0.085.
    ends = draw_quantiles(np.random.default_rng(0).normal(size=(20_000, n_draws)), interval_ends(level))
    assert np.diff(ndtr(ends)).mean() == pytest.approx(level, abs=0.007)


def test_quantiles_rise_with_the_probability_and_equal_draws_have_no_spread():
    probabilities = np.linspace(0.001, 0.999, 999)
    draws = np.random.default_rng(0).lognormal(size=(50, 9))
    assert np.all(np.diff(draw_quantiles(draws, probabilities)) > 0)
    for n_draws in 1, 2, 9:
        assert np.all(draw_quantiles(np.full(n_draws, 3.0), probabilities) == 3)


@pytest.mark.parametrize(
    ("estimator", "options", "outcome", "high"),
    [
        (hb.XBARTClassifier, {}, lambda y: y > 0, 1),
        (hb.XBARTRegressor, {"family": "count"}, lambda y: np.floor(np.exp(y)), np.inf),
        (hb.XBARTRegressor, {"family": "normal", "log_target": True}, np.exp, np.inf),
        (hb.XBARTRegressor, {"family": "normal"}, lambda y: y.clip(0, 1), 1),
    ],
)
def test_intervals_pass_the_draws_but_not_what_is_possible(estimator, options, outcome, high):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    model = estimator(n_trees=5, n_draws=4, random_state=0, **options)
    model.fit(X, outcome(X[:, 0] + rng.normal(size=300)))
    ends = model.predict_interval(X, level=0.9999, **({"of": "mean"} if options else {}))
    dependence = model.partial_dependence(0, level=0.9999)
    assert np.any(ends[..., 1] > model.predict_draws(X).max(axis=-1))
    assert ends.min() == 0 and ends.max() <= high
    assert dependence.low.min() >= 0 and dependence.high.max() <= high

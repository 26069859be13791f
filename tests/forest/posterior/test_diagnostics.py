import numpy as np
import pytest
from scipy.signal import lfilter

from hornbeam.forest.posterior.diagnostics import effective_size, effective_sizes, rhat, rhats
from tests.forest.made_up import made_up


def autoregressive(correlation, shape, seed=0):
    return lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=shape), axis=1)


@pytest.mark.parametrize("shape", [(2, 9), (2, 25), (4, 200), (3, 1001)])
@pytest.mark.parametrize("correlation", [-0.5, 0, 0.7, 0.99])
def test_both_match_arviz(correlation, shape):
    arviz = pytest.importorskip("arviz")
    draws = autoregressive(correlation, shape)
    assert rhat(draws) == pytest.approx(float(arviz.rhat(draws)))
    assert effective_size(draws) == pytest.approx(float(arviz.ess(draws)))


def test_the_effective_size_of_an_autoregression_is_the_known_one():
    # The estimate's standard deviation is 2.2% here, so 12% fails less than once in a million seeds.
    assert effective_size(autoregressive(0.5, (4, 20_000))) == pytest.approx(80_000 / 3, rel=0.12)


def test_chains_that_differ_in_place_or_in_spread_are_caught():
    draws = autoregressive(0, (2, 500))
    assert rhat(draws) < 1.02
    assert rhat(draws + np.array([[0], [2]])) > 1.3
    assert rhat(draws * np.array([[1], [5]])) > 1.15


@pytest.mark.parametrize("draws", [np.ones((2, 50)), np.arange(3.0)[None], np.full((2, 8), np.inf)])
def test_too_little_to_judge_gives_nan(draws):
    assert np.isnan(rhat(draws)) and np.isnan(effective_size(draws))


def test_a_model_reports_sigma_and_f_at_training_rows():
    fit = made_up()
    model, first_probe = fit.model, fit.link_draws()[[0, 20, 40], 0].mean(axis=0).reshape(2, 6)
    np.testing.assert_allclose(model.traces_["f"][:, :, 0], first_probe, atol=1e-6)
    assert model.rhat_["sigma"] == rhat(model.sigma_draws_.reshape(2, 6))
    assert model.rhat_["f_worst"] > model.rhat_["f"] and model.ess_["f_worst"] <= model.ess_["f"]


def test_quantities_that_are_judged_together_get_what_each_gets_alone():
    parts = [autoregressive(correlation, (2, 41)).round(1) for correlation in (-0.5, 0.3, 0.99)]
    traces = {"f": np.stack([np.ones((2, 41)), *parts, np.full((2, 41), np.nan)], axis=2)}
    for together, alone, worst in ((rhats, rhat, max), (effective_sizes, effective_size, min)):
        each = [alone(part) for part in parts]
        assert together(traces) == pytest.approx({"f": np.median(each), "f_worst": worst(each)})

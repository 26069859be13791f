"""The compiled Gibbs steps against the responses' own, and against SciPy."""

import numpy as np
import pytest
from scipy import stats

from hornbeam.forest.gibbs.responses import ConstantNoise, ManyClasses, TwoClasses, VariancePrior
from hornbeam.forest.samplers.metropolis.gibbs import (
    Gibbs,
    _Prior,
    draw_latents,
    draw_variance,
    draw_variances,
    leaf_model,
)
from hornbeam.forest.samplers.trees import add_children, make_forest
from hornbeam.jit import kernel
from tests.forest.samplers.metropolis.test_chain import make_features


def make_response(kind, weight):
    rng, prior = np.random.default_rng(0), VariancePrior(3, 0.2)
    if kind == "number":
        return ConstantNoise(rng.normal(size=50), weight, prior, VariancePrior(5, 0.7))
    if kind == "two":
        return TwoClasses(rng.integers(2, size=50), weight, prior)
    return ManyClasses(rng.integers(3, size=50), weight, 3, log_variance=0.3)


def plain(function):
    """Only kernels can call the compiled form. `test_bart` checks that against exact posteriors."""
    return getattr(function, "py_func", function)


@pytest.mark.parametrize("weight", [np.empty(0), np.geomspace(1e-5, 9, 50)])
@pytest.mark.parametrize("kind", ["number", "two", "many"])
def test_the_steps_draw_what_the_response_draws(kind, weight, interpreted):
    response, twin = make_response(kind, weight), make_response(kind, weight)
    rng, twins_rng = np.random.default_rng(1), np.random.default_rng(1)
    forest = make_forest(3, make_features(50)[0], max_leaves=4)
    add_children(forest, 1, 0)
    forest.value[:] = np.random.default_rng(2).normal(size=forest.value.shape)
    targets, model = twin.begin(0, twins_rng)
    response.begin(0, rng)
    gibbs = Gibbs.of(twin, model)
    for _ in range(3):
        expected, expected_model = response.begin(0, rng)
        plain(draw_latents)(gibbs, targets, twins_rng)
        np.testing.assert_allclose(targets.state, expected.state)
        np.testing.assert_allclose(targets.weight, expected.weight)
        np.testing.assert_allclose(plain(leaf_model)(gibbs), expected_model)
        for state in (targets.state, expected.state):
            state[::2] *= 0.9  # in place of the trees
        response.end(0, forest, rng)
        plain(draw_variances)(gibbs, targets, forest, twins_rng)


@kernel
def _draw_many(prior, count, squares, rng, out):
    for draw in range(len(out)):
        out[draw] = draw_variance(prior, count, squares, rng)


@pytest.mark.parametrize(("count", "most"), [(1, 0.5), (400, 1.05), (400, 0.95), (400, 0.5), (9, np.inf)])
def test_a_variance_is_an_inverse_gamma_cut_off_at_its_limit(count, most):
    draws, exact = np.empty(4000), stats.invgamma((3 + count) / 2, scale=(3 + count) / 2)
    _draw_many(_Prior(3.0, 1.0, most), float(count), float(count), np.random.default_rng(0), draws)
    assert stats.kstest(draws, lambda x: exact.cdf(x) / exact.cdf(most)).pvalue > 1e-4  # the false-alarm rate

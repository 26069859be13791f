import pickle
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, ndtr, softmax
from sklearn.exceptions import NotFittedError

import hornbeam as hb
from hornbeam.errors import HornbeamError, InputError
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.posterior import posterior
from hornbeam.forest.posterior.evaluate import ForestEvaluator
from hornbeam.forest.quantiles import draw_quantiles
from tests.forest.made_up import FAMILIES, made_up


@pytest.mark.parametrize("variance", [False, True])
@pytest.mark.parametrize("family", ["normal", "lognormal"])
def test_regression_summaries_follow_from_the_draws(family, variance):
    fit = made_up(Normal(log=family == "lognormal", stretch=2.0), variance=variance)
    model, X, f, sds = fit.model, fit.X, fit.link_draws()[:, 0], fit.noise_sds()
    draws = f if family == "normal" else np.exp(f + sds**2 / 2)
    close = {"rtol": 1e-5, "atol": 1e-6}
    np.testing.assert_allclose(model.predict_draws(X), draws, **close)
    np.testing.assert_allclose(model.predict(X), draws.mean(axis=1), **close)
    np.testing.assert_allclose(model.predict_link(X), f.mean(axis=1), **close)
    ends = np.quantile(draws, [0.1, 0.9], axis=1, method="weibull").T
    np.testing.assert_allclose(model.predict_interval(X, level=0.8, of="mean"), ends, **close)
    np.testing.assert_array_equal(model.predict_exceedance(X, 0.5, of="mean"), (draws > 0.5).mean(axis=1))

    means = 2 * f - f.mean(axis=1, keepdims=True)
    for end, probability in zip(model.predict_interval(X).T, [0.05, 0.95], strict=True):
        on_link = end if family == "normal" else np.log(end)
        below = ndtr((on_link[:, None] - means) / (2 * sds)).mean(axis=1)
        np.testing.assert_allclose(below, probability, atol=1e-6)
        np.testing.assert_allclose(model.predict_exceedance(X, end), 1 - probability, atol=1e-7)
        np.testing.assert_allclose(model.predict_quantiles(X, probability), end)


def test_a_positive_outcome_surely_exceeds_zero():
    fit = made_up("lognormal")
    assert np.all(fit.model.predict_exceedance(fit.X, np.linspace(-1, 0, 60)) == 1)


@pytest.mark.parametrize(
    ("family", "averages_link"), [("bernoulli", False), ("categorical", False), ("categorical", True)]
)
def test_class_summaries_follow_from_the_draws(family, averages_link):
    def probabilities(f):
        if family == "categorical":
            return softmax(f, axis=1)
        second = expit(f)
        return np.concatenate([1 - second, second], axis=1)

    fit = made_up(replace(FAMILIES[family], averages_link=True) if averages_link else family)
    model, X, f = fit.model, fit.X, fit.link_draws()
    expected = probabilities(f.mean(axis=2)) if averages_link else probabilities(f).mean(axis=2)
    np.testing.assert_allclose(model.predict_draws(X), probabilities(f), atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert model.predict(X).tolist() == model.classes_[expected.argmax(axis=1)].tolist()
    ends = np.moveaxis(np.quantile(probabilities(f), [0.2, 0.8], axis=2, method="weibull"), 0, 2)
    np.testing.assert_allclose(model.predict_interval(X, level=0.6), ends, atol=1e-6)
    by_default = draw_quantiles(probabilities(f), np.array([0.05, 0.95])).clip(0, 1)
    np.testing.assert_allclose(model.predict_interval(X), by_default, atol=1e-6)


@pytest.mark.parametrize("family", ["normal", "count", "categorical"])
def test_threads_blocks_and_pickling_change_no_bit(family, monkeypatch):
    fit = made_up(family, variance=family == "normal")
    model, X = fit.model, pl.concat([fit.X] * 5)
    methods = ["predict", "predict_draws", "predict_interval", "predict_link"]
    whole = [getattr(model, method)(X) for method in methods]
    monkeypatch.setattr(posterior, "_NUMBERS_PER_TASK", 1)
    copy = pickle.loads(pickle.dumps(model)).set_params(n_jobs=2)
    for method, expected in zip(methods, whole, strict=True):
        np.testing.assert_array_equal(getattr(copy, method)(X), expected)
        np.testing.assert_array_equal(getattr(copy, method)(X[7:8]), expected[7:8])
        assert getattr(copy, method)(X[:0]).shape == expected[:0].shape


def test_two_threads_evaluate_at_the_same_time(monkeypatch):
    fit, both, evaluate = (
        made_up("lognormal", variance=True),
        threading.Barrier(2, timeout=60),
        ForestEvaluator.evaluate,
    )
    X = pl.concat([fit.X] * 2)
    expected = fit.model.predict_interval(X)

    def evaluate_beside_the_other(*arguments):
        both.wait()
        return evaluate(*arguments)

    monkeypatch.setattr(posterior, "_NUMBERS_PER_TASK", 1)
    monkeypatch.setattr(ForestEvaluator, "evaluate", evaluate_beside_the_other)
    np.testing.assert_array_equal(fit.model.set_params(n_jobs=2).predict_interval(X), expected)


@pytest.mark.parametrize(
    ("family", "summarise"),
    [
        ("lognormal", lambda model, X: model.predict_interval(X)),
        ("normal", lambda model, X: model.predict_interval(X, of="mean")),
        ("normal", lambda model, X: model.predict_exceedance(X, 0)),
        ("bernoulli", lambda model, X: model.predict_interval(X)),
        ("bernoulli", lambda model, X: model.predict_proba(X)),
    ],
)
def test_summaries_never_hold_rows_times_draws(family, summarise):
    model = made_up(
        family, X=np.arange(20.0)[:, None], depth=1, n_draws=400, variance=family == "lognormal"
    ).model

    def peak_bytes(n_rows):
        X = np.zeros((n_rows, 1))
        tracemalloc.start()
        summarise(model, X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    summarise(model, np.zeros((1, 1)))
    # A further row costs its codes and its answer. Its draws would be 3,200 bytes.
    assert (peak_bytes(24_000) - peak_bytes(12_000)) / 12_000 < 100


@pytest.mark.parametrize("family", ["normal", "categorical"])
def test_the_frame_of_nodes_is_enough_to_predict_from(family):
    fit = made_up(family)
    nodes = fit.model.trees_to_frame(draws=[3, -1])
    names = [name for name in nodes.columns if name.startswith("value")]

    def leaf_values(tree, row):
        node = tree[0]
        while node["column"] is not None:
            value = row[node["column"]]
            if node["left_levels"] is not None:
                left = value in node["left_levels"]
            else:
                left = node["blank_left"] if np.isnan(value) else value <= node["threshold"]
            node = tree[node["left" if left else "right"]]
        return np.array([node[name] for name in names])

    for draw in (3, 11):
        trees = [tree.to_dicts() for tree in nodes.filter(draw=draw).partition_by("tree")]
        found = [
            fit.model.offset_ + sum(leaf_values(tree, row) for tree in trees) for row in fit.X.to_dicts()
        ]
        np.testing.assert_allclose(found, fit.link_draws()[:, :, draw], atol=1e-6)
    assert fit.model.trees_to_frame(backend="pandas")["draw"].nunique() == 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: model.predict_interval(X, level=90), "between 0 and 1"),
        (lambda model, X: model.predict_interval(X, level=float("nan")), "between 0 and 1"),
        (lambda model, X: model.predict_interval(X, of="means"), "Did you mean 'mean'"),
        (lambda model, X: model.predict_quantiles(X, [0.5, 1]), "between 0 and 1"),
        (lambda model, X: model.predict_exceedance(X, "high"), "must be a number"),
        (lambda model, X: model.predict_exceedance(X, [1, 2]), "2 values, but X has 60 rows"),
        (lambda model, X: model.trees_to_frame(draws=12), "below 12"),
        (lambda model, X: model.trees_to_frame(of="variance"), "no variance forest"),
    ],
)
def test_bad_arguments_are_named(call, message):
    fit = made_up()
    with pytest.raises(InputError, match=message):
        call(fit.model, fit.X)


def test_an_unfitted_model_refuses_as_scikit_learn_expects():
    with pytest.raises(NotFittedError) as caught:
        hb.XBARTRegressor().predict(np.zeros((1, 1)))
    assert isinstance(caught.value, HornbeamError)
    assert not hasattr(hb.XBARTRegressor(), "rhat_")
    assert "not fitted" in hb.XBARTRegressor()._repr_html_()


def test_jupyter_shows_the_fit_with_names_as_text():
    page = made_up(target_name="<script>").model._repr_mimebundle_()["text/html"]
    assert "12 in 2 chains" in page
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page

"""Inspection of fitted models, in which most of f is the linear term."""

import numpy as np
import polars as pl
import pytest

import hornbeam as hb

RNG = np.random.default_rng(0)
X = pl.DataFrame(
    {"a": RNG.uniform(-1, 1, 900), "b": RNG.uniform(-1, 1, 900), "c": RNG.choice(list("xyz"), 900)}
)
F = (3 * X["a"] + X["b"] + (X["c"] == "x")).to_numpy()
Y = F + 0.3 * RNG.normal(size=900)
STUMPS = {"n_trees": 3, "n_draws": 12, "max_depth": 1, "calibrate": False, "random_state": 0}


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_shap_values_of_an_additive_model_are_its_centred_effects(n_classes):
    y = np.digitize(Y, [0, 1.5][: n_classes - 1]) if n_classes else Y
    model = (hb.XBARTClassifier if n_classes else hb.XBARTRegressor)(**STUMPS).fit(X, y)
    found = model.shap_values(X)
    for place, name in enumerate(X.columns):
        alone = model.predict_link(
            X.with_columns(pl.lit(X[other][0]).alias(other) for other in X.columns if other != name)
        )
        np.testing.assert_allclose(found.values[:, place], alone - alone.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(found.base_value, model.predict_link(X).mean(axis=0), atol=1e-5)
    assert np.mean((found.low <= found.values) & (found.values <= found.high)) > 0.9


def test_importance_is_each_columns_share_of_the_variance():
    model = hb.XBARTRegressor(**STUMPS).fit(X, Y)
    shares = np.array([3, 1 / 3, 2 / 9])
    np.testing.assert_allclose(model.importance().mean, shares / shares.sum(), atol=0.04)
    assert model.pair_importance().mean.max() < 1e-9


def test_the_frame_of_effects_completes_that_of_the_trees():
    model = hb.XBARTRegressor(min_samples_leaf=900, **STUMPS).fit(X, Y)
    effects, row = model.trees_to_frame(of="linear", draws=5), X.row(0, named=True)
    total = model.offset_[0] + model.trees_to_frame(draws=5)["value"].sum()
    for name in "ab":
        total += effects.filter(pl.col("threshold") >= row[name], column=name)["value"][0]
    total += effects.filter(column="c", level=row["c"])["value"].item()
    assert total == pytest.approx(model.predict_draws(X[:1])[0, 5], abs=1e-5)


def test_reasons_on_the_log_scale_read_as_factors():
    model = hb.XBARTRegressor(family="count", **STUMPS).fit(X, RNG.poisson(np.exp(F / 2)))
    reasons = model.reasons(X[:5], k=1)
    assert (
        reasons.scale == "log"
        and "log scale" in repr(reasons)
        and "log scale" in repr(model.shap_values(X[:1]))
    )
    np.testing.assert_allclose(reasons.to_frame()["factor_1"], np.exp(reasons.effects[:, 0]))

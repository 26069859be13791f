import itertools

import numpy as np
import pytest

import hornbeam as hb
from tests.forest.made_up import made_up


def test_indices_match_sums_over_a_whole_grid():
    X = np.array(list(itertools.product(range(3), range(4), range(2))), float)
    fit = made_up(X=X)
    f = fit.link_draws()[:, 0].reshape(3, 4, 2, -1)

    def exact(axes, f):
        part = f
        for axis in axes:
            part = part - part.mean(axis=axis, keepdims=True)
        return np.mean(part**2, axis=(0, 1, 2)) / f.var(axis=(0, 1, 2))

    def first_order(axes):
        mean, step = f.mean(axis=3, keepdims=True), 1e-6
        return exact(axes, mean) + (exact(axes, mean + step * (f - mean)) - exact(axes, mean)) / step

    # From 4,096 rows the error of an index is about 2.5% of it, so 12% fails about once in 100,000 seeds.
    for given in (None, X):
        for found in (fit.model.importance(given, level=0.6), fit.model.pair_importance(given, level=0.6)):
            draws = np.array(
                [first_order([int(name[1:]) for name in np.ravel(names)]) for names in found.names]
            )
            assert len(draws) == 3 and np.all(np.diff(found.mean) <= 0)
            np.testing.assert_allclose(found.mean, draws.mean(axis=1), rtol=0.12)
            np.testing.assert_allclose(
                found.high, np.quantile(draws, 0.8, axis=1, method="weibull"), rtol=0.15
            )


def test_the_sign_of_f_changes_no_index():
    upright, turned = (made_up(scale=scale).model.importance() for scale in (0.5, -0.5))
    assert upright.mean.min() > 0
    np.testing.assert_allclose(turned.mean, upright.mean)


def test_trig_poly_ranks_its_four_columns_and_its_one_pair_first():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 12))
    f = 5 * np.sin(3 * X[:, 0]) + 2 * X[:, 1] ** 2 + 3 * X[:, 2] * X[:, 3]
    model = hb.XBARTRegressor(random_state=0)
    found = model.fit(X, f + f.std() * rng.normal(size=2000)).importance()
    assert set(found.names[:4]) == {"x0", "x1", "x2", "x3"} and found.low[3] > found.high[4]
    assert model.pair_importance(columns=range(6)).names[0] == ("x2", "x3")


def test_weak_binary_columns_outrank_noise_with_many_values():
    rng = np.random.default_rng(0)
    X = {f"noise {k}": rng.normal(size=2000) for k in range(5)}
    X |= {"towns": rng.integers(100, size=2000).astype(str).astype(object) + "th", "id": np.arange(2000)}
    X |= {"a": rng.integers(2, size=2000), "b": rng.integers(2, size=2000), "c": rng.normal(size=2000)}
    y = 0.3 * X["a"] + 0.3 * X["b"] + X["c"] + rng.normal(size=2000)
    with pytest.warns(hb.HornbeamWarning, match="identifier"):
        model = hb.XBARTRegressor(random_state=0).fit(X, y)
    shares = dict(zip(X, model.feature_importances_, strict=True))
    assert set(sorted(shares, key=shares.get)[-3:]) == {"a", "b", "c"}
    assert shares["id"] == 0 and sum(shares.values()) == pytest.approx(1)


def test_a_flat_function_has_no_important_column():
    assert made_up(scale=0.0).model.feature_importances_.tolist() == [0] * 4


def test_results_show_as_tables_with_names_as_text():
    fit = made_up("categorical")
    for found in (fit.model.importance(), fit.model.pair_importance(), fit.model.shap_values(fit.X)):
        assert "<b>colour</b>" in repr(found) and "<b>" not in found._repr_html_()
        assert "<b>colour</b>" in set(found.to_frame(backend="pandas")["column"])
    assert len(made_up(X=np.arange(9.0)[:, None]).model.pair_importance().to_frame()) == 0

import datetime as dt
import functools
import itertools
import math

import numpy as np
import polars as pl
import pytest

from hornbeam.forest.inspection import attribution, tree_shap
from tests.forest.made_up import made_up, mixed_table
from tests.forest.posterior.random_forests import Split


def brute_force(fit, weights, row):
    """Shapley values (columns, outputs, draws) from their definition, over every coalition."""
    posterior = fit.model._posterior
    player = [feature.column_index for feature in posterior.binner.features]
    n = max(player) + 1

    def weighed(tree, weights):
        if not isinstance(tree, Split):
            return tree.astype(float), weights.sum() + tree_shap._EMPTY_LEAF_SHARE
        goes_left = np.isin(fit.codes[:, tree.column], list(tree.left_codes))
        left, right = weighed(tree.left, weights * goes_left), weighed(tree.right, weights * ~goes_left)
        return tree._replace(left=left, right=right), left[1] + right[1]

    def expectation(node, present):
        tree, weight = node
        if not isinstance(tree, Split):
            return tree
        if player[tree.column] in present:
            return expectation(
                tree.left if fit.codes[row, tree.column] in tree.left_codes else tree.right, present
            )
        return sum(child[1] / weight * expectation(child, present) for child in (tree.left, tree.right))

    forests = [[weighed(tree, weights / weights.sum()) for tree in forest] for forest in fit.trees]

    @functools.cache
    def worth(present):
        return np.array([sum(expectation(tree, present) for tree in forest) for forest in forests]).T

    values = np.zeros((n, *worth(frozenset()).shape))
    for column, size in itertools.product(range(n), range(n)):
        for others in map(frozenset, itertools.combinations(set(range(n)) - {column}, size)):
            values[column] += (worth(others | {column}) - worth(others)) / (n * math.comb(n - 1, size))
    return posterior.forest.scale * (
        values - values.mean(axis=1, keepdims=True) * (posterior.family.name == "categorical")
    )


def dated_table(n_rows):
    rng = np.random.default_rng(1)
    days = [dt.date(2020, 1, 1) + dt.timedelta(int(day)) for day in rng.integers(900, size=n_rows)]
    return mixed_table(rng, n_rows).with_columns(day=pl.Series(days))


@pytest.mark.parametrize(
    ("family", "depth"), [("normal", 0), ("normal", 1), ("bernoulli", 7), ("categorical", 4)]
)
def test_values_and_intervals_are_the_shapley_values_of_each_draw(family, depth):
    weights = np.random.default_rng(0).integers(1, 4, 150).astype(float)
    fit = made_up(family, X=dated_table(150), weights=weights, depth=depth)
    found, quick = fit.model.shap_values(fit.X, level=0.8), fit.model.shap_values(fit.X, level=None)
    for row in (0, 149):
        draws = brute_force(fit, weights, row).reshape(*found.values[row].shape, -1)
        np.testing.assert_allclose(found.values[row], draws.mean(axis=-1), atol=1e-6)
        ends = np.quantile(draws, [0.1, 0.9], axis=-1, method="weibull")
        np.testing.assert_allclose([found.low[row], found.high[row]], ends, atol=1e-6)
    np.testing.assert_allclose(quick.values, found.values, atol=1e-6)
    link_mean = fit.model.predict_link(fit.X)
    np.testing.assert_allclose(found.base_value + found.values.sum(axis=1), link_mean, atol=1e-6)
    np.testing.assert_allclose(found.base_value, np.average(link_mean, axis=0, weights=weights), atol=1e-6)


def test_deep_trees_agree_with_the_shap_package():
    shap = pytest.importorskip("shap")
    X = np.random.default_rng(0).normal(size=(300, 14))
    fit = made_up(X=X, depth=11)

    def as_arrays(tree):
        nodes = []

        def add(tree, rows):
            node = len(nodes)
            weight = len(rows) / 300 + tree_shap._EMPTY_LEAF_SHARE
            nodes.append([-1, -1, -2, 0.0, weight, 0.0 if isinstance(tree, Split) else tree[0] / 12])
            if isinstance(tree, Split):
                left = rows[:, tree.column] <= tree.cut
                children = add(tree.left, rows[left]), add(tree.right, rows[~left])
                nodes[node][:5] = *children, tree.column, tree.cut + 0.5, sum(nodes[c][4] for c in children)
            return node

        add(tree, fit.codes)
        names = ["children_left", "children_right", "features", "thresholds", "node_sample_weight", "values"]
        arrays = dict(zip(names, map(np.array, zip(*nodes, strict=True)), strict=True))
        return arrays | {"children_default": arrays["children_left"], "values": arrays["values"][:, None]}

    explainer = shap.TreeExplainer({"trees": [as_arrays(tree) for forest in fit.trees for tree in forest]})
    expected = 0.5 * explainer.shap_values(fit.codes[:5].astype(float))
    np.testing.assert_allclose(fit.model.shap_values(X[:5]).values, expected, atol=1e-6)


def test_thinning_for_intervals_leaves_the_mean_exact_and_threads_change_no_bit(monkeypatch):
    fit = made_up(X=dated_table(150))
    whole = fit.model.shap_values(fit.X, level=None).values
    monkeypatch.setattr(attribution, "MAX_DRAWS", 3)
    monkeypatch.setattr(tree_shap, "_SPLITS_PER_CALL", 1)
    np.testing.assert_array_equal(fit.model.set_params(n_jobs=2).shap_values(fit.X).values, whole)
    np.testing.assert_array_equal(fit.model.shap_values(fit.X[70:71]).values, whole[70:71])
    assert fit.model.shap_values(fit.X[:0]).values.shape == (0, 5)


@pytest.mark.parametrize("family", ["normal", "categorical"])
def test_reasons_are_the_largest_values_of_the_predicted_class(family):
    fit = made_up(family, offset=np.zeros(3 if family == "categorical" else 1))
    values, reasons = fit.model.shap_values(fit.X).values, fit.model.reasons(fit.X, k=2)
    if family == "categorical":
        values = values[np.arange(60), :, fit.model.predict_proba(fit.X).argmax(axis=1)]
    np.testing.assert_allclose(np.abs(reasons.effects), -np.sort(-np.abs(values))[:, :2], atol=1e-6)
    for row, cells in enumerate(fit.X.fill_nan(None).to_dicts()):
        assert reasons.data[row].tolist() == [cells[name] for name in reasons.columns[row]]
        positions = [fit.X.columns.index(name) for name in reasons.columns[row]]
        np.testing.assert_allclose(reasons.effects[row], values[row, positions], atol=1e-6)
    assert reasons.to_frame().columns[:4] == ["reason_1", "effect_1", "reason_2", "effect_2"]
    if family == "categorical":
        assert reasons.to_frame()["toward"].to_list() == fit.model.predict(fit.X).tolist()
    assert fit.model.reasons(fit.X, k=99).effects.shape == (60, 4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", ["normal", "categorical"])
def test_the_shap_package_plots_them(family):
    shap = pytest.importorskip("shap")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    fit = made_up(family, X=dated_table(40))
    explanation = fit.model.shap_values(fit.X).to_shap()
    explanation = explanation[:, :, 1] if family == "categorical" else explanation
    for plot, part in [(shap.plots.waterfall, explanation[0]), (shap.plots.beeswarm, explanation)]:
        labels = " ".join(
            label.get_text() for label in plot(part, show=False).figure.axes[0].get_yticklabels()
        )
        pyplot.close("all")
        assert all(name in labels for name in fit.X.columns)


def test_only_a_category_can_be_new():
    fit = made_up()
    row = fit.X[:1].with_columns(size=float("nan"), town=pl.lit("elsewhere"))
    phrases = fit.model.reasons(row, k=4).to_frame().row(0)
    assert "size is blank" in phrases and "town is blank or new" in phrases

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb
from hornbeam import BARTClassifier, BARTRegressor

QUICK = {"n_trees": 15, "n_chains": 2, "n_burn": 60, "n_draws": 40, "thin": 2, "random_state": 0}
EXACT = {"weights": "counts", "linear": False, "calibrate": False}
TINY = {"n_trees": 8, "n_chains": 1, "n_burn": 5, "n_draws": 12, "thin": 1}


def wave(n_rows=600, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, n_columns))
    f = 2 * np.sin(2 * X[:, 0]) + X[:, 1]
    return X, f + 0.5 * rng.standard_normal(n_rows), f


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def random_weight_checks(estimator):
    reason = (
        "Weights and repeats give one posterior but not the same draws; the enumeration tests cover them."
    )
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [BARTRegressor(**TINY), BARTClassifier(**TINY)], expected_failed_checks=random_weight_checks
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("init", ["xbart", "root"])
def test_finds_the_function_and_the_noise_with_intervals_that_cover(init):
    (X, y, _), (X_new, _, f_new) = wave(), wave(seed=1)
    model = BARTRegressor(n_trees=40, n_draws=40, init=init, random_state=0).fit(X, y)
    low, high = model.predict_interval(X_new, level=0.95, of="mean").T
    assert rmse(model.predict(X_new), f_new) < 0.25
    assert np.mean((low < f_new) & (f_new < high)) > 0.88
    assert np.mean(high - low) < 1.2
    assert model.sigma_draws_.mean() == pytest.approx(0.5, abs=0.06)
    assert model.rhat_["sigma"] < 1.2


def test_a_weighted_fit_matches_the_posterior_worked_out_for_repeated_rows():
    """One tree on one column of two values is a mixture of two Gaussian processes, whatever sigma is."""
    x, y = np.array([0, 0, 0, 1, 1, 1.0]), np.array([1.0, 2.5, 0.2, 2.0, 3.9, 2.2])
    repeats = np.array([1, 3, 2, 1, 2, 4])
    xs, ys = np.repeat(x, repeats), np.repeat(y, repeats)
    variances = stats.invgamma(5 / 2, scale=5 * 1.2**2 / 2).ppf((np.arange(400) + 0.5) / 400)
    evidence, means = [], []
    for prior, together in ((0.7, np.ones((13, 13))), (0.3, xs[:, None] == xs)):
        for variance in variances:
            covariance = 0.8**2 * together + variance * np.eye(13)
            evidence.append(prior * stats.multivariate_normal(cov=covariance).pdf(ys - ys.mean()))
            f = ys.mean() + 0.8**2 * together[0] @ np.linalg.solve(covariance, ys - ys.mean())
            means.append([f, np.sqrt(variance)])
    priors = {"alpha": 0.3, "leaf_scale": 0.8, "noise_scale": 1.2, "noise_degrees": 5}
    model = BARTRegressor(n_trees=1, n_chains=1, n_draws=1500, thin=2, random_state=0, **priors, **EXACT)
    model.fit(x[:, None], y, sample_weight=repeats)
    batches = np.reshape([model.predict_draws([[0]])[0], model.sigma_draws_], (2, 30, -1)).mean(axis=2)
    errors = (batches.mean(axis=1) - np.average(means, axis=0, weights=evidence)) / stats.sem(batches, axis=1)
    assert np.abs(errors).max() < stats.t.isf(0.25e-4, 29)  # 1 false alarm in 10,000


def test_weighted_classes_match_the_posterior_by_quadrature():
    label, repeats = np.array([0, 1, 1, 0]), np.array([2, 5, 3, 1])
    model = BARTClassifier(
        n_trees=1, n_chains=1, n_draws=1500, thin=2, leaf_scale=1.5, random_state=0, **EXACT
    )
    model.fit(np.zeros((4, 1)), label, sample_weight=repeats)
    chances = special.expit(np.log(8.5 / 3.5) + stats.norm(0, 1.5).ppf((np.arange(4000) + 0.5) / 4000))
    likelihood = chances**8 * (1 - chances) ** 3
    draws = model.predict_draws([[0]])[0, 1]
    for power in (1, 2):
        batches = np.reshape((draws - 0.7) ** power, (30, -1)).mean(axis=1)
        error = batches.mean() - np.average((chances - 0.7) ** power, weights=likelihood)
        assert abs(error) < stats.t.isf(0.25e-4, 29) * stats.sem(batches)  # 1 false alarm in 10,000


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_near_the_true_ones(n_classes):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (2500, 4))
    truth = special.softmax(1.5 * X[:, :n_classes], axis=1)
    names = np.array(list("abcd"))[(rng.random((2500, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    model = BARTClassifier(**QUICK | {"n_trees": 30}).fit(X[:2000], names[:2000])
    assert model.classes_.tolist() == list("abcd")[:n_classes]
    assert np.abs(model.predict_proba(X[2000:]) - truth[2000:]).mean() < 0.06
    low, high = np.moveaxis(model.predict_interval(X[2000:], level=0.9), 2, 0)
    assert np.mean((low < truth[2000:]) & (truth[2000:] < high)) > 0.8


def test_a_rare_class_keeps_its_small_probability():
    X, label = wave(1000)[0], np.arange(1000) < 4
    assert 0.001 < BARTClassifier(**QUICK).fit(X, label).predict_proba(X)[:, 1].mean() < 0.012


def test_threads_and_the_leaf_tables_budget_change_no_draw():
    X, y, _ = wave()
    one, two, routed, other = (
        BARTRegressor(**QUICK | options).fit(X, y).predict_draws(X[:20])
        for options in ({}, {"n_jobs": 2}, {"memory_mb": 0}, {"random_state": 1})
    )
    assert np.array_equal(one, two)
    assert np.array_equal(one, routed)
    assert not np.array_equal(one, other)
    assert not np.array_equal(one[:, :40], one[:, 40:])


def test_a_variance_forest_widens_intervals_where_the_noise_is_large():
    X, y, f = wave(1500)
    y = f + (y - f) * np.where(X[:, 2] > 0, 4, 1)
    model = BARTRegressor(n_variance_trees=5, **QUICK).fit(X, y)
    width = np.diff(model.predict_interval(X, level=0.9))[:, 0]
    assert 2.8 < width[X[:, 2] > 0].mean() / width[X[:, 2] < 0].mean() < 4.5


def test_the_sparsity_prior_finds_two_columns_among_more_columns_than_rows():
    (X, y, _), (X_new, _, f_new) = wave(120, 300), wave(300, 300, seed=1)
    options = {"n_trees": 30, "n_chains": 2, "n_draws": 40, "random_state": 0}
    default, dense = (BARTRegressor(**options, sparse=sparse).fit(X, y) for sparse in ("auto", False))
    assert rmse(default.predict(X_new), f_new) < min(0.55, 0.8 * rmse(dense.predict(X_new), f_new))


def test_blanks_and_a_category_of_many_levels_carry_signal():
    rng = np.random.default_rng(0)
    level, is_blank = rng.integers(300, size=4000), rng.random(4000) < 0.3
    X = pd.DataFrame({"shop": [f"s{k}" for k in level], "age": np.where(is_blank, np.nan, rng.random(4000))})
    f = level % 2 + 2.0 * is_blank
    model = BARTRegressor(**QUICK | {"n_trees": 60}).fit(X, f + 0.2 * rng.standard_normal(4000))
    assert rmse(model.predict(X), f) < 0.3  # Ignoring the shop gives 0.5.


@pytest.mark.parametrize("sparse", [False, True])
def test_constant_columns_and_a_constant_target(sparse):
    X, y, _ = wave(50)
    model = BARTRegressor(sparse=sparse, **QUICK)
    np.testing.assert_allclose(model.fit(np.ones((50, 2)), y).predict([[1, 1]]), y.mean(), atol=0.15)
    np.testing.assert_allclose(model.fit(X, np.full(50, 7.0)).predict(X), 7.0)


def test_works_in_a_pipeline_a_search_pickle_and_a_file(tmp_path):
    X, y, _ = wave(200)
    pipeline = make_pipeline(StandardScaler(), BARTRegressor(**QUICK))
    search = GridSearchCV(pipeline, {"bartregressor__min_samples_leaf": [90, 2]}, cv=2).fit(X, y)
    assert search.best_params_ == {"bartregressor__min_samples_leaf": 2}
    model = clone(BARTRegressor(moves={"grow_prune": 1, "change": 0.5}, **QUICK)).fit(X, y)
    model.save(tmp_path / "model.hbm")
    for copy in (pickle.loads(pickle.dumps(model)), hb.load(tmp_path / "model.hbm")):
        assert np.array_equal(copy.predict(X), model.predict(X))
        assert copy.acceptance_ == model.acceptance_
    assert set(model.acceptance_) == {"grow", "prune", "change"}


def test_an_automatic_burn_in_lasts_until_the_chains_settle():
    X, y, _ = wave(3000)
    slow = {"n_trees": 20, "n_chains": 2, "init": "root", "moves": {"grow_prune": 0.003}, "random_state": 0}
    slow |= {"calibrate": False, "linear": False, "n_draws": 200}
    with pytest.warns(hb.HornbeamWarning, match="n_burn, which is 500"):
        unsettled = BARTRegressor(n_burn=500, **slow).fit(X, y)
    with warnings.catch_warnings(action="error"):
        assert BARTRegressor(**slow).fit(X, y).sigma_draws_.mean() < 0.9 * unsettled.sigma_draws_.mean()


def test_warns_of_chains_still_burning_in_only_when_they_are():
    X, y, _ = wave(3000)
    with pytest.warns(hb.HornbeamWarning, match="n_burn"):
        BARTRegressor(init="root", **QUICK | {"n_burn": 0, "thin": 1}).fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        BARTRegressor(n_trees=30, n_chains=2, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"init": "stump"}, 'init must be "xbart" or "root"'),
        ({"moves": "grow"}, "moves must be"),
        ({"moves": {"infromed": 1}}, "Did you mean 'informed'"),
        ({"moves": {"change": 1}}, "can grow a tree"),
        ({"moves": {"grow_prune": -1}}, r"moves\['grow_prune'\] must be"),
        ({"n_chains": 0}, "n_chains must be"),
        ({"thin": 0.5}, "thin must be"),
        ({"leaf_scale": 0}, "leaf_scale must be"),
        ({"leaf_scale": 1e-200}, "leaf_scale is 1e-200"),
        ({"noise_degrees": np.nan}, "noise_degrees must be"),
        ({"memory_mb": -1}, "memory_mb must be"),
    ],
)
def test_bad_options_are_refused_by_name(option, message):
    with pytest.raises(hb.HornbeamError, match=message):
        BARTRegressor(**option).fit(*wave(20)[:2])


@pytest.mark.parametrize(("n_chains", "shape"), [("auto", (8, 50)), (2, (2, 100))])
def test_a_large_table_shares_its_draws_among_more_chains(monkeypatch, n_chains, shape):
    monkeypatch.setattr("hornbeam.forest.fitting.defaults.Chains.full_length_rows", 2)
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = hb.BARTRegressor(n_trees=3, n_chains=n_chains, calibrate=False, random_state=0)
    assert model.fit(X[:, :2], X[:, 2]).traces_["sigma"].shape == shape

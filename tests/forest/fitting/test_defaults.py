"""Inputs on which both samplers' defaults must be right. Tolerances are at least four standard errors."""

import json

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import hornbeam as hb
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.family_choice import suggested_families

pytestmark = pytest.mark.filterwarnings("error::hornbeam.errors.HornbeamWarning")

QUICK = {"XBART": {"n_trees": 20, "n_draws": 30}, "BART": {"n_trees": 20, "n_chains": 2, "n_draws": 30}}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=QUICK)
def make(request):
    def build(kind="Regressor", **options):
        return getattr(hb, request.param + kind)(random_state=0, **QUICK[request.param] | options)

    return build


def test_costs_keep_their_total_their_support_and_their_tail(rng, make):
    X = rng.normal(size=(8000, 3))
    y = (rng.logistic(size=8000) < 1 + X[:, 1]) * rng.lognormal(4 + X[:, 0] / 2, 1.2)
    model, X_new, y_new = make().fit(X[:3000], y[:3000]), X[3000:], y[3000:]
    assert model.family_ == "positive" and "positive amounts" in model.describe()["family"]
    assert model.predict(X[:3000]).sum() == pytest.approx(y[:3000].sum(), rel=0.03)
    quantiles = model.predict_quantiles(X_new, [0.01, 0.7, 0.95])
    assert quantiles.min() == 0
    assert np.mean(y_new[:, None] <= quantiles[:, 1:], axis=0) == pytest.approx([0.7, 0.95], abs=0.04)
    assert model.predict_exceedance(X_new, 500).mean() == pytest.approx(np.mean(y_new > 500), rel=0.4)
    is_rare = X_new[:, 1] < -1
    assert model.predict_exceedance(X_new[is_rare], 0).mean() == pytest.approx(
        np.mean(y_new[is_rare] > 0), abs=0.1
    )
    totals = model.predict_draws(X_new, of="outcome").sum(axis=0)
    assert abs(totals.mean() - y_new.sum()) < 4 * totals.std() < 0.4 * y_new.sum()


def test_overdispersed_counts_with_exposure_are_covered(rng, make):
    X, exposure = rng.normal(size=(6000, 2)), rng.uniform(0.2, 5, 6000)
    y = rng.poisson(rng.gamma(1.5, 8 * exposure * np.exp(X[:, 0] / 2) / 1.5))
    model = make().fit(X[:2000], y[:2000], exposure=exposure[:2000])
    low, high = model.predict_interval(X[2000:], exposure=exposure[2000:]).T
    assert model.family_ == "count" and 0.87 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.95


@pytest.mark.parametrize(
    ("draw", "names"),
    [
        (lambda rng: rng.normal(size=500), ["normal"]),
        (lambda rng: rng.normal(170, 8, 500).round(), ["normal"]),
        (lambda rng: rng.random(500) < 0.1, ["normal"]),
        (lambda rng: rng.poisson(2, 500), ["count", "normal"]),
        (lambda rng: rng.lognormal(12, 1, 500).round(), ["positive", "normal"]),
        (lambda rng: rng.lognormal(0, 0.5, 500), ["normal"]),
    ],
)
def test_the_targets_values_suggest_families(rng, draw, names):
    assert [family.name for family in suggested_families(Target(draw(rng) * 1.0))] == names


@pytest.mark.parametrize(("wild", "log"), [(1e4, False), (-999, False), (28, False), (1e-9, True)])
def test_a_wild_target_is_named_and_harms_no_other_row(rng, make, wild, log):
    X = rng.random((600, 3))
    X[7, 0] = 0.5
    y = 10 * X[:, 0] + rng.normal(size=600)
    y = np.exp(y / 5) if log else y
    clean, dirty = make(log_target=log).fit(X, y), np.where(np.arange(600) == 7, wild, y)
    with pytest.warns(hb.HornbeamWarning, match=r"in row 7 \(from 0\)"):
        model = make(log_target=log).fit(X, dirty, np.arange(600) > 1)
    assert model.outliers_.tolist() == [7] and np.std(model.predict(X) - y) < 1.1 * np.std(
        clean.predict(X) - y
    )
    assert not len(make(log_target=log, drop_outliers=False, n_draws=4).fit(X, dirty).outliers_)


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_the_scale_of_relative_weights_changes_nothing(rng, make, kind):
    X, weight = rng.normal(size=(200, 2)), rng.lognormal(size=200)
    y = X[:, 0] + rng.normal(size=200) > 0
    one, other = (make(kind).fit(X, y, weight * scale).predict_draws(X) for scale in (1e-6, 31_415))
    assert np.array_equal(one, other)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_multiply_the_odds_and_keep_the_ranking(rng, make, n_classes):
    X = rng.normal(size=(400, 2))
    y = np.digitize(X[:, 0] + rng.normal(size=400), [-1.5, 1][: n_classes - 1])
    plain, weighted = (
        make("Classifier", class_weight=each).fit(X, y).predict_link(X) for each in (None, {0: 5})
    )
    gain = plain - weighted if n_classes == 2 else (weighted - plain)[:, 0] - (weighted - plain)[:, 1]
    np.testing.assert_allclose(gain, np.log(5), atol=1e-5)


def test_intervals_from_ten_rows_cover(rng, make):
    """The mean of 20 coverages has a standard error near 0.015, about 0.94."""
    shares = []
    for X in rng.normal(size=(20, 210, 2)):
        y = X[:, 0] + rng.normal(size=210)
        low, high = (
            make(n_trees=10, n_draws=16, drop_outliers=False).fit(X[:10], y[:10]).predict_interval(X[10:]).T
        )
        shares.append(np.mean((low < y[10:]) & (y[10:] < high)))
    assert np.mean(shares) > 0.87


def test_a_linear_term_finds_a_difference_of_nearly_equal_columns(rng, make):
    common, own = rng.normal(size=(700, 1)), 0.1 * rng.normal(size=(700, 6))
    X, y = common + own, 10 * (own[:, 0] - own[:, 1])
    assert np.std(make().fit(X[:500], y[:500]).predict(X[500:]) - y[500:]) < 0.45 * y.std()


def test_a_model_file_gives_away_no_single_row(rng, make, tmp_path):
    salary = np.append(rng.normal(50, 5, 299), 987_654)
    X = {
        "name": [f"Name{n}" for n in range(150)] * 2,
        "illness": ["flu", "cold"] * 149 + ["flu", "kuru"],
        "pay": salary,
    }
    with pytest.warns(hb.HornbeamWarning, match="'name' has 150 values"):
        make().fit(X, rng.normal(size=300)).save(path := tmp_path / "model.hbm")
    with safe_open(path, "numpy") as file:
        text, edges = json.dumps(file.metadata()), file.get_tensor("edges")
    assert "flu" in text and "Name1" not in text and "kuru" not in text
    assert np.sort(salary)[2] < edges.min() and edges.max() < np.sort(salary)[-3]


def test_a_model_file_withholds_the_label_of_a_class_of_one_row(rng, tmp_path):
    X, y = rng.random((21, 1)), ["flu", "cold"] * 10 + ["kuru"]
    model = hb.XBARTClassifier(n_trees=3, class_weight={"kuru": 2}).fit(X, y)
    with pytest.warns(hb.HornbeamWarning, match="withholds the label of 1 class"):
        model.save(path := tmp_path / "model.hbm")
    assert b"kuru" not in path.read_bytes() and model.classes_[2] == "kuru"
    assert hb.load(path).classes_.tolist() == ["(rare 1)", "cold", "flu"]
    assert np.allclose(hb.load(path).predict_proba(X), model.predict_proba(X)[:, [2, 0, 1]], rtol=1e-12)


def test_the_order_of_the_classes_withholds_it_too(rng, tmp_path):
    X, y = rng.random((21, 1)), ["flu", "cold"] * 10 + ["kuru"]
    model = hb.XBARTClassifier(n_trees=3, ordered=["cold", "flu", "kuru"]).fit(X, y)
    with pytest.warns(hb.HornbeamWarning, match="withholds the label of 1 class"):
        model.save(path := tmp_path / "model.hbm")
    assert b"kuru" not in path.read_bytes() and hb.load(path).ordered == ["cold", "flu", "(rare 1)"]


def test_dates_of_numpy_and_pandas_come_back_from_the_metadata(rng, tmp_path):
    model = hb.XBARTRegressor(n_trees=3).fit(rng.random((20, 1)), rng.random(20))
    model.save(
        path := tmp_path / "model.hbm", metadata={"last": np.datetime64("2020-01-01", "ns"), "none": pd.NaT}
    )
    assert hb.load(path).metadata_ == {"last": pd.Timestamp("2020-01-01"), "none": None}


def test_records_other_capitals_and_sparse_matrices_predict_alike(rng):
    X = pd.DataFrame({"town": rng.choice(["Bern", "Oslo"], 100), "size": rng.integers(3, size=100)})
    y = (X["town"] == "Bern") * 5 + X["size"] + rng.normal(size=100)
    model = hb.XBARTRegressor(n_trees=5, random_state=0).fit(X, y)
    expected = model.predict(X)
    assert np.array_equal(model.predict(X.assign(town=X["town"].str.upper())), expected)
    for record in X.iloc[0], X.iloc[0].to_dict():
        assert model.predict(record) == pytest.approx(expected[:1])
    with pytest.warns(hb.HornbeamWarning, match="'town' has levels that the model does not know in 100%"):
        model.predict(X.assign(town="Rome"))
    sparse, dense = (
        make_pipeline(OneHotEncoder(sparse_output=is_sparse), model).fit(X, y).predict(X)
        for is_sparse in (True, False)
    )
    assert np.array_equal(sparse, dense)


def test_outcome_draws_are_seeded_and_classes_follow_their_probabilities(rng):
    X = rng.normal(size=(3000, 1))
    model = hb.XBARTClassifier(n_trees=5, n_draws=40).fit(
        X, np.where(X[:, 0] > rng.normal(size=3000), "b", "a")
    )
    draws = model.predict_draws(X, of="outcome")
    assert np.array_equal(draws, model.set_params(n_jobs=2).predict_draws(X, of="outcome"))
    assert not np.array_equal(draws, model.predict_draws(X, of="outcome", random_state=1))
    assert np.abs((draws == "b").mean(axis=1) - model.predict_proba(X)[:, 1]).mean() < 0.07

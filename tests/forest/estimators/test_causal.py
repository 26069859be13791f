"""Each tolerance is at least four standard errors, a false-alarm rate under 1e-4."""

import functools

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import hornbeam as hb

QUICK = {"n_draws": 40, "n_chains": 2, "random_state": 0}


@functools.cache
def study():
    """The old are treated more, and do better anyway. The effect is 3 in smokers, and else 1."""
    rng = np.random.default_rng(0)
    age, smokes = rng.normal(size=1500), rng.choice(["yes", "no"], 1500, p=[0.3, 0.7])
    treated, effect = rng.random(1500) < expit(age), np.where(smokes == "yes", 3, 1)
    X = pl.DataFrame({"age": age, "smokes": smokes, "noise": rng.normal(size=1500)})
    return X, 2 * age + np.abs(age) + effect * treated + rng.normal(size=1500), treated, effect


@functools.cache
def fitted():
    X, y, treated, _ = study()
    return hb.CausalForest(**QUICK).fit(X, y, treatment=treated)


def test_effects_are_found_under_confounding():
    (X, _, treated, effect), model = study(), fitted()
    assert np.abs(model.predict(X) - effect).mean() < 0.3
    assert np.abs(model.predict_propensity(X) - expit(X["age"].to_numpy())).mean() < 0.06
    draws = model.predict_draws(X)
    for among, rows in ("all", effect > 0), ("treated", treated), ("untreated", ~treated), (effect > 2,) * 2:
        found = model.average_effect(among)
        assert found.corrected and found.mean == pytest.approx(draws[rows].mean(), abs=0.15)
        assert found.mean == pytest.approx(effect[rows].mean(), abs=0.4)
        assert found.low < found.mean < found.high and found.answerable and found.n_rows == rows.sum()


def test_a_file_keeps_the_averages_and_no_rows(tmp_path):
    X, _, treated, _ = study()
    fitted().save(tmp_path / "m.hbm")
    model = hb.load(tmp_path / "m.hbm")
    assert model.average_effect("treated").to_dict() == fitted().average_effect("treated").to_dict()
    np.testing.assert_array_equal(model.predict_interval(X), fitted().predict_interval(X))
    with pytest.warns(hb.HornbeamWarning, match="not corrected"):
        alone = model.average_effect(treated, X=X)
    np.testing.assert_allclose(alone.draws, model.predict_draws(X)[treated].mean(axis=0), rtol=1e-6)
    assert not alone.corrected and "not corrected" in repr(alone)
    with pytest.raises(hb.HornbeamError, match="holds no rows"):
        model.average_effect(treated)


def test_swapping_the_arms_negates_the_effect_and_threads_change_nothing():
    X, y, treated, _ = study()
    arms = np.where(treated, "drug", "placebo")
    named = hb.CausalForest(n_jobs=2, **QUICK).fit(X, y, treatment=arms)
    assert named.arms_ == ("placebo", "drug") and np.array_equal(named.predict(X), fitted().predict(X))
    swapped = hb.CausalForest(**QUICK).fit(X, y, treatment=arms, treated="placebo")
    assert np.abs(swapped.predict(X) + named.predict(X)).mean() < 0.12


def test_a_weak_effect_among_many_columns_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    X, treated = rng.normal(size=(600, 30)), rng.random(600) < 0.5
    y = X[:, 0] + 0.25 * treated + rng.normal(size=600)
    expected = np.linalg.lstsq(np.c_[treated, np.ones(600), X[:, 0]], y)[0][0]
    found = hb.CausalForest(**QUICK).fit(X, y, treatment=treated).average_effect()
    assert found.mean == pytest.approx(expected, abs=0.06) and 0.24 < found.high - found.low < 0.42


def test_the_effect_on_two_classes_is_a_change_in_probability():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    treated = rng.random(3000) < expit(x)
    y = np.where(rng.random(3000) < expit(x - 1 + 1.5 * treated), "yes", "no")
    model = hb.CausalForest(**QUICK).fit({"x": x}, y, treatment=treated)
    assert model.outcome_classes_ == ("no", "yes")
    assert model.average_effect().mean == pytest.approx(np.mean(expit(x + 0.5) - expit(x - 1)), abs=0.08)


def test_sites_that_were_treated_whole_count_as_sites():
    rng, site = np.random.default_rng(0), np.arange(1000) // 50
    y = rng.normal(size=20)[site] + 0.3 * rng.normal(size=1000)
    model = hb.CausalForest(**QUICK).fit(rng.normal(size=(1000, 2)), y, treatment=site % 2, groups=site)
    assert 0.25 < model.average_effect().draws.std() < 0.8


def test_it_says_when_the_arms_do_not_overlap():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    treated = (x > 0.5) & (rng.random(1000) < 0.5)
    model = hb.CausalForest(**QUICK).fit({"x": x}, x + rng.normal(size=1000), treatment=treated)
    with pytest.warns(hb.HornbeamWarning, match="cannot answer for all rows"):
        assert not model.average_effect().answerable
    assert model.average_effect("treated").answerable


def test_who_benefits():
    X, *_, effect = study()
    (most,), (least,) = hb.who_benefits(fitted(), X), hb.who_benefits(fitted(), X, better="lower")
    assert np.array_equal(most.mask(X), effect > 2) and np.array_equal(least.mask(X), effect < 2)
    assert most.difference == pytest.approx(2, abs=0.5) and most.interval[0] > 1
    unchosen = fitted().average_effect(effect > 2)
    assert most.effect.mean == pytest.approx(unchosen.mean)
    assert most.effect.high - most.effect.low > 1.1 * (unchosen.high - unchosen.low)


def test_nobody_stands_out_under_a_constant_effect():
    X, y, treated, effect = study()
    found = hb.who_benefits(hb.CausalForest(**QUICK).fit(X, y + (2 - effect) * treated, treatment=treated), X)
    assert not found and found.otherwise.n_rows == 1500 and "No simple rule" in repr(found)


@pytest.mark.parametrize(
    ("treatment", "cause"),
    [
        (["a", "b", "c"] * 4, "in `control`"),
        ([1] * 12, "1 in every row"),
        (["a", "b"] * 6, "in `treated`"),
        ([1] + [0] * 11, "at least 3 treated"),
        ([1, None] + [0, 1] * 5, "blank in row 1"),
        ("z", "Pass the column itself"),
    ],
)
def test_refusals(treatment, cause):
    with pytest.raises(hb.HornbeamError, match=cause):
        hb.CausalForest().fit(np.eye(12), np.arange(12), treatment=treatment)


def test_rules_for_effects_follow_the_columns_by_name(monkeypatch):
    rng = np.random.default_rng(0)
    X = {"site": rng.integers(6, size=900), "age": rng.uniform(20, 80, 900)}
    treated = rng.random(900) < 0.5
    y = 4 * treated * np.isin(X["site"], [1, 4]) + rng.normal(size=900)
    model = hb.CausalForest(categorical_features=[True, False], n_chains=1, random_state=0)
    model.fit(X, y, treatment=treated)
    assert hb.who_benefits(model, {"age": X["age"], "site": X["site"]})[0].text == "site is 1 or 4"
    monkeypatch.setattr("hornbeam.rules.subgroups._MAX_SEARCHED", 300)
    (found,) = hb.who_benefits(model, X)
    assert found.effect.n_rows == np.isin(X["site"], [1, 4]).sum()


def test_every_medium_shows_the_subgroups():
    model = fitted()
    (found,) = model.summary().to_dict()["subgroups"]
    for shown in repr(model.summary()), model.summary()._repr_html_(), str(model), model._repr_html_():
        assert f"clearly higher where {found['text']}" in shown

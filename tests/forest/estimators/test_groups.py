"""Each tolerance is at least four standard errors, a false-alarm rate under 1e-4."""

import numpy as np
import polars as pl
import pytest

import hornbeam as hb

QUICK = {"n_trees": 15, "n_draws": 40, "random_state": 0}


def subjects(n_groups, size, seed=0):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(n_groups), size)
    x, effect = rng.normal(size=len(group)), 2 * rng.normal(size=n_groups)
    return pl.DataFrame({"x": x, "who": [f"s{each}" for each in group]}), x + effect[group], effect, rng


@pytest.mark.parametrize("estimator", [hb.XBARTRegressor, hb.BARTRegressor])
def test_a_known_group_has_its_own_intercept_and_a_new_one_a_wider_interval(estimator, tmp_path):
    X, mean, _, rng = subjects(1500, 8)
    y, again = mean + rng.normal(size=(2, len(mean)))
    estimator(**QUICK).fit(X[:2400], y[:2400], groups=X["who"][:2400]).save(tmp_path / "m.hbm")
    model = hb.load(tmp_path / "m.hbm")
    assert model.columns_ == ("x",) and len(model.group_effects_) == 300
    for rows, sd in (slice(2400), (1 + 1 / 8) ** 0.5), (slice(2400, None), 5**0.5):
        low, high = model.predict_interval(X[rows]).T
        assert np.mean((low < again[rows]) & (again[rows] < high)) == pytest.approx(0.9, abs=0.06)
        assert np.mean(high - low) == pytest.approx(3.29 * sd, rel=0.18)
    together = model.predict(X[2390:2410])
    np.testing.assert_array_equal(together[:10], model.predict(X[2390:2400, :1], groups=X["who"][2390:2400]))
    np.testing.assert_array_equal(together[10:], model.predict(X[2400:2410, :1]))
    assert model.held_out_.known_groups.scores["rmse"] < 1.3 < 1.9 < model.held_out_.scores["rmse"]


def test_rows_of_one_new_group_share_its_drawn_intercept():
    X, mean, _, rng = subjects(50, 8)
    model = hb.XBARTRegressor(**QUICK).fit(X[:, :1], mean + rng.normal(size=400), groups=X["who"])
    one, same, other = model.predict_draws({"x": [0, 0, 0]}, groups=["new", "new", "another"])
    assert np.array_equal(one, same) and abs(np.corrcoef(one, other)[0, 1]) < 0.7 and one.std() > 1


@pytest.mark.parametrize("outcome", ["count", "positive", "two", "three", "ordinal", "survival"])
def test_every_family_learns_the_intercepts(outcome):
    X, mean, effect, rng = subjects(40, 40)
    noisy, rate = mean + rng.logistic(size=1600), np.exp(mean / 3)
    model, y, given = {
        "count": (hb.XBARTRegressor(family="count"), rng.poisson(rate), {}),
        "positive": (hb.XBARTRegressor(family="positive"), rng.exponential(rate), {}),
        "two": (hb.XBARTClassifier(), noisy > 0, {}),
        "three": (hb.XBARTClassifier(), np.digitize(noisy, [-1, 1]), {}),
        "ordinal": (hb.XBARTClassifier(ordered=True), np.digitize(noisy, [-1, 1]), {}),
        "survival": (hb.SurvivalForest(), rng.exponential(1 / rate), {"event": True}),
    }[outcome]
    found = model.set_params(**QUICK).fit(X, y, groups=X["who"], **given).group_effects_
    assert np.corrcoef(effect, [np.ravel(found[f"s{each}"])[-1] for each in range(40)])[0, 1] > 0.85


def test_a_slope_within_groups_is_not_taken_for_the_slope_between_them(tmp_path):
    """Pay rises by 1 a year for everyone, and has nothing to do with the age at which one is first seen."""
    rng, who, year = np.random.default_rng(0), np.repeat(np.arange(400), 6), np.tile(np.arange(6), 400)
    X = pl.DataFrame({"age": rng.uniform(20, 60, 400)[who] + year})
    y = year + rng.normal(size=400)[who] + 0.3 * rng.normal(size=2400)
    hb.XBARTRegressor(random_state=0).fit(X[:1200], y[:1200], groups=who[:1200]).save(tmp_path / "m.hbm")
    model = hb.load(tmp_path / "m.hbm")
    errors = model.predict(X, groups=who) - y
    assert errors[:1200].std() < 0.45 and errors[1200:].std() < 1.05 * y[1200:].std()
    np.testing.assert_allclose(model.predict_draws(X, groups=who).mean(axis=1), errors + y, atol=1e-4)
    np.testing.assert_allclose(model.predict_link(X), model.predict(X))


def test_a_file_names_no_group_of_under_three_rows(tmp_path):
    X, mean, _, _ = subjects(20, 5)
    groups = ["Ada Secret", "Ada Secret", *X["who"][2:]]
    model = hb.XBARTRegressor(**QUICK).fit(X[:, :1], mean, groups=groups)
    with pytest.warns(hb.HornbeamWarning, match="withholds 1 group of under 3 rows"):
        model.save(tmp_path / "m.hbm")
    loaded = hb.load(tmp_path / "m.hbm")
    assert (
        model.group_effects_.keys() - loaded.group_effects_.keys() == model.withheld_groups_ == {"Ada Secret"}
    )
    expected = model.predict(X[:, :1], groups=["new", "new", *groups[2:]])
    np.testing.assert_allclose(loaded.predict(X[:, :1], groups=groups), expected)
    assert b"s19" in (content := (tmp_path / "m.hbm").read_bytes()) and b"Secret" not in content


def test_groups_are_refused_by_a_model_without_any():
    with pytest.raises(hb.HornbeamError, match="no groups"):
        hb.XBARTRegressor(**QUICK).fit(np.eye(9), range(9)).predict(np.eye(9), groups=range(9))


def test_a_file_that_keeps_no_group_claims_nothing_for_known_groups(tmp_path):
    rng = np.random.default_rng(0)
    x, pair = rng.normal(size=200), np.arange(200) // 2
    model = hb.XBARTRegressor(n_trees=5, random_state=0).fit(
        {"x": x}, x + rng.normal(size=100)[pair], groups=pair
    )
    with pytest.warns(hb.HornbeamWarning):
        model.save(tmp_path / "pairs.hbm")
    assert model.held_out_.known_groups and hb.load(tmp_path / "pairs.hbm").held_out_.known_groups is None

"""Scoring with exposures and groups, and what a summary says when the columns predict nothing."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_validate

import hornbeam as hb

QUICK = {"n_trees": 10, "n_draws": 10, "n_burn": 10, "random_state": 0}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, years, site = rng.normal(size=600), rng.uniform(1, 9, 600), rng.integers(12, size=600)
    f = x / 2 + rng.normal(size=12)[site]
    columns = {"claims": rng.poisson(years * np.exp(f)), "late": 3 * f + rng.logistic(size=600) > 0}
    columns |= {"days": rng.exponential(np.exp(-f)), "ended": np.where(rng.random(600) < 0.8, "yes", "no")}
    return pl.DataFrame({"x": x, "years": years, "site": site, **columns})


@pytest.mark.parametrize("estimator", [hb.XBARTRegressor, hb.BARTRegressor])
def test_score_takes_exposure_and_groups_and_refuses_to_guess(estimator, table):
    X, y, by_row = table[["x"]], table["claims"], {"exposure": table["years"], "groups": table["site"]}
    model = estimator(**QUICK).fit(X, y, **by_row)
    assert model.score(X, y, **by_row) == r2_score(y, model.predict(X, **by_row)) > 0.85
    for call in model.score, lambda X, y: hb.plot.predictions(model, X, y):
        with pytest.raises(hb.HornbeamError, match="fitted with an exposure"):
            call(X, y)


def test_routing_brings_them_to_score_unasked(table):
    X, y = table[["x"]].to_numpy(), table["claims"].to_numpy()
    by_row = {"exposure": table["years"].to_numpy(), "groups": table["site"].to_numpy()}
    with sklearn.config_context(enable_metadata_routing=True):
        model = hb.XBARTRegressor(**QUICK).set_fit_request(exposure=True, groups=True)
        known = cross_validate(model, X, y, cv=2, params=by_row, error_score="raise")["test_score"]
        model.set_fit_request(groups=False)
        new = cross_validate(model, X, y, cv=GroupKFold(2), params=by_row, error_score="raise")["test_score"]
    assert known.min() > 0.8 > new.max()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("estimator", "y", "roles"),
    [
        (hb.XBARTRegressor, "claims", {"exposure": "years"}),
        (hb.XBARTClassifier, "late", {}),
        (hb.SurvivalForest, "days", {"event": "ended=yes"}),
    ],
)
def test_columns_that_fit_took_by_name_are_read_from_new_rows(estimator, y, roles, table, tmp_path):
    table = table.select("x", "site", y, *(name.split("=")[0] for name in roles.values()))
    table.write_csv(path := tmp_path / "t.csv")
    estimator(**QUICK).fit(table, y, groups="site", **roles).save(tmp_path / "m.hbm")
    model, event = hb.load(tmp_path / "m.hbm"), {"event": roles["event"]} if "event" in roles else {}
    by_row = {"exposure": table["years"]} if "exposure" in roles else {}
    expected = model.predict(table[["x"]], groups=table["site"], **by_row)
    for X in table, table.to_pandas(), path:
        assert np.array_equal(model.predict(X), expected)
        assert model.score(X, y, **event) > model.score(table.drop("site"), y, **event) + 0.05


def test_an_exposure_that_was_not_given_by_name_leaves_rates_with_a_notice(table):
    model = hb.XBARTRegressor(**QUICK).fit(table[["x"]], table["claims"], exposure=table["years"])
    with warnings.catch_warnings(action="error"):
        rates = model.predict(table, exposure=1)
    for X in table, table[["x"]]:
        with pytest.warns(hb.HornbeamWarning, match="rates for one unit of 'years'"):
            assert np.array_equal(model.predict(X), rates)
    assert hb.plot.partial_dependence(model, "x").get_ylabel().split()[-3:] == ["unit", "of", "years"]


@pytest.mark.parametrize(
    ("estimator", "y", "roles"),
    [
        (hb.XBARTRegressor, "claims", {}),
        (hb.BARTClassifier, "late", {}),
        (hb.SurvivalForest, "days", {"event": "ended=yes"}),
    ],
)
def test_a_model_of_noise_says_so_first_and_names_no_column(estimator, y, roles, table, tmp_path):
    """Each would pass for a signal in under one table in twenty."""
    table = table.select("x", y, *(["ended"] if roles else []))
    for X, has_signal in (table, True), (table.with_columns(pl.col("x").shuffle(1)), False):
        model = estimator(**QUICK).fit(X, y, **roles)
        hb.write_report(model, tmp_path / "r.html")
        html = (tmp_path / "r.html").read_text()
        assert ("no better than ignoring the columns" in str(model).splitlines()[0]) != has_signal
        assert ("depend most on" in html) == ("How they act" in html) == has_signal


def test_rows_in_another_order_get_a_notice(table):
    frame = table.to_pandas()
    with pytest.warns(Warning) as caught:
        model = hb.XBARTRegressor(**QUICK).fit(frame[["x"]], frame[["days"]][::-1])
    assert any("different orders" in str(each.message) for each in caught)
    with pytest.warns(hb.HornbeamWarning, match="different orders"):
        model.score(frame[["x"]], frame["days"][::-1])


def test_the_intervals_of_cut_are_scored_as_any_classes(table):
    X, bands = table.select("x"), pd.Series(pd.cut(table["x"].to_numpy(), [-9, -0.5, 0.5, 9]))
    model = hb.XBARTClassifier(**QUICK).fit(X, bands)
    assert model.score(X, bands) == np.mean(model.predict(X) == bands.to_numpy()) > 0.9

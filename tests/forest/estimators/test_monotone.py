import datetime as dt

import numpy as np
import polars as pl
import pytest

import hornbeam as hb

QUICK = {"n_trees": 15, "n_draws": 12, "n_burn": 10, "random_state": 0}
DIRECTIONS = {"up": 1, "down": -1}


def table(rng, n_rows):
    up, down, free = rng.uniform(-2, 2, (3, n_rows))
    up[rng.random(n_rows) < 0.1] = np.nan
    return pl.DataFrame({"up": up, "down": down, "free": free, "kind": rng.choice(list("abcde"), n_rows)})


def signal(X):
    """It goes against both constraints in places."""
    up, down, free = np.nan_to_num(X[:, :3].to_numpy().T, nan=3)
    return up + 2 * np.sin(3 * up) * (X["kind"] < "c").to_numpy() + down * free - down


def assert_holds(model, rng, **given):
    rows, grid = table(rng, 30), np.linspace(-2.5, 2.5, 40)
    for name, sign in DIRECTIONS.items():
        moved = pl.concat(rows.with_columns(pl.lit(value).alias(name)) for value in grid)
        draws = model.predict_draws(moved, **{key: np.full(1200, value) for key, value in given.items()})
        if draws.ndim == 3:
            draws = 1 - draws.cumsum(axis=1)[:, :-1]
        draws = sign * draws.reshape(40, -1)
        assert np.diff(draws, axis=0).min() >= -1e-5 * np.abs(draws).max()
        assert (draws[-1] - draws[0]).mean() > 0.1


@pytest.mark.parametrize("sampler", ["XBART", "BART"])
@pytest.mark.parametrize("outcome", ["normal", "count", "log", "two", "ordinal", "groups"])
def test_every_draw_is_monotone(sampler, outcome):
    rng = np.random.default_rng(0)
    X = table(rng, 700)
    y, groups = signal(X) + rng.normal(size=700), np.digitize(X["down"], np.linspace(-2, 2, 25))
    kind, options, y = {
        "count": ("Regressor", {"family": "count"}, rng.poisson(np.exp(y / 4))),
        "log": ("Regressor", {"log_target": True}, np.exp(y / 4)),
        "two": ("Classifier", {}, y > 0),
        "ordinal": ("Classifier", {"ordered": True}, np.digitize(y, [-2, 0, 2])),
    }.get(outcome, ("Regressor", {}, y))
    model = getattr(hb, sampler + kind)(monotone=DIRECTIONS, **options, **QUICK)
    model.fit(X, y, groups=groups if outcome == "groups" else None)
    assert_holds(model, rng, **({"groups": 7} if outcome == "groups" else {}))


def test_a_risk_is_monotone():
    rng = np.random.default_rng(0)
    X = table(rng, 700)
    assert_holds(hb.SurvivalForest(monotone=DIRECTIONS).fit(X, np.exp(-signal(X)), event=True), rng)


def test_a_date_is_monotone_despite_its_seasons():
    days = [dt.date(2020, 1, 1) + dt.timedelta(day) for day in range(900)]
    y = [index / 300 + 2 * (day.month < 4) + day.weekday() / 3 for index, day in enumerate(days)]
    model = hb.XBARTRegressor(monotone={"day": 1}, **QUICK).fit({"day": days}, y)
    assert np.diff(model.predict({"day": days})).min() >= -1e-5


def test_trees_do_not_swell_against_a_constraint():
    x = np.random.default_rng(0).uniform(size=(5000, 1))
    model = hb.XBARTRegressor(monotone=[1], calibrate=False, **QUICK).fit(x, -x[:, 0])
    assert len(model.trees_to_frame(draws=0)) < 100 and np.ptp(model.predict(x)) < 0.05


@pytest.mark.parametrize(
    ("monotone", "cause"),
    [({"kind": 1}, "categories"), ({"upp": 1}, "'up'"), ({"up": 2}, "1 for rising"), ([1], "4 columns")],
)
def test_refusals(monotone, cause):
    X = table(np.random.default_rng(0), 60)
    with pytest.raises(hb.HornbeamError, match=cause):
        hb.XBARTRegressor(monotone=monotone).fit(X, signal(X))


def fit_of(kind, sign, direction, n_rows=600):
    """A fit with a constraint, to an outcome that moves with x by `sign`."""
    rng = np.random.default_rng(1)
    x, site = rng.normal(size=n_rows), np.arange(n_rows) % 60
    x = x[site] if kind == "by group" else x
    f, X = sign * x, {"x": x, "other": rng.normal(size=n_rows)}
    options = {"monotone": {"x": direction}, "n_trees": 10, "n_draws": 10, "n_burn": 10, "random_state": 0}
    latent = 2 * f + rng.logistic(size=n_rows)
    if kind == "two classes":
        return hb.BARTClassifier(**options).fit(X, np.where(latent > 0, "repaid", "default"))
    if kind == "weighted classes":
        return hb.XBARTClassifier(class_weight="balanced", **options).fit(X, latent > 2.5)
    if kind == "ordered":
        order = ["low", "middle", "high"]
        return hb.XBARTClassifier(ordered=order, **options).fit(
            X, np.array(order)[np.digitize(latent, [-1, 1])]
        )
    if kind == "survival":
        return hb.SurvivalForest(**options).fit(
            X, rng.exponential(np.exp(-f)), event=rng.random(n_rows) < 0.8
        )
    if kind == "counts":
        years = np.exp(-x)
        return hb.XBARTRegressor(**options).fit(X, rng.poisson(3 * years * np.exp(f / 2)), exposure=years)
    if kind == "by group":
        return hb.XBARTRegressor(**options).fit(X, latent + rng.normal(size=60)[site], groups=site)
    return hb.BARTRegressor(**options).fit(X, latent)


KINDS = ["numbers", "two classes", "weighted classes", "ordered", "survival", "counts", "by group"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_constraint_against_the_data_is_reported(kind, direction, tmp_path):
    with pytest.warns(hb.HornbeamWarning, match="as 'x' rises. In the data it clearly does"):
        fit_of(kind, -direction, direction).save(tmp_path / "m.hbm")
    model = hb.load(tmp_path / "m.hbm")
    assert model.monotone_ == {"x": direction} and model.monotone_contradicted_ == ("x",)
    assert ("y is repaid" in model.summary().notes[0]) == (kind == "two classes")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sign", [1, 0])
def test_a_constraint_that_the_data_allow_is_not(kind, sign):
    """A column with no effect is reported in under one fit in a thousand."""
    assert fit_of(kind, sign, 1).monotone_contradicted_ == ()

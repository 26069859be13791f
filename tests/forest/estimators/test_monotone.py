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

"""A notice at prediction when a main column is blank or in other units, and silence otherwise."""

import warnings

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb


def loans(n_rows, seed, first_day=0):
    rng, day = np.random.default_rng(seed), first_day + np.arange(n_rows)
    return pd.DataFrame(
        {
            "rate": rng.uniform(5, 30, n_rows),
            "income": rng.lognormal(11, 0.8, n_rows),
            "score": rng.normal(size=n_rows),
            "arrears": rng.exponential(500, n_rows) * (rng.random(n_rows) < 0.3),
            "heat": rng.normal(37, 1, n_rows),
            "grade": rng.choice(["a", "b"], n_rows),
            "day": pd.Timestamp("2020") + pd.to_timedelta(day, "D"),
            "count": day.astype(float),
            "noise": rng.random(n_rows),
        }
    )


@pytest.fixture(scope="module", params=[hb.XBARTRegressor, hb.BARTRegressor])
def model(request):
    X = loans(1500, 0)
    y = X.rate / 7 + np.log(X.income) + X.score + X.arrears / 300 + X.heat + 2 * (X.grade == "a")
    y += X["count"] / 200 + np.random.default_rng(1).normal(0, 0.3, len(X))
    return request.param(n_trees=20, n_draws=10, n_burn=20, calibrate=False, random_state=0).fit(X, y)


def notices(model, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(X)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("n_rows", [60, 1400])
@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("rate", lambda x: x * np.nan, "blank in all"),
        ("rate", lambda x: x.where(x > 25), "is blank in"),
        ("rate", lambda x: x * 0, "is 0 in all"),
        ("rate", lambda x: x.where(x > 25, 0), "is 0 in"),
        ("score", lambda x: x.where(x > 0.6, -999), "around -999"),
        ("grade", lambda x: None, "blank in all"),
        ("rate", lambda x: x / 100, "times as small"),
        ("income", lambda x: x / 12, "times as small"),
        ("score", lambda x: x * 100, "times as large"),
        ("score", lambda x: x / 100, "times as small"),
        ("heat", lambda x: x * 1.8 + 32, "other units"),
        ("rate", lambda x: (x - 17) / 7, "other units"),
    ],
)
def test_a_broken_main_column_is_named(model, n_rows, column, change, words):
    X = loans(n_rows, 2)
    (notice,) = notices(model, X.assign(**{column: change(X[column])}))
    assert notice.startswith(f"Column {column!r}") and words in notice


def test_an_amount_that_is_mostly_zero_is_checked_too(model):
    X = loans(1000, 2)
    (notice,) = notices(model, X.assign(arrears=X.arrears * 100))
    assert notice.startswith("Column 'arrears' seems to be in other units")


def test_ordinary_rows_and_selections_of_them_are_silent(model):
    X = loans(1500, 3)
    tables = [X, X.assign(noise=np.nan), X.assign(noise=X.noise * 100), loans(300, 4, first_day=1500)]
    tables += [X.sample(size, random_state=seed) for size in (1, 5, 10, 30) for seed in range(25)]
    tables += [X[:1].assign(rate=np.nan), X[:1].assign(rate=0.1), X.assign(rate=29.0), X[X.arrears == 0]]
    tables += [X.nlargest(150, name) for name in ("rate", "score", "heat")] + [X.nsmallest(150, "rate")]
    assert [notice for table in tables for notice in notices(model, table)] == []


def test_later_values_of_a_code_for_time_are_silent():
    stamp = np.repeat(np.arange(20240101, 20241231, 10), 4).astype(float)
    model = hb.XBARTRegressor(n_trees=5, calibrate=False, random_state=0).fit({"stamp": stamp}, stamp % 1e4)
    assert not any("units" in notice for notice in notices(model, {"stamp": stamp[::-2] + 1e4}))

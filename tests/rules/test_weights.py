"""`why` with weights: counts are their cases, and relative weights move rates but add no evidence."""

import numpy as np
import polars as pl
import pytest

import hornbeam as hb


def counted_table(scale=1):
    rows = [
        (plan, age, churn, scale * (k if churn else 100 - k))
        for plan in ("basic", "plus", "pro")
        for age in (20, 40, 60)
        for churn in (True, False)
        for k in [60 if plan == "basic" and age < 50 else 10]
    ]
    return pl.DataFrame(rows, schema=["plan", "age", "churn", "n"], orient="row")


@pytest.mark.parametrize("groups", [None, "site"])
def test_counts_give_the_rules_of_their_copies(groups):
    table = pl.concat(counted_table().with_columns(site=site) for site in range(6 if groups else 1))
    copies = table[np.random.default_rng(0).permutation(np.repeat(np.arange(len(table)), table["n"]))]
    options = {"holdout": 0, "groups": groups}
    found = hb.why(table, "churn", sample_weight="n", weights="counts", **options)
    expected = hb.why(copies.drop("n"), "churn", **options)
    assert len(found) == 1 and str(found[0]) == str(expected[0]) and found.n_rows == len(copies)
    assert found[0].interval == pytest.approx(expected[0].interval)


def test_a_billion_counted_cases_are_held_out_one_by_one():
    found = hb.why(counted_table(10**6), "churn", sample_weight="n", weights="counts", random_state=0)
    assert set(found[0].columns) == {"plan", "age"} and found[0].n_rows == 2 * 10**8
    assert found.n_held_out == pytest.approx(3e8, rel=1e-3) and found[0].risk_ratio == pytest.approx(
        6, rel=0.01
    )


def test_relative_weights_decide_the_rules_and_the_rates_on_any_scale():
    """x raises the outcome in one stratum, and lowers it in the other, which counts for little."""
    rng = np.random.default_rng(0)
    x, is_heavy = rng.random((2, 1500)) < 0.5
    y, weight = rng.random(1500) < np.where(x == is_heavy, 0.6, 0.2), np.where(is_heavy, 9.0, 1.0)
    assert not hb.why({"x": x}, y)
    found, scaled = (hb.why({"x": x}, y, sample_weight=each, random_state=0) for each in (weight, weight / 8))
    assert found.to_dict() == scaled.to_dict() and found[0].n_rows == x.sum() and "by weight" in repr(found)
    assert found[0].rate == pytest.approx(np.average(y[x], weights=weight[x]))
    assert found.rate == pytest.approx(np.average(y, weights=weight))
    size = weight[~x].sum() ** 2 / np.sum(weight[~x] ** 2)
    low, high = found.otherwise.rate_interval
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.24 * 0.76 / size), rel=0.1)


def test_uneven_weights_make_no_rules_of_noise():
    """If each run errs 5% of the time, six of twenty do once in 3,000 tries."""
    n_false = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 4))
        n_false += bool(hb.why(X, rng.random(500) < 0.3, sample_weight=np.exp(1.2 * X[:, 0]), random_state=0))
    assert n_false < 6


def test_a_weight_of_zero_leaves_a_row_out():
    table = {"x": np.arange(200), "y": np.arange(200) % 100 > 70}
    found = hb.why(table, "y", sample_weight=np.arange(200) < 100)
    assert found.to_dict() == hb.why({name: each[:100] for name, each in table.items()}, "y").to_dict()
    with pytest.raises(hb.HornbeamError, match="in no row that has a weight"):
        hb.why(table, "y", sample_weight=np.arange(200) < 50)

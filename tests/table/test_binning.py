import datetime as dt
import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.table.binning import Binner, find_edges
from hornbeam.table.codes import Binned
from hornbeam.table.columns import learn_table

SAMPLES = {
    "normal": lambda rng: rng.normal(size=40_000),
    "float32": lambda rng: rng.normal(size=3_000).astype(np.float32),
    "blanks": lambda rng: np.where(rng.random(3_000) < 0.3, np.nan, rng.normal(size=3_000)),
    "whole": lambda rng: rng.integers(-400, 400, 3_000, dtype=np.int16),
    "mostly zero": lambda rng: rng.exponential(size=9_000) * (rng.random(9_000) < 0.1),
    "extremes": lambda rng: np.array([-np.inf, -1.7e308, 0, 5e-324, 1, np.nextafter(1, 2), 1.7e308, np.inf]),
    "constant": lambda rng: np.ones(5),
}
FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "pandas": pd.DataFrame,
    "polars in chunks": lambda X: pl.concat([pl.DataFrame(X[:7]), pl.DataFrame(X[7:])], rechunk=False),
}


def binned(data, **options):
    table = learn_table(data, **options)
    binner = Binner.learn(table)
    return binner, binner.transform(table)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_code_counts_the_edges_below_its_value(sample):
    values = SAMPLES[sample](np.random.default_rng(0))
    binner, result = binned(np.column_stack([values, values]))
    expected = np.where(np.isnan(values), 0, 1 + (values[:, None] > binner.features[0].edges).sum(axis=1))
    np.testing.assert_array_equal(result.codes[1], expected)
    assert result.codes.dtype == np.uint8 and result.codes.flags.c_contiguous
    assert set(expected) - {0} == set(range(1, result.n_bins[1]))
    assert result.n_bins[1] - 1 >= min(150, len(np.unique(values)))


@pytest.mark.parametrize("n_values", [2, 255])
def test_few_values_all_keep_a_bin_with_edges_midway(n_values):
    values = np.repeat(np.arange(n_values), np.arange(n_values) + 1)
    np.testing.assert_array_equal(find_edges(values), np.arange(n_values - 1) + 0.5)


@pytest.mark.parametrize("n_rows", [2, 5, 6, 40, 700, 5000])
def test_no_bin_has_fewer_rows_than_asked(n_rows):
    values = np.random.default_rng(0).lognormal(size=n_rows).round(2)
    counts = np.bincount(np.searchsorted(find_edges(values, 3), values))
    assert counts.min() >= min(3, n_rows) and len(counts) >= min(n_rows // 5, 100)


@pytest.mark.parametrize("repeats", [1, 3])
def test_edges_lie_at_cosine_quantiles(repeats):
    edges = find_edges(np.repeat(np.linspace(0, 1, 100_001), repeats))
    np.testing.assert_allclose(edges, (1 - np.cos(np.pi * np.arange(1, 255) / 255)) / 2, atol=2e-5)


@pytest.mark.parametrize("seed", range(20))
def test_edges_among_ties_are_the_steps_nearest_the_quantiles(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 9, rng.integers(256, 900))
    counts[[0, -1, 7, 8, 100]] += rng.choice([0, 40, 900], 5)
    ends = np.cumsum(np.minimum(counts, 4 * counts.sum() // 255 + 1))
    ranks = (1 - np.cos(np.pi * np.arange(1, 255) / 255)) / 2 * ends[-1]
    distances = abs(ends[:-1] - ranks[:, None])
    edges = find_edges(np.repeat(np.arange(len(counts)), counts))
    is_nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-9
    chosen = is_nearest[:, (edges - 0.5).astype(int)]
    assert chosen.any(axis=0).all() and chosen.any(axis=1).all()


@pytest.mark.parametrize("n_values", [2, 4, 5, 16, 17, 64, 65, 255])
def test_each_of_a_few_values_gets_its_own_code(n_values):
    assert binned({"x": [*range(n_values), None]})[1].codes.tolist() == [[*range(1, n_values + 1), 0]]


@pytest.mark.parametrize("form", FORMS)
def test_codes_depend_on_neither_the_container_nor_the_threads(form):
    X = np.random.default_rng(0).normal(size=(40_001, 6)).round(3)
    X[:, 2] = X[:, 2].round()
    table = learn_table(FORMS[form](X), categorical_features=[2])
    codes = Binner.learn(table, n_jobs=2).transform(table, n_jobs=2).codes
    np.testing.assert_array_equal(codes, binned(dict(enumerate(X.T)), categorical_features=[2])[1].codes)


def test_categories_past_255_levels_go_last_in_sixteen_bits():
    rows = np.arange(6_000)
    data = {"wide": rows % 3_000, "narrow": rows % 255, "just wide": rows % 256}
    binner, result = binned(data, categorical_features=list(data))
    assert [feature.name for feature in binner.features] == ["narrow", "wide", "just wide"]
    assert result.n_bins.tolist() == [256, 3_001, 257]
    np.testing.assert_array_equal(result.codes, [data["narrow"] + 1])
    np.testing.assert_array_equal(result.wide_codes, [data["wide"] + 1, data["just wide"] + 1])


def test_a_datetime_also_gives_its_calendar_parts():
    moments = [dt.datetime(1968, 1, 1) + dt.timedelta(hours=37 * step) for step in range(900)]
    binner, result = binned({"t": [*moments, None]})
    parts = {
        feature.part: codes.tolist() for feature, codes in zip(binner.features, result.codes, strict=True)
    }
    assert parts["month"] == [*(moment.month for moment in moments), 0]
    assert parts["day of month"] == [*(moment.day for moment in moments), 0]
    assert parts["weekday"] == [*(moment.isoweekday() for moment in moments), 0]
    assert parts["hour"] == [*(moment.hour + 1 for moment in moments), 0]
    assert [
        moment <= binner.features[0].column.to_python(binner.features[0].edges[98]) for moment in moments
    ] == [c <= 99 for c in parts[None][:-1]]


def test_a_stored_binner_gives_the_same_codes():
    data = {
        "x": [-np.inf, 0.1, 0.3, np.inf],
        "c": ["a", "b", None, "a"],
        "d": [dt.date(2024, m, m) for m in range(1, 5)],
    }
    binner, result = binned(data)
    restored = Binner.from_json(json.loads(json.dumps(binner.to_json(), allow_nan=False)))
    np.testing.assert_array_equal(restored.transform(data).codes, result.codes)


@pytest.mark.parametrize(
    "change",
    [
        {"edges": [2, 1]},
        {"edges": list(range(255))},
        {"edges": [[1]]},
        {"edges": None},
        {"column": 1},
        {"part": "hour"},
    ],
)
def test_a_damaged_binner_is_refused(change):
    stored = binned([[1.0], [2.0]])[0].to_json()
    stored["features"][0] |= change
    with pytest.raises(InputError, match="damaged"):
        Binner.from_json(stored)


@pytest.mark.parametrize("form", FORMS)
def test_the_table_is_never_copied(form):
    X = FORMS[form](np.random.default_rng(0).random((100_000, 30), dtype=np.float32))
    binned(X[:10])
    tracemalloc.start()
    result = binned(X)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * result.codes.nbytes


def test_rows_taken_in_place_are_those_of_a_copy():
    rng = np.random.default_rng(0)
    codes, wide = (
        rng.integers(9, size=(5, 50), dtype=np.uint8),
        rng.integers(999, size=(2, 50), dtype=np.uint16),
    )
    for rows in rng.permutation(50), rng.permutation(50)[:17]:
        whole = Binned(codes.copy(), wide.copy(), np.empty(7), np.empty(7))
        taken = whole.take_in_place(rows)
        assert np.array_equal(taken.codes, codes[:, rows]) and np.array_equal(taken.wide_codes, wide[:, rows])
        assert np.shares_memory(taken.codes, whole.codes) and taken.codes.flags.c_contiguous


def test_a_moment_as_a_level_is_the_same_among_midnights():
    moments = pl.DataFrame({"shift": [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 12)] * 20})
    model = hb.XBARTRegressor(n_trees=3, categorical_features=["shift"], random_state=0)
    model.fit(moments, [0.0, 5.0] * 20)
    assert model.predict(moments[:1])[0] == pytest.approx(model.predict(moments)[0])

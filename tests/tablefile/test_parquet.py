"""Parquet and Arrow as their writers mean them, by every route into Hornbeam."""

import datetime as dt
import math
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import hornbeam as hb
from hornbeam.errors import HornbeamWarning, InputError
from hornbeam.table.cells import Labels
from hornbeam.table.columns import learn_table
from hornbeam.tablefile import parquet, reading
from hornbeam.tablefile.given import open_table
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import read_batches
from tests.cli.conftest import cli

__all__ = ["cli"]  # a fixture

DAY, IDS = 86_400, [uuid.UUID(int=1), uuid.UUID(int=2)]
INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
DECIMALS = [pa.decimal32(9, 2), pa.decimal64(9, 2), pa.decimal128(38, 2), pa.decimal256(76, 38)]
UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
ZONES = [None, "UTC", "+05:30", "-08:00", "Asia/Kolkata", "Nowhere/Known"]


def cases(cells, types, kind, expected):
    return [(pa.array([cells[0], None, cells[1]], each), kind, expected) for each in types]


READABLE = [
    *cases([1, 2], INTEGERS, "number", [1, 2]),
    *cases(np.float16([1.5, 2]), [pa.float16()], "number", [1.5, 2]),
    *cases([1.5, 2], [pa.float32(), pa.float64()], "number", [1.5, 2]),
    *cases([Decimal("1.1"), Decimal(2)], DECIMALS, "number", [1.1, 2]),
    *cases([True, False], [pa.bool_()], "category", [True, False]),
    *cases([1, 0], [pa.bool8()], "category", [True, False]),
    *cases([dt.date(1970, 1, 2), dt.date.max], [pa.date32(), pa.date64()], "date", [DAY, 2_932_896 * DAY]),
    *cases([dt.time(1), dt.time(2)], [pa.time32("s"), pa.time32("ms")], "time", [3600, 7200]),
    *cases([dt.time(1), dt.time(2)], [pa.time64("us"), pa.time64("ns")], "time", [3600, 7200]),
    *(
        case
        for unit, n in UNITS.items()
        for case in [
            *cases([n, 60 * n], [pa.timestamp(unit, zone) for zone in ZONES], "datetime", [1, 60]),
            *cases([n, -60 * n], [pa.duration(unit)], "duration", [1, -60]),
        ]
    ),
    *cases("ab", [pa.string(), pa.large_string(), pa.string_view()], "category", ["a", "b"]),
    *cases([b"a", b"b"], [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)], "category", "ab"),
    *cases("ab", [pa.dictionary(pa.int8(), pa.string(), order) for order in (False, True)], "category", "ab"),
    *cases([5, 3], [pa.dictionary(pa.int8(), pa.int64())], "number", [5, 3]),
    *cases([each.bytes for each in IDS], [pa.uuid()], "category", list(map(str, IDS))),
    *cases(["{}", "[]"], [pa.json_()], "category", ["{}", "[]"]),
    (pc.run_end_encode(pa.array([1, None, 2])), "number", [1, 2]),
    (pa.array([Decimal(100), None, Decimal(200)], pa.decimal128(5, -2)), "number", [100, 200]),
    (pa.nulls(3), "number", [None, None]),
]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda kind: pa.list_(kind, 1)]
UNREADABLE = [
    *(pa.array([[1], [2], [3]], each(pa.int8())) for each in LISTS),
    *(pa.array([[Decimal(1)]] * 3, each(pa.decimal256(50, 2))) for each in LISTS),
    pa.array([{"at": 1}] * 3, pa.struct({"at": pa.timestamp("s", "+05:30")})),
    pa.array([[("a", Decimal(1))]] * 3, pa.map_(pa.string(), pa.decimal256(50, 2))),
    pa.array([(1, 0, 0)] * 3, pa.month_day_nano_interval()),
    pa.UnionArray.from_sparse(pa.array([0, 0, 0], pa.int8()), [pa.array([1, 2, 3])]),
    pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2))),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.parquet"


def routes(array, path):
    """A column beside another, in each container that can hold it."""
    table = pa.table({"x": array, "other": [1, 2, 3]})
    yield from (table, table.to_batches()[0], {"x": array, "other": [1, 2, 3]})
    yield pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(array), "other": [1, 2, 3]})
    try:
        pq.write_table(table, path)
    except (pa.ArrowException, OSError):
        return
    yield path


def seen(table, name="x"):
    cells = open_table(table).cells(name)
    if isinstance(cells, Labels):
        return "category", [None if code < 0 else cells.labels[code] for code in cells.codes]
    return cells.kind, [None if math.isnan(value) else value for value in cells.values.tolist()]


@pytest.mark.parametrize(
    ("array", "kind", "expected"), READABLE, ids=[str(case[0].type) for case in READABLE]
)
def test_every_flat_arrow_type_is_read(array, kind, expected, path):
    for table in routes(array, path):
        assert seen(table) == (kind, [expected[0], None, expected[1]]), type(table)
    if path.exists():
        (batch,) = read_batches(path, schema=learn_table({"other": [1]}).schema, carry=["x"])
        assert seen(batch.carried) == seen(path)
        pq.write_table(pq.read_table(path)[:0], path)
        assert hb.read_table(path).shape == (0, 2)


@pytest.mark.parametrize("array", UNREADABLE, ids=lambda array: str(array.type))
def test_any_other_type_is_refused_by_its_column_and_only_if_it_is_used(array, path):
    for table in routes(array, path):
        with pytest.raises(InputError, match="Column 'x'"):
            seen(table)
        assert seen(table, "other") == ("number", [1, 2, 3])


@pytest.mark.parametrize("name", ["Int128", "UInt128", "Float16"])
def test_the_numbers_that_only_polars_has(name):
    if not hasattr(pl, name):
        pytest.skip("This polars lacks the type.")
    assert seen(pl.DataFrame({"x": pl.Series([1, 2], dtype=getattr(pl, name))})) == ("number", [1, 2])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "frequency", ["Y", "Y-MAR", "Q", "Q-NOV", "M", "2M", "W", "W-WED", "B", "D", "h", "min", "s", "ms", "us"]
)
def test_a_period_is_its_first_moment(frequency, path):
    periods = pd.PeriodIndex(["1931-07-03 05:06:07", None, "2020-02-05", "2024-12-31"], freq=frequency)
    (frame := pd.DataFrame({"x": periods})).to_parquet(path)
    expected = seen({"x": periods.to_timestamp().to_numpy()})
    for table in path, frame, pa.table(frame), frame.astype(object), frame.astype("category"):
        assert seen(table) == expected
    if hasattr(pl, "Extension"):
        assert seen(pl.read_parquet(path)) == expected


def test_periods_and_intervals_need_no_pandas(path):
    pd.DataFrame(
        {"m": pd.period_range("2020-02", periods=1, freq="M"), "i": pd.interval_range(0, 1)}
    ).to_parquet(path)
    script = (
        "import sys, hornbeam; sys.modules['pandas'] = None; print(*hornbeam.read_table(sys.argv[1]).row(0))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "2020-02-01 (0, 1]\n"


@pytest.mark.parametrize("store_schema", [False, True])
def test_sparks_timestamps_reach_from_the_year_1_to_9999(path, store_schema):
    moments = [dt.datetime(9999, 12, 31, 23, 59, 59), dt.datetime(1, 1, 1)]
    pq.write_table(
        pa.table({"x": moments}), path, use_deprecated_int96_timestamps=True, store_schema=store_schema
    )
    assert hb.read_table(path)["x"].to_list() == moments


@pytest.mark.parametrize(
    ("index", "added"),
    [
        (pd.Index([0, 5, 6]), {}),
        (pd.Index([0, 5, 6], name="__null_dask_index__"), {}),
        (pd.Index([0, 5, 6], name="x"), {}),
        (pd.Index([0, 5, 6], name="k"), {"k": [0, 5, 6]}),
        (pd.RangeIndex(2020, 2026, 2, name="year"), {"year": [2020, 2022, 2024]}),
        (pd.MultiIndex.from_arrays([list("aab"), [0, 1, 0]], names=["k", None]), {"k": list("aab")}),
    ],
)
def test_an_index_is_a_column_only_if_it_has_a_name(index, added, path, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 1)
    (frame := pd.DataFrame({"x": [7, 8, 9]}, index=index)).to_parquet(path)
    assert hb.read_table(path).to_dict(as_series=False) == {"x": [7, 8, 9], **added}
    assert open_table(pa.table(frame)).names == ("x", *added)


def test_a_stored_index_that_polars_kept_is_no_predictor(path):
    pd.DataFrame({"x": [7, 8, 9]}, index=[0, 5, 6]).to_parquet(path)
    with pytest.warns(HornbeamWarning, match="an index that pandas stored"):
        assert [column.name for column in learn_table(pl.read_parquet(path)).schema.columns] == ["x"]


def grades(levels):
    x = np.random.default_rng(0).random(120)
    return pd.DataFrame({"x": x, "y": pd.Categorical.from_codes((3 * x).astype(int), levels, ordered=True)})


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
@pytest.mark.parametrize("levels", [["cold", "warm", "hot", "unused"], [2, 9, 10], [-1.0, 2.0, 10.0]])
def test_ordered_categories_keep_their_order_by_every_route(levels, path, cli, monkeypatch):
    monkeypatch.setattr(reading, "BYTES_IN_MEMORY", 100)
    (frame := grades(levels)).to_parquet(path, row_group_size=2)
    frame.assign(k=np.arange(120) // 40).to_parquet("folder", partition_cols=["k"])
    tables = [frame, path, "folder", pa.table(frame)]
    if isinstance(levels[0], str):  # A frame of polars has no categories of numbers.
        hb.read_table(path).write_parquet("polars.parquet", row_group_size=2)
        tables += ["polars.parquet", hb.read_table(path)]
    backed = pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype)
    for X, y in [*((table, "y") for table in tables), (backed, "y"), (backed[["x"]], backed["y"])]:
        model = hb.XBARTClassifier(n_trees=3, n_draws=4, random_state=0, n_jobs=1).fit(X, y)
        assert model.class_order_.tolist() == levels[:3], type(X)
    assert cli(f"fit {path} -t y --trees 3 --draws 4 -j1 -o model.hbm").status == 0
    assert hb.load("model.hbm").class_order_.tolist() == levels[:3]


@pytest.mark.filterwarnings("error::hornbeam.errors.HornbeamWarning")
def test_categorical_numbers_are_the_same_levels_from_a_frame_and_from_its_file(path):
    (frame := pd.DataFrame({"x": pd.Categorical([30, 4, 100] * 3)})).to_parquet(path)
    assert learn_table(open_table(path)).schema.columns[0].levels == (4, 30, 100)
    assert open_table(path, ReadOptions(types={"X": "number"})).cells("x").kind == "number"
    for fitted, kind in (frame, "category"), (open_table(path), "category"), (frame.astype(int), "number"):
        schema = (table := learn_table(fitted)).schema
        assert schema.columns[0].kind == kind
        (batch,) = read_batches(path, schema=schema)
        for new in frame, frame.astype(int), open_table(path), batch.frame:
            assert schema.read(new).values("x").tolist() == table.values("x").tolist()


def test_files_that_disagree_on_an_order_have_none(tmp_path):
    for number, levels in enumerate(["abc", "cba"]):
        pd.DataFrame({"x": pd.Categorical(["a"], list(levels), ordered=True)}).to_parquet(
            tmp_path / f"{number}.pq"
        )
    assert hb.read_table(tmp_path)["x"].dtype == pl.Categorical


@pytest.mark.parametrize("writer", ["polars", "pandas"])
@pytest.mark.parametrize(
    "keys",
    [
        [9, 10, 2**40],
        ["007", "7", "02134"],
        ["a/b c", "50%", None],
        [dt.date(2024, 1, 31), dt.date(2024, 2, 1), None],
        [0.5, 1.25, 2.5],
        [True, False, True],
    ],
    ids=str,
)
def test_a_partitioned_folder_gives_back_its_keys(writer, keys, tmp_path):
    frame = pl.DataFrame({"_key": keys, "row": range(3)})
    if writer == "polars":
        frame.write_parquet(tmp_path, partition_by="_key")
    else:
        frame.to_pandas(date_as_object=True).to_parquet(tmp_path, partition_cols=["_key"])
    assert hb.read_table(tmp_path).sort("row")["_key"].to_list() == keys


def test_parts_come_in_natural_order_whatever_their_extension_and_width(tmp_path):
    names = ["part.1.parquet", "part.2", "part.10.parquet.gzip", "part.11.pq"]
    arrays = [pa.nulls(1), pa.array([1], pa.int8()), pa.array([2.5]), pa.array([], pa.int64())]
    for name, array in zip(names, arrays, strict=True):
        pq.write_table(pa.table({"x": array}), tmp_path / name)
    pq.write_table(pa.table({"x": [9]}), tmp_path / "_metadata")
    (tmp_path / "README").write_text("no table")
    assert hb.read_table(tmp_path)["x"].to_list() == [None, 1, 2.5]


@pytest.mark.parametrize("given", ["", "table", "table/data", "table/data/year=2024"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_that_keeps_superseded_rows_is_refused_by_name(tmp_path, given, log, kind):
    pq.write_to_dataset(pa.table({"x": [1], "year": [2024]}), tmp_path / "table/data", ["year"])
    assert hb.read_table(tmp_path / given)["x"].to_list() == [1]
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).write_text("{}")
    with pytest.raises(InputError, match=kind):
        hb.read_table(tmp_path / given)


def test_a_repeated_name_is_refused(path):
    pq.write_table(pa.table([[1], [2], [3]], names=["a", "x", "x"]), path)
    with pytest.raises(InputError, match="more than one column is named 'x'"):
        hb.read_table(path)


@pytest.mark.parametrize("notes", ["{", "[1]", '{"columns": [1]}', '{"index_columns": [{"name": "k"}]}'])
def test_damaged_notes_of_pandas_are_ignored(notes, path):
    pq.write_table(pa.table({"x": [1]}).replace_schema_metadata({"pandas": notes}), path)
    assert hb.read_table(path).to_dict(as_series=False) == {"x": [1]}

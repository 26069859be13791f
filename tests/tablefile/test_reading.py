"""Reading in batches: by a model's columns, and as text."""

import datetime as dt
import io
import json
import os
import random
import warnings

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import hornbeam as hb
from hornbeam.errors import HornbeamError, HornbeamWarning, InputError
from hornbeam.table.binning import Binner
from hornbeam.table.columns import learn_table
from hornbeam.tablefile import parquet as parquet_files
from hornbeam.tablefile import streams, writing
from hornbeam.tablefile.given import open_table
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import load_table, read_batches, read_text_batches
from tests.tablefile.test_layout import QUIET, REPORTED, parquet

pytestmark = pytest.mark.filterwarnings("error::hornbeam.errors.HornbeamWarning")

HEADER = "id;price;sold;code;open;rate\n"
ROWS = [
    "007;1.250;01/02/2024;007;true;5%\n",
    "008;2,5;31/01/2024;A;false;-\n",
    "=1+1;-999;02/03/2024;B;true;7,5%\n",
    "010;1,250;;12;;1%\n",
]


@pytest.fixture
def fitted(saved):
    table = open_table(saved(HEADER + "".join(ROWS), "fit.csv"), ReadOptions(blanks=["-999"]), exclude=["id"])
    binner = Binner.from_json(json.loads(json.dumps(Binner.learn(learn_table(table)).to_json())))
    return binner, binner.transform(table).codes, {"schema": binner.schema}


@pytest.mark.parametrize("row", range(len(ROWS)))
def test_a_row_is_read_alone_as_among_many(saved, fitted, row):
    binner, codes, memory = fitted
    (batch,) = read_batches(saved(HEADER + ROWS[row]), carry=["id", "code"], **memory)
    np.testing.assert_array_equal(binner.transform(batch.frame).codes[:, 0], codes[:, row])
    assert batch.carried.row(0) == tuple(ROWS[row].split(";")[:4:3])


def test_a_file_from_another_country_and_spreadsheet_is_read_by_its_own_signs(saved, fitted):
    content = "Report\nRate,OPEN,Code,Sold,Price,other\n7.5%,TRUE,7,1/31/2024,1.250,x\n1%,no,a,2/1/2024,3,y\n"
    with pytest.warns(HornbeamWarning, match="starts at line 2"):
        (batch,) = read_batches(saved(content), **fitted[2])
    assert batch.frame.rows() == [
        (1.25, dt.date(2024, 1, 31), "007", "True", 0.075),
        (3, dt.date(2024, 2, 1), "A", "False", 0.01),
    ]


def test_an_unseen_level_is_a_blank_with_one_notice(saved, fitted):
    content = HEADER + "1;1;;Z;;\n1;1;;Y;;\n"
    with pytest.warns(HornbeamWarning, match="'code' has values .* 'Z'") as caught:
        batches = list(read_batches(saved(content), batch_rows=1, **fitted[2]))
    assert [batch.frame["code"].item() for batch in batches] == [None, None]
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + ROWS[0] + "1;12o;;;;\n", "line 3: column 'price' has '12o'"),
        (HEADER + "1;1.250;;;;\n1;1.5;;;;\n", "line 3: .*not a number with the decimal mark ','"),
        (HEADER + "1;1;;;;5 kg\n", "the model was fitted on values in %"),
        (HEADER.replace("price", "prize") + ROWS[0], "no column 'price'.*Did you mean 'prize'"),
    ],
)
def test_rows_that_do_not_fit_the_model_are_refused(saved, fitted, content, message):
    with pytest.raises(InputError, match=message):
        list(read_batches(saved(content), batch_rows=1, **fitted[2]))


def test_a_column_of_whole_numbers_remembers_its_files_decimal_mark(saved):
    schema = learn_table(open_table(saved("n;x\n900;0,5\n")).without(["x"])).schema
    (batch,) = read_batches(saved("n;other\n1.250;x\n"), schema=schema)
    assert batch.frame.item() == 1250


def test_a_header_alone_gives_one_empty_batch(saved, fitted):
    (batch,) = read_batches(saved(HEADER), carry=["id"], **fitted[2])
    assert (batch.frame.shape, batch.carried.shape) == ((0, 5), (0, 1))


def test_a_model_fitted_on_an_array_takes_columns_in_order(saved):
    with pytest.warns(HornbeamWarning, match="in order"):
        (batch,) = read_batches(saved("b,a\n1,2\n"), schema=learn_table([[0.5, 0.5]]).schema)
    assert batch.frame.to_dicts() == [{"x0": 1, "x1": 2}]


def test_the_first_batch_comes_before_the_end_of_the_file_is_read(saved, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1_000)
    batches = read_batches(saved("x,y\n" + "1,2\n" * 1_000 + '"'), schema=learn_table({"x": [1]}).schema)
    assert 0 < next(batches).frame.height < 1_000
    with pytest.raises(InputError, match="line 1002"):
        list(batches)


@pytest.mark.parametrize("group_rows", [1, 7, 30, 100])
@pytest.mark.parametrize("writer", ["polars", "pyarrow"])
def test_parquet_comes_in_order_a_batch_at_a_time(tmp_path, monkeypatch, writer, group_rows):
    monkeypatch.setattr(parquet_files, "_BATCH_BYTES", 640)
    path = tmp_path / "[a]*.parquet"
    frame = pl.DataFrame({"x": range(100), "unused": [[True]] * 100})
    frame.write_parquet(path, row_group_size=group_rows, use_pyarrow=writer == "pyarrow")
    batches = [batch.frame for batch in read_batches(path, schema=learn_table({"X": [1]}).schema)]
    assert max(map(len, batches)) <= 20
    assert pl.concat(batches)["X"].to_list() == list(range(100))


@pytest.mark.parametrize("name", ["wide.csv", "wide.csv.gz", "wide.parquet"])
def test_batches_are_bounded_in_bytes_however_wide_the_cells(tmp_path, monkeypatch, name):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(parquet_files, "_BATCH_BYTES", 100_000)
    monkeypatch.setattr(writing, "_PARQUET_GROUP_BYTES", 100_000)
    frame = pl.DataFrame({"x": range(2_000), "note": [f"{row:a>1000}" for row in range(2_000)]})
    writing.write_batches(frame.iter_slices(50), tmp_path / name)
    by_schema = read_batches(tmp_path / name, schema=learn_table({"x": [1]}).schema, carry=["note"])
    for batches in ([batch.carried for batch in by_schema], list(read_text_batches(tmp_path / name))):
        assert max(map(len, batches)) <= 500
        assert pl.concat(batches)["note"].equals(frame["note"])


@pytest.mark.parametrize("block_bytes", [100, 10_000])
def test_a_row_of_empty_cells_keeps_its_place_unless_it_trails(saved, monkeypatch, block_bytes):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    path = saved("x,y\n" + "1,a\n" * 150 + ",\n\n2,b\n" + ",\n" * 300)
    with pytest.warns(HornbeamWarning, match="Kept 1 row in which every cell is empty"):
        batches = list(read_batches(path, schema=learn_table({"x": [1]}).schema))
        texts = pl.concat(read_text_batches(path))
    assert pl.concat(batch.frame for batch in batches)["x"].to_list() == [1] * 150 + [None, 2]
    assert texts["y"].to_list() == ["a"] * 150 + [None, "b"]


def test_a_workbooks_dates_have_no_time_added(saved):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["day", dt.date(2024, 3, 1), dt.date(2024, 3, 2)])
        sheet.write_column(0, 1, ["moment", dt.datetime(2024, 3, 1), dt.datetime(2024, 3, 1, 8)])
    (frame,) = read_text_batches(saved(content.getvalue()))
    assert frame.row(0) == ("2024-03-01", "2024-03-01 00:00:00")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,5\nNone,3\nNA,03\n, TRUE \n", {"1": ["None", "NA", None], "5": ["3", "03", "TRUE"]}),
        (parquet({"a": [3.0, None], "b": ["None", ""]}), {"a": ["3", None], "b": ["None", None]}),
    ],
    ids=["csv", "parquet"],
)
def test_text_stays_as_typed(saved, content, expected):
    assert pl.concat(read_text_batches(saved(content), batch_rows=2)).to_dict(as_series=False) == expected


def test_read_table_warns_of_its_notices(saved):
    path = saved("sale date\n45322\n")
    with pytest.warns(HornbeamWarning, match="types={'sale date': 'date'} reads"):
        assert hb.read_table(path).item() == 45322
    assert "--type 'sale date=date' reads" in load_table(path).notices[0]


PIECES = [
    *b'",;\t\n\r #%$(-.:/09e\0\xff',
    *(t.encode() for t in ["NA", "inf", "Total", "\u0663", "\ufeff", "9" * 30, "sep=", "1e999"]),
]


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at, piece = rng.randrange(len(content) + 1), rng.choice([*PIECES, rng.randrange(256), b""])
        content[at : at + rng.choice([0, 1, 1, 9])] = bytes([piece]) if isinstance(piece, int) else piece
    return bytes(content)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HORNBEAM_FUZZ_SEEDS", 2))))
def test_a_mutated_file_is_read_or_refused(saved, fitted, seed):
    rng = random.Random(seed)
    timed = "t,at,n\n08:30,2024-01-31T10:00:00+01:00,($1.50)\n9:15 pm,31 Jan 2024,$2e3\n"
    samples = [
        *QUIET.values(),
        *(content for content, _ in REPORTED.values()),
        *[HEADER + "".join(ROWS), timed] * 15,
    ]
    readers = [
        lambda path: learn_table(load_table(path).frame).n_rows,
        lambda path: sum(frame.height for frame in read_text_batches(path)),
        lambda path: sum(fitted[0].transform(b.frame).n_rows for b in read_batches(path, **fitted[2])),
    ]
    outcomes = set()
    for _ in range(30):
        sample = rng.choice(samples)
        path = saved(mutated(sample.encode() if isinstance(sample, str) else sample, rng))
        for read in readers:
            try:
                with warnings.catch_warnings(action="ignore", category=HornbeamWarning):
                    outcomes.add(read(path) > 0)
            except HornbeamError:
                outcomes.add("refused")
    assert outcomes >= {True, "refused"}

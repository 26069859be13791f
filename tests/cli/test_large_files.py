"""A table that waits on disk gives what it would from memory."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hornbeam as hb
from hornbeam.tablefile import collect, parquet, reading, streams
from tests.cli.conftest import homes

SHORT = "--trees 5 --draws 5 --burn 3"


def spill(monkeypatch):
    """Returns the temporary files that get made."""
    made, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: made.append(make()) or made[-1])
    monkeypatch.setattr(reading, "BYTES_IN_MEMORY", 2_000)
    monkeypatch.setattr(collect, "_BYTES_WAITING", 10_000)
    monkeypatch.setattr(collect, "MAX_CELLS", 100)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 3_000)
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 10_000)
    return made


def write_untidy(path):
    """Only the last rows show what some columns are, and one column gives another its order of days."""
    rng, frame = np.random.default_rng(0), homes()
    is_last = pl.int_range(pl.len()) >= 598
    days = rng.integers(1, 13, 600)
    frame = frame.with_columns(
        pl.when(pl.int_range(pl.len()) % 50 > 0).then("price"),
        rooms=pl.when(is_last).then(pl.lit("2.5")).otherwise(pl.Series(days).cast(pl.String)),
        fee=pl.when(is_last).then(pl.lit("1,250.50")).otherwise(pl.col("area").cast(pl.String)),
        listed=pl.Series([f"{day:02d}/03/2024" for day in days]),
        built=pl.Series([f"{day + 15}/03/1990" for day in days]),
        share=pl.Series([f"{day}%" for day in days]),
        late=pl.when(is_last).then(1),
        **{"*": pl.col("place").cast(pl.Categorical), "painted": pl.Series(days % 2 == 0)},
    )
    frame.write_csv(path) if path.endswith(".csv") else frame.write_parquet(path)


@pytest.mark.parametrize("name", ["untidy.csv", "untidy.parquet"])
def test_the_table_is_the_same(cli, monkeypatch, name):
    write_untidy(name)
    expected = reading.load_table(name)
    made = spill(monkeypatch)
    found = reading.load_table(name, may_spill=True)
    assert_frame_equal(found.frame, expected.frame, check_exact=True)
    assert found[1:] == expected[1:] and len(made) == 1
    del found
    assert made[0].closed


@pytest.mark.parametrize(
    "line",
    [
        f"fit untidy.csv -t price {SHORT} -o model.hbm",
        f"fit untidy.parquet -t sold --group rooms {SHORT} -o model.hbm",
        "effect untidy.csv --treatment sold --outcome price -o model.hbm",
        "why untidy.csv --outcome sold=yes",
    ],
)
def test_the_answer_and_the_model_are_the_same(cli, monkeypatch, line):
    def outcome():
        return cli(line), "-o" in line.split() and Path("model.hbm").read_bytes()

    write_untidy(line.split()[1])
    expected = outcome()
    made = spill(monkeypatch)
    assert outcome() == expected and expected[0].status == 0 and made


def test_the_command_fits_what_the_library_does(cli, monkeypatch):
    frame = hb.read_table("homes.csv").drop("code")
    model = hb.XBARTRegressor(n_trees=5, n_draws=5, n_burn=3, random_state=1)
    model.fit(frame.drop("price"), frame["price"])
    spill(monkeypatch)
    assert cli(f"fit homes.csv -t price --exclude code {SHORT} --seed 1 -o model.hbm").status == 0
    assert np.array_equal(hb.load("model.hbm").predict(frame), model.predict(frame))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named(cli, monkeypatch):
    spill(monkeypatch)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    outcome = cli("fit homes.csv -t price -o model.hbm")
    assert outcome.status and "No space left" in outcome.err and "TMPDIR" in outcome.err
    assert not Path("model.hbm").exists()

"""A table reads alike however the user has it."""

import re
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import HornbeamWarning, InputError
from hornbeam.tablefile import reading
from hornbeam.tablefile.given import open_table

COLUMNS = {"Unit price": [1.5, 2.5, 4.0], "town": ["Bern", "Oslo", None], "n": [1, 2, 3]}


@pytest.mark.parametrize("form", ["mapping", "pandas", "polars", "csv", "parquet"])
def test_columns_and_rows_are_chosen_alike(tmp_path, form):
    frame = pl.DataFrame(COLUMNS)
    frame.write_csv(tmp_path / "csv")
    frame.write_parquet(tmp_path / "parquet")
    given = {"mapping": COLUMNS, "pandas": pd.DataFrame(COLUMNS), "polars": frame}.get(form, tmp_path / form)
    source = open_table(given).without(["N"]).filter(np.array([False, True, True]))
    assert (source.names, source.n_rows) == (("Unit price", "town"), 2)
    assert list(source.column("unit_price")) == [2.5, 4.0]
    codes, labels, _ = source.cells("town")
    assert labels[codes[0]] == "Oslo" and codes[1] == -1


def test_a_files_notices_are_warnings_and_its_advice_suits_python(saved):
    with pytest.warns(HornbeamWarning, match=r"starts at line 2.*read_table\(header_row=\.\.\.\)"):
        assert open_table(saved("Report\na,b\n1,2\n")).n_rows == 1


def test_an_excluded_column_cannot_cause_a_refusal(saved):
    path = saved("day,x,y\n" + "01/02/2024,1,1\n01/02/2024,2,0\n" * 30)
    with pytest.raises(InputError, match="may come first"):
        hb.why(path, "y")
    assert hb.why(path, "y", exclude="Day")[0].text == "x is 1"


def test_why_on_a_file_that_waits_on_disk_is_why_on_its_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BYTES_IN_MEMORY", 2_000)
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"months": rng.integers(60, size=3000), "plan": rng.choice(["a", "b"], 3000)})
    frame = frame.with_columns(churn=rng.random(3000) < np.where(frame["months"] < 12, 0.6, 0.1))
    frame.write_parquet(path := tmp_path / "large.parquet")
    found = hb.why(str(path), "churn", random_state=0)
    assert found[0].columns == ("months",)
    assert found.to_dict() == hb.why(frame, "churn", random_state=0).to_dict()


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
def test_why_reads_text_alike_in_a_frame_a_csv_file_and_a_parquet_file(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BYTES_IN_MEMORY", 200)
    failed = ["NA" if n % 10 == 0 else str(int(n > 60)) for n in range(100)]
    frame = pl.DataFrame({"price": [f"{n},5 €" for n in range(100)], "failed": failed})
    frame.write_csv(tmp_path / "t.csv", separator=";")
    frame.write_parquet(tmp_path / "t.parquet")
    for given in frame, tmp_path / "t.csv", tmp_path / "t.parquet":
        rules = hb.why(given, "failed")
        assert (rules.n_rows, rules.n_outcomes, rules[0].text) == (90, 36, "price is at least 60")
        assert rules.assign({"price": ["1.250 €", "1,250 €"]}).tolist() == [0, -1]


def test_rules_are_applied_to_a_file_as_to_its_frame(tmp_path):
    ages, path = np.arange(400) % 80, tmp_path / "people.csv"
    pl.DataFrame({"age": ages, "is_ill": ages >= 60}).write_csv(path)
    assert np.array_equal(hb.why(path, "is_ill").assign(path), np.where(ages >= 60, 0, -1))


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
def test_an_outcome_that_is_often_not_detected_is_not_dropped_unasked(saved):
    path = saved("depth,lead\n" + "".join(f"{n},{'ND' if n % 3 == 0 else n / 8}\n" for n in range(30)))
    for job in lambda: hb.why(path, "lead", above=2), lambda: hb.XBARTRegressor().fit(path, "lead"):
        with pytest.raises(hb.HornbeamError, match="outcome is often 'ND'"):
            job()
    assert hb.why(hb.read_table(path, blanks=["ND"]), "lead", above=2).n_rows == 20
    assert hb.why(path, "depth", above=9).n_rows == 30


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
@pytest.mark.parametrize("mark", ["ND", "<0.5", "80+", "≥80"])
def test_an_outcome_that_often_hides_its_value_is_refused_in_files_and_frames(saved, mark):
    frame = pl.DataFrame(
        {"depth": range(60), "lead": [mark if n % 3 == 0 else str(n + 0.25) for n in range(60)]}
    )
    for table in saved(frame.write_csv()), frame:
        for job in partial(hb.why, below=30), hb.XBARTRegressor().fit:
            with pytest.raises(hb.HornbeamError, match=re.escape(f"is often '{mark}'")):
                job(table, "lead")
    assert hb.why(frame, "depth", above=9).n_rows == 60


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
def test_a_rare_bound_a_footnote_and_the_end_of_a_scale_are_outcomes(saved):
    def n_outcomes(cells, **options):
        path = saved("depth,lead\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
        return hb.why(hb.read_table(path, **options) if options else path, "lead", at_least=3).n_outcomes

    assert n_outcomes(["<0.5", *range(1, 60)]) == 57
    assert n_outcomes([f"{n}*" if n % 3 else n for n in range(60)]) == 57
    assert n_outcomes([0, 1, 2, "3+"] * 15) == 15
    assert n_outcomes(["<1"] * 20 + list(range(1, 41)), types={"lead": "number"}) == 38

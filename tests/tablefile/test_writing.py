import csv
import gzip

import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.tablefile.writing import check_output, write_batches

FRAME = pl.DataFrame({"id": ["007", "é,\t", None], "y": [-1 / 3, 1e-300, 2.0]})


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.tsv.gz", "a.parquet"])
def test_batches_make_one_table(tmp_path, name):
    frame = FRAME.with_columns(id=pl.Series(["007", 'é,\t"x', None]))
    assert write_batches([frame[:0], frame[:1], frame[1:]], tmp_path / name) == 3
    assert hb.read_table(tmp_path / name).equals(frame)


def test_the_extension_chooses_the_format(tmp_path):
    write_batches([FRAME[2:]], tmp_path / "a.tsv.gz")
    assert gzip.decompress((tmp_path / "a.tsv.gz").read_bytes()) == b"id\ty\n\t2.0\n"
    with pytest.raises(InputError, match=r"cannot write \.xlsx"):
        check_output(tmp_path / "a.xlsx")


def test_formulas_stay_text_and_negative_numbers_stay_numbers(capfd):
    texts = ["=1+1", "@SUM(A1)", "-2+3", " +cmd", "-5.5", "-", "a=b"]
    write_batches([pl.DataFrame({"=A1": texts, "n": -1.5})], None)
    header, *rows = csv.reader(capfd.readouterr().out.splitlines())
    assert header == ["'=A1", "n"]
    assert rows == [[text, "-1.5"] for text in ["'=1+1", "'@SUM(A1)", "'-2+3", "' +cmd", "-5.5", "-", "a=b"]]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
def test_a_failure_midway_leaves_the_old_file(tmp_path, name):
    def frames():
        yield FRAME
        raise InputError("a bad row")

    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="a bad row"):
        write_batches(frames(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

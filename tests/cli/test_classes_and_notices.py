"""The class that `fit` is about, the labels that it withholds, and the notices of `predict`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.forest.models import batches

QUICK = "--trees 10 --draws 10"


@pytest.fixture
def loans(cli):
    rng = np.random.default_rng(0)
    rate = rng.uniform(5, 30, 1500)
    is_bad = (rate - 33) / 4 + rng.logistic(size=1500) > 0
    table = pl.DataFrame({"rate": rate, "status": np.where(is_bad, "bad", "good")})
    table.write_csv("loans.csv")
    return table


@pytest.mark.parametrize("sampler", ["xbart", "bart"])
def test_the_target_names_the_class_of_reasons_and_constraints(cli, loans, sampler):
    fit = f"fit loans.csv --monotone rate=1 -o m.hbm --sampler {sampler} {QUICK}"
    assert "the chance that status is good never falls as 'rate' rises" in cli(f"{fit} -t status").err
    named = cli(f"{fit} -t status=Bad --json --report r.html")
    assert named.json["positive"] == "bad" and named.json["notes"] == [] and named.err == ""
    assert "Finding the class bad" in Path("r.html").read_text()
    rows = cli("predict m.hbm loans.csv --reasons 1").frame
    assert set(rows["toward"]) == {"bad"} and np.corrcoef(rows["effect_1"], loans["rate"])[0, 1] > 0.8


def test_predict_says_if_it_names_a_rare_class_far_too_seldom(cli, loans):
    loans.with_columns(sure=pl.col("rate") > 28).write_csv("sure.csv")
    assert cli(f"fit sure.csv -t sure -o m.hbm {QUICK}").status == 0
    assert cli("predict m.hbm sure.csv").err == ""
    assert cli(f"fit loans.csv -t status -o m.hbm {QUICK}").status == 0
    found = cli("predict m.hbm loans.csv")
    assert f"about {found.frame['p_bad'].sum():.0f} will have that class" in " ".join(found.err.split())
    assert "Finding the class bad" in cli("info m.hbm").out


def test_a_class_is_refused_where_there_is_none(cli, loans):
    assert "never 'late'" in cli("fit loans.csv -t status=late").refusal
    assert "regression has no classes" in cli("fit loans.csv -t status=bad --task regression").refusal


@pytest.mark.parametrize("flags", ["-t dx=KURU", "--target=dx=kuru", "-t dx --class well,ill,kuru"])
def test_a_reports_command_withholds_a_rare_label(cli, flags):
    pl.DataFrame({"x": range(41), "dx": ["well", "ill"] * 20 + ["kuru"]}).write_csv("t.csv")
    assert cli(f"fit t.csv {flags} -o m.hbm --report r.html {QUICK}").status == 0
    assert b"kuru" not in (Path("r.html").read_bytes() + Path("m.hbm").read_bytes()).lower()


def test_groups_of_two_are_withheld_from_the_file(cli):
    sites = [f"Pair{row // 2}" if row < 20 else f"s{row % 4}" for row in range(60)]
    pl.DataFrame({"x": range(60), "site": sites, "y": np.arange(60) % 7}).write_csv("t.csv")
    notes = cli(f"fit t.csv -t y --task regression --group site -o m.hbm {QUICK}").err
    assert "withholds 10 groups" in notes and "names of 4 groups" in notes
    assert b"Pair" not in Path("m.hbm").read_bytes() and len(hb.load("m.hbm").group_effects_) == 4


def test_predict_judges_a_file_as_a_whole_and_once(cli, loans, monkeypatch):
    cli(f"fit loans.csv -t status -o m.hbm {QUICK}")
    read = batches.read_batches
    monkeypatch.setattr(
        batches, "read_batches", lambda *given, **named: read(*given, **named, batch_rows=100)
    )

    def notes(table):
        table.write_csv("new.csv")
        return [line for line in cli("predict m.hbm new.csv").err.splitlines() if "'p_bad'" not in line]

    assert notes(loans.with_columns(pl.when(pl.int_range(1500) < 1300).then("rate"))) == []
    (note,) = notes(loans.with_columns(pl.col("rate") / 100))
    assert "'rate' seems to be in other units: its values are about 100 times as small" in note
    (note,) = notes(loans.with_columns(rate=None))
    assert "'rate' is blank in all" in note

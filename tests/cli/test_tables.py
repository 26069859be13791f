import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from tests.cli.conftest import homes

SMALL = "--trees 20 --draws 20 --burn 10 --exclude code"
FIT_PRICE = f"fit homes.csv --target price -o price.hbm {SMALL}"
FIT_SOLD = f"fit homes.csv --target sold -o sold.hbm {SMALL}"


def test_fit_reports_held_out_error_beside_a_baseline(cli):
    result = cli(FIT_PRICE, "--json").json
    assert (result["task"], result["n_rows"]) == ("regression", 600)
    model, baseline = result["held_out"]["model"], result["held_out"]["baseline"]
    # The noise is 5, and price varies by sqrt(200^2 / 12 + 50^2 * 2 / 9 + 5^2) = 62.6. Each bound is over
    # five standard errors from its expected value, so a new seed fails less than once in 100,000.
    assert 4.2 < model["rmse"] < 9 and 55 < baseline["rmse"] < 70
    assert 0.8 < model["coverage"] < 0.99


def test_fit_says_what_it_chose(cli):
    out = cli(FIT_SOLD).out
    assert out.startswith("Classification: sold has 2 classes") and "Log loss" in out and "sold.hbm" in out


@pytest.mark.parametrize(
    ("line", "estimator"),
    [
        (f"{FIT_PRICE} --sampler xbart --log-target", "XBARTRegressor"),
        (f"{FIT_PRICE} --chains 2", "BARTRegressor"),
        (f"{FIT_SOLD} --sampler xbart --weight area", "XBARTClassifier"),
        (f"{FIT_SOLD} --sampler bart", "BARTClassifier"),
    ],
)
def test_the_sampler_can_be_chosen(cli, line, estimator):
    saved = cli(line, "--no-evaluate", "--json").json["output"]
    assert cli(f"info {saved} --json").json["estimator"] == estimator
    assert "[red]hill" in cli(f"info {saved}").out


def test_predict_matches_the_library_whatever_the_files_layout(cli):
    cli(FIT_PRICE, "--no-evaluate")
    table, model = homes(), hb.load("price.hbm")
    table.select(reversed(table.columns)).write_csv("european.csv", separator=";", decimal_comma=True)
    cli("predict price.hbm european.csv --interval 0.8 --quantile 0.5 --above 300 --id code -o out.parquet")
    written = pl.read_parquet("out.parquet")
    assert written.columns == ["code", "prediction", "low", "high", "quantile_0.5", "p_above"]
    assert written["code"].to_list() == table["code"].to_list()
    np.testing.assert_array_equal(written["prediction"], model.predict(table))
    np.testing.assert_array_equal(written.select("low", "high"), model.predict_interval(table, level=0.8))
    np.testing.assert_array_equal(written["p_above"], model.predict_exceedance(table, 300))


def test_predict_classes_with_intervals_and_reasons(cli):
    cli(FIT_SOLD, "--no-evaluate", "--exclude", "price")
    Path("new.csv").write_text("area,place\n50,sea\n50,town\n")
    frame = cli("predict sold.hbm new.csv --interval 0.9 --reasons 1").frame
    assert frame["prediction"].to_list() == ["yes", "no"]
    assert frame["reason_1"].to_list() == ["place = sea", "place = town"]
    assert (frame["low_yes"] < frame["p_yes"]).all() and (frame["p_yes"] < frame["high_yes"]).all()
    assert cli("predict sold.hbm new.csv --json").json["predictions"][0]["p_yes"] == frame["p_yes"][0]


def test_a_table_without_rows_gives_a_header(cli):
    cli(FIT_PRICE, "--no-evaluate")
    homes().clear().write_csv("empty.csv")
    assert cli("predict price.hbm empty.csv --interval 0.9").out == "prediction,low,high\n"
    assert cli("predict price.hbm empty.csv --json").json == {"predictions": []}


def test_one_seed_gives_one_result_on_any_number_of_threads(cli):
    def predictions(*flags):
        cli(FIT_PRICE, "--no-evaluate", *flags)
        return cli("predict price.hbm homes.csv").out

    assert predictions("-j", "1") == predictions("-j", "2") != predictions("--seed", "1")


def test_json_rows_stream_whether_standard_output_is_named_or_not(cli):
    cli(FIT_PRICE, "--no-evaluate")
    line = "predict price.hbm homes.csv --interval 0.9 --of mean --json"
    rows = cli(line).json["predictions"]
    assert cli(line, "-o", "-").json["predictions"] == rows
    assert rows[0]["low"] == hb.load("price.hbm").predict_interval(homes()[:1], of="mean")[0, 0]


def test_a_files_conventions_outlast_saving_with_other_metadata(cli):
    homes().write_csv("homes.csv", separator=";", decimal_comma=True)
    cli(FIT_PRICE, "--no-evaluate")
    model = hb.load("price.hbm")
    assert model.metadata_ == {}
    model.save("price.hbm", metadata={"conventions": "mine"})
    homes()[:1].with_columns(area=pl.lit("50,125")).write_csv("new.csv")
    expected = model.predict(homes()[:1].with_columns(area=50.125))
    assert cli("predict price.hbm new.csv").frame["prediction"].to_list() == expected.tolist()


@pytest.mark.parametrize(
    "target", [pl.col("price").cast(pl.Decimal(12, 2)), pl.col("price") > 300], ids=["decimal", "boolean"]
)
def test_any_kind_of_number_can_be_regressed(cli, target):
    homes().with_columns(target, count=pl.lit(2, pl.Decimal(3, 1))).write_parquet("homes.parquet")
    scores = cli(f"fit homes.parquet --target price --task regression --weight count {SMALL} --json").json[
        "held_out"
    ]
    assert scores["model"]["rmse"] < scores["baseline"]["rmse"]


def test_rows_with_a_blank_target_are_dropped_with_a_note(cli):
    homes().with_columns(price=pl.when(pl.int_range(600) >= 7).then("price")).write_csv("homes.csv")
    outcome = cli(FIT_PRICE, "--no-evaluate", "--json")
    assert (outcome.json["n_rows"], outcome.json["n_rows_dropped"]) == (593, 7)
    assert "Dropped 7 rows" in outcome.err


def test_why_finds_the_planted_rule(cli):
    out = cli("why homes.csv --outcome sold=yes --exclude code").out
    assert "place is sea" in out and "otherwise" in out and "association" in out
    rules = cli("why homes.csv --outcome price>350 --exclude code --exclude sold --json").json["rules"]
    assert "area" in rules[0]["text"]
    between = cli("why homes.csv --outcome price>=350 --outcome Price<400 --exclude code --json").json
    assert between["outcome"] == "price is at least 350 but below 400"


def test_why_reads_signs_inside_names_and_values(cli):
    homes().with_columns(pl.col("sold").replace({"yes": ">50K"}).alias("a=b")).drop("sold").write_csv(
        "odd.csv"
    )
    assert cli("why odd.csv --outcome a=b=>50K --json").json["rules"][0]["text"] == "place is sea"


def test_info_shows_how_a_table_is_read(cli):
    Path("small.csv").write_text("n;when\n1,5;01/02/2024\n-;03/02/2024\n")
    n, when = cli("info small.csv --day-first --blank - --json").json["columns"]
    assert (n["examples"], n["n_blanks"], when["examples"]) == ([1.5], 1, ["2024-02-01", "2024-02-03"])
    assert "[red]hill" in cli("info homes.csv").out


@pytest.mark.parametrize(
    "line",
    ["explain asia.bif -e dysp=yes", FIT_PRICE, "why homes.csv --outcome sold=yes"],
    ids=lambda line: line[:3],
)
def test_a_report_holds_the_command_that_repeats_it(cli, line):
    assert cli(line, "--report", "out.html").status == 0
    assert f"hornbeam {line} --report out.html" in re.sub("</?span>", "", Path("out.html").read_text("utf-8"))


def test_demo(cli):
    out = cli("demo").out
    assert "plugs=fouled" in out and "Coverage of 90% intervals" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit homes.csv --target prize", "Did you mean 'price'"),
        ("fit nowhere.csv --target price -o no/folder.hbm", "folder does not exist"),
        ("fit homes.csv --target price -o homes.csv", "already uses"),
        ("fit homes.csv --target price -o -", "standard output"),
        ("fit homes.csv --target place --task regression", "regression needs numbers"),
        ("fit homes.csv --target code --type code=text", "--task classification"),
        ("fit homes.csv --target price --weight place", "must be numbers"),
        ("fit homes.csv --target price --sampler xbart --chains 2", "needs --sampler bart"),
        ("fit homes.csv --target price --level 90", "between 0 and 1"),
        ("fit homes.csv --target price --type area", "COLUMN=TYPE"),
        ("predict homes.csv homes.csv", "model"),
        ("predict price.hbm homes.csv --of mean", "--of needs --interval"),
        ("predict price.hbm homes.csv --above nan", "must be a number"),
        ("why homes.csv --outcome sold=yess", "Did you mean 'yes'"),
        ("why homes.csv --outcome price", "Write it as --outcome 'price>VALUE'"),
        ("why homes.csv --outcome price>3 --outcome price>4", "has > twice"),
        ("why homes.csv --outcome price>3 --outcome sold=yes", "the same column"),
        ("why homes.csv --outcome sold=yes --exclude code,price", "one column at a time"),
    ],
)
def test_refusals(cli, line, cause):
    assert cause in cli(line).refusal


def test_a_bad_target_is_refused_by_its_row_in_the_file(cli):
    Path("bad.csv").write_text("x,y\n1,\n2,5\n3,-1\n4,2\n")
    assert "bad.csv, data row 3, column 'y'" in cli("fit bad.csv --target y --log-target").refusal


def test_a_refused_prediction_leaves_the_old_output(cli):
    cli(FIT_PRICE, "--no-evaluate")
    homes().drop("area").write_csv("short.csv")
    Path("out.csv").write_text("old")
    assert "area" in cli("predict price.hbm short.csv -o out.csv").refusal
    assert Path("out.csv").read_text() == "old"

import numpy as np
import polars as pl

import hornbeam as hb
from tests.cli.conftest import homes

FIT = "fit homes.csv --exclude code --trees 10 --draws 16"


def test_the_figures_are_those_of_the_fit_itself(cli):
    held_out = cli(f"{FIT} -t price -o model.hbm --json --level 0.8").json["held_out"]
    assert held_out == hb.load("model.hbm").held_out_.to_dict(level=0.8)
    assert held_out["model"]["coverage"] == held_out["coverage_by_level"]["0.8"]
    assert "Bias" in cli("info model.hbm").out


def test_a_group_is_held_out_whole_and_an_order_stays_a_column(cli):
    homes().with_columns(street=np.arange(600) % 40, week=np.arange(600) // 12).write_csv("homes.csv")
    by_group, by_order = (
        cli(f"{FIT} -t price --json {flag}").json for flag in ("--group street", "--order week")
    )
    assert by_group["held_out"]["split"] == "groups" and "street" not in by_group["columns"]
    assert by_order["held_out"]["split"] == "latest" and "week" in by_order["columns"]
    assert "must be numbers or dates" in cli(f"{FIT} -t price --order place").refusal


def test_an_outlier_is_named_by_its_row_in_the_file(cli):
    table = homes()
    table.with_columns(price=table["price"].scatter([2, 9], [None, 99999.0])).write_csv("homes.csv")
    done = cli(f"{FIT} -t price --json")
    assert done.json["outliers"] == [10] and "99999.0 in data row 10" in done.err and "from 0" not in done.err
    assert cli(f"{FIT} -t price --json --keep-outliers").json["outliers"] == []


def test_no_output_names_a_class_of_one_row(cli):
    table = homes()
    table.with_columns(sold=table["sold"].scatter(5, "seized")).write_csv("homes.csv")
    done = cli(f"{FIT} -t sold --json")
    assert done.json["classes"] == ["(rare 1)", "no", "yes"] and "seized" not in done.out + done.err


def test_weights_are_relative_unless_said(cli):
    homes().with_columns(w=pl.lit(50)).write_csv("homes.csv")
    for name, flags in (
        ("plain", "--exclude w"),
        ("relative", "--weight w"),
        ("counts", "--weight w --weights counts"),
    ):
        assert cli(f"{FIT} -t price -o {name}.hbm {flags}").status == 0
    plain, relative, counts = (
        cli(f"predict {name}.hbm homes.csv").out for name in ("plain", "relative", "counts")
    )
    assert plain == relative != counts


def test_the_baseline_has_no_bias_over_all_of_equal_folds(cli):
    held_out = cli(f"{FIT} -t price --json").json["held_out"]
    assert held_out["n_rows"] == 600 and held_out["baseline"]["bias"] == 0 != held_out["model"]["bias"]

"""A command and Python's interface give one model from one input, and the command starts lightly."""

import datetime as dt
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.cli.output import json_text
from tests.cli.conftest import homes
from tests.cli.test_large_files import spill

SMALL = {"n_trees": 5, "n_draws": 8, "n_burn": 4, "random_state": 0}
FIT = "--trees 5 --draws 8 --burn 4"


def table():
    """One class has a single row, and some prices are blank."""
    row = pl.int_range(pl.len())
    return homes(300).select(
        "area",
        "place",
        "sold",
        price=pl.when(row % 50 > 0).then("price"),
        site=row // 20 + 1,
        years=1.0 + row % 3,
        visits=(pl.col("area") // 30).cast(int) * (1 + row % 3),
        grade=pl.when(row == 7)
        .then(pl.lit("critical"))
        .otherwise(pl.Series(["low", "medium", "high"] * 100)),
    )


CASES = [
    (
        "fit -t price --weight years --group site",
        hb.XBARTRegressor(**SMALL),
        {"y": "price", "sample_weight": "years", "groups": "site"},
    ),
    (
        "fit -t visits --exposure years --order site --sampler bart",
        hb.BARTRegressor(**SMALL),
        {"y": "visits", "exposure": "years", "order": "site"},
    ),
    ("fit -t grade", hb.XBARTClassifier(**SMALL), {"y": "grade"}),
    (
        "fit -t grade --task ordinal --sampler bart",
        hb.BARTClassifier(ordered=["low", "medium", "high", "critical"], **SMALL),
        {"y": "grade"},
    ),
    (
        "fit -t price --event place=sea --censored town",
        hb.SurvivalForest(**SMALL),
        {"y": "price", "event": "place=sea", "censored": "town"},
    ),
    (
        "effect --outcome price --treatment sold --group site",
        hb.CausalForest(random_state=0),
        {"y": "price", "treatment": "sold", "groups": "site"},
    ),
]


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
@pytest.mark.parametrize(("line", "model", "arguments"), CASES, ids=[line for line, *_ in CASES])
def test_a_large_file_gives_the_commands_model_and_summary(cli, monkeypatch, line, model, arguments):
    table().write_parquet("t.parquet")
    flags = FIT.split() if line.startswith("fit") else []
    expected = cli(line, "t.parquet", *flags, "-o", "command.hbm", "--json").json
    model.fit(table(), **arguments).save("frame.hbm")
    made = spill(monkeypatch)
    model.fit(Path("t.parquet"), **arguments).save("file.hbm")
    assert (
        made
        and Path("file.hbm").read_bytes()
        == Path("command.hbm").read_bytes()
        == Path("frame.hbm").read_bytes()
    )
    assert json.loads(json_text(model.summary().to_dict())) | {"output": "command.hbm"} == expected
    np.testing.assert_array_equal(model.predict("t.parquet"), model.predict(table()))


def test_the_command_fits_every_class_and_withholds_a_rare_label(cli):
    table().write_csv("t.csv")
    outcome = cli(f"fit t.csv -t grade {FIT} -o m.hbm --json")
    model = hb.XBARTClassifier(**SMALL).fit(table().drop("grade"), table()["grade"])
    assert model.classes_.tolist() == ["critical", "high", "low", "medium"]
    assert outcome.json["classes"] == ["(rare 1)", "high", "low", "medium"]
    np.testing.assert_array_equal(hb.load("m.hbm").predict_proba(table()), model.predict_proba(table()))
    assert "withholds" in outcome.err and b"critical" not in Path("m.hbm").read_bytes()


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"{n + 1:02}/01/2020",
        lambda n: f"{1000 + 7 * n:,}",
        lambda n: f"{n // 2}.1" + "0" * (n % 2),
        str,
    ],
    ids=["dates", "thousands", "decimals", "digits"],
)
def test_fit_and_predict_read_groups_alike(cli, name):
    rng, group = np.random.default_rng(0), np.arange(240) // 20
    y = 10.0 * group + rng.normal(size=240)
    pl.DataFrame({"x": rng.normal(size=240), "site": list(map(name, group)), "y": y}).write_csv("g.csv")
    assert cli(f"fit g.csv -t y --group site {FIT} -o m.hbm --json").json["n_groups"] == 12
    found = cli("predict m.hbm g.csv")
    assert (
        not found.err and np.abs(found.frame["prediction"].to_numpy() - y).mean() < 2
    )  # The noise gives 0.8.
    np.testing.assert_array_equal(hb.load("m.hbm").predict("g.csv", groups="site"), found.frame["prediction"])


@pytest.mark.parametrize("path", ["g.csv", "g.parquet"])
@pytest.mark.parametrize(
    "name",
    [lambda n: dt.datetime(2020, 1, 1, n), lambda n: n - 5, lambda n: n / 2],
    ids=["times", "whole", "halves"],
)
def test_a_model_of_a_file_knows_the_same_groups_in_a_frame(cli, path, name):
    frame = pl.DataFrame(
        {"x": np.arange(240) % 7, "site": [name(n // 20) for n in range(240)], "y": range(240)}
    )
    frame.write_csv(path) if path.endswith(".csv") else frame.write_parquet(path)
    model = hb.XBARTRegressor(**SMALL).fit(path, "y", groups="site")
    found = model.predict(frame, groups="site")
    assert np.ptp(found) > 150 and np.array_equal(found, model.predict(path, groups="site"))


def test_positions_and_masks_count_the_rows_that_were_dropped(cli):
    frame = table().select("area", "sold", price=pl.when(pl.row_index() == 70).then(1e6).otherwise("price"))
    with pytest.warns(hb.HornbeamWarning) as notices:
        model = hb.CausalForest(n_draws=10, drop_outliers=True, random_state=0).fit(
            frame, "price", treatment="sold"
        )
    assert "Dropped 6 rows" in str(notices[0].message) and model.outliers_.tolist() == [70]
    assert model.average_effect(np.arange(300) < 100).n_rows == 100 - 2 - 1


def test_text_and_json_have_the_same_caveats(cli):
    table().write_csv("t.csv")
    for line in f"fit t.csv -t visits --family count {FIT}", "effect t.csv --outcome price --treatment sold":
        notes, text = cli(line, "--json").json["notes"], cli(line).out
        assert notes and all(note in text for note in notes)


def test_the_commands_import_neither_scikit_learn_nor_scipy_stats(cli):
    table().write_csv("t.csv")
    lines = [
        f"fit t.csv -t sold {FIT} -o m.hbm --report r.html",
        f"fit t.csv -t price --sampler bart --group site {FIT}",
        f"fit t.csv -t price --event sold {FIT}",
        "predict m.hbm t.csv --interval 0.9 --reasons 1",
        "info m.hbm",
        "effect t.csv --outcome price --treatment sold",
    ]
    script = (
        "import sys; from hornbeam.cli.process import run\n"
        f"assert not any(run(line.split()) for line in {lines!r})\n"
        "sys.exit(sorted({'sklearn', 'scipy.stats'} & sys.modules.keys()) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-500:]

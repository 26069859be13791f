import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from tests.cli.conftest import cli, homes  # noqa: F401
from tests.plot import samples
from tests.report.conftest import RUN

WRITERS = {
    "regression": lambda path: hb.write_report(samples.regressor(), path, **RUN),
    "survival": lambda path: hb.write_report(samples.survival(), path, **RUN),
    "effect": lambda path: hb.write_report(samples.causal(), path, **RUN),
    "classes": lambda path: hb.write_report(samples.classifier(3), path, **RUN),
}
SMALL = {"n_trees": 5, "n_draws": 8, "n_burn": 4, "random_state": 0}
FIT = "fit homes.csv --trees 5 --draws 8 --burn 4"


def report_of(result, **lines):
    hb.write_report(result, "python.html", **lines)
    return Path("python.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "model", "arguments"),
    [
        (f"{FIT} -t price --group place", hb.XBARTRegressor(**SMALL), {"y": "price", "groups": "place"}),
        (f"{FIT} -t sold --sampler bart", hb.BARTClassifier(**SMALL), {"y": "sold"}),
        (f"{FIT} -t price --event sold", hb.SurvivalForest(**SMALL), {"y": "price", "event": "sold"}),
        (
            "effect homes.csv --outcome price --treatment sold",
            hb.CausalForest(random_state=0),
            {"y": "price", "treatment": "sold"},
        ),
    ],
    ids=["regression", "classes", "survival", "effect"],
)
def test_a_model_gives_the_commands_report(cli, line, model, arguments):  # noqa: F811
    homes(200).drop("code").write_csv("homes.csv")
    line += " -o m.hbm --report command.html"
    assert cli(line).status == 0
    expected, lines = (
        Path("command.html").read_text("utf-8"),
        {"source": "homes.csv", "command": f"hornbeam {line}"},
    )
    assert report_of(model.fit("homes.csv", **arguments), **lines) == expected
    loaded = report_of(hb.load("m.hbm"), **lines)
    assert re.search('class="answer">\n.*', expected)[0] in loaded and "holds no rows" in loaded
    if not isinstance(model, hb.CausalForest):
        assert report_of(hb.load("m.hbm").summary("homes.csv"), **lines) == expected


def test_a_report_withholds_the_label_of_a_very_rare_class(cli):  # noqa: F811
    table = homes(90).select("area", pl.when(pl.row_index() > 0).then("sold").otherwise(pl.lit("Secret")))
    model = hb.XBARTClassifier(class_weight={"Secret": 2}, **SMALL).fit(table, "sold")
    html = report_of(model)
    assert "Secret" in model.classes_ and "Secret" not in html + str(model) and "withhold the label" in html


def test_an_untested_model_and_other_results_get_pages(cli):  # noqa: F811
    model = hb.XBARTRegressor(calibrate=False, **SMALL).fit({"x": np.arange(30)}, np.arange(30))
    assert "untested" in report_of(model)
    subgroups = hb.who_benefits(samples.causal(), samples.table())
    for result in model.importance(), model.partial_dependence("x"), subgroups:
        assert "<img" in report_of(result)
    for result in model.shap_values({"x": [1]}), model.reasons({"x": [1]}), samples.regressor().held_out_:
        assert "<table" in report_of(result)
    with pytest.raises(hb.HornbeamError, match="not fitted"):
        report_of(hb.XBARTRegressor())


def test_a_report_averages_over_real_rows_where_columns_move_together(cli):  # noqa: F811
    rng = np.random.default_rng(0)
    start, days, is_big = rng.uniform(0, 300, 1000), rng.uniform(0, 20, 1000), rng.random(1000) < 0.5
    X = pl.DataFrame({"start": start, "end": start + days, "is_big": is_big})
    cost = 10 * days + 100 * is_big
    model = hb.XBARTRegressor(random_state=0).fit(X, cost + rng.normal(0, 5, 1000))
    model.save("m.hbm")
    for summary in (model.summary(), hb.load("m.hbm").summary(X)):
        # Independent columns would give it under 1%. The estimate's error is about 0.02.
        assert summary._leading_columns()["is_big"] == pytest.approx(
            np.var(100 * is_big) / cost.var(), abs=0.1
        )
        page = report_of(summary)
        assert "The effect of is_big" in page and "The effect of start" not in page
    for without_rows in (hb.load("m.hbm"), pickle.loads(pickle.dumps(model))):
        page = report_of(without_rows)
        assert "holds no rows" in page and "Which columns matter" not in page


def test_a_report_weighs_its_rows():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 600)) < 0.5
    weight = np.where(a, 1.0, 9.0)
    model = hb.XBARTRegressor(random_state=0).fit(
        {"a": a, "b": b}, rng.normal(1.0 * a + b, 0.1), sample_weight=weight
    )
    assert model.summary()._leading_columns()["a"] == pytest.approx(0.09 / (0.09 + 0.25), abs=0.08)

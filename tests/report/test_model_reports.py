import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.report.fit import pictures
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
        joint = summary._leading_columns()["start with end"]
        assert joint == pytest.approx(np.var(10 * days) / cost.var(), abs=0.15)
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


def test_a_total_is_joined_with_its_parts_and_columns_that_add_up_stay_apart():
    rng = np.random.default_rng(0)
    a, b, rest, c, d = rng.normal(size=(5, 2000))
    X = {"a": a, "b": b, "total": a + b + rest / 3, "c": c, "like_c": c + d / 2}
    model = hb.XBARTRegressor(random_state=0).fit(X, rest + c + X["like_c"] + rng.normal(0, 0.1, 2000))
    assert set(model.summary()._leading_columns()) == {"a with b with total", "c", "like_c"}


@pytest.mark.parametrize(("positive", "drawn"), [(None, "bad"), ("good", "good")])
def test_pictures_show_the_rare_class_unless_another_is_named(positive, drawn):
    rng = np.random.default_rng(0)
    debt = rng.normal(size=2000)
    status = np.where(2 * debt + rng.logistic(size=2000) > 4, "bad", "good")
    found = pictures(hb.XBARTClassifier(positive=positive, random_state=0).fit({"debt": debt}, status))
    scores, curve = (found[key][0].draw(ax=None) for key in ("scores", "dependence"))
    assert scores.get_xlabel().split()[-1] == curve.get_ylabel().split()[-1] == drawn
    assert scores.lines[1].get_ydata().mean() == pytest.approx(np.mean(status == drawn), abs=0.02)
    assert (np.diff(curve.lines[0].get_ydata()[[0, -1]]) > 0) == (drawn == "bad")


def test_an_effect_that_reverses_in_time_is_drawn_as_curves_that_cross():
    rng = np.random.default_rng(0)
    is_new, load = rng.random(2000) < 0.5, rng.normal(size=2000)
    life = rng.weibull(np.where(is_new, 0.6, 2.5)) * np.exp(-load / 3)
    model = hb.SurvivalForest(random_state=0).fit({"new": is_new, "load": load}, life, event=True)
    axes = {each.description.split()[-1]: each.draw(ax=None) for each in pictures(model)["dependence"]}
    assert axes["load"].get_xlabel() == "load"
    for line, rows in zip(axes["new"].lines, (~is_new, is_new), strict=True):
        times, chances = line.get_data()
        assert chances == pytest.approx(np.mean(life[rows, None] > times, axis=0), abs=0.08)  # 5 errors

"""`effect`, and `fit` with events, groups, ordered classes and constraints."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from tests.cli.conftest import homes


@pytest.fixture
def trial(cli):
    """The drug lowers the pressure by 10 in the old, and by 2 in the others. Sites differ."""
    rng, row = np.random.default_rng(0), np.arange(600)
    age, treated = rng.integers(20, 80, 600), row % 2 == 0
    pressure = 120 + age / 4 - treated * np.where(age > 60, 10, 2) + rng.normal(size=600)
    life = rng.exponential(np.where(treated, 20, 5))
    frame = pl.DataFrame(
        {
            "age": age,
            "arm": np.where(treated, "Drug", "Placebo"),
            "site": [f"{each:03d}" for each in row // 30],
            "pressure": pressure.round(1),
            "months": life.clip(max=24).round(2),
            "status": np.where(life < 24, "relapse", "well"),
            "grade": np.array(["mild", "Moderate", "severe"])[np.digitize(pressure, [125, 130])],
        }
    )
    return lambda *columns: frame.select(columns).write_csv("trial.csv")


def test_effect(cli, trial):
    trial("age", "arm", "pressure")
    line = "effect trial.csv --treatment arm --outcome pressure"
    found, text = cli(line, "--json", "-o", "m.hbm").json, cli(line, "--report", "r.html").out
    assert found["arms"] == ["Placebo", "Drug"] and found["better"] == "lower"
    assert found["effects"]["all"]["mean"] == pytest.approx(-4.5, abs=0.6)
    assert found["subgroups"][0]["effect"]["mean"] == pytest.approx(-10, abs=0.7)
    assert "arm = Drug, rather than Placebo, lowers pressure by 4." in text and "only if" in text
    model, X = hb.load("m.hbm"), pl.read_csv("trial.csv")
    rows = cli("predict m.hbm trial.csv --interval 0.9").frame
    expected = np.c_[model.predict(X), model.predict_interval(X), model.predict_propensity(X)]
    np.testing.assert_array_equal(rows.to_numpy(), expected)
    assert "arm = Drug, against Placebo" in cli("info m.hbm").out
    assert "predicts effects" in cli("predict m.hbm trial.csv --above 0").refusal


def test_effect_on_a_named_class_with_no_other_column(cli, trial):
    trial("arm", "status")
    found = cli("effect trial.csv --treatment arm=placebo --outcome status=relapse --json").json
    shares = pl.read_csv("trial.csv").group_by("arm").agg((pl.col("status") == "relapse").mean()).sort("arm")
    assert found["effects"]["all"]["mean"] == pytest.approx(shares["status"].diff()[1], abs=0.02)


def test_effect_gives_no_figure_where_a_column_copies_the_treatment(cli):
    homes().with_columns(copy=pl.col("sold") + "!").write_csv("homes.csv")
    text = cli("effect homes.csv --treatment sold --outcome price").out
    assert text.startswith("The data cannot answer") and text.count("cannot say") == 4
    assert "No simple rule" not in text
    cli("effect homes.csv --treatment sold --outcome price -o m.hbm")
    # A few rows' sampled propensities stray from 0 and 1. In 24 fits the least share was 98%.
    assert re.search(r"is a guess for (100|9\d(\.\d+)?)% of these rows", cli("predict m.hbm homes.csv").err)


def test_effect_of_several_arms_on_a_censored_outcome(cli, trial):
    trial("age", "grade", "months", "status")
    line = "effect trial.csv --treatment grade --control mild --outcome months --event status=relapse"
    found = cli(line, "--horizon", "6", "--json", "-o", "m.hbm", "--report", "r.html").json
    measures = ("survival", "restricted_mean")
    assert [(each["arm"], each["measure"]) for each in found["contrasts"]] == [
        (arm, measure) for arm in ("Moderate", "severe") for measure in measures
    ]
    model, X = hb.load("m.hbm"), pl.read_csv("trial.csv")
    last = model.average_effect(arm="severe", measure="restricted_mean")
    assert found["horizon"] == 6 and last.to_dict() == found["contrasts"][3]["effects"]["all"]
    rows = cli("predict m.hbm trial.csv --interval 0.9").frame
    np.testing.assert_array_equal(
        rows["prediction_Moderate", "prediction_severe"].to_numpy(), model.predict(X)
    )
    expected = model.predict_interval(X, arm="severe", measure="restricted_mean")[:, 0]
    np.testing.assert_array_equal(rows["low_restricted_mean_severe"], expected)
    np.testing.assert_array_equal(rows["propensity_severe"], model.predict_propensity(X)[:, 2])
    assert "Moderate, severe, against mild" in cli("info m.hbm").out
    assert "one arm" in cli("predict m.hbm trial.csv --reasons 1").refusal


def test_effect_of_a_dose(cli, trial):
    trial("age", "arm", "pressure")
    text = cli("effect trial.csv --treatment age --outcome pressure -o m.hbm --report r.html").out
    assert text.startswith("The response is curved")  # The drug takes 8 more off from the age of 61.
    pl.read_csv("trial.csv").filter(arm="Placebo").write_csv("placebo.csv")
    text = cli("effect placebo.csv --treatment age --outcome pressure").out
    # The slope is 0.25, with a standard error of 0.004, and 1 straight table in 1,000 looks curved at most.
    assert text.startswith("On average, one more unit of age raises pressure by 0.2")
    assert cli("predict m.hbm trial.csv").frame["expected_dose"].mean() == pytest.approx(50, abs=3)
    assert "at most 20" in cli("effect trial.csv --treatment age --outcome pressure --arms").refusal


def test_survival(cli, trial):
    trial("age", "arm", "months", "status")
    found = cli("fit trial.csv -t months --event status=relapse -o m.hbm --json").json
    assert found["columns"] == ["age", "arm"] and found["held_out"]["model"]["concordance"] > 0.6
    model, X = hb.load("m.hbm"), pl.read_csv("trial.csv")
    rows = cli("predict m.hbm trial.csv --time 6 --interval 0.9").frame
    np.testing.assert_array_equal(rows["p_event_by_6"], 1 - model.predict_survival(X, 6))
    np.testing.assert_allclose(rows["high_event_by_6"], 1 - model.predict_survival_interval(X, 6)[:, 0])
    np.testing.assert_array_equal(rows["median"], model.predict_median(X))
    assert "Calibration error" in cli("info m.hbm").out


def test_competing_causes_and_late_entry(cli, trial):
    trial("age", "arm", "months", "grade")
    X = pl.read_csv("trial.csv").with_columns(start=pl.col("months") * (pl.col("age") > 60) / 2)
    X.write_csv("trial.csv")
    line = "fit trial.csv -t months --event grade=severe --entry start -o m.hbm"
    assert "--censored VALUE" in cli(line).refusal
    text = " ".join(cli(f"{line} --censored mild --report r.html").out.split())
    assert "in a competing cause (Moderate), and the others are censored (mild)" in text
    assert "The competing causes" in Path("r.html").read_text(encoding="utf-8")
    model = hb.SurvivalForest(random_state=0).fit(
        X, "months", event="grade=severe", censored="mild", entry="start"
    )
    rows = cli("predict m.hbm trial.csv --time 6 --restricted-mean 6 --interval 0.9").frame
    for name, expected in {
        "p_event_by_6": model.predict_incidence(X, 6, cause="severe"),
        "p_cause_Moderate_by_6": model.predict_incidence(X, 6, cause="Moderate"),
        "low_cause_Moderate_by_6": model.predict_incidence_interval(X, 6, cause="Moderate")[:, 0],
        "restricted_mean_6": model.predict_restricted_mean(X, 6),
        "high_restricted_mean_6": model.predict_restricted_mean_interval(X, 6)[:, 1],
    }.items():
        np.testing.assert_allclose(rows[name], expected, err_msg=name)


def test_groups_are_read_again_and_their_names_are_declared(cli, trial):
    trial("age", "site", "pressure")
    assert "names of 20 groups of 'site'" in cli("fit trial.csv -t pressure --group site -o m.hbm").err
    model, X = hb.load("m.hbm"), pl.read_csv("trial.csv")
    known = cli("predict m.hbm trial.csv")
    assert not known.err and np.array_equal(known.frame["prediction"], model.predict(X))
    trial("age")
    new = cli("predict m.hbm trial.csv")
    assert "600 of 600 rows" in new.err and np.array_equal(new.frame["prediction"], model.predict(X[["age"]]))
    assert "no column 'site'" in cli("predict m.hbm trial.csv --group site").refusal


def test_ordered_classes_and_a_constraint(cli, trial):
    trial("age", "arm", "grade")
    found = cli("fit trial.csv -t grade --task ordinal --monotone AGE=+1 -o m.hbm --json").json
    assert found["classes"] == ["mild", "Moderate", "severe"] and found["family"] == "ordinal"
    chances = hb.load("m.hbm").predict_proba({"age": range(20, 80), "arm": ["Drug"] * 60})
    assert np.diff(chances[:, 2]).min() >= -1e-6
    listed = cli("fit trial.csv -t grade --class severe --class moderate --class mild --json").json
    assert listed["classes"] == found["classes"][::-1]


@pytest.mark.parametrize("classes", [[9, 10, 11], [0.5, 2.5, 10.0], ["2 - low", "9 - fair", "10 - top"]])
def test_numbers_give_the_order(cli, classes):
    pl.DataFrame({"x": range(30), "y": classes * 10}).write_csv("t.csv")
    found = cli("fit t.csv -t y --task ordinal --json").json["classes"]
    assert list(map(str, found)) == list(map(str, classes))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit trial.csv -t months --event status", "--event status=VALUE"),
        ("fit trial.csv -t months --event status=relaps", "'relapse'"),
        ("fit trial.csv -t months --entry age", "needs --event"),
        ("fit trial.csv -t months --event status=relapse --entry age", "later than the duration"),
        ("fit trial.csv -t grade --event status=relapse", "needs durations"),
        ("fit trial.csv -t months --event status=well --sampler bart", "does not go with --event"),
        ("fit trial.csv -t site --task ordinal", "--class"),
        ("fit trial.csv -t grade --class mild,severe", "'Moderate'"),
        ("fit trial.csv -t months --monotone age", "COLUMN=1"),
        ("fit trial.csv -t months --monotone arm=1", "categories"),
        ("effect trial.csv --treatment grade --outcome months", "--control VALUE"),
        ("effect trial.csv --treatment status --outcome months", "--treatment status=VALUE"),
        ("effect trial.csv --treatment arm --outcome grade", "more than two classes"),
    ],
)
def test_refusals(cli, trial, line, cause):
    trial("age", "arm", "site", "months", "status", "grade")
    assert cause in cli(line).refusal

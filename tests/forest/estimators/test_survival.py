"""Each tolerance is at least four standard errors, a false-alarm rate under 1e-4."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy import stats

import hornbeam as hb
from hornbeam.forest.families.scoring.durations import kaplan_meier
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.forest.inspection.risk_curves import curves_by_risk


def lives(n_rows):
    """Weibull, with the cumulative hazard ratio * t^2, and censored at random."""
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"make": rng.choice(["good", "poor"], n_rows), "noise": rng.normal(size=n_rows)})
    ratio = np.where(X["make"] == "poor", 4, 1)
    life, end = np.sqrt(rng.exponential(1 / ratio)), rng.uniform(0, 2, n_rows)
    return X, np.minimum(life, end), life < end, ratio


def test_curves_medians_and_risks_match_the_truth(tmp_path):
    X, time, event, ratio = lives(4000)
    fitted = hb.SurvivalForest(random_state=0).fit(X, time, event=event)
    fitted.save(tmp_path / "m.hbm")
    model, times = hb.load(tmp_path / "m.hbm"), np.array([0, 0.3, 0.6, 1])
    curves, truth = model.predict_survival(X, times), np.exp(-np.outer(ratio, times**2))
    np.testing.assert_array_equal(curves, fitted.set_params(n_jobs=2).predict_survival(X, times))
    assert np.abs(curves - truth).mean() < 0.025 and np.all(np.diff(curves) < 0)
    low, high = model.predict_survival_interval(X, times).transpose(2, 0, 1)
    assert np.mean((low <= truth) & (truth <= high)) > 0.8
    assert np.abs(model.predict_median(X) / np.sqrt(np.log(2) / ratio) - 1).mean() < 0.06
    risk = model.predict(X)
    assert risk[ratio == 4].mean() / risk[ratio == 1].mean() == pytest.approx(4, rel=0.2)
    assert model.held_out_.scores["concordance"] == pytest.approx(model.score(X, time, event=event), abs=0.04)


def test_without_a_useful_column_the_curve_is_kaplan_meiers():
    _, time, event, _ = lives(1000)
    model, times = (
        hb.SurvivalForest(random_state=0).fit(np.ones((1000, 1)), time, event=event),
        [0.2, 0.5, 0.9],
    )
    expected = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf.evaluate(times)
    np.testing.assert_allclose(model.predict_survival([[1]], times)[0], expected, atol=0.015)
    np.testing.assert_allclose(kaplan_meier(SurvivalTarget(time, event=event), np.array(times))[0], expected)


def test_the_forms_of_an_outcome_agree():
    X, time, event, _ = lives(200)
    days, model = np.ceil(100 * time), hb.SurvivalForest(n_draws=5, random_state=0)
    expected = model.fit(X, days, event=event).predict(X)
    for y, given in [
        (np.array(list(zip(event, days, strict=True)), [("status", bool), ("days", float)]), None),
        (days.astype("timedelta64[D]"), 2 * event),
        (days, np.where(event, "Dead", "alive")),
    ]:
        np.testing.assert_array_equal(model.fit(X, y, event=given).predict(X), expected)
    score = model.fit(X, days, event=event).score(X, days, event=event)
    assert (
        model.fit(X, days, event=event + 1, censored=1).score(X, days, event=event + 1, censored=1) == score
    )


def test_nothing_is_claimed_past_the_follow_up():
    X, time, event, _ = lives(600)
    model = hb.SurvivalForest(random_state=0).fit(X, time.clip(max=0.2), event=event & (time < 0.2))
    assert np.isinf(model.predict_median(X)).all()
    with pytest.warns(hb.HornbeamWarning, match="followed until about 0.2"):
        model.predict_survival(X, 1)


def assert_near_each_levels_estimate(model, level, target, times, cause=None, slack=0.006):
    """Within two and a half of the estimate's standard errors. Both see the same rows, so that is ample."""
    for each in np.unique(level):
        expected, error = kaplan_meier(target.take(np.flatnonzero(level == each)), np.array(times, float))
        found = 1 - model.predict_incidence({"level": [each]}, times, cause=cause)[0]
        assert np.all(np.abs(found - expected) < 2.5 * error + slack), (each, found, expected)


def draw_levels(n_rows, names="ab"):
    rng = np.random.default_rng(0)
    code = rng.integers(len(names), size=n_rows)
    return rng, code, np.array([*names])[code]


SHAPES = {
    "crossing": (lambda rng, code: rng.weibull(np.array([0.5, 1.2, 3])[code]), 2, [0.05, 0.3, 0.7, 1, 1.5]),
    "years": (lambda rng, code: rng.geometric(np.array([0.7, 0.15, 0.4])[code]), 3, [0.5, 1, 1.5, 2, 3]),
    "day 0": (
        lambda rng, code: (rng.random(len(code)) > 0.2 * code) * np.ceil(rng.exponential(40, len(code))),
        90,
        [0, 1, 10, 60],
    ),
    "far apart": (
        lambda rng, code: rng.normal(np.array([5, 105, 104])[code], 1.4).clip(0),
        200,
        [5, 50, 104],
    ),
    "contracts": (
        lambda rng, code: np.minimum(rng.exponential(900, len(code)), np.array([365, 730, 9999])[code]),
        1000,
        [200, 364, 365, 729, 730, 900],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_with_one_category_the_curves_are_kaplan_meiers(shape):
    (rng, code, level), (draw, end, times) = draw_levels(6000, "abc"), SHAPES[shape]
    life = draw(rng, code) * 1.0
    target = SurvivalTarget(life.clip(max=end), event=life <= end)
    model = hb.SurvivalForest(calibrate=False, random_state=0).fit(
        {"level": level}, target.y, event=target.event
    )
    assert_near_each_levels_estimate(model, level, target, times)


@pytest.mark.parametrize("unit", [1, 0.9, 1e-6, 86_400e3])
def test_narrow_lives_have_their_median_in_any_unit(unit):
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    model = hb.SurvivalForest(random_state=0).fit({"x": x}, (105 + x + noise) * unit, event=True)
    assert model.predict_median({"x": [-1, 0, 1]}) / unit == pytest.approx([104, 105, 106], abs=0.4)
    assert model.predict_survival({"x": [0]}, 98 * unit) > 0.999
    assert 105 < model.held_out_.horizon / unit < 107


def test_late_entry_gives_the_curve_of_all_who_reach_the_first_entry():
    rng, code, level = draw_levels(6000)
    age, entry = 40 + 40 * rng.weibull(3, 6000) / (1 + code / 4), rng.uniform(50, 85, 6000)
    table = pl.DataFrame(
        {"level": level, "age": age.clip(max=entry + 15), "dead": age < entry + 15, "in": entry}
    )
    table = table.filter(age > entry)
    model = hb.SurvivalForest(random_state=0).fit(table, "age", event="dead", entry="in")
    target = SurvivalTarget(
        table["age"].to_numpy(), event=table["dead"].to_numpy(), entry=table["in"].to_numpy()
    )
    assert_near_each_levels_estimate(model, table["level"].to_numpy(), target, [30, 60, 70, 80], slack=0.02)
    assert model.columns_ == ("level",) and "before about 50" in str(model)
    assert model.predict_restricted_mean(table[:1], 45) == 45
    scored = model.score(table, "age", event="dead", entry="in")
    assert scored == pytest.approx(model.held_out_.scores["concordance"], abs=0.04)


def test_the_few_rows_that_enter_first_decide_the_start_of_the_curve():
    """The hazard rises, so that of the many later rows would overstate the early one. The error is 0.004."""
    rng, errors = np.random.default_rng(0), []
    for _ in range(12):
        life, entry = rng.weibull(1.5, 3000), rng.random(3000)
        life, entry = life[life > entry], entry[life > entry]
        model = hb.SurvivalForest(n_trees=1, n_draws=20, calibrate=False, random_state=0)
        model.fit(np.ones((len(life), 1)), life, event=True, entry=entry)
        errors.append(model.predict_survival([[1]], 0.1)[0] - np.exp(-(0.1**1.5)))
    assert abs(np.mean(errors)) < 0.016


def causes_table(n_rows):
    rng, code, level = draw_levels(n_rows)
    ends = [
        rng.uniform(0, 30, n_rows),
        rng.exponential(10 + 20 * code),
        rng.weibull(2, n_rows) * (15 - 7 * code),
    ]
    status = np.array(["alive", "relapse", "death"])[np.argmin(ends, axis=0)]
    return pl.DataFrame({"level": level, "years": np.min(ends, axis=0).round(1), "status": status})


@pytest.mark.parametrize("event", ["status", "status=relapse"])
def test_competing_causes_have_aalen_and_johansens_incidences(event, tmp_path):
    table, times, new = causes_table(4000), [1, 5, 10, 15], {"level": ["a", "b"]}
    hb.SurvivalForest(random_state=0).fit(table, "years", event=event).save(tmp_path / "m.hbm")
    model, status = hb.load(tmp_path / "m.hbm"), table["status"].to_numpy()
    assert model.causes_ == ("death", "relapse")
    for cause in model.causes_:
        target = SurvivalTarget(
            table["years"].to_numpy(), event=status == cause, cause=1 * (status != "alive")
        )
        assert_near_each_levels_estimate(model, table["level"].to_numpy(), target, times, cause)
    counted = ["relapse"] if "=" in event else model.causes_
    incidence = sum(model.predict_incidence(new, times, cause=cause) for cause in counted)
    np.testing.assert_allclose(model.predict_survival(new, times), 1 - incidence, atol=1e-12)
    assert model.event_ == f"status is {' or '.join(counted)}"
    if "=" in event:  # The risk score is about relapse alone, which a is three times as prone to.
        assert np.divide(*model.predict(new)) == pytest.approx(3, rel=0.25)
        assert np.isinf(model.predict_median(new)[1])
    is_event = np.isin(status, counted)
    assert model.score(table, "years", event="status") == model.score(table, "years", event=is_event)
    with pytest.raises(hb.HornbeamError, match="'relapse'"):
        model.predict_incidence(new, 1, cause="relaps")


def test_naming_the_other_values_as_censored_leaves_one_cause():
    table, model = causes_table(300), hb.SurvivalForest(n_draws=5, random_state=0)
    expected = model.fit(table[["level"]], table["years"], event=table["status"] == "relapse").predict(table)
    model.fit(table, "years", event="status=relapse", censored=["alive", "death"])
    assert model.causes_ == () and np.array_equal(model.predict(table), expected)


def test_a_file_withholds_the_name_of_a_very_rare_cause(tmp_path):
    table = causes_table(300)
    table[0, "status"] = "kuru"
    model = hb.SurvivalForest(n_draws=5, random_state=0).fit(table, "years", event="status")
    model.save(tmp_path / "m.hbm")
    assert b"kuru" not in (tmp_path / "m.hbm").read_bytes() and "kuru" not in str(model)
    assert model.predict_incidence(table, 15, cause="kuru").max() < 0.1


def test_the_restricted_mean_of_yearly_times_is_their_mean():
    rng, code, level = draw_levels(3000)
    year, new = rng.geometric(0.5 - 0.3 * code), {"level": ["a", "b"]}
    model = hb.SurvivalForest(random_state=0).fit({"level": level}, year.clip(max=5), event=year <= 5)
    expected = np.array([year[code == each].clip(max=4).mean() for each in (0, 1)])
    assert model.predict_restricted_mean(new, 4) == pytest.approx(expected, abs=0.04)
    low, high = model.predict_restricted_mean_interval(new, 4, level=0.95).T
    errors = np.array([stats.sem(year[code == each].clip(max=4)) for each in (0, 1)])
    assert np.all((low < expected) & (expected < high)) and high - low == pytest.approx(4 * errors, rel=0.45)
    assert model.predict_median(new)[1] in (3, 4)
    with pytest.warns(hb.HornbeamWarning, match="followed until"):
        assert model.predict_survival(new, 7)[1] == pytest.approx(0.8**7, abs=0.06)


def test_importance_counts_an_effect_that_turns_round():
    rng, code, level = draw_levels(2000)
    X = pl.DataFrame({"level": level, "weak": rng.normal(size=2000), "noise": rng.normal(size=2000)})
    life = rng.weibull(np.array([0.6, 3])[code]) * np.exp(X["weak"].to_numpy() / 6 - code / 8)
    found = hb.SurvivalForest(random_state=0).fit(X, life.clip(max=1.3), event=life < 1.3).importance(X)
    assert found.names == ("level", "weak", "noise") and found.mean[0] > 0.8


def test_a_monotone_curve_never_crosses():
    rng, code, _ = draw_levels(1000)
    model = hb.SurvivalForest(monotone={"x": 1}, random_state=0)
    with pytest.warns(hb.HornbeamWarning, match="By monotone"):  # The true hazards do cross.
        model.fit({"x": code}, rng.weibull(np.array([3, 0.6])[code]) / (1 + code), event=True)
    assert np.diff(model.predict_survival({"x": [0, 1]}, model.unique_times_), axis=0).max() < 1e-6


def constrained_table(kind):
    """The event's hazard rises with x. Each kind makes it easy to see the opposite."""
    rng = np.random.default_rng(0)
    x, wait = rng.random(3000), rng.exponential(size=3000)
    life = wait * np.exp(-2 * x)
    if kind == "causes":  # The other cause falls with x, and faster.
        other = rng.exponential(np.exp(5 * x - 3))
        return {"x": x, "t": np.minimum(life, other), "end": np.where(life < other, "a", "b")}
    if kind == "entry":  # Riskier rows enter later, so they end later.
        return {"x": x, "t": 5 * x + life, "end": ["a"] * 3000, "in": 5 * x}
    return {"x": x, "t": np.ceil(2 * life), "end": ["a"] * 3000}


@pytest.mark.parametrize("kind", ["causes", "entry", "ties"])
def test_monotone_is_about_the_events_own_hazard(kind):
    table, roles = constrained_table(kind), {"event": "end=a", "censored": []}
    roles |= {"entry": "in"} if "in" in table else {}
    model = hb.SurvivalForest(monotone={"x": 1}, calibrate=False, random_state=0).fit(table, "t", **roles)
    assert model.monotone_contradicted_ == ()
    assert np.diff(model.predict_draws({"x": np.linspace(0, 1, 20)}), axis=0).min() > -1e-5
    if kind != "entry":  # There, no rows so far apart are ever at risk together.
        assert np.log(np.divide(*model.predict({"x": [0.7, 0.2]}))) == pytest.approx(1, abs=0.35)
    with pytest.warns(hb.HornbeamWarning, match="By monotone"):
        model.set_params(monotone={"x": -1}).fit(table, "t", **roles)


def test_monotone_is_contradicted_by_early_hazards_that_the_later_ones_cancel():
    rng = np.random.default_rng(0)
    x, model = rng.random(800), hb.SurvivalForest(monotone={"x": 1}, calibrate=False, random_state=0)
    with pytest.warns(hb.HornbeamWarning, match="By monotone"):
        model.fit({"x": x}, rng.weibull(0.6 + 2 * x), event=True)


def test_a_column_that_only_tells_the_entry_is_no_help():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    entry = 50 + 8 * x + rng.normal(size=2000)
    age = (entry**5 + rng.exponential(70**5, 2000)) ** 0.2
    model = hb.SurvivalForest(random_state=0)
    found = model.fit({"x": x}, age.clip(max=entry + 10), event=age < entry + 10, entry=entry).held_out_
    assert found.scores["integrated_brier_score"] > 0.99 * found.baseline["integrated_brier_score"]
    assert found.scores["calibration_error"] < 0.05 and found.since_entry and found.horizon < 10
    assert "no better than ignoring" in str(model) and "after entry miss" in str(model)


def test_calibration_is_judged_only_as_far_as_rows_were_followed():
    rng, code, level = draw_levels(3000)
    life, end = rng.exponential(10 - 5 * code), np.where(code, 1, 30)
    model = hb.SurvivalForest(random_state=0).fit({"level": level}, life.clip(max=end), event=life < end)
    assert model.held_out_.horizon > 5 and model.held_out_.scores["calibration_error"] < 0.07


def test_times_may_be_lengths_of_time():
    X, time, event, _ = lives(200)
    model = hb.SurvivalForest(n_draws=5, random_state=0).fit(X, 20 * time, event=event)
    expected = model.predict_survival(X, [7, 14])
    for times in [timedelta(weeks=1), timedelta(weeks=2)], np.array([1, 2], "timedelta64[W]"):
        np.testing.assert_array_equal(model.predict_survival(X, times), expected)
        np.testing.assert_allclose(model.predict_survival_function(X)[0](times), expected[0], rtol=1e-6)


def test_rows_of_equal_risk_share_a_curve_in_the_report():
    rng, code, level = draw_levels(600, "aaab")
    model = hb.SurvivalForest(random_state=0).fit(
        {"level": level}, rng.exponential(1 + (code < 3)), event=True
    )
    curves = curves_by_risk(model._posterior, model._sample.rows, np.ones(1))
    assert list(curves) == ["lower risk", "higher risk"]
    expected = model.predict_survival({"level": ["a", "b"]}, 1)
    assert [curve[0, 0] for curve in curves.values()] == pytest.approx(expected)


def test_survival_functions_are_the_curves():
    X, time, event, _ = lives(600)
    model = hb.SurvivalForest(n_draws=10, random_state=0).fit(X, time, event=event)
    functions, expected = model.predict_survival_function(X), model.predict_survival(X, [0.3, 0.9])
    np.testing.assert_allclose([each([0.3, 0.9]) for each in functions], expected, rtol=1e-6)
    assert functions[599](0.9) == pytest.approx(expected[599, 1]) and np.ndim(functions[0](0.9)) == 0
    np.testing.assert_allclose(functions[300].y, model.predict_survival_function(X, True)[300], rtol=1e-6)


def test_scikit_survivals_scorers_take_the_model():
    metrics, (X, time, event, _) = pytest.importorskip("sksurv.metrics"), lives(400)
    y, times = np.rec.fromarrays([event, time], names="event,time"), np.linspace(0.2, 1, 5)
    model = hb.SurvivalForest(n_draws=10, random_state=0)
    scorer = metrics.as_integrated_brier_score_scorer(model, times).fit(X, y)
    expected = metrics.integrated_brier_score(y, y, model.fit(X, y).predict_survival(X, times), times)
    assert scorer.score(X, y) == pytest.approx(-expected)
    assert model.score(X, y) == pytest.approx(
        metrics.concordance_index_censored(event, time, model.predict(X))[0]
    )


@pytest.mark.parametrize(
    ("y", "roles", "cause"),
    [
        ([1, 2, 3], {}, "as `event`"),
        ([1, -2, 3], {"event": True}, "negative in row 1"),
        ([1, 2, 3], {"event": [0, 0, 0]}, "No row had"),
        ([0, 0, 0], {"event": True}, "Every duration is 0"),
        ([1, 2, 3], {"event": [1, None, 0]}, "blank in row 1"),
        ([1, 2, 3], {"event": True, "entry": [0, 2.5, 1]}, "entry is later than the duration in row 1"),
        ([1, 2, 3], {"event": True, "entry": [0, -1, 1]}, "entry is negative in row 1"),
        ([1, 2, 3], {"event": True, "entry": [0, 1, None]}, "entry is blank"),
    ],
)
def test_refusals(y, roles, cause):
    with pytest.raises(hb.HornbeamError, match=cause):
        hb.SurvivalForest().fit(np.eye(3), y, **roles)


@pytest.mark.parametrize(
    ("y", "roles"),
    [
        ([5] * 12, {"event": True}),
        ([0] * 11 + [4], {"event": [1] * 11 + [0]}),
        ([0] * 6 + [4] * 6, {"event": [0] * 6 + [1] * 6}),
        (range(1, 13), {"event": [1] + [0] * 11}),
        (range(1, 13), {"event": [0] * 11 + [1]}),
        (range(1, 13), {"event": True, "entry": np.arange(12) + 0.5}),
        (range(12), {"event": [0, 1, 2] * 4, "sample_weight": [1, 1, 0] * 4}),
        (10.0 ** np.arange(-60, 60, 10), {"event": [0, 1, 2] * 4}),
    ],
)
def test_odd_little_tables_give_proper_curves(y, roles):
    X = np.arange(12)[:, None] % 5
    with np.errstate(all="raise", under="ignore"):
        model = hb.SurvivalForest(random_state=0).fit(X, np.array(y), **roles)
        curves = model.predict_survival(X, model.unique_times_)
        means = model.predict_restricted_mean_interval(X, model.follow_up_)
        assert not np.isnan(model.predict_median_interval(X)).any()
    assert np.all((curves >= 0) & (curves <= 1)) and np.diff(curves).max() < 1e-12 and curves.min() < 0.99
    assert np.all((means >= 0) & (means <= model.follow_up_ * (1 + 1e-9)))

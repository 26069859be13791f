"""Each tolerance is at least four standard errors, a false-alarm rate under 1e-4."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats

import hornbeam as hb
from hornbeam.forest.families.scoring.durations import brier_scores, concordance, kaplan_meier
from hornbeam.forest.families.target import SurvivalTarget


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
        (days.astype("timedelta64[D]"), event + 1),
        (days, np.where(event, "Dead", "alive")),
    ]:
        np.testing.assert_array_equal(model.fit(X, y, event=given).predict(X), expected)


def test_nothing_is_claimed_past_the_follow_up():
    X, time, event, _ = lives(600)
    model = hb.SurvivalForest(random_state=0).fit(X, time.clip(max=0.2), event=event & (time < 0.2))
    assert np.isinf(model.predict_median(X)).all()
    with pytest.warns(hb.HornbeamWarning, match="followed until about 0.2"):
        model.predict_survival(X, 1)


def test_scores_match_their_definitions():
    rng = np.random.default_rng(0)
    time, event, risk = rng.integers(1, 9, 40) * 1.0, rng.random(40) < 0.7, rng.integers(5, size=40)
    agreements = [
        0.5 + np.sign(risk[i] - risk[j]) / 2
        for i, j in itertools.permutations(range(40), 2)
        if event[i] and (time[i], False) < (time[j], not event[j])
    ]
    assert concordance(SurvivalTarget(time, event=event), risk, np.zeros(40)) == pytest.approx(
        np.mean(agreements)
    )
    # Weighted for censoring, a constant guess scores as it would against the Kaplan-Meier share.
    (alive,), _ = kaplan_meier(SurvivalTarget(time, event=event), np.array([4.5]))
    score = brier_scores(SurvivalTarget(time, event=event), np.full((40, 1), 0.3), np.array([4.5]))
    assert score[0] == pytest.approx(alive * 0.7**2 + (1 - alive) * 0.3**2)


@pytest.mark.parametrize(
    ("y", "event", "cause"),
    [
        ([1, 2, 3], None, "as `event`"),
        ([1, -2, 3], True, "negative in row 1"),
        ([1, 2, 3], [0, 0, 0], "No row had"),
        ([1, 2, 3], [1, 2, 3], "which of them mean censored"),
        ([1, 2, 3], ["a", "b", "a"], "nothing says which"),
        ([1, 2, 3], [1, None, 0], "blank in row 1"),
    ],
)
def test_refusals(y, event, cause):
    with pytest.raises(hb.HornbeamError, match=cause):
        hb.SurvivalForest().fit(np.eye(3), y, event=event)

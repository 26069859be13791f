"""Several arms, doses and censored outcomes. A tolerance is at least four standard errors."""

import copy
import functools
import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

import hornbeam as hb
from hornbeam.forest.fitting import censored_effect
from hornbeam.forest.posterior.model_file.container import read_container, write_container

QUICK = {"n_draws": 30, "n_burn": 30, "n_chains": 1, "random_state": 0}
TINY = QUICK | {"n_trees": 2, "n_draws": 4, "n_burn": 1}


@functools.cache
def three_arms():
    rng = np.random.default_rng(0)
    X = {"x": rng.normal(size=2000), "smokes": rng.random(2000) < 0.5}
    chances = softmax(np.outer(X["x"], [0, 0.7, -0.7]), axis=1)
    arm = (rng.random((2000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    y = 2 * X["x"] + (arm == 1) * (1 + X["x"]) + (arm == 2) * 3 * X["smokes"] + rng.normal(size=2000)
    model = hb.CausalForest(**QUICK).fit(X, y, treatment=np.array(["Placebo", "A", "B"])[arm])
    return model, X, arm, chances


def test_each_arm_is_compared_with_the_control_over_all_rows():
    model, X, arm, chances = three_arms()
    effects = np.column_stack([1 + X["x"], 3 * X["smokes"]])
    assert model.arms_ == ("Placebo", "A", "B") and np.abs(model.predict(X) - effects).mean() < 0.25
    assert np.abs(model.predict_propensity(X) - chances).mean() < 0.04
    for place, name in enumerate("AB"):
        for among, rows in ("all", arm >= 0), ("treated", arm == place + 1), ("untreated", arm == 0):
            found = model.average_effect(among, arm=name)
            assert found.mean == pytest.approx(effects[rows, place].mean(), abs=0.28)
            assert found.n_rows == rows.sum() and f"treatment = {name}, rather than Placebo" in str(found)
    assert model.predict_interval(X).shape == (2000, 2, 2) and model.predict_draws(X).shape == (2000, 2, 30)
    assert hb.who_benefits(model, X, arm="B")[0].columns == ("smokes",)


def test_a_contrast_is_a_model_of_two_arms(tmp_path):
    model, X, *_ = three_arms()
    model.contrast("B").save(tmp_path / "b.hbm")
    for one in model.contrast("b"), hb.load(tmp_path / "b.hbm"):
        assert one.arms_ == ("Placebo", "B") and np.array_equal(one.predict(X), model.predict(X, arm="B"))
        assert one.average_effect().mean == model.average_effect(arm="B").mean
        assert one.importance().names[0] == "smokes"


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda model: model.average_effect(), "Name one as `arm`: 'A', 'B'"),
        (lambda model: model.average_effect(arm="Placebo"), "is the control"),
        (lambda model: model.average_effect(arm="C"), "no arm"),
        (lambda model: model.average_effect(arm="A", measure="survival"), "without events"),
        (lambda model: model.importance(), "model.contrast"),
        (lambda model: model.summary().effects, "`contrasts`"),
    ],
)
def test_an_answer_for_several_arms_is_never_silently_the_first_arms(ask, cause):
    with pytest.raises(hb.HornbeamError, match=cause):
        ask(three_arms()[0])


def test_a_dose_has_the_effect_of_one_more_unit():
    rng = np.random.default_rng(0)
    X = {"x": rng.normal(size=2000), "old": rng.random(2000) < 0.5}
    dose, effects = 500 + 100 * (X["x"] + rng.normal(size=2000)), 0.01 + 0.02 * X["old"]
    y = 3 * X["x"] + effects * (dose - 500) + rng.normal(size=2000)
    model = hb.CausalForest(**QUICK).fit(X, y, treatment=dose)
    assert model.arms_ == () and np.abs(model.predict(X) - effects).mean() < 0.001
    assert np.abs(model.predict_propensity(X) - 500 - 100 * X["x"]).mean() < 15
    found = model.average_effect(X["old"])
    # Least squares' standard error is 1 / (100 sqrt(1000)).
    assert found.mean == pytest.approx(0.03, abs=0.0014) and 0.00027 < found.draws.std() < 0.0004
    with pytest.raises(hb.HornbeamError, match="among cannot be 'treated'"):
        model.average_effect("treated")


def test_a_dose_changes_a_probability_and_a_copy_of_it_leaves_no_answer():
    rng = np.random.default_rng(0)
    x, dose = rng.normal(size=2000), rng.uniform(0, 10, 2000)
    y = rng.random(2000) < 0.2 + 0.05 * dose
    found = hb.CausalForest(**QUICK).fit({"x": x}, y, treatment=dose).average_effect()
    assert found.mean == pytest.approx(0.05, abs=0.015) and "percentage points" in str(found)
    assert "cannot answer" in str(hb.CausalForest(**QUICK).fit({"x": 2 * dose}, y, treatment=dose))[:30]


@pytest.mark.parametrize(
    ("n_values", "roles", "n_arms"), [(3, {}, 3), (3, {"dose": True}, 0), (7, {}, 0), (7, {"control": 2}, 7)]
)
def test_a_few_numbers_are_arms(n_values, roles, n_arms):
    y, z = np.random.default_rng(0).normal(size=63), np.arange(63) % n_values
    model = hb.CausalForest(**TINY).fit({"y": y, "z": z}, "y", treatment="z", **roles)
    assert len(model.arms_) == n_arms and model.arms_[:1] == (roles.get("control", 0),)[:n_arms]


@pytest.mark.parametrize("is_tied", [True, False])
def test_a_bare_censored_trial_is_kaplan_and_meiers(is_tied, monkeypatch):
    monkeypatch.setattr(censored_effect, "_MAX_PERIODS", 150)
    rng, z = np.random.default_rng(0), np.arange(1000) % 2
    life, limit = rng.exponential(5 + 3 * z), rng.uniform(0, 15, 1000)
    life, limit = (np.floor(life), np.floor(limit)) if is_tied else (life, limit)
    table = {"time": np.minimum(life, limit), "dead": life <= limit, "z": z}
    model = hb.CausalForest(**QUICK).fit(table, "time", treatment="z", event="dead", horizon=6)
    curves = [
        stats.ecdf(stats.CensoredData.right_censored(table["time"][z == arm], ~table["dead"][z == arm])).sf
        for arm in (0, 1)
    ]
    times = (np.arange(6000) + 0.5) / 1000
    survival, gaps = model.average_effect(), curves[1].evaluate(times) - curves[0].evaluate(times)
    assert survival.mean == pytest.approx(curves[1].evaluate(6) - curves[0].evaluate(6), abs=0.002)
    assert model.average_effect(measure="restricted_mean").mean == pytest.approx(6 * gaps.mean(), abs=0.01)
    widths = [np.diff([end.evaluate(6) for end in curve.confidence_interval()])[0] for curve in curves]
    assert survival.high - survival.low == pytest.approx(np.hypot(*widths), rel=0.05)


def test_censoring_may_follow_the_columns():
    """The frail are treated more, and treated ones drop out. Ignoring that would show a gain of 0.1."""
    rng = np.random.default_rng(0)
    frail = rng.random(6000) < 0.5
    z = rng.random(6000) < expit(frail - 0.5)
    life, limit = rng.exponential(np.where(frail, 3, 20)), rng.exponential(np.where(frail & z, 3, 40))
    model = hb.CausalForest(**QUICK)
    model.fit({"frail": frail}, np.minimum(life, limit), treatment=z, event=life < limit, horizon=4)
    assert model.horizon_ == 4 and model.average_effect().mean == pytest.approx(0, abs=0.055)
    assert model.average_effect(measure="restricted_mean").mean == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ({"event": "status=dead", "censored": "alive"}, "no competing causes"),
        ({"event": "died", "horizon": 100}, "followed past 59"),
        ({"event": "died", "horizon": 0.5}, "at least 3 events"),
        ({"horizon": 5}, "for a censored outcome"),
        ({"dose": True, "control": 0}, "no control"),
    ],
)
def test_refusals(roles, cause):
    row = np.arange(60)
    table = {
        "t": row + 1,
        "z": row % 2,
        "status": np.array(["dead", "alive", "moved"])[row % 3],
        "died": row % 3 == 0,
    }
    with pytest.raises(hb.HornbeamError, match=cause):
        hb.CausalForest(**TINY).fit(table, "t", treatment="z", **roles)


def places_in(value, path=()):
    """The path to every part of some JSON."""
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in parts:
        yield (*path, key)
        yield from places_in(part, (*path, key))


def altered(description, arrays):
    """The file with each part that is a causal forest's own removed, or replaced by something else."""
    own = {name: description[name] for name in ("attributes", "family", "companions") if name in description}
    if "companions" in own:  # The others are like the first.
        own["companions"] = own["companions"][:1]
    paths = [path for path in places_in(own) if "terms" not in path[:-2]]
    paths += [("terms", name) for name in description["terms"]]
    for (*above, last), new in itertools.product(paths, ["removed", None, -1, "x"]):
        changed = holder = copy.deepcopy(description)
        for key in above:
            holder = holder[key]
        if new == "removed":
            del holder[last]
        else:
            holder[last] = new
        yield changed, arrays
    for name in (name for name in arrays if "trace." in name and "companion_2" not in name):
        yield description, {other: array for other, array in arrays.items() if other != name}
        yield description, arrays | {name: np.column_stack([arrays[name]] * 2)}


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
@pytest.mark.parametrize("kind", ["format 2", "dose", "censored arms"])
def test_an_altered_file_is_refused_or_works(kind, tmp_path):
    from tests.released_models.make import table

    X, row, path = table(90)[["size", "open"]], np.arange(90), tmp_path / "m.hbm"
    if kind == "format 2":
        X, path = table(90), Path(__file__).parents[2] / "released_models/format_2/binary_effect.hbm"
    else:
        roles = (
            {"treatment": row * 7 % 13}
            if kind == "dose"
            else {"treatment": row // 2 % 3, "event": row % 5 > 0}
        )
        hb.CausalForest(**TINY).fit(X, row * 11 % 17, **roles).save(path)
    description, arrays = read_container(path)
    del description["sha256"]
    n_refused = 0
    for parts in altered(description, arrays):
        write_container(tmp_path / "altered.hbm", *parts)
        try:
            model = hb.load(tmp_path / "altered.hbm")
        except hb.HornbeamError:
            n_refused += 1
            continue
        assert model.summary().to_dict() and "effect" in str(model)
        assert np.isfinite(model.predict(X[:3])).all() and np.isfinite(model.predict_propensity(X[:3])).all()
    assert n_refused > 50


def test_a_curved_response_to_a_dose_leads_the_summary(tmp_path):
    """A hinge at 5 fits this parabola with the slopes 5 and -5, each with a standard error near 0.15."""
    rng = np.random.default_rng(0)
    X, dose = {"a": rng.normal(size=400)}, rng.uniform(0, 10, 400)
    model = hb.CausalForest(n_chains=1, n_draws=30, n_jobs=1, random_state=0)
    with pytest.warns(hb.HornbeamWarning, match="curved"):
        model.fit(X, -((dose - 5) ** 2) + rng.normal(size=400), treatment=dose).save(tmp_path / "m.hbm")
    slopes = [model.traces_[name].mean() for name in ("slope_below", "slope_above")]
    assert slopes == pytest.approx([5, -5], abs=0.8)
    assert str(hb.load(tmp_path / "m.hbm").summary()).startswith("The response is curved")
    for straight in 2 * dose, dose * X["a"], 0 * dose:
        assert "curved" not in str(model.fit(X, straight + rng.normal(size=400), treatment=dose).summary())

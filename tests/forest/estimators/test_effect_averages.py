"""Corrected averages, beside textbook estimates. A tolerance is at least four standard errors."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import hornbeam as hb
from hornbeam.forest.fitting import counts

QUICK = {"n_draws": 40, "n_burn": 30, "n_chains": 1, "random_state": 0}


def fit(X, y, z, weight=None, options=None, **roles):
    return hb.CausalForest(**QUICK | (options or {})).fit(X, y, weight, treatment=z, **roles)


def assert_like_welch(found, treated, others):
    test = stats.ttest_ind(treated, others, equal_var=False)
    low, high = test.confidence_interval()
    assert found.mean == pytest.approx((low + high) / 2, abs=0.1 * (high - low))
    assert found.high - found.low == pytest.approx(high - low, rel=0.15)


def test_no_row_is_left_out_and_a_bare_trial_is_welchs():
    rng, z = np.random.default_rng(0), np.arange(2000) < 12
    y = rng.normal(size=2000) + 100 * (np.arange(2000) < 9)
    model = fit({"z": z, "y": y}, "y", "z")
    assert len(model.outliers_) == 0 and model.average_effect().mean == pytest.approx(75, abs=2)
    assert_like_welch(model.average_effect(), y[z], y[~z])


def test_a_lone_large_outcome_is_kept_with_a_warning():
    y = np.append(np.random.default_rng(0).normal(size=199), 9500)
    with pytest.warns(hb.HornbeamWarning, match="Kept outcomes .* 9,500"):
        assert fit({"y": y, "z": np.arange(200) % 2}, "y", "z").average_effect().mean > 90


def test_a_planned_subgroup_is_not_shrunk():
    rng = np.random.default_rng(0)
    X, z, mask = rng.normal(size=(2000, 15)), rng.random(2000) < 0.5, np.arange(2000) % 10 == 0
    X[:, 0], y = mask, 0.4 * z * mask + rng.normal(size=2000)
    model = fit(X, y, z, options={"n_draws": 400, "thin": 1})
    inside, outside = model.average_effect(mask), model.average_effect(~mask)
    assert_like_welch(inside, y[mask & z], y[mask & ~z])
    # Draws of disjoint rows are independent, and those of all rows are their mixture's.
    assert abs(np.corrcoef(inside.draws, outside.draws)[0, 1]) < 0.25
    assert np.corrcoef(0.1 * inside.draws + 0.9 * outside.draws, model.average_effect().draws)[0, 1] > 0.98
    assert model.average_effect(mask, X=X).to_dict() == inside.to_dict()
    assert copy.deepcopy(model).average_effect(mask).to_dict() == inside.to_dict()
    with pytest.raises(hb.HornbeamError, match="holds no rows"):
        pickle.loads(pickle.dumps(model)).average_effect(mask)
    assert model.average_effect(z).mean == pytest.approx(model.average_effect("treated").mean)
    with pytest.warns(hb.HornbeamWarning, match="too few"):
        assert not model.average_effect(mask & z).corrected


def test_a_coin_flip_does_nothing_to_outcomes_that_grow_with_size():
    """If each run errs 5% of the time, four of eight do once in 2,700 tries."""
    n_averages = n_subgroups = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        size = rng.lognormal(5, 1.5, 500)
        summary = fit({"size": size}, size * rng.beta(2, 1, 500), rng.random(500) < 0.5).summary()
        n_averages += not summary.effects["all"].low < 0 < summary.effects["all"].high
        n_subgroups += bool(summary.subgroups)
    assert n_averages < 4 and n_subgroups < 4


def test_quiet_rows_have_narrow_intervals():
    rng = np.random.default_rng(0)
    x, z = rng.random(1500), rng.random(1500) < 0.5
    y = z * np.sin(9 * x) + np.where(x > 0.5, 3, 0.3) * rng.normal(size=1500)
    widths = np.diff(fit({"x": x}, y, z).predict_interval({"x": x}))[:, 0]
    assert widths[x > 0.6].mean() > 2 * widths[x < 0.4].mean()


def test_other_rows_are_corrected_by_their_own_outcomes(tmp_path):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=4000), rng.random(4000) < 0.5
    table = pd.DataFrame({"x": x, "z": np.where(z, "drug", "placebo")})
    table["y"] = 50 + 5 * x + z * np.where(np.arange(4000) < 1000, 1, 3) + rng.normal(size=4000)
    fit(table[:1000], "y", "z").save(tmp_path / "m.hbm")
    model, later = hb.load(tmp_path / "m.hbm"), table[1000:]
    found = model.average_effect(X=later, y="y", treatment="z")
    assert found.corrected and found.mean == pytest.approx(3, abs=0.2) and found.high - found.low < 0.22
    assert model.average_effect(X=later, y=later["y"], treatment=later["z"]).to_dict() == found.to_dict()
    assert model.average_effect(X=later).to_dict() == found.to_dict()
    assert "not corrected" not in repr(hb.who_benefits(model, later))
    for untreated in later[["x"]], later.assign(y=np.nan), later.assign(z="placebo"):
        assert "not corrected by the outcomes, so it may be too sure: to correct it, give" in " ".join(
            repr(hb.who_benefits(model, untreated)).split()
        )
    for given, cause in [
        ({"y": "y"}, "Give `treatment`"),
        ({"y": "y", "treatment": ["other"] * 3000}, "no arm of the fit"),
        ({"y": "y", "treatment": "z", "event": z[1000:]}, "not censored"),
    ]:
        with pytest.raises(hb.HornbeamError, match=cause):
            model.average_effect(X=later, **given)


def test_a_loaded_model_is_no_surer_of_its_own_rows_than_the_fit_was():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1200, 4)), columns=list("abcd")).assign(z=rng.random(1200) < 0.5)
    table["y"] = table.eval("3 * a * b + 3 * sin(2 * c) + z") + rng.normal(size=1200)
    own, others = table[:600].sample(frac=1, random_state=0), table[600:]
    model = fit(table[:600], "y", "z")
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.average_effect(X=own).draws.std() == pytest.approx(
        model.average_effect().draws.std(), rel=0.01
    )
    expected = model.average_effect(table["d"][:600] > 0).draws.std()
    assert loaded.average_effect(own["d"] > 0, X=own).draws.std() == pytest.approx(expected, rel=0.25)
    of_others = [loaded.average_effect(X=rows).draws.std() for rows in (others, others[1:])]
    assert of_others[0] == pytest.approx(of_others[1], rel=0.03)


def test_other_rows_are_read_as_the_fit_read_its_own():
    rng = np.random.default_rng(0)
    z, life = rng.random(800) < 0.5, rng.exponential(size=800) + 0.01
    table = pd.DataFrame({"z": z, "y": life * (1 + z), "s": rng.choice(3, 800), "n": rng.uniform(1, 2, 800)})
    table["left"], (early, later) = rng.random(800) < 0.2, (slice(400), slice(400, None))
    given = {"X": table[later], "treatment": "z"}
    model = fit(table[early], "s=2", "z", "n")
    assert (
        model.average_effect(X=table[later]).mean
        == model.average_effect(y="s=2", sample_weight="n", **given).mean
    )
    model = fit(table[early], "y", "z", event="left", censored=True, horizon=1)
    expected = model.average_effect(y="y", event=~table["left"][later], **given)
    assert model.average_effect(X=table[later]).mean == expected.mean
    of_logs = fit(table[early][["s"]], np.log(table["y"][early]), table["z"][early])
    with pytest.warns(hb.HornbeamWarning, match="not corrected"):
        of_logs.average_effect(X=table[later])


def test_subgroups_follow_weights():
    rng = np.random.default_rng(0)
    a, b, z = rng.integers(2, size=(3, 1200))
    X = {"a": a, "b": b}
    model = fit(X, z * (10 * a + 4 * b) + rng.normal(size=1200), z, np.where(b == 1, 9, 1))
    found = hb.who_benefits(model, X, max_rules=1, max_conditions=1)
    assert (found[0].effect.mean, found.otherwise.mean) == pytest.approx((13.6, 3.6), abs=0.5)


@pytest.mark.parametrize("scale", [1, 1000])
def test_counted_rows_are_their_cases(scale, monkeypatch):
    monkeypatch.setattr(counts, "MAX_COPIES", 1000)
    monkeypatch.setattr(counts, "N_PIECES", 200)
    rows = [
        (sex, age, z, cured, scale * (k if cured else 1000 - k))
        for sex in "mf"
        for age in ("young", "old")
        for z in (0, 1)
        for cured in (0, 1)
        for k in [200 + 300 * z * (sex == "m")]
    ]
    table = pd.DataFrame(rows, columns=["sex", "age", "z", "cured", "n"])
    summary = fit(table, "cured", "z", "n", {"weights": "counts"}).summary()
    (found,), error = summary.subgroups, np.sqrt((0.25 + 0.16) / (2000 * scale))
    assert found.text == "sex is m" and found.effect.n_rows == 4000 * scale
    assert found.effect.mean == pytest.approx(0.3, abs=error)
    assert found.effect.draws.std() == pytest.approx(error, rel=0.15)


def test_rows_are_compared_within_sites_that_treat_unequally():
    rng, site = np.random.default_rng(0), np.arange(1200) // 40
    level = rng.normal(size=30)[site]
    z = rng.random(1200) < expit(level)
    model = fit(rng.normal(size=(1200, 2)), 5 * level + z + rng.normal(size=1200), z, groups=site)
    found = model.average_effect()
    assert found.mean == pytest.approx(1, abs=0.3) and 0.04 < found.draws.std() < 0.11


def test_pairs_are_a_paired_test():
    rng, z = np.random.default_rng(0), np.arange(30) % 2
    y = np.repeat(10 * rng.normal(size=15), 2) + z + rng.normal(size=30)
    found = fit({"y": y, "z": z}, "y", "z", groups=np.arange(30) // 2).average_effect()
    low, high = stats.ttest_rel(y[1::2], y[::2]).confidence_interval()
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.12 * (high - low))


def test_overlap_is_answered_where_no_other_average_is():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=1500)
    z = rng.random(1500) < x / 2
    model = fit({"x": x}, 3 * x + z * (1 + x) + rng.normal(size=1500), z)
    answerable = {among for among, each in model.summary().effects.items() if each.answerable}
    assert answerable == {"overlap"} and model.average_effect("overlap").mean == pytest.approx(2, abs=0.4)
    assert str(model).startswith("In the rows that overlap, treatment = True")
    with pytest.warns(hb.HornbeamWarning, match="is a guess for 6"):
        model.predict({"x": x})


def test_words_tables_and_axes_name_the_class_in_one_unit():
    rng = np.random.default_rng(0)
    X, drug = {"age": rng.uniform(20, 70, 400)}, rng.random(400) < 0.5
    model = fit(X, np.where(rng.random(400) < 0.3 + 0.4 * drug, "cured", "not cured"), drug)
    found, text = model.average_effect(), str(model)
    assert found.mean < 0 and "on the chance that y is not cured" in str(found)
    points = f"{-100 * found.mean:.3g}"
    assert f"by {points} percentage points" in text and f" -{points} " in text
    ax = hb.plot.effects(model, X)
    assert "not cured" in ax.get_ylabel().replace("\n", " ")
    assert ax.lines[0].get_ydata().mean() == pytest.approx(100 * model.predict(X).mean(), rel=0.01)


def test_chains_that_disagree_say_so_first(monkeypatch):
    rng = np.random.default_rng(0)
    given = rng.normal(size=(100, 2)), rng.normal(size=100), np.arange(100) % 2
    options = {"n_chains": 2, "n_draws": 100}
    model = fit(*given, options=options)
    assert "disagree" not in str(model)
    model._posterior.traces["effect_all"][:100] += 1
    assert str(model).startswith("The chains disagree (R-hat 1.") and "disagree" in model.summary().notes[0]
    monkeypatch.setattr("hornbeam.forest.models.effect_summary.rhat", lambda draws: 2.35)
    with pytest.warns(hb.HornbeamWarning, match="R-hat 2.35"):
        fit(*given, options=options)


def test_a_small_arm_that_is_unlike_the_large_one_decides_how_the_chains_start():
    """As in Hill's (2011) surface B, the control's outcome is exponential and the treated arm's is linear."""
    rng = np.random.default_rng(0)
    X, z = rng.normal(size=(750, 8)), rng.random(750) < 0.18
    line = X.sum(axis=1) * 0.3
    y = np.where(z, line + 40, 25 * np.exp(line)) + rng.normal(size=750)
    errors = []
    for seed in range(6):
        model = fit(X, y, z, options={"random_state": seed})
        treated = model._posterior.predict(model._posterior.family.outcomes_and_effects, model._bin(X))
        errors.append(np.std(treated.sum(axis=1) - line))
    assert np.mean(errors) < 0.9  # Each is 0.75 +- 0.09, and about 1.25 where the baseline grows first.

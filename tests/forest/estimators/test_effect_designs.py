"""What a study's design means for its effects: groups, weights, late events, and arms that are numbers."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from tests.forest.estimators.test_effect_averages import assert_like_welch, fit


@pytest.mark.parametrize("role", ["groups", "sample_weight"])
def test_other_rows_cannot_forget_the_groups_or_weights_of_the_fit(role, tmp_path):
    rng, site = np.random.default_rng(0), np.arange(300) % 20
    y = 2 * rng.normal(size=20)[site] + rng.normal(size=300)
    table = {"x": rng.normal(size=300), "z": site % 2, "y": y, "site": site + 1}
    model = hb.CausalForest(n_draws=40, n_burn=30, n_chains=1, random_state=0)
    model.fit(table, "y", treatment="z", **{role: "site"}).save(tmp_path / "model.hbm")
    loaded, own = hb.load(tmp_path / "model.hbm"), model.average_effect()
    assert any(note.endswith(" site.") for note in loaded.summary().notes)
    with pytest.raises(InputError, match=f"Give these rows' `{role}` too"):
        loaded.average_effect(X=table, y="y", treatment="z")
    found = loaded.average_effect(X=table, y="y", treatment="z", **{role: "site"})
    assert found.high - found.low == pytest.approx(own.high - own.low, rel=0.25)


def test_sites_that_were_treated_at_random_are_alike_in_their_rows_columns():
    rng, site = np.random.default_rng(0), np.arange(400) % 16
    X = rng.normal(size=(400, 4))
    model = fit(X, rng.normal(size=16)[site] + rng.normal(size=400), site % 2, groups=site)
    assert model.predict_propensity(X).std() < 0.08
    assert model.average_effect().unsupported == 0


def test_the_horizon_is_among_the_events_however_late_they_start():
    rng, z = np.random.default_rng(0), np.arange(400) % 2
    life = 105 + z + 1.4 * rng.normal(size=400)
    model = fit({"life": life, "z": z}, "life", "z", event=np.ones(400, bool))
    assert 105 <= model.horizon_ <= 106.5
    passed = life > model.horizon_
    assert model.average_effect().mean == pytest.approx(
        passed[z == 1].mean() - passed[z == 0].mean(), abs=0.02
    )


def test_a_wild_dose_is_named():
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 10, 200)
    y, dose[0] = dose + rng.normal(size=200), 999
    with pytest.warns(hb.HornbeamWarning, match="doses lie far beyond .* 999"):
        fit(rng.normal(size=(200, 1)), y, dose)


def test_the_sentences_say_who_is_harmed_and_name_an_arm_that_is_a_number():
    rng, mg = np.random.default_rng(0), np.arange(450) % 3
    kind = rng.choice(["a", "b", "c"], 450)
    y = (
        (mg == 2) * np.where(kind == "a", -4, 3)
        + (mg == 1) * np.where(kind == "a", 1, 5)
        + rng.normal(size=450)
    )
    model = fit({"kind": kind, "mg": mg, "y": y}, "y", "mg")
    harmed, helped = (hb.who_benefits(model, {"kind": kind}, arm=arm) for arm in (2, 1))
    assert harmed.otherwise.mean == pytest.approx(-4, abs=0.8)
    assert "The effect of mg = 2 is clearly higher" in str(harmed) and "the other way: -" in str(harmed)
    assert len(helped) == 1 and "the other way" not in str(helped)


def test_two_classes_in_a_trial_of_sites_are_compared_as_the_sites_rates_are():
    rng, site = np.random.default_rng(0), np.arange(640) % 16
    cured = rng.random(640) < 0.3 + 0.3 * (site % 2) + rng.uniform(-0.1, 0.1, 16)[site]
    rates = np.bincount(site, cured) / 40
    found = fit({"cured": cured, "z": site % 2}, "cured", "z", groups=site).average_effect()
    assert_like_welch(found, rates[1::2], rates[::2])

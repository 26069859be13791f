"""The screening of a wide table's columns before an effect is fitted."""

from dataclasses import replace

import numpy as np
import pytest
import scipy

import hornbeam as hb
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.treatment_likelihood import TreatmentTarget
from hornbeam.forest.fitting.causal import sample_nuisance
from hornbeam.forest.fitting.screening import ScoreTests, on_all_features, useful_features, with_features
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.samplers.trees import Features
from hornbeam.table.binning import Binner
from hornbeam.table.columns import learn_table

N_ROWS, N_COLUMNS = 2500, 110


def training_of(X, target, *, are_counts=False):
    table = learn_table(X)
    binner = Binner.learn(table)
    return Training(binner, Features.of(binner.transform(table)), target, are_counts)


def kept(x, y, treatment):
    training = training_of(x, TreatmentTarget(y, treatment=treatment))
    return useful_features(training, [y], np.zeros(x.shape[1], bool), np.random.default_rng(0))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x(rng):
    return rng.normal(size=(N_ROWS, N_COLUMNS))


@pytest.mark.parametrize("is_dose", [False, True])
def test_each_kind_of_useful_column_is_kept(x, rng, is_dose):
    x[:, 6] = np.sign(x[:, 6])
    dose = x[:, 1] + rng.normal(size=N_ROWS)
    treatment = dose if is_dose else (dose > 0).astype(np.int32)
    baseline = np.cos(2 * x[:, 2]) + x[:, 3] * x[:, 4] + x[:, 5] * (1 + x[:, 6])
    y = baseline + (treatment - treatment.mean()) * x[:, 7] + np.exp(x[:, 8] / 3) * rng.normal(size=N_ROWS)
    is_kept = kept(x, y, treatment)
    assert is_kept[1:9].all()
    assert is_kept.sum() < 30


@pytest.mark.parametrize("of_outcome", [False, True])
def test_all_columns_are_kept_where_each_matters_a_little(x, rng, of_outcome):
    total = x.sum(axis=1) / N_COLUMNS**0.5 / 3  # Each column's z is about 1.5.
    y = total * of_outcome + rng.normal(size=N_ROWS)
    assert kept(x, y, (total * (not of_outcome) > rng.normal(size=N_ROWS)).astype(np.int32)).all()


@pytest.mark.parametrize("seed", range(3))
def test_faint_confounders_are_kept_if_together_they_move_the_average(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N_ROWS, N_COLUMNS))
    total = x[:, 10:30].sum(axis=1)  # Each column's z is about 2, and they bias the average by 1.6 errors.
    treated = rng.random(N_ROWS) < scipy.special.expit(0.08 * total)
    assert kept(x, 0.04 * total + treated + rng.normal(size=N_ROWS), treated.astype(np.int32)).all()


def test_a_confounder_that_is_only_an_interaction_is_kept(x, rng):
    product = x[:, 10] * x[:, 90]  # Its z is about 8 for each of the two.
    treated, y = rng.random((2, N_ROWS)) < scipy.special.expit(0.4 * product)
    is_kept = kept(x, y / 1, treated.astype(np.int32))
    assert is_kept[[10, 90]].all()
    assert is_kept.sum() < 30


def test_pairs_are_tested_across_blocks_as_by_a_correlation(rng):
    x = rng.normal(size=(1000, 300))
    ranks = scipy.stats.rankdata(x, axis=0) - 500.5
    residuals = rng.choice([-1, 1], 1000) + x[:, 3] * x[:, 280] / 4
    p_values = ScoreTests(training_of(x, Target(residuals))).of_pairs(residuals)
    assert np.flatnonzero(p_values < 1e-4).tolist() == [3, 280]  # A false alarm has a chance under 1 in 50.
    z = np.corrcoef(ranks[:, 3] * ranks[:, 280], residuals)[0, 1] * 1000**0.5
    assert scipy.special.chdtri(1, p_values[3] / 150) ** 0.5 == pytest.approx(z, rel=0.15)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_useless_columns_have_their_stated_distributions(rng, is_weighted):
    n_rows, X = 1000, {}
    for j in range(200):
        X[f"a{j}"] = np.where(rng.random(n_rows) < 0.2, np.nan, rng.lognormal(size=n_rows))
        X[f"b{j}"] = rng.choice(list("pqrst"), n_rows)
    weight = rng.integers(1, 9, n_rows) / 1 if is_weighted else None
    p_values, scores = ScoreTests(training_of(X, Target(np.zeros(n_rows), weight))).of(
        rng.normal(size=n_rows)
    )
    # Each bound is over four standard errors wide, so a false alarm has a chance under 1 in 1,000.
    assert abs(scores.mean()) < 0.25
    assert 0.5 < scores.var() < 1.8
    assert 0.04 < np.mean(p_values < 0.2) < 0.28


def test_counts_are_tested_as_copies(rng):
    X, counts, residuals = rng.normal(size=(200, 5)), rng.integers(1, 5, 200), rng.normal(size=200)
    counted, rows = (
        training_of(X, Target(residuals, counts / 1), are_counts=True),
        np.repeat(range(200), counts),
    )
    copied = replace(counted.take(rows), target=Target(residuals[rows]), has_frequency_weights=False)
    np.testing.assert_allclose(ScoreTests(counted).of(residuals), ScoreTests(copied).of(residuals[rows]))


def test_a_widened_fit_predicts_as_before(rng):
    X = {"a": rng.normal(size=900), "b": rng.choice(list("pqr"), 900), "c": rng.normal(size=900)}
    X |= {name: rng.permutation([f"k{i % 300}" for i in range(900)]) for name in "de"}
    target = Target(X["c"] + (X["b"] == "p") + np.char.endswith(X["e"], "1") + rng.normal(size=900) / 9)
    whole, is_kept = training_of(X, target), np.array([False, True, True, False, True])
    narrow = with_features(whole, is_kept)
    fit = sample_nuisance(narrow, Normal(), Normal().likelihood(target), {}, rng=rng)
    np.testing.assert_array_equal(
        on_all_features(fit, whole.binner, is_kept).predict(Forecast.mean_draws, whole.binned),
        fit.predict(Forecast.mean_draws, narrow.binned),
    )


def test_a_screened_model_removes_confounding_and_can_be_saved(x, rng, tmp_path):
    arm = np.digitize(x[:, 50] / 2 + rng.normal(size=N_ROWS), [-0.5, 0.5])
    effect = 1 + (x[:, 70] > 0)
    y = 2 * scipy.special.expit(3 * x[:, 50]) + (arm == 2) * effect + rng.normal(size=N_ROWS) / 2
    model = hb.CausalForest(n_chains=1, n_draws=40, random_state=0)
    model.fit(x, y, treatment=np.array(list("abc"))[arm], control="a")
    for name, truth in ("b", 0), ("c", effect.mean()):
        assert model.average_effect(arm=name).mean == pytest.approx(truth, abs=0.17)  # 4 standard errors
    assert np.mean(np.abs(model.predict(x, arm="c") - effect)) < 0.15
    model.save(tmp_path / "wide.hbm")
    np.testing.assert_array_equal(
        hb.load(tmp_path / "wide.hbm").predict(x, arm="c"), model.predict(x, arm="c")
    )
    assert len(model.columns_) == N_COLUMNS
    fitted = [name for name in model.columns_ if name not in model.screened_out_]
    assert {model.columns_[50], model.columns_[70]} <= set(fitted)
    notes = " ".join(hb.load(tmp_path / "wide.hbm").summary().notes)
    assert f"alike in {fitted[0]}, {fitted[1]}" in notes
    assert f"Screening left out {N_COLUMNS - len(fitted)} of the {N_COLUMNS} columns" in notes

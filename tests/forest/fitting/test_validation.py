"""What validation holds out, chooses and reports. Tolerances are at least four standard errors."""

import datetime as dt
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm, ttest_1samp
from sklearn.metrics import log_loss, roc_auc_score

import hornbeam as hb
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.scoring.classes import score_classes
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.scoring.paired import becomes_clear
from hornbeam.forest.families.scoring.temperature import fit_temperature
from hornbeam.forest.families.target import ClassTarget, Target
from hornbeam.forest.fitting.folds import later_design, main_design, runs_design
from hornbeam.forest.fitting.trials import Trials
from hornbeam.forest.fitting.xbart import XBARTClassification
from tests.forest.made_up import prepared

QUICK = {"n_trees": 20, "n_draws": 20, "random_state": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def training(rng, **options):
    return prepared(rng.random((200, 1)), rng.random(200), **options)


def test_random_folds_test_each_row_once_on_a_fit_without_it(rng):
    folds = main_design(training(rng), rng).folds
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(200))
    assert all(sorted([*fold.fitted, *fold.held]) == list(range(200)) for fold in folds)
    assert later_design(training(rng), rng) is None and runs_design(training(rng), rng) is None


@pytest.mark.parametrize("given", [["groups"], ["order"], ["groups", "order"]])
def test_folds_respect_groups_and_order(rng, given):
    columns = {"groups": rng.choice(list("abcdefghij"), 200), "order": rng.integers(30, size=200)}
    rows = training(rng, **{name: columns[name] for name in given})
    folds = (later_design if "order" in given else main_design)(rows, rng).folds
    assert len(folds) >= 3
    for fitted, held, _ in folds:
        if "groups" in given:
            new = set(columns["groups"][held]) - set(columns["groups"][fitted])
            assert len(new) == 2 and ("order" in given or new == set(columns["groups"][held]))
        assert "order" not in given or columns["order"][fitted].max() < columns["order"][held].min()


@pytest.mark.parametrize(("name", "design"), [("groups", main_design), ("order", later_design)])
def test_one_group_or_time_is_refused(rng, name, design):
    with pytest.raises(hb.HornbeamError, match=f"Leave {name} out"):
        design(training(rng, **{name: np.ones(200)}), rng)


def test_a_class_of_one_row_is_in_every_fit(rng):
    y = np.array([0, 1] * 20 + [2])
    folds = main_design(prepared(rng.random((41, 1)), y, ClassTarget(y, classes=np.arange(3))), rng).folds
    assert all(40 in fold.fitted for fold in folds)


def test_a_run_holds_out_all_the_classes_of_its_rows(rng):
    x = np.sort(rng.normal(size=400))
    y = (3 * x + rng.logistic(size=400) > 0).astype(int)
    folds = runs_design(prepared(x[:, None], y, ClassTarget(y, classes=np.arange(2))), rng).folds
    assert [each.held.tolist() for each in folds] == [
        [row for row in range(400) if row // 20 % 5 == fold] for fold in range(5)
    ]


def test_runs_share_out_the_classes_of_a_table_that_is_sorted_by_class(rng):
    y = np.repeat(np.arange(3), [280, 100, 20])
    for fold in runs_design(
        prepared(rng.random((400, 1)), y, ClassTarget(y, classes=np.arange(3))), rng
    ).folds:
        assert np.bincount(y[fold.held]).tolist() == [56, 20, 4]


def test_scores_come_from_unseen_rows_only(rng):
    X, y = rng.normal(size=(300, 8)), rng.normal(size=300)
    held_out = hb.XBARTRegressor(beta=0.1, **QUICK).fit(X, y).held_out_
    assert (held_out.split, held_out.n_rows, held_out.n_fits) == ("random", 300, 5)
    assert held_out.scores["rmse"] > held_out.baseline["rmse"] == pytest.approx(y.std(), rel=0.02)
    assert held_out.baseline["mae"] == pytest.approx(np.abs(y - np.median(y)).mean(), rel=0.02)
    assert "Coverage of 99% intervals" in repr(held_out)


@pytest.mark.parametrize("estimator", [hb.XBARTRegressor, hb.BARTRegressor])
def test_new_subjects_are_not_flattered(rng, estimator):
    subject = np.arange(6000) // 10
    traits, effects = rng.normal(size=(600, 3)), rng.normal(size=600)
    X, y = traits[subject], (traits[:, 0] + effects)[subject] + 0.3 * rng.normal(size=6000)
    X += 1e-4 * rng.normal(size=X.shape)  # Equal values would give the subjects away.
    unasked = estimator(**QUICK).fit(X[:2000], y[:2000])
    assert unasked.held_out_.split == "runs" and unasked.held_out_.at_random.coverage[0.9] > 0.86
    # BART's short trials report about 0.11 too little, with a standard deviation of 0.05 over tables.
    assert -0.3 < unasked.held_out_.coverage[0.9] - coverage(unasked, X[2000:], y[2000:]) < 0.12
    asked = estimator(random_state=0).fit(X[:2000], y[:2000], groups=subject[:2000])
    assert asked.held_out_.split == "groups" and coverage(asked, X[2000:], y[2000:]) > 0.82


@pytest.mark.parametrize("key", ["y", "level"])
def test_a_sorted_table_is_scored_and_calibrated_as_a_shuffled_one(rng, key):
    level, x = rng.integers(100, size=3000), rng.normal(size=3000)
    y = 3 * rng.normal(size=100)[level] + x + rng.normal(size=3000)
    X, rows = (
        {"level": level.astype(str).astype(object) + "th", "x": x},
        np.argsort({"y": y, "level": level}[key][:2000]),
    )
    model = hb.XBARTRegressor(**QUICK).fit({name: each[rows] for name, each in X.items()}, y[rows])
    assert model.held_out_.split == "random"
    assert coverage(model, {name: each[2000:] for name, each in X.items()}, y[2000:]) == pytest.approx(
        0.9, abs=0.05
    )


def test_a_date_column_makes_the_latest_rows_the_test(rng):
    day = rng.permutation(1200)
    dates = [dt.date(2020, 1, 1) + dt.timedelta(int(each)) for each in day]
    y = np.sin(day / 100) + 0.1 * rng.normal(size=1200)
    model = hb.XBARTRegressor(**QUICK).fit({"day": dates}, y)
    assert model.held_out_.split == "latest"
    assert model.held_out_.scores["rmse"] > 2 * model.held_out_.at_random.scores["rmse"]
    assert np.diff(model.predict_interval({"day": [dt.date(2023, 6, 1)]})) > 0.6  # twice the noise's
    with pytest.warns(
        hb.HornbeamWarning, match="'day' goes far beyond the fitted rows, which end near 2023-04"
    ):
        model.predict({"day": [dt.date(2026, 1, 1)]})


@pytest.mark.parametrize("estimator", [hb.XBARTRegressor, hb.XBARTClassifier])
def test_the_scores_are_saved_and_threads_do_not_change_them(rng, estimator, tmp_path):
    X = rng.normal(size=(300, 2))
    one, two = (estimator(n_jobs=n, **QUICK).fit(X, X[:, 0] > 0) for n in (1, 2))
    one.save(tmp_path / "model.hbm")
    assert hb.load(tmp_path / "model.hbm").held_out_ == one.held_out_ == two.held_out_
    assert estimator(calibrate=False, **QUICK).fit(X, X[:, 0] > 0).held_out_ is None


def binary_rows(logits, y):
    return OutOfFoldDraws(
        ClassTarget(y, classes=np.arange(2)), {MEAN: logits[:, None, None]}, {}, np.zeros(len(y), int)
    )


def test_class_scores_match_scikit_learns(rng):
    chance, y, weight = (
        expit(rng.normal(size=90)).round(1).clip(0.1, 0.9),
        rng.integers(2, size=90),
        rng.random(90),
    )
    target, fold = ClassTarget(y, weight, classes=np.arange(2)), np.zeros(90, int)
    scores = score_classes("random", np.c_[1 - chance, chance], target, fold, [target]).scores
    assert scores["log_loss"] == pytest.approx(log_loss(y, chance, sample_weight=weight))
    assert scores["auc"] == pytest.approx(roc_auc_score(y, chance, sample_weight=weight))


def test_temperature_undoes_overconfidence(rng):
    logits = 2 * rng.normal(size=4000)
    y = (rng.logistic(size=4000) < logits).astype(int)
    factor, shift = fit_temperature(Bernoulli(np.arange(2)), binary_rows(2 * logits + 1, y))
    assert factor == pytest.approx(0.5, abs=0.07) and shift == pytest.approx([-0.5], abs=0.17)


def test_folds_of_unlike_sizes_are_tested_together(rng):
    X = rng.normal(size=(6000, 1))
    model = hb.XBARTRegressor(n_trees=2, random_state=0)
    held_out = model.fit(X, X[:, 0] + rng.normal(size=6000), order=np.arange(6000)).held_out_
    assert held_out.n_fits == 5 and held_out.scores["rmse"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_variance_forest_stays_only_where_the_noise_varies(seed):
    X, noise = np.random.default_rng(seed).normal(size=(1000, 3)), np.random.default_rng(9).normal(size=1000)
    constant, varying = (
        hb.XBARTRegressor(**QUICK).fit(X, X[:, 0] + sd * noise) for sd in (1, np.where(X[:, 1] > 0, 2, 1))
    )
    assert (constant.n_variance_trees_, varying.n_variance_trees_) == (0, 10)


@pytest.mark.parametrize("n_high", [1, 30])
def test_trees_find_the_levels_that_differ_among_many(rng, n_high):
    level = rng.permutation(3000) % 60
    f = 2.0 * (level < n_high)
    model = hb.XBARTRegressor(linear=False, calibrate=False, categorical_features=[0], **QUICK)
    found = model.fit(level[:, None], f + rng.normal(size=3000)).predict(level[:, None])
    assert found[f > 0].mean() - found[f == 0].mean() == pytest.approx(2, abs=0.6)
    assert np.std(found - f) < 0.2  # Each level's own mean would have 0.14.


def test_two_classes_keep_the_digits_of_a_tiny_probability():
    logits = np.array([[-800, -40, 0.5, 40, 800.0]]).T[:, :, None] + [0, 1]
    found = Bernoulli(np.arange(2)).mean(SimpleNamespace(predictor_draws=logits.copy))
    expected = expit(np.concatenate([-logits, logits], axis=1)).mean(axis=2)
    assert found == pytest.approx(expected, rel=1e-12, abs=1e-300)


def test_sharpening_is_tried_and_left_where_it_does_not_help(rng, monkeypatch):
    powers, model = [], XBARTClassification.model

    def watched(self, rows, candidate):
        powers.append(candidate.power)
        return model(self, rows, candidate)

    monkeypatch.setattr(XBARTClassification, "model", watched)
    X = rng.normal(size=(600, 3))
    hb.XBARTClassifier(**QUICK).fit(X, np.digitize(X[:, 0] + rng.normal(size=600), [-1, 0, 1]))
    assert set(powers) == {1, 3, 7} and powers[-1] == 1


def test_the_one_rule_is_a_paired_t_test(rng):
    for differences in rng.normal(0.1, 1, (50, 200)):
        statistic = ttest_1samp(differences, 0).statistic * np.sqrt(200 / 199)
        looks = [(differences, Target(differences), 1.0)]
        assert becomes_clear(looks, 1) == (statistic > 1.5)
        assert becomes_clear(looks, 0.25) == (statistic > 3)


@pytest.mark.parametrize(("gain", "most_looks"), [(-2, 2), (0, 3), (3, 3.2), (6, 2)])
def test_stopping_early_saves_looks_and_seldom_changes_the_answer(rng, gain, most_looks):
    """`gain` is in standard errors of all the rows. Of 1,000 answers, 3% at most are expected to change."""
    n_looks = n_changed = 0
    for differences in rng.normal(gain / np.sqrt(500), 1, (1000, 500)):
        looks = [(differences[:end], Target(differences[:end]), end / 500) for end in range(100, 501, 100)]
        n_changed += becomes_clear(left := iter(looks), 1) != becomes_clear(looks[-1:], 1)
        n_looks += len(looks) - len(list(left))
    assert n_changed < 55 and n_looks / 1000 < most_looks


def test_the_loss_of_numbers_is_near_the_normals_exact_crps(rng):
    y, f = rng.normal(size=2000), np.zeros((2000, 1, 2))
    draws = OutOfFoldDraws(Target(y), {MEAN: f}, {"sigma": np.ones((2000, 2))}, np.zeros(2000, int))
    exact = y * (2 * norm.cdf(y) - 1) + 2 * norm.pdf(y) - 1 / np.sqrt(np.pi)
    assert Normal().losses(draws, 1.0) == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize(("noise", "tries_deep_trees"), [(0.05, True), (3.0, False)])
def test_a_noisy_table_gets_fewer_trials(rng, monkeypatch, noise, tries_deep_trees):
    tried, run = [], Trials.run
    monkeypatch.setattr(Trials, "run", lambda self, *given: tried.append(given[0]) or run(self, *given))
    X = rng.normal(size=(400, 3))
    hb.XBARTRegressor(random_state=0).fit(X, np.sin(2 * X[:, 0]) * X[:, 1] + noise * rng.normal(size=400))
    assert any(candidate.is_deep for candidate in tried) == tries_deep_trees


@pytest.mark.parametrize("estimator", [hb.XBARTRegressor, hb.XBARTClassifier])
def test_the_first_sentence_names_a_column_that_gives_the_target_away(rng, estimator, tmp_path):
    x = rng.normal(size=500)
    y = 3 * x + rng.normal(size=500)
    leak = np.exp(y / 5)
    if estimator is hb.XBARTClassifier:
        y, leak = y > 2, np.where(y > 2, rng.choice(["moved", "price"], 500), None)
    estimator(**QUICK).fit({"x": x, "after": leak}, y).save(saved := tmp_path / "model.hbm")
    assert str(hb.load(saved).summary()).startswith("Column 'after' may give y away")
    assert estimator(**QUICK).fit({"x": x}, y).held_out_.giveaway is None


@pytest.mark.parametrize("far", [-8, 0])
def test_a_far_group_does_not_inflate_a_new_groups_mean_under_log_target(rng, far):
    """Normal intercepts would give over twice the mean."""
    group, x = np.arange(900) // 30, rng.normal(size=900)
    y = np.exp(np.append(far, rng.normal(0, 0.3, 29))[group] + 0.3 * x + rng.normal(0, 0.3, 900))
    model = hb.XBARTRegressor(log_target=True, **QUICK).fit({"x": x}, y, groups=group)
    assert model.predict({"x": x}).mean() == pytest.approx(y.mean(), rel=0.1)
    assert model.predict({"x": x}, groups=group)[30:].mean() == pytest.approx(y[30:].mean(), rel=0.1)

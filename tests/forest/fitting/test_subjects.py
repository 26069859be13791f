"""Subjects that no `groups` names. Over tables, new subjects' coverage has a standard error near 0.025."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.cli.process import run

pytestmark = pytest.mark.filterwarnings("ignore:Column 'person_id' has levels")

QUICK = {"n_trees": 10, "n_draws": 20, "random_state": 0}


@pytest.fixture(scope="module")
def visits():
    """Eight shuffled rows of each of 80 people, one more row of each, and a row of each of 600 others."""
    rng = np.random.default_rng(0)
    person = np.append(rng.permutation(np.repeat(np.arange(80), 8)), np.arange(680))
    age, own, x = rng.uniform(20, 70, 680), rng.normal(0, 3, 680), rng.normal(size=len(person))
    table = pd.DataFrame({"person_id": [f"p{each}" for each in person], "age": age[person], "x": x})
    table["y"] = (age / 15 + own)[person] + x + rng.normal(size=len(person))
    return table[:640], table[640:720], table[720:]


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("columns", [["age", "x"], ["person_id", "x"], ["person_id", "age", "x"]])
def test_intervals_suit_both_known_subjects_and_new_ones(visits, columns, as_array):
    """Without groups, the ages give intervals that cover 0.7 of new people, and every known one."""
    fitted, known, new = visits
    model = hb.XBARTRegressor(random_state=0).fit(fitted[columns], fitted["y"])
    assert model.held_out_.split == "groups" and len(model.group_effects_) == 80
    for rows, noise in (known, 1), (new, 10**0.5):
        X = rows[columns]
        if as_array:
            with pytest.warns(hb.HornbeamWarning):
                low, high = model.predict_interval(X.to_numpy()).T
        else:
            low, high = model.predict_interval(X).T
        assert np.mean(high - low) == pytest.approx(2 * 1.645 * noise, rel=0.25)
        assert np.mean((low <= rows["y"]) & (rows["y"] <= high)) > 0.78


@pytest.mark.parametrize("decimal", [".", ","])
@pytest.mark.parametrize("column", ["age", "person_id"])
def test_a_saved_model_knows_its_subjects_in_a_file(visits, tmp_path, column, decimal):
    fitted, known, _ = visits
    model = hb.XBARTRegressor(**QUICK).fit(fitted[[column, "x"]], fitted["y"])
    model.save(saved := tmp_path / "model.hbm")
    known.to_csv(rows := tmp_path / "known.csv", index=False, sep=";", decimal=decimal)
    run(["predict", str(saved), str(rows), "-o", str(out := tmp_path / "out.parquet")])
    for predicted in hb.load(saved).predict(rows), pd.read_parquet(out)["prediction"].to_numpy():
        assert predicted == pytest.approx(model.predict(known[[column, "x"]]))


def test_a_class_that_a_join_repeats_is_not_learnt_from_the_subjects(visits):
    fitted, _, new = visits
    coin = np.random.default_rng(1).random(80)[fitted["person_id"].str[1:].astype(int)] < 0.5
    model = hb.XBARTClassifier(**QUICK).fit(fitted[["age", "x"]], coin)
    assert model.held_out_.scores["auc"] < 0.75 and model.held_out_.known_groups.scores["auc"] > 0.95
    assert np.abs(model.predict_proba(new[["age", "x"]]) - 0.5).mean() < 0.15


@pytest.mark.parametrize("effect", ["none", "slope", "wave", "spikes"])
def test_a_rounded_column_names_no_subjects(effect):
    rng = np.random.default_rng(0)
    whole = rng.integers(52, size=2000)
    f = {"none": 0, "slope": 3 * whole, "wave": 9 * np.sin(whole / 8), "spikes": 20 * (whole % 17 == 5)}[
        effect
    ]
    assert not hb.XBARTRegressor(**QUICK).fit(whole[:, None], f + rng.normal(size=2000)).group_effects_


def test_an_identifier_stays_a_plain_category_if_it_is_declared_or_useless(visits):
    X, y = visits[0][["person_id", "x"]], visits[0]["y"]
    assert not hb.XBARTRegressor(categorical_features=["person_id"], **QUICK).fit(X, y).group_effects_
    assert not hb.XBARTRegressor(**QUICK).fit(X, np.random.default_rng(0).permutation(y)).group_effects_

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import hornbeam as hb
from hornbeam.forest.families.categorical import Categorical

ORDER = ["low", "middle", "high", "extreme"]


def graded(n_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 2))
    chances = -np.diff(expit(2 * x[:, :1] - [-np.inf, -1, 0.5, 2, np.inf]))
    return x, np.array(ORDER)[np.digitize(2 * x[:, 0] + rng.logistic(size=n_rows), [-1, 0.5, 2])], chances


@pytest.mark.parametrize("estimator", [hb.XBARTClassifier, hb.BARTClassifier])
@pytest.mark.parametrize(
    "declared",
    [lambda y: pd.Series(pd.Categorical(y, ORDER, True)), lambda y: pl.Series(y, dtype=pl.Enum(ORDER))],
)
def test_a_declared_order_is_kept_and_gives_the_true_chances(estimator, declared, tmp_path):
    """Sampling error alone is about 0.02."""
    X, y, chances = graded(1500)
    estimator(n_draws=20, calibrate=False, random_state=0).fit(X, declared(y)).save(tmp_path / "m.hbm")
    model = hb.load(tmp_path / "m.hbm")
    assert model.classes_.tolist() == sorted(ORDER) and model.family_ == "ordinal"
    assert model.class_order_.tolist() == ORDER
    assert np.abs(model.predict_proba(X) - chances[:, np.argsort(ORDER)]).mean() < 0.045
    assert model.predict([[-3, 0], [3, 0]]).tolist() == ["low", "extreme"]


def test_a_column_that_favours_both_ends_makes_validation_drop_the_link():
    rng = np.random.default_rng(0)
    x = rng.random((900, 1))
    y = np.where(x[:, 0] < 0.5, "middle", rng.choice(["low", "high"], 900))
    model = hb.XBARTClassifier(ordered=ORDER, random_state=0).fit(x, y)
    assert model.classes_.tolist() == sorted(ORDER[:3]) and model.family_ == "categorical"
    assert model.held_out_.scores["ranked_probability_score"] == pytest.approx(0.125, abs=0.02)


@pytest.mark.parametrize(("ordered", "cause"), [(True, "no order"), (ORDER[:3], "'extreme' once")])
def test_text_needs_its_whole_order(ordered, cause):
    with pytest.raises(hb.HornbeamError, match=cause):
        hb.XBARTClassifier(ordered=ordered).fit(*graded(100)[:2])


@pytest.mark.parametrize("estimator", [hb.XBARTClassifier, hb.BARTClassifier])
def test_fifty_classes_share_one_f_and_get_their_true_chances(estimator, monkeypatch):
    """Sampling error alone is about 0.025."""
    monkeypatch.setattr(Categorical, "likelihood", lambda *_: pytest.fail("An f for each class is too dear."))
    rng, cuts = np.random.default_rng(0), np.linspace(-4, 4, 49)
    x = rng.normal(size=(1500, 1))
    y = np.digitize(2 * x[:, 0] + rng.logistic(size=1500), cuts)
    model = estimator(ordered=True, n_trees=10, n_draws=20, n_burn=30, random_state=0).fit(x, y)
    above = 1 - model.predict_proba(x).cumsum(axis=1)[:, :-1]
    assert np.abs(above - expit(2 * x - cuts)).mean() < 0.04

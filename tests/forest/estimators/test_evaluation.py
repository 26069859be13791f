import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

from hornbeam.forest.estimators.evaluation import evaluate


class OffByThree(RegressorMixin, BaseEstimator):
    """Exact on the rows that it has seen, and 3 too high on others."""

    def fit(self, X, y, sample_weight=None):
        self.seen_ = X["x"].to_numpy()
        return self

    def predict(self, X):
        return X["x"].to_numpy() + 3 * ~np.isin(X["x"], self.seen_)

    def predict_interval(self, X, level):
        return self.predict(X)[:, None] + np.where(X["x"].to_numpy() % 2, 1, 4)[:, None] * [-1, 1]


def scored(n_rows, **options):
    y = np.arange(float(n_rows))
    return evaluate(OffByThree(), pl.DataFrame({"x": y}), y, random_state=0, **options)


def test_scores_come_from_unseen_rows_only():
    result = scored(100).to_dict()
    assert result["model"] == {"rmse": 3, "mae": 3, "coverage": 0.5, "interval_width": 5}
    assert result["baseline"]["rmse"] == pytest.approx(np.std(np.arange(100)), rel=0.05)


def test_weights_count_in_the_scores():
    assert scored(100, sample_weight=np.tile([3.0, 1.0], 50)).to_dict()["model"]["coverage"] == 0.75


@pytest.mark.parametrize(("n_rows", "held_out", "fits"), [(100, 100, 5), (1500, 600, 2), (5000, 1000, 1)])
def test_small_tables_hold_out_more_fifths(n_rows, held_out, fits):
    result = scored(n_rows)
    assert (len(set(result.observed)), result.n_fits) == (held_out, fits)


def test_a_tiny_table_is_not_scored():
    assert scored(19) is None


def test_class_scores_match_scikit_learn_and_a_lone_row_stays_in():
    y = np.array(["a", "c"] * 40 + ["b"])
    X = pl.DataFrame({"x": (y == "a") + np.random.default_rng(0).normal(size=len(y))})
    result = evaluate(GaussianNB(), X, y, random_state=0)
    scores = result.to_dict()
    assert len(result.observed) == 80 and list(result.classes) == ["a", "b", "c"]
    assert scores["model"]["log_loss"] == pytest.approx(
        log_loss(result.observed, result.predicted, labels=range(3))
    )
    assert scores["baseline"]["log_loss"] == pytest.approx(-np.log(32 / 65))

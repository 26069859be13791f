"""Rows that stand for many cases. The contracts compare counts with copies in every estimator."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.forest.fitting.counts import N_PIECES, n_pieces

pytestmark = pytest.mark.filterwarnings("error::hornbeam.errors.HornbeamWarning")

REGRESSORS = [hb.XBARTRegressor, hb.BARTRegressor]
QUICK = {"n_trees": 5, "n_draws": 10, "n_burn": 10, "weights": "counts", "random_state": 0}
AGE = np.arange(30, 101, 5)


def test_pieces_are_copies_until_the_cases_are_very_many():
    assert n_pieces(np.array([0, 0.2, 1, 2, 500])).tolist() == [0, 1, 1, 2, 500]
    pieces = n_pieces(np.array([0, 1, 2, 50, 1e9, 3e9]))
    assert pieces.tolist() == [0, 1, 2, 3, N_PIECES / 4, N_PIECES * 3 / 4]


@pytest.mark.parametrize("scale", [1, 1000])
class TestAFewRowsOfManyCases:
    """Both sizes of count, so that the rows become their copies and then pieces."""

    def test_classes_have_their_shares(self, scale):
        X, counts = {"dose": [1, 2, 3] * 2}, scale * np.array([100, 800, 300, 900, 200, 700])
        model = hb.XBARTClassifier(**QUICK).fit(X, [1] * 3 + [0] * 3, counts)
        assert model.predict_proba(X)[:3, 1] == pytest.approx([0.1, 0.8, 0.3], abs=0.05)

    def test_survival_is_kaplan_meiers(self, scale):
        counts, row = scale * np.array([400, 240, 140, 90, 50, 80]), np.arange(6)
        model = hb.SurvivalForest(**QUICK, calibrate=False).fit(
            {"x": row * 0}, row + 1, counts, event=row < 5
        )
        assert model.predict_survival({"x": [0]}, [2, 4])[0] == pytest.approx([0.36, 0.13], abs=0.03)

    def test_the_highest_rate_is_not_capped(self, scale):
        X, counts = {"kind": list("aaaabb")}, scale * np.array([500, 300, 150, 50, 200, 200])
        model = hb.XBARTRegressor(**QUICK, family="count", calibrate=False).fit(
            X, [0, 1, 2, 3, 20, 21], counts
        )
        assert model.predict({"kind": ["a", "b"]}) == pytest.approx([0.75, 20.5], rel=0.1)

    def test_a_file_keeps_a_group_of_one_row(self, scale, tmp_path):
        model = hb.XBARTRegressor(**QUICK, calibrate=False)
        model.fit({"x": [0, 1] * 3}, [1, 5, 2, 9, 4, 7], 50 * scale, groups=list("abcdef")).save(
            tmp_path / "m"
        )
        assert list(hb.load(tmp_path / "m").group_effects_) == list("abcdef")


def test_a_table_of_rates_keeps_no_name_of_one_row(tmp_path):
    X = {"age": AGE, "seller": [f"Seller {number}" for number in range(len(AGE))]}
    with pytest.warns(hb.HornbeamWarning, match="'seller' has 15 values that occur only once"):
        hb.XBARTRegressor(n_trees=3).fit(X, AGE * 2, exposure=AGE).save(path := tmp_path / "m.hbm")
    assert b"Seller" not in path.read_bytes()


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("family", ["count", "positive"])
def test_new_groups_have_the_mean_of_the_fitted_ones_where_many_are_all_zero(estimator, family):
    """Normal intercepts would give half as much again. Seeds differ by 2%."""
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(10)
    X = {"x": rng.normal(size=600) + rng.normal(size=60)[groups], "of group": rng.normal(size=60)[groups]}
    y = rng.poisson(np.exp(2 + 0.3 * X["x"] + rng.normal(0, 0.3, 60)[groups]) * (groups % 5 < 3))
    model = estimator(family=family, n_trees=10, n_draws=50, calibrate=False, random_state=0)
    model.fit(X, y, groups=groups)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)
    assert model.predict(X, groups=groups).mean() == pytest.approx(y.mean(), rel=0.03)

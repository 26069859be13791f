"""The estimators inside scikit-learn's own tools, beyond what `check_estimator` tries."""

import numpy as np
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import hornbeam as hb

QUICK = {"n_trees": 5, "n_burn": 3, "n_draws": 4, "random_state": 0}
X = np.random.default_rng(0).normal(size=(120, 3))


@pytest.fixture
def regressor():
    return hb.XBARTRegressor(**QUICK, calibrate=False, n_variance_trees=0)


def test_inspection_and_selection_see_what_our_own_methods_do(regressor):
    regressor.fit(X, X[:, 1])
    theirs = partial_dependence(regressor, X, [1], grid_resolution=3)
    ours = regressor.partial_dependence(1, X, grid=theirs["grid_values"][0])
    np.testing.assert_allclose(ours.mean, theirs["average"][0], atol=1e-6)
    assert SelectFromModel(regressor, prefit=True).get_support().tolist() == [False, True, False]
    assert "XBARTRegressor" in estimator_html_repr(make_pipeline(regressor))


def test_dask_tells_two_fits_of_one_estimator_apart():
    tokenize = pytest.importorskip("dask.base").tokenize
    one, other = (hb.XBARTRegressor(n_trees=2, random_state=0).fit([[1], [2]], [0, y]) for y in (1, 2))
    assert tokenize(one) != tokenize(other)

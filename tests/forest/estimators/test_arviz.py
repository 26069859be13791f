import numpy as np
import pytest

import hornbeam as hb
from tests.forest.made_up import made_up

arviz = pytest.importorskip("arviz")


def test_arviz_sees_the_chains_and_agrees_on_their_diagnostics():
    fit = made_up()
    data = fit.model.to_arviz(fit.X)
    assert float(arviz.rhat(data)["sigma"]) == pytest.approx(fit.model.rhat_["sigma"])
    assert float(arviz.rhat(data)["f"].max()) == pytest.approx(fit.model.rhat_["f_worst"])
    second_chain = data.posterior["prediction"].sel(chain=1).transpose("row", "draw")
    np.testing.assert_array_equal(second_chain, fit.model.predict_draws(fit.X)[:, 6:])


def test_probabilities_are_labelled_by_class():
    fit = made_up("categorical")
    mean = fit.model.to_arviz(fit.X).posterior["prediction"].mean(["chain", "draw"]).sel({"class": "elm"})
    np.testing.assert_allclose(mean, fit.model.predict_proba(fit.X)[:, 1])


@pytest.mark.filterwarnings("ignore")
def test_leave_one_out_scores_agree_with_new_rows():
    """Each mean log density has a standard error of 0.03."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] + 2 * rng.normal(size=600)
    model = hb.BARTRegressor(n_trees=10, calibrate=False, random_state=0).fit(X, y)
    found = arviz.loo(model.to_arviz(X, y))
    elpd = found.elpd if hasattr(found, "elpd") else found.elpd_loo
    assert elpd / 600 == pytest.approx(-np.log(2 * np.sqrt(2 * np.pi * np.e)), abs=0.13)

import numpy as np
import pytest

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

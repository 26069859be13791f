import numpy as np
import pytest

from hornbeam.forest.families.base import OutputRequest as Request
from hornbeam.forest.models.batches import output_frame
from hornbeam.forest.posterior.evaluate import ForestEvaluator
from tests.forest.made_up import made_up


def predict_batch(model, X, request):
    return output_frame(model._attributor, X, request)


@pytest.mark.parametrize("shares_shapes", [False, True])
@pytest.mark.parametrize("of", ["outcome", "mean"])
@pytest.mark.parametrize("family", ["normal", "lognormal"])
def test_numbers_are_the_methods_own(family, of, shares_shapes, monkeypatch):
    monkeypatch.setattr(ForestEvaluator, "shares_shapes", shares_shapes)
    fit = made_up(family, variance=True)
    model, X = fit.model, fit.X
    frame = predict_batch(model, X, Request(0.8, (0.3,), 0.5, of))
    expected = [
        model.predict(X),
        model.predict_interval(X, level=0.8, of=of),
        model.predict_quantiles(X, 0.3, of=of),
        model.predict_exceedance(X, 0.5, of=of),
    ]
    assert frame.columns == ["prediction", "low", "high", "quantile_0.3", "p_above"]
    np.testing.assert_array_equal(frame, np.column_stack(expected))
    np.testing.assert_allclose(model.predict_link(X), fit.link_draws()[:, 0].mean(axis=1), atol=1e-6)


def test_classes_are_the_methods_own():
    fit = made_up("categorical")
    model, X = fit.model, fit.X
    frame = predict_batch(model, X, Request(level=0.9))
    assert frame["prediction"].to_list() == model.predict(X).tolist()
    np.testing.assert_array_equal(frame["p_elm"], model.predict_proba(X)[:, 1])
    np.testing.assert_array_equal(frame["low_oak", "high_oak"], model.predict_interval(X)[:, 2])
    assert predict_batch(model, X, Request()).columns == ["prediction", "p_ash", "p_elm", "p_oak"]


def test_each_forest_is_walked_once(monkeypatch):
    fit, walked, evaluate = made_up("lognormal", variance=True), [], ForestEvaluator.evaluate
    monkeypatch.setattr(
        ForestEvaluator, "evaluate", lambda *given: walked.append(given[0]) or evaluate(*given)
    )
    predict_batch(fit.model, fit.X, Request(0.9, (0.5,), 1.0))
    assert len(walked) == len(set(walked)) == 2

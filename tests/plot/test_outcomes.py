"""The pictures of effects, survival and pairs of columns."""

import numpy as np
import pytest

import hornbeam as hb
from tests.plot import samples
from tests.plot.samples import FORMULA, LONG, SCRIPT


def test_effects_rise_and_average_to_the_models():
    model, X = samples.causal(), samples.table()
    heights = hb.plot.effects(model, X).lines[0].get_ydata()
    assert np.all(np.diff(heights) >= 0) and heights.mean() == pytest.approx(model.predict(X).mean())


def test_each_arms_shares_add_up():
    ax = hb.plot.overlap(samples.causal(), samples.table(), samples.TREATED)
    assert [patch.get_data().values.sum() for patch in ax.patches] == pytest.approx([1] * 4)


def test_a_causes_curves_are_its_incidence():
    X = samples.table()
    model = hb.SurvivalForest(n_draws=5).fit(X, np.exp(-samples.outcome() / 4), event=np.arange(len(X)) % 3)
    times, chances = hb.plot.survival(model, X[:1], cause=2).lines[0].get_data()
    np.testing.assert_array_equal(chances, model.predict_incidence(X[:1], times, cause=2)[0])


def test_survival_curves_are_the_models():
    model, X = samples.survival(), samples.table()[:2]
    times, chances = hb.plot.survival(model, X, labels=[SCRIPT, FORMULA]).lines[1].get_data()
    np.testing.assert_array_equal(chances, model.predict_survival(X, times)[1])
    with pytest.raises(hb.HornbeamError, match="Choose 1 to 6"):
        hb.plot.survival(model, samples.table())


@pytest.mark.parametrize("pair", [(SCRIPT, LONG), ("day", SCRIPT)])
def test_two_numbers_give_a_map(pair):
    model = samples.regressor()
    ax = hb.plot.partial_dependence(model, pair)
    ax.figure.draw_without_rendering()
    np.testing.assert_array_equal(
        ax.collections[0].get_array(), model.partial_dependence(pair, grid=16).mean.T
    )


@pytest.mark.parametrize("pair", [(SCRIPT, FORMULA), (FORMULA, SCRIPT)])
def test_a_category_gives_a_curve_for_each_level(pair):
    model = samples.classifier(2)
    curves = [line.get_ydata() for line in hb.plot.partial_dependence(model, pair).lines]
    np.testing.assert_allclose(curves, model.partial_dependence((FORMULA, SCRIPT), grid=16).mean[..., 1])


def test_a_picture_of_another_kind_of_model_is_refused():
    with pytest.raises(hb.HornbeamError, match="use survival"):
        hb.plot.predictions(samples.survival(), samples.table(), samples.outcome())
    with pytest.raises(hb.HornbeamError, match="CausalForest"):
        hb.plot.effects(samples.regressor(), samples.table())

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import mean_poisson_deviance

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.forest.families.count import Count

ESTIMATORS = [hb.XBARTRegressor, hb.BARTRegressor]
QUICK = {"n_trees": 20, "n_burn": 20, "n_draws": 40, "random_state": 0}


class Given:
    """Draws of a log rate, in place of a forest's."""

    def __init__(self, rates, exposure=None):
        self.rates, self.exposure = np.atleast_2d(rates), None if exposure is None else np.array(exposure)

    def predictor_draws(self):
        return np.log(self.rates)[:, None]


def claims(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame({"age": rng.uniform(0, 1, n_rows), "area": rng.choice(["town", "country"], n_rows)})
    rate = np.exp(1.5 * X["age"].to_numpy() + (X["area"] == "town").to_numpy() - 1)
    years = rng.uniform(0.1, 4, n_rows)
    return X, rng.poisson(rate * years), pl.Series("years", years), rate


@pytest.mark.parametrize("mean", [1e-3, 0.7, 12, 3e4])
def test_a_known_rate_gives_poisson_quantiles_and_tails(mean):
    f, levels = Given([mean / 2] * 3, [2]), np.array([0.01, 0.05, 0.5, 0.95, 0.9999])
    assert Count().quantiles(f, levels)[0].tolist() == stats.poisson.ppf(levels, mean).tolist()
    for threshold in -1, 0, 0.5, mean, 2 * mean:
        found = Count().exceedance(f, np.array([threshold]))
        assert found == pytest.approx([stats.poisson.sf(threshold, mean)], abs=1e-6)


def test_an_uncertain_rate_gives_the_mixture_of_its_draws():
    rates, counts = stats.gamma(6, scale=2).ppf((np.arange(4000) + 0.5) / 4000), np.arange(60.0)
    mixture = stats.poisson.sf(counts[:, None], rates).mean(axis=1)
    np.testing.assert_allclose(Count().exceedance(Given([rates] * 60), counts), mixture, atol=1e-3)
    assert Count().quantiles(Given(rates), np.array([0.9])) == np.argmax(mixture <= 0.1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_rates_are_recovered_and_survive_a_file(estimator, tmp_path):
    (X, y, years, _), (new, new_y, new_years, rate) = claims(3000), claims(3000, seed=1)
    model = estimator(**QUICK).fit(X, y, exposure=years)
    assert model.family_ == "count" and model.describe()["exposure"] == "years"
    assert np.sqrt(np.mean(np.log(model.predict(new) / rate) ** 2)) < 0.15  # A constant gives 0.7.
    assert model.predict(X, exposure=years).sum() == pytest.approx(y.sum(), rel=0.01)
    expected = model.predict(new, exposure=new_years)
    np.testing.assert_allclose(expected, model.predict(new) * new_years.to_numpy())
    assert mean_poisson_deviance(new_y, expected) < 1.05 * mean_poisson_deviance(
        new_y, rate * new_years.to_numpy()
    )
    # The mean of 3,000 events has a standard deviation below 0.01: under 1 false alarm in 10,000.
    chance = model.predict_exceedance(new, 3, exposure=new_years)
    assert chance.mean() == pytest.approx(np.mean(new_y > 3), abs=0.04)

    model.save(tmp_path / "claims.hbm")
    loaded = hb.load(tmp_path / "claims.hbm")
    intervals = loaded.predict_interval(new, exposure=new_years)
    np.testing.assert_array_equal(intervals, model.predict_interval(new, exposure=new_years))
    assert intervals.min() == 0 and np.all(intervals % 1 == 0)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("count", [0, 7, 10**9])
def test_a_constant_count_is_predicted(estimator, count):
    X = claims(400)[0]
    predicted = estimator(family="count", **QUICK).fit(X, np.full(400, count)).predict(X)
    assert predicted == pytest.approx(np.full(400, count), rel=0.1, abs=0.02)


@pytest.mark.parametrize(
    ("options", "exposure", "message"),
    [
        ({"family": "normal"}, 2, "normal family takes no exposure"),
        ({"family": "counts"}, None, "Did you mean 'count'"),
        ({"family": "count", "log_target": True}, None, "log_target is for the normal family"),
        ({"family": "count", "n_variance_trees": 3}, None, "n_variance_trees is for the normal family"),
    ],
)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_options_that_do_not_suit_the_family_are_refused(estimator, options, exposure, message):
    X, y, *_ = claims(40)
    with pytest.raises(InputError, match=message):
        estimator(**options).fit(X, y, exposure=exposure)


def test_a_model_without_exposure_refuses_one():
    X, y, *_ = claims(40)
    with pytest.raises(InputError, match="fitted without an exposure"):
        hb.XBARTRegressor(family="count", **QUICK).fit(X, y).predict(X, exposure=2)

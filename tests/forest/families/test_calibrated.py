"""Each numeric family, calibrated on rows whose true means it is told, against the true distribution.

Shares of 20,000 rows are compared within 0.02, which is over five standard errors.
"""

import numpy as np
import pytest
from scipy import integrate, stats

from hornbeam.forest.families.count import Count
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.positive import Positive
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.quantile_table import smoothed_quantiles, value_at
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import Target

LEVELS = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])


def zero_or_gamma(rng, f):
    chance = 1 / (1 + np.exp(f))
    return (rng.random(len(f)) > chance) * rng.gamma(0.7, np.exp(f) / 0.7 / (1 - chance))


CASES = {
    "skewed errors": (Normal(), lambda rng, f: f + rng.exponential(size=len(f)) - 1),
    "heavy tails": (Normal(), lambda rng, f: f + rng.standard_t(3, len(f))),
    "censored": (Normal(low=0.0), lambda rng, f: np.maximum(f + 2 * rng.normal(size=len(f)), 0)),
    "overdispersed": (Count(), lambda rng, f: rng.poisson(rng.gamma(0.8, np.exp(f) / 0.8)) * 1.0),
    "underdispersed": (
        Count(),
        lambda rng, f: rng.binomial(np.ceil(2 * np.exp(f + 1)).astype(int), 0.18) * 1.0,
    ),
    "zeros": (Positive(), zero_or_gamma),
    "lognormal": (Positive(), lambda rng, f: rng.lognormal(f - 2, 2)),
}


def rows(f, y, n_draws=2):
    draws = np.repeat(f[:, None, None], n_draws, axis=2)
    return OutOfFoldDraws(
        Target(y), {MEAN: draws}, {"sigma": np.ones((len(f), n_draws))}, np.zeros(len(f), int)
    )


@pytest.fixture(scope="module", params=CASES)
def case(request):
    (family, outcomes), rng = CASES[request.param], np.random.default_rng(0)
    seen, new = (rows(f, outcomes(rng, f)) for f in rng.uniform(0, 2, (2, 20_000)))
    return family.calibrated(seen, seen.target), new


def test_quantiles_hold_their_levels_at_low_and_high_means(case):
    family, new = case
    excess, is_low = new.target.y[:, None] - family.quantiles(new, LEVELS), new.predictor_mean()[:, 0] < 1
    for part, tolerance in (excess, 0.02), (excess[is_low], 0.04), (excess[~is_low], 0.04):
        assert np.all((part < 0).mean(axis=0) < LEVELS + tolerance)
        assert np.all((part <= 0).mean(axis=0) > LEVELS - tolerance)


def test_exceedance_inverts_the_quantiles(case):
    family, new = case
    for level, ends in zip(LEVELS, family.quantiles(new, LEVELS).T, strict=True):
        assert np.all(family.exceedance(new, ends + 1e-9) <= 1 - level + 1e-6)
        assert np.all(family.exceedance(new, ends - 1e-9) >= 1 - level - 1e-6)
    assert (
        family.exceedance(new, np.array([-np.inf])).min() == 1
        and not family.exceedance(new, np.array([np.inf])).any()
    )


def test_outcome_draws_have_the_outcomes_mean(case):
    family, new = case
    draws = family.outcome_draws(rows(new.predictor_mean()[:, 0], new.target.y, 50), np.random.default_rng(0))
    assert draws.mean() == pytest.approx(new.target.y.mean(), abs=5 * stats.sem(new.target.y) + 0.05)


def test_log_likelihoods_are_the_usual_ones():
    f, y = np.array([0.3, 1.2]), np.array([2.0, 5])
    for family, expected in (
        (Normal(), stats.norm.logpdf(y, f)),
        (Normal(log=True), stats.lognorm.logpdf(y, 1, scale=np.exp(f))),
        (Count(), stats.poisson.logpmf(y, np.exp(f))),
        (Count(excess=0.5), stats.nbinom.logpmf(y, 2, 2 / (2 + np.exp(f)))),
        (Positive(), stats.lognorm.logpdf(y, 1, scale=np.exp(f - 0.5))),
    ):
        np.testing.assert_allclose(family.log_likelihood(rows(f, y), y)[:, 0], expected, atol=1e-5)


def test_a_calibrated_amounts_density_and_its_zero_add_up_to_one():
    rng = np.random.default_rng(0)
    seen = rows(f := rng.uniform(0, 2, 500), zero_or_gamma(rng, f))
    y = np.append(0, np.geomspace(1e-12, 1e4, 20_000))
    density = np.exp(
        Positive().calibrated(seen, seen.target).log_likelihood(rows(np.ones(len(y)), y), y)[:, 0]
    )
    assert density[0] + integrate.trapezoid(density[1:], y[1:]) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("n", [6, 15, 60])
def test_a_table_from_few_values_covers_a_new_one(n):
    """The mean of 400 coverages has a standard error under 0.006."""
    samples = np.random.default_rng(0).normal(size=(400, n))
    ends = [value_at(smoothed_quantiles(each, np.ones(n)), stats.norm.ppf([0.05, 0.95])) for each in samples]
    assert 0.875 < np.diff(stats.norm.cdf(ends)).mean() < 0.93


@pytest.mark.parametrize(
    ("y", "bounds"),
    [
        (np.linspace(-3, 3, 99), (-np.inf, np.inf)),
        (np.linspace(18, 80, 99), (0, np.inf)),
        (np.linspace(0.1, 0.99, 99), (0, 1)),
        (np.linspace(-9, 9, 99).clip(max=7), (-np.inf, 7)),
        (np.linspace(1, 2, 9), (-np.inf, np.inf)),
    ],
)
def test_bounds_need_evidence(y, bounds):
    family = Normal().bounded_by(Target(y))
    assert (family.low, family.high) == bounds

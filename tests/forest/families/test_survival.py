"""Curves and scores of durations, against their definitions."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hornbeam.forest.families.curves import HazardDraws
from hornbeam.forest.families.periods import Periods, choose_periods
from hornbeam.forest.families.scoring.durations import (
    brier_scores,
    concordance,
    kaplan_meier,
    kaplan_meier_after,
)
from hornbeam.forest.families.target import SurvivalTarget

ALL, FIRST = slice(None), slice(0, 1)


def messy_target(n_rows=60, *, late=True, competing=True, weighted=True):
    rng = np.random.default_rng(0)
    time, cause = rng.integers(9, size=n_rows) * 1.0, rng.choice(3, n_rows, p=[0.3, 0.5, 0.2])
    entry = np.floor(time * rng.uniform(-1, 1, n_rows).clip(0)) if late else None
    weight = rng.uniform(0.5, 2, n_rows) if weighted else None
    return SurvivalTarget(time, weight, event=cause == 1, cause=cause if competing else None, entry=entry)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("n_risks", [1, 5, 1000])
def test_concordance_counts_every_pair(late, n_risks):
    target, rng = messy_target(late=late), np.random.default_rng(1)
    risk, fold = rng.integers(n_risks, size=60), rng.integers(2, size=60)
    time, event, weight = target.y, target.event, target.weight
    pairs = [
        (0.5 + np.sign(risk[i] - risk[j]) / 2, weight[i] * weight[j])
        for i, j in itertools.permutations(range(60), 2)
        if event[i] and (time[i], False) < (time[j], not event[j])
        if fold[i] == fold[j] and target.entry_times[j] < time[i]
    ]
    agreements, weights = zip(*pairs, strict=True)
    assert concordance(target, risk, fold) == pytest.approx(np.average(agreements, weights=weights))


def test_the_estimate_of_incidence_is_the_product_over_risk_sets():
    target, alive, incidence = messy_target(), 1.0, [0.0]
    for time in range(9):
        at_risk = target.weight[(target.entry_times < time) & (time <= target.y)].sum()
        ending = target.weight * (target.y == time) / at_risk
        incidence.append(incidence[-1] + alive * ending[target.event].sum())
        alive *= 1 - ending[target.cause > 0].sum()
    np.testing.assert_allclose(1 - kaplan_meier(target, np.arange(9))[0], incidence[1:])


def test_the_standard_error_is_greenwoods():
    target = messy_target(late=False, competing=False, weighted=False)
    curve = stats.ecdf(stats.CensoredData.right_censored(target.y, ~target.event)).sf
    high = curve.confidence_interval(2 * stats.norm.cdf(1) - 1).high.evaluate([2, 5])
    np.testing.assert_allclose(np.sum(kaplan_meier(target, np.array([2, 5])), axis=0), high)


@pytest.mark.parametrize("competing", [False, True])
def test_the_estimate_after_an_entry_is_that_of_the_later_risk_sets(competing):
    target, entries = messy_target(competing=competing), np.array([-1, 2, 3.5])
    times = entries.clip(0)[:, None] + [0, 1, 3]
    for entry, own, found in zip(entries, times, kaplan_meier_after(target, entries, times), strict=True):
        later = target.take(np.flatnonzero(target.y > entry))
        np.testing.assert_allclose(found, kaplan_meier(later, own)[0])


@pytest.mark.parametrize("competing", [False, True])
def test_a_constant_guess_scores_as_against_the_estimated_share(competing):
    target, times = messy_target(late=False, competing=competing), np.array([0, 4, 4.5])
    free, _ = kaplan_meier(target, times)
    np.testing.assert_allclose(
        brier_scores(target, np.full((60, 3), 0.3), times), free * 0.49 + (1 - free) * 0.09
    )


@pytest.fixture(scope="module")
def simulated():
    """Hazards of two causes, with instants at 1 and 2, and 200,000 lives drawn from them period by period."""
    periods, stages = Periods(0.5, np.array([1, 1, 2, 2, 3.0])), np.array([[0, 0, 0, 1, 1, 1], [2] * 6])
    baseline = np.array([[0.2, 0.1, 0.1, 0.4, 0.9, 0.3], [0.1, 0.2, 0.05, 0.1, 0.2, 0.3]])
    ratios, rng = np.array([0.5, 2, 0.7]), np.random.default_rng(0)
    time, cause = np.full(200_000, np.inf), np.zeros(200_000, int)
    for hazards, start, end in zip(
        (baseline * ratios[stages]).T, periods.starts, [*periods.edges, 99], strict=True
    ):
        waits = rng.exponential(1 / hazards, (len(time), 2))
        ends = (cause == 0) & (waits.min(axis=1) < (end - start or 1))
        time[ends], cause[ends] = (
            np.minimum(start + waits.min(axis=1), end)[ends],
            1 + waits.argmin(axis=1)[ends],
        )
    return HazardDraws(periods, stages, baseline[None, :, :, None], ratios[None, :, None]), time, cause


@pytest.mark.parametrize("causes", [ALL, FIRST])
def test_curves_means_and_medians_are_those_of_simulated_lives(simulated, causes):
    """Each tolerance is over four standard errors."""
    (hazards, time, cause), times = simulated, np.array([2.5, 0.2, 0.9, 1, 1.5, 2, 6])
    time = np.where((cause == 1) | (causes == ALL), time, np.inf)
    curves, means = dict(hazards.curves(times, causes)), dict(hazards.restricted_means(times, causes))
    for place, horizon in enumerate(times):
        assert curves[place].item() == pytest.approx(np.mean(time > horizon), abs=0.005)
        assert means[place].item() == pytest.approx(time.clip(max=horizon).mean(), abs=0.02)
    assert hazards.medians(causes).item() == pytest.approx(np.median(time), abs=0.02)


@pytest.mark.parametrize("causes", [ALL, FIRST])
@pytest.mark.parametrize("entry", [-1, 1, 1.5])
def test_rows_that_enter_late_have_the_curves_and_events_of_simulated_lives(simulated, causes, entry):
    """Each tolerance is over four standard errors."""
    hazards, time, cause = simulated
    time, cause, times = time[time > entry], cause[time > entry], np.array([1.7, 2, 4])
    is_event = (cause == 1) | (causes == ALL)
    (found,) = hazards.curves_after(np.array([entry]), times[None], causes)
    assert found == pytest.approx([1 - np.mean(is_event & (time <= each)) for each in times], abs=0.006)
    many = replace(hazards, ratios=hazards.ratios.repeat(len(time), 0))
    expected = many.expected_events(time.clip(max=2.5), time <= 2.5, np.full(len(time), entry), causes)
    assert expected.mean() == pytest.approx(np.mean(is_event & (time <= 2.5)), abs=0.01)


def test_the_likelihood_is_the_chance_of_each_ending(simulated):
    hazards, time, cause = simulated
    for (end, code, entry), is_like, width in [
        ((2, 2, -1), (time == 2) & (cause == 2), 1),
        ((2, 1, 1), (time == 2) & (cause == 1), 1),
        ((2, 0, 1.5), time > 2, 1),
        ((2.4, 1, -1), (np.abs(time - 2.4) < 0.1) & (cause == 1), 0.2),
    ]:
        found = np.exp(hazards.log_likelihood(np.array([end]), np.array([code]), np.array([entry]))).item()
        assert found == pytest.approx(is_like[time > entry].mean() / width, rel=0.05)


def test_periods_keep_to_the_unit_and_give_no_lone_time_away():
    rng = np.random.default_rng(0)
    time = np.concatenate([rng.normal(105, 1.4, 500), rng.exponential(1, 100), np.full(80, 50.0), [0]])
    one, other = (choose_periods(SurvivalTarget(time * unit, event=time < 107)) for unit in (1, 0.37))
    np.testing.assert_allclose(one.edges * 0.37, other.edges)
    assert one.starts[one.is_instant].tolist() == [0, 50] and set(one.edges).intersection(time) == {0, 50}

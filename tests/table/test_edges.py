from decimal import ROUND_CEILING, Context
from fractions import Fraction

import numpy as np
import pytest

from hornbeam.table.edges import quantile_gaps, round_edges
from hornbeam.table.rounding import round_up

DECILES = np.arange(1, 10) / 10


def edges_of(values, weights=None):
    weights = np.ones(len(values)) if weights is None else weights
    return round_edges(np.asarray(values, float), weights, DECILES, max_share=Fraction(1, 5), min_weight=5)


@pytest.mark.parametrize("seed", range(10))
def test_gaps_are_the_nearest_to_the_quantiles_of_capped_counts(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 9, 60)
    counts[[0, 30, -1]] += rng.choice([0, 40, 900], 3)
    ordered = np.repeat(np.arange(60), counts)
    capped_ends = np.cumsum(np.minimum(counts, len(ordered) // 5 + 1))
    distances = abs(capped_ends[:-1] - DECILES[:, None] * capped_ends[-1])
    is_nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-9
    chosen = is_nearest[:, ordered[quantile_gaps(ordered, DECILES, max_share=Fraction(1, 5))]]
    assert chosen.any(axis=0).all() and chosen.any(axis=1).all()


def test_round_edges_are_round_and_near_the_quantiles():
    assert edges_of(np.linspace(13, 1007, 5000)).tolist() == list(range(100, 1000, 100))


def test_a_common_value_gets_a_bin_of_its_own_and_leaves_edges_for_the_rest():
    rest = np.random.default_rng(0).uniform(3, 900, 300)
    edges = edges_of([*[0] * 700, *rest, np.nan, np.inf])
    assert 0 < edges[0] <= rest.min() and len(edges) >= 6


def test_weights_are_copies():
    rng = np.random.default_rng(0)
    values, counts = rng.lognormal(size=200), rng.integers(0, 9, 200)
    assert edges_of(values, counts).tolist() == edges_of(np.repeat(values, counts)).tolist()
    assert edges_of(values, np.full(200, 1e9)).tolist() == pytest.approx(edges_of(values), rel=0.1)
    assert len(edges_of(values, np.zeros(200))) == len(edges_of([4] * 50)) == 0


@pytest.mark.parametrize("digits", [1, 2, 5])
def test_rounding_up_agrees_with_decimal_arithmetic(digits):
    rng = np.random.default_rng(0)
    values = [0.0, 0.3, 0.07, 99.5, 100.0, 1100.0, *(rng.normal(size=500) * 10.0 ** rng.integers(-9, 9, 500))]
    ceiling = Context(prec=digits, rounding=ROUND_CEILING)
    for value in map(float, values):
        assert round_up(value, digits) == float(ceiling.create_decimal(repr(value)))

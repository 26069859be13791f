import math

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from hornbeam.rules.intervals import Proportion, rate_interval, ratio_interval, risk_ratio


@pytest.mark.parametrize("proportion", [(0, 7), (3, 7), (7, 7), (120, 5000)])
def test_a_rate_interval_is_wilsons(proportion):
    expected = binomtest(*proportion).proportion_ci(0.9, method="wilson")
    assert rate_interval(Proportion(*proportion), 0.9) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("inside", "outside"), [((0.3, 40), (0.1, 200)), ((0.9, 25), (0.03, 150)), ((0.2, 60), (0.2, 60))]
)
def test_the_exact_coverage_of_a_ratio_interval_is_near_its_level(inside, outside):
    (p, n), (q, m) = inside, outside
    limits = np.array(
        [
            [ratio_interval(Proportion(a, n), Proportion(b, m), 0.95) for b in range(m + 1)]
            for a in range(n + 1)
        ]
    )
    covers = (limits[..., 0] <= p / q) & (p / q <= limits[..., 1])
    assert 0.935 < binom.pmf(range(n + 1), n, p) @ covers @ binom.pmf(range(m + 1), m, q) < 0.975


def test_empty_counts_give_open_intervals():
    assert risk_ratio(Proportion(5, 5), Proportion(0, 50)) == math.inf
    low, high = ratio_interval(Proportion(5, 5), Proportion(0, 50), 0.95)
    assert 1 < low < high == math.inf
    assert math.isnan(risk_ratio(Proportion(0, 0), Proportion(3, 50)))
    assert ratio_interval(Proportion(0, 0), Proportion(3, 50), 0.95) == (0, math.inf)

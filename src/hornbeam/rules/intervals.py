"""Intervals for a rate and for a ratio of two. Both stay sensible when a count is zero."""

import math
from statistics import NormalDist
from typing import NamedTuple

Interval = tuple[float, float]


class Proportion(NamedTuple):
    """The number of rows with the outcome, out of some rows."""

    hits: float
    rows: float

    @property
    def rate(self) -> float:
        return self.hits / self.rows if self.rows else math.nan


def rate_interval(proportion: Proportion, level: float, cost: float = 0.0) -> Interval:
    """Wilson's score interval. With a `cost`, the low end holds for the highest of exp(cost) such rates."""
    return _wilson(proportion, _critical(level, cost))[0], _wilson(proportion, _critical(level))[1]


def _critical(level: float, cost: float = 0.0) -> float:
    """The normal critical value, with Bonferroni's correction for exp(cost) comparisons.

    The tail beyond the result is at most exp(-cost) times the tail beyond the uncorrected value.
    """
    return math.sqrt(NormalDist().inv_cdf((1 + level) / 2) ** 2 + 2 * cost)


def _wilson(proportion: Proportion, z: float) -> Interval:
    hits, rows = proportion
    if not rows:
        return 0.0, 1.0
    centre, half_width = hits + z * z / 2, z * math.sqrt(hits * (rows - hits) / rows + z * z / 4)
    low, high = (centre - half_width) / (rows + z * z), (centre + half_width) / (rows + z * z)
    return low if hits else 0.0, high if hits < rows else 1.0


def risk_ratio(inside: Proportion, outside: Proportion) -> float:
    if outside.rate == 0:
        return math.inf if inside.hits else math.nan
    return inside.rate / outside.rate


def ratio_interval(inside: Proportion, outside: Proportion, level: float, cost: float = 0.0) -> Interval:
    """The two rates' Wilson intervals, combined by Donner and Zou's recovery of variance estimates."""
    inverse = _lower_limit(outside, inside, _critical(level))
    return _lower_limit(inside, outside, _critical(level, cost)), 1 / inverse if inverse else math.inf


def _lower_limit(top: Proportion, bottom: Proportion, z: float) -> float:
    """The ratio r at which the lower limit of the difference, top - r bottom, is zero."""
    if not (top.hits and bottom.rows):
        return 0.0
    low, high = _wilson(top, z)[0], _wilson(bottom, z)[1]
    product, constant = top.rate * bottom.rate, low * (2 * top.rate - low)
    return constant / (product + math.sqrt(product**2 - constant * high * (2 * bottom.rate - high)))

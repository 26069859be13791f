"""Priors on variances, and draws from their conditional posteriors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_LEAST_VARIANCE = 1e-12


class VariancePrior(NamedTuple):
    """Scaled inverse chi-squared, cut off at `most`. Infinite `degrees` fix the variance at `scale`."""

    degrees: float
    scale: float
    most: float = math.inf

    @property
    def is_fixed(self) -> bool:
        return self.degrees == math.inf

    def log_density(self, log_variance: float) -> float:
        """Of the variance's logarithm, up to a constant."""
        if log_variance > math.log(self.most):
            return -math.inf
        return -self.degrees / 2 * (log_variance + self.scale * math.exp(-log_variance))

    def draw(self, count: float, squares: float, rng: np.random.Generator) -> float:
        """The variance, given `count` centred normal values with this sum of squares.

        With a `most`, the degrees and the count must add up to more than 2.
        """
        if self.is_fixed:
            return self.scale
        shape, rate = (self.degrees + count) / 2, (self.degrees * self.scale + squares) / 2
        gamma, least = rng.standard_gamma(shape), rate / self.most
        while gamma < least:  # The gamma's tail, by rejection from an exponential.
            slope = (least - shape + math.sqrt((least - shape) ** 2 + 4 * least)) / (2 * least)
            proposal = least + rng.standard_exponential() / slope
            ratio = proposal * (1 - slope) / (shape - 1)
            if rng.standard_exponential() > (shape - 1) * (ratio - 1 - math.log(ratio)):
                gamma = proposal
        return rate / gamma


def draw_half_cauchy_variance(
    values: np.ndarray, variance: float, unit: float, rng: np.random.Generator
) -> float:
    """A Gibbs step for centred normal values' variance, whose root is half-Cauchy with the root of `unit`.

    That prior is an inverse gamma whose rate is gamma (Makalic and Schmidt 2016).
    """
    rate = rng.standard_exponential() / (1 / variance + 1 / unit)
    new = (rate + float(np.square(values).sum()) / 2) / rng.standard_gamma((values.size + 1) / 2)
    return max(new, _LEAST_VARIANCE * unit)


def slice_sample(
    log_density: Callable[[float], float], x: float, width: float, rng: np.random.Generator
) -> float:
    """One step of slice sampling from `x`, shrinking an interval of a fixed `width` (Neal 2003)."""
    floor = log_density(x) - rng.standard_exponential()
    low = x - width * rng.random()
    high = low + width
    while True:
        proposal = low + (high - low) * rng.random()
        if proposal == x or log_density(proposal) >= floor:
            return proposal
        low, high = (proposal, high) if proposal < x else (low, proposal)

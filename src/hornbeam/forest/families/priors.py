"""Priors on variances, and draws from their conditional posteriors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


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

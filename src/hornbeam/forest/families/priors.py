"""Priors on variances and on forests, and draws from the variances' conditional posteriors."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.errors import InputError

_LEAST_VARIANCE = 1e-12
_WIDEST_SCALE_RATIO = 1e6


class VariancePrior(NamedTuple):
    """A scaled inverse chi-squared prior, cut off at `most`. Infinite `degrees` fix it at `scale`."""

    degrees: float
    scale: float
    most: float = math.inf

    @property
    def is_fixed(self) -> bool:
        return self.degrees == math.inf

    def log_density(self, log_variance: float) -> float:
        """The log density of the variance's logarithm, up to a constant."""
        if log_variance > math.log(self.most):
            return -math.inf
        return -self.degrees / 2 * (log_variance + self.scale * math.exp(-log_variance))

    def draw(self, count: float, squares: float, rng: np.random.Generator) -> float:
        """Draw the variance, given `count` centred normal values with this sum of squares.

        With a `most`, the degrees and the count must add up to more than 2.
        """
        if self.is_fixed:
            return self.scale
        shape, rate = (self.degrees + count) / 2, (self.degrees * self.scale + squares) / 2
        gamma, least = rng.standard_gamma(shape), rate / self.most
        while gamma < least:  # Draw from the gamma's tail, by rejection from an exponential.
            slope = (least - shape + math.sqrt((least - shape) ** 2 + 4 * least)) / (2 * least)
            proposal = least + rng.standard_exponential() / slope
            ratio = proposal * (1 - slope) / (shape - 1)
            if rng.standard_exponential() > (shape - 1) * (ratio - 1 - math.log(ratio)):
                gamma = proposal
        return rate / gamma


class ForestDefaults(NamedTuple):
    """The size and the priors of a forest that the user's options do not shape."""

    n_trees: int
    beta: float  # A node splits with the prior probability alpha (1 + depth)^-beta.
    max_depth: int
    min_leaf: int
    leaf_degrees: float  # of the prior on a leaf's variance; infinite if that variance is not sampled
    forest_variance: float  # the scale of that prior, times the number of trees
    alpha: float = 0.95

    @property
    def leaf_prior(self) -> VariancePrior:
        return VariancePrior(self.leaf_degrees, self.forest_variance / self.n_trees)


def standard_variance(option: str, deviation: float, scale: float) -> float:
    """Turn an option's standard deviation, in the units of f, into a variance on the sampler's scale."""
    ratio = deviation / (scale or deviation)
    if not 1 / _WIDEST_SCALE_RATIO <= ratio <= _WIDEST_SCALE_RATIO:
        raise InputError(
            f"{option} is {deviation:g}, over a million times more or less than the target's scale, "
            f"{scale:.3g}. Give it in the target's units."
        )
    return ratio**2


def draw_half_cauchy_variance(
    values: np.ndarray, variance: float, unit: float, rng: np.random.Generator
) -> float:
    """A Gibbs step for centred normal values' variance, whose root is half-Cauchy with the root of `unit`.

    That prior is an inverse gamma whose rate is gamma (Makalic and Schmidt 2016).
    """
    rate = rng.standard_exponential() / (1 / variance + 1 / unit)
    new = (rate + float(np.square(values).sum()) / 2) / rng.standard_gamma((values.size + 1) / 2)
    return max(new, _LEAST_VARIANCE * unit)

"""Slice sampling by shrinkage (Neal 2003), for Python and for kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np


def slice_shrinker(log_density: Callable[[Any, float], float]) -> Callable[..., float]:
    """The shrinkage procedure for the density `log_density(given, x)`.

    A kernel cannot take a function, so each kernel's module makes its own procedure here, and compiles it.
    """

    def shrink(
        given: Any, x: float, low: float, high: float, floor: float, rng: np.random.Generator
    ) -> float:
        """Draw a point between `low` and `high` whose log density reaches `floor`, as that of `x` does."""
        while True:
            proposal = min(low + (high - low) * rng.random(), high)
            # A density of NaN is accepted, since no proposal could ever pass it.
            if proposal == x or not log_density(given, proposal) < floor:
                return proposal
            low, high = (proposal, high) if proposal < x else (low, proposal)

    return shrink


_shrink = slice_shrinker(lambda log_density, x: log_density(x))


def slice_sample(
    log_density: Callable[[float], float], x: float, width: float, rng: np.random.Generator
) -> float:
    """One step of slice sampling from `x`, within an interval of a fixed `width`."""
    floor = log_density(x) - rng.standard_exponential()
    low = x - width * rng.random()
    return _shrink(log_density, x, low, low + width, floor, rng)

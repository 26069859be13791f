"""Quantiles and central intervals of draws."""

import numpy as np

from hornbeam.checks import probability_level


def draw_quantiles(draws: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """`np.quantile(method="weibull")` in place of the last axis.

    A further draw falls below the kth least of n with probability k / (n + 1). NumPy's default method ignores
    that, and its 95% interval of 30 draws covers 89%.
    """
    ordered, n_draws = np.sort(draws, axis=-1), draws.shape[-1]  # A vectorised sort beats selection.
    positions = np.clip(probabilities * (n_draws + 1), 1, n_draws) - 1
    below, above = (ordered[..., rounded(positions).astype(np.intp)] for rounded in (np.floor, np.ceil))
    return below + (above - below) * (positions % 1)


def interval_ends(level: float) -> np.ndarray:
    """The probabilities at the ends of a central interval."""
    level = probability_level("level", level)
    return np.array([(1 - level) / 2, (1 + level) / 2])

"""Quantiles and central intervals of draws."""

import numpy as np

from hornbeam.checks import probability_level


def draw_quantiles(draws: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """`np.quantile` in place of the last axis. NumPy's vectorised sort is quicker than its selection."""
    ordered = np.sort(draws, axis=-1)
    positions = probabilities * (draws.shape[-1] - 1)
    below, above = (ordered[..., rounded(positions).astype(np.intp)] for rounded in (np.floor, np.ceil))
    return below + (above - below) * (positions % 1)


def interval_ends(level: float) -> np.ndarray:
    """The probabilities at the ends of a central interval."""
    level = probability_level("level", level)
    return np.array([(1 - level) / 2, (1 + level) / 2])

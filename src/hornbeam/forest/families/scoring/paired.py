"""The one rule by which validation accepts a change."""

import math

import numpy as np

from hornbeam.forest.families.target import Target

STANDARD_ERRORS = 1.5  # A useless change passes once in 15 times, and costs little when it does.


def is_clear(differences: np.ndarray, target: Target, n_rows: float) -> bool:
    """Whether the mean of paired differences in loss is clearly above 0.

    The standard error is what it would be with `n_rows` such differences.
    """
    mean, shares = target.average(differences), target.row_weights / target.row_weights.sum()
    variance = np.sum((shares * (differences - mean)) ** 2) * len(differences) / n_rows
    return mean > STANDARD_ERRORS * math.sqrt(variance)

"""The one rule by which validation accepts a change."""

import math
from collections.abc import Iterable

import numpy as np

from hornbeam.forest.families.target import Target

STANDARD_ERRORS = 1.5  # A useless change passes once in 15 times, and costs little when it does.
_CATCHING_UP = 2.5  # standard errors that all the rows might yet add


def becomes_clear(looks: Iterable[tuple[np.ndarray, Target, float]], case_worth: float) -> bool:
    """Whether the mean of paired differences in loss is clearly above 0, by a sequential t test.

    Each look holds the differences so far, their rows, and the share that they are of the last look's.
    No further look is taken once the rest could add nothing and leave the mean clear (O'Brien and Fleming
    1979), or once it is too far short to be likely to catch up. A row counts as `case_worth` of a case.
    """
    for differences, target, share in looks:
        if not len(differences):
            continue
        mean, shares = target.average(differences), target.row_weights / target.row_weights.sum()
        error = math.sqrt(np.sum((shares * (differences - mean)) ** 2) / case_worth)
        if mean * math.sqrt(share) > STANDARD_ERRORS * error:
            return True
        if not mean > (STANDARD_ERRORS - _CATCHING_UP * (1 - share)) * error:
            return False
    return False

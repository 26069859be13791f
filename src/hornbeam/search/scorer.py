"""The scorer protocol, through which a search knows its problem.

An *item* is an integer: a target's state, or a condition on a column. An *entry* is a set of items.
Scores are on a log scale, higher is better, and `-inf` means "not allowed". They are never NaN.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

# Scores closer than this are tied, and the smaller entry wins.
TIE = 1e-9

Entry = tuple[int, ...]


class Level(NamedTuple):
    """Entries of one size, best first. The first level holds only the empty entry."""

    members: NDArray[np.int32]  # (entries, size), each row ascending
    scores: NDArray[np.float64]
    parents: NDArray[np.int32]  # each entry's row in the level before
    added: NDArray[np.int32]  # the item that it gained there


class Scorer(Protocol):
    """Scores a whole level at once, so that the work can be vectorised."""

    def score_additions(self, level: Level) -> NDArray[np.float64]:
        """The score of each entry with each item added: (entries, items), C-contiguous.

        It is `-inf` where the item is in the entry, clashes with it, or is pruned. Levels come in order
        of size, so a scorer may carry work from one to the next through `parents` and `added`.
        """

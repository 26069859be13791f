"""The leading entries of a heuristic search, checked against their neighbours."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from hornbeam.search.dominance import Pool, Scored, undominated
from hornbeam.search.local import VisitedSet, climb
from hornbeam.search.scorer import Entry, LocalScorer


def pool_of(scores: Mapping[Entry, float]) -> Pool:
    return Pool(
        np.fromiter(chain.from_iterable(scores), np.int32),
        np.fromiter(map(len, scores), np.int64),
        np.fromiter(scores.values(), np.float64),
    )


def leading_entries(
    scorer: LocalScorer, pools: Sequence[Pool], visited: VisitedSet, *, k: int, polish: bool
) -> list[Scored]:
    """The `k` best undominated entries in `pools` and `visited`, each reduced until any drop would hurt.

    A heuristic has not seen every subset, so the leaders' neighbours are scored and the ranking redone
    until it stands. With `polish` they also climb by adding and changing items.
    """
    checked = VisitedSet(visited.scores)
    while True:
        leaders = undominated([*pools, pool_of(visited.scores)] if visited.scores else pools, k)
        unchecked = {entry: score for score, entry in leaders if entry not in checked.expanded}
        checked.scores.update(unchecked)
        n_known = len(checked.scores)
        climb(scorer, unchecked, checked, put=polish, drop=True)
        if len(checked.scores) == n_known:
            return leaders

"""The leading entries of a heuristic search, checked against their neighbours."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from hornbeam.search.dominance import Pool, Scored, undominated
from hornbeam.search.local import VisitedSet, climb
from hornbeam.search.scorer import Entry, LocalScorer


def pool_of(scores: Mapping[Entry, float]) -> Pool:
    """Scored entries as the arrays that kernels take."""
    return Pool(
        np.fromiter(chain.from_iterable(scores), np.int32),
        np.fromiter(map(len, scores), np.int64),
        np.fromiter(scores.values(), np.float64),
    )


def leading_entries(
    scorer: LocalScorer, pools: Sequence[Pool], visited: VisitedSet, *, k: int, polish: bool
) -> list[Scored]:
    """The `k` best undominated entries in `pools` and `visited`, none of which has a needless item.

    A heuristic has not seen every subset, so the leaders' neighbours are scored and the ranking is
    repeated until it no longer changes. With `polish` the leaders also climb by adding and changing items.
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

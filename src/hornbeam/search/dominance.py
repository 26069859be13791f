"""The best few entries that are minimal and do not dominate each other (Yuan, Lim and Lu 2011)."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import kernel
from hornbeam.lanes import helper, short_loops
from hornbeam.search.local import Trail, climb
from hornbeam.search.scorer import TIE, Entry, Level, LocalScorer

Scored = tuple[float, Entry]


class Pool(NamedTuple):
    """Entries of any size. Their members follow one another."""

    members: NDArray[np.int32]
    sizes: NDArray[np.int64]
    scores: NDArray[np.float64]


def leading_entries(
    scorer: LocalScorer, levels: Sequence[Level], trail: Trail, *, k: int, floor: float, polish: bool
) -> list[Scored]:
    """The `k` best undominated entries of a search, each reduced until any drop would lower its score.

    A heuristic has not seen every subset, so the leaders' neighbours are scored and the ranking redone
    until it stands. With `polish` they also climb by adding and changing items.
    """
    checked, beams = Trail(trail.scores), pool_of(levels)
    while True:
        leaders = undominated(beams, trail.scores, k=k, floor=floor)
        unchecked = {entry: score for score, entry in leaders if entry not in checked.expanded}
        if not unchecked:
            return leaders
        checked.scores.update(unchecked)
        climb(scorer, unchecked, checked, put=polish, drop=True)


def pool_of(levels: Sequence[Level]) -> Pool:
    return Pool(
        np.concatenate([np.empty(0, np.int32), *(level.members for level in levels)], axis=None),
        np.arange(1, len(levels) + 1).repeat([len(level.scores) for level in levels]),
        np.concatenate([np.empty(0), *(level.scores for level in levels)]),
    )


def undominated(beams: Pool, others: Mapping[Entry, float], *, k: int, floor: float) -> list[Scored]:
    """The best `k` entries above `floor` that pass both tests of dominance.

    An entry fails if a subset scores as high. One that passes fails if a superset has passed too.
    Tied entries come smallest first, then in the order of their items.
    """
    pool = Pool(
        np.concatenate([beams.members, np.fromiter(chain.from_iterable(others), np.int32)]),
        np.concatenate([beams.sizes, np.fromiter(map(len, others), np.int64)]),
        np.concatenate([beams.scores, np.fromiter(others.values(), np.float64)]),
    )
    ends, leaders = pool.sizes.cumsum(), np.empty(min(k, len(pool.scores)), np.int64)
    count = _find_leaders(pool, ends, (-pool.scores).argsort(kind="stable"), floor + TIE, leaders)
    return [
        (pool.scores.item(i), tuple(pool.members[ends[i] - pool.sizes[i] : ends[i]].tolist()))
        for i in leaders[:count].tolist()
    ]


@kernel(_nrt=False)
def _find_leaders(
    pool: Pool, ends: NDArray[np.int64], order: NDArray[np.int64], floor: float, leaders: NDArray[np.int64]
) -> int:
    """Fill `leaders` and return their number. The entries that pass gather at the front of `order`."""
    short_loops()
    n_leaders = n_minimal = start = 0
    while start < len(order) and pool.scores[order[start]] > floor and n_leaders < len(leaders):
        stop, lowest = start, max(pool.scores[order[start]] - TIE, floor)
        while stop < len(order) and pool.scores[order[stop]] >= lowest:
            stop += 1
        _sort_tied(pool, ends, order[start:stop])
        first_new = n_minimal
        for entry in order[start:stop]:
            dominated = False
            for other in order[:n_minimal]:
                if _is_subset(pool, ends, other, entry):
                    dominated = True
                    break
            if not dominated:
                order[n_minimal] = entry
                n_minimal += 1
        for entry in order[first_new:n_minimal]:
            if n_leaders == len(leaders):
                break
            leaders[n_leaders], dominated = entry, False
            for other in order[:n_minimal]:
                dominated |= other != entry and _is_subset(pool, ends, entry, other)
            n_leaders += int(not dominated)
        start = stop
    return n_leaders


@helper
def _is_subset(pool: Pool, ends: NDArray[np.int64], part: int, whole: int) -> bool:
    wanted, offered = ends[part] - pool.sizes[part], ends[whole] - pool.sizes[whole]
    while 0 < ends[part] - wanted <= ends[whole] - offered and pool.members[wanted] >= pool.members[offered]:
        wanted += int(pool.members[wanted] == pool.members[offered])
        offered += 1
    return wanted == ends[part]


@helper
def _sort_tied(pool: Pool, ends: NDArray[np.int64], tied: NDArray[np.int64]) -> None:
    """Shell's sort, by size and then by items."""
    gap = len(tied)
    while gap > 1:
        gap = max(gap // 3, 1)
        for place in range(gap, len(tied)):
            at = place
            while at >= gap and _comes_before(pool, ends, tied[at], tied[at - gap]):
                tied[at], tied[at - gap] = tied[at - gap], tied[at]
                at -= gap


@helper
def _comes_before(pool: Pool, ends: NDArray[np.int64], one: int, other: int) -> bool:
    if pool.sizes[one] != pool.sizes[other]:
        return pool.sizes[one] < pool.sizes[other]
    for back in range(pool.sizes[one], 0, -1):
        if pool.members[ends[one] - back] != pool.members[ends[other] - back]:
            return pool.members[ends[one] - back] < pool.members[ends[other] - back]
    return False

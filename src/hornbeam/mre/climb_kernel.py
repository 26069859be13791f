"""Hill climbing from the leading explanations, as a kernel that can stop and resume.

A step takes less time than a round trip to Python, which would also keep other threads waiting for the GIL.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.circuits.run import Program
from hornbeam.jit import Array1, Out1, Out2, bundle, helper, kernel
from hornbeam.mre.neighbourhood import Neighbourhood, fill_neighbourhood
from hornbeam.search.dominance import Pool, find_leaders
from hornbeam.search.scorer import TIE

RUNNING, FINISHED, NEEDS_ROOM, UNDERFLOWED = range(4)


class Constraints(NamedTuple):
    """Limits on an explanation's states, size and posterior. If an explanation passes, so do its subsets."""

    allowed: Array1[np.bool_]  # for each item
    max_size: int
    log_min_posterior: float


@bundle
class ClimbContext(NamedTuple):
    """The problem that is searched, and workspace for the climbers that step together."""

    circuits: tuple[Program, Program]
    firsts: Array1[np.int32]
    groups: Array1[np.int32]
    log_totals: Out1[np.float64]
    constraints: Constraints
    chosen: Out2[np.int32]  # (climbers, targets): each target's item, or -1
    near: Neighbourhood


@bundle
class Entries(NamedTuple):
    """The explanations whose scores are known, as in a `Pool`, with room for more."""

    members: Out1[np.int32]
    sizes: Out1[np.int64]
    scores: Out1[np.float64]
    ends: Out1[np.int64]  # where each entry's members end
    log_p: Out2[np.float64]  # (entries, 2): the prior and the posterior of those that were expanded
    is_queued: Out1[np.bool_]  # whether it was expanded, or waits to be
    queue: Out1[np.int64]
    counts: Out1[np.int64]  # counters, at the positions that are named below


N_ENTRIES, N_QUEUED, N_EXPANDED, N_DUPLICATES, N_LEADERS, N_STEPS = range(6)


@helper
def may_put(constraints: Constraints, item: Any, held: Any, size: int, log_posterior: Any) -> Any:
    """Whether an entry may take an item in place of `held`, or -1 for a free target. Arrays work too."""
    has_room = (held >= 0) | (size < constraints.max_size)
    is_likely = log_posterior >= constraints.log_min_posterior
    return constraints.allowed[item] & (item != held) & has_room & is_likely


@kernel(allocates=True, optsize=True)
def climb(
    context: ClimbContext, entries: Entries, leaders: Out1[np.int64], put: bool, drop: bool, n_steps: int
) -> int:
    """Climb from the queued entries, and then from the leaders, until every leader has been expanded.

    Returns FINISHED, NEEDS_ROOM, UNDERFLOWED, or RUNNING after `n_steps`.
    """
    counts, n_climbers = entries.counts, len(context.chosen)
    counts[N_STEPS] = 0
    while counts[N_EXPANDED] < counts[N_QUEUED] or _queue_leaders(entries, leaders):
        if counts[N_STEPS] == n_steps:
            return RUNNING
        n_members = entries.ends[counts[N_ENTRIES] - 1] + n_climbers * context.constraints.max_size
        if counts[N_ENTRIES] + n_climbers > len(entries.scores) or n_members > len(entries.members):
            return NEEDS_ROOM
        climbers = entries.queue[counts[N_EXPANDED] : min(counts[N_EXPANDED] + n_climbers, counts[N_QUEUED])]
        chosen = context.chosen[: len(climbers)]
        for row in range(len(climbers)):
            for group in range(chosen.shape[1]):
                chosen[row, group] = -1
            for item in _members(entries, climbers[row]):
                chosen[row, context.groups[item]] = item
        if not fill_neighbourhood(
            context.circuits, context.firsts, context.groups, chosen, context.log_totals, context.near
        ):
            return UNDERFLOWED
        for row in range(len(climbers)):
            _take_best_move(context, entries, climbers[row], row, put, drop)
        counts[N_EXPANDED] += len(climbers)
        counts[N_STEPS] += 1
    return FINISHED


@helper(allocates=True, optsize=True)
def _queue_leaders(entries: Entries, leaders: NDArray[np.int64]) -> bool:
    """Rank the entries, and queue the leaders that are new. False if none is."""
    n_entries, any_new = entries.counts[N_ENTRIES], False
    pool = Pool(entries.members, entries.sizes[:n_entries], entries.scores[:n_entries])
    entries.counts[N_LEADERS] = find_leaders(pool, entries.ends[:n_entries], leaders)
    for place in range(entries.counts[N_LEADERS]):
        leaders[place] = _first_equal(entries, leaders[place])
        any_new |= _enqueue(entries, leaders[place])
    return any_new


@helper(allocates=True, optsize=True)
def _take_best_move(
    context: ClimbContext, entries: Entries, entry: int, row: int, put: bool, drop: bool
) -> None:
    """Queue the best neighbour, if it helps. A put must raise the score; a drop need only keep it."""
    near, chosen, members = context.near, context.chosen[row], _members(entries, entry)
    for side in range(2):
        entries.log_p[entry, side] = near.log_p[side, row, members[0]]
    # A drop comes first, so that an entry which is not minimal always leaves proof of that.
    moved, score = -1, -np.inf
    for item in members:
        if drop and near.drop[row, item] > score:
            moved, score = item, near.drop[row, item]
    if score >= entries.scores[entry] - TIE:
        chosen[context.groups[moved]] = -1
    else:
        moved, score = -1, entries.scores[entry] + TIE
        for item in range(len(context.groups) if put else 0):
            held, log_posterior = chosen[context.groups[item]], near.log_p[1, row, item]
            if near.put[row, item] > score and may_put(
                context.constraints, item, held, len(members), log_posterior
            ):
                moved, score = item, near.put[row, item]
        if moved < 0:
            return
        chosen[context.groups[moved]] = moved
    entries.counts[N_DUPLICATES] += int(not _enqueue(entries, _add(entries, chosen, score)))


@helper(optsize=True)
def _add(entries: Entries, chosen: NDArray[np.int32], score: float) -> int:
    """The number of the entry with the chosen items, which is added unless it is known."""
    new = entries.counts[N_ENTRIES]
    start = end = entries.ends[new - 1]
    for item in chosen:
        if item >= 0:
            entries.members[end] = item
            end += 1
    entries.sizes[new], entries.ends[new], entries.scores[new] = end - start, end, score
    entry = _first_equal(entries, new)
    entries.counts[N_ENTRIES] += int(entry == new)
    return entry


@helper(optsize=True)
def _first_equal(entries: Entries, entry: int) -> int:
    """The first entry that has the same members as this one."""
    members, ends, size = entries.members, entries.ends, entries.sizes[entry]
    for other in range(entry):
        back = size if entries.sizes[other] == size else -1
        while back > 0 and members[ends[other] - back] == members[ends[entry] - back]:
            back -= 1
        if back == 0:
            return other
    return entry


@helper
def _enqueue(entries: Entries, entry: int) -> bool:
    """Queue an entry. False if it has been queued before."""
    if entries.is_queued[entry]:
        return False
    entries.is_queued[entry], entries.queue[entries.counts[N_QUEUED]] = True, entry
    entries.counts[N_QUEUED] += 1
    return True


@helper(allocates=True)  # The array that it returns needs its references counted.
def _members(entries: Entries, entry: int) -> NDArray[np.int32]:
    return entries.members[entries.ends[entry] - entries.sizes[entry] : entries.ends[entry]]

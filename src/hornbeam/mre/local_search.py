"""Searches that move one state at a time: polishing the leaders, forward search and tabu search."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from hornbeam.inference.arithmetic import Underflow
from hornbeam.jit.simd import NARROW, WIDE, Floats
from hornbeam.mre import climb_kernel
from hornbeam.mre.climb_kernel import (
    N_DUPLICATES,
    N_ENTRIES,
    N_EXPANDED,
    N_LEADERS,
    N_QUEUED,
    N_STEPS,
    ClimbContext,
    Constraints,
    Entries,
    may_put,
)
from hornbeam.mre.problem import WORK_PER_SLICE, Budget, Problem
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.search.dominance import Pool
from hornbeam.search.scorer import TIE, Entry

# Room for the entries that a climb adds. It is doubled if it runs out.
_SPARE = Pool(np.zeros(256, np.int32), np.zeros(32, np.int64), np.zeros(32))
_WORK_PER_ITEM = 100


class Leader(NamedTuple):
    """A leading entry, with the logs of its figures."""

    entry: Entry
    score: float
    log_prior: float
    log_posterior: float


class Visited(NamedTuple):
    """The entries whose scores a local search came to know, and its counts."""

    pool: Pool
    expanded: int
    duplicates: int


def pool_of(scores: Mapping[Entry, float]) -> Pool:
    """Scored entries as the arrays that kernels take."""
    return Pool(
        np.fromiter(chain.from_iterable(scores), np.int32),
        np.fromiter(map(len, scores), np.int64),
        np.fromiter(scores.values(), np.float64),
    )


def leading_entries(
    problem: Problem, constraints: Constraints, pools: Sequence[Pool], k: int, polish: Budget | None
) -> tuple[list[Leader], Pool]:
    """The `k` best undominated entries, none of which has a needless item; and all the entries now known.

    A heuristic has not seen every subset, so the leaders' neighbours are scored and the ranking is repeated
    until it no longer changes. While `polish` lasts, the leaders also climb by adding and changing items.
    """
    entries, numbers = _climb(problem, constraints, _entries_of(pools), k, min(k, 2 * NARROW), polish)
    leaders = []
    for number in numbers.tolist():
        end = entries.ends.item(number)
        entry = tuple(entries.members[end - entries.sizes.item(number) : end].tolist())
        leaders.append(Leader(entry, entries.scores.item(number), *entries.log_p[number].tolist()))
    return leaders, _pool_in(entries)


def forward_search(problem: Problem, constraints: Constraints, singles: Pool) -> Visited:
    """Climb from each target's best state, by adding and changing states."""
    order = np.argsort(-singles.scores, kind="stable")
    starts = order[np.unique(problem.items.groups[singles.members[order]], return_index=True)[1]]
    entries = _entries_of([singles])
    entries.is_queued[starts] = True
    entries.queue[: len(starts)], entries.counts[N_QUEUED] = starts, len(starts)
    entries, _ = _climb(problem, constraints, entries, 0, WIDE, Budget())
    return Visited(_pool_in(entries), entries.counts.item(N_EXPANDED), entries.counts.item(N_DUPLICATES))


def tabu_search(problem: Problem, constraints: Constraints, *, steps: int, patience: int) -> Visited:
    """From the empty entry, move to the best neighbour not yet visited, even if it is worse.

    Constraints can make a dead end, from which the search steps back. It stops after `steps` moves, or after
    `patience` moves without a new best.
    """
    path: list[Entry] = [()]
    visited: dict[Entry, float] = {}
    expanded: set[Entry] = set()
    best, waited, duplicates = -np.inf, 0, 0
    while path and len(visited) < steps and waited < patience:
        checkpoint()
        expanded.add(entry := path[-1])
        scores = _scores_of_moves(problem, constraints, entry)
        for move in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > -np.inf)].tolist():
            reached = _moved(problem.items.groups, entry, move)
            if reached and reached not in visited:
                break
            duplicates += 1
        else:
            path.pop()
            continue
        path.append(reached)
        visited[reached] = score = float(scores[move])
        waited += 1
        if score > best + TIE:
            best, waited = score, 0
    return Visited(pool_of(visited), len(expanded), duplicates)


def _scores_of_moves(problem: Problem, constraints: Constraints, entry: Entry) -> Floats:
    """The score with each item put in, and then without each member. It is -inf for a barred move."""
    near, groups = problem.neighbourhood(entry), problem.items.groups
    held = problem.chosen(entry)[0, groups]
    is_allowed = may_put(constraints, np.arange(len(groups)), held, len(entry), near.log_p[1, 0])
    return np.concatenate([np.where(is_allowed, near.put[0], -np.inf), near.drop[0].take(entry)])


def _moved(groups: np.ndarray, entry: Entry, move: int) -> Entry:
    """The entry after a move. The moves that put an item in are numbered first, and the drops follow."""
    if move >= len(groups):
        place = move - len(groups)
        return entry[:place] + entry[place + 1 :]
    group = groups.item(move)
    return tuple(sorted([move, *[item for item in entry if groups.item(item) != group]]))


def _climb(
    problem: Problem, constraints: Constraints, entries: Entries, k: int, n_climbers: int, puts: Budget | None
) -> tuple[Entries, np.ndarray]:
    """Run the kernel to its end, and return the entries and the leaders' numbers. Only leaders drop items."""
    items = problem.items
    chosen = np.empty((n_climbers, len(items.variables)), np.int32)
    near = problem.empty_neighbourhood(n_climbers)
    context = ClimbContext(
        problem.programs, items.firsts, items.groups, problem.log_totals, constraints, chosen, near
    )
    budget, work_per_step = puts or Budget(0), max(problem.work_for(n_climbers), 1)
    # Scoring an item's moves takes logs, which can outweigh a small circuit.
    steps_per_slice = WORK_PER_SLICE / (work_per_step + _WORK_PER_ITEM * len(items) * n_climbers)
    while True:
        leaders = np.empty(min(k, len(entries.scores)), np.int64)
        put = budget.grant(0)
        n_steps = min(steps_per_slice, budget.work / work_per_step) if put else steps_per_slice
        status = climb_kernel.climb(context, entries, leaders, put, k > 0, max(1, int(n_steps)))
        budget.work -= work_per_step * entries.counts.item(N_STEPS)
        if status == climb_kernel.FINISHED:
            return entries, leaders[: entries.counts.item(N_LEADERS)]
        if status == climb_kernel.UNDERFLOWED:
            raise Underflow
        if status == climb_kernel.NEEDS_ROOM:
            doubled = [np.concatenate([array, np.zeros_like(array)]) for array in entries[:-1]]
            entries = Entries._make([*doubled, entries.counts])


def _entries_of(pools: Sequence[Pool]) -> Entries:
    # `np.concatenate` takes longer, and would hand the GIL over.
    members, sizes, scores = [
        np.frombuffer(bytearray().join(parts), parts[0].dtype) for parts in zip(*pools, _SPARE, strict=True)
    ]
    size, counts = len(scores), np.zeros(N_STEPS + 1, np.int64)
    counts[N_ENTRIES] = size - len(_SPARE.scores)
    log_p, is_queued, queue = np.empty((size, 2)), np.zeros(size, np.bool_), np.empty(size, np.int64)
    return Entries(members, sizes, scores, sizes.cumsum(), log_p, is_queued, queue, counts)


def _pool_in(entries: Entries) -> Pool:
    size = entries.counts.item(N_ENTRIES)
    return Pool(entries.members[: entries.ends.item(size - 1)], entries.sizes[:size], entries.scores[:size])

"""Searches that move one item at a time: hill climbing, forward search and tabu search."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from hornbeam.search.scorer import TIE, Entry, LocalScorer, Neighbours


@dataclass
class VisitedSet:
    """The entries that local searches have scored, those that they have expanded, and a count of repeats."""

    scores: dict[Entry, float] = field(default_factory=dict)
    expanded: set[Entry] = field(default_factory=set)
    duplicates: int = 0


def climb(
    scorer: LocalScorer, starts: Iterable[Entry], visited: VisitedSet, *, put: bool, drop: bool
) -> None:
    """From each start, whose score is in `visited`, take the best move until none helps.

    Putting an item in must raise the score; dropping one need only keep it. The climbers step together,
    so that the scorer sees a batch, and one that reaches a visited entry stops.
    """
    climbers = list(starts)
    while climbers:
        visited.expanded.update(climbers)
        moved: dict[Entry, None] = {}
        for entry, around in zip(climbers, scorer.score_neighbours(climbers), strict=True):
            move = _best_move(scorer, entry, around, visited.scores[entry], put, drop)
            if move is None:
                continue
            score, reached = move
            visited.scores.setdefault(reached, score)
            if reached in visited.expanded or reached in moved:
                visited.duplicates += 1
            else:
                moved[reached] = None
        climbers = list(moved)


def forward_search(scorer: LocalScorer, visited: VisitedSet) -> None:
    """Climb from each group's best item, by adding and changing items."""
    singles = scorer.score_neighbours([()])[0].put
    starts: dict[int, Entry] = {}
    for item in np.argsort(-singles, kind="stable")[: np.count_nonzero(singles > -np.inf)].tolist():
        starts.setdefault(int(scorer.groups[item]), (item,))
        visited.scores[(item,)] = float(singles[item])
    climb(scorer, starts.values(), visited, put=True, drop=False)


def tabu_search(scorer: LocalScorer, visited: VisitedSet, *, steps: int, patience: int) -> None:
    """From the empty entry, move to the best neighbour not yet visited, even if it is worse.

    Constraints can make a dead end, from which the search steps back. It stops after `steps` moves, or after
    `patience` moves without a new best.
    """
    path: list[Entry] = [()]
    tabu, best, waited = set(path), -np.inf, 0
    while path and len(tabu) <= steps and waited < patience:
        visited.expanded.add(entry := path[-1])
        scores = np.concatenate(scorer.score_neighbours([entry])[0])
        for move in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > -np.inf)].tolist():
            reached = _moved(scorer, entry, move)
            if reached not in tabu:
                break
            visited.duplicates += 1
        else:
            path.pop()
            continue
        path.append(reached)
        tabu.add(reached)
        visited.scores[reached] = score = float(scores[move])
        waited += 1
        if score > best + TIE:
            best, waited = score, 0


def _best_move(
    scorer: LocalScorer, entry: Entry, around: Neighbours, here: float, put: bool, drop: bool
) -> tuple[float, Entry] | None:
    """The score and the entry after the best move, or None if no move helps. `here` is the entry's score."""
    # A drop comes first, so that an entry which is not minimal always leaves proof of that in `visited`.
    if drop and entry:
        place = int(around.drop.argmax())
        if (score := around.drop.item(place)) >= here - TIE:
            return score, _moved(scorer, entry, len(around.put) + place)
    if put:
        item = int(around.put.argmax())
        if (score := around.put.item(item)) > here + TIE:
            return score, _moved(scorer, entry, item)
    return None


def _moved(scorer: LocalScorer, entry: Entry, move: int) -> Entry:
    """The entry after a move. The moves that put an item in are numbered first, and the drops follow."""
    groups = scorer.groups
    if move >= len(groups):
        place = move - len(groups)
        return entry[:place] + entry[place + 1 :]
    group = groups.item(move)
    return tuple(sorted([move, *[item for item in entry if groups.item(item) != group]]))

"""The best few entries that are minimal and do not dominate each other (Yuan, Lim and Lu 2011)."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hornbeam.search.local import Trail, climb
from hornbeam.search.scorer import TIE, Entry, Level, LocalScorer

Scored = tuple[float, Entry]


def leading_entries(
    scorer: LocalScorer, levels: Sequence[Level], trail: Trail, *, k: int, floor: float, polish: bool
) -> list[Scored]:
    """The `k` best undominated entries of a search, each reduced until any drop would lower its score.

    A heuristic has not seen every subset, so the leaders' neighbours are scored and the ranking redone
    until it stands. With `polish` they also climb by adding and changing items.
    """
    checked = Trail(trail.scores)
    while True:
        leaders = undominated(ranked(levels, trail.scores), k=k, floor=floor)
        unchecked = {entry: score for score, entry in leaders if entry not in checked.expanded}
        if not unchecked:
            return leaders
        checked.scores.update(unchecked)
        climb(scorer, unchecked, checked, put=polish, drop=True)


def ranked(levels: Sequence[Level], others: Mapping[Entry, float]) -> Iterator[Scored]:
    """The entries of beams and of a mapping, best first. Most are never reached, so it is lazy."""

    def rows(level: Level) -> Iterator[Scored]:
        for row in range(len(level.scores)):
            yield level.scores.item(row), tuple(level.members[row].tolist())

    rest = sorted(zip(others.values(), others, strict=True), reverse=True)
    return heapq.merge(rest, *map(rows, levels), key=lambda scored: -scored[0])


def undominated(best_first: Iterable[Scored], *, k: int, floor: float) -> list[Scored]:
    """The first `k` entries above `floor` that pass both tests of dominance.

    An entry fails if a subset scores as high. One that passes fails if a superset has passed too.
    Tied entries come smallest first, then in the order of their items.
    """
    minimal: list[tuple[float, frozenset[int]]] = []
    leaders: list[Scored] = []
    for tied in _runs_of_ties(best_first, floor):
        passed = []
        for score, entry in sorted(tied, key=lambda scored: (len(scored[1]), scored[1])):
            items = frozenset(entry)
            if not any(subset <= items and other >= score - TIE for other, subset in minimal):
                minimal.append((score, items))
                passed.append((score, entry, items))
        for score, entry, items in passed:
            if not any(items < superset for _, superset in minimal):
                leaders.append((score, entry))
                if len(leaders) == k:
                    return leaders
    return leaders


def _runs_of_ties(best_first: Iterable[Scored], floor: float) -> Iterator[list[Scored]]:
    run: list[Scored] = []
    for scored in best_first:
        if scored[0] <= floor + TIE:
            break
        if run and scored[0] < run[0][0] - TIE:
            yield run
            run = []
        run.append(scored)
    yield run

"""Beam search with an optional second-level beam (Zhu and Yuan's hierarchical beam search)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import kernel
from hornbeam.lanes import NARROW, helper, lanes_less, load, short_loops, splat
from hornbeam.search.scorer import Level, Scorer


class Beams(NamedTuple):
    """Every entry that a search kept."""

    levels: list[Level]  # levels[i] holds the entries of i + 1 items; none is empty
    expanded: int  # entries whose additions were scored
    duplicates: int  # successors that made the cut but had been reached from another parent


def beam_search(
    scorer: Scorer, *, width: int, successors: int | None = None, max_size: int | None = None
) -> Beams:
    """Grow entries one item at a time, keeping the best `width` of each size.

    With `successors`, each entry offers only its best few additions, which keeps the beam diverse.
    The first beam is the best `width` single items whatever `successors` is.
    """
    no_origin = np.zeros(1, np.int32)
    level = Level(np.empty((1, 0), np.int32), np.zeros(1), no_origin, no_origin)
    levels: list[Level] = []
    expanded = duplicates = 0
    while len(levels) != max_size:
        scores = scorer.score_additions(level)
        expanded += len(level.scores) if levels else 0
        offered = successors if levels and successors is not None else scores.shape[1]
        *kept, repeated = _select(scores, level.members, min(width, scores.size), offered)
        duplicates += repeated
        level = Level(*kept)
        if not len(level.scores):
            break
        levels.append(level)
    return Beams(levels, expanded, duplicates)


@kernel
def _select(scores: NDArray[np.float64], members: NDArray[np.int32], width: int, offered: int) -> tuple:
    """The fields of the next level, then the number of duplicates met while filling it."""
    short_loops()
    values, cells, count = _gather_offers(scores, offered)
    for start in range(count // 2 - 1, -1, -1):
        _sift_down(values, cells, start, count)

    width = min(width, count)
    grown = np.empty((width, members.shape[1] + 1), np.int32)
    kept_scores = np.empty(width, np.float64)
    parents = np.empty(width, np.int32)
    added = np.empty(width, np.int32)
    n_slots = 4
    while n_slots < 4 * width:
        n_slots *= 2
    slots = np.empty(n_slots, np.int32)
    for slot in range(n_slots):
        slots[slot] = -1

    kept = duplicates = 0
    while count > 0 and kept < width:
        kept_scores[kept] = values[0]
        parents[kept], added[kept] = cells[0] >> 32, cells[0] & 0xFFFFFFFF
        count -= 1
        values[0], cells[0] = values[count], cells[count]
        _sift_down(values, cells, 0, count)
        _merge(members, parents[kept], added[kept], grown, kept)
        if _is_new(grown, kept, slots):
            kept += 1
        else:
            duplicates += 1
    return grown[:kept], kept_scores[:kept], parents[:kept], added[:kept], duplicates


@kernel(no_cpython_wrapper=True)
def _gather_offers(scores: NDArray[np.float64], offered: int) -> tuple:
    """Each row's best `offered` allowed scores, their places as `row << 32 | item`, and their count."""
    short_loops()
    n_rows, n_items = scores.shape
    offered = min(offered, n_items)
    values = np.empty(n_rows * offered, np.float64)
    cells = np.empty(n_rows * offered, np.int64)
    count = 0
    for row in range(n_rows):
        first, floor = count, -np.inf
        for start in range(0, n_items, NARROW):
            # Most scores are below the floor, so they are skipped a vector at a time.
            stop = min(start + NARROW, n_items)
            if stop == start + NARROW and not lanes_less(
                splat(floor, NARROW), load(scores, row * n_items + start, NARROW)
            ):
                continue
            for item in range(start, stop):
                score = scores[row, np.uintp(item)]
                if not score > floor:
                    continue
                place = min(count, first + offered - 1)
                count = place + 1
                while offered < n_items and place > first and values[place - 1] < score:
                    values[place], cells[place] = values[place - 1], cells[place - 1]
                    place -= 1
                values[place], cells[place] = score, row << 32 | item
                if count == first + offered:
                    floor = values[count - 1]
    return values, cells, count


@helper
def _sift_down(values: NDArray[np.float64], cells: NDArray[np.int64], place: int, count: int) -> None:
    """Restore a heap whose top is the highest value, and among equals the lowest cell."""
    value, cell = values[place], cells[place]
    while 2 * place + 1 < count:
        child = 2 * place + 1
        if child + 1 < count:
            left, right = values[child], values[child + 1]
            child += int((right > left) | ((right == left) & (cells[child + 1] < cells[child])))
        if values[child] < value or (values[child] == value and cells[child] > cell):
            break
        values[place], cells[place] = values[child], cells[child]
        place = child
    values[place], cells[place] = value, cell


@helper
def _merge(members: NDArray[np.int32], parent: int, item: int, grown: NDArray[np.int32], row: int) -> None:
    """Write the parent's members and the item, ascending, to a row of `grown`."""
    short_loops()
    smaller = 0
    for place in range(members.shape[1]):
        member = members[parent, place]
        smaller += int(member < item)
        grown[row, place + int(member > item)] = member
    grown[row, smaller] = item


@helper
def _is_new(grown: NDArray[np.int32], row: int, slots: NDArray[np.int32]) -> bool:
    """Enter a row in the hash table of the rows before it, unless it repeats one."""
    short_loops()
    size, mask = grown.shape[1], len(slots) - 1
    digest = 0
    for place in range(size):
        digest = (digest * 1_000_003 + int(grown[row, place])) & 0xFFFFFFFFFF
    slot = (digest ^ digest >> 17) & mask
    while slots[slot] >= 0:
        place = 0
        while place < size and grown[slots[slot], place] == grown[row, place]:
            place += 1
        if place == size:
            return False
        slot = (slot + 1) & mask
    slots[slot] = row
    return True

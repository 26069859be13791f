"""The best few entries that are minimal and do not dominate each other (Yuan, Lim and Lu 2011)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import Array1, helper
from hornbeam.search.ranking import start_ranking, take_best
from hornbeam.search.scorer import TIE

Places = NDArray[np.int64]

_MAX_WORDS = 16


class Pool(NamedTuple):
    """Scored entries of any size. `members` holds the items of one entry after another."""

    members: Array1[np.int32]
    sizes: Array1[np.int64]
    scores: Array1[np.float64]


class _Minimal(NamedTuple):
    """The entries that no subset dominates, best first.

    There can be thousands, so a bit signature of each rules out most pairs before their members are compared.
    """

    entries: Places
    bits: NDArray[np.int64]  # (entries, words): a bit for each member; items past the last word wrap round


@helper(allocates=True, optsize=True)
def find_leaders(pool: Pool, ends: Places, leaders: Places) -> int:
    """Fill `leaders` with the best entries that score above 0 and are undominated, and return their number.

    An entry is strongly dominated if a subset scores as high. Of the others, an entry is weakly dominated
    if a superset among them scores higher. Tied entries come smallest first, then in the order of their
    items. `ends` says where each entry's members end.
    """
    last_item = 0
    for end in ends:
        last_item = max(last_item, pool.members[end - 1] if end else 0)
    n_words = min(last_item // 64 + 1, _MAX_WORDS)
    minimal = _Minimal(np.empty(len(ends), np.int64), np.empty((len(ends), n_words), np.int64))
    ranking, n_leaders, n_minimal = start_ranking(pool.scores), 0, 0
    while ranking.heads[0] > TIE and n_leaders < len(leaders):
        # The next group of tied entries is put after the minimal ones. Those that prove minimal join them.
        first = last = n_minimal
        lowest = max(ranking.heads[0] - TIE, TIE)
        while ranking.heads[0] >= lowest:
            minimal.entries[last] = take_best(ranking)
            last += 1
        _sort_tied(pool, ends, minimal.entries, first, last)
        for place in range(first, last):
            _enter(pool, ends, minimal, n_minimal, minimal.entries[place])
            n_minimal += int(not _is_dominated(pool, ends, minimal, n_minimal, n_minimal, False))
        for place in range(first, n_minimal):
            if n_leaders < len(leaders) and not _is_dominated(pool, ends, minimal, n_minimal, place, True):
                leaders[n_leaders] = minimal.entries[place]
                n_leaders += 1
    return n_leaders


@helper(optsize=True)
def _enter(pool: Pool, ends: Places, minimal: _Minimal, place: int, entry: int) -> None:
    """Put an entry at a place in `minimal`, with its bit signature."""
    minimal.entries[place], n_words = entry, minimal.bits.shape[1]
    for word in range(n_words):
        minimal.bits[place, word] = 0
    for at in range(ends[entry] - pool.sizes[entry], ends[entry]):
        item = np.int64(pool.members[at])
        minimal.bits[place, (item >> 6) % _MAX_WORDS] |= np.int64(1) << (item & 63)


@helper(optsize=True)
def _is_dominated(pool: Pool, ends: Places, minimal: _Minimal, count: int, own: int, larger: bool) -> bool:
    """Whether any other of the first `count` entries is a subset of `own`; with `larger`, a superset."""
    entries, bits = minimal
    for other in range(count):
        part, whole = (own, other) if larger else (other, own)
        lacking = 0
        for word in range(bits.shape[1]):
            lacking |= bits[np.uintp(part), word] & ~bits[np.uintp(whole), word]
        if not lacking and other != own and _is_subset(pool, ends, entries[part], entries[whole]):
            return True
    return False


@helper
def _is_subset(pool: Pool, ends: Places, part: int, whole: int) -> bool:
    """Whether every item of the entry `part` is in the entry `whole`. Both list their items in order."""
    wanted, offered = ends[part] - pool.sizes[part], ends[whole] - pool.sizes[whole]
    while 0 < ends[part] - wanted <= ends[whole] - offered and pool.members[wanted] >= pool.members[offered]:
        wanted += int(pool.members[wanted] == pool.members[offered])
        offered += 1
    return wanted == ends[part]


@helper
def _sort_tied(pool: Pool, ends: Places, tied: Places, first: int, end: int) -> None:
    """Sort `tied[first:end]` by size and then by items, with Shell's sort."""
    gap = end - first
    while gap > 1:
        gap = max(gap // 3, 1)
        for place in range(first + gap, end):
            at = place
            while at >= first + gap and _comes_before(pool, ends, tied[at], tied[at - gap]):
                tied[at], tied[at - gap] = tied[at - gap], tied[at]
                at -= gap


@helper
def _comes_before(pool: Pool, ends: Places, one: int, other: int) -> bool:
    if pool.sizes[one] != pool.sizes[other]:
        return pool.sizes[one] < pool.sizes[other]
    for back in range(pool.sizes[one], 0, -1):
        if pool.members[ends[one] - back] != pool.members[ends[other] - back]:
            return pool.members[ends[one] - back] < pool.members[ends[other] - back]
    return False

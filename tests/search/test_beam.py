from itertools import pairwise

import numpy as np
import pytest

from hornbeam.search.beam import beam_search


class RandomScorer:
    """Gives each set a fixed score. Few distinct values make ties; a fifth of the sets are not allowed."""

    def __init__(self, n_items, seed):
        self.n_items = n_items
        rng = np.random.default_rng(seed)
        self.table = np.where(rng.random(2**n_items) < 0.2, -np.inf, rng.integers(0, 40, 2**n_items))

    def score(self, entry):
        return self.table[sum(1 << int(item) for item in entry)]

    def score_additions(self, level):
        items = range(self.n_items)
        return np.array(
            [[-np.inf if i in row else self.score([*row, i]) for i in items] for row in level.members]
        )


def plain_beam_search(scorer, width, successors):
    beam, beams, duplicates = [()], [], 0
    while True:
        offers = []
        for row, entry in enumerate(beam):
            own = sorted(
                (-scorer.score([*entry, i]), row, i) for i in range(scorer.n_items) if i not in entry
            )
            offers += [offer for offer in own if offer[0] < np.inf][: successors if entry else None]
        grown = []
        for _, row, item in sorted(offers):
            if len(grown) < width:
                entry = tuple(sorted([*beam[row], item]))
                duplicates += entry in grown
                grown += [] if entry in grown else [entry]
        if not grown:
            return beams, duplicates
        beams.append(beam := grown)


@pytest.mark.parametrize("successors", [None, 1, 2, 50])
@pytest.mark.parametrize("width", [1, 5, 10**9])
def test_matches_a_plain_search(width, successors):
    for seed in range(5):
        scorer = RandomScorer(8, seed)
        found = beam_search(scorer, width=width, successors=successors)
        beams, duplicates = plain_beam_search(scorer, width, successors)
        assert [list(map(tuple, level.members.tolist())) for level in found.levels] == beams
        assert found.duplicates == duplicates
        assert found.expanded == sum(map(len, beams))


def test_each_entry_names_its_origin_and_score():
    scorer = RandomScorer(9, 0)
    levels = beam_search(scorer, width=7, successors=2, max_size=3).levels
    assert len(levels) == 3
    for before, level in pairwise(levels):
        for members, score, parent, added in zip(*level, strict=True):
            assert sorted([*before.members[parent], added]) == list(members)
            assert score == scorer.score(members)


def test_no_items_give_no_levels():
    assert beam_search(RandomScorer(0, 0), width=3).levels == []

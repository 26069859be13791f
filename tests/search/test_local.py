import itertools

import numpy as np
import pytest

from hornbeam.search.dominance import undominated
from hornbeam.search.leaders import leading_entries, pool_of
from hornbeam.search.local import VisitedSet, forward_search, tabu_search
from hornbeam.search.scorer import Neighbours


class TableScorer:
    """Items 2g and 2g + 1 form group g. Entries that are not in the table are not allowed."""

    def __init__(self, n_groups, table):
        self.groups, self.table = np.arange(n_groups).repeat(2), table

    def moves(self, entry):
        puts = [tuple(sorted([i, *(j for j in entry if j // 2 != i // 2)])) for i in range(len(self.groups))]
        return puts, [tuple(j for j in entry if j != i) for i in entry]

    def score_neighbours(self, entries):
        def scores(entry, reached):
            return np.array(
                [-np.inf if other == entry else self.table.get(other, -np.inf) for other in reached]
            )

        return [Neighbours(*(scores(entry, reached) for reached in self.moves(entry))) for entry in entries]


def random_scorer(seed):
    rng = np.random.default_rng(seed)
    choices = itertools.product(*([(), (2 * g,), (2 * g + 1,)] for g in range(4)))
    return TableScorer(4, {sum(choice, ()): rng.random() for choice in choices if any(choice)})


def test_forward_search_visits_each_greedy_path():
    for scorer in map(random_scorer, range(10)):
        expected = set()
        for group in range(4):
            entry = max([(2 * group,), (2 * group + 1,)], key=scorer.table.get)
            while entry not in expected:
                expected.add(entry)
                entry = max([entry, *scorer.moves(entry)[0]], key=scorer.table.get)
        forward_search(scorer, visited := VisitedSet())
        assert visited.expanded == expected


def test_tabu_search_takes_the_best_unvisited_move_until_a_limit():
    for seed, (steps, patience) in enumerate([(5, 20), (400, 3), (400, 20), (400, 400)] * 3):
        scorer, path, waited = random_scorer(seed), [()], 0
        while len(path) <= steps and waited < patience:
            around = ([e for moves in scorer.moves(at) for e in moves if e not in path] for at in path[::-1])
            if not (options := next(filter(None, around), None)):
                break
            path.append(max(options, key=scorer.table.get))
            waited = 0 if max(path[1:], key=scorer.table.get) == path[-1] else waited + 1
        tabu_search(scorer, visited := VisitedSet(), steps=steps, patience=patience)
        assert list(visited.scores) == path[1:]


def test_a_tied_subset_wins_even_when_rounding_puts_it_lower():
    ranking = [(3.0, (0, 2)), (3.0 - 1e-12, (4,)), (3.0 - 2e-12, (0,)), (2.0, (0, 4)), (1e-12, (6,))]
    assert [entry for _, entry in undominated([pool_of({e: s for s, e in ranking})], 9)] == [
        (0,),
        (4,),
    ]


def test_only_a_minimal_superset_evicts():
    ranking = [(5.0, (0,)), (4.0, (0, 2)), (3.5, (4, 6)), (3.0, (2,)), (2.0, (4,))]
    assert [entry for _, entry in undominated([pool_of({e: s for s, e in ranking})], 9)] == [
        (0,),
        (4, 6),
        (2,),
    ]


@pytest.mark.parametrize("spacing", [1, 63, 512])  # At 512, items share bits.
def test_dominance_follows_its_definition(spacing):
    rng = np.random.default_rng(spacing)
    for _ in range(30):
        drawn = (spacing * np.flatnonzero(rng.random(9) < 0.4) for _ in range(40))
        scores = {tuple(items.tolist()): float(rng.integers(-1, 12)) for items in drawn if len(items)}
        ranked = sorted((e for e in scores if scores[e] > 0), key=lambda e: (-scores[e], len(e), e))
        minimal = [e for e in ranked if not any({*o} < {*e} and scores[o] >= scores[e] for o in ranked)]
        expected = [e for e in minimal if not any({*e} < {*o} and scores[o] > scores[e] for o in minimal)]
        assert [entry for _, entry in undominated([pool_of(scores)], 8)] == expected[:8]


def test_leaders_are_reduced_and_climb_only_when_polished():
    scorer = TableScorer(4, {(0, 2, 4): 2.0, (0, 2): 2.0, (0,): 1.0, (0, 2, 6): 3.0})
    for polish, expected in [(False, [(2.0, (0, 2))]), (True, [(3.0, (0, 2, 6))])]:
        assert leading_entries(scorer, [], VisitedSet({(0, 2, 4): 2.0}), k=3, polish=polish) == expected

"""The local searches against plain ones, on factors from the enumerated joint distribution."""

import math

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.mre import local_search
from hornbeam.mre.local_search import forward_search, leading_entries, pool_of, tabu_search
from hornbeam.mre.problem import Budget
from hornbeam.search.dominance import Pool
from tests.mre.brute_force import Joint, paper_explain
from tests.mre.test_proof import problem_of


class Landscape:
    """Five causes with two common effects, and every allowed entry's score. No two scores tie."""

    def __init__(self, seed, **limits):
        rng, names = np.random.default_rng(seed), list("vwxyz")
        causes = [hb.Node(name, list("abc"), rng.dirichlet([3] * 3)) for name in names]
        signs = [hb.Node(s, ["on", "off"], rng.dirichlet([1, 1], [3] * 5), parents=names) for s in "st"]
        self.network, self.evidence = hb.Network(causes + signs), {"s": "on", "t": "on"}
        self.problem, self.constraints = problem_of(self.network, self.evidence, names, **limits)
        self.scores = {
            tuple(sorted(3 * names.index(name) + "abc".index(state) for name, state in states)): math.log(
                value
            )
            for states, value in Joint(self.network, self.evidence).factors(names, **limits).items()
        }

    def puts(self, entry):
        reached = (tuple(sorted([i, *(j for j in entry if j // 3 != i // 3)])) for i in range(15))
        return [other for other in reached if other in self.scores and other != entry]

    def drops(self, entry):
        return [tuple(j for j in entry if j != i) for i in entry] if len(entry) > 1 else []

    def best(self, entries):
        return max(entries, key=self.scores.get)


LIMITS = [{}, {"max_size": 2}, {"min_posterior": 0.02}]


def entries_in(pool):
    return [tuple(members.tolist()) for members in np.split(pool.members, pool.sizes.cumsum()[:-1])]


@pytest.mark.parametrize("limits", LIMITS)
def test_forward_search_visits_each_greedy_path(limits):
    for land in (Landscape(seed, **limits) for seed in range(4)):
        singles, expanded = {entry: land.scores[entry] for entry in land.puts(())}, set()
        for group in range(5):
            entry = land.best(each for each in singles if each[0] // 3 == group)
            while entry not in expanded:
                expanded.add(entry)
                entry = land.best([entry, *land.puts(entry)])
        visited = forward_search(land.problem, land.constraints, pool_of(singles))
        found = dict(zip(entries_in(visited.pool), visited.pool.scores, strict=True))
        assert found == pytest.approx({entry: land.scores[entry] for entry in {*singles, *expanded}})
        assert visited.expanded == len(expanded)


@pytest.mark.parametrize("limits", LIMITS)
def test_tabu_search_takes_the_best_unvisited_move_until_a_limit(limits):
    for seed, (steps, patience) in enumerate([(5, 20), (400, 3), (400, 20), (150, 400)]):
        land, path, waited = Landscape(seed, **limits), [()], 0
        while len(path) <= steps and waited < patience:
            around = ([e for e in land.puts(at) + land.drops(at) if e not in path] for at in path[::-1])
            if not (options := next(filter(None, around), None)):
                break
            path.append(land.best(options))
            waited = 0 if land.best(path[1:]) == path[-1] else waited + 1
        visited = tabu_search(land.problem, land.constraints, steps=steps, patience=patience)
        assert entries_in(visited.pool) == path[1:]


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("polishes", [False, True])
def test_a_leader_is_reduced_and_climbs_only_when_polished(polishes, limits):
    land = Landscape(7, **limits)
    for start in [entry for entry, score in land.scores.items() if score > 0][::5]:
        entry, before = start, None
        while entry != before:
            before, entry = entry, land.best([entry, *land.drops(entry)])
            if polishes and entry == before:
                entry = land.best([entry, *land.puts(entry)])
        pools, polish = [pool_of({start: land.scores[start]})], Budget() if polishes else None
        (leader,), _ = leading_entries(land.problem, land.constraints, pools, 1, polish)
        assert (leader.entry, leader.score) == (entry, pytest.approx(land.scores[entry]))


@pytest.mark.parametrize("method", [hb.Forward(), hb.Beam(width=2)], ids=repr)
def test_slices_of_work_and_want_of_room_change_nothing(method, monkeypatch):
    land = Landscape(0)
    expected = paper_explain(land.network, land.evidence, method=method, k=12).to_dict()
    monkeypatch.setattr(local_search, "WORK_PER_SLICE", 1)
    monkeypatch.setattr(local_search, "_SPARE", Pool(*(array[:0] for array in local_search._SPARE)))
    assert paper_explain(land.network, land.evidence, method=method, k=12).to_dict() == expected

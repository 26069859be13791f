import itertools
import math

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import LimitError
from hornbeam.mre import beam
from hornbeam.mre.problem import Budget
from hornbeam.search.beam import beam_search
from tests.mre.brute_force import Joint, paper_explain, random_case
from tests.mre.test_proof import problem_of

SUBSETS = [subset for size in range(4) for subset in itertools.combinations((1, 2, 3), size)]


def kept_by(problem, constraints, method):
    """Each entry's score, in the order of the search, and the counts."""
    found, scores = beam.search_beams(problem, constraints, method, Budget()), {}
    for pool in found.pools:
        entries = np.split(pool.members, pool.sizes.cumsum()[:-1])
        scores |= {tuple(entry.tolist()): score for entry, score in zip(entries, pool.scores, strict=True)}
    return scores, found


class Definitions:
    """A scorer that works out the paper's definitions from the joint distribution."""

    def __init__(self, network, evidence, targets, logs, method):
        self.joint, self.method, self.pruned = Joint(network, evidence), method, [0, 0, 0]
        self.problem, self.constraints = problem_of(network, evidence, targets, logs)
        self.kept, self.found = kept_by(self.problem, self.constraints, method)

    def named(self, entry):
        nodes = self.joint.network.nodes
        return {
            nodes[v].name: nodes[v].states[s] for v, s in map(self.problem.items.variable_and_state, entry)
        }

    def margins(self, x, y):
        """For each criterion, a ratio that is below 1 where it prunes."""
        fails, cbf = ~self.joint.where(x), self.joint.factor(y, x)
        update = self.joint.posterior[fails].sum() / self.joint.prior[fails].sum()
        return (
            cbf * update * (1 + 1e-12),
            cbf / self.method.threshold,
            self.joint.factor(x | y) / self.joint.factor(y) / (1 + 1e-9),
        )

    def score_additions(self, level):
        scores = np.full((len(level.members), len(self.problem.items)), -np.inf)
        for (row, entry), item in itertools.product(
            enumerate(level.members.tolist()), range(scores.shape[1])
        ):
            x, y = self.named(entry), self.named([item])
            if self.constraints.allowed[item] and not x.keys() & y.keys() and self.joint.factor(y, x) > 0:
                firing = [c for c in self.method.pruning if x and self.margins(x, y)[c - 1] < 1]
                if firing:
                    self.pruned[firing[0] - 1] += 1
                else:
                    # Rounding breaks exact ties, so they go the way that they went in the search under test.
                    is_kept = tuple(sorted([*entry, item])) in self.kept
                    scores[row, item] = math.log(self.joint.factor(x | y)) + 1e-11 * is_kept
        return scores


def assert_follows_the_definitions(definitions):
    method = definitions.method
    plain = beam_search(definitions, width=method.width, successors=getattr(method, "successors", None))
    expected = {
        tuple(entry): score
        for level in plain.levels
        for entry, score in zip(level.members.tolist(), level.scores, strict=True)
    }
    assert definitions.kept == pytest.approx(expected, abs=1e-10)
    assert list(definitions.found.pruned) == definitions.pruned
    assert definitions.found.longest == len(plain.levels)


@pytest.mark.parametrize("pruning", SUBSETS)
def test_scores_and_counts_follow_the_definitions(pruning):
    totals = np.zeros(3)
    for seed in range(12):
        definitions = Definitions(*random_case(seed, 7, 4), seed % 3 == 0, hb.Beam(width=19, pruning=pruning))
        assert_follows_the_definitions(definitions)
        totals += definitions.pruned
    assert tuple(criterion for criterion in (1, 2, 3) if totals[criterion - 1]) == pruning


@pytest.mark.parametrize("successors", [1, 2, 9, 1000])
def test_each_entry_keeps_its_best_successors(successors):
    for seed in range(8):
        method = hb.HierarchicalBeam(width=21, successors=successors, pruning=(2,))
        assert_follows_the_definitions(Definitions(*random_case(seed, 8, 5), seed % 3 == 0, method))


def test_slices_of_work_change_nothing(monkeypatch):
    cases = [(*problem_of(*random_case(seed, 10, 8)), hb.Beam(width=21)) for seed in range(5)]
    at_once = [kept_by(*case) for case in cases]
    monkeypatch.setattr(beam, "WORK_PER_SLICE", 1)
    for case, (scores, found) in zip(cases, at_once, strict=True):
        sliced_scores, sliced = kept_by(*case)
        assert (sliced_scores, sliced[1:]) == (scores, found[1:])
        assert (len(found.pools), len(sliced.pools)) == (1, found.longest)


def test_a_beam_too_wide_for_the_memory_is_refused():
    causes = [hb.Node(f"c{i}", ["yes", "no"], [0.1, 0.9]) for i in range(12)]
    effect = hb.NoisyMax([[[0.5, 0.5], [0, 1]]] * len(causes))
    network = hb.Network([*causes, hb.Node("sign", ["on", "off"], effect, parents=causes)])
    with pytest.raises(LimitError, match="Use a narrower one"):
        paper_explain(network, {"sign": "on"}, method=hb.Beam(width=10**6), memory_mb=1)

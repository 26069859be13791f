import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.mre.level_scorer import LevelScorer
from hornbeam.mre.problem import Budget
from hornbeam.search.beam import beam_search
from tests.mre.brute_force import Joint, random_case
from tests.mre.test_proof import problem_of

SUBSETS = [subset for size in range(4) for subset in itertools.combinations((1, 2, 3), size)]


class Checked:
    """Compares each level's scores with the paper's definitions, worked out from the joint distribution."""

    def __init__(self, network, evidence, targets, logs, method):
        self.joint, self.method, self.pruned = Joint(network, evidence), method, [0, 0, 0]
        self.problem, self.constraints = problem_of(network, evidence, targets, logs)
        self.scorer = LevelScorer(self.problem, self.constraints, method, Budget())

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
        scores = self.scorer.score_additions(level)
        for (row, entry), item in itertools.product(enumerate(level.members), range(scores.shape[1])):
            x, y = self.named(entry), self.named([item])
            expected = -math.inf
            if self.constraints.allowed[item] and not x.keys() & y.keys() and self.joint.factor(y, x) > 0:
                firing = [c for c in self.method.pruning if x and self.margins(x, y)[c - 1] < 1]
                if firing:
                    self.pruned[firing[0] - 1] += 1
                else:
                    expected = math.log(self.joint.factor(x | y))
            assert scores[row, item] == pytest.approx(expected, abs=1e-10)
        return scores


@pytest.mark.parametrize("pruning", SUBSETS)
def test_scores_and_counts_follow_the_definitions(pruning):
    totals = [0, 0, 0]
    for seed in range(12):
        checked = Checked(*random_case(seed, 7, 4), seed % 3 == 0, hb.Beam(width=19, pruning=pruning))
        beam_search(checked, width=19)
        assert list(checked.scorer.pruned) == checked.pruned
        totals = [a + b for a, b in zip(totals, checked.pruned, strict=True)]
    assert tuple(criterion for criterion in (1, 2, 3) if totals[criterion - 1]) == pruning


@pytest.mark.parametrize("successors", [1, 2, 4])
def test_skipping_hopeless_successors_keeps_the_best(successors):
    for seed in range(10):
        case = problem_of(*random_case(seed, 10, 8))
        methods = hb.HierarchicalBeam(successors=successors, pruning=()), hb.Beam()
        cut, whole = (LevelScorer(*case, method, Budget()) for method in methods)

        def score_additions(level, cut=cut, whole=whole):
            some, every = cut.score_additions(level), whole.score_additions(level)
            assert np.array_equal(np.sort(some)[:, -successors:], np.sort(every)[:, -successors:])
            return some

        beam_search(SimpleNamespace(score_additions=score_additions), width=21, successors=successors)

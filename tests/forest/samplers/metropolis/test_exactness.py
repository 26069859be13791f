"""Every move against the enumerated posterior of one tree, on a table with blanks and a category."""

import itertools

import numpy as np
import pytest

from hornbeam.forest.families.working import WorkingResponse
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.leaves import gamma_leaves, normal_leaves
from hornbeam.forest.samplers.metropolis import moves, regrowth
from hornbeam.forest.samplers.metropolis.sampler import Metropolis, MoveRates
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.forest.samplers.trees import Features, add_children, make_forest
from hornbeam.table.codes import Binned
from tests.forest.samplers.metropolis import oracle

# An ordered column with a blank, a category, and a column that one split uses up.
CODES = np.array(
    [[0, 0, 1, 1, 1, 2, 2, 2, 2, 1, 0], [1, 2, 3, 1, 2, 3, 1, 2, 3, 3, 1], [1, 2, 1, 2, 1, 2, 1, 2, 2, 1, 1]],
    np.uint8,
)
IS_CATEGORY = np.array([False, True, False])
COLUMN_WEIGHT = np.array([1.0, 2.0, 0.7])
Y = np.array([1.3, 0.9, -1.2, 0.1, -0.4, -0.6, 1.5, 0.8, -0.9, -1.4, 0.7])
REPEATS = np.array([1, 3, 1, 2, 1, 1, 4, 1, 2, 1, 1])
NO_WEIGHTS, NO_LABELS = np.empty(0), np.empty(0, np.int32)

ALONE = {
    "grow_prune": MoveRates(grow_prune=12),
    "informed": MoveRates(informed=6),
    "regrow_tree": MoveRates(regrow_tree=1),
    "regrow_subtree": MoveRates(regrow_subtree=2),
}
MIXED = MoveRates(grow_prune=3, change=2, informed=2, regrow_tree=0.3, regrow_subtree=0.3)


class Problem:
    """One tree's response, and their exact posterior."""

    def __init__(self, leaves="normal", *, codes=CODES, y=Y, min_leaf=2, max_depth=3, alpha=0.8, beta=0.5):
        n_columns, n_rows = codes.shape
        shape = {"alpha": alpha, "beta": beta, "max_depth": max_depth, "min_leaf": min_leaf}
        n_bins = codes.max(axis=1).astype(np.int32) + 1
        self.codes = codes
        self.features = Features.of(
            Binned(codes, np.empty((0, n_rows), np.uint16), n_bins, IS_CATEGORY[:n_columns])
        )
        self.prior = tree_prior(n_columns, **shape)._replace(column_weight=COLUMN_WEIGHT[:n_columns])
        self.response, self.model, evidence = self._leaf_model(leaves, y)
        trees = oracle.list_trees(
            codes, IS_CATEGORY[:n_columns], column_weight=COLUMN_WEIGHT[:n_columns], **shape
        )
        self.exact = oracle.posterior(trees, evidence)

    @staticmethod
    def _leaf_model(leaves, y):
        if leaves == "gamma":
            label = np.digitize(y, [-0.5, 0.75]).astype(np.int32)
            rates, model = np.random.default_rng(0).gamma(4, 0.12, (len(y), 3)), gamma_leaves(0.7)
            evidence = oracle.gamma_evidence(np.eye(3)[label] * REPEATS[:, None], rates, *model[1:3])
            return WorkingResponse(rates.copy(), REPEATS.astype(float), label), model, evidence
        if leaves == "counts":  # Some are 0, so a leaf can have rows and no weight.
            counts, model = np.floor(np.exp(y)), gamma_leaves(0.7)
            rates = np.random.default_rng(0).gamma(4, 0.3, (len(y), 1))
            evidence = oracle.gamma_evidence(counts[:, None], rates, *model[1:3])
            return WorkingResponse(rates.copy(), counts), model, evidence
        if leaves == "no data":  # Endless noise leaves the rows no say.
            return (
                WorkingResponse(y[:, None].copy(), NO_WEIGHTS, NO_LABELS),
                normal_leaves(1, 1e9),
                lambda rows: 0.0,
            )
        repeats = REPEATS if leaves == "weighted" else np.ones(len(y), int)
        response = WorkingResponse(
            y[:, None].copy(), REPEATS.astype(float) if leaves == "weighted" else NO_WEIGHTS, NO_LABELS
        )
        return response, normal_leaves(0.6, 0.9), oracle.normal_evidence(y, repeats, 0.6, 0.9)

    def draw(self, mix, n_draws, forest=None, directions=None):
        forest = forest or make_forest(
            1, self.features, n_outputs=self.response.state.shape[1], max_leaves=16
        )
        (sampler,) = Metropolis(mix, 1000).samplers(
            self.features, [(forest, ForestPlan(1, self.prior, directions=directions))]
        )
        rng, open_codes, draws = np.random.default_rng(1), oracle.root_codes(self.codes), []
        for _ in range(n_draws):
            sampler.update(self.response, self.model, rng)
            draws.append(oracle.read_tree(forest, 0, open_codes))
        return draws

    def misfit(self, mix, n_draws):
        return oracle.misfit(self.draw(mix, n_draws + 20)[20:], self.exact)


@pytest.mark.parametrize("leaves", ["normal", "no data"])
@pytest.mark.parametrize("move", ALONE)
def test_each_move_alone_draws_the_enumerated_distribution(move, leaves):
    assert Problem(leaves).misfit(ALONE[move], 6000) < 1


@pytest.mark.parametrize("leaves", ["normal", "no data", "weighted", "gamma", "counts"])
def test_mixed_moves_draw_the_enumerated_distribution(leaves):
    assert Problem(leaves).misfit(MIXED, 6000) < 1


@pytest.mark.parametrize("move", ALONE)
def test_nodes_that_have_no_rule_left_are_counted_as_leaves_for_certain(move):
    assert Problem(codes=CODES[:1], min_leaf=1).misfit(ALONE[move], 3000) < 1


def exclusive_or():
    """Neither column matters alone, so growing greedily is far from the posterior and every ratio counts."""
    codes = np.tile(np.array([[1, 1, 2, 2], [1, 2, 1, 2]], np.uint8), 3)
    return Problem(codes=codes, y=np.where(codes[0] == codes[1], 0.8, -0.8), alpha=0.5, beta=0)


@pytest.mark.parametrize("move", ALONE)
def test_each_move_alone_draws_the_posterior_of_an_interaction(move):
    assert exclusive_or().misfit(ALONE[move], 3000) < 1


def misfit_of_change(problem, n_draws):
    """CHANGE keeps a tree's size, so it should draw the posterior among the trees of one split."""
    forest = make_forest(1, problem.features, max_leaves=16)
    forest.nodes["cut"][0, 0] = 1
    add_children(forest, 0, 0)
    exact = {tree: chance for tree, chance in problem.exact.items() if oracle.count_leaves(tree) == 2}
    total = sum(exact.values())
    draws = problem.draw(MoveRates(change=4), n_draws, forest)
    return oracle.misfit(draws, {tree: chance / total for tree, chance in exact.items()})


def test_change_alone_draws_the_posterior_of_its_size():
    assert misfit_of_change(Problem(), 6000) < 1


def test_weights_change_the_posterior_enough_to_be_seen():
    assert oracle.misfit(Problem("normal").draw(MIXED, 3000), Problem("weighted").exact) > 1


BREAKS = {
    "grow_prune": (moves, "_log_pruning_over_growing", lambda right: lambda *counts: -right(*counts)),
    "informed": (moves, "_log_return_ratio", lambda right: lambda *arguments: 0.0),
    "regrow_tree": (
        regrowth,
        "grow",
        lambda right: lambda *arguments: 0.0 * right(*arguments),
    ),  # XBART itself
    "regrow_subtree": (regrowth, "_log_return_ratio", lambda right: lambda *counts: 0.0),
}


@pytest.mark.parametrize("move", ALONE)
def test_the_check_fails_when_a_proposal_ratio_is_broken(move, interpreted, monkeypatch):
    module, name, breaking = BREAKS[move]
    monkeypatch.setattr(module, name, breaking(getattr(module, name)))
    problem = exclusive_or()
    assert problem.misfit(MoveRates(**{move: 2}), 900) > 1


def test_the_check_fails_when_change_forgets_the_old_rule(interpreted, monkeypatch):
    gain = moves._gain
    monkeypatch.setattr(
        moves, "_gain", lambda model, sums, whole: gain(model, sums, whole) if len(sums) > 2 else 0
    )
    assert misfit_of_change(Problem(codes=CODES[:2], max_depth=2), 900) > 1


def test_the_check_passes_on_as_few_interpreted_draws_when_nothing_is_broken(interpreted):
    mix = MoveRates(grow_prune=1, change=0.5, informed=0.5, regrow_tree=0.25, regrow_subtree=0.25)
    assert exclusive_or().misfit(mix, 900) < 1


def leaf_of(tree, cell, path=()):
    if tree is None:
        return path
    side = cell[tree[0]] not in tree[1]
    return leaf_of(tree[2 + side], cell, (*path, side))


def chance_of_falling(tree, rng):
    """That freely drawn leaves fall with the first column, in every cell of the table."""
    rows, cells = [leaf_of(tree, row) for row in CODES.T], itertools.product([1, 2, 3], [1, 2])
    values = {}
    for leaf in sorted(set(rows)):
        own = Y[[each == leaf for each in rows]]
        precision = len(own) / 0.9 + 1 / 0.6
        values[leaf] = rng.normal(own.sum() / 0.9 / precision, precision**-0.5, 40_000)
    falls = [values[leaf_of(tree, (1, *cell))] >= values[leaf_of(tree, (2, *cell))] for cell in cells]
    return np.all(falls, axis=0).mean()


@pytest.mark.parametrize("mix", [ALONE["grow_prune"], MIXED], ids=["grow_prune", "mixed"])
def test_monotone_trees_follow_the_posterior_cut_down_to_them(mix):
    problem, rng = Problem(max_depth=2), np.random.default_rng(0)
    exact = {tree: chance * chance_of_falling(tree, rng) for tree, chance in problem.exact.items()}
    exact = {tree: chance / sum(exact.values()) for tree, chance in exact.items()}
    draws = problem.draw(mix, 20_000, directions=np.array([-1, 0, 0], np.int8))[20:]
    assert oracle.misfit(draws, exact) < 1 < oracle.misfit(draws, problem.exact)

"""Histograms, the scan and grow-from-root, against brute force."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.samplers.cuts import Grower
from hornbeam.forest.samplers.grow_from_root.grow import grow
from hornbeam.forest.samplers.histograms import build_histogram, load_totals, load_weights, make_workspaces
from hornbeam.forest.samplers.leaves import normal_leaves
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.forest.samplers.trees import LEAF, make_forest
from hornbeam.jit import Array1, Out1, kernel
from tests.forest.samplers import slow


@kernel
def _grow_all(
    grower: Grower,
    targets: WorkingResponse,
    leaf_weights: Out1[np.float64],
    all_rows: Array1[np.uint32],
    rows: Out1[np.uint32],
    columns: Array1[np.int32],
    leaf_of: Out1[np.uint16],
    mode: int,
    rng: np.random.Generator,
    log_ratios: Out1[np.float64],
):
    """Grow (mode 0) or replay (1) every tree on the same targets; or only build the root's histograms (2)."""
    load_totals(grower.work.sums, grower.work.group, targets, grower.model.kind)
    for tree in range(len(log_ratios)):
        for position in range(len(rows)):
            rows[position] = all_rows[position]
        build_histogram(grower.features, grower.work, rows, columns, 0)
        if mode < 2:
            log_ratios[tree] = grow(
                grower,
                tree,
                0,
                rows,
                columns,
                leaf_of,
                leaf_weights,
                mode == 1,
                rng,
            )


class Problem:
    def __init__(self, features, targets, model, n_trees=1, max_leaves=256, **prior):
        prior = {"alpha": 0.8, "beta": 0.5, "max_depth": 6, "min_leaf": 2} | prior
        self.features, self.targets, self.model = features, targets, model
        self.prior = tree_prior(len(features.n_bins), **prior)
        self.prior.column_weight[:] = 1 + np.arange(len(features.n_bins))
        self.forest = make_forest(n_trees, features, n_outputs=targets.state.shape[1], max_leaves=max_leaves)
        (self.work,) = make_workspaces(features, targets)
        self.rows = np.arange(len(targets.state), dtype=np.uint32)
        self.leaf_of = np.zeros(len(self.rows), np.uint16)
        load_weights(self.work.sums, targets)

    def run(self, mode=0, rows=None, columns=None):
        rows = self.rows if rows is None else rows.astype(np.uint32)
        columns = np.array(range(len(self.features.n_bins)) if columns is None else columns, np.int32)
        grower = Grower(self.features, self.forest, self.prior, self.model, self.work)
        log_ratios = np.zeros(len(self.forest.size))
        _grow_all(
            grower,
            self.targets,
            np.empty(self.forest.value.shape[1]),
            rows,
            rows.copy(),
            columns,
            self.leaf_of,
            mode,
            np.random.default_rng(5),
            log_ratios,
        )
        return log_ratios

    def weigh(self, rows, reach):
        return slow.weigh_rules(self.features, self.targets, self.model, self.prior, rows, reach)

    def log_ratio(self, tree, node, rows, reach):
        rule = self.forest.nodes[tree, node]
        chance, weights = self.prior.split_probability[rule["depth"]], self.weigh(rows, reach)
        total = 0 if weights is None else np.log(1 - chance + chance * sum(weights.values()))
        if rule["left"] != LEAF:
            column, left = rule["column"], slow.left_codes(self.features, self.forest, tree, node)
            for child, codes in enumerate([reach[column] & left, reach[column] - left], rule["left"]):
                below = rows[np.isin(slow.all_codes(self.features)[column, rows], list(codes))]
                assert len(below) >= self.prior.min_leaf
                total += self.log_ratio(tree, child, below, [*reach[:column], codes, *reach[column + 1 :]])
        return total


def _problem(kind, n_rows, n_bins, categories=(), blanks=(), strength=1.0, **options):
    rng = np.random.default_rng(1)
    features = slow.make_features(rng, n_rows, n_bins, categories, blanks).with_row_major_copy()
    codes = slow.all_codes(features)
    signal = strength * ((codes[0] > n_bins[0] / 2) - 1.0 * (codes[1] % 2))
    return Problem(features, *slow.make_targets(kind, rng, signal), **options)


@pytest.mark.parametrize("kind", slow.KINDS)
@pytest.mark.parametrize("share", [1, 0.02])
@pytest.mark.parametrize("columns", [range(11), [1, 3, 4, 6, 7, 10], [10]])
def test_histograms_are_the_sums_by_code(kind, share, columns):
    """The table is large enough to be read by row when the rows are sparse."""
    n_bins = [256, 7, 2, 256, 30, 100, 256, 3, 9, 300, 700]
    problem = _problem(kind, 60_000, n_bins, categories=(1, 4, 9, 10), blanks=(0, 4, 10))
    rows = np.flatnonzero(np.random.default_rng(2).random(60_000) < share)
    problem.run(mode=2, rows=rows, columns=columns)
    sums, (weight, total) = problem.work.sums, slow.row_statistics(problem.targets, problem.model)
    assert len(problem.features.by_row)
    for column in columns:
        codes = slow.all_codes(problem.features)[column, rows]
        cells = sums.cells[0, sums.start[column] :][: n_bins[column] * sums.width].reshape(-1, sums.width)
        if not problem.features.is_category[column]:
            cells = np.diff(cells, axis=0, prepend=0)
        counts = np.bincount(codes, minlength=n_bins[column])
        np.testing.assert_array_equal(cells[:, 0], counts)
        for first, unit, exact in zip((sums.first_weight, 1), sums.unit, (weight, total), strict=True):
            for output in range(sums.n_outputs):
                expected = np.bincount(codes, exact[rows, output], n_bins[column])
                assert np.all(np.abs(cells[:, first + output] * unit - expected) <= counts * unit / 2 + 1e-9)
                assert unit < 1e-3 or first == 0


@pytest.mark.parametrize("kind", slow.KINDS)
@pytest.mark.parametrize("n_columns", [5, 8, 9, 13, 16, 21, 30])
def test_reading_words_of_a_row_gives_the_histograms_of_reading_by_column(kind, n_columns):
    problem = _problem(kind, 2500, [256, 3, 40] * (n_columns // 3) + [200] * (n_columns % 3), blanks=(0, 2))
    by_row, every = problem.features, np.arange(n_columns)
    by_column = by_row._replace(by_row=np.empty((0, 0), np.uint8))
    for columns in every, every[1:], every[:-1], np.delete(every, n_columns // 2):
        for rows in np.arange(2500), np.arange(3, 2500, 7), np.array([2499]):
            found = []
            for problem.features in by_row, by_column:
                problem.work.sums.cells[0] = 0
                problem.run(mode=2, rows=rows, columns=columns)
                found.append(problem.work.sums.cells[0].copy())
            np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("size", [1e-150, 1.0, 1e150])
def test_sums_cannot_overflow(size):
    features = slow.make_features(np.random.default_rng(0), 5000, [3])
    state = np.full((5000, 1), -size)
    state[7] *= 1e9
    problem = Problem(features, WorkingResponse(state, np.empty(0), slow.NO_LABELS), normal_leaves(1, 1))
    problem.run(mode=2)
    assert problem.work.node_cells[0, 1] * problem.work.sums.unit[1] == pytest.approx(
        state.sum(), rel=1e-5, abs=0
    )


@pytest.mark.parametrize("kind", slow.KINDS)
def test_log_ratio_is_the_sum_of_log_z(kind):
    """Two levels have only one order up to symmetry, so this category leaves nothing to chance."""
    options = {"n_trees": 8, "strength": 2, "beta": 0.1}
    problem = _problem(kind, 120, [20, 3, 4, 2, 2], categories=(1,), blanks=(0, 2, 3), **options)
    grown = problem.run()
    expected = [
        problem.log_ratio(tree, 0, np.arange(120), slow.open_codes(problem.features)) for tree in range(8)
    ]
    assert problem.forest.size.max() > 7
    assert grown == pytest.approx(expected, abs=3e-4)
    np.testing.assert_array_equal(problem.leaf_of, slow.leaves_of(problem.features, problem.forest, 7))
    assert problem.run(mode=1) == pytest.approx(grown, abs=1e-5)


@pytest.mark.parametrize("kind", slow.KINDS)
def test_on_noise_a_few_cuts_estimate_the_sum_over_all_without_bias(kind):
    """A false alarm has probability 1e-4."""
    options = {"n_trees": 3000, "max_leaves": 2, "max_depth": 1, "strength": 0}
    problem = _problem(kind, 60, [200, 70, 3], blanks=(0,), **options)
    problem.model = problem.model._replace(noise=3 * problem.model.noise)
    exact = np.exp(problem.log_ratio(0, 0, np.arange(60), slow.open_codes(problem.features)))
    problem.work = problem.work._replace(is_exact=False)
    estimates = np.exp(problem.run())
    assert len(np.unique(estimates)) > 10
    assert stats.ttest_1samp(estimates, exact).pvalue > 1e-4


@pytest.mark.parametrize("cut", [1, 2, 17, 100, 253, 254])
@pytest.mark.parametrize("blank_left", [False, True])
def test_a_few_cuts_lead_to_the_exact_place_of_a_step(cut, blank_left):
    features = slow.make_features(np.random.default_rng(0), 20_000, [256, 256], blanks=(1,))
    codes = features.codes[1]
    features.codes[0] = np.clip(codes + np.arange(20_000) % 7 - 3, 1, 255)  # a close rival
    state = np.where(codes == 0, blank_left, codes <= cut)[:, None] * 1.0
    targets = WorkingResponse(state, np.empty(0), slow.NO_LABELS)
    problem = Problem(features, targets, normal_leaves(1, 0.01), n_trees=40, max_depth=1)
    problem.work = problem.work._replace(is_exact=False)
    problem.run()
    roots = problem.forest.nodes[:, 0][["column", "cut", "blank_left"]]
    assert set(roots.tolist()) == {(1, cut, blank_left)}


def test_gains_keep_their_precision_far_from_zero():
    rng = np.random.default_rng(0)
    features = slow.make_features(rng, 20_000, [40])
    targets = WorkingResponse(30 + rng.standard_normal((20_000, 1)), np.empty(0), slow.NO_LABELS)
    problem = Problem(features, targets, normal_leaves(900, 1), max_depth=1)
    grown = problem.run()[0]
    assert grown == pytest.approx(
        problem.log_ratio(0, 0, np.arange(20_000), slow.open_codes(features)), abs=1e-3
    )


def test_weights_count_repeats():
    rng = np.random.default_rng(0)
    features, state = slow.make_features(rng, 40, [9, 5], blanks=(1,)), rng.standard_normal((40, 1))
    repeats = rng.integers(1, 4, 40)
    rows = np.repeat(np.arange(40), repeats)
    repeated = features._replace(codes=features.codes[:, rows].copy(order="C"))
    options = {"n_trees": 20, "min_leaf": 1}
    one = Problem(
        features, WorkingResponse(state, 1.0 * repeats, slow.NO_LABELS), normal_leaves(1, 1), **options
    )
    other = Problem(
        repeated, WorkingResponse(state[rows], np.empty(0), slow.NO_LABELS), normal_leaves(1, 1), **options
    )
    grown, other.forest = one.run(), one.forest
    assert other.run(mode=1) == pytest.approx(grown, abs=1e-4)


def _root_rules(problem):
    reach, forest = slow.open_codes(problem.features), problem.forest
    return Counter(
        None
        if root["left"] == LEAF
        else (root["column"], reach[root["column"]] & slow.left_codes(problem.features, forest, tree, 0))
        for tree, root in enumerate(forest.nodes[:, 0])
    )


@pytest.mark.parametrize("kind", slow.KINDS)
def test_rules_are_drawn_in_proportion_to_prior_times_likelihood(kind):
    """A false alarm has probability 1e-4."""
    problem = _problem(
        kind, 30, [12, 4, 3], blanks=(0, 1), strength=0.3, n_trees=4000, max_leaves=2, max_depth=1
    )
    problem.run()
    weights = problem.weigh(np.arange(30), slow.open_codes(problem.features)) | {None: 0.2 / 0.8}
    drawn, chances = _root_rules(problem), np.array(list(weights.values())) / sum(weights.values())
    assert set(drawn) <= set(weights)
    assert stats.chisquare([drawn[rule] for rule in weights], 4000 * chances).pvalue > 1e-4


def test_subsets_follow_their_prior_without_data():
    """A false alarm has probability 1e-4."""
    features = slow.make_features(np.random.default_rng(0), 200, [5, 4], categories=(0, 1), blanks=(0,))
    targets = WorkingResponse(np.zeros((200, 1)), np.empty(0), slow.NO_LABELS)
    problem = Problem(features, targets, normal_leaves(1e-12, 1), n_trees=8000, max_leaves=2, max_depth=1)
    problem.run()
    weights = problem.weigh(np.arange(200), slow.open_codes(features))
    chances = {rule: 0.8 * weight for rule, weight in weights.items()} | {None: 0.2}
    drawn = _root_rules(problem)
    assert set(drawn) == set(chances)
    assert (
        stats.chisquare([drawn[rule] for rule in chances], [8000 * p for p in chances.values()]).pvalue > 1e-4
    )


def test_a_blank_that_training_never_saw_follows_the_rows():
    features = slow.make_features(np.random.default_rng(0), 400, [5])
    targets = WorkingResponse(10.0 * (features.codes.T > 1), np.empty(0), slow.NO_LABELS)
    problem = Problem(features, targets, normal_leaves(100, 1), n_trees=1000, max_leaves=2, max_depth=1)
    problem.run()
    lefts = int(problem.forest.nodes["blank_left"][:, 0].sum())
    assert stats.binomtest(lefts, 1000, np.mean(features.codes == 1)).pvalue > 1e-4


@pytest.mark.parametrize("kind", slow.KINDS)
def test_leaf_values_follow_their_posterior(kind):
    """A false alarm has probability 1e-4."""
    problem = _problem(kind, 12, [2, 2], n_trees=2000, max_leaves=1)
    problem.run()
    model, values = problem.model, problem.forest.value[:, 0, -1]
    weight, total = (statistic[:, -1].sum() for statistic in slow.row_statistics(problem.targets, model))
    if model.kind == NORMAL:
        precision = 1 / 0.3 + weight / 0.8
        exact = stats.norm(total / 0.8 / precision, precision**-0.5)
    else:
        exact = stats.loggamma(model.prior_weight + weight, -np.log(model.prior_total + total))
    assert stats.kstest(values, exact.cdf).pvalue > 1e-4


def test_a_full_tree_stops_growing():
    problem = _problem("plain", 500, [50, 50], strength=5, max_leaves=3, beta=0)
    problem.run()
    assert problem.forest.size[0] == 5
    np.testing.assert_array_equal(problem.leaf_of, slow.leaves_of(problem.features, problem.forest, 0))

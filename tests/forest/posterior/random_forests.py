"""Random forests as nested tuples, and the slow, obvious way to evaluate them."""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.posterior.evaluate import Predictor
from hornbeam.forest.posterior.recorder import Recorder, Snapshot
from hornbeam.table.codes import Binned


class Split(NamedTuple):
    column: int
    left_codes: frozenset
    cut: int | None  # None for a subset
    left: object
    right: object


def random_tree(rng, n_bins, is_category, depth, n_outputs):
    if depth == 0 or rng.random() < 0.2:
        return rng.normal(size=n_outputs).astype(np.float32)
    column = int(rng.integers(len(n_bins)))
    if is_category[column]:
        cut, codes = None, np.flatnonzero(rng.random(n_bins[column]) < 0.5).tolist()
    else:
        cut = int(rng.integers(n_bins[column]))
        codes = range(int(rng.integers(2)), cut + 1)
    children = (random_tree(rng, n_bins, is_category, depth - 1, n_outputs) for _ in range(2))
    return Split(column, frozenset(codes), cut, *children)


def with_new_leaves(rng, tree, regrow):
    """The tree with fresh values, and now and then a regrown subtree, as after an MCMC step."""
    if rng.random() < 0.04:
        return regrow()
    if isinstance(tree, Split):
        left, right = (with_new_leaves(rng, child, regrow) for child in (tree.left, tree.right))
        return tree._replace(left=left, right=right)
    return rng.normal(size=len(tree)).astype(np.float32)


def random_chain(rng, n_bins, is_category, *, n_draws=6, n_trees=4, depth=4, n_outputs=1):
    chain = [[random_tree(rng, n_bins, is_category, depth, n_outputs) for _ in range(n_trees)]]
    while len(chain) < n_draws:
        chain.append(
            [
                with_new_leaves(rng, tree, lambda: random_tree(rng, n_bins, is_category, 1, n_outputs))
                for tree in chain[-1]
            ]
        )
    return chain


def snapshot_of(forest, n_bins):
    """Nodes are numbered children first, unlike the stored order."""
    nodes, values, words = [], [], []

    def add(tree):
        if not isinstance(tree, Split):
            nodes.append((-1, -1, -1, -1, False, -1))
            values.append(tree)
            return len(nodes) - 1
        right, left, subset = add(tree.right), add(tree.left), -1
        if tree.cut is None:
            subset, bits = len(words), sum(1 << code for code in tree.left_codes)
            words.extend((bits >> shift) % 2**64 for shift in range(0, int(n_bins[tree.column]), 64))
        nodes.append((left, right, tree.column, tree.cut or 0, 0 in tree.left_codes, subset))
        values.append(values[-1] * np.nan)
        return len(nodes) - 1

    roots = [add(tree) for tree in forest]
    return Snapshot(roots, *zip(*nodes, strict=True), np.array(words, np.uint64), np.array(values))


def record(chain, n_bins):
    recorder = Recorder(n_bins)
    for forest in chain:
        recorder.add(snapshot_of(forest, n_bins))
    return recorder.finish()


def tree_value(tree, codes):
    while isinstance(tree, Split):
        tree = tree.left if codes[tree.column] in tree.left_codes else tree.right
    return tree.astype(float)


def slow_draws(chain, rows):
    """(rows, outputs, draws) for rows of codes."""
    sums = [[sum(tree_value(tree, row) for tree in forest) for forest in chain] for row in rows.tolist()]
    return np.array(sums).transpose(0, 2, 1)


def binned_rows(rows, n_bins, is_category):
    """Rows of codes as `Binned`. Wide columns must come last."""
    n_narrow = int(np.sum(n_bins <= 256))
    narrow, wide = (
        rows.T[:n_narrow].astype(np.uint8, order="C"),
        rows.T[n_narrow:].astype(np.uint16, order="C"),
    )
    return Binned(narrow, wide, np.asarray(n_bins, np.int32), np.array(is_category))


def sum_trees(forest, binned):
    """The sum of the leaves that each row reaches, as (rows, outputs, draws), by the real kernels."""
    predictor = Predictor(forest, binned.n_bins)
    return predictor.evaluate(predictor.each_draw, binned)

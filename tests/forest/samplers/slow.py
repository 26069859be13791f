"""Small problems, and slow, obvious twins of the sampling kernels."""

import itertools
import math

import numpy as np
from scipy.special import gammaln

from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.samplers.leaves import gamma_leaves, normal_leaves
from hornbeam.forest.samplers.trees import LEAF, SUBSET, Features
from hornbeam.table.codes import Binned

NO_LABELS = np.empty(0, np.int32)
KINDS = ["plain", "weighted", "variance", "classes"]


def make_features(rng, n_rows, n_bins, categories=(), blanks=()):
    codes = np.array([rng.integers(j not in blanks, bins, n_rows) for j, bins in enumerate(n_bins)])
    n_narrow = sum(bins <= 256 for bins in n_bins)
    is_category = np.isin(np.arange(len(n_bins)), categories)
    narrow, wide = codes[:n_narrow].astype(np.uint8), codes[n_narrow:].astype(np.uint16)
    return Features.of(Binned(narrow, wide, np.array(n_bins, np.int32), is_category))


def all_codes(features):
    return np.concatenate([features.codes, features.wide_codes]).astype(int)


def make_targets(kind, rng, signal):
    """Targets of each layout that depend on `signal`, and a leaf model for them."""
    n_rows = len(signal)
    weight = rng.uniform(0.2, 2, n_rows)
    if kind in ("plain", "weighted"):
        state = (signal + rng.standard_normal(n_rows))[:, None]
        return WorkingResponse(
            state, weight if kind == "weighted" else np.empty(0), NO_LABELS
        ), normal_leaves(0.3, 0.8)
    if kind == "variance":
        return WorkingResponse(
            (np.exp(signal) * rng.exponential(size=n_rows))[:, None], weight, NO_LABELS
        ), gamma_leaves(0.2)
    label = (np.rint(signal + rng.standard_normal(n_rows)) % 5).astype(np.int32)
    return WorkingResponse(rng.exponential(0.2, (n_rows, 5)), weight, label), gamma_leaves(0.3)


def row_statistics(targets, model):
    """Each row's weight and total for each output."""
    n_rows, n_outputs = targets.state.shape
    weight = (targets.weight if len(targets.weight) else np.ones(n_rows))[:, None]
    if model.kind == NORMAL:
        return weight, weight * targets.state
    return weight * np.eye(n_outputs)[targets.label] if len(targets.label) else weight, targets.state


def evidence(targets, model, rows):
    """The log marginal of these rows as one leaf, from the textbook formulae."""
    weight, total = (statistic[rows].sum(axis=0) for statistic in row_statistics(targets, model))
    if model.kind == NORMAL:
        noise, tau = model.noise, model.noise / model.prior_weight
        return (
            np.log(noise / (noise + tau * weight)) + tau * total**2 / (noise * (noise + tau * weight))
        ).sum() / 2
    shape, rate = model.prior_weight, model.prior_total
    return (
        shape * np.log(rate)
        - gammaln(shape)
        + gammaln(shape + weight)
        - (shape + weight) * np.log(rate + total)
    ).sum()


def left_codes(features, forest, tree, node):
    """The codes that a node's rule sends left."""
    rule = forest.nodes[tree, node]
    if rule["cut"] == SUBSET:
        bits = np.unpackbits(forest.subset[tree, node].view(np.uint8), bitorder="little")
        return set(np.flatnonzero(bits).tolist())
    return set(range(0 if rule["blank_left"] else 1, rule["cut"] + 1))


def leaves_of(features, forest, tree):
    codes, leaf = all_codes(features), np.zeros(features.codes.shape[1], int)
    waiting = [0]
    while waiting:
        node = waiting.pop()
        rule = forest.nodes[tree, node]
        if rule["left"] != LEAF:
            is_left = np.isin(codes[rule["column"]], list(left_codes(features, forest, tree, node)))
            leaf = np.where(leaf == node, rule["left"] + ~is_left, leaf)
            waiting += [rule["left"], rule["left"] + 1]
    return leaf


def fit_of(features, forest):
    return sum(forest.value[tree, leaves_of(features, forest, tree)] for tree in range(len(forest.size)))


def open_codes(features):
    return [
        frozenset(range(not blank, bins))
        for bins, blank in zip(features.n_bins, features.has_blank, strict=True)
    ]


def rules_of(codes, is_category):
    """Each set of these open codes that a rule can send left, with its prior probability given the column."""
    if is_category:
        n = len(codes)
        return {
            frozenset(left): 1 / ((n - 1) * math.comb(n, size))
            for size in range(1, n)
            for left in itertools.combinations(codes, size)
        }
    values = sorted(codes - {0})
    lefts = [frozenset(values[:size]) for size in range(1, len(values))]
    if 0 in codes and values:
        lefts += [left | {0} for left in [frozenset(), *lefts]]
    return dict.fromkeys(lefts, 1 / max(len(lefts), 1))


def weigh_rules(features, targets, model, prior, rows, reach):
    """prior(rule) exp(gain) for each (column, left codes) of a node; None if no column is usable."""
    rules = [
        rules_of(codes, is_category) for codes, is_category in zip(reach, features.is_category, strict=True)
    ]
    usable = sum(weight for weight, of_column in zip(prior.column_weight, rules, strict=True) if of_column)
    codes, whole, weights = all_codes(features), evidence(targets, model, rows), {}
    for column, of_column in enumerate(rules):
        for left, chance in of_column.items():
            is_left = np.isin(codes[column, rows], list(left))
            if min(is_left.sum(), (~is_left).sum()) >= prior.min_leaf:
                gain = (
                    evidence(targets, model, rows[is_left]) + evidence(targets, model, rows[~is_left]) - whole
                )
                weights[column, left] = prior.column_weight[column] / usable * chance * np.exp(gain)
    return weights if usable else None


def leaf_values(forest):
    """The values of all leaves: (leaves, outputs)."""
    is_used = np.arange(forest.nodes.shape[1]) < forest.size[:, None]
    return forest.value[is_used & (forest.nodes["left"] == LEAF)]

"""The posterior of a single tree on a tiny table, by listing every tree. It shares no code with the samplers.

A tree is None, or (column, the open codes that go left, left tree, right tree).
"""

import itertools
import math
from collections import Counter

import numpy as np
from scipy import stats
from scipy.special import gammaln

FALSE_ALARM_RATE = 1e-4  # of one `misfit` against a right sampler, on a new seed


def list_rules(open_codes, is_category):
    """Each set of codes that a rule can send left, with its probability given the column."""
    values = sorted(open_codes - {0})
    if is_category:
        orders = list(itertools.permutations(open_codes))
        lefts = [frozenset(order[:cut]) for order in orders for cut in range(1, len(order))]
    else:
        lefts = [frozenset(values[:cut]) for cut in range(1, len(values))]
        if 0 in open_codes and values:
            lefts += [left | {0} for left in lefts] + [frozenset({0})]
    return {left: count / len(lefts) for left, count in Counter(lefts).items()}


def root_codes(codes):
    return tuple(frozenset(range(min(column.min(), 1), column.max() + 1)) for column in codes)


def list_trees(codes, is_category, *, alpha, beta, max_depth, min_leaf, column_weight):
    """Every tree, with its prior weight and its leaves' rows as masks."""

    def below(open_codes, rows, depth):
        rules = [list_rules(*pair) for pair in zip(open_codes, is_category, strict=True)]
        usable = sum(weight for weight, each in zip(column_weight, rules, strict=True) if each)
        chance = alpha / (1 + depth) ** beta if depth < max_depth and usable else 0
        yield None, 1 - chance, [rows]
        for column in range(len(codes) if chance else 0):
            for left, share in rules[column].items():
                goes_left = np.isin(codes[column], list(left))
                sides = (left, rows & goes_left), (open_codes[column] - left, rows & ~goes_left)
                if min(part.sum() for _, part in sides) < min_leaf:
                    continue
                subtrees = [
                    list(below(with_codes(open_codes, column, kept), part, depth + 1)) for kept, part in sides
                ]
                for one, other in itertools.product(*subtrees):
                    weight = chance * column_weight[column] / usable * share * one[1] * other[1]
                    yield (column, left, one[0], other[0]), weight, one[2] + other[2]

    return list(below(root_codes(codes), np.ones(codes.shape[1], bool), 0))


def with_codes(open_codes, column, kept):
    return (*open_codes[:column], kept, *open_codes[column + 1 :])


def normal_evidence(y, repeats, leaf_variance, noise):
    """A leaf's log density as one multivariate normal, with each row written out as often as it repeats."""

    def evidence(rows):
        values = np.repeat(y[rows], repeats[rows])
        return stats.multivariate_normal(cov=noise * np.eye(len(values)) + leaf_variance).logpdf(values)

    return evidence


def gamma_evidence(counts, rates, shape, rate):
    """Of Poisson `counts` (rows, outputs) whose means are `rates` times a gamma factor for each output."""

    def evidence(rows):
        count, exposure = counts[rows].sum(axis=0), rates[rows].sum(axis=0)
        prior = shape * math.log(rate) - gammaln(shape)
        return np.sum(prior + gammaln(shape + count) - (shape + count) * np.log(rate + exposure))

    return evidence


def posterior(trees, evidence):
    known = {rows.tobytes(): rows for _, _, leaves in trees for rows in leaves}
    known = {key: evidence(rows) for key, rows in known.items()}
    logs = np.array(
        [math.log(prior) + sum(known[rows.tobytes()] for rows in leaves) for _, prior, leaves in trees]
    )
    weights = np.exp(logs - logs.max())
    return dict(zip([tree for tree, _, _ in trees], weights / weights.sum(), strict=True))


def read_tree(forest, tree, open_codes, node=0):
    """A working tree in this module's form."""
    column, child, _, cut, _, blank_left = forest.nodes[tree, node].item()
    if child < 0:
        return None
    if cut < 0:
        words = forest.subset[tree, node].tolist()
        left = frozenset(code for code in open_codes[column] if words[code // 64] >> code % 64 & 1)
    else:
        left = frozenset(code for code in open_codes[column] if (code <= cut if code else blank_left))
    sides = enumerate((left, open_codes[column] - left))
    return (
        column,
        left,
        *(
            read_tree(forest, tree, with_codes(open_codes, column, kept), child + side)
            for side, kept in sides
        ),
    )


def count_leaves(tree):
    return 1 if tree is None else count_leaves(tree[2]) + count_leaves(tree[3])


def misfit(draws, exact):
    """The largest error of any event's frequency, over what chance allows: below 1 for a right sampler.

    The events are each tree, each root rule and each size, where expected often enough to be nearly normal.
    Standard errors come from 30 batches of neighbouring draws, and are at least those of independent draws.
    """
    assert set(draws) <= set(exact), "The sampler drew a tree that the prior forbids."
    n_batches, errors = 30, []
    for describe in (lambda tree: tree, lambda tree: tree and tree[:2], count_leaves):
        of_tree, chances = {tree: describe(tree) for tree in exact}, Counter()
        for tree, chance in exact.items():
            chances[of_tree[tree]] += chance
        places = {event: place for place, event in enumerate(chances)}
        drawn = np.array([places[of_tree[tree]] for tree in draws])
        for event, chance in chances.items():
            if min(chance, 1 - chance) * len(draws) >= 100:
                means = np.array(
                    [batch.mean() for batch in np.array_split(drawn == places[event], n_batches)]
                )
                variance = max(means.var(ddof=1) / n_batches, chance * (1 - chance) / len(draws))
                errors.append(abs(means.mean() - chance) / math.sqrt(variance))
    return max(errors) / stats.t.isf(FALSE_ALARM_RATE / 2 / len(errors), n_batches - 1)

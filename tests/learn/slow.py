"""Learning by enumeration. It shares no code with the package."""

import itertools
import math
from collections import Counter

import numpy as np


def random_graph(rng, n):
    order = rng.permutation(n).tolist()
    parents = {v: tuple(p for p in order[:at] if rng.random() < 0.45)[-3:] for at, v in enumerate(order)}
    return rng.integers(1, 4, n).clip(min=rng.integers(1, 3)).tolist(), [parents[v] for v in range(n)]


def random_tables(rng, sizes, parents, concentration=0.6):
    return [
        rng.dirichlet([concentration] * sizes[v], [sizes[p] for p in own]) for v, own in enumerate(parents)
    ]


def joint(sizes, parents, tables):
    """Every assignment, and its probability."""
    cases = np.array(list(itertools.product(*map(range, sizes))))
    factors = [
        table[tuple(cases[:, [*own, v]].T)]
        for v, (own, table) in enumerate(zip(parents, tables, strict=True))
    ]
    return cases, np.prod(factors, axis=0)


def expected_counts(sizes, parents, tables, rows, weights):
    cases, chances = joint(sizes, parents, tables)
    agrees = ((cases[:, : rows.shape[1]] == rows[:, None]) | (rows[:, None] < 0)).all(axis=2)
    totals = agrees @ chances
    masses, counts = (weights / totals) @ agrees * chances, [np.zeros_like(table) for table in tables]
    for v, own in enumerate(parents):
        np.add.at(counts[v], tuple(cases[:, [*own, v]].T), masses)
    return counts, np.log(totals)


def log_likelihood(rows, weights, child, parents):
    both, given = Counter(), Counter()
    for row, weight in zip(rows.tolist(), weights, strict=True):
        key = tuple(row[parent] for parent in parents)
        both[key, row[child]] += weight
        given[key] += weight
    return sum(count * math.log(count / given[key]) for (key, _), count in both.items())


def bic(rows, sizes, child, parents):
    size = (sizes[child] - 1) * math.prod(sizes[parent] for parent in parents)
    return log_likelihood(rows, [1] * len(rows), child, parents) - math.log(len(rows)) / 2 * size


def best_score(rows, sizes, is_allowed=lambda child, parents: True):
    """Of all graphs: every graph follows some order of the variables."""
    n = len(sizes)
    scores = {
        (child, own): bic(rows, sizes, child, own)
        for child in range(n)
        for size in range(n)
        for own in itertools.combinations(set(range(n)) - {child}, size)
        if is_allowed(child, own)
    }

    def best(child, earlier):
        return max(
            (s for (v, own), s in scores.items() if v == child and set(own) <= earlier), default=-math.inf
        )

    return max(
        sum(best(v, set(order[:at])) for at, v in enumerate(order))
        for order in itertools.permutations(range(n))
    )

"""The sparsity prior on the columns' weights (Linero 2018).

The weights s of p columns are Dirichlet(theta / p), and theta / (theta + p) is Beta(1/2, 1), on a grid.
A node picks among its usable columns only, which spoils conjugacy. Think of it as drawing from all columns
until it gets a usable one: given the failed draws too, the update is conjugate, so those are drawn first.
"""

import numpy as np
from scipy.special import gammaln

from hornbeam.forest.mcmc.labels import int64, next_in_preorder
from hornbeam.forest.mcmc.rules import Rules, is_usable
from hornbeam.forest.sampling.trees import LEAF, Features, Forest
from hornbeam.jit import kernel

LEAST_WEIGHT = 1e-12

# Equally likely values of theta / p: the squares of uniform numbers are Beta(1/2, 1).
_SHARES = ((np.arange(200) + 0.5) / 200) ** 2
CONCENTRATIONS = _SHARES / (1 - _SHARES)


def splittable_columns(features: Features) -> np.ndarray:
    """Which columns have a rule at the root. The prior is over those."""
    return features.n_bins - 1 + features.has_blank > 1


def draw_column_weights(rules: Rules, forest: Forest, rng: np.random.Generator) -> np.ndarray:
    """New weights given the forest, with theta drawn anew and the weights integrated out of that draw."""
    is_open, weights = splittable_columns(rules.features), rules.prior.column_weight
    if not is_open.any():
        return weights
    shares = np.where(is_open, weights, 0.0) / weights[is_open].sum()
    splits, waits = _count_splits(rules, forest, shares, rng)
    draws = (splits + rng.poisson(shares * waits))[is_open]
    counts, repeats = np.unique(draws[draws > 0], return_counts=True)
    theta = CONCENTRATIONS * len(draws)
    log_chance = gammaln(theta) - gammaln(theta + draws.sum()) - repeats.sum() * gammaln(CONCENTRATIONS)
    log_chance += (gammaln(CONCENTRATIONS[:, None] + counts) * repeats).sum(axis=1)
    shapes = CONCENTRATIONS[np.argmax(log_chance + rng.gumbel(size=len(theta)))] + draws
    # A gamma of a tiny shape underflows; its logarithm does not.
    logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(len(shapes)) / shapes
    weights = np.zeros(len(is_open))
    weights[is_open] = np.exp(logs - logs.max())
    return np.maximum(weights / weights.sum(), LEAST_WEIGHT)


@kernel
def _count_splits(
    rules: Rules, forest: Forest, shares: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's splits, and the time spent waiting for a usable column at splits where it is used up.

    If draws arrive at rate 1, a column's failures in that time are Poisson.
    """
    splits, waits = np.zeros(len(shares)), np.zeros(len(shares))
    used_up, listed_at = np.empty(len(shares), np.int64), np.zeros(len(shares), np.int64)
    stamp = 0
    for tree in range(len(forest.size)):
        nodes, node = forest.nodes[tree], int64(0)
        while node >= 0:
            if nodes[node]["left"] != LEAF:
                splits[nodes[node]["column"]] += 1
                stamp += 1
                n_used_up, usable, above = 0, 1.0, nodes[node]["parent"]
                while above >= 0:
                    column = int64(nodes[above]["column"])
                    if listed_at[column] != stamp and not is_usable(rules, forest, tree, node, column):
                        used_up[n_used_up], listed_at[column] = column, stamp
                        n_used_up += 1
                        usable -= shares[column]
                    above = nodes[above]["parent"]
                wait = rng.standard_exponential() / max(usable, LEAST_WEIGHT)
                for position in range(n_used_up):
                    waits[used_up[position]] += wait
            node = next_in_preorder(nodes, node, int64(0))
    return splits, waits

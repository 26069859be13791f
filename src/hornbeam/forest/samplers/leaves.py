"""Leaf models. A sampler sees one through two sums for each output: a `weight` and a `total`.

| Leaf | A row's log likelihood | weight | total |
|---|---|---|---|
| normal, mean m | -w (r - m)^2 / (2 noise) | sum of w | sum of w r |
| gamma, factor f | w log f - r f | sum of w | sum of r |

Here r is the row's `WorkingResponse.state` without the leaf's own tree. Both priors are conjugate, and act
as a weight and a total of their own. Outputs are independent: their log marginals add.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.jit import helper

NORMAL, GAMMA = range(2)


class LeafModel(NamedTuple):
    kind: int
    prior_weight: float
    prior_total: float
    noise: float  # the variance of a normal row of weight 1


def normal_leaves(leaf_variance: float, noise: float) -> LeafModel:
    return LeafModel(NORMAL, float(noise / leaf_variance), 0.0, float(noise))


def gamma_leaves(log_variance: float) -> LeafModel:
    """Factors whose log has about this variance, and mean 0."""
    return LeafModel(GAMMA, float(1 / log_variance + 0.5), float(1 / log_variance), 1.0)


class WorkingResponse(NamedTuple):
    """What one forest is fitted to. Whoever changes a leaf keeps `state` up to date."""

    state: np.ndarray  # float64 (rows, outputs): the whole forest's residual, or rate (its factors included)
    weight: np.ndarray  # float64 (rows,); empty if all are 1
    label: np.ndarray  # int32 (rows,): the one output that gets a row's weight; empty if there is only one


@helper
def log_marginal(model: LeafModel, weight: float, total: float) -> float:
    """The log likelihood of a leaf's rows with its value integrated out, less what no split changes."""
    all_weight, all_total = model.prior_weight + weight, model.prior_total + total
    if model.kind == NORMAL:
        return 0.5 * (math.log(model.prior_weight / all_weight) + total * total / (model.noise * all_weight))
    prior = model.prior_weight * math.log(model.prior_total) - math.lgamma(model.prior_weight)
    return prior + math.lgamma(all_weight) - all_weight * math.log(all_total)


@helper
def draw_value(model: LeafModel, weight: float, total: float, rng: np.random.Generator) -> float:
    """A leaf's value from its posterior: a normal leaf's mean, or the log of a gamma leaf's factor."""
    all_weight, all_total = model.prior_weight + weight, model.prior_total + total
    if model.kind == NORMAL:
        return total / all_weight + math.sqrt(model.noise / all_weight) * rng.standard_normal()
    return math.log(rng.standard_gamma(all_weight) / all_total)

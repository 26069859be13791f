"""The gain G of each cut of a cumulative histogram: the log marginal of its two children, less the node's.

A cut's weight exp(G) is written as `scores[FACTOR] * exp(scores[POWER])`, which spares normal leaves a
logarithm. All is float32, centred on the node so that large terms cancel before they are rounded. The error
in G is within about 1e-6 (1 + |G|) for normal leaves, plus 2e-7 of the node's weight for gamma leaves.
"""

import math

import numpy as np

from hornbeam.forest.sampling import lanes
from hornbeam.forest.sampling.histograms import TOTAL, WEIGHT, Histograms, cell_statistics
from hornbeam.forest.sampling.lanes import LANES, Lanes, inlined, load, load_cells, store, where_positive
from hornbeam.forest.sampling.leaves import LeafModel, log_marginal
from hornbeam.jit import kernel

POWER, FACTOR = range(2)
NEVER = -1e30  # the power of a cut of weight 0


@inlined
def _margin(left: np.ndarray, at: int, width: int, cells: tuple, min_leaf: int, n_left: int) -> Lanes:
    """Positive where a lane holds one of the `n_left` remaining cuts, and both children get enough rows."""
    node, moved = cells
    beyond_left = load_cells(left, at, width, moved[0] + min_leaf - 1)
    beyond_right = 0.0 - load_cells(left, at, width, moved[0] + node[0] - min_leaf + 1)
    return lanes.smaller(lanes.smaller(beyond_left, beyond_right), n_left - lanes.positions())


@inlined
def score_normal_cuts(
    sums: Histograms, model: LeafModel, min_leaf: int, left: np.ndarray, n_cuts: int, cells: tuple, out: tuple
) -> None:
    """Score the first `n_cuts` cells of `left` as left children, into the powers and factors `out`.

    `cells` holds the node's cell, and one that is moved from each left child to the right: the blanks', or 0.
    """
    if sums.width == 2:  # Constant strides let LLVM drop the other ways of loading.
        _score_normal(sums, model, min_leaf, left, n_cuts, cells, out, (2, 0))
    else:
        _score_normal(sums, model, min_leaf, left, n_cuts, cells, out, (4, 2))


@inlined
def _score_normal(
    sums: Histograms,
    model: LeafModel,
    min_leaf: int,
    left: np.ndarray,
    n_cuts: int,
    cells: tuple,
    out: tuple,
    layout: tuple[int, int],
) -> None:
    """With P a weight plus the prior's, m the node's posterior mean and d = total - m P for each child,

    2 noise G = d_left^2 / P_left + d_right^2 / P_right - prior m^2 + noise log(prior P / (P_left P_right)).
    """
    (node, moved), (width, place) = cells, layout
    weight, total = cell_statistics(sums, node, 0)
    per_weight = 1 / (weight + model.prior_weight)
    mean, prior, weight_unit = (
        total * per_weight,
        model.prior_weight * per_weight,
        sums.unit[WEIGHT] * per_weight,
    )
    # Weights are taken in units of the node's P and totals in units of sqrt(2 noise P): nothing overflows.
    per_total = math.sqrt(per_weight / (2 * model.noise))
    total_unit, centre = sums.unit[TOTAL] * per_total, total * per_total
    constant, root_prior = -model.prior_weight * mean * mean / (2 * model.noise), math.sqrt(prior)
    moved_weight, moved_total, all_weight = moved[place], moved[1], moved[place] + node[place]
    counts = (node[0],), (moved[0],)
    for cut in range(0, n_cuts, LANES):
        at = cut * width
        p_left = prior + load_cells(left, at + place, width, moved_weight) * weight_unit
        p_right = prior - load_cells(left, at + place, width, all_weight) * weight_unit
        d_left = load_cells(left, at + 1, width, moved_total) * total_unit - centre * p_left
        d_right = d_left + centre * prior
        margin = _margin(left, at, width, counts, min_leaf, n_cuts - cut)
        inverse = 1.0 / (p_left * p_right)
        power = (d_left * d_left * p_right + d_right * d_right * p_left) * inverse + constant
        store(out[POWER], cut, where_positive(margin, power, NEVER))
        store(out[FACTOR], cut, where_positive(margin, lanes.sqrt(inverse) * root_prior, 0.0))


@kernel(_nrt=False, no_cpython_wrapper=True)
def score_gamma_cuts(
    sums: Histograms,
    model: LeafModel,
    min_leaf: int,
    left: np.ndarray,
    n_cuts: int,
    cells: tuple,
    out: tuple,
) -> None:
    """As `score_normal_cuts`, leaving out `gamma_constant`.

    With a and b a child's posterior shape and rate, and r = a / b of the node, Stirling's series gives
    lgamma(a) - a log b = a log(a / (b r)) - log(a) / 2 + 1 / (12 a) - ... + terms that no cut changes.
    """
    (node, moved), width = cells, sums.width
    weight_unit, total_unit = sums.unit[WEIGHT], sums.unit[TOTAL]
    for cut in range(0, n_cuts, LANES):
        at, power = cut * width, lanes.filled(0.0)
        margin = _margin(left, at, width, cells, min_leaf, n_cuts - cut)
        for output in range(sums.n_outputs if lanes.largest(margin) > 0 else 0):
            weight, total = cell_statistics(sums, node, output)
            ratio = (model.prior_weight + weight) / (model.prior_total + total)
            w, t = sums.first_weight + output, 1 + output
            a_left = model.prior_weight + load_cells(left, at + w, width, moved[w]) * weight_unit
            a_right = model.prior_weight - load_cells(left, at + w, width, moved[w] + node[w]) * weight_unit
            b_left = model.prior_total + load_cells(left, at + t, width, moved[t]) * total_unit
            b_right = model.prior_total - load_cells(left, at + t, width, moved[t] + node[t]) * total_unit
            power = power + _stirling(a_left, b_left * ratio) + _stirling(a_right, b_right * ratio)
            power = power - 0.5 * lanes.log(
                a_left * a_right / (model.prior_weight * (model.prior_weight + weight))
            )
        store(out[POWER], cut, where_positive(margin, power, NEVER))
        store(out[FACTOR], cut, where_positive(margin, 1.0, 0.0))


@inlined
def _stirling(shape: Lanes, expected: Lanes) -> Lanes:
    inverse = 1.0 / shape
    square = inverse * inverse
    # A continued fraction for the series' tail: within 3e-5 from a shape of 1, and 1e-7 from 3.
    tail = inverse * (1 / 12) * (1.0 + square * (53 / 210)) / (1.0 + square * (2 / 7))
    return shape * lanes.log(shape / expected) + tail


@kernel(_nrt=False, no_cpython_wrapper=True)
def gamma_constant(sums: Histograms, model: LeafModel, node: np.ndarray) -> float:
    """The part of a gamma gain that all cuts of a node share."""
    shape, rate = model.prior_weight, model.prior_total
    constant = 2 * sums.n_outputs * (shape * math.log(rate) - math.lgamma(shape))
    for output in range(sums.n_outputs):
        weight, total = cell_statistics(sums, node, output)
        constant += (weight + 2 * shape) * (math.log((shape + weight) / (rate + total)) - 1)
        constant += math.log(2 * math.pi / math.sqrt(shape * (shape + weight))) - log_marginal(
            model, weight, total
        )
    return constant


@inlined
def weigh(powers: np.ndarray, factors: np.ndarray, length: int, weights: np.ndarray) -> tuple[float, float]:
    """The largest power, and the sum of the `weights` relative to it. `length` is a multiple of LANES."""
    peaks, subtotals = lanes.filled(NEVER), lanes.filled(0.0)
    for at in range(0, length, LANES):
        peaks = lanes.larger(peaks, load(powers, at))
    peak = lanes.largest(peaks)
    for at in range(0, length, LANES):
        weight = load(factors, at) * lanes.exp(load(powers, at) - peak)
        store(weights, at, weight)
        subtotals = subtotals + weight
    return peak, lanes.summed(subtotals)


@inlined
def pick(weights: np.ndarray, length: int, target: float) -> int:
    """The positive weight at which the running sum passes `target`; the last, if rounding falls short."""
    chosen = 0
    for index in range(length):
        if weights[index] > 0:
            chosen, target = index, target - weights[index]
            if target < 0:
                break
    return chosen

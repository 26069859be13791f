"""The gain G of each listed cut: the log marginal of its two children, less the node's.

A cut's weight is written as `scores[FACTOR] * exp(scores[POWER])`, which spares normal leaves a logarithm.
It starts as the cut's prior, which scoring multiplies by exp(G).

All is float32, centred on the node so that large terms cancel before they are rounded. The error
in G is within about 1e-6 (1 + |G|) for normal leaves, plus 2e-7 of the node's weight for gamma leaves.
"""

import math

import numpy as np

from hornbeam.forest.samplers.histograms import TOTAL, WEIGHT, Histograms, cell_statistics
from hornbeam.forest.samplers.leaves import LeafModel, log_marginal
from hornbeam.forest.samplers.trees import integer
from hornbeam.jit import helper, inlined, simd
from hornbeam.jit.simd import REGISTER, Vector, if_less, load, multiply_add, splat, store

POWER, FACTOR = range(2)
NEVER = -1e30  # the power of a cut of weight 0

_POSITIONS = np.arange(REGISTER, dtype=np.int32)


@inlined
def _load_minus(cells: np.ndarray, start: int, width: int, amount: int) -> Vector:
    """Load one number from each of a register of cells, and subtract an amount before any rounding."""
    return simd.convert(simd.load_strided(cells, start, width) - amount, np.float32)


@inlined
def _validity(left: np.ndarray, cut: int, width: int, n_rows: int, min_leaf: int, n_cuts: int) -> Vector:
    """A vector that is positive in the lanes that hold a cut which leaves both children enough rows."""
    count = simd.load_strided(left, cut * width, width)
    inside = simd.smaller(count, n_rows - count) - (min_leaf - 1)
    return simd.smaller(inside, n_cuts - cut - load(_POSITIONS, 0, REGISTER))


@inlined
def _apply_gains(out: tuple, cut: int, validity: Vector, power: Vector, factor: Vector) -> None:
    store(out[POWER], cut, if_less(0, validity, load(out[POWER], cut, REGISTER) + power, NEVER))
    store(out[FACTOR], cut, if_less(0, validity, load(out[FACTOR], cut, REGISTER) * factor, 0.0))


@inlined
def score_normal_cuts(
    sums: Histograms,
    model: LeafModel,
    min_leaf: int,
    left: np.ndarray,
    n_cuts: int,
    node: np.ndarray,
    out: tuple,
) -> None:
    """Score the first `n_cuts` cells of `left` as children of `node`, into the powers and factors `out`."""
    if sums.width == 2:  # Constant strides let LLVM drop the other ways of loading.
        _score_normal(sums, model, min_leaf, left, n_cuts, node, out, integer(2))
    else:
        _score_normal(sums, model, min_leaf, left, n_cuts, node, out, integer(4))


@inlined
def _score_normal(
    sums: Histograms,
    model: LeafModel,
    min_leaf: int,
    left: np.ndarray,
    n_cuts: int,
    node: np.ndarray,
    out: tuple,
    width: int,
) -> None:
    """Score normal leaves' cuts, with cells of a constant `width`.

    With P a weight plus the prior's, m the node's posterior mean and d = total - m P for each child,

    2 noise G = d_left^2 / P_left + d_right^2 / P_right - prior m^2 + noise log(prior P / (P_left P_right)).
    """
    place, n_rows = width - 2, integer(node[0])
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
    all_weight = integer(node[place])
    for cut in range(0, n_cuts, REGISTER):
        at = cut * width
        p_left = multiply_add(_load_minus(left, at + place, width, 0), weight_unit, prior)
        p_right = multiply_add(_load_minus(left, at + place, width, all_weight), -weight_unit, prior)
        d_left = multiply_add(_load_minus(left, at + 1, width, 0), total_unit, -centre * p_left)
        d_right = d_left + centre * prior
        validity = _validity(left, cut, width, n_rows, min_leaf, n_cuts)
        inverse = 1.0 / (p_left * p_right)
        squares = multiply_add(d_left * d_left, p_right, d_right * d_right * p_left)
        power = multiply_add(squares, inverse, constant)
        _apply_gains(out, cut, validity, power, simd.sqrt(inverse) * root_prior)


@helper
def score_gamma_cuts(
    sums: Histograms,
    model: LeafModel,
    min_leaf: int,
    left: np.ndarray,
    n_cuts: int,
    node: np.ndarray,
    out: tuple,
) -> None:
    """Score gamma leaves' cuts as `score_normal_cuts` does, but leave out `gamma_constant`.

    With a and b a child's posterior shape and rate, and r = a / b of the node, Stirling's series gives
    lgamma(a) - a log b = a log(a / (b r)) - log(a) / 2 + 1 / (12 a) - ... + terms that no cut changes.
    """
    width, n_rows = sums.width, integer(node[0])
    weight_unit, total_unit, zeros = sums.unit[WEIGHT], sums.unit[TOTAL], splat(np.float32(0), REGISTER)
    shape, rate = model.prior_weight, model.prior_total
    for cut in range(0, n_cuts, REGISTER):
        power, validity = zeros, _validity(left, cut, width, n_rows, min_leaf, n_cuts)
        n_scored = sums.n_outputs if simd.largest(validity) > 0 else 0  # A register may have no valid cut.
        for output in range(n_scored):
            weight, total = cell_statistics(sums, node, output)
            ratio = (shape + weight) / (rate + total)
            w, t, at = sums.first_weight + output, 1 + output, cut * width
            a_left = multiply_add(_load_minus(left, at + w, width, 0), weight_unit, shape)
            a_right = multiply_add(_load_minus(left, at + w, width, integer(node[w])), -weight_unit, shape)
            b_left = multiply_add(_load_minus(left, at + t, width, 0), total_unit, rate)
            b_right = multiply_add(_load_minus(left, at + t, width, integer(node[t])), -total_unit, rate)
            power = power + _stirling(a_left, b_left * ratio) + _stirling(a_right, b_right * ratio)
            log_shapes = simd.fast_log(a_left * a_right * (1 / (shape * (shape + weight))))
            power = multiply_add(log_shapes, -0.5, power)
        _apply_gains(out, cut, validity, power, zeros + 1.0)


@inlined
def _stirling(shape: Vector, expected: Vector) -> Vector:
    # A continued fraction for the series' tail: within 3e-5 from a shape of 1, and 1e-7 from 3.
    square = shape * shape
    tail = (square + 53 / 210) / (multiply_add(square, 12.0, 24 / 7) * shape)
    return multiply_add(shape, simd.fast_log(shape / expected), tail)


@helper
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
def weigh(powers: np.ndarray, factors: np.ndarray, length: int) -> tuple[float, float]:
    """Turn the factors into weights relative to the largest power. Return that power, and their sum."""
    peaks, subtotals = splat(np.float32(NEVER), REGISTER), splat(np.float32(0), REGISTER)
    for at in range(0, length, REGISTER):
        peaks = simd.larger(peaks, load(powers, at, REGISTER))
    peak = simd.largest(peaks)
    for at in range(0, length, REGISTER):
        weight = load(factors, at, REGISTER) * simd.fast_exp(load(powers, at, REGISTER) - peak)
        store(factors, at, weight)
        subtotals = subtotals + weight
    return peak, simd.summed(subtotals)


@helper
def pick_weighted(weights: np.ndarray, length: int, target: float) -> int:
    """The index at which the running sum passes `target`. Whatever the rounding, its weight is positive."""
    first = chosen = integer(0)
    for at in range(0, length, REGISTER):
        subtotal = simd.summed(load(weights, at, REGISTER))
        first = at if subtotal > 0 else first
        if target < subtotal:
            break
        target -= subtotal
    for index in range(first, first + REGISTER):
        if weights[index] > 0:
            chosen, target = index, target - weights[index]
            if target < 0:
                break
    return chosen

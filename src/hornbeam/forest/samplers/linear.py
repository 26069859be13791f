"""Exact Gibbs steps for the coefficients of a linear term, each with a centred normal prior."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.slice_sampling import slice_shrinker
from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.posterior.linear import Basis
from hornbeam.forest.samplers.trees import Features
from hornbeam.jit import Array1, Array2, Out1, Out2, Out3, bundle, helper, inlined, kernel
from hornbeam.jit.simd import LANES, load, multiply_add, splat, store, summed

_ROWS_AT_ONCE = 256
_MIN_PIVOT = 1e-12  # of the diagonal. With copies of a column and no noise, rounding could make it negative.


@bundle
class Coefficients(NamedTuple):
    basis: Basis
    values: Out2[np.float64]  # (slots, outputs)
    variance: Out1[np.float64]  # (features,): of the prior on each of a feature's coefficients
    signs: Array1[np.int8]  # (features,): that prior is cut off at 0 where this is 1 or -1


@kernel(allocates=True, optsize=True)
def draw_slopes_jointly(
    rows: Features,
    features: Array1[np.int64],
    state: Coefficients,
    response: WorkingResponse,
    noise: float,
    gram: Out3[np.float64],
    rng: np.random.Generator,
) -> None:
    """Draw ordered features' slopes at once, under a normal response.

    Drawn one by one, the slopes of correlated columns would hardly move. `gram` is (2, features, features).
    Its first half keeps the features' cross-products, until the caller sets its first entry to 0.
    """
    (start, slot, value), residual, size = state.basis, response.state, len(features)
    products, factor, flat = gram[0], gram[1], residual.reshape(-1)
    is_stale = products[0, 0] == 0
    scratch = np.empty((size + 2, max(_ROWS_AT_ONCE, size)))
    step, scaled = scratch[size], scratch[size + 1]
    for one in range(size):
        step[one] = 0.0
        if is_stale:
            for other in range(size):
                products[one, other] = 0.0
    for first in range(0, len(residual), _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, len(residual) - first)
        for one in range(size):
            table, own = value[start[features[one]] :], rows.codes[features[one], rows.n_before + first :]
            for row in range(count):
                scratch[one, row] = table[own[row]]
                scaled[row] = scratch[one, row] * (
                    response.weight[first + row] if len(response.weight) else 1
                )
            step[one] += _dot(scaled, flat[first:], count)
            n_others = one + 1 if is_stale else 0
            n_by_fours = n_others & -4 if count == _ROWS_AT_ONCE else 0
            for other in range(0, n_by_fours, 4):
                _add_four_dots(scaled, scratch[other:], products[one, other:])
            for other in range(n_by_fours, n_others):
                products[one, other] += _dot(scaled, scratch[other], count)
    # The Cholesky factor of the precision, with the forward substitution of the gradient.
    for one in range(size):
        precision = 1 / state.variance[features[one]]
        for other in range(one):
            rest = products[one, other] / noise - _dot(factor[one], factor[other], other)
            factor[one, other] = rest / factor[other, other]
        diagonal = products[one, one] / noise + precision
        factor[one, one] = math.sqrt(
            max(diagonal - _dot(factor[one], factor[one], one), _MIN_PIVOT * diagonal)
        )
        gradient = step[one] / noise - precision * state.values[slot[start[features[one]]], 0]
        step[one] = (gradient - _dot(factor[one], step, one)) / factor[one, one]
    for one in range(size - 1, -1, -1):
        change = (step[one] + rng.standard_normal()) / factor[one, one]
        for other in range(one):
            step[other] -= factor[one, other] * change
        table, own = value[start[features[one]] :], rows.codes[features[one], rows.n_before :]
        state.values[slot[start[features[one]]], 0] += change
        for row in range(len(residual)):
            residual[row, 0] -= change * table[own[row]]


@helper(noinline=True)
def _dot(one: np.ndarray, other: np.ndarray, length: int) -> float:
    lanes, whole = splat(0.0), length - length % LANES
    for place in range(0, whole, LANES):
        lanes = multiply_add(load(one, place), load(other, place), lanes)
    total = summed(lanes)
    for place in range(whole, length):
        total += one[place] * other[place]
    return total


@helper(noinline=True)
def _add_four_dots(one: np.ndarray, others: np.ndarray, totals: np.ndarray) -> None:
    """Add the dot products of a full block with four others. One sum alone would wait on its additions."""
    a = b = c = d = splat(0.0)
    step = others.shape[1]
    for place in range(0, _ROWS_AT_ONCE, LANES):
        own = load(one, place)
        a, b = multiply_add(own, load(others, place), a), multiply_add(own, load(others, step + place), b)
        c = multiply_add(own, load(others, 2 * step + place), c)
        d = multiply_add(own, load(others, 3 * step + place), d)
    totals[0] += summed(a)
    totals[1] += summed(b)
    totals[2] += summed(c)
    totals[3] += summed(d)


@kernel(allocates=True, optsize=True)
def draw_feature_by_feature(
    codes: Array2[np.uint8] | Array2[np.uint16] | Array2[np.int32],
    first: tuple[int, int],
    features: Array1[np.int64],
    state: Coefficients,
    response: WorkingResponse,
    leaves: tuple[int, float],
    rng: np.random.Generator,
) -> None:
    """Draw each feature's coefficients in turn, under either kind of response.

    `first` holds the feature whose codes are `codes[0]`, and the number of rows to skip. `leaves` holds the
    kind of response and its noise variance.
    """
    (start, slot, value), (kind, noise), n_outputs = state.basis, leaves, response.state.shape[1]
    whole = n_outputs & -LANES  # Only gamma leaves have several outputs.
    for feature in features:
        own = codes[feature - first[0], first[1] : first[1] + len(response.state)]
        begin, n_codes = start[feature], start[feature + 1] - start[feature]
        sums = np.zeros((3, n_codes, n_outputs))
        weights, totals, effects = sums[0], sums[1], sums[2]
        for row in range(len(own)):
            weight = response.weight[row] if len(response.weight) else 1.0
            weights[own[row], response.label[row] if len(response.label) else 0] += weight
            for output in range(0, whole, LANES):
                at = own[row] * n_outputs + output
                store(totals, at, load(totals, at) + load(response.state, row * n_outputs + output))
            for output in range(whole, n_outputs):
                totals[own[row], output] += response.state[row, output] * (weight if kind == NORMAL else 1.0)
        width = n_codes if slot[begin] == slot[begin + n_codes - 1] else 1
        for low in range(0, n_codes, width):
            part, variance = slice(low, low + width), state.variance[feature]
            for output in range(n_outputs):
                given = value[begin:][part], weights[part, output], totals[part, output]
                old = state.values[slot[begin + low], output]
                change = _draw_change(given, old, variance, kind, noise, rng)
                if state.signs[feature] * (old + change) < 0:  # The free draw is a Metropolis proposal.
                    change = 0.0
                state.values[slot[begin + low], output] += change
                for code in range(low, low + width):
                    effect = change * value[begin + code]
                    effects[code, output] = effect if kind == NORMAL else math.exp(effect)
        for row in range(len(own)):
            for output in range(0, whole, LANES):
                at, factors = row * n_outputs + output, load(effects, own[row] * n_outputs + output)
                store(response.state, at, load(response.state, at) * factors)
            for output in range(whole, n_outputs):
                if kind == NORMAL:
                    response.state[row, output] -= effects[own[row], output]
                else:
                    response.state[row, output] *= effects[own[row], output]


@kernel(optsize=True, nogil=False)  # It is too short to be worth handing the GIL over.
def draw_feature_variances(
    features: Array1[np.int64], state: Coefficients, degrees: float, scale: float, rng: np.random.Generator
) -> float:
    """Draw each feature's variance under a scaled inverse chi-squared prior. Return the precisions' sum."""
    (start, slot, _), precisions = state.basis, 0.0
    for feature in features:
        count, squares = degrees, degrees * scale
        for place in range(slot[start[feature]], slot[start[feature + 1] - 1] + 1):
            for output in range(state.values.shape[1]):
                count, squares = count + 1, squares + state.values[place, output] ** 2
        state.variance[feature] = squares / (2 * rng.standard_gamma(count / 2))
        precisions += 1 / state.variance[feature]
    return precisions


@helper(optsize=True)
def _draw_change(
    given: tuple, old: float, variance: float, kind: int, noise: float, rng: np.random.Generator
) -> float:
    """Draw the change in one coefficient, given the basis value, weight and total of each of its codes."""
    value, weight, total = given
    slope = curvature = 0.0
    for code in range(len(value)):
        slope += value[code] * (total[code] / noise if kind == NORMAL else weight[code])
        curvature += value[code] ** 2 * weight[code] / noise
    precision = curvature + 1 / variance
    if kind == NORMAL:
        return (slope - old / variance) / precision + rng.standard_normal() / math.sqrt(precision)
    width = 12 / math.sqrt(precision)  # Slice sampling needs a width that does not depend on the coefficient.
    low, floor = -width * rng.random(), -(old**2) / (2 * variance) - rng.standard_exponential()
    return _shrink((value, total, slope, old, variance), 0.0, low, low + width, floor, rng)


@inlined
def _log_density_of_change(given: tuple, change: float) -> float:
    """The log posterior of a change in one coefficient, under gamma leaves."""
    value, total, slope, old, variance = given
    height = slope * change - (old + change) ** 2 / (2 * variance)
    for code in range(len(value)):
        height -= total[code] * math.expm1(change * value[code])
    return height


_shrink = inlined(slice_shrinker(_log_density_of_change))

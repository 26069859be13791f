"""Quantiles of an equal mixture of normals, which is what the draws say of an outcome."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx, ndtri

from hornbeam.jit import kernel

# Numba's `exp` and `erfc` are scalar calls. These polynomials vectorise, and are good to 1e-9 of a tail.
_FURTHEST = 12.0
_SQUARINGS = 8
_EXP = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
# Phi(-z) / exp(-z^2 / 2), in terms of t = 4 / (4 + z).
_TAIL = tuple(
    Chebyshev.interpolate(lambda t: erfcx((4 / t - 4) / math.sqrt(2)) / 2, 12, [4 / (4 + _FURTHEST), 1])
    .convert(kind=Polynomial)
    .coef[::-1]
)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
_NARROWEST = 1e-12  # of the mixture's standard deviation
_MOST_STEPS = 200


def mixture_quantiles(means: np.ndarray, sds: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """(rows, probabilities) from means (rows, draws) and standard deviations (rows or 1, draws)."""
    out = np.empty((len(means), len(probabilities)))
    centres, sharpness = np.empty((2, means.shape[1]))
    # An upper quantile is a lower one of the mirror image, where its tail keeps every digit.
    tails = np.minimum(probabilities, 1 - probabilities)
    targets = np.column_stack([np.where(probabilities <= 0.5, 1.0, -1.0), tails, ndtri(tails)])
    _solve_rows(np.ascontiguousarray(means), np.ascontiguousarray(sds), targets, centres, sharpness, out)
    return out


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def _solve_rows(
    means: np.ndarray,
    sds: np.ndarray,
    targets: np.ndarray,
    centres: np.ndarray,
    sharpness: np.ndarray,
    out: np.ndarray,
) -> None:
    """Standardise each row's mixture into `centres` and `sharpness` (1 / sd), and solve for each target."""
    n_draws = means.shape[1]
    for row in range(len(means)):
        sd_row = row if len(sds) > 1 else 0
        middle = size = variance = 0.0
        for draw in range(n_draws):
            middle += means[row, draw]
        middle /= n_draws
        for draw in range(n_draws):
            centres[draw] = means[row, draw] - middle
            size += abs(centres[draw]) + sds[sd_row, draw]
        for draw in range(n_draws):  # Dividing first keeps the squares of extreme targets representable.
            distance, sd = centres[draw] / size, sds[sd_row, draw] / size
            variance += distance * distance + sd * sd
        unit = size * math.sqrt(variance / n_draws)
        for draw in range(n_draws):
            centres[draw] /= unit
            sharpness[draw] = unit / max(sds[sd_row, draw], _NARROWEST * unit)
        for k in range(len(targets)):
            side, tail, start = targets[k, 0], targets[k, 1], targets[k, 2]
            out[row, k] = (
                middle + side * unit * _solve(centres, sharpness, side, tail, start) if unit > 0 else middle
            )


@kernel(no_cpython_wrapper=True, _nrt=False)
def _solve(centres: np.ndarray, sharpness: np.ndarray, side: float, tail: float, x: float) -> float:
    """Halley's method from the normal's quantile `x`, bisecting whenever a step strays or fails to shrink."""
    # Cantelli's inequality bounds the quantiles of any distribution with mean 0 and variance 1.
    low, high = -math.sqrt(1 / tail), 1.01
    last_step = step_before = math.inf
    for _ in range(_MOST_STEPS):
        below, density, slope = _distribution(centres, sharpness, side, x)
        excess = below - tail
        if excess == 0:
            break
        low, high = (low, x) if excess > 0 else (x, high)
        bend = excess * slope / (2 * density * density)
        step = excess / (density * (1 - bend))
        trusted = low <= x - step <= high and abs(bend) < 0.5 and abs(step) < step_before / 2
        if not trusted:
            step = x - (low + high) / 2
        x, last_step, step_before = x - step, abs(step), last_step
        if trusted and abs(excess) < 1e-3 * tail and abs(bend) < 1e-3 and abs(excess) < 1e-3 * density:
            break  # Convergence is cubic, so that step left an error near 1e-9.
    return x


@kernel(no_cpython_wrapper=True, _nrt=False, fastmath={"reassoc", "contract"})
def _distribution(
    centres: np.ndarray, sharpness: np.ndarray, side: float, x: float
) -> tuple[float, float, float]:
    """The distribution function at `x` and its first two derivatives."""
    below = density = slope = 0.0
    for draw in range(len(centres)):
        z = (x - side * centres[draw]) * sharpness[draw]
        distance = min(abs(z), _FURTHEST)
        bell = _horner(_EXP, distance * distance * (-0.5 / 2**_SQUARINGS))
        for _ in range(_SQUARINGS):
            bell *= bell
        tail = bell * _horner(_TAIL, 4 / (4 + distance))
        below += tail if z < 0 else 1 - tail
        density += bell * sharpness[draw]
        slope -= bell * z * sharpness[draw] * sharpness[draw]
    return below / len(centres), density * _NORMAL_PEAK / len(centres), slope * _NORMAL_PEAK / len(centres)


@kernel(no_cpython_wrapper=True, forceinline=True, fastmath={"contract"})
def _horner(coefficients: tuple[float, ...], x: float) -> float:
    value = 0.0
    for coefficient in coefficients:
        value = value * x + coefficient
    return value

"""Calibrating class probabilities: one factor on the log odds, and a shift for each class.

Both go into f itself, so that `predict_link` and SHAP values stay the model's log odds.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from hornbeam.forest.estimators.tested_rows import TestedRows
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.ordinal import Ordinal

_FACTOR_SD, _SHIFT_SD = 0.35, 0.5  # of the normal priors on the factor's log, and on each shift
_MIN_GAIN = 1.0  # in log posterior. Noise alone gives about as much.
_MAX_ROWS, _MAX_DRAWS = 5000, 12
_STEP = 1e-6

# From the log of the factor and the shifts: the negative log posterior, and its gradient.
_Cost = Callable[[np.ndarray], tuple[float, np.ndarray]]


def fit_temperature(family: Family, tested: TestedRows) -> tuple[float, np.ndarray]:
    """The factor and the shifts (outputs,): 1 and zeros, unless the rows clearly ask for others."""
    tested = tested.take(np.arange(0, len(tested.fold), len(tested.fold) // _MAX_ROWS + 1))
    is_ordinal = isinstance(family, Ordinal)
    cost, start = (
        (_ordinal_cost if is_ordinal else _softmax_cost)(family, tested),
        np.zeros(1 + family.n_outputs),
    )
    found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 15, "ftol": 1e-5})
    best = found.x if cost(start)[0] - found.fun > _MIN_GAIN else start
    return float(np.exp(best[0])), best[1:]


def _ordinal_cost(family: Family, tested: TestedRows) -> _Cost:
    """The factor is on the cutpoints too. With two unknowns, differences serve as the gradient."""
    tested, own = tested.thinned(_MAX_DRAWS), (np.arange(len(tested.fold)), tested.target.y)

    def value(point: np.ndarray) -> float:
        chances = family.mean(tested.rescaled(np.exp(point[0]), point[1:]))[own] + 1e-12
        return np.sum((point / [_FACTOR_SD, _SHIFT_SD]) ** 2) / 2 - np.sum(
            tested.target.weights * np.log(chances)
        )

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        here = value(point)
        return here, np.array([value(point + step) - here for step in _STEP * np.eye(2)]) / _STEP

    return cost


def _softmax_cost(family: Family, tested: TestedRows) -> _Cost:
    f, weight = tested.predictor_draws(), tested.target.weights
    is_averaged = isinstance(family, Categorical) and family.averages_link
    f = f.mean(axis=2, keepdims=True) if is_averaged else f[:, :, :: f.shape[2] // _MAX_DRAWS + 1]
    n_shifts = f.shape[1]
    f = np.concatenate([np.zeros_like(f), f], axis=1) if n_shifts == 1 else f
    own = np.arange(len(f)), tested.target.y

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        factor, shifts = np.exp(point[0]), np.pad(point[1:], (f.shape[1] - n_shifts, 0))
        chances = softmax(factor * f + shifts[:, None], axis=1)
        of_own = chances[own] + 1e-12
        slopes = -chances
        slopes[own] += 1
        slopes *= (weight[:, None] * of_own / of_own.sum(axis=1, keepdims=True))[:, None]
        pull = point / np.array([_FACTOR_SD, *[_SHIFT_SD] * n_shifts]) ** 2
        gradient = np.append(factor * np.sum(slopes * f), slopes.sum(axis=(0, 2))[-n_shifts:])
        return np.sum(pull * point) / 2 - np.sum(weight * np.log(of_own.mean(axis=1))), pull - gradient

    return cost

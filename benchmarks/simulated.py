"""The four test functions of the XBART papers (He, Yalov and Hahn 2019; He and Hahn 2023)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def linear(X: np.ndarray) -> np.ndarray:
    return X @ np.linspace(-2, 2, X.shape[1])


def single_index(X: np.ndarray, ripple: float = 1.0) -> np.ndarray:
    index = ((X[:, :10] - (-1.5 + np.arange(10) / 3)) ** 2).sum(axis=1)
    return 10 * np.sqrt(index) + ripple * np.sin(5 * index)


def trig_poly(X: np.ndarray) -> np.ndarray:
    return 5 * np.sin(3 * X[:, 0]) + 2 * X[:, 1] ** 2 + 3 * X[:, 2] * X[:, 3]


def maximum(X: np.ndarray) -> np.ndarray:
    return X[:, :3].max(axis=1)


FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": linear,
    "single-index": single_index,
    "trig-poly": trig_poly,
    "max": maximum,
}


class Simulation(NamedTuple):
    """Noisy training rows, and fresh rows with the true function's values."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    f_test: np.ndarray
    sigma: float

    def rmse(self, predicted: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predicted - self.f_test) ** 2)))

    def coverage(self, intervals: np.ndarray) -> float:
        """The share of test rows whose true value lies in its interval, given as (rows, 2)."""
        return float(np.mean((intervals[:, 0] <= self.f_test) & (self.f_test <= intervals[:, 1])))


def simulate(
    name: str, n_rows: int, *, kappa: float = 1.0, n_columns: int = 30, n_test: int = 2500, seed: int = 0
) -> Simulation:
    """Standard normal columns, and normal noise whose deviation is `kappa` times the function's."""
    rng = np.random.default_rng(seed)
    X_test = rng.standard_normal((n_test, n_columns))
    X = rng.standard_normal((n_rows, n_columns))
    f = FUNCTIONS[name](X)
    sigma = float(kappa * f.std())
    return Simulation(X, f + sigma * rng.standard_normal(n_rows), X_test, FUNCTIONS[name](X_test), sigma)

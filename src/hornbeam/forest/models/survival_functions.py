"""A row's survival curve as a function of time, in the form that scikit-survival's scorers call."""

import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np

_ROWS_AT_ONCE = 256

Curves = Callable[[slice, np.ndarray], np.ndarray]  # of some rows at some times: (rows, times)


def in_days(times: Any) -> Any:
    """Lengths of time as days, in which a fit counts them. Anything else is left as it is."""
    with contextlib.suppress(TypeError, ValueError):
        given = np.asarray(times)
        if given.size and isinstance(given.flat[0], timedelta | np.timedelta64):
            return given.astype("timedelta64[us]") / np.timedelta64(1, "D")
    return times


class SurvivalFunction:
    """One row's chance of no event by any time: call it with a time, or with several.

    Attributes:
        x: Times that span the follow-up, for drawing the curve.
    """

    def __init__(self, block: "_Block", row: int, x: np.ndarray) -> None:
        self._block, self._row, self.x = block, row, x

    def __call__(self, times: Any) -> Any:
        times = np.asarray(in_days(times), np.float64)
        return self._block.at(times.ravel())[self._row].reshape(times.shape).copy()[()]

    @property
    def y(self) -> np.ndarray:
        """The chances at the times `x`."""
        return self(self.x)

    @property
    def domain(self) -> tuple[float, float]:
        """The first and the last time at which the curve is defined."""
        return 0.0, np.inf

    def __repr__(self) -> str:
        return f"SurvivalFunction(from 0 to {self.x[-1]:g})"


class _Block:
    """Neighbouring rows. A scorer asks each for the same times, so they are predicted together."""

    def __init__(self, curves: Curves, rows: slice) -> None:
        self._curves, self._rows = curves, rows
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def at(self, times: np.ndarray) -> np.ndarray:
        last = self._last
        if last is None or not np.array_equal(last[0], times):
            last = self._last = times.copy(), self._curves(self._rows, times)
        return last[1]


def survival_functions(curves: Curves, n_rows: int, times: np.ndarray) -> np.ndarray:
    """An array with a `SurvivalFunction` for each row."""
    blocks = [
        _Block(curves, slice(first, first + _ROWS_AT_ONCE)) for first in range(0, n_rows, _ROWS_AT_ONCE)
    ]
    places = (divmod(row, _ROWS_AT_ONCE) for row in range(n_rows))
    return np.fromiter((SurvivalFunction(blocks[block], row, times) for block, row in places), object, n_rows)

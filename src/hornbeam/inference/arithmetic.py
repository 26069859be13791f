"""Probabilities as plain floats, and as logs where floats would underflow."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Value = TypeVar("Value")


class Underflow(ArithmeticError):
    """A product left the range of a float."""


def retrying_in_logs(work: Callable[[bool], Value]) -> Value:
    """Call `work(logs=False)`, which is fast. If that underflows, call `work(logs=True)`, which cannot."""
    try:
        return work(False)
    except Underflow:
        pass
    return work(True)


def log_of(values: Any) -> NDArray[np.float64]:
    """The natural log, which is -inf for 0 without a warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)

"""Checks of arguments. Each returns the value in its plain type, or refuses it by name."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from hornbeam.errors import InputError, suggest


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def whole_number(
    name: str, value: Any, *, least: int, most: float = math.inf, auto: int | None = None
) -> int:
    """The option's value, or `auto` for "auto" where that is allowed."""
    if auto is not None and is_auto(value):
        return auto
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise _refusal(name, f"a whole number {limits}", value, auto)
    return int(value)


def real_number(
    name: str, value: Any, *, low: float, high: float = math.inf, closed: str = "", auto: float | None = None
) -> float:
    """As `whole_number`. The limits are excluded, except those that `closed` names: "low", "high"."""
    if auto is not None and is_auto(value):
        return auto
    if not isinstance(value, bool) and isinstance(value, Real):
        number = float(value)
        if (
            low < number < high
            or (number == low and "low" in closed)
            or (number == high and "high" in closed)
        ):
            return number
    limits = f"{'at least' if 'low' in closed else 'above'} {low:g}"
    if high < math.inf:
        limits += f" and {'at most' if 'high' in closed else 'below'} {high:g}"
    raise _refusal(name, f"a number {limits}", value, auto)


def switch(name: str, value: Any, *, auto: bool | None = None) -> bool:
    if auto is not None and is_auto(value):
        return auto
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, "True or False", value, auto)
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest(value, choices)}")
    return value


def probability_level(name: str, value: Any) -> float:
    """The level of an interval, or a quantile's probability."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def random_stream(random_state: Any) -> np.random.Generator:
    """A new generator. As in scikit-learn, a seed always gives the same one, and a generator moves on."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return np.random.default_rng(int.from_bytes(random_state.bytes(16), "little"))
    if random_state is None:
        return np.random.default_rng()
    if isinstance(random_state, bool) or not isinstance(random_state, Integral) or int(random_state) < 0:
        raise _refusal(
            "random_state", "None, a whole number of at least 0 or a NumPy generator", random_state, None
        )
    return np.random.default_rng(int(random_state))


def _refusal(name: str, wanted: str, value: Any, auto: object) -> InputError:
    either = "" if auto is None else '"auto" or '
    return InputError(f"{name} must be {either}{wanted}, not {value!r}.")

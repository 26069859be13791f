"""Checks of arguments. Each returns the value in its plain type, or refuses it by name.

The command line imports this module before it parses its arguments, so NumPy is imported only where needed.
"""

import math
import os
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeGuard

from hornbeam.errors import InputError, suggest

if TYPE_CHECKING:
    import numpy as np

_SEEDS = "None, a whole number of at least 0 or a NumPy generator"


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def is_real(value: Any) -> TypeGuard[float]:
    """Whether the value is a number of Python's or NumPy's, but not True or False."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_whole(value: Any) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def whole_number(
    name: str, value: Any, *, least: int, most: float = math.inf, auto: int | None = None
) -> int:
    """Check a whole number. If `auto` is given, the value "auto" is allowed, and stands for it."""
    if auto is not None and is_auto(value):
        return auto
    if not (is_whole(value) and least <= value <= most):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise _refusal(name, f"a whole number {limits}", value, auto)
    return int(value)


def real_number(
    name: str, value: Any, *, low: float, high: float = math.inf, closed: str = "", auto: float | None = None
) -> float:
    """Check a number, as `whole_number` does. A limit is allowed if `closed` names it: "low" or "high"."""
    if auto is not None and is_auto(value):
        return auto
    if is_real(value):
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
    """Check an option that is True or False."""
    import numpy as np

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
    """Check an interval's level or a quantile's probability, which can be neither 0 nor 1."""
    if not (is_real(value) and 0 < value < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def probability(name: str, value: Any) -> float:
    if not (is_real(value) and 0 <= value <= 1):
        raise _refusal(name, "a probability from 0 to 1", value)
    return float(value)


def optional_seconds(name: str, value: Any) -> float | None:
    if value is not None and not (is_real(value) and value >= 0):
        raise _refusal(name, "None or a number of seconds", value)
    return None if value is None else float(value)


def job_count(n_jobs: Any) -> int | None:
    if n_jobs is not None and not (is_whole(n_jobs) and n_jobs != 0):
        raise _refusal("n_jobs", "None or a whole number other than 0", n_jobs)
    return None if n_jobs is None else int(n_jobs)


def file_path(path: Any) -> str:
    """Check a path. `open` would take a number for a file descriptor, and fail obscurely on a stream."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a file's path, not {type(path).__name__}.")
    return os.fspath(path)


def result_of(function: str, value: Any, kind: type) -> None:
    """Refuse a value that is not of the type that `function` returns."""
    if not isinstance(value, kind):
        raise InputError(f"Expected the result of {function}, not {type(value).__name__}.")


def random_generator(random_state: Any) -> "np.random.Generator":
    """The caller's own generator, or a new one from any seed that NumPy takes."""
    import numpy as np

    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise _refusal("random_state", _SEEDS, random_state) from None


def random_stream(random_state: Any) -> "np.random.Generator":
    """A new generator. As in scikit-learn, a seed always gives the same stream, and a generator does not."""
    import numpy as np

    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return np.random.default_rng(int.from_bytes(random_state.bytes(16), "little"))
    if random_state is None:
        return np.random.default_rng()
    if not (is_whole(random_state) and random_state >= 0):
        raise _refusal("random_state", _SEEDS, random_state)
    return np.random.default_rng(int(random_state))


def _refusal(name: str, wanted: str, value: Any, auto: object = None) -> InputError:
    either = "" if auto is None else '"auto" or '
    return InputError(f"{name} must be {either}{wanted}, not {value!r}.")


def listed_names(names: str | Iterable[str] | None) -> list[str]:
    """A list of names, from one name, several, or None."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else [str(name) for name in names]

"""Which family a regressor uses: the one named, or those that the target's values suggest."""

import math
from typing import Any

import numpy as np

from hornbeam.checks import one_of, switch
from hornbeam.errors import InputError
from hornbeam.forest.families.base import NumericFamily, Target
from hornbeam.forest.families.count import Count
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.positive import Positive
from hornbeam.forest.families.registry import families_of

_MIN_ROWS = 30
_SHARE_OF_ONES = 0.005  # Prices are whole numbers too, but are seldom 1.
# The skewness and the coefficient of variation from which a log link is tried, and from which it comes first.
_MILD, _STRONG = (0.5, 0.4), (1.0, 0.7)


def named_family(name: Any, *, log_target: Any, has_exposure: bool) -> NumericFamily:
    """For "auto", the family that accepts any target from which `suggested_families` can choose."""
    known = families_of(NumericFamily)
    if one_of("family", name, ["auto", *known]) == "auto":
        name = Positive.name if has_exposure else Normal.name
    if has_exposure and not known[name].takes_exposure:
        raise InputError(f"The {name} family takes no exposure.")
    if not switch("log_target", log_target):
        return known[name]()
    if name != Normal.name:
        raise InputError(f"log_target is for the normal family, and this model's is {name}.")
    return Normal(log=True)


def suggested_families(target: Target) -> list[NumericFamily]:
    """The likeliest first. Validation may prefer a second."""
    y = target.y
    is_count = not Count().unsupported(y)[0].any() and np.sum(y == 1) >= _SHARE_OF_ONES * np.count_nonzero(y)
    log_linked = Count() if is_count else Positive()
    if len(target.exposure):
        return [log_linked]
    if len(y) < _MIN_ROWS or y.min() < 0 or np.all((y == y.min()) | (y == y.max())):
        return [Normal()]
    mean = (scaled := y / y.max()).mean()
    sd = math.sqrt(np.mean((scaled - mean) ** 2))
    shape = np.array([np.mean(((scaled - mean) / sd) ** 3), sd / mean])
    if np.all(shape > _STRONG) or (is_count and shape[0] > 0 and shape[1] > _MILD[1]):
        return [log_linked, Normal()]
    return [Normal(), log_linked] if np.all(shape > _MILD) else [Normal()]

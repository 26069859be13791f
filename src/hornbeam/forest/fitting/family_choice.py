"""Which family a regressor uses: the one named, or those that the target's values suggest."""

import math
from typing import Any

import numpy as np

from hornbeam.checks import one_of, switch
from hornbeam.errors import InputError
from hornbeam.forest.families.base import ENOUGH_ROWS, NumericFamily
from hornbeam.forest.families.count import Count
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.positive import Positive
from hornbeam.forest.families.registry import families_of
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.defaults import FamilyChoice


def named_family(name: Any, *, log_target: Any, has_exposure: bool) -> NumericFamily:
    """The family that the options name. For "auto", it is one that accepts every target that others do."""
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
    """The families that suit the target's values, the likeliest first. Validation may prefer a second."""
    y = target.y
    has_ones = target.average(y == 1) >= FamilyChoice.share_of_ones * target.average(y != 0)
    is_count = has_ones and not Count().unsupported(y)[0].any()
    log_linked = Count() if is_count else Positive()
    if target.exposure is not None:
        return [log_linked]
    if len(y) < ENOUGH_ROWS or y.min() < 0 or np.all((y == y.min()) | (y == y.max())):
        return [Normal()]
    mean = target.average(scaled := y / y.max())
    sd = math.sqrt(target.average((scaled - mean) ** 2))
    skewness = target.average(((scaled - mean) / sd) ** 3)
    is_long_tailed = skewness > FamilyChoice.skewness and sd / mean > FamilyChoice.variation
    return [log_linked, Normal()] if is_long_tailed or (is_count and skewness > 0) else [Normal()]

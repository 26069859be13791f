"""Bayes factors are kept as logs, because a finite one can be too large for a float."""

import math
from typing import Any

from hornbeam.display import finite_or_none

DIGITS_RANKED = 12  # Figures are ranked by so many decimals, so that rounding does not break a tie.


class HasBayesFactor:
    """A result with a `log_bayes_factor`, and the properties derived from it."""

    log_bayes_factor: float

    @property
    def bayes_factor(self) -> float:
        """The Bayes factor. A finite one past 1.8e308 is infinite here, but not in `log_bayes_factor`."""
        return exp_or_infinity(self.log_bayes_factor)

    @property
    def infinite(self) -> bool:
        """Whether the alternative is ruled out altogether."""
        return self.log_bayes_factor == math.inf

    def _factor_fields(self) -> dict[str, Any]:
        return {
            "bayes_factor": finite_or_none(self.bayes_factor),
            "log_bayes_factor": finite_or_none(self.log_bayes_factor),
            "infinite": self.infinite,
        }


def exp_or_infinity(log_value: float) -> float:
    try:
        return math.exp(log_value)
    except OverflowError:
        return math.inf

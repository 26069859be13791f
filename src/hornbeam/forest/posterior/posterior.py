"""The record of a fit: all that prediction, inspection and model files need, and none of the user's rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from hornbeam.forest.posterior.draws import ForestDraws
from hornbeam.table.binning import Binner

Link = Literal["identity", "log", "logit", "probit", "softmax"]


class Calibration(NamedTuple):
    """Factors on the two parts of the outcome's predictive distribution. Draws of f are left alone."""

    noise: float = 1.0  # on each draw's noise standard deviation
    spread: float = 1.0  # on each draw's distance from the posterior mean of f


@dataclass(frozen=True, eq=False)
class Posterior:
    """In each draw, f(x) = offset + scale * (the sum of the leaves of `mean`), and by link:

    identity       y ~ N(f, s^2), where s^2 = sigma^2 * exp(the sum of the leaves of `variance`)
    log            log y ~ N(f, s^2)
    logit, probit  f has one output, and gives the probability of `classes[1]`
    softmax        f has one output for each class
    """

    binner: Binner
    mean: ForestDraws
    link: Link
    offset: np.ndarray  # float64 (outputs,)
    scale: float = 1.0
    n_chains: int = 1  # Chains are equally long.

    sigma: np.ndarray | None = None  # float64 (draws,), in the units of f
    variance: ForestDraws | None = None
    calibration: Calibration = field(default_factory=Calibration)

    classes: np.ndarray | None = None
    averages_link: bool = False  # Probabilities are the link of the mean of f, not the mean of the link.

    target_name: str | None = None
    traces: Mapping[str, np.ndarray] = field(default_factory=dict)  # float64 (draws,) or (draws, any)

    @property
    def n_draws(self) -> int:
        return self.mean.n_draws

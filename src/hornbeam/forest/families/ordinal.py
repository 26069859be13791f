"""Ordered classes, with a cumulative logit link (McCullagh 1980)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy

from hornbeam.checks import whole_number
from hornbeam.forest.families.base import Likelihood
from hornbeam.forest.families.classes import ClassFamily, log_shares
from hornbeam.forest.families.polya_gamma import draw_polya_gamma
from hornbeam.forest.families.predictors import MEAN, Predictor, PredictorDraws
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.scoring.temperature import Cost, cutpoint_cost
from hornbeam.forest.families.slice_sampling import slice_sample
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import NORMAL, WorkingResponse

CUT_VARIANCE = 100.0  # of each cutpoint's normal prior
PRIOR_ROWS = 0.5  # The prior is also the likelihood's factor for a gap, as of this many rows in each class.

_MIN_PRECISION = 1e-6
_SLICE_WIDTH = 6.0  # standard deviations


@dataclass(frozen=True)
class Ordinal(ClassFamily):
    """The log odds of a class above the k-th are f less the k-th cutpoint. Its parameters are their gaps."""

    name = "ordinal"

    anchor: int = 0  # the cutpoint that is 0

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("anchor", self.anchor, least=0, most=len(self.classes) - 2)
        if self.order is None:
            object.__setattr__(self, "order", tuple(range(len(self.classes))))

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(f"gap_{number}" for number in range(1, len(self.classes) - 1))

    @property
    def toward(self) -> int:
        return int(self.ranks.argmax())

    @property
    def subject(self) -> str:
        return f"higher (toward {self.classes[self.toward]})"

    def suited_to(self, target: Target) -> Self:
        """Anchor the middle cutpoint. A rare class's is vague, and the others would drift with it."""
        return replace(self, anchor=int(np.abs(_first_cutpoints(target, len(self.classes))).argmin()))

    def likelihood(self, target: Target) -> "OrdinalLikelihood":
        return OrdinalLikelihood(target, self)

    def temperature_cost(self, draws: OutOfFoldDraws) -> Cost:
        return cutpoint_cost(self, draws)

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        logits = f.predictor_draws()
        gaps = np.stack([np.atleast_2d(f.parameters[name]) for name in self.parameters], axis=1)
        cuts = np.cumsum(np.pad(gaps, ((0, 0), (1, 0), (0, 0))), axis=1)
        logits = logits - (cuts - cuts[:, self.anchor, None])
        # A product, unlike a difference, keeps its digits where a class is all but impossible.
        chances = np.ones((len(logits), len(self.classes), logits.shape[2]))
        chances[:, 1:-1] = -np.expm1(-gaps)
        chances[:, 1:] *= scipy.special.expit(logits)
        chances[:, :-1] *= scipy.special.expit(-logits)
        return chances[:, self.ranks]

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        return {"family": "ordered classes: columns multiply the odds of a higher class"}


class OrdinalLikelihood(Likelihood):
    """Each row has a Polya-Gamma variable at each of the one or two cutpoints that bound its class.

    A class's probability is that of being above one cutpoint, times that of being below the next, times a
    factor that depends only on their gap.
    """

    def __init__(self, target: Target, family: Ordinal) -> None:
        y, n_classes, self._family = target.y, len(family.classes), family
        self.cuts = _first_cutpoints(target, n_classes)
        self.predictors, self.offset = {MEAN: Predictor(NORMAL)}, -self.cuts[[family.anchor]]
        self.cuts += self.offset
        self.f = np.full(len(y), self.offset[0])
        above, below = np.flatnonzero(y > 0), np.flatnonzero(y < n_classes - 1)
        self._row, self._cut = np.concatenate([above, below]), np.concatenate([y[above] - 1, y[below]])
        self._weight = target.row_weights[self._row]
        self._excess = self._weight * np.repeat([0.5, -0.5], [len(above), len(below)])
        self._counts = (np.bincount(y, target.row_weights, n_classes) + PRIOR_ROWS).tolist()
        self._latent, self._pseudo_data = np.empty(len(self._row)), np.empty(len(y))
        self._response = WorkingResponse(np.empty((len(y), 1)), np.empty(len(y)))

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        (residual, precision, _), cuts, latent = self._response, self.cuts[self._cut], self._latent
        draw_polya_gamma(self._weight, self.f[self._row] - cuts, rng, latent)
        np.maximum(latent, _MIN_PRECISION * self._weight, out=latent)
        precision[:] = np.bincount(self._row, latent)
        self._pseudo_data = np.bincount(self._row, self._excess + latent * cuts) / precision
        residual[:, 0] = self._pseudo_data - self.f
        return self._response, 1.0

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        self.f = self._pseudo_data - self._response.state[:, 0]
        precisions = np.bincount(self._cut, self._latent, len(self.cuts)) + 1 / CUT_VARIANCE
        totals = np.bincount(self._cut, self._latent * self.f[self._row] - self._excess, len(self.cuts))
        for index, (precision, total) in enumerate(zip(precisions.tolist(), totals.tolist(), strict=True)):
            if index != self._family.anchor:
                density = partial(self._log_density, index, precision, total)
                width = _SLICE_WIDTH / math.sqrt(precision)
                self.cuts[index] = slice_sample(density, float(self.cuts[index]), width, rng)

    def parameters(self) -> dict[str, float]:
        return dict(zip(self._family.parameters, np.diff(self.cuts).tolist(), strict=True))

    def _log_density(self, index: int, precision: float, total: float, cut: float) -> float:
        density = cut * (total - precision * cut / 2)
        for other, count in (index - 1, self._counts[index]), (index + 1, self._counts[index + 1]):
            if 0 <= other < len(self.cuts):
                gap = (self.cuts[other] - cut) * (other - index)
                density += count * math.log(-math.expm1(-gap)) if gap > 0 else -math.inf
        return density


def _first_cutpoints(target: Target, n_classes: int) -> np.ndarray:
    return scipy.special.logit(np.cumsum(np.exp(log_shares(target, n_classes)))[:-1].clip(max=1 - 1e-15))

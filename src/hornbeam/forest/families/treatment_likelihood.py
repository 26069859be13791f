"""The likelihood of outcomes that followed a treatment. `treatment.py` describes the model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.base import Likelihood
from hornbeam.forest.families.bernoulli import BernoulliLikelihood
from hornbeam.forest.families.normal import NormalLikelihood
from hornbeam.forest.families.predictors import MEAN, VARIANCE, Predictor
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.working import GAMMA, WorkingResponse

BASELINE = "baseline"
# While sampling, `MEAN` is the treated rows' own part, and this is minus the other rows'. Then f gets both.
UNTREATED = "untreated"

_NOISE_PERIOD = 20  # steps. Each change of the rows' precisions makes the linear terms rebuild a matrix.
_FIRST_STEPS = 30  # in each of which they change
_LEAST_MULTIPLIER = 1e-3  # A working response divides by it.
_MISFIT = 40  # Misfit is about this share of the outcome's variance, over the number of rows.


@dataclass(frozen=True, eq=False, kw_only=True)
class TreatmentTarget(Target):
    """Outcomes, each of which followed a treatment."""

    row_fields = (*Target.row_fields, "treatment", "event")

    treatment: np.ndarray  # int32, each row's arm with 0 for the control; or float64, its dose
    event: np.ndarray | None = None  # bool: `y` is a duration, and ended in the event


def is_dose(treatment: np.ndarray) -> bool:
    """Whether a `TreatmentTarget`'s treatments are doses, and not arms."""
    return treatment.dtype.kind == "f"


def is_noise_due(n_steps: int) -> bool:
    """Whether the rows' precisions are drawn again after this many steps of the chain."""
    return n_steps < _FIRST_STEPS or n_steps % _NOISE_PERIOD == 0


class _Part(NamedTuple):
    rows: np.ndarray | slice
    multiplier: float | np.ndarray  # of the part's value in each of its rows
    response: WorkingResponse


class TreatmentLikelihood(Likelihood):
    """The outcome's likelihood, with a working response for the baseline and one for each part of f.

    With a `dose_unit`, the treatments are doses less their expected values, which spread about that far.
    """

    def __init__(self, target: TreatmentTarget, is_binary: bool, dose_unit: float | None = None) -> None:
        is_treated = (target.treatment > 0) & (dose_unit is None)
        self._outcome = BernoulliLikelihood(target) if is_binary else _NoiseByRow(target, is_treated)
        self.offset, self.baseline_offset = np.zeros(1), float(self._outcome.offset[0])
        self._is_binary, self._is_dose, of_outcome = (
            is_binary,
            dose_unit is not None,
            self._outcome.predictors,
        )
        self.predictors = {BASELINE: of_outcome[MEAN]}
        if dose_unit is None:
            self._parts = {
                MEAN: _part(np.flatnonzero(is_treated), 1.0),
                UNTREATED: _part(np.flatnonzero(~is_treated), -1.0),
            }
            self.predictors |= dict.fromkeys(self._parts, of_outcome[MEAN])
        else:
            doses = target.treatment / dose_unit
            doses = np.copysign(np.maximum(np.abs(doses), _LEAST_MULTIPLIER), doses)
            self._parts = {MEAN: _part(np.arange(len(doses)), doses)}
            self.predictors[MEAN] = of_outcome[MEAN]._replace(scale=of_outcome[MEAN].scale / dose_unit)
        if not is_binary:
            self.predictors[VARIANCE] = of_outcome[VARIANCE]

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        if predictor == VARIANCE:
            return self._outcome.augment(VARIANCE, rng)
        if predictor == BASELINE:
            self._response, self._noise = self._outcome.augment(MEAN, rng)
            return self._response, self._noise
        (rows, multiplier, response), (state, weight, _) = self._parts[predictor], self._response
        np.divide(state[rows, 0], multiplier, out=response.state[:, 0])
        np.multiply(weight[rows], np.square(multiplier), out=response.weight)
        return response, self._noise

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        if predictor in self._parts:
            rows, multiplier, response = self._parts[predictor]
            self._response.state[rows, 0] = multiplier * response.state[:, 0]
        if self._is_binary or predictor == VARIANCE:
            self._outcome.update(MEAN, rng)

    def parameters(self) -> dict[str, float]:
        found = self._outcome.parameters()
        return {"sigma": found["sigma_untreated"]} if self._is_dose else found


def _part(rows: np.ndarray, multiplier: float | np.ndarray) -> _Part:
    return _Part(rows, multiplier, WorkingResponse(np.empty((len(rows), 1)), np.empty(len(rows))))


class _NoiseByRow(NormalLikelihood):
    """Normal noise. Its variance is `noise`, times a factor for the arm, over a product of gamma leaves.

    With one variance, the trees would fit the noisiest rows, and take their noise for an effect. But where
    there is little noise, large residuals are misfit, and discounting them would keep them so. Hence the
    leaves are fitted to the squared residuals plus a floor, and say only how the rows' variances compare.
    """

    def __init__(self, target: Target, is_treated: np.ndarray) -> None:
        super().__init__(target)
        self.predictors = {**self.predictors, VARIANCE: Predictor(GAMMA, scale=-1.0)}
        self._arm, self._repeats = is_treated.astype(np.intp), target.row_weights
        self._counts = np.bincount(self._arm, self._repeats)
        self.response = self.response._replace(weight=self._repeats.copy())
        self._precision, self._factors, self._n_steps = np.ones(len(self._arm)), np.ones(len(self._counts)), 0
        self._of_precision = WorkingResponse(np.empty((len(self._arm), 1)), self._repeats / 2)

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        if predictor != VARIANCE:
            return self.response, self.noise
        if is_noise_due(self._n_steps):
            squares = np.square(self.response.state[:, 0]) + _MISFIT / self._counts.sum()
            rates = self._repeats * self._precision * squares
            self._rates = rates * (self._counts / np.bincount(self._arm, 2 * rates))[self._arm]
            self._of_precision.state[:, 0] = self._rates
        return self._of_precision, 1.0

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        degrees, scale, _ = self.noise_prior
        rates = degrees * scale + np.bincount(self._arm, self._repeats * np.square(self.response.state[:, 0]))
        if is_noise_due(self._n_steps):
            variances = rates / rng.chisquare(self._counts + degrees)
            self.noise = float(variances.mean())
            self._factors = variances / self.noise
            self._precision *= self._of_precision.state[:, 0] / self._rates
            # An arm's variances average to the one just drawn.
            means = np.bincount(self._arm, self._repeats / self._precision) / self._counts
            self.response.weight[:] = self._repeats * self._precision * (means / self._factors)[self._arm]
        else:
            self.noise = float(np.sum(rates / self._factors) / rng.chisquare(np.sum(self._counts + degrees)))
        self._n_steps += 1

    def parameters(self) -> dict[str, float]:
        """The root of each arm's mean variance."""
        sigmas = self.scale * np.sqrt(self.noise * self._factors)
        return dict(zip(("sigma_untreated", "sigma_treated"), sigmas.tolist(), strict=False))

"""The effect of a treatment with two values (Hahn, Murray and Carvalho 2020).

An outcome's mean, or its log odds, is a baseline that both arms share, plus a part for the row's own arm. The
effect f is the difference of those two parts, plus a constant. Either part fades where the baseline serves
its arm well, so an effect is only as intricate as it has to be.

A shrunken baseline leaves confounding behind. So the constant has a flat prior, and is drawn together with
smooth curves of the propensity: see `gibbs.constant_effect`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
from scipy.special import expit

from hornbeam.checks import real_number, switch
from hornbeam.errors import InputError
from hornbeam.forest.families.base import Family, Likelihood, OutputRequest, Scale
from hornbeam.forest.families.bernoulli import BernoulliLikelihood
from hornbeam.forest.families.normal import NormalLikelihood
from hornbeam.forest.families.predictors import MEAN, PredictorDraws
from hornbeam.forest.families.target import TreatmentTarget
from hornbeam.forest.families.working import UNWEIGHTED, WorkingResponse

BASELINE, PROPENSITY = "baseline", "propensity"
# While sampling, `MEAN` is the treated rows' own part, and this is minus the other rows'. Then f gets both.
UNTREATED = "untreated"

_KNOTS = (-4.0, -2.0, 0.0, 2.0, 4.0)  # in log odds of treatment
N_CURVES = len(_KNOTS) + 3
MAX_LOGIT = 7.0
# A row has no counterpart where the other arm's odds are under this, and under `_RARER` of their usual size.
_LEAST_ODDS, _RARER = 0.05, 0.2
_RATIO_PERIOD = 20  # steps. Each new ratio of the arms' noises makes the linear term rebuild its matrix.
_LOGISTIC_PROBIT = 0.346  # Averaging over a normal variance v divides log odds by about sqrt(1 + this v).


@dataclass(frozen=True)
class Treatment(Family[TreatmentTarget]):
    """The family that predicts an effect: f itself or, for two classes, the change in probability."""

    name = "treatment"
    task = "effect"
    predictors = (MEAN, BASELINE, PROPENSITY)
    averaged = (PROPENSITY,)
    has_signed_parameters = True

    is_binary: bool = False
    propensity_offset: float = 0.0

    def __post_init__(self) -> None:
        switch("is_binary", self.is_binary)
        real_number("propensity_offset", self.propensity_offset, low=-math.inf)

    @property
    def parameters(self) -> tuple[str, ...]:
        if self.is_binary:
            return ("groups_sd", *(f"baseline_{index}" for index in range(N_CURVES)))
        return ("sigma_untreated", "sigma_treated")

    @property
    def scale(self) -> Scale:
        return "log odds" if self.is_binary else "identity"

    @property
    def mean_bounds(self) -> tuple[float, float]:
        return (-1.0, 1.0) if self.is_binary else super().mean_bounds

    def likelihood(self, target: TreatmentTarget) -> "TreatmentLikelihood":
        return TreatmentLikelihood(target, self.is_binary)

    def logits(self, f: PredictorDraws) -> np.ndarray:
        """The log odds that each row gets the treatment."""
        return (self.propensity_offset + f.predictor_mean(PROPENSITY)[:, 0]).clip(-MAX_LOGIT, MAX_LOGIT)

    def propensities(self, f: PredictorDraws) -> np.ndarray:
        return expit(self.logits(f))

    def is_unsupported(self, f: PredictorDraws) -> np.ndarray:
        """Which rows lack counterparts in the other arm. Being rare everywhere is no lack of overlap."""
        logits, usual, least = self.logits(f), self.propensity_offset, np.log(_LEAST_ODDS)
        return (logits < min(least, usual + np.log(_RARER))) | (-logits < min(least, np.log(_RARER) - usual))

    def mean(self, f: PredictorDraws) -> np.ndarray:
        return super().mean(f) if self.is_binary else f.predictor_mean()[:, 0]

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        effect = f.predictor_draws()[:, 0]
        if not self.is_binary:
            return effect
        logits, (groups_sd, *coefficients) = self.logits(f), map(f.parameters.get, self.parameters)
        untreated = f.predictor_draws(BASELINE)[:, 0]
        for column, draws in zip(propensity_curves(logits).T, coefficients, strict=True):
            untreated += column[:, None] * draws
        damping = np.sqrt(1 + _LOGISTIC_PROBIT * np.square(np.asarray(groups_sd)))
        return expit((untreated + effect) / damping) - expit(untreated / damping)

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> NoReturn:
        raise InputError("A row's effect is never observed, so it has no likelihood.")

    def output_columns(self, f: PredictorDraws, request: OutputRequest) -> dict[str, np.ndarray]:
        return super().output_columns(f, request) | {"propensity": self.propensities(f)}

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        return {"family": f"a treatment's effect on {'a probability' if self.is_binary else 'a mean'}"}

    def quantity(self, target_name: str) -> str:
        return f"effect on the probability of {target_name}" if self.is_binary else f"effect on {target_name}"


def propensity_curves(logits: np.ndarray) -> np.ndarray:
    """A constant and smooth functions of the propensity, which the baseline adds up: (rows, curves)."""
    steps = expit(2 * (logits[:, None] - np.array(_KNOTS))) - 0.5
    return np.column_stack([np.ones(len(logits)), 4 * expit(logits) - 2, logits / 2, steps])


class _Arm(NamedTuple):
    rows: np.ndarray
    sign: float
    response: WorkingResponse


class TreatmentLikelihood(Likelihood):
    """The outcome's likelihood, with a working response for the baseline and one for each arm's own rows."""

    def __init__(self, target: TreatmentTarget, is_binary: bool) -> None:
        self._is_binary = is_binary
        self._outcome = BernoulliLikelihood(target) if is_binary else _NoiseByArm(target)
        self.predictors = dict.fromkeys((BASELINE, MEAN, UNTREATED), self._outcome.predictors[MEAN])
        self.offset, self.baseline_offset = np.zeros(1), float(self._outcome.offset[0])
        self._arms = {}
        for name, is_in_arm, sign in (MEAN, target.treated, 1.0), (UNTREATED, ~target.treated, -1.0):
            rows = np.flatnonzero(is_in_arm)
            weight = np.empty(len(rows)) if is_binary or target.weight is not None else UNWEIGHTED
            self._arms[name] = _Arm(rows, sign, WorkingResponse(np.empty((len(rows), 1)), weight))

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        if predictor == BASELINE:
            self._response, self._noise = self._outcome.augment(MEAN, rng)
            return self._response, self._noise
        (rows, sign, response), (state, weight, _) = self._arms[predictor], self._response
        np.multiply(state[rows], sign, out=response.state)
        if len(response.weight):
            response.weight[:] = weight[rows]
            return response, self._noise
        return response, self._noise / weight[rows[0]]

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        if predictor != BASELINE:
            rows, sign, response = self._arms[predictor]
            self._response.state[rows] = sign * response.state
        if predictor == UNTREATED or self._is_binary:
            self._outcome.update(MEAN, rng)

    def parameters(self) -> dict[str, float]:
        return self._outcome.parameters()


class _NoiseByArm(NormalLikelihood):
    """Normal noise with a variance for each arm. A shared one would let the larger arm set both errors."""

    def __init__(self, target: TreatmentTarget) -> None:
        super().__init__(target)
        self._arm, self._repeats = target.treated.astype(np.intp), target.row_weights
        self._counts = np.bincount(self._arm, self._repeats, 2).tolist()
        self.response = self.response._replace(weight=self._repeats.copy())
        self._factors, self._n_updates = np.ones(2), 0  # Each arm's variance is `noise` times its factor.

    def update(self, predictor: str, rng: np.random.Generator) -> None:
        squares = np.bincount(self._arm, self._repeats * self.response.state[:, 0] ** 2, 2)
        degrees, scale, _ = self.noise_prior
        rates = degrees * scale + squares
        if self._n_updates < _RATIO_PERIOD or self._n_updates % _RATIO_PERIOD == 0:
            variances = rates / rng.chisquare(np.add(self._counts, degrees))
            self.noise = float(variances.mean())
            self._factors = variances / self.noise
            np.divide(self._repeats, self._factors[self._arm], out=self.response.weight)
        else:
            self.noise = float(np.sum(rates / self._factors)) / rng.chisquare(sum(self._counts) + 2 * degrees)
        self._n_updates += 1

    def parameters(self) -> dict[str, float]:
        untreated, treated = self.scale * np.sqrt(self.noise * self._factors)
        return {"sigma_untreated": untreated, "sigma_treated": treated}

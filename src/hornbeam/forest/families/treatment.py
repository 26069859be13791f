"""The effect of a treatment with two values (Hahn, Murray and Carvalho 2020).

An outcome's mean, or its log odds, is a baseline that both arms share, plus a part for the row's own arm. The
effect f is the difference of those two parts, plus a constant. Either part fades where the baseline serves
its arm well, so an effect is only as intricate as it has to be.

A shrunken baseline leaves confounding behind. So the constant has a flat prior, and is drawn together with
smooth curves of the propensity.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
from scipy.special import expit

from hornbeam.checks import real_number, switch
from hornbeam.errors import InputError
from hornbeam.forest.families.base import MEAN, Family, Likelihood, PredictorDraws, Scale, Target
from hornbeam.forest.families.bernoulli import BernoulliLikelihood
from hornbeam.forest.families.normal import NormalLikelihood
from hornbeam.forest.families.priors import draw_half_cauchy_variance
from hornbeam.forest.families.working import WorkingResponse

BASELINE, PROPENSITY = "baseline", "propensity"
# While sampling, `MEAN` is the treated rows' own part, and this is minus the other rows'. Then f gets both.
UNTREATED = "untreated"

# Of normal priors, in standard deviations of the outcome or in log odds. The constant effect is left free.
EFFECT_SD, INTERCEPT_SD, CURVE_SD = 5.0, 3.0, 0.5

_KNOTS = (-4.0, -2.0, 0.0, 2.0, 4.0)  # in log odds of treatment
MAX_LOGIT = 7.0
_RATIO_PERIOD = 20  # steps. Each new ratio of the arms' noises makes the linear term rebuild its matrix.
_LOGISTIC_PROBIT = 0.346  # Averaging over a normal variance v divides log odds by about sqrt(1 + this v).


class Assignment(NamedTuple):
    """What is known of the training rows besides the target."""

    logits: np.ndarray  # of the propensities
    groups: np.ndarray = np.empty(0, np.intp)  # from 0; empty if the rows are independent


@dataclass(frozen=True)
class Treatment(Family):
    """It predicts the effect: f itself or, for an outcome of two classes, the change in probability."""

    name = "treatment"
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
            return ("groups_sd", *(f"baseline_{index}" for index in range(len(_KNOTS) + 3)))
        return ("sigma_untreated", "sigma_treated")

    @property
    def scale(self) -> Scale:
        return "log odds" if self.is_binary else "identity"

    @property
    def mean_bounds(self) -> tuple[float, float]:
        return (-1.0, 1.0) if self.is_binary else super().mean_bounds

    def likelihood(self, target: Target, *, assignment: Assignment | None = None) -> "TreatmentLikelihood":
        """By default every row has the propensity of `propensity_offset`."""
        return TreatmentLikelihood(
            target, self, assignment or Assignment(np.full(len(target.y), self.propensity_offset))
        )

    def logits(self, f: PredictorDraws) -> np.ndarray:
        """Of the propensities: (rows,)."""
        return (self.propensity_offset + f.predictor_mean(PROPENSITY)[:, 0]).clip(-MAX_LOGIT, MAX_LOGIT)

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

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        return {"family": f"a treatment's effect on {'a probability' if self.is_binary else 'a mean'}"}


def propensity_curves(logits: np.ndarray) -> np.ndarray:
    """(rows, curves): a constant, and smooth functions of the propensity, which the baseline adds up."""
    steps = expit(2 * (logits[:, None] - np.array(_KNOTS))) - 0.5
    return np.column_stack([np.ones(len(logits)), 4 * expit(logits) - 2, logits / 2, steps])


class _Arm(NamedTuple):
    rows: np.ndarray
    sign: float
    response: WorkingResponse


class TreatmentLikelihood(Likelihood):
    """It holds a regression that it draws at once: the constant effect, the curves, and groups' intercepts.

    Drawn one by one, they would hardly move where a whole group has the same treatment.
    """

    def __init__(self, target: Target, family: Treatment, assignment: Assignment) -> None:
        self._family, self._groups = family, assignment.groups
        self._outcome = BernoulliLikelihood(target) if family.is_binary else _NoiseByArm(target)
        self.predictors = dict.fromkeys((BASELINE, MEAN, UNTREATED), self._outcome.predictors[MEAN])
        self.offset, is_weighted = np.zeros(1), family.is_binary or len(target.weight) > 0
        self._arms = {
            name: _Arm(
                rows, sign, WorkingResponse(np.empty((len(rows), 1)), np.empty(len(rows) * is_weighted))
            )
            for name, rows, sign in (
                (MEAN, np.flatnonzero(target.treated), 1.0),
                (UNTREATED, np.flatnonzero(~target.treated), -1.0),
            )
        }
        self._logits, self._treated = assignment.logits, target.treated
        sds = [EFFECT_SD, INTERCEPT_SD] + [CURVE_SD] * (len(_KNOTS) + 2)
        self._shares: list[np.ndarray] = []
        if len(self._groups):
            # Sites that treat more often may differ in other ways too (Mundlak 1978).
            shares = (np.bincount(self._groups, target.treated) / np.bincount(self._groups))[self._groups]
            if np.any(shares != target.treated):
                self._shares, sds = [shares - shares.mean()], [*sds, EFFECT_SD]
        self._precision = np.diag(np.array(sds) ** -2)
        self.coefficients, self._fitted = np.zeros(len(sds)), np.zeros(len(target.y))
        self._weight = np.empty(0)
        self._groups_variance = 0.25 * bool(len(self._groups))

    @cached_property
    def _design(self) -> np.ndarray:
        """Only a chain's copy of the likelihood builds it."""
        effect = self._treated - expit(self._logits)
        return np.array([effect, *propensity_curves(self._logits).T, *self._shares])

    def augment(self, predictor: str, rng: np.random.Generator) -> tuple[WorkingResponse, float]:
        if predictor == BASELINE:
            self._response, self._noise = self._outcome.augment(MEAN, rng)
            self._draw_regression(rng)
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
        if predictor == UNTREATED or self._family.is_binary:
            self._outcome.update(MEAN, rng)

    def level(self) -> float:
        return float(self.coefficients[0])

    def parameters(self) -> dict[str, float]:
        if not self._family.is_binary:
            return self._outcome.parameters()
        # The effect's column was centred by the propensity, which the first two curves give back.
        effect, constant, linear, *others = self.coefficients.tolist()
        constant += self._outcome.offset[0] - effect / 2
        values = math.sqrt(self._groups_variance), constant, linear - effect / 4, *others
        return dict(zip(self._family.parameters, values, strict=False))

    def _draw_regression(self, rng: np.random.Generator) -> None:
        """With `einsum`, since BLAS would add in an order that depends on its number of threads."""
        residual, groups = self._response.state[:, 0], self._groups
        residual += self._fitted
        weight = self._response.weight / self._noise
        if not np.array_equal(self._weight, self._response.weight):
            self._weight = self._response.weight.copy()
            self._products = np.array(
                [np.einsum("i,li->l", row * self._weight, self._design) for row in self._design]
            )
        precision = self._precision + self._products / self._noise
        total = np.einsum("ki,i->k", self._design, weight * residual)
        if len(groups):  # Their intercepts are integrated out, and then drawn.
            sums, own = (
                np.array([np.bincount(groups, row * weight) for row in self._design]),
                np.bincount(groups, weight * residual),
            )
            variance = 1 / (np.bincount(groups, weight) + 1 / self._groups_variance)
            precision -= np.einsum("kg,g,lg->kl", sums, variance, sums)
            total -= np.einsum("kg,g,g->k", sums, variance, own)
        noise = np.linalg.cholesky(precision) @ rng.standard_normal(len(total))
        self.coefficients = np.linalg.solve(precision, total + noise)
        self._fitted = np.einsum("k,ki->i", self.coefficients, self._design)
        if len(groups):
            effects = rng.normal(
                variance * (own - np.einsum("k,kg->g", self.coefficients, sums)), variance**0.5
            )
            self._groups_variance = draw_half_cauchy_variance(effects, self._groups_variance, 1.0, rng)
            self._fitted += effects[groups]
        residual -= self._fitted


class _NoiseByArm(NormalLikelihood):
    """With one variance, the larger arm would decide how well the smaller one's mean seems to be known."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._arm, self._repeats = target.treated.astype(np.intp), target.weights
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

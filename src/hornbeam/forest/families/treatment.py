"""The effect of a treatment: of one arm against the control, or of one more unit of a dose.

After Hahn, Murray and Carvalho (2020), an outcome's mean, or its log odds, is a baseline that both arms
share, plus a part for the row's own arm. The effect f is the difference of those two parts, plus a constant.
Either part fades where the baseline serves its arm well, so an effect is only as intricate as it has to be.
A dose has one part, which multiplies the dose's distance from its expected value.

A shrunken baseline leaves confounding behind. So the constant has a flat prior, and is drawn together with
smooth curves of the propensity: see `gibbs.constant_effect`.

A posterior holds one *contrast*: one arm, and for a censored outcome one measure. Its companions hold others.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NoReturn, get_args

import numpy as np
import scipy

from hornbeam.checks import one_of, real_number, switch
from hornbeam.errors import InputError
from hornbeam.forest.families.base import Family, OutputRequest, Scale
from hornbeam.forest.families.predictors import MEAN, PredictorDraws
from hornbeam.forest.families.treatment_likelihood import BASELINE, TreatmentLikelihood, TreatmentTarget
from hornbeam.table.cells import Label

PROPENSITY = "propensity"  # the log odds of the arm against the control, or the expected dose
DOSE_VARIANCE = "dose_variance"  # the log of a factor on the variance of a dose about its expected value

Measure = Literal["survival", "restricted_mean"]
MEASURES: tuple[Measure, ...] = get_args(Measure)

_KNOTS = (-4.0, -2.0, 0.0, 2.0, 4.0)  # in log odds of treatment
N_CURVES = len(_KNOTS) + 3
CURVE_PARAMETERS = ("groups_sd", *(f"baseline_{index}" for index in range(N_CURVES)))
_MAX_LOGIT = 7.0
_LOGITS_PER_DOSE_SD = 2.0  # which spreads expected doses over the curves' knots
# A row has no counterpart where the other arm's odds are under this, and under `_RARER` of their usual size.
_LEAST_ODDS, _RARER = 0.05, 0.2
_LEAST_DOSE_SPREAD = 0.15  # Nor has it where doses vary by less than this share of their standard deviation.
_LOGISTIC_PROBIT = 0.346  # Averaging over a normal variance v divides log odds by about sqrt(1 + this v).


class Assignment(NamedTuple):
    """How rows come by their treatments, as far as the columns tell."""

    expected: np.ndarray  # (rows,): the chance of the contrast's arm, or the expected dose
    other: np.ndarray  # (rows,): the chance of the control, or the variance of the dose
    is_unsupported: np.ndarray  # bool (rows,): the row has hardly any counterparts


@dataclass(frozen=True)
class Treatment(Family[TreatmentTarget]):
    """The family that predicts an effect: f itself or, with `is_binary`, the change in probability."""

    name = "treatment"
    task = "effect"
    predictors = (MEAN, BASELINE, PROPENSITY, DOSE_VARIANCE)
    averaged = (PROPENSITY, DOSE_VARIANCE)
    has_signed_parameters = True

    is_binary: bool = False
    propensity_offset: float = 0.0
    has_baseline: bool = False  # Files of format 2 kept a baseline only with `is_binary`.
    arm: Label | None = None  # None where there are only two arms, or a dose
    dose_sd: float | None = None  # of all the doses; None for arms
    dose_noise: float = 1.0  # their standard deviation about the expected dose, before `DOSE_VARIANCE`
    measure: Measure | None = None  # what is compared of a censored outcome
    horizon: float | None = None  # the time at which that is measured

    def __post_init__(self) -> None:
        switch("is_binary", self.is_binary)
        switch("has_baseline", self.has_baseline)
        real_number("propensity_offset", self.propensity_offset, low=-math.inf)
        real_number("dose_noise", self.dose_noise, low=0)
        if not isinstance(self.arm, Label | None):
            raise InputError("An arm's name is malformed.")
        if self.dose_sd is not None:
            real_number("dose_sd", self.dose_sd, low=0)
        if self.measure is not None or self.horizon is not None:
            one_of("measure", self.measure, MEASURES)
            real_number("horizon", self.horizon, low=0)

    @property
    def is_dose(self) -> bool:
        return self.dose_sd is not None

    @property
    def predicts_outcomes(self) -> bool:
        return self.is_binary or self.has_baseline

    @property
    def parameters(self) -> tuple[str, ...]:
        sigmas = ("sigma",) if self.is_dose else ("sigma_untreated", "sigma_treated")
        return (*(() if self.is_binary else sigmas), *(CURVE_PARAMETERS if self.predicts_outcomes else ()))

    @property
    def scale(self) -> Scale:
        return "log odds" if self.is_binary else "identity"

    @property
    def mean_bounds(self) -> tuple[float, float]:
        return (-1.0, 1.0) if self.is_binary else super().mean_bounds

    def likelihood(self, target: TreatmentTarget) -> TreatmentLikelihood:
        return TreatmentLikelihood(target, self.is_binary, self.dose_noise if self.is_dose else None)

    def logits(self, f: PredictorDraws) -> np.ndarray:
        """The log odds of the arm against the control; or the expected dose, on a like scale."""
        terms = f.predictor_mean(PROPENSITY)[:, 0]
        if self.dose_sd is None:
            return (self.propensity_offset + terms).clip(-_MAX_LOGIT, _MAX_LOGIT)
        return (_LOGITS_PER_DOSE_SD / self.dose_sd * terms).clip(-_MAX_LOGIT, _MAX_LOGIT)

    def propensities(self, f: Any) -> np.ndarray:
        """The expected dose or the chance of treatment: (rows,). Or each arm's chance: (rows, arms)."""
        if self.is_dose:
            return self.propensity_offset + f.predictor_mean(PROPENSITY)[:, 0]
        arms = _each_arm(f)
        return scipy.special.expit(self.logits(f)) if len(arms) == 1 else _chances(arms)

    def assignment(self, f: Any, arm: Label | None) -> Assignment:
        """How the rows are assigned to this arm, which may be a companion's, and to the control."""
        if self.dose_sd is not None:
            sd = self.dose_noise * np.exp(f.predictor_mean(DOSE_VARIANCE)[:, 0] / 2)
            return Assignment(self.propensities(f), sd**2, sd < _LEAST_DOSE_SPREAD * self.dose_sd)
        arms = _each_arm(f)
        pair = [1 + [each.family.arm for each in arms].index(arm), 0]
        chances = _chances(arms)[:, pair]
        usual = scipy.special.softmax([0, *(each.family.propensity_offset for each in arms)])[pair]
        # Being rare everywhere is no lack of overlap.
        least_odds = np.minimum(_LEAST_ODDS, _RARER * usual / (1 - usual))
        return Assignment(chances[:, 0], chances[:, 1], (chances < least_odds * (1 - chances)).any(axis=1))

    def mean(self, f: PredictorDraws) -> np.ndarray:
        return super().mean(f) if self.is_binary else f.predictor_mean()[:, 0]

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        return self.outcome_and_effect_draws(f)[1] if self.is_binary else f.predictor_draws()[:, 0]

    def outcome_and_effect_draws(self, f: PredictorDraws) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the expected outcome under the control, or at the expected dose, and of the effect."""
        groups_sd, *coefficients = (f.parameters[name] for name in CURVE_PARAMETERS)
        outcome, effect = f.predictor_draws(BASELINE)[:, 0], f.predictor_draws()[:, 0]
        for column, draws in zip(propensity_curves(self.logits(f)).T, coefficients, strict=True):
            outcome += column[:, None] * draws
        if not self.is_binary:
            return outcome, effect
        damping = np.sqrt(1 + _LOGISTIC_PROBIT * np.square(groups_sd))
        chance = scipy.special.expit(outcome / damping)
        return chance, scipy.special.expit((outcome + effect) / damping) - chance

    def outcomes_and_effects(self, f: PredictorDraws) -> np.ndarray:
        """The means of those draws: (rows, 2)."""
        return np.column_stack([draws.mean(axis=1) for draws in self.outcome_and_effect_draws(f)])

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> NoReturn:
        raise InputError("A row's effect is never observed, so it has no likelihood.")

    def output_columns(self, f: Any, request: OutputRequest) -> dict[str, np.ndarray]:
        """Each contrast's columns end in its arm, if there are several, and in any second measure."""
        columns: dict[str, np.ndarray] = {}
        for each in f, *f.companions():
            family = each.family
            ending = "_restricted_mean" if family.measure == "restricted_mean" and each is not f else ""
            ending += "" if family.arm is None else f"_{family.arm}"
            own = Family.output_columns(family, each, request)
            columns |= {name + ending: values for name, values in own.items()}
        propensities = self.propensities(f)
        if propensities.ndim == 1:
            return columns | {"expected_dose" if self.is_dose else "propensity": propensities}
        names = [f"propensity_{each.family.arm}" for each in _each_arm(f)]
        return columns | dict(zip(names, propensities.T[1:], strict=True))

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        outcome = "a censored time" if self.measure else "a probability" if self.is_binary else "a mean"
        return {"family": f"a {'dose' if self.is_dose else 'treatment'}'s effect on {outcome}"}


def _each_arm(f: Any) -> list[Any]:
    """A forecast for each arm but the control."""
    return [each for each in (f, *f.companions()) if each.family.measure == f.family.measure]


def _chances(arms: Sequence[Any]) -> np.ndarray:
    """The chance of the control and of each arm, from each arm's odds against it (Begg and Gray 1984)."""
    logits = [each.family.logits(each) for each in arms]
    return scipy.special.softmax(np.column_stack([np.zeros(len(logits[0])), *logits]), axis=1)


def propensity_curves(logits: np.ndarray) -> np.ndarray:
    """A constant and smooth functions of the propensity, which the baseline adds up: (rows, curves)."""
    steps = scipy.special.expit(2 * (logits[:, None] - np.array(_KNOTS))) - 0.5
    return np.column_stack([np.ones(len(logits)), 4 * scipy.special.expit(logits) - 2, logits / 2, steps])

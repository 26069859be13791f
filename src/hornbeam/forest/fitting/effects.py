"""Fitting an effect: a contrast for each arm and measure, and the held-out rows that correct its averages."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from hornbeam.checks import is_auto, random_stream
from hornbeam.display import first_few, format_number
from hornbeam.errors import InputError, warn
from hornbeam.forest.families.treatment import Treatment
from hornbeam.forest.families.treatment_likelihood import TreatmentTarget, is_dose
from hornbeam.forest.fitting.api import Fit
from hornbeam.forest.fitting.causal import OutcomeSampler, cross_fit, sample_propensity
from hornbeam.forest.fitting.censored_effect import choose_horizon, pseudo_outcomes, read_one_event
from hornbeam.forest.fitting.defaults import Effects
from hornbeam.forest.fitting.durations import read_durations
from hornbeam.forest.fitting.inputs import Inputs
from hornbeam.forest.fitting.outliers import find_outliers, without_outliers
from hornbeam.forest.fitting.screening import (
    is_worth_screening,
    on_all_features,
    useful_features,
    with_features,
)
from hornbeam.forest.fitting.specification import CausalSpec
from hornbeam.forest.fitting.training import Training, prepare_training
from hornbeam.forest.fitting.treatments import (
    counted_class,
    read_outcomes,
    read_treatments,
)
from hornbeam.forest.inspection.effect_estimates import Comparison, Grouping, assignment_of
from hornbeam.forest.inspection.effects import with_standard_averages
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.progress import showing_progress
from hornbeam.rules.conditions import listed
from hornbeam.table.cells import Label
from hornbeam.table.codes import Binned
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.folds import split_counts

_ARGUMENTS = {"target": "y", "weight": "sample_weight"}  # of the roles that have other names there


class Question(NamedTuple):
    """The arguments of `fit` that say what to compare."""

    treated: Any
    control: Any
    dose: Any
    censored: Any
    horizon: Any
    in_command: bool  # A refusal then names flags, and not arguments.


class EffectFit(NamedTuple):
    fit: Fit
    comparisons: tuple[Comparison, ...]  # of each contrast, on the same rows
    positions: np.ndarray  # of those rows, in the user's table


def fit_effect(inputs: Inputs, spec: CausalSpec, question: Question) -> EffectFit:
    training, attributes, target_name = _prepare(inputs, spec, question)
    arms, rng, n_jobs = attributes["arms_"], random_stream(spec.random_state), spec.n_jobs
    horizon = None if training.target.event is None else choose_horizon(training, question.horizon)
    is_binary = bool(arms and attributes["outcome_classes_"])
    family = Treatment(is_binary, has_baseline=True, dose_sd=None if arms else _sd(training.target))
    posteriors, comparisons, overlaps = [], [], {}
    with showing_progress(bool(spec.verbose)):
        outcomes: dict[Any, np.ndarray] = {None: training.target.y.astype(np.int32 if is_binary else float)}
        if horizon is not None:
            outcomes = dict(pseudo_outcomes(training, horizon, rng))
        whole, is_kept = training, _features_to_fit(training, max(len(arms), 2), outcomes, rng)
        training = with_features(whole, is_kept)
        propensities = [
            sample_propensity(_of_arm(training, arm_number), replace(family, arm=arm), rng)
            for arm_number, arm in enumerate(arms[1:] if len(arms) > 2 else [None], 1)
        ]
        folds = _CrossFitting.of(training, _with_companions(propensities), rng)
        for (arm_number, propensity), (measure, y) in itertools.product(
            enumerate(propensities, 1), outcomes.items()
        ):
            measured = replace(cast(Treatment, propensity.family), measure=measure, horizon=horizon)
            sampler = OutcomeSampler.of(replace(propensity, family=measured), training, spec)
            comparison, sampler = folds.compare(sampler, arm_number, y, rng, n_jobs)
            rows = _of_arm(replace(training, target=replace(training.target, y=y)), arm_number)
            posterior = replace(sampler.sample(rows, rng, n_jobs, "Fitting"), target_name=target_name)
            posterior, overlaps[sampler.family.arm] = with_standard_averages(
                posterior, comparison, folds.training.binned, n_jobs
            )
            posterior = on_all_features(posterior, whole.binner, is_kept)
            posterior = posterior.with_summary_of(whole.binned, whole.target.weight, n_jobs)
            posteriors.append(posterior)
            comparisons.append(comparison)
    attributes["overlap_"] = overlaps.get(None, overlaps)
    fitted = {feature.column.name for feature in training.binner.features}
    names = dict.fromkeys(feature.column.name for feature in whole.binner.features)
    attributes["screened_out_"] = tuple(name for name in names if name not in fitted)
    assert folds.training.positions is not None
    return EffectFit(
        Fit(_with_companions(posteriors), attributes, whole), tuple(comparisons), folds.training.positions
    )


def _features_to_fit(
    training: Training, n_arms: int, outcomes: dict[Any, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Which features some contrast needs. A narrow table keeps them all."""
    if not is_worth_screening(training):
        return np.ones(training.n_columns, bool)
    is_kept = np.zeros(training.n_columns, bool)
    for arm_number in range(1, n_arms):
        rows = _is_compared(training.target.treatment, arm_number)
        is_kept = useful_features(
            _of_arm(training, arm_number), [y[rows] for y in outcomes.values()], is_kept, rng
        )
    return is_kept


def _prepare(
    inputs: Inputs, spec: CausalSpec, question: Question
) -> tuple[Training, dict[str, Any], str | None]:
    """The rows, sorted so that the control is last; the attributes that they decide; the outcome's name."""
    named = inputs.named
    treated = named.get("treatment") if question.treated is None else question.treated
    treatments = read_treatments(
        inputs.values["treatment"], treated, question.control, question.dose, in_command=question.in_command
    )
    outcome = counted_class(replace(inputs.values["target"], subject="The outcome"), named.get("target"))
    event, event_words, classes, event_values = None, None, None, tuple[Label, ...]()
    if (events := inputs.values.get("event")) is None:
        if not is_auto(question.horizon) or question.censored is not None:
            raise InputError(
                "`horizon` and `censored` are for a censored outcome. Say which rows had the event."
            )
        y, classes = read_outcomes(outcome, is_named="target" in named)
    elif named.get("target") is not None:
        raise InputError("With an event, the outcome is a column of durations, and has no class to count.")
    else:
        y = read_durations(outcome)
        read = read_one_event(
            events,
            named.get("event"),
            question.censored,
            is_named="event" in named,
            in_command=question.in_command,
        )
        event, event_values = read.happened, read.event_values
        event_words = events.name and f"{events.name} is {listed([str(each) for each in event_values], 'or')}"
    training = prepare_training(inputs, TreatmentTarget(y, treatment=treatments.values, event=event), spec)
    is_number = classes is None and event is None
    training, outliers = without_outliers(inputs, training, is_number and spec.drop_outliers, None)
    if is_number and spec.drop_outliers is not True:
        _warn_of_outliers(inputs, training, in_command=question.in_command)
    _check_sizes(training, treatments.arms)
    if not treatments.arms and (doses := _far_values(inputs, training, training.target.treatment)):
        warn(f"Some doses lie far beyond all the others, and so decide the slope: {doses}. Check them.")
    order = np.argsort(-training.target.treatment, kind="stable")
    attributes = {
        "treatment_name_": inputs.name_of("treatment"),
        "arms_": treatments.arms,
        "outcome_classes_": classes,
        "event_": event_words,
        "outliers_": outliers,
        "design_": {role: inputs.name_of(role) for role in ("weight", "groups") if role in inputs.values},
        "named_columns_": _named_columns(inputs, outcome.name, event_values),
    }
    return training.take(order, in_place=True), attributes, outcome.name


def _named_columns(inputs: Inputs, outcome: str | None, event_values: tuple[Label, ...]) -> dict[str, Any]:
    """The arguments that would read another table's outcomes as the fit read its own, if there are any.

    The name of a Series does not serve, since the logarithm of a column keeps the column's name.
    """
    if inputs.named.keys() != inputs.values.keys() or len(event_values) > 1:
        return {}
    names = {role: inputs.name_of(role) for role in inputs.named} | {"target": outcome}
    if event_values:
        names["event"] = f"{names['event']}={event_values[0]}"
    return {_ARGUMENTS.get(role, role): name for role, name in names.items()}


def _warn_of_outliers(inputs: Inputs, training: Training, *, in_command: bool) -> None:
    """They are kept, since they may be the effect. But a slipped digit would swamp it."""
    if values := _far_values(inputs, training, training.target.y):
        remedy = "add --drop-outliers" if in_command else "set drop_outliers=True"
        warn(f"Kept outcomes that lie far beyond all the others: {values}. If they are errors, {remedy}.")


def _far_values(inputs: Inputs, training: Training, values: np.ndarray) -> str | None:
    rows = find_outliers(inputs, training, values)
    return first_few([format_number(value) for value in np.unique(values[rows])]) if len(rows) else None


def _check_sizes(training: Training, arms: tuple[Label, ...]) -> None:
    treatment = training.target.treatment
    if not arms:
        if training.n_rows < 2 * MIN_ROWS or treatment.min() == treatment.max():
            raise InputError(f"The effect of a dose needs at least {2 * MIN_ROWS} rows, whose doses differ.")
        return
    kinds = ["untreated rows", "treated rows"] if len(arms) == 2 else [f"rows of {arm!r}" for arm in arms]
    for size, kind in zip(training.count_cases(treatment, len(arms)), kinds, strict=True):
        if size < MIN_ROWS:
            raise InputError(f"An effect needs at least {MIN_ROWS} {kind}, and there are {size:g}.")


def _sd(target: TreatmentTarget) -> float:
    return target.average(np.square(target.treatment - target.average(target.treatment))) ** 0.5


def _is_compared(treatment: np.ndarray, arm_number: int) -> np.ndarray:
    """Which rows are of this arm or of the control. All doses are compared."""
    return (treatment == arm_number) | (treatment == 0) | is_dose(treatment)


def _of_arm(training: Training, arm_number: int) -> Training:
    is_compared = _is_compared(training.target.treatment, arm_number)
    return training if is_compared.all() else training.take(np.flatnonzero(is_compared))


def _with_companions(posteriors: list[Posterior]) -> Posterior:
    return replace(posteriors[0], companions=tuple(posteriors[1:]))


def comparison_of(
    whole: Posterior,
    family: Treatment,
    rows: Binned,
    treatment: np.ndarray,
    arm_number: int,
    *,
    weight: np.ndarray,
    are_counts: bool,
    grouping: Grouping,
    n_jobs: int | None,
) -> Comparison:
    """Some rows' comparison of the arm of this number, or of doses, before their outcomes are added."""
    assignment = assignment_of(whole, family, rows, n_jobs)
    side = (
        treatment - assignment.expected
        if family.is_dose
        else (treatment == arm_number) / 2 - (treatment == 0) / 2
    )
    cases = weight if are_counts else (weight > 0).astype(float)
    return Comparison(family, assignment, weight, cases, side, grouping=grouping)


class _CrossFitting(NamedTuple):
    """The fitted rows, dealt into folds that each get their share of every arm."""

    training: Training  # A counted row has a piece in each fold.
    rows: np.ndarray  # the fitted row that each came from
    fold_of: np.ndarray
    grouping: Grouping
    propensities: Posterior  # with each further arm's as a companion

    @classmethod
    def of(cls, training: Training, propensities: Posterior, rng: np.random.Generator) -> "_CrossFitting":
        treatment, rows = training.target.treatment, np.arange(training.n_rows)
        grouping = Grouping.of(training.groups, treatment)
        units = rows if grouping.clusters is None else grouping.clusters
        means = np.bincount(units, treatment) / np.bincount(units)
        fold_of = (np.lexsort((rng.random(len(means)), means)).argsort() % Effects.n_folds)[units]
        if (
            training.has_frequency_weights
            and grouping.clusters is None
            and len(rows) <= Effects.max_rows_split
        ):
            pieces = split_counts(training.target.row_weights, Effects.n_folds, rng)
            # A row's largest piece goes to the row's own fold, so that a small arm is still spread evenly.
            rotations = fold_of - pieces.argmax(axis=1)
            rows, places = np.nonzero(pieces)
            training, fold_of = training.take(rows), (places + rotations[rows]) % Effects.n_folds
            training = replace(training, target=replace(training.target, weight=pieces[rows, places]))
            grouping = Grouping(strata=None if grouping.strata is None else grouping.strata[rows])
        return cls(training, rows, fold_of, grouping, propensities)

    def compare(
        self,
        sampler: OutcomeSampler,
        arm_number: int,
        y: np.ndarray,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> tuple[Comparison, OutcomeSampler]:
        """Cross-fit the arm of this number. Also return the sampler with the start that predicts better."""
        training = replace(self.training, target=replace(self.training.target, y=y[self.rows]))
        target = training.target
        comparison = comparison_of(
            self.propensities,
            sampler.family,
            training.binned,
            target.treatment,
            arm_number,
            weight=target.row_weights,
            are_counts=training.has_frequency_weights,
            grouping=self.grouping,
            n_jobs=n_jobs,
        )
        folds = [
            (self._fitted_rows(number, arm_number, rng), np.flatnonzero(self.fold_of == number))
            for number in np.unique(self.fold_of)
        ]
        if any(len(fitted) == 0 or np.ptp(target.treatment[fitted]) == 0 for fitted, _ in folds):
            return comparison, sampler

        def tested(sampler: OutcomeSampler) -> Comparison:
            return comparison.with_outcomes(target.y, cross_fit(sampler, training, folds, rng, n_jobs))

        usual, other, family = tested(sampler), replace(sampler, arms_go_first=True), sampler.family
        # A dose has no arms, and the other outcomes are too coarse for the arms to be so unlike.
        is_plain = not (family.is_dose or family.is_binary or family.measure)
        is_worth_trying = is_plain and len(folds[0][0]) <= Effects.max_rows_to_try
        if is_worth_trying and tested(other).error < (1 - Effects.least_gain) * usual.error:
            return usual, other
        return usual, sampler

    def _fitted_rows(self, fold: int, arm_number: int, rng: np.random.Generator) -> np.ndarray:
        """The rows of a fold's fit, in order. A large arm gives a sample, which is enough for a residual."""
        treatment = self.training.target.treatment
        is_free = (self.fold_of != fold) & _is_compared(treatment, arm_number)
        is_high = treatment > (np.median(treatment) if is_dose(treatment) else 0)
        sides = (np.flatnonzero(is_free & side) for side in (is_high, ~is_high))
        return np.sort(np.concatenate([rng.permutation(rows)[: Effects.fold_rows_per_arm] for rows in sides]))

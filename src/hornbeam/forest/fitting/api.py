"""Fitting each kind of outcome. Each function takes the gathered inputs and a specification."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.checks import is_auto, random_stream, switch
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.count import Count
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.bart import BART, BARTRegression
from hornbeam.forest.fitting.classes import class_training
from hornbeam.forest.fitting.constraints import constrained
from hornbeam.forest.fitting.defaults import Validation
from hornbeam.forest.fitting.durations import Events, read_survival_target
from hornbeam.forest.fitting.family_choice import named_family, suggested_families
from hornbeam.forest.fitting.inputs import Inputs
from hornbeam.forest.fitting.method import Method
from hornbeam.forest.fitting.outliers import without_outliers
from hornbeam.forest.fitting.specification import (
    BARTSpec,
    ClassifierSpec,
    PredictorSpec,
    RegressorSpec,
)
from hornbeam.forest.fitting.subjects import with_subjects
from hornbeam.forest.fitting.survival import SurvivalSweeps, survival_family
from hornbeam.forest.fitting.time_column import find_time
from hornbeam.forest.fitting.training import Training, prepare_training
from hornbeam.forest.fitting.trials import draws_at
from hornbeam.forest.fitting.validation import unvalidated, validate
from hornbeam.forest.fitting.xbart import XBARTClassification, XBARTRegression
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.parallel.tasks import worker_count
from hornbeam.progress import showing_progress
from hornbeam.table.row_values import read_exposures


class Fit(NamedTuple):
    """A posterior, with what the fit learnt of its rows."""

    posterior: Posterior
    attributes: dict[str, Any]  # the fitted attributes that the posterior does not imply, by their names
    training: Training


def fit_regression(inputs: Inputs, spec: RegressorSpec) -> Fit:
    method = BARTRegression(spec) if isinstance(spec, BARTSpec) else XBARTRegression(spec)
    has_exposure = "exposure" in inputs.values
    family = named_family(spec.family, log_target=spec.log_target, has_exposure=has_exposure)
    y = family.read_outcomes(inputs.values["target"])
    exposure = read_exposures(inputs.values["exposure"]) if has_exposure else None
    training = prepare_training(inputs, Target(y, exposure=exposure), spec)
    training, outliers = without_outliers(inputs, training, spec.drop_outliers, family)

    chooses_family = is_auto(spec.family) and (has_exposure or not (spec.log_target or method.needs_normal))
    families = suggested_families(training.target) if chooses_family else [family]
    if not training.is_of_rates:
        families = [each.suited_to(training.target) for each in families]
    elif chooses_family:  # Its highest rates are well known, so they get no cap.
        families = [Count()]
    if spec.calibrate:
        families = [each.bounded_by(training.target) for each in families]
    fit = _fit(inputs, constrained(training, spec.monotone), method, families)
    return fit._replace(attributes=fit.attributes | {"outliers_": outliers})


def fit_classification(inputs: Inputs, spec: ClassifierSpec) -> Fit:
    training, families = class_training(inputs, spec)
    method = BART(spec) if isinstance(spec, BARTSpec) else XBARTClassification(spec)
    return _fit(inputs, training, method, families)


def fit_survival(inputs: Inputs, spec: PredictorSpec, events: Events) -> Fit:
    target = read_survival_target(inputs.values["target"], events, inputs.values.get("entry"))
    training = constrained(prepare_training(inputs, target, spec), spec.monotone)
    return _fit(inputs, training, SurvivalSweeps(spec), [survival_family(training, events)])


def _fit(inputs: Inputs, training: Training, method: Method, families: Sequence[Family]) -> Fit:
    """Choose a candidate among the families, the likeliest first; fit it on all rows; and calibrate it."""
    spec = method.spec
    rng, n_threads = random_stream(spec.random_state), worker_count(spec.n_jobs)
    (validation_rng,), (candidate, changes) = rng.spawn(1), method.candidates(training, families)
    with showing_progress(bool(spec.verbose)):
        if switch("calibrate", spec.calibrate):
            training = replace(training, time=find_time(training.binner, inputs.table))
            training = with_subjects(inputs, training, spec.categorical_features)
            found = validate(training, method, candidate, changes, validation_rng, n_threads)
        else:
            found = unvalidated(training, candidate)
        (family, factor, shift), candidate = found.calibration, found.candidate
        schedule = method.schedule(training, candidate, n_threads, is_trial=False)
        sampled = method.sample_in_full(training, family, method.model(training, candidate), schedule, rng)

    posterior = sampled.posterior if shift is None else sampled.posterior.rescaled(factor, shift)
    if found.held_out is None and family.needs_calibration:  # Calibrate on the training residuals.
        rows = np.arange(0, training.n_rows, training.n_rows // Validation.rows_to_test + 1)
        draws = draws_at(posterior, training.take(rows))
        posterior = replace(posterior, family=family.calibrated(draws, draws.target))
    if posterior.intercepts is not None:
        posterior = replace(
            posterior, group_name=training.group_column, family_for_new_groups=found.family_for_new_groups
        )
    if "exposure" in inputs.values:
        posterior = replace(posterior, exposure_name=inputs.name_of("exposure") or "exposure")
    posterior = replace(
        posterior, target_name=inputs.name_of("target"), held_out=found.held_out, drift=found.drift
    )
    posterior = posterior.with_summary_of(training.binned, training.target.weight, spec.n_jobs)
    return Fit(posterior, method.attributes(sampled), training)

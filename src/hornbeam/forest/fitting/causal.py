"""The two fits of a causal forest: of who was treated, and then of the outcome."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.checks import random_stream, whole_number
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.priors import ForestDefaults
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.treatment import BASELINE, MAX_LOGIT, PROPENSITY, UNTREATED, Treatment
from hornbeam.forest.fitting.defaults import Effects, Trees
from hornbeam.forest.fitting.groups import intercept_groups
from hornbeam.forest.fitting.method import Schedule
from hornbeam.forest.fitting.specification import CausalSpec
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.constant_effect import ConstantEffectPrior
from hornbeam.forest.gibbs.intercepts import InterceptsPrior
from hornbeam.forest.gibbs.linear import LinearPrior, linear_basis
from hornbeam.forest.gibbs.terms import ForestPrior, TermPrior
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.terms import LINEAR
from hornbeam.forest.samplers.base import LEAF_TABLE_BYTES
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.metropolis.sampler import Metropolis

_CONSTANT = "constant"  # the name of the constant effect's term


def sample_effect(training: Training, spec: CausalSpec, *, is_binary: bool) -> Posterior:
    """The posterior of the effect, with the propensity's terms. The treated rows must come first."""
    n_trees = whole_number("n_trees", spec.n_trees, least=1, auto=Effects.arm.n_trees)
    schedule, rng = _outcome_schedule(training, spec), random_stream(spec.random_state)
    propensity = _sample_propensity(training, rng)
    logits = propensity.predict(Forecast.predictor_mean, training.binned, n_jobs=spec.n_jobs)[:, 0]
    family = Treatment(is_binary, propensity_offset=float(propensity.offset[0]))
    model = _outcome_model(training, family, logits.clip(-MAX_LOGIT, MAX_LOGIT), n_trees)
    outcome = schedule.sample(training, family, model, rng, spec.n_jobs, "Fitting").posterior
    return _effect_posterior(outcome, propensity, is_binary)


def _sample_propensity(training: Training, rng: np.random.Generator) -> Posterior:
    if training.groups is not None:
        _, first, group_of = np.unique(training.groups, return_index=True, return_inverse=True)
        # Where whole groups were treated, one row of each says all that is known of the chances.
        if np.array_equal(training.target.treated[first][group_of], training.target.treated):
            training = training.take(first)
    family = Bernoulli(np.array([False, True]))
    likelihood = family.likelihood(Target(training.target.treated.astype(np.int32), training.target.weight))
    terms: dict[str, TermPrior] = {
        LINEAR: LinearPrior(linear_basis(training.binner, training.features)),
        MEAN: _forest(Effects.propensity, training, MEAN),
    }
    model = Model(training.features, likelihood, terms)
    schedule = Schedule([Phase(GrowFromRoot(), Effects.propensity_burn, Effects.propensity_draws)])
    return schedule.sample(training, family, model, rng, 1, "Fitting the propensity").posterior


def _outcome_model(training: Training, family: Treatment, logits: np.ndarray, n_trees: int) -> Model:
    features, treated = training.features, training.target.treated
    likelihood, basis = family.likelihood(training.target), linear_basis(training.binner, features)
    groups = intercept_groups(training)
    intercepts = None if groups is None else InterceptsPrior(groups, predictor=BASELINE)
    terms: dict[str, TermPrior] = {
        _CONSTANT: ConstantEffectPrior(treated, logits, intercepts, likelihood.baseline_offset),
        _linear_of(BASELINE): LinearPrior(basis, BASELINE, degrees=Effects.linear_degrees),
        BASELINE: _forest(Effects.baseline, training, BASELINE),
    }
    n_treated = int(treated.sum())
    subsets = {MEAN: features.part(0, n_treated), UNTREATED: features.part(n_treated, training.n_rows)}
    for arm in subsets:
        terms[_linear_of(arm)] = LinearPrior(basis, arm, interweaves=True, degrees=Effects.linear_degrees)
        terms[arm] = replace(_forest(Effects.arm._replace(n_trees=n_trees), training, arm), interweaves=True)
    return Model(features, likelihood, terms, subsets)


def _outcome_schedule(training: Training, spec: CausalSpec) -> Schedule:
    # The baseline and each arm have a leaf table. Where the codes are held only once, memory may be short.
    table_bytes = LEAF_TABLE_BYTES if training.features.by_row.size else LEAF_TABLE_BYTES // 12
    moves = Phase(
        Metropolis(Effects.moves, table_bytes),
        whole_number("n_burn", spec.n_burn, least=0, auto=Effects.n_burn),
        whole_number("n_draws", spec.n_draws, least=1, auto=Effects.n_draws),
        whole_number("thin", spec.thin, least=1, auto=Effects.thin),
    )
    n_chains = whole_number("n_chains", spec.n_chains, least=1, auto=Effects.n_chains)
    return Schedule(
        [Phase(GrowFromRoot(1, table_bytes), Effects.n_sweeps), moves], n_chains, is_parallel=True
    )


def _effect_posterior(outcome: Posterior, propensity: Posterior, is_binary: bool) -> Posterior:
    """Put both arms' parts into f. The untreated outcome stays only where the effect depends on it."""
    sampled, terms = dict[str, Any](outcome.terms), {}
    for name_of in _linear_of, _forest_of:
        untreated = sampled[name_of(UNTREATED)]
        terms[name_of(MEAN)] = sampled[name_of(MEAN)].plus(untreated)
        if is_binary:
            terms[name_of(BASELINE)] = sampled[name_of(BASELINE)].plus(untreated, -1)
        terms[name_of(PROPENSITY)] = replace(propensity.terms[name_of(MEAN)], predictor=PROPENSITY)
    parameters = outcome.parameters
    if is_binary:
        parameters = {name: outcome.traces[f"{_CONSTANT}_{name}"] for name in outcome.family.parameters}
    return replace(outcome, terms=terms, parameters=parameters, traces={})


def _linear_of(predictor: str) -> str:
    """The name of a predictor's linear term."""
    return LINEAR if predictor == MEAN else f"{predictor}_{LINEAR}"


def _forest_of(predictor: str) -> str:
    """The name of a predictor's forest, which is the predictor's own."""
    return predictor


def _forest(defaults: ForestDefaults, training: Training, predictor: str) -> ForestPrior:
    n_columns = training.n_columns
    n_tried = max(Effects.min_columns_tried, round(Trees.columns_tried_per_root * math.sqrt(n_columns)))
    return ForestPrior.of(
        defaults,
        n_columns,
        predictor,
        n_columns_tried=min(n_columns, n_tried),
        is_sparse=True,
        sparse_power=Trees.mild_sparsity,
    )

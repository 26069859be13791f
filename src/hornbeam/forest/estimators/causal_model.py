"""The two fits of a causal forest: of who was treated, and then of the outcome."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.forest.estimators.settings import MILD_SPARSITY, Run
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.families.base import MEAN, Target
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.treatment import BASELINE, PROPENSITY, UNTREATED, Assignment, Treatment
from hornbeam.forest.gibbs.chain import Model, Phase, Prior
from hornbeam.forest.gibbs.linear import LINEAR, LinearPrior, linear_basis
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.samplers.base import LEAF_TABLE_BYTES, ForestPlan
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.metropolis.sampler import Metropolis, MoveRates
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.table.columns import MIN_ROWS

# Chosen on ACIC 2016 and IHDP; docs/guides/effects.md states them.
_PROPENSITY_TREES, _BASELINE_TREES, _BETA, _SWEEPS = 20, 70, 1.5, 6
_COLUMNS_TRIED = 100  # by a tree of a sweep, at least
# Heavy tails let an arm's part grow to any size, and the tiny scale lets it vanish.
_ARM_DEGREES, _ARM_VARIANCE, _LINEAR_DEGREES = 0.5, 1e-4, 2


def propensity_run(training: Training) -> tuple[Training, Run]:
    """Where whole groups were treated, a row of each says all that is known of the chances."""
    treated, groups = training.target.treated, training.groups
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    if len(groups) and np.array_equal(treated[first][group_of], treated):
        training = training.take(first)
    target = Target(training.target.treated.astype(np.int32), training.target.weight)
    training = replace(training, family=Bernoulli(np.array([False, True])), target=target)
    plan = _plan(training, _PROPENSITY_TREES, beta=1)
    terms: dict[str, Prior] = {
        LINEAR: LinearPrior(linear_basis(training.binner, training.features)),
        MEAN: ForestPrior(plan, VariancePrior(degrees=1, scale=1 / plan.n_trees)),
    }
    model = Model(training.features, training.family.likelihood(target), terms)
    return training, Run(model, [Phase(GrowFromRoot(), 10, 30)])


def outcome_run(
    training: Training, logits: np.ndarray, n_trees: int, phase: dict[str, int], n_chains: int
) -> Run:
    """The treated rows must come first."""
    family, basis = training.family, linear_basis(training.binner, training.features)
    assert isinstance(family, Treatment)
    groups = np.unique(training.groups, return_inverse=True)[1]
    groups = groups if groups.max(initial=0) + 1 < len(groups) else groups[:0]
    baseline = _plan(training, _BASELINE_TREES, _BETA)
    leaf_prior = VariancePrior(_ARM_DEGREES, _ARM_VARIANCE / n_trees)
    of_arm = ForestPrior(_plan(training, n_trees, _BETA), leaf_prior, may_fade=True)
    terms: dict[str, Prior] = {
        _linear_of(BASELINE): LinearPrior(basis, BASELINE, degrees=_LINEAR_DEGREES),
        BASELINE: ForestPrior(baseline, VariancePrior(3, 0.5 / baseline.n_trees), BASELINE),
    }
    features, n_treated = training.features, int(training.target.treated.sum())
    subsets = {MEAN: features.part(0, n_treated), UNTREATED: features.part(n_treated, training.n_rows)}
    for arm in subsets:
        terms[_linear_of(arm)] = LinearPrior(basis, arm, may_fade=True, degrees=_LINEAR_DEGREES)
        terms[arm] = replace(of_arm, predictor=arm)
    likelihood = family.likelihood(training.target, assignment=Assignment(logits, groups))
    # The baseline and each arm have a leaf table. Where the codes are held only once, memory may be short.
    table_bytes = LEAF_TABLE_BYTES if features.by_row.size else LEAF_TABLE_BYTES // 12
    moves = Metropolis(MoveRates(grow_prune=0.6, change=0.4), table_bytes)
    phases = [Phase(GrowFromRoot(1, table_bytes), _SWEEPS), Phase(moves, **phase)]
    return Run(Model(features, likelihood, terms, subsets), phases, n_chains, can_share=True)


def assembled(posterior: Posterior, propensity: Posterior) -> Posterior:
    """With both arms' parts in f. The untreated outcome stays only where the effect depends on it."""
    family, sampled = posterior.family, dict[str, Any](posterior.terms)
    assert isinstance(family, Treatment)
    terms = {}
    for name_of in _linear_of, str:
        untreated = sampled[name_of(UNTREATED)]
        terms[name_of(MEAN)] = sampled[name_of(MEAN)].plus(untreated)
        if family.is_binary:
            terms[name_of(BASELINE)] = sampled[name_of(BASELINE)].plus(untreated, -1)
        terms[name_of(PROPENSITY)] = replace(propensity.terms[name_of(MEAN)], predictor=PROPENSITY)
    return replace(posterior, terms=terms, traces={})


def _linear_of(predictor: str) -> str:
    return LINEAR if predictor == MEAN else f"{predictor}_{LINEAR}"


def _plan(training: Training, n_trees: int, beta: float) -> ForestPlan:
    min_leaf = 1 if training.has_copies else MIN_ROWS
    prior = tree_prior(training.n_columns, alpha=0.95, beta=beta, max_depth=20, min_leaf=min_leaf)
    n_tried = min(training.n_columns, max(_COLUMNS_TRIED, round(4 * math.sqrt(training.n_columns))))
    return ForestPlan(n_trees, prior, n_columns_tried=n_tried, is_sparse=True, sparse_power=MILD_SPARSITY)

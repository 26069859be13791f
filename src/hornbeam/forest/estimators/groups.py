"""The prior of the groups' random intercepts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hornbeam.forest.estimators.training import Training
from hornbeam.forest.families.base import MEAN, Predictor
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.working import NORMAL
from hornbeam.forest.gibbs.chain import Prior
from hornbeam.forest.gibbs.group_means import GroupMeans
from hornbeam.forest.gibbs.intercepts import InterceptsPrior
from hornbeam.forest.gibbs.linear import LINEAR, LinearPrior, restricted
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.forest.samplers.trees import Features
from hornbeam.table.columns import MIN_ROWS

GROUPS = "groups"

_TREES, _MIN_GROUPS_FOR_TREES = 10, 20
_FOREST_VARIANCE = 0.03  # of the predictor's
_FADED = 0.003  # of the usual scale of the prior on a leaf's variance
_NEVER = 1e-9  # as a column's weight


def with_intercepts(terms: Mapping[str, Prior], training: Training, predictor: Predictor) -> dict[str, Prior]:
    """Groups that all have one row cannot be told from noise, and get none."""
    numbers, first, groups, sizes = np.unique(training.groups, True, True, True)
    if len(numbers) in (0, 1, training.n_rows):
        return dict(terms)
    names = (training.group_names[number] for number in numbers)
    kept = {name: place for place, name in enumerate(names) if name is not None and sizes[place] >= MIN_ROWS}
    rows, of_groups = training.binned, training.binned.take(first)
    by_group = of_groups.by_feature()
    is_constant = np.array(
        [np.array_equal(own[groups], codes) for own, codes in zip(by_group, rows.by_feature(), strict=True)]
    )
    for own, constant in zip(by_group, is_constant, strict=True):
        own[:] = own if constant else 0  # which no split can part
    terms, between = dict(terms), dict[str, ForestPrior | LinearPrior]()
    forest, means = terms[MEAN], None
    if isinstance(forest, ForestPrior) and predictor.leaves == NORMAL and not forest.leaf_prior.is_fixed:
        # Intercepts and slopes often leave the trees nothing but noise.
        leaf_prior = forest.leaf_prior._replace(degrees=1, scale=_FADED * forest.leaf_prior.scale)
        terms[MEAN] = replace(forest, leaf_prior=leaf_prior, may_fade=True)
    if isinstance(linear := terms.get(LINEAR), LinearPrior) and predictor.n_outputs == 1:
        is_free = True if training.directions is None else training.directions == 0
        means = GroupMeans.of(linear.basis, rows, groups, ~is_constant & is_free)
        if is_constant.any():
            terms[LINEAR] = replace(linear, basis=restricted(linear.basis, ~is_constant))
            between[LINEAR] = replace(linear, basis=restricted(linear.basis, is_constant))
    if is_constant.any() and len(first) >= _MIN_GROUPS_FOR_TREES and predictor.n_outputs == 1:
        prior = tree_prior(len(is_constant), alpha=0.95, beta=2, max_depth=10, min_leaf=MIN_ROWS)
        prior = prior._replace(column_weight=np.where(is_constant, 1, _NEVER))
        plan = ForestPlan(_TREES, prior, directions=training.directions)
        between[MEAN] = ForestPrior(plan, VariancePrior(1, _FOREST_VARIANCE * predictor.variance / _TREES))
    features = Features(*of_groups, training.features.has_blank)
    intercepts = InterceptsPrior(groups.astype(np.int32), kept, features, between, means)
    return {**({LINEAR: terms.pop(LINEAR)} if LINEAR in terms else {}), GROUPS: intercepts, **terms}

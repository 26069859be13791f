"""The prior of the groups' random intercepts."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.forest.families.predictors import MEAN, Predictor
from hornbeam.forest.families.working import NORMAL
from hornbeam.forest.fitting.defaults import Intercepts
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.group_means import GroupMeans
from hornbeam.forest.gibbs.intercepts import InterceptsPrior
from hornbeam.forest.gibbs.linear import restricted
from hornbeam.forest.gibbs.terms import ForestPrior, TermPrior
from hornbeam.forest.posterior.terms import GROUPS, LINEAR
from hornbeam.forest.samplers.trees import Features

_NEVER = 1e-9  # as a column's weight


def intercept_groups(training: Training) -> np.ndarray | None:
    """Each row's group, numbered from 0. None if one group has all the rows, or no group has two."""
    if training.groups is None:
        return None
    numbers, groups = np.unique(training.groups, return_inverse=True)
    return groups.astype(np.int32) if 1 < len(numbers) < training.n_rows else None


def is_constant_within(groups: np.ndarray, values: np.ndarray) -> bool:
    of_group = np.zeros(groups.max() + 1, values.dtype)
    of_group[groups] = values
    return np.array_equal(of_group[groups], values)


def with_intercepts(
    terms: Mapping[str, TermPrior], training: Training, predictor: Predictor
) -> Mapping[str, TermPrior]:
    """Add the intercepts to the terms of f. The columns that are constant within groups move into them."""
    groups, directions = intercept_groups(training), training.directions
    if groups is None:
        return terms
    first_rows = np.unique(groups, return_index=True)[1]
    by_group = training.binned.take(first_rows)
    # An effect for each level of a column that names the groups would only repeat their intercepts.
    is_name = np.array(
        [each.name == training.group_column and each.is_category for each in training.binner.features]
    )
    is_constant = ~is_name & [is_constant_within(groups, codes) for codes in training.binned.by_feature()]
    for own in itertools.compress(by_group.by_feature(), ~is_constant):
        own[:] = 0  # No split can then part the groups by it.

    within, between, means = dict[str, Any](terms), dict[str, TermPrior](), None
    forest, linear = within[MEAN], within.get(LINEAR)
    if predictor.leaves == NORMAL and not forest.leaf_prior.is_fixed:
        scale = Intercepts.leaf_scale_share * forest.leaf_prior.scale
        leaf_prior = forest.leaf_prior._replace(degrees=Intercepts.leaf_degrees, scale=scale)
        within[MEAN] = replace(forest, leaf_prior=leaf_prior, interweaves=True)
    if linear is not None and is_name.any():
        within[LINEAR] = linear = replace(linear, basis=restricted(linear.basis, ~is_name))
    if linear is not None and predictor.n_outputs == 1:
        is_allowed = ~is_constant if directions is None else ~is_constant & (directions == 0)
        means = GroupMeans.of(linear.basis, training.binned, groups, is_allowed)
        if is_constant.any():
            within[LINEAR] = replace(linear, basis=restricted(linear.basis, ~is_constant))
            between[LINEAR] = replace(linear, basis=restricted(linear.basis, is_constant))
    if is_constant.any() and predictor.n_outputs == 1:
        variance = Intercepts.forest.forest_variance * predictor.variance
        defaults = Intercepts.forest._replace(forest_variance=variance)
        between[MEAN] = forest = ForestPrior.of(defaults, training.n_columns, directions=directions)
        forest.plan.prior.column_weight[~is_constant] = _NEVER
    features = Features(*by_group, training.features.has_blank)
    named = {
        name: place for place, name in enumerate(training.group_names_of(first_rows)) if name is not None
    }
    return {**within, GROUPS: InterceptsPrior(groups, named, features, between, means)}

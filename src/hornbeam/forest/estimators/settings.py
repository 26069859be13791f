"""The options that XBART and BART share, turned into plans for their forests."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from hornbeam.checks import real_number, switch, whole_number
from hornbeam.errors import InputError
from hornbeam.forest.estimators.groups import with_intercepts
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.estimators.validation import Choice
from hornbeam.forest.families.base import MEAN, Likelihood
from hornbeam.forest.families.normal import VARIANCE, Normal
from hornbeam.forest.families.positive import ZERO
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.gibbs.chain import Model, Phase, Prior
from hornbeam.forest.gibbs.linear import LINEAR, LinearPrior, linear_basis, restricted
from hornbeam.forest.gibbs.sampling import Sampled, sample_posterior
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.parallel.cancellation import Advance
from hornbeam.table.columns import MIN_ROWS

MILD_SPARSITY = 0.5  # Full Dirichlet weights starve the weak columns of a table where most matter.

_ZERO_TREES = 20


class Run(NamedTuple):
    """What a sampler is to do."""

    model: Model
    phases: Sequence[Phase]
    n_chains: int = 1
    can_share: bool = False  # Its chains may go to other threads or machines.

    @property
    def n_draws(self) -> int:
        return self.n_chains * sum(phase.n_draws for phase in self.phases)

    def sample(
        self,
        training: Training,
        rng: np.random.Generator,
        *,
        n_jobs: int | None = 1,
        advance: Advance | None = None,
    ) -> Sampled:
        streams, n_jobs = rng.spawn(self.n_chains), n_jobs if self.can_share else 1
        return sample_posterior(
            training.binner, training.family, self.model, self.phases, streams, n_jobs=n_jobs, advance=advance
        )


class TreeOptions(Protocol):
    weights: str
    n_trees: int | str
    alpha: float
    beta: float | str
    max_depth: int
    min_samples_leaf: int | str
    sparse: bool | str


def plan_mean_forest(
    options: TreeOptions, n_columns: int, *, n_trees: int, beta: float, sparse: bool
) -> ForestPlan:
    """The keywords are what "auto" stands for."""
    min_leaf = 1 if options.weights == "counts" else MIN_ROWS  # A counted row may stand for thousands.
    prior = tree_prior(
        n_columns,
        alpha=real_number("alpha", options.alpha, low=0, high=1),
        beta=real_number("beta", options.beta, low=0, closed="low", auto=beta),
        max_depth=whole_number("max_depth", options.max_depth, least=1, most=255),
        min_leaf=whole_number("min_samples_leaf", options.min_samples_leaf, least=1, auto=min_leaf),
    )
    n_trees = whole_number("n_trees", options.n_trees, least=1, auto=n_trees)
    return ForestPlan(n_trees, prior, is_sparse=switch("sparse", options.sparse, auto=sparse))


def build_model(
    linear: bool | str,
    training: Training,
    choice: Choice,
    likelihood: Likelihood,
    mean: ForestPrior,
    others: Mapping[str, ForestPrior],
) -> Model:
    directions = training.directions
    mean = replace(mean, plan=replace(mean.plan, directions=directions))
    terms: dict[str, Prior] = {MEAN: mean, **others}
    if ZERO in likelihood.predictors:
        plan = ForestPlan(
            _ZERO_TREES, tree_prior(training.n_columns, alpha=0.95, beta=1, max_depth=10, min_leaf=5)
        )
        terms[ZERO] = ForestPrior(plan, VariancePrior(degrees=3, scale=3 / _ZERO_TREES), ZERO)
    if switch("linear", linear, auto=not choice.is_sparse):
        basis = linear_basis(training.binner, training.features)
        if directions is not None:  # The effects of a category's levels have no order.
            basis = restricted(basis, ~training.features.is_category | (directions == 0))
        terms = {LINEAR: LinearPrior(basis, directions=directions), **terms}
    return Model(training.features, likelihood, with_intercepts(terms, training, likelihood.predictors[MEAN]))


def is_wide(training: Training) -> bool:
    """Whether there are so many columns for the rows that most must be presumed useless."""
    return training.n_columns > max(20, training.n_rows / 10)


def leaf_table_bytes(memory_mb: float) -> int:
    return int(real_number("memory_mb", memory_mb, low=0, closed="low") * 2**20)


def variance_terms(n_trees: int, training: Training) -> dict[str, ForestPrior]:
    """A variance needs many more rows than a mean, so these trees are small and their leaves large."""
    if n_trees == 0:
        return {}
    require_normal(training, "n_variance_trees")
    if noise_moves_mean(training):
        raise InputError("With log_target, a variance forest moves the mean, which monotone cannot hold.")
    plan = ForestPlan(n_trees, tree_prior(training.n_columns, alpha=0.95, beta=2, max_depth=10, min_leaf=20))
    return {VARIANCE: ForestPrior(plan, VariancePrior(math.inf, 1 / n_trees), VARIANCE)}


def noise_moves_mean(training: Training) -> bool:
    """Whether it could break the constraints."""
    return training.directions is not None and isinstance(training.family, Normal) and training.family.log


def require_normal(training: Training, option: str) -> None:
    if not isinstance(training.family, Normal):
        raise InputError(f"{option} is for the normal family, and this model's is {training.family.name}.")

"""What XBART, BART and the survival forest share: turning options and a candidate into a model to sample."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import joblib
import numpy as np

from hornbeam.checks import real_number, switch, whole_number
from hornbeam.errors import InputError
from hornbeam.forest.families.base import Family, Likelihood, NoiseOptions
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.priors import ForestDefaults
from hornbeam.forest.fitting.groups import with_intercepts
from hornbeam.forest.fitting.specification import PredictorSpec, TreeSpec
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.linear import monotone_linear_prior
from hornbeam.forest.gibbs.sampling import Sampled, chain_work, sample_posterior
from hornbeam.forest.gibbs.terms import ForestPrior, TermPrior
from hornbeam.forest.posterior.terms import LINEAR
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.progress import progress


@dataclass(frozen=True, eq=False)
class Candidate:
    """One answer to everything that the options leave open. Validation chooses among candidates."""

    family: Family
    is_deep: bool = False  # The prior on trees lets them grow large.
    is_sparse: bool = False  # Few columns matter. A linear term would spread their signal over the others.
    power: float = 1.0  # to which a classifier's likelihood is raised
    has_variance_forest: bool = False  # if the family has normal noise
    # Score the trials as if the noise were constant. They still sample that forest, so both ways share an f.
    pools_noise: bool = False
    weights_by_precision: bool = False  # The terms of f discount the rows that the forest finds noisy.

    @property
    def samples_variance_forest(self) -> bool:
        return self.has_variance_forest and self.family.has_normal_noise

    @property
    def ignores_variance_forest(self) -> bool:
        return self.samples_variance_forest and self.pools_noise

    @property
    def is_weighted(self) -> bool:
        return self.samples_variance_forest and self.weights_by_precision and not self.pools_noise

    @property
    def sampled_as(self) -> Hashable:
        """Candidates that agree in this have the same trials."""
        return id(self.family), self.is_deep, self.is_sparse, self.power, self.is_weighted


Change = Mapping[str, Any]  # new values for some of a candidate's fields


class Schedule(NamedTuple):
    """How long to sample, and with which samplers."""

    phases: Sequence[Phase]
    n_chains: int = 1
    is_parallel: bool = False  # The chains may go to other threads or machines.

    @property
    def n_draws(self) -> int:
        return self.n_chains * sum(phase.n_draws for phase in self.phases)

    def sample(
        self,
        training: Training,
        family: Family,
        model: Model,
        rng: np.random.Generator,
        n_jobs: int | None = 1,
        doing: str | None = None,
    ) -> Sampled:
        """Run the chains. `doing` labels a progress bar; a trial has none of its own."""
        streams, n_jobs = rng.spawn(self.n_chains), n_jobs if self.is_parallel else 1
        work = self.n_chains * chain_work(training.n_rows, self.phases)
        with nullcontext() if doing is None else progress(doing, work) as advance:
            return sample_posterior(
                training.binner, family, model, self.phases, streams, n_jobs=n_jobs, advance=advance
            )


class Method(ABC):
    """A way of fitting an outcome, under one specification."""

    spec: PredictorSpec

    def __init__(self, spec: Any) -> None:
        self.spec = spec

    @property
    def needs_normal(self) -> bool:
        """Whether an option is set that only the normal family can follow."""
        return False

    @abstractmethod
    def candidates(self, training: Training, families: Sequence[Family]) -> tuple[Candidate, list[Change]]:
        """The candidate to use without validation, and the changes to it that are worth trying, in order."""

    @abstractmethod
    def model(self, training: Training, candidate: Candidate) -> Model:
        """The likelihood and the terms of a candidate on these rows."""

    @abstractmethod
    def schedule(
        self, training: Training, candidate: Candidate, n_threads: int, *, is_trial: bool
    ) -> Schedule:
        """How to sample a candidate: briefly for one of validation's trials, or else in full."""

    def sample_in_full(
        self, training: Training, family: Family, model: Model, schedule: Schedule, rng: np.random.Generator
    ) -> Sampled:
        return schedule.sample(training, family, model, rng, self.spec.n_jobs, "Fitting")

    def attributes(self, sampled: Sampled) -> dict[str, Any]:
        """The fitted attributes that are this method's own."""
        return {}

    def _likelihood_and_forests(
        self, training: Training, family: Family, noise: NoiseOptions
    ) -> tuple[Likelihood, dict[str, ForestDefaults]]:
        if noise.n_variance_trees and family.noise_moves_mean and training.directions is not None:
            raise InputError("With log_target, a variance forest moves the mean, which monotone cannot hold.")
        return family.model_parts(training.target, noise)

    def _assembled(
        self,
        training: Training,
        candidate: Candidate,
        likelihood: Likelihood,
        mean_forest: ForestPrior,
        other_forests: Mapping[str, ForestDefaults],
    ) -> Model:
        """The model with these forests, and with the linear term and the intercepts where it has them."""
        directions, terms = training.directions, dict[str, TermPrior]()
        if switch("linear", self.spec.linear, auto=not candidate.is_sparse):
            terms[LINEAR] = monotone_linear_prior(training.binner, training.features, directions)
        terms[MEAN] = replace(mean_forest, plan=replace(mean_forest.plan, directions=directions))
        n_tried = mean_forest.plan.n_columns_tried
        for predictor, defaults in other_forests.items():
            terms[predictor] = ForestPrior.of(
                defaults, training.n_columns, predictor, n_columns_tried=n_tried
            )
        all_terms = with_intercepts(terms, training, likelihood.predictors[MEAN])
        return Model(training.features, likelihood, all_terms, starts_from_least_noise=training.is_of_rates)


def sparsity_candidates(training: Training, family: Family) -> tuple[Candidate, list[Change]]:
    """A wide table is tried both ways. Numbers and durations start as sparse, and classes as dense."""
    if not training.is_wide:
        return Candidate(family), []
    is_sparse = training.target.n_classes == 0
    return Candidate(family, is_sparse=is_sparse), [{"is_sparse": not is_sparse}]


def plan_mean_forest(
    spec: TreeSpec, training: Training, *, n_trees: int, beta: float, sparse: bool
) -> ForestPlan:
    """Check the options of the mean forest. The keywords are what "auto" stands for."""
    prior = tree_prior(
        training.n_columns,
        alpha=real_number("alpha", spec.alpha, low=0, high=1),
        beta=real_number("beta", spec.beta, low=0, closed="low", auto=beta),
        max_depth=whole_number("max_depth", spec.max_depth, least=1, most=255),
        min_leaf=whole_number("min_samples_leaf", spec.min_samples_leaf, least=1, auto=training.min_leaf),
    )
    n_trees = whole_number("n_trees", spec.n_trees, least=1, auto=n_trees)
    return ForestPlan(n_trees, prior, is_sparse=switch("sparse", spec.sparse, auto=sparse))


def sweep_threads(n_threads: int) -> int:
    """A sweep's threads spin while they wait, so more of them than cores would only get in the way."""
    return 1 if n_threads == 1 else min(n_threads, joblib.cpu_count())


def leaf_table_bytes(spec: TreeSpec) -> int:
    return int(real_number("memory_mb", spec.memory_mb, low=0, closed="low") * 2**20)

"""XBART: forests whose trees are regrown from the root in every sweep."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.forest.keeping import Keeper, assemble_posterior
from hornbeam.forest.options import real_number, switch, whole_number
from hornbeam.forest.posterior import Posterior
from hornbeam.forest.sampling.prior import tree_prior
from hornbeam.forest.sampling.responses import (
    ConstantNoise,
    ManyClasses,
    Response,
    TwoClasses,
    VariancePrior,
    VaryingNoise,
)
from hornbeam.forest.sampling.sweeps import ForestPlan, Sweeper
from hornbeam.forest.training import ForestClassifier, ForestRegressor, Training
from hornbeam.parallel import worker_count
from hornbeam.progress import progress


def _plan(self: Any, training: Training, n_trees: int, beta: float) -> ForestPlan:
    prior = tree_prior(
        training.n_columns,
        alpha=real_number("alpha", self.alpha, low=0, high=1),
        beta=real_number("beta", self.beta, low=0, closed="low", auto=beta),
        max_depth=whole_number("max_depth", self.max_depth, least=1, most=255),
        min_leaf=whole_number("min_samples_leaf", self.min_samples_leaf, least=1, auto=2),
    )
    share = real_number("max_features", self.max_features, low=0, high=1, closed="high", auto=1.0)
    n_trees = whole_number("n_trees", self.n_trees, least=1, auto=n_trees)
    return ForestPlan(
        n_trees,
        prior,
        math.ceil(share * training.n_columns),
        is_sparse=switch("sparse", self.sparse, auto=False),
    )


def _run(
    self: Any, training: Training, response: Response, plans: list[ForestPlan], rng: np.random.Generator
) -> Posterior:
    n_burn = whole_number("n_burn", self.n_burn, least=0, auto=20)
    n_draws = whole_number("n_draws", self.n_draws, least=1, auto=60)
    sweeper = Sweeper(training.features, response, plans, worker_count(self.n_jobs))
    keeper = Keeper(training.features.n_bins, len(plans))
    with progress("Fitting", n_burn + n_draws) as advance:
        for sweep in range(n_burn + n_draws):
            sweeper.sweep(rng)
            if sweep >= n_burn:
                keeper.add(sweeper.forests, response)
            advance(1)
    return assemble_posterior(training, [keeper.finish()])


class XBARTRegressor(ForestRegressor):
    def __init__(
        self,
        *,
        n_trees: int | str = "auto",
        n_draws: int | str = "auto",
        n_burn: int | str = "auto",
        alpha: float = 0.95,
        beta: float | str = "auto",
        max_depth: int = 20,
        min_samples_leaf: int | str = "auto",
        max_features: float | str = "auto",
        sparse: bool | str = "auto",
        n_variance_trees: int | str = "auto",
        calibrate: bool = True,
        log_target: bool = False,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_draws, self.n_burn = n_trees, n_draws, n_burn
        self.alpha, self.beta, self.max_depth, self.min_samples_leaf = (
            alpha,
            beta,
            max_depth,
            min_samples_leaf,
        )
        self.max_features, self.sparse, self.categorical_features = max_features, sparse, categorical_features
        self.n_variance_trees, self.calibrate, self.log_target = n_variance_trees, calibrate, log_target
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _sample(self, training: Training, rng: np.random.Generator) -> Posterior:
        plan = _plan(self, training, 50, 0.25)
        leaf_prior = VariancePrior(3, 1 / (3 * plan.n_trees), 3 / plan.n_trees)
        return _run(
            self,
            training,
            ConstantNoise(training.y, training.weight, leaf_prior, VariancePrior(3, 0.01)),
            [plan],
            rng,
        )


class XBARTClassifier(ForestClassifier):
    def __init__(
        self,
        *,
        n_trees: int | str = "auto",
        n_draws: int | str = "auto",
        n_burn: int | str = "auto",
        alpha: float = 0.95,
        beta: float | str = "auto",
        max_depth: int = 20,
        min_samples_leaf: int | str = "auto",
        max_features: float | str = "auto",
        sparse: bool | str = "auto",
        class_weight: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_draws, self.n_burn = n_trees, n_draws, n_burn
        self.alpha, self.beta, self.max_depth, self.min_samples_leaf = (
            alpha,
            beta,
            max_depth,
            min_samples_leaf,
        )
        self.max_features, self.sparse, self.categorical_features = max_features, sparse, categorical_features
        self.class_weight = class_weight
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _sample(self, training: Training, rng: np.random.Generator) -> Posterior:
        plan = _plan(self, training, 50, 0.5)
        response: Response
        if training.n_classes == 2:
            response = TwoClasses(training.y, training.weight, VariancePrior(3, 10 / plan.n_trees))
        else:
            response = ManyClasses(
                training.y, training.weight, training.n_classes, log_variance=6 / plan.n_trees
            )
        return _run(self, training, response, [plan], rng)

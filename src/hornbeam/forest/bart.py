"""BART: forests drawn from their posterior by Markov chain Monte Carlo."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import InputError, suggest
from hornbeam.forest.keeping import assemble_posterior
from hornbeam.forest.mcmc.chain import MOVE_NAMES, Mix
from hornbeam.forest.mcmc.running import ChainPlan, run_chains
from hornbeam.forest.options import is_auto, real_number, switch, whole_number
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
from hornbeam.forest.sampling.sweeps import ForestPlan
from hornbeam.forest.training import ForestClassifier, ForestRegressor, Training

_INITS = ("xbart", "root")


class _Auto(NamedTuple):
    """What "auto" stands for."""

    n_trees: int = 100
    n_chains: int = 4
    n_sweeps: int = 10
    n_burn: int = 200
    n_draws: int = 100
    thin: int = 5
    beta: float = 1.0
    min_leaf: int = 2
    sparse: bool = False
    mix: Mix = Mix(grow_prune=0.6, change=0.4)
    leaf_variance: float = 1.0
    leaf_degrees: float = 3.0
    most_leaf_variance: float = 3.0


def _choose(training: Training) -> _Auto:
    return _Auto() if training.classes is None else _Auto(leaf_variance=10.0, most_leaf_variance=np.inf)


class _BART:
    """What the regressor and the classifier share."""

    n_trees: int | str
    n_chains: int | str
    n_draws: int | str
    n_burn: int | str
    thin: int | str
    init: str
    moves: Mapping[str, float] | str
    alpha: float
    beta: float | str
    max_depth: int
    min_samples_leaf: int | str
    leaf_scale: float | str
    sparse: bool | str
    leaf_table_mb: float
    n_jobs: int | None

    def _plan_forest(self, training: Training, auto: _Auto) -> ForestPlan:
        prior = tree_prior(
            training.n_columns,
            alpha=real_number("alpha", self.alpha, low=0, high=1),
            beta=real_number("beta", self.beta, low=0, closed="low", auto=auto.beta),
            max_depth=whole_number("max_depth", self.max_depth, least=1, most=255),
            min_leaf=whole_number("min_samples_leaf", self.min_samples_leaf, least=1, auto=auto.min_leaf),
        )
        n_trees = whole_number("n_trees", self.n_trees, least=1, auto=auto.n_trees)
        return ForestPlan(n_trees, prior, is_sparse=switch("sparse", self.sparse, auto=auto.sparse))

    def _leaf_prior(self, training: Training, auto: _Auto, n_trees: int) -> VariancePrior:
        if is_auto(self.leaf_scale):
            return VariancePrior(
                auto.leaf_degrees, auto.leaf_variance / n_trees, auto.most_leaf_variance / n_trees
            )
        return VariancePrior(np.inf, _standard_variance("leaf_scale", self.leaf_scale, training))

    def _run(
        self,
        training: Training,
        auto: _Auto,
        response: Response,
        forests: tuple[ForestPlan, ...],
        rng: np.random.Generator,
    ) -> Posterior:
        if not isinstance(self.init, str) or self.init not in _INITS:
            raise InputError(f'init must be "xbart" or "root", not {self.init!r}.')
        plan = ChainPlan(
            forests,
            mix=auto.mix if is_auto(self.moves) else _read_moves(self.moves),
            n_sweeps=auto.n_sweeps if self.init == "xbart" else 0,
            n_burn=whole_number("n_burn", self.n_burn, least=0, auto=auto.n_burn),
            n_draws=whole_number("n_draws", self.n_draws, least=1, auto=auto.n_draws),
            thin=whole_number("thin", self.thin, least=1, auto=auto.thin),
            table_bytes=int(real_number("leaf_table_mb", self.leaf_table_mb, low=0, closed="low") * 2**20),
        )
        n_chains = whole_number("n_chains", self.n_chains, least=1, auto=auto.n_chains)
        chains = run_chains(training.features, response, plan, rng.spawn(n_chains), self.n_jobs)
        tally = np.sum([chain.tally for chain in chains], axis=0).tolist()
        self.acceptance_ = {
            name: accepted / proposed
            for name, (proposed, accepted) in zip(MOVE_NAMES, tally, strict=True)
            if proposed
        }
        return assemble_posterior(training, [chain.draws for chain in chains])


def _standard_variance(name: str, deviation: Any, training: Training) -> float:
    """A standard deviation in the target's units, as a variance on the sampler's scale."""
    return (real_number(name, deviation, low=0) / (training.scale or 1.0)) ** 2


def _read_moves(moves: Any) -> Mix:
    known = [field.name for field in dataclasses.fields(Mix)]
    if not isinstance(moves, Mapping):
        raise InputError(f'moves must be "auto" or a dict such as {{"grow_prune": 1}}, not {moves!r}.')
    for name in moves:
        if name not in known:
            raise InputError(f"moves names {name!r}, which is not a move. {suggest(name, known)}")
    rates = {
        name: real_number(f"moves[{name!r}]", rate, low=0, high=100, closed="low high")
        for name, rate in moves.items()
    }
    if not any(rate for name, rate in rates.items() if name != "change"):
        raise InputError('moves must include one that can grow a tree: any but "change".')
    return Mix(**rates)


class BARTRegressor(_BART, ForestRegressor):
    """Bayesian additive regression trees (Chipman, George and McCulloch 2010)."""

    def __init__(
        self,
        *,
        n_trees: int | str = "auto",
        n_chains: int | str = "auto",
        n_draws: int | str = "auto",
        n_burn: int | str = "auto",
        thin: int | str = "auto",
        init: str = "xbart",
        moves: Mapping[str, float] | str = "auto",
        alpha: float = 0.95,
        beta: float | str = "auto",
        max_depth: int = 20,
        min_samples_leaf: int | str = "auto",
        leaf_scale: float | str = "auto",
        noise_scale: float | str = "auto",
        noise_degrees: float = 3.0,
        sparse: bool | str = "auto",
        n_variance_trees: int | str = "auto",
        log_target: bool = False,
        categorical_features: Any = None,
        leaf_table_mb: float = 256,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_chains, self.n_draws, self.n_burn = n_trees, n_chains, n_draws, n_burn
        self.thin, self.init, self.moves = thin, init, moves
        self.alpha, self.beta, self.max_depth = alpha, beta, max_depth
        self.min_samples_leaf, self.leaf_scale, self.sparse = min_samples_leaf, leaf_scale, sparse
        self.noise_scale, self.noise_degrees = noise_scale, noise_degrees
        self.n_variance_trees, self.log_target = n_variance_trees, log_target
        self.categorical_features, self.leaf_table_mb = categorical_features, leaf_table_mb
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _sample(self, training: Training, rng: np.random.Generator) -> Posterior:
        auto = _choose(training)
        mean = self._plan_forest(training, auto)
        leaf_prior = self._leaf_prior(training, auto, mean.n_trees)
        noise_prior = VariancePrior(
            real_number("noise_degrees", self.noise_degrees, low=0),
            0.01
            if is_auto(self.noise_scale)
            else _standard_variance("noise_scale", self.noise_scale, training),
        )
        n_variance_trees = whole_number("n_variance_trees", self.n_variance_trees, least=0, auto=0)
        data = training.y, training.weight, leaf_prior, noise_prior
        if n_variance_trees == 0:
            return self._run(training, auto, ConstantNoise(*data), (mean,), rng)
        prior = tree_prior(training.n_columns, alpha=0.95, beta=2, max_depth=10, min_leaf=20)
        response = VaryingNoise(*data, log_variance=1 / n_variance_trees)
        return self._run(training, auto, response, (mean, ForestPlan(n_variance_trees, prior)), rng)


class BARTClassifier(_BART, ForestClassifier):
    """BART for two classes or many."""

    def __init__(
        self,
        *,
        n_trees: int | str = "auto",
        n_chains: int | str = "auto",
        n_draws: int | str = "auto",
        n_burn: int | str = "auto",
        thin: int | str = "auto",
        init: str = "xbart",
        moves: Mapping[str, float] | str = "auto",
        alpha: float = 0.95,
        beta: float | str = "auto",
        max_depth: int = 20,
        min_samples_leaf: int | str = "auto",
        leaf_scale: float | str = "auto",
        sparse: bool | str = "auto",
        class_weight: Any = None,
        categorical_features: Any = None,
        leaf_table_mb: float = 256,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_chains, self.n_draws, self.n_burn = n_trees, n_chains, n_draws, n_burn
        self.thin, self.init, self.moves = thin, init, moves
        self.alpha, self.beta, self.max_depth = alpha, beta, max_depth
        self.min_samples_leaf, self.leaf_scale, self.sparse = min_samples_leaf, leaf_scale, sparse
        self.class_weight = class_weight
        self.categorical_features, self.leaf_table_mb = categorical_features, leaf_table_mb
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _sample(self, training: Training, rng: np.random.Generator) -> Posterior:
        auto = _choose(training)
        plan = self._plan_forest(training, auto)
        leaf_prior = self._leaf_prior(training, auto, plan.n_trees)
        response: Response
        if training.n_classes == 2:
            response = TwoClasses(training.y, training.weight, leaf_prior)
        else:
            response = ManyClasses(
                training.y, training.weight, training.n_classes, log_variance=leaf_prior.scale
            )
        return self._run(training, auto, response, (plan,), rng)

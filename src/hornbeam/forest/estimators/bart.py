"""BART: forests drawn from their posterior by Markov chain Monte Carlo."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hornbeam.checks import is_auto, real_number, whole_number
from hornbeam.errors import InputError, suggest, warn
from hornbeam.forest.estimators.settings import (
    is_wide,
    leaf_table_bytes,
    plan_mean_forest,
    plan_variance_forest,
)
from hornbeam.forest.estimators.training import ForestClassifier, ForestRegressor, Training
from hornbeam.forest.gibbs.responses import (
    ConstantNoise,
    ManyClasses,
    Response,
    TwoClasses,
    VariancePrior,
    VaryingNoise,
)
from hornbeam.forest.gibbs.running import VISITS_PER_REGROWTH, ChainPlan, ChainResult, run_chains
from hornbeam.forest.gibbs.trace import assemble_posterior
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.samplers.grow_from_root.sampler import ForestPlan
from hornbeam.forest.samplers.metropolis.sampler import MOVE_NAMES, MoveRates

_INITS = ("xbart", "root")
_NOISE_SCALE = 0.25  # of the target's standard deviation
_WIDEST_SCALE_RATIO = 1e6
_LEAF_DEGREES = 3  # of the prior on a leaf's variance, where that is sampled
_FULL_LENGTH_ROWS, _MIN_LENGTH = 25_000, 0.2  # Past these rows chains shorten, down to this share.

# Sigma is still falling if, from the first quarter of the draws to the last, it drops by all of these:
_FALL_OF_ITSELF = 0.1
_FALL_IN_DEVIATIONS = 4  # of the last quarter's draws
_FALL_OF_TARGET = 0.02  # of the target's standard deviation. Without noise, sigma never stops falling.
_MIN_PER_QUARTER = 5


class _Auto(NamedTuple):
    """What "auto" stands for."""

    n_trees: int
    beta: float
    sparse: bool
    mix: MoveRates
    forest_variance: float  # the scale of the prior on a leaf's variance, times the number of trees
    max_forest_variance: float = math.inf
    n_chains: int = 4
    n_sweeps: int = 10
    n_burn: int = 200
    n_draws: int = 100
    thin: int = 5


def _choose(training: Training) -> _Auto:
    if training.classes is None:
        auto = _Auto(80, 1.0, True, MoveRates(grow_prune=0.6, change=0.4), 1.0, max_forest_variance=3.0)
    elif training.n_classes == 2:
        # A sharp boundary needs large leaves in a few deep trees, where rules from the prior seldom fit.
        auto = _Auto(25, 0.25, is_wide(training), MoveRates(informed=2), 60.0)
    else:
        auto = _Auto(
            40, 0.25, is_wide(training), MoveRates(informed=2), 20.0, n_draws=25, thin=12, n_burn=100
        )
    # Chains shorten as iterations grow dearer: a large table leaves less to average over.
    n_outputs = training.n_classes if training.n_classes > 2 else 1
    share = min(1.0, max(_MIN_LENGTH, math.sqrt(_FULL_LENGTH_ROWS / (training.n_rows * n_outputs))))
    return auto._replace(
        n_sweeps=round(auto.n_sweeps * math.sqrt(share)),
        n_burn=round(auto.n_burn * share),
        thin=round(auto.thin * share),
    )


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
    memory_mb: float
    n_jobs: int | None

    def _plan_forest(self, training: Training, auto: _Auto) -> ForestPlan:
        plan = plan_mean_forest(
            self, training.n_columns, n_trees=auto.n_trees, beta=auto.beta, min_leaf=2, sparse=auto.sparse
        )
        self.n_trees_ = plan.n_trees
        return plan

    def _leaf_prior(self, training: Training, auto: _Auto, n_trees: int) -> VariancePrior:
        if is_auto(self.leaf_scale):
            scale, most = auto.forest_variance / n_trees, auto.max_forest_variance / n_trees
            return VariancePrior(_LEAF_DEGREES, scale, most)
        return VariancePrior(math.inf, _standard_variance("leaf_scale", self.leaf_scale, training))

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
        n_sweeps = auto.n_sweeps if self.init == "xbart" else 0
        n_burn = auto.n_burn + VISITS_PER_REGROWTH * (auto.n_sweeps - n_sweeps)
        plan = ChainPlan(
            forests,
            mix=auto.mix if is_auto(self.moves) else _read_moves(self.moves),
            n_sweeps=n_sweeps,
            n_burn=whole_number("n_burn", self.n_burn, least=0, auto=n_burn),
            n_draws=whole_number("n_draws", self.n_draws, least=1, auto=auto.n_draws),
            thin=whole_number("thin", self.thin, least=1, auto=auto.thin),
            table_bytes=leaf_table_bytes(self.memory_mb),
        )
        n_chains = whole_number("n_chains", self.n_chains, least=1, auto=auto.n_chains)
        chains = run_chains(training.features, response, plan, rng.spawn(n_chains), self.n_jobs)
        _warn_if_burning_in(chains, plan.n_burn)
        move_counts = np.sum([chain.move_counts for chain in chains], axis=0).tolist()
        self.acceptance_ = {
            name: accepted / proposed
            for name, (proposed, accepted) in zip(MOVE_NAMES, move_counts, strict=True)
            if proposed
        }
        return assemble_posterior(training, [chain.draws for chain in chains])


def _standard_variance(name: str, deviation: Any, training: Training) -> float:
    """A standard deviation in the units of f, as a variance on the sampler's scale."""
    ratio = real_number(name, deviation, low=0, auto=0.0) / (training.scale or deviation)
    if not 1 / _WIDEST_SCALE_RATIO <= ratio <= _WIDEST_SCALE_RATIO:
        raise InputError(
            f"{name} is {deviation:g}, over a million times more or less than the target's scale, "
            f"{training.scale:.3g}. Give it in the target's units."
        )
    return ratio**2


def _warn_if_burning_in(chains: list[ChainResult], n_burn: int) -> None:
    """A high R-hat is normal for BART at any length. A noise estimate that is still falling is not."""
    sigma = np.sqrt([chain.draws.noise for chain in chains])
    quarter = sigma.shape[1] // 4
    if quarter >= _MIN_PER_QUARTER:
        early, late = sigma[:, :quarter], sigma[:, -quarter:]
        limits = (
            _FALL_OF_ITSELF * early.mean(),
            _FALL_IN_DEVIATIONS * late.std(axis=1).mean(),
            _FALL_OF_TARGET,
        )
        if early.mean() - late.mean() > max(limits):
            warn(
                f"The chains had not settled: sigma fell by {1 - late.mean() / early.mean():.0%} "
                f"during the kept draws. Raise n_burn, which is {n_burn}."
            )


def _read_moves(moves: Any) -> MoveRates:
    known = [field.name for field in dataclasses.fields(MoveRates)]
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
    return MoveRates(**rates)


class BARTRegressor(_BART, ForestRegressor):
    """Bayesian additive regression trees (Chipman, George and McCulloch 2010), sampled exactly.

    The options are described in docs/bart.md.
    """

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
        memory_mb: float = 256,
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
        self.categorical_features, self.memory_mb = categorical_features, memory_mb
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _sample(self, training: Training, rng: np.random.Generator) -> Posterior:
        auto = _choose(training)
        mean = self._plan_forest(training, auto)
        leaf_prior = self._leaf_prior(training, auto, mean.n_trees)
        noise_prior = VariancePrior(
            real_number("noise_degrees", self.noise_degrees, low=0),
            _NOISE_SCALE**2
            if is_auto(self.noise_scale)
            else _standard_variance("noise_scale", self.noise_scale, training),
        )
        n_variance_trees = whole_number("n_variance_trees", self.n_variance_trees, least=0, auto=0)
        data = training.y, training.weight, leaf_prior, noise_prior
        if n_variance_trees == 0:
            return self._run(training, auto, ConstantNoise(*data), (mean,), rng)
        variance = plan_variance_forest(n_variance_trees, training.n_columns)
        response = VaryingNoise(*data, log_variance=1 / n_variance_trees)
        return self._run(training, auto, response, (mean, variance), rng)


class BARTClassifier(_BART, ForestClassifier):
    """BART for two classes or many. The options are described in docs/bart.md."""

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
        memory_mb: float = 256,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_chains, self.n_draws, self.n_burn = n_trees, n_chains, n_draws, n_burn
        self.thin, self.init, self.moves = thin, init, moves
        self.alpha, self.beta, self.max_depth = alpha, beta, max_depth
        self.min_samples_leaf, self.leaf_scale, self.sparse = min_samples_leaf, leaf_scale, sparse
        self.class_weight = class_weight
        self.categorical_features, self.memory_mb = categorical_features, memory_mb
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

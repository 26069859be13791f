"""BART: forests drawn from their posterior by Markov chain Monte Carlo."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hornbeam.checks import is_auto, real_number, whole_number
from hornbeam.errors import InputError, suggest, warn
from hornbeam.forest.estimators.classifier import ForestClassifier, candidate_families
from hornbeam.forest.estimators.regressor import ForestRegressor
from hornbeam.forest.estimators.settings import (
    Run,
    build_model,
    is_wide,
    leaf_table_bytes,
    plan_mean_forest,
    require_normal,
    variance_terms,
)
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.estimators.validation import Choice
from hornbeam.forest.families.base import MEAN, Likelihood, Predictor
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.gibbs.chain import Phase
from hornbeam.forest.gibbs.sampling import Sampled
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.metropolis.sampler import Metropolis, MoveRates

_INITS = ("xbart", "root")
_TRIAL_CHAINS, _TRIAL_SWEEPS, _TRIAL_BURN, _TRIAL_DRAWS, _TRIAL_THIN = 2, 6, 30, 10, 12
_NOISE_SCALE = 0.25  # of the target's standard deviation
_WIDEST_SCALE_RATIO = 1e6
_FULL_LENGTH_ROWS, _MIN_LENGTH = 25_000, 0.2  # Past these rows chains shorten, down to this share.

# Sigma is still falling if, from the first quarter of the draws to the last, it drops by all of these:
_FALL_OF_ITSELF = 0.1
_FALL_IN_DEVIATIONS = 4  # of the last quarter's draws
_FALL_OF_TARGET = 0.02  # of the target's standard deviation. Without noise, sigma never stops falling.
_MIN_PER_QUARTER = 5
_LONG_BURN = 5000  # Chains that have not settled start again with a longer burn-in, until it passes this.


class _Auto(NamedTuple):
    """What "auto" stands for."""

    n_trees: int
    beta: float
    sparse: bool
    moves: MoveRates
    leaf_degrees: float  # of the prior on a leaf's variance; infinite if that is not sampled
    forest_variance: float  # the scale of the prior on a leaf's variance, times the number of trees
    max_forest_variance: float = math.inf
    n_chains: int = 4
    n_sweeps: int = 10
    n_burn: int = 200
    n_draws: int = 100
    thin: int = 5


def _choose(training: Training, may_add_chains: bool) -> _Auto:
    if not training.n_classes:
        auto = _Auto(80, 1.0, True, MoveRates(grow_prune=0.6, change=0.4), 3, 1.0, max_forest_variance=3.0)
    elif training.family.n_outputs == 1:
        # A sharp boundary needs large leaves in a few deep trees, where rules from the prior seldom fit.
        auto = _Auto(25, 0.25, is_wide(training), MoveRates(informed=2), 3, 60.0)
    else:
        auto = _Auto(
            40,
            0.25,
            is_wide(training),
            MoveRates(informed=2),
            math.inf,
            20.0,
            n_draws=25,
            thin=12,
            n_burn=100,
        )
    # Chains shorten as iterations grow dearer: a large table leaves less to average over.
    n_outputs = training.family.n_outputs
    share = min(1.0, max(_MIN_LENGTH, math.sqrt(_FULL_LENGTH_ROWS / (training.n_rows * n_outputs))))
    # A short chain stays near its start, so only more starts give the posterior's spread.
    n_chains = 2 * round(auto.n_chains / math.sqrt(share) / 2) if may_add_chains else auto.n_chains
    return auto._replace(
        n_chains=n_chains,
        n_draws=math.ceil(auto.n_draws * auto.n_chains / n_chains),
        n_sweeps=round(auto.n_sweeps * math.sqrt(share)),
        n_burn=round(auto.n_burn * share),
        thin=round(auto.thin * share),
    )


def _chains(
    options: "BARTRegressor | BARTClassifier",
    training: Training,
    choice: Choice,
    likelihood: Likelihood,
    more_terms: Mapping[str, ForestPrior],
    *,
    is_trial: bool,
) -> Run:
    auto = _choose(training, is_auto(options.n_chains))
    plan = plan_mean_forest(
        options, training.n_columns, n_trees=auto.n_trees, beta=auto.beta, sparse=auto.sparse
    )
    leaf_prior = _leaf_prior(options.leaf_scale, auto, likelihood.predictors[MEAN], plan.n_trees)
    model = build_model(
        options.linear, training, choice, likelihood, ForestPrior(plan, leaf_prior), more_terms
    )
    n_chains = whole_number("n_chains", options.n_chains, least=1, auto=auto.n_chains)
    sweeps, moves = _phases(options, auto)
    if is_trial:
        n_chains = min(n_chains, _TRIAL_CHAINS)
        sweeps = sweeps._replace(n_burn=min(sweeps.n_burn, _TRIAL_SWEEPS))
        n_burn = _TRIAL_BURN + GrowFromRoot.cost * _TRIAL_SWEEPS * (not sweeps.n_burn)
        moves = Phase(moves.sampler, *map(min, moves[1:], (n_burn, _TRIAL_DRAWS, _TRIAL_THIN)))
    return Run(model, [sweeps, moves], n_chains, can_share=True)


def _phases(options: "BARTRegressor | BARTClassifier", auto: _Auto) -> list[Phase]:
    """XBART's sweeps as a warm start, if any, and then Metropolis moves."""
    if not isinstance(options.init, str) or options.init not in _INITS:
        raise InputError(f'init must be "xbart" or "root", not {options.init!r}.')
    n_sweeps, table_bytes = (
        auto.n_sweeps if options.init == "xbart" else 0,
        leaf_table_bytes(options.memory_mb),
    )
    auto_burn = auto.n_burn + GrowFromRoot.cost * (auto.n_sweeps - n_sweeps)
    n_burn = whole_number("n_burn", options.n_burn, least=0, auto=auto_burn)
    # Single leaves say nothing of the columns, and weights drawn from them would lock most out.
    first_sparse = 0 if n_sweeps else max(n_burn // 2, GrowFromRoot.cost)
    moves = auto.moves if is_auto(options.moves) else _read_moves(options.moves)
    return [
        Phase(GrowFromRoot(1, table_bytes), n_sweeps),
        Phase(
            Metropolis(moves, table_bytes, first_sparse),
            n_burn,
            n_draws=whole_number("n_draws", options.n_draws, least=1, auto=auto.n_draws),
            thin=whole_number("thin", options.thin, least=1, auto=auto.thin),
        ),
    ]


def _leaf_prior(leaf_scale: Any, auto: _Auto, predictor: Predictor, n_trees: int) -> VariancePrior:
    if not is_auto(leaf_scale):
        return VariancePrior(math.inf, _standard_variance("leaf_scale", leaf_scale, abs(predictor.scale)))
    unit = predictor.variance / n_trees
    return VariancePrior(auto.leaf_degrees, auto.forest_variance * unit, auto.max_forest_variance * unit)


def _standard_variance(name: str, deviation: Any, scale: float) -> float:
    """A standard deviation in the units of f, as a variance on the sampler's scale."""
    ratio = real_number(name, deviation, low=0, auto=0.0) / (scale or deviation)
    if not 1 / _WIDEST_SCALE_RATIO <= ratio <= _WIDEST_SCALE_RATIO:
        raise InputError(
            f"{name} is {deviation:g}, over a million times more or less than the target's scale, "
            f"{scale:.3g}. Give it in the target's units."
        )
    return ratio**2


def _fall_of_sigma(posterior: Posterior) -> float:
    """As a share, or 0 if it has settled. A high R-hat is normal for BART at any length, but this is not."""
    sigma = posterior.traces_by_chain().get("sigma", np.empty((0, 0)))
    if (quarter := sigma.shape[1] // 4) < _MIN_PER_QUARTER:
        return 0.0
    early, late, scale = sigma[:, :quarter], sigma[:, -quarter:], posterior.forest.scale or 1.0
    limits = (
        _FALL_OF_ITSELF * early.mean(),
        _FALL_IN_DEVIATIONS * (late / scale).std(axis=1).mean() * scale,
        _FALL_OF_TARGET * scale,
    )
    return 1 - late.mean() / early.mean() if early.mean() - late.mean() > max(limits) else 0.0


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


class BARTRegressor(ForestRegressor):
    """Bayesian additive regression trees (Chipman, George and McCulloch 2010), sampled exactly.

    Choose it for credible intervals of the expected outcome.

    Args:
        family: The distribution of the outcome: "normal", "count" or "positive" (zeros allowed). "auto"
            chooses from the data.
        n_trees: Trees of f. "auto" is 80.
        n_chains: Independent chains, which can run side by side. "auto" is 4, or up to 8 on a large table.
        n_draws: Draws kept from each chain. "auto" is 100, or fewer with added chains.
        n_burn: Iterations discarded from the start of each chain. "auto" is 200, and fewer on large tables.
        thin: Iterations for each kept draw. "auto" is 5, and fewer on large tables.
        init: "xbart" starts each chain from XBART's sweeps, and "root" from single leaves.
        moves: The average number of proposals for each tree and iteration, by name: "grow_prune", "change",
            "informed", "regrow_tree" and "regrow_subtree".
        alpha: A node of depth d splits with the prior probability alpha (1 + d)^-beta.
        beta: See `alpha`. A lower one gives deeper trees, and "auto" is 1.
        max_depth: The greatest depth of a tree, up to 255.
        min_samples_leaf: The fewest rows in a leaf, whatever their weights. "auto" is 3, or 1 with counts.
        leaf_scale: The prior standard deviation of a leaf, in the units of f. "auto" samples it.
        noise_scale: The scale of the prior on the noise's standard deviation. "auto" is a quarter of the
            target's.
        noise_degrees: That prior's degrees of freedom.
        sparse: Learn which columns matter, with a Dirichlet prior. "auto" does.
        n_variance_trees: Trees of a second forest, for the variance of normal noise. "auto" is none.
        calibrate: Validate on held-out rows, to choose what is "auto", to calibrate the distribution of
            outcomes, and to give `held_out_`.
        log_target: Model the logarithm of a positive target. Predictions stay on its own scale.
        drop_outliers: Leave out, with a warning, the few targets that lie alone far beyond all others.
        linear: Add to the trees a slope for each number and an effect for each level, shrunk where useless.
            "auto" does, except on a table of very many columns where validation finds that few matter.
        monotone: By column, 1 if the prediction must never fall as the column rises, or -1 if it must never
            rise. It holds in every draw.
        weights: What `sample_weight` holds: "relative" weights, whose scale changes nothing, or "counts" of
            copies.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        memory_mb: MiB for remembering each row's leaves. Less is slower, and gives the same result.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        n_trees_: The number of trees of f.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.
        outliers_: The positions of the rows that were left out.
        acceptance_: The share of each move's proposals that were accepted after burn-in.

    Example:
        >>> import hornbeam as hb
        >>> area = list(range(30, 130))
        >>> model = hb.BARTRegressor(random_state=0).fit({"area": area}, [3 * each for each in area])
        >>> model.predict({"area": [100]}).round(-2)
        array([300.])
        >>> model.predict_interval({"area": [50, 100, 120]}, level=0.9, of="mean").shape
        (3, 2)
    """

    def __init__(
        self,
        *,
        family: str = "auto",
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
        calibrate: bool = True,
        log_target: bool = False,
        drop_outliers: bool = True,
        linear: bool | str = "auto",
        monotone: Any = None,
        weights: str = "relative",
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
        self.noise_scale, self.noise_degrees, self.calibrate = noise_scale, noise_degrees, calibrate
        self.family, self.n_variance_trees, self.log_target = family, n_variance_trees, log_target
        self.categorical_features, self.memory_mb = categorical_features, memory_mb
        self.linear, self.weights, self.drop_outliers = linear, weights, drop_outliers
        self.monotone = monotone
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _needs_normal(self) -> bool:
        n_variance_trees = whole_number("n_variance_trees", self.n_variance_trees, least=0, auto=0)
        return n_variance_trees > 0 or not (is_auto(self.noise_scale) and is_auto(self.leaf_scale))

    def _run(self, training: Training, choice: Choice, n_threads: int, *, is_trial: bool) -> Run:
        family, degrees = training.family, real_number("noise_degrees", self.noise_degrees, low=0)
        n_variance_trees = whole_number("n_variance_trees", self.n_variance_trees, least=0, auto=0)
        variance = variance_terms(n_variance_trees, training)
        if not is_auto(self.noise_scale):
            require_normal(training, "noise_scale")
        if not isinstance(family, Normal):
            return _chains(self, training, choice, family.likelihood(training.target), {}, is_trial=is_trial)
        likelihood = family.likelihood(training.target, noise_varies=bool(variance))
        noise = (
            _NOISE_SCALE**2
            if is_auto(self.noise_scale)
            else _standard_variance("noise_scale", self.noise_scale, likelihood.scale)
        )
        likelihood.noise_prior = VariancePrior(degrees, noise)
        return _chains(self, training, choice, likelihood, variance, is_trial=is_trial)

    def _sample(self, run: Run, training: Training, rng: np.random.Generator) -> Sampled:
        sampled = super()._sample(run, training, rng)
        (sweeps, moves), fall = run.phases, _fall_of_sigma(sampled.posterior)
        if fall and is_auto(self.n_burn) and moves.n_burn < _LONG_BURN:
            longer = moves._replace(n_burn=2 * (moves.n_burn + moves.n_draws * moves.thin))
            return self._sample(run._replace(phases=[sweeps, longer]), training, rng)
        if fall:
            warn(
                f"The chains had not settled: sigma fell by {fall:.0%} during the kept draws. "
                f"Raise n_burn, which is {moves.n_burn}."
            )
        return sampled

    def _note(self, run: Run, sampled: Sampled) -> None:
        self.acceptance_ = sampled.acceptance


class BARTClassifier(ForestClassifier):
    """BART for two classes or many. Choose it for credible intervals of the probabilities.

    Args:
        n_trees: Trees of f. "auto" is 25 for two classes, and 40 for more.
        n_chains: Independent chains, which can run side by side. "auto" is 4, or up to 8 on a large table.
        n_draws: Draws kept from each chain. "auto" is 100, or 25 past two classes; fewer with added chains.
        n_burn: Iterations discarded from the start of each chain. "auto" is 200 for two classes and 100 for
            more, and fewer on large tables.
        thin: Iterations for each kept draw. "auto" is 5 for two classes and 12 for more, and fewer on large
            tables.
        init: "xbart" starts each chain from XBART's sweeps, and "root" from single leaves.
        moves: The average number of proposals for each tree and iteration, by name: "grow_prune", "change",
            "informed", "regrow_tree" and "regrow_subtree".
        alpha: A node of depth d splits with the prior probability alpha (1 + d)^-beta.
        beta: See `alpha`. A lower one gives deeper trees, and "auto" is 0.25.
        max_depth: The greatest depth of a tree, up to 255.
        min_samples_leaf: The fewest rows in a leaf, whatever their weights. "auto" is 3, or 1 with counts.
        leaf_scale: The prior standard deviation of a leaf, in log odds. For two classes "auto" samples it.
        sparse: Learn which columns matter, with a Dirichlet prior. "auto" does on tables with many columns.
        ordered: Whether the classes have an order, or a list of them from the lowest. "auto" takes that of an
            ordered categorical or an Enum.
        class_weight: "balanced", or a dict by class. It multiplies the classes' odds.
        calibrate: Validate on held-out rows, to calibrate the probabilities and to give `held_out_`.
        linear: Add to the trees a slope for each number and an effect for each level, shrunk where useless.
            "auto" does, except on a table of very many columns where validation finds that few matter.
        monotone: By column, 1 if the prediction must never fall as the column rises, or -1 if it must never
            rise. It holds in every draw.
        weights: What `sample_weight` holds: "relative" weights, whose scale changes nothing, or "counts" of
            copies.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        memory_mb: MiB for remembering each row's leaves. Less is slower, and gives the same result.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        classes_: The labels: sorted, or in their own order.
        n_trees_: The number of trees of f.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.
        acceptance_: The share of each move's proposals that were accepted after burn-in.

    Example:
        >>> import hornbeam as hb
        >>> area = list(range(30, 130))
        >>> size = ["large" if each > 80 else "small" for each in area]
        >>> model = hb.BARTClassifier(random_state=0).fit({"area": area}, size)
        >>> model.predict({"area": [50, 120]}).tolist()
        ['small', 'large']
        >>> model.predict_proba({"area": [50, 100, 120]}).shape
        (3, 2)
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
        sparse: bool | str = "auto",
        ordered: Any = "auto",
        class_weight: Any = None,
        calibrate: bool = True,
        linear: bool | str = "auto",
        monotone: Any = None,
        weights: str = "relative",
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
        self.ordered, self.class_weight = ordered, class_weight
        self.categorical_features, self.memory_mb = categorical_features, memory_mb
        self.linear, self.weights, self.calibrate = linear, weights, calibrate
        self.monotone = monotone
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _choices(self, training: Training) -> tuple[Choice, list[dict[str, Any]]]:
        choice, changes = super()._choices(training)
        return choice, changes + [{"family": family} for family in candidate_families(training)[1:]]

    def _run(self, training: Training, choice: Choice, n_threads: int, *, is_trial: bool) -> Run:
        return _chains(
            self, training, choice, training.family.likelihood(training.target), {}, is_trial=is_trial
        )

    def _note(self, run: Run, sampled: Sampled) -> None:
        self.acceptance_ = sampled.acceptance

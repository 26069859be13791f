"""XBART: forests whose trees are regrown from the root in every sweep."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import joblib
import numpy as np

from hornbeam.checks import is_auto, real_number, switch, whole_number
from hornbeam.forest.estimators.calibration import calibrate, plan_folds
from hornbeam.forest.estimators.classifier import ForestClassifier
from hornbeam.forest.estimators.regressor import ForestRegressor
from hornbeam.forest.estimators.settings import is_wide, leaf_table_bytes, plan_mean_forest, variance_terms
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.families.base import MEAN, Likelihood
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.sampling import chain_work, sample_posterior
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.parallel.cancellation import Advance
from hornbeam.parallel.tasks import worker_count
from hornbeam.progress import progress

_FOLD_BURN, _FOLD_DRAWS = 10, 20
# At a power of 1 the mean forest neglects noisy regions, which costs accuracy and gains little.
_VARIANCE_POWER = 0.5
_MILD_SPARSITY = 0.5  # Full Dirichlet weights starve the weak columns of a table where most matter.
_MAX_POWER_OF_TWO, _MAX_POWER_OF_MANY = 4.0, 10.0


class _Auto(NamedTuple):
    """What "auto" stands for."""

    n_trees: int
    beta: float
    n_burn: int
    n_draws: int
    n_columns_tried: int
    sparse: bool


def _choose(training: Training) -> _Auto:
    """These rules were chosen on the tables of `benchmarks.real_tables`; docs/forests.md states them."""
    n_rows, n_columns = training.n_rows, training.n_columns
    # Draws of a large table differ little, so fewer of them are needed just where they cost most.
    n_draws = round(np.interp(math.log10(n_rows), [4.5, 6], [60, 20]))
    n_tried = max(32, round(4 * math.sqrt(n_columns)))
    n_trees, beta = (100, 0.25) if not training.n_classes else (50, 0.5)
    if training.n_classes > 2:
        n_tried = min(n_tried, max(4, math.ceil(n_columns / 2)))
    return _Auto(
        n_trees=n_trees if n_rows <= 200_000 else 50,
        beta=beta,
        n_burn=max(10, n_draws // 3),
        n_draws=n_draws,
        n_columns_tried=n_tried,
        sparse=is_wide(training),
    )


def _plan(options: "XBARTRegressor | XBARTClassifier", training: Training) -> tuple[ForestPlan, Phase]:
    auto, n_columns = _choose(training), training.n_columns
    plan = plan_mean_forest(
        options, n_columns, n_trees=auto.n_trees, beta=auto.beta, min_leaf=2, sparse=auto.sparse
    )
    share = real_number("max_features", options.max_features, low=0, high=1, closed="high", auto=1.0)
    n_tried = auto.n_columns_tried if is_auto(options.max_features) else max(1, round(share * n_columns))
    if not training.n_classes and is_auto(options.sparse) and not plan.is_sparse and n_tried >= n_columns:
        plan = replace(plan, is_sparse=True, sparse_power=_MILD_SPARSITY)
    # These threads spin while they wait, so more of them than cores would only get in the way.
    n_threads = min(worker_count(options.n_jobs), joblib.cpu_count())
    return replace(plan, n_columns_tried=n_tried), Phase(
        GrowFromRoot(n_threads, leaf_table_bytes(options.memory_mb)),
        n_burn=whole_number("n_burn", options.n_burn, least=0, auto=auto.n_burn),
        n_draws=whole_number("n_draws", options.n_draws, least=1, auto=auto.n_draws),
    )


def _sweep(
    training: Training, model: Model, phase: Phase, rng: np.random.Generator, advance: Advance
) -> Posterior:
    return sample_posterior(
        training.binner, training.family, model, [phase], [rng], advance=advance
    ).posterior


def _regression_model(training: Training, plan: ForestPlan, n_variance_trees: int, power: float) -> Model:
    family, variance = training.family, variance_terms(n_variance_trees, training)
    likelihood: Likelihood = (
        family.likelihood(training.target, variance_power=power)
        if variance and isinstance(family, Normal)
        else family.likelihood(training.target)
    )
    most = likelihood.predictors[MEAN].variance / plan.n_trees
    mean = ForestPrior(plan, VariancePrior(degrees=3, scale=most / 3, most=most))
    return Model(training.features, likelihood, {MEAN: mean, **variance})


def _for_folds(phase: Phase, n_folds: int) -> Phase:
    """A shorter run. Several folds take a thread each."""
    assert isinstance(phase.sampler, GrowFromRoot)
    return Phase(
        replace(phase.sampler, n_threads=1) if n_folds > 1 else phase.sampler,
        n_burn=min(phase.n_burn, _FOLD_BURN, math.ceil((phase.n_burn + phase.n_draws) / 5)),
        n_draws=min(math.ceil(phase.n_draws / 3), _FOLD_DRAWS),
    )


class XBARTRegressor(ForestRegressor):
    """Accelerated Bayesian additive regression trees (He, Yalov and Hahn 2019), with outcome intervals.

    Choose it for accurate predictions, and for intervals that cover new outcomes.

    Args:
        family: The distribution of the outcome: "normal" or "count". "auto" is "count" with an exposure, and
            else "normal".
        n_trees: Trees of f. "auto" is 100, or 50 past 200,000 rows.
        n_draws: Sweeps kept. "auto" is 60, and fewer on large tables.
        n_burn: Sweeps discarded first. "auto" is 20, and fewer on large tables.
        alpha: A node of depth d splits with the prior probability alpha (1 + d)^-beta.
        beta: See `alpha`. A lower one gives deeper trees, and "auto" is 0.25.
        max_depth: The greatest depth of a tree, up to 255.
        min_samples_leaf: The fewest rows in a leaf, whatever their weights. "auto" is 2.
        max_features: The share of the columns that each tree may use. "auto" is all of up to 32 columns.
        sparse: Learn which columns matter, with a Dirichlet prior. "auto" does on tables with many columns.
        n_variance_trees: Trees of a second forest, for the variance of normal noise. "auto" keeps 10 if they
            improve held-out intervals.
        calibrate: Stretch the outcome intervals of the normal family until they cover held-out rows.
        log_target: Model the logarithm of a positive target. Predictions stay on its own scale.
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
        n_variance_trees_: The number of trees of the noise's variance.

    Example:
        >>> import hornbeam as hb
        >>> area = list(range(30, 130))
        >>> model = hb.XBARTRegressor(random_state=0).fit({"area": area}, [3 * each for each in area])
        >>> model.predict({"area": [100]}).round(-2)
        array([300.])
        >>> model.predict_interval({"area": [50, 100, 120]}, level=0.9).shape
        (3, 2)
    """

    def __init__(
        self,
        *,
        family: str = "auto",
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
        memory_mb: float = 256,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_draws, self.n_burn = n_trees, n_draws, n_burn
        self.alpha, self.beta, self.max_depth = alpha, beta, max_depth
        self.min_samples_leaf, self.max_features, self.sparse = min_samples_leaf, max_features, sparse
        self.categorical_features, self.memory_mb = categorical_features, memory_mb
        self.family = family
        self.n_variance_trees, self.calibrate, self.log_target = n_variance_trees, calibrate, log_target
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _sample(self, training: Training, rng: np.random.Generator) -> Posterior:
        (plan, phase), family, (fold_rng,) = _plan(self, training), training.family, rng.spawn(1)
        is_normal = isinstance(family, Normal)
        auto_trees = 10 if is_normal and training.n_rows >= 200 else 0
        n_variance_trees = whole_number("n_variance_trees", self.n_variance_trees, least=0, auto=auto_trees)
        folds = plan_folds(training, fold_rng) if switch("calibrate", self.calibrate) and is_normal else []
        short = _for_folds(phase, len(folds))
        work = chain_work(training.n_rows, [phase]) + chain_work(sum(len(rows) for rows, _ in folds), [short])
        with progress("Fitting", work) as advance:

            def fit_fold(fold: Training, stream: np.random.Generator) -> Posterior:
                # Unweighted rows in the mean forest halve the cost of a sweep.
                return _sweep(
                    fold, _regression_model(fold, plan, n_variance_trees, 0.0), short, stream, advance
                )

            found = calibrate(training, folds, fit_fold, fold_rng, worker_count(self.n_jobs))
            stretch = found.stretch
            if is_auto(self.n_variance_trees) and not found.noise_varies:
                n_variance_trees, stretch = 0, found.constant_stretch
            model = _regression_model(training, plan, n_variance_trees, _VARIANCE_POWER)
            posterior = _sweep(training, model, phase, rng, advance)
        self.n_trees_, self.n_variance_trees_ = plan.n_trees, n_variance_trees
        return (
            replace(posterior, family=replace(family, stretch=stretch))
            if isinstance(family, Normal)
            else posterior
        )


class XBARTClassifier(ForestClassifier):
    """XBART for two classes or many. Choose it for accurate probabilities.

    Args:
        n_trees: Trees of f. "auto" is 50.
        n_draws: Sweeps kept. "auto" is 60, and fewer on large tables.
        n_burn: Sweeps discarded first. "auto" is 20, and fewer on large tables.
        alpha: A node of depth d splits with the prior probability alpha (1 + d)^-beta.
        beta: See `alpha`. A lower one gives deeper trees, and "auto" is 0.5.
        max_depth: The greatest depth of a tree, up to 255.
        min_samples_leaf: The fewest rows in a leaf, whatever their weights. "auto" is 2.
        max_features: The share of the columns that each tree may use. "auto" is all of up to 32 columns, or
            half with more than two classes.
        sparse: Learn which columns matter, with a Dirichlet prior. "auto" does on tables with many columns.
        sharpen: Temper the likelihood, so that probabilities can come near 0 and 1 where classes are clear.
        class_weight: "balanced", or a dict by class. It multiplies `sample_weight`.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        memory_mb: MiB for remembering each row's leaves. Less is slower, and gives the same result.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        classes_: The sorted labels.
        n_trees_: The number of trees of f.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.

    Example:
        >>> import hornbeam as hb
        >>> area = list(range(30, 130))
        >>> size = ["large" if each > 80 else "small" for each in area]
        >>> model = hb.XBARTClassifier(random_state=0).fit({"area": area}, size)
        >>> model.predict({"area": [50, 120]}).tolist()
        ['small', 'large']
        >>> model.predict_proba({"area": [50, 100, 120]}).shape
        (3, 2)
    """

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
        sharpen: bool = True,
        class_weight: Any = None,
        categorical_features: Any = None,
        memory_mb: float = 256,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_draws, self.n_burn = n_trees, n_draws, n_burn
        self.alpha, self.beta, self.max_depth = alpha, beta, max_depth
        self.min_samples_leaf, self.max_features, self.sparse = min_samples_leaf, max_features, sparse
        self.categorical_features, self.memory_mb = categorical_features, memory_mb
        self.sharpen, self.class_weight = sharpen, class_weight
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _sample(self, training: Training, rng: np.random.Generator) -> Posterior:
        (plan, phase), family = _plan(self, training), training.family
        assert isinstance(family, ClassFamily)
        if isinstance(family, Categorical):
            # This prior is not sampled, and more rows can support larger log odds.
            variance = float(np.clip(math.sqrt(training.n_rows) / 9, 4, 16))
            leaf_prior, max_power = VariancePrior(math.inf, variance / plan.n_trees), _MAX_POWER_OF_MANY
            training = replace(
                training, family=replace(family, averages_link=switch("sharpen", self.sharpen))
            )
        else:
            leaf_prior, max_power = VariancePrior(degrees=3, scale=10 / plan.n_trees), _MAX_POWER_OF_TWO
        max_power = max_power if switch("sharpen", self.sharpen) else 1.0
        likelihood = family.likelihood(training.target, max_power=max_power)
        model = Model(training.features, likelihood, {MEAN: ForestPrior(plan, leaf_prior)})
        self.n_trees_ = plan.n_trees
        with progress("Fitting", chain_work(training.n_rows, [phase])) as advance:
            return _sweep(training, model, phase, rng, advance)

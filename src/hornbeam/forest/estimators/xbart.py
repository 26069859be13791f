"""XBART: forests whose trees are regrown from the root in every sweep."""

import math
from dataclasses import replace
from typing import Any

import joblib
import numpy as np

from hornbeam.checks import is_auto, real_number, switch, whole_number
from hornbeam.forest.estimators.classifier import ForestClassifier, candidate_families
from hornbeam.forest.estimators.regressor import ForestRegressor
from hornbeam.forest.estimators.settings import (
    MILD_SPARSITY,
    Run,
    build_model,
    leaf_table_bytes,
    noise_moves_mean,
    plan_mean_forest,
    variance_terms,
)
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.estimators.validation import Choice
from hornbeam.forest.families.base import MEAN, Family, Likelihood
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.normal import VARIANCE, Normal
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.gibbs.chain import Phase
from hornbeam.forest.gibbs.sampling import Sampled
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot

# By the table's size. A larger one supports more trees, which take longer to settle.
_TREES, _DEEP_TREES = {1000: 30, 5000: 50}, {1000: 25, 5000: 35}
_TRIAL_BURN, _TRIAL_DRAWS, _LEAST_TRIAL_DRAWS = {700: 4, 2000: 8}, {2000: 8, 8000: 16}, 8
_DRAWS = {3000: 100, 30_000: 60, 1_000_000: 20}  # Those of a large table differ little.
_LEAST_DRAWS = 30
_SHALLOW, _DEEP, _FOR_CLASSES = 1.0, 0.1, 0.5  # beta
_POWERS_OF_TWO, _POWERS_OF_MANY = (2.0,), (7.0, 20.0)  # of a sharpened likelihood
_VARIANCE_TREES, _ROWS_FOR_VARIANCE = 10, 200


def _by_size(training: Training, values: dict[int, int]) -> int:
    size = training.n_rows * max(1, training.family.n_outputs / 3)
    return round(np.interp(math.log(size), np.log(list(values)), list(values.values())))


def _plan(options: "XBARTRegressor | XBARTClassifier", training: Training, choice: Choice) -> ForestPlan:
    """These rules were chosen on the benchmarks' tuning tables; docs/guides/forests.md states them."""
    n_columns = training.n_columns
    beta = _FOR_CLASSES if training.n_classes else _DEEP if choice.is_deep else _SHALLOW
    n_trees = _by_size(training, _DEEP_TREES if choice.is_deep else _TREES)
    plan = plan_mean_forest(options, n_columns, n_trees=n_trees, beta=beta, sparse=True)
    n_tried = max(32, round(4 * math.sqrt(n_columns)))
    if training.family.n_outputs > 1:
        n_tried = min(n_tried, max(8, math.ceil(n_columns / 2)))
    share = real_number("max_features", options.max_features, low=0, high=1, closed="high", auto=1.0)
    return replace(
        plan,
        n_columns_tried=n_tried if is_auto(options.max_features) else max(1, round(share * n_columns)),
        sparse_power=MILD_SPARSITY if is_auto(options.sparse) and not choice.is_sparse else 1.0,
    )


def _phases(
    options: "XBARTRegressor | XBARTClassifier",
    training: Training,
    choice: Choice,
    n_threads: int,
    *,
    is_trial: bool,
) -> list[Phase]:
    usual = _by_size(training, _DRAWS)
    auto_draws = max(round(choice.draw_share * usual), min(usual, _LEAST_DRAWS))
    n_burn = whole_number("n_burn", options.n_burn, least=0, auto=min(15, max(10, auto_draws // 4)))
    n_draws = whole_number("n_draws", options.n_draws, least=1, auto=auto_draws)
    if is_trial:
        # Who asks for a short fit gets few draws in trials, but they must still settle.
        most = max(_LEAST_TRIAL_DRAWS, round(_by_size(training, _TRIAL_DRAWS) * min(1, n_draws / auto_draws)))
        n_burn, n_draws = min(n_burn, _by_size(training, _TRIAL_BURN)), min(n_draws, most)
    # These threads spin while they wait, so more of them than cores would only get in the way.
    sampler = GrowFromRoot(min(n_threads, joblib.cpu_count()), leaf_table_bytes(options.memory_mb))
    return [Phase(sampler, n_burn, n_draws)]


class XBARTRegressor(ForestRegressor):
    """Accelerated Bayesian additive regression trees (He, Yalov and Hahn 2019), with outcome intervals.

    Choose it for accurate predictions, and for intervals that cover new outcomes.

    Args:
        family: The distribution of the outcome: "normal", "count" or "positive" (zeros allowed). "auto"
            chooses from the data.
        n_trees: Trees of f. "auto" is 30 to 50, rising with the rows, or 25 to 35 deep ones.
        n_draws: Sweeps kept. "auto" is 100, and fewer on large or very noisy tables.
        n_burn: Sweeps discarded first. "auto" is 15, and fewer on large tables.
        alpha: A node of depth d splits with the prior probability alpha (1 + d)^-beta.
        beta: See `alpha`. A lower one gives deeper trees, and "auto" is 1 or, if validation prefers it, 0.1.
        max_depth: The greatest depth of a tree, up to 255.
        min_samples_leaf: The fewest rows in a leaf, whatever their weights. "auto" is 3, or 1 with counts.
        max_features: The share of the columns that each tree may use. "auto" is all of up to 32 columns.
        sparse: Learn which columns matter, with a Dirichlet prior. "auto" does so mildly.
        n_variance_trees: Trees of a second forest, for the variance of normal noise. "auto" keeps 10 if they
            improve held-out intervals.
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
        self.n_trees, self.n_draws, self.n_burn = n_trees, n_draws, n_burn
        self.alpha, self.beta, self.max_depth = alpha, beta, max_depth
        self.min_samples_leaf, self.max_features, self.sparse = min_samples_leaf, max_features, sparse
        self.categorical_features, self.memory_mb = categorical_features, memory_mb
        self.family = family
        self.n_variance_trees, self.calibrate, self.log_target = n_variance_trees, calibrate, log_target
        self.linear, self.weights, self.drop_outliers = linear, weights, drop_outliers
        self.monotone = monotone
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _needs_normal(self) -> bool:
        return whole_number("n_variance_trees", self.n_variance_trees, least=0, auto=0) > 0

    def _choices(self, training: Training) -> tuple[Choice, list[dict[str, Any]]]:
        choice, changes = super()._choices(training)
        tries_variance = is_auto(self.n_variance_trees) and training.n_rows >= _ROWS_FOR_VARIANCE
        tries_variance &= not noise_moves_mean(training)
        changes += [{"is_deep": True}] * is_auto(self.beta)
        return replace(choice, tries_variance_forest=tries_variance), changes

    def _run(self, training: Training, choice: Choice, n_threads: int, *, is_trial: bool) -> Run:
        family, plan = training.family, _plan(self, training, choice)
        auto = _VARIANCE_TREES * (choice.tries_variance_forest and isinstance(family, Normal))
        variance = variance_terms(
            whole_number("n_variance_trees", self.n_variance_trees, least=0, auto=auto), training
        )
        likelihood: Likelihood = (
            family.likelihood(training.target, noise_varies=True, weights_mean=choice.weights_by_precision)
            if variance and isinstance(family, Normal)
            else family.likelihood(training.target)
        )
        unit = likelihood.predictors[MEAN].variance / plan.n_trees
        mean = ForestPrior(plan, VariancePrior(degrees=3, scale=unit / 3, most=unit))
        model = build_model(self.linear, training, choice, likelihood, mean, variance)
        return Run(model, _phases(self, training, choice, n_threads, is_trial=is_trial))

    def _note(self, run: Run, sampled: Sampled) -> None:
        variance = run.model.terms.get(VARIANCE)
        self.n_variance_trees_ = variance.plan.n_trees if isinstance(variance, ForestPrior) else 0


class XBARTClassifier(ForestClassifier):
    """XBART for two classes or many. Choose it for accurate probabilities.

    Args:
        n_trees: Trees of f. "auto" is 30 to 50, rising with the rows.
        n_draws: Sweeps kept. "auto" is 100, and fewer on large or very noisy tables.
        n_burn: Sweeps discarded first. "auto" is 15, and fewer on large tables.
        alpha: A node of depth d splits with the prior probability alpha (1 + d)^-beta.
        beta: See `alpha`. A lower one gives deeper trees, and "auto" is 0.5.
        max_depth: The greatest depth of a tree, up to 255.
        min_samples_leaf: The fewest rows in a leaf, whatever their weights. "auto" is 3, or 1 with counts.
        max_features: The share of the columns that each tree may use. "auto" is all of up to 32 columns, or
            half with more than two classes.
        sparse: Learn which columns matter, with a Dirichlet prior. "auto" does so mildly.
        sharpen: Raise the likelihood to a power where that lowers the held-out loss.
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
        self.n_trees, self.n_draws, self.n_burn = n_trees, n_draws, n_burn
        self.alpha, self.beta, self.max_depth = alpha, beta, max_depth
        self.min_samples_leaf, self.max_features, self.sparse = min_samples_leaf, max_features, sparse
        self.categorical_features, self.memory_mb = categorical_features, memory_mb
        self.sharpen, self.ordered, self.class_weight = sharpen, ordered, class_weight
        self.linear, self.weights, self.calibrate = linear, weights, calibrate
        self.monotone = monotone
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _choices(self, training: Training) -> tuple[Choice, list[dict[str, Any]]]:
        may_sharpen = switch("sharpen", self.sharpen)

        def variants(family: Family) -> list[dict[str, Any]]:
            is_softmax = isinstance(family, Categorical)
            family = replace(family, averages_link=may_sharpen) if isinstance(family, Categorical) else family
            powers = (_POWERS_OF_MANY if is_softmax else _POWERS_OF_TWO) * may_sharpen
            return [{"family": family, "power": power} for power in (1.0, *powers)]

        first, *others = (each for family in candidate_families(training) for each in variants(family))
        choice, changes = super()._choices(replace(training, family=first["family"]))
        return choice, changes + others

    def _run(self, training: Training, choice: Choice, n_threads: int, *, is_trial: bool) -> Run:
        plan, target = _plan(self, training, choice), training.target
        if training.family.n_outputs > 1:
            # This prior is not sampled, and more rows can support larger log odds.
            variance = float(np.clip(math.sqrt(training.n_rows) / 20, 1, 8))
            leaf_prior = VariancePrior(math.inf, variance / plan.n_trees)
        else:
            leaf_prior = VariancePrior(degrees=3, scale=3 / plan.n_trees)
        target = target._replace(weight=choice.power * target.weights) if choice.power > 1 else target
        model = build_model(
            self.linear,
            training,
            choice,
            training.family.likelihood(target),
            ForestPrior(plan, leaf_prior),
            {},
        )
        return Run(model, _phases(self, training, choice, n_threads, is_trial=is_trial))

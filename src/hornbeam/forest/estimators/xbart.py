"""XBART: forests whose trees are regrown from the root in every sweep."""

import contextlib
import copy
import functools
import math
import operator
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import joblib
import numpy as np

from hornbeam.checks import is_auto, real_number, switch, whole_number
from hornbeam.forest.estimators.calibration import Findings, plan_trials, run_trials
from hornbeam.forest.estimators.settings import (
    is_wide,
    leaf_table_bytes,
    plan_mean_forest,
    plan_variance_forest,
)
from hornbeam.forest.estimators.training import ForestClassifier, ForestRegressor, Training
from hornbeam.forest.gibbs.responses import (
    Classes,
    ConstantNoise,
    ManyClasses,
    Response,
    TwoClasses,
    VariancePrior,
    VaryingNoise,
)
from hornbeam.forest.gibbs.trace import Trace, assemble_posterior
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.samplers.grow_from_root.sampler import ForestPlan, Sweeper
from hornbeam.parallel.tasks import map_on_threads, worker_count
from hornbeam.progress import progress

_NOISE_PRIOR = VariancePrior(degrees=3, scale=0.01)
_TRIAL_BURN, _TRIAL_DRAWS = 10, 20
# At a power of 1 the mean forest neglects noisy regions, which costs accuracy and gains little.
_PRECISION_POWER = 0.5
_LEANING_POWER = 0.5  # Full Dirichlet weights starve the weak columns of a table where most matter.
_SHARPEST_OF_TWO, _SHARPEST_OF_MANY = 4.0, 10.0
_SWEEPS_BEFORE_SHARPENING = 3


class _Auto(NamedTuple):
    """What "auto" stands for."""

    n_trees: int
    beta: float
    n_burn: int
    n_draws: int
    n_columns_tried: int
    sparse: bool
    leans: bool  # Columns in use get mild weights, if neither `sparse` nor `max_features` favours them.
    n_variance_trees: int


def _choose(training: Training) -> _Auto:
    """These rules were chosen on the tables of `benchmarks.real_tables`; docs/forests.md states them."""
    n_rows, n_columns = training.n_rows, training.n_columns
    # Draws of a large table differ little, so fewer of them are needed just where they cost most.
    n_draws = round(np.interp(math.log10(n_rows), [4.5, 6], [60, 20]))
    n_tried = max(32, round(4 * math.sqrt(n_columns)))
    n_trees, beta = (100, 0.25) if training.classes is None else (50, 0.5)
    if training.n_classes > 2:
        n_tried = min(n_tried, max(4, math.ceil(n_columns / 2)))
    return _Auto(
        n_trees=n_trees if n_rows <= 200_000 else 50,
        beta=beta,
        n_burn=max(10, n_draws // 3),
        n_draws=n_draws,
        n_columns_tried=n_tried,
        sparse=is_wide(training),
        leans=training.classes is None,
        n_variance_trees=10 if n_rows >= 200 else 0,
    )


class _Schedule(NamedTuple):
    plans: list[ForestPlan]
    n_burn: int
    n_draws: int
    n_threads: int
    table_bytes: int
    n_variance_trees: int = 0
    precision_power: float = _PRECISION_POWER  # as in `VaryingNoise`
    sharpest: float = 1.0  # the highest power of a classifier's likelihood
    lent: threading.Event | None = None  # set while one of the threads runs a trial

    @property
    def n_sweeps(self) -> int:
        return self.n_burn + self.n_draws

    def for_trials(self) -> "_Schedule":
        """Shorter, and with unweighted rows in the mean forest, which halves the cost of a sweep."""
        return self._replace(
            n_burn=min(self.n_burn, _TRIAL_BURN, math.ceil(self.n_sweeps / 5)),
            n_draws=min(math.ceil(self.n_draws / 3), _TRIAL_DRAWS),
            n_threads=1,
            precision_power=0.0,
        )


def _run(
    training: Training,
    response: Response,
    schedule: _Schedule,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> Posterior:
    sweeper = Sweeper(
        training.features,
        response,
        schedule.plans,
        schedule.n_threads,
        table_bytes=schedule.table_bytes,
        lent=schedule.lent,
    )
    trace = Trace(training.features.n_bins, len(schedule.plans))
    for sweep in range(schedule.n_sweeps):
        if schedule.sharpest > 1 and sweep >= _SWEEPS_BEFORE_SHARPENING and isinstance(response, Classes):
            response.sharpen(schedule.sharpest)
        sweeper.sweep(rng)
        if sweep >= schedule.n_burn:
            trace.add(sweeper.forests, response)
        advance(training.n_rows)
    return assemble_posterior(training, [trace.finish()])


def _regress(
    training: Training, rng: np.random.Generator, schedule: _Schedule, advance: Callable[[float], None]
) -> Posterior:
    n_trees, n_variance_trees = schedule.plans[0].n_trees, schedule.n_variance_trees
    leaf_prior = VariancePrior(degrees=3, scale=1 / (3 * n_trees), most=1 / n_trees)
    given = training.y, training.weight, leaf_prior, _NOISE_PRIOR
    if n_variance_trees == 0:
        return _run(training, ConstantNoise(*given), schedule, rng, advance)
    response = VaryingNoise(*given, log_variance=1 / n_variance_trees, power=schedule.precision_power)
    plans = [*schedule.plans, plan_variance_forest(n_variance_trees, training.n_columns)]
    return _run(training, response, schedule._replace(plans=plans), rng, advance)


def _regress_with_trials(
    training: Training, rng: np.random.Generator, schedule: _Schedule, *, calibrates: bool, may_drop: bool
) -> Posterior:
    """Trials calibrate the fit and, if `may_drop`, decide whether it keeps its variance forest.

    A single trial is too small to share among threads. So it takes one, while the others start on the fit
    without that forest, which is abandoned if the trial decides otherwise.
    """
    (trial_rng,) = rng.spawn(1)  # The trials leave the fit's own stream alone.
    trials, short = plan_trials(training, trial_rng) if calibrates else [], schedule.for_trials()
    work = schedule.n_sweeps * training.n_rows + short.n_sweeps * sum(len(rows) for rows, _ in trials)
    lent = threading.Event()
    lent.set()
    likely = schedule._replace(n_variance_trees=0 if may_drop else schedule.n_variance_trees, lent=lent)
    with progress("Fitting", work) as advance:

        def run_all_trials() -> Findings:
            fit = functools.partial(_regress, schedule=short, advance=advance)
            found = run_trials(training, trials, fit, trial_rng, schedule.n_threads)
            lent.clear()
            return found

        tasks = run_all_trials, functools.partial(_regress, training, copy.deepcopy(rng), likely, advance)
        n_at_once = min(2, schedule.n_threads) if len(trials) == 1 else 1
        with contextlib.closing(map_on_threads(operator.call, tasks, n_jobs=n_at_once)) as results:
            found = next(results)
            if not may_drop:
                return replace(next(results), calibration=found.as_fitted)
            if not found.noise_varies:
                return replace(next(results), calibration=found.with_constant_noise)
        return replace(_regress(training, rng, schedule, advance), calibration=found.as_fitted)


class _XBART:
    """What the regressor and the classifier share."""

    n_trees: int | str
    n_draws: int | str
    n_burn: int | str
    alpha: float
    beta: float | str
    max_depth: int
    min_samples_leaf: int | str
    max_features: float | str
    sparse: bool | str
    memory_mb: float
    n_jobs: int | None

    def _schedule(self, n_columns: int, auto: _Auto) -> _Schedule:
        plan = plan_mean_forest(
            self, n_columns, n_trees=auto.n_trees, beta=auto.beta, min_leaf=2, sparse=auto.sparse
        )
        share = real_number("max_features", self.max_features, low=0, high=1, closed="high", auto=1.0)
        n_tried = auto.n_columns_tried if is_auto(self.max_features) else max(1, round(share * n_columns))
        if auto.leans and is_auto(self.sparse) and not plan.is_sparse and n_tried >= n_columns:
            plan = replace(plan, is_sparse=True, sparse_power=_LEANING_POWER)
        self.n_trees_ = plan.n_trees
        return _Schedule(
            [replace(plan, n_columns_tried=n_tried)],
            n_burn=whole_number("n_burn", self.n_burn, least=0, auto=auto.n_burn),
            n_draws=whole_number("n_draws", self.n_draws, least=1, auto=auto.n_draws),
            # These threads spin while they wait, so more of them than cores would only get in the way.
            n_threads=min(worker_count(self.n_jobs), joblib.cpu_count()),
            table_bytes=leaf_table_bytes(self.memory_mb),
        )


class XBARTRegressor(_XBART, ForestRegressor):
    """Accelerated Bayesian additive regression trees (He, Yalov and Hahn 2019), with outcome intervals.

    The options are described in docs/forests.md.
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
        self.n_variance_trees, self.calibrate, self.log_target = n_variance_trees, calibrate, log_target
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def _sample(self, training: Training, rng: np.random.Generator) -> Posterior:
        auto = _choose(training)
        n_variance_trees = whole_number(
            "n_variance_trees", self.n_variance_trees, least=0, auto=auto.n_variance_trees
        )
        schedule = self._schedule(training.n_columns, auto)._replace(n_variance_trees=n_variance_trees)
        calibrates, may_drop = switch("calibrate", self.calibrate), is_auto(self.n_variance_trees)
        posterior = _regress_with_trials(training, rng, schedule, calibrates=calibrates, may_drop=may_drop)
        self.n_variance_trees_ = 0 if posterior.variance is None else n_variance_trees
        return posterior


class XBARTClassifier(_XBART, ForestClassifier):
    """XBART for two classes or many. The options are described in docs/forests.md."""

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
        schedule = self._schedule(training.n_columns, _choose(training))
        if switch("sharpen", self.sharpen):
            schedule = schedule._replace(
                sharpest=_SHARPEST_OF_TWO if training.n_classes == 2 else _SHARPEST_OF_MANY
            )
        n_trees, given = schedule.plans[0].n_trees, (training.y, training.weight)
        response: Response
        if training.n_classes == 2:
            response = TwoClasses(*given, VariancePrior(degrees=3, scale=10 / n_trees))
        else:
            # This prior is not sampled, and more rows can support larger log odds.
            variance = float(np.clip(math.sqrt(training.n_rows) / 9, 4, 16))
            response = ManyClasses(*given, training.n_classes, log_variance=variance / n_trees)
        with progress("Fitting", schedule.n_sweeps * training.n_rows) as advance:
            posterior = _run(training, response, schedule, rng, advance)
        return replace(posterior, averages_link=schedule.sharpest > 1 and training.n_classes > 2)

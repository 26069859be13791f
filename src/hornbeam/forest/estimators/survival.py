"""`SurvivalForest`."""

from dataclasses import replace
from typing import Any, Self

import joblib
import numpy as np

from hornbeam.checks import whole_number
from hornbeam.errors import InputError
from hornbeam.forest.estimators.base import ForestEstimator
from hornbeam.forest.estimators.row_values import (
    UnmarkedError,
    as_numbers,
    name_of,
    refuse_rows,
    row_durations,
    two_values,
)
from hornbeam.forest.estimators.settings import MILD_SPARSITY, Run, build_model
from hornbeam.forest.estimators.survival_scoring import concordance
from hornbeam.forest.estimators.training import RowOptions, Training, prepare, target_column, training_table
from hornbeam.forest.estimators.validation import Choice
from hornbeam.forest.families.base import Target
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.survival import Survival
from hornbeam.forest.gibbs.chain import Phase
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.posterior.quantiles import interval_ends
from hornbeam.forest.posterior.survival import NO_QUANTILES, median_times, survival_curves, warn_if_late
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.prior import tree_prior

_TREES, _BURN, _DRAWS = 20, 10, 80
_FOREST_VARIANCE = 0.5  # of the log hazard ratio, under the prior
_TRIAL_BURN, _TRIAL_DRAWS = 4, 8


class SurvivalForest(ForestEstimator):
    """A forest for the time until an event, where some rows' events have not happened yet.

    Hazards are proportional: the columns multiply a baseline hazard, whose shape is free.

    Args:
        n_trees: Trees of the log hazard ratio. "auto" is 20.
        n_draws: Sweeps kept. "auto" is 80.
        n_burn: Sweeps discarded first. "auto" is 10.
        calibrate: Validate on held-out rows, to give `held_out_`.
        linear: Add to the trees a slope for each number and an effect for each level, as in Cox's model.
        monotone: By column, 1 if the risk must never fall as the column rises, or -1 if it must never rise.
        weights: What `sample_weight` holds: "relative" weights, whose scale changes nothing, or "counts" of
            copies.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        n_trees_: The number of trees of f.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.

    Example:
        >>> import numpy as np
        >>> import hornbeam as hb
        >>> load = np.tile([1.0, 4.0], 500)
        >>> life = np.random.default_rng(0).exponential(8 / load)
        >>> model = hb.SurvivalForest(random_state=0).fit({"load": load}, life.clip(max=10), event=life < 10)
        >>> model.predict_survival({"load": [1, 4]}, [2]).round(1).tolist()
        [[0.8], [0.4]]
    """

    def __init__(
        self,
        *,
        n_trees: int | str = "auto",
        n_draws: int | str = "auto",
        n_burn: int | str = "auto",
        calibrate: bool = True,
        linear: bool | str = "auto",
        monotone: Any = None,
        weights: str = "relative",
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_draws, self.n_burn = n_trees, n_draws, n_burn
        self.calibrate, self.linear, self.monotone = calibrate, linear, monotone
        self.weights, self.categorical_features = weights, categorical_features
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        event: Any = None,
        groups: Any = None,
        order: Any = None,
    ) -> Self:
        """Fit the model.

        Args:
            X: A pandas or polars frame, a dict of columns, or an array of (rows, columns). It may hold text,
                dates and blanks.
            y: How long each row was observed, as numbers or as durations, which count in days. Or
                scikit-survival's structured array, in place of `event` too.
            sample_weight: How much each row counts: see the option `weights`.
            event: True or 1 where that time ended in the event, and false or 0 where it was censored.
            groups: Each row's centre or other group. Each gets a random intercept, or frailty.
            order: Each row's starting date or number in time. Scores are then for later rows.
        """
        table = training_table(X, self.categorical_features, groups, event)
        y, event = _unpacked(y, event)
        y, name = target_column(y, table)
        rows = RowOptions(sample_weight, self.weights, groups, order)
        training = prepare(table, Survival(), _target(y, event, table.n_rows), rows, self.n_jobs)
        if not training.target.event.any():
            raise InputError("No row had the event, so there is nothing to learn from.")
        if not training.target.y.any():
            raise InputError("Every duration is 0.")
        return self._fit(replace(training, family=Survival().suited_to(training.target), target_name=name))

    def _run(self, training: Training, choice: Choice, n_threads: int, *, is_trial: bool) -> Run:
        n_trees = whole_number("n_trees", self.n_trees, least=1, auto=_TREES)
        n_burn = whole_number("n_burn", self.n_burn, least=0, auto=_BURN)
        n_draws = whole_number("n_draws", self.n_draws, least=1, auto=_DRAWS)
        if is_trial:
            n_burn, n_draws = min(n_burn, _TRIAL_BURN), min(n_draws, _TRIAL_DRAWS)
        prior = tree_prior(training.n_columns, alpha=0.95, beta=1, max_depth=20, min_leaf=5)
        plan = ForestPlan(
            n_trees, prior, is_sparse=True, sparse_power=1.0 if choice.is_sparse else MILD_SPARSITY
        )
        forest = ForestPrior(plan, VariancePrior(3, _FOREST_VARIANCE / n_trees))
        model = build_model(
            self.linear, training, choice, training.family.likelihood(training.target), forest, {}
        )
        return Run(model, [Phase(GrowFromRoot(min(n_threads, joblib.cpu_count())), n_burn, n_draws)])

    @property
    def follow_up_(self) -> float:
        """About the longest time for which rows were observed. Later chances are extrapolated."""
        return self._family.follow_up

    @property
    def _family(self) -> Survival:
        assert isinstance(self._posterior.family, Survival)
        return self._posterior.family

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        target = _target(*_unpacked(y, None), n_rows)
        return np.column_stack([target.y, target.event])

    def predict(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """A risk score, which is the row's hazard over that of a typical training row: (rows,).

        Args:
            X: A frame or an array with the columns of the fit.
            groups: Each row's group, for a model that was fitted with groups. By default all are new.
        """
        return self._predict(Forecast.mean, self._rows(X, groups))

    def predict_survival(self, X: Any, times: Any, *, groups: Any = None) -> np.ndarray:
        """The chance of no event by each time, as (rows, times), or (rows,) for a single time.

        Args:
            X: A frame or an array with the columns of the fit.
            times: One time or a list of them, in the units of the fit.
            groups: As for `predict`.
        """
        return self._curves(X, times, groups, NO_QUANTILES)[..., 0]

    def predict_survival_interval(
        self, X: Any, times: Any, *, level: float = 0.9, groups: Any = None
    ) -> np.ndarray:
        """The low and high ends of central intervals for `predict_survival`, along a last axis.

        Args:
            X: A frame or an array with the columns of the fit.
            times: As for `predict_survival`.
            level: The probability of each interval.
            groups: As for `predict`.
        """
        return self._curves(X, times, groups, interval_ends(level))[..., 1:]

    def predict_median(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """The time by which half of such rows have the event: (rows,). Infinite if past the follow-up.

        Args:
            X: A frame or an array with the columns of the fit.
            groups: As for `predict`.
        """
        return self._predict(median_times, self._rows(X, groups), NO_QUANTILES)[:, 0]

    def predict_median_interval(self, X: Any, *, level: float = 0.9, groups: Any = None) -> np.ndarray:
        """The low and high ends of central intervals for `predict_median`: (rows, 2).

        Args:
            X: A frame or an array with the columns of the fit.
            level: The probability of each interval.
            groups: As for `predict`.
        """
        return self._predict(median_times, self._rows(X, groups), interval_ends(level))[:, 1:]

    def predict_draws(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """Draws of the hazard ratio, of which `predict` is the geometric mean: (rows, draws).

        Args:
            X: A frame or an array with the columns of the fit.
            groups: As for `predict`.
        """
        return self._predict(Forecast.mean_draws, self._rows(X, groups, for_draws=True))

    def score(self, X: Any, y: Any, *, event: Any = None) -> float:
        """Harrell's concordance of the risk scores: 0.5 by chance, and at most 1.

        Args:
            X: A frame or an array with the columns of the fit.
            y: As for `fit`.
            event: As for `fit`.
        """
        risk = self.predict(X)
        return concordance(_target(*_unpacked(y, event), len(risk)), risk, np.zeros(len(risk)))

    def _curves(self, X: Any, times: Any, groups: Any, probabilities: np.ndarray) -> np.ndarray:
        times = as_numbers(times, "times")
        if not np.all((times >= 0) & (times < np.inf)):
            raise InputError("times must be finite and at least 0.")
        warn_if_late(self._family, times)
        found = self._predict(survival_curves, self._rows(X, groups), times.ravel(), probabilities)
        return found if times.ndim else found[:, 0]


def _unpacked(y: Any, event: Any) -> tuple[Any, Any]:
    fields = getattr(getattr(y, "dtype", None), "names", None) or ()
    flags = [name for name in fields if y.dtype[name].kind == "b"]
    if len(fields) == 2 and len(flags) == 1 and event is None:
        return y[fields[1 - fields.index(flags[0])]], y[flags[0]]
    if fields or event is None:
        raise InputError(
            "Give durations as y and which of them ended in the event as `event`, or else only a structured "
            "array of both. If none is censored, pass event=True."
        )
    return y, event


def _target(y: Any, event: Any, n_rows: int) -> Target:
    durations, name = row_durations(y, n_rows), name_of(event) or "event"
    refuse_rows(durations < 0, "The duration is negative", "Drop or correct those rows.")
    try:
        happened, _ = two_values(np.full(n_rows, event) if isinstance(event, bool) else event, name, n_rows)
    except UnmarkedError as error:
        raise InputError(f"{error} Pass true for the rows that had the event.") from None
    return Target(durations, event=happened)

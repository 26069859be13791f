"""`CausalForest`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hornbeam.checks import one_of, random_stream, whole_number
from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.forest.estimators.base import ForestEstimator
from hornbeam.forest.estimators.causal_model import assembled, outcome_run, propensity_run
from hornbeam.forest.estimators.outliers import without_outliers
from hornbeam.forest.estimators.row_values import (
    UnmarkedError,
    as_column,
    finite_numbers,
    name_of,
    named_cells,
    two_values,
)
from hornbeam.forest.estimators.training import RowOptions, Training, prepare, target_column, training_table
from hornbeam.forest.families.base import Target
from hornbeam.forest.families.treatment import MAX_LOGIT, Treatment
from hornbeam.forest.gibbs.sampling import chain_work
from hornbeam.forest.posterior.effects import (
    AverageEffect,
    EffectSums,
    effect_sums,
    no_answer,
    propensities,
    summarised,
)
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.posterior.quantiles import interval_ends
from hornbeam.progress import progress, showing_progress
from hornbeam.table.codes import Binned
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.labels import used_levels
from hornbeam.table.sources import Labels

ARMS = ("all", "treated", "untreated")


class CausalForest(ForestEstimator):
    """The effect of a treatment on an outcome, on average and for each row: a Bayesian causal forest.

    It assumes that the columns hold everything that affected both the treatment and the outcome, and nothing
    that the treatment changed. Importance, partial dependence and SHAP values are those of the effect.

    Args:
        n_trees: Trees of each arm's own part of the outcome. "auto" is 30.
        n_chains: Independent chains, which can run side by side. "auto" is 4.
        n_draws: Draws kept from each chain. "auto" is 100.
        n_burn: Iterations discarded from the start of each chain. "auto" is 100.
        thin: Iterations for each kept draw. "auto" is 3.
        drop_outliers: Leave out, with a warning, the few outcomes that lie alone far beyond all others.
        weights: What `sample_weight` holds: "relative" weights, whose scale changes nothing, or "counts" of
            copies.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        treatment_name_: The name of the Series that was given as `treatment`, or None.
        arms_: Its values: the untreated, and the treated.
        outcome_classes_: An outcome's two values, or None. Effects are on the probability of the second.
        overlap_: For "all", "treated" and "untreated": n_rows, and the share of them that is unsupported,
            having hardly any counterparts in the other arm.
        outliers_: The positions of the rows that were left out.
        n_trees_: The number of trees of the effect: those of both arms.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.

    Example:
        >>> import numpy as np
        >>> import hornbeam as hb
        >>> rng = np.random.default_rng(0)
        >>> age = rng.uniform(20, 80, 500)
        >>> treated = rng.random(500) < age / 100
        >>> pressure = 100 + age / 2 - 8 * treated + rng.normal(size=500)
        >>> model = hb.CausalForest(random_state=0).fit({"age": age}, pressure, treatment=treated)
        >>> round(model.average_effect().mean)
        -8
    """

    _fitted_rows: tuple[Binned, np.ndarray] | None = None  # with their weights; no file holds them

    def __init__(
        self,
        *,
        n_trees: int | str = "auto",
        n_chains: int | str = "auto",
        n_draws: int | str = "auto",
        n_burn: int | str = "auto",
        thin: int | str = "auto",
        drop_outliers: bool = True,
        weights: str = "relative",
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_trees, self.n_chains, self.n_draws, self.n_burn = n_trees, n_chains, n_draws, n_burn
        self.thin, self.drop_outliers = thin, drop_outliers
        self.weights, self.categorical_features = weights, categorical_features
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        treated: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the propensity of treatment, and then the outcome.

        Args:
            X: What was known of each row before the treatment: a frame, a dict of columns, or an array of
                (rows, columns). It may hold text, dates and blanks.
            y: The outcome: a number for each row, or one of two classes.
            sample_weight: How much each row counts: see the option `weights`.
            treatment: One of two values for each row.
            treated: Which of them is the treatment. By default true, the larger number, or a word such as
                "yes" or "treated"; or the one that is not "control" or "placebo".
            groups: Each row's site or other group. Each gets a random intercept, so that whole groups may
                have had one treatment.
        """
        table = training_table(X, self.categorical_features, treatment, groups)
        (y, name), self.treatment_name_ = target_column(y, table), name_of(treatment)
        try:
            is_treated, self.arms_ = two_values(
                treatment, self.treatment_name_ or "treatment", table.n_rows, treated
            )
        except UnmarkedError as error:
            raise UnmarkedError(f"{error} Name the treatment in `treated`.") from None
        values, self.outcome_classes_ = _outcome(y)
        family, rows = (
            Treatment(self.outcome_classes_ is not None),
            RowOptions(sample_weight, self.weights, groups),
        )
        training = prepare(table, family, Target(values, treated=is_treated), rows, self.n_jobs)
        training, self.outliers_ = without_outliers(
            training, False if family.is_binary else self.drop_outliers
        )
        _check_arms(training)
        training = training.take(np.argsort(~training.target.treated, kind="stable"), in_place=True)
        self._sample_both(replace(training, target_name=name))
        self._keep_averages(training)
        self._fitted_rows = None
        if not table.is_stored:  # Only the commands give such a table. They give it again where needed.
            weights = np.bincount(training.positions, training.target.weights, table.n_rows)
            self._fitted_rows = training.binner.transform(table, n_jobs=self.n_jobs), weights
        return self

    def _sample_both(self, training: Training) -> None:
        n_trees = whole_number("n_trees", self.n_trees, least=1, auto=30)
        n_chains = whole_number("n_chains", self.n_chains, least=1, auto=4)
        phase = {
            "n_burn": whole_number("n_burn", self.n_burn, least=0, auto=100),
            "n_draws": whole_number("n_draws", self.n_draws, least=1, auto=100),
            "thin": whole_number("thin", self.thin, least=1, auto=3),
        }
        rng = random_stream(self.random_state)
        with showing_progress(bool(self.verbose)):
            rows, run = propensity_run(training)
            with progress("Fitting the propensity", chain_work(rows.n_rows, run.phases)) as advance:
                propensity = run.sample(rows, rng, advance=advance).posterior
            logits = propensity.predict(Forecast.predictor_mean, training.binned, n_jobs=self.n_jobs)[:, 0]
            assert isinstance(training.family, Treatment)
            family = replace(training.family, propensity_offset=float(propensity.offset[0]))
            training = replace(training, family=family)
            run = outcome_run(training, logits.clip(-MAX_LOGIT, MAX_LOGIT), n_trees, phase, n_chains)
            posterior = self._sample(run, training, rng).posterior
        self._keep(assembled(posterior, propensity), training)

    def _keep_averages(self, training: Training) -> None:
        """As traces, so that a model file has them without its rows."""
        posterior, weights, treated = self._posterior, training.target.weights, training.target.treated
        one, other = (
            effect_sums(posterior, training.binned, weights * arm, self.n_jobs) for arm in (treated, ~treated)
        )
        share = training.target.average(treated)
        both = EffectSums(
            training.n_rows,
            share * one.unsupported + (1 - share) * other.unsupported,
            share * one.draws + (1 - share) * other.draws,
        )
        found = dict(zip(ARMS, (both, one, other), strict=True))
        self._adopt(
            replace(
                posterior, traces={**posterior.traces, **{f"effect_{arm}": found[arm].draws for arm in ARMS}}
            )
        )
        self.overlap_: dict[str, dict[str, Any]] = {
            arm: {"n_rows": found[arm].n_rows, "unsupported": found[arm].unsupported} for arm in ARMS
        }

    def average_effect(self, among: Any = "all", *, X: Any = None, level: float = 0.95) -> AverageEffect:
        """The effect, averaged over some rows in each draw. It warns if those rows cannot support it.

        Args:
            among: "all", "treated" or "untreated", or a mask of the rows.
            X: Other rows to average over than the fitted ones. A loaded model needs them for a mask.
            level: The probability of the interval.
        """
        posterior, name = (
            self._posterior,
            one_of("among", among, ARMS) if isinstance(among, str) else "chosen",
        )
        if X is None and name in ARMS:
            n_rows, unsupported = (self.overlap_[name][key] for key in ("n_rows", "unsupported"))
            sums = EffectSums(n_rows, unsupported, posterior.traces[f"effect_{name}"])
        elif name in ARMS[1:]:
            raise InputError(f"X does not say which of its rows are {name}. Give a mask as `among`.")
        else:
            if X is None and self._fitted_rows is None:
                raise InputError("A model file holds no rows. Give those that the mask is of as X.")
            rows, weights = self._fitted_rows if X is None and self._fitted_rows else (self._bin(X), 1.0)
            weights = weights * (np.ones(rows.n_rows) if name == "all" else _mask(among, rows.n_rows))
            if not weights.any():
                raise InputError("There are no rows to average over.")
            sums = effect_sums(posterior, rows, weights, self.n_jobs)
        effect = summarised(name, sums, level)
        if not effect.answerable:
            warn(no_answer(effect))
        return effect

    def _averager(self, X: Any, level: float) -> Callable[[np.ndarray], AverageEffect]:
        """`average_effect` for one mask of X after another, which bins X once."""
        rows = self._bin(X)
        return lambda mask: summarised(
            "chosen", effect_sums(self._posterior, rows, 1.0 * mask, self.n_jobs), level
        )

    def predict(self, X: Any) -> np.ndarray:
        """Each row's expected effect, in the outcome's units or as a change in its probability: (rows,).

        Args:
            X: A frame or an array with the columns of the fit.
        """
        return self._predict(Forecast.mean, self._rows(X))

    def predict_interval(self, X: Any, *, level: float = 0.9) -> np.ndarray:
        """The low and high ends of central intervals for `predict`: (rows, 2).

        Args:
            X: A frame or an array with the columns of the fit.
            level: The probability of each interval.
        """
        return self._predict(Forecast.quantiles, self._rows(X), interval_ends(level), "mean")

    def predict_draws(self, X: Any) -> np.ndarray:
        """Draws of each row's expected effect, chain after chain: (rows, draws).

        Args:
            X: A frame or an array with the columns of the fit.
        """
        return self._predict(Forecast.mean_draws, self._rows(X))

    def predict_propensity(self, X: Any) -> np.ndarray:
        """The chance that each row would get the treatment: (rows,). Near 0 or 1, its effect is a guess.

        Args:
            X: A frame or an array with the columns of the fit.
        """
        return self._predict(propensities, self._rows(X))

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        raise InputError("A row's effect is never observed, so it has no likelihood. Leave y out.")


def _outcome(y: Any) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """Text and booleans are classes, as are 0 and 1. Any other two numbers keep their units."""
    cells = named_cells(y, "The outcome")
    if isinstance(cells, Labels) and len(used_levels(cells)) <= 2:
        try:
            happened, classes = two_values(y, "The outcome", len(y))
        except UnmarkedError:
            happened, classes = two_values(y, "The outcome", len(y), max(used_levels(cells), key=str))
    else:
        values = finite_numbers(y, "The outcome")
        if values.min() < values.max() and not np.all((values == 0) | (values == 1)):
            return values, None
        happened, classes = two_values(y, "The outcome", len(y))
    if len(classes) < 2:
        raise InputError(f"The outcome is {classes[0]!r} in every row, so nothing can have changed it.")
    return happened.astype(np.int32), classes


def _check_arms(training: Training) -> None:
    target = training.target
    sizes = np.bincount(target.treated, target.weights if training.has_copies else None, 2)
    for size, arm in zip(sizes, ("untreated", "treated"), strict=True):
        if size < MIN_ROWS:
            raise InputError(f"An effect needs at least {MIN_ROWS} {arm} rows, and there are {size:g}.")


def _mask(among: Any, n_rows: int) -> np.ndarray:
    mask = np.asarray(as_column(among, "among"))
    if mask.dtype != np.bool_ or mask.shape != (n_rows,):
        raise InputError(f"among must be true or false for each of the {counted(n_rows, 'row')}.")
    return mask

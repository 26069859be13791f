"""What all the estimators share: scikit-learn's conventions, around a `Posterior`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar, get_args, overload

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from hornbeam.checks import one_of, random_stream, switch, whole_number
from hornbeam.display import html_table
from hornbeam.errors import HornbeamError, InputError
from hornbeam.files import FilePath
from hornbeam.forest.estimators.constraints import constrained
from hornbeam.forest.estimators.privacy import without_labels
from hornbeam.forest.estimators.row_values import group_cells, read_outcomes, row_exposures
from hornbeam.forest.estimators.settings import Run, is_wide
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.estimators.validation import Choice, finished, unvalidated, validate
from hornbeam.forest.families.base import Family
from hornbeam.forest.gibbs.sampling import Sampled, chain_work
from hornbeam.forest.inspection import attribution, dependence
from hornbeam.forest.inspection.arviz_export import to_arviz
from hornbeam.forest.inspection.dependence import Grid
from hornbeam.forest.inspection.importance import SobolIndices
from hornbeam.forest.inspection.results import (
    Importance,
    PairDependence,
    PartialDependence,
    Reasons,
    ShapValues,
)
from hornbeam.forest.posterior import diagnostics
from hornbeam.forest.posterior.blocks import Summary
from hornbeam.forest.posterior.description import describe
from hornbeam.forest.posterior.frame import effects_frame, nodes_frame
from hornbeam.forest.posterior.held_out import HeldOut
from hornbeam.forest.posterior.model_file.contents import ESTIMATORS, SavedModel, write_model
from hornbeam.forest.posterior.posterior import NO_GROUPS, Forecast, Posterior
from hornbeam.forest.posterior.terms import LinearTerm
from hornbeam.parallel.tasks import worker_count
from hornbeam.progress import progress, showing_progress
from hornbeam.table.codes import Binned
from hornbeam.table.columns import MIN_ROWS, Table
from hornbeam.table.frames import Backend
from hornbeam.table.sources import open_source, record_or
from hornbeam.table.strangers import warn_of_late_dates, warn_of_unseen_levels

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Estimator = TypeVar("Estimator", bound="ForestEstimator")
_Draws = int | Sequence[int] | None
_Pair = tuple[str | int, str | int] | list[str] | list[int]
_Forest = Literal["mean", "variance", "linear"]

_ATTRIBUTES_HELD_ELSEWHERE = ("n_features_in_", "feature_names_in_", "classes_", "metadata_")
# These suit a machine and leave the model alone, so one seed gives one file whatever they are.
_UNSAVED_PARAMETERS = ("n_jobs", "verbose")


class UnfittedError(HornbeamError, NotFittedError):
    """A fitted model's method or attribute was used before `fit`."""


class Rows(NamedTuple):
    """Rows to predict."""

    binned: Binned
    groups: np.ndarray
    exposure: np.ndarray


class ForestEstimator(BaseEstimator):
    """An estimator adds a constructor, and turns its options into choices to validate and a sampler's run."""

    calibrate: bool
    categorical_features: Any
    monotone: Any
    n_jobs: int | None
    random_state: Any
    verbose: bool
    weights: str
    _rare_classes: Sequence[int] = ()  # their places in `classes_`

    def _choices(self, training: Training) -> tuple[Choice, list[dict[str, Any]]]:
        """What to use without validation, and the changes to it that are worth trying."""
        is_sparse = is_wide(training) and not training.n_classes
        return Choice(training.family, is_sparse=is_sparse), [{"is_sparse": not is_sparse}] * is_wide(
            training
        )

    def _run(self, training: Training, choice: Choice, n_threads: int, *, is_trial: bool) -> Run:
        raise NotImplementedError

    def _sample(self, run: Run, training: Training, rng: np.random.Generator) -> Sampled:
        with progress("Fitting", run.n_chains * chain_work(training.n_rows, run.phases)) as advance:
            return run.sample(training, rng, n_jobs=self.n_jobs, advance=advance)

    def _note(self, run: Run, sampled: Sampled) -> None:
        """Keep the fitted attributes that are the sampler's own."""

    def _fit(self, training: Training, other_families: Sequence[Family] = ()) -> Self:
        training = constrained(training, self.monotone)
        rng, n_threads = random_stream(self.random_state), worker_count(self.n_jobs)
        (validation_rng,), (choice, changes) = rng.spawn(1), self._choices(training)
        with showing_progress(bool(self.verbose)):
            found = unvalidated(training, choice)
            if switch("calibrate", self.calibrate):
                changes = [*({"family": family} for family in other_families), *changes]
                found = validate(
                    training,
                    choice,
                    changes,
                    self._trial,
                    validation_rng,
                    draws_for=lambda final: (
                        self._run(
                            replace(training, family=final.family), final, n_threads, is_trial=False
                        ).n_draws
                    ),
                    n_threads=n_threads,
                )
            training = replace(training, family=found.choice.family)
            run = self._run(training, found.choice, n_threads, is_trial=False)
            sampled = self._sample(run, training, rng)
        if training.n_classes:
            copies = training.target.weights if training.has_copies else None
            counts = np.bincount(training.target.y, copies, training.n_classes)
            self._rare_classes = np.flatnonzero(counts < MIN_ROWS).tolist()
        self._note(run, sampled)
        return self._keep(finished(sampled.posterior, training, found), training)

    def _keep(self, posterior: Posterior, training: Training) -> Self:
        self.n_trees_ = posterior.forest.draws.n_trees
        posterior = replace(posterior, target_name=training.target_name, exposure_name=training.exposure_name)
        weight = training.target.weight if len(training.target.weight) else None
        return self._adopt(posterior.with_summary_of(training.binned, weight, self.n_jobs))

    def _trial(self, rows: Training, choice: Choice, rng: np.random.Generator, n_threads: int) -> Posterior:
        rows = replace(rows, family=choice.family)
        return self._run(rows, choice, n_threads, is_trial=True).sample(rows, rng).posterior

    def _adopt(self, posterior: Posterior) -> Self:
        self._fitted_posterior, self._attributor = posterior, attribution.Attributor(posterior)
        self._remembered: dict[str, Any] = {}  # attributes that are worked out on first use
        self._conventions: dict[str, dict[str, str]] = {}
        self.metadata_: dict[str, Any] = {}
        schema = posterior.binner.schema
        self.n_features_in_ = len(schema.input_names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.feature_names_in is not None:
            self.feature_names_in_ = schema.feature_names_in
        if posterior.classes is not None:
            self.classes_ = posterior.classes
        return self

    @property
    def _posterior(self) -> Posterior:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted_posterior

    def _read(self, X: Any) -> Table:
        return self._posterior.binner.schema.read(X, owner=type(self).__name__)

    def _bin(self, X: Any) -> Binned:
        binner, table = self._posterior.binner, self._read(X)
        rows = binner.transform(table, n_jobs=self.n_jobs)
        warn_of_unseen_levels(binner, table, rows, self._posterior.background.code_shares)
        warn_of_late_dates(binner, table, rows)
        return rows

    def _rows(self, X: Any, groups: Any = None, exposure: Any = None, *, for_draws: bool = False) -> Rows:
        posterior, binned, codes = self._posterior, self._bin(X), NO_GROUPS
        if exposure is not None and posterior.exposure_name is None:
            raise InputError("This model was fitted without an exposure, so it cannot predict with one.")
        if (intercepts := posterior.intercepts) is not None:
            if groups is None and intercepts.name in posterior.binner.schema.input_names:
                source = open_source(record_or(X, posterior.binner.schema.input_names))
                if intercepts.name in source.positions:  # It was a column of X in the fit too.
                    groups = source.cells(source.position(intercepts.name))
            cells = None if groups is None else group_cells(groups, binned.n_rows)
            codes = intercepts.codes(cells, binned.n_rows, tell_new_apart=for_draws)
        elif groups is not None and not (posterior.held_out and posterior.held_out.split == "groups"):
            raise InputError("This model has no groups, so it cannot predict with them.")
        return Rows(binned, codes, row_exposures(exposure, binned.n_rows))

    def _predict(
        self, summary: Summary, rows: Rows, *arguments: Any, by_row: tuple[np.ndarray, ...] = ()
    ) -> np.ndarray:
        return self._posterior.predict(
            summary,
            rows.binned,
            *arguments,
            exposure=rows.exposure,
            groups=rows.groups,
            by_row=by_row,
            n_jobs=self.n_jobs,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted_posterior")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def columns_(self) -> tuple[str, ...]:
        """The names of the columns in use. An array's are x0, x1, ..."""
        return tuple(column.name for column in self._posterior.binner.schema.columns)

    @property
    def target_name_(self) -> str | None:
        """The name of the Series that was given as `y`, or None."""
        return self._posterior.target_name

    @property
    def family_(self) -> str:
        """The name of the outcome's family, such as "normal"."""
        return self._posterior.family.name

    @property
    def held_out_(self) -> HeldOut | None:
        """Scores on rows that validation held out. None without `calibrate`, or under 5 rows."""
        return self._posterior.held_out

    @property
    def group_effects_(self) -> dict[Any, Any]:
        """Each known group's mean intercept, on the scale of `predict_link`. Empty without groups."""
        if (intercepts := self._posterior.intercepts) is None:
            return {}
        means = intercepts.mean(np.arange(len(intercepts.levels)))
        means = self._posterior.family.centred(means, axis=1)
        return dict(
            zip(intercepts.levels, means if means.shape[1] > 1 else means[:, 0].tolist(), strict=True)
        )

    @property
    def offset_(self) -> np.ndarray:
        """What f adds to the leaves' values: one number for each output."""
        return self._posterior.offset.copy()

    @property
    def traces_(self) -> dict[str, np.ndarray]:
        """Sampled quantities as (chains, draws). "f" has a third axis, for a few of the training rows."""
        return self._posterior.traces_by_chain()

    @property
    def rhat_(self) -> dict[str, float]:
        """Rank-normalised split R-hat of each trace. "f" is the median row's and "f_worst" the largest."""
        return diagnostics.rhats(self.traces_)

    @property
    def ess_(self) -> dict[str, float]:
        """Bulk effective sample size of each trace. "f" is the median row's and "f_worst" the smallest."""
        return diagnostics.effective_sizes(self.traces_)

    @property
    def feature_importances_(self) -> np.ndarray:
        """`importance()` in the order of the training table's columns, scaled to sum to 1."""
        names = self._posterior.binner.schema.input_names
        if "importance" not in self._remembered:
            self._remembered["importance"] = self.importance()
        found = self._remembered["importance"]
        by_name = dict(zip(found.names, found.mean / (found.mean.sum() or 1), strict=True))
        return np.array([by_name.get(name, 0.0) for name in names])

    def predict_link(self, X: Any) -> np.ndarray:
        """The posterior mean of f, the model's value before its link: such as the log odds, or a log rate.

        Args:
            X: A frame or an array with the columns of the fit.

        Returns:
            (rows,), or (rows, classes) with three or more unordered classes, centred across them.
        """
        f = self._posterior.predict(Forecast.predictor_mean, self._bin(X), n_jobs=self.n_jobs)
        return f if f.shape[1] > 1 else f[:, 0]

    def importance(self, X: Any = None, *, level: float = 0.9) -> Importance:
        """Each column's share of the variance of f, its interactions included (its total Sobol index).

        Args:
            X: The rows over which f varies. By default, independent columns distributed as in training.
            level: The probability of the intervals.
        """
        return self._sobol_indices(X).of_columns(level, self.n_jobs)

    def pair_importance(
        self, X: Any = None, *, columns: Sequence[str | int] | None = None, level: float = 0.9
    ) -> Importance:
        """For each pair of columns, the share of the variance of f that needs both together.

        Args:
            X: As for `importance`.
            columns: The names or positions of the columns to pair. By default the ten most important.
            level: The probability of the intervals.
        """
        return self._sobol_indices(X).of_pairs(columns, level, self.n_jobs)

    def _sobol_indices(self, X: Any) -> SobolIndices:
        return SobolIndices(self._posterior, None if X is None else self._bin(X))

    @overload
    def partial_dependence(
        self, column: str | int, X: Any = None, *, grid: Grid = 30, level: float = 0.9, max_rows: int = 200
    ) -> PartialDependence: ...
    @overload
    def partial_dependence(
        self, column: _Pair, X: Any = None, *, grid: Grid = 30, level: float = 0.9, max_rows: int = 200
    ) -> PairDependence: ...
    def partial_dependence(
        self,
        column: str | int | _Pair,
        X: Any = None,
        *,
        grid: Grid = 30,
        level: float = 0.9,
        max_rows: int = 200,
    ) -> PartialDependence | PairDependence:
        """The average prediction as a column, or a pair of columns, is set to each value of a grid.

        Args:
            column: Its name, or its position in the training table. Or a pair of those.
            X: The rows to average over. By default, independent columns distributed as in training.
            grid: The most values to try, or the values themselves, with None for a blank. For a pair, that
                number or a pair of grids.
            level: The probability of the intervals.
            max_rows: The most rows to use, picked at random.
        """
        table = None if X is None else self._read(X)
        options: dict[str, Any] = {"grid": grid, "level": level, "max_rows": max_rows, "n_jobs": self.n_jobs}
        if isinstance(column, tuple | list):
            return dependence.pair_dependence(self._posterior, column, table, **options)
        return dependence.partial_dependence(self._posterior, column, table, **options)

    def shap_values(self, X: Any, *, level: float | None = 0.9) -> ShapValues:
        """Exact path-dependent SHAP values of f, on the scale of `predict_link`.

        Args:
            X: The rows to explain.
            level: The probability of the intervals. None skips them, which is quicker.
        """
        table = self._read(X)
        return attribution.shap_values(self._attributor, table, level=level, n_jobs=self.n_jobs)

    def reasons(self, X: Any, *, k: int = 3) -> Reasons:
        """Each row's largest SHAP values; with three or more unordered classes, those of the predicted.

        Args:
            X: The rows to explain.
            k: How many columns to name for each row.
        """
        table, k = self._read(X), whole_number("k", k, least=1)
        return attribution.main_reasons(self._attributor, table, k=k, n_jobs=self.n_jobs)

    def to_arviz(self, X: Any = None, y: Any = None, *, groups: Any = None, exposure: Any = None) -> Any:
        """The traces as ArviZ's posterior group: `InferenceData` before ArviZ 1.0, and then a `DataTree`.

        Args:
            X: Rows whose `predict_draws` to add, as "prediction".
            y: Their outcomes, to add each row's log likelihood as "y". For `arviz.loo`, give the training
                rows.
            groups: Their groups, for a model that was fitted with groups.
            exposure: Their exposures, for a model that was fitted with one.
        """
        if X is None and y is not None:
            raise InputError("Log likelihoods need X as well as y.")
        draws = {}
        if X is not None:
            rows = self._rows(X, groups, exposure, for_draws=True)
            draws["prediction"] = self._predict(Forecast.mean_draws, rows)
        if y is not None:
            by_row = (self._outcomes(y, rows.binned.n_rows),)
            draws["log_likelihood"] = self._predict(Forecast.log_likelihood, rows, by_row=by_row)
        return to_arviz(self._posterior, **draws)

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        return read_outcomes(y, self._posterior.family, n_rows)

    def _outcome_draws(self, rows: Rows, random_state: Any) -> np.ndarray:
        seeds = random_stream(random_state).integers(2**63, size=rows.binned.n_rows)
        return self._predict(Forecast.outcome_draws, rows, by_row=(seeds,))

    @overload
    def trees_to_frame(
        self, *, draws: _Draws = None, of: _Forest = "mean", backend: Literal["polars"] = "polars"
    ) -> "pl.DataFrame": ...
    @overload
    def trees_to_frame(
        self, *, draws: _Draws = None, of: _Forest = "mean", backend: Literal["pandas"]
    ) -> "pd.DataFrame": ...
    def trees_to_frame(
        self, *, draws: _Draws = None, of: _Forest = "mean", backend: Backend = "polars"
    ) -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each node of each tree.

        Args:
            draws: The positions of the draws to list. By default all.
            of: The forest of f, that of the noise's variance, or the linear term that f adds to its forest.
            backend: "polars" or "pandas".

        Returns:
            The columns draw, tree, node, left, right, column, threshold, left_levels, blank_left, and value,
            or value_CLASS where each class has its own f. The linear term has a row for each bin, with
            the columns draw, column, threshold (the bin's upper end), level, and those values.
        """
        posterior = self._posterior
        term = posterior.terms.get(one_of("of", of, get_args(_Forest)))
        if term is None:
            raise InputError(f"This model has no {'linear term' if of == 'linear' else 'variance forest'}.")
        try:
            chosen = np.arange(posterior.n_draws)[slice(None) if draws is None else np.ravel(draws)]
        except IndexError:
            raise InputError(
                f"draws must be whole numbers below {posterior.n_draws}, not {draws!r}."
            ) from None
        names = [f"value_{label}" for label in self.classes_] if posterior.family.n_outputs > 1 else ["value"]
        features = posterior.binner.features
        if isinstance(term, LinearTerm):
            return effects_frame(term, features, draws=chosen, value_names=names, backend=backend)
        return nodes_frame(
            term.draws, features, draws=chosen, scale=term.scale, value_names=names, backend=backend
        )

    def describe(self) -> dict[str, str]:
        """The fit in a few labelled phrases, for people to read. Their wording may change."""
        return describe(self._posterior, type(self).__name__, vars(self))

    def save(self, path: FilePath, *, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the model to a file that `hornbeam.load` opens, in this release and every later one.

        Args:
            path: The file, by convention ending in .hbm. It is replaced only once the new one is whole.
            metadata: Text, numbers, dates, lists and dicts of your own, which come back as `metadata_`.
        """
        saved = to_saved(self)
        if not isinstance(metadata, Mapping | None):
            raise InputError(f"metadata must be a dict, not a {type(metadata).__name__}.")
        saved = without_labels(saved, self._rare_classes)
        write_model(path, saved if metadata is None else saved._replace(metadata=dict(metadata)))

    def _repr_html_(self) -> str:
        facts = self.describe() if self.__sklearn_is_fitted__() else {"model": "not fitted yet"}
        return html_table(["", ""], facts.items(), caption=" ".join(repr(self).split()))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def to_saved(model: ForestEstimator) -> SavedModel:
    """What a file holds of a fitted estimator. A subclass is saved as the estimator that it extends."""
    kind = type(model)
    return SavedModel(
        posterior=model._posterior,
        estimator=next(base.__name__ for base in kind.__mro__ if base.__name__ in ESTIMATORS),
        parameters={
            name: value for name, value in model.get_params().items() if name not in _UNSAVED_PARAMETERS
        },
        attributes={name: value for name, value in vars(model).items() if _is_saved_attribute(kind, name)},
        metadata=dict(model.metadata_),
        conventions=model._conventions,
    )


def from_saved(kind: type[Estimator], saved: SavedModel) -> Estimator:
    known = kind().get_params().keys() - _UNSAVED_PARAMETERS
    model = kind(**{name: value for name, value in saved.parameters.items() if name in known})
    model._adopt(saved.posterior)
    model.metadata_, model._conventions = saved.metadata, saved.conventions
    model.__dict__.update(
        {name: value for name, value in saved.attributes.items() if _is_saved_attribute(kind, name)}
    )
    return model


def _is_saved_attribute(kind: type, name: str) -> bool:
    is_fitted_attribute = name.isidentifier() and name.endswith("_") and not name.startswith("_")
    return is_fitted_attribute and name not in _ATTRIBUTES_HELD_ELSEWHERE and not hasattr(kind, name)

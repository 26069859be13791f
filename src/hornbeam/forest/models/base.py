"""What every model does once it is fitted or loaded: reading rows, inspecting, summarising and saving."""

import copy
import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, get_args, overload

import numpy as np

from hornbeam.checks import one_of, probability_level, random_stream, whole_number
from hornbeam.document import Document
from hornbeam.errors import HornbeamError, HornbeamWarning, InputError, warn
from hornbeam.files import FilePath
from hornbeam.forest.families.scoring.held_out import DEFAULT_LEVEL, HeldOut
from hornbeam.forest.fitting.api import Fit
from hornbeam.forest.fitting.inputs import Inputs, gather_inputs
from hornbeam.forest.fitting.monotone_check import contradicted, directions_by_column
from hornbeam.forest.fitting.specification import Specification
from hornbeam.forest.inspection import attribution, dependence
from hornbeam.forest.inspection.arviz_export import to_arviz
from hornbeam.forest.inspection.dependence import Grid
from hornbeam.forest.inspection.importance import SobolIndices, usual_importances
from hornbeam.forest.inspection.results import (
    Importance,
    PairDependence,
    PartialDependence,
    Reasons,
    ShapValues,
)
from hornbeam.forest.inspection.sampled_rows import RowSample, sample_rows
from hornbeam.forest.inspection.tree_frames import term_frame
from hornbeam.forest.models.description import constraint_notes, describe
from hornbeam.forest.models.extrapolation import overshoots_of
from hornbeam.forest.models.new_rows import NewRows, bin_rows, read_new_rows, read_table_for
from hornbeam.forest.models.privacy import Withheld
from hornbeam.forest.models.summary import ModelSummary
from hornbeam.forest.posterior import diagnostics
from hornbeam.forest.posterior.blocks import BlockFunction
from hornbeam.forest.posterior.model_file.contents import SavedModel, write_model
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.table.codes import Binned
from hornbeam.table.columns import Table
from hornbeam.table.frames import Backend
from hornbeam.table.row_values import as_column, given_values, name_of, warn_if_misaligned

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_Draws = int | Sequence[int] | None
_Pair = tuple[str | int, str | int] | list[str] | list[int]
_Forest = Literal["mean", "variance", "linear"]

_ATTRIBUTES_HELD_ELSEWHERE = ("n_features_in_", "feature_names_in_", "classes_", "metadata_")
# These suit a machine and leave the model alone, so one seed gives one file whatever they are.
_UNSAVED_PARAMETERS = ("n_jobs", "verbose")


class ForestModel(Specification):
    """A specification that can be fitted. A subclass adds `fit`, and predictions of one kind of outcome."""

    _estimator: ClassVar[str]  # the public name of its class, by which a file knows it
    # A scikit-learn face puts that library's own classes here.
    _unfitted_error: ClassVar[type[Exception]] = HornbeamError
    _column_vector_warning: ClassVar[type[Warning]] = HornbeamWarning

    _withheld: Withheld
    _n_rows: int | None  # of the fit; None for a loaded model
    _n_rows_dropped: int | None

    def _inputs(self, X: Any, y: Any, **others: Any) -> Inputs:
        """Gather the arguments of `fit`. A target of one column is flattened, with a warning."""
        name, given = name_of(y), y
        if y is not None and not isinstance(y, str) and len((y := as_column(y, "y")).shape) == 2:
            message = "A column-vector y was passed when a 1d array was expected. It is used as one."
            warnings.warn(message, self._column_vector_warning, stacklevel=3)
            warn_if_misaligned(X=X, y=given)
            y = y[:, 0]
        return gather_inputs(
            X,
            y,
            self.categorical_features,
            target_name=name,
            weights=self.weights,
            **others,
        )

    def _keep(self, inputs: Inputs, fit: Fit) -> Self:
        self._adopt(fit.posterior.with_sorted_classes(), fit.attributes)
        self._n_rows, self._n_rows_dropped = inputs.source.n_rows, int(np.count_nonzero(~inputs.is_kept))
        self._withheld = Withheld.of(fit, inputs.name_of("target"))
        return self

    def _adopt(self, posterior: Posterior, attributes: Mapping[str, Any]) -> Self:
        self._fitted_posterior, self._attributor = posterior, attribution.Attributor(posterior)
        self._withheld, self._n_rows, self._n_rows_dropped = Withheld(), None, None
        self.metadata_: dict[str, Any] = {}
        schema = posterior.binner.schema
        self.n_trees_, self.n_features_in_ = posterior.forest.draws.n_trees, len(schema.input_names)
        vars(self).pop("feature_names_in_", None)
        if schema.feature_names_in is not None:
            self.feature_names_in_ = schema.feature_names_in
        if posterior.classes is not None:
            self.classes_ = posterior.classes
        vars(self).update(self._saved_attributes(attributes))
        return self

    @property
    def _is_fitted(self) -> bool:
        return hasattr(self, "_fitted_posterior")

    @property
    def _posterior(self) -> Posterior:
        if not self._is_fitted:
            raise self._unfitted_error(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted_posterior

    def _read(self, X: Any) -> Table:
        return read_table_for(self._posterior, X, self._estimator)

    def _bin(self, X: Any) -> Binned:
        return bin_rows(self._posterior, self._read(X), self.n_jobs)

    def _rows(self, X: Any, groups: Any = None, exposure: Any = None, *, for_draws: bool = False) -> NewRows:
        return read_new_rows(self._posterior, X, groups, exposure, self._estimator, self.n_jobs, for_draws)

    def _predict(
        self, summary: BlockFunction, rows: NewRows, *arguments: Any, by_row: tuple[np.ndarray, ...] = ()
    ) -> np.ndarray:
        # An overshoot moves no mean, and it would bend the draws of a monotone model.
        is_monotone = getattr(self, "monotone", None) is not None
        stays_level = summary is Forecast.mean or (summary is Forecast.mean_draws and is_monotone)
        return self._posterior.predict(
            summary,
            rows.binned,
            *arguments,
            exposure=rows.exposure,
            groups=rows.groups,
            horizons=rows.horizons,
            overshoots=None if stays_level else overshoots_of(self._posterior, rows.table, rows.binned),
            by_row=by_row,
            n_jobs=self.n_jobs,
        )

    @property
    def columns_(self) -> tuple[str, ...]:
        """The names of the columns in use. An array's are x0, x1, ..."""
        return tuple(column.name for column in self._posterior.binner.schema.columns)

    @property
    def target_name_(self) -> str | None:
        """The name of the column or the Series that was given as `y`, or None."""
        return self._posterior.target_name

    @property
    def family_(self) -> str:
        """The name of the outcome's family, such as "normal"."""
        return self._posterior.family.name

    @property
    def held_out_(self) -> HeldOut | None:
        """Scores on rows that validation held out. None if `calibrate` is False, or under 5 rows."""
        return self._posterior.held_out

    @property
    def group_effects_(self) -> dict[Any, Any]:
        """Each known group's mean intercept, on the scale of `predict_link`. Empty without groups."""
        if (intercepts := self._posterior.intercepts) is None:
            return {}
        means = self._posterior.family.centred(intercepts.scale * intercepts.means[:-1], axis=1)
        return dict(
            zip(intercepts.levels, means if means.shape[1] > 1 else means[:, 0].tolist(), strict=True)
        )

    @property
    def withheld_groups_(self) -> frozenset[Any]:
        """The known groups of under three rows, which `save` leaves out."""
        return self._withheld.groups if self._posterior.intercepts is not None else frozenset()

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
        shares = usual_importances(self._posterior, self.n_jobs)
        found = np.array([shares.get(name, 0.0) for name in self._posterior.binner.schema.input_names])
        return found / (found.sum() or 1)

    def predict_link(self, X: Any) -> np.ndarray:
        """The posterior mean of f, the model's value before its link: such as the log odds, or a log rate.

        Args:
            X: A frame, an array or a table file with the columns of the fit.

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
            pair = dependence.pair_dependence(self._posterior, column, table, **options)
            return replace(pair, _stand_ins=self._withheld.labels)
        curve = dependence.partial_dependence(self._posterior, column, table, **options)
        return replace(curve, _stand_ins=self._withheld.labels)

    def shap_values(self, X: Any, *, level: float | None = 0.9) -> ShapValues:
        """Exact path-dependent SHAP values of f, on the scale of `predict_link`.

        Args:
            X: The rows to explain.
            level: The probability of the intervals. None skips them, which is quicker.
        """
        table = self._read(X)
        return attribution.shap_values(self._attributor, table, level=level, n_jobs=self.n_jobs)

    def reasons(self, X: Any, *, k: int = 3) -> Reasons:
        """Each row's largest SHAP values. For a classifier, `toward` says which class they favour.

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
        family: Any = self._posterior.family
        return family.read_outcomes(given_values(y, "y", n_rows))

    def _outcome_draws(self, rows: NewRows, random_state: Any) -> np.ndarray:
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
        return term_frame(self._posterior, one_of("of", of, get_args(_Forest)), draws, backend)

    def describe(self) -> dict[str, str]:
        """The fit in a few labelled phrases, for people to read. Their wording may change."""
        return describe(self._saved())

    def save(self, path: FilePath, *, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the model to a file that `hornbeam.load` opens, in this release and every later one.

        Args:
            path: The file, by convention ending in .hbm. It is replaced only once the new one is whole.
            metadata: Text, numbers, dates, lists and dicts of your own, which come back as `metadata_`.
        """
        saved = self._withheld.relabelled(self._withheld.without_groups(self._saved()))
        if not isinstance(metadata, Mapping | None):
            raise InputError(f"metadata must be a dict, not a {type(metadata).__name__}.")
        for notice in self._withheld.notices():
            warn(notice)
        write_model(path, saved if metadata is None else saved._replace(metadata=dict(metadata)))

    def _saved(self) -> SavedModel:
        """What a file holds of the model. A subclass is saved as the estimator that it extends."""
        posterior, parameters = self._posterior, {name: getattr(self, name) for name in self._saved_options()}
        attributes = self._saved_attributes(vars(self))
        return SavedModel(self._estimator, parameters, attributes, dict(self.metadata_), posterior)

    @classmethod
    def _from_saved(cls, saved: SavedModel) -> Self:
        model = cls(
            **{name: saved.parameters[name] for name in cls._saved_options() if name in saved.parameters}
        )
        model._adopt(saved.posterior, saved.attributes).metadata_ = saved.metadata
        return model

    @classmethod
    def _saved_options(cls) -> list[str]:
        options = inspect.signature(cls).parameters.values()
        named = (option.name for option in options if option.kind != option.VAR_KEYWORD)
        return sorted(name for name in named if name not in _UNSAVED_PARAMETERS)

    @classmethod
    def _saved_attributes(cls, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the attributes that a fit sets, and that no other part of a file holds."""
        return {
            name: value
            for name, value in attributes.items()
            if name.isidentifier() and name.endswith("_") and not name.startswith("_")
            if name not in _ATTRIBUTES_HELD_ELSEWHERE and not hasattr(cls, name)
        }

    def _with_rare_labels_withheld(self) -> Self:
        """The model with the labels that its file would hold, for a summary that others may read."""
        if not self._is_fitted or not self._withheld.labels:
            return self
        saved = self._withheld.relabelled(self._saved())
        shared = self._copy_with(saved.posterior, saved.attributes)
        vars(shared).update(saved.parameters)
        return shared

    def _copy_with(self, posterior: Posterior, attributes: Mapping[str, Any]) -> Self:
        """A copy with another posterior, which describes the same fitted rows."""
        other = copy.copy(self)._adopt(posterior, attributes)
        other._withheld, other.metadata_ = self._withheld, self.metadata_
        other._n_rows, other._n_rows_dropped = self._n_rows, self._n_rows_dropped
        return other


class PredictorModel(ForestModel):
    """A model of an outcome, which held-out rows have tested."""

    _sample = RowSample()

    def _keep(self, inputs: Inputs, fit: Fit) -> Self:
        constraints = {
            "monotone_": directions_by_column(fit.training),
            "monotone_contradicted_": contradicted(fit.posterior, fit.training),
        }
        super()._keep(inputs, fit._replace(attributes=fit.attributes | constraints))
        self._sample = RowSample(sample_rows(fit.training.binned, fit.training.target.weight))
        for note in constraint_notes(self._saved()):
            warn(note)
        return self

    def _groups_to_score(self, groups: Any) -> Any:
        """Groups that were routed here for a splitter's sake mean nothing to a model without intercepts."""
        return None if self._posterior.intercepts is None else groups

    def summary(self, X: Any = None, *, level: float = DEFAULT_LEVEL) -> ModelSummary:
        """The model's held-out scores, description and caveats, as `hornbeam fit` gives them.

        Args:
            X: The rows over which a report averages its importance and its curves. By default a sample of
                the fitted rows, which a loaded model lacks.
            level: The level of the intervals whose coverage and width are shown.
        """
        level = probability_level("level", level)
        rows = self._sample.rows if X is None else sample_rows(self._bin(X))
        return ModelSummary(self.held_out_, level, self._with_rare_labels_withheld(), rows)

    def _document(self, *, in_full: bool) -> Document:
        return self.summary()._document(in_full=in_full)

"""The estimators' methods for looking inside a fit."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from hornbeam.checks import whole_number
from hornbeam.errors import require_extra
from hornbeam.forest.estimators.stored import StoredForest
from hornbeam.forest.inspection import attribution, dependence
from hornbeam.forest.inspection.importance import SobolIndices
from hornbeam.forest.inspection.results import Importance, PartialDependence, Reasons, ShapValues
from hornbeam.table.columns import Table


class InspectedForest(StoredForest):
    predict_draws: Callable[[Any], np.ndarray]

    def importance(self, X: Any = None, *, level: float = 0.9) -> Importance:
        """Each column's share of the variance of f, its interactions included.

        The variance is over the rows of `X`; without it, over independent columns distributed as in training.
        """
        return self._sobol_indices(X).of_columns(level, self.n_jobs)

    def pair_importance(
        self, X: Any = None, *, columns: Sequence[str | int] | None = None, level: float = 0.9
    ) -> Importance:
        """The share that needs two columns together, for all pairs of `columns` (default: the top ten)."""
        return self._sobol_indices(X).of_pairs(columns, level, self.n_jobs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """`importance()` in the order of the training table's columns, scaled to sum to 1."""
        names = self._posterior.binner.schema.input_names
        if "importance" not in self._remembered:
            self._remembered["importance"] = self.importance()
        found = self._remembered["importance"]
        by_name = dict(zip(found.names, found.mean / (found.mean.sum() or 1), strict=True))
        return np.array([by_name.get(name, 0.0) for name in names])

    def partial_dependence(
        self,
        column: str | int,
        X: Any = None,
        *,
        grid: int | Iterable[Any] = 30,
        level: float = 0.9,
        max_rows: int = 200,
    ) -> PartialDependence:
        """The average prediction, and each row's, as `column` moves along `grid`: a count, or the values.

        It averages at most `max_rows` rows of `X`, or else independent columns distributed as in training.
        """
        table = None if X is None else self._read(X)
        return dependence.partial_dependence(
            self._predictive,
            self._background,
            column,
            table,
            grid=grid,
            level=level,
            max_rows=max_rows,
            n_jobs=self.n_jobs,
        )

    def shap_values(self, X: Any, *, level: float | None = 0.9) -> ShapValues:
        """Exact SHAP values of f, on the scale of `predict_link`. `level=None` skips the intervals."""
        table = self._read(X)
        return attribution.shap_values(self._attributor(), table, level=level, n_jobs=self.n_jobs)

    def reasons(self, X: Any, *, k: int = 3) -> Reasons:
        """Each row's `k` largest SHAP values; with more than two classes, those of its predicted class."""
        table, k = self._read(X), whole_number("k", k, least=1)
        return attribution.main_reasons(self._attributor(), table, k=k, n_jobs=self.n_jobs)

    def to_arviz(self, X: Any = None) -> Any:
        """The traces as ArviZ's posterior group. With `X`, also `predict_draws(X)` as "prediction"."""
        require_extra("arviz", "arviz", purpose="to_arviz")
        import arviz

        posterior, variables = self._posterior, self.traces_
        dims, coords = {"f": ["probe"]}, {}
        if X is not None:
            draws = np.moveaxis(self.predict_draws(X), -1, 0)
            variables["prediction"] = draws.reshape(*variables["f"].shape[:2], *draws.shape[1:])
            dims["prediction"] = ["row"]
            if posterior.classes is not None:
                dims["prediction"].append("class")
                coords["class"] = posterior.classes
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=variables, dims=dims, coords=coords)
        return arviz.from_dict({"posterior": variables}, dims=dims, coords=coords)

    def _read(self, X: Any) -> Table:
        return self._posterior.binner.schema.read(X, owner=type(self).__name__)

    def _attributor(self) -> attribution.Attributor:
        fresh = attribution.Attributor(self._predictive, self._background)
        return self._remembered.setdefault("attributor", fresh)

    def _sobol_indices(self, X: Any) -> SobolIndices:
        return SobolIndices(self._predictive, self._background, None if X is None else self._bin(X))

"""What scikit-learn expects of every estimator, beyond what the models below already do."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from hornbeam.document import Document, as_html, as_text, document_of
from hornbeam.errors import HornbeamError
from hornbeam.forest.models.base import ForestModel
from hornbeam.forest.models.classifier import ClassifierModel
from hornbeam.forest.models.new_rows import column_or
from hornbeam.forest.models.regressor import RegressorModel
from hornbeam.table.row_values import warn_if_misaligned


class UnfittedError(HornbeamError, NotFittedError):
    """A fitted model's method or attribute was used before `fit`."""


class ForestEstimator(BaseEstimator, ForestModel):
    """`repr` gives the constructor, which pipelines print. `print` and notebooks give the fit's summary."""

    _unfitted_error = UnfittedError
    _column_vector_warning = DataConversionWarning

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __str__(self) -> str:
        return as_text(document_of(self, in_full=False)) if self._is_fitted else repr(self)

    def _repr_html_(self) -> str:
        if not self._is_fitted:
            return as_html(
                Document("model", repr(self), [" ".join(repr(self).split()), "It is not fitted yet."])
            )
        return as_html(document_of(self, in_full=False))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}


class ForestRegressor(RegressorMixin, ForestEstimator, RegressorModel):
    # With scikit-learn's routing, `score` gets these whenever they are passed, with no request needed.
    __metadata_request__score: ClassVar = {"groups": True, "exposure": True}

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, exposure: Any = None
    ) -> float:
        """R squared of `predict`: the share of the outcomes' variance that it explains.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            y: Each row's outcome, or the name of their column in X.
            sample_weight: How much each row counts.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
            exposure: Each row's exposure, which a model that was fitted with one needs. By default, the
                column of X that the fit's came from.
        """
        warn_if_misaligned(X=X, y=y, sample_weight=sample_weight)
        y, sample_weight = column_or(y, "y", X), column_or(sample_weight, "sample_weight", X)
        exposure = self._exposure_of_outcomes(X, exposure)
        predicted = self.predict(X, groups=self._groups_to_score(groups), exposure=exposure)
        return float(r2_score(y, predicted, sample_weight=sample_weight))


class ForestClassifier(ClassifierMixin, ForestEstimator, ClassifierModel):
    __metadata_request__score: ClassVar = {"groups": True}

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """The share of the rows whose class `predict` gets right.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            y: Each row's class, or the name of their column in X.
            sample_weight: How much each row counts.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
        """
        warn_if_misaligned(X=X, y=y, sample_weight=sample_weight)
        y, sample_weight = column_or(y, "y", X), column_or(sample_weight, "sample_weight", X)
        predicted = self.predict(X, groups=self._groups_to_score(groups))
        if predicted.dtype == object and not isinstance(predicted[0], str | bool | int):
            # scikit-learn refuses such labels as the intervals of `pandas.cut`.
            y, predicted = np.asarray(y, object).astype(str), predicted.astype(str)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

"""What scikit-learn expects of every estimator, beyond what the models below already do."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from hornbeam.document import Document, as_html, as_text, document_of
from hornbeam.errors import HornbeamError
from hornbeam.forest.models.base import ForestModel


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

"""What a fitted forest can do, as scikit-learn mixins. The estimators add a constructor and `fit`."""

from typing import Any

import numpy as np
from scipy.special import expit, ndtr, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hornbeam.forest.posterior import Posterior
from hornbeam.forest.trees.predict import sum_trees
from hornbeam.table.binning import Binned


class FittedForest:
    """What regressors and classifiers share."""

    n_jobs: int | None

    def _set_posterior(
        self, posterior: Posterior, training: Binned, sample_weight: np.ndarray | None = None
    ) -> None:
        """The last step of `fit`. The rows are summarised for inspection and diagnostics, and not kept."""
        self._posterior = posterior
        schema = posterior.binner.schema
        self.n_features_in_ = len(schema.input_names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.feature_names_in is not None:
            self.feature_names_in_ = schema.feature_names_in
        if posterior.classes is not None:
            self.classes_ = posterior.classes

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_posterior")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    def _link_draws(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        posterior = self._posterior
        binned = posterior.binner.transform(X, owner=type(self).__name__)
        return posterior.offset[:, None] + posterior.scale * sum_trees(posterior.mean, binned)


class FittedRegressor(FittedForest, RegressorMixin):
    def predict_draws(self, X: Any) -> np.ndarray:
        return self._link_draws(X)[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_draws(X).mean(axis=1)


class FittedClassifier(FittedForest, ClassifierMixin):
    def predict_draws(self, X: Any) -> np.ndarray:
        draws = self._link_draws(X)
        if self._posterior.link == "softmax":
            return softmax(draws, axis=1)
        return (expit if self._posterior.link == "logit" else ndtr)(np.concatenate([-draws, draws], axis=1))

    def predict_proba(self, X: Any) -> np.ndarray:
        if self._posterior.averages_link and self._posterior.link == "softmax":
            return softmax(self._link_draws(X).mean(axis=2), axis=1)
        return self.predict_draws(X).mean(axis=2)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

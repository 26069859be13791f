"""What a fitted forest can do, as scikit-learn mixins. The estimators add a constructor and `fit`."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.forest.estimators.inspecting import InspectedForest
from hornbeam.forest.estimators.stored import checked_of
from hornbeam.forest.posterior.predictive import Forecast, Of, interval_ends


class FittedForest(InspectedForest):
    """What regressors and classifiers share."""

    def _predict(self, summary: Callable[..., np.ndarray], X: Any, *arguments: Any) -> np.ndarray:
        rows = self._bin(X)
        return self._predictive.over_blocks(summary, rows, *arguments, n_jobs=self.n_jobs)

    def predict_draws(self, X: Any) -> np.ndarray:
        """Draws of the expected outcome, (rows, draws), or of probabilities, (rows, classes, draws).

        Draws come chain after chain.
        """
        return self._predict(Forecast.mean_draws, X)

    def predict_link(self, X: Any) -> np.ndarray:
        """The posterior mean of f, the sum of trees: (rows,) or (rows, classes) if there are over two."""
        link = self._predict(Forecast.link_mean, X)
        return link if self._posterior.link == "softmax" else link[:, 0]


class FittedRegressor(FittedForest, RegressorMixin):
    def predict(self, X: Any) -> np.ndarray:
        """The posterior mean of the outcome."""
        return self._predict(Forecast.mean, X)

    def predict_interval(self, X: Any, *, level: float = 0.9, of: Of = "outcome") -> np.ndarray:
        """Central intervals, (rows, 2): for a new outcome, or with `of="mean"` for its expected value."""
        return self.predict_quantiles(X, interval_ends(level), of=of)

    def predict_quantiles(self, X: Any, quantiles: Any, *, of: Of = "outcome") -> np.ndarray:
        """(rows, quantiles), or (rows,) for a single probability."""
        probabilities = _as_numbers(quantiles, "quantiles")
        if not np.all((probabilities > 0) & (probabilities < 1)):
            raise InputError(f"quantiles must lie between 0 and 1, such as [0.1, 0.9], not {quantiles!r}.")
        found = self._predict(Forecast.quantiles, X, probabilities.ravel(), checked_of(of, get_args(Of)))
        return found if probabilities.ndim else found[:, 0]

    def predict_exceedance(self, X: Any, threshold: Any, *, of: Of = "outcome") -> np.ndarray:
        """The probability that the outcome is above `threshold`, which is one number or one for each row."""
        checked_of(of, get_args(Of))
        rows, thresholds = self._bin(X), _as_numbers(threshold, "threshold")
        if thresholds.ndim and len(thresholds) != rows.n_rows:
            raise InputError(
                f"threshold has {len(thresholds):,} values, but X has {counted(rows.n_rows, 'row')}."
            )
        by_row = (np.broadcast_to(thresholds, rows.n_rows),)
        return self._predictive.over_blocks(Forecast.exceedance, rows, of, by_row=by_row, n_jobs=self.n_jobs)

    @property
    def sigma_draws_(self) -> np.ndarray:
        """The noise's standard deviation in each draw, chain after chain. A variance forest multiplies it."""
        return self.traces_["sigma"].ravel()


class FittedClassifier(FittedForest, ClassifierMixin):
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        return self._predict(Forecast.mean, X)

    def predict_interval(self, X: Any, *, level: float = 0.9, of: Literal["mean"] = "mean") -> np.ndarray:
        """Central intervals for the probabilities, (rows, classes, 2)."""
        if of != "mean":
            raise InputError(
                f'A classifier\'s intervals are of its probabilities: of must be "mean", not {of!r}.'
            )
        return self._predict(Forecast.quantiles, X, interval_ends(level), of)


def _as_numbers(given: Any, name: str) -> np.ndarray:
    try:
        numbers = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.ndim > 1 or np.isnan(numbers).any():
        raise InputError(f"{name} must be a number or a list of numbers, with no blanks.")
    return numbers

"""The methods of both classifiers."""

from typing import Any, Literal, Self, get_args

import numpy as np
from sklearn.base import ClassifierMixin

from hornbeam.checks import one_of
from hornbeam.errors import InputError
from hornbeam.forest.estimators.base import ForestEstimator
from hornbeam.forest.estimators.training import RowOptions, prepare_classification
from hornbeam.forest.posterior.posterior import Forecast, Of
from hornbeam.forest.posterior.quantiles import interval_ends
from hornbeam.table.columns import learn_table


class ForestClassifier(ClassifierMixin, ForestEstimator):
    class_weight: Any

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, order: Any = None
    ) -> Self:
        """Fit the model.

        Args:
            X: A pandas or polars frame, a dict of columns, or an array of (rows, columns). It may hold text,
                dates and blanks.
            y: Each row's class: text, a whole number, a boolean or a date.
            sample_weight: How much each row counts: see the option `weights`.
            groups: Each row's subject, site or other group. Scores and calibration are then for new groups.
            order: Each row's date or number in time. Scores and calibration are then for later rows.
        """
        table = learn_table(X, categorical_features=self.categorical_features)
        rows = RowOptions(sample_weight, self.weights, groups, order)
        return self._fit(
            prepare_classification(table, y, rows, class_weight=self.class_weight, n_jobs=self.n_jobs)
        )

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class: (rows,).

        Args:
            X: A frame or an array with the columns of the fit.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities as (rows, classes), in the order of `classes_`.

        Args:
            X: A frame or an array with the columns of the fit.
        """
        return self._posterior.predict(Forecast.mean, self._bin(X), n_jobs=self.n_jobs)

    def predict_draws(self, X: Any, *, of: Of = "mean", random_state: Any = 0) -> np.ndarray:
        """Draws, chain after chain.

        Args:
            X: A frame or an array with the columns of the fit.
            of: "mean" for the probabilities, as (rows, classes, draws), or "outcome" for classes, as (rows,
                draws).
            random_state: A seed or a NumPy generator, for the outcomes' chance.
        """
        rows = self._bin(X)
        if one_of("of", of, get_args(Of)) == "mean":
            return self._posterior.predict(Forecast.mean_draws, rows, n_jobs=self.n_jobs)
        return self.classes_[self._outcome_draws(rows, np.empty(0), random_state)]

    def predict_interval(self, X: Any, *, level: float = 0.9, of: Literal["mean"] = "mean") -> np.ndarray:
        """The low and high ends of central intervals for the probabilities: (rows, classes, 2).

        Args:
            X: A frame or an array with the columns of the fit.
            level: The probability of each interval.
            of: Only "mean", since a class has no interval.
        """
        if of != "mean":
            raise InputError(
                f'A classifier\'s intervals are of its probabilities: of must be "mean", not {of!r}.'
            )
        return self._posterior.predict(
            Forecast.quantiles, self._bin(X), interval_ends(level), of, n_jobs=self.n_jobs
        )

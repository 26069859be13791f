"""The methods of both classifiers."""

from typing import Any, Literal, Self, get_args

import numpy as np
from sklearn.base import ClassifierMixin

from hornbeam.checks import one_of
from hornbeam.errors import InputError
from hornbeam.forest.estimators.base import ForestEstimator
from hornbeam.forest.estimators.training import RowOptions, Training, prepare_classification, training_table
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.ordinal import Ordinal
from hornbeam.forest.posterior.posterior import Forecast, Of
from hornbeam.forest.posterior.quantiles import interval_ends


def candidate_families(training: Training) -> list[Family]:
    """An ordinal family cannot let a column favour both ends, so validation may prefer the other."""
    family = training.family
    if isinstance(family, Ordinal) and training.directions is None:
        return [family, Categorical(family.classes)]
    return [family]


class ForestClassifier(ClassifierMixin, ForestEstimator):
    class_weight: Any
    ordered: Any

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, order: Any = None
    ) -> Self:
        """Fit the model.

        Args:
            X: A pandas or polars frame, a dict of columns, or an array of (rows, columns). It may hold text,
                dates and blanks.
            y: Each row's class: text, a whole number, a boolean or a date.
            sample_weight: How much each row counts: see the option `weights`.
            groups: Each row's subject, site or other group. Each gets a random intercept.
            order: Each row's date or number in time. Scores and calibration are then for later rows.
        """
        table = training_table(X, self.categorical_features, groups)
        rows = RowOptions(sample_weight, self.weights, groups, order)
        return self._fit(
            prepare_classification(
                table, y, rows, class_weight=self.class_weight, ordered=self.ordered, n_jobs=self.n_jobs
            )
        )

    def predict(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """Each row's most probable class: (rows,).

        Args:
            X: A frame or an array with the columns of the fit.
            groups: Each row's group, for a model that was fitted with groups. By default all are new.
        """
        best = self.predict_proba(X, groups=groups).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """The probabilities as (rows, classes), in the order of `classes_`.

        Args:
            X: A frame or an array with the columns of the fit.
            groups: Each row's group, for a model that was fitted with groups. By default all are new.
        """
        return self._predict(Forecast.mean, self._rows(X, groups))

    def predict_draws(
        self, X: Any, *, groups: Any = None, of: Of = "mean", random_state: Any = 0
    ) -> np.ndarray:
        """Draws, chain after chain.

        Args:
            X: A frame or an array with the columns of the fit.
            groups: Each row's group, for a model that was fitted with groups. By default all are new.
            of: "mean" for the probabilities, as (rows, classes, draws), or "outcome" for classes, as (rows,
                draws).
            random_state: A seed or a NumPy generator, for the outcomes' chance.
        """
        rows = self._rows(X, groups, for_draws=True)
        if one_of("of", of, get_args(Of)) == "mean":
            return self._predict(Forecast.mean_draws, rows)
        return self.classes_[self._outcome_draws(rows, random_state)]

    def predict_interval(
        self, X: Any, *, groups: Any = None, level: float = 0.9, of: Literal["mean"] = "mean"
    ) -> np.ndarray:
        """The low and high ends of central intervals for the probabilities: (rows, classes, 2).

        Args:
            X: A frame or an array with the columns of the fit.
            groups: Each row's group, for a model that was fitted with groups. By default all are new.
            level: The probability of each interval.
            of: Only "mean", since a class has no interval.
        """
        if of != "mean":
            raise InputError(
                f'A classifier\'s intervals are of its probabilities: of must be "mean", not {of!r}.'
            )
        return self._predict(Forecast.quantiles, self._rows(X, groups), interval_ends(level), of)

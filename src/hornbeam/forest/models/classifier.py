"""The methods of both classifiers."""

from typing import Any, Literal, Self, get_args

import numpy as np

from hornbeam.checks import one_of
from hornbeam.errors import InputError
from hornbeam.forest.families.base import Of
from hornbeam.forest.fitting.api import fit_classification
from hornbeam.forest.fitting.specification import ClassifierSpec
from hornbeam.forest.models.base import PredictorModel
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.quantiles import interval_ends


class ClassifierModel(PredictorModel, ClassifierSpec):
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, order: Any = None
    ) -> Self:
        """Fit the model. In place of `y` or any argument after it, the name of a column of X will do.

        Args:
            X: A pandas or polars frame, a dict of columns, an array of (rows, columns), or the path of a
                table file, which may be larger than memory. It may hold text, dates and blanks.
            y: Each row's class: text, a whole number, a boolean or a date.
            sample_weight: How much each row counts: see the option `weights`.
            groups: Each row's subject, site or other group. Each gets a random intercept.
            order: Each row's date or number in time. Scores and calibration are then for later rows.
        """
        inputs = self._inputs(X, y, weight=sample_weight, groups=groups, order=order)
        return self._keep(inputs, fit_classification(inputs, self))

    @property
    def class_order_(self) -> np.ndarray | None:
        """Ordered classes, from the lowest to the highest. None if the classes have no order."""
        family: Any = self._posterior.family
        return None if family.order is None else family.classes[family.from_lowest]

    def predict(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """Each row's most probable class: (rows,).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
        """
        best = self.predict_proba(X, groups=groups).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """The probabilities as (rows, classes), in the order of `classes_`.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
        """
        return self._predict(Forecast.mean, self._rows(X, groups))

    def predict_draws(
        self, X: Any, *, groups: Any = None, of: Of = "mean", random_state: Any = 0
    ) -> np.ndarray:
        """Draws, chain after chain.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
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
            X: A frame, an array or a table file with the columns of the fit.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
            level: The probability of each interval.
            of: Only "mean", since a class has no interval.
        """
        if of != "mean":
            raise InputError(
                f'A classifier\'s intervals are of its probabilities: of must be "mean", not {of!r}.'
            )
        return self._predict(Forecast.quantiles, self._rows(X, groups), interval_ends(level), of)

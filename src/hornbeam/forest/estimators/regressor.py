"""The methods of both regressors."""

from dataclasses import replace
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import RegressorMixin

from hornbeam.checks import is_auto, one_of
from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.forest.estimators.base import ForestEstimator
from hornbeam.forest.estimators.family_choice import named_family, suggested_families
from hornbeam.forest.estimators.outliers import without_outliers
from hornbeam.forest.estimators.row_values import as_numbers
from hornbeam.forest.estimators.training import RowOptions, prepare_regression, training_table
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.posterior.posterior import Forecast, Of
from hornbeam.forest.posterior.quantiles import interval_ends


class ForestRegressor(RegressorMixin, ForestEstimator):
    family: str
    log_target: bool
    drop_outliers: bool

    def _needs_normal(self) -> bool:
        """Whether an option was set that only the normal family has."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        order: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit the model.

        Args:
            X: A pandas or polars frame, a dict of columns, or an array of (rows, columns). It may hold text,
                dates and blanks.
            y: A finite number for each row.
            sample_weight: How much each row counts: see the option `weights`.
            groups: Each row's subject, site or other group. Each gets a random intercept.
            order: Each row's date or number in time. Scores and intervals are then for later rows.
            exposure: For counts and amounts, each row's time at risk or size, which multiplies its mean.
        """
        table = training_table(X, self.categorical_features, groups)
        family = named_family(self.family, log_target=self.log_target, has_exposure=exposure is not None)
        rows = RowOptions(sample_weight, self.weights, groups, order)
        training = prepare_regression(table, y, rows, exposure, family=family, n_jobs=self.n_jobs)
        training, self.outliers_ = without_outliers(training, self.drop_outliers)
        is_open = is_auto(self.family) and (
            exposure is not None or not (self.log_target or self._needs_normal())
        )
        first, *others = (
            each.suited_to(training.target) if self.calibrate or not isinstance(each, Normal) else each
            for each in (suggested_families(training.target) if is_open else [family])
        )
        return self._fit(replace(training, family=first), others)

    def predict(self, X: Any, *, groups: Any = None, exposure: Any = None) -> np.ndarray:
        """The posterior mean of the outcome, on the target's own scale: (rows,).

        Args:
            X: A frame or an array with the columns of the fit.
            groups: Each row's group, for a model that was fitted with groups. By default all are new.
            exposure: For counts and amounts, one number or one for each row. By default 1, which gives the
                rate.
        """
        return self._predict(Forecast.mean, self._rows(X, groups, exposure))

    def predict_draws(
        self, X: Any, *, of: Of = "mean", groups: Any = None, exposure: Any = None, random_state: Any = 0
    ) -> np.ndarray:
        """Draws, chain after chain: (rows, draws). The sums of the columns are draws of the rows' total.

        Args:
            X: A frame or an array with the columns of the fit.
            of: "mean" for the expected outcome, or "outcome" for new observations.
            groups: As for `predict`.
            exposure: As for `predict`.
            random_state: A seed or a NumPy generator, for the outcomes' noise.
        """
        rows = self._rows(X, groups, exposure, for_draws=True)
        if one_of("of", of, get_args(Of)) == "mean":
            return self._predict(Forecast.mean_draws, rows)
        return self._outcome_draws(rows, random_state)

    def predict_interval(
        self, X: Any, *, level: float = 0.9, of: Of = "outcome", groups: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """The low and high ends of central intervals: (rows, 2).

        Args:
            X: A frame or an array with the columns of the fit.
            level: The probability of each interval.
            of: "outcome" for a new observation, or "mean" for its expected value.
            groups: As for `predict`.
            exposure: As for `predict`.
        """
        return self.predict_quantiles(X, interval_ends(level), of=of, groups=groups, exposure=exposure)

    def predict_quantiles(
        self, X: Any, quantiles: Any, *, of: Of = "outcome", groups: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """Quantiles as (rows, quantiles), or (rows,) for a single probability.

        Args:
            X: A frame or an array with the columns of the fit.
            quantiles: A probability between 0 and 1, or a list of them.
            of: "outcome" for a new observation, or "mean" for its expected value.
            groups: As for `predict`.
            exposure: As for `predict`.
        """
        probabilities, kind = as_numbers(quantiles, "quantiles"), one_of("of", of, get_args(Of))
        if not np.all((probabilities > 0) & (probabilities < 1)):
            raise InputError(f"quantiles must lie between 0 and 1, such as [0.1, 0.9], not {quantiles!r}.")
        found = self._predict(
            Forecast.quantiles, self._rows(X, groups, exposure), probabilities.ravel(), kind
        )
        return found if probabilities.ndim else found[:, 0]

    def predict_exceedance(
        self, X: Any, threshold: Any, *, of: Of = "outcome", groups: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """The probability of a value above a threshold: (rows,).

        Args:
            X: A frame or an array with the columns of the fit.
            threshold: One number, or one for each row.
            of: "outcome" for a new observation, or "mean" for its expected value.
            groups: As for `predict`.
            exposure: As for `predict`.
        """
        kind, rows, thresholds = (
            one_of("of", of, get_args(Of)),
            self._rows(X, groups, exposure),
            as_numbers(threshold, "threshold"),
        )
        if thresholds.ndim and len(thresholds) != rows.binned.n_rows:
            raise InputError(
                f"threshold has {len(thresholds):,} values, but X has {counted(rows.binned.n_rows, 'row')}."
            )
        by_row = (np.broadcast_to(thresholds, rows.binned.n_rows),)
        return self._predict(Forecast.exceedance, rows, kind, by_row=by_row)

    @property
    def sigma_draws_(self) -> np.ndarray:
        """The normal family's noise standard deviation in each draw. A variance forest multiplies it."""
        if "sigma" not in self._posterior.parameters:
            raise AttributeError(f"The {self.family_} family has no sigma_draws_.")
        return self._posterior.parameters["sigma"].copy()

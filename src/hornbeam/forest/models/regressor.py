"""The methods of both regressors."""

from typing import Any, Self, get_args

import numpy as np

from hornbeam.checks import one_of
from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.forest.families.base import Of
from hornbeam.forest.fitting.api import fit_regression
from hornbeam.forest.fitting.specification import RegressorSpec
from hornbeam.forest.models.base import PredictorModel
from hornbeam.forest.models.new_rows import NewRows, as_numbers, has_column
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.quantiles import interval_ends
from hornbeam.tablefile.given import is_path


class RegressorModel(PredictorModel, RegressorSpec):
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
        """Fit the model. In place of `y` or any argument after it, the name of a column of X will do.

        Args:
            X: A pandas or polars frame, a dict of columns, an array of (rows, columns), or the path of a
                table file, which may be larger than memory. It may hold text, dates and blanks.
            y: A finite number for each row.
            sample_weight: How much each row counts: see the option `weights`.
            groups: Each row's subject, site or other group. Each gets a random intercept.
            order: Each row's date or number in time. Scores and intervals are then for later rows.
            exposure: For counts and amounts, each row's time at risk or size, which multiplies its mean.
        """
        inputs = self._inputs(X, y, weight=sample_weight, groups=groups, order=order, exposure=exposure)
        fit = fit_regression(inputs, self)
        column = inputs.name_of("exposure") if "exposure" in inputs.named else None
        return self._keep(inputs, fit._replace(attributes=fit.attributes | {"exposure_column_": column}))

    def _rows(self, X: Any, groups: Any = None, exposure: Any = None, *, for_draws: bool = False) -> NewRows:
        name = self._posterior.exposure_name
        if exposure is None and name is not None:
            is_named = getattr(self, "exposure_column_", None) is not None
            if is_named and (is_path(X) or has_column(X, name)):
                exposure = name
            else:  # Even if X has such a column, the caller may be about to multiply by it.
                warn(
                    f"These are rates for one unit of {name!r}. Pass `exposure` for each row's total, "
                    "or exposure=1 to keep the rates without this notice."
                )
        return super()._rows(X, groups, exposure, for_draws=for_draws)

    def _exposure_of_outcomes(self, X: Any, exposure: Any) -> Any:
        """The exposure with which to predict observed outcomes. A rate must not be compared with a total."""
        name = self._posterior.exposure_name
        if exposure is not None or name is None:
            return exposure
        if not (is_path(X) or has_column(X, name)):
            raise InputError(
                "This model was fitted with an exposure, so it needs each row's to predict y. Pass "
                "`exposure`, which is 1 if y holds rates. In cross-validation, turn on scikit-learn's "
                "metadata routing."
            )
        return name

    def predict(self, X: Any, *, groups: Any = None, exposure: Any = None) -> np.ndarray:
        """The posterior mean of the outcome, on the target's own scale: (rows,).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
            exposure: For counts and amounts, one number or one for each row. By default the column of X that
                `fit` was given by name, or else 1, which gives the rate, with a notice.
        """
        return self._predict(Forecast.mean, self._rows(X, groups, exposure))

    def predict_draws(
        self, X: Any, *, of: Of = "mean", groups: Any = None, exposure: Any = None, random_state: Any = 0
    ) -> np.ndarray:
        """Draws, chain after chain: (rows, draws). The sums of the columns are draws of the rows' total.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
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
            X: A frame, an array or a table file with the columns of the fit.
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
            X: A frame, an array or a table file with the columns of the fit.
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
            X: A frame, an array or a table file with the columns of the fit.
            threshold: One number, or one for each row.
            of: "outcome" for a new observation, or "mean" for its expected value.
            groups: As for `predict`.
            exposure: As for `predict`.
        """
        kind, thresholds = one_of("of", of, get_args(Of)), as_numbers(threshold, "threshold")
        rows = self._rows(X, groups, exposure)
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

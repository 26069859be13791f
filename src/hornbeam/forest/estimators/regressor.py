"""The methods of both regressors."""

from typing import Any, Self, get_args

import numpy as np
from sklearn.base import RegressorMixin

from hornbeam.checks import one_of, switch
from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.forest.estimators.base import ForestEstimator
from hornbeam.forest.estimators.training import prepare_regression, row_exposures
from hornbeam.forest.families.base import NumericFamily
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.registry import families_of
from hornbeam.forest.posterior.blocks import Summary
from hornbeam.forest.posterior.posterior import Forecast, Of
from hornbeam.forest.posterior.quantiles import interval_ends
from hornbeam.table.codes import Binned
from hornbeam.table.columns import learn_table


def choose_family(name: Any, *, log_target: Any, has_exposure: bool) -> NumericFamily:
    known = families_of(NumericFamily)
    if one_of("family", name, ["auto", *known]) == "auto":
        name = next(name for name in known if known[name].takes_exposure) if has_exposure else Normal.name
    if has_exposure and not known[name].takes_exposure:
        raise InputError(f"The {name} family takes no exposure.")
    if not switch("log_target", log_target):
        return known[name]()
    if name != Normal.name:
        raise InputError(f"log_target is for the normal family, and this model's is {name}.")
    return Normal(log=True)


class ForestRegressor(RegressorMixin, ForestEstimator):
    family: str
    log_target: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Self:
        """Fit the model.

        Args:
            X: A pandas or polars frame, a dict of columns, or an array of (rows, columns). It may hold text,
                dates and blanks.
            y: A finite number for each row.
            sample_weight: How many times each row counts.
            exposure: For counts, each row's time at risk or size, which multiplies its expected count.
        """
        table = learn_table(X, categorical_features=self.categorical_features)
        family = choose_family(self.family, log_target=self.log_target, has_exposure=exposure is not None)
        return self._fit(
            prepare_regression(table, y, sample_weight, exposure, family=family, n_jobs=self.n_jobs)
        )

    def predict(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """The posterior mean of the outcome, on the target's own scale: (rows,).

        Args:
            X: A frame or an array with the columns of the fit.
            exposure: For counts, one number or one for each row. By default 1, which gives the rate.
        """
        return self._predict(Forecast.mean, self._bin(X), exposure)

    def predict_draws(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """Draws of the expected outcome, chain after chain: (rows, draws).

        Args:
            X: A frame or an array with the columns of the fit.
            exposure: As for `predict`.
        """
        return self._predict(Forecast.mean_draws, self._bin(X), exposure)

    def predict_interval(
        self, X: Any, *, level: float = 0.9, of: Of = "outcome", exposure: Any = None
    ) -> np.ndarray:
        """The low and high ends of central intervals: (rows, 2).

        Args:
            X: A frame or an array with the columns of the fit.
            level: The probability of each interval.
            of: "outcome" for a new observation, or "mean" for its expected value.
            exposure: As for `predict`.
        """
        return self.predict_quantiles(X, interval_ends(level), of=of, exposure=exposure)

    def predict_quantiles(
        self, X: Any, quantiles: Any, *, of: Of = "outcome", exposure: Any = None
    ) -> np.ndarray:
        """Quantiles as (rows, quantiles), or (rows,) for a single probability.

        Args:
            X: A frame or an array with the columns of the fit.
            quantiles: A probability between 0 and 1, or a list of them.
            of: "outcome" for a new observation, or "mean" for its expected value.
            exposure: As for `predict`.
        """
        probabilities, kind = _as_numbers(quantiles, "quantiles"), one_of("of", of, get_args(Of))
        if not np.all((probabilities > 0) & (probabilities < 1)):
            raise InputError(f"quantiles must lie between 0 and 1, such as [0.1, 0.9], not {quantiles!r}.")
        found = self._predict(Forecast.quantiles, self._bin(X), exposure, probabilities.ravel(), kind)
        return found if probabilities.ndim else found[:, 0]

    def predict_exceedance(
        self, X: Any, threshold: Any, *, of: Of = "outcome", exposure: Any = None
    ) -> np.ndarray:
        """The probability of a value above a threshold: (rows,).

        Args:
            X: A frame or an array with the columns of the fit.
            threshold: One number, or one for each row.
            of: "outcome" for a new observation, or "mean" for its expected value.
            exposure: As for `predict`.
        """
        kind, rows, thresholds = (
            one_of("of", of, get_args(Of)),
            self._bin(X),
            _as_numbers(threshold, "threshold"),
        )
        if thresholds.ndim and len(thresholds) != rows.n_rows:
            raise InputError(
                f"threshold has {len(thresholds):,} values, but X has {counted(rows.n_rows, 'row')}."
            )
        by_row = (np.broadcast_to(thresholds, rows.n_rows),)
        return self._predict(Forecast.exceedance, rows, exposure, kind, by_row=by_row)

    @property
    def sigma_draws_(self) -> np.ndarray:
        """The normal family's noise standard deviation in each draw. A variance forest multiplies it."""
        if "sigma" not in self._posterior.parameters:
            raise AttributeError(f"The {self.family_} family has no sigma_draws_.")
        return self._posterior.parameters["sigma"].copy()

    def _predict(
        self,
        summary: Summary,
        rows: Binned,
        exposure: Any,
        *arguments: Any,
        by_row: tuple[np.ndarray, ...] = (),
    ) -> np.ndarray:
        posterior = self._posterior
        if exposure is not None and posterior.exposure_name is None:
            raise InputError("This model was fitted without an exposure, so it cannot predict with one.")
        exposures = row_exposures(exposure, rows.n_rows)
        return posterior.predict(
            summary, rows, *arguments, exposure=exposures, by_row=by_row, n_jobs=self.n_jobs
        )


def _as_numbers(given: Any, name: str) -> np.ndarray:
    try:
        numbers = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.ndim > 1 or np.isnan(numbers).any():
        raise InputError(f"{name} must be a number or a list of numbers, with no blanks.")
    return numbers

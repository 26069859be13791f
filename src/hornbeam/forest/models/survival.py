"""The methods of the survival forest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.families.scoring.durations import concordance
from hornbeam.forest.families.survival import Survival
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.forest.fitting.api import fit_survival
from hornbeam.forest.fitting.specification import PredictorSpec
from hornbeam.forest.fitting.targets import read_events, read_survival_target
from hornbeam.forest.models.base import PredictorModel
from hornbeam.forest.models.new_rows import as_numbers, column_or
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.quantiles import interval_ends
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.row_values import (
    column_and_value,
    given_values,
    read_weights,
    row_values,
    warn_if_misaligned,
)
from hornbeam.tablefile.given import open_table


class SurvivalModel(PredictorModel, PredictorSpec):
    _estimator = "SurvivalForest"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        event: Any = None,
        groups: Any = None,
        order: Any = None,
    ) -> Self:
        """Fit the model. In place of `y` or any argument after it, the name of a column of X will do.

        Args:
            X: A pandas or polars frame, a dict of columns, an array of (rows, columns), or the path of a
                table file, which may be larger than memory. It may hold text, dates and blanks.
            y: How long each row was observed, as numbers or as durations, which count in days. Or
                scikit-survival's structured array, in place of `event` too.
            sample_weight: How much each row counts: see the option `weights`.
            event: True or 1 where that time ended in the event, and false or 0 where it was censored. A
                column of other values is named as "COLUMN=VALUE".
            groups: Each row's centre or other group. Each gets a random intercept, or frailty.
            order: Each row's starting date or number in time. Scores are then for later rows.
        """
        y, event = _unpacked(y, event)
        inputs = self._inputs(X, y, weight=sample_weight, event=event, groups=groups, order=order)
        fit, events = fit_survival(inputs, self), inputs.values["event"]
        _, value = read_events(events, inputs.named.get("event"), is_named="event" in inputs.named)
        is_shown = (
            events.name is not None and fit.training.count_cases(fit.training.target.event, 2)[1] >= MIN_ROWS
        )
        event = f"{events.name} is {value}" if is_shown else None
        return self._keep(inputs, fit._replace(attributes=fit.attributes | {"event_": event}))

    @property
    def follow_up_(self) -> float:
        """About the longest time for which rows were observed. Later chances are extrapolated."""
        return self._family.follow_up

    @property
    def _family(self) -> Survival:
        return cast(Survival, self._posterior.family)

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        target = _target(y, None, n_rows)
        return np.column_stack([target.y, target.event])

    def predict(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """A risk score, which is the row's hazard over that of a typical training row: (rows,).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
        """
        return self._predict(Forecast.mean, self._rows(X, groups))

    def predict_survival(self, X: Any, times: Any, *, groups: Any = None) -> np.ndarray:
        """The chance of no event by each time, as (rows, times), or (rows,) for a single time.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            times: One time or a list of them, in the units of the fit.
            groups: As for `predict`.
        """
        return self._curves(X, times, groups, ())[..., 0]

    def predict_survival_interval(
        self, X: Any, times: Any, *, level: float = 0.9, groups: Any = None
    ) -> np.ndarray:
        """The low and high ends of central intervals for `predict_survival`, along a last axis.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            times: As for `predict_survival`.
            level: The probability of each interval.
            groups: As for `predict`.
        """
        return self._curves(X, times, groups, interval_ends(level))[..., 1:]

    def predict_median(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """The time by which half of such rows have the event: (rows,). Infinite if past the follow-up.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            groups: As for `predict`.
        """
        return self._predict(self._family.median_times, self._rows(X, groups))[:, 0]

    def predict_median_interval(self, X: Any, *, level: float = 0.9, groups: Any = None) -> np.ndarray:
        """The low and high ends of central intervals for `predict_median`: (rows, 2).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            level: The probability of each interval.
            groups: As for `predict`.
        """
        return self._predict(self._family.median_times, self._rows(X, groups), interval_ends(level))[:, 1:]

    def predict_draws(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """Draws of the hazard ratio, of which `predict` is the geometric mean: (rows, draws).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            groups: As for `predict`.
        """
        return self._predict(Forecast.mean_draws, self._rows(X, groups, for_draws=True))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None, groups: Any = None
    ) -> float:
        """Harrell's concordance of the risk scores: 0.5 by chance, and at most 1.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            y: As for `fit`.
            sample_weight: How much each row counts.
            event: As for `fit`.
            groups: As for `predict`.
        """
        warn_if_misaligned(X=X, y=y, sample_weight=sample_weight, event=event)
        risk = self.predict(X, groups=self._groups_to_score(groups))
        if isinstance(event, str):
            source = open_table(X)
            name, marked = column_and_value(event, source.names)
            event, _ = read_events(row_values(name, "The event", source), marked, is_named=True)
        target = _target(column_or(y, "y", X), event, len(risk))
        if sample_weight is not None:
            weights = given_values(column_or(sample_weight, "sample_weight", X), "sample_weight", len(risk))
            target = replace(target, weight=read_weights(weights))
        return concordance(target, risk, np.zeros(len(risk)))

    def _curves(
        self, X: Any, times: Any, groups: Any, probabilities: Sequence[float] | np.ndarray
    ) -> np.ndarray:
        times = as_numbers(times, "times")
        if not np.all((times >= 0) & (times < np.inf)):
            raise InputError("times must be finite and at least 0.")
        self._family.warn_if_late(times)
        found = self._predict(self._family.curves, self._rows(X, groups), times.ravel(), probabilities)
        return found if times.ndim else found[:, 0]


def _unpacked(y: Any, event: Any) -> tuple[Any, Any]:
    """The durations and the events, which may both come in scikit-survival's structured array."""
    fields = getattr(getattr(y, "dtype", None), "names", None) or ()
    flags = [name for name in fields if y.dtype[name].kind == "b"]
    if len(fields) == 2 and len(flags) == 1 and event is None:
        return y[fields[1 - fields.index(flags[0])]], y[flags[0]]
    if fields or event is None:
        raise InputError(
            "Give durations as y and which of them ended in the event as `event`, or else only a structured "
            "array of both. If none is censored, pass event=True."
        )
    return y, event


def _target(y: Any, event: Any, n_rows: int) -> SurvivalTarget:
    y, event = _unpacked(y, event)
    return read_survival_target(given_values(y, "y", n_rows), given_values(event, "event", n_rows))

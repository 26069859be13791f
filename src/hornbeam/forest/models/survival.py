"""The methods of the survival forest."""

import functools
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from hornbeam.checks import switch
from hornbeam.errors import InputError, suggest
from hornbeam.forest.families.scoring.durations import concordance
from hornbeam.forest.families.survival import Probabilities, Survival
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.forest.fitting.api import Fit, fit_survival
from hornbeam.forest.fitting.durations import Events, read_events, read_survival_target, with_one_spelling
from hornbeam.forest.fitting.specification import PredictorSpec
from hornbeam.forest.fitting.targets import rows_with_value
from hornbeam.forest.models.base import PredictorModel
from hornbeam.forest.models.new_rows import NewRows, as_numbers, column_or
from hornbeam.forest.models.privacy import is_code, stand_ins_like
from hornbeam.forest.models.survival_functions import in_days, survival_functions
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.quantiles import interval_ends
from hornbeam.rules.conditions import listed
from hornbeam.table.cells import Label
from hornbeam.table.columns import MIN_ROWS, as_labels
from hornbeam.table.labels import blank_rows, level_codes
from hornbeam.table.row_values import (
    DROP_OR_FILL,
    RowValues,
    column_and_value,
    given_values,
    read_weights,
    row_values,
    warn_if_misaligned,
)
from hornbeam.tablefile.given import open_table

_N_EVEN_TIMES = 60


class SurvivalModel(PredictorModel, PredictorSpec):
    _estimator = "SurvivalForest"

    # The causes as the fitted rows named them. The family has a stand-in for each very rare one.
    _causes: tuple[Label, ...] = ()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        event: Any = None,
        censored: Any = None,
        entry: Any = None,
        groups: Any = None,
        order: Any = None,
    ) -> Self:
        """Fit the model. In place of `y` or any value for each row, the name of a column of X will do.

        Args:
            X: A pandas or polars frame, a dict of columns, an array of (rows, columns), or the path of a
                table file, which may be larger than memory. It may hold text, dates and blanks.
            y: When each row's observation ended, as numbers or as durations, which count in days. Or
                scikit-survival's structured array, in place of `event` too.
            sample_weight: How much each row counts: see the option `weights`.
            event: True or 1 where that time ended in the event, and false or 0 where it was censored. Or a
                status, whose values that are not censored are competing causes. Any of them is then the
                event, unless one is named as "COLUMN=VALUE".
            censored: The value of `event` that means censored, or a list of such values. By default 0,
                false, or a word such as "alive" or "censored".
            entry: When each row came under observation, counted from the same origin as `y`.
            groups: Each row's centre or other group. Each gets a random intercept, or frailty.
            order: Each row's starting date or number in time. Scores are then for later rows.
        """
        y, event = _unpacked(y, event)
        inputs = self._inputs(
            X, y, weight=sample_weight, event=event, entry=entry, groups=groups, order=order
        )
        column, named = inputs.values["event"], inputs.named
        events = read_events(column, named.get("event"), censored, is_named="event" in named)
        self._keep(inputs, _with_shareable_names(fit_survival(inputs, self, events), events, column.name))
        self._causes = events.causes if len(events.causes) > 1 else ()
        return self

    @property
    def follow_up_(self) -> float:
        """About the longest time for which rows were observed. Later chances are extrapolated."""
        return self._family.follow_up

    @property
    def causes_(self) -> tuple[Any, ...]:
        """The causes that compete, or none if there is only one."""
        return self._causes or self._family.causes

    @property
    def unique_times_(self) -> np.ndarray:
        """Times that span the follow-up, evenly and at every turn of the curves. They are no rows' own."""
        family = self._family
        even = np.linspace(family.origin, family.follow_up, _N_EVEN_TIMES)
        before_steps = np.nextafter(family.periods.starts[family.periods.is_instant], 0)
        times = np.unique(np.concatenate([even, family.edges, before_steps]))
        return times[times <= family.follow_up]

    @property
    def _family(self) -> Survival:
        return cast(Survival, self._posterior.family)

    def predict(self, X: Any, *, groups: Any = None) -> np.ndarray:
        """A risk score, the row's hazard over a typical training row's, averaged over time: (rows,).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            groups: Each row's group. By default from X, if it has the fit's column of groups, or else new.
        """
        return self._predict(Forecast.mean, self._rows(X, groups))

    def predict_survival(self, X: Any, times: Any, *, groups: Any = None) -> np.ndarray:
        """The chance of no event by each time, as (rows, times), or (rows,) for a single time.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            times: One time or a list of them, in the units of the fit. Lengths of time count in days.
            groups: As for `predict`.
        """
        return self._over_time(self._family.curves, X, times, groups, ())[..., 0]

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
        return self._over_time(self._family.curves, X, times, groups, interval_ends(level))[..., 1:]

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, groups: Any = None
    ) -> np.ndarray:
        """Each row's `predict_survival` as a function of time, as scikit-survival's estimators give it.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            return_array: Give the chances at `unique_times_`, as (rows, times), in place of functions.
            groups: As for `predict`.
        """
        if switch("return_array", return_array):
            return self.predict_survival(X, self.unique_times_, groups=groups)
        rows = self._rows(X, groups)
        curves = functools.partial(_curves_of_some, self._posterior, rows)
        return survival_functions(curves, rows.binned.n_rows, self.unique_times_)

    def predict_incidence(self, X: Any, times: Any, *, cause: Any = None, groups: Any = None) -> np.ndarray:
        """The chance that a cause has struck by each time, before any other did: (rows, times).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            times: As for `predict_survival`.
            cause: One of `causes_`. By default the event, so that the result is 1 - `predict_survival`.
            groups: As for `predict`.
        """
        return 1 - self._over_time(self._family.curves, X, times, groups, (), self._place_of(cause))[..., 0]

    def predict_incidence_interval(
        self, X: Any, times: Any, *, cause: Any = None, level: float = 0.9, groups: Any = None
    ) -> np.ndarray:
        """The low and high ends of central intervals for `predict_incidence`, along a last axis.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            times: As for `predict_survival`.
            cause: As for `predict_incidence`.
            level: The probability of each interval.
            groups: As for `predict`.
        """
        ends, place = interval_ends(level)[::-1], self._place_of(cause)
        return 1 - self._over_time(self._family.curves, X, times, groups, ends, place)[..., 1:]

    def predict_restricted_mean(self, X: Any, horizon: Any, *, groups: Any = None) -> np.ndarray:
        """The mean time without the event up to a horizon, which is the area under `predict_survival`.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            horizon: One time, for a result of (rows,), or a list of them, for (rows, horizons).
            groups: As for `predict`.
        """
        return self._over_time(self._family.restricted_means, X, horizon, groups, (), name="horizon")[..., 0]

    def predict_restricted_mean_interval(
        self, X: Any, horizon: Any, *, level: float = 0.9, groups: Any = None
    ) -> np.ndarray:
        """The low and high ends of central intervals for `predict_restricted_mean`, along a last axis.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            horizon: As for `predict_restricted_mean`.
            level: The probability of each interval.
            groups: As for `predict`.
        """
        means, ends = self._family.restricted_means, interval_ends(level)
        return self._over_time(means, X, horizon, groups, ends, name="horizon")[..., 1:]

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
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        event: Any = None,
        censored: Any = None,
        entry: Any = None,
        groups: Any = None,
    ) -> float:
        """Harrell's concordance of the risk scores, over all pairs of rows: 0.5 by chance, and at most 1.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            y: As for `fit`.
            sample_weight: How much each row counts.
            event: As for `fit`. A row is compared with others until a competing cause ends it.
            censored: As for `fit`.
            entry: As for `fit`. Without it, every row counts as at risk from time 0.
            groups: As for `predict`.
        """
        warn_if_misaligned(X=X, y=y, sample_weight=sample_weight, event=event, entry=entry)
        risk = self.predict(X, groups=self._groups_to_score(groups))

        def values(given: Any, subject: str) -> RowValues:
            return given_values(column_or(given, subject, X), subject, len(risk))

        (y, event), marked = _unpacked(y, event), None
        if isinstance(event, str):
            source = open_table(X)
            name, marked = column_and_value(event, source.names)
            column = row_values(name, "The event", source)
        else:
            column = values(event, "event")
        events = self._events(column, marked, censored, is_named=isinstance(event, str))
        target = read_survival_target(
            values(y, "y"), events, None if entry is None else values(entry, "entry")
        )
        if sample_weight is not None:
            target = replace(target, weight=read_weights(values(sample_weight, "sample_weight")))
        return concordance(target, risk)

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        y, event = _unpacked(y, None)
        events = self._events(given_values(event, "event", n_rows), None, None, is_named=False)
        if events.causes != self.causes_ and self.causes_:
            raise InputError("This model has competing causes, so y must hold each row's cause.")
        target: SurvivalTarget = read_survival_target(given_values(y, "y", n_rows), events, None)
        return target.as_columns()

    def _events(self, column: RowValues, marked: str | None, censored: Any, *, is_named: bool) -> Events:
        """What ended some new rows. A status's values that are none of the fit's causes are censored."""
        cells = as_labels((column := with_one_spelling(column)).cells)
        column.refuse_rows(blank_rows(cells), "is blank", DROP_OR_FILL)
        if marked is not None:
            happened, value = rows_with_value(column, marked)
            return Events(happened.astype(np.int32), (value,), None, ())
        is_status = censored is None and not any(isinstance(label, bool) for label in cells.labels)
        if is_status and (codes := level_codes(cells, self.causes_)).any():
            return Events(codes, self.causes_, self._family.named, ())
        return read_events(column, None, censored, is_named=is_named)

    def _place_of(self, cause: Any) -> int | None:
        if cause is None:
            return None
        if not self.causes_:
            raise InputError("This model has no competing causes, so leave `cause` out.")
        (code,) = level_codes(as_labels(given_values([cause], "cause", 1).cells), self.causes_)
        if code == 0:
            raise InputError(f"{cause!r} is none of the causes. {suggest(cause, self.causes_)}")
        return int(code) - 1

    def _over_time(
        self,
        summary: Any,
        X: Any,
        times: Any,
        groups: Any,
        probabilities: Probabilities,
        *arguments: Any,
        name: str = "times",
    ) -> np.ndarray:
        times = _checked_times(self._family, times, name)
        found = self._predict(summary, self._rows(X, groups), times.ravel(), probabilities, *arguments)
        return found if times.ndim else found[:, 0]


def _checked_times(family: Survival, times: Any, name: str) -> np.ndarray:
    times = as_numbers(in_days(times), name)
    if not np.all((times >= 0) & (times < np.inf)):
        raise InputError(f"{name} must be finite and at least 0.")
    family.warn_if_late(times)
    return times


def _curves_of_some(posterior: Posterior, rows: NewRows, some: slice, times: np.ndarray) -> np.ndarray:
    family, groups = cast(Survival, posterior.family), None if rows.groups is None else rows.groups[some]
    times = _checked_times(family, times, "times")
    return posterior.predict(family.curves, rows.binned.take(some), times, groups=groups)[..., 0]


def _with_shareable_names(fit: Fit, events: Events, column: str | None) -> Fit:
    """The fit with `event_`. A name that under three rows have is kept out of it, and out of the causes."""
    counts = fit.training.count_cases(fit.training.target.cause_codes, len(events.causes) + 1)[1:]
    stand_ins = stand_ins_like("")
    names = [
        cause if count >= MIN_ROWS or is_code(cause) else next(stand_ins)
        for cause, count in zip(events.causes, counts, strict=True)
    ]
    family, event = cast(Survival, fit.posterior.family), None
    if counts[family.chosen()].sum() >= MIN_ROWS and (column is not None or family.causes):
        event = f"{column or 'the cause'} is {listed([str(name) for name in names[family.chosen()]], 'or')}"
    posterior = replace(fit.posterior, family=replace(family, causes=tuple(names) if family.causes else ()))
    return fit._replace(posterior=posterior, attributes=fit.attributes | {"event_": event})


def _unpacked(y: Any, event: Any) -> tuple[Any, Any]:
    """The durations and the events, which may both come in scikit-survival's structured array."""
    fields = getattr(getattr(y, "dtype", None), "names", None) or ()
    if len(fields) == 2 and event is None:
        first, second = (y[name] for name in fields)
        if second.dtype.kind == "b" and first.dtype.kind != "b":
            return first, second
        # Its events come first: as flags, or with competing causes as whole numbers beside real times.
        if first.dtype.kind + second.dtype.kind in ("bf", "bi", "bu", "bm", "if", "uf"):
            return second, first
    if fields or event is None:
        raise InputError(
            "Give durations as y and which of them ended in the event as `event`, or else only a structured "
            "array of both. If none is censored, pass event=True."
        )
    return y, event

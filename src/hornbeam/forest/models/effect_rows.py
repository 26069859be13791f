"""The rows over which an effect is averaged: those of the fit, or others with or without their outcomes."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.forest.families.treatment import Treatment
from hornbeam.forest.families.treatment_likelihood import TreatmentTarget
from hornbeam.forest.fitting.censored_effect import pseudo_outcomes, read_one_event
from hornbeam.forest.fitting.durations import read_durations
from hornbeam.forest.fitting.effects import comparison_of
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.fitting.treatments import counted_class, outcomes_as_fitted, treatments_as_fitted
from hornbeam.forest.inspection.effect_estimates import Comparison, Estimate, Grouping, assignment_of
from hornbeam.forest.inspection.effects import NO_OUTCOMES, TOO_FEW, AverageEffect, Wording, summarised
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.samplers.trees import Features
from hornbeam.table.cells import Quantities
from hornbeam.table.codes import Binned
from hornbeam.table.frequencies import weights_are_counts
from hornbeam.table.row_values import (
    RowValues,
    as_column,
    column_and_value,
    given_values,
    read_groups,
    read_weights,
    row_values,
    warn_if_misaligned,
)
from hornbeam.table.sources import Source
from hornbeam.tablefile.given import open_table

_ESTIMATES_KEPT = 4
_SAME_DRAWS = 1e-6  # Sums in another order differ by less than this share of the draws' range.


@dataclass(frozen=True)
class FittedRows:
    """The rows of a fit, for averages over masks and for its summary. No model file or pickle holds them."""

    source: Source
    binned: Binned | None  # of the source; None while the table is one that may be larger than memory
    is_kept: np.ndarray  # for each row of the user's table, whether `source` has it
    positions: np.ndarray  # of the comparisons' rows, in the user's table
    comparisons: tuple[Comparison, ...]  # of each contrast

    def __reduce__(self) -> tuple[Any, ...]:
        # The codes and residuals would give each row away, so a pickle holds None instead.
        return type(None), ()

    def __deepcopy__(self, memo: Any) -> "FittedRows":
        return self

    @property
    def places(self) -> np.ndarray:
        """Where the comparisons' rows are in the source."""
        return np.cumsum(self.is_kept)[self.positions] - 1

    def places_in(self, rows: Binned, own: Binned) -> np.ndarray | None:
        """Where the comparisons' rows are in `rows`, if those are the fitted table, with the codes `own`."""
        places = self.places
        if rows.n_rows == len(self.is_kept) != own.n_rows:
            rows, places = rows.take(np.flatnonzero(self.is_kept)), self.positions
        is_same = np.array_equal(rows.codes, own.codes) and np.array_equal(rows.wide_codes, own.wide_codes)
        return places if is_same else None


class Observed(NamedTuple):
    """What a user gave with other rows: each a column's name, a value for each row, or None."""

    y: Any = None
    treatment: Any = None
    event: Any = None
    sample_weight: Any = None
    groups: Any = None


@dataclass(frozen=True)
class Averager:
    """Averages one contrast over any mask of a table's rows."""

    posterior: Posterior
    wording: Wording
    comparison: Comparison
    rows: Binned
    places: np.ndarray  # of the comparison's rows in `rows`
    positions: np.ndarray  # of the comparison's rows in a mask
    n_rows: int  # of a mask
    n_jobs: int | None
    widening: float = 1.0  # a factor on every corrected average's error
    # The search for subgroups asks again for its latest masks, and each takes a pass over all the draws.
    _latest: dict[str | bytes, Estimate] = field(default_factory=dict, init=False)

    def estimate(self, among: Any) -> Estimate:
        """The estimate for the name of a standard average, or for a mask."""
        if not isinstance(among, str):
            mask = np.asarray(as_column(among, "among"))
            if mask.dtype != np.bool_ or mask.shape != (self.n_rows,):
                raise InputError(
                    f"among must be true or false for each of the {counted(self.n_rows, 'row')}."
                )
            among = mask[self.positions]
        elif among in ("treated", "untreated") and self.comparison.side is None:
            raise InputError(
                f"X does not say which of its rows are {among}. Give `treatment`, or a mask as `among`."
            )
        key = among if isinstance(among, str) else np.packbits(among).tobytes()
        if key not in self._latest:
            if len(self._latest) == _ESTIMATES_KEPT:
                del self._latest[next(iter(self._latest))]
            (found,) = self.comparison.estimates(self.posterior, self.rows, self.places, [among], self.n_jobs)
            self._latest[key] = found.widened(self.widening)
        return self._latest[key]

    def allowing_for_overfit(self, n_fitted: int) -> "Averager":
        """Widen the intervals if these are the fitted rows, whose residuals in the whole fit are too small.

        Only those rows, in any order, give the uncorrected draws that the fit kept. It also kept their
        cross-fitted average, whose error shows by how much the residuals fall short.
        """
        traces = self.posterior.traces
        if not (
            self.has_outcomes and "corrected_all" in traces and round(self.comparison.cases.sum()) == n_fitted
        ):
            return self
        own, kept = self.estimate("all"), traces["effect_all"]
        if np.abs(own.model_draws - kept).max() > _SAME_DRAWS * np.ptp(kept) or not (
            spread := np.ptp(own.draws())
        ):
            return self
        return replace(self, widening=max(1.0, np.ptp(traces["corrected_all"]) / spread))

    @property
    def has_outcomes(self) -> bool:
        return self.comparison.residuals is not None

    def average(self, among: Any, level: float) -> AverageEffect:
        is_observed = self.has_outcomes or self.comparison.grouping.clusters is not None
        name = among if isinstance(among, str) else "chosen"
        return summarised(
            name, self.estimate(among), level, self.wording, TOO_FEW if is_observed else NO_OUTCOMES
        )

    def row_weights(self) -> np.ndarray:
        """The weight of each row of a mask, which is 0 if the fit left it out."""
        return np.bincount(self.positions, self.comparison.weight, self.n_rows)

    def row_effects(self) -> np.ndarray:
        return self.posterior.predict(Forecast.mean, self.rows, n_jobs=self.n_jobs)


def compare_other_rows(model: Any, posterior: Posterior, X: Any, rows: Binned, given: Observed) -> Comparison:
    """What other rows show of one of the model's contrasts. By default, X may hold their outcomes."""
    named = getattr(model, "named_columns_", {})
    if named and all(each is None for each in given):
        # Rows that are yet to be treated lack those columns, or have blanks there, or are all of one arm.
        with contextlib.suppress(InputError):
            found = _compare(model, posterior, X, rows, Observed(*map(named.get, Observed._fields)))
            if found.can_correct:
                return found
    return _compare(model, posterior, X, rows, given)


def _compare(model: Any, posterior: Posterior, X: Any, rows: Binned, given: Observed) -> Comparison:
    family, whole, n_jobs = cast(Treatment, posterior.family), model._posterior, model.n_jobs
    _check_observed(family, given, getattr(model, "design_", {}))
    warn_if_misaligned(X=X, **given._asdict())
    source = open_table(X) if any(isinstance(each, str) for each in given) else None

    def values(role: str) -> tuple[RowValues, str | None]:
        """The values in a role, and any VALUE of COLUMN=VALUE."""
        own = getattr(given, role)
        if source is None or not isinstance(own, str):
            return given_values(own, role, rows.n_rows), None
        name, value = column_and_value(own, source.names)
        return row_values(name, role, source), value

    weight = np.ones(rows.n_rows) if given.sample_weight is None else read_weights(values("sample_weight")[0])
    are_counts = given.sample_weight is not None and _are_counts(model, weight, rows, given, values)
    if given.treatment is None:
        cases = weight if are_counts else (weight > 0).astype(float)
        return Comparison(family, assignment_of(whole, family, rows, n_jobs), weight, cases)
    treatment = treatments_as_fitted(values("treatment")[0], model.arms_)
    groups = None if given.groups is None else read_groups(values("groups")[0]).codes
    comparison = comparison_of(
        whole,
        family,
        rows,
        treatment,
        1 if family.arm is None else model.arms_.index(family.arm),
        weight=weight,
        are_counts=are_counts,
        grouping=Grouping.of(groups, treatment),
        n_jobs=n_jobs,
    )
    if given.y is None:
        return comparison
    if family.horizon is None or family.measure is None:
        y = outcomes_as_fitted(counted_class(*values("y")), model.outcome_classes_)
    else:
        durations = read_durations(values("y")[0])
        event = read_one_event(*values("event"), None, is_named=isinstance(given.event, str)).happened
        likelihood_weight = weight if are_counts else weight / weight.mean()
        target = TreatmentTarget(durations, likelihood_weight, treatment=treatment, event=event)
        used = np.flatnonzero(weight)
        training = Training(posterior.binner, Features.of(rows.take(used)), target.take(used), are_counts)
        y = np.zeros(rows.n_rows)
        y[used] = pseudo_outcomes(training, family.horizon, np.random.default_rng(0))[family.measure]
    alone = replace(posterior, companions=())
    return comparison.with_outcomes(y, alone.predict(family.outcomes_and_effects, rows, n_jobs=n_jobs))


def _are_counts(
    model: Any, weight: np.ndarray, rows: Binned, given: Observed, values: Callable[[str], Any]
) -> bool:
    """Settle the option `weights` for other rows, as a fit does. Without outcomes, no table shows counts."""
    roles = [role for role in ("treatment", "event", "groups") if getattr(given, role) is not None]
    columns = [*map(Quantities, rows.by_feature()), *(values(role)[0].cells for role in roles)]
    outcome = np.zeros(rows.n_rows) if given.y is None else values("y")[0].cells[0]
    return weights_are_counts(model.weights, weight, outcome, columns)


def _check_observed(family: Treatment, given: Observed, design: dict[str, str | None]) -> None:
    if given.y is None:
        if given.event is not None:
            raise InputError("Events need their durations, as `y`.")
    elif given.treatment is None:
        raise InputError("Outcomes correct an average only with the rows' treatments. Give `treatment` too.")
    elif not family.predicts_outcomes:
        raise InputError(
            "An earlier release fitted this model, and kept too little of it to use `y`. Fit again."
        )
    elif family.horizon is None and given.event is not None:
        raise InputError("This model's outcome is not censored, so it takes no `event`.")
    elif family.horizon is not None and given.event is None:
        raise InputError("This model's outcome is censored. Say which rows had the event, as `event`.")
    elif "groups" in design and given.groups is None:
        raise InputError(
            "This model was fitted with groups, without which an interval is too narrow. Give these rows' "
            "`groups` too."
        )
    elif "weight" in design and given.sample_weight is None:
        raise InputError(
            "This model was fitted with weights. Give these rows' `sample_weight` too, or ones if they count "
            "alike."
        )

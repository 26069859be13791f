"""Averages of a treatment's effect: how they are worded, and how a posterior keeps the standard ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from hornbeam.display import counted, format_number, format_percent
from hornbeam.document import Document, Result, TextTable
from hornbeam.errors import warn
from hornbeam.forest.families.treatment import Treatment
from hornbeam.forest.inspection.effect_estimates import (
    MOST_UNSUPPORTED,
    STANDARD,
    Comparison,
    Estimate,
    assignment_of,
)
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.table.cells import Label
from hornbeam.table.codes import Binned

CURVE_SLOPES = ("slope_below", "slope_above")  # the traces that only a curved response to a dose has

_ROWS_CHECKED = 5000
_ROWS = {"all": "all rows", "chosen": "these rows", "overlap": "the rows that overlap"}


class Wording(NamedTuple):
    """What an effect is of and on, in words."""

    cause: str  # "drug = A, rather than placebo"
    outcome: str  # "the chance that status is cured"
    in_points: bool  # The outcome is a probability, so people read the effect in percentage points.
    arm: Label | None  # in words; None unless the model has several
    is_dose: bool

    @classmethod
    def of(cls, posterior: Posterior, target_name: str | None, attributes: Mapping[str, Any]) -> Self:
        family, outcome = cast(Treatment, posterior.family), target_name or "y"
        name, arms, classes = (attributes[each] for each in ("treatment_name_", "arms_", "outcome_classes_"))
        if family.is_dose:
            cause = f"one more unit of {name or 'the dose'}"
        else:
            arm = arms[1] if family.arm is None else family.arm
            cause = f"{name or 'treatment'} = {arm}, rather than {arms[0]}"
        if family.horizon is not None:
            time = f"{target_name or 'time'} = {format_number(family.horizon, 6)}"
            is_chance = family.measure == "survival"
            outcome = (
                f"the chance of survival past {time}" if is_chance else f"the mean survival up to {time}"
            )
        elif classes:
            outcome = (
                f"the chance of {outcome}"
                if classes[1] is True
                else f"the chance that {outcome} is {classes[1]}"
            )
        in_points = bool(classes) or family.measure == "survival"
        # "The effect of 2" would read as the effect's size.
        label = family.arm if isinstance(family.arm, str | None) else f"{name or 'treatment'} = {family.arm}"
        return cls(cause, outcome, in_points, label, family.is_dose)

    @property
    def factor(self) -> int:
        return 100 if self.in_points else 1

    @property
    def unit(self) -> str:
        return " percentage points" if self.in_points else ""

    @property
    def heading(self) -> str:
        """The heading of a table's column of effects."""
        return "Effect in points" if self.in_points else "Effect"

    @property
    def axis(self) -> str:
        return f"effect on {self.outcome}{', in percentage points' if self.in_points else ''}"

    def number(self, effect: float, digits: int = 3) -> str:
        return format_number(self.factor * effect, digits)


@dataclass(frozen=True, eq=False, repr=False)
class AverageEffect(Result):
    """The average effect of a treatment in some rows: the result of `average_effect`.

    Attributes:
        among: Which rows: "all", "treated", "untreated", "overlap" or "chosen".
        n_rows: The number of those rows, or with counts as weights, of their cases.
        mean: The estimate: in the outcome's units, or as a change in its probability.
        low: The low end of its central interval.
        high: The high end of that interval.
        level: The probability of the interval.
        probability_positive: The share of the draws that are above 0.
        unsupported: The share of the rows that have hardly any counterparts under other treatments.
        corrected: Whether the rows' outcomes corrected it. If not, it is shrunk as the rows' effects are.
        draws: Draws of the average: (draws,). Differences between averages are draws too.
    """

    among: str
    n_rows: int
    mean: float
    low: float
    high: float
    level: float
    probability_positive: float
    unsupported: float
    corrected: bool
    draws: np.ndarray
    _wording: Wording
    _why_uncorrected: str = ""

    @property
    def outcome(self) -> str:
        """What the effect is on, in words such as "the chance that status is cured"."""
        return self._wording.outcome

    @property
    def answerable(self) -> bool:
        """False if over a fifth of the rows lack counterparts, so that the figure is an extrapolation."""
        return self.unsupported <= MOST_UNSUPPORTED

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the figure should know."""
        if not self.answerable:
            rows = _ROWS.get(self.among, f"{self.among} rows")
            cause = (
                f"{format_percent(self.unsupported)} of them have {_no_counterparts(self._wording.is_dose)}"
            )
            return (f"The data cannot answer for {rows}: {cause}.",)
        if not self.corrected:
            cause = self._why_uncorrected
            return (f"This average is not corrected by the outcomes, so it may be too sure: {cause}.",)
        return ()

    def to_dict(self) -> dict[str, Any]:
        """The figures as strict JSON, with `outcome`, `answerable` and `notes`, and without the draws."""
        figures = {name: value for name, value in vars(self).items() if name != "draws" and name[0] != "_"}
        return figures | {"outcome": self.outcome, "answerable": self.answerable, "notes": list(self.notes)}

    def _document(self, *, in_full: bool) -> Document:
        wording = self._wording
        low, mean, high = (wording.number(figure, 4) for figure in (self.low, self.mean, self.high))
        rows = counted(self.n_rows, "row" if self.among in ("all", "overlap") else f"{self.among} row")
        rows += ", weighted by overlap" if self.among == "overlap" else ""
        of = "" if wording.arm is None else f" of {wording.cause},"
        if wording.is_dose:
            of = f" of {wording.cause}"
        on = "" if self.outcome == "y" else f" on {self.outcome},"
        interval = f"{100 * self.level:g}% interval {low} to {high}"
        answer = f"Average effect{of}{on} in {rows}: {mean}{wording.unit} ({interval})."
        return Document("average", "The average effect", [answer], notes=self.notes)


def standard_names(family: Treatment) -> tuple[str, ...]:
    """The averages that a fit keeps. No row is untreated by a dose."""
    return ("all", "overlap") if family.is_dose else STANDARD


def with_standard_averages(
    posterior: Posterior, comparison: Comparison, rows: Binned, n_jobs: int | None
) -> tuple[Posterior, dict[str, dict[str, Any]]]:
    """Add the standard averages as traces, which a model file keeps. Also return their overlap."""
    names, traces, overlap = standard_names(comparison.family), dict(posterior.traces), {}
    estimates = comparison.estimates(posterior, rows, np.arange(rows.n_rows), names, n_jobs)
    for among, estimate in zip(names, estimates, strict=True):
        traces[f"effect_{among}"] = estimate.model_draws
        if estimate.is_corrected:
            traces[f"corrected_{among}"] = estimate.draws()
        overlap[among] = {"n_rows": estimate.n_rows, "unsupported": estimate.unsupported}
    if estimates[0].is_answerable and (slopes := comparison.slopes_of_a_curve(estimates[0])):
        traces |= {name: slope.draws() for name, slope in zip(CURVE_SLOPES, slopes, strict=True)}
    return replace(posterior, traces=dict(sorted(traces.items()))), overlap


def standard_average(
    posterior: Posterior, among: str, overlap: Mapping[str, Any], level: float, wording: Wording
) -> AverageEffect:
    """One of the averages that `with_standard_averages` kept, given its own overlap."""
    corrected = posterior.traces.get(f"corrected_{among}")
    draws = posterior.traces[f"effect_{among}"] if corrected is None else corrected
    cause = TOO_FEW if cast(Treatment, posterior.family).has_baseline else "an earlier release fitted it"
    found = summarised(
        among, Estimate(overlap["n_rows"], overlap["unsupported"], draws), level, wording, cause
    )
    return replace(found, corrected=corrected is not None)


TOO_FEW = "these rows hold too few of each treatment, or too few groups, to correct it"
NO_OUTCOMES = "to correct it, give these rows' outcomes and treatments as `y` and `treatment`"


def summarised(
    among: str, estimate: Estimate, level: float, wording: Wording, why_uncorrected: str
) -> AverageEffect:
    draws = estimate.draws()
    mean, ends = float(draws.mean()), draw_quantiles(draws, interval_ends(level))
    if wording.in_points and not wording.is_dose:
        mean, ends = min(max(mean, -1.0), 1.0), ends.clip(-1, 1)
    low, high = ends.tolist()
    return AverageEffect(
        among,
        estimate.n_rows,
        mean,
        low,
        high,
        level,
        float(np.mean(draws > 0)),
        estimate.unsupported,
        estimate.is_corrected,
        draws.copy(),
        wording,
        why_uncorrected,
    )


def warn_of_guesses(posterior: Posterior, rows: Binned, contrasts: Sequence[Posterior]) -> None:
    """Warn if, in some of the posterior's contrasts, the effects of many of these rows are extrapolations."""
    families = [cast(Treatment, each.family) for each in contrasts]
    rows = rows.take(np.arange(0, rows.n_rows, rows.n_rows // _ROWS_CHECKED + 1))
    for family in {family.arm: family for family in families}.values():
        share = float(assignment_of(posterior, family, rows, 1).is_unsupported.mean()) if rows.n_rows else 0.0
        if share > MOST_UNSUPPORTED:
            of = "" if family.arm is None else f" of {family.arm}"
            warn(
                f"The effect{of} is a guess for {format_percent(share)} of these rows: the fit's table had "
                f"{_no_counterparts(family.is_dose)} for them."
            )


def _no_counterparts(is_dose: bool) -> str:
    return f"hardly any counterparts {'at other doses' if is_dose else 'in the other arm'}"


def averages_table(averages: Mapping[str, AverageEffect]) -> TextTable:
    rows = []
    for among, effect in averages.items():
        mean, low, high = map(effect._wording.number, (effect.mean, effect.low, effect.high))
        figures = (mean, f"{low} to {high}") if effect.answerable else ("cannot say", "")
        rows.append([among, f"{effect.n_rows:,}", *figures, format_percent(effect.unsupported)])
    interval = f"{100 * effect.level:g}% interval"
    return TextTable(["Among", "Rows", effect._wording.heading, interval, "Without counterparts"], rows)

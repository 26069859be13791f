"""Averages of a treatment's effect, and whether the rows can support them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.display import counted, format_number, format_percent
from hornbeam.document import Document, Result, TextTable
from hornbeam.errors import InputError
from hornbeam.forest.families.target import TreatmentTarget
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.parallel.tasks import map_tasks
from hornbeam.table.codes import Binned

ARMS = ("all", "treated", "untreated")

_MOST_UNSUPPORTED = 0.2


class _Average(NamedTuple):
    n_rows: int
    unsupported: float  # the share of the rows that lack counterparts
    draws: np.ndarray  # of the rows' average effect


@dataclass(frozen=True, eq=False, repr=False)
class AverageEffect(Result):
    """The average effect of a treatment in some rows: the result of `average_effect`.

    Attributes:
        among: Which rows: "all", "treated", "untreated" or "chosen".
        n_rows: The number of those rows.
        mean: The posterior mean: in the outcome's units, or as a change in its probability.
        low: The low end of its central interval.
        high: The high end of that interval.
        level: The probability of the interval.
        probability_positive: The share of the draws that are above 0.
        unsupported: The share of the rows that have hardly any counterparts in the other arm.
        draws: The average in each draw: (draws,). Differences between averages are draws too.
    """

    among: str
    n_rows: int
    mean: float
    low: float
    high: float
    level: float
    probability_positive: float
    unsupported: float
    draws: np.ndarray

    @property
    def answerable(self) -> bool:
        """False if over a fifth of the rows lack counterparts, so that the figure is an extrapolation."""
        return self.unsupported <= _MOST_UNSUPPORTED

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the figure should know."""
        if self.answerable:
            return ()
        rows = "these rows" if self.among == "chosen" else f"{self.among} rows"
        cause = f"{format_percent(self.unsupported)} of them have hardly any counterparts in the other arm"
        return (f"The data cannot answer for {rows}: {cause}.",)

    def to_dict(self) -> dict[str, Any]:
        """The figures as strict JSON, with `answerable` and `notes`, and without the draws."""
        figures = {name: value for name, value in vars(self).items() if name != "draws"}
        return figures | {"answerable": self.answerable, "notes": list(self.notes)}

    def _less(self, other: "AverageEffect") -> "AverageEffect":
        """The difference from the average of other rows. It is answerable only if both averages are."""
        unsupported = max(self.unsupported, other.unsupported)
        difference = _Average(self.n_rows + other.n_rows, unsupported, self.draws - other.draws)
        return _summarised("chosen", difference, self.level)

    def _document(self, *, in_full: bool) -> Document:
        low, mean, high = map(format_number, (self.low, self.mean, self.high))
        rows = counted(self.n_rows, "row" if self.among == "all" else f"{self.among} row")
        answer = f"Average effect in {rows}: {mean} ({100 * self.level:g}% interval {low} to {high})."
        return Document("average", "The average effect", [answer], notes=self.notes)


def with_standard_averages(
    posterior: Posterior, rows: Binned, target: TreatmentTarget, n_jobs: int | None
) -> tuple[Posterior, dict[str, dict[str, Any]]]:
    """Add the average in each of `ARMS` as a trace, which a model file keeps. Also return their overlap."""
    treated = _average(posterior, rows, target.row_weights * target.treated, n_jobs)
    untreated = _average(posterior, rows, target.row_weights * ~target.treated, n_jobs)
    share = target.average(target.treated)
    both = _Average(
        rows.n_rows,
        share * treated.unsupported + (1 - share) * untreated.unsupported,
        share * treated.draws + (1 - share) * untreated.draws,
    )
    averages = dict(zip(ARMS, (both, treated, untreated), strict=True))
    traces = {**posterior.traces, **{f"effect_{arm}": each.draws for arm, each in averages.items()}}
    overlap = {
        arm: {"n_rows": each.n_rows, "unsupported": each.unsupported} for arm, each in averages.items()
    }
    return replace(posterior, traces=traces), overlap


def standard_average(
    posterior: Posterior, arm: str, overlap: Mapping[str, Mapping[str, Any]], level: float
) -> AverageEffect:
    """One of the averages that `with_standard_averages` kept."""
    average = _Average(overlap[arm]["n_rows"], overlap[arm]["unsupported"], posterior.traces[f"effect_{arm}"])
    return _summarised(arm, average, level)


def average_over(
    posterior: Posterior, rows: Binned, weights: np.ndarray, among: str, level: float, n_jobs: int | None
) -> AverageEffect:
    """The weighted average effect in any rows."""
    if not weights.any():
        raise InputError("There are no rows to average over.")
    return _summarised(among, _average(posterior, rows, weights, n_jobs), level)


def _summarised(among: str, average: _Average, level: float) -> AverageEffect:
    n_rows, unsupported, draws = average
    low, high = draw_quantiles(draws, interval_ends(level)).tolist()
    mean, positive = float(draws.mean()), float(np.mean(draws > 0))
    return AverageEffect(among, n_rows, mean, low, high, level, positive, unsupported, draws.copy())


def _average(posterior: Posterior, rows: Binned, weights: np.ndarray, n_jobs: int | None) -> _Average:
    """Average the rows of positive weight, a block at a time."""
    used, size = np.flatnonzero(weights), posterior.rows_per_task()
    blocks = ((rows.take(part), weights[part]) for part in np.split(used, range(size, len(used), size)))
    sums = sum(map_tasks(_sum_block, blocks, shared=(posterior,), n_jobs=n_jobs)) / weights.sum()
    return _Average(len(used), float(sums[0]), sums[1:])


def _sum_block(posterior: Posterior, block: tuple[Binned, np.ndarray]) -> Any:
    rows, weights = block
    forecast = Forecast(posterior, rows)
    by_row = np.column_stack([forecast.family.is_unsupported(forecast), forecast.mean_draws()])
    return np.einsum("i,ij->j", weights, by_row)


def averages_table(averages: Mapping[str, AverageEffect]) -> TextTable:
    rows = []
    for among, effect in averages.items():
        mean, low, high = (format_number(figure, 3) for figure in (effect.mean, effect.low, effect.high))
        figures = (mean, f"{low} to {high}") if effect.answerable else ("cannot say", "")
        rows.append([among, f"{effect.n_rows:,}", *figures, format_percent(effect.unsupported)])
    return TextTable(
        ["Among", "Rows", "Effect", f"{100 * effect.level:g}% interval", "Without counterparts"], rows
    )

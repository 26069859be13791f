"""Averages of a treatment's effect, and whether the rows can support them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from hornbeam.display import counted, format_number, format_percent, printable
from hornbeam.forest.families.treatment import Treatment
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.quantiles import draw_quantiles, interval_ends
from hornbeam.parallel.tasks import map_tasks
from hornbeam.table.codes import Binned

# A row has no counterpart where the other arm's odds are under this, and under `_RARER` of their usual size.
_LEAST_ODDS, _RARER = 0.05, 0.2
_MOST_UNSUPPORTED = 0.2


class EffectSums(NamedTuple):
    """What an average needs of some rows."""

    n_rows: int
    unsupported: float  # the share of them without counterparts
    draws: np.ndarray  # of their average effect


@dataclass(frozen=True, eq=False, repr=False)
class AverageEffect:
    """The average effect of a treatment in some rows: the result of `average_effect`.

    Attributes:
        among: Which rows: "all", "treated", "untreated" or "chosen".
        n_rows: How many they are.
        mean: The posterior mean: in the outcome's units, or as a change in its probability.
        low: The low end of its central interval.
        high: The high end.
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

    def to_dict(self) -> dict[str, Any]:
        """The figures as strict JSON, with `answerable` and without the draws."""
        figures = {name: value for name, value in vars(self).items() if name != "draws"}
        return figures | {"answerable": self.answerable}

    def __repr__(self) -> str:
        low, mean, high = map(format_number, (self.low, self.mean, self.high))
        rows = counted(self.n_rows, f"{self.among} row".removeprefix("all "))
        text = f"Average effect in {rows}: {mean} ({100 * self.level:g}% interval {low} to {high})."
        return printable(text if self.answerable else f"{text} {no_answer(self)}")


def no_answer(effect: AverageEffect) -> str:
    rows = "these rows" if effect.among == "chosen" else f"{effect.among} rows"
    share = format_percent(effect.unsupported)
    return (
        f"The data cannot answer for {rows}: {share} of them have hardly any counterparts in the other arm."
    )


def summarised(among: str, sums: EffectSums, level: float) -> AverageEffect:
    low, high = draw_quantiles(sums.draws, interval_ends(level)).tolist()
    mean, positive = float(sums.draws.mean()), float(np.mean(sums.draws > 0))
    return AverageEffect(
        among, sums.n_rows, mean, low, high, level, positive, sums.unsupported, sums.draws.copy()
    )


def effect_sums(posterior: Posterior, rows: Binned, weights: np.ndarray, n_jobs: int | None) -> EffectSums:
    """Of the rows of positive weight, a block at a time."""
    used, size = np.flatnonzero(weights), posterior.rows_per_task()
    blocks = ((rows.take(part), weights[part]) for part in np.split(used, range(size, len(used), size)))
    sums = sum(map_tasks(_sum_block, blocks, shared=(posterior,), n_jobs=n_jobs)) / weights.sum()
    return EffectSums(len(used), float(sums[0]), sums[1:])


def _sum_block(posterior: Posterior, block: tuple[Binned, np.ndarray]) -> Any:
    forecast = Forecast(posterior, block[0])
    return np.einsum("i,ij->j", block[1], np.column_stack([is_unsupported(forecast), forecast.mean_draws()]))


def propensities(forecast: Forecast) -> np.ndarray:
    return expit(_family(forecast).logits(forecast))


def is_unsupported(forecast: Forecast) -> np.ndarray:
    """A rare treatment is no lack of overlap if it is equally rare everywhere."""
    family, least = _family(forecast), np.log(_LEAST_ODDS)
    logits, usual = family.logits(forecast), family.propensity_offset
    return (logits < min(least, usual + np.log(_RARER))) | (-logits < min(least, np.log(_RARER) - usual))


def _family(forecast: Forecast) -> Treatment:
    assert isinstance(forecast.family, Treatment)
    return forecast.family


def averages_table(averages: Mapping[str, AverageEffect]) -> tuple[list[str], list[list[str]]]:
    rows = []
    for among, effect in averages.items():
        mean, low, high = (format_number(figure, 3) for figure in (effect.mean, effect.low, effect.high))
        figures = (mean, f"{low} to {high}") if effect.answerable else ("cannot say", "")
        rows.append([among, f"{effect.n_rows:,}", *figures, format_percent(effect.unsupported)])
    return ["Among", "Rows", "Effect", f"{100 * effect.level:g}% interval", "Without counterparts"], rows

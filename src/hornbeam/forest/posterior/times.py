"""Which of a model's columns tells the time, and how far new rows lie past the fitted ones."""

import re
from datetime import date

import numpy as np

from hornbeam.forest.families.drift import Drift
from hornbeam.table.binning import Binner, Feature
from hornbeam.table.cells import SECONDS_PER_DAY
from hornbeam.table.columns import Column, Table

SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
FAR = 0.25  # the horizon up to which forecasts are tested

# Names of a number that counts periods, each with the most that it reaches if it is cyclic, as the
# months of a year are. A time may well be a duration, so it must look like a year.
_CYCLES = {"year": 12, "yr": 12, "quarter": 4, "month": 12, "week": 53, "day": 366, "period": 13, "date": 31}
_TIME_NAME = re.compile(
    rf"(?:fiscal|calendar|survey|year)?[ _.]?({'|'.join(_CYCLES)}|time)[ _.]?(?:no|num|number|index)?"
)
_YEARS = (1800, 2200)


def time_feature(binner: Binner) -> int | None:
    """The position of the date or year that ends latest, or else of the finest count of periods, or None."""
    ranks = {index: rank for index, each in enumerate(binner.features) if (rank := _rank_as_time(each))}
    return max(ranks, key=ranks.__getitem__, default=None)


def can_tell_time(feature: Feature) -> bool:
    """Whether the feature is an ordered column whose bins show how long a period is."""
    return feature.part is None and len(feature.edges) > 1


def are_years(feature: Feature) -> bool:
    return bool(_YEARS[0] < feature.edges[0] <= feature.edges[-1] < _YEARS[1])


def shown_time(column: Column, value: float) -> str:
    time = column.to_python(value)
    if isinstance(time, date):
        return f"{time:%Y-%m-%d}"
    return f"{time:.6g}" if isinstance(time, float) else str(time)


def horizons_of(binner: Binner, drift: Drift | None, table: Table) -> np.ndarray | None:
    """How far each row lies past the last fitted time, as a share of the fitted span. None if no row does."""
    if drift is None:
        return None
    if drift.feature is None:
        return np.ones(table.n_rows)
    feature = binner.features[drift.feature]
    (first, last), times = feature.span, table.values(feature.column_index)
    is_late = np.isfinite(times) & (times - last > last - feature.edges[-1])
    return np.where(is_late, (times - last) / (last - first), 0.0) if is_late.any() else None


def _rank_as_time(feature: Feature) -> tuple[float, int] | None:
    """If the feature may tell the time: the year of its last edge, or 0 if that is unknown, and its bins."""
    if feature.part or not len(edges := feature.edges):
        return None
    if feature.column.kind in ("date", "datetime"):
        return 1970 + edges[-1] / SECONDS_PER_YEAR, feature.n_bins
    if feature.column.kind != "number" or not (name := _TIME_NAME.fullmatch(feature.column.name.lower())):
        return None
    if are_years(feature):
        return edges[-1], feature.n_bins
    return (0, feature.n_bins) if edges[-1] > _CYCLES.get(name[1], np.inf) else None

"""Which of a model's columns tells the time, and how far new rows lie past the fitted ones."""

import re

import numpy as np

from hornbeam.forest.families.drift import Drift
from hornbeam.table.binning import Binner, Feature
from hornbeam.table.columns import Table
from hornbeam.table.sources import SECONDS_PER_DAY

FAR = 0.25  # the horizon up to which forecasts are tested

_YEAR_NAME = re.compile(r"(?i)(fiscal|calendar|survey)?[ _.]?(year|yr)|date|time|period")
_YEARS = (1800, 2200)


def time_feature(binner: Binner) -> int | None:
    """The position of the feature that is a date or a year and that ends latest. None if there is none."""
    years = [_last_year(feature) for feature in binner.features]
    return years.index(max(years)) if any(years) else None


def can_tell_time(feature: Feature) -> bool:
    """Whether the feature is an ordered column whose bins show how long a period is."""
    return feature.part is None and len(feature.edges) > 1


def horizons_of(binner: Binner, drift: Drift | None, table: Table) -> np.ndarray | None:
    """How far each row lies past the last fitted time, as a share of the fitted span. None if no row does."""
    if drift is None:
        return None
    if drift.feature is None:
        return np.ones(table.n_rows)
    feature = binner.features[drift.feature]
    (first, last), times = feature.bin_middles()[[0, -1]], table.values(feature.column_index)
    is_late = np.isfinite(times) & (times - last > last - feature.edges[-1])
    return np.where(is_late, (times - last) / (last - first), 0.0) if is_late.any() else None


def _last_year(feature: Feature) -> float:
    """The year of the last edge, if the feature is a date or is named and numbered as a year. Else 0."""
    if feature.part or not len(edges := feature.edges):
        return 0.0
    if feature.column.kind in ("date", "datetime"):
        return 1970 + edges[-1] / (365.25 * SECONDS_PER_DAY)
    is_year = _YEAR_NAME.fullmatch(feature.column.name) and _YEARS[0] < edges[0] <= edges[-1] < _YEARS[1]
    return edges[-1] if is_year else 0.0

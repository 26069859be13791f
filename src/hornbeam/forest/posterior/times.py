"""Which of a model's columns tells the time."""

import re

from hornbeam.table.binning import Binner, Feature
from hornbeam.table.sources import SECONDS_PER_DAY

_YEAR_NAME = re.compile(r"(?i)(fiscal|calendar|survey)?[ _.]?(year|yr)|date|time|period")
_YEARS = (1800, 2200)


def time_feature(binner: Binner) -> int | None:
    """The position of the feature that is a date or a year and that ends latest. None if there is none."""
    years = [_last_year(feature) for feature in binner.features]
    return years.index(max(years)) if any(years) else None


def _last_year(feature: Feature) -> float:
    """The year of the last edge, if the feature is a date or is named and numbered as a year. Else 0."""
    if feature.part or not len(edges := feature.edges):
        return 0.0
    if feature.column.kind in ("date", "datetime"):
        return 1970 + edges[-1] / (365.25 * SECONDS_PER_DAY)
    is_year = _YEAR_NAME.fullmatch(feature.column.name) and _YEARS[0] < edges[0] <= edges[-1] < _YEARS[1]
    return edges[-1] if is_year else 0.0

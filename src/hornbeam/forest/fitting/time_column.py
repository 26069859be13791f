"""Which feature tells the training rows' time, and which times are outliers or placeholders."""

from typing import NamedTuple

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import warn
from hornbeam.forest.fitting.gaps import beyond_gap
from hornbeam.forest.posterior.times import are_years, can_tell_time, shown_time, time_feature
from hornbeam.table.binning import FIRST_PLACEHOLDER, Binner, are_real_dates, find_edges
from hornbeam.table.columns import MIN_ROWS, Table

_LEAST_PERIODS = 8  # Fewer evenly filled values are more often weekdays, a scale or a design.
_CYCLES = (12, 24)  # Months and hours fill their periods evenly too, but are cyclic.
_UNEVEN = 0.25  # the share of periods that may be skipped, and of chance's variance that their sizes may have


class Time(NamedTuple):
    feature: int
    # Otherwise it only may be a time. Intervals widen beyond it, but later rows do not give the scores.
    is_sure: bool = True


def find_time(binner: Binner, table: Table) -> Time | None:
    """A date or a column that is named as a time; or else whole numbers that are years, or fill periods."""
    if (named := time_feature(binner)) is not None:
        return Time(named) if can_tell_time(binner.features[named]) else None
    ranks = {}
    for index, feature in enumerate(binner.features):
        # Edges lie halfway between values, so they show which columns need not be read.
        is_whole = feature.column.kind == "number" and not np.any(feature.edges % 0.5)
        if is_whole and can_tell_time(feature):
            of_years = are_years(feature)
            is_even = _fills_periods(table.values(feature.column_index), 0 if of_years else _LEAST_PERIODS)
            if of_years or is_even:
                ranks[index] = of_years, is_even, feature.n_bins
    best = max(ranks, key=ranks.__getitem__, default=None)
    return None if best is None else Time(best, all(ranks[best]))


def without_placeholders(table: Table) -> Table:
    """The table with blanks for dates such as 9999-12-31, as `Binner.read` will make them in new rows.

    However many rows hold one, it is no time, and would be the end from which forecasts count.
    """
    for index, column in enumerate(table.schema.columns):
        if column.kind in ("date", "datetime"):
            times = table.values(index)
            is_far = times >= FIRST_PLACEHOLDER
            if is_far.any() and are_real_dates(column, find_edges(times[~is_far], MIN_ROWS)):
                shown, rows = shown_time(column, times[is_far].min()), counted(int(is_far.sum()), "row")
                warn(
                    f"Column {column.name!r} has a placeholder such as {shown} in {rows}. "
                    "Such a date counts as a blank."
                )
                table = table.blank_from(index, FIRST_PLACEHOLDER)
    return table


def without_outlying_times(table: Table, binner: Binner, order_name: str | None) -> Table | None:
    """The table with blanks for the few times that lie far beyond the rest, or None if it has none.

    Such a row would share the last bin, whose level every forecast takes.
    """
    named = time_feature(binner)
    names = {order_name, None if named is None else binner.features[named].column.name}
    mended = None
    for index, column in enumerate(table.schema.columns):
        if column.name in names and column.kind != "category":
            times = table.values(index)
            times = times[np.isfinite(times)]
            far = times[beyond_gap(times)] if len(times) else times
            if len(far) and len(far := far[far > np.median(times)]):
                warn(
                    f"Column {column.name!r} has {counted(len(far), 'time')} far beyond all the others, "
                    f"from {shown_time(column, far.min())}. Such a time counts as a blank."
                )
                mended = (mended or table).blank_from(index, far.min())
    return mended


def _fills_periods(values: np.ndarray, least_periods: int) -> bool:
    """Whether the values are evenly spaced, and share the rows far more equally than chance would."""
    periods, sizes = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(periods) < least_periods or (periods[0] in (0, 1) and np.ptp(periods) + 1 in _CYCLES):
        return False
    steps = np.diff(periods)
    return bool(np.mean(steps != np.median(steps)) < _UNEVEN and sizes.var() < _UNEVEN * sizes.mean())

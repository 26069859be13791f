"""Notices for levels that the fit never saw, and for dates far beyond it."""

import numpy as np

from hornbeam.display import format_percent
from hornbeam.errors import warn
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.times import FAR, shown_time
from hornbeam.table.binning import Binner
from hornbeam.table.codes import Binned
from hornbeam.table.columns import Table

_MIN_UNSEEN, _UNSEEN_SHARE = 5, 0.1


def warn_of_unseen_levels(binner: Binner, table: Table, rows: Binned, code_shares: np.ndarray) -> None:
    """Warn of a category in which many more rows have no known level than in training.

    `code_shares` holds the training rows' share of each code, for one feature after another.
    """
    if rows.n_rows < _MIN_UNSEEN:
        return
    blank_shares = code_shares[np.cumsum(rows.n_bins) - rows.n_bins]
    for feature, codes, before in zip(binner.features, rows.by_feature(), blank_shares, strict=True):
        if feature.is_category and feature.column.levels:
            least = max(_MIN_UNSEEN, (before + _UNSEEN_SHARE) * rows.n_rows)
            if (n_blank := rows.n_rows - np.count_nonzero(codes)) < least:
                continue
            if (n_unseen := n_blank - np.count_nonzero(table.blanks(feature.column_index))) >= least:
                warn(
                    f"Column {feature.name!r} has levels that the model does not know in "
                    f"{format_percent(n_unseen / rows.n_rows)} of the rows; they count as blanks."
                )


def warn_of_late_dates(posterior: Posterior, table: Table, rows: Binned) -> None:
    """Warn if the feature that tells the time goes further beyond the fitted rows than validation looks."""
    if (index := posterior.time_feature) is not None:
        feature = posterior.binner.features[index]
        if rows.codes[index].max(initial=0) == feature.n_bins - 1:
            first, last = feature.span
            # The next period is never far, however few periods were fitted.
            reach = max(FAR * (last - first), 3 * (last - feature.edges[-1]))
            if np.nanmax(table.values(feature.column_index)) > last + reach:
                shown = shown_time(feature.column, last)
                warn(
                    f"Column {feature.name!r} goes far beyond the fitted rows, which end near {shown}. "
                    "Its forecasts and their intervals were not tested so far ahead."
                )

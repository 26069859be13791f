"""How far f might move for rows beyond the fitted range of a column, where a forest stays level."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hornbeam.forest.families.base import NumericFamily
from hornbeam.forest.inspection.sampled_rows import code_quantiles, synthetic_rows, with_codes
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.table.codes import Binned
from hornbeam.table.columns import Table

_MARGIN = 0.05  # of the fitted span. A model keeps no extreme value, so rows this near count as inside.
_TAIL = 0.2  # the share of the fitted rows over which a column's last slope is measured
_N_ROWS = 64


class _Probes(NamedTuple):
    """What all of a model's slopes are measured from, and those that have been measured."""

    rows: Binned
    shares: list[np.ndarray]  # of each feature's codes
    slopes: dict[tuple[int, bool], float]


_PROBES: WeakKeyDictionary[Posterior, _Probes] = WeakKeyDictionary()


def overshoots_of(posterior: Posterior, table: Table, rows: Binned) -> np.ndarray | None:
    """For each row, the sum over its columns of the last slope times the excess. None if all are 0."""
    if not isinstance(posterior.family, NumericFamily) or not rows.n_rows:
        return None
    codes, total = rows.codes, np.zeros(rows.n_rows)
    is_at_end = (codes.max(axis=1) == rows.n_bins[: len(codes)] - 1) | (codes.min(axis=1) <= 1)
    for index in np.flatnonzero(is_at_end).tolist():
        feature = posterior.binner.features[index]
        is_drifting = posterior.drift is not None and posterior.drift.feature == index
        if feature.part or len(feature.edges) < 2 or is_drifting:
            continue
        values, (first, last) = table.values(feature.column_index), feature.span
        for is_high, end, edge in (False, first, feature.edges[0]), (True, last, feature.edges[-1]):
            with np.errstate(over="ignore", invalid="ignore"):
                excess = (values - end if is_high else end - values) / (last - first)
                is_beyond = np.isfinite(excess) & (excess > _MARGIN + abs(end - edge) / (last - first))
            if is_beyond.any():
                total[is_beyond] += excess[is_beyond] * _last_slope(posterior, index, is_high)
    return total if total.any() else None


def _last_slope(posterior: Posterior, index: int, is_high: bool) -> float:
    """The mean absolute slope of f over one tail of a feature, for a step of the whole fitted span."""
    binner, background = posterior.binner, posterior.background
    if posterior not in _PROBES:
        rows = synthetic_rows(binner, background, _N_ROWS, np.random.default_rng(0))
        _PROBES[posterior] = _Probes(rows, background.shares_by_feature(rows.n_bins), {})
    rows, all_shares, slopes = _PROBES[posterior]
    if (index, is_high) not in slopes:
        shares, middles = all_shares[index][1:], binner.features[index].bin_middles()
        inner = int(code_quantiles(shares, np.array([1 - _TAIL if is_high else _TAIL]))[0])
        low, high = (min(inner, len(shares) - 2), len(shares) - 1) if is_high else (0, max(inner, 1))
        before, after = (
            Forecast(posterior, with_codes(rows, [index], [np.array(place + 1)])).predictor_mean()
            for place in (low, high)
        )
        step = (middles[high] - middles[low]) / (middles[-1] - middles[0])
        slopes[index, is_high] = float(np.abs(after - before).mean() / step)
    return slopes[index, is_high]

"""Notices for a main column that has gone blank, or is in other units than in the fit.

New rows are often a selection, such as one shop's or the latest, so a different histogram proves nothing.
A column is reported only if it is mostly blank or 0, matches the fit's histogram once rescaled, or lies far
outside it.
"""

import math

import numpy as np
import scipy

from hornbeam.display import format_number, format_percent
from hornbeam.errors import warn
from hornbeam.forest.inspection.importance import usual_importances
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.times import time_feature
from hornbeam.table.binning import Feature
from hornbeam.table.codes import Binned
from hornbeam.table.columns import Table

MAX_ROWS = 500  # A random sample of this many shows any such change.
SEED = 0x9E3779B9  # of that sample. A usual seed may have made the rows too, and would pick a biased few.

_MIN_ROWS = 5
_FALSE_ALARM = 1e-6  # for one column of rows that are drawn as the fitted ones were
_MIN_DISTANCE = 0.6  # between the histograms, of the most that rescaling could give
_FACTORS = 10 ** (np.r_[-216:-7, 8:217] / 24)  # from 2.15 to a billion, and their reciprocals
_MIN_VALUES = 3  # Any one or two values can be rescaled to match two others.
_THIN_TAIL = 0.05  # of the fitted rows, at most, in the bin at an end
_FAR, _CLEAR_OF_ZERO = 0.5, 0.02  # as shares of the fitted span
_LEAST_RATIO = 1.5  # Units differ by more. Later values of a code such as 202412 differ by less.
_MAIN, _MAX_NAMED = 0.05, 3  # The changed columns must together have this importance.


def warn_of_shifts(posterior: Posterior, table: Table, rows: Binned) -> None:
    """Compare new rows with the histograms that the model holds."""
    if rows.n_rows < _MIN_ROWS:
        return
    picks: np.ndarray | slice = slice(None)
    if rows.n_rows > MAX_ROWS:
        picks = np.sort(np.random.default_rng(SEED).choice(rows.n_rows, MAX_ROWS, replace=False))
    changes = {}
    for index, shares in _suspects(posterior, rows.take(picks)):
        feature = posterior.binner.features[index]
        if feature.part is not None:
            continue
        change = _gone_blank(table.blanks(feature.column_index)[picks], shares[0])
        if change is None and feature.column.kind in ("number", "duration") and len(feature.edges) > 1:
            values = table.values(feature.column_index)[picks]
            values, shares = values[np.isfinite(values)], shares[1:].copy()
            if np.any(values == 0):  # Zeros are the same in any units, and may be nearly all of a column.
                change = _gone_zero(values, feature, shares)
                values, shares[np.searchsorted(feature.edges, 0)] = values[values != 0], 0
            if not change and len(values) >= _MIN_ROWS and shares.any() and not _tells_time(posterior, index):
                shares /= shares.sum()
                change = _rescaled(values, feature, shares) or _far_outside(values, feature, shares)
        if change is not None:
            changes[feature.name] = change
    for name in _main_columns(posterior, list(changes)):
        warn(f"Column {name!r} {changes[name]} The model depends on it, so these predictions may be far off.")


def _tells_time(posterior: Posterior, index: int) -> bool:
    return index in (time_feature(posterior.binner), posterior.time_feature)


def _suspects(posterior: Posterior, rows: Binned) -> list[tuple[int, np.ndarray]]:
    """The features whose histograms have clearly changed, each with its shares in the fit.

    This looks at all the features at once, since most predictions end here.
    """
    fitted, ends = posterior.background.code_shares.astype(np.float64), np.cumsum(rows.n_bins)
    starts = ends - rows.n_bins
    codes = np.vstack([rows.codes, rows.wide_codes]) + starts[:, None]
    gaps = np.cumsum(np.bincount(codes.ravel(), minlength=len(fitted)) / rows.n_rows - fitted)
    distances = np.maximum.reduceat(gaps, starts) - np.minimum.reduceat(gaps, starts)
    movable = 1 - np.maximum.reduceat(fitted, starts)  # The commonest value may be 0, which no factor moves.
    least = np.maximum(movable / 2, 2 * np.sqrt(movable / rows.n_rows))  # Chance passes this once in 100.
    more_blank = gaps[starts] - np.append(0, gaps[ends[:-1] - 1])
    is_suspect = (~rows.is_category & (distances >= least)) | (more_blank > (1 - fitted[starts]) / 3)
    return [(index, fitted[starts[index] : ends[index]]) for index in np.flatnonzero(is_suspect).tolist()]


def _gone_blank(is_blank: np.ndarray, fitted_share: float) -> str | None:
    """Whether at least half of the values that the fit leads one to expect are missing."""
    if (share := is_blank.mean()) < (1 + fitted_share) / 2:
        return None
    if scipy.special.bdtrc(is_blank.sum() - 1, len(is_blank), min(max(fitted_share, 0.01), 1)) > _FALSE_ALARM:
        return None
    now = "all" if share == 1 else format_percent(share)
    return f"is blank in {now} of these rows, and was in {format_percent(fitted_share)} of the fitted ones."


def _gone_zero(values: np.ndarray, feature: Feature, shares: np.ndarray) -> str | None:
    """Whether most values are 0, as filled blanks are, though the fitted ones stayed well above it."""
    (low, next_up, high), share = feature.edges[[0, 1, -1]], np.mean(values == 0)
    if share < 0.5 or shares[0] > _THIN_TAIL or low < max(_CLEAR_OF_ZERO * (high - low), next_up - low):
        return None
    now = "all" if share == 1 else format_percent(share)
    return f"is 0 in {now} of these rows, and nearly all the fitted ones were above {format_number(low, 3)}."


def _rescaled(values: np.ndarray, feature: Feature, shares: np.ndarray) -> str | None:
    """Whether the values are far from the fit's histogram, and close to it once rescaled."""
    steps, values, fitted = np.diff(values), np.sort(values), np.cumsum(shares)[:-1]

    def distances(factors: np.ndarray) -> np.ndarray:
        """Kuiper's distance, which unlike Kolmogorov's counts a change of spread in full."""
        with np.errstate(over="ignore"):
            gaps = np.searchsorted(values, np.outer(factors, feature.edges), "right") / len(values) - fitted
        return gaps.max(axis=1, initial=0) - gaps.min(axis=1, initial=0)

    as_given, noise = distances(np.ones(1))[0], 1 / math.sqrt(len(values))
    least = max(_MIN_DISTANCE * (1 - shares.max()), noise * math.sqrt(1 - math.log(_FALSE_ALARM) / 2))
    if as_given < least or len(np.unique(values)) < _MIN_VALUES:
        return None
    rescaled = distances(_FACTORS)
    if rescaled.min() > as_given * (0.2 + noise):
        return None
    factor = float(np.median(_FACTORS[rescaled == rescaled.min()]))
    if factor < 1 and (np.all(steps >= 0) or np.all(steps <= 0)):
        return None  # The low end of a sorted table, or a grid, can look like the whole in larger units.
    times, size = float(f"{max(factor, 1 / factor):.2g}"), "large" if factor > 1 else "small"
    return f"seems to be in other units: its values are about {times:,.12g} times as {size} as in the fit."


def _far_outside(values: np.ndarray, feature: Feature, shares: np.ndarray) -> str | None:
    """Whether most values lie far beyond one end of the fitted ones, by a length or by a ratio."""
    ends, middle = feature.edges[[0, -1]], np.quantile(values, 0.5, method="lower")
    is_below = middle <= ends[0]
    if shares[0 if is_below else -1] > _THIN_TAIL:
        return None
    if 0 < ends[0] / _LEAST_RATIO < middle < ends[1] * _LEAST_RATIO:
        return None
    points = np.array([*ends, middle])
    for low, high, point in [points / 2, np.log(points)] if points.min() > 0 else [points / 2]:
        if max(low - point, point - high) > _FAR * (high - low):
            low, high, point = (format_number(each, 3) for each in points)
            return (
                f"may be in other units: its values lie around {point}, and nearly all the fitted ones "
                f"between {low} and {high}."
            )
    return None


def _main_columns(posterior: Posterior, changed: list[str]) -> list[str]:
    """The few changed columns that matter most, or none if all of them together hardly matter."""
    if not changed:
        return []
    shares = {name: share for name, share in usual_importances(posterior, 1).items() if name in changed}
    if sum(shares.values()) < _MAIN:
        return []
    least = min(_MAIN, max(shares.values()) / 2)
    return [name for name, share in shares.items() if share >= least][:_MAX_NAMED]

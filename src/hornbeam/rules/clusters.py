"""Rows that come in groups, such as one subject's, and how much less they tell than independent ones."""

import numpy as np

_STANDARD_ERRORS = 3.0  # Independent rows show so much likeness once in 700 tables.
_MIN_CHANGES = 30  # A table that is sorted by its outcome has a few long runs, and no subjects.
_MAX_ROWS_EXAMINED, _MAX_LAG, _ROWS_PER_LAG = 200_000, 2000, 10
_BLOCK_PER_EFFECT = 4  # Blocks this much longer than a subject's rows split few of them.


def design_effect(happened: np.ndarray, groups: np.ndarray, correlation: float) -> float:
    """The variance of a rate over that of independent rows: as the groups show it, or as Kish expects."""
    sizes, hits = np.bincount(groups), np.bincount(groups, happened)
    if (n_groups := np.count_nonzero(sizes)) == 0:
        return 1.0
    rate, expected = happened.mean(), 1 + (np.sum(sizes**2) / len(groups) - 1) * correlation
    if n_groups == 1 or rate in (0, 1):
        return float(expected)
    shown = np.sum((hits - rate * sizes) ** 2) / (len(groups) * rate * (1 - rate)) * n_groups / (n_groups - 1)
    return float(max(shown, expected))


def intraclass_correlation(happened: np.ndarray, groups: np.ndarray) -> float:
    """Of the outcomes of two rows of one group."""
    centred, sizes = happened - happened.mean(), np.bincount(groups)
    products = np.sum(np.bincount(groups, centred) ** 2) - np.sum(centred**2)
    scale = np.sum(sizes * (sizes - 1)) * centred.var()
    return float(np.clip(products / scale, 0, 1)) if scale else 0.0


def block_length(happened: np.ndarray, residuals: np.ndarray) -> int:
    """How many neighbouring rows to take as a group, or 0 if what the rules leave is independent.

    Only likeness that fades with distance counts: sorting by a column makes far rows alike too.
    """
    happened, residuals = happened[:_MAX_ROWS_EXAMINED], residuals[:_MAX_ROWS_EXAMINED]
    n_rows, total = len(residuals), np.sum(residuals**2)
    least = _STANDARD_ERRORS / np.sqrt(n_rows)
    if (
        np.count_nonzero(np.diff(happened)) < _MIN_CHANGES
        or np.sum(residuals[1:] * residuals[:-1]) <= least * total
    ):
        return 0
    n_lags = min(_MAX_LAG, n_rows // _ROWS_PER_LAG)
    likeness = np.fft.irfft(np.abs(np.fft.rfft(residuals, 2 * n_rows)) ** 2)[1 : n_lags + 1] / total
    likeness -= max(likeness[n_lags // 2 :].mean(), 0)
    if likeness[0] <= least:
        return 0
    near = likeness[: np.argmax(np.append(likeness, 0) <= least / _STANDARD_ERRORS)]
    return min(round(_BLOCK_PER_EFFECT * (1 + 2 * near.sum())), n_lags)

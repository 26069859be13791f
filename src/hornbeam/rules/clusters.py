"""Clustered rows, such as one subject's, and how much less they tell than independent rows do."""

import numpy as np

from hornbeam.table.folds import AUTOCORRELATION_ERRORS, neighbours_are_alike

_MIN_CHANGES = 30  # A table that is sorted by its outcome has a few long runs, and no subjects.
_MAX_ROWS_EXAMINED = 200_000
_MAX_LAG, _ROWS_PER_LAG = 2000, 10
_BLOCK_PER_EFFECT = 4  # Blocks that are this many times as long as a subject's rows split few subjects.


def design_effect(happened: np.ndarray, groups: np.ndarray, correlation: float, cases: np.ndarray) -> float:
    """The variance of the rate, over its variance with independent cases. Each row has so many `cases`.

    It is the larger of two estimates: the groups' observed spread, and Kish's formula from their sizes.
    """
    sizes, hits = np.bincount(groups, cases), np.bincount(groups, cases * happened)
    if (n_groups := np.count_nonzero(sizes)) == 0:
        return 1.0
    total = sizes.sum()
    rate, expected = hits.sum() / total, 1 + max(np.sum(sizes**2) / total - 1, 0) * correlation
    if n_groups == 1 or rate in (0, 1):
        return float(expected)
    shown = np.sum((hits - rate * sizes) ** 2) / (total * rate * (1 - rate)) * n_groups / (n_groups - 1)
    return float(max(shown, expected))


def intraclass_correlation(happened: np.ndarray, groups: np.ndarray, cases: np.ndarray) -> float:
    """The correlation between the outcomes of two cases of one group."""
    sizes = np.bincount(groups, cases)
    centred = happened - np.sum(cases * happened) / sizes.sum()
    squares = np.sum(cases * centred**2)
    products = np.sum(np.bincount(groups, cases * centred) ** 2) - squares
    scale = np.sum(sizes * (sizes - 1)) * squares / sizes.sum()
    return float(np.clip(products / scale, 0, 1)) if scale > 0 else 0.0


def block_length(happened: np.ndarray, rule_of: np.ndarray) -> int | None:
    """How many neighbouring rows to take as a group, or None if the rules' residuals are independent.

    Only autocorrelation that fades with distance counts, since sorting by a column makes far rows alike too.
    """
    rates = np.bincount(rule_of, happened) / np.bincount(rule_of).clip(min=1)
    happened, rule_of = happened[:_MAX_ROWS_EXAMINED], rule_of[:_MAX_ROWS_EXAMINED]
    residuals = happened - rates[rule_of]
    if np.count_nonzero(np.diff(happened)) < _MIN_CHANGES or not neighbours_are_alike(residuals):
        return None
    n_rows = len(residuals)
    n_lags, standard_error = min(_MAX_LAG, n_rows // _ROWS_PER_LAG), 1 / np.sqrt(n_rows)
    products = np.fft.irfft(np.abs(np.fft.rfft(residuals, 2 * n_rows)) ** 2)[1 : n_lags + 1]
    autocorrelations = products / np.sum(residuals**2)
    autocorrelations -= max(autocorrelations[n_lags // 2 :].mean(), 0)
    if autocorrelations[0] <= AUTOCORRELATION_ERRORS * standard_error:
        return None
    n_near = np.argmax(np.append(autocorrelations, 0) <= standard_error)
    effect = 1 + 2 * autocorrelations[:n_near].sum()
    return min(round(_BLOCK_PER_EFFECT * effect), n_lags)

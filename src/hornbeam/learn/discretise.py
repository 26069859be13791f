"""Cutting numbers into a few round intervals, where the cuts tell most about the other columns."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from hornbeam.network.intervals import interval_codes
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.edges import round_edges

_QUANTILES = np.array([0.01, 0.025, 0.05, *np.arange(0.1, 0.91, 0.1), 0.95, 0.975, 0.99])
_MAX_SHARE_OF_A_VALUE = Fraction(1, 5)  # A common value, such as 0, must not use up the quantiles.
_MIN_CASES_IN_A_BIN = 5
_ROWS_PER_SQUARED_BIN = 30  # The number of intervals grows with the root of the number of rows.
_MAX_RELATED_COLUMNS = 20
# A column's own entropy gets this weight, which evens out the cuts that nothing else decides.
_BALANCE = 0.03
_TARGET_WEIGHT = 16.0


def candidate_cuts(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Round numbers near some quantiles, which lie closer together in the tails."""
    edges = round_edges(
        values, weights, _QUANTILES, max_share=_MAX_SHARE_OF_A_VALUE, min_weight=_MIN_CASES_IN_A_BIN
    )
    # Rounding moves an edge, which may leave an interval so few rows that it gives their values away.
    below = np.bincount(interval_codes(values, edges) + 1, weights, len(edges) + 2)[1:].cumsum()
    kept, n_passed = [], 0.0
    for place, n_below in enumerate(below[:-1].tolist()):
        if min(n_below - n_passed, below[-1] - n_below) >= MIN_ROWS:
            kept.append(place)
            n_passed = n_below
    return edges[kept]


def best_cuts(
    codes: Sequence[np.ndarray],
    sizes: Sequence[int],
    column: int,
    weights: np.ndarray,
    n_bins: int,
    targets: Sequence[int],
) -> list[int]:
    """The indices of the candidate cuts of a column that are to be kept.

    `codes` hold every column's states, with a blank as one past the last, and a number's states are the
    intervals between all its candidate cuts. The kept cuts explain the largest shares of the entropies of
    the related columns.
    """
    size = sizes[column]
    counts = np.bincount(codes[column], weights, size + 1)[:size]
    n_filled = int(np.count_nonzero(counts))
    if n_filled < 2:  # A sample of the rows can miss a sparse column, which then gets evenly spaced cuts.
        return sorted({step * size // n_bins - 1 for step in range(1, n_bins)} - {-1})
    masses = _sums_of_runs(counts)
    scores = -_BALANCE * xlogy(masses, masses) / counts.sum()
    for related in _related_columns(codes, sizes, column, weights, targets):
        scores += related.weight * _log_likelihood(_sums_of_runs(related.counts))
    scores[masses <= 0] = -np.inf
    n_affordable = max(2, round(math.sqrt(counts.sum() / _ROWS_PER_SQUARED_BIN) + 1))
    return _best_partition(scores, min(n_bins, n_affordable, n_filled))


class _RelatedColumn(NamedTuple):
    strength: float  # its weighted mutual information with the column that is cut, less what chance gives
    weight: float
    counts: np.ndarray  # (intervals of the column that is cut, its own states)


def _related_columns(
    codes: Sequence[np.ndarray],
    sizes: Sequence[int],
    column: int,
    weights: np.ndarray,
    targets: Sequence[int],
) -> list[_RelatedColumn]:
    """The other columns that depend on a column by more than chance could, strongest first."""
    size, related = sizes[column], []
    for other, (other_codes, other_size) in enumerate(zip(codes, sizes, strict=True)):
        if other == column:
            continue
        cells = codes[column].astype(np.intp) * (other_size + 1) + other_codes
        with_blanks = np.bincount(cells, weights, (size + 1) * (other_size + 1)).reshape(size + 1, -1)
        counts = with_blanks[:-1, :-1]
        entropy = -_log_likelihood(counts.sum(axis=0))
        gain, degrees = _log_likelihood(counts).sum() + entropy, (size - 1) * (other_size - 1)
        # The G statistic must lie five standard deviations above what chance gives.
        if 2 * gain > degrees + 5 * math.sqrt(2 * degrees) + 1:
            weight = (_TARGET_WEIGHT if other in targets else 1) / entropy
            related.append(_RelatedColumn(weight * (gain - degrees / 2), weight, counts))
    return sorted(related, key=lambda each: -each.strength)[:_MAX_RELATED_COLUMNS]


def _best_partition(scores: np.ndarray, n_bins: int) -> list[int]:
    """The cuts of the best partition into so many runs, by dynamic programming.

    `scores[start, end]` is the score of one run. Cut i lies after interval i.
    """
    best = scores[0]  # for each end, the score of the best partition up to there
    cuts: list[list[int]] = [[] for _ in best]
    for _ in range(n_bins - 1):
        totals = best[:, None] + scores
        best = totals.max(axis=0)
        cuts = [[*cuts[start], start - 1] for start in totals.argmax(axis=0).tolist()]
    return cuts[-1]


def _sums_of_runs(counts: np.ndarray) -> np.ndarray:
    """The sum of the counts from each start to each end, as (start, end, ...). It is 0 for an empty run."""
    totals = np.concatenate([np.zeros_like(counts[:1]), counts.cumsum(axis=0)])
    return np.maximum(totals[None] - totals[:, None], 0)


def _log_likelihood(counts: np.ndarray) -> np.ndarray:
    """The log likelihood of each row of counts under its own shares."""
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals)

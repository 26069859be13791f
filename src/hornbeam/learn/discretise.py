"""Cutting numbers into a few round intervals, where the cuts tell most about the other columns."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

_SHARES = np.array([0.01, 0.025, 0.05, *np.arange(0.1, 0.91, 0.1), 0.95, 0.975, 0.99])
_LEEWAY = 0.4  # of the way to the next share, within which a rounder cut is preferred
_LEAST_ROWS = 5  # on either side of a cut
_ROWS_A_BIN = 30
_MOST_COMPARED = 20  # of the other columns
_BALANCE = 0.03  # the weight of a column's own entropy, which evens out the cuts that nothing else decides
_TARGET_WEIGHT = 4.0


def candidate_cuts(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Round numbers near some quantiles, closer together in the tails."""
    is_used = np.isfinite(values) & (weights > 0)
    distinct, place = np.unique(values[is_used], return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    below = np.cumsum(np.bincount(place, weights[is_used]))
    gaps, cuts = np.diff(_SHARES, prepend=0, append=1) * _LEEWAY, set[float]()
    for ends in below[-1] * np.column_stack([_SHARES - gaps[:-1], _SHARES + gaps[1:]]):
        low, high = np.searchsorted(below, ends)
        # A heap of equal values is cut off on both sides.
        for first, last in [(low, high)] if low < high else [(low - 1, low), (low, low + 1)]:
            if first >= 0 and last < len(distinct):
                cuts.add(_roundest(float(distinct[first]), float(distinct[last])))
    found = np.array(sorted(cuts))
    last_below, first_of = np.unique(np.searchsorted(distinct, found) - 1, return_index=True)
    is_inside = np.minimum(below[last_below], below[-1] - below[last_below]) >= min(
        _LEAST_ROWS, below[-1] / 3
    )
    return found[first_of][is_inside]


def _roundest(low: float, high: float) -> float:
    """Above `low` and at most `high`; the nearest to their middle of the equally round."""
    if low < 0 <= high:
        return 0.0
    first = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(first, max(first - 16, -300), -1):
        for digit, power in (1, exponent), (5, exponent - 1):
            middle = (low / 2 + high / 2) / (digit * 10.0**power)
            for steps in round(middle), math.ceil(middle):
                if low < (cut := float(f"{steps * digit}e{power}")) <= high:
                    return cut
    return high


def best_cuts(
    codes: Sequence[np.ndarray],
    sizes: Sequence[int],
    column: int,
    weights: np.ndarray,
    n_bins: int,
    targets: Sequence[int],
) -> list[int]:
    """Which of a column's candidate cuts to keep. `codes` hold all the candidates' bins, with blanks last.

    It maximises the shares of the related columns' entropies that the intervals explain.
    """
    size, related = sizes[column], []
    own = np.bincount(codes[column], weights, size + 1)[:size]
    if np.count_nonzero(own) < 2:  # A sample of the rows can miss a sparse column.
        return sorted({step * size // n_bins - 1 for step in range(1, n_bins)} - {-1})
    for other, (other_codes, other_size) in enumerate(zip(codes, sizes, strict=True)):
        if other != column:
            cells = codes[column].astype(np.intp) * (other_size + 1) + other_codes
            counts = np.bincount(cells, weights, (size + 1) * (other_size + 1)).reshape(size + 1, -1)[
                :-1, :-1
            ]
            entropy = -_log_likelihood(counts.sum(axis=0))
            gain, degrees = _log_likelihood(counts).sum() + entropy, (size - 1) * (other_size - 1)
            # Five standard deviations above what chance gives.
            if 2 * gain > degrees + 5 * math.sqrt(2 * degrees) + 1:
                weight = (_TARGET_WEIGHT if other in targets else 1) / entropy
                related.append((weight * (gain - degrees / 2), weight, counts))
    masses = _spans(own)
    scores = -_BALANCE * xlogy(masses, masses) / own.sum()
    for _, weight, counts in sorted(related, key=lambda each: -each[0])[:_MOST_COMPARED]:
        scores += weight * _log_likelihood(_spans(counts))
    scores[masses <= 0] = -np.inf
    n_bins = min(n_bins, max(2, round(math.sqrt(own.sum() / _ROWS_A_BIN) + 1)), int(np.count_nonzero(own)))
    best, paths = scores[0], [list[int]() for _ in range(size + 1)]
    for _ in range(n_bins - 1):
        totals = best[:, None] + scores
        best, paths = (
            totals.max(axis=0),
            [[*paths[last], last - 1] for last in totals.argmax(axis=0).tolist()],
        )
    return paths[size]


def _spans(counts: np.ndarray) -> np.ndarray:
    """(first, end, ...): the sum over each run of bins, or 0."""
    totals = np.concatenate([np.zeros_like(counts[:1]), counts.cumsum(axis=0)])
    return np.maximum(totals[None] - totals[:, None], 0)


def _log_likelihood(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals)

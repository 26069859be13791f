"""Where a column of numbers is cut into bins.

A *gap* is a position i in the sorted values where `ordered[i] < ordered[i + 1]`. Forests, rules and learnt
networks all cut at the gaps nearest to some quantiles. They differ in the quantiles that they ask for, and in
which number of a gap becomes the edge.
"""

from fractions import Fraction

import numpy as np

from hornbeam.table.rounding import roundest

_LARGEST = np.finfo(np.float64).max
_ROUNDING_LEEWAY = 0.4  # An edge may move this share of the way to its neighbour, to be round.
_MAX_COPIES = 100_000  # Heavier weights are scaled down before they are taken as copies.


def sorted_values(values: np.ndarray) -> np.ndarray:
    """The values in ascending order, without blanks."""
    ordered = np.sort(values)
    if ordered.dtype.kind == "f":
        return ordered[: ordered.searchsorted(ordered.dtype.type("nan"))]
    return ordered


def quantile_gaps(
    ordered: np.ndarray, quantiles: np.ndarray, *, max_share: Fraction, min_rows: float = 1
) -> np.ndarray:
    """The gaps nearest to the quantiles, in ascending order; or all the gaps, if they are no more in number.

    One value counts for at most `max_share` of the rows, so that a common value, such as 0, does not use up
    the quantiles. A gap is dropped if it would leave a bin with fewer than `min_rows` rows.
    """
    is_gap = ordered[1:] != ordered[:-1]
    n_gaps = np.count_nonzero(is_gap)
    if n_gaps <= len(quantiles):
        gaps = is_gap.nonzero()[0]
    elif n_gaps == len(is_gap):
        gaps = _distinct(np.rint(quantiles * len(ordered)).astype(np.intp).clip(1, n_gaps) - 1)
    else:
        max_copies = len(ordered) * max_share.numerator // max_share.denominator + 1
        gaps = _distinct(_nearest_among_ties(ordered, quantiles, max_copies))
    return gaps if min_rows <= 1 else _spaced(gaps, len(ordered), min_rows)


def middle_edges(ordered: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """A finite edge in the middle of each gap. A value equal to an edge belongs to the bin below it."""
    below, above = (ordered[side].astype(np.float64) for side in (gaps, gaps + 1))
    middle = np.maximum(below, -_LARGEST) / 2 + np.minimum(above, _LARGEST) / 2
    return np.unique(np.where((below <= middle) & (middle < above), middle, np.maximum(below, -_LARGEST)))


def round_edges(
    values: np.ndarray, weights: np.ndarray, quantiles: np.ndarray, *, max_share: Fraction, min_weight: float
) -> np.ndarray:
    """Round edges near the weighted quantiles. A value equal to an edge belongs to the bin above it.

    Each bin has a weight of about `min_weight` or more, or a third of the total if that is less.
    """
    is_used = np.isfinite(values) & (weights > 0)
    if not is_used.any():
        return np.empty(0)
    total = weights[is_used].sum()
    ordered = _as_copies(values[is_used], weights[is_used])
    min_rows = min(min_weight, total / 3) * (len(ordered) / total)
    gaps = quantile_gaps(ordered, quantiles, max_share=max_share, min_rows=min_rows)
    ends = np.concatenate([[-1], gaps, [len(ordered) - 1]])
    leeway = (_ROUNDING_LEEWAY * np.diff(ends)).astype(np.intp)
    # A bin that holds a single value keeps both of its edges, so that no other value joins it.
    is_single = ordered[ends[:-1] + 1] == ordered[ends[1:]]
    may_move = ~(is_single[:-1] | is_single[1:])
    lows = np.nextafter(ordered[np.where(may_move, gaps - leeway[:-1], gaps)], np.inf)
    highs = ordered[np.where(may_move, gaps + leeway[1:], gaps) + 1]
    edges = np.unique([roundest(lows[[i]], highs[[i]])[1] for i in range(len(gaps))])
    # Two edges can have moved into one gap.
    return edges[np.unique(ordered.searchsorted(edges), return_index=True)[1]]


def _as_copies(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sorted values, each repeated in proportion to its weight."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order], dtype=np.float64)
    n_copies = max(len(values), min(cumulative[-1], _MAX_COPIES))
    ends = np.rint(cumulative * (n_copies / cumulative[-1])).astype(np.intp)
    return np.repeat(values[order].astype(np.float64), np.diff(ends, prepend=0))


def _nearest_among_ties(ordered: np.ndarray, quantiles: np.ndarray, max_copies: int) -> np.ndarray:
    """The gap nearest to each quantile, with ranks that count at most `max_copies` of any value."""
    # A run that is longer than the stride cannot lie between two of these values.
    starts, stops = _runs(ordered, _distinct(ordered[::max_copies]))
    uncounted = np.zeros(len(starts) + 1, np.intp)
    np.maximum(stops - starts - max_copies, 0).cumsum(out=uncounted[1:])
    ranks = quantiles * (len(ordered) - uncounted[-1])
    positions = ranks + uncounted[(stops - uncounted[1:]).searchsorted(ranks)]
    starts, stops = _runs(ordered, ordered[np.ceil(positions).astype(np.intp) - 1])
    nearest = np.where(positions - starts < np.minimum(stops, starts + max_copies) - positions, starts, stops)
    first_stop, last_start = ordered.searchsorted(ordered[0], "right"), ordered.searchsorted(ordered[-1])
    return np.minimum(np.maximum(nearest, first_stop), last_start) - 1


def _runs(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions at which the copies of each value start and stop."""
    return ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")


def _distinct(ascending: np.ndarray) -> np.ndarray:
    """`np.unique`, without the sorting."""
    return np.concatenate([ascending[:1], ascending[1:][ascending[1:] != ascending[:-1]]])


def _spaced(gaps: np.ndarray, n_rows: int, min_rows: float) -> np.ndarray:
    """Drop each gap that is fewer than `min_rows` rows from the last one kept, or from either end."""
    kept = [-1]
    for gap in gaps[n_rows - 1 - gaps >= min_rows].tolist():
        if gap - kept[-1] >= min_rows:
            kept.append(gap)
    return np.array(kept[1:], np.intp)

"""Rank-normalised split R-hat and bulk effective sample size (Vehtari and others, 2021).

Both take draws as (chains, draws), and give NaN where they are too few or never vary.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import scipy
from numpy.fft import irfft, rfft

_MIN_DRAWS = 4

# A statistic of each quantity, from its split chains: (quantities, chains, draws).
_Statistic = Callable[[np.ndarray], np.ndarray | list[float]]


def rhat(draws: np.ndarray) -> float:
    return _of_each(draws[np.newaxis], _rhats).item()


def effective_size(draws: np.ndarray) -> float:
    return _of_each(draws[np.newaxis], _effective_sizes).item()


def rhats(traces: Mapping[str, np.ndarray]) -> dict[str, float]:
    return _summarise(traces, _rhats, worst=max)


def effective_sizes(traces: Mapping[str, np.ndarray]) -> dict[str, float]:
    return _summarise(traces, _effective_sizes, worst=min)


def worst_trace(rhats: Mapping[str, float]) -> str:
    """The key of the largest R-hat. A variance forest trades its level with sigma, so "noise" stands in."""
    has_variance_forest = "noise" in rhats
    known = [
        name for name in rhats if math.isfinite(rhats[name]) and not (has_variance_forest and name == "sigma")
    ]
    return max(known, key=rhats.__getitem__, default="f")


def _summarise(
    traces: Mapping[str, np.ndarray], statistic: _Statistic, worst: Callable[..., float]
) -> dict[str, float]:
    """The statistic of each trace. A trace of several quantities gives their median and their `worst`."""
    summary = {}
    for name, trace in traces.items():
        each = _of_each(np.moveaxis(trace.reshape(*trace.shape[:2], -1), 2, 0), statistic)
        known = each[~np.isnan(each)].tolist() or [math.nan]
        summary[name] = float(np.median(known))
        if trace.ndim > 2:
            summary[f"{name}_worst"] = worst(known)
    return summary


def _of_each(draws: np.ndarray, statistic: _Statistic) -> np.ndarray:
    """The statistic of each of (quantities, chains, draws), or NaN where it cannot be had."""
    found, half = np.full(len(draws), math.nan), draws.shape[2] // 2
    if draws.shape[2] >= _MIN_DRAWS:
        halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
        varies = halves.max(axis=(1, 2)) > halves.min(axis=(1, 2))
        if (can_diagnose := varies & np.isfinite(draws).all(axis=(1, 2))).any():
            found[can_diagnose] = statistic(halves[can_diagnose])
    return found


def _rhats(halves: np.ndarray) -> np.ndarray:
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return np.fmax(_plain_rhats(_normal_scores(halves)), _plain_rhats(_normal_scores(folded)))


def _effective_sizes(halves: np.ndarray) -> list[float]:
    size = halves[0].size
    times = map(_correlation_time, _autocorrelations(_normal_scores(halves)))
    return [size / max(time, 1 / math.log10(size)) for time in times]


def _correlation_time(correlation: np.ndarray) -> float:
    """Geyer's estimate: sums of neighbouring lags, up to the first that is not positive, forced to fall."""
    n_pairs = max(1, (len(correlation) - 1) // 2)
    pairs = correlation[: 2 * n_pairs].reshape(-1, 2).sum(axis=1)
    last = int(np.argmax(pairs <= 0)) if np.any(pairs <= 0) else n_pairs - 1
    next_lag = correlation[2 * last] if pairs[last] >= 0 else max(correlation[2 * last], 0)
    return 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + next_lag


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """The normal quantile of each draw's rank among those of its quantity. Ties share their mean rank."""
    flat, size = draws.reshape(len(draws), -1), draws[0].size
    by_twice_the_rank = scipy.special.ndtri((np.arange(2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    scores = np.empty(flat.shape)
    for own, values, order in zip(scores, flat, flat.argsort(), strict=True):
        ordered = values[order]
        own[order] = by_twice_the_rank[
            ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right") + 1
        ]
    return scores.reshape(draws.shape)


def _plain_rhats(chains: np.ndarray) -> np.ndarray:
    length = chains.shape[2]
    within, between = chains.var(axis=2, ddof=1).mean(axis=1), chains.mean(axis=2).var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((length - 1) / length + between / within)


def _autocorrelations(chains: np.ndarray) -> np.ndarray:
    length, means = chains.shape[2], chains.mean(axis=2, keepdims=True)
    padded = 2 * length
    covariance = irfft(np.abs(rfft(chains - means, padded)) ** 2, padded)[..., :length].mean(axis=1) / length
    within = covariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1))
    correlation[:, 0] = 1
    return correlation

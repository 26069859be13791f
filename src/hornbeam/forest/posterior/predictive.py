"""From sums of trees to what users ask for, a block of rows at a time."""

import contextlib
from collections.abc import Callable
from functools import cached_property, partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy.special import expit, ndtr

from hornbeam.errors import InputError
from hornbeam.forest.families.normal_mixture import mixture_quantiles
from hornbeam.forest.posterior.evaluate import Predictor
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.routing import BLOCK_ROWS
from hornbeam.parallel.tasks import map_tasks
from hornbeam.progress import progress
from hornbeam.table.codes import Binned

Summary = Callable[..., np.ndarray]
Of = Literal["outcome", "mean"]

_NUMBERS_PER_TASK = 1 << 21  # rows x outputs x draws: what a worker holds at once
_STEPS_PER_TASK = 1 << 21  # about 5 ms, which dwarfs the cost of handing a task to a thread
_MIN_ROWS_PER_TASK = 64


class Predictive:
    """A posterior, arranged for predicting."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior

    def __reduce__(self) -> tuple[type, tuple[Posterior]]:
        return Predictive, (self.posterior,)  # The plans are quicker to rebuild than to send.

    @cached_property
    def mean_forest(self) -> Predictor:
        return Predictor(self.posterior.mean, self.posterior.binner.n_bins)

    @cached_property
    def variance_forest(self) -> Predictor | None:
        variance = self.posterior.variance
        return None if variance is None else Predictor(variance, self.posterior.binner.n_bins)

    def thinned(self, most: int) -> np.ndarray:
        """At most `most` draws, evenly spaced."""
        n_draws = self.posterior.n_draws
        return np.linspace(0, n_draws - 1, min(most, n_draws)).round().astype(np.int64)

    def centred(self, link: np.ndarray, axis: int) -> np.ndarray:
        """Softmax ignores a shift common to all classes, so f is reported with a mean of 0 across them."""
        return link - link.mean(axis, keepdims=True) if self.posterior.link == "softmax" else link

    def rows_per_task(self) -> int:
        """Enough rows to keep a thread busy, and few enough that memory does not grow with the table."""
        forest = self.posterior.mean
        by_memory = _NUMBERS_PER_TASK // (forest.n_draws * forest.n_outputs)
        if by_memory < BLOCK_ROWS:
            return max(by_memory, _MIN_ROWS_PER_TASK)
        by_time = _STEPS_PER_TASK // self.mean_forest.block_steps(len(forest.shapes.start) - 1) + 1
        return BLOCK_ROWS * min(by_time, by_memory // BLOCK_ROWS)

    def over_blocks(self, summary: Summary, rows: Binned, *arguments: Any, **options: Any) -> np.ndarray:
        """As `map_blocks`, for a `summary` of each block's `Forecast`."""
        of_block = partial(_summarise_forecast, summary)
        return map_blocks(
            self, of_block, rows, *arguments, size=self.rows_per_task(), doing="Predicting", **options
        )


class Forecast:
    """What a posterior says of one block of rows. Its draws are evaluated once, for all the summaries."""

    def __init__(self, predictive: Predictive, rows: Binned) -> None:
        self._predictive, self._posterior, self._rows = predictive, predictive.posterior, rows
        self._evaluated: dict[Predictor, np.ndarray] = {}

    def link_mean(self) -> np.ndarray:
        """The posterior mean of f, as (rows, outputs)."""
        forest, posterior = self._predictive.mean_forest, self._posterior
        if forest.shares_shapes:
            parts = forest.evaluate(forest.mean_parts, self._rows)
            mean = posterior.offset + posterior.scale * parts.sum(axis=2)
        else:
            mean = posterior.offset + posterior.scale * self._sums(forest).mean(axis=2)
        return self._predictive.centred(mean, axis=1)

    def link_draws(self) -> np.ndarray:
        """f as (rows, outputs, draws), not centred."""
        link = self._sums(self._predictive.mean_forest) * self._posterior.scale
        link += self._posterior.offset[:, None]
        return link

    def mean(self) -> np.ndarray:
        """The expected outcome as (rows,), or probabilities as (rows, classes)."""
        if self._posterior.link == "identity":
            return self.link_mean()[:, 0]
        if self._posterior.averages_link:
            return self._probabilities(self.link_mean())
        return self.mean_draws().mean(axis=-1)

    def mean_draws(self) -> np.ndarray:
        """The expected outcome as (rows, draws), or probabilities as (rows, classes, draws)."""
        link = self.link_draws()
        if self._posterior.link == "identity":
            return link[:, 0]
        if self._posterior.link == "log":
            return np.exp(link[:, 0] + self.noise_sds**2 / 2)
        return self._probabilities(link)

    def quantiles(self, probabilities: np.ndarray, of: Of) -> np.ndarray:
        if of == "mean":
            return draw_quantiles(self.mean_draws(), probabilities)
        quantiles = mixture_quantiles(*self._outcome_mixture(), probabilities)
        return np.exp(quantiles) if self._posterior.link == "log" else quantiles

    def exceedance(self, thresholds: np.ndarray, of: Of) -> np.ndarray:
        """The probability of passing a threshold, which is one for each row or one for all."""
        if of == "mean":
            return (self.mean_draws() > thresholds[:, None]).mean(axis=1)
        means, sds = self._outcome_mixture()
        with np.errstate(divide="ignore", invalid="ignore"):
            if self._posterior.link == "log":
                thresholds = np.log(np.maximum(thresholds, 0))
            z = (means - thresholds[:, None]) / sds
        return np.where(np.isnan(z), 0, ndtr(z)).mean(axis=1)  # NaN: no noise, and exactly at the threshold

    @property
    def noise_sds(self) -> np.ndarray:
        """(rows, draws), or (1, draws) where the noise is the same everywhere."""
        sigma, forest = self._posterior.sigma, self._predictive.variance_forest
        assert sigma is not None
        return sigma[None] if forest is None else sigma * np.exp(self._sums(forest)[:, 0] / 2)

    def _sums(self, forest: Predictor) -> np.ndarray:
        # Not a `cached_property`, which in Python 3.11 holds one lock for all instances and threads.
        if forest not in self._evaluated:
            self._evaluated[forest] = forest.evaluate(forest.each_draw, self._rows)
        return self._evaluated[forest]

    def _outcome_mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's normal distribution for the outcome, or its log, as calibrated."""
        noise, spread = self._posterior.calibration
        means = self.link_draws()[:, 0]
        if spread != 1:
            middle = means.mean(axis=1, keepdims=True)
            means -= middle
            means *= spread
            means += middle
        return means, noise * self.noise_sds

    def _probabilities(self, link: np.ndarray) -> np.ndarray:
        """May overwrite `link`."""
        if self._posterior.link == "softmax":
            link -= link.max(axis=1, keepdims=True)
            return np.divide(np.exp(link, out=link), link.sum(axis=1, keepdims=True), out=link)
        return (expit if self._posterior.link == "logit" else ndtr)(np.concatenate([-link, link], axis=1))


def map_blocks(
    model: Any,
    summary: Summary,
    rows: Binned,
    *arguments: Any,
    by_row: tuple[np.ndarray, ...] = (),
    size: int,
    n_jobs: int | None,
    doing: str,
) -> np.ndarray:
    """`summary(model, block, *the block's part of by_row, *arguments)` for each `size` rows, as one array."""
    if rows.n_rows <= size:
        return summary(model, rows, *by_row, *arguments)
    blocks = [slice(first, first + size) for first in range(0, rows.n_rows, size)]
    tasks = ((rows.take(block), *(part[block] for part in by_row)) for block in blocks)
    results = map_tasks(_summarise_block, tasks, shared=(model, summary, arguments), n_jobs=n_jobs)
    with progress(doing, rows.n_rows) as advance, contextlib.closing(results):
        for block, result in zip(blocks, results, strict=True):
            if block.start == 0:
                out = np.empty((rows.n_rows, *result.shape[1:]), result.dtype)
            out[block] = result
            advance(len(result))
    return out


def _summarise_block(
    model: Any, summary: Summary, arguments: tuple[Any, ...], block: tuple[Any, ...]
) -> np.ndarray:
    return summary(model, *block, *arguments)


def _summarise_forecast(
    summary: Summary, predictive: Predictive, rows: Binned, *arguments: Any
) -> np.ndarray:
    return summary(Forecast(predictive, rows), *arguments)


def draw_quantiles(draws: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """`np.quantile` in place of the last axis. NumPy's vectorised sort is quicker than its selection."""
    ordered = np.sort(draws, axis=-1)
    positions = probabilities * (draws.shape[-1] - 1)
    below, above = (ordered[..., rounded(positions).astype(np.intp)] for rounded in (np.floor, np.ceil))
    return below + (above - below) * (positions % 1)


def interval_ends(level: float) -> np.ndarray:
    """The probabilities at the ends of a central interval."""
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
    return np.array([(1 - level) / 2, (1 + level) / 2], np.float64)

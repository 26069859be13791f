"""A fitted model, which predicts by itself. It holds none of the user's rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from hornbeam.forest.families.base import MEAN, Family, NumericFamily
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.families.normal import VARIANCE, noise_sds
from hornbeam.forest.posterior.background import Background, count_background
from hornbeam.forest.posterior.blocks import Summary, map_blocks
from hornbeam.forest.posterior.held_out import HeldOut
from hornbeam.forest.posterior.intercepts import KNOWN, Intercepts
from hornbeam.forest.posterior.quantiles import draw_quantiles
from hornbeam.forest.posterior.routing import BLOCK_ROWS
from hornbeam.forest.posterior.terms import ForestTerm, LinearTerm, Term
from hornbeam.table.binning import Binner
from hornbeam.table.codes import Binned
from hornbeam.table.columns import MIN_ROWS

Of = Literal["outcome", "mean"]

NO_EXPOSURE, NO_GROUPS = np.empty(0), np.empty(0, np.intp)

_PROBES = 32
_NUMBERS_PER_TASK = 1 << 21  # rows x outputs x draws: what a worker holds at once
_STEPS_PER_TASK = 1 << 21  # about 5 ms, which dwarfs the cost of handing a task to a thread
_MIN_ROWS_PER_TASK = 64
_NO_BACKGROUND = Background(np.empty(0, np.float32), np.empty(0, np.float32))


@dataclass(frozen=True, eq=False)
class Posterior:
    """In each draw a predictor is the sum of its terms, plus `offset` for f. The family interprets it."""

    binner: Binner
    family: Family
    terms: Mapping[str, Term]  # The one named MEAN is the forest of f.
    offset: np.ndarray  # float64 (outputs,)
    parameters: Mapping[str, np.ndarray] = field(default_factory=dict)  # the family's: float64 (draws,)
    traces: Mapping[str, np.ndarray] = field(default_factory=dict)  # float64 (draws,) or (draws, any)
    n_chains: int = 1  # Chains are equally long.
    target_name: str | None = None
    exposure_name: str | None = None  # None if the fit had no exposure
    background: Background = _NO_BACKGROUND
    held_out: HeldOut | None = None
    intercepts: Intercepts | None = None  # They add to f.

    @property
    def forest(self) -> ForestTerm:
        forest = self.terms[MEAN]
        assert isinstance(forest, ForestTerm)
        return forest

    @property
    def linear(self) -> LinearTerm | None:
        """That of f."""
        linear = (term for term in self.terms.values() if isinstance(term, LinearTerm))
        return next((term for term in linear if term.predictor == MEAN), None)

    @property
    def n_draws(self) -> int:
        return self.forest.draws.n_draws

    @property
    def classes(self) -> np.ndarray | None:
        return self.family.classes if isinstance(self.family, ClassFamily) else None

    def rescaled(self, factor: float, shift: np.ndarray) -> Self:
        """With a classifier's f and cutpoints multiplied, and f then shifted by a number for each output."""
        terms = {
            name: replace(term, scale=factor * term.scale) if term.predictor in (MEAN, KNOWN) else term
            for name, term in self.terms.items()
        }
        return replace(
            self,
            terms=terms,
            offset=factor * self.offset + shift,
            parameters={name: factor * draws for name, draws in self.parameters.items()},
            intercepts=self.intercepts and replace(self.intercepts, scale=factor * self.intercepts.scale),
        )

    def with_summary_of(self, rows: Binned, weight: np.ndarray | None, n_jobs: int | None) -> Self:
        """With what inspection and diagnostics need of the training rows: a background and a trace of f."""
        background = count_background(self.forest.evaluator.routes, rows, weight, n_jobs=n_jobs)
        # A probe is the mean of a few rows, since f at one row is close to its target.
        n_probes = np.clip(rows.n_rows // MIN_ROWS, 1, _PROBES)
        probes = np.linspace(0, rows.n_rows - 1, MIN_ROWS * n_probes).astype(np.intp)
        forecast = Forecast(self, rows.take(probes))
        f = self.family.centred(forecast.predictor_draws(), axis=1)
        f = f.reshape(MIN_ROWS, n_probes, *f.shape[1:]).mean(axis=0)
        likeliest = f.mean(axis=2).argmax(axis=1)
        traces = {**self.traces, "f": f[np.arange(len(f)), likeliest].T}
        if forecast.has(VARIANCE):
            traces["noise"] = noise_sds(forecast).mean(axis=0)
        return replace(self, background=background, traces=dict(sorted(traces.items())))

    def traces_by_chain(self) -> dict[str, np.ndarray]:
        """Copies of the parameters' draws and of the other traces, as (chains, draws, ...)."""
        shape, traces = (self.n_chains, self.n_draws // self.n_chains), {**self.parameters, **self.traces}
        return {name: trace.reshape(*shape, *trace.shape[1:]).copy() for name, trace in traces.items()}

    def thinned(self, most: int) -> np.ndarray:
        """At most `most` draws, evenly spaced."""
        return np.linspace(0, self.n_draws - 1, min(most, self.n_draws)).round().astype(np.int64)

    def rows_per_task(self) -> int:
        """Enough rows to keep a thread busy, and few enough that memory does not grow with the table."""
        codes_as_numbers = len(self.binner.features) // 8
        by_memory = _NUMBERS_PER_TASK // max(self.n_draws * self.family.n_outputs, codes_as_numbers)
        if by_memory < BLOCK_ROWS:
            return max(by_memory, _MIN_ROWS_PER_TASK)
        n_shapes = len(self.forest.draws.shapes.start) - 1
        by_time = _STEPS_PER_TASK // self.forest.evaluator.block_steps(n_shapes) + 1
        return BLOCK_ROWS * min(by_time, by_memory // BLOCK_ROWS)

    def predict(
        self,
        summary: Summary,
        rows: Binned,
        *arguments: Any,
        exposure: np.ndarray = NO_EXPOSURE,
        groups: np.ndarray = NO_GROUPS,
        by_row: tuple[np.ndarray, ...] = (),
        n_jobs: int | None = 1,
    ) -> np.ndarray:
        """`summary(forecast, *by_row, *arguments)` for the `Forecast` of each block of rows, as one array."""
        return map_blocks(
            self,
            _Forecasting(summary),
            rows,
            *arguments,
            by_row=(exposure, groups, *by_row),
            size=self.rows_per_task(),
            n_jobs=n_jobs,
            doing="Predicting",
        )


@dataclass(frozen=True)
class _Forecasting:
    summary: Summary

    def __call__(
        self, posterior: Posterior, rows: Binned, exposure: np.ndarray, groups: np.ndarray, *arguments: Any
    ) -> np.ndarray:
        forecast, is_new = Forecast(posterior, rows, exposure, groups), groups < 0
        for_new = None if posterior.intercepts is None else posterior.intercepts.family_for_new
        if for_new is None or not is_new.any():
            return self.summary(forecast, *arguments)
        of_known = None if is_new.all() else self.summary(forecast, *arguments)
        forecast.family = for_new
        of_new = self.summary(forecast, *arguments)
        return of_new if of_known is None else np.where(is_new, of_new.T, of_known.T).T


class Forecast:
    """What a posterior says of one block of rows. Its draws are evaluated once, for all the summaries.

    `groups` holds the codes of `Intercepts`. Without any, the rows have an intercept of 0.
    """

    def __init__(
        self,
        posterior: Posterior,
        rows: Binned,
        exposure: np.ndarray = NO_EXPOSURE,
        groups: np.ndarray = NO_GROUPS,
    ) -> None:
        self._intercepts, self._groups = posterior.intercepts if len(groups) else None, groups
        self.parameters, self.exposure = posterior.parameters, exposure
        self._posterior, self.family, self._rows = posterior, posterior.family, rows
        self._evaluated: dict[Term, np.ndarray] = {}

    def has(self, predictor: str) -> bool:
        return bool(self._terms(predictor))

    def predictor_draws(self, predictor: str = MEAN) -> np.ndarray:
        """(rows, outputs, draws), not centred."""
        total, *others = (self._sums(term) * term.scale for term in self._terms(predictor))
        for addend in [*others, self._posterior.offset[:, None]] if predictor == MEAN else others:
            total += addend
        if predictor == MEAN and self._intercepts is not None:
            total += self._intercepts.evaluate(self._groups)
            if self.has(KNOWN) and (is_known := self._groups >= 0).any():
                total += is_known[:, None, None] * self.predictor_draws(KNOWN)
        return total

    def predictor_mean(self, predictor: str = MEAN) -> np.ndarray:
        """(rows, outputs), centred."""
        total: Any = self._posterior.offset if predictor == MEAN else 0.0
        for term in self._terms(predictor):
            mean = term.quick_mean(self._rows)
            total = total + term.scale * (self._sums(term).mean(axis=2) if mean is None else mean)
        if predictor == MEAN and self._intercepts is not None:
            total = total + self._intercepts.mean(self._groups)
            if self.has(KNOWN) and (is_known := self._groups >= 0).any():
                total += is_known[:, None] * self.predictor_mean(KNOWN)
        return self.family.centred(total, axis=1)

    def mean(self) -> np.ndarray:
        """The expected outcome as (rows,), or probabilities as (rows, classes)."""
        return self.family.mean(self)

    def mean_draws(self) -> np.ndarray:
        """The expected outcome as (rows, draws), or probabilities as (rows, classes, draws)."""
        return self.family.mean_draws(self)

    def quantiles(self, probabilities: np.ndarray, of: Of) -> np.ndarray:
        if of == "mean":
            return draw_quantiles(self.mean_draws(), probabilities, self.family.mean_bounds)
        assert isinstance(self.family, NumericFamily)
        return self.family.quantiles(self, probabilities)

    def exceedance(self, thresholds: np.ndarray, of: Of) -> np.ndarray:
        """The probability of passing a threshold, which is one for each row or one for all."""
        if of == "mean":
            return (self.mean_draws() > thresholds[:, None]).mean(axis=1)
        assert isinstance(self.family, NumericFamily)
        return self.family.exceedance(self, thresholds)

    def outcome_draws(self, seeds: np.ndarray) -> np.ndarray:
        """(rows, draws). A block's stream is seeded by its first row, so threads do not change it."""
        assert isinstance(self.family, NumericFamily | ClassFamily)
        return self.family.outcome_draws(self, np.random.default_rng(seeds[:1]))

    def log_likelihood(self, y: np.ndarray) -> np.ndarray:
        return self.family.log_likelihood(self, y)

    def _terms(self, predictor: str) -> list[Term]:
        return [term for term in self._posterior.terms.values() if term.predictor == predictor]

    def _sums(self, term: Term) -> np.ndarray:
        # Not a `cached_property`, which in Python 3.11 holds one lock for all instances and threads.
        if term not in self._evaluated:
            self._evaluated[term] = term.evaluate(self._rows)
        return self._evaluated[term]

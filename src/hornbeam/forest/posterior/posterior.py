"""A fitted model, which predicts by itself. It holds none of the user's rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from hornbeam.forest.families.base import Family, Of, OutputRequest
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.families.drift import Drift, Drifting
from hornbeam.forest.families.predictors import MEAN, VARIANCE, noise_sds
from hornbeam.forest.families.scoring.held_out import HeldOut
from hornbeam.forest.posterior.background import Background, count_background
from hornbeam.forest.posterior.blocks import BlockFunction, map_blocks
from hornbeam.forest.posterior.routing import BLOCK_ROWS
from hornbeam.forest.posterior.terms import GROUPS, LINEAR, ForestTerm, InterceptsTerm, LinearTerm, Term
from hornbeam.forest.posterior.times import time_feature
from hornbeam.forest.posterior.unseen import fills_of_blanks, spread_over_blanks, unforeseen_blanks
from hornbeam.table.binning import Binner
from hornbeam.table.codes import Binned
from hornbeam.table.columns import MIN_ROWS

_PROBES = 32
_NUMBERS_PER_TASK = 1 << 21  # rows x outputs x draws: what a worker holds at once
_STEPS_PER_TASK = 1 << 21  # about 5 ms, which dwarfs the cost of handing a task to a thread
_MIN_ROWS_PER_TASK = 64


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
    group_name: str | None = None  # the name of the groups' column, if they have intercepts
    family_for_new_groups: Family | None = None  # the family as calibrated for new groups, where that differs
    drift: Drift | None = None  # how far f may move after the last fitted time
    held_out: HeldOut | None = None
    training_shares: Background | None = None  # None only in validation's trials, which nobody inspects
    # Further fits of the model on the same bins, such as those of a treatment's other arms. Each has its own
    # family, terms, offset, parameters, traces and background, and the other fields are this posterior's.
    companions: tuple["Posterior", ...] = ()

    @property
    def forest(self) -> ForestTerm:
        """The forest of f."""
        return cast(ForestTerm, self.terms[MEAN])

    @property
    def linear(self) -> LinearTerm | None:
        """The linear term of f, if it has one."""
        return cast(LinearTerm | None, self.terms.get(LINEAR))

    @property
    def intercepts(self) -> InterceptsTerm | None:
        """The groups' intercepts, if f has them."""
        return cast(InterceptsTerm | None, self.terms.get(GROUPS))

    @property
    def background(self) -> Background:
        assert self.training_shares is not None
        return self.training_shares

    @cached_property
    def time_feature(self) -> int | None:
        """The position of the feature that tells the time, or None."""
        if self.drift is None or self.drift.feature is None:
            return time_feature(self.binner)
        return self.drift.feature

    @cached_property
    def fills(self) -> dict[int, np.ndarray]:
        """Codes that a blank may stand for, in each feature that had no blank in the fit."""
        shares = self.training_shares
        return {} if shares is None else fills_of_blanks(shares.shares_by_feature(self.binner.n_bins))

    @property
    def n_draws(self) -> int:
        return self.forest.draws.n_draws

    @property
    def classes(self) -> np.ndarray | None:
        return self.family.class_labels

    def n_trees_by_predictor(self) -> dict[str, int]:
        forests = (term for term in self.terms.values() if isinstance(term, ForestTerm))
        return {forest.predictor: forest.draws.n_trees for forest in forests}

    def rescaled(self, factor: float, shift: np.ndarray) -> Self:
        """The model with a classifier's f and cutpoints multiplied, and f then shifted in each output."""
        terms = {
            name: replace(term, scale=factor * term.scale) if term.predictor == MEAN else term
            for name, term in self.terms.items()
        }
        return replace(
            self,
            terms=terms,
            offset=factor * self.offset + shift,
            parameters={name: factor * draws for name, draws in self.parameters.items()},
        )

    def with_sorted_classes(self) -> Self:
        """The same model with its classes sorted, as they must be. Each keeps its probability."""
        if not isinstance(self.family, ClassFamily):
            return self
        family, places = self.family.with_sorted_classes()
        if family.n_outputs == 1 or np.all(np.diff(places) == 1):
            return replace(self, family=family)
        terms = {name: term.with_outputs(places) for name, term in self.terms.items()}
        return replace(self, family=family, terms=terms, offset=self.offset[places])

    def with_summary_of(self, rows: Binned, weight: np.ndarray | None, n_jobs: int | None) -> Self:
        """Add what inspection and diagnostics need of the training rows: a background and a trace of f."""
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
        return replace(self, training_shares=background, traces=dict(sorted(traces.items())))

    def traces_by_chain(self) -> dict[str, np.ndarray]:
        """Copies of the parameters' draws and of the other traces, as (chains, draws, ...)."""
        shape, traces = (self.n_chains, self.n_draws // self.n_chains), {**self.parameters, **self.traces}
        return {name: trace.reshape(*shape, *trace.shape[1:]).copy() for name, trace in traces.items()}

    def thinned(self, max_draws: int) -> np.ndarray:
        """The positions of at most this many draws, evenly spaced."""
        return np.linspace(0, self.n_draws - 1, min(max_draws, self.n_draws)).round().astype(np.int64)

    def rows_per_task(self) -> int:
        """Enough rows to keep a thread busy, and few enough that memory does not grow with the table."""
        codes_as_numbers = len(self.binner.features) // 8
        n_outputs = max(map(self.family.n_outputs_of, self.family.predictors))
        by_memory = _NUMBERS_PER_TASK // max(self.n_draws * n_outputs, codes_as_numbers)
        if by_memory < BLOCK_ROWS:
            return max(by_memory, _MIN_ROWS_PER_TASK)
        n_shapes = len(self.forest.draws.shapes.start) - 1
        by_time = _STEPS_PER_TASK // self.forest.evaluator.block_steps(n_shapes) + 1
        return BLOCK_ROWS * min(by_time, by_memory // BLOCK_ROWS)

    def predict(
        self,
        summary: BlockFunction,
        rows: Binned,
        *arguments: Any,
        exposure: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        horizons: np.ndarray | None = None,
        overshoots: np.ndarray | None = None,
        by_row: tuple[np.ndarray, ...] = (),
        n_jobs: int | None = 1,
    ) -> np.ndarray:
        """Join `summary(forecast, *by_row, *arguments)` over the `Forecast` of each block of rows."""
        return map_blocks(
            self,
            _Forecasting(summary),
            rows,
            *arguments,
            by_row=(exposure, groups, horizons, overshoots, *by_row),
            size=self.rows_per_task(),
            n_jobs=n_jobs,
            doing="Predicting",
        )


@dataclass(frozen=True)
class _Forecasting:
    """Applies a summary to a block's forecast. New groups get the family that is calibrated for them."""

    summary: BlockFunction

    def __call__(
        self,
        posterior: Posterior,
        rows: Binned,
        exposure: np.ndarray | None,
        groups: np.ndarray | None,
        horizons: np.ndarray | None,
        overshoots: np.ndarray | None,
        *arguments: Any,
    ) -> np.ndarray:
        forecast = Forecast(posterior, rows, exposure, groups, horizons, overshoots)
        if posterior.family_for_new_groups is None or groups is None or np.all(groups >= 0):
            return self.summary(forecast, *arguments)
        is_new = groups < 0
        of_known = None if is_new.all() else self.summary(forecast, *arguments)
        forecast.use(posterior.family_for_new_groups)
        of_new = self.summary(forecast, *arguments)
        return of_new if of_known is None else np.where(is_new, of_new.T, of_known.T).T


class Forecast:
    """What a posterior says of one block of rows. Its draws are evaluated once, for all the summaries.

    `groups` holds the codes of `InterceptsTerm`. Without any, the rows have an intercept of 0.
    """

    def __init__(
        self,
        posterior: Posterior,
        rows: Binned,
        exposure: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        horizons: np.ndarray | None = None,
        overshoots: np.ndarray | None = None,
    ) -> None:
        self.parameters, self.exposure, self.horizons = posterior.parameters, exposure, horizons
        self.overshoots = overshoots
        self._spread: np.ndarray | None = None
        self._posterior, self._rows, self._groups = posterior, rows, groups
        self._evaluated: dict[Term, np.ndarray] = {}
        self.use(posterior.family)

    def use(self, family: Any) -> None:
        """Predict with this family. A caller asks only for the summaries that it has."""
        is_inside = self.horizons is None and self.overshoots is None
        self.family: Any = family if is_inside else Drifting(family, self._posterior.drift or Drift(None))

    def take(self, rows: np.ndarray) -> "Forecast":
        given = self.exposure, self._groups, self.horizons, self.overshoots
        taken = (None if each is None else each[rows] for each in given)
        return Forecast(self._posterior, self._rows.take(rows), *taken)

    def companions(self) -> list["Forecast"]:
        """What each of the posterior's companions says of the same rows."""
        given = self._rows, self.exposure, self._groups, self.horizons
        return [Forecast(companion, *given) for companion in self._posterior.companions]

    @property
    def is_spread(self) -> np.ndarray:
        blanks = unforeseen_blanks(self._rows, self._posterior.fills) if self._has_blanks() else {}
        return np.logical_or.reduce([np.zeros(self._rows.n_rows, bool), *blanks.values()])

    def _has_blanks(self) -> bool:
        return not (self._rows.codes.all() and self._rows.wide_codes.all())

    def has(self, predictor: str) -> bool:
        return bool(self._terms(predictor))

    def predictor_draws(self, predictor: str = MEAN) -> np.ndarray:
        """A predictor's draws as (rows, outputs, draws), not centred across the outputs."""
        total = self._summed_draws(predictor)
        if predictor != MEAN or not self._has_blanks():
            return total
        if self._spread is None:
            spread_over_blanks(total, self._rows, self._posterior.fills, self._draws_at)
            self._spread = total
        return self._spread.copy()

    def _draws_at(self, rows: Binned, positions: np.ndarray) -> np.ndarray:
        groups = None if self._groups is None else self._groups[positions]
        return Forecast(self._posterior, rows, groups=groups)._summed_draws(MEAN)

    def _summed_draws(self, predictor: str) -> np.ndarray:
        total: Any = None
        for term in self._terms(predictor):
            addend = self._draws_of(term) * term.scale
            total = addend if total is None else np.add(total, addend, out=total)
            if term is self._posterior.forest:
                total += self._posterior.offset[:, None]
        return total

    def predictor_mean(self, predictor: str = MEAN) -> np.ndarray:
        """A predictor's posterior mean as (rows, outputs), centred across the outputs."""
        total: Any = self._posterior.offset if predictor == MEAN else 0.0
        for term in self._terms(predictor):
            mean = term.quick_mean(self._rows, self._groups)
            total = total + term.scale * (self._draws_of(term).mean(axis=2) if mean is None else mean)
        return self.family.centred(total, axis=1)

    def mean(self) -> np.ndarray:
        """The expected outcome as (rows,), or probabilities as (rows, classes)."""
        return self.family.mean(self)

    def mean_draws(self) -> np.ndarray:
        """The expected outcome as (rows, draws), or probabilities as (rows, classes, draws)."""
        return self.family.mean_draws(self)

    def quantiles(self, probabilities: np.ndarray, of: Of) -> np.ndarray:
        return (self.family.mean_quantiles if of == "mean" else self.family.quantiles)(self, probabilities)

    def exceedance(self, thresholds: np.ndarray, of: Of) -> np.ndarray:
        """The probability of passing a threshold, which is one for each row or one for all."""
        return (self.family.mean_exceedance if of == "mean" else self.family.exceedance)(self, thresholds)

    def outcome_draws(self, seeds: np.ndarray) -> np.ndarray:
        """New outcomes as (rows, draws). A block's first row seeds its stream, whatever the threads."""
        return self.family.outcome_draws(self, np.random.default_rng(seeds[:1]))

    def log_likelihood(self, y: np.ndarray) -> np.ndarray:
        return self.family.log_likelihood(self, y)

    def output_records(self, request: OutputRequest) -> np.ndarray:
        """The family's output columns, as a structured array with a record for each row."""
        columns = self.family.output_columns(self, request)
        return np.rec.fromarrays(
            list(columns.values()), [(name, each.dtype) for name, each in columns.items()]
        )

    def _terms(self, predictor: str) -> list[Term]:
        return [term for term in self._posterior.terms.values() if term.predictor == predictor]

    def _draws_of(self, term: Term) -> np.ndarray:
        # A `cached_property` would, in Python 3.11, hold one lock for all instances and threads.
        if term not in self._evaluated:
            self._evaluated[term] = term.evaluate(self._rows, self._groups)
        return self._evaluated[term]

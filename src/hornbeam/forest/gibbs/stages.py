"""The terms by which a hazard ratio differs between causes and changes with time.

Each multiplies the hazard in a *window*, which is a run of stages. Summed over that run, the likelihood is
again a Poisson one with a single output, so the usual samplers fit it. A draw is stored twice: with an output
for each stage, and as a part of f, weighted by the window's share of the events. So f stays the average log
hazard ratio, which the risk score, importance and SHAP values are about.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.families.hazards import STAGES
from hornbeam.forest.families.predictors import MEAN, Predictor
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.families.working import GAMMA, WorkingResponse
from hornbeam.forest.gibbs.linear import LinearPrior
from hornbeam.forest.gibbs.terms import ForestPrior, ForestState, TermState, draw_log_variance
from hornbeam.forest.posterior.terms import LINEAR, ForestTerm, Term
from hornbeam.forest.samplers.grow_from_root.columns import draw_column_weights
from hornbeam.forest.samplers.leaves import leaf_moments
from hornbeam.forest.samplers.trees import Features, count_splits_by_column


class Window(NamedTuple):
    stages: slice
    share: float  # of the events that f is about
    forest: ForestPrior  # If its leaves' variance is fixed, the window is a step, and the steps share theirs.
    linear: LinearPrior | None = None


@dataclass(frozen=True)
class StagesPrior:
    windows: Sequence[Window]
    step_prior: VariancePrior  # on the variance of the steps' leaves, which is small if no ratio changes
    weight: np.ndarray | None  # of the rows, over which each window's terms are stored as averaging 0
    predictor: str = STAGES

    def start(self, predictor: Predictor, features: Features) -> "StagesState":
        return StagesState(self, predictor, features)


class StagesState(TermState):
    """One chain's terms of all the windows."""

    is_forest = True

    def __init__(self, prior: StagesPrior, predictor: Predictor, features: Features) -> None:
        self.prior, self._n_stages, self._n_columns = prior, predictor.n_outputs, len(features.n_bins)
        single = predictor._replace(n_outputs=1)
        self._forests = [window.forest.start(single, features) for window in prior.windows]
        self._terms: list[dict[str, TermState]] = [
            {LINEAR: window.linear.start(single, features), MEAN: forest} if window.linear else {MEAN: forest}
            for window, forest in zip(prior.windows, self._forests, strict=True)
        ]
        self._steps = [forest for forest in self._forests if forest.prior.leaf_prior.is_fixed]
        self._variance, self._column_weight = prior.step_prior.scale, np.ones(self._n_columns)
        for step in self._steps:
            step.plan = replace(step.plan, prior=step.plan.prior._replace(column_weight=self._column_weight))
        self._response = WorkingResponse(np.empty((features.n_rows, 1)), np.empty(features.n_rows))

    def forests(self) -> Sequence[ForestState]:
        return self._forests

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        rates, own = response.state.T, self._response
        for step in self._steps:
            step.leaf_variance = self._variance
        for window, forest, terms in zip(self.prior.windows, self._forests, self._terms, strict=True):
            is_inside = (window.stages.start <= response.label) & (response.label < window.stages.stop)
            np.multiply(response.weight, is_inside, out=own.weight)
            own.state[:, 0] = before = rates[window.stages].sum(axis=0)
            for term in terms.values():
                term.update(own, noise, rng)
            factors = own.state[:, 0] / before
            rates[window.stages] *= factors
            forest.stored_level -= np.average(np.log(factors), weights=self.prior.weight)
        if self._steps:
            moments: Any = tuple(np.sum([leaf_moments(step.forest, GAMMA) for step in self._steps], axis=0))
            self._variance = draw_log_variance(self.prior.step_prior, self._variance, moments, rng)
            counts = sum(count_splits_by_column(step.forest, self._n_columns) for step in self._steps)
            self._column_weight[:] = draw_column_weights(np.asarray(counts), rng)

    def record(self) -> dict[str, float]:
        for terms in self._terms:
            for term in terms.values():
                term.record()
        return {"leaf_scale": math.sqrt(self._variance)} if self._steps else {}

    def draws(self, name: str) -> Sequence[tuple[str, Term]]:
        parts = defaultdict[str, list[Any]](list)
        for window, terms in zip(self.prior.windows, self._terms, strict=True):
            is_inside = np.zeros(self._n_stages)
            is_inside[window.stages] = 1
            for part, term in terms.items():
                ((_, drawn),) = term.draws(part)
                parts[name if part == MEAN else f"{name}_{part}"].append(_spread(drawn, STAGES, is_inside))
                if window.share:
                    parts[part].append(_spread(drawn, MEAN, np.array([window.share])))
        return [(part, functools.reduce(lambda a, b: a.plus(b), terms)) for part, terms in parts.items()]


def _spread(term: Any, predictor: str, factors: np.ndarray) -> Term:
    """A term of one output as a term of another predictor, with an output for each factor."""
    factors = factors.astype(np.float32)
    if isinstance(term, ForestTerm):
        return replace(
            term, predictor=predictor, draws=term.draws._replace(values=term.draws.values * factors)
        )
    return replace(term, predictor=predictor, coefficients=term.coefficients * factors[:, None])

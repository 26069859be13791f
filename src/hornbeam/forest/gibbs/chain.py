"""The Gibbs sampler. XBART and BART are the same chain with different lists of phases."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.families.base import MEAN, Likelihood
from hornbeam.forest.gibbs.intercepts import InterceptsPrior, InterceptsState
from hornbeam.forest.gibbs.linear import LinearPrior, LinearState
from hornbeam.forest.gibbs.terms import ForestPrior, ForestState
from hornbeam.forest.posterior.intercepts import Intercepts
from hornbeam.forest.samplers.base import SamplerSettings
from hornbeam.forest.samplers.trees import Features
from hornbeam.parallel.cancellation import checkpoint

Prior = ForestPrior | LinearPrior | InterceptsPrior
_State = ForestState | LinearState | InterceptsState

_COST_PER_LINEAR_STEP = 5  # A linear term's step can cost as much as several iterations of Metropolis moves.
_HEAD_START = 10  # steps of the other terms before the first tree, which would otherwise take their place


class Model(NamedTuple):
    """The training rows, their likelihood as a chain starts, and the terms by name."""

    features: Features
    likelihood: Likelihood
    terms: Mapping[str, Prior]
    subsets: Mapping[str, Features] | None = None  # the rows of predictors that have only some

    def features_of(self, predictor: str) -> Features:
        return (self.subsets or {}).get(predictor, self.features)


class Phase(NamedTuple):
    """`n_burn` iterations with one tree sampler, then `n_draws` that are kept, each after `thin` more."""

    sampler: SamplerSettings
    n_burn: int
    n_draws: int = 0
    thin: int = 1


class ChainDraws(NamedTuple):
    terms: dict[str, Any]  # each a `Term`
    intercepts: Intercepts | None
    traces: dict[str, np.ndarray]  # (draws,): the family's parameters and the terms' own
    move_counts: dict[str, np.ndarray]  # the mean forest's proposals and acceptances after burn-in


class Chain:
    """One chain's state. It leaves the model as it is."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.likelihood = copy.deepcopy(model.likelihood)
        self.terms: dict[str, _State] = {
            name: prior.start(self.likelihood.predictors[prior.predictor], model.features_of(prior.predictor))
            for name, prior in model.terms.items()
        }
        self.forests = {name: term for name, term in self.terms.items() if isinstance(term, ForestState)}
        self._model, self._rng = model, rng
        self._by_predictor = {
            predictor: [term for term in self.terms.values() if term.prior.predictor == predictor]
            for predictor in self.likelihood.predictors
        }
        self._traces, self._n_iterations = defaultdict[str, list[float]](list), 0
        self._intercepts = next((t for t in self.terms.values() if isinstance(t, InterceptsState)), None)
        for _ in range(_HEAD_START):
            for predictor, terms in self._by_predictor.items():
                if early := [term for term in terms if not isinstance(term, ForestState)]:
                    self._update(predictor, early)

    def use(self, settings: SamplerSettings) -> None:
        """Update the trees with this sampler from now on. The last one's memory is freed."""
        by_rows = defaultdict[int, list[ForestState]](list)
        for term in self.forests.values():
            by_rows[id(self._model.features_of(term.prior.predictor))].append(term)
        for terms in by_rows.values():
            features = self._model.features_of(terms[0].prior.predictor)
            samplers = settings.samplers(features, [(term.forest, term.plan) for term in terms])
            for term, sampler in zip(terms, samplers, strict=True):
                term.sampler = sampler
        if self._intercepts is not None:
            self._intercepts.use(settings)
        self._work = iteration_work(self._model.features, settings)
        self._linear_period = -(-_COST_PER_LINEAR_STEP // settings.cost)

    def run(self, n_iterations: int) -> None:
        for _ in range(n_iterations):
            is_due = self._n_iterations % self._linear_period == 0
            for predictor, terms in self._by_predictor.items():
                self._update(predictor, [term for term in terms if is_due or isinstance(term, ForestState)])
            self._n_iterations += 1
            checkpoint(self._work)

    def _update(self, predictor: str, terms: Sequence[_State]) -> None:
        response, noise = self.likelihood.augment(predictor, self._rng)
        for term in terms:
            term.update(response, noise, self._rng)
        self.likelihood.update(predictor, self._rng)

    def record(self) -> None:
        """Keep the present state as a draw."""
        for name, value in self.likelihood.parameters().items():
            self._traces[name].append(value)
        level = self.likelihood.level() + (0.0 if self._intercepts is None else self._intercepts.level())
        for name, term in self.terms.items():
            for trace, value in (self.forests[MEAN].record(level) if name == MEAN else term.record()).items():
                self._traces[trace if name == MEAN else f"{name}_{trace}"].append(value)

    def sample(self, phases: Sequence[Phase]) -> ChainDraws:
        for phase in phases:
            self.use(phase.sampler)
            self.run(phase.n_burn)
            burnt = self.forests[MEAN].sampler.move_counts()
            for _ in range(phase.n_draws):
                self.run(phase.thin)
                self.record()
        counts = self.forests[MEAN].sampler.move_counts()
        terms: dict[str, Any] = {n: t.draws() for n, t in self.terms.items() if t is not self._intercepts}
        if self._intercepts is not None:
            self._intercepts.add_terms(terms)
        return ChainDraws(
            terms,
            self._intercepts.draws() if self._intercepts else None,
            {name: np.array(trace) for name, trace in self._traces.items()},
            {move: count - burnt.get(move, 0) for move, count in counts.items()},
        )


def iteration_work(features: Features, settings: SamplerSettings) -> int:
    """What a chain reports to `checkpoint` for one iteration."""
    return features.n_rows * settings.cost

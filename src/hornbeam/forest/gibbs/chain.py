"""The Gibbs sampler. XBART and BART are the same chain with different lists of phases."""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.families.base import Likelihood
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.gibbs.terms import ForestState, TermPrior, TermState
from hornbeam.forest.samplers.base import SamplerSettings
from hornbeam.forest.samplers.trees import Features
from hornbeam.parallel.cancellation import checkpoint

_COST_OF_COSTLY_STEP = 5  # in iterations of Metropolis moves
_HEAD_START = 10  # steps of the other terms before the first tree, which would otherwise take their place


class Model(NamedTuple):
    """The training rows, their likelihood as a chain starts, and the terms by name."""

    features: Features
    likelihood: Likelihood
    terms: Mapping[str, TermPrior]
    subsets: Mapping[str, Features] | None = None  # the rows of each predictor that does not have them all
    # A few precise rows can also pass for noise about a flat f, and a chain that starts there stays there.
    starts_from_least_noise: bool = False

    def features_of(self, predictor: str) -> Features:
        return (self.subsets or {}).get(predictor, self.features)


class Phase(NamedTuple):
    """`n_burn` iterations with one tree sampler, then `n_draws` that are kept, each after `thin` more."""

    sampler: SamplerSettings
    n_burn: int
    n_draws: int = 0
    thin: int = 1
    side_period: int = 1  # The predictors besides f are updated once in this many iterations.


class ChainDraws(NamedTuple):
    terms: dict[str, Any]  # each a stored `Term`
    parameters: dict[str, np.ndarray]  # the likelihood's: (draws,)
    traces: dict[str, np.ndarray]  # the terms' own numbers: (draws,)
    move_counts: dict[str, np.ndarray]  # the mean forest's proposals and acceptances after burn-in


class Chain:
    """One chain's state. It leaves the model as it is."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.likelihood = copy.deepcopy(model.likelihood)
        self.terms: dict[str, TermState] = {}
        self._by_predictor: dict[str, list[TermState]] = {name: [] for name in self.likelihood.predictors}
        for name, prior in model.terms.items():
            predictor = self.likelihood.predictors[prior.predictor]
            self.terms[name] = prior.start(predictor, model.features_of(prior.predictor))
            self._by_predictor[prior.predictor].append(self.terms[name])
        self._model, self._rng, self._n_iterations = model, rng, 0
        self._parameters, self._traces = (
            defaultdict[str, list[float]](list),
            defaultdict[str, list[float]](list),
        )
        for terms in self._by_predictor.values():
            terms.sort(key=lambda term: term.is_forest)  # Trees fit what the other terms leave.
        for _ in range(_HEAD_START):
            for name, terms in self._by_predictor.items():
                if early := [term for term in terms if not term.is_forest]:
                    self._update(name, early)
        if model.starts_from_least_noise:
            self.likelihood.start_from_least_noise()

    @property
    def mean_forest(self) -> ForestState:
        (forest,) = self.terms[MEAN].forests()
        return forest

    def use(self, settings: SamplerSettings) -> None:
        """Update the trees with this sampler from now on. The last sampler's memory is freed."""
        by_rows = defaultdict[int, list[ForestState]](list)
        for term in self.terms.values():
            for forest in term.forests():
                by_rows[id(forest.features)].append(forest)
        for forests in by_rows.values():
            samplers = settings.samplers(forests[0].features, [(each.forest, each.plan) for each in forests])
            for forest, sampler in zip(forests, samplers, strict=True):
                forest.sampler = sampler
        self._work = self._model.features.n_rows * settings.cost
        self._costly_period = math.ceil(_COST_OF_COSTLY_STEP / settings.cost)

    def run(self, n_iterations: int, side_period: int = 1) -> None:
        for _ in range(n_iterations):
            is_due = self._n_iterations % self._costly_period == 0
            for predictor, terms in self._by_predictor.items():
                if predictor == MEAN or self._n_iterations % side_period == side_period - 1:
                    self._update(predictor, [term for term in terms if is_due or not term.is_costly])
            self._n_iterations += 1
            checkpoint(self._work)

    def _update(self, predictor: str, terms: Sequence[TermState]) -> None:
        response, noise = self.likelihood.augment(predictor, self._rng)
        for term in terms:
            term.update(response, noise, self._rng)
        self.likelihood.update(predictor, self._rng)

    def record(self) -> None:
        """Keep the present state as a draw. Every constant of f is stored with the mean forest."""
        for name, value in self.likelihood.parameters().items():
            self._parameters[name].append(value)
        self.mean_forest.stored_level = self.likelihood.level() + sum(t.level() for t in self.terms.values())
        for name, term in self.terms.items():
            for trace, value in term.record().items():
                self._traces[trace if name == MEAN else f"{name}_{trace}"].append(value)

    def sample(self, phases: Sequence[Phase]) -> ChainDraws:
        for phase in phases:
            self.use(phase.sampler)
            self.run(phase.n_burn, phase.side_period)
            burnt = self.mean_forest.move_counts()
            for _ in range(phase.n_draws):
                self.run(phase.thin, phase.side_period)
                self.record()
        stored: dict[str, Any] = {}
        for own_name, term in self.terms.items():
            for name, draws in term.draws(own_name):
                stored[name] = stored[name].plus(draws) if name in stored else draws
        return ChainDraws(
            stored,
            {name: np.array(trace) for name, trace in self._parameters.items()},
            {name: np.array(trace) for name, trace in self._traces.items()},
            {move: count - burnt.get(move, 0) for move, count in self.mean_forest.move_counts().items()},
        )

"""The Gibbs sampler. XBART and BART are the same chain with different lists of phases."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.base import MEAN, Likelihood
from hornbeam.forest.gibbs.terms import ForestPrior, ForestState
from hornbeam.forest.posterior.terms import ForestTerm
from hornbeam.forest.samplers.base import SamplerSettings
from hornbeam.forest.samplers.trees import Features
from hornbeam.parallel.cancellation import checkpoint


class Model(NamedTuple):
    """The training rows, their likelihood as a chain starts, and the terms by name."""

    features: Features
    likelihood: Likelihood
    terms: Mapping[str, ForestPrior]


class Phase(NamedTuple):
    """`n_burn` iterations with one tree sampler, then `n_draws` that are kept, each after `thin` more."""

    sampler: SamplerSettings
    n_burn: int
    n_draws: int = 0
    thin: int = 1


class ChainDraws(NamedTuple):
    terms: dict[str, ForestTerm]
    traces: dict[str, np.ndarray]  # (draws,): the family's parameters and the terms' own
    move_counts: dict[str, np.ndarray]  # the mean forest's proposals and acceptances after burn-in


class Chain:
    """One chain's state. It leaves the model as it is."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.likelihood = copy.deepcopy(model.likelihood)
        self.terms = {
            name: ForestState(prior, self.likelihood.predictors[prior.predictor], model.features)
            for name, prior in model.terms.items()
        }
        self._features, self._rng = model.features, rng
        self._by_predictor = {
            predictor: [term for term in self.terms.values() if term.prior.predictor == predictor]
            for predictor in self.likelihood.predictors
        }
        self._traces = defaultdict[str, list[float]](list)

    def use(self, settings: SamplerSettings) -> None:
        """Update the trees with this sampler from now on. The last one's memory is freed."""
        forests = [(term.forest, term.prior.plan) for term in self.terms.values()]
        for term, sampler in zip(
            self.terms.values(), settings.samplers(self._features, forests), strict=True
        ):
            term.sampler = sampler
        self._work = iteration_work(self._features, settings)

    def run(self, n_iterations: int) -> None:
        likelihood, rng = self.likelihood, self._rng
        for _ in range(n_iterations):
            for predictor, terms in self._by_predictor.items():
                response, noise = likelihood.augment(predictor, rng)
                for term in terms:
                    term.update(response, noise, rng)
                likelihood.update(predictor, rng)
            checkpoint(self._work)

    def record(self) -> None:
        """Keep the present state as a draw."""
        for name, value in self.likelihood.parameters().items():
            self._traces[name].append(value)
        for name, term in self.terms.items():
            for trace, value in term.record().items():
                self._traces[trace if name == MEAN else f"{name}_{trace}"].append(value)

    def sample(self, phases: Sequence[Phase]) -> ChainDraws:
        for phase in phases:
            self.use(phase.sampler)
            self.run(phase.n_burn)
            burnt = self.terms[MEAN].sampler.move_counts()
            for _ in range(phase.n_draws):
                self.run(phase.thin)
                self.record()
        counts = self.terms[MEAN].sampler.move_counts()
        return ChainDraws(
            {name: term.draws() for name, term in self.terms.items()},
            {name: np.array(trace) for name, trace in self._traces.items()},
            {move: count - burnt.get(move, 0) for move, count in counts.items()},
        )


def iteration_work(features: Features, settings: SamplerSettings) -> int:
    """What a chain reports to `checkpoint` for one iteration."""
    return features.codes.shape[1] * settings.cost

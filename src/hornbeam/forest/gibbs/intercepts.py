"""Random intercepts: a normal effect for each group, whose variance has a half-Cauchy prior on its root.

Given the intercepts, the rows leave a term no freedom to change any group's mean, so a chain would hardly
move between them. Whatever is the same within each group is therefore fitted to the groups' intercepts in
place of their rows (hierarchical centring): the overall level, and a small forest and slopes of its own on
such columns. Those are stored as a part of the model's forest and linear term.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.forest.families.base import MEAN, Predictor
from hornbeam.forest.families.priors import draw_half_cauchy_variance
from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.gibbs.group_means import GroupMeans, GroupMeansState
from hornbeam.forest.gibbs.linear import LINEAR, LinearPrior, LinearState
from hornbeam.forest.gibbs.terms import ForestPrior, ForestState
from hornbeam.forest.posterior.intercepts import KNOWN, Intercepts
from hornbeam.forest.posterior.linear import Basis
from hornbeam.forest.samplers.base import SamplerSettings
from hornbeam.forest.samplers.linear import Coefficients, draw_feature_by_feature
from hornbeam.forest.samplers.trees import Features
from hornbeam.table.sources import Label

_FIRST_VARIANCE = 0.25  # of the predictor's


@dataclass(frozen=True)
class InterceptsPrior:
    groups: np.ndarray  # int32 (rows,): from 0, with none unused
    kept: Mapping[Label, int]  # the groups whose intercepts are stored, by name
    features: Features  # with a row for each group
    terms: Mapping[str, ForestPrior | LinearPrior]  # of those rows, named as the terms that they join
    means: GroupMeans | None = None
    predictor: str = MEAN

    def start(self, predictor: Predictor, features: Features) -> "InterceptsState":
        return InterceptsState(self, predictor)


class InterceptsState:
    """One chain's intercepts. The rows' fit holds each one's sum with a level and with `terms`."""

    def __init__(self, prior: InterceptsPrior, predictor: Predictor) -> None:
        self.prior, self._predictor, n_groups = prior, predictor, prior.features.n_rows
        basis = Basis(np.array([0, n_groups]), np.arange(n_groups, dtype=np.int32), np.ones(n_groups))
        self.effects = np.zeros((n_groups, predictor.n_outputs))
        self._variance = np.array([_FIRST_VARIANCE * predictor.variance])
        self._coefficients = Coefficients(basis, self.effects, self._variance, np.zeros(1, np.int8))
        self._response = WorkingResponse(self.effects, np.empty(0))
        self._level = np.zeros(predictor.n_outputs)
        of_groups = predictor._replace(leaves=NORMAL)
        self.terms = {name: term.start(of_groups, prior.features) for name, term in prior.terms.items()}
        self._ready: list[ForestState | LinearState] = [
            term for term in self.terms.values() if isinstance(term, LinearState)
        ]
        self._means = None if prior.means is None else GroupMeansState(prior.means, predictor)
        self._kept, self._draws = list(prior.kept.values()), list[tuple[np.ndarray, float]]()

    def use(self, settings: SamplerSettings) -> None:
        self._ready = list(self.terms.values())
        for term in self._ready:
            if isinstance(term, ForestState):
                (term.sampler,) = settings.samplers(self.prior.features, [(term.forest, term.prior.plan)])

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        leaves, codes = (self._predictor.leaves, float(noise)), self.prior.groups[None]
        draw_feature_by_feature(
            codes, (0, 0), np.zeros(1, np.intp), self._coefficients, response, leaves, rng
        )
        variance, unit = float(self._variance[0]), self._predictor.variance
        precision = len(self.effects) / variance + 1 / unit
        change = (self.effects.sum(axis=0) / variance - self._level / unit) / precision
        change += rng.standard_normal(len(change)) / math.sqrt(precision)
        self._level += change
        self.effects -= change
        if self._means is not None:
            self._means.update_within(response, noise, rng)
            self._means.between.update(self._response, variance, rng)
        for term in self._ready:
            term.update(self._response, variance, rng)
        self._variance[0] = draw_half_cauchy_variance(self.effects, variance, unit, rng)

    def level(self) -> np.ndarray:
        """What the stored f adds."""
        return self._level + (self._means.level() if self._means else 0.0)

    def record(self) -> dict[str, float]:
        for term in self.terms.values():
            term.record()
        known, variance = self._means.record() if self._means else (np.zeros(1), 0.0)
        effects = (self.effects + known[:, None])[self._kept].astype(np.float32)
        self._draws.append((effects, math.sqrt(self._variance[0] + variance)))
        return {"sd": abs(self._predictor.scale) * self._draws[-1][1]}

    def add_terms(self, terms: dict[str, Any]) -> None:
        """To the draws of the model's other terms."""
        for name, term in self.terms.items():
            terms[name] = terms[name].plus(term.draws())
        if self._means is not None:
            for_new, terms[KNOWN] = self._means.draws()
            terms[LINEAR] = terms[LINEAR].plus(for_new)

    def draws(self) -> Intercepts:
        effects, sds = zip(*self._draws, strict=True)
        return Intercepts(self._predictor.scale, tuple(self.prior.kept), np.stack(effects, 2), np.array(sds))

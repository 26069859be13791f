"""Terms: the named addends of a model's predictors, and how each is drawn."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from hornbeam.forest.families.predictors import MEAN, Predictor
from hornbeam.forest.families.priors import ForestDefaults, VariancePrior
from hornbeam.forest.families.slice_sampling import slice_sample
from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.gibbs.interweaving import Interweaver
from hornbeam.forest.posterior.terms import ForestTerm, Term
from hornbeam.forest.samplers.base import ForestPlan, TreeSampler
from hornbeam.forest.samplers.leaves import gamma_leaves, leaf_moments, normal_leaves
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.forest.samplers.recorder import Recorder
from hornbeam.forest.samplers.trees import Features, make_forest

_FIRST_SHARE = 0.1  # of the predictor's variance: where an interweaved forest starts


class TermState(ABC):
    """One chain's state of one term."""

    is_forest: ClassVar[bool] = False  # The chain's other terms get a head start, and are updated first.
    is_costly: ClassVar[bool] = False  # Among quick Metropolis iterations, it is updated only in some.

    @abstractmethod
    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        """Draw the term given all the others, and keep `response.state` current."""

    @abstractmethod
    def record(self) -> dict[str, float]:
        """Keep the present state as the next draw, and return the numbers to trace."""

    def forests(self) -> Sequence["ForestState"]:
        """The forests that the term holds, to which each phase gives a sampler."""
        return ()

    def level(self) -> float | np.ndarray:
        """A constant of f that the term holds, on the leaves' scale. It is stored with the mean forest."""
        return 0.0

    def draws(self, name: str) -> Sequence[tuple[str, Term]]:
        """The recorded draws as stored terms, given the term's own name. Those of one name are added up."""
        return ()


class TermPrior(Protocol):
    """A term before any chain starts."""

    @property
    def predictor(self) -> str:
        """The predictor to which the term adds."""

    def start(self, predictor: Predictor, features: Features) -> TermState: ...


@dataclass(frozen=True)
class ForestPrior:
    """A term that is a sum of trees."""

    plan: ForestPlan
    leaf_prior: VariancePrior  # on the variance of one leaf's value, or of the log of its factor
    predictor: str = MEAN
    interweaves: bool = False  # A term that is often useless needs interweaving (ASIS) to shrink to nothing.

    @classmethod
    def of(cls, defaults: ForestDefaults, n_columns: int, predictor: str = MEAN, **plan: Any) -> Self:
        """The forest that some defaults describe. The keywords are further fields of its `ForestPlan`."""
        n_trees, beta, max_depth, min_leaf, *_ = defaults
        prior = tree_prior(n_columns, alpha=defaults.alpha, beta=beta, max_depth=max_depth, min_leaf=min_leaf)
        return cls(ForestPlan(n_trees, prior, **plan), defaults.leaf_prior, predictor)

    def start(self, predictor: Predictor, features: Features) -> "ForestState":
        return ForestState(self, predictor, features)


class ForestState(TermState):
    """One chain's trees of a term, with the variance of their leaves."""

    is_forest = True

    def __init__(self, prior: ForestPrior, predictor: Predictor, features: Features) -> None:
        self.prior, self._predictor, self.features = prior, predictor, features
        self.sampler: TreeSampler | None = None  # Each phase sets it. Before the first, the trees wait.
        self.stored_level: float | np.ndarray = 0.0  # what `record` adds to the first tree's leaves
        self.forest = make_forest(prior.plan.n_trees, features, n_outputs=predictor.n_outputs)
        self.leaf_variance = min(prior.leaf_prior.scale, prior.leaf_prior.most)
        if prior.interweaves:  # Trees of tiny leaves would grow blindly, and never find a use.
            self.leaf_variance = _FIRST_SHARE * predictor.variance / prior.plan.n_trees
        self.plan = replace(prior.plan, keeps_values=not prior.interweaves)
        self._recorder = Recorder(self.forest, features.n_bins)
        self._interweaver = Interweaver(features.n_rows) if prior.interweaves else None

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        """Draw the trees and their leaves, and then the leaves' variance."""
        if self.sampler is None:
            return
        is_normal, leaf_prior = self._predictor.leaves == NORMAL, self.prior.leaf_prior
        model = normal_leaves(self.leaf_variance, noise) if is_normal else gamma_leaves(self.leaf_variance)
        if self._interweaver:
            self._interweaver.before_update(response)
        self.sampler.update(response, model, rng)
        if self._interweaver:
            now = math.log(self.leaf_variance)
            factor = self._interweaver.draw_factor(
                response, noise, lambda log: leaf_prior.log_density(now + 2 * log), rng
            )
            self.forest.value[:, : self.forest.size.max()] *= factor
        if not leaf_prior.is_fixed:
            count, first, second = leaf_moments(self.forest, model.kind)
            self.leaf_variance = (
                leaf_prior.draw(count, second, rng)
                if is_normal
                else draw_log_variance(leaf_prior, self.leaf_variance, (count, first, second), rng)
            )

    def forests(self) -> Sequence["ForestState"]:
        return (self,)

    def move_counts(self) -> dict[str, np.ndarray]:
        return {} if self.sampler is None else self.sampler.move_counts()

    def record(self) -> dict[str, float]:
        first = self.forest.value[0, : self.forest.size[0]]
        before = first.copy()
        first += self.stored_level
        self._recorder.add()
        first[:] = before
        is_traced = self._predictor.leaves == NORMAL or not self.prior.leaf_prior.is_fixed
        return {"leaf_scale": abs(self._predictor.scale) * math.sqrt(self.leaf_variance)} if is_traced else {}

    def draws(self, name: str) -> Sequence[tuple[str, Term]]:
        trees = self._recorder.finish()
        return [(name, ForestTerm(self.prior.predictor, self._predictor.scale, trees, self.features.n_bins))]


def draw_log_variance(
    prior: VariancePrior, variance: float, moments: tuple[float, float, float], rng: np.random.Generator
) -> float:
    """Draw the variance of gamma leaves' logs, given their number, their sum and the sum of the factors."""
    count, logs, factors = moments

    def log_density(log_variance: float) -> float:
        _, shape, rate, _ = gamma_leaves(math.exp(log_variance))
        normaliser = shape * math.log(rate) - math.lgamma(shape)
        return prior.log_density(log_variance) + count * normaliser + shape * logs - rate * factors

    return math.exp(slice_sample(log_density, math.log(variance), 2.0, rng))

"""Terms: the named addends of a model's predictors, and how each is drawn."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hornbeam.forest.families.base import MEAN, Predictor
from hornbeam.forest.families.priors import VariancePrior, slice_sample
from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.gibbs.rescaling import Rescaler
from hornbeam.forest.posterior.terms import ForestTerm
from hornbeam.forest.samplers.base import ForestPlan, TreeSampler
from hornbeam.forest.samplers.leaves import gamma_leaves, leaf_moments, normal_leaves
from hornbeam.forest.samplers.recorder import Recorder
from hornbeam.forest.samplers.trees import Features, make_forest

_FIRST_SHARE = 0.1  # of the predictor's variance, for a forest that may fade


@dataclass(frozen=True)
class ForestPrior:
    """A term that is a sum of trees."""

    plan: ForestPlan
    leaf_prior: VariancePrior  # on the variance of one leaf's value, or of the log of its factor
    predictor: str = MEAN
    may_fade: bool = False  # It is expected to be useless often, which needs a `Rescaler`.

    def start(self, predictor: Predictor, features: Features) -> "ForestState":
        return ForestState(self, predictor, features)


class ForestState:
    """One chain's trees of a term, with the variance of their leaves."""

    sampler: TreeSampler  # set by each phase

    def __init__(self, prior: ForestPrior, predictor: Predictor, features: Features) -> None:
        self.prior, self._predictor, self._n_bins = prior, predictor, features.n_bins
        self.forest = make_forest(prior.plan.n_trees, features, n_outputs=predictor.n_outputs)
        self.leaf_variance = min(prior.leaf_prior.scale, prior.leaf_prior.most)
        if prior.may_fade:  # Trees of tiny leaves would grow blindly, and never find a use.
            self.leaf_variance = _FIRST_SHARE * predictor.variance / prior.plan.n_trees
        self.plan = replace(prior.plan, keeps_values=not prior.may_fade)
        self._recorder = Recorder(self.forest, features.n_bins)
        self._rescaler = Rescaler(features.n_rows) if prior.may_fade else None

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        """Draw the trees and their leaves, and then the leaves' variance."""
        is_normal, leaf_prior = self._predictor.leaves == NORMAL, self.prior.leaf_prior
        model = normal_leaves(self.leaf_variance, noise) if is_normal else gamma_leaves(self.leaf_variance)
        if self._rescaler:
            self._rescaler.before_update(response)
        self.sampler.update(response, model, rng)
        if self._rescaler:
            now = math.log(self.leaf_variance)
            factor = self._rescaler.draw_factor(
                response, noise, lambda log: leaf_prior.log_density(now + 2 * log), rng
            )
            self.forest.value[:, : self.forest.size.max()] *= factor
        if not leaf_prior.is_fixed:
            count, first, second = leaf_moments(self.forest, model.kind)
            self.leaf_variance = (
                leaf_prior.draw(count, second, rng)
                if is_normal
                else _draw_log_variance(leaf_prior, self.leaf_variance, (count, first, second), rng)
            )

    def record(self, level: float | np.ndarray = 0.0) -> dict[str, float]:
        """Keep the trees as the next draw, with `level` added to the first. Return the numbers to trace."""
        first = self.forest.value[0, : self.forest.size[0]]
        before = first.copy()
        first += level
        self._recorder.add()
        first[:] = before
        is_traced = self._predictor.leaves == NORMAL or not self.prior.leaf_prior.is_fixed
        return {"leaf_scale": abs(self._predictor.scale) * math.sqrt(self.leaf_variance)} if is_traced else {}

    def draws(self) -> ForestTerm:
        return ForestTerm(self.prior.predictor, self._predictor.scale, self._recorder.finish(), self._n_bins)


def _draw_log_variance(
    prior: VariancePrior, variance: float, moments: tuple[float, float, float], rng: np.random.Generator
) -> float:
    """The variance of gamma leaves' logs, given their number, the sum of the logs and that of the factors."""
    count, logs, factors = moments

    def log_density(log_variance: float) -> float:
        _, shape, rate, _ = gamma_leaves(math.exp(log_variance))
        normaliser = shape * math.log(rate) - math.lgamma(shape)
        return prior.log_density(log_variance) + count * normaliser + shape * logs - rate * factors

    return math.exp(slice_sample(log_density, math.log(variance), 2.0, rng))

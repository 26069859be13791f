"""Terms: the named addends of a model's predictors, and how each is drawn."""

import math
from dataclasses import dataclass

import numpy as np

from hornbeam.forest.families.base import MEAN, Predictor
from hornbeam.forest.families.priors import VariancePrior, slice_sample
from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.posterior.terms import ForestTerm
from hornbeam.forest.samplers.base import ForestPlan, TreeSampler
from hornbeam.forest.samplers.leaves import gamma_leaves, leaf_moments, normal_leaves
from hornbeam.forest.samplers.recorder import Recorder
from hornbeam.forest.samplers.trees import Features, make_forest


@dataclass(frozen=True)
class ForestPrior:
    """A term that is a sum of trees."""

    plan: ForestPlan
    leaf_prior: VariancePrior  # on the variance of one leaf's value, or of the log of its factor
    predictor: str = MEAN


class ForestState:
    """One chain's trees of a term, with the variance of their leaves."""

    sampler: TreeSampler  # set by each phase

    def __init__(self, prior: ForestPrior, predictor: Predictor, features: Features) -> None:
        self.prior, self._predictor, self._n_bins = prior, predictor, features.n_bins
        self.forest = make_forest(prior.plan.n_trees, features, n_outputs=predictor.n_outputs)
        self.leaf_variance = min(prior.leaf_prior.scale, prior.leaf_prior.most)
        self._recorder = Recorder(self.forest, features.n_bins)

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        """Draw the trees and their leaves, and then the leaves' variance."""
        is_normal, leaf_prior = self._predictor.leaves == NORMAL, self.prior.leaf_prior
        model = normal_leaves(self.leaf_variance, noise) if is_normal else gamma_leaves(self.leaf_variance)
        self.sampler.update(response, model, rng)
        if not leaf_prior.is_fixed:
            count, first, second = leaf_moments(self.forest, model.kind)
            self.leaf_variance = (
                leaf_prior.draw(count, second, rng)
                if is_normal
                else _draw_log_variance(leaf_prior, self.leaf_variance, (count, first, second), rng)
            )

    def record(self) -> dict[str, float]:
        """Keep the trees as the next draw, and return the numbers to trace."""
        self._recorder.add()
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

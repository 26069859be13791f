"""One Markov chain: the Gibbs cycle over its forests and its response, and the draws that it keeps."""

from collections.abc import Sequence

import numpy as np

from hornbeam.forest.gibbs.responses import MEAN, Response
from hornbeam.forest.gibbs.trace import ChainDraws, Trace
from hornbeam.forest.samplers.metropolis.gibbs import Gibbs
from hornbeam.forest.samplers.metropolis.rule_prior import RulePrior
from hornbeam.forest.samplers.metropolis.sampler import ForestSampler, MoveRates
from hornbeam.forest.samplers.prior import TreePrior
from hornbeam.forest.samplers.trees import Features, Forest


class Chain:
    """Changes `forests` and the arrays of `response` in place.

    With one forest and local moves, whole iterations are compiled, and leave the GIL to other chains.
    """

    def __init__(
        self,
        features: Features,
        response: Response,
        forests: Sequence[Forest],
        priors: Sequence[TreePrior],
        mix: MoveRates,
        rng: np.random.Generator,
        *,
        table_bytes: int,
    ) -> None:
        self.forests, self.response = forests, response
        self.samplers: list[ForestSampler] = []
        self._n_bins, self._rng = features.n_bins, rng
        n_trees = sum(len(forest.size) for forest in forests)
        for index, (forest, prior) in enumerate(zip(forests, priors, strict=True)):
            targets, model = response.begin(index, rng)
            rules, share = RulePrior.of(features, prior), table_bytes * len(forest.size) // n_trees
            self.samplers.append(ForestSampler(rules, forest, targets, model, mix, table_bytes=share))
        self._gibbs = Gibbs.of(response, model) if len(forests) == 1 and not mix.regrows else None

    def run(self, n_iterations: int) -> None:
        if self._gibbs is not None:
            return self.samplers[MEAN].run(self._gibbs, n_iterations, self._rng)
        for _ in range(n_iterations):
            for index, (sampler, forest) in enumerate(zip(self.samplers, self.forests, strict=True)):
                sampler.update(*self.response.begin(index, self._rng), self._rng)
                self.response.end(index, forest, self._rng)

    def draw(self, n_draws: int, thin: int) -> ChainDraws:
        """Run on, keeping every `thin`th iteration."""
        trace = Trace(self._n_bins, len(self.forests))
        while n_draws:
            n_draws -= self._keep_some(trace, n_draws, thin)
        return trace.finish()

    def _keep_some(self, trace: Trace, max_draws: int, thin: int) -> int:
        if self._gibbs is None:
            self.run(thin)
            trace.add(self.forests, self.response)
            return 1
        buffer = self.samplers[MEAN].draw(self._gibbs, max_draws, thin, self._rng)
        n_draws, n_variances = buffer.variances.shape
        leaf_variance, noise = buffer.variances.T if n_variances else (np.empty(0), np.ones(n_draws))
        trace.add_batch(buffer.forests, self.response.offset, noise, leaf_variance)
        return n_draws

"""One Markov chain: its state, and the Gibbs cycle over its forests and its response."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hornbeam.forest.mcmc.informed import Scanner
from hornbeam.forest.mcmc.local import LocalRates, LocalSampler
from hornbeam.forest.mcmc.regrowth import Regrower
from hornbeam.forest.mcmc.rules import Rules
from hornbeam.forest.mcmc.sparsity import draw_column_weights
from hornbeam.forest.sampling.histograms import load_weights, make_workspaces
from hornbeam.forest.sampling.leaves import LeafModel, Targets
from hornbeam.forest.sampling.prior import TreePrior
from hornbeam.forest.sampling.responses import Response
from hornbeam.forest.sampling.scan import Grower
from hornbeam.forest.sampling.trees import Features, Forest
from hornbeam.parallel import checkpoint

LEAF_TABLE_BYTES = 1 << 28  # for one chain
MOVE_NAMES = ("grow", "prune", "change", "informed", "regrow_tree", "regrow_subtree")

_INFORMED_COLUMNS = 2


@dataclass(frozen=True)
class Mix:
    """How many of each proposal a tree gets in one iteration, on average."""

    grow_prune: float = 0.0
    change: float = 0.0
    informed: float = 0.0
    regrow_tree: float = 0.0
    regrow_subtree: float = 0.0


class ForestSampler:
    """Draws one forest in place, given its targets."""

    def __init__(
        self, features: Features, forest: Forest, prior: TreePrior, mix: Mix, *, table_bytes: int
    ) -> None:
        self.forest, self.rules, self._mix = forest, Rules.of(features, prior), mix
        self._table_bytes, self._is_ready = table_bytes, False

    @property
    def tally(self) -> np.ndarray:
        """The proposals and acceptances so far of each of `MOVE_NAMES`."""
        if not self._is_ready:
            return np.zeros((len(MOVE_NAMES), 2), np.int64)
        return np.concatenate([self._local.tally, self._regrower.tally])

    def update(self, targets: Targets, model: LeafModel, rng: np.random.Generator) -> None:
        if not self._is_ready:
            self._prepare(targets, model)
        mix, scanner = self._mix, None
        if self._work is not None:
            load_weights(self._work.sums, targets)
            grower = Grower(self.rules.features, self.forest, self.rules.prior, model, self._work)
            self._regrow(grower, targets, rng)
            if mix.informed:
                prior = grower.prior._replace(column_weight=np.empty_like(grower.prior.column_weight))
                scanner = Scanner(grower._replace(prior=prior), np.empty(_INFORMED_COLUMNS, np.int32))
        rates = LocalRates(float(mix.grow_prune), float(mix.change), float(mix.informed))
        self._local.update(self.rules, targets, model, rates, scanner, rng)

    def update_column_weights(self, rng: np.random.Generator) -> None:
        weights = draw_column_weights(self.rules, self.forest, rng)
        self.rules = Rules.of(self.rules.features, self.rules.prior._replace(column_weight=weights))

    def _prepare(self, targets: Targets, model: LeafModel) -> None:
        """Allot memory, whose layout depends on the kind of targets. Pages never touched cost nothing."""
        features, mix = self.rules.features, self._mix
        self._local = LocalSampler(self.forest, targets, model, table_bytes=self._table_bytes)
        self._regrower = Regrower(self.forest, len(targets.state), len(features.n_bins))
        regrows = bool(mix.regrow_tree or mix.regrow_subtree)
        self._work = (
            make_workspaces(features, targets, by_row=regrows)[0] if regrows or mix.informed else None
        )
        self._is_ready = True

    def _regrow(self, grower: Grower, targets: Targets, rng: np.random.Generator) -> None:
        n_trees = len(self.forest.size)
        for is_subtree, rate in ((False, self._mix.regrow_tree), (True, self._mix.regrow_subtree)):
            if rate:
                for tree in np.repeat(np.arange(n_trees), (rate + rng.random(n_trees)).astype(int)).tolist():
                    if self._regrower.propose(grower, targets, tree, is_subtree, rng):
                        self._local.forget(tree)
                    checkpoint()


class Chain:
    """The state is `forests` and `response`, which `step` changes in place."""

    def __init__(
        self,
        features: Features,
        response: Response,
        forests: Sequence[Forest],
        priors: Sequence[TreePrior],
        mix: Mix,
        *,
        table_bytes: int = LEAF_TABLE_BYTES,
    ) -> None:
        self.forests, self.response = forests, response
        n_trees = sum(len(forest.size) for forest in forests)
        self.samplers = [
            ForestSampler(features, forest, prior, mix, table_bytes=table_bytes * len(forest.size) // n_trees)
            for forest, prior in zip(forests, priors, strict=True)
        ]

    def step(self, rng: np.random.Generator) -> None:
        for index, sampler in enumerate(self.samplers):
            sampler.update(*self.response.begin(index, rng), rng)
            self.response.end(index, sampler.forest, rng)

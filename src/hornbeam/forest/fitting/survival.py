"""The survival forest: XBART's sweeps, on the log hazard ratio."""

from collections.abc import Sequence

from hornbeam.checks import whole_number
from hornbeam.forest.families.base import Family, NoiseOptions
from hornbeam.forest.fitting.defaults import Hazards, Trees
from hornbeam.forest.fitting.method import (
    Candidate,
    Change,
    Method,
    Schedule,
    sparsity_candidates,
    sweep_threads,
)
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot


class SurvivalSweeps(Method):
    def candidates(self, training: Training, families: Sequence[Family]) -> tuple[Candidate, list[Change]]:
        return sparsity_candidates(training, families[0])

    def model(self, training: Training, candidate: Candidate) -> Model:
        n_trees = whole_number("n_trees", self.spec.n_trees, least=1, auto=Hazards.forest.n_trees)
        forest = ForestPrior.of(
            Hazards.forest._replace(n_trees=n_trees),
            training.n_columns,
            is_sparse=True,
            sparse_power=1.0 if candidate.is_sparse else Trees.mild_sparsity,
        )
        likelihood, forests = candidate.family.model_parts(training.target, NoiseOptions())
        return self._assembled(training, candidate, likelihood, forest, forests)

    def schedule(
        self, training: Training, candidate: Candidate, n_threads: int, *, is_trial: bool
    ) -> Schedule:
        n_burn = whole_number("n_burn", self.spec.n_burn, least=0, auto=Hazards.n_burn)
        n_draws = whole_number("n_draws", self.spec.n_draws, least=1, auto=Hazards.n_draws)
        if is_trial:
            n_burn, n_draws = min(n_burn, Hazards.trial_burn), min(n_draws, Hazards.trial_draws)
        return Schedule([Phase(GrowFromRoot(sweep_threads(n_threads)), n_burn, n_draws)])

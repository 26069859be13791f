"""XBART: forests whose trees are regrown from the root in every sweep."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hornbeam.checks import is_auto, real_number, switch, whole_number
from hornbeam.forest.families.base import Family, NoiseOptions
from hornbeam.forest.families.normal import VARIANCE_FOREST
from hornbeam.forest.families.predictors import MEAN, VARIANCE
from hornbeam.forest.families.priors import VariancePrior
from hornbeam.forest.fitting.defaults import Sweeps, Trees, by_size, columns_tried
from hornbeam.forest.fitting.method import (
    Candidate,
    Change,
    Method,
    Schedule,
    leaf_table_bytes,
    plan_mean_forest,
    sparsity_candidates,
    sweep_threads,
)
from hornbeam.forest.fitting.specification import XBARTClassifierSpec, XBARTRegressorSpec, XBARTSpec
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.sampling import Sampled
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.base import ForestPlan
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot


class _XBART(Method):
    spec: XBARTSpec

    def schedule(
        self, training: Training, candidate: Candidate, n_threads: int, *, is_trial: bool
    ) -> Schedule:
        auto_draws = by_size(Sweeps.n_draws, training.n_rows)
        n_burn = whole_number("n_burn", self.spec.n_burn, least=0, auto=Sweeps.n_burn)
        n_draws = whole_number("n_draws", self.spec.n_draws, least=1, auto=auto_draws)
        n_chains, is_sharp = 1, candidate.power > 1 and candidate.family.n_outputs > 1
        if is_trial:
            n_draws = min(n_draws, by_size(Sweeps.trial_draws, _size(training, candidate)))
            n_burn = min(n_burn, by_size(Sweeps.trial_burn, _size(training, candidate)))
        elif is_sharp and is_auto(self.spec.n_burn) and is_auto(self.spec.n_draws):
            n_chains, n_burn, n_draws = Sweeps.sharp_chains, Sweeps.sharp_burn, n_draws // Sweeps.sharp_chains
        sweeps = GrowFromRoot(sweep_threads(n_threads), leaf_table_bytes(self.spec))
        return Schedule([Phase(sweeps, n_burn, n_draws, side_period=Sweeps.side_period)], n_chains)

    def _plan(self, training: Training, candidate: Candidate, beta: float) -> ForestPlan:
        spec, n_columns = self.spec, training.n_columns
        usual = by_size(Sweeps.n_trees, _size(training, candidate))
        n_trees = Sweeps.n_deep_trees if candidate.is_deep else usual
        plan = plan_mean_forest(spec, training, n_trees=n_trees, beta=beta, sparse=True)
        auto = columns_tried(n_columns)
        power = by_size(Sweeps.sparsity, training.n_rows) / 100
        if candidate.family.n_outputs > 1:  # A column costs more with an output for each class.
            auto, power = min(auto, max(Sweeps.min_softmax_columns_tried, n_columns / 2)), Trees.mild_sparsity
        share = real_number(
            "max_features", spec.max_features, low=0, high=1, closed="high", auto=auto / n_columns
        )
        n_tried = max(1, round(share * n_columns))
        is_mild = is_auto(spec.sparse) and not candidate.is_sparse
        return replace(plan, n_columns_tried=n_tried, sparse_power=power if is_mild else 1.0)


class XBARTRegression(_XBART):
    spec: XBARTRegressorSpec

    @property
    def needs_normal(self) -> bool:
        return self._n_variance_trees(auto=0) > 0

    def candidates(self, training: Training, families: Sequence[Family]) -> tuple[Candidate, list[Change]]:
        first, sparsity = sparsity_candidates(training, families[0])
        varying: Change = {"pools_noise": False}
        changes = [*({"family": family, **varying} for family in families[1:]), *sparsity]
        if is_auto(self.spec.beta):
            changes.append({"is_deep": True})
        # The variance forest is judged late, on trials that calibration needs in any case.
        changes += [varying, {"weights_by_precision": True}]
        would_break_constraints = training.directions is not None and first.family.noise_moves_mean
        has_variance_forest = (
            is_auto(self.spec.n_variance_trees)
            and training.n_rows >= Sweeps.rows_for_variance_forest
            and not would_break_constraints
        )
        return replace(first, has_variance_forest=has_variance_forest), changes

    def model(self, training: Training, candidate: Candidate) -> Model:
        plan = self._plan(training, candidate, Sweeps.deep_beta if candidate.is_deep else Sweeps.beta)
        auto = VARIANCE_FOREST.n_trees if candidate.samples_variance_forest else 0
        noise = NoiseOptions(self._n_variance_trees(auto), candidate.is_weighted)
        likelihood, forests = self._likelihood_and_forests(training, candidate.family, noise)
        unit = likelihood.predictors[MEAN].variance / plan.n_trees
        leaf_prior = VariancePrior(Sweeps.leaf_degrees, scale=unit / Sweeps.leaf_degrees, most=unit)
        return self._assembled(training, candidate, likelihood, ForestPrior(plan, leaf_prior), forests)

    def attributes(self, sampled: Sampled) -> dict[str, Any]:
        return {"n_variance_trees_": sampled.posterior.n_trees_by_predictor().get(VARIANCE, 0)}

    def _n_variance_trees(self, auto: int) -> int:
        return whole_number("n_variance_trees", self.spec.n_variance_trees, least=0, auto=auto)


class XBARTClassification(_XBART):
    spec: XBARTClassifierSpec

    def candidates(self, training: Training, families: Sequence[Any]) -> tuple[Candidate, list[Change]]:
        variants: list[Change] = []
        for family in families:
            powers: Sequence[float] = ()
            if switch("sharpen", self.spec.sharpen):
                family = family.for_sharpening()
                powers = Sweeps.softmax_powers if family.n_outputs > 1 else Sweeps.powers
            variants += [{"family": family, "power": power} for power in (1.0, *powers)]
        first, sparsity = sparsity_candidates(training, variants[0]["family"])
        return first, sparsity + variants[1:]

    def model(self, training: Training, candidate: Candidate) -> Model:
        plan, target = self._plan(training, candidate, Sweeps.class_beta), training.target
        leaf_prior = VariancePrior(Sweeps.leaf_degrees, Sweeps.class_forest_variance / plan.n_trees)
        if candidate.power > 1:
            target = replace(target, weight=candidate.power * target.row_weights)
        likelihood, forests = candidate.family.model_parts(target, NoiseOptions())
        return self._assembled(training, candidate, likelihood, ForestPrior(plan, leaf_prior), forests)


def _size(training: Training, candidate: Candidate) -> float:
    """Many classes share their trees, so they need as many, and as long to settle, as a longer table."""
    return training.n_rows * max(1, candidate.family.n_outputs / Sweeps.outputs_per_size)

"""The survival forest: XBART's sweeps, on the log hazard ratio and on how it changes with time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from hornbeam.checks import switch, whole_number
from hornbeam.errors import InputError
from hornbeam.forest.families.base import Family, NoiseOptions
from hornbeam.forest.families.hazards import STAGES
from hornbeam.forest.families.survival import Survival
from hornbeam.forest.fitting.defaults import Hazards
from hornbeam.forest.fitting.durations import Events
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
from hornbeam.forest.gibbs.linear import monotone_linear_prior
from hornbeam.forest.gibbs.stages import StagesPrior, Window
from hornbeam.forest.gibbs.terms import ForestPrior
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot


def survival_family(training: Training, events: Events) -> Survival:
    """The family of these rows. A cause with more events gets more stages."""
    target, n_causes = training.target, len(events.causes)
    if not target.event.any():
        raise InputError("No row had the event, so there is nothing to learn from.")
    if not target.y.any():
        raise InputError("Every duration is 0.")
    counts = np.bincount(target.cause_codes, target.weight, n_causes + 1)[1:]
    most = np.clip(Hazards.max_rates // (training.n_rows * n_causes), Hazards.few_stages, Hazards.max_stages)
    n_stages = np.clip(np.minimum(np.cbrt(counts), counts / Hazards.events_per_stage), 1, most).astype(int)
    family = Survival()
    if n_causes > 1:
        evenly = {"stage_starts": tuple(range(n_causes)), "shares": (1 / n_causes,) * n_causes}
        family = Survival(causes=events.causes, named=events.named, **evenly)  # type: ignore[arg-type]
    return family.divided(target, n_stages.tolist())


class SurvivalSweeps(Method):
    def candidates(self, training: Training, families: Sequence[Family]) -> tuple[Candidate, list[Change]]:
        return sparsity_candidates(training, families[0])

    def model(self, training: Training, candidate: Candidate) -> Model:
        n_trees = whole_number("n_trees", self.spec.n_trees, least=1, auto=Hazards.forest.n_trees)
        forest = self._forest(training, n_trees)
        likelihood, forests = candidate.family.model_parts(training.target, NoiseOptions())
        model = self._assembled(training, candidate, likelihood, forest, forests)
        if not (windows := list(self._windows(training, candidate, math.ceil(n_trees / 2)))):
            return model
        stages = StagesPrior(windows, Hazards.step_prior, training.target.weight)
        return model._replace(terms={**model.terms, STAGES: stages})

    def schedule(
        self, training: Training, candidate: Candidate, n_threads: int, *, is_trial: bool
    ) -> Schedule:
        n_burn = whole_number("n_burn", self.spec.n_burn, least=0, auto=Hazards.n_burn)
        n_draws = whole_number("n_draws", self.spec.n_draws, least=1, auto=Hazards.n_draws)
        if is_trial:
            n_burn, n_draws = min(n_burn, Hazards.trial_burn), min(n_draws, Hazards.trial_draws)
        return Schedule([Phase(GrowFromRoot(sweep_threads(n_threads)), n_burn, n_draws)])

    def _forest(self, training: Training, n_trees: int) -> ForestPrior:
        return ForestPrior.of(Hazards.forest._replace(n_trees=n_trees), training.n_columns, is_sparse=True)

    def _windows(self, training: Training, candidate: Candidate, n_trees: int) -> Iterator[Window]:
        """Each cause's own terms, unless f is those, and then a step between each two of its stages.

        A step acts on the stages beyond it, seen from the middle. So a log hazard ratio is a random walk.
        """
        family = cast(Survival, candidate.family)
        for cause in range(len(family.stages)):
            own, is_event = family.stages_of(family.chosen(cause)), family.named in (None, cause)
            directions = training.directions if is_event else None
            if family.causes and cause != family.named:
                forest, linear = self._forest(training, n_trees), None
                if switch("linear", self.spec.linear, auto=not candidate.is_sparse):
                    linear = monotone_linear_prior(training.binner, training.features, directions)
                forest = replace(forest, plan=replace(forest.plan, directions=directions))
                yield Window(own, sum(family.shares[own]), forest, linear)
            step, middle = (
                ForestPrior.of(Hazards.step, training.n_columns, directions=directions),
                own.start + (own.stop - own.start) // 2,
            )
            earlier = [slice(own.start, cut) for cut in range(middle, own.start, -1)]
            for stages in *earlier, *(slice(cut, own.stop) for cut in range(middle + 1, own.stop)):
                yield Window(stages, sum(family.shares[stages]), step)

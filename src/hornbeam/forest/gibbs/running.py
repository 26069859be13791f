"""Running chains. Each has its own random stream and warm start, so where it runs changes nothing."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hornbeam.forest.gibbs.chain import Chain
from hornbeam.forest.gibbs.responses import MEAN, Response
from hornbeam.forest.gibbs.trace import ChainDraws
from hornbeam.forest.samplers.grow_from_root.sampler import ForestPlan, Sweeper
from hornbeam.forest.samplers.metropolis.sampler import MoveRates
from hornbeam.forest.samplers.trees import Features, Forest
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_tasks
from hornbeam.progress import progress

VISITS_PER_REGROWTH = 30  # Growing a tree from its root costs about as much as this many local visits.


@dataclass(frozen=True)
class ChainPlan:
    forests: tuple[ForestPlan, ...]
    mix: MoveRates
    n_sweeps: int  # of XBART, before the first iteration; with none, the trees start as single leaves
    n_burn: int
    n_draws: int
    thin: int  # iterations from one kept draw to the next
    table_bytes: int

    @property
    def n_trees(self) -> int:
        return sum(forest.n_trees for forest in self.forests)


class ChainResult(NamedTuple):
    draws: ChainDraws
    move_counts: np.ndarray  # (moves, 2): the mean forest's proposals and acceptances after burn-in


def run_chains(
    features: Features,
    start: Response,
    plan: ChainPlan,
    streams: list[np.random.Generator],
    n_jobs: int | None,
) -> list[ChainResult]:
    """One chain for each stream. `start` is left as it is."""
    visits_per_tree = plan.n_sweeps * VISITS_PER_REGROWTH + plan.n_burn + plan.n_draws * plan.thin
    with progress("Fitting", len(streams) * plan.n_trees * visits_per_tree) as advance:
        shared = (features, start, plan)
        return list(map_tasks(_run_chain, streams, shared=shared, n_jobs=n_jobs, advance=advance))


def _run_chain(features: Features, start: Response, plan: ChainPlan, rng: np.random.Generator) -> ChainResult:
    response = start.copy()
    forests = _warm_up(features, response, plan, rng)
    priors = [forest.prior for forest in plan.forests]
    chain = Chain(features, response, forests, priors, plan.mix, rng, table_bytes=plan.table_bytes)
    for sampler, forest in zip(chain.samplers, plan.forests, strict=True):
        if forest.is_sparse:
            # Single leaves say nothing of the columns, and weights drawn from them would lock most out.
            sampler.first_sparse = 0 if plan.n_sweeps else max(plan.n_burn // 2, VISITS_PER_REGROWTH)
    chain.run(plan.n_burn)
    burnt = chain.samplers[MEAN].move_counts
    draws = chain.draw(plan.n_draws, plan.thin)
    return ChainResult(draws, chain.samplers[MEAN].move_counts - burnt)


def _warm_up(
    features: Features, response: Response, plan: ChainPlan, rng: np.random.Generator
) -> list[Forest]:
    """The forests after XBART's sweeps, whose working memory is then freed."""
    sweeper = Sweeper(features, response, plan.forests, table_bytes=plan.table_bytes)
    for _ in range(plan.n_sweeps):
        sweeper.sweep(rng)
        checkpoint(plan.n_trees * VISITS_PER_REGROWTH)
    return sweeper.forests

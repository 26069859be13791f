"""Running chains and joining their draws. Each has its own random stream, wherever it runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.base import Family
from hornbeam.forest.gibbs.chain import Chain, ChainDraws, Model, Phase
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.parallel.cancellation import Advance
from hornbeam.parallel.tasks import map_tasks
from hornbeam.table.binning import Binner


class Sampled(NamedTuple):
    posterior: Posterior
    acceptance: dict[str, float]  # the share of each kind of move's proposals, after burn-in


def sample_posterior(
    binner: Binner,
    family: Family,
    model: Model,
    phases: Sequence[Phase],
    streams: Sequence[np.random.Generator],
    *,
    n_jobs: int | None = 1,
    advance: Advance | None = None,
) -> Sampled:
    """Run a chain for each stream. `advance` hears of `chain_work` for each."""
    chains = list(map_tasks(_run_chain, streams, shared=(model, phases), n_jobs=n_jobs, advance=advance))
    first = chains[0]
    traces = {name: np.concatenate([chain.traces[name] for chain in chains]) for name in first.traces}
    posterior = Posterior(
        binner,
        family,
        {
            name: term.joined([chain.terms[name] for chain in chains[1:]])
            for name, term in first.terms.items()
        },
        model.likelihood.offset,
        parameters={name: traces.pop(name) for name in family.parameters},
        traces=traces,
        n_chains=len(chains),
        intercepts=first.intercepts and first.intercepts.joined([chain.intercepts for chain in chains[1:]]),
    )
    counts = {
        move: np.sum([chain.move_counts[move] for chain in chains], axis=0) for move in first.move_counts
    }
    return Sampled(posterior, {move: float(taken / made) for move, (made, taken) in counts.items() if made})


def chain_work(n_rows: int, phases: Sequence[Phase]) -> int:
    return n_rows * sum(phase.sampler.cost * (phase.n_burn + phase.n_draws * phase.thin) for phase in phases)


def _run_chain(model: Model, phases: Sequence[Phase], rng: np.random.Generator) -> ChainDraws:
    return Chain(model, rng).sample(phases)

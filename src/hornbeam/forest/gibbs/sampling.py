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
    posterior = Posterior(
        binner,
        family,
        {
            name: term.joined([chain.terms[name] for chain in chains[1:]])
            for name, term in first.terms.items()
        },
        model.likelihood.offset,
        parameters=_joined([chain.parameters for chain in chains]),
        traces=_joined([chain.traces for chain in chains]),
        n_chains=len(chains),
    )
    counts = {
        move: np.sum([chain.move_counts[move] for chain in chains], axis=0) for move in first.move_counts
    }
    return Sampled(posterior, {move: float(taken / made) for move, (made, taken) in counts.items() if made})


def chain_work(n_rows: int, phases: Sequence[Phase]) -> int:
    """The work that one chain reports as progress."""
    return n_rows * sum(phase.sampler.cost * (phase.n_burn + phase.n_draws * phase.thin) for phase in phases)


def _joined(chains: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([chain[name] for chain in chains]) for name in chains[0]}


def _run_chain(model: Model, phases: Sequence[Phase], rng: np.random.Generator) -> ChainDraws:
    return Chain(model, rng).sample(phases)

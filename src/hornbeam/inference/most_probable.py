"""`most_probable`: the likeliest joint states of all unobserved variables (MPE), or of some (MAP)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.display import format_percent, printable
from hornbeam.errors import LimitError
from hornbeam.inference.case import Case
from hornbeam.inference.compiler import DEFAULT_MEMORY_MB
from hornbeam.inference.sampling import posterior_draws
from hornbeam.network.evidence import Evidence, variables_named
from hornbeam.network.labels import in_words
from hornbeam.network.model import Network

_ROUNDS = 20
_BYTES_PER_ROUND = 2**26  # which keeps them quick
_SHRINK = 0.8


@dataclass(frozen=True, repr=False)
class MostProbable:
    """The result of `most_probable`.

    Attributes:
        assignment: `{name: state}`.
        log_probability: The natural log of `probability`, which for many variables can underflow.
        optimal: Whether it is proven that no other states are more probable.
        in_words: The assignment as text, with the network's labels.
    """

    assignment: dict[str, str]
    log_probability: float
    optimal: bool
    in_words: str

    @property
    def probability(self) -> float:
        """The probability of all these states together, given the evidence."""
        return math.exp(self.log_probability)

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON: assignment, probability, log_probability and optimal."""
        numbers = {"probability": self.probability, "log_probability": self.log_probability}
        return {"assignment": dict(self.assignment), **numbers, "optimal": self.optimal}

    def __repr__(self) -> str:
        verdict = "Most probable" if self.optimal else "Most probable found"
        return printable(f"{verdict} ({format_percent(self.probability)}): {self.in_words}")


def most_probable(
    network: Network,
    evidence: Evidence | None = None,
    *,
    targets: str | Iterable[str] | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> MostProbable:
    """The most probable states of some variables together, with all others summed out.

    Args:
        network: The Bayesian network.
        evidence: For each observed variable a state, a set of states, or a likelihood for each state.
        targets: Their names. By default all. Those that are observed are left out.
        memory_mb: Where the exact answer needs more mebibytes, a local search gives one that is not proven.

    Example:
        >>> import hornbeam as hb
        >>> hb.most_probable(hb.examples.network("asia"), {"dysp": "yes"}, targets=["lung", "bronc"])
        Most probable (76.9%): lung=no, bronc=yes
    """
    case = Case.of(network, evidence, memory_mb)
    named = range(len(network)) if targets is None else variables_named(network, targets)
    wanted = sorted(variable for variable in named if not case.is_known(variable))
    if not (plan := case.elimination([])).fits:
        raise LimitError(case.need())
    log_evidence, plan = case.run(plan), case.elimination(wanted, maximised=wanted)
    log_mass, states = (plan.run(), plan.best_states()) if plan.fits else _climb(case, wanted)
    assignment = {network.names[v]: network.nodes[v].states[states[v]] for v in wanted}
    return MostProbable(
        assignment, min(log_mass - log_evidence, 0.0), plan.fits, in_words(network, assignment)
    )


def _climb(case: Case, wanted: list[int]) -> tuple[float, dict[int, int]]:
    """From a draw of the posterior, maximise exactly over random blocks of the variables."""
    draws, rng = posterior_draws(case, wanted, 1), np.random.default_rng(0)
    states = {variable: int(draws.states[variable][0]) for variable in wanted}

    def given(held: Iterable[int]) -> Case:
        return case._replace(observations=case.observations | {v: states[v] for v in held})

    if not (least := given(wanted).elimination([])).fits:
        raise LimitError(given(wanted).need())
    limit = min(case.memory_limit, max(_BYTES_PER_ROUND, 4 * least.n_bytes))
    n_free, n_rounds = len(wanted), 0
    while n_rounds < _ROUNDS and n_free:
        order = rng.permutation(wanted).tolist()
        plan = given(order[n_free:])._replace(memory_limit=limit).elimination(wanted, order[:n_free])
        if plan.fits:
            plan.run()
            states, n_rounds = states | plan.best_states(), n_rounds + 1
        else:
            n_free = int(_SHRINK * n_free)
    # Holding a variable with uncertain evidence replaces its likelihood, which still counts.
    likelihoods = (case.likelihood(v)[states[v]] for v in wanted if v in case.observations)
    return given(wanted).elimination([]).run() + sum(map(math.log, likelihoods)), states

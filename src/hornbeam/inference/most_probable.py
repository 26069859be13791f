"""`most_probable`: the likeliest joint states of all unobserved variables (MPE), or of some (MAP)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hornbeam.display import format_percent
from hornbeam.document import Document, Result
from hornbeam.errors import LimitError
from hornbeam.inference.case import Case
from hornbeam.inference.conflicts import checked_elimination
from hornbeam.inference.decided import decided_network
from hornbeam.inference.engines import Engine, Query, advice_for_evidence, choose_engine, evidence_fits
from hornbeam.inference.memory import DEFAULT_MEMORY_MB
from hornbeam.inference.sampling import posterior_draws
from hornbeam.inference.tables import TableElimination, table_bytes
from hornbeam.network.evidence import Evidence, label_evidence, listed, variables_named
from hornbeam.network.labels import in_words
from hornbeam.network.model import Network

_N_ROUNDS = 20  # of the local search
_BYTES_PER_ROUND = 2**26  # This keeps each round quick.
_BLOCK_SHRINKAGE = 0.8  # A block that does not fit shrinks to this share.
_UNPROVEN = "The exact answer would pass the memory limit, so a local search gave this one. It is not proven."


@dataclass(frozen=True, repr=False)
class MostProbable(Result):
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
    _evidence: dict[str, Any] = field(compare=False)

    @property
    def probability(self) -> float:
        """The probability of all these states together, given the evidence."""
        return math.exp(self.log_probability)

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats, as sentences. Their wording may change."""
        return () if self.optimal else (_UNPROVEN,)

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON: the evidence, and the fields and properties but for `in_words`."""
        return {
            "evidence": self._evidence,
            "assignment": dict(self.assignment),
            "probability": self.probability,
            "log_probability": self.log_probability,
            "optimal": self.optimal,
            "notes": list(self.notes),
        }

    def _document(self, *, in_full: bool) -> Document:
        verdict = "Most probable" if self.optimal else "Most probable found"
        states = self.in_words or "every target is observed."
        answer = [f"{verdict} ({format_percent(self.probability)}): {states}"]
        settings = {"evidence": [f"{name}={value}" for name, value in self._evidence.items()]}
        return Document("most probable", "The most probable states", answer, (), self.notes, settings)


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
    targets = None if targets is None else listed(targets)
    network = decided_network(network, evidence, targets)
    case = Case.of(network, evidence, memory_mb)
    named = range(len(network)) if targets is None else variables_named(network, targets)
    wanted = sorted(variable for variable in named if not case.is_known(variable))
    _refuse_unless_evidence_fits(case)
    log_evidence = checked_elimination(case, ()).log_mass
    is_exact = choose_engine(Query.MOST_PROBABLE, case, wanted) is Engine.TABLES
    if is_exact:
        elimination = TableElimination(case, wanted, maximised=wanted)
        log_mass, states = elimination.log_mass, elimination.best_states()
    else:
        log_mass, states = _search_locally(case, wanted)
    assignment = {network.names[v]: network.nodes[v].states[states[v]] for v in wanted}
    return MostProbable(
        assignment=assignment,
        log_probability=min(log_mass - log_evidence, 0.0),
        optimal=is_exact,
        in_words=in_words(network, assignment),
        _evidence=label_evidence(network, case.observations),
    )


def _refuse_unless_evidence_fits(case: Case) -> None:
    if not evidence_fits(case):
        raise LimitError(advice_for_evidence(case))


def _search_locally(case: Case, wanted: list[int]) -> tuple[float, dict[int, int]]:
    """Start from a draw of the posterior, and maximise exactly over random blocks of the variables.

    Returns ln P(states, evidence), and the states.
    """
    draws, rng = posterior_draws(case, wanted, 1), np.random.default_rng(0)
    states = {variable: int(draws.states[variable][0]) for variable in wanted}

    def holding(variables: Iterable[int]) -> Case:
        return case._replace(observations=case.observations | {v: states[v] for v in variables})

    _refuse_unless_evidence_fits(holding(wanted))
    limit = min(case.memory_limit, max(_BYTES_PER_ROUND, 4 * table_bytes(holding(wanted), ())))
    block_size, n_rounds = len(wanted), 0
    while n_rounds < _N_ROUNDS and block_size:
        order = rng.permutation(wanted).tolist()
        block, held = order[:block_size], holding(order[block_size:])._replace(memory_limit=limit)
        if choose_engine(Query.MOST_PROBABLE, held, block) is Engine.TABLES:
            states |= TableElimination(held, block, maximised=block).best_states()
            n_rounds += 1
        else:
            block_size = int(_BLOCK_SHRINKAGE * block_size)
    # Holding a variable with uncertain evidence replaces its likelihood, which still counts.
    likelihoods = (case.likelihood(v)[states[v]] for v in wanted if v in case.observations)
    return TableElimination(holding(wanted), ()).log_mass + sum(map(math.log, likelihoods)), states

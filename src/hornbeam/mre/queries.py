"""Questions that need no search: posteriors, and the Bayes factor of a given explanation."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import InputError
from hornbeam.lanes import Floats
from hornbeam.mre.conflict import impossible_evidence
from hornbeam.mre.factor import exp_or_infinity
from hornbeam.mre.items import Items
from hornbeam.network.circuit.circuit import with_enough_range
from hornbeam.network.circuit.compiler import DEFAULT_MEMORY_LIMIT, check_memory_limit, compiler_of
from hornbeam.network.evidence import (
    Evidence,
    Likelihoods,
    observed_state,
    resolve_assignment,
    resolve_evidence,
)
from hornbeam.network.model import Network, arrays_of


class Odds(NamedTuple):
    """The logs of the masses of an event and of its alternative: [0] without the evidence, [1] with it."""

    holds: Floats
    fails: Floats


class Case(NamedTuple):
    """A network with checked evidence."""

    network: Network
    likelihoods: Likelihoods
    memory_limit: float

    @staticmethod
    def of(network: Network, evidence: Evidence | None, memory_limit: float) -> "Case":
        check_memory_limit(memory_limit)
        return Case(network, resolve_evidence(network, evidence), memory_limit)

    def without(self, variables: Iterable[int]) -> "Case":
        """The case less its evidence on some variables."""
        dropped = set(variables)
        return self._replace(
            likelihoods={v: kept for v, kept in self.likelihoods.items() if v not in dropped}
        )

    def items(self, variables: Iterable[int]) -> Items:
        return Items(variables, arrays_of(self.network).sizes)

    def observed_state(self, variable: int) -> int | None:
        return observed_state(self.likelihoods[variable]) if variable in self.likelihoods else None

    def unobserved_states(self, assignment: Mapping[str, Any], kind: str) -> dict[int, int]:
        states = resolve_assignment(self.network, assignment, kind)
        for variable in states:
            if self.observed_state(variable) is not None:
                raise InputError(
                    f"{self.network.names[variable]!r} is observed, so it cannot be in the {kind}."
                )
        return states

    def log_masses(self, items: Items, queries: Floats) -> Floats:
        """For each row of weights on the items, the circuit's log derivatives and then its log total."""

        def evaluate(logs: bool) -> Floats:
            compiler = compiler_of(self.network)
            (circuit,) = compiler.circuits(items.variables, [self.likelihoods], self.memory_limit, logs)
            return circuit.log_masses(queries)

        return with_enough_range(evaluate)

    def joint_posteriors(self, items: Items, events: Floats) -> Floats:
        """(events, items): the posterior of each event together with each item. The first event is sure."""
        masses = self.log_masses(items, events)
        if masses[0, -1] == -np.inf:
            raise impossible_evidence(*self)
        return np.exp(np.where(events > 0, masses[:, :-1] - masses[0, -1], -np.inf))

    def odds(self, states: Mapping[int, int], given: Mapping[int, int]) -> Odds:
        """The masses of `given` with the states and with their complement, each side on its own scale."""
        items = self.items([*states, *given])
        entry = items.entry(states)
        queries = np.vstack([items.indicators([entry]), items.failures(entry)])
        queries *= items.indicators([items.entry(given)])
        sides = self.without(self.likelihoods), self
        totals = np.array([side.log_masses(items, queries)[:, -1] for side in sides])
        return Odds(totals[:, 0], np.logaddexp.reduce(totals[:, 1:], axis=1))


def posteriors(
    network: Network, evidence: Evidence | None = None, *, memory_limit: float = DEFAULT_MEMORY_LIMIT
) -> dict[str, dict[str, float]]:
    """Every variable's distribution given the evidence: `{name: {state: probability}}`."""
    case = Case.of(network, evidence, memory_limit)
    items = case.items(v for v in range(len(network)) if case.observed_state(v) is None)
    marginals = case.joint_posteriors(items, items.indicators([()]))[0]
    shares = dict(zip(items.variables, np.split(marginals, items.firsts[1:-1]), strict=False))
    distributions = {}
    for variable, node in enumerate(network.nodes):
        share = shares[variable] if variable in shares else case.likelihoods[variable]
        distributions[node.name] = dict(zip(node.states, (share / share.sum()).tolist(), strict=True))
    return distributions


def bayes_factor(
    network: Network,
    evidence: Evidence,
    *,
    explanation: Mapping[str, Any],
    given: Mapping[str, Any] | None = None,
    log: bool = False,
    memory_limit: float = DEFAULT_MEMORY_LIMIT,
) -> float:
    """P(e | x) / P(e | not x) for the explanation x, or with `given` g, P(e | x, g) / P(e | not x, g).

    With `log` the result is the natural log, which is finite even where the factor is past 1.8e308.
    """
    case = Case.of(network, evidence, memory_limit)
    states = case.unobserved_states(getattr(explanation, "assignment", explanation), "explanation")
    assumed = case.unobserved_states(
        {} if given is None else getattr(given, "assignment", given), "given states"
    )
    if not states:
        raise InputError("The explanation is empty. Give at least one variable's state.")
    for variable in states.keys() & assumed.keys():
        raise InputError(f"{network.names[variable]!r} is in both the explanation and the given states.")

    odds = case.odds(states, assumed)
    if odds.holds[1] == odds.fails[1] == -np.inf:
        if case.log_masses(case.items([]), np.empty((1, 0))).item() == -np.inf:
            raise impossible_evidence(*case)
        raise InputError("The given states are impossible with this evidence, so there is no Bayes factor.")
    if -np.inf in (odds.holds[0], odds.fails[0]):
        verdict = "impossible" if odds.holds[0] == -np.inf else "certain"
        when = "under the given states" if assumed else "even without the evidence"
        raise InputError(f"The explanation is {verdict} {when}, so it has no Bayes factor.")
    log_factor = float((odds.holds[1] - odds.fails[1]) - (odds.holds[0] - odds.fails[0]))
    return log_factor if log else exp_or_infinity(log_factor)

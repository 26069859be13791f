"""A network with checked evidence, and the masses of events under it."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import ImpossibleError, InputError
from hornbeam.inference.circuit import with_enough_range
from hornbeam.inference.compiler import compiler_of, memory_advice, memory_limit_of
from hornbeam.inference.elimination import Elimination
from hornbeam.inference.items import Items
from hornbeam.jit.simd import Floats
from hornbeam.network.evidence import (
    Evidence,
    Observations,
    describe_observation,
    likelihood_of,
    resolve_assignment,
    resolve_evidence,
)
from hornbeam.network.model import Network, arrays_of

_QUICK_BYTES = 2**28


class Odds(NamedTuple):
    """The log masses of an event and of its complement: [0] without the evidence, [1] with it."""

    log_p: Floats
    log_not_p: Floats


class Case(NamedTuple):
    """A network with checked evidence."""

    network: Network
    observations: Observations
    memory_limit: float

    @staticmethod
    def of(network: Network, evidence: Evidence | None, memory_mb: float) -> "Case":
        return Case(network, resolve_evidence(network, evidence), memory_limit_of(memory_mb))

    def without(self, variables: Iterable[int]) -> "Case":
        """The case less its evidence on some variables."""
        dropped = set(variables)
        kept = {v: observation for v, observation in self.observations.items() if v not in dropped}
        return self._replace(observations=kept)

    def items(self, variables: Iterable[int]) -> Items:
        return Items(variables, arrays_of(self.network).sizes)

    def is_known(self, variable: int) -> bool:
        """Whether the evidence gives the variable one state."""
        return isinstance(self.observations.get(variable), int)

    def likelihood(self, variable: int) -> Floats:
        return likelihood_of(self.network, variable, self.observations[variable])

    def unobserved_states(self, assignment: Mapping[str, Any], kind: str) -> dict[int, int]:
        states = resolve_assignment(self.network, assignment, kind)
        for variable in states:
            if self.is_known(variable):
                raise InputError(
                    f"{self.network.names[variable]!r} is observed, so it cannot be in the {kind}."
                )
        return states

    def circuits_fit(self, items: Items, *, with_prior: bool = False) -> bool:
        cases = [{}, self.observations] if with_prior else [self.observations]
        return compiler_of(self.network).plans(items.variables, cases, self.memory_limit) is not None

    def circuits_are_quick(self, items: Items, *, with_prior: bool = False) -> bool:
        """For a question that has another way to its answer."""
        small = self._replace(memory_limit=min(self.memory_limit, _QUICK_BYTES))
        return small.circuits_fit(items, with_prior=with_prior)

    def elimination(self, queried: Iterable[int], maximised: Collection[int] = ()) -> Elimination:
        graph = compiler_of(self.network).graph
        return Elimination(
            graph, graph.split_evidence(self.observations), queried, self.memory_limit, maximised
        )

    def run(self, plan: Elimination) -> float:
        """Run an elimination, and refuse impossible evidence."""
        if (log_mass := plan.run()) == -np.inf:
            raise self.impossible()
        return log_mass

    def need(self) -> str:
        """What the probability of the evidence needs, for a refusal."""
        return memory_advice(
            lambda limit: self._replace(memory_limit=limit).elimination([]).n_bytes, self.memory_limit
        )

    def log_masses(self, items: Items, queries: Floats) -> Floats:
        """For each row of weights on the items, the circuit's log derivatives and then its log total."""

        def evaluate(logs: bool) -> Floats:
            compiler = compiler_of(self.network)
            (circuit,) = compiler.circuits(items.variables, [self.observations], self.memory_limit, logs)
            return circuit.log_masses(queries)

        return with_enough_range(evaluate)

    def joint_posteriors(self, items: Items, events: Floats) -> Floats:
        """(events, items): the posterior of each event together with each item. The first event is sure."""
        masses = self.log_masses(items, events)
        if masses[0, -1] == -np.inf:
            raise self.impossible()
        return np.exp(np.where(events > 0, masses[:, :-1] - masses[0, -1], -np.inf))

    def odds(self, states: Mapping[int, int], given: Mapping[int, int]) -> Odds:
        """The masses of `given` with the states and with their complement, each side on its own scale."""
        items = self.items([*states, *given])
        entry = items.entry(states)
        queries = np.vstack([items.indicators([entry]), items.failures(entry)])
        queries *= items.indicators([items.entry(given)])
        sides = self.without(self.observations), self
        totals = np.array([side.log_masses(items, queries)[:, -1] for side in sides])
        return Odds(totals[:, 0], np.logaddexp.reduce(totals[:, 1:], axis=1))

    def impossible(self) -> InputError:
        """The refusal for impossible evidence. It names a set that is possible without any one member."""
        conflict, chunk = self, len(self.observations)
        while chunk > 1:
            chunk, start = (chunk + 1) // 2, 0
            while start < len(conflict.observations):
                rest = conflict.without(list(conflict.observations)[start : start + chunk])
                conflict, start = (rest, start) if rest.is_proven_impossible() else (conflict, start + chunk)
        *others, last = (describe_observation(self.network, *pair) for pair in conflict.observations.items())
        cause = (
            f"{', '.join(others)} and {last} cannot all hold"
            if others
            else f"the network gives {last} probability 0"
        )
        error = ImpossibleError(f"The evidence is impossible: {cause}.")
        error.conflict = tuple(self.network.names[variable] for variable in conflict.observations)
        return error

    def is_proven_impossible(self) -> bool:
        """Part of the evidence can be too large to tell, since fewer observations cut fewer loops."""
        plan = self.elimination([])
        return plan.fits and plan.run() == -np.inf

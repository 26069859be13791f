"""Follow-up queries on an explanation: conditional factors of its states and findings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.errors import InputError
from hornbeam.inference.case import Case
from hornbeam.inference.circuit import log_of, with_enough_range
from hornbeam.inference.marginals import marginals
from hornbeam.mre.factor import HasBayesFactor
from hornbeam.mre.problem import Problem
from hornbeam.network.evidence import describe_observation

_DIGITS_RANKED = 12


@dataclass(frozen=True)
class Part(HasBayesFactor):
    """One state of an explanation, with its conditional Bayes factor given the other states.

    Attributes:
        variable: The variable's name.
        state: Its state in the explanation.
        log_bayes_factor: The natural log of that factor.
    """

    variable: str
    state: str
    log_bayes_factor: float

    def to_dict(self) -> dict[str, Any]:
        """The fields and properties as strict JSON, in which a number that no float holds is None."""
        return {"variable": self.variable, "state": self.state} | self._factor_fields()


@dataclass(frozen=True)
class Finding(HasBayesFactor):
    """An observation, with what it multiplies an explanation's Bayes factor by, given the others.

    Attributes:
        variable: The observed variable's name.
        observation: The observation in words, such as "xray=yes".
        log_bayes_factor: The natural log of that multiplier. Above 0 it speaks for the explanation.
    """

    variable: str
    observation: str
    log_bayes_factor: float

    def to_dict(self) -> dict[str, Any]:
        """The fields and properties as strict JSON, in which a number that no float holds is None."""
        return {"variable": self.variable, "observation": self.observation} | self._factor_fields()


def parts(case: Case, assignment: Mapping[str, Any]) -> list[Part]:
    states = _possible_states(case, assignment)
    items = case.items(states)
    entry = items.entry(states)
    near = with_enough_range(lambda logs: Problem(case, items, logs).neighbourhood([entry]))
    with np.errstate(invalid="ignore"):
        prior_odds, odds = (near.log_p - near.log_p_others)[:, 0]
        # A state that the others imply adds nothing.
        factors = np.where(prior_odds == np.inf, 0.0, odds - prior_odds)
    nodes = case.network.nodes
    found = [
        Part(nodes[variable].name, nodes[variable].states[state], factors.item(item))
        for (variable, state), item in zip(states.items(), entry, strict=True)
    ]
    return sorted(found, key=lambda part: -round(part.log_bayes_factor, _DIGITS_RANKED))


def findings(case: Case, assignment: Mapping[str, Any]) -> list[Finding]:
    states = _possible_states(case, assignment)
    without = _log_odds_without_each(case, states, [v for v in case.observations if v not in states])
    with_all, found = _log_odds(case, states), []
    for variable, observed in case.observations.items():
        before = without[variable] if variable in without else _log_odds(case.without([variable]), states)
        observation = describe_observation(case.network, variable, observed)
        # Where the other observations already make the explanation certain, this one adds nothing.
        factor = 0.0 if before == np.inf else with_all - before
        found.append(Finding(case.network.names[variable], observation, factor))
    return sorted(found, key=lambda finding: -round(finding.log_bayes_factor, _DIGITS_RANKED))


def _possible_states(case: Case, assignment: Mapping[str, Any]) -> dict[int, int]:
    states = case.unobserved_states(assignment, "explanation")
    if _log_odds(case, states) == -np.inf:
        raise InputError("The evidence rules this explanation out.")
    return states


def _log_odds(case: Case, states: Mapping[int, int]) -> float:
    """ln P(x | e) / P(not x | e)."""
    items = case.items(states)
    entry = items.entry(states)
    if len(states) == 1 and not case.circuits_are_quick(items):
        logs = log_of(marginals(case, states).shares[items.variables[0]])
        totals = np.append(logs[entry[0]], np.delete(logs, entry[0]))
    else:
        totals = case.log_masses(items, np.vstack([items.indicators([entry]), items.failures(entry)]))[:, -1]
    return float(totals[0] - np.logaddexp.reduce(totals[1:]))


def _log_odds_without_each(case: Case, states: Mapping[int, int], observed: list[int]) -> dict[int, float]:
    """`_log_odds` less each observation in turn, from one circuit whose indicators carry the evidence."""
    items = case.items([*states, *observed])
    if not case.without(observed).circuits_are_quick(items):  # The observations cut the network's loops.
        return {}
    entry = items.entry(states)
    queries = np.vstack([items.indicators([entry]), items.failures(entry)])
    for variable in observed:
        queries[:, items.span(variable)] = case.likelihood(variable)
    freed = items.sum_over_states(case.without(observed).log_masses(items, queries)[:, :-1])
    log_odds = freed[0] - np.logaddexp.reduce(freed[1:], axis=0)
    return {v: value for v, value in zip(items.variables, log_odds.tolist(), strict=True) if v not in states}

"""What each state of an explanation, and each observation, contributes to its Bayes factor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.errors import InputError
from hornbeam.inference.arithmetic import retrying_in_logs
from hornbeam.inference.case import Case
from hornbeam.inference.events import LogOdds, log_odds, log_odds_without_each
from hornbeam.mre.factor import DIGITS_RANKED, HasBayesFactor
from hornbeam.mre.problem import Problem
from hornbeam.network.evidence import describe_observation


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
        sampled: Whether the multiplier is an estimate, because the exact one would pass the memory limit.
    """

    variable: str
    observation: str
    log_bayes_factor: float
    sampled: bool

    def to_dict(self) -> dict[str, Any]:
        """The fields and properties as strict JSON, in which a number that no float holds is None."""
        fields = {"variable": self.variable, "observation": self.observation, "sampled": self.sampled}
        return fields | self._factor_fields()


def parts(case: Case, assignment: Mapping[str, Any]) -> list[Part]:
    """The conditional Bayes factor of each state of an explanation, largest first."""
    states, posterior = _possible_states(case, assignment)
    prior = log_odds(case.without_evidence(), states) if len(states) == 1 else None
    if prior is None or prior.is_sampled or posterior.is_sampled:
        items = case.items(states)
        entry = items.entry(states)
        near = retrying_in_logs(lambda logs: Problem(case, items, logs).neighbourhood(entry))
        odds = (near.log_p[:, 0, entry] - near.log_p_others[:, 0, entry]).T.tolist()
    else:
        odds = [(prior.value, posterior.value)]
    # A state that the others imply adds nothing.
    factors = [0.0 if before == np.inf else after - before for before, after in odds]
    nodes = case.network.nodes
    found = [
        Part(nodes[variable].name, nodes[variable].states[state], factor)
        for (variable, state), factor in zip(states.items(), factors, strict=True)
    ]
    return sorted(found, key=lambda part: -round(part.log_bayes_factor, DIGITS_RANKED))


def findings(case: Case, assignment: Mapping[str, Any]) -> list[Finding]:
    """What each observation multiplies the Bayes factor of an explanation by, largest first."""
    states, with_all = _possible_states(case, assignment)
    found = []
    for variable, without in log_odds_without_each(case, states).items():
        observation = describe_observation(case.network, variable, case.observations[variable])
        # Where the other observations already make the explanation certain, this one adds nothing.
        factor = 0.0 if without.value == np.inf else with_all.value - without.value
        is_sampled = with_all.is_sampled or without.is_sampled
        found.append(Finding(case.network.names[variable], observation, factor, is_sampled))
    return sorted(found, key=lambda finding: -round(finding.log_bayes_factor, DIGITS_RANKED))


def _possible_states(case: Case, assignment: Mapping[str, Any]) -> tuple[dict[int, int], LogOdds]:
    """Resolve an explanation, which the evidence must allow, and find its posterior odds."""
    states = case.unobserved_states(assignment, "explanation")
    odds = log_odds(case, states)
    if odds.value == -np.inf:
        raise InputError("The evidence rules this explanation out.")
    return states, odds

"""What each state of an explanation, and each observation, contributes to its Bayes factor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.display import finite_or_none
from hornbeam.errors import InputError
from hornbeam.inference.arithmetic import retrying_in_logs
from hornbeam.inference.case import Case
from hornbeam.inference.events import LogOdds, log_odds, log_odds_by_observation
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
        sampled: Whether the factors are estimates, because exact ones would pass the memory limit.
        log_bayes_factor_alone: The natural log of the explanation's factor if only this were observed.
    """

    variable: str
    observation: str
    log_bayes_factor: float
    sampled: bool
    log_bayes_factor_alone: float

    @property
    def _weight(self) -> float:
        """How much it bears on the explanation. Given the others, one that they repeat says nothing."""
        return round(max(abs(self.log_bayes_factor), abs(self.log_bayes_factor_alone)), DIGITS_RANKED)

    def to_dict(self) -> dict[str, Any]:
        """The fields and properties as strict JSON, in which a number that no float holds is None."""
        fields = {"variable": self.variable, "observation": self.observation, "sampled": self.sampled}
        return (
            fields
            | self._factor_fields()
            | {"log_bayes_factor_alone": finite_or_none(self.log_bayes_factor_alone)}
        )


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
    factors = [_log_factor(before, after) for before, after in odds]
    nodes = case.network.nodes
    found = [
        Part(nodes[variable].name, nodes[variable].states[state], factor)
        for (variable, state), factor in zip(states.items(), factors, strict=True)
    ]
    return sorted(found, key=lambda part: -round(part.log_bayes_factor, DIGITS_RANKED))


def findings(case: Case, assignment: Mapping[str, Any]) -> list[Finding]:
    """What each observation multiplies the Bayes factor of an explanation by, largest first."""
    states, with_all = _possible_states(case, assignment)
    prior, by_observation = log_odds_by_observation(case, states)
    found = []
    for variable, (without, alone) in by_observation.items():
        observation = describe_observation(case.network, variable, case.observations[variable])
        is_sampled = any(odds.is_sampled for odds in (with_all, without, alone, prior))
        factor, factor_alone = (
            _log_factor(without.value, with_all.value),
            _log_factor(prior.value, alone.value),
        )
        found.append(Finding(case.network.names[variable], observation, factor, is_sampled, factor_alone))
    return sorted(found, key=lambda finding: -round(finding.log_bayes_factor, DIGITS_RANKED))


def _log_factor(log_odds_before: float, log_odds_after: float) -> float:
    """Nothing can add to what is already certain."""
    return 0.0 if log_odds_before == np.inf else log_odds_after - log_odds_before


def _possible_states(case: Case, assignment: Mapping[str, Any]) -> tuple[dict[int, int], LogOdds]:
    """Resolve an explanation, which the evidence must allow, and find its posterior odds."""
    states = case.unobserved_states(assignment, "explanation")
    odds = log_odds(case, states)
    if odds.value == -np.inf:
        raise InputError("The evidence rules this explanation out.")
    return states, odds

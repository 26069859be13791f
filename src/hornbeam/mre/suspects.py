"""The suspects: each possible fault by itself."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.inference.case import Case
from hornbeam.mre.answer import Answer
from hornbeam.mre.candidates import MIN_TELLING_FACTOR
from hornbeam.mre.single_states import Mask, named_states
from hornbeam.network.labels import in_words


@dataclass(frozen=True)
class Suspect:
    """One fault, by itself.

    Attributes:
        variable: The variable's name.
        state: The state that is a fault or, where none is marked, unusual.
        prior: Its probability without the evidence.
        posterior: Its probability given the evidence.
        in_words: The variable and state as text, with the network's labels.
    """

    variable: str
    state: str
    prior: float
    posterior: float
    in_words: str

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return dict(vars(self))


def ranked_suspects(case: Case, answer: Answer, shown: Mask) -> list[Suspect]:
    """The confirmed faults, then some items, likeliest first. Of two that tie, the less expected leads."""
    network, singles, suspects = case.network, answer.singles, []
    priors, posteriors = np.exp(singles.log_p).clip(max=1).tolist()
    for item in np.flatnonzero(shown).tolist():
        states = named_states(network, singles.items, [item])
        ((variable, state),) = states.items()
        posterior = 1.0 if singles.log_factor[item] == math.inf else posteriors[item]
        suspects.append(Suspect(variable, state, priors[item], posterior, in_words(network, states)))
    suspects.sort(key=lambda suspect: (-float(f"{suspect.posterior:.12g}"), suspect.prior))
    confirmed = [
        Suspect(variable, state, each.prior, 1.0, each.in_words)
        for each in answer.confirmed
        for variable, state in each.assignment.items()
    ]
    return confirmed + suspects


def is_telling(suspect: Suspect) -> bool:
    """Whether the evidence gives a suspect a Bayes factor that says something."""
    prior, posterior = suspect.prior, suspect.posterior
    return posterior * (1 - prior) >= MIN_TELLING_FACTOR * prior * (1 - posterior)

"""The suspects: each possible fault by itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.inference.cache import cache_of
from hornbeam.mre.answer import Answer
from hornbeam.mre.candidates import MIN_INFORMATIVE_FACTOR
from hornbeam.mre.single_states import Mask, named_states
from hornbeam.network.labels import in_words
from hornbeam.network.model import Network

_BYTES_PER_ITEM = 200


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


def ranked_suspects(network: Network, answer: Answer, parts: Iterable[Mask]) -> list[Suspect]:
    """The confirmed faults, then each part's items, likeliest first. In a tie the less expected leads."""
    singles = answer.singles
    suspects = [
        Suspect(variable, state, each.prior, 1.0, each.in_words)
        for each in answer.confirmed
        for variable, state in each.assignment.items()
    ]
    priors, posteriors = np.exp(singles.log_p).clip(max=1)
    posteriors[singles.log_factor == np.inf] = 1.0
    # Wording a state takes longer than all the rest, so the words are kept with the network.
    known: dict[int, tuple[str, str, str]] = cache_of(network).plans.get(
        ("suspects", singles.items.variables), dict, lambda _: _BYTES_PER_ITEM * len(singles.items)
    )
    for part in parts:
        items, found = part.nonzero()[0], []
        for item, prior, posterior in zip(
            items.tolist(), priors[items].tolist(), posteriors[items].tolist(), strict=True
        ):
            if item not in known:
                states = named_states(network, singles.items, [item])
                known[item] = *next(iter(states.items())), in_words(network, states)
            variable, state, words = known[item]
            found.append(Suspect(variable, state, prior, posterior, words))
        suspects += sorted(found, key=lambda suspect: (-float(f"{suspect.posterior:.12g}"), suspect.prior))
    return suspects


def is_informative(suspect: Suspect) -> bool:
    """Whether the evidence gives a suspect a Bayes factor that says something."""
    prior, posterior = suspect.prior, suspect.posterior
    return posterior * (1 - prior) >= MIN_INFORMATIVE_FACTOR * prior * (1 - posterior)

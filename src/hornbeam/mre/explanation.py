"""One explanation: its states, Bayes factor and probabilities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hornbeam.display import finite_or_none, format_from_log, format_percent
from hornbeam.document import Document, Result
from hornbeam.mre.factor import HasBayesFactor, exp_or_infinity


@dataclass(frozen=True, repr=False)
class Explanation(HasBayesFactor, Result):
    """An explanation x: states of some targets, with how well they account for the evidence.

    Attributes:
        assignment: `{name: state}`.
        log_bayes_factor: The natural log of P(evidence | x) / P(evidence | not x).
        in_words: The assignment as text, with the network's labels. `str` gives it with the names.
    """

    assignment: dict[str, str]
    log_bayes_factor: float
    in_words: str
    _log_prior: float
    _log_posterior: float

    @property
    def prior(self) -> float:
        """The explanation's probability without the evidence."""
        return math.exp(self._log_prior)

    @property
    def posterior(self) -> float:
        """The explanation's probability given the evidence."""
        return math.exp(self._log_posterior)

    @property
    def update_ratio(self) -> float:
        """The posterior over the prior."""
        return exp_or_infinity(self._log_posterior - self._log_prior)

    def to_dict(self) -> dict[str, Any]:
        """The fields and properties as strict JSON, in which a number that no float holds is None."""
        return {
            "assignment": dict(self.assignment),
            "in_words": self.in_words,
            **self._factor_fields(),
            "prior": self.prior,
            "posterior": self.posterior,
            "update_ratio": finite_or_none(self.update_ratio),
        }

    def __str__(self) -> str:
        return describe_states(self.assignment)

    def _document(self, *, in_full: bool) -> Document:
        if in_full:
            answer = [f"The explanation is {self.in_words}.", figures_in_words(self)]
        else:
            answer = [
                f"{self.in_words}: Bayes factor {format_from_log(self.log_bayes_factor)}, "
                f"prior {format_percent(self.prior)}, posterior {format_percent(self.posterior)}"
            ]
        return Document("explanation", "An explanation", answer)


def figures_in_words(explanation: Explanation) -> str:
    """Two sentences on an explanation's Bayes factor and probabilities."""
    change = f"from {format_percent(explanation.prior)} to {format_percent(explanation.posterior)}"
    if explanation.infinite:
        return f"The evidence rules out every alternative. This raises its probability {change}."
    return (
        f"The evidence is {format_from_log(explanation.log_bayes_factor)} times as probable if that holds as "
        f"if it does not. This raises its probability {change}."
    )


def describe_states(assignment: Mapping[str, str]) -> str:
    """An assignment as text, with the names and not the labels."""
    return ", ".join(f"{name}={state}" for name, state in assignment.items())

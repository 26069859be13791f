"""One explanation: its states, Bayes factor and probabilities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hornbeam.display import finite_or_none, format_from_log, format_percent, html_table, printable
from hornbeam.mre.factor import HasBayesFactor, exp_or_infinity

HEADER = ("explanation", "Bayes factor", "prior", "posterior")


@dataclass(frozen=True, repr=False)
class Explanation(HasBayesFactor):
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
        probabilities = {"prior": self.prior, "posterior": self.posterior}
        ratio = {"update_ratio": finite_or_none(self.update_ratio)}
        return (
            {"assignment": dict(self.assignment), "in_words": self.in_words}
            | self._factor_fields()
            | probabilities
            | ratio
        )

    def __str__(self) -> str:
        return describe_states(self.assignment)

    def __repr__(self) -> str:
        return "<Explanation {}: Bayes factor {}, prior {}, posterior {}>".format(*self._cells())

    def _repr_html_(self) -> str:
        return html_table(HEADER, [self._cells()])

    def _cells(self) -> tuple[str, ...]:
        factor = format_from_log(self.log_bayes_factor)
        return printable(self.in_words), factor, format_percent(self.prior), format_percent(self.posterior)


def describe_states(assignment: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={state}" for name, state in assignment.items())

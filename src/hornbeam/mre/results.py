"""`Explanations`, the result of `explain`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, overload

from hornbeam.checks import probability
from hornbeam.display import format_from_log, html_table, printable
from hornbeam.inference.case import Case
from hornbeam.inference.compiler import memory_limit_of
from hornbeam.mre import diagnosis
from hornbeam.mre.answer import Options, find_answer
from hornbeam.mre.diagnosis import Finding, NextTest, Part
from hornbeam.mre.explanation import HEADER, Explanation, describe_states
from hornbeam.mre.factor import exp_or_infinity, finite_or_none
from hornbeam.mre.solver import Statistics
from hornbeam.network.evidence import AllowedStates, Observations, Targets, label_evidence
from hornbeam.network.model import Network
from hornbeam.table.frames import Backend, make_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

LIKELY = 0.1  # An explanation with a lower posterior counts as improbable.


@dataclass(frozen=True, repr=False, eq=False)
class Explanations(Sequence[Explanation]):
    """The result of `explain`: a sequence of `Explanation`, best first, empty if no factor is above 1.

    Only the first can be proven. On a large problem the others are the best that the search met.

    Attributes:
        network: The network that was asked.
        implied: `{name: state}` for the targets that the evidence makes certain, least expected first.
        optimal: Whether it is proven that no allowed explanation beats `best`, to a relative 1e-9.
        log_upper_bound: The natural log of `upper_bound`.
        log_evidence: ln P(evidence), with each likelihood scaled to a largest value of 1.
        statistics: Counts of what the search did.
        notes: Sentences for the user, such as that the beam was narrowed. Their wording may change.
    """

    network: Network
    implied: dict[str, str]
    optimal: bool
    log_upper_bound: float
    log_evidence: float
    statistics: Statistics
    notes: tuple[str, ...]
    _explanations: tuple[Explanation, ...]
    _observations: Observations
    _allowed: AllowedStates
    _options: Options

    @property
    def evidence(self) -> dict[str, Any]:
        """For each observed variable: a state, a list of states, or a likelihood for each state."""
        return label_evidence(self.network, self._observations)

    @property
    def targets(self) -> dict[str, tuple[str, ...]]:
        """Each target with the states that an explanation could give it."""
        nodes = self.network.nodes
        return {nodes[v].name: tuple(compress(nodes[v].states, mask)) for v, mask in self._allowed.items()}

    @property
    def best(self) -> Explanation | None:
        """The first explanation, or None if there is none."""
        return self._explanations[0] if self._explanations else None

    @property
    def upper_bound(self) -> float:
        """A Bayes factor that no allowed explanation exceeds. Without a proof it is usually loose."""
        return exp_or_infinity(self.log_upper_bound)

    @property
    def method(self) -> str:
        """The search method as text: "default", or the repr of the one given."""
        return "default" if self._options.method is None else repr(self._options.method)

    @property
    def verdict(self) -> str:
        """A sentence that says what is known about `best`."""
        if not self.optimal:
            found = "Best found" if self else "No Bayes factor above 1 was found"
            return f"{found}; none can exceed {format_from_log(self.log_upper_bound)}."
        if self:
            return "Proven best."
        return f"No {'other ' if self.implied else ''}explanation has a Bayes factor above 1."

    def best_likely(self, *, min_posterior: float = LIKELY) -> Explanation | None:
        """The best explanation that is probable enough, or None. It may take a new search.

        Args:
            min_posterior: The least probability that it may have given the evidence.
        """
        probability("min_posterior", min_posterior)
        if self.best is None or self.best.posterior >= min_posterior:
            return self.best
        options = self._options._replace(k=1, min_posterior=min_posterior)
        return next(iter(find_answer(self._case(), self._allowed, options).explanations), None)

    def parts(self, explanation: Explanation | Mapping[str, Any] | None = None) -> list[Part]:
        """What each state adds to the rest of an explanation, largest Bayes factor first.

        Args:
            explanation: One of these explanations, or `{name: state}`. By default the best.
        """
        assignment = self._assignment(explanation)
        return diagnosis.parts(self._case(), assignment) if assignment else []

    def findings(self, explanation: Explanation | Mapping[str, Any] | None = None) -> list[Finding]:
        """How each observation bears on an explanation, most in favour first.

        Args:
            explanation: One of these explanations, or `{name: state}`. By default the best.
        """
        assignment = self._assignment(explanation)
        return diagnosis.findings(self._case(), assignment) if assignment else []

    def next_tests(self, *, among: Targets = None) -> list[NextTest]:
        """Unobserved variables, by what they are expected to tell about the leading explanations, most first.

        Args:
            among: The candidates' names. By default the marked observations, or else all variables.
        """
        uncertain = [explanation.assignment for explanation in self if not explanation.infinite]
        return diagnosis.next_tests(self._case(), uncertain, among)

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each explanation.

        Args:
            backend: "polars" or "pandas".

        Returns:
            The columns rank (from 1), explanation, size, bayes_factor, log_bayes_factor, prior, posterior
            and update_ratio.
        """
        numbers = dict.fromkeys(
            ("bayes_factor", "log_bayes_factor", "prior", "posterior", "update_ratio"), float
        )
        columns = {
            "rank": list(range(1, len(self) + 1)),
            "explanation": [str(explanation) for explanation in self],
            "size": [len(explanation.assignment) for explanation in self],
            **{name: [getattr(explanation, name) for explanation in self] for name in numbers},
        }
        return make_frame(
            columns, backend=backend, dtypes={"rank": int, "explanation": str, "size": int, **numbers}
        )

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON, in which a number that no float holds is None.

        Returns:
            The keys evidence, log_evidence, implied, explanations, optimal, upper_bound, log_upper_bound,
            method, statistics and notes.
        """
        return {
            "evidence": self.evidence,
            "log_evidence": self.log_evidence,
            "implied": dict(self.implied),
            "explanations": [explanation.to_dict() for explanation in self],
            "optimal": self.optimal,
            "upper_bound": finite_or_none(self.upper_bound),
            "log_upper_bound": finite_or_none(self.log_upper_bound),
            "method": self.method,
            "statistics": asdict(self.statistics) | {"pruned": list(self.statistics.pruned)},
            "notes": list(self.notes),
        }

    @overload
    def __getitem__(self, index: int) -> Explanation: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Explanation, ...]: ...
    def __getitem__(self, index: int | slice) -> Explanation | tuple[Explanation, ...]:
        return self._explanations[index]

    def __len__(self) -> int:
        return len(self._explanations)

    def __repr__(self) -> str:
        rows = [
            "{}. {}: Bayes factor {}, prior {}, posterior {}".format(rank, *explanation._cells())
            for rank, explanation in enumerate(self, 1)
        ]
        return "\n".join([self._caption(), *rows])

    def _repr_html_(self) -> str:
        return html_table(*ranking_table(self), self._caption())

    def _caption(self) -> str:
        certain = describe_states(self.implied)
        return printable(
            " ".join([*([f"Certain: {certain}."] if certain else []), self.verdict, *self.notes])
        )

    def _assignment(self, explanation: Explanation | Mapping[str, Any] | None) -> Mapping[str, Any]:
        chosen = self.best if explanation is None else explanation
        return chosen.assignment if isinstance(chosen, Explanation) else chosen or {}

    def _case(self) -> Case:
        return Case(self.network, self._observations, memory_limit_of(self._options.memory_mb))


def ranking_table(found: Explanations) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """A header and a row of text for each explanation."""
    return HEADER, [explanation._cells() for explanation in found]


def options_of(found: Explanations) -> dict[str, Any]:
    """The options that `explain` was given, with the method as text."""
    return found._options._asdict() | {"method": found.method}

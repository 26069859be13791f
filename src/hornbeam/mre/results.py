"""`Explanations`, the result of `explain`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, Literal, overload

from hornbeam.checks import probability
from hornbeam.display import finite_or_none, format_from_log, format_percent, html_table, printable
from hornbeam.inference.case import Case
from hornbeam.inference.compiler import memory_limit_of
from hornbeam.mre import diagnosis
from hornbeam.mre.answer import Answer, find_answer
from hornbeam.mre.diagnosis import Finding, Part
from hornbeam.mre.explanation import HEADER, Explanation
from hornbeam.mre.factor import exp_or_infinity
from hornbeam.mre.faults import Suspect, abnormal_states, assumes_faults, faults_among, ranked_suspects
from hornbeam.mre.next_tests import NextTest, next_tests
from hornbeam.mre.scope import LIKELY, TELLING, Basis, Options
from hornbeam.mre.solver import Statistics
from hornbeam.network.evidence import ChosenTargets, Observations, label_evidence, variables_named
from hornbeam.network.labels import in_words
from hornbeam.network.model import Network
from hornbeam.table.frames import Backend, make_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_SUSPECTS_IN_A_TABLE, _SUSPECTS_IN_A_LINE = 5, 3


@dataclass(frozen=True, repr=False, eq=False)
class Explanations(Sequence[Explanation]):
    """The result of `explain`: a sequence of `Explanation`, best first, empty if no factor is above 1.

    Only the first can be proven. On a large problem the others are the best that the search met.

    Attributes:
        network: The network that was asked.
    """

    network: Network
    _observations: Observations
    _chosen: ChosenTargets
    _options: Options
    _answer: Answer

    @property
    def implied(self) -> dict[str, str]:
        """`{name: state}` for the allowed states that the evidence makes certain, least expected first."""
        return self._answer.singles.named(self.network, self._answer.scope.implied)

    @property
    def optimal(self) -> bool:
        """Whether it is proven that no allowed explanation beats `best`, to a relative 1e-9."""
        return self._answer.optimal

    @property
    def log_upper_bound(self) -> float:
        """The natural log of `upper_bound`."""
        return self._answer.log_upper_bound

    @property
    def log_evidence(self) -> float:
        """ln P(evidence), with each likelihood scaled to a largest value of 1."""
        return self._answer.log_evidence

    @property
    def statistics(self) -> Statistics:
        """Counts of what the search did."""
        return self._answer.statistics

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the user, such as what was assumed. Their wording may change."""
        is_faint = self.best is not None and self.best.bayes_factor < TELLING
        return self._answer.notes + ("The evidence hardly favours this answer.",) * is_faint

    @property
    def basis(self) -> Basis:
        """The states that explanations use: "faults", as marked or named; "unusual" ones; or "all"."""
        return self._answer.scope.basis

    @property
    def min_posterior(self) -> float:
        """The posterior that `best` had to reach."""
        given = self._options.min_posterior
        return math.exp(self._answer.scope.log_floor) if isinstance(given, str) else float(given)

    @property
    def suspects(self) -> list[Suspect]:
        """Each target's faults or, where none are marked or named, its unusual states: likeliest first."""
        singles = self._answer.singles
        return ranked_suspects(self.network, singles, faults_among(self.network, self._chosen, singles))

    @property
    def evidence(self) -> dict[str, Any]:
        """For each observed variable: a state, a list of states, or a likelihood for each state."""
        return label_evidence(self.network, self._observations)

    @property
    def targets(self) -> dict[str, tuple[str, ...]]:
        """Each target with the states that an explanation could give it."""
        items, allowed = self._answer.singles.items, self._answer.scope.allowed
        pairs = ((self.network.nodes[variable], items.span(variable)) for variable in items.variables)
        return {node.name: tuple(compress(node.states, allowed[span])) for node, span in pairs}

    @property
    def best(self) -> Explanation | None:
        """The first explanation, or None if there is none."""
        return self._answer.explanations[0] if self._answer.explanations else None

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
        floor = f"a posterior of at least {format_percent(self.min_posterior)}"
        is_bounded = bool(self.min_posterior and self.best and not self.best.infinite)
        among = f" among explanations with {floor}" if is_bounded else ""
        if not self.optimal:
            found = f"Best found{among}" if self else "No Bayes factor above 1 was found"
            if self.log_upper_bound == math.inf:
                return f"{found}; that is not proven."
            return f"{found}; none can exceed {format_from_log(self.log_upper_bound)}."
        if self:
            return f"Proven best{among}."
        is_limited = self._options.min_posterior not in (0, "auto")
        subject = f"{'other ' if self.implied else ''}explanation{f' with {floor}' if is_limited else ''}"
        return f"No {subject} has a Bayes factor above 1."

    def best_likely(self, *, min_posterior: float = LIKELY) -> Explanation | None:
        """The best explanation that is probable enough, or None. It may take a new search.

        Args:
            min_posterior: The least probability that it may have given the evidence.
        """
        probability("min_posterior", min_posterior)
        if self.best is None or self.best.posterior >= min_posterior:
            return self.best
        return best_with(self, min_posterior=min_posterior)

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

    def next_tests(
        self, *, among: str | Iterable[str] | None = None, costs: Mapping[str, float] | None = None
    ) -> list[NextTest]:
        """Unobserved variables, by what they should tell about the faults for their cost, best first.

        Args:
            among: The candidates' names. By default the marked observations that are `ranked`, or else the
                variables that are not targets.
            costs: `{name: cost}`, in place of the nodes' own. Without either, a test costs 1.
        """
        suspects = self.suspects
        if self._chosen is None and suspects_are_assumed(self):
            # Among all variables, the least certain mostly have nothing to do with the evidence.
            suspects = leading_suspects(self, len(suspects)) or suspects
        return next_tests(self._case(), self.targets, suspects, among, costs)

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
            The keys evidence, log_evidence, implied, explanations, suspects, basis, min_posterior, optimal,
            upper_bound, log_upper_bound, method, statistics and notes.
        """
        return {
            "evidence": self.evidence,
            "log_evidence": self.log_evidence,
            "implied": dict(self.implied),
            "explanations": [explanation.to_dict() for explanation in self],
            "suspects": [suspect.to_dict() for suspect in self.suspects],
            "basis": self.basis,
            "min_posterior": self.min_posterior,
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
        return self._answer.explanations[index]

    def __len__(self) -> int:
        return len(self._answer.explanations)

    def __repr__(self) -> str:
        rows = [
            "{}. {}: Bayes factor {}, prior {}, posterior {}".format(rank, *explanation._cells())
            for rank, explanation in enumerate(self, 1)
        ]
        suspects = [printable(f"Suspects: {text}")] if (text := suspects_in_words(self)) else []
        return "\n".join([self._caption(), *rows, *suspects])

    def _repr_html_(self) -> str:
        return html_table(*ranking_table(self), self._caption()) + html_table(
            *suspects_table(self), "Suspects"
        )

    def _caption(self) -> str:
        certain = in_words(self.network, self.implied)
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


def leading_suspects(found: Explanations, count: int = _SUSPECTS_IN_A_TABLE) -> list[Suspect]:
    """Those worth showing. An unusual state that the evidence hardly favours is no suspect to a reader."""
    least = TELLING * suspects_are_assumed(found)
    shown = (
        s
        for s in found.suspects
        if s.posterior and s.posterior * (1 - s.prior) >= least * s.prior * (1 - s.posterior)
    )
    return list(islice(shown, count))


def suspects_are_assumed(found: Explanations) -> bool:
    return assumes_faults(found.network, found._chosen, found._answer.singles.items.variables)


def suspects_table(found: Explanations) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    header = ("unusual state" if suspects_are_assumed(found) else "fault", "prior", "posterior")
    return header, [
        (each.in_words, format_percent(each.prior), format_percent(each.posterior))
        for each in leading_suspects(found)
    ]


def suspects_in_words(found: Explanations) -> str:
    return "; ".join(
        f"{each.in_words} {format_percent(each.posterior)} (prior {format_percent(each.prior)})"
        for each in leading_suspects(found, _SUSPECTS_IN_A_LINE)
    )


def abnormal_among(found: Explanations, names: Iterable[str]) -> dict[str, set[str]]:
    """For any variables, the states that count as faults or as unusual."""
    states = abnormal_states(found._case(), variables_named(found.network, names))
    named = ((found.network.nodes[v], mask) for v, mask in (found._chosen or {}).items() if mask is not None)
    return states | {node.name: set(compress(node.states, mask)) for node, mask in named}


def best_with(found: Explanations, **changes: Any) -> Explanation | None:
    """The best explanation of the same case under other options."""
    options = found._options._replace(k=1, **changes)
    return next(iter(find_answer(found._case(), found._chosen, options).explanations), None)


def unconstrained_best(found: Explanations) -> Explanation | None:
    """The answer to the problem of Yuan, Lim and Lu, if that differs and can be searched as a whole."""
    is_same = (found._options.min_posterior, found._options.faults_only) == (0, False)
    best = (
        None if is_same or found._answer.is_partial else best_with(found, min_posterior=0, faults_only=False)
    )
    return None if best and found.best and best.assignment == found.best.assignment else best


def options_of(found: Explanations) -> dict[str, Any]:
    """The options that `explain` was given, with the method as text."""
    return found._options._asdict() | {"method": found.method}

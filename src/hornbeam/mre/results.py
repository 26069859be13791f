"""`Explanations`, the result of `explain`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, overload

from hornbeam.checks import probability
from hornbeam.display import finite_or_none
from hornbeam.document import Document, Result
from hornbeam.inference.case import Case
from hornbeam.inference.memory import memory_limit_of
from hornbeam.mre import contributions
from hornbeam.mre.answer import Answer, find_answer
from hornbeam.mre.candidates import LIKELY, MIN_INFORMATIVE_FACTOR, SUBSTANTIAL_FACTOR, Basis, usual_findings
from hornbeam.mre.contributions import Finding, Part
from hornbeam.mre.diagnosis import Diagnosis, diagnose, with_repairs
from hornbeam.mre.episodes import episode_states, explanation_of, lasting_among
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.factor import exp_or_infinity
from hornbeam.mre.faults import fault_states
from hornbeam.mre.next_tests import NextTest, next_tests
from hornbeam.mre.onsets import Onset, onsets_of
from hornbeam.mre.question import ExplainOptions, Question
from hornbeam.mre.single_states import named_states
from hornbeam.mre.solver import Statistics
from hornbeam.mre.suspects import Suspect, is_informative, ranked_suspects
from hornbeam.mre.wording import diagnosis_document, explanations_document, verdict_of
from hornbeam.network.evidence import ChosenTargets, Observations, label_evidence, variables_named
from hornbeam.network.histories import histories_of
from hornbeam.network.model import Network
from hornbeam.table.frames import Backend, make_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


@dataclass(frozen=True, repr=False, eq=False)
class Explanations(Result, Sequence[Explanation]):
    """The result of `explain`: a sequence of `Explanation`, best first, empty if no factor is above 1.

    Only the first can be proven. On a large problem the others are the best that the search met.

    Attributes:
        network: The network that was asked.
    """

    network: Network
    _observations: Observations
    _chosen: ChosenTargets
    _options: ExplainOptions
    _answer: Answer

    @property
    def no_fault(self) -> float:
        """The probability that none of the possible faults is present. Over a half, that is the answer.

        Observed faults count, so it is 0 once one is confirmed, as it is for a choice among diseases. For a
        target with no marked or named fault, the unusual states count.
        """
        return self._answer.no_fault.probability

    @property
    def answer(self) -> Explanation | None:
        """`best`, or None where that is offered only as "if something is wrong".

        That is so where `no_fault` is over a half, or `best` is neither probable nor much favoured. It is
        also so where no finding is unusual, if there are no marks or targets, or `best` is hardly favoured.
        With `faults_only=False` it is always `best`. In an unrolled network it has a state for each episode
        in which a part was probably faulty, which may be more or fewer than `best` has.
        """
        if self._answers_no_fault() or self._has_nothing_to_explain or self._is_inconclusive():
            return None
        return self._episodes_answer or self.best

    @property
    def confirmed(self) -> dict[str, str]:
        """`{name: state}` for the observed states that are marked or named as faults, rarest first."""
        return {name: state for each in self._answer.confirmed for name, state in each.assignment.items()}

    @property
    def implied(self) -> dict[str, str]:
        """`{name: state}` for the allowed states that the evidence makes certain, least expected first."""
        return named_states(self.network, self._answer.singles.items, self._answer.candidates.implied)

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
        return self._answer.singles.log_evidence

    @property
    def statistics(self) -> Statistics:
        """Counts of what the search did."""
        return self._answer.statistics

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats, as sentences: what was assumed, sampled or not proven. Their wording may change."""
        notes = list(self._answer.notes)
        if self.best is not None and self.best.bayes_factor < MIN_INFORMATIVE_FACTOR:
            notes.append("The evidence hardly favours the best explanation.")
        if not self.optimal:
            notes.append(self.verdict)
        return tuple(notes)

    @property
    def basis(self) -> Basis:
        """The states that explanations use: "faults", as marked or named; "unusual" ones; or "all"."""
        return self._answer.candidates.basis

    @property
    def min_posterior(self) -> float:
        """The posterior that `best` had to reach."""
        given = self._options.min_posterior
        return math.exp(self._answer.candidates.log_floor) if isinstance(given, str) else float(given)

    @property
    def suspects(self) -> list[Suspect]:
        """Each target's faults or, where none are marked or named, its unusual states: likeliest first.

        With no targets either, the causes come before the states that only follow from them.
        """
        return list(self._suspects)

    @cached_property
    def onsets(self) -> list[Onset]:
        """In an unrolled network, when each episode of a fault began, or else each state of `best`."""
        return onsets_of(
            self._question().case, self._episodes or {**self._assignment(None), **self.confirmed}
        )

    @property
    def evidence(self) -> dict[str, Any]:
        """For each observed variable: a state, a list of states, or a likelihood for each state."""
        return label_evidence(self.network, self._observations)

    @property
    def targets(self) -> dict[str, tuple[str, ...]]:
        """Each target with the states that an explanation could give it."""
        items, allowed = self._answer.singles.items, self._answer.candidates.allowed
        pairs = ((self.network.nodes[variable], items.span(variable)) for variable in items.variables)
        return {node.name: tuple(compress(node.states, allowed[span])) for node, span in pairs}

    @property
    def best(self) -> Explanation | None:
        """The first explanation, or None. With no `answer`, it is what to suspect if something is wrong."""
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
        return verdict_of(self)

    def best_likely(self, *, min_posterior: float = LIKELY) -> Explanation | None:
        """The best explanation that is probable enough, or None. It may take a new search.

        Args:
            min_posterior: The least probability that it may have given the evidence.
        """
        probability("min_posterior", min_posterior)
        if self.best is None or self.best.posterior >= min_posterior:
            return self.best
        return self._best_with(min_posterior=min_posterior)

    def parts(self, explanation: Explanation | Mapping[str, Any] | None = None) -> list[Part]:
        """What each state adds to the rest of an explanation, largest Bayes factor first.

        Args:
            explanation: One of these explanations, or `{name: state}`. By default the best.
        """
        assignment = self._assignment(explanation)
        return contributions.parts(self._case_to_weigh(assignment), assignment) if assignment else []

    def findings(self, explanation: Explanation | Mapping[str, Any] | None = None) -> list[Finding]:
        """How each observation bears on an explanation, most in favour first.

        Args:
            explanation: One of these explanations, or `{name: state}`. By default the best.
        """
        assignment = self._assignment(explanation)
        return (
            list(self._best_findings) if assignment == self._assignment(None) else self._findings(assignment)
        )

    def next_tests(
        self, *, among: str | Iterable[str] | None = None, costs: Mapping[str, float] | None = None
    ) -> list[NextTest]:
        """Unobserved variables, by what they should tell about the faults for their cost, best first.

        Args:
            among: The candidates' names. By default the marked observations that are `ranked`, or else the
                variables that are not targets; and the targets that have a cost.
            costs: `{name: cost}`, in place of the nodes' own. Without either, a test costs 1.
        """
        # Among all variables, the least certain mostly have nothing to do with the evidence.
        leading = self._leading_suspects() if self._chosen is None and self._assumes_faults() else []
        return next_tests(self._question(), leading or self._suspects, among, costs)

    def diagnosis(
        self,
        *,
        among: str | Iterable[str] | None = None,
        costs: Mapping[str, float] | None = None,
        replace: str | Iterable[str] | None = None,
    ) -> Diagnosis:
        """The explanations together with all the follow-up questions, as `hornbeam explain` shows them.

        Args:
            among: The candidates for the next test, as for `next_tests`.
            costs: Their costs, as for `next_tests`.
            replace: Some variables. For each, `repairs` says which findings would stay if it were normal.
        """
        diagnosis = self._default_diagnosis if among is None and not costs else diagnose(self, among, costs)
        return diagnosis if replace is None else with_repairs(diagnosis, replace)

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each explanation.

        Args:
            backend: "polars" or "pandas".

        Returns:
            The columns rank (from 1), explanation, size, bayes_factor, log_bayes_factor, prior, posterior,
            update_ratio, no_fault and notes.
        """
        numbers = dict.fromkeys(
            ("bayes_factor", "log_bayes_factor", "prior", "posterior", "update_ratio"), float
        )
        columns = {
            "rank": list(range(1, len(self) + 1)),
            "explanation": [str(explanation) for explanation in self],
            "size": [len(explanation.assignment) for explanation in self],
            **{name: [getattr(explanation, name) for explanation in self] for name in numbers},
            "no_fault": [self.no_fault] * len(self),
        }
        dtypes = {"rank": int, "explanation": str, "size": int, **numbers, "no_fault": float}
        return make_frame(columns, backend=backend, dtypes=dtypes, notes=self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON, in which a number that no float holds is None.

        Returns:
            The keys evidence, log_evidence, no_fault, answer, confirmed, implied, explanations, suspects,
            onsets, basis, min_posterior, optimal, upper_bound, log_upper_bound, method, statistics and notes.
        """
        return {
            "evidence": self.evidence,
            "log_evidence": self.log_evidence,
            "no_fault": self.no_fault,
            "answer": None if self.answer is None else self.answer.to_dict(),
            "confirmed": self.confirmed,
            "implied": dict(self.implied),
            "explanations": [explanation.to_dict() for explanation in self],
            "suspects": [suspect.to_dict() for suspect in self.suspects],
            "onsets": [onset.to_dict() for onset in self.onsets],
            "basis": self.basis,
            "min_posterior": self.min_posterior,
            "optimal": self.optimal,
            "upper_bound": finite_or_none(self.upper_bound),
            "log_upper_bound": finite_or_none(self.log_upper_bound),
            "method": self.method,
            "statistics": vars(self.statistics) | {"pruned": list(self.statistics.pruned)},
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

    def _document(self, *, in_full: bool) -> Document:
        return diagnosis_document(self.diagnosis()) if in_full else explanations_document(self)

    @cached_property
    def _suspects(self) -> list[Suspect]:
        network, answer = self.network, self._answer
        faults, allowed = answer.faults.is_fault, answer.candidates.allowed
        parts = [faults & allowed, faults & ~allowed] if self._question().is_unmarked() else [faults]
        return ranked_suspects(network, answer, parts)

    @cached_property
    def _best_findings(self) -> list[Finding]:
        """Kept, since the text and two pictures need them."""
        return self._findings(self._assignment(None))

    def _findings(self, assignment: Mapping[str, Any]) -> list[Finding]:
        return contributions.findings(self._case_to_weigh(assignment), assignment) if assignment else []

    @cached_property
    def _default_diagnosis(self) -> Diagnosis:
        """Kept, since a report needs it for both its text and its pictures."""
        return diagnose(self)

    @cached_property
    def _episodes(self) -> dict[str, str]:
        """In an unrolled network, a state for each episode of a fault."""
        if self.basis == "all" or not histories_of(self.network):
            return {}
        preferred, suspects = set((self.confirmed or self._assignment(None)).items()), self.suspects
        if self._assumes_faults():  # An unmarked state that can end, such as rain, is no failure.
            suspects = lasting_among(self.network, suspects, also=preferred)
        states = episode_states(self._question().case, suspects, preferred)
        return dict(list(states.items())[: self._options.max_size])

    @cached_property
    def _episodes_answer(self) -> Explanation | None:
        """The episodes as one explanation, if they lead in place of `best`."""
        if self.confirmed or not self._observations or self._episodes in ({}, self._assignment(None)):
            return None
        return explanation_of(self._question().case, self._episodes)

    def _question(self) -> Question:
        case = Case(self.network, self._observations, memory_limit_of(self._options.memory_mb))
        return Question(case, self._chosen, self._options)

    def _assumes_faults(self) -> bool:
        return self._answer.faults.are_assumed

    def _answers_no_fault(self) -> bool:
        return self._options.faults_only is not False and self.no_fault > 0.5

    def _is_inconclusive(self) -> bool:
        """Whether `best` is hardly favoured and improbable too. Any reading favours some state a little."""
        best = self.best
        if best is None or self.basis == "all" or best.bayes_factor >= MIN_INFORMATIVE_FACTOR:
            return False
        # A target with no usual state makes `no_fault` 0 whatever the evidence is.
        has_choice = any(is_fault.all() for is_fault in self._answer.faults.states.values())
        proves_a_fault = self.no_fault == 0 and not has_choice
        return best.posterior <= 0.5 and not (proves_a_fault or self._episodes_answer)

    @cached_property
    def _has_nothing_to_explain(self) -> bool:
        """Whether the findings are all usual, and give too little reason to name `best`."""
        question, best = self._question(), self.best
        if self.basis == "all":
            return False
        if question.is_unmarked():
            # A variable with no usual state is a choice among diseases, or a mere setting.
            chosen = variables_named(self.network, self._assignment(None))
            is_choice = any(self._answer.faults.states[variable].all() for variable in chosen)
            is_clear = best is not None and (best.posterior > 0.5 or best.bayes_factor >= SUBSTANTIAL_FACTOR)
            is_reported = is_choice and is_clear
        else:
            # Among many parts some fault is likely anyway, and healthy findings favour one by accident.
            is_reported = best is None or not self.no_fault or best.bayes_factor >= MIN_INFORMATIVE_FACTOR
        return not is_reported and len(usual_findings(question)) == len(self._observations)

    def _case_to_weigh(self, assignment: Mapping[str, Any]) -> Case:
        """The case in which an explanation is weighed. A confirmed fault is weighed by the other evidence."""
        confirmed = [name for name, state in self.confirmed.items() if assignment.get(name) == state]
        return self._question().case.without(variables_named(self.network, confirmed))

    def _leading_suspects(self) -> list[Suspect]:
        """The suspects worth showing. An unusual state must be a cause that the evidence favours."""
        answer = self._answer
        if self._question().is_unmarked():
            suspects = ranked_suspects(
                self.network, answer, [answer.faults.is_fault & answer.candidates.allowed]
            )
        else:
            suspects = self._suspects
        possible = [suspect for suspect in suspects if suspect.posterior > 0]
        return list(filter(is_informative, possible)) if self._assumes_faults() else possible

    def _best_with(self, **changes: Any) -> Explanation | None:
        """The best explanation of the same case under other options."""
        question = self._question()._replace(options=self._options._replace(k=1, **changes))
        return next(iter(find_answer(question).explanations), None)

    def _assignment(self, explanation: Explanation | Mapping[str, Any] | None) -> Mapping[str, Any]:
        chosen = self.best if explanation is None else explanation
        return chosen.assignment if isinstance(chosen, Explanation) else chosen or {}


def abnormal_among(found: Explanations, names: Iterable[str]) -> dict[str, set[str]]:
    """The states that count as faults or as unusual in an answer, for any variables."""
    nodes, masks = found.network.nodes, fault_states(found._question(), variables_named(found.network, names))
    return {nodes[v].name: set(compress(nodes[v].states, mask)) for v, mask in masks.items()}

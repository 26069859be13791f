"""`Diagnosis`: explanations, with the answers to the questions that a technician would ask next."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from hornbeam.checks import is_auto, listed_names
from hornbeam.document import Document, Result
from hornbeam.errors import LimitError
from hornbeam.inference.events import N_JOINT_DRAWS
from hornbeam.mre.answer import fits_a_search
from hornbeam.mre.contributions import Finding, Part
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.faults import Scope
from hornbeam.mre.next_tests import NextTest
from hornbeam.mre.repairs import Repair, repair_of
from hornbeam.mre.wording import diagnosis_document

if TYPE_CHECKING:
    from hornbeam.mre.results import Explanations

Value = TypeVar("Value")


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Result):
    """The result of `Explanations.diagnosis`, which is all that `hornbeam explain` shows.

    A follow-up question that would pass the memory limit is left empty, and `notes` says so.

    Attributes:
        explanations: The result of `explain`.
        best_likely: The best explanation with a posterior of 10%, if a given floor let the best have less.
        unconstrained: The best explanation over all states and with no floor, if that is another one.
        parts: What each state of the best explanation adds to the rest.
        findings: How each observation bears on the best explanation.
        next_tests: The unobserved variables, by what they should tell for their cost.
        repairs: What replacing each of the variables that were named would do.
        notes: The caveats of the explanations and of the follow-up questions.
    """

    explanations: "Explanations"
    best_likely: Explanation | None
    unconstrained: Explanation | None
    parts: list[Part]
    findings: list[Finding]
    next_tests: list[NextTest]
    repairs: list[Repair]
    notes: tuple[str, ...]
    _has_tests: bool  # False if the next tests were left out

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON: the keys of `Explanations.to_dict`, and the other fields."""
        return self.explanations.to_dict() | {
            "notes": list(self.notes),
            "best_likely": None if self.best_likely is None else self.best_likely.to_dict(),
            "unconstrained": None if self.unconstrained is None else self.unconstrained.to_dict(),
            "parts": [part.to_dict() for part in self.parts],
            "findings": [finding.to_dict() for finding in self.findings],
            "next_tests": [test.to_dict() for test in self.next_tests],
            "repairs": [repair.to_dict() for repair in self.repairs],
        }

    def _document(self, *, in_full: bool) -> Document:
        return diagnosis_document(self)


def diagnose(
    found: "Explanations",
    among: str | Iterable[str] | None = None,
    costs: Mapping[str, float] | None = None,
    *,
    with_unconstrained: bool = True,
) -> Diagnosis:
    """Ask the follow-up questions. The unconstrained answer takes another search, so it can be skipped."""
    notes = list(found.notes)

    def within_memory(subject: str, ask: Callable[[], Value]) -> Value | None:
        # A follow-up can need a larger circuit than the answer did, and must not cost the user the answer.
        try:
            return ask()
        except LimitError as error:
            notes.append(f"Left out {subject}. {error}")
            return None

    likely = unconstrained = None
    # With the automatic floor, `best_likely` could find nothing better, so skip it.
    if not is_auto(found._options.min_posterior):
        likely = within_memory("the best likely explanation", found.best_likely)
    if with_unconstrained:
        unconstrained = within_memory("the answer with no limits", lambda: _unconstrained_best(found))
    parts = within_memory("each part's contribution", found.parts)
    findings = within_memory("the observations for and against", found.findings)
    tests = within_memory("the next tests", lambda: found.next_tests(among=among, costs=costs))
    if any(finding.sampled for finding in findings or ()):
        notes.append("The factors of some observations are estimates, by sampling.")
    if any(test.sampled for test in tests or ()):
        notes.append(
            f"The bits and chances of the next tests are estimates, from about {N_JOINT_DRAWS:,} draws."
        )
    return Diagnosis(
        explanations=found,
        best_likely=None if likely is found.best else likely,
        unconstrained=unconstrained,
        parts=parts or [],
        findings=findings or [],
        next_tests=tests or [],
        repairs=[],
        notes=tuple(notes),
        _has_tests=tests is not None,
    )


def with_repairs(diagnosis: Diagnosis, names: str | Iterable[str] | None) -> Diagnosis:
    """The same diagnosis, with what replacing each of some variables would do."""
    found, repairs, notes = diagnosis.explanations, [], list(diagnosis.notes)
    for name in dict.fromkeys(found.network[name].name for name in listed_names(names)):
        try:
            repairs.append(repair_of(found._question(), name))
        except LimitError as error:
            notes.append(f"Left out the repair of {name}. {error}")
    return replace(diagnosis, repairs=repairs, notes=tuple(notes))


def _unconstrained_best(found: "Explanations") -> Explanation | None:
    """The answer to the problem of Yuan, Lim and Lu, if that differs and can be searched as a whole."""
    options = found._options
    if (options.min_posterior, options.faults_only) == (0, False) or found._answer.is_partial:
        return None
    question = found._question()._replace(options=options._replace(faults_only=False))
    if not fits_a_search(question.case, Scope.of(question).items.variables):
        return None
    best = found._best_with(min_posterior=0, faults_only=False)
    return None if best and found.best and best.assignment == found.best.assignment else best

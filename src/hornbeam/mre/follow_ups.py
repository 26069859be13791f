"""An answer together with the follow-up questions that a technician would ask, for text and reports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from hornbeam.display import format_from_log, format_number, format_percent
from hornbeam.errors import LimitError, warn
from hornbeam.mre.diagnosis import Finding, Part
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.next_tests import NEGLIGIBLE_BITS, NextTest
from hornbeam.mre.results import Explanations, leading_suspects, options_of, unconstrained_best
from hornbeam.mre.scope import LIKELY
from hornbeam.network.labels import in_words, title_and_name

Result = TypeVar("Result")

_MAX_TESTS_SHOWN = 5
_MAX_STATES_IN_A_LINE = 4


@dataclass(frozen=True)
class FollowUps:
    found: Explanations
    likely: Explanation | None  # The best likely explanation, where the best one is not likely.
    unconstrained: Explanation | None  # The best over all states with no floor, where that differs.
    parts: Sequence[Part]
    findings: Sequence[Finding]
    next_tests: Sequence[NextTest]

    @classmethod
    def of(
        cls,
        found: Explanations,
        *,
        among: Sequence[str] | None = None,
        costs: Mapping[str, float] | None = None,
        with_unconstrained: bool = True,
    ) -> Self:
        # An automatic floor is lowered only as far as the likeliest answer.
        has_own_floor = options_of(found)["min_posterior"] != "auto"
        likely = _within_memory(found.best_likely, "the best likely explanation") if has_own_floor else None
        return cls(
            found,
            None if likely is found.best else likely,
            _within_memory(lambda: unconstrained_best(found), "the answer with no limits")
            if with_unconstrained
            else None,
            _within_memory(found.parts, "each part's contribution") or (),
            _within_memory(found.findings, "the observations for and against") or (),
            _within_memory(lambda: found.next_tests(among=among, costs=costs), "the next tests") or (),
        )

    def paragraphs(self) -> list[str]:
        """The answer in words."""
        return [*_paragraphs(self), *_first_suspect(self.found)]

    def parts_table(self) -> tuple[list[str], list[list[str]]]:
        return ["Part", "Bayes factor"], [
            [
                in_words(self.found.network, {part.variable: part.state}),
                format_from_log(part.log_bayes_factor),
            ]
            for part in self.parts
        ]

    def tests_table(self) -> tuple[list[str], list[list[str]]]:
        """The best tests that tell anything, with their costs if any is given."""
        tests = [test for test in self.next_tests[:_MAX_TESTS_SHOWN] if test.bits > NEGLIGIBLE_BITS]
        width = 3 if any(test.cost != 1 for test in self.next_tests) else 2
        rows = [
            [title_and_name(self.found.network, test.variable), f"{test.bits:.3f}", format_number(test.cost)]
            for test in tests
        ]
        return ["Variable", "Expected bits", "Cost"][:width], [row[:width] for row in rows]

    def unconstrained_line(self) -> str:
        if (best := self.unconstrained) is None:
            return ""
        states = list(best.assignment.items())
        text = in_words(self.found.network, dict(states[:_MAX_STATES_IN_A_LINE]))
        more = f" and {n} more" if (n := len(states) - _MAX_STATES_IN_A_LINE) > 0 else ""
        return (
            f"With any state and no floor on the posterior, the most relevant explanation is {text}{more}: "
            f"Bayes factor {format_from_log(best.log_bayes_factor)}, "
            f"posterior {format_percent(best.posterior)}."
        )

    def to_dict(self) -> dict[str, Any]:
        return self.found.to_dict() | {
            "best_likely": self.likely and self.likely.to_dict(),
            "unconstrained": self.unconstrained and self.unconstrained.to_dict(),
            "parts": [part.to_dict() for part in self.parts],
            "findings": [finding.to_dict() for finding in self.findings],
            "next_tests": [test.to_dict() for test in self.next_tests],
        }


def _within_memory(question: Callable[[], Result], subject: str) -> Result | None:
    """A follow-up can need a larger circuit than the answer did, and must not cost the user the answer."""
    try:
        return question()
    except LimitError as error:
        warn(f"Left out {subject}. {error}")
        return None


def _paragraphs(answer: FollowUps) -> list[str]:
    found, best = answer.found, answer.found.best
    implied = (
        [f"The evidence makes this certain: {in_words(found.network, found.implied)}."]
        if found.implied
        else []
    )
    if best is None:
        return [*implied, found.verdict]
    if best.infinite:
        prior = format_percent(best.prior)
        return [*implied, f"The least expected of it is {best.in_words}, which had a probability of {prior}."]
    opening = "Over the other targets, the best" if implied else "The best"
    paragraphs = [
        *implied,
        f"{opening} explanation{'' if found.optimal else ' found'} is {best.in_words}.",
        f"The evidence is {format_from_log(best.log_bayes_factor)} times as probable if that holds as if it "
        f"does not. This raises its probability from {format_percent(best.prior)} to "
        f"{format_percent(best.posterior)}. {found.verdict}",
    ]
    if likely := answer.likely:
        paragraphs.append(
            f"It is still unlikely. Among explanations at least {LIKELY:.0%} probable, the best found is "
            f"{likely.in_words}, with a factor of {format_from_log(likely.log_bayes_factor)} and a "
            f"probability of {format_percent(likely.posterior)}."
        )
    return paragraphs


def _first_suspect(found: Explanations) -> list[str]:
    for first in leading_suspects(found, 1):
        if not found.best or found.best.assignment != {first.variable: first.state}:
            return [
                f"The likeliest single suspect is {first.in_words}, at {format_percent(first.posterior)}."
            ]
    return []

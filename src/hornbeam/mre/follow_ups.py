"""An answer together with the follow-up questions that a technician would ask, for text and reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from hornbeam.errors import LimitError, warn
from hornbeam.mre.diagnosis import Finding, NextTest, Part
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.results import Explanations

Answer = TypeVar("Answer")

_MAX_TESTS_SHOWN = 5
_MIN_BITS_SHOWN = 5e-4


@dataclass(frozen=True)
class FollowUps:
    found: Explanations
    likely: Explanation | None  # The best likely explanation, where the best one is not likely.
    parts: Sequence[Part]
    findings: Sequence[Finding]
    next_tests: Sequence[NextTest]

    @classmethod
    def of(cls, found: Explanations) -> Self:
        likely = _within_memory(found.best_likely, "the best likely explanation")
        return cls(
            found,
            None if likely is found.best else likely,
            _within_memory(found.parts, "each part's contribution") or (),
            _within_memory(found.findings, "the observations for and against") or (),
            _within_memory(found.next_tests, "the next tests") or (),
        )

    @property
    def useful_tests(self) -> list[NextTest]:
        return [test for test in self.next_tests[:_MAX_TESTS_SHOWN] if test.bits > _MIN_BITS_SHOWN]

    def to_dict(self) -> dict[str, Any]:
        return self.found.to_dict() | {
            "best_likely": None if self.likely is None else self.likely.to_dict(),
            "parts": [part.to_dict() for part in self.parts],
            "findings": [finding.to_dict() for finding in self.findings],
            "next_tests": [test.to_dict() for test in self.next_tests],
        }


def _within_memory(question: Callable[[], Answer], subject: str) -> Answer | None:
    """A follow-up can need a larger circuit than the answer did, and must not cost the user the answer."""
    try:
        return question()
    except LimitError:
        warn(f"Left out {subject}, which would pass the memory limit. --memory-mb raises it.")
        return None

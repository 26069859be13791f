"""`CaseResults`, the result of `explain_cases`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, overload

from hornbeam.display import counted, format_from_log, format_percent
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.mre.answer import NOTHING_OBSERVED
from hornbeam.mre.explanation import describe_states
from hornbeam.mre.results import Explanations
from hornbeam.mre.wording import headline_without_cause, likeliest_usual_states, no_fault_in_words
from hornbeam.table.frames import Backend, make_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

RESULT_COLUMNS = {
    "explanation": str,
    "size": int,
    "bayes_factor": float,
    "log_bayes_factor": float,
    "prior": float,
    "posterior": float,
    "optimal": bool,
    "upper_bound": float,
    "implied": str,
    "alternatives": str,
    "error": str,
    "in_words": str,
    "basis": str,
    "suspects": str,
    "no_fault": float,
    "if_something_is_wrong": str,
    "notes": str,
}
_MAX_ROWS_IN_A_REPR = 10
_MAX_ROWS_IN_A_REPORT = 1000
_MAX_SUSPECTS_IN_A_CELL = 3


@dataclass(frozen=True)
class FailedCase:
    """A row that `explain_cases` refused, in the place of its `Explanations`. It counts as false.

    Attributes:
        error: Why: the row is mistyped or impossible, or cannot be answered within `memory_mb`.
    """

    error: str

    @property
    def best(self) -> None:
        """None, so that `best` can be read from every row's result."""
        return None

    @property
    def answer(self) -> None:
        """None, as `best` is."""
        return None

    @property
    def no_fault(self) -> None:
        """None, as `best` is."""
        return None

    def __bool__(self) -> bool:
        return False


CaseResult = Explanations | FailedCase


@dataclass(frozen=True, repr=False, eq=False)
class CaseResults(Result, Sequence[CaseResult]):
    """The result of `explain_cases`: a sequence with an `Explanations` or a `FailedCase` for each row.

    Attributes:
        identifiers: `{column: its cells as text}` for each identifier column, with None for a blank.
    """

    identifiers: dict[str, list[str | None]]
    _results: tuple[CaseResult, ...]

    @property
    def errors(self) -> dict[int, str]:
        """The message of each failed case, by its position from 0."""
        return {row: result.error for row, result in enumerate(self) if isinstance(result, FailedCase)}

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats of all the cases together, as sentences. Their wording may change."""
        caveats = CaseCaveats()
        for result in self:
            caveats.add(result)
        return caveats.notes()

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each case.

        Args:
            backend: "polars" or "pandas".

        Returns:
            The identifiers; the answer's columns explanation, size, bayes_factor, log_bayes_factor, prior and
            posterior, blank if its `answer` is None; optimal, upper_bound and implied,
            as in `Explanations`; alternatives, the rest of the top `k`; error, for a case that failed;
            in_words, the explanation with the network's labels; basis; suspects, the first three; no_fault;
            if_something_is_wrong, the best explanation where it is not the answer; and notes, the caveats of
            that case.
        """
        rows = [_frame_row(result) for result in self]
        columns = self.identifiers | {name: [row.get(name) for row in rows] for name in RESULT_COLUMNS}
        return make_frame(
            columns, backend=backend, dtypes=dict.fromkeys(self.identifiers, str) | RESULT_COLUMNS
        )

    def to_dicts(self) -> list[dict[str, Any]]:
        """Each case as strict JSON: its `identifiers`, its `error` or None, and `Explanations.to_dict`."""
        return [
            {"identifiers": {name: cells[row] for name, cells in self.identifiers.items()}}
            | _json_fields(result)
            for row, result in enumerate(self)
        ]

    @overload
    def __getitem__(self, index: int) -> CaseResult: ...
    @overload
    def __getitem__(self, index: slice) -> "CaseResults": ...
    def __getitem__(self, index: int | slice) -> "CaseResult | CaseResults":
        if isinstance(index, slice):
            return CaseResults(
                {name: cells[index] for name, cells in self.identifiers.items()}, self._results[index]
            )
        return self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    def _document(self, *, in_full: bool) -> Document:
        n_shown = min(len(self), _MAX_ROWS_IN_A_REPORT if in_full else _MAX_ROWS_IN_A_REPR)
        header = ("Case", *self.identifiers, "Bayes factor", "Posterior", "Answer")
        rows = [
            (str(row), *(cells[row] or "" for cells in self.identifiers.values()), *_cells(self[row]))
            for row in range(n_shown)
        ]
        sentences = [f"These are the first {n_shown:,}."] if n_shown < len(self) else []
        text_columns = [*range(1 + len(self.identifiers)), len(header) - 1]
        section = Section("cases", "Each case", sentences, TextTable(header, rows, text_columns))
        answer = [f"{counted(len(self), 'case')}, {len(self.errors):,} failed."]
        return Document("cases", "What explains each case", answer, [section], self.notes)


@dataclass
class CaseCaveats:
    """The caveats of many cases, gathered a case at a time so that the cases need not be held."""

    n_cases: int = 0
    n_failed: int = 0
    n_unproven: int = 0
    n_sampled: int = 0
    first_failure: tuple[int, str] | None = None  # its number from 1, and its error
    assumptions: dict[str, None] = field(default_factory=dict)  # an ordered set

    def add(self, result: CaseResult) -> None:
        self.n_cases += 1
        if isinstance(result, FailedCase):
            self.n_failed += 1
            self.first_failure = self.first_failure or (self.n_cases, result.error)
            return
        answer = result._answer
        self.n_unproven += not answer.optimal
        self.n_sampled += answer.singles.sampling_note is not None or answer.no_fault.is_sampled
        if answer.candidates.assumption in answer.notes:
            self.assumptions[str(answer.candidates.assumption)] = None

    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.first_failure is not None:
            failed, (number, error) = counted(self.n_failed, "case"), self.first_failure
            notes.append(f"{failed} could not be explained. The first is in data row {number:,}: {error}")
        notes += self.assumptions
        if self.n_unproven:
            notes.append(f"The answer is not proven best in {counted(self.n_unproven, 'case')}.")
        if self.n_sampled:
            notes.append(f"Some probabilities were sampled in {counted(self.n_sampled, 'case')}.")
        return tuple(notes)


def _json_fields(result: CaseResult) -> dict[str, Any]:
    return {"error": result.error} if isinstance(result, FailedCase) else {"error": None} | result.to_dict()


def _frame_row(result: CaseResult) -> dict[str, Any]:
    """A case's values in the result columns. A column that it lacks is blank."""
    if isinstance(result, FailedCase):
        return {"error": result.error}
    alternatives = [f"{other} ({format_from_log(other.log_bayes_factor)})" for other in result[1:]]
    suspects = [
        f"{each.in_words} {format_percent(each.posterior)} (prior {format_percent(each.prior)})"
        for each in result._leading_suspects()[:_MAX_SUSPECTS_IN_A_CELL]
    ]
    row: dict[str, Any] = {
        "optimal": result.optimal,
        "upper_bound": result.upper_bound,
        "implied": describe_states(result.implied) or None,
        "alternatives": "; ".join(alternatives) or None,
        "basis": result.basis,
        "suspects": "; ".join(suspects) or None,
        "notes": " ".join(result.notes) or None,
        "no_fault": result.no_fault,
    }
    if result.answer is not None:
        fields = ("in_words", "bayes_factor", "log_bayes_factor", "prior", "posterior")
        row |= {"explanation": str(result.answer), "size": len(result.answer.assignment)}
        row |= {name: getattr(result.answer, name) for name in fields}
    elif result.best is not None:
        row["if_something_is_wrong"] = str(result.best)
    return row


def _cells(result: CaseResult) -> tuple[str, str, str]:
    """A case's Bayes factor, posterior and answer, as text."""
    if isinstance(result, FailedCase):
        return "", "", f"Failed: {result.error}"
    if not result.evidence:
        return "", "", NOTHING_OBSERVED
    if headline_without_cause(result):
        text = "Nothing unusual" if result._has_nothing_to_explain else "No clear cause"
        if result._answers_no_fault():
            states = likeliest_usual_states(result)
            text = f"Most likely {states}" if states else no_fault_in_words(result).capitalize()
        if result.best is not None:
            text += f"; if something is wrong, {result.best.in_words}"
        return "", format_percent(result.no_fault) if result._answers_no_fault() else "", text
    if (best := result.answer) is None:
        return "", "", result.verdict
    return format_from_log(best.log_bayes_factor), format_percent(best.posterior), best.in_words

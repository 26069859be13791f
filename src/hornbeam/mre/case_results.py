"""`CaseResults`, the result of `explain_cases`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

from hornbeam.display import counted, format_from_log, format_percent, html_table, printable
from hornbeam.mre.explanation import describe_states
from hornbeam.mre.results import Explanations, suspects_in_words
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
}
_ROWS_SHOWN = 10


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

    def __bool__(self) -> bool:
        return False


CaseResult = Explanations | FailedCase


@dataclass(frozen=True, repr=False, eq=False)
class CaseResults(Sequence[CaseResult]):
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

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each case.

        Args:
            backend: "polars" or "pandas".

        Returns:
            The identifiers; the best explanation's columns explanation, size, bayes_factor, log_bayes_factor,
            prior and posterior, blank if there is none; optimal, upper_bound and implied, as in
            `Explanations`; alternatives, the rest of the top `k`; error, for a case that failed; in_words,
            the explanation with the network's labels; basis; and suspects, the first three.
        """
        rows = [_summary(result) for result in self]
        columns = self.identifiers | {name: [row.get(name) for row in rows] for name in RESULT_COLUMNS}
        return make_frame(
            columns, backend=backend, dtypes=dict.fromkeys(self.identifiers, str) | RESULT_COLUMNS
        )

    def to_dicts(self) -> list[dict[str, Any]]:
        """For strict JSON, each case's `identifiers`, its `error` or None, and `Explanations.to_dict`."""
        return [
            {"identifiers": {name: cells[row] for name, cells in self.identifiers.items()}} | _fields(result)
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

    def __repr__(self) -> str:
        lines = [printable("  ".join(filter(None, row))) for row in self._first_rows()]
        return "\n".join([self._caption(), *lines])

    def _repr_html_(self) -> str:
        header = ("case", *self.identifiers, "best explanation", "Bayes factor and posterior")
        return html_table(header, self._first_rows(), self._caption())

    def _caption(self) -> str:
        shown = f" The first {_ROWS_SHOWN}:" if len(self) > _ROWS_SHOWN else ""
        return f"{counted(len(self), 'case')}, {len(self.errors):,} failed.{shown}"

    def _first_rows(self) -> list[tuple[str, ...]]:
        return [
            (str(row), *(cells[row] or "" for cells in self.identifiers.values()), *_describe(result))
            for row, result in enumerate(self._results[:_ROWS_SHOWN])
        ]


def _fields(result: CaseResult) -> dict[str, Any]:
    return {"error": result.error} if isinstance(result, FailedCase) else {"error": None} | result.to_dict()


def _summary(result: CaseResult) -> dict[str, Any]:
    if isinstance(result, FailedCase):
        return {"error": result.error}
    alternatives = [f"{other} ({format_from_log(other.log_bayes_factor)})" for other in result[1:]]
    summary: dict[str, Any] = {
        "optimal": result.optimal,
        "upper_bound": result.upper_bound,
        "implied": describe_states(result.implied) or None,
        "alternatives": "; ".join(alternatives) or None,
        "basis": result.basis,
        "suspects": suspects_in_words(result) or None,
    }
    if result.best is not None:
        fields = ("in_words", "bayes_factor", "log_bayes_factor", "prior", "posterior")
        summary |= {"explanation": str(result.best), "size": len(result.best.assignment)}
        summary |= {name: getattr(result.best, name) for name in fields}
    return summary


def _describe(result: CaseResult) -> tuple[str, str]:
    if isinstance(result, FailedCase):
        return f"Failed: {result.error}", ""
    if result.best is None:
        return result.verdict, ""
    factor, posterior = format_from_log(result.best.log_bayes_factor), format_percent(result.best.posterior)
    return result.best.in_words, f"Bayes factor {factor}, posterior {posterior}"

"""Conditions on one column: which rows meet them, and how they are put into words."""

import datetime as dt
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.table.cells import SECONDS_PER_DAY, Label
from hornbeam.table.columns import Column, Table

# A level with one of these in it could be mistaken for a part of the sentence.
_NEEDS_QUOTES = re.compile(r",| (and|or|nor) |^(blank$|not |neither |none of )")
_CHOICE = re.compile(" n?or ")
_QUANTITY_WORDS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least"}
_MOMENT_WORDS = {"<": "before", "<=": "no later than", ">": "after", ">=": "no earlier than"}


class Cut(NamedTuple):
    """A threshold. It lies just above `value` if equal values count as low, and otherwise just below it."""

    value: float
    equal_is_low: bool

    def low(self, values: np.ndarray) -> np.ndarray:
        return values <= self.value if self.equal_is_low else values < self.value

    def high(self, values: np.ndarray) -> np.ndarray:
        return values > self.value if self.equal_is_low else values >= self.value

    def operator(self, *, high: bool) -> str:
        """The comparison that the values above the cut pass, or those below it."""
        if high:
            return ">" if self.equal_is_low else ">="
        return "<=" if self.equal_is_low else "<"


@dataclass(frozen=True)
class Condition(ABC):
    """A test on one column."""

    subject: Column

    @abstractmethod
    def holds(self, values: np.ndarray) -> np.ndarray:
        """Which of the column's values pass the test. A category's values are its codes."""

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.subject.name, "text": str(self)} | self._details()

    def __str__(self) -> str:
        return f"{self.subject.name} is {self.predicate()}"

    @abstractmethod
    def predicate(self) -> str:
        """The words that follow "is" in the condition's sentence."""

    @abstractmethod
    def _details(self) -> dict[str, Any]:
        """The fields of `to_dict` that depend on the kind of condition."""


@dataclass(frozen=True)
class Range(Condition):
    """A number or date beyond one cut, between two, or outside two. A blank never passes."""

    lower: Cut | None
    upper: Cut | None
    outside: bool = False

    @property
    def is_point(self) -> bool:
        return self.lower is not None and self.upper is not None and self.lower.value == self.upper.value

    def holds(self, values: np.ndarray) -> np.ndarray:
        passes = [cut.high(values) if high else cut.low(values) for cut, high in self._sides()]
        if len(passes) == 1:
            return passes[0]
        return passes[0] | passes[1] if self.outside else passes[0] & passes[1]

    def halves(self) -> list["Range"]:
        """Each end of a range as a condition of its own."""
        if self.is_point or not (self.lower and self.upper):
            return []
        return [
            Range(self.subject, cut, None) if high else Range(self.subject, None, cut)
            for cut, high in self._sides()
        ]

    def _sides(self) -> list[tuple[Cut, bool]]:
        """Each cut, and whether the values that pass lie above it."""
        sides = [(self.lower, not self.outside), (self.upper, self.outside)]
        return [(cut, high) for cut, high in sides if cut is not None]

    def predicate(self) -> str:
        words = _QUANTITY_WORDS if self.subject.kind in ("number", "duration") else _MOMENT_WORDS
        operators = [cut.operator(high=high) for cut, high in self._sides()]
        amounts = [format_value(self.subject, cut.value) for cut, _ in self._sides()]
        if operators == [">=", "<="]:
            return amounts[0] if self.is_point else f"from {amounts[0]} to {amounts[1]}"
        parts = [f"{words[operator]} {amount}" for operator, amount in zip(operators, amounts, strict=True)]
        return "either " + " or ".join(parts) if self.outside else " but ".join(parts)

    def _details(self) -> dict[str, Any]:
        bounds = [
            {"operator": cut.operator(high=high), "value": _json_value(self.subject, cut.value)}
            for cut, high in self._sides()
        ]
        return {"kind": "outside" if self.outside else "range", "bounds": bounds}


@dataclass(frozen=True)
class Levels(Condition):
    """A category that is one of some levels, or none of them. Code 0 stands for a blank."""

    codes: tuple[int, ...]
    negated: bool = False

    def holds(self, values: np.ndarray) -> np.ndarray:
        passes = np.full(len(self.subject.levels) + 2, self.negated)
        passes[list(self.codes)] = not self.negated
        return passes.take(values)

    def _labels(self) -> list[Label | None]:
        """The levels that are named, and last None if the blank is among them."""
        labels = [self.subject.levels[code - 1] for code in sorted(self.codes) if code]
        return [*labels, None] if 0 in self.codes else [*labels]

    def predicate(self) -> str:
        names = ["blank" if label is None else format_level(label) for label in self._labels()]
        if not self.negated:
            return listed(names, "or")
        if len(names) == 2:
            return f"neither {listed(names, 'nor')}"
        return f"not {names[0]}" if len(names) == 1 else f"none of {listed(names, 'or')}"

    def _details(self) -> dict[str, Any]:
        return {"kind": "not in" if self.negated else "in", "levels": self._labels()}


@dataclass(frozen=True)
class Blank(Condition):
    """A number or date that is blank, or is not."""

    negated: bool = False

    def holds(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) != self.negated

    def predicate(self) -> str:
        return "not blank" if self.negated else "blank"

    def _details(self) -> dict[str, Any]:
        return {"kind": "not in" if self.negated else "in", "levels": [None]}


def narrowed(conditions: Iterable[Condition], by: Iterable[Condition]) -> tuple[Condition, ...]:
    """Join two lists of conditions. Two conditions on one column become one wherever that is possible."""
    merged = list(conditions)
    for new in by:
        for place, old in enumerate(merged):
            if old.subject.name == new.subject.name and (both := _intersection(old, new)):
                merged[place] = both
                break
        else:
            merged.append(new)
    return tuple(merged)


def _intersection(old: Condition, new: Condition) -> Condition | None:
    """One condition that holds where both do, or None if there is none."""
    if isinstance(old, Levels) and isinstance(new, Levels):
        first, second = sorted((old, new), key=lambda levels: levels.negated)
        if first.negated:
            return replace(first, codes=tuple(sorted({*first.codes, *second.codes})))
        return replace(first, codes=tuple(c for c in first.codes if (c in second.codes) != second.negated))
    if isinstance(old, Range) and isinstance(new, Range) and not (old.outside or new.outside):
        lower = max(filter(None, (old.lower, new.lower)), default=None)
        return Range(old.subject, lower, min(filter(None, (old.upper, new.upper)), default=None))
    return new if old == Blank(old.subject, negated=True) and isinstance(new, Range) else None


def _values_of(table: Table, column: Column) -> np.ndarray:
    """The column's values. A level that the schema does not know gets a code of its own, after the others."""
    values = table.values(column.name)
    if column.kind != "category" or values.all():
        return values
    return np.where((values == 0) & ~table.blanks(column.name), len(column.levels) + 1, values)


def first_matches(rules: Sequence[Sequence[Condition]], table: Table, *, otherwise: int = -1) -> np.ndarray:
    """The index of the first rule whose conditions each row meets, or else `otherwise`."""
    subjects = {condition.subject.name: condition.subject for rule in rules for condition in rule}
    values = {name: _values_of(table, subject) for name, subject in subjects.items()}
    assigned = np.full(table.n_rows, otherwise)
    for index in reversed(range(len(rules))):
        passing = [condition.holds(values[condition.subject.name]) for condition in rules[index]]
        np.putmask(assigned, np.logical_and.reduce(passing), index)
    return assigned


def format_conditions(conditions: Sequence[Condition]) -> str:
    """Join the conditions with "and". A comma goes before it where "a or b and c" would be ambiguous."""
    texts = [str(condition) for condition in conditions]
    has_choice = any(_CHOICE.search(condition.predicate()) for condition in conditions[:-1])
    return (", and " if has_choice else " and ").join(texts)


def listed(names: Sequence[str], conjunction: str) -> str:
    """Names as a list in a sentence: `a`, `a or b`, `a, b or c`."""
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def format_level(level: Label) -> str:
    return f'"{level}"' if _NEEDS_QUOTES.search(str(level)) else str(level)


def format_value(column: Column, value: float) -> str:
    """A threshold as text. It keeps every digit, so that the sentence is exactly the rule."""
    if column.kind == "number":
        separator = "," if abs(value) >= 10_000 else ""  # Four digits may be a year.
        return f"{value + 0.0:{separator}}".removesuffix(".0")
    moment = column.to_python(value)
    if column.kind == "date" and value % SECONDS_PER_DAY:
        moment = Column(column.name, "datetime").to_python(value)
    if isinstance(moment, dt.timedelta):
        sign = "-" if value < 0 else ""
        return sign + str(abs(moment)).removesuffix(", 0:00:00").replace(",", "")
    if isinstance(moment, dt.datetime | dt.time) and not (moment.second or moment.microsecond):
        return str(moment).removesuffix(":00").removesuffix(" 00:00")
    return str(moment)


def _json_value(column: Column, value: float) -> float | str:
    """A threshold for JSON: a finite number or a duration's seconds as a number, and all else as text."""
    if column.kind in ("number", "duration") and np.isfinite(value):
        return value
    return format_value(column, value)

"""`Rules`, the result of `why`: rules that read as sentences, apply to new rows and export."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from hornbeam.display import counted, finite_or_none, first_few, format_number, format_percent, printable
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.rules.conditions import Condition, first_matches, format_conditions
from hornbeam.rules.intervals import Interval
from hornbeam.table.columns import Schema
from hornbeam.table.frames import Backend, make_frame
from hornbeam.tablefile.given import is_path, open_table
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_UNMEASURED = "not measured"


@dataclass(frozen=True, repr=False)
class Group:
    """The rows that no rule takes, as `Rules.otherwise`. A `Rule` has the same figures for its own rows.

    Attributes:
        n_rows: How many there are in the whole table.
        n_outcomes: How many of them have the outcome.
        share: Their part of all rows with the outcome.
        rate: The outcome's rate in them, measured on the held-out rows if there are any.
        rate_interval: The low and high ends of Wilson's interval for `rate`.
    """

    n_rows: int
    n_outcomes: int
    share: float
    rate: float
    rate_interval: Interval

    def __repr__(self) -> str:
        return f"<{counted(self.n_rows, 'row')}, rate {_percent(self.rate)}>"

    def _figures(self) -> dict[str, Any]:
        return {
            "n_rows": self.n_rows,
            "n_outcomes": self.n_outcomes,
            "share": self.share,
            "rate": finite_or_none(self.rate),
            "rate_interval": list(self.rate_interval),
        }


@dataclass(frozen=True, repr=False)
class Rule(Group):
    """Conditions that together raise the rate of the outcome, in the rows that earlier rules left.

    Counts are of the whole table. Rates are measured on the held-out rows if there are any, and are NaN
    where none of those are left. `str(rule)` gives the rule and its figures as a sentence.

    Attributes:
        n_rows: How many rows it takes.
        n_outcomes: How many of them have the outcome.
        share: Their part of all rows with the outcome.
        rate: The outcome's rate in its rows.
        rate_interval: The low and high ends of Wilson's interval for `rate`.
        rate_outside: The rate in the rows left after it.
        risk_ratio: `rate / rate_outside`, which may be infinite.
        interval: The low and high ends of the confidence interval for `risk_ratio`.
    """

    rate_outside: float
    risk_ratio: float
    interval: Interval
    _conditions: tuple[Condition, ...]
    _outcome: str
    _level: float
    _is_first: bool
    _schema: Schema = field(compare=False)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that its conditions read."""
        return tuple(dict.fromkeys(condition.subject.name for condition in self._conditions))

    @property
    def text(self) -> str:
        """The conditions in words. `to_dict` gives their thresholds and levels as data."""
        return format_conditions(self._conditions)

    @property
    def confirmed(self) -> bool:
        """Whether the risk ratio's interval lies wholly above 1."""
        return self.interval[0] > 1

    def mask(self, table: Any) -> np.ndarray:
        """Whether each row meets this rule's own conditions, whatever earlier rules say: (rows,).

        Args:
            table: A frame, a mapping, an array or a table file. It needs only the rule's `columns`.
        """
        return _assign([self], table) == 0

    def to_dict(self) -> dict[str, Any]:
        """The rule as strict JSON, in which an infinite or unmeasured figure is None.

        Returns:
            The attributes, with text, confirmed, infinite and conditions. A condition has a column, a text
            and a kind. "range" passes all its bounds and "outside" either, each an operator and a value.
            "in" and "not in" have levels, with None for a blank.
        """
        return {
            "text": self.text,
            "conditions": [condition.to_dict() for condition in self._conditions],
            **self._figures(),
            "rate_outside": finite_or_none(self.rate_outside),
            "risk_ratio": finite_or_none(self.risk_ratio),
            "infinite": math.isinf(self.risk_ratio),
            "interval": [finite_or_none(limit) for limit in self.interval],
            "confirmed": self.confirmed,
        }

    def __str__(self) -> str:
        return printable(self._sentence())

    def __repr__(self) -> str:
        return f"<Rule {self.text!r}: risk ratio {self._ratio_text()}>"

    def _sentence(self) -> str:
        opening, others = (
            ("Where", "elsewhere") if self._is_first else ("Of the rest, where", "in the others")
        )
        extent = f"{counted(self.n_rows, 'row')} and {_percent(self.share)} of all with the outcome"
        if math.isnan(self.risk_ratio):
            return (
                f"{opening} {self.text}, too few held-out rows are left to compare rates. That is {extent}."
            )
        low, high = (format_number(limit, 3) for limit in self.interval)
        if math.isinf(self.risk_ratio):
            ratio = f"at least {low} times as often ({100 * self._level:g}% limit)"
        else:
            times = format_number(self.risk_ratio, 3)
            ratio = f"{times} times as often ({100 * self._level:g}% interval {low} to {high})"
        return (
            f"{opening} {self.text}, {self._outcome} in {_percent(self.rate)} of rows, against "
            f"{_percent(self.rate_outside)} {others}: {ratio}. That is {extent}."
        )

    def _ratio_text(self) -> str:
        if math.isnan(self.risk_ratio):
            return _UNMEASURED
        ratio, low, high = (format_number(number, 3) for number in (self.risk_ratio, *self.interval))
        return f"{ratio} (at least {low})" if math.isinf(self.interval[1]) else f"{ratio} ({low} to {high})"


@dataclass(frozen=True, repr=False)
class Rules(Result, Sequence[Rule]):
    """The result of `why`: a sequence of `Rule` in the order that they apply, empty if nothing stands out.

    Attributes:
        otherwise: The counts and rate of the rows that no rule takes.
        outcome: The outcome in words, such as "churn is Yes".
        n_rows: The rows whose outcome is not blank.
        n_outcomes: How many of them have the outcome.
        n_held_out: How many were kept from the search, to measure the rules.
        level: The probability that each interval is meant to cover.
        giveaways: Columns that all but settle the outcome. If they are leaks, pass them as `exclude`.
        notes: The cautions that are printed below the rules.
    """

    _rules: tuple[Rule, ...]
    otherwise: Group
    outcome: str
    n_rows: int
    n_outcomes: int
    n_held_out: int
    level: float
    giveaways: tuple[str, ...]
    notes: tuple[str, ...]
    _rate: float
    _covered: float  # the share of the rows' weight that the rules take
    _is_weighted: bool
    _settings: Mapping[str, Any] = field(compare=False)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Rule, ...]: ...
    def __getitem__(self, index: int | slice) -> Rule | tuple[Rule, ...]:
        return self._rules[index]

    def __len__(self) -> int:
        return len(self._rules)

    @property
    def rate(self) -> float:
        """The rate of the outcome in the whole table."""
        return self._rate

    @property
    def optimistic(self) -> bool:
        """Whether the rows that chose the rules also measured them. The intervals allow for that."""
        return not self.n_held_out

    def assign(self, table: Any) -> np.ndarray:
        """The index of the first rule that each row meets, or -1 for "otherwise": (rows,).

        Args:
            table: A frame, a mapping, an array or a table file. It needs only the columns in the rules.
        """
        if not self:
            return np.full(open_table(table).n_rows, -1)
        return _assign(self, table)

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each rule, and a last for "otherwise".

        Args:
            backend: "polars" or "pandas".

        Returns:
            The columns rule (as `assign` numbers it), text, n_rows, n_outcomes, share, rate, rate_low,
            rate_high, rate_outside, risk_ratio, risk_ratio_low, risk_ratio_high and notes.
        """
        groups = [*self, self.otherwise]
        figures: dict[str, list[Any]] = {
            "share": [group.share for group in groups],
            "rate": [group.rate for group in groups],
            "rate_low": [group.rate_interval[0] for group in groups],
            "rate_high": [group.rate_interval[1] for group in groups],
            "rate_outside": [rule.rate_outside for rule in self] + [None],
            "risk_ratio": [rule.risk_ratio for rule in self] + [None],
            "risk_ratio_low": [rule.interval[0] for rule in self] + [None],
            "risk_ratio_high": [rule.interval[1] for rule in self] + [None],
        }
        columns: dict[str, list[Any]] = {
            "rule": [*range(len(self)), -1],
            "text": [rule.text for rule in self] + ["otherwise"],
            "n_rows": [group.n_rows for group in groups],
            "n_outcomes": [group.n_outcomes for group in groups],
        }
        return make_frame(
            columns | figures, backend=backend, dtypes=dict.fromkeys(figures, float), notes=self.notes
        )

    def to_dict(self) -> dict[str, Any]:
        """The attributes, with rate, optimistic and rules, as strict JSON. A figure not finite is None."""
        return {
            "outcome": self.outcome,
            "n_rows": self.n_rows,
            "n_outcomes": self.n_outcomes,
            "rate": self.rate,
            "rules": [rule.to_dict() for rule in self],
            "otherwise": self.otherwise._figures(),
            "n_held_out": self.n_held_out,
            "level": self.level,
            "optimistic": self.optimistic,
            "giveaways": list(self.giveaways),
            "notes": list(self.notes),
        }

    def _document(self, *, in_full: bool) -> Document:
        answer, sections = [_headline(self)], []
        if self:
            answer.append(self[0]._sentence())
            order = "Each row of the data belongs to the first rule that it meets."
            terms = (
                "The risk ratio is the rate over the rate outside, which is that of all the rows below. "
                "The share is the rule's part of all rows with the outcome."
            )
            sections = [
                Section("rates", "The rules", legend=order),
                Section("figures", "The figures", table=_rules_table(self), legend=terms),
            ]
        return Document("rules", f"Why {self.outcome}", answer, sections, self.notes, self._settings)


def _headline(rules: Rules) -> str:
    """The outcome's overall rate, and how much of it the rules find."""
    rate = _percent(rules.rate) + (" by weight" if rules._is_weighted else "")
    overall = f"{rules.outcome} in {rules.n_outcomes:,} of {counted(rules.n_rows, 'row')} ({rate})"
    if rules.giveaways:
        names = first_few([repr(name) for name in rules.giveaways])
        noun = "column" if len(rules.giveaways) == 1 else "each of the columns"
        overall += (
            f", and {noun} {names} nearly settles that by itself, so it may be a result and not a cause"
        )
    overall += "."
    if not rules:
        return f"{overall} Nothing stands out: no rule raises that rate by more than chance could."
    return (
        f"{overall} {counted(len(rules), 'rule')} {'finds' if len(rules) == 1 else 'find'} "
        f"{_percent(1 - rules.otherwise.share)} of them in {_percent(rules._covered)} of the rows."
    )


def _rules_table(rules: Rules) -> TextTable:
    ratio = f"Risk ratio ({100 * rules.level:g}% interval)"
    rows = [
        [str(number), rule.text, *_cells(rule), _percent(rule.rate_outside), rule._ratio_text()]
        for number, rule in enumerate(rules, 1)
    ]
    rows.append(["", "otherwise", *_cells(rules.otherwise), "", ""])
    return TextTable(["#", "Rule", "Rows", "Share of outcome", "Rate", "Rate outside", ratio], rows, (0, 1))


def _assign(rules: Sequence[Rule], table: Any) -> np.ndarray:
    """Each row's first matching rule, or -1. Only the columns that the rules mention are read."""
    used = {condition.subject.name: condition.subject for rule in rules for condition in rule._conditions}
    schema = replace(rules[0]._schema, columns=tuple(used.values()))
    conditions = [rule._conditions for rule in rules]
    parts: Iterable[Any] = [table]
    if is_path(table):
        from hornbeam.tablefile.reading import read_batches  # An array needs no polars.

        parts = (batch.frame for batch in read_batches(table, ReadOptions(caller="python"), schema=schema))
    return np.concatenate([first_matches(conditions, schema.read(part, owner="the rule")) for part in parts])


def _cells(group: Group) -> list[str]:
    return [f"{group.n_rows:,}", _percent(group.share), _percent(group.rate)]


def _percent(share: float) -> str:
    return _UNMEASURED if math.isnan(share) else format_percent(share)

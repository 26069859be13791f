"""Measure the rules that a search found: their counts, rates and intervals, and the notes about them."""

from typing import Any, NamedTuple

import numpy as np

from hornbeam.display import counted
from hornbeam.rules.clusters import design_effect
from hornbeam.rules.conditions import Condition
from hornbeam.rules.intervals import Proportion, rate_interval, ratio_interval, risk_ratio
from hornbeam.rules.outcome import Outcome
from hornbeam.rules.results import Group, Rule, Rules
from hornbeam.rules.weights import RowWeights
from hornbeam.table.columns import Table


class FoundRules(NamedTuple):
    """What one search found, and how it divided the rows."""

    rules: list[tuple[Condition, ...]]
    costs: list[float]  # for each rule, the log of the number of rules like it that could have been chosen
    giveaways: list[Condition]
    rule_of: np.ndarray  # each row's first matching rule; "otherwise" comes after the last rule
    held_out: np.ndarray  # the part of each row's weight that the search did not see
    groups: np.ndarray | None
    correlation: float  # between the outcomes of two rows of one group
    group_notes: tuple[str, ...] = ()  # what the groups are, if nobody named them


def measure_rules(
    found: FoundRules,
    table: Table,
    outcome: Outcome,
    weights: RowWeights,
    level: float,
    settings: dict[str, Any],
) -> Rules:
    """Count each rule's rows in the whole table, and compare its rate with that of the rows after it."""
    n_parts, happened = len(found.rules) + 1, outcome.happened
    n_held_out = round(float(weights.cases(found.held_out).sum()))
    cells = found.rule_of * 2 + happened

    def sums(values: np.ndarray) -> np.ndarray:
        """Sums by rule, with "otherwise" last, and by miss or hit."""
        return np.bincount(cells, values, 2 * n_parts).reshape(n_parts, 2)

    cases, whole = sums(weights.cases(weights.values)), sums(weights.values)
    total = _proportion(whole)
    if n_held_out:
        measured, costs = found.held_out, [0.0] * n_parts
    else:  # The rows that chose a rule for its high rate overstate it, so its cost widens the interval.
        measured, costs = weights.values, [*found.costs, 0.0]
    measured_sums = sums(measured)

    def effective(first: int, end: int) -> Proportion:
        """The measured rows of the rules from `first` to before `end`, as an effective sample size."""
        own = _proportion(measured_sums[first:end])
        if own.rows == 0 or (found.groups is None and not weights.are_relative):
            return own
        rows = (measured > 0) & (first <= found.rule_of) & (found.rule_of < end)
        size = weights.effective_size(measured[rows], happened[rows])
        if found.groups is not None:
            size /= design_effect(
                happened[rows], found.groups[rows], found.correlation, weights.cases(measured[rows])
            )
        return Proportion(own.rate * size, size)

    def figures(index: int, inside: Proportion) -> Group:
        hits, rows = _proportion(cases[index : index + 1])
        interval = rate_interval(inside, level, costs[index])
        return Group(round(rows), round(hits), float(whole[index, 1]) / total.hits, inside.rate, interval)

    def rule(index: int) -> Rule:
        inside, outside = effective(index, index + 1), effective(index + 1, n_parts)
        return Rule(
            **vars(figures(index, inside)),
            _conditions=found.rules[index],
            rate_outside=outside.rate,
            risk_ratio=risk_ratio(inside, outside),
            interval=ratio_interval(inside, outside, level, costs[index]),
            _outcome=outcome.text,
            _level=level,
            _is_first=index == 0,
            _schema=table.schema,
        )

    rules = [rule(index) for index in range(len(found.rules))]
    return Rules(
        _rules=tuple(rules),
        otherwise=figures(n_parts - 1, effective(n_parts - 1, n_parts)),
        outcome=outcome.text,
        n_rows=round(float(cases.sum())),
        n_outcomes=round(float(cases[:, 1].sum())),
        n_held_out=n_held_out,
        level=level,
        giveaways=tuple(condition.subject.name for condition in found.giveaways),
        notes=_notes(found, rules, total.rate, n_held_out, int(np.count_nonzero(~outcome.known)))
        + _weight_notes(weights),
        _rate=total.rate,
        _covered=1 - float(whole[-1].sum()) / total.rows,
        _is_weighted=weights.are_relative,
        _settings=settings,
    )


def _proportion(counts: np.ndarray) -> Proportion:
    """The sum of some pairs of counts, each (misses, hits)."""
    misses, hits = counts.sum(axis=0).tolist()
    return Proportion(hits, misses + hits)


def _weight_notes(weights: RowWeights) -> tuple[str, ...]:
    if weights.are_counts:
        return ("Each row of the table counts as many rows as its weight says.",)
    return ("Rates and shares are weighted, and numbers of rows are not.",) if weights.are_relative else ()


def _notes(
    found: FoundRules, rules: list[Rule], rate: float, n_held_out: int, n_blank: int
) -> tuple[str, ...]:
    notes = [
        f"Column {condition.subject.name!r} may give the outcome away: that {condition} all but settles it. "
        "If it is a result of the outcome or a copy of it, exclude it."
        for condition in found.giveaways
    ]
    notes += found.group_notes
    if n_blank:
        notes.append(f"The outcome is blank in {counted(n_blank, 'row')}, left out here.")
    if not rules:
        return tuple(notes)
    if len(rules) > 1:
        notes.append(
            "Each rule takes rows that earlier rules left, and is compared with the rows left after it."
        )
    notes += [
        f"Rule {number} has a lower rate than the whole table: it stands out only from the rows after it."
        for number, rule in enumerate(rules, 1)
        if number > 1 and rule.confirmed and rule.rate < rate
    ]
    if n_held_out:
        notes.append(
            f"Rates and ratios come from {counted(n_held_out, 'row')} that the search never saw. "
            "Counts and shares are of all rows."
        )
    else:
        notes.append(
            "The rows that chose the rules also measured them, so rates and ratios lean high. "
            "The intervals reach lower to allow for that."
        )
    notes += [
        f"Rule {number} is not confirmed: its interval does not lie above 1."
        for number, rule in enumerate(rules, 1)
        if not rule.confirmed
    ]
    return (*notes, "These are associations, which need not be causes.")

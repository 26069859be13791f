"""Turn masks of bins into conditions. Each threshold is fitted to the raw values, and then rounded."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.rules.bayes_factors import Population, log_bayes_factor, log_factors_by_cut
from hornbeam.rules.binning import BinnedRows
from hornbeam.rules.bitsets import ORDERED, POOLED
from hornbeam.rules.conditions import Blank, Condition, Cut, Levels, Range
from hornbeam.table.cells import Kind
from hornbeam.table.rounding import roundest

# A threshold may lose this much of its log Bayes factor to be round. The data hardly tell it from the best.
_ROUNDING_TOLERANCE = 1.0


class BinMask(NamedTuple):
    """A condition as a bit for each bin that it admits, and its cost."""

    bins: int
    cost: float


def fit_conditions(
    rows: BinnedRows, remaining: np.ndarray, population: Population, masks: dict[int, BinMask]
) -> tuple[tuple[Condition, ...], np.ndarray]:
    """The conditions for the mask on each column, and the remaining rows that they cover."""
    rule = _RuleFitter(rows, remaining, population)
    for column, mask in masks.items():
        rule.put(column, _condition_for(rows, column, mask.bins), mask.cost)
    while rule.fit_thresholds():
        if not rule.simplify():
            break
    return tuple(rule.conditions.values()), rule.passing_all_but(None)


class _RuleFitter:
    """Fits the thresholds of one rule's conditions, and drops those that prove needless."""

    def __init__(self, rows: BinnedRows, remaining: np.ndarray, population: Population) -> None:
        self._rows, self._remaining, self._population = rows, remaining, population
        self.conditions: dict[int, Condition] = {}
        self._passing: dict[int, np.ndarray] = {}
        self._costs: dict[int, float] = {}

    def put(self, column: int, condition: Condition, cost: float) -> None:
        self.conditions[column], self._costs[column] = condition, cost
        self._passing[column] = condition.holds(self._rows.values(column))

    def passing_all_but(self, skipped: int | None) -> np.ndarray:
        """The remaining rows that meet every condition but the one on the column `skipped`."""
        context = self._remaining
        for column, passes in self._passing.items():
            if column != skipped:
                context = context & passes
        return context

    def fit_thresholds(self) -> bool:
        """Fit each range's ends to the raw values. Returns whether there was any range."""
        ranges = {
            column: condition
            for column, condition in self.conditions.items()
            if isinstance(condition, Range) and not condition.is_point
        }
        for column, condition in ranges.items():
            fitted = _fit_range(self._rows, self.passing_all_but(column), self._population, column, condition)
            self.put(column, fitted, self._costs[column])
        return bool(ranges)

    def simplify(self) -> bool:
        """Remove one condition, or one end of a range, that only made up for the coarseness of the bins.

        Returns whether anything was removed.
        """
        whole = self._log_bayes_factor(self.passing_all_but(None))
        for column, condition in reversed(self.conditions.items()):
            context, cost = self.passing_all_but(column), self._costs[column]
            if self._log_bayes_factor(context) + cost >= whole:
                del self.conditions[column], self._passing[column]
                return True
            for half in condition.halves() if isinstance(condition, Range) else ():
                end_cost = math.log(len(self._rows.keys[column]) - 1)
                if (
                    self._log_bayes_factor(context & half.holds(self._rows.values(column))) + end_cost
                    >= whole
                ):
                    self.put(column, half, cost - end_cost)
                    return True
        return False

    def _log_bayes_factor(self, covered: np.ndarray) -> float:
        return log_bayes_factor(self._population, *self._rows.count(covered))


def _condition_for(rows: BinnedRows, column: int, mask: int) -> Condition:
    """The condition that a mask stands for, with its cuts still at the edges of bins."""
    subject, keys = rows.table.schema.columns[column], rows.keys[column].tolist()
    layout = rows.bitsets.layouts[column]
    admitted = [bool(mask >> bin_ & 1) for bin_ in range(len(keys))]
    if layout != ORDERED:
        inside = tuple(code for code, is_in in zip(keys, admitted, strict=True) if is_in)
        outside = tuple(code for code in keys if code not in inside)
        negated = admitted[0] if layout == POOLED else len(outside) < len(inside) or outside == (0,)
        return Levels(subject, outside if negated else inside, negated)
    if all(admitted) or not any(admitted):
        return Blank(subject, negated=admitted[0])
    if rows.is_binary[column]:
        value = keys[admitted.index(True)]
        return Range(subject, Cut(value, equal_is_low=False), Cut(value, equal_is_low=True))
    cuts = [Cut(keys[b], equal_is_low=True) for b in range(len(keys) - 1) if admitted[b] != admitted[b + 1]]
    if len(cuts) == 2:
        return Range(subject, cuts[0], cuts[1], outside=admitted[0])
    return Range(subject, None, cuts[0]) if admitted[0] else Range(subject, cuts[0], None)


def _fit_range(
    rows: BinnedRows, context: np.ndarray, population: Population, column: int, condition: Range
) -> Range:
    """Fit each end in turn, among the rows in `context`, which meet the rule's other conditions."""
    values = rows.values(column)
    is_free = context & ~np.isnan(values)
    hits, misses = (
        np.sort(values[part].compress(is_free[part]))
        for part in (slice(rows.first_miss), slice(rows.first_miss, None))
    )

    def fit_end(cut: Cut, other: Cut | None, *, is_lower: bool) -> Cut:
        free_hits, free_misses = hits, misses
        if other is not None:
            on_this_side = other.low if is_lower else other.high
            free_hits, free_misses = hits[on_this_side(hits)], misses[on_this_side(misses)]
        beyond = len(hits) - len(free_hits), len(hits) + len(misses) - len(free_hits) - len(free_misses)
        covers_high = is_lower != condition.outside
        gaps = _plausible_gaps(
            population, free_hits, free_misses, beyond if condition.outside else (0, 0), covers_high
        )
        return cut if gaps is None else roundest_cut(*gaps, condition.subject.kind, covers_high=covers_high)

    lower = condition.lower and fit_end(condition.lower, condition.upper, is_lower=True)
    upper = condition.upper and fit_end(condition.upper, lower, is_lower=False)
    return replace(condition, lower=lower, upper=upper)


def roundest_cut(lows: np.ndarray, highs: np.ndarray, kind: Kind, *, covers_high: bool) -> Cut:
    """The roundest cut in any of the gaps between a value in `lows` and the next value, in `highs`.

    Among equally round cuts the earliest gap wins, and then the cut whose own value the rule covers.
    """
    gap, value = roundest(lows, highs, kind, prefers_high=covers_high)
    return Cut(value, equal_is_low=bool(value == lows[gap] if covers_high else value != highs[gap]))


def _plausible_gaps(
    population: Population, hits: np.ndarray, misses: np.ndarray, fixed: tuple[int, int], covers_high: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """The values below and above each cut that is nearly the best, best first. None if no cut is allowed."""
    if covers_high:
        hits, misses = -hits[::-1], -misses[::-1]
    distinct, gains = log_factors_by_cut(population, hits, misses, fixed)
    gains = gains[:-1]
    best = gains.max(initial=-np.inf)
    if best == -np.inf:
        return None
    gaps = (gains >= best - _ROUNDING_TOLERANCE).nonzero()[0]
    gaps = gaps[(-gains[gaps]).argsort(kind="stable")]
    return (-distinct[gaps + 1], -distinct[gaps]) if covers_high else (distinct[gaps], distinct[gaps + 1])

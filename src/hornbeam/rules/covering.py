"""Sequential covering: find the best rule, set its rows aside, and ask again.

The rule with the highest score is often broad, and no later rule can tell its rows apart. So a step may also
put a narrower form of a rule just before it. Every step takes whichever of these splits scores best.
If what a narrower form leaves of a rule no longer stands out, it takes that rule's place.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hornbeam.progress import progress
from hornbeam.rules.additions import Additions, ColumnBudget, Conjunctions, extend
from hornbeam.rules.bayes_factors import Population, log_bayes_factor, population_of, tabulate_log_factorials
from hornbeam.rules.binning import BinnedRows
from hornbeam.rules.bitsets import pack
from hornbeam.rules.conditions import Condition, narrowed
from hornbeam.rules.scorer import TableScorer
from hornbeam.rules.thresholds import BinMask, fit_conditions
from hornbeam.search.beam import beam_search
from hornbeam.search.scorer import TIE

_BEAM_WIDTH = 30
_SUCCESSORS = 5

# A column gives the outcome away if one condition on it removes much of the uncertainty, and either makes few
# errors or is nearly pure.
_GIVEAWAY_INFORMATION = 0.2  # the share of the outcome's entropy that the condition removes
_GIVEAWAY_ERRORS = 0.05  # its errors, as a share of the rows of the rarer outcome
_GIVEAWAY_RATE, _GIVEAWAY_SHARE = 0.99, 0.5  # a pure condition's rate, and its share of rows with the outcome


class RuleLimits(NamedTuple):
    max_rules: int
    max_conditions: int
    min_rows: int


class Scope(NamedTuple):
    """Some columns, and how many rows count as one independent row for a rule on those alone."""

    design_effect: float
    columns: np.ndarray | None = None  # a mask, or None for all


class _Split(NamedTuple):
    """The best conditions to add to a segment, as a mask for each column."""

    score: float
    masks: dict[int, BinMask]


_NO_SPLIT = _Split(-math.inf, {}), Scope(1.0)


@dataclass(eq=False)
class _Segment:
    """The rows that one rule takes. The segment with no conditions holds the rows that no rule takes."""

    conditions: tuple[Condition, ...]
    rows: np.ndarray
    cost: float = 0.0  # of choosing its conditions
    best: tuple[_Split, Scope] | None = None  # None until it has been searched


class Covering:
    """The search for a list of rules. Each step searches every scope, the first of which has all columns."""

    def __init__(self, rows: BinnedRows, limits: RuleLimits, n_jobs: int, scopes: list[Scope]) -> None:
        self._rows, self._limits = rows, limits
        self._n_jobs, self._scopes = n_jobs, scopes
        self._log_factorials = tabulate_log_factorials(len(rows.present) + 1)

    def find_rules(self) -> tuple[list[tuple[Condition, ...]], list[float]]:
        """Each rule's conditions, and their cost: the log of the number like them to choose from."""
        segments = [_Segment((), self._rows.present)]
        with progress("Searching for rules", self._limits.max_rules) as advance:
            while True:
                is_full = len(segments) > self._limits.max_rules
                open_segments = segments[:-1] if is_full else segments
                splits = [self._best_split(segment) for segment in open_segments]
                place = max(range(len(splits)), key=lambda place: splits[place][0].score)
                (score, masks), scope = splits[place]
                if score <= 0:
                    break
                rule, rest = self._split(segments[place], masks, scope)
                later = segments[place + 1 :]
                is_short = len(rule.conditions) <= self._limits.max_conditions
                if is_short and not self._stands_out(rest, later, scope):
                    segments[place:] = rule, *self._with_rows(later, rest.rows)
                elif is_short and not is_full:
                    segments[place : place + 1] = rule, rest
                    advance(1)
                else:
                    segments[place].best = _NO_SPLIT
        return [each.conditions for each in segments[:-1]], [each.cost for each in segments[:-1]]

    def find_giveaways(self) -> list[Condition]:
        """The single conditions that all but settle the outcome."""
        everything, scope = _Segment((), self._rows.present), self._scopes[0]
        population, singles = self._population(everything.rows, scope), self._singles(everything, scope)
        least = -_GIVEAWAY_INFORMATION * population.log_marginal / scope.design_effect
        rarer = min(population.hits, population.rows - population.hits)
        giveaways: list[Condition] = []
        for column in (singles.scores[0] >= least).nonzero()[0].tolist():
            rule, _ = self._split(everything, _masks(singles, [column]), scope)
            hits, size = self._rows.count(rule.rows)
            errors = size - hits + population.hits - hits
            is_pure = hits >= _GIVEAWAY_RATE * size and hits >= _GIVEAWAY_SHARE * population.hits
            if is_pure or errors <= _GIVEAWAY_ERRORS * rarer:
                giveaways += rule.conditions
        return giveaways

    def _best_split(self, segment: _Segment) -> tuple[_Split, Scope]:
        if segment.best is None:
            splits = [(self._best_in(segment, scope), scope) for scope in self._scopes]
            segment.best = max(splits, key=lambda found: found[0].score)
        return segment.best

    def _best_in(self, segment: _Segment, scope: Scope) -> _Split:
        spare = self._limits.max_conditions - len(segment.conditions)
        size = self._limits.max_conditions if scope.columns is None else spare
        if size == 0:
            return _NO_SPLIT[0]
        best = best_rule(self._scorer(segment, scope), size)
        if not segment.conditions:
            # Both tails of a column make a rule only by themselves. Beside other conditions, the
            # second tail is nearly always a scrap of some other rule.
            tails = self._singles(segment, scope, outside=True)
            column = int(tails.scores.argmax())
            if tails.scores[0, column] > best.score + TIE:
                return _Split(tails.scores[0, column], _masks(tails, [column]))
        return best

    def _singles(self, segment: _Segment, scope: Scope, *, outside: bool = False) -> Additions:
        """The best single condition on each column."""
        scorer = self._scorer(segment, scope, outside=outside)
        return scorer.score(scorer.empty_entry())[0]

    def _split(self, segment: _Segment, masks: dict[int, BinMask], scope: Scope) -> tuple[_Segment, _Segment]:
        """Divide a segment into the rows that meet the masks, and the rest."""
        added, covered = fit_conditions(
            self._rows, segment.rows, self._population(segment.rows, scope), masks
        )
        cost = segment.cost + sum(mask.cost for mask in masks.values())
        rule = _Segment(narrowed(segment.conditions, added), covered, cost)
        return rule, _Segment(segment.conditions, segment.rows & ~covered, segment.cost)

    def _with_rows(self, segments: list[_Segment], rows: np.ndarray) -> list[_Segment]:
        """The segments, after each of the rows has joined the first one whose conditions it meets."""
        columns, grown = self._rows.table.schema.columns, []
        for segment in segments:
            taken = rows.copy()
            for condition in segment.conditions:
                taken &= condition.holds(self._rows.values(columns.index(condition.subject)))
            if taken.any():
                grown.append(_Segment(segment.conditions, segment.rows | taken, segment.cost))
            else:
                grown.append(segment)  # It keeps its best split.
            rows = rows & ~taken
        return grown

    def _stands_out(self, segment: _Segment, later: list[_Segment], scope: Scope) -> bool:
        """Whether a rule that has lost rows to a narrower one still raises the rate."""
        if not later:
            return True
        population = self._population(
            np.logical_or.reduce([other.rows for other in (segment, *later)]), scope
        )
        return log_bayes_factor(population, *self._rows.count(segment.rows)) > 0

    def _population(self, rows: np.ndarray, scope: Scope) -> Population:
        return population_of(
            *self._rows.count(rows), self._limits.min_rows, self._log_factorials, scope.design_effect
        )

    def _scorer(self, segment: _Segment, scope: Scope, *, outside: bool = False) -> TableScorer:
        used = {condition.subject.name for condition in segment.conditions}
        free = np.array([column.name in used for column in self._rows.table.schema.columns])
        budget = ColumnBudget(free, self._limits.max_conditions - len(segment.conditions), outside)
        if scope.columns is not None:
            budget = ColumnBudget(scope.columns, 0, outside)
        return TableScorer(
            self._rows.bitsets,
            pack(segment.rows),
            self._population(segment.rows, scope),
            budget,
            self._n_jobs,
        )


def best_rule(scorer: TableScorer, max_conditions: int) -> _Split:
    """The best rule that a beam search finds. The column that is strongest by itself comes first."""
    levels = beam_search(scorer, width=_BEAM_WIDTH, successors=_SUCCESSORS, max_size=max_conditions).levels
    best_score, best = -math.inf, scorer.empty_entry()
    for level in levels:
        entries = scorer.entries(level)
        score, rule = _polish(scorer, Conjunctions(entries.masks[:1], entries.costs[:1]), level.scores[0])
        if score > best_score + TIE:
            best_score, best = score, rule
    strongest = levels[0].added.tolist() if levels else []
    return _Split(best_score, _masks(best, strongest + best.masks[0].nonzero()[0].tolist()))


def _masks(entries: Conjunctions | Additions, columns: list[int]) -> dict[int, BinMask]:
    """The first entry's masks on those of the columns that it uses."""
    masks, costs = entries.masks[0].tolist(), entries.costs[0].tolist()
    return {column: BinMask(masks[column], costs[column]) for column in columns if masks[column]}


def _polish(scorer: TableScorer, rule: Conjunctions, score: float) -> tuple[float, Conjunctions]:
    """Drop or replace one condition at a time while that helps, since each was chosen before the next."""
    while len(used := rule.masks[0].nonzero()[0]) > 1:
        kept = np.arange(rule.masks.shape[1]) != used[:, None]
        shorter = Conjunctions(rule.masks * kept, rule.costs * kept)
        additions, own = scorer.score(shorter)
        dropped = own.argmax()
        replaced, column = divmod(int(additions.scores.argmax()), kept.shape[1])
        if own[dropped] >= max(score, additions.scores[replaced, column]) - TIE:
            score, rule = own[dropped], Conjunctions(shorter.masks[[dropped]], shorter.costs[[dropped]])
        elif additions.scores[replaced, column] > score + TIE:
            score = additions.scores[replaced, column]
            rule = Conjunctions(*extend(shorter, additions, *np.array([[replaced], [column]], np.int32)))
        else:
            break
    return float(score), rule

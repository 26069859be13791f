"""Slow, obvious twins of the rule kernels, and small random tables to try them on."""

import itertools
import math

import numpy as np
from scipy.special import betaln

from hornbeam.rules.additions import ColumnBudget
from hornbeam.rules.bayes_factors import population_of, tabulate_log_factorials
from hornbeam.rules.binning import BinnedRows
from hornbeam.rules.bitsets import ORDERED, POOLED, pack
from hornbeam.rules.scorer import TableScorer
from hornbeam.table.columns import learn_table

MIN_ROWS = 5


def log_bayes_factor(hit, covered):
    """For boolean arrays over the rows in play."""
    inside, outside = hit[covered], hit[~covered]
    if min(len(inside), len(outside)) < MIN_ROWS or inside.sum() * len(outside) <= outside.sum() * len(
        inside
    ):
        return -math.inf
    inside, outside, whole = (betaln(1 + part.sum(), 1 + (~part).sum()) for part in (inside, outside, hit))
    return inside + outside - whole


class Problem:
    """A table's bins as plain arrays, over the rows that `remaining` marks."""

    def __init__(self, data, outcome, remaining=None):
        table = learn_table(data)
        hits, misses = np.flatnonzero(outcome), np.flatnonzero(~outcome)
        self.rows = BinnedRows(table, hits, misses, MIN_ROWS)
        self.n_columns = len(data)
        remaining = np.ones(len(outcome), bool) if remaining is None else remaining
        self.remaining = self.rows.present.copy()
        self.remaining[self.rows.present] = remaining[np.append(hits, misses)]
        self.hit = outcome[remaining]
        self.bins = [self._bins(column, table.values(column)[remaining]) for column in range(self.n_columns)]

    def _bins(self, column, values):
        keys = self.rows.keys[column].tolist()
        if self.rows.bitsets.layouts[column] == ORDERED:
            return np.where(np.isnan(values), len(keys), np.searchsorted(keys, values))
        return np.array([keys.index(code) if code in keys else 0 for code in values])

    def scorer(self, spare=3, outside=False, **options):
        table = tabulate_log_factorials(len(self.remaining) + 1)
        population = population_of(*self.rows.count(self.remaining), MIN_ROWS, table)
        budget = ColumnBudget(np.zeros(self.n_columns, bool), spare, outside)
        return TableScorer(self.rows.bitsets, pack(self.remaining), population, budget, **options)

    def cost(self, column, mask):
        n_bins, bitsets = len(self.rows.keys[column]), self.rows.bitsets
        admitted = [mask >> bin_ & 1 for bin_ in range(n_bins)]
        if bitsets.layouts[column] == ORDERED:
            n_ends = np.count_nonzero(np.diff(admitted))
            return math.log(self.n_columns * 4 * (n_bins - 1) ** n_ends)
        sides = [sum(admitted), n_bins - sum(admitted)]
        named = sides[admitted[0]] if bitsets.layouts[column] == POOLED else min(sides)
        return math.log(self.n_columns * 2 * named**2 * math.comb(bitsets.n_levels[column], named))

    def score(self, masks):
        """For {column: mask}."""
        covered = np.ones(len(self.hit), bool)
        for column, mask in masks.items():
            covered &= (np.int64(mask) >> self.bins[column] & 1).astype(bool)
        return log_bayes_factor(self.hit, covered) - sum(self.cost(*item) for item in masks.items())

    def all_picks(self, column, ranges=True):
        n_bins = len(self.rows.keys[column])
        if self.rows.bitsets.layouts[column] != ORDERED:
            return range(1, 2**n_bins - 1)
        ends = itertools.combinations(range(n_bins + 1), 2)
        return [2**n_bins] + [2**b - 2**a for a, b in ends if ranges or a == 0 or b == n_bins]

    def brute_force(self, max_conditions):
        return max(
            self.score(dict(zip(columns, masks, strict=True)))
            for size in range(1, max_conditions + 1)
            for columns in itertools.combinations(range(self.n_columns), size)
            for masks in itertools.product(*map(self.all_picks, columns))
        )


def as_dict(masks):
    return {column: int(mask) for column, mask in enumerate(masks) if mask}

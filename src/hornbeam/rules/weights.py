"""Rows' weights. The search counts rows, so it sees a row as often as its weight says."""

from typing import NamedTuple

import numpy as np

_MAX_COPIES = 1_000_000  # or the table's length. That suffices to place any threshold.
_COPIES_PER_ROW = 4  # on average, under relative weights


class Copies(NamedTuple):
    """The rows that a search sees."""

    rows: np.ndarray  # in order, with repeats
    per_row: float = 1.0  # how many stand for a row, or for a counted case
    design_effect: float = 1.0  # how many count as one independent row


class RowWeights(NamedTuple):
    """How much each row counts. A row whose outcome is blank counts for nothing."""

    values: np.ndarray  # bool if there are no weights
    are_relative: bool = False  # Otherwise each is a number of cases.

    @property
    def are_counts(self) -> bool:
        return self.values.dtype != np.bool_ and not self.are_relative

    def cases(self, weights: np.ndarray) -> np.ndarray:
        """How many cases some of these weights stand for."""
        return weights > 0 if self.are_relative else weights

    def copies(self, weights: np.ndarray, generator: np.random.Generator) -> Copies:
        """Repeat the rows in proportion to some of these weights, rounding at random but evenly."""
        if weights.dtype == np.bool_ or not weights.any():
            return Copies(np.flatnonzero(weights))
        n_rows, n_cases = np.count_nonzero(weights), float(self.cases(weights).sum())
        total = min(
            _COPIES_PER_ROW * n_cases if self.are_relative else n_cases, max(_MAX_COPIES, int(n_rows))
        )
        ends = np.cumsum(weights * (total / weights.sum())) + generator.uniform(0.01, 0.99)
        counts = np.diff(np.floor(ends), prepend=0)
        rows = np.repeat(np.arange(len(weights)), counts.astype(np.intp))
        if not self.are_relative:
            return Copies(rows, total / n_cases)
        # Use sum(w^3) / sum(w^2), not Kish's factor, because false rules tend to cover heavy rows.
        return Copies(rows, total / n_cases, float(np.sum(counts**3) / np.sum(counts**2)))

    def effective_size(self, weights: np.ndarray, happened: np.ndarray) -> float:
        """How many equal rows would tell as much of a rate as some rows do: the lesser of two estimates."""
        if not self.are_relative or not weights.any():
            return float(weights.sum())
        shares = weights / weights.sum()
        rate, kish = float(shares[happened].sum()), 1 / float(np.sum(shares**2))
        variance = float(np.sum((shares * (happened - rate)) ** 2))
        return (
            min(kish, rate * (1 - rate) / variance)
            if 0 < np.count_nonzero(happened) < len(happened)
            else kish
        )

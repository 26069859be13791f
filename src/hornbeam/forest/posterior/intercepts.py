"""The stored draws of random intercepts, and those of groups that the fit never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from hornbeam.forest.families.base import Family
from hornbeam.table.labels import level_codes, used_levels
from hornbeam.table.sources import Label, Labels

KNOWN = "known_groups"  # a predictor that f adds in the rows of known groups
NEW = -1  # The code of a new group. Lower ones are of further new groups, with independent intercepts.

_MIXERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's


@dataclass(frozen=True, eq=False)
class Intercepts:
    """In each draw, f adds `scale` times its group's effect. A known group's code is its place."""

    scale: float
    levels: tuple[Label, ...]
    effects: np.ndarray  # float32 (levels, outputs, draws)
    sd: np.ndarray  # float64 (draws,): of the groups' effects
    name: str | None = None  # of the groups' column
    family_for_new: Family | None = None  # as calibrated for new groups, where that differs

    @cached_property
    def _means(self) -> np.ndarray:
        """With a last row for new groups."""
        return np.pad(self.scale * self.effects.mean(axis=2, dtype=np.float64), ((0, 1), (0, 0)))

    def codes(self, cells: Labels | None, n_rows: int, *, tell_new_apart: bool) -> np.ndarray:
        """Only draws must tell new groups apart. Any summary of one row then ignores the other rows."""
        known, named = np.zeros(n_rows, np.intp), np.zeros(n_rows, np.intp)
        if cells is not None:
            known = level_codes(cells, self.levels).astype(np.intp)
            named = level_codes(cells, tuple(used_levels(cells))) if tell_new_apart else named
        new = NEW - tell_new_apart * np.where(named > 0, n_rows + named, np.arange(n_rows))
        return np.where(known > 0, known - 1, new)

    def mean(self, groups: np.ndarray) -> np.ndarray:
        """(rows, outputs)."""
        return self._means[np.maximum(groups, NEW)]

    def evaluate(self, groups: np.ndarray) -> np.ndarray:
        """(rows, outputs, draws)."""
        codes, code_of_row = np.unique(groups, return_inverse=True)
        effects = np.concatenate([self._of_new(codes[codes < 0]), self.effects[codes[codes >= 0]]])
        return (self.scale * effects)[code_of_row]

    def joined(self, others: Sequence[Any]) -> Self:
        chains = self, *others
        return replace(
            self,
            effects=np.dstack([chain.effects for chain in chains]),
            sd=np.concatenate([chain.sd for chain in chains]),
        )

    def _of_new(self, codes: np.ndarray) -> np.ndarray:
        """Evenly spread normal scores, which have less noise than random ones, in an order for each code."""
        _, n_outputs, n_draws = self.effects.shape
        scores = ndtri((np.arange(n_draws) + 0.5) / n_draws)
        size = n_outputs * n_draws
        keys = (np.arange(size) - codes[:, None] * size).astype(np.uint64)
        for mixer in _MIXERS:
            keys *= np.uint64(mixer)
            keys ^= keys >> np.uint64(30)
        effects = self.sd * (scores / (scores.std() or 1))[keys.reshape(-1, n_outputs, n_draws).argsort()]
        return effects - effects.mean(axis=2, keepdims=True)

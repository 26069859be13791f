"""The stored draws of a model's terms.

Every term has a `predictor` and a `scale`, and these methods. `evaluate` gives its draws at some rows as
(rows, outputs, draws), before `scale`. `quick_mean` gives their mean, or None if there is no quicker way than
through the draws. Both take the rows' group codes, which most terms ignore. `joined` appends other chains'
draws, and `with_outputs` reorders the outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from hornbeam.errors import LimitError
from hornbeam.forest.posterior.draws import LEAF_NODE, MAX_ENTRIES, ForestDraws, join_chains, join_forests
from hornbeam.forest.posterior.evaluate import ForestEvaluator
from hornbeam.forest.posterior.linear import Basis, evaluate_linear, used_features
from hornbeam.table.cells import Cells, Label, Labels, Quantities
from hornbeam.table.codes import Binned
from hornbeam.table.columns import as_labels
from hornbeam.table.labels import level_codes, used_levels
from hornbeam.table.quantities import quantities_in_text

# The names of the terms of f, besides its forest. Only a model with groups has the last two.
LINEAR, GROUPS, KNOWN_GROUPS = "linear", "groups", "known_groups"
NEW = -1  # The code of a new group. Lower ones are of further new groups, with independent intercepts.

_MIXERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's


@dataclass(frozen=True, eq=False)
class ForestTerm:
    """A forest. In each draw, it adds `scale` times the sum of a row's leaves to its `predictor`."""

    predictor: str
    scale: float
    draws: ForestDraws
    n_bins: np.ndarray  # of the features

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # The evaluator is quicker to rebuild than to send.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def evaluator(self) -> ForestEvaluator:
        return ForestEvaluator(self.draws, self.n_bins)

    def evaluate(self, rows: Binned, groups: np.ndarray | None = None) -> np.ndarray:
        return self.evaluator.evaluate(self.evaluator.each_draw, rows)

    def quick_mean(self, rows: Binned, groups: np.ndarray | None = None) -> np.ndarray | None:
        forest = self.evaluator
        return forest.evaluate(forest.mean_parts, rows).sum(axis=2) if forest.shares_shapes else None

    def joined(self, others: Sequence[Self]) -> Self:
        chains = [term.draws for term in (self, *others)]
        n_nodes, n_words = np.sum(
            [(len(each.shapes.kind), len(each.shapes.subsets)) for each in chains], axis=0
        )
        if max(n_nodes, n_words) > MAX_ENTRIES:
            raise LimitError(f"The stored trees pass the limit of {MAX_ENTRIES:,} nodes. Keep fewer draws.")
        return replace(self, draws=join_chains(chains))

    def with_outputs(self, places: np.ndarray) -> Self:
        return replace(self, draws=self.draws._replace(values=self.draws.values.take(places, axis=1)))

    def widened(self, n_bins: np.ndarray, is_own: np.ndarray) -> Self:
        """The same forest on more features, among which a mask marks its own."""
        shapes, places = self.draws.shapes, np.flatnonzero(is_own).astype(np.int32)
        shapes = shapes._replace(column=places[shapes.column] * (shapes.kind != LEAF_NODE))
        return replace(self, draws=self.draws._replace(shapes=shapes), n_bins=n_bins)

    def plus(self, other: Self, sign: int = 1) -> Self:
        """The sum or the difference of two forests, as one forest that has the trees of both."""
        return replace(
            self, draws=join_forests(self.draws, other.draws._replace(values=sign * other.draws.values))
        )


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """A linear term. In each draw, it adds `scale` times the sum of a row's effects to its `predictor`."""

    predictor: str
    scale: float
    basis: Basis
    coefficients: np.ndarray  # float32 (slots, outputs, draws)

    @cached_property
    def used(self) -> np.ndarray:
        return used_features(self.basis)

    @cached_property
    def each_draw(self) -> np.ndarray:
        return self.coefficients.astype(np.float64)

    @cached_property
    def mean(self) -> np.ndarray:
        """The coefficients' posterior mean, as one draw."""
        return self.each_draw.mean(axis=2, keepdims=True)

    def evaluate(self, rows: Binned, groups: np.ndarray | None = None) -> np.ndarray:
        return evaluate_linear(self.basis, self.used, self.each_draw, rows)

    def quick_mean(self, rows: Binned, groups: np.ndarray | None = None) -> np.ndarray:
        return evaluate_linear(self.basis, self.used, self.mean, rows)[:, :, 0]

    def effects(self, feature: int, codes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """What these codes of one feature add under some draws of the coefficients: (codes, ...)."""
        places = self.basis.start[feature] + codes.astype(np.intp)
        return (self.basis.value[places] * coefficients[self.basis.slot[places]].T).T

    def joined(self, others: Sequence[Self]) -> Self:
        return replace(self, coefficients=np.dstack([term.coefficients for term in (self, *others)]))

    def with_outputs(self, places: np.ndarray) -> Self:
        return replace(self, coefficients=self.coefficients.take(places, axis=1))

    def widened(self, n_bins: np.ndarray, is_own: np.ndarray) -> Self:
        """The same term on more features, among which a mask marks its own."""
        start, own_codes = np.append(0, np.cumsum(n_bins, dtype=np.int64)), np.repeat(is_own, n_bins)
        basis = Basis(start, np.zeros(start[-1], np.int32), np.zeros(start[-1]))
        basis.slot[own_codes], basis.value[own_codes] = self.basis.slot, self.basis.value
        return replace(self, basis=basis)

    def plus(self, other: Self, sign: int = 1) -> Self:
        """The sum or the difference of two terms, whose bases must agree wherever both use a feature."""
        basis = self.basis._replace(
            value=np.where(self.basis.value != 0, self.basis.value, other.basis.value)
        )
        return replace(self, basis=basis, coefficients=self.coefficients + sign * other.coefficients)


class KnownGroupsTerm(LinearTerm):
    """A linear term that only the rows of known groups add. It gives them the slopes within groups."""

    def evaluate(self, rows: Binned, groups: np.ndarray | None = None) -> np.ndarray:
        if groups is None or np.all(groups < 0):
            return np.zeros((1, 1, 1))
        return np.where(groups[:, None, None] >= 0, super().evaluate(rows), 0)

    def quick_mean(self, rows: Binned, groups: np.ndarray | None = None) -> np.ndarray:
        if groups is None:
            return np.zeros((1, 1))
        return np.where(groups[:, None] >= 0, super().quick_mean(rows), 0)


@dataclass(frozen=True, eq=False)
class InterceptsTerm:
    """Random intercepts. In each draw, a row adds `scale` times its group's effect, if it has a group."""

    predictor: str
    scale: float
    levels: tuple[Label, ...]  # A known group's code is its place among these.
    effects: np.ndarray  # float32 (levels, outputs, draws)
    sd: np.ndarray  # float64 (draws,): of the groups' effects

    @cached_property
    def means(self) -> np.ndarray:
        """Each known group's mean effect, with a last row of zeros for new groups: (levels + 1, outputs)."""
        return np.pad(self.effects.mean(axis=2, dtype=np.float64), ((0, 1), (0, 0)))

    def codes(self, cells: Cells | None, n_rows: int, *, tell_new_apart: bool) -> np.ndarray:
        """Each row's group code. Only draws need new groups told apart, which ties a row to the others."""
        known, named = np.zeros(n_rows, np.intp), np.zeros(n_rows, np.intp)
        if cells is not None:
            names = as_labels(cells)
            known[:] = level_codes(
                names, self._parsed_levels if isinstance(cells, Quantities) else self.levels
            )
            if tell_new_apart:
                named[:] = level_codes(names, tuple(used_levels(names)))
        new = NEW - np.where(named > 0, n_rows + named, np.arange(n_rows)) if tell_new_apart else NEW
        return np.where(known > 0, known - 1, new)

    @cached_property
    def _parsed_levels(self) -> tuple[Label, ...]:
        """The levels as a frame has them if they are a file's text, such as "1,007", that was parsed."""
        if self.levels and all(isinstance(level, str) for level in self.levels):
            parsed = quantities_in_text(Labels(np.arange(len(self.levels)), list(self.levels)))
            if parsed is not None and not np.isnan(parsed.values).any():
                names = as_labels(parsed)
                if len(names.labels) == len(self.levels):
                    return tuple(names.labels[code] for code in names.codes)
        return self.levels

    def evaluate(self, rows: Binned, groups: np.ndarray | None = None) -> np.ndarray:
        if groups is None:
            return np.zeros((1, 1, 1))
        codes, code_of_row = np.unique(groups, return_inverse=True)
        return np.concatenate([self._of_new(codes[codes < 0]), self.effects[codes[codes >= 0]]])[code_of_row]

    def quick_mean(self, rows: Binned, groups: np.ndarray | None = None) -> np.ndarray:
        return self.means[NEW if groups is None else np.maximum(groups, NEW)]

    def joined(self, others: Sequence[Self]) -> Self:
        chains = self, *others
        return replace(
            self,
            effects=np.dstack([chain.effects for chain in chains]),
            sd=np.concatenate([chain.sd for chain in chains]),
        )

    def with_outputs(self, places: np.ndarray) -> Self:
        return replace(self, effects=self.effects.take(places, axis=1))

    def _of_new(self, codes: np.ndarray) -> np.ndarray:
        """New groups' effects: evenly spread normal scores, in an order that each group's code decides."""
        _, n_outputs, n_draws = self.effects.shape
        scores = scipy.special.ndtri((np.arange(n_draws) + 0.5) / n_draws)  # less noisy than random ones
        size = n_outputs * n_draws
        keys = (np.arange(size) - codes[:, None] * size).astype(np.uint64)
        for mixer in _MIXERS:
            keys *= np.uint64(mixer)
            keys ^= keys >> np.uint64(30)
        effects = self.sd * (scores / (scores.std() or 1))[keys.reshape(-1, n_outputs, n_draws).argsort()]
        return effects - effects.mean(axis=2, keepdims=True)


Term = ForestTerm | LinearTerm | InterceptsTerm

"""The stored draws of a model's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.forest.posterior.draws import MAX_ENTRIES, ForestDraws, join_chains, join_forests
from hornbeam.forest.posterior.evaluate import ForestEvaluator
from hornbeam.forest.posterior.linear import Basis, evaluate_linear
from hornbeam.table.codes import Binned


@dataclass(frozen=True, eq=False)
class ForestTerm:
    """In each draw, it adds `scale` times the sum of a row's leaves to its `predictor`."""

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

    def evaluate(self, rows: Binned) -> np.ndarray:
        """Before `scale`: (rows, outputs, draws)."""
        return self.evaluator.evaluate(self.evaluator.each_draw, rows)

    def quick_mean(self, rows: Binned) -> np.ndarray | None:
        """The mean of `evaluate` over the draws, where there is a quicker way than through them."""
        forest = self.evaluator
        return forest.evaluate(forest.mean_parts, rows).sum(axis=2) if forest.shares_shapes else None

    def joined(self, others: Sequence[Self]) -> Self:
        """This chain's draws, followed by other chains'."""
        chains = [term.draws for term in (self, *others)]
        n_nodes, n_words = np.sum(
            [(len(each.shapes.kind), len(each.shapes.subsets)) for each in chains], axis=0
        )
        if max(n_nodes, n_words) > MAX_ENTRIES:
            raise LimitError(f"The stored trees pass the limit of {MAX_ENTRIES:,} nodes. Keep fewer draws.")
        return replace(self, draws=join_chains(chains))

    def plus(self, other: Self, sign: int = 1) -> Self:
        """With the other's trees after its own, in each draw."""
        return replace(
            self, draws=join_forests(self.draws, other.draws._replace(values=sign * other.draws.values))
        )


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """In each draw, it adds `scale` times the sum of a row's effects to its `predictor`."""

    predictor: str
    scale: float
    basis: Basis
    coefficients: np.ndarray  # float32 (slots, outputs, draws)

    @cached_property
    def each_draw(self) -> np.ndarray:
        return self.coefficients.astype(np.float64)

    @cached_property
    def mean(self) -> np.ndarray:
        """The coefficients' posterior mean, as one draw."""
        return self.each_draw.mean(axis=2, keepdims=True)

    def evaluate(self, rows: Binned) -> np.ndarray:
        return evaluate_linear(self.basis, self.each_draw, rows)

    def quick_mean(self, rows: Binned) -> np.ndarray | None:
        return evaluate_linear(self.basis, self.mean, rows)[:, :, 0]

    def effects(self, feature: int, codes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """What these codes of one feature add under some draws of the coefficients: (codes, ...)."""
        places = self.basis.start[feature] + codes.astype(np.intp)
        return (self.basis.value[places] * coefficients[self.basis.slot[places]].T).T

    def joined(self, others: Sequence[Self]) -> Self:
        return replace(self, coefficients=np.dstack([term.coefficients for term in (self, *others)]))

    def plus(self, other: Self, sign: int = 1) -> Self:
        """Their bases must agree wherever both use a feature."""
        basis = self.basis._replace(
            value=np.where(self.basis.value != 0, self.basis.value, other.basis.value)
        )
        return replace(self, basis=basis, coefficients=self.coefficients + sign * other.coefficients)


Term = ForestTerm | LinearTerm

"""The stored draws of a model's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.forest.posterior.draws import MAX_ENTRIES, ForestDraws, join_chains
from hornbeam.forest.posterior.evaluate import ForestEvaluator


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

    def joined(self, others: Sequence[Self]) -> Self:
        """This chain's draws, followed by other chains'."""
        chains = [term.draws for term in (self, *others)]
        n_nodes, n_words = np.sum(
            [(len(each.shapes.kind), len(each.shapes.subsets)) for each in chains], axis=0
        )
        if max(n_nodes, n_words) > MAX_ENTRIES:
            raise LimitError(f"The stored trees pass the limit of {MAX_ENTRIES:,} nodes. Keep fewer draws.")
        return replace(self, draws=join_chains(chains))

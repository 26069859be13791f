"""What a tree sampler provides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from hornbeam.forest.families.working import WorkingResponse
from hornbeam.forest.samplers.leaves import LeafModel
from hornbeam.forest.samplers.prior import TreePrior
from hornbeam.forest.samplers.trees import Features, Forest

LEAF_TABLE_BYTES = 1 << 28


@dataclass(frozen=True)
class ForestPlan:
    """The size of a forest, the prior on its trees, and how it favours the columns that it already uses."""

    n_trees: int
    prior: TreePrior
    is_sparse: bool = False  # The rules' prior has Dirichlet column weights.
    sparse_power: float = 1.0  # Grow-from-root raises those weights to this power.
    n_columns_tried: int | None = None  # Grow-from-root offers each tree so many columns; None for all.
    directions: np.ndarray | None = None  # int8 (columns,): 1 or -1 where f must be monotone, and else 0
    keeps_values: bool = True  # Nothing but its sampler changes the leaves' values.


class TreeSampler(Protocol):
    """Updates one forest in place."""

    def update(self, response: WorkingResponse, model: LeafModel, rng: np.random.Generator) -> None:
        """Draw every tree and its leaves once, keeping `response.state` current."""

    def move_counts(self) -> dict[str, np.ndarray]:
        """How many of each kind of move were proposed and accepted so far."""


class SamplerSettings(Protocol):
    """One way of updating trees, with its options."""

    cost: ClassVar[int]  # Updating a tree costs about as much as this many Metropolis visits.

    def samplers(
        self, features: Features, forests: Sequence[tuple[Forest, ForestPlan]]
    ) -> Sequence[TreeSampler]:
        """Make a sampler for each of a model's forests. They share the memory budget and any threads."""

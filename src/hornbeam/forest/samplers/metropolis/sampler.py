"""BART's updates of a forest: the working memory, and the calls to the kernels."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hornbeam.forest.families.working import WorkingResponse
from hornbeam.forest.samplers.base import LEAF_TABLE_BYTES, ForestPlan
from hornbeam.forest.samplers.cuts import Grower
from hornbeam.forest.samplers.histograms import make_workspaces
from hornbeam.forest.samplers.leaves import LeafModel
from hornbeam.forest.samplers.metropolis.informed import InformedWorkspace
from hornbeam.forest.samplers.metropolis.moves import MetropolisState
from hornbeam.forest.samplers.metropolis.regrowth import Regrower
from hornbeam.forest.samplers.metropolis.rule_prior import RulePrior
from hornbeam.forest.samplers.metropolis.sparsity import Sparsity, draw_column_weights
from hornbeam.forest.samplers.metropolis.visit import BYTE_LEAVES, LeafTable, LocalRates, visit_trees
from hornbeam.forest.samplers.monotone import Monotone
from hornbeam.forest.samplers.trees import Features, Forest
from hornbeam.parallel.cancellation import checkpoint

_MOVE_NAMES = ("grow", "prune", "change", "informed", "regrow_tree", "regrow_subtree")
_SECONDS_PER_CALL = 0.04  # short enough for Ctrl-C
_MAX_SPEEDUP = 4  # from one call to the next, since a few quick visits may be luck
_ITERATIONS_PER_SPARSITY_DRAW = 4


@dataclass(frozen=True)
class MoveRates:
    """How many of each proposal a tree gets in one iteration, on average."""

    grow_prune: float = 0.0
    change: float = 0.0
    informed: float = 0.0
    regrow_tree: float = 0.0
    regrow_subtree: float = 0.0

    @property
    def regrows(self) -> bool:
        return bool(self.regrow_tree or self.regrow_subtree)


@dataclass(frozen=True)
class Metropolis:
    """The settings of moves. Each tree keeps its rows' leaves if `table_bytes` has room for them."""

    cost: ClassVar[int] = 1

    moves: MoveRates
    table_bytes: int = LEAF_TABLE_BYTES
    first_sparse: int = 0  # the iteration from which a sparse forest's column weights are drawn

    def samplers(
        self, features: Features, forests: Sequence[tuple[Forest, ForestPlan]]
    ) -> list["MetropolisSampler"]:
        n_trees = sum(plan.n_trees for _, plan in forests)
        return [
            MetropolisSampler(features, forest, plan, self, self.table_bytes * plan.n_trees // n_trees)
            for forest, plan in forests
        ]


class MetropolisSampler:
    """Moves one forest's trees. The first working response fixes the layout of its memory."""

    def __init__(
        self, features: Features, forest: Forest, plan: ForestPlan, settings: Metropolis, table_bytes: int
    ) -> None:
        self._forest, self._rules = forest, RulePrior.of(features, plan.prior)
        self._moves = moves = settings.moves
        self._rates = LocalRates(float(moves.grow_prune), float(moves.change), float(moves.informed))
        self._sparsity = Sparsity.of(features) if plan.is_sparse else None
        self._first_sparse, self._iteration, self._visits_per_call = settings.first_sparse, 0, 1
        n_rows, max_leaves = features.n_rows, (forest.nodes.shape[1] + 1) // 2
        n_lines = min(plan.n_trees, max(1, table_bytes // n_rows))
        self._table = LeafTable.empty(n_lines, n_rows, min(max_leaves, BYTE_LEAVES))
        self._n_wide_lines = min(plan.n_trees, max(1, (table_bytes // n_rows - n_lines) // 2))
        self._wide_until: dict[int, int] = {}  # by tree, the iteration for which `_wide_table` is up to date
        self._monotone = Monotone.of(plan.directions, features.n_bins, forest)
        self._regrower = Regrower(forest, n_rows, len(features.n_bins), self._monotone)
        self._response: WorkingResponse | None = None

    @cached_property
    def _wide_table(self) -> LeafTable:
        """The leaf table for trees of over 256 leaves. Few chains ever need it."""
        max_leaves = (self._forest.nodes.shape[1] + 1) // 2
        return LeafTable.empty(self._n_wide_lines, self._rules.features.n_rows, max_leaves)

    def move_counts(self) -> dict[str, np.ndarray]:
        if self._response is None:
            return {}
        counts = np.concatenate([self.state.move_counts, self._regrower.move_counts])
        return dict(zip(_MOVE_NAMES, counts, strict=True))

    def update(self, response: WorkingResponse, model: LeafModel, rng: np.random.Generator) -> None:
        if response is not self._response:
            self._bind(response, model)
        if self._moves.regrows:
            rates = self._moves.regrow_tree, self._moves.regrow_subtree
            for tree in self._regrower.update(self._grower._replace(model=model), response, rates, rng):
                self._table.forget(tree)
                self._wide_table.forget(tree)
        is_due = (
            self._iteration % _ITERATIONS_PER_SPARSITY_DRAW == 0 and self._iteration >= self._first_sparse
        )
        if self._sparsity is not None and is_due:
            draw_column_weights(self._sparsity, self._rules, self._forest, rng)
        self._visit_all(model, rng)
        self._iteration += 1

    def _bind(self, response: WorkingResponse, model: LeafModel) -> None:
        if self._response is None:
            self.state = MetropolisState.of(self._forest, self._rules, model.kind, response)
            if self._moves.regrows or self._moves.informed:
                (work,) = make_workspaces(self._rules.features, response)
                self._grower = Grower(self._rules.features, self._forest, self._rules.prior, model, work)
            self._informed = InformedWorkspace.of(self._grower) if self._moves.informed else None
        self._response = response
        self.state = self.state._replace(rows=self.state.rows._replace(response=response))

    def _visit_all(self, model: LeafModel, rng: np.random.Generator) -> None:
        informed = self._informed and self._informed.with_model(model)
        given = self.state, informed, self._monotone, model, self._rates
        n_trees, tree = len(self._forest.size), 0
        while tree < n_trees:
            first, end, began = tree, min(tree + self._visits_per_call, n_trees), time.perf_counter()
            tree = visit_trees(*given, self._table, first, end, rng)
            if tree == end:
                self._set_pace(end - first, time.perf_counter() - began)
            else:  # This tree may have more leaves than a byte can tell apart.
                self._table.forget(tree)
                if self._wide_until.get(tree) != self._iteration:
                    self._wide_table.forget(tree)
                self._wide_until[tree] = self._iteration + 1
                tree = visit_trees(*given, self._wide_table, tree, tree + 1, rng)
            checkpoint()

    def _set_pace(self, n_visits: int, seconds: float) -> None:
        """Size the next call by the clock. Where a call ends has no bearing on the draws."""
        affordable = int(n_visits * _SECONDS_PER_CALL / (seconds + 1e-6))
        self._visits_per_call = min(affordable, _MAX_SPEEDUP * self._visits_per_call) or 1

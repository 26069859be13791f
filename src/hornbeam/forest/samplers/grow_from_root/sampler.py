"""XBART's sweeps: every tree in turn is discarded and grown again from its root."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hornbeam.forest.families.working import WorkingResponse
from hornbeam.forest.samplers.base import LEAF_TABLE_BYTES, ForestPlan
from hornbeam.forest.samplers.cuts import Grower
from hornbeam.forest.samplers.grow_from_root.backfit import BackfitBuffers, regrow_trees
from hornbeam.forest.samplers.grow_from_root.columns import draw_column_weights, draw_tried_columns
from hornbeam.forest.samplers.grow_from_root.root_cache import make_root_cache, root_cache_for_sweep
from hornbeam.forest.samplers.grow_from_root.thread_pool import ThreadPool
from hornbeam.forest.samplers.histograms import (
    NO_ROOT_CACHE,
    RootCache,
    Workspace,
    load_weights,
    make_workspaces,
)
from hornbeam.forest.samplers.leaves import LeafModel
from hornbeam.forest.samplers.monotone import Monotone
from hornbeam.forest.samplers.prior import TreePrior
from hornbeam.forest.samplers.thread_group import ThreadGroup
from hornbeam.forest.samplers.trees import (
    DEPTHS,
    Features,
    Forest,
    copy_trees,
    count_splits_by_column,
    make_forest,
)
from hornbeam.parallel.cancellation import checkpoint

_CELLS_PER_CALL = 100_000_000  # about 100 ms
_SCAN_ROWS = 10_000  # Scoring a tree's cuts costs about as much as adding up this many rows.
_BINS_PER_CELL = 4  # Caching this many numbers of a histogram costs as much as adding up one cell.
_MIN_CELLS_PER_THREAD = 100_000
_MIN_ROWS_PER_THREAD = 2048


@dataclass(frozen=True)
class GrowFromRoot:
    """The settings of sweeps. Each row's leaves are kept if they fit `table_bytes`, and else found again."""

    cost: ClassVar[int] = 30

    n_threads: int = 1
    table_bytes: int = LEAF_TABLE_BYTES

    def samplers(
        self, features: Features, forests: Sequence[tuple[Forest, ForestPlan]]
    ) -> list["GrowFromRootSampler"]:
        n_rows, n_outputs = features.n_rows, max(forest.value.shape[2] for forest, _ in forests)
        by_cells = n_rows * len(features.n_bins) * n_outputs // _MIN_CELLS_PER_THREAD
        pool = ThreadPool(max(1, min(self.n_threads, by_cells, n_rows // _MIN_ROWS_PER_THREAD)))
        keeps_leaves = 2 * n_rows * sum(plan.n_trees for _, plan in forests) <= self.table_bytes
        by_layout: dict[tuple[int, bool], list[Workspace]] = {}

        def workspaces_for(response: WorkingResponse) -> list[Workspace]:
            layout = response.state.shape[1], len(response.weight) > 0
            if layout not in by_layout:
                by_layout[layout] = make_workspaces(features, response, pool.max_size)
            return by_layout[layout]

        return [GrowFromRootSampler(features, *each, pool, workspaces_for, keeps_leaves) for each in forests]


class _ThreadState(NamedTuple):
    """One thread's copy of the forest, and its memory. The first thread's forest is the real one."""

    forest: Forest
    work: Workspace
    scratch: BackfitBuffers
    monotone: Monotone | None


class _Sweep(NamedTuple):
    """What the trees are regrown from in one sweep."""

    response: WorkingResponse
    prior: TreePrior
    model: LeafModel
    columns: np.ndarray  # int32 (trees, columns tried)
    root_cache: RootCache


class GrowFromRootSampler:
    """Sweeps one forest, on a pool of threads that the model's other forests share."""

    def __init__(
        self,
        features: Features,
        forest: Forest,
        plan: ForestPlan,
        pool: ThreadPool,
        workspaces_for: Callable[[WorkingResponse], list[Workspace]],
        keeps_leaves: bool,
    ) -> None:
        self.pool = pool
        self._features, self._forest, self._plan = features, forest, plan
        self._workspaces_for, self._keeps_leaves = workspaces_for, keeps_leaves
        self._n_cells = features.n_rows * len(features.n_bins)
        self._threads: list[_ThreadState] = []

    def move_counts(self) -> dict[str, np.ndarray]:
        return {}

    def update(self, response: WorkingResponse, model: LeafModel, rng: np.random.Generator) -> None:
        """Regrow every tree. Each call to the kernel takes only a few, so that Ctrl-C is heard."""
        self._threads = self._threads or self._allocate(response)
        sweep, pool, first = self._prepare(response, model, rng), self.pool, 0
        n_trees, n_tried = sweep.columns.shape
        cells_per_tree = (self._n_cells + _SCAN_ROWS * n_tried) * response.state.shape[1]
        while first < n_trees:
            n_threads = pool.resize()
            last = first + max(1, int(pool.pace * n_threads * _CELLS_PER_CALL / cells_per_tree))
            trees = slice(first, min(last, n_trees))
            for other in self._threads[1:n_threads]:
                copy_trees(self._forest, other.forest, trees)
            streams = [rng, *(copy.deepcopy(rng) for _ in range(1, n_threads))]
            pool.run(functools.partial(self._regrow, sweep, trees, streams))
            checkpoint()
            first = last

    def _prepare(self, response: WorkingResponse, model: LeafModel, rng: np.random.Generator) -> _Sweep:
        plan, prior, work = self._plan, self._plan.prior, self._threads[0].work
        counts = count_splits_by_column(self._forest, len(self._features.n_bins))
        if plan.is_sparse and counts.any():
            prior = prior._replace(column_weight=draw_column_weights(counts, rng) ** plan.sparse_power)
        if plan.directions is not None:
            prior = prior._replace(directions=plan.directions)
        columns = draw_tried_columns(plan.n_trees, plan.n_columns_tried or len(counts), counts, rng)
        load_weights(work.sums, response)
        # The cache costs a pass over the histograms for each leaf, and saves one over the rows for each tree.
        n_tried_cells = self._features.n_rows * columns.shape[1]
        pays = n_tried_cells * _BINS_PER_CELL > self._forest.size.mean() * work.sums.start[-1]
        pays &= 2 * columns.shape[1] >= len(counts)  # It needs the children's histograms in every column.
        pays &= plan.directions is None  # The cache would take a leaf's value before it is pooled.
        root_cache = root_cache_for_sweep(work.root_cache, pays)
        return _Sweep(response, prior, model, columns, root_cache)

    def _regrow(
        self, sweep: _Sweep, trees: slice, streams: list[np.random.Generator], group: ThreadGroup
    ) -> None:
        forest, work, scratch, monotone = self._threads[group.rank]
        work = work._replace(group=group, root_cache=sweep.root_cache)
        grower = Grower(self._features, forest, sweep.prior, sweep.model, work)
        columns, rng = sweep.columns[trees], streams[group.rank]
        regrow_trees(grower, sweep.response, scratch, monotone, trees.start, columns, rng)

    def _allocate(self, response: WorkingResponse) -> list[_ThreadState]:
        workspaces, n_trees = self._workspaces_for(response), self._plan.n_trees
        n_rows, n_outputs = response.state.shape
        leaf_of = np.zeros((n_trees if self._keeps_leaves else 1, n_rows), np.uint16)
        root_cache = (
            make_root_cache(workspaces[0].sums, n_trees, n_rows) if self._plan.keeps_values else NO_ROOT_CACHE
        )
        return [
            _ThreadState(
                make_forest(n_trees, self._features, n_outputs=n_outputs)
                if work.group.rank
                else self._forest,
                work._replace(is_exact=False, root_cache=root_cache),
                BackfitBuffers(
                    leaf_of,
                    rows=np.zeros(len(work.spare), np.uint32),
                    ends=np.zeros(DEPTHS + 1, np.int64),
                    effect=np.zeros(self._forest.value.shape[1:]),
                    leaf_weights=np.zeros(self._forest.value.shape[1]),
                ),
                Monotone.of(self._plan.directions, self._features.n_bins, self._forest),
            )
            for work in workspaces
        ]

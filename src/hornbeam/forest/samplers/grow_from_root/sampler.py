"""XBART's sweeps: every tree in turn is discarded and grown again from its root."""

import copy
import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hornbeam.forest.gibbs.responses import MEAN, Response
from hornbeam.forest.samplers.grow_from_root.backfit import Scratch, regrow_trees
from hornbeam.forest.samplers.grow_from_root.columns import draw_column_weights, draw_tried_columns
from hornbeam.forest.samplers.grow_from_root.root_cache import make_root_cache, root_cache_for_sweep
from hornbeam.forest.samplers.grow_from_root.thread_pool import ThreadPool
from hornbeam.forest.samplers.histograms import RootCache, Workspace, load_weights, make_workspaces
from hornbeam.forest.samplers.leaves import LeafModel, WorkingResponse
from hornbeam.forest.samplers.prior import TreePrior
from hornbeam.forest.samplers.scan import Grower
from hornbeam.forest.samplers.thread_group import ThreadGroup
from hornbeam.forest.samplers.trees import DEPTHS, Features, Forest, copy_trees, make_forest, split_counts
from hornbeam.parallel.cancellation import checkpoint

LEAF_TABLE_BYTES = 1 << 28

_CELLS_PER_CALL = 100_000_000  # about 100 ms
_SCAN_ROWS = 10_000  # Scoring a tree's cuts costs about as much as adding up this many rows.
_BINS_PER_CELL = 4  # Carrying this many numbers of a histogram costs as much as adding up one cell.
_MIN_CELLS_PER_THREAD = 100_000
_MIN_ROWS_PER_THREAD = 2048


@dataclass(frozen=True)
class ForestPlan:
    """How one forest is grown. Both options favour the columns that the forest already splits on."""

    n_trees: int
    prior: TreePrior
    n_columns_tried: int | None = None  # by each tree, after the first sweep
    is_sparse: bool = False  # The rules' prior has Dirichlet column weights.
    sparse_power: float = 1.0  # on those weights, in sweeps


class _Member(NamedTuple):
    """What one thread has of one forest. The first thread's forest is the real one."""

    forest: Forest
    work: Workspace
    scratch: Scratch


class _Sweep(NamedTuple):
    """What one forest's trees are regrown from in one sweep."""

    members: list[_Member]
    targets: WorkingResponse
    prior: TreePrior
    model: LeafModel
    columns: np.ndarray  # int32 (trees, columns tried)
    root_cache: RootCache


class Sweeper:
    """One chain of sweeps. Its state is `forests` and `response`, which only `sweep` may change."""

    def __init__(
        self,
        features: Features,
        response: Response,
        plans: Sequence[ForestPlan],
        n_threads: int = 1,
        *,
        table_bytes: int = LEAF_TABLE_BYTES,
        lent: threading.Event | None = None,
    ) -> None:
        """Each row's leaf in every tree is kept if that fits `table_bytes`, and else found again.

        `lent` is as in `ThreadPool`.
        """
        self.features, self.response, self.plans = features, response, plans
        self.forests = [
            make_forest(plan.n_trees, features, n_outputs=response.n_outputs if index == MEAN else 1)
            for index, plan in enumerate(plans)
        ]
        n_rows = features.codes.shape[1]
        self._cells = n_rows * len(features.n_bins)
        by_cells = self._cells * response.n_outputs // _MIN_CELLS_PER_THREAD
        self.n_threads = max(1, min(n_threads, by_cells, n_rows // _MIN_ROWS_PER_THREAD))
        self._keeps_leaves = 2 * n_rows * sum(plan.n_trees for plan in plans) <= table_bytes
        self._pool = ThreadPool(self.n_threads, lent)
        self._members: dict[int, list[_Member]] = {}
        self._workspaces: dict[tuple[int, bool], list[Workspace]] = {}

    def sweep(self, rng: np.random.Generator) -> None:
        for index, forest in enumerate(self.forests):
            targets, model = self.response.begin(index, rng)
            self._regrow(self._prepare(index, targets, model, rng), rng)
            self.response.end(index, forest, rng)

    def _prepare(
        self, index: int, targets: WorkingResponse, model: LeafModel, rng: np.random.Generator
    ) -> _Sweep:
        plan, forest = self.plans[index], self.forests[index]
        if index not in self._members:
            self._members[index] = self._equip(forest, targets)
        members = self._members[index]
        sums, root_cache = members[0].work.sums, members[0].work.root_cache
        counts = split_counts(forest, len(self.features.n_bins))
        prior = plan.prior
        if plan.is_sparse and counts.any():
            prior = prior._replace(column_weight=draw_column_weights(counts, rng) ** plan.sparse_power)
        columns = draw_tried_columns(plan.n_trees, plan.n_columns_tried or len(counts), counts, rng)
        load_weights(sums, targets)
        # Carrying costs a pass over the histograms for each leaf, and saves one over the rows for each tree.
        pays = self._cells * _BINS_PER_CELL > forest.size.mean() * sums.start[-1]
        root_cache = root_cache_for_sweep(root_cache, pays and columns.shape[1] == len(counts))
        return _Sweep(members, targets, prior, model, columns, root_cache)

    def _regrow(self, sweep: _Sweep, rng: np.random.Generator) -> None:
        """A few trees at a time, so that Ctrl-C is heard."""
        n_trees, n_tried = sweep.columns.shape
        cells_per_tree = (self._cells + _SCAN_ROWS * n_tried) * sweep.targets.state.shape[1]
        pool, first = self._pool, 0
        while first < n_trees:
            n_threads = pool.resize()
            last = first + max(1, int(pool.pace * n_threads * _CELLS_PER_CALL / cells_per_tree))
            trees = slice(first, min(last, n_trees))
            for helper in sweep.members[1:n_threads]:
                copy_trees(sweep.members[0].forest, helper.forest, trees)
            streams = [rng, *(copy.deepcopy(rng) for _ in range(1, n_threads))]
            pool.run(functools.partial(self._take_part, sweep, trees, streams))
            checkpoint()
            first = last

    def _take_part(
        self, sweep: _Sweep, trees: slice, streams: list[np.random.Generator], group: ThreadGroup
    ) -> None:
        forest, work, scratch = sweep.members[group.rank]
        work = work._replace(group=group, root_cache=sweep.root_cache)
        grower = Grower(self.features, forest, sweep.prior, sweep.model, work)
        regrow_trees(grower, sweep.targets, scratch, trees.start, sweep.columns[trees], streams[group.rank])

    def _equip(self, forest: Forest, targets: WorkingResponse) -> list[_Member]:
        layout = (targets.state.shape[1], len(targets.weight) > 0)
        if layout not in self._workspaces:
            self._workspaces[layout] = make_workspaces(self.features, targets, self.n_threads)
        workspaces, n_trees, n_rows = self._workspaces[layout], len(forest.size), len(targets.state)
        leaf_of = np.zeros((n_trees if self._keeps_leaves else 1, n_rows), np.uint16)
        root_cache = make_root_cache(workspaces[0].sums, n_trees, n_rows)
        return [
            _Member(
                make_forest(n_trees, self.features, n_outputs=layout[0]) if work.group.rank else forest,
                work._replace(sorts_levels=True, root_cache=root_cache),
                Scratch(
                    leaf_of,
                    rows=np.zeros(len(work.spare), np.uint32),
                    ends=np.zeros(DEPTHS + 1, np.int64),
                    effect=np.zeros(forest.value.shape[1:]),
                ),
            )
            for work in workspaces
        ]

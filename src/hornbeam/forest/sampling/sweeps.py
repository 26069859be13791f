"""XBART's sweeps: every tree in turn is discarded and grown again from its root."""

import copy
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.sampling.backfit import Scratch, regrow_trees
from hornbeam.forest.sampling.carry import make_carry
from hornbeam.forest.sampling.histograms import BLOCK, Workspace, load_weights, make_workspaces
from hornbeam.forest.sampling.leaves import LeafModel, Targets
from hornbeam.forest.sampling.prior import TreePrior
from hornbeam.forest.sampling.responses import MEAN, Response
from hornbeam.forest.sampling.scan import Grower
from hornbeam.forest.sampling.trees import Features, Forest, copy_forest, plant, split_counts
from hornbeam.parallel import checkpoint

LEAF_TABLE_BYTES = 1 << 28

_CELLS_A_CALL = 100_000_000  # about 100 ms
_LEAST_CELLS_A_THREAD = 100_000
_SPARSE_CONCENTRATION = 10.0  # of the Dirichlet prior, over all columns


@dataclass(frozen=True)
class ForestPlan:
    """How one forest is grown. Both options favour the columns that the forest already splits on."""

    n_trees: int
    prior: TreePrior
    n_columns_tried: int | None = None  # by each tree, after the first sweep
    is_sparse: bool = False  # The rules' prior has Dirichlet column weights.


class _Member(NamedTuple):
    """What one thread has of one forest."""

    forest: Forest
    work: Workspace
    scratch: Scratch

    def begin_sweep(self, carries: bool) -> Workspace:
        """The workspace, with room for a tree's histograms if they are to be carried."""
        stored = self.scratch.carry
        stored.unit[-1 if carries else 0 :] = 0
        return self.work._replace(tree_cells=np.zeros_like(stored.cells[0])) if carries else self.work


class Sweeper:
    """One chain of sweeps. Its state is `forests` and `response`, which only `sweep` may change."""

    def __init__(
        self, features: Features, response: Response, plans: Sequence[ForestPlan], n_threads: int = 1
    ) -> None:
        self.features, self.response, self.plans = features, response, plans
        self.forests = [
            plant(plan.n_trees, features, n_outputs=response.n_outputs if index == MEAN else 1)
            for index, plan in enumerate(plans)
        ]
        n_rows = features.codes.shape[1]
        self._cells = n_rows * len(features.n_bins)
        worth_sharing = min(n_rows // BLOCK, self._cells * response.n_outputs // _LEAST_CELLS_A_THREAD)
        self.n_threads = max(1, min(n_threads, worth_sharing))
        # New threads tend to start on one core, so these last as long as the chain.
        self._pool = ThreadPoolExecutor(self.n_threads) if self.n_threads > 1 else None
        self._teams: dict[int, list[_Member]] = {}
        self._workspaces: dict[tuple[int, bool], list[Workspace]] = {}

    def sweep(self, rng: np.random.Generator) -> None:
        for index, forest in enumerate(self.forests):
            targets, model = self.response.begin(index, rng)
            self._regrow(index, targets, model, rng)
            self.response.end(index, forest, rng)

    def _regrow(self, index: int, targets: Targets, model: LeafModel, rng: np.random.Generator) -> None:
        plan, forest = self.plans[index], self.forests[index]
        if index not in self._teams:
            self._teams[index] = self._form_team(forest, targets)
        team = self._teams[index]
        sums, counts = team[0].work.sums, split_counts(forest, len(self.features.n_bins))
        prior, columns = _draw_prior(plan, counts, rng), _draw_columns(plan, counts, rng)
        load_weights(sums, targets)
        # Carrying costs a pass over the histograms for each leaf, and saves one over the rows for each tree.
        carries = columns.shape[1] == len(counts) and self._cells > forest.size.mean() * sums.start[-1] / 4
        growers = [Grower(self.features, one.forest, prior, model, one.begin_sweep(carries)) for one in team]
        streams = [rng, *(copy.deepcopy(rng) for _ in team[1:])]
        step = max(
            1, len(team) * _CELLS_A_CALL // ((self._cells + 10_000 * columns.shape[1]) * sums.n_outputs)
        )
        for first in range(0, plan.n_trees, step):
            calls = [
                (grower, targets, member.scratch, first, columns[first : first + step], stream)
                for grower, member, stream in zip(growers, team, streams, strict=True)
            ]
            self._run_together(calls)
            checkpoint()

    def _run_together(self, calls: list[tuple[Any, ...]]) -> None:
        """A thread that entered the kernel alone would wait for ever. So all do or none, even on Ctrl-C."""
        if self._pool is None:
            return regrow_trees(*calls[0])
        all_ready: Future[bool] = Future()

        def run(arguments: tuple[Any, ...]) -> None:
            if all_ready.result():
                regrow_trees(*arguments)

        try:
            runs = [self._pool.submit(run, arguments) for arguments in calls]
            all_ready.set_result(True)
        finally:
            if not all_ready.done():
                all_ready.set_result(False)
        for finished in runs:
            finished.result()

    def _form_team(self, forest: Forest, targets: Targets) -> list[_Member]:
        layout = (targets.state.shape[1], len(targets.weight) > 0)
        if layout not in self._workspaces:
            self._workspaces[layout] = make_workspaces(self.features, targets, self.n_threads)
        n_trees, n_rows = len(forest.size), len(targets.state)
        table_fits = 2 * n_rows * sum(plan.n_trees for plan in self.plans) <= LEAF_TABLE_BYTES
        leaf_of = np.zeros((n_trees if table_fits else 1, n_rows), np.uint16)
        return [
            _Member(
                copy_forest(forest) if work.team.rank else forest,
                work._replace(sorts_levels=True),
                Scratch(
                    leaf_of,
                    rows=np.zeros(len(work.spare), np.uint32),
                    ends=np.zeros(257, np.int64),
                    effect=np.zeros(forest.value.shape[1:]),
                    carry=make_carry(work.sums, n_trees, n_rows),
                ),
            )
            for work in self._workspaces[layout]
        ]


def _draw_prior(plan: ForestPlan, counts: np.ndarray, rng: np.random.Generator) -> TreePrior:
    if not (plan.is_sparse and counts.any()):
        return plan.prior
    # Without a floor, a column that has lost its last split would hardly ever be found again.
    concentration = min(1.0, _SPARSE_CONCENTRATION / len(counts))
    weights = np.maximum(rng.standard_gamma(concentration + counts), concentration / 10)
    return plan.prior._replace(column_weight=weights)


def _draw_columns(plan: ForestPlan, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The columns that each tree may split on: a sample in proportion to Dirichlet(1 + counts) weights."""
    n_tried, shape = plan.n_columns_tried or len(counts), (plan.n_trees, len(counts))
    if n_tried >= len(counts) or not counts.any():
        return np.tile(np.arange(len(counts), dtype=np.int32), (plan.n_trees, 1))
    arrival = rng.standard_exponential(shape) / rng.standard_gamma(1.0 + counts, shape)
    return np.sort(np.argpartition(arrival, n_tried, axis=1)[:, :n_tried]).astype(np.int32)

"""XBART's sweeps: every tree in turn is discarded and grown again from its root."""

import copy
import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.sampling import carry
from hornbeam.forest.sampling.carry import Carry, close_tree, open_tree, recall_root
from hornbeam.forest.sampling.grow import grow
from hornbeam.forest.sampling.histograms import (
    BLOCK,
    Workspace,
    build_histogram,
    load_totals,
    load_weights,
    make_workspaces,
    sum_top,
)
from hornbeam.forest.sampling.lanes import inlined
from hornbeam.forest.sampling.leaves import NORMAL, LeafModel, Targets
from hornbeam.forest.sampling.prior import TreePrior
from hornbeam.forest.sampling.responses import MEAN, Response
from hornbeam.forest.sampling.routing import find_leaves
from hornbeam.forest.sampling.scan import Grower
from hornbeam.forest.sampling.team import share
from hornbeam.forest.sampling.trees import LEAF, Features, Forest, copy_forest, plant, split_counts
from hornbeam.jit import kernel
from hornbeam.parallel import checkpoint

LEAF_TABLE_BYTES = 1 << 28

_CELLS_A_CALL = 100_000_000  # about 100 ms
_LEAST_CELLS_A_THREAD = 200_000


@dataclass(frozen=True)
class ForestPlan:
    """How one forest is grown.

    Each tree sees `n_columns_tried` columns, drawn in proportion to Dirichlet weights that count the forest's
    splits on top of `concentration`. If `is_sparse`, those weights are the rules' prior too.
    """

    n_trees: int
    prior: TreePrior
    n_columns_tried: int | None = None
    concentration: float = 1.0
    is_sparse: bool = False


class _Scratch(NamedTuple):
    leaf_of: (
        np.ndarray
    )  # uint16 (trees, rows), shared; past the budget one row, which is found again for each tree
    rows: np.ndarray  # uint32 (rows of this thread,)
    ends: np.ndarray  # int64 (depths,)
    effect: np.ndarray  # float64 (slots, outputs): what each leaf does to the state
    carry: Carry


class _Member(NamedTuple):
    forest: Forest
    work: Workspace
    scratch: _Scratch

    def begin_sweep(self, carries: bool) -> Workspace:
        """The workspace, with room for a tree's histograms if they are to be carried."""
        stored = self.scratch.carry
        stored.unit[-1 if carries else 0 :] = 0
        return self.work._replace(tree_cells=np.zeros_like(stored.cells[0])) if carries else self.work


class Sweeper:
    """One chain of sweeps. Its state is `forests` and `response`, which `sweep` changes in place."""

    def __init__(
        self, features: Features, response: Response, plans: Sequence[ForestPlan], n_threads: int = 1
    ) -> None:
        self.features, self.response, self.plans = features, response, plans
        n_outputs = [response.n_outputs if index == MEAN else 1 for index in range(len(plans))]
        self.forests = [
            plant(plan.n_trees, features, n_outputs=n) for plan, n in zip(plans, n_outputs, strict=True)
        ]
        n_rows = features.codes.shape[1]
        self._cells = n_rows * len(features.n_bins)
        self._n_threads = max(
            1, min(n_threads, n_rows // BLOCK, self._cells * response.n_outputs // _LEAST_CELLS_A_THREAD)
        )
        self._teams: dict[int, list[_Member]] = {}
        self._workspaces: dict[tuple[int, bool], list[Workspace]] = {}

    def sweep(self, rng: np.random.Generator) -> None:
        for index, forest in enumerate(self.forests):
            targets, model = self.response.begin(index, rng)
            self._regrow(index, targets, model, rng)
            self.response.end(index, forest, rng)

    def _regrow(self, index: int, targets: Targets, model: LeafModel, rng: np.random.Generator) -> None:
        plan = self.plans[index]
        if index not in self._teams:
            self._teams[index] = self._form_team(self.forests[index], targets)
        team = self._teams[index]
        prior, columns = _draw_columns(plan, self.forests[index], rng)
        load_weights(team[0].work.sums, targets)
        # Carrying costs a pass over the histograms for each leaf, and saves one over the rows for each tree.
        carries = (
            columns.shape[1] == len(prior.column_weight)
            and self._cells > team[0].forest.size.mean() * team[0].work.sums.start[-1] / 4
        )
        growers = [
            Grower(self.features, member.forest, prior, model, member.begin_sweep(carries)) for member in team
        ]
        streams = [rng, *(copy.deepcopy(rng) for _ in team[1:])]
        step = max(1, _CELLS_A_CALL // ((self._cells + 10_000 * columns.shape[1]) * targets.state.shape[1]))
        for first in range(0, plan.n_trees, step):
            batch = columns[first : first + step]
            _run_together(
                [
                    (grower, targets, member.scratch, first, batch, stream)
                    for grower, member, stream in zip(growers, team, streams, strict=True)
                ]
            )
            checkpoint(len(batch))

    def _form_team(self, forest: Forest, targets: Targets) -> list[_Member]:
        layout = (targets.state.shape[1], len(targets.weight) > 0)
        if layout not in self._workspaces:
            self._workspaces[layout] = make_workspaces(self.features, targets, self._n_threads)
        n_trees, n_rows = len(forest.size), len(targets.state)
        fits = 2 * n_rows * sum(plan.n_trees for plan in self.plans) <= LEAF_TABLE_BYTES
        leaf_of = np.zeros((n_trees if fits else 1, n_rows), np.uint16)
        sums = self._workspaces[layout][0].sums
        can_carry = (
            sums.width == 2
            and n_rows <= carry.MOST_ROWS
            and n_trees * sums.cells[0].nbytes <= carry.MOST_BYTES
        )
        carried_shape = (n_trees + 1, sums.start[-1] if can_carry else 0)
        return [
            _Member(
                copy_forest(forest) if work.team.rank else forest,
                work,
                _Scratch(
                    leaf_of,
                    np.zeros_like(work.spare),
                    np.zeros(257, np.int64),
                    np.zeros(forest.value.shape[1:]),
                    Carry(np.zeros(carried_shape, np.int32), np.zeros(n_trees + 1)),
                ),
            )
            for work in self._workspaces[layout]
        ]


def _draw_columns(plan: ForestPlan, forest: Forest, rng: np.random.Generator) -> tuple[TreePrior, np.ndarray]:
    """This sweep's prior, and the columns that each tree may split on."""
    prior, n_columns = plan.prior, len(plan.prior.column_weight)
    n_tried = min(plan.n_columns_tried or n_columns, n_columns)
    columns = np.tile(np.arange(n_columns, dtype=np.int32), (plan.n_trees, 1))
    if n_tried == n_columns and not plan.is_sparse:
        return prior, columns
    weights = rng.standard_gamma(plan.concentration + split_counts(forest, n_columns))
    weights = np.maximum(weights / max(weights.sum(), 1e-300), 1e-12)
    if n_tried < n_columns:
        arrival = rng.standard_exponential(columns.shape) / weights
        columns = np.sort(np.argpartition(arrival, n_tried, axis=1)[:, :n_tried]).astype(np.int32)
    return prior._replace(column_weight=weights) if plan.is_sparse else prior, columns


def _run_together(calls: list[tuple[Any, ...]]) -> None:
    """Run `_regrow_trees` once on each thread. Either all enter it or none does, even on Ctrl-C."""
    if len(calls) == 1:
        return _regrow_trees(*calls[0])
    all_ready: Future[bool] = Future()

    def run(arguments: tuple[Any, ...]) -> None:
        if all_ready.result():
            _regrow_trees(*arguments)

    with ThreadPoolExecutor(len(calls)) as pool:
        try:
            runs = [pool.submit(run, arguments) for arguments in calls]
            all_ready.set_result(True)
        finally:
            if not all_ready.done():
                all_ready.set_result(False)
        for finished in runs:
            finished.result()


@kernel(_nrt=False)
def _regrow_trees(
    grower: Grower,
    targets: Targets,
    scratch: _Scratch,
    first: int,
    columns: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Regrow one tree, from `first` on, for each row of `columns`."""
    features, forest, _, model, work = grower
    first_block, last_block = share(work.team, len(work.sums.block_sums))
    begin, end = first_block * BLOCK, min(last_block * BLOCK, len(targets.state))
    rows, state, root = scratch.rows[: end - begin], targets.state[begin:end], np.int64(0)
    for tree in range(first, first + len(columns)):
        leaf_of = scratch.leaf_of[tree % len(scratch.leaf_of)]
        if len(scratch.leaf_of) < len(forest.size):
            _list_rows(rows, begin)
            find_leaves(features, forest, tree, rows, work.spare, scratch.ends, leaf_of)
        if len(targets.label):
            _normalise(state, targets.weight[begin:end])
        apply_tree(forest, tree, model.kind, -1.0, leaf_of[begin:end], scratch.effect, state)
        load_totals(work.sums, work.team, targets, model.kind)
        forest.nodes[tree, 0]["left"], forest.size[tree] = LEAF, 1
        _list_rows(rows, begin)
        if recall_root(scratch.carry, work, tree):
            sum_top(features, work, root)
        else:
            build_histogram(features, work, rows, columns[tree - first], root)
        if len(work.tree_cells):
            open_tree(scratch.carry, work)
        grow(grower, tree, root, rows, columns[tree - first], leaf_of, np.bool_(False), rng)
        if len(work.tree_cells):
            close_tree(scratch.carry, work, tree)
        apply_tree(forest, tree, model.kind, 1.0, leaf_of[begin:end], scratch.effect, state)


@inlined
def _list_rows(rows: np.ndarray, begin: int) -> None:
    for position in range(len(rows)):
        rows[position] = begin + position


@kernel(_nrt=False, no_cpython_wrapper=True, fastmath={"reassoc"})
def _normalise(rate: np.ndarray, weight: np.ndarray) -> None:
    """Set each row's latent gamma to its mean. Doing so before every tree lets probabilities sharpen quickly."""
    for row in range(len(rate)):
        total = 0.0
        for output in range(rate.shape[1]):
            total += rate[row, output]
        factor = (weight[row] if len(weight) else 1.0) / total
        for output in range(rate.shape[1]):
            rate[row, output] *= factor


@kernel(_nrt=False, no_cpython_wrapper=True)
def apply_tree(
    forest: Forest,
    tree: int,
    kind: int,
    sign: float,
    leaf_of: np.ndarray,
    effect: np.ndarray,
    state: np.ndarray,
) -> None:
    """Put a tree into the fit, or with `sign` -1 take it out."""
    for node in range(forest.size[tree]):
        for output in range(state.shape[1] if forest.nodes[tree, node]["left"] == LEAF else 0):
            value = sign * forest.value[tree, node, output]
            effect[node, output] = value if kind == NORMAL else math.exp(value)
    if kind == NORMAL:
        for row in range(len(state)):
            state.flat[row] -= effect.flat[leaf_of[row]]
    elif state.shape[1] == 1:
        for row in range(len(state)):
            state.flat[row] *= effect.flat[leaf_of[row]]
    else:
        for row in range(len(state)):
            factors = effect[leaf_of[row]]
            for output in range(state.shape[1]):
                state[row, output] *= factors[output]

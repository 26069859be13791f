"""Evaluating stored draws on binned rows."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.posterior.draws import ForestDraws
from hornbeam.forest.posterior.routing import (
    BLOCK_ROWS,
    Masks,
    Routes,
    aligned_empty,
    allocate_masks,
    first_rows_leaf,
    mask_leaves,
    mask_rules,
    most_leaves,
    number_leaves,
    plan_routes,
)
from hornbeam.jit import Array1, Array2, Out1, Out2, Out3, bundle, inlined, kernel
from hornbeam.jit.simd import LANES, WIDE, Vector, gather, load, permute, splat, store
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.table.codes import Binned

# The posterior mean adds this many trees in single precision, then those sums in double precision.
_TREES_PER_GROUP = 64
_STEPS_PER_CALL = 1 << 24  # about 30 ms; a step is a split on a block, or a tree on four rows
_NUMBER_BYTES = 4
_TWO_VECTORS, _MOST_IN_REGISTERS = 2 * LANES, 2 * WIDE
_WORTH_MERGING = 0.8  # distinct shapes, as a share of all the trees of all draws


@bundle
class TreeGroups(NamedTuple):
    """Groups of trees to add up. Each group is a draw, or a part of the posterior mean."""

    start: Array1[np.int64]  # (groups + 1,): each group's first tree
    shape: Array1[np.int32]  # (trees,)
    first_leaf: Array1[np.int64]  # (trees,)
    values: Array2[np.float32]  # (leaves + 64, outputs): with room to read vectors from the last leaf on

    @property
    def n_groups(self) -> int:
        return len(self.start) - 1


@bundle
class _SummingBuffers(NamedTuple):
    numbers: Out3[np.uint8]  # (_NUMBER_BYTES, a group's trees, BLOCK_ROWS): leaves, low byte first
    number_words: Out3[np.uint64]  # the same memory as uint64
    numbered_shape: Out1[np.int32]  # (trees of a group,): the shape that `numbers` holds
    totals: Out2[np.float32]  # (BLOCK_ROWS, 1, or the outputs rounded up to whole vectors)


class ForestEvaluator:
    """A forest's draws, arranged for evaluation."""

    def __init__(self, forest: ForestDraws, n_bins: np.ndarray) -> None:
        self.forest = forest
        self.routes = plan_routes(forest.shapes, n_bins)
        self._max_leaves = most_leaves(self.routes)

    @property
    def shares_shapes(self) -> bool:
        """Whether `mean_parts` is much less work than `each_draw`."""
        return len(self.routes.start) - 1 <= _WORTH_MERGING * self.forest.shape_of.size

    @cached_property
    def each_draw(self) -> TreeGroups:
        forest = self.forest
        start = np.arange(forest.n_draws + 1) * forest.n_trees
        return TreeGroups(
            start, forest.shape_of.ravel(), forest.first_leaves().ravel(), _padded(forest.values)
        )

    @cached_property
    def mean_parts(self) -> TreeGroups:
        """Groups that add up to the posterior mean: each shape once, with its leaves summed over draws."""
        forest, n_shapes = self.forest, len(self.routes.start) - 1
        first_leaf = self.routes.start + np.arange(n_shapes + 1)
        totals = np.zeros((first_leaf[-1], forest.n_outputs))
        _total_by_shape(forest.shape_of.ravel(), forest.values, first_leaf, totals)
        start = np.append(np.arange(0, n_shapes, _TREES_PER_GROUP), n_shapes)
        return TreeGroups(
            start, np.arange(n_shapes, dtype=np.int32), first_leaf[:-1], _padded(totals / forest.n_draws)
        )

    def some_draws(self, draws: np.ndarray) -> TreeGroups:
        every, n_trees = self.each_draw, self.forest.n_trees
        trees = (draws[:, None] * n_trees + np.arange(n_trees)).ravel()
        return TreeGroups(
            every.start[: len(draws) + 1], every.shape[trees], every.first_leaf[trees], every.values
        )

    def block_steps(self, n_trees: int) -> int:
        """Roughly the work of adding up this many trees for one block of rows."""
        vectors = -(-self.forest.n_outputs // LANES)
        return len(self.routes.splits) + n_trees * vectors * BLOCK_ROWS // 4

    def evaluate(self, sums: TreeGroups, binned: Binned) -> np.ndarray:
        """Each group's sum for each row, as float64 (rows, outputs, groups)."""
        n_outputs, max_trees = self.forest.n_outputs, int((sums.start[1:] - sums.start[:-1]).max())
        out = np.empty((binned.n_rows, n_outputs, sums.n_groups))
        masks = allocate_masks(self.routes, binned.n_bins, self._max_leaves)
        numbers = aligned_empty((_NUMBER_BYTES, max_trees, BLOCK_ROWS), np.uint8)
        width = 1 if n_outputs == 1 else -(-n_outputs // LANES) * LANES
        totals = aligned_empty((BLOCK_ROWS, width), np.float32)
        scratch = _SummingBuffers(numbers, numbers.view(np.uint64), np.empty(max_trees, np.int32), totals)
        groups_per_call = max(1, sums.n_groups * _STEPS_PER_CALL // self.block_steps(len(sums.shape)))
        for row in range(0, binned.n_rows, BLOCK_ROWS):
            block = out[row : row + BLOCK_ROWS]
            mask_rules(self.routes, binned, row, len(block), masks)
            scratch.numbered_shape.fill(-1)
            for group in range(0, sums.n_groups, groups_per_call):
                groups = (group, min(group + groups_per_call, sums.n_groups))
                _sum_groups(self.routes, sums, groups, masks, scratch, block)
                checkpoint()
        return out


def _padded(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, np.zeros((_MOST_IN_REGISTERS, values.shape[1]))], dtype=np.float32)


@kernel(optsize=True)
def _total_by_shape(
    shape_of: Array1[np.int32],
    values: Array2[np.float32],
    first_leaf: Array1[np.int64],
    totals: Out2[np.float64],
) -> None:
    source = 0
    for shape in shape_of:
        for leaf in range(first_leaf[shape], first_leaf[shape + 1]):
            for output in range(values.shape[1]):
                totals[leaf, output] += values[source, output]
            source += 1


@kernel
def _sum_groups(
    routes: Routes,
    sums: TreeGroups,
    groups: tuple[int, int],
    masks: Masks,
    scratch: _SummingBuffers,
    out: Out3[np.float64],
) -> None:
    """Fill a range of `out`'s groups for one block. A tree that kept its shape keeps its leaf numbers."""
    totals, n_slots = scratch.totals, len(scratch.numbered_shape)
    for group in range(groups[0], groups[1]):
        for at in range(0, totals.size, LANES):
            store(totals, at, splat(np.float32(0)))
        for slot in range(sums.start[group + 1] - sums.start[group]):
            tree = sums.start[group] + slot
            shape: Any = np.int64(sums.shape[tree])
            if len(out) == 1:
                leaf = sums.first_leaf[tree] + first_rows_leaf(routes, shape, masks)
                for output in range(out.shape[1]):
                    totals[0, output] += sums.values[leaf, output]
                continue
            n_leaves = routes.start[shape + 1] - routes.start[shape] + 1
            n_bytes: Any = np.int64(1)
            while (n_leaves - 1) >> (8 * n_bytes):
                n_bytes += 1
            if scratch.numbered_shape[slot] != shape:
                scratch.numbered_shape[slot] = shape
                mask_leaves(routes, shape, masks)
                for byte in range(n_bytes):
                    at = (byte * n_slots + slot) * BLOCK_ROWS // 8
                    number_leaves(masks.past, n_leaves, byte, scratch.number_words, at)
            if n_bytes == 1 and totals.shape[1] == 1:
                _add_small_tree(sums.values, sums.first_leaf[tree], n_leaves, scratch, slot, len(out))
            else:
                _add_any_tree(sums.values, sums.first_leaf[tree], n_bytes, scratch, slot, len(out))
        for row in range(len(out)):
            for output in range(out.shape[1]):
                out[row, output, group] = totals[row, output]


@inlined
def _add_small_tree(
    values: np.ndarray, first: int, n_leaves: int, scratch: _SummingBuffers, slot: int, n_rows: int
) -> None:
    """Add a tree of one output and at most 256 leaves to the totals, a vector of rows at a time."""
    totals, numbers, at = scratch.totals, scratch.numbers, slot * BLOCK_ROWS
    if n_leaves <= LANES:
        _add_from_registers(load(values, first), numbers, at, totals, n_rows)
    elif n_leaves <= _TWO_VECTORS:
        _add_from_registers(load(values, first, _TWO_VECTORS), numbers, at, totals, n_rows)
    elif n_leaves <= WIDE:
        _add_from_registers(load(values, first, WIDE), numbers, at, totals, n_rows)
    elif n_leaves <= _MOST_IN_REGISTERS:
        _add_from_registers(load(values, first, _MOST_IN_REGISTERS), numbers, at, totals, n_rows)
    else:
        for row in range(0, n_rows, LANES):
            store(totals, row, load(totals, row) + gather(values, first, numbers, at + row))


@inlined
def _add_from_registers(
    leaves: Vector, numbers: np.ndarray, at: int, totals: np.ndarray, n_rows: int
) -> None:
    for row in range(0, n_rows, _TWO_VECTORS):
        found = permute(leaves, load(numbers, at + row, _TWO_VECTORS))
        store(totals, row, load(totals, row, _TWO_VECTORS) + found)


@inlined
def _add_any_tree(
    values: np.ndarray, first: int, n_bytes: int, scratch: _SummingBuffers, slot: int, n_rows: int
) -> None:
    """Add any tree to the totals, a row and eight outputs at a time. Lanes past the last are never read."""
    totals, numbers = scratch.totals, scratch.numbers
    n_outputs, width = values.shape[1], totals.shape[1]
    for row in range(n_rows):
        leaf = first + np.int64(numbers[0, slot, row])
        if n_bytes > 1:
            for byte in range(1, n_bytes):
                leaf += np.int64(numbers[byte, slot, row]) << (8 * byte)
        if width == 1:
            totals[row, 0] += values[np.uint64(leaf), 0]
            continue
        at, source = row * width, leaf * n_outputs
        while at < (row + 1) * width:
            store(totals, at, load(totals, at) + load(values, source))
            at, source = at + LANES, source + LANES

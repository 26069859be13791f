"""Backfitting: take a tree out of the fit, grow it again on the others' residual, and put it back."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.samplers.cuts import Grower
from hornbeam.forest.samplers.grow_from_root.grow import grow
from hornbeam.forest.samplers.grow_from_root.root_cache import (
    is_root_cached,
    put_into_cache,
    take_out_of_cache,
)
from hornbeam.forest.samplers.histograms import BLOCK, build_histogram, load_totals, read_root_cell
from hornbeam.forest.samplers.monotone import Monotone, pool_violators
from hornbeam.forest.samplers.routing import find_leaves
from hornbeam.forest.samplers.thread_group import entry_barrier, rebalance, share_rows
from hornbeam.forest.samplers.trees import LEAF, Forest
from hornbeam.jit import Array2, Out1, Out2, bundle, helper, kernel
from hornbeam.jit.simd import LANES, gather, load, store


@bundle
class BackfitBuffers(NamedTuple):
    """One thread's memory. Only `leaf_of` is shared; if it has one row, that is refilled for each tree."""

    leaf_of: Out2[np.uint16]  # (trees or 1, rows)
    rows: Out1[np.uint32]  # (rows,)
    ends: Out1[np.int64]  # (depths,)
    effect: Out2[np.float64]  # (slots, outputs): what each leaf does to the state
    leaf_weights: Out1[np.float64]  # (slots,)


@kernel(optsize=True)
def regrow_trees(
    grower: Grower,
    response: WorkingResponse,
    scratch: BackfitBuffers,
    monotone: Monotone | None,
    first: int,
    columns: Array2[np.int32],
    rng: np.random.Generator,
) -> None:
    """Regrow one tree, from `first` on, for each row of `columns`."""
    features, forest, _, model, work = grower
    if not entry_barrier(work.group):
        return
    uses_cache = len(work.root_cache.unit) > 0
    for tree in range(first, first + len(columns)):
        rebalance(work.group)
        first_block, last_block = share_rows(work.group, len(work.sums.block_sums))
        begin, end = first_block * BLOCK, last_block * BLOCK
        state = response.state[begin:end]
        rows = scratch.rows[: len(state)]
        leaf_of, tried = scratch.leaf_of[tree % len(scratch.leaf_of)], columns[tree - first]
        own_leaves = leaf_of[begin:end]
        if len(scratch.leaf_of) < len(forest.size):
            _list_rows(rows, begin)
            find_leaves(features, forest, tree, rows, work.spare, scratch.ends, leaf_of)
        if len(response.label):
            _normalise(state, response.weight[begin:end])
        apply_tree(forest, tree, model.kind, -1.0, own_leaves, scratch.effect, state)
        load_totals(work.sums, work.group, response, model.kind)
        forest.nodes[tree, 0]["left"], forest.size[tree] = LEAF, 1
        _list_rows(rows, begin)
        is_cached = is_root_cached(work, tree)
        if not is_cached:
            build_histogram(features, work, rows, tried, 0)
        if uses_cache:
            take_out_of_cache(work, tree, is_cached)
        if is_cached:
            read_root_cell(features, work, 0)
        grow(grower, tree, 0, rows, tried, leaf_of, scratch.leaf_weights, False, rng)
        if monotone is not None:
            pool_violators(monotone, forest, tree, model, scratch.leaf_weights)
        if uses_cache:
            put_into_cache(work, tree)
        apply_tree(forest, tree, model.kind, 1.0, own_leaves, scratch.effect, state)


@helper(noinline=True)
def _list_rows(rows: np.ndarray, begin: int) -> None:
    for position in range(len(rows)):
        rows[position] = begin + position


@helper(noinline=True)
def _normalise(rate: np.ndarray, weight: np.ndarray) -> None:
    """Set each row's latent gamma to its mean. Doing so before every tree lets probabilities sharpen fast."""
    for row in range(len(rate)):
        total = 0.0
        for output in range(rate.shape[1]):
            total += rate[row, output]
        factor = (weight[row] if len(weight) else 1.0) / total
        for output in range(rate.shape[1]):
            rate[row, output] *= factor


@helper(noinline=True)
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
        if forest.nodes[tree, node]["left"] != LEAF:
            continue
        for output in range(state.shape[1]):
            value = sign * forest.value[tree, node, output]
            effect[node, output] = value if kind == NORMAL else math.exp(value)
    n_whole = len(state) & -LANES
    if kind == NORMAL:
        for at in range(0, n_whole, LANES):
            store(state, at, load(state, at) - gather(effect, 0, leaf_of, at))
        for row in range(n_whole, len(state)):
            state.flat[row] -= effect.flat[leaf_of[row]]
    elif state.shape[1] == 1:
        for at in range(0, n_whole, LANES):
            store(state, at, load(state, at) * gather(effect, 0, leaf_of, at))
        for row in range(n_whole, len(state)):
            state.flat[row] *= effect.flat[leaf_of[row]]
    else:
        for row in range(len(state)):
            factors = effect[leaf_of[row]]
            for output in range(state.shape[1]):
                state[row, output] *= factors[output]

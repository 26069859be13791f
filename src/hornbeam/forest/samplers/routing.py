"""Sending rows down a working tree. Lists of rows are uint32, which need no check for negative indices."""

import numpy as np

from hornbeam.forest.samplers.trees import LEAF, SUBSET, Features, Forest, integer
from hornbeam.jit import helper, inlined
from hornbeam.jit.simd import (
    LANES,
    Vector,
    convert,
    count_bits,
    gather,
    lanes_less,
    load,
    permute,
    reinterpret,
    store,
)

# For each set of lanes, as bits: those lanes in order, and then the others.
_LANES_FIRST = np.argsort(~np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1, kind="stable").astype(
    np.uint8
)


@helper(noinline=True)
def partition(
    features: Features, forest: Forest, tree: int, node: int, rows: np.ndarray, spare: np.ndarray
) -> int:
    """Move the rows that go left to the front, keeping the order on both sides, and return their number."""
    rule = forest.nodes[tree, node]
    column, words, n_narrow = rule["column"], forest.subset[tree, node], len(features.codes)
    n_left, one = np.uint64(0), np.uint64(1)
    # Each row is written to both lists and only one of them moves on: a branch would be mispredicted.
    if rule["cut"] != SUBSET:
        codes, first = features.codes[column, features.n_before :], 0 if rule["blank_left"] else 1
        span = np.uint64(rule["cut"] + 1 - first)
        n_whole = len(rows) & -LANES
        for at in range(0, n_whole, LANES):
            shifted = (convert(gather(codes, 0, rows, at), np.int32) - first) & 0xFFFF
            goes_left, some = lanes_less(shifted, integer(span)), load(rows, at)
            store(rows, n_left, _lanes_first(some, goes_left))
            store(spare, at - integer(n_left), _lanes_first(some, goes_left ^ ((1 << LANES) - 1)))
            n_left += np.uint64(count_bits(goes_left))
        for position in range(n_whole, len(rows)):
            row = rows[np.uint64(position)]
            rows[n_left] = spare[np.uint64(position) - n_left] = row
            n_left += np.uint64(np.uint64((integer(codes[row]) - first) & 0xFFFF) < span)
    else:
        for position in range(len(rows)):
            row = rows[np.uint64(position)]
            rows[n_left] = spare[np.uint64(position) - n_left] = row
            if column < n_narrow:
                code = np.uint64(features.codes[column, features.n_before + row])
            else:
                code = np.uint64(features.wide_codes[column - n_narrow, features.n_before + row])
            n_left += (words[code >> np.uint64(6)] >> (code & np.uint64(63))) & one
    right = rows[n_left:]
    for position in range(len(right)):
        right[position] = spare[position]
    return integer(n_left)


@inlined
def _lanes_first(rows: Vector, lanes: int) -> Vector:
    return reinterpret(permute(reinterpret(rows, np.float32), load(_LANES_FIRST, lanes * LANES)), np.uint32)


@helper(noinline=True)
def mark_rows(leaf_of: np.ndarray, rows: np.ndarray, node: int) -> None:
    for position in range(len(rows)):
        leaf_of[rows[position]] = node


@helper
def find_leaves(
    features: Features,
    forest: Forest,
    tree: int,
    rows: np.ndarray,
    spare: np.ndarray,
    ends: np.ndarray,
    leaf_of: np.ndarray,
) -> None:
    """Write each row's leaf to `leaf_of`. `ends` is scratch, with an int64 for every depth."""
    nodes = forest.nodes[tree]
    node, begin, ends[0] = integer(0), integer(0), len(rows)
    while True:
        depth = integer(nodes[node]["depth"])
        if nodes[node]["left"] != LEAF:
            ends[depth + 1] = begin + partition(
                features, forest, tree, node, rows[begin : ends[depth]], spare
            )
            node = integer(nodes[node]["left"])
            continue
        mark_rows(leaf_of, rows[begin : ends[depth]], node)
        begin = ends[depth]
        while node > 0 and node % 2 == 0:  # Right children have even slots.
            node, depth = integer(nodes[node]["parent"]), depth - 1
        if node == 0:
            return
        node, ends[depth] = node + 1, ends[depth - 1]

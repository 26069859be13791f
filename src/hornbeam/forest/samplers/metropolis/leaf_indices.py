"""Each row's leaf in one tree.

A row's *leaf index* is the rank of its leaf from left to right. The rows under any node therefore have a
`Span` of neighbouring indices, which a vector unit tests 32 rows at a time. Indices depend on the tree
alone, so indices that were kept and indices that were worked out again are the same.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.samplers.trees import (
    LEAF,
    SUBSET,
    Features,
    Forest,
    in_subset,
    integer,
    next_in_preorder,
)
from hornbeam.jit import helper, inlined
from hornbeam.jit.simd import LANES, WIDE, convert, count_bits, if_less, lanes_less, load, splat, store

_BLOCK = 8192  # rows. Their indices and marks stay in the first cache, and their count fits 16 bits.
_NO_CODE = 255  # above every cut

# For each 8-bit mask, the positions of its set bits, and after them the rest.
_SET_BITS_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(LANES) & 1, kind="stable").astype(np.uint8)


class Span(NamedTuple):
    """A node, and the indices of the leaves under it."""

    node: int
    first: int
    n_leaves: int


@helper(optsize=True, noinline=True)
def list_leaves(nodes: np.ndarray, leaves: np.ndarray) -> int:
    """Write a tree's leaves from left to right, and return their number."""
    node = n_leaves = integer(0)
    while node >= 0:
        if nodes[node]["left"] == LEAF:
            leaves[n_leaves] = node
            n_leaves += 1
        node = next_in_preorder(nodes, node, 0)
    return n_leaves


@inlined
def mark_right(
    features: Features, forest: Forest, tree: int, span: Span, indices: np.ndarray, right: np.ndarray
) -> int:
    """Set `right` to 1 at the span's rows that its node's rule sends right, else to 0, and count them."""
    n_right = 0
    for begin in range(0, len(indices), _BLOCK):
        block = slice(begin, begin + _BLOCK)
        n_right += _mark_block(features, forest, tree, span, begin, indices[block], right[block])
    return n_right


@helper(noinline=True)
def _mark_block(
    features: Features,
    forest: Forest,
    tree: int,
    span: Span,
    begin: int,
    indices: np.ndarray,
    right: np.ndarray,
) -> int:
    rule, words = forest.nodes[tree, span.node], forest.subset[tree, span.node]
    column, n_narrow, at = rule["column"], len(features.codes), features.n_before + begin
    first, last = indices.dtype.type(span.first), indices.dtype.type(span.first + span.n_leaves - 1)
    if rule["cut"] != SUBSET:
        codes, cut = features.codes[column, at:], np.uint8(rule["cut"])
        blank = np.uint8(_NO_CODE if rule["blank_left"] else 0)
        for row in range(len(indices)):
            is_inside = (indices[row] >= first) & (indices[row] <= last)
            right[row] = is_inside & ((codes[row] > cut) | (codes[row] == blank))
    else:
        whole = len(indices) // WIDE * WIDE if features.n_bins[column] <= 32 else 0
        bits = splat(np.uint32(~words[0] & np.uint64(0xFFFFFFFF)), WIDE)
        for start in range(0, whole, WIDE):
            shifts = convert(load(features.codes[column], at + start, WIDE), np.uint32)
            offsets = load(indices, start, WIDE) - first  # An index below the span wraps round.
            store(right, start, if_less(offsets, span.n_leaves, convert(bits >> shifts, np.uint8) & 1, 0))
        for row in range(whole, len(indices)):
            if column < n_narrow:
                code = integer(features.codes[column, at + row])
            else:
                code = integer(features.wide_codes[column - n_narrow, at + row])
            right[row] = (indices[row] >= first) & (indices[row] <= last) & (not in_subset(words, code))
    n_right = np.uint16(0)
    for row in range(len(indices)):
        n_right = np.uint16(n_right + right[row])
    return integer(n_right)


@helper(noinline=True)
def renumber_leaves(indices: np.ndarray, span: Span, right: np.ndarray, n_leaves: int) -> None:
    """Replace the span's leaves by one leaf, or by the two that `right` tells apart, in `indices`."""
    index = indices.dtype.type
    first, last = index(span.first), index(span.first + span.n_leaves - 1)
    removed, added = index(span.n_leaves - 1), index(n_leaves - 1)
    second = index(first + added)
    for row in range(len(indices)):
        old, inside = indices[row], second if right[row] else first
        outside = old if old < first else index(index(max(old, last) - removed) + added)
        indices[row] = inside if (old >= first) & (old <= last) else outside


@helper(noinline=True)
def find_indices(
    features: Features, forest: Forest, tree: int, indices: np.ndarray, right: np.ndarray, counts: np.ndarray
) -> None:
    """Work out every row's index, and each leaf's number of rows, by applying the splits in turn.

    On the way down, a row has the index of the first leaf under its node.
    """
    nodes = forest.nodes[tree]
    for leaf in range(_count_leaves(nodes, 0)):
        counts[leaf] = 0 if leaf else len(indices)
    for begin in range(0, len(indices), _BLOCK):
        block, node, first = indices[begin : begin + _BLOCK], integer(0), integer(0)
        for row in range(len(block)):
            block[row] = 0
        while node >= 0:
            if nodes[node]["left"] == LEAF:
                first += 1
            else:
                n_right = _mark_block(
                    features, forest, tree, Span(node, first, integer(1)), begin, block, right
                )
                on_left = indices.dtype.type(_count_leaves(nodes, nodes[node]["left"]))
                for row in range(len(block)):
                    block[row] += on_left if right[row] else indices.dtype.type(0)
                counts[first] -= n_right
                counts[first + on_left] += n_right
            node = next_in_preorder(nodes, node, 0)


@helper
def _count_leaves(nodes: np.ndarray, top: int) -> int:
    node, n_leaves = top, 0
    while node >= 0:
        n_leaves += integer(nodes[node]["left"] == LEAF)
        node = next_in_preorder(nodes, node, top)
    return n_leaves


@helper(noinline=True)
def list_rows(indices: np.ndarray, span: Span, rows: np.ndarray) -> int:
    """Write the span's rows in order to `rows` (uint32, as long as `indices`), and return their number."""
    n_rows, whole = 0, len(indices) // LANES * LANES
    for start in range(0, whole, LANES):
        # An index below the span wraps round to a large number.
        is_inside = lanes_less(convert(load(indices, start), np.uint32) - span.first, span.n_leaves)
        store(rows, n_rows, convert(load(_SET_BITS_FIRST, is_inside * LANES), np.uint32) + start)
        n_rows += count_bits(is_inside)
    for row in range(whole, len(indices)):
        rows[n_rows] = row
        n_rows += span.first <= indices[row] < span.first + span.n_leaves
    return n_rows

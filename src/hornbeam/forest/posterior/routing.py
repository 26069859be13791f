"""Finding the leaves of 512 rows at once, with one bit for each row and no branch on the data.

1. Each distinct rule of the forest gets a *mask* of the rows that it sends right.
2. Number a tree's leaves from the left, and let `past[k]` be the rows whose leaf is k or later. A split over
   the leaves [low, high), whose right child starts at leaf `middle`, gives
   `past[middle] = past[high] | (past[low] & sent_right)`.
3. Bit j of a row's leaf number flips at every multiple of 2^j, so it is the XOR of those `past[k]`.
4. Transposing eight such masks gives each row a byte of its leaf number.

Row r of a block is bit r // 64 of byte r % 64 of a mask, which leaves step 4's bytes in row order.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.forest.posterior.draws import CUT_BLANK_LEFT, LEAF_NODE, SUBSET_SPLIT, Shapes, right_children
from hornbeam.jit import Array1, Array2, Out1, Out2, bundle, helper, inlined, kernel
from hornbeam.jit.simd import LANES, Vector, count_bits, load, lowest_bit, splat, store
from hornbeam.table.codes import Binned

BLOCK_ROWS = 64 * LANES
MASK_BYTES = 8 * LANES

# A column has at most 2 x 256 cuts. As many slots hold every subset of up to 9 codes.
_RULES_PER_COLUMN = 512
_FEW_CODES = 9
_CACHE_LINE = 64
_NONE, _ALL = np.uint64(0), ~np.uint64(0)


@bundle
class Routes(NamedTuple):
    """A forest's shapes, arranged for the steps above."""

    start: Array1[np.int64]  # (shapes + 1,): each shape's first split
    splits: Array2[np.uint32]  # (splits, 4), in preorder: the rule's mask, low, middle, high
    rules: Array2[np.int32]  # (distinct rules, 3), by column: its mask, then `Shapes.kind` and `Shapes.rule`
    column_start: Array1[np.int64]  # (columns + 1,): each column's first rule
    subsets: Array1[np.uint64]  # as in `Shapes`


@bundle
class Masks(NamedTuple):
    """One thread's working memory. Each row of a two-dimensional array is a mask."""

    sent_right: Out2[np.uint64]  # (distinct rules, LANES)
    past: Out2[np.uint64]  # (the most leaves + 1, LANES)
    with_code: Out2[np.uint64]  # (the most codes, LANES); empty between columns
    with_code_bytes: Out2[np.uint8]  # the same memory as uint8
    codes_present: Out1[np.uint64]  # a bit for each code; empty between columns


def plan_routes(shapes: Shapes, n_bins: np.ndarray) -> Routes:
    start = (shapes.start - np.arange(len(shapes.start))) // 2
    splits, rule_nodes = np.empty((start[-1], 4), np.uint32), np.empty(start[-1], np.int32)
    scratch = np.empty(len(shapes.kind), np.int32), np.zeros(len(n_bins) * _RULES_PER_COLUMN, np.int32)
    right = right_children(shapes.start, shapes.kind)
    rule_nodes = rule_nodes[: _list_splits(shapes, right, n_bins, scratch, splits, rule_nodes)]
    by_column = np.argsort(shapes.column[rule_nodes], kind="stable")
    nodes = rule_nodes[by_column]
    rules = np.stack([by_column, shapes.kind[nodes], shapes.rule[nodes]], axis=1).astype(np.int32)
    column_start = np.searchsorted(shapes.column[nodes], np.arange(len(n_bins) + 1))
    return Routes(start, splits, rules, column_start, shapes.subsets)


def allocate_masks(routes: Routes, n_bins: np.ndarray, max_leaves: int | None = None) -> Masks:
    """`max_leaves` is `most_leaves(routes)`, if the caller has kept it."""
    n_rules, n_past, n_codes = len(routes.rules), (max_leaves or most_leaves(routes)) + 1, int(n_bins.max())
    memory = aligned_empty((n_rules + n_past + n_codes + 1, LANES), np.uint64)
    memory[n_rules:] = 0
    with_code = memory[n_rules + n_past :]
    return Masks(
        sent_right=memory[:n_rules],
        past=memory[n_rules : n_rules + n_past],
        with_code=with_code,
        with_code_bytes=with_code.view(np.uint8),
        codes_present=np.zeros(n_codes // 64 + 1, np.uint64),
    )


def most_leaves(routes: Routes) -> int:
    return int(np.diff(routes.start).max()) + 1


def aligned_empty(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


@kernel(optsize=True)
def _list_splits(
    shapes: Shapes,
    right: Array1[np.int32],
    n_bins: Array1[np.int32],
    scratch: tuple[Out1[np.int32], Out1[np.int32]],
    splits: Out2[np.uint32],
    rule_nodes: Out1[np.int32],
) -> int:
    """Fill `Routes.splits`, and for each mask a node that has its rule. Return the number of masks."""
    high_of, known_masks = scratch  # by node; by rule, 1 + the number of its mask once it has one
    split = n_masks = 0
    for shape in range(len(shapes.start) - 1):
        root, end = shapes.start[shape], shapes.start[shape + 1]
        low, high_of[root] = 0, (end - root + 1) // 2
        for node in range(root, end):
            if shapes.kind[node] == LEAF_NODE:
                low += 1
                continue
            middle = low + (right[node] - node) // 2
            high_of[node + 1], high_of[right[node]] = middle, high_of[node]
            column, rule = shapes.column[node], np.int64(shapes.rule[node])
            slot = np.int64(column) * _RULES_PER_COLUMN
            if shapes.kind[node] != SUBSET_SPLIT:
                slot += 2 * rule + (shapes.kind[node] == CUT_BLANK_LEFT)
            elif n_bins[column] <= _FEW_CODES:
                slot += np.int64(shapes.subsets[rule] & np.uint64(_RULES_PER_COLUMN - 1))
            else:
                known_masks[slot] = 0  # Subsets of many codes seldom recur, so each gets a mask of its own.
            if known_masks[slot] == 0:
                rule_nodes[n_masks] = node
                n_masks += 1
                known_masks[slot] = n_masks
            splits[split, 0], splits[split, 1] = known_masks[slot] - 1, low
            splits[split, 2], splits[split, 3] = middle, high_of[node]
            split += 1
    return n_masks


@kernel(optsize=True)
def mask_rules(routes: Routes, binned: Binned, first_row: int, n_rows: int, masks: Masks) -> None:
    """Step 1: fill `masks.sent_right` for at most a block of rows. Its spare rows go left everywhere."""
    code_bytes, present, n_narrow = masks.with_code_bytes, masks.codes_present, len(binned.codes)
    for column in range(len(binned.n_bins)):
        first, end = routes.column_start[column], routes.column_start[column + 1]
        if first == end:
            continue
        for row in range(n_rows):
            if column < n_narrow:
                code = np.uint64(binned.codes[column, first_row + row])
            else:
                code = np.uint64(binned.wide_codes[column - n_narrow, first_row + row])
            code_bytes[code, row % MASK_BYTES] |= np.uint8(1 << (row // MASK_BYTES))
            present[code >> np.uint64(6)] |= np.uint64(1) << (code & np.uint64(63))
        if routes.rules[first, 1] == SUBSET_SPLIT:
            _mask_subsets(routes, first, end, binned.n_bins[column], masks)
        else:
            _mask_cuts(routes, first, end, binned.n_bins[column], masks)


@helper(optsize=True)
def _mask_cuts(routes: Routes, first: int, end: int, n_bins: int, masks: Masks) -> None:
    with_code = masks.with_code
    blanks, from_code = load(with_code, 0), splat(_NONE)
    for code in range(n_bins - 1, 0, -1):
        from_code = from_code | load(with_code, code * LANES)
        store(with_code, code * LANES, from_code)
    for rule in range(first, end):
        mask, kind, cut = routes.rules[rule, 0], routes.rules[rule, 1], routes.rules[rule, 2]
        above = load(with_code, (cut + 1) * LANES)
        store(masks.sent_right, np.int64(mask) * LANES, above if kind == CUT_BLANK_LEFT else above | blanks)
    for code in range(n_bins):
        store(with_code, code * LANES, splat(_NONE))
    for word in range((n_bins + 63) // 64):
        masks.codes_present[word] = 0


@helper(optsize=True)
def _mask_subsets(routes: Routes, first: int, end: int, n_bins: int, masks: Masks) -> None:
    """Mask a category's rules. Only the codes in the block are visited, since there may be thousands."""
    with_code, present, n_words = masks.with_code, masks.codes_present, (n_bins + 63) // 64
    for rule in range(first, end):
        sent_right = splat(_NONE)
        for word in range(n_words):
            codes = present[word] & ~routes.subsets[routes.rules[rule, 2] + word]
            while codes:
                sent_right = sent_right | load(with_code, (64 * word + lowest_bit(codes)) * LANES)
                codes &= codes - np.uint64(1)
        store(masks.sent_right, np.int64(routes.rules[rule, 0]) * LANES, sent_right)
    for word in range(n_words):
        while present[word]:
            store(with_code, (64 * word + lowest_bit(present[word])) * LANES, splat(_NONE))
            present[word] &= present[word] - np.uint64(1)


@inlined
def mask_leaves(routes: Routes, shape: int, masks: Masks) -> None:
    """Step 2: fill `masks.past`."""
    splits, past = routes.splits, masks.past
    first, end = routes.start[shape], routes.start[shape + 1]
    store(past, 0, splat(_ALL))
    store(past, (end - first + 1) * LANES, splat(_NONE))
    for split in range(np.uint64(first), np.uint64(end)):
        sent_right = load(masks.sent_right, np.int64(splits[split, 0]) * LANES)
        past_low = load(past, np.int64(splits[split, 1]) * LANES)
        past_high = load(past, np.int64(splits[split, 3]) * LANES)
        store(past, np.int64(splits[split, 2]) * LANES, past_high | (past_low & sent_right))


@inlined
def first_rows_leaf(routes: Routes, shape: int, masks: Masks) -> int:
    """The leaf of a block's only row. Sending one row down the tree is quicker than steps 2 to 4."""
    split, leaf = routes.start[shape], 0
    end = routes.start[shape + 1] - split + 1
    while end - leaf > 1:
        middle = int(routes.splits[split, 2])
        if masks.sent_right[routes.splits[split, 0], 0] & np.uint64(1):
            split, leaf = split + middle - leaf, middle
        else:
            split, end = split + 1, middle
    return leaf


@helper
def number_leaves(past: np.ndarray, n_leaves: int, byte: int, out: np.ndarray, at: int) -> None:
    """Steps 3 and 4: write one byte of each row's leaf number to the words of `out` from `at` on."""
    unit, bit = 1 << (8 * byte), splat(_NONE)
    for leaf in range(256 * unit, n_leaves, 256 * unit):
        bit = bit ^ load(past, leaf * LANES)
    b7 = _next_bit(past, n_leaves, 128 * unit, bit)
    b6 = _next_bit(past, n_leaves, 64 * unit, b7)
    b5 = _next_bit(past, n_leaves, 32 * unit, b6)
    b4 = _next_bit(past, n_leaves, 16 * unit, b5)
    b3 = _next_bit(past, n_leaves, 8 * unit, b4)
    b2 = _next_bit(past, n_leaves, 4 * unit, b3)
    b1 = _next_bit(past, n_leaves, 2 * unit, b2)
    b0 = _next_bit(past, n_leaves, unit, b1)
    (b0, b4), (b1, b5) = _swap_bits(b0, b4, 4), _swap_bits(b1, b5, 4)
    (b2, b6), (b3, b7) = _swap_bits(b2, b6, 4), _swap_bits(b3, b7, 4)
    (b0, b2), (b1, b3) = _swap_bits(b0, b2, 2), _swap_bits(b1, b3, 2)
    (b4, b6), (b5, b7) = _swap_bits(b4, b6, 2), _swap_bits(b5, b7, 2)
    (b0, b1), (b2, b3) = _swap_bits(b0, b1, 1), _swap_bits(b2, b3, 1)
    (b4, b5), (b6, b7) = _swap_bits(b4, b5, 1), _swap_bits(b6, b7, 1)
    for eighth, numbers in enumerate((b0, b1, b2, b3, b4, b5, b6, b7)):
        store(out, at + eighth * LANES, numbers)


@inlined
def _next_bit(past: np.ndarray, n_leaves: int, step: int, bit: Vector) -> Vector:
    """The leaf numbers' bit that is worth `step`, from the bit above it, which has the even multiples."""
    leaf = step
    while leaf < n_leaves:
        bit = bit ^ load(past, leaf * LANES)
        leaf += 2 * step
    return bit


@helper
def _swap_bits(first: Vector, second: Vector, distance: int) -> tuple[Vector, Vector]:
    """A step of an 8 x 8 bit transpose: one mask's high bits for the other's low bits."""
    low_bits = _ALL // np.uint64((1 << distance) + 1)  # 0x0F0F..., 0x3333... or 0x5555...
    differ = ((first >> distance) ^ second) & low_bits
    return first ^ (differ << distance), second ^ differ


@kernel(optsize=True)
def count_leaves(routes: Routes, masks: Masks, digits: Out2[np.uint64], counts: Out1[np.int64]) -> None:
    """Add to each leaf's count its rows of a block, where a row in the mask `digits[k]` counts 2^k."""
    past = masks.past
    for shape in range(len(routes.start) - 1):
        mask_leaves(routes, shape, masks)
        for digit in range(len(digits)):
            for leaf in range(routes.start[shape + 1] - routes.start[shape] + 1):
                rows = 0
                for word in range(LANES):
                    rows += count_bits((past[leaf, word] ^ past[leaf + 1, word]) & digits[digit, word])
                counts[routes.start[shape] + shape + leaf] += rows << digit

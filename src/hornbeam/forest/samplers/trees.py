"""Working trees: the forest as a sampler holds and changes it.

Every tree has the same number of slots. Slot 0 is the root, and children are allotted in pairs, so a
right child is `left + 1`. Pruning may leave free pairs below `size`, so a child can precede its parent.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from hornbeam.forest.posterior.draws import subset_words
from hornbeam.jit import Array1, Array2, Out1, Out2, Out3, bundle, helper
from hornbeam.table.codes import Binned

LEAF = -1  # `left` of a leaf
FREE = -2  # `left` of a slot that is not in use
SUBSET = -1  # `cut` of a split on a category

DEPTHS = 256  # A node's depth is below this.

NODE = np.dtype(
    [
        ("column", np.int32),
        ("left", np.int16),
        ("parent", np.int16),  # -1 at the root
        ("cut", np.int16),  # Codes 1..cut go left.
        ("depth", np.uint8),
        ("blank_left", np.bool_),  # Where a cut sends code 0; a subset has a bit for it.
    ],
    align=True,
)

# Numba compiles a kernel afresh for each narrow integer type and each literal that it is called with.
integer: Callable[[Any], Any] = np.int64

WORD = 8  # So many codes of a row are read at once.

_MAX_SUBSET_WORDS = 1 << 25


@bundle
class Features(NamedTuple):
    """The training rows' codes as in `Binned`, with what samplers need besides."""

    codes: Array2[np.uint8]  # (narrow columns, rows)
    wide_codes: Array2[np.uint16]  # (wide categories, rows)
    n_bins: Array1[np.int32]  # (columns,)
    is_category: Array1[np.bool_]  # (columns,)
    has_blank: Array1[np.bool_]  # (columns,)
    # uint8 (rows, whole words of narrow columns): `codes` transposed, which speeds up histograms; or empty
    by_row: Array2[np.uint8] = np.empty((0, 0), np.uint8)
    # Rows of `codes` and `wide_codes` that belong to another `part`, and that a sampler skips.
    n_before: int = 0
    n_after: int = 0

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1] - self.n_before - self.n_after

    @classmethod
    def of(cls, binned: Binned, *, twice: bool = True) -> Self:
        least = np.concatenate(
            [binned.codes.min(axis=1, initial=1), binned.wide_codes.min(axis=1, initial=1)]
        )
        return cls(*binned, has_blank=least == 0).with_row_major_copy(twice)

    def take(self, rows: np.ndarray, *, in_place: bool = False) -> "Features":
        take = Binned.take_in_place if in_place else Binned.take
        return Features(*take(Binned(*self[:4]), rows), self.has_blank).with_row_major_copy(
            self.by_row.size > 0
        )

    def part(self, first: int, end: int) -> Self:
        """A run of the rows, which shares their memory."""
        return self._replace(by_row=self.by_row[first:end], n_before=first, n_after=self.n_rows - end)

    def with_row_major_copy(self, is_allowed: bool = True) -> Self:
        """The features with `by_row` filled, if there is memory for it."""
        if not is_allowed:
            return self
        n_narrow, n_rows = self.codes.shape
        by_row = np.zeros((n_rows, -(-n_narrow // WORD) * WORD), np.uint8)
        by_row[:, :n_narrow] = self.codes.T
        return self._replace(by_row=by_row)


@bundle
class Forest(NamedTuple):
    """A forest's working trees."""

    nodes: Annotated[Out2[np.void], NODE]  # (trees, slots)
    size: Out1[np.int32]  # (trees,): no slot from here on is in use
    subset: Out3[np.uint64]  # (trees, slots, words): code c goes left if bit c % 64 of word c // 64 is set
    value: Out3[np.float64]  # (trees, slots, outputs): what a leaf adds to the fit; a gamma leaf's log


def make_forest(n_trees: int, features: Features, *, n_outputs: int = 1, max_leaves: int = 2048) -> Forest:
    """A forest of single leaves of value 0. Categories of very many levels lower `max_leaves`."""
    words = int(subset_words(features.n_bins[features.is_category]).max(initial=0))
    max_leaves = min(max_leaves, max(64, _MAX_SUBSET_WORDS // (2 * n_trees * max(words, 1))))
    slots = 2 * max_leaves - 1
    nodes = np.zeros((n_trees, slots), NODE)
    nodes["left"][:, 0], nodes["parent"][:, 0] = LEAF, -1
    subset = np.zeros((n_trees, slots, words), np.uint64)
    return Forest(nodes, np.ones(n_trees, np.int32), subset, np.zeros((n_trees, slots, n_outputs)))


def copy_trees(source: Forest, target: Forest, trees: slice) -> None:
    """Copy some trees into a forest of the same shape, leaving the memory of unused slots untouched."""
    target.size[trees] = source.size[trees]
    used = trees, slice(source.size[trees].max())
    target.nodes[used], target.subset[used], target.value[used] = (
        source.nodes[used],
        source.subset[used],
        source.value[used],
    )


def count_splits_by_column(forest: Forest, n_columns: int) -> np.ndarray:
    """How many splits use each column."""
    nodes = forest.nodes[:, : forest.size.max()]
    is_split = (np.arange(nodes.shape[1]) < forest.size[:, None]) & (nodes["left"] >= 0)
    return np.bincount(nodes["column"][is_split], minlength=n_columns)


@helper(optsize=True)
def add_children(forest: Forest, tree: int, node: int) -> int:
    """Give a leaf two children and return the left, or -1 if the tree is full. The caller sets the rule."""
    nodes = forest.nodes[tree]
    left = integer(1)
    while left < forest.size[tree] and nodes[left]["left"] != FREE:
        left += 2
    if left >= len(nodes):
        return -1
    forest.size[tree] = np.maximum(forest.size[tree], left + 2)
    nodes[node]["left"] = left
    for child in range(left, left + 2):
        nodes[child]["left"] = LEAF
        nodes[child]["parent"] = node
        nodes[child]["depth"] = nodes[node]["depth"] + 1
    return left


@helper
def prune_to_leaf(forest: Forest, tree: int, top: int) -> None:
    """Make a node a leaf, and free everything below it."""
    nodes = forest.nodes[tree]
    node = integer(top)
    while nodes[top]["left"] != LEAF:
        left = integer(nodes[node]["left"])
        if nodes[left]["left"] != LEAF:
            node = left
        elif nodes[left + 1]["left"] != LEAF:
            node = left + 1
        else:
            nodes[left]["left"] = FREE
            nodes[left + 1]["left"] = FREE
            nodes[node]["left"] = LEAF
            node = integer(nodes[node]["parent"])
    while nodes[forest.size[tree] - 1]["left"] == FREE:
        forest.size[tree] -= 1


@helper
def in_subset(words: np.ndarray, code: int) -> bool:
    return (words[code >> 6] >> np.uint64(code & 63)) & np.uint64(1) != 0


@helper
def add_to_subset(words: np.ndarray, code: int) -> None:
    words[code >> 6] |= np.uint64(1) << np.uint64(code & 63)


@helper
def next_in_preorder(nodes: np.ndarray, node: int, top: int) -> int:
    """The node after this one in the subtree of `top`, or -1."""
    if nodes[node]["left"] != LEAF:
        return integer(nodes[node]["left"])
    while node != top and node % 2 == 0:  # Left children have odd slots.
        node = integer(nodes[node]["parent"])
    return -1 if node == top else node + 1

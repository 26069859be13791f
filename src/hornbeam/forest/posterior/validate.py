"""Checking stored draws. Kernels do not check their indices, so draws from a file come through here first."""

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.posterior.draws import (
    LEAF_NODE,
    MAX_ENTRIES,
    SUBSET_SPLIT,
    ForestDraws,
    Shapes,
    subset_words,
)
from hornbeam.forest.posterior.linear import Basis


def require(holds: object, cause: str) -> None:
    if not holds:
        raise InputError(cause)


def require_array(array: np.ndarray, name: str, dtype: type, shape: tuple[int | None, ...]) -> None:
    """Check the type, the shape (None is any length) and, for floats, that all are finite."""
    fits = array.ndim == len(shape) and all(
        n in (None, had) for n, had in zip(shape, array.shape, strict=True)
    )
    require(array.dtype == dtype and fits, f"the array {name!r} has the wrong type or size")
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"the array {name!r} is not finite")


def validate_draws(forest: ForestDraws, n_bins: np.ndarray, is_category: np.ndarray) -> None:
    """Raise `InputError` unless these are whole trees whose rules suit these features."""
    shapes = forest.shapes
    require_array(shapes.start, "start", np.int64, (None,))
    require_array(shapes.kind, "kind", np.uint8, (None,))
    require_array(shapes.column, "column", np.int32, shapes.kind.shape)
    require_array(shapes.rule, "rule", np.int32, shapes.kind.shape)
    require_array(shapes.subsets, "subsets", np.uint64, (None,))
    require_array(forest.shape_of, "shape_of", np.int32, (None, None))
    require_array(forest.values, "values", np.float32, (None, None))
    _validate_structure(shapes)
    _validate_rules(shapes, n_bins, is_category)
    require(forest.shape_of.size and forest.n_outputs, "the forest is empty")
    require(_within(forest.shape_of, len(shapes.start) - 1), "a draw names a tree that is not there")
    require(forest.leaf_counts().sum() == len(forest.values), "the leaf values do not match the trees")


def validate_linear(basis: Basis, coefficients: np.ndarray) -> None:
    require_array(basis.slot, "slot", np.int32, (basis.start[-1],))
    require_array(basis.value, "value", np.float64, (basis.start[-1],))
    require_array(coefficients, "coefficients", np.float32, (None, None, None))
    require(_within(basis.slot, len(coefficients)), "a code names a coefficient that is not there")


def _validate_structure(shapes: Shapes) -> None:
    start, n_nodes = shapes.start, len(shapes.kind)
    require(
        len(start) > 1
        and start[0] == 0
        and start[-1] == n_nodes <= MAX_ENTRIES
        and np.all(start[1:] > start[:-1]),
        "the trees do not tile the nodes",
    )
    require(np.all(shapes.kind <= SUBSET_SPLIT), "a node is of no known kind")
    # A tree in preorder ends at the first node where its leaves outnumber its splits.
    surplus = np.cumsum(np.where(shapes.kind == LEAF_NODE, np.int8(1), np.int8(-1)), dtype=np.int64)
    ends = np.flatnonzero(np.diff(np.maximum.accumulate(np.maximum(surplus, 0)), prepend=0))
    require(np.array_equal(ends + 1, start[1:]), "a tree has a split without two children, or spare nodes")


def _validate_rules(shapes: Shapes, n_bins: np.ndarray, is_category: np.ndarray) -> None:
    require(_within(shapes.column, len(n_bins)), "a split names a column that is not there")
    is_split = shapes.kind != LEAF_NODE
    column, is_subset = shapes.column[is_split], shapes.kind[is_split] == SUBSET_SPLIT
    require(np.array_equal(is_subset, is_category[column]), "a split does not suit its column's kind")
    limits = np.where(is_category, len(shapes.subsets) - subset_words(n_bins) + 1, n_bins)
    require(_within(shapes.rule[is_split], limits[column]), "a split's rule is out of range")


def _within(indices: np.ndarray, limit: int | np.ndarray) -> bool:
    return bool(np.all((indices >= 0) & (indices < limit)))

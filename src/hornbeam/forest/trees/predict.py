"""Evaluating stored draws on binned rows."""

import numpy as np

from hornbeam.forest.trees.draws import CUT_BLANK_LEFT, LEAF, SUBSET, ForestDraws, right_children
from hornbeam.jit import kernel
from hornbeam.table.binning import Binned


def sum_trees(forest: ForestDraws, binned: Binned) -> np.ndarray:
    """The sum of the leaves that each row reaches, as (rows, outputs, draws)."""
    shapes = forest.shapes
    codes = np.ascontiguousarray(np.concatenate([binned.codes, binned.wide_codes]).T)
    leaves_before = np.concatenate([[0], np.cumsum(shapes.kind == LEAF)])
    right = right_children(shapes.start, shapes.kind)
    return _walk(forest, right, leaves_before, forest.first_leaves(), codes)


@kernel
def _walk(
    forest: ForestDraws, right: np.ndarray, leaves_before: np.ndarray, first: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    start, kind, column, rule, subsets = forest.shapes
    sums = np.zeros((len(codes), forest.values.shape[1], len(first)))
    for draw in range(len(first)):
        for tree in range(first.shape[1]):
            root = start[forest.shape_of[draw, tree]]
            for row in range(len(codes)):
                node = root
                while kind[node] != LEAF:
                    code = np.int64(codes[row, column[node]])
                    if kind[node] == SUBSET:
                        left = (np.int64(subsets[rule[node] + code // 64]) >> (code % 64)) & 1 == 1
                    else:
                        left = code <= rule[node] if code else kind[node] == CUT_BLANK_LEFT
                    node = node + 1 if left else right[node]
                leaf = first[draw, tree] + leaves_before[node] - leaves_before[root]
                for output in range(sums.shape[1]):
                    sums[row, output, draw] += forest.values[leaf, output]
    return sums

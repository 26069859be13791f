import pickle

import numpy as np
import pytest

from hornbeam.forest.posterior.draws import (
    CUT_BLANK_LEFT,
    LEAF_NODE,
    SUBSET_SPLIT,
    join_chains,
    right_children,
)
from tests.forest.posterior.random_forests import Split, random_chain, record, slow_draws

N_BINS = np.array([256, 3, 10, 700])
IS_CATEGORY = [False, False, True, True]


def read_back(draws, row):
    """(outputs, draws) by walking the stored arrays as the file format describes them."""
    start, kind, column, rule, subsets = draws.shapes
    right, first_leaves = right_children(start, kind), draws.first_leaves()
    sums = np.zeros((draws.n_outputs, draws.n_draws))
    for (draw, tree), shape in np.ndenumerate(draws.shape_of):
        node = start[shape]
        while kind[node] != LEAF_NODE:
            code = int(row[column[node]])
            if kind[node] == SUBSET_SPLIT:
                left = int(subsets[rule[node] + code // 64]) >> code % 64 & 1
            else:
                left = code <= rule[node] if code else kind[node] == CUT_BLANK_LEFT
            node = node + 1 if left else right[node]
        sums[:, draw] += draws.values[
            first_leaves[draw, tree] + np.sum(kind[start[shape] : node] == LEAF_NODE)
        ]
    return sums


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_joined_chains_hold_the_trees_that_were_recorded(n_outputs):
    rng = np.random.default_rng(n_outputs)
    chains = [random_chain(rng, N_BINS, IS_CATEGORY, n_outputs=n_outputs) for _ in range(3)]
    draws = pickle.loads(pickle.dumps(join_chains([record(chain, N_BINS) for chain in chains])))
    rows = rng.integers(N_BINS, size=(20, 4))
    expected = slow_draws([forest for chain in chains for forest in chain], rows)
    np.testing.assert_allclose([read_back(draws, row) for row in rows], expected)


def test_a_shape_is_shared_until_any_part_of_a_rule_changes():
    def stump(column, codes, cut):
        return Split(column, frozenset(codes), cut, np.ones(1), np.zeros(1))

    trees = [
        *[stump(0, [1, 2], 2)] * 2,
        stump(0, [0, 1, 2], 2),
        stump(0, [0, 1], 1),
        stump(1, [0, 1], 1),
        *[stump(3, [1, 699], None)] * 2,
        stump(3, [1, 698], None),
    ]
    draws = record([[tree] for tree in trees], N_BINS)
    assert draws.shape_of.ravel().tolist() == [0, 0, 1, 2, 3, 4, 4, 5]
    assert len(draws.shapes.subsets) == 2 * 11

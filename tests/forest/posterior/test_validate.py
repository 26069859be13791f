import itertools

import numpy as np
import pytest

from hornbeam.errors import InputError
from hornbeam.forest.posterior.draws import CUT_BLANK_LEFT, LEAF_NODE, ForestDraws, Shapes
from hornbeam.forest.posterior.validate import validate_draws
from tests.forest.posterior.random_forests import Split, record

N_BINS, IS_CATEGORY = np.array([5, 70]), np.array([False, True])


def two_splits():
    leaf = np.zeros(1)
    return record(
        [[Split(0, frozenset(), 2, Split(1, frozenset([3]), None, leaf, leaf), leaf), leaf]], N_BINS
    )


@pytest.mark.parametrize(
    ("name", "at", "value", "cause"),
    [
        ("start", 0, 1, "tile"),
        ("start", 1, 6, "tile"),
        ("start", 1, 3, "two children"),
        ("kind", 2, 4, "no known kind"),
        ("kind", 1, CUT_BLANK_LEFT, "does not suit"),
        ("column", 0, 2, "column that is not there"),
        ("column", 2, -1, "column that is not there"),
        ("rule", 0, 5, "out of range"),
        ("rule", 0, -1, "out of range"),
        ("rule", 1, 1, "out of range"),
        ("shape_of", 0, 2, "tree that is not there"),
        ("shape_of", 0, 1, "do not match"),
        ("values", 0, np.nan, "not finite"),
    ],
)
def test_each_kind_of_damage_is_named(name, at, value, cause):
    forest = two_splits()
    validate_draws(forest, N_BINS, IS_CATEGORY)
    (forest._asdict() | forest.shapes._asdict())[name].ravel()[at] = value
    with pytest.raises(InputError, match=cause):
        validate_draws(forest, N_BINS, IS_CATEGORY)


def test_exactly_the_catalan_number_of_node_sequences_are_trees():
    def is_valid(kinds):
        zeros = np.zeros(len(kinds), np.int32)
        shapes = Shapes(
            np.array([0, len(kinds)]), np.array(kinds, np.uint8), zeros, zeros, np.zeros(0, np.uint64)
        )
        values = np.zeros(((len(kinds) + 1) // 2, 1), np.float32)
        try:
            validate_draws(ForestDraws(shapes, np.zeros((1, 1), np.int32), values), N_BINS, IS_CATEGORY)
        except InputError:
            return False
        return True

    counts = [
        sum(map(is_valid, itertools.product([LEAF_NODE, CUT_BLANK_LEFT], repeat=n))) for n in range(1, 10)
    ]
    assert counts == [1, 0, 1, 0, 2, 0, 5, 0, 14]

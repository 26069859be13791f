"""What the compiler puts in place of Python's own functions and tuples, against the same code uncompiled."""

import itertools
import sys
from typing import NamedTuple

import numpy as np
import pytest

from hornbeam.jit import bundle, helper, kernel


@kernel
def extremes(one, other):
    return min(one, other), max(one, other), min(other, 3, one), max(-2, one, other)


@pytest.mark.parametrize(
    "numbers",
    [
        [-np.inf, -1.5, 0.0, 7.25, np.inf, np.nan],
        [-5, 0, 2**62],
        [np.uint32(1), np.uint32(2**32 - 1)],
        [np.int32(-4), np.uint8(200), 2.5],
    ],
)
def test_min_and_max_are_pythons(numbers):
    for pair in itertools.product(numbers, repeat=2):
        np.testing.assert_equal(extremes(*pair), extremes.py_func(*pair))


def test_int_truncates_and_widens():
    whole = kernel(lambda number: int(number) - 1)
    assert [whole(each) for each in (2.9, -2.9, True, np.uint32(0))] == [1, -3, 0, -1]


def test_empty_arrays_have_the_shape_and_type_asked_for():
    made = kernel(lambda n: (np.empty(n), np.empty((2, n), np.int32), np.empty((n, 0, 3), np.bool_)))
    assert [(each.shape, each.dtype) for each in made(np.int32(4))] == [
        ((4,), np.float64),
        ((2, 4), np.int32),
        ((4, 0, 3), np.bool_),
    ]
    with pytest.raises(ValueError, match="negative"):
        made(np.int32(-1))


@bundle
class Inner(NamedTuple):
    is_on: bool
    values: np.ndarray


@bundle
class Outer(NamedTuple):
    scale: float
    inner: Inner
    pair: tuple


@helper
def add_up(inner):
    is_on, values = inner
    return values[0] + values[1] if is_on else 0.0


@kernel
def scaled(outer, side):
    outer.inner.values[0] += 1
    return outer.scale * add_up(outer[1]) + add_up(outer.pair[side])


def test_a_bundle_shares_its_arrays_and_lets_them_go():
    values, pair = np.array([1.0, 2.0]), (Inner(False, np.ones(2)), Inner(True, np.ones(2)))
    outer = Outer(10.0, Inner(True, values), pair)
    scaled(outer, 0)
    references = [sys.getrefcount(each) for each in (values, pair[1].values)]
    assert [scaled(outer, side) for side in (0, 1)] == [50, 62]
    assert values.tolist() == [4, 2]
    assert [sys.getrefcount(each) for each in (values, pair[1].values)] == references

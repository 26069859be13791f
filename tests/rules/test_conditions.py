import itertools

import numpy as np
import pytest

from hornbeam.rules.conditions import Blank, Cut, Levels, Range, narrowed
from hornbeam.table.columns import Column

X, C = Column("x", "number"), Column("c", "category", ("a", "b", "blank", "x or y"))
NUMBERS, CODES = np.array([np.nan, 0, 1, 2, 3, 4, 5]), np.arange(6)  # Code 5 is an unseen level.
CONDITIONS = [
    (Range(X, Cut(1, False), Cut(3, True)), "x is from 1 to 3", [2, 3, 4]),
    (Range(X, Cut(1, True), Cut(4, False)), "x is above 1 but below 4", [3, 4]),
    (Range(X, Cut(1, False), Cut(4, False), outside=True), "x is either below 1 or at least 4", [1, 5, 6]),
    (Range(X, Cut(2, False), Cut(2, True)), "x is 2", [3]),
    (Range(X, None, Cut(3, False)), "x is below 3", [1, 2, 3]),
    (Blank(X), "x is blank", [0]),
    (Blank(X, negated=True), "x is not blank", [1, 2, 3, 4, 5, 6]),
    (Levels(C, (0, 1, 2)), "c is a, b or blank", [0, 1, 2]),
    (Levels(C, (1, 3, 4)), 'c is a, "blank" or "x or y"', [1, 3, 4]),
    (Levels(C, (1,), negated=True), "c is not a", [0, 2, 3, 4, 5]),
    (Levels(C, (0, 2), negated=True), "c is neither b nor blank", [1, 3, 4, 5]),
]


def passing(condition):
    return condition.holds(NUMBERS if condition.subject is X else CODES)


@pytest.mark.parametrize(("condition", "text", "rows"), CONDITIONS)
def test_a_condition_means_what_it_says(condition, text, rows):
    assert str(condition) == text
    assert np.flatnonzero(passing(condition)).tolist() == rows


def test_narrowing_keeps_the_rows_that_meet_both():
    merged = 0
    for (old, *_), (new, *_) in itertools.product(CONDITIONS, repeat=2):
        if old.subject is new.subject:
            both = narrowed([old], [new])
            merged += len(both) == 1
            assert np.array_equal(np.all([passing(c) for c in both], axis=0), passing(old) & passing(new))
    assert merged > 30

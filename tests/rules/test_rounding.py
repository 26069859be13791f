import datetime as dt
import math

import numpy as np
import pytest

from hornbeam.rules.conditions import Range
from hornbeam.rules.thresholds import roundest_cut
from hornbeam.table.columns import Column


def words(gaps, kind="number", *, high):
    cut = roundest_cut(*np.array(gaps, float).T, kind, covers_high=high)
    return str(Range(Column("x", kind), *((cut, None) if high else (None, cut)))).removeprefix("x is ")


def seconds(*moment):
    return dt.datetime(*moment, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize(
    ("gaps", "low", "high"),
    [
        ([(2, 3)], "at most 2", "at least 3"),
        ([(199, 200)], "below 200", "at least 200"),
        ([(200, 201)], "at most 200", "above 200"),
        ([(8.599999999999966, 8.600000000000023)], "at most 8.6", "at least 8.6"),
        ([(0.29, 0.31)], "at most 0.3", "at least 0.3"),
        ([(-0.4, 7)], "at most 0", "at least 0"),
        ([(-26, -24.5)], "at most -25", "at least -25"),
        ([(10_870, 10_875), (10_990, 11_003)], "at most 11,000", "at least 11,000"),
        ([(2004, 2005)], "below 2005", "at least 2005"),
        ([(1.2e-9, 2.6e-9)], "at most 2e-09", "at least 2e-09"),
        ([(7, math.inf)], "at most 7", "above 7"),
    ],
)
def test_known_numbers(gaps, low, high):
    assert (words(gaps, high=False), words(gaps, high=True)) == (low, high)


def test_dates_and_times_round_to_the_calendar_and_the_clock():
    assert (
        words([(seconds(2019, 11, 20), seconds(2020, 2, 3))], "date", high=True)
        == "no earlier than 2020-01-01"
    )
    assert words([(seconds(1960, 2, 29), seconds(1960, 3, 1))], "date", high=False) == "before 1960-03-01"
    gap = seconds(2020, 5, 5, 13, 52), seconds(2020, 5, 5, 14, 3)
    assert words([gap], "datetime", high=False) == "no later than 2020-05-05 14:00"
    assert words([(61_000, 61_300)], "time", high=True) == "no earlier than 17:00"
    assert words([(170_000, 180_000)], "duration", high=True) == "at least 2 days"


@pytest.mark.parametrize("high", [False, True])
def test_a_cut_always_parts_the_two_values(high):
    rng = np.random.default_rng(0)
    lows = (rng.normal(size=300) * 10.0 ** rng.integers(-30, 30, 300)).tolist()
    gaps = [(low, low + abs(low) * 10.0 ** -rng.integers(0, 15)) for low in lows]
    gaps += [(low, math.nextafter(low, math.inf)) for low in [*lows[:30], 0, 1e308, -1e308]]
    gaps += [(-math.inf, 3.3), (-math.inf, math.inf), (-1.7e308, 1.7e308)]
    for gap in np.array(gaps):
        cut = roundest_cut(gap[:1], gap[1:], "number", covers_high=high)
        assert cut.low(gap).tolist() == [True, False]
        assert cut.high(gap).tolist() == [False, True]

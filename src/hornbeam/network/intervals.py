"""States that are intervals of a number, and the state that holds a given number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

OUTSIDE = -2  # the code of a number that no interval holds


class Interval(NamedTuple):
    """The numbers of one state. Whether it holds an end is None if its name does not say."""

    low: float
    high: float
    holds_low: bool | None = None
    holds_high: bool | None = None


@dataclass(frozen=True, eq=False)
class Intervals:
    """Disjoint intervals in rising order. Each holds the numbers from its `lows` to its `highs`."""

    lows: np.ndarray
    highs: np.ndarray
    states: np.ndarray  # the index of each one's state
    unit: str | None  # in lower case, and empty for plain numbers. None is unknown, so any is taken.

    @staticmethod
    def of(by_state: dict[int, Interval], unit: str | None) -> "Intervals":
        """An end that two intervals share belongs to the upper one, unless their names say otherwise."""
        states = sorted(by_state, key=lambda state: by_state[state][:2])
        lows, highs, claimed = [], [], math.nan
        for low, high, holds_low, holds_high in map(by_state.__getitem__, states):
            is_open = holds_low is False or (holds_low is None and low == claimed)
            lows.append(math.nextafter(low, math.inf) if is_open and math.isfinite(low) else low)
            is_open = holds_high is False and math.isfinite(high)
            highs.append(math.nextafter(high, -math.inf) if is_open else high)
            claimed = high if holds_high else math.nan
        return Intervals(np.array(lows), np.array(highs), np.array(states), unit)

    @staticmethod
    def between(edges: Sequence[float]) -> "Intervals":
        """The intervals between rising or falling edges."""
        return Intervals.of(
            {i: Interval(min(ends), max(ends)) for i, ends in enumerate(pairwise(edges))}, None
        )

    def codes(self, values: np.ndarray) -> np.ndarray:
        """The state that holds each number, or -1 for NaN, or OUTSIDE."""
        places = np.searchsorted(self.lows, values, "right") - 1
        is_held = (places >= 0) & (values <= self.highs[places])
        return np.where(is_held, self.states[places], np.where(np.isnan(values), -1, OUTSIDE))

    def in_own_unit(self, number: float, unit: str | None) -> float | None:
        """A number that came with a unit, or None if the states have another. 12% comes as 0.12."""
        if unit is None or self.unit is None:
            return number
        if plain_unit(unit) != self.unit:
            return None
        return round(100 * number, 12) if unit == "%" else number


def plain_unit(text: str) -> str:
    """A unit without its case, padding and plural."""
    unit = text.strip(" _()[]").casefold()
    return unit.removesuffix("s") if len(unit) > 2 else unit


def interval_names(cuts: Sequence[float]) -> list[str]:
    """Name the intervals between some cuts. An interval holds its low end, and not its high one."""
    texts = [repr(float(cut) + 0.0).removesuffix(".0") for cut in cuts]
    return [
        f"below {texts[0]}",
        *(f"{low} to {high}" for low, high in pairwise(texts)),
        f"{texts[-1]} or more",
    ]


def interval_codes(values: np.ndarray, cuts: Sequence[float] | np.ndarray) -> np.ndarray:
    """The index of the interval that holds each number, or -1 for NaN."""
    return np.where(np.isnan(values), -1, np.searchsorted(cuts, values, "right"))

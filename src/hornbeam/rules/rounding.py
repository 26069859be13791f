"""The roundest threshold that the data allow."""

import math
from collections.abc import Iterator

import numpy as np

from hornbeam.rules.conditions import Cut
from hornbeam.table.sources import SECONDS_PER_DAY, Kind

_CLOCK_STEPS = (SECONDS_PER_DAY, 6 * 3600, 3600, 900, 300, 60, 15)
_SIGNIFICANT_DIGITS = 15
_MAX_EXPONENT = 300
_MAX_SPAN = 10.0**_MAX_EXPONENT


def roundest_cut(lows: np.ndarray, highs: np.ndarray, kind: Kind, *, covers_high: bool) -> Cut:
    """The roundest cut in any of the gaps between a value in `lows` and the next value, in `highs`.

    Among equally round cuts the earliest gap wins, and then the cut whose own value is covered.
    """
    # Negated, "the lowest round value in the gap" becomes "the highest".
    sign = -1 if covers_high else 1
    near, far = (highs, lows) if covers_high else (lows, highs)
    if math.isinf(lows.min()) or math.isinf(highs.max()):
        near, far = np.where(np.isinf(near), far, near), np.where(np.isinf(far), near, far)
        near, far = np.nan_to_num(near, posinf=0, neginf=0), np.nan_to_num(far, posinf=0, neginf=0)
    starts, stops = sign * near, sign * far
    for values in _rounded_up(starts, float(stops.max()) - float(starts.min()), kind, sign):
        with np.errstate(over="ignore"):  # A float32 0.3 lies above 0.3, but reads as it.
            misleads = (starts < values) & (values < stops) & (values.astype(np.float32) == stops)
        fits = (starts <= values) & (values <= stops) & ~misleads
        if fits[gap := fits.argmax()]:
            value = sign * float(values[gap]) + 0.0
            return Cut(value, bool(value != highs[gap] if not covers_high else value == lows[gap]))
    raise AssertionError("the last candidates are the gaps' own ends")


def _rounded_up(values: np.ndarray, span: float, kind: Kind, sign: int) -> Iterator[np.ndarray]:
    """The values rounded up to ever finer steps. `sign` is -1 if they are the negatives of the real ones."""
    if kind in ("date", "datetime"):
        for unit in "YM":
            yield _calendar_ceiling(values, unit) if sign > 0 else -_calendar_floor(-values, unit)
    if kind != "number":
        for step in _CLOCK_STEPS:
            yield np.ceil(values / step) * step
    # Any rounder number is a multiple of a step that exceeds the span, so coarser steps add nothing.
    coarsest = math.ceil(math.log10(min(max(span, 1 / _MAX_SPAN), _MAX_SPAN))) + 1 if kind == "number" else 0
    for exponent in range(min(coarsest, _MAX_EXPONENT), coarsest - _SIGNIFICANT_DIGITS, -1):
        if exponent > -_MAX_EXPONENT:
            yield _decimal_ceiling(values, 1, exponent)
            yield _decimal_ceiling(values, 5, exponent - 1)
    yield values


def _decimal_ceiling(values: np.ndarray, digit: int, exponent: int) -> np.ndarray:
    # Dividing by a power of ten gives the float that the decimal is read as; multiplying by 0.1 does not.
    up, down = digit * 10.0 ** max(exponent, 0), 10.0 ** max(-exponent, 0)
    steps = np.rint(values * (down / up))
    return (steps + (steps * up / down < values)) * up / down


def _calendar_floor(seconds: np.ndarray, unit: str, later: np.ndarray | int = 0) -> np.ndarray:
    periods = np.floor(seconds).astype("datetime64[s]").astype(f"datetime64[{unit}]")
    periods = periods + np.asarray(later).astype(f"timedelta64[{unit}]")
    return periods.astype("datetime64[s]").astype(np.float64)


def _calendar_ceiling(seconds: np.ndarray, unit: str) -> np.ndarray:
    return _calendar_floor(seconds, unit, (_calendar_floor(seconds, unit) < seconds).astype(int))

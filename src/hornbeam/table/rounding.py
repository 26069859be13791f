"""Round numbers: the roundest one in an interval, and rounding up to a few digits."""

import math
from collections.abc import Iterator

import numpy as np

from hornbeam.table.cells import SECONDS_PER_DAY, Kind

_CLOCK_STEPS = (SECONDS_PER_DAY, 6 * 3600, 3600, 900, 300, 60, 15)
_SIGNIFICANT_DIGITS = 15
_MAX_EXPONENT = 300
_MAX_SPAN = 10.0**_MAX_EXPONENT


def round_up(value: float, digits: int) -> float:
    """The least number of `digits` significant digits that is at least `value`, which must be finite."""
    if value == 0:
        return 0.0
    exponent = max(math.floor(math.log10(abs(value))) + 1 - digits, -_MAX_EXPONENT)
    return float(_decimal_ceiling(np.array(value, np.float64), 1, exponent))


def roundest(
    lows: np.ndarray, highs: np.ndarray, kind: Kind = "number", *, prefers_high: bool = False
) -> tuple[int, float]:
    """The roundest value in any interval from `lows[i]` to `highs[i]`, ends included, and that interval's i.

    Dates and times are seconds, and are round by the calendar and the clock. Among equally round values the
    earliest interval wins, and in it the lowest value, or the highest with `prefers_high`.
    """
    # After negation, the lowest round value in an interval is the highest.
    sign = -1 if prefers_high else 1
    near, far = (highs, lows) if prefers_high else (lows, highs)
    if math.isinf(lows.min()) or math.isinf(highs.max()):
        near, far = np.where(np.isinf(near), far, near), np.where(np.isinf(far), near, far)
        near, far = np.nan_to_num(near, posinf=0, neginf=0), np.nan_to_num(far, posinf=0, neginf=0)
    starts, stops = sign * near, sign * far
    for values in _rounded_up(starts, float(stops.max()) - float(starts.min()), kind, sign):
        fits = values <= stops
        if not fits.any():
            continue
        with np.errstate(over="ignore"):  # A float32 0.3 lies above 0.3, but is printed as 0.3.
            misleads = (starts < values) & (values < stops) & (values.astype(np.float32) == stops)
        fits &= (starts <= values) & ~misleads
        if fits[index := int(fits.argmax())]:
            return index, sign * float(values[index]) + 0.0  # Adding 0 turns -0 into 0.
    raise AssertionError("the last candidates are the intervals' own ends")


def _rounded_up(values: np.ndarray, span: float, kind: Kind, sign: int) -> Iterator[np.ndarray]:
    """Yield the values rounded up to ever finer steps. `sign` is -1 if they have been negated."""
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
    """Round the values up to multiples of `digit` times ten to the `exponent`."""
    # Dividing by a power of ten gives the float that the decimal is read as; multiplying by 0.1 does not.
    up, down = digit * 10.0 ** max(exponent, 0), 10.0 ** max(-exponent, 0)
    steps = np.rint(values * (down / up))
    return (steps + (steps * up / down < values)) * up / down


def _calendar_floor(seconds: np.ndarray, unit: str, later: np.ndarray | int = 0) -> np.ndarray:
    """The start of each moment's year ("Y") or month ("M"), or of the one that is `later` units on."""
    periods = np.floor(seconds).astype("datetime64[s]").astype(f"datetime64[{unit}]")
    periods = periods + np.asarray(later).astype(f"timedelta64[{unit}]")
    return periods.astype("datetime64[s]").astype(np.float64)


def _calendar_ceiling(seconds: np.ndarray, unit: str) -> np.ndarray:
    return _calendar_floor(seconds, unit, (_calendar_floor(seconds, unit) < seconds).astype(int))

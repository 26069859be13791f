"""States that are intervals of a number. Their names hold the cuts, so every file format keeps them."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_FIRST = re.compile(r"below (\S+)")
_LATER = re.compile(r"(\S+) (?:to \S+|or more)")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)


def interval_names(cuts: Sequence[float]) -> list[str]:
    """Name the intervals between some cuts. An interval holds its low end, and not its high one."""
    texts = [repr(float(cut) + 0.0).removesuffix(".0") for cut in cuts]
    return [
        f"below {texts[0]}",
        *(f"{low} to {high}" for low, high in pairwise(texts)),
        f"{texts[-1]} or more",
    ]


def cuts_of(names: Sequence[str | None]) -> list[float] | None:
    """The cuts that `interval_names` made these names of, or None for any other names."""
    if len(names) < 2 or not _FIRST.fullmatch(names[0] or ""):
        return None
    matches = [_LATER.fullmatch(name or "") for name in names[1:]]
    cuts = [float(match[1]) for match in matches if match and _NUMBER.fullmatch(match[1])]
    return cuts if cuts and interval_names(cuts) == list(names) and np.all(np.diff(cuts) > 0) else None


def interval_codes(values: np.ndarray, cuts: Sequence[float] | np.ndarray) -> np.ndarray:
    """The index of the interval that holds each number, or -1 for NaN."""
    return np.where(np.isnan(values), -1, np.searchsorted(cuts, values, "right"))


def typed_number(text: str) -> float | None:
    """Read a number with a decimal point or comma. 1,500 could be two numbers, so it gives None."""
    text = _DECIMAL_COMMA.sub(".", text.strip().replace("\N{MINUS SIGN}", "-"))
    return float(text) if _NUMBER.fullmatch(text) else None

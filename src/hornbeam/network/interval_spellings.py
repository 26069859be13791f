"""Reading the names of a variable's states as intervals: `5 - 12`, `<5`, `(0, 5]`, `x40_42_5`.

The names count only if, taken together, they have one reading in which no two intervals overlap.
"""

import itertools
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from hornbeam.network.amounts import MULTIPLIERS
from hornbeam.network.intervals import Interval, Intervals, plain_unit

_MAX_NAME_LENGTH = 120
_MAX_READINGS = 256
_MILLIONS = re.compile(r"\d(?:MM?|B)\b")  # In lower case, 5M would pass for 5 metres.
_ZERO_WORDS = frozenset({"absent", "none", "zero", "never"})
_SIGNS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "≤": "<=", "≥": ">=", "∞": "inf"}
    | dict.fromkeys("'\"\\$€£¥", "")  # Weka wraps a name in escaped quotes.
)

_PLAIN = r"[+-]?(?:(?:\d+(?:[._]\d+|\.(?!\.))?|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?\b)"
# The group is atomic, or `5e-05` could be read as 5 of a unit "e", to 05.
_NUMBER = rf"(?>[+-]?[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d+)?|[+-]?\d+,\d\d?|{_PLAIN})"
_LOW, _HIGH = f"(?P<low>{_NUMBER})", f"(?P<high>{_NUMBER})"
_WORDS = r"(?:[^\d<>=+.-]|(?<=[a-z])-(?=[a-z]))*?"  # as in `Moderate (6-20)`
_UNIT = r" ?(?P<unit>(?:[^\d<>=+.-]+?[23]?)??)"
_FIRST_UNIT = r" ?(?P<first_unit>[^\d<>=+.-]*?)"
# Each spelling, with whether it holds its low and its high end.
_SPELLINGS = [
    (re.compile(rf"{pattern}[ )]*"), holds_low, holds_high)
    for pattern, holds_low, holds_high in [
        (rf"{_WORDS}{_LOW}{_FIRST_UNIT} ?(?:-|to) ?(?:<|under|less than) ?{_HIGH}{_UNIT}", None, False),
        (rf"{_WORDS}(?:>|over) ?{_LOW}{_FIRST_UNIT} ?(?:-|to) ?{_HIGH}{_UNIT}", False, None),
        (rf"{_WORDS}{_LOW}{_FIRST_UNIT} ?(?:-|to|and|\.\.) ?{_HIGH}{_UNIT}", None, None),
        (rf"{_WORDS}(?:<=|=<|up to|at most) ?{_HIGH}{_UNIT}", None, True),
        (rf"{_WORDS}(?:>=|=>|at least) ?{_LOW}{_UNIT}", True, None),
        (rf"{_WORDS}(?:<|below|under|(?:less|fewer) than) ?{_HIGH}{_UNIT}", None, False),
        (rf"{_WORDS}(?:>|above|over|(?:more|greater) than) ?{_LOW}{_UNIT}", False, None),
        (rf"{_WORDS}{_HIGH}{_FIRST_UNIT} (?:or|and) (?:less|fewer|under|below|younger){_UNIT}", None, True),
        (
            rf"{_WORDS}{_LOW}{_FIRST_UNIT} ?(?:\+|plus|up|(?:or|and) (?:more|over|above|older|up)){_UNIT}",
            True,
            None,
        ),
    ]
]
_POINT = re.compile(rf"(?P<low>(?P<high>{_NUMBER})){_UNIT}")
_BRACKETS = re.compile(
    rf"(?P<opens>[\[(\]]) ?(?P<low>{_PLAIN}) ?[,;-] ?(?P<high>{_PLAIN}) ?(?P<closes>[\])\[]){_UNIT}"
)
# A tool that needs identifiers has put an underscore for each sign, point and space.
_MANGLED = re.compile(r"(?:[a-z_]*[a-z])?(?P<lead>_*)(?P<digits>\d+(?:_\d+){0,3})(?P<unit>[a-z_]*)")
_GENIE_PREFIX = re.compile(r"s\d+_(?=.*\d)")


class _Readings(NamedTuple):
    """What one name may stand for."""

    intervals: list[Interval]
    units: tuple[str, ...]


def intervals_spelt_by(names: Sequence[str]) -> Intervals | None:
    """The intervals that some states' names spell, or None. A name without digits, such as NA, holds none."""
    if any(len(name) > _MAX_NAME_LENGTH or _MILLIONS.search(name) for name in names):
        return None
    texts = [unicodedata.normalize("NFKC", name).translate(_SIGNS).casefold().strip() for name in names]
    if all(map(_GENIE_PREFIX.match, texts)):
        texts = [text.partition("_")[2] for text in texts]
    numbered = {state: text for state, text in enumerate(texts) if re.search(r"\d", text)}
    spelt = {state: _spelt_out(text) for state, text in numbered.items()}
    mangled = [numbered[state] for state, readings in spelt.items() if readings is None]
    found = _with_mangled(numbered, spelt) if mangled else list(filter(None, spelt.values()))
    units = {plain_unit(unit) for readings in found for unit in readings.units} - {""}
    if not found or len(units) > 1 or units & MULTIPLIERS:
        return None
    if math.prod(len(readings.intervals) for readings in found) > _MAX_READINGS:
        return None
    choices = itertools.product(*(readings.intervals for readings in found))
    fitting = [choice for choice in choices if _fit_together(choice, must_adjoin=bool(mangled))]
    if len(fitting) != 1:
        return None
    by_state = _with_zero(dict(zip(numbered, fitting[0], strict=True)), texts)
    is_learnt = names[0].startswith("below ") and names[-1].endswith(" or more")
    unit = units.pop() if units else None if is_learnt else ""
    return Intervals.of(by_state, unit) if len(by_state) > 1 else None


def _spelt_out(text: str) -> _Readings | None:
    """Read a name whose signs or words say what it is."""
    spaced = " ".join(re.sub(r"(?<!\d)_|_(?!\d)", " ", text).split())
    if match := _BRACKETS.fullmatch(spaced):
        return _reading(match, match["opens"] == "[", match["closes"] == "]")
    if re.search(r"\bnot?\b", spaced):
        return None
    for pattern, holds_low, holds_high in _SPELLINGS:
        if match := pattern.fullmatch(spaced):
            return _reading(match, holds_low, holds_high)
    match = None if re.match(r"_|\d+_\d", text) else _POINT.fullmatch(spaced)
    return _reading(match, True, True) if match else None


def _reading(match: re.Match[str], holds_low: bool | None, holds_high: bool | None) -> _Readings:
    parts = {"low": "-inf", "high": "inf", "first_unit": ""} | match.groupdict()
    low, high = (
        float(re.sub(r",(?=\d{3})", "", parts[end]).replace(",", ".").replace("_", "."))
        for end in ("low", "high")
    )
    intervals = [Interval(low, high, holds_low, holds_high)] if low <= high else []
    return _Readings(intervals, (parts["unit"], parts["first_unit"]))


def _with_mangled(texts: dict[int, str], spelt: dict[int, _Readings | None]) -> list[_Readings]:
    """The readings of all the names, of which some are identifiers such as `x5_10`. Empty if one has none."""
    matches = [
        match for state, text in texts.items() if not spelt[state] and (match := _MANGLED.fullmatch(text))
    ]
    if len(matches) + sum(map(bool, spelt.values())) < len(texts):
        return []
    shortest = min(len(match["lead"]) for match in matches)
    pairs = [match["digits"].split("_") for match in matches if len(match["lead"]) == shortest]
    falls = all(int(pair[0]) > int(pair[1]) for pair in pairs if len(pair) == 2)
    readings = (
        _Readings(_mangled(match["digits"], len(match["lead"]) > shortest, falls), (match["unit"],))
        for match in matches
    )
    return [each or next(readings) for each in spelt.values()]


def _mangled(digits: str, has_lost_sign: bool, falls: bool) -> list[Interval]:
    """What groups of digits may stand for. With `falls`, all the names give their high end first."""
    groups = digits.split("_")
    if len(groups) == 1 or has_lost_sign:
        if len(groups) > 2:
            return []
        number = float(".".join(groups))
        if not has_lost_sign:
            return [Interval(number, number, True, True)]
        return [Interval(-math.inf, number, None, False), Interval(number, math.inf, False, None)]
    splits = [split for split in (1, 2) if 0 < len(groups) - split <= 2]
    ends = [(float(".".join(groups[:split])), float(".".join(groups[split:]))) for split in splits]
    if falls and len(groups) == 2:
        ends = [(low, high) for high, low in ends]
    return [Interval(low, high) for low, high in ends if low < high]


def _fit_together(intervals: Sequence[Interval], *, must_adjoin: bool) -> bool:
    """Whether the intervals are disjoint but for their ends, and not all single numbers.

    Identifiers such as `MS3_1` are as often decimals or codes, so they must also leave no gap wider than 1.
    """
    ordered = sorted(intervals, key=lambda interval: interval[:2])
    widths = [each.high - each.low for each in ordered]
    gaps = [upper.low - lower.high for lower, upper in itertools.pairwise(ordered)]
    if not any(widths) or not all(gap >= 0 for gap in gaps):
        return False
    if not must_adjoin:
        return True
    return any(0 < width < math.inf for width in widths) and all(
        gap == 1 or (gap == 0 and all(pair))
        for gap, pair in zip(gaps, itertools.pairwise(widths), strict=True)
    )


def _with_zero(by_state: dict[int, Interval], texts: Sequence[str]) -> dict[int, Interval]:
    """Give 0 to a state such as `Absent`. Beside it, `<5` begins above 0."""
    zeros = [state for state, text in enumerate(texts) if text in _ZERO_WORDS]
    if len(zeros) != 1 or any(each.high <= 0 or -math.inf < each.low < 0 for each in by_state.values()):
        return by_state
    above = {state: each._replace(low=max(each.low, 0.0)) for state, each in by_state.items()}
    return above | {zeros[0]: Interval(0.0, 0.0, True, True)}

"""How a column's text was written. A model keeps this, so that it reads a row alone as it did among many."""

from collections.abc import Mapping
from typing import Any, NamedTuple

DAY_FIRST, MONTH_FIRST = "day first", "month first"

# The two ways in which a kind can be written, with the customary one first.
NOTATIONS = {
    "number": (".", ","),
    "date": (DAY_FIRST, MONTH_FIRST),
    "datetime": (DAY_FIRST, MONTH_FIRST),
}


class Spelling(NamedTuple):
    notation: str | None = None  # one of `NOTATIONS`: the decimal mark, or the order of day and month
    unit: str | None = None  # a currency, a unit of measure or "%"
    blanks: tuple[str, ...] = ()  # further spellings of a blank, which the user named
    has_marks: bool = False  # whether some cells could not be read, and were taken for blanks
    common_mark: str | None = None  # a frequent cell such as ND or <0.5. A model file omits it.


Spellings = Mapping[str, Spelling]  # by column name

UNKNOWN = Spelling()


def spellings_to_json(spellings: Spellings) -> dict[str, dict[str, Any]]:
    return {
        name: {"notation": notation, "unit": unit, "blanks": list(blanks)}
        | ({"marks": True} if marks else {})
        for name, (notation, unit, blanks, marks, _) in spellings.items()
    }


def spellings_from_json(stored: Any) -> Spellings:
    """The inverse of `spellings_to_json`. Anything else raises an error of Python's, such as `KeyError`."""
    spellings = {
        name: Spelling(f["notation"], f["unit"], tuple(f["blanks"]), f.get("marks") is True)
        for name, f in stored.items()
    }
    for notation, unit, blanks, *_ in spellings.values():
        is_known = notation is None or any(notation in pair for pair in NOTATIONS.values())
        if not (is_known and isinstance(unit, str | None) and all(isinstance(word, str) for word in blanks)):
            raise TypeError("a spelling is malformed")
    return spellings

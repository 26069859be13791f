"""Numbers as people type them in evidence and in cells: `12,5`, `129,7 m²`, `$1,200.50`, `12%`."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hornbeam.errors import InputError

# These are no units: 5 k is not 5.
MULTIPLIERS = frozenset({"k", "thousand", "mn", "mio", "million", "bn", "billion"})

_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"\D*[1-9]\d{0,2},\d{3}(\D.*)?")


class Amount(NamedTuple):
    number: float
    unit: str | None = None


def typed_amount(text: str) -> Amount | None:
    """Read a lone number, with a decimal point or comma. 1,500 could be two numbers, so it gives None."""
    plain = _DECIMAL_COMMA.sub(".", text.strip().replace("\N{MINUS SIGN}", "-"))
    if _NUMBER.fullmatch(plain):
        return Amount(float(plain))
    if _MAY_BE_THOUSANDS.fullmatch(text) and "." not in text:
        return None
    return amounts_in_columns({"": [text]}, None).get("", {}).get(text)


def amounts_in_columns(
    columns: Mapping[str, Sequence[str]], decimal: str | None
) -> dict[str, dict[str, Amount]]:
    """Read columns of text together, as learning does, since one cell may show how the others are written.

    The result lacks the texts that spell no number, and all of them if they are plain numbers already.
    """
    from hornbeam.table.patterns import kinds_of

    odd = {text for texts in columns.values() for text in texts if not _NUMBER.fullmatch(text)}
    no_numbers = {text for text in odd if "number" not in kinds_of(text)}
    if odd == no_numbers and decimal != ",":
        return {}
    numbers = {name: [text for text in texts if text not in no_numbers] for name, texts in columns.items()}
    return _inferred({name: texts for name, texts in numbers.items() if texts}, decimal)


def _inferred(columns: Mapping[str, Sequence[str]], decimal: str | None) -> dict[str, dict[str, Amount]]:
    from hornbeam.table.cells import Labels
    from hornbeam.table.quantities import parse_text
    from hornbeam.table.spelling import UNKNOWN, Spelling

    labels = {name: partial(Labels, np.arange(len(texts)), list(texts)) for name, texts in columns.items()}
    stated = dict.fromkeys(columns, Spelling(decimal)) if decimal else None
    try:
        parsed, spellings = parse_text(labels, dict.fromkeys(columns, "number"), [], fitted=stated)
    except InputError:
        if len(columns) == 1:
            return {}
        # One column's slip must not keep the others from being read.
        return {name: _inferred({name: texts}, decimal).get(name, {}) for name, texts in columns.items()}
    found = {}
    for name, fetch in parsed.items():
        unit = spellings.get(name, UNKNOWN).unit
        if (unit or "").casefold() not in MULTIPLIERS:
            pairs = zip(columns[name], fetch().to_list(), strict=True)
            found[name] = {text: Amount(float(number), unit) for text, number in pairs if number is not None}
    return found

"""Text in frames and arrays: matching it to known levels, and finding the numbers and dates in it."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np

from hornbeam.errors import InputError
from hornbeam.table.sources import EPOCH, Cells, Kind, Label, Labels, Quantities

# Spellings of a blank among numbers or dates, in lower case. Among text, "none" or "-" may be a level.
BLANK_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"}
    | {"missing", "(blank)", "\\n", "?", ".", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
)
TRUTHS = {"true": True, "false": False}
LOOSE_TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
TYPO_SHARE = 0.05

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_PADDED_WITH_ZEROS = re.compile(r"0\d+")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_MAX_CODES_IN_TEXT = 20


class Stray(NamedTuple):
    """The first cell that is not a number, in a column that mostly is."""

    row: int
    text: str
    is_typo: bool


def used_levels(cells: Labels) -> Counter[Label]:
    """How often each level occurs. Padding is no part of a level, and empty text is a blank."""
    counts = Counter[Label]()
    for label, count in zip(cells.labels, _label_counts(cells).tolist(), strict=True):
        if count and (level := _stripped(label)) != "":
            counts[level] += count
    return counts


def level_codes(cells: Labels, levels: tuple[Label, ...]) -> np.ndarray:
    """Each row's position in `levels` plus one; 0 for a blank or an unseen level.

    Text matches text exactly, or else the only level that it resembles. Where either side is a number or a
    boolean they match by value, because a reader that sees only "007" and "12" of a column's levels delivers
    7 and 12.
    """
    exact = {level: code for code, level in enumerate(levels, 1)}
    codes = [exact.get(_stripped(label), 0) for label in cells.labels]
    if not all(codes):
        spelled: dict[Label | None, int] = {}
        for level, code in exact.items():
            if isinstance(level, str):
                spelled.setdefault(_spelled_value(level), code)
        for index, label in enumerate(cells.labels):
            if not codes[index] and isinstance(label, str):
                value = _spelled_value(label)
                codes[index] = 0 if value is None else exact.get(value, 0)
            elif not codes[index]:
                codes[index] = exact.get(str(label)) or spelled.get(label, 0)
    texts = [
        label for label, code in zip(cells.labels, codes, strict=True) if not code and isinstance(label, str)
    ]
    if spellings := level_spellings([text for text in texts if text.strip()], levels):
        by_text = {str(level): code for level, code in exact.items()}
        for index, label in enumerate(cells.labels):
            if not codes[index] and isinstance(label, str) and (level_text := spellings.get(label)):
                codes[index] = by_text[level_text]
    return np.array([*codes, 0], dtype=np.int32)[cells.codes]


def level_spellings(texts: list[str], levels: tuple[Label, ...]) -> dict[str, str | None]:
    """For each text that is no level, the only level that it resembles, or None.

    A spreadsheet or a typist turns "007" into 7, "true" into TRUE and "old" into "Old".
    """
    known = set(map(str, levels))
    strangers = [text for text in texts if text not in known]
    resembling: dict[Label, str | None] = {}
    for level in known if strangers else ():
        key = _resemblance(level)
        resembling[key] = None if key in resembling else level
    if levels and all(isinstance(level, bool) for level in levels):
        resembling |= {word: resembling.get(truth) for word, truth in LOOSE_TRUTHS.items()}
    return {text: resembling.get(_resemblance(text)) for text in strangers}


def near_duplicates(texts: list[str]) -> list[tuple[str, str]]:
    """Pairs of words that differ only in case, width, spacing or a final point."""
    first: dict[Label, str] = {}
    pairs = ((first.setdefault(_resemblance(text), text), text) for text in texts if len(text) > 1)
    return [(one, other) for one, other in pairs if one != other]


def blank_rows(cells: Cells) -> np.ndarray:
    if isinstance(cells, Quantities):
        return np.isnan(cells.values)
    return np.array([*(_stripped(label) == "" for label in cells.labels), True])[cells.codes]


def as_quantities(cells: Cells, kind: Kind) -> np.ndarray:
    """The values of a column that must be of `kind`."""
    if isinstance(cells, Quantities):
        if cells.kind == kind or {cells.kind, kind} == {"date", "datetime"} or np.isnan(cells.values).all():
            return cells.values
        raise InputError(f"it holds {cells.kind}s, where {kind}s are expected.")
    parsed = [_parse(label, kind) for label in cells.labels]
    row = _first_row(cells, [value is None for value in parsed])
    if row is not None:
        raise InputError(f"row {row} (from 0) has {cells.labels[cells.codes[row]]!r}, which is not a {kind}.")
    return np.array([*parsed, np.nan], dtype=np.float64)[cells.codes]


def quantities_in_text(cells: Labels) -> Quantities | None:
    """The numbers, ISO dates or clock times that every label spells, unless they look like codes."""
    labels = [label for label in cells.labels if not _is_blank(label)]
    kinds: tuple[Kind, ...] = ("number", "datetime", "time")
    for kind in kinds:
        if not labels or any(_parse(label, kind) is None for label in labels):
            continue
        if kind == "number" and _are_codes([str(label).strip() for label in labels]):
            return None
        values = as_quantities(cells, kind)
        dates_only = kind == "datetime" and all(_ISO_DATE.fullmatch(str(label).strip()) for label in labels)
        return Quantities(values, "date" if dates_only else kind)
    return None


def mistyped_number(cells: Labels) -> Stray | None:
    counts = _label_counts(cells) * np.array([not _is_blank(label) for label in cells.labels], dtype=bool)
    is_stray = np.array([_parse(label, "number") is None for label in cells.labels], dtype=bool)
    n_strays, n_numbers = counts[is_stray].sum(), counts[~is_stray].sum()
    row = _first_row(cells, is_stray.tolist())
    if row is None or n_numbers <= n_strays:
        return None
    is_typo = looks_like_typos(n_strays, n_numbers, int(np.count_nonzero(counts[~is_stray])))
    return Stray(row, str(cells.labels[cells.codes[row]]), is_typo)


def looks_like_typos(n_strays: int, n_values: int, n_distinct_values: int) -> bool:
    """Are a few strays among many different values slips, and not levels such as "1", "2", "3+"?"""
    few = n_strays <= max(1, TYPO_SHARE * (n_values + n_strays))
    return few and n_values >= 4 and n_distinct_values > min(10, n_values // 2)


def looks_like_codes(n_padded: int, n_values: int, n_lengths: int) -> bool:
    """Postcodes and the like, as opposed to a "07" that slipped in among ordinary numbers."""
    return n_padded > (0 if n_lengths == 1 else max(1, TYPO_SHARE * n_values))


def _are_codes(texts: list[str]) -> bool:
    """Whole numbers that are few, or padded with zeros, were made text on purpose."""
    few = len(texts) <= _MAX_CODES_IN_TEXT and all(text.lstrip("-").isalnum() for text in texts)
    n_padded = sum(bool(_PADDED_WITH_ZEROS.fullmatch(text)) for text in texts)
    return few or looks_like_codes(n_padded, len(texts), len(set(map(len, texts))))


def _label_counts(cells: Labels) -> np.ndarray:
    return np.bincount(np.add(cells.codes, 1, dtype=np.intp), minlength=len(cells.labels) + 1)[1:]


def _first_row(cells: Labels, marked: list[bool]) -> int | None:
    if not any(marked):
        return None
    rows = np.array([*marked, False])[cells.codes]
    return int(rows.argmax()) if rows.any() else None


def _stripped(label: Label) -> Label:
    return unicodedata.normalize("NFC", label.strip()) if isinstance(label, str) else label


def _is_blank(label: Label) -> bool:
    return isinstance(label, str) and label.strip().lower() in BLANK_WORDS


def _spelled_value(text: str) -> Label | None:
    text = text.strip().lower()
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdecimal() and len(text) < 100 else float(text)
    return TRUTHS.get(text)


def _resemblance(text: str) -> Label:
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")
    value = _spelled_value(_DECIMAL_COMMA.sub(".", folded))
    return folded if value is None else value


def _parse(label: Label, kind: Kind) -> float | None:
    """The label as a quantity of `kind`: NaN for a blank, None if it is not one."""
    if not isinstance(label, str):
        return float(label) if kind == "number" else None
    text = label.strip()
    if _is_blank(text):
        return np.nan
    if kind == "number":
        return float(text) if _NUMBER.fullmatch(text) else None
    if kind in ("time", "duration"):
        clock = _CLOCK.fullmatch(text)
        if clock is None or (kind == "time" and int(clock[1]) > 23):
            return None
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3] or 0)
    try:
        moment = dt.datetime.fromisoformat(text) if _ISO_DATE.match(text) else None
    except ValueError:
        return None
    if moment is None:
        return None
    return (moment - EPOCH.replace(tzinfo=dt.UTC if moment.tzinfo else None)).total_seconds()

"""Text in frames and arrays: matching it to known levels, and telling typos and codes from values."""

import re
import unicodedata
from collections import Counter

import numpy as np

from hornbeam.table.sources import Cells, Label, Labels, Quantities
from hornbeam.table.words import LOOSE_TRUTHS, TRUTHS

TYPO_SHARE = 0.05

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")


def used_levels(cells: Labels) -> Counter[Label]:
    """How often each level occurs. Padding is no part of a level, and empty text is a blank."""
    counts = Counter[Label]()
    for label, count in zip(cells.labels, label_counts(cells).tolist(), strict=True):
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
    if all(codes):
        return np.array([*codes, 0], dtype=np.int32)[cells.codes]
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


def looks_like_typos(n_strays: int, n_values: int, n_distinct_values: int) -> bool:
    """Are a few strays among many different values slips, and not levels such as "1", "2", "3+"?"""
    few = n_strays <= max(1, TYPO_SHARE * (n_values + n_strays))
    return few and n_values >= 4 and n_distinct_values > min(10, n_values // 2)


def looks_like_codes(n_padded: int, n_values: int, n_lengths: int) -> bool:
    """Postcodes and the like, as opposed to a "07" that slipped in among ordinary numbers."""
    return n_padded > (0 if n_lengths == 1 else max(1, TYPO_SHARE * n_values))


def label_counts(cells: Labels) -> np.ndarray:
    return np.bincount(np.add(cells.codes, 1, dtype=np.intp), minlength=len(cells.labels) + 1)[1:]


def _stripped(label: Label) -> Label:
    return unicodedata.normalize("NFC", label.strip()) if isinstance(label, str) else label


def _spelled_value(text: str) -> Label | None:
    text = text.strip().lower()
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdecimal() and len(text) < 100 else float(text)
    return TRUTHS.get(text)


def _resemblance(text: str) -> Label:
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")
    value = _spelled_value(_DECIMAL_COMMA.sub(".", folded))
    return folded.removesuffix(" 00:00:00") if value is None else value

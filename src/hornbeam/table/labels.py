"""Levels of categories: counting them, matching text to them, and telling blanks and codes from values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import cached_property

import numpy as np

from hornbeam.table.cells import Cells, Label, Labels, Quantities
from hornbeam.table.origin import Origin, column_subject
from hornbeam.table.words import BOOLEANS, LOOSE_BOOLEANS, PADDING, TEXT_BLANKS

_STRAY_SHARE = 0.05
_MAX_LEVELS_COMPARED, _FEW_LEVELS = 1_000, 50

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")
_ABBREVIATION = re.compile("[A-Z]{2,5}")
# Beside these codes of regions and countries, NA is North America or Namibia.
_PLACES = ("EU", "EMEA", "APAC", "LATAM", "AF", "OC", "ZA", "BW", "GB", "US")


def tidy_label(label: Label) -> Label:
    """Text without its padding, and with its accents and spaces normalised, as in a file's cells."""
    if not isinstance(label, str):
        return label
    text = label.strip(PADDING)
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def used_levels(cells: Labels) -> Counter[Label]:
    """How often each level occurs. Padding is no part of a level, and empty text is a blank."""
    counts: dict[Label, int] = {}
    for label, count in zip(cells.labels, label_counts(cells).tolist(), strict=True):
        if count and (level := tidy_label(label)) != "":
            counts[level] = counts.get(level, 0) + count
    return Counter(counts)


class LevelMatcher:
    """Finds labels among a category's levels. It keeps its indexes of them, which take long to build."""

    def __init__(self, levels: tuple[Label, ...]) -> None:
        self._levels = levels
        self._exact = {level: code for code, level in enumerate(levels, 1)}

    def codes(self, cells: Labels) -> np.ndarray:
        """Each row's position in the levels plus one; 0 for a blank or an unseen level.

        Text matches text exactly, or else the only level that it resembles. Where either side is a number or
        a boolean they match by value, because a reader that sees only "007" and "12" of a column's levels
        delivers 7 and 12.
        """
        labels, exact = cells.labels, self._exact
        if len(cells.codes) <= len(labels):  # A few rows of a categorical come with all its labels.
            used = (labels[code] if code >= 0 else None for code in cells.codes.tolist())
            return np.array([0 if label is None else self._code(label) for label in used], np.int32)
        codes = [exact.get(label) or self._code(label) for label in labels]
        return np.array([*codes, 0], np.int32).take(cells.codes)

    def resembled(self, text: str) -> str | None:
        """The only level that a text resembles, or None.

        A spreadsheet or a typist turns "007" into 7, "true" into TRUE and "old" into "Old". But the blank
        "NA" never becomes the level "Na".
        """
        return None if text.strip() in TEXT_BLANKS else self._by_loose_key.get(_loose_key(text))

    def _code(self, label: Label) -> int:
        """The code of the level that equals a label; or else by value, or by resemblance; or else 0."""
        exact = self._exact
        if code := exact.get(label) or exact.get(tidy_label(label)):
            return code
        if not isinstance(label, str):
            return exact.get(str(label)) or self._by_spelt_value.get(label, 0)
        if (value := _spelt_value(label)) is not None and value in exact:
            return exact[value]
        level = self.resembled(label) if label.strip() and label not in self._by_text else None
        return 0 if level is None else self._by_text[level]

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {str(level): code for level, code in self._exact.items()}

    @cached_property
    def _by_spelt_value(self) -> dict[Label | None, int]:
        codes: dict[Label | None, int] = {}
        for level, code in self._exact.items():
            if isinstance(level, str):
                codes.setdefault(_spelt_value(level), code)
        return codes

    @cached_property
    def _by_loose_key(self) -> dict[Label, str | None]:
        by_key: dict[Label, str | None] = {}
        for level in self._by_text:
            key = _loose_key(level)
            by_key[key] = None if key in by_key else level
        if self._levels and all(isinstance(level, bool) for level in self._levels):
            by_key |= {word: by_key.get(truth) for word, truth in LOOSE_BOOLEANS.items()}
        return by_key


def level_codes(cells: Labels, levels: tuple[Label, ...]) -> np.ndarray:
    """`LevelMatcher.codes`, for levels that are matched only once."""
    return LevelMatcher(levels).codes(cells)


def level_spellings(texts: list[str], levels: tuple[Label, ...]) -> dict[str, str | None]:
    """For each text that is no level, the only level that it resembles, or None."""
    known, matcher = set(map(str, levels)), LevelMatcher(levels)
    return {text: matcher.resembled(text) for text in texts if text not in known}


def notice_near_duplicates(name: str, levels: Collection[str], n_values: int, origin: Origin) -> None:
    """Remark on two levels that differ only in case, width, spacing or a final point.

    Columns whose values hardly repeat, such as people's names, are not examined.
    """
    if len(levels) > min(_MAX_LEVELS_COMPARED, max(_FEW_LEVELS, n_values / 2)):
        return
    first: dict[Label, str] = {}
    for level in sorted(levels):
        if len(level) > 1 and level not in TEXT_BLANKS:
            other = first.setdefault(_loose_key(level), level)
            if other != level:
                both = f"both {other!r} and {level!r}"
                origin.notice(f"{column_subject(name)} has {both}; they count as two values.")
                return


def blank_words(name: str, levels: Collection[str], origin: Origin) -> list[str]:
    """The levels that are blanks. Among abbreviations "NA" may be one too, so its reading gets a notice."""
    words = sorted(word for word in TEXT_BLANKS if word in levels)
    if "NA" not in words:
        return words
    if 2 * sum(_ABBREVIATION.fullmatch(level) is not None for level in levels) > max(2, len(levels)):
        if any(place in levels for place in _PLACES):
            origin.notice(f"{column_subject(name)}: 'NA' is read as a place{origin.remedy('kept NA', name)}")
            return [word for word in words if word != "NA"]
        origin.notice(f"{column_subject(name)}: 'NA' is read as a blank{origin.remedy('lost NA', name)}")
    return words


def blank_rows(cells: Cells, words: Collection[str] = ()) -> np.ndarray:
    """Which rows are blank, are empty text or hold one of the words."""
    if isinstance(cells, Quantities):
        return np.isnan(cells.values)
    blanks = {"", *words}
    return np.array([*(tidy_label(label) in blanks for label in cells.labels), True])[cells.codes]


def looks_like_codes(n_padded: int, n_values: int, n_lengths: int) -> bool:
    """Whether numbers with leading zeros are codes, such as postcodes, and not a stray "07"."""
    return n_padded > (0 if n_lengths == 1 else max(1, _STRAY_SHARE * n_values))


def label_counts(cells: Labels) -> np.ndarray:
    """How many rows have each of the labels."""
    return np.bincount(np.add(cells.codes, 1, dtype=np.intp), minlength=len(cells.labels) + 1)[1:]


def _spelt_value(text: str) -> Label | None:
    """The plain number or the boolean that a text spells, or None."""
    text = text.strip().lower()
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdecimal() and len(text) < 100 else float(text)
    return BOOLEANS.get(text)


def _loose_key(text: str) -> Label:
    """A key that is the same for texts that resemble each other."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")
    value = _spelt_value(_DECIMAL_COMMA.sub(".", folded) if "," in folded else folded)
    return folded.removesuffix(" 00:00:00") if value is None else value

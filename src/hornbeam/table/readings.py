"""A column of text, read as one kind in each notation that the kind has."""

import re
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from hornbeam.table import parsers
from hornbeam.table.spelling import NOTATIONS
from hornbeam.table.stored import Keep
from hornbeam.table.words import BOOLEANS, LOOSE_BOOLEANS

_MIN_ROWS_TO_DEDUPLICATE = 2_000
_MIN_SHARE_WITH_UNIT = 0.9
_MIN_DATES_IN_SERIES = 4
_GRADE = r"^(?:[0-9]{1,2}-|\([0-9]{1,2}\))$"
_ACCOUNTANTS_MINUS = r"[0-9].*[-)]$"
_THREE_PAIRS = r"^([0-9]{2})[-/.]([0-9]{2})[-/.]([0-9]{2})\b"


class Readings(NamedTuple):
    kind: str
    texts: pl.Series
    values: pl.DataFrame  # a column for each of the kind's `NOTATIONS`, or just one; null where a cell fails
    units: pl.Series | None = None  # each number's unit, or null

    @property
    def notations(self) -> tuple[str, ...]:
        return NOTATIONS.get(self.kind, ())

    @property
    def is_calendar(self) -> bool:
        return self.kind in ("date", "datetime")

    def best(self) -> pl.Series:
        """The values in the notation that fits most cells."""
        return min(self.values, key=pl.Series.null_count)

    def failures(self, values: pl.Series) -> pl.Series:
        """Which cells hold text, but have no value in one of the readings."""
        return values.is_null() & self.texts.is_not_null()

    def unread(self) -> pl.Series:
        """Which cells hold text, but have no value in the notation that fits most."""
        return self.failures(self.best())

    def has_unread(self) -> bool:
        """`unread().any()`, from counts that polars keeps."""
        return self.best().null_count() > self.texts.null_count()

    def shown_notation(self) -> str | None:
        """The notation that fits more cells than the other, or else that makes a series of months."""
        n_nulls = {values.name: values.null_count() for values in self.values}
        if len(set(n_nulls.values())) > 1:
            return min(n_nulls, key=n_nulls.__getitem__)
        return self.monthly_notation()

    def is_ambiguous(self) -> pl.Series:
        """Which cells have two different values."""
        return (self.values.to_series(0) != self.values.to_series(-1)).fill_null(False)

    def has_ambiguous(self) -> bool:
        """`is_ambiguous().any()`, which is quickly false where the notations agree."""
        return not self.values.to_series(0).equals(self.values.to_series(-1)) and self.is_ambiguous().any()

    def customary_notation(self) -> str | None:
        """By custom, 1.234 has a decimal point and 01.02.2024 the day first. No custom settles the rest."""
        has_points = self.texts.filter(self.is_ambiguous()).str.contains(".", literal=True).all()
        return self.notations[0] if has_points else None

    def monthly_notation(self) -> str | None:
        """The one notation in which dates step evenly by months past a year's end.

        The other would make a monthly series the first twelve days of each January.
        """
        if not (self.is_calendar and self.has_ambiguous()):
            return None
        found = [values.name for values in self.values if _step_by_months(values)]
        return found[0] if len(found) == 1 else None

    def may_have_year_first(self) -> bool:
        """Whether all dates are like 24-01-15, and the first number varies no more than a year would."""
        example = next((text for text in self.texts if text is not None), "") if self.is_calendar else ""
        if not re.match(_THREE_PAIRS, example):
            return False
        first, month, last = (
            self.texts.drop_nulls().str.extract_groups(_THREE_PAIRS).struct.unnest().cast(pl.Int8)
        )
        if first.has_nulls() or not (month.is_between(1, 12) & last.is_between(1, 31)).all():
            return False
        if self.texts.str.contains("-").any():  # Hyphens suggest ISO's order, so a tie is doubtful too.
            return first.n_unique() <= last.n_unique()
        return first.n_unique() < last.n_unique()

    def kept(self, keep: Keep) -> Callable[[], "Readings"]:
        """Hand every column to `keep`, and return a function that fetches these readings again."""
        kind, texts, values = self.kind, keep(self.texts), [keep(column) for column in self.values]
        units = None if self.units is None else keep(self.units)
        return lambda: Readings(
            kind, texts(), pl.DataFrame([fetch() for fetch in values]), None if units is None else units()
        )


def read_as(kind: str, texts: pl.Series, *, is_stated: bool = False) -> Readings:
    """Parse the texts. If the kind `is_stated`, spellings count that would not have suggested it."""
    if kind == "number":
        return _as_numbers(texts, is_stated)
    if kind == "boolean":
        words = LOOSE_BOOLEANS if is_stated else BOOLEANS
        truths = texts.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
        return Readings(kind, texts, truths.to_frame())
    parse = {"time": parsers.read_times, "duration": parsers.read_durations}.get(kind, parsers.read_moments)
    return Readings(kind, texts, _parse_distinct(parse, texts))


def _step_by_months(moments: pl.Series) -> bool:
    days = moments.dt.date().drop_nulls().unique().sort()
    if len(days) < _MIN_DATES_IN_SERIES or days.dt.day().n_unique() > 1 or days[0].year == days[-1].year:
        return False
    return (12 * days.dt.year() + days.dt.month()).diff().drop_nulls().n_unique() == 1


def _parse_distinct(parse: Callable[[pl.Series], pl.DataFrame], texts: pl.Series) -> pl.DataFrame:
    """`parse(texts)`. If the texts repeat, each is parsed once."""
    if len(texts) >= _MIN_ROWS_TO_DEDUPLICATE:
        distinct = texts.unique().drop_nulls()
        if 0 < len(distinct) < len(texts) / 2:
            positions = texts.cast(pl.Enum(distinct)).to_physical()
            return pl.DataFrame([column.gather(positions) for column in parse(distinct)])
    return parse(texts)


def _as_numbers(texts: pl.Series, is_stated: bool) -> Readings:
    parts = _parse_distinct(parsers.read_numbers, texts)
    words, is_text = parts["word"], pl.repeat(False, len(texts), eager=True)
    # An unknown word after a number is a unit only if nearly every cell has that same word.
    if words.count() and (
        words.count() < _MIN_SHARE_WITH_UNIT * texts.count() or words.drop_nulls().n_unique() > 1
    ):
        is_text = words.is_not_null()
    # 1- is a grade and (1) is a label, unless other cells write negative amounts in that way.
    if not is_stated:
        is_grade = texts.str.contains(_GRADE).fill_null(False)
        if is_grade.any() and not texts.filter(~is_grade).str.contains(_ACCOUNTANTS_MINUS).any():
            is_text |= is_grade
    if is_text.any():
        parts = parts.select(pl.when(~is_text).then(pl.all()))
    return Readings("number", texts, parts.select(NOTATIONS["number"]), parts["unit"])

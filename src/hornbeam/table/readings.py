"""A column of text read as one type, in each way that it can be. Files and frames share it."""

from typing import NamedTuple

import polars as pl

from hornbeam.table import parsers
from hornbeam.table.words import LOOSE_TRUTHS, TRUTHS

_MIN_SHARE_WITH_UNIT = 0.9
_GRADE = r"^(?:[0-9]{1,2}-|\([0-9]{1,2}\))$"
_ACCOUNTANTS_MINUS = r"[0-9].*[-)]$"
_THREE_PAIRS = r"^([0-9]{2})[-/.]([0-9]{2})[-/.]([0-9]{2})\b"


class Readings(NamedTuple):
    """`values` has a column for each way to read the texts, null where that fails."""

    kind: str
    texts: pl.Series
    values: pl.DataFrame
    question: str | None = None  # what chooses among them: "decimal" or "order"
    units: pl.Series | None = None

    @staticmethod
    def of(kind: str, texts: pl.Series, *, is_stated: bool = False) -> "Readings":
        """Where the kind `is_stated`, spellings count that would not suggest it."""
        if kind == "number":
            return _as_numbers(texts, is_stated)
        if kind in ("date", "datetime"):
            return Readings(kind, texts, parsers.read_moments(texts), "order")
        if kind == "boolean":
            words = LOOSE_TRUTHS if is_stated else TRUTHS
            values = texts.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
        else:
            values = (parsers.read_times if kind == "time" else parsers.read_durations)(texts)
        return Readings(kind, texts, values.to_frame())

    def evidence(self) -> str | None:
        """The way that fits more cells than the other, if one does."""
        failures = {way.name: way.null_count() for way in self.values}
        return min(failures, key=failures.__getitem__) if len(set(failures.values())) > 1 else None

    def best(self) -> pl.Series:
        return min(self.values, key=pl.Series.null_count)

    def is_unclear(self) -> pl.Series:
        """Which cells have two values."""
        return (self.values.to_series(0) != self.values.to_series(-1)).fill_null(False)

    def usual_way(self) -> str | None:
        """1.234 has a decimal point, and 01.02.2024 the day first, unless something says otherwise."""
        if not self.texts.filter(self.is_unclear()).str.contains(".", literal=True).all():
            return None
        return self.values.columns[0]

    def may_have_year_first(self) -> bool:
        """Whether 24-01-15 and the rest all could, and the first number varies no more than a year would."""
        if self.question != "order" or not self.texts.drop_nulls().head(1).str.contains(_THREE_PAIRS).any():
            return False
        first, month, last = (
            self.texts.drop_nulls().str.extract_groups(_THREE_PAIRS).struct.unnest().cast(pl.Int8)
        )
        if first.has_nulls() or not (month.is_between(1, 12) & last.is_between(1, 31)).all():
            return False
        return first.n_unique() < last.n_unique() + self.texts.str.contains("-").any()


def _as_numbers(texts: pl.Series, is_stated: bool) -> Readings:
    parts = parsers.read_numbers(texts)
    words, is_void = parts["word"], pl.repeat(False, len(texts), eager=True)
    if words.count() and (
        words.count() < _MIN_SHARE_WITH_UNIT * texts.count() or words.drop_nulls().n_unique() > 1
    ):
        is_void = words.is_not_null()
    # 1- is a grade and (1) a label, unless other cells write amounts in that way.
    if not is_stated and (is_grade := texts.str.contains(_GRADE).fill_null(False)).any():
        is_void |= is_grade & (not texts.filter(~is_grade).str.contains(_ACCOUNTANTS_MINUS).any())
    parts = parts.select(pl.when(~is_void).then(pl.all())) if is_void.any() else parts
    return Readings("number", texts, parts.select(".", ","), "decimal", parts["unit"])

"""Type inference: from columns of text to typed columns, for files and frames alike.

It has three steps. Each column's kind is chosen from its own cells. Then the columns' evidence about decimal
marks and the order of dates is pooled. Last, `conversion.py` settles each column's spelling and converts it.
"""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import polars as pl

from hornbeam.table.conversion import Converter
from hornbeam.table.labels import blank_words, looks_like_codes, notice_near_duplicates
from hornbeam.table.odd_cells import (
    are_blanks,
    blanked,
    common_mark,
    notice_padding,
    notice_text,
    without_qualifiers,
)
from hornbeam.table.origin import Origin, column_subject
from hornbeam.table.parsers import DAY_COUNTS, read_day_numbers
from hornbeam.table.patterns import DATE_NAME, MAX_MARKS, QUALIFIER, glance_step, prevailing_kinds
from hornbeam.table.plain import CODE, plain_columns
from hornbeam.table.readings import Readings, read_as
from hornbeam.table.spelling import UNKNOWN, Spellings
from hornbeam.table.stored import Fetch, Keep, held
from hornbeam.table.words import NO_VALUES, SPREADSHEET_ERRORS

_SAMPLE_CELLS = 1_000
_MIN_LISTS = 10
_LONGEST_BLANK = max(len(word.encode()) for word in NO_VALUES)
_OVER_A_DAY = "^([-+][0-9]+|2[4-9]|[3-9][0-9]|[0-9]{3,}):"  # or signed, as no time of day is


class TypedColumn(NamedTuple):
    fetch: Fetch
    kind: str  # "text" for a category too
    description: str  # how it was read, such as "number, decimal comma, in €"


class TypeInference:
    """Types the columns of one table. If the table comes in batches, what one settles holds for the rest.

    `fitted` holds the spellings of the table that a model was fitted on, when its new rows are read.
    """

    def __init__(self, origin: Origin, fitted: Spellings | None = None) -> None:
        self._origin, self._fitted = origin, fitted or {}
        self._converter = Converter(origin, fitted)

    @property
    def spellings(self) -> Spellings:
        """What has been settled about each column."""
        return self._converter.settled

    def read(
        self,
        texts: Mapping[str, Fetch],
        kinds: Mapping[str, str],
        *,
        plain: Mapping[str, bool] | None = None,
        keep: Keep = held,
    ) -> dict[str, TypedColumn]:
        """Type some columns, whose cells are trimmed, and null where empty. One is in memory at a time.

        Args:
            texts: The columns.
            kinds: The stated kinds. Such a column gets that kind or is refused; the others are inferred.
            plain: The columns that `plain_columns` has converted already, and whether each had points.
            keep: Takes each column that is made, so that it can wait on disk.
        """
        has_points = dict(plain or {})
        typed = {name: TypedColumn(texts[name], "number", "number") for name in has_points}
        maybe_plain = [name for name in texts if name not in typed and self.may_be_plain(name, kinds)]
        for name, values, with_points in plain_columns((name, texts[name]()) for name in maybe_plain):
            typed[name], has_points[name] = TypedColumn(keep(values), "number", "number"), with_points
        shown = {name: "." for name, with_points in has_points.items() if with_points}
        for name in shown:
            self._converter.settle(name, notation=".")

        candidates: dict[str, Callable[[], Readings]] = {}
        for name in [name for name in texts if name not in typed]:
            readings = self._readings(name, texts[name], kinds.get(name))
            if readings is None:
                typed[name] = self._as_text(name, texts[name], kinds.get(name), keep)
            else:
                candidates[name] = readings.kept(keep)
                if notation := readings.shown_notation():
                    shown[name] = notation

        for name in self._lists_of_answers(texts, kinds, shown):
            remedy = self._origin.remedy("lists", name)
            self._origin.notice(f"{column_subject(name)} seems to list answers, so it is text{remedy}")
            typed[name] = self._as_text(name, texts[name], None, keep)
            del candidates[name], shown[name]

        for name, fetch_readings in candidates.items():
            readings = fetch_readings()
            if readings.kind == "number" and name not in kinds:
                notice_padding(name, readings.texts, self._origin)
            values, description = self._converter.convert(name, readings, shown, name in kinds)
            typed[name] = TypedColumn(keep(values), readings.kind, description)
        for name in texts:
            if name not in kinds and typed[name].kind == "number":
                notice_day_numbers(name, typed[name].fetch, self._origin)
        return {name: typed[name] for name in texts}

    def may_be_plain(self, name: str, kinds: Mapping[str, str]) -> bool:
        """Whether nothing that is known of a column rules out `plain_columns`."""
        fitted, settled = self._fitted.get(name, UNKNOWN), self.spellings.get(name, UNKNOWN)
        return (
            kinds.get(name, "number") == "number"
            and not (self._origin.stated_blanks or fitted.blanks or fitted.unit or settled.unit)
            and "," not in (*self._origin.stated_notations, settled.notation)
        )

    def _without_stated_blanks(self, name: str, texts: pl.Series) -> pl.Series:
        return _without(texts, [*self._origin.stated_blanks, *self._fitted.get(name, UNKNOWN).blanks])

    def _readings(self, name: str, fetch: Fetch, stated_kind: str | None) -> Readings | None:
        """The column, read as its stated kind or else as the kind that prevails. None if it is text."""
        if stated_kind in ("text", "category"):
            return None
        texts = self._without_stated_blanks(name, fetch())
        if stated_kind is not None:
            return self._read_stated(name, texts, stated_kind)
        kinds = _glance(texts.drop_nulls())
        if kinds is None:  # The column is nearly all blanks or one word, so look among the other cells.
            kinds = _glance(texts.filter(texts.str.contains("(?i)[0-9]|^(true|false)$")))
        if not kinds:
            return None
        texts = self._without_blank_words(name, self._with_exact_numbers(name, texts))
        readings = _read_prevailing(texts, kinds)
        if readings is None or not readings.has_unread():
            return readings
        pending = self._origin.fork()  # Its notices hold only if the column does not end as text.
        mended = without_qualifiers(name, readings, pending, is_stated=False)
        if mended.unread().any():
            if not are_blanks(mended):
                notice_text(name, mended, self._origin)
                return None
            self._converter.settle(name, has_marks=True)
        if mark := common_mark(readings, mended):
            self._converter.settle(name, common_mark=mark)
        mended = blanked(name, mended, pending)
        for notice in pending.notices:
            self._origin.notice(notice)
        return mended

    def _read_stated(self, name: str, texts: pl.Series, kind: str) -> Readings:
        if kind == "number":
            texts = self._with_exact_numbers(name, texts)
        readings = read_as(kind, self._without_blank_words(name, texts), is_stated=True)
        if readings.is_calendar and (days := read_day_numbers(readings.texts)).count():
            self._origin.notice(
                f"{column_subject(name)}: numbers are read as dates, as 20240131 or Excel's 45322."
            )
            readings = readings._replace(values=readings.values.select(pl.all().fill_null(days)))
        if readings.has_unread():
            readings = without_qualifiers(name, readings, self._origin, is_stated=True)
        if self._fitted.get(name, UNKNOWN).has_marks and readings.has_unread():
            return blanked(name, readings, self._origin)
        return readings

    def _without_blank_words(self, name: str, texts: pl.Series) -> pl.Series:
        if not (texts.str.len_bytes() <= _LONGEST_BLANK).any():  # Lowering the case is the slow part.
            return texts
        lowered = texts.str.to_lowercase()
        if (is_error := lowered.is_in(SPREADSHEET_ERRORS)).any():
            example = texts.filter(is_error)[0]
            self._origin.notice(f"{column_subject(name)}: errors such as {example} are read as blanks.")
        return texts.set(lowered.is_in(NO_VALUES).fill_null(False), None)

    def _with_exact_numbers(self, name: str, texts: pl.Series) -> pl.Series:
        """Write a cell that was typed as the number 1.234 as 1234e-3, which no decimal mark can change."""
        is_number = self._origin.typed_numbers(name)
        if is_number is None or not is_number.any():
            return texts
        whole, fraction, power = texts.str.extract_groups(r"^(-?[0-9]+)\.([0-9]+)(?:e(.+))?$").struct.unnest()
        exponent = power.cast(pl.Int64, strict=False).fill_null(0) - fraction.str.len_bytes()
        exact = whole + fraction + "e" + exponent.cast(pl.String)
        return exact.zip_with(is_number, texts).fill_null(texts).alias(texts.name)

    def _as_text(self, name: str, fetch: Fetch, stated_kind: str | None, keep: Keep) -> TypedColumn:
        """Tidy a column of text. Unless its kind is stated, words such as NULL in it become blanks."""
        given = fetch()
        texts = self._without_stated_blanks(name, given)
        if stated_kind is not None:
            dtype = pl.Categorical if stated_kind == "category" else pl.String
            return TypedColumn(keep(_tidied(texts).cast(dtype)), "text", stated_kind)
        levels = _distinct(texts)
        if not all(level.isascii() for level in levels):
            levels = _distinct(texts := _tidied(texts))
        blanks = blank_words(name, levels, self._origin)
        notice_near_duplicates(name, levels, texts.count(), self._origin)
        description = ", ".join(["text", *(f"{word!r} is a blank" for word in blanks)])
        texts = _without(texts, blanks)
        return TypedColumn(fetch if texts is given else keep(texts), "text", description)

    def _lists_of_answers(
        self, texts: Mapping[str, Fetch], kinds: Mapping[str, str], shown: Mapping[str, str]
    ) -> list[str]:
        """The columns whose commas, as in 1,3, separate several answers to one question."""
        origin = self._origin
        with_commas = [name for name, notation in shown.items() if notation == "," and name not in kinds]
        if not with_commas or {".", ","} & set(origin.stated_notations):
            return []
        # The point in a typed number says nothing about how the table's text is written.
        beside_points = any(
            notation == "." and origin.typed_numbers(name) is None for name, notation in shown.items()
        )
        if not (beside_points or origin.separator == ","):
            return []
        return [name for name in with_commas if _are_lists(texts[name](), beside_points=beside_points)]


def notice_day_numbers(name: str, numbers: Fetch, origin: Origin) -> None:
    """Remark on a column that is named as a date, if all its numbers could be a spreadsheet's day counts."""
    if DATE_NAME.search(name) and (values := numbers()).count() and values.is_between(*DAY_COUNTS).all():
        origin.notice(f"Column {name!r} is read as numbers{origin.remedy('day numbers', name)}")


def _glance(present: pl.Series) -> list[str] | None:
    step = glance_step(len(present))
    return prevailing_kinds((present if step == 1 else present.gather_every(step)).to_list())


def _read_prevailing(texts: pl.Series, kinds: list[str]) -> Readings | None:
    """The texts, read as the first of the kinds that fits over half of a sample. None for text or codes."""
    present = texts.drop_nulls()
    if "duration" in kinds and present.str.contains(_OVER_A_DAY).any():
        kinds = ["duration"]
    sample = present.gather_every(len(present) // _SAMPLE_CELLS + 1)
    is_word = ~sample.str.contains("[0-9]")
    for kind in kinds:
        readings = read_as(kind, sample)
        is_read = readings.best().is_not_null() | sample.str.contains(QUALIFIER)
        marks = sample.filter(is_word & ~is_read)
        n_marks = len(marks) if kind != "boolean" and marks.n_unique() <= MAX_MARKS else 0
        if readings.best().count() and 2 * is_read.sum() > len(sample) - n_marks:
            if (kind == "number" and _are_codes(present)) or (kind == "datetime" and _span_years(present)):
                return None
            return readings if len(sample) == len(texts) else read_as(kind, texts)
    return None


def _span_years(texts: pl.Series) -> bool:
    """Whether the texts are financial years or seasons, such as 2010-11 and 2011-12, and not months."""
    if not re.fullmatch("[0-9]{4}[-/][0-9]{2}", texts[0]):
        return False
    first, last = (
        texts.str.extract_groups("^[0-9]{2}([0-9]{2})[-/]([0-9]{2})$").struct.unnest().cast(pl.Int16)
    )
    return last.n_unique() > 1 and bool(((first + 1) % 100 == last).all())


def _are_codes(texts: pl.Series) -> bool:
    n_padded = int(texts.str.contains(CODE).sum())
    return n_padded > 0 and looks_like_codes(n_padded, len(texts), texts.str.len_bytes().n_unique())


def _are_lists(texts: pl.Series, *, beside_points: bool) -> bool:
    """Short pairs are lists if other columns have decimal points, or if there are many and all ascend."""
    if not texts.str.contains("^[0-9]{1,2}(,[0-9]{1,2})?$").all():
        return False
    if beside_points:
        return True
    first, second = texts.str.extract_groups("(.+),(.+)").struct.unnest().drop_nulls().cast(pl.Int8)
    return len(first) >= _MIN_LISTS and bool(((first > 0) & (first < second) & (second < 10)).all())


def _distinct(texts: pl.Series) -> Collection[str]:
    """The distinct texts. A few are a list, on which Python is quicker than a call into polars."""
    distinct = texts.drop_nulls().unique()
    return distinct.to_list() if len(distinct) <= _SAMPLE_CELLS else distinct


def _tidied(texts: pl.Series) -> pl.Series:
    """Normalise accents and spaces, as `labels.tidy_label` does for one cell."""
    if (texts.str.len_bytes() == texts.str.len_chars()).all():
        return texts
    return texts.str.normalize("NFC").str.replace_all("[\xa0\u202f]", " ")


def _without(texts: pl.Series, words: list[str]) -> pl.Series:
    """The texts, with null in place of each of the words."""
    return texts.set(texts.is_in(words).fill_null(False), None) if words else texts

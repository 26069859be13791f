"""From columns of text to typed columns: which type, which decimal mark, which order of day and month."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, NoReturn

import polars as pl

from hornbeam.errors import InputError
from hornbeam.table.labels import BLANK_WORDS, LOOSE_TRUTHS, TRUTHS, looks_like_codes, looks_like_typos
from hornbeam.tablefile.opening import RowBatch, TableFile
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.parsers import read_day_numbers, read_moments, read_numbers, read_times
from hornbeam.tablefile.plain import CODE, GROUPED_BY_A_POINT, MAX_EXACT_WHOLE, PlainColumn, plain_columns

# Among text only these are blanks: "None", "-" and "Na" are often levels.
TEXT_BLANKS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N", "?")

_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_TYPED_CONTENT = r"\d|(?i)^(?:true|false|[-+]?inf.*)$"
_ABBREVIATION = "^[A-Z]{2,5}$"
_SAMPLE_CELLS = 1_000
_READINGS = {"decimal": (".", ","), "order": ("day first", "month first")}
_QUESTIONS = {  # Each with the option that answers it, and the option's two values.
    "decimal": ("the decimal mark may be '.' or ','", "decimal", (".", ",")),
    "order": ("the day or the month may come first", "day_first", (True, False)),
}
_MIN_SHARE_WITH_UNIT = 0.9


class _Candidate(NamedTuple):
    """A column read as one type. `readings` has a column for each way to read it, null where that fails."""

    kind: str
    texts: pl.Series
    readings: pl.DataFrame
    question: str | None = None  # The key of `_READINGS` that chooses among them.
    units: pl.Series | None = None

    def evidence(self) -> str | None:
        """The reading that fits more cells than the other, if one does."""
        failures = {reading.name: reading.null_count() for reading in self.readings}
        return min(failures, key=failures.__getitem__) if len(set(failures.values())) > 1 else None

    def best(self) -> pl.Series:
        return min(self.readings, key=pl.Series.null_count)


@dataclass
class TypeInference:
    """Infers the column types of one file. What its first batch settles holds for the rest.

    `conventions` says how each column was written, such as {"price": {"decimal": ",", "unit": "€"}}.
    `remembered` is the same from the file that a model was fitted on; it decides where this file does not.
    """

    file: TableFile
    options: ReadOptions
    remembered: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    conventions: dict[str, dict[str, str]] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)
    _lines: pl.Series = field(default_factory=pl.Series)

    def type_columns(
        self, rows: RowBatch, kinds: Mapping[str, str], known: Mapping[str, PlainColumn] | None = None
    ) -> dict[str, pl.Series]:
        """Columns named in `kinds` get that type or are refused. The types of the others are inferred.

        `known` are more columns of these rows, already found to be plain.
        """
        self._lines = rows.lines
        ordinary = [column for column in rows.cells if self.may_be_plain(column.name, kinds)]
        plain = {**(known or {}), **{column.values.name: column for column in plain_columns(ordinary)}}
        others = {c.name: self._consider(c, kinds.get(c.name)) for c in rows.cells if c.name not in plain}
        candidates = {name: column for name, column in others.items() if isinstance(column, _Candidate)}
        shown: dict[str, dict[str, str]] = {question: {} for question in _READINGS}
        shown["decimal"] = {name: "." for name, column in plain.items() if column.has_points}
        for name, candidate in candidates.items():
            if candidate.question and (way := candidate.evidence()):
                shown[candidate.question][name] = way
        locale = {question: self._locale_way(ways, question) for question, ways in shown.items()}
        typed = {name: column for name, column in others.items() if isinstance(column, pl.Series)}
        typed |= {
            name: self._finish(candidate, locale, name in kinds) for name, candidate in candidates.items()
        }
        return typed | {name: self._finish_plain(column) for name, column in plain.items()}

    def may_be_plain(self, name: str, kinds: Mapping[str, str]) -> bool:
        known = [self.remembered.get(name, {}), self.conventions.get(name, {})]
        return (
            kinds.get(name, "number") == "number"
            and not (self.file.has_types or self.options.blanks or self.options.decimal == ",")
            and all(ways in ({}, {"decimal": "."}) for ways in known)
        )

    def _finish_plain(self, column: PlainColumn) -> pl.Series:
        self.formats[column.values.name] = "number"
        if column.has_points:
            self.conventions[column.values.name] = {"decimal": "."}
        return column.values

    def _consider(self, column: pl.Series, kind: str | None) -> _Candidate | pl.Series:
        if self.file.has_types and kind is None:
            self.formats[column.name] = str(column.dtype)
            return column
        recalled = self.remembered.get(column.name, {}).get("blanks", "").splitlines()
        blanks = [*self.options.blanks, *recalled, *([""] if self.file.has_types else [])]
        texts = _without(_cast_to_text(column), blanks)
        if kind in ("text", "category"):
            self.formats[column.name] = kind
            return _tidy_text(texts).cast(pl.Categorical if kind == "category" else pl.String)
        if kind is not None:
            return self._read_as(kind, self._without_blank_words(texts), forced=True)
        if not texts.head(_SAMPLE_CELLS).str.contains(_TYPED_CONTENT).any():
            distinct = texts.drop_nulls().unique()
            if not distinct.str.contains(_TYPED_CONTENT).any():
                return self._as_text(texts, distinct)
        return self._infer(self._without_blank_words(texts)) or self._as_text(texts, texts.drop_nulls())

    def _without_blank_words(self, texts: pl.Series) -> pl.Series:
        lowered = texts.str.to_lowercase()
        if (errors := lowered.is_in(_SPREADSHEET_ERRORS)).any():
            self._notice(
                f"Column {texts.name!r}: errors such as {texts.filter(errors)[0]} are read as blanks."
            )
        return texts.set(lowered.is_in([*BLANK_WORDS, *_SPREADSHEET_ERRORS]).fill_null(False), None)

    def _infer(self, texts: pl.Series) -> _Candidate | None:
        """The type that fits every cell. If one fits nearly all, the rest are typos, and refused."""
        present = texts.drop_nulls()
        if present.is_empty():
            return None
        sample = present.gather_every(len(present) // _SAMPLE_CELLS + 1)
        with_digits = sample.str.contains(r"\d|(?i)^[-+]?inf").sum() * 2 > len(sample)
        for kind in ("number", "datetime", "time") if with_digits else ("boolean",):
            candidate = self._read_as(kind, sample)
            if candidate.best().null_count() * 2 >= len(sample):
                continue
            if len(present) >= _SAMPLE_CELLS or texts.has_nulls():
                candidate = self._read_as(kind, texts)
            if kind == "number" and _are_codes(present):
                return None
            values = candidate.best()
            strays = values.is_null() & texts.is_not_null()
            if not strays.any():
                return candidate
            n_strays, n_values = int(strays.sum()), values.count()
            if kind != "boolean" and looks_like_typos(n_strays, n_values, values.drop_nulls().n_unique()):
                return candidate
            if n_values > n_strays:
                row = strays.arg_true()[0]
                self._notice(
                    f"Column {texts.name!r} holds mostly {_noun(kind)}s, but {self.file.unit} "
                    f"{self._lines[row]} has {texts[row][:60]!r}, so it is read as text."
                )
                return None
        return None

    def _read_as(self, kind: str, texts: pl.Series, *, forced: bool = False) -> _Candidate:
        if kind == "number":
            return _read_as_numbers(texts)
        if kind == "time":
            return _Candidate(kind, texts, read_times(texts).to_frame())
        if kind == "boolean":
            words = LOOSE_TRUTHS if forced else TRUTHS
            truths = texts.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
            return _Candidate(kind, texts, truths.to_frame())
        readings = read_moments(texts)
        if forced and (numbered := read_day_numbers(texts)).count():
            self._notice(f"Column {texts.name!r}: numbers are read as dates, as 20240131 or Excel's 45322.")
            readings = readings.select(pl.all().fill_null(numbered))
        return _Candidate(kind, texts, readings, "order")

    def _as_text(self, texts: pl.Series, seen: pl.Series) -> pl.Series:
        """`seen` has each of the texts at least once."""
        blanks = sorted(seen.filter(seen.is_in(TEXT_BLANKS)).unique())
        self.formats[texts.name] = "text" + "".join(f", {word!r} is a blank" for word in blanks)
        if "NA" in blanks and seen.str.contains(_ABBREVIATION).all():
            advice = self.options.spell("types", {texts.name: "text"})
            self._notice(f"Column {texts.name!r}: 'NA' is read as a blank; {advice} keeps it.")
        texts = _without(texts, blanks)
        return texts if _is_ascii(seen) else _tidy_text(texts)

    def _locale_way(self, shown: Mapping[str, str], question: str) -> tuple[str | None, bool]:
        """The file's way, if its columns agree on one, and whether it differs from the remembered way."""
        ways = set(shown.values())
        changed = any(self._recall(name, question) not in (None, way) for name, way in shown.items())
        return (ways.pop() if len(ways) == 1 else None), changed

    def _recall(self, name: str, question: str) -> str | None:
        way = self.remembered.get(name, {}).get(question) or self._remembered_locale[question]
        return way if way in _READINGS[question] else None

    @cached_property
    def _remembered_locale(self) -> dict[str, str | None]:
        """For a column of whole numbers, which showed no way of its own."""
        found = {q: {ways[q] for ways in self.remembered.values() if q in ways} for q in _READINGS}
        return {question: ways.pop() if len(ways) == 1 else None for question, ways in found.items()}

    def _finish(
        self, candidate: _Candidate, locale: Mapping[str, tuple[str | None, bool]], forced: bool
    ) -> pl.Series:
        texts, way = candidate.texts, None
        if candidate.question is not None:
            way = self._settle(candidate, candidate.question, *locale[candidate.question])
        values = (candidate.readings[way] if way else candidate.best()).alias(texts.name)
        if values.null_count() > texts.null_count():
            self._refuse_stray(candidate, values, way, forced)
        unit = self._settle_unit(candidate) if candidate.kind == "number" else None
        values = _narrowed(values, keep_time=forced and candidate.kind == "datetime")
        notes = [
            "date" if values.dtype == pl.Date else candidate.kind,
            {",": "decimal comma", ".": None}.get(way or ".", way) if _depends_on_way(candidate) else None,
            unit and ("percent, so 12% is 0.12" if unit == "%" else f"in {unit}"),
        ]
        self.formats[texts.name] = ", ".join(filter(None, notes))
        return values

    def _refuse_stray(
        self, candidate: _Candidate, values: pl.Series, way: str | None, forced: bool
    ) -> NoReturn:
        texts = candidate.texts
        strays = values.is_null() & texts.is_not_null()
        cause = f"which is not a {_noun(candidate.kind)}"
        if any(reading is not None for reading in candidate.readings.filter(strays).row(0)):
            cause += f" with the decimal mark {way!r}" if candidate.kind == "number" else f" with the {way}"
        spell = self.options.spell
        advice = spell("blanks") + ("" if forced else f", or pass {spell('types', {texts.name: 'category'})}")
        self._refuse(texts, strays, f"{cause}. Correct it, or name it as a blank with {advice}.")

    def _settle(
        self, candidate: _Candidate, question: str, locale_way: str | None, changed: bool
    ) -> str | None:
        """Which reading to take: the user's, the column's own, the remembered, the file's, or the usual."""
        name, readings = candidate.texts.name, candidate.readings
        settled = self.conventions.setdefault(name, {})
        first, second = readings
        is_unclear = (first != second).fill_null(False)
        # A workbook's own numbers arrive with points, however the text in other cells is written.
        native = question == "decimal" and self.file.separator is None and candidate.units is None
        stated = {
            "decimal": "." if native and not is_unclear.any() else self.options.decimal,
            "order": {True: "day first", False: "month first", None: None}[self.options.day_first],
        }[question]
        recalled = None if changed else self._recall(name, question)
        way = stated or settled.get(question) or candidate.evidence()
        way = way or ("." if native else recalled or locale_way)
        if way is None and is_unclear.any():
            way = self._usual_way(candidate.texts, is_unclear, question)
        if way is not None:
            settled[question] = way
        return way

    def _usual_way(self, texts: pl.Series, is_unclear: pl.Series, question: str) -> str:
        unclear = texts.filter(is_unclear)
        with_points = unclear.str.contains(".", literal=True).all()
        if question == "order" and with_points:
            return "day first"
        if question == "order" or not (with_points or self.file.separator == ","):
            doubt, option, values = _QUESTIONS[question]
            choices = " or ".join(self.options.spell(option, value) for value in values)
            self._refuse(texts, is_unclear, f"in which {doubt}. Pass {choices}")
        if not with_points or self.file.separator == ";":
            self._notice(
                f"Column {texts.name!r}: in {unclear[0]!r} the decimal mark is taken to be a point; "
                f"{self.options.spell('decimal', ',')} changes that."
            )
        return "."

    def _settle_unit(self, candidate: _Candidate) -> str | None:
        texts, units = candidate.texts, candidate.units
        settled = self.conventions[texts.name]
        before = self.remembered.get(texts.name, {}).get("unit")
        unit = units.drop_nulls().first() if units is not None else None
        if units is not None and unit is not None:
            known = settled.setdefault("unit", str(before or unit))
            differs = units.ne_missing(known) & texts.is_not_null() if known == "%" else units != known
            if differs.any():
                others = "the model was fitted on values" if before else "other values are"
                self._refuse(texts, differs, f"but {others} in {known}. Use one unit.")
        if self.remembered and texts.count() and (unit == "%") != (before == "%"):
            self._notice(
                f"Column {texts.name!r} has percent signs here or in the fitted table, not in both: "
                "12% is taken to be 0.12."
            )
        return settled.get("unit")

    def _notice(self, text: str) -> None:
        if text not in self.file.notices:
            self.file.notices.append(text)

    def _refuse(self, texts: pl.Series, marked: pl.Series, cause: str) -> NoReturn:
        row = marked.arg_true()[0]
        place = self.file.place(self._lines[row])
        raise InputError(f"{place}: column {texts.name!r} has {texts[row][:60]!r}, {cause}")


def _cast_to_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float() and (column.fill_nan(None) % 1 == 0).all():
        column = column.cast(pl.Int64, strict=False)
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"Column {column.name!r} holds {column.dtype}, which cannot be read as text."
        ) from None


def _tidy_text(texts: pl.Series) -> pl.Series:
    """One way of writing accents, and plain spaces."""
    return texts if _is_ascii(texts) else texts.str.normalize("NFC").str.replace_all("[\xa0\u202f]", " ")


def _is_ascii(texts: pl.Series) -> bool:
    return bool((texts.str.len_bytes() == texts.str.len_chars()).all())


def _without(texts: pl.Series, words: list[str]) -> pl.Series:
    return texts.set(texts.is_in(words).fill_null(False), None) if words else texts


def _are_codes(texts: pl.Series) -> bool:
    n_padded = int(texts.str.contains(CODE).sum())
    return n_padded > 0 and looks_like_codes(n_padded, len(texts), texts.str.len_bytes().n_unique())


def _noun(kind: str) -> str:
    return "date" if kind == "datetime" else kind


def _depends_on_way(candidate: _Candidate) -> bool:
    return not candidate.readings.to_series(0).equals(candidate.readings.to_series(-1))


def _read_as_numbers(texts: pl.Series) -> _Candidate:
    plain = texts.cast(pl.Float64, strict=False).fill_nan(None)
    if plain.null_count() == texts.null_count():
        # The common case needs no parser of ours. With a decimal comma, a point could only group thousands.
        has_point = texts.str.contains(".", literal=True)
        grouped = pl.when(texts.str.contains(GROUPED_BY_A_POINT)).then((plain * 1000).round())
        other = pl.select(pl.when(has_point).then(grouped).otherwise(plain)).to_series()
        return _Candidate("number", texts, pl.DataFrame({".": plain, ",": other}), "decimal")
    parts = read_numbers(texts)
    words = parts["word"]
    if words.count() and (
        words.count() < _MIN_SHARE_WITH_UNIT * texts.count() or words.drop_nulls().n_unique() > 1
    ):
        # A word is a unit only if the whole column has it.
        parts = parts.select(pl.when(words.is_null()).then(pl.all()))
    return _Candidate("number", texts, parts.select(".", ","), "decimal", parts["unit"])


def _narrowed(values: pl.Series, *, keep_time: bool) -> pl.Series:
    """Whole numbers as integers, and midnights as dates."""
    if values.dtype == pl.Float64 and ((values == values.floor()) & (values.abs() < MAX_EXACT_WHOLE)).all():
        return values.cast(pl.Int64)
    if values.dtype == pl.Datetime and not keep_time and (values == values.dt.truncate("1d")).all():
        return values.cast(pl.Date)
    return values

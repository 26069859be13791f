"""From columns of text to typed columns: which type, which decimal mark, which order of day and month."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import polars as pl

from hornbeam.errors import InputError
from hornbeam.table.labels import looks_like_codes, looks_like_typos
from hornbeam.table.parsers import FIRST_SHORT_YEAR_OF_1900S, is_currency, kinds_spelled, read_day_numbers
from hornbeam.table.readings import Readings
from hornbeam.table.stored import Fetch, StoredFrame
from hornbeam.table.words import BLANK_WORDS
from hornbeam.tablefile.collect import Collected
from hornbeam.tablefile.opening import RowBatch, TableFile
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.plain import CODE, MAX_EXACT_WHOLE, plain_columns
from hornbeam.tablefile.store import Store

# Among text only these are blanks: "None", "-" and "Na" are often levels.
TEXT_BLANKS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N", "?")

_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_NO_VALUES = frozenset({*BLANK_WORDS, *_SPREADSHEET_ERRORS})
_ABBREVIATION = "^[A-Z]{2,5}$"
_GLANCED_CELLS, _SAMPLE_CELLS = 30, 1_000
_READINGS = {"decimal": (".", ","), "order": ("day first", "month first")}
_QUESTIONS = {  # Each with the option that answers it, and the option's two values.
    "decimal": ("the decimal mark may be '.' or ','", "decimal", (".", ",")),
    "order": ("the day or the month may come first", "day_first", (True, False)),
}
_MIN_LISTS = 10
_YEARS_NEAR, _FIRST_PLAIN_YEAR = 10, 1969  # POSIX puts earlier short years in the 2000s.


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
    sources: Mapping[str, str] = field(default_factory=dict)  # the file's names for renamed columns
    _lines: pl.Series = field(default_factory=pl.Series)

    def type_columns(self, rows: RowBatch, kinds: Mapping[str, str]) -> dict[str, pl.Series]:
        """Columns named in `kinds` get that type or are refused. The types of the others are inferred."""
        typed = self.type_collected(Collected(StoredFrame.of(rows.cells), rows.lines, {}), kinds, Store())
        return {name: fetch() for name, fetch in typed.items()}

    def type_collected(self, table: Collected, kinds: Mapping[str, str], store: Store) -> dict[str, Fetch]:
        """As `type_columns`, holding a column at a time. What one shows may settle how others are read."""
        cells, self._lines, plain = table.cells, table.lines, dict(table.plain)
        typed = dict(cells.fetch)
        ordinary = (
            cells[name] for name in cells.columns if name not in plain and self.may_be_plain(name, kinds)
        )
        for values, has_points in plain_columns(ordinary):
            typed[values.name], plain[values.name] = store.keep(values), has_points
        candidates: dict[str, Callable[[], Readings]] = {}
        shown: dict[str, dict[str, str]] = {question: {} for question in _READINGS}
        shown["decimal"] = {name: "." for name, has_points in plain.items() if has_points}
        for name in cells.drop(plain).columns:
            found = self._consider(given := cells[name], kinds.get(name))
            if isinstance(found, Readings):
                candidates[name] = _kept(found, store)
                if found.question and (way := found.evidence()):
                    shown[found.question][name] = way
            elif found is not given:
                typed[name] = store.keep(found)
        has_points = "." in shown["decimal"].values() and self.file.separator is not None
        for name, way in list(shown["decimal"].items()):
            is_open = way == "," and name not in kinds and self.options.decimal is None
            if (
                is_open
                and (has_points or self.file.separator == ",")
                and _are_lists(cells[name], beside_points=has_points)
            ):
                advice = self.options.spell("types", {name: "number"})
                self._notice(f"Column {name!r} seems to list answers, so it is text; {advice} reads numbers.")
                typed[name] = store.keep(self._as_text(cells[name]))
                del candidates[name], shown["decimal"][name]
        locale = {question: self._locale_way(ways, question) for question, ways in shown.items()}
        for name, candidate in candidates.items():
            typed[name] = store.keep(self._finish(candidate(), locale, name in kinds))
        for name, has_points in plain.items():
            self.formats[name] = "number"
            if has_points:
                self.conventions[name] = {"decimal": "."}
        return typed

    def may_be_plain(self, name: str, kinds: Mapping[str, str]) -> bool:
        known = [self.remembered.get(name, {}), self.conventions.get(name, {})]
        return (
            kinds.get(name, "number") == "number"
            and not (self.file.has_types or self.options.blanks or self.options.decimal == ",")
            and all(ways in ({}, {"decimal": "."}) for ways in known)
        )

    def _consider(self, column: pl.Series, kind: str | None) -> Readings | pl.Series:
        if self.file.has_types and (
            kind is None or (kind == "number" and column.dtype.is_numeric() and not self.options.blanks)
        ):
            self.formats[column.name] = str(column.dtype)
            return column
        recalled = self.remembered.get(column.name, {}).get("blanks", "").splitlines()
        blanks = [*self.options.blanks, *recalled, *([""] if self.file.has_types else [])]
        texts = _without(_cast_to_text(column), blanks)
        if kind in ("text", "category"):
            self.formats[column.name] = kind
            return _tidy_text(texts).cast(pl.Categorical if kind == "category" else pl.String)
        is_number = self.file.typed_numbers(self.sources.get(column.name, column.name), self._lines)
        if kind is not None:
            return self._read_as(
                kind, self._without_blank_words(_exact(texts, is_number if kind == "number" else None))
            )
        present = texts.drop_nulls()
        cells = [
            c for c in present.gather_every(len(present) // _GLANCED_CELLS + 1) if c.lower() not in _NO_VALUES
        ]
        if not cells:
            cells = [
                c
                for c in present.unique(maintain_order=True).head(_GLANCED_CELLS)
                if c.lower() not in _NO_VALUES
            ]
        kinds = kinds_spelled(cells)
        found = self._infer(self._without_blank_words(_exact(texts, is_number)), kinds) if kinds else None
        return found or self._as_text(texts)

    def _without_blank_words(self, texts: pl.Series) -> pl.Series:
        lowered = texts.str.to_lowercase()
        if (errors := lowered.is_in(_SPREADSHEET_ERRORS)).any():
            self._notice(
                f"Column {texts.name!r}: errors such as {texts.filter(errors)[0]} are read as blanks."
            )
        return texts.set(lowered.is_in(list(_NO_VALUES)).fill_null(False), None)

    def _infer(self, texts: pl.Series, kinds: list[str]) -> Readings | None:
        """The type that fits every cell. If one fits nearly all, the rest are typos, and refused."""
        present = texts.drop_nulls()
        sample = present.gather_every(len(present) // _SAMPLE_CELLS + 1)
        if "duration" in kinds and present.str.contains("^(2[4-9]|[3-9][0-9]|[0-9]{3,}):").any():
            kinds = ["duration"]
        for kind in kinds:
            candidate = Readings.of(kind, sample)
            if candidate.best().null_count() * 2 >= len(sample):
                continue
            if len(present) >= _SAMPLE_CELLS or texts.has_nulls():
                candidate = Readings.of(kind, texts)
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

    def _read_as(self, kind: str, texts: pl.Series) -> Readings:
        candidate = Readings.of(kind, texts, is_stated=True)
        if candidate.question == "order" and (numbered := read_day_numbers(texts)).count():
            self._notice(f"Column {texts.name!r}: numbers are read as dates, as 20240131 or Excel's 45322.")
            return candidate._replace(values=candidate.values.select(pl.all().fill_null(numbered)))
        return candidate

    def _as_text(self, texts: pl.Series) -> pl.Series:
        seen = texts.drop_nulls().unique()
        blanks = sorted(seen.filter(seen.is_in(TEXT_BLANKS)))
        self.formats[texts.name] = "text" + "".join(f", {word!r} is a blank" for word in blanks)
        if "NA" in blanks and 2 * seen.str.contains(_ABBREVIATION).sum() > max(2, len(seen)):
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
        self, candidate: Readings, locale: Mapping[str, tuple[str | None, bool]], forced: bool
    ) -> pl.Series:
        texts, way = candidate.texts, None
        if candidate.question is not None:
            way = self._settle(candidate, candidate.question, *locale[candidate.question])
        values = (candidate.values[way] if way else candidate.best()).alias(texts.name)
        if values.null_count() > texts.null_count():
            self._refuse_stray(candidate, values, way, forced)
        unit = self._settle_unit(candidate, forced) if candidate.kind == "number" else None
        if candidate.question == "order":
            self._check_century(texts, values)
        values = _narrowed(values, keep_time=forced and candidate.kind == "datetime")
        notes = [
            "date" if values.dtype == pl.Date else candidate.kind,
            {",": "decimal comma", ".": None}.get(way or ".", way)
            if not candidate.values.to_series(0).equals(candidate.values.to_series(-1))
            else None,
            unit and ("percent, so 12% is 0.12" if unit == "%" else f"in {unit}"),
        ]
        self.formats[texts.name] = ", ".join(filter(None, notes))
        return values

    def _refuse_stray(
        self, candidate: Readings, values: pl.Series, way: str | None, forced: bool
    ) -> NoReturn:
        texts = candidate.texts
        strays = values.is_null() & texts.is_not_null()
        cause = f"which is not a {_noun(candidate.kind)}"
        if any(reading is not None for reading in candidate.values.filter(strays).row(0)):
            cause += f" with the decimal mark {way!r}" if candidate.kind == "number" else f" with the {way}"
        spell = self.options.spell
        advice = spell("blanks") + ("" if forced else f", or pass {spell('types', {texts.name: 'category'})}")
        self._refuse(texts, strays, f"{cause}. Correct it, or name it as a blank with {advice}.")

    def _settle(
        self, candidate: Readings, question: str, locale_way: str | None, changed: bool
    ) -> str | None:
        """Which reading to take: the user's, the column's own, the remembered, the file's, or the usual."""
        name = candidate.texts.name
        settled = self.conventions.setdefault(name, {})
        stated = {
            "decimal": self.options.decimal,
            "order": {True: "day first", False: "month first", None: None}[self.options.day_first],
        }[question]
        recalled = None if changed else self._recall(name, question)
        if not (stated or settled or recalled) and candidate.may_have_year_first():
            advice = f"If the day does, pass {self.options.spell('day_first', True)}; else write four digits."
            self._refuse(
                candidate.texts,
                candidate.texts.is_not_null(),
                f"in which the year or the day may come first. {advice}",
            )
        way = stated or settled.get(question) or candidate.evidence() or recalled or locale_way
        if way is None and candidate.is_unclear().any():
            way = self._usual_way(candidate, question)
        if way is not None:
            settled[question] = way
        return way

    def _usual_way(self, candidate: Readings, question: str) -> str:
        texts, is_unclear, usual = candidate.texts, candidate.is_unclear(), candidate.usual_way()
        if usual is None and (question == "order" or self.file.separator != ","):
            doubt, option, values = _QUESTIONS[question]
            choices = " or ".join(self.options.spell(option, value) for value in values)
            self._refuse(texts, is_unclear, f"in which {doubt}. Pass {choices}")
        if question == "decimal" and (usual is None or self.file.separator == ";"):
            self._notice(
                f"Column {texts.name!r}: in {texts.filter(is_unclear)[0]!r} the decimal mark is taken to be "
                f"a point; {self.options.spell('decimal', ',')} changes that."
            )
        return usual or "."

    def _check_century(self, texts: pl.Series, moments: pl.Series) -> None:
        """Of the dates whose year has two digits."""
        years, pivot = moments.dt.year(), FIRST_SHORT_YEAR_OF_1900S
        is_short = ~texts.str.contains("[0-9]{4}").fill_null(True)
        early, late = (
            is_short & (years < 1900 + pivot + _YEARS_NEAR),
            is_short & (years >= 2000 + pivot - _YEARS_NEAR),
        )
        if early.any() and late.any():
            self._refuse(texts, late, "which may be in either century. Write the years with four digits.")
        if (doubtful := late | (is_short & (years < _FIRST_PLAIN_YEAR))).any():
            row = doubtful.arg_true()[0]
            self._notice(
                f"Column {texts.name!r}: {texts[row]!r} is taken to be in {years[row]}, since two-digit "
                f"years run from {1900 + pivot} to {1999 + pivot}."
            )

    def _settle_unit(self, candidate: Readings, forced: bool) -> str | None:
        texts, units = candidate.texts, candidate.units
        settled = self.conventions[texts.name]
        before = self.remembered.get(texts.name, {}).get("unit")
        unit = units.drop_nulls().first() if units is not None else None
        if units is not None and unit is not None:
            known = settled.setdefault("unit", str(before or unit))
            # A bare 0 is the same in any unit, and accountants leave out some currency signs.
            is_bare = units.is_null() & (candidate.best() != 0).fill_null(False)
            may_be_bare = known != "%" and bool(
                before or (is_currency(known) and 2 * is_bare.sum() < texts.count())
            )
            if (differs := (units != known).fill_null(False)).any():
                others = "the model was fitted on values" if before else "other values are"
                self._refuse(texts, differs, f"but {others} in {known}. Use one unit.")
            if is_bare.any() and not may_be_bare:
                if 2 * is_bare.sum() > texts.count():
                    self._refuse(texts, units.is_not_null(), "but other values have no unit. Use one unit.")
                self._refuse(texts, is_bare, f"but other values are in {known}. Use one unit.")
            if is_bare.any() and not before:
                self._notice(f"Column {texts.name!r}: values with no sign are taken to be in {known} too.")
            if forced and self.remembered and not before and known != "%":
                self._notice(f"Column {texts.name!r} is in {known}, and the fitted table named no unit.")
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


def _kept(readings: Readings, store: Store) -> Callable[[], Readings]:
    kind, question = readings.kind, readings.question
    texts, *ways = map(store.keep, [readings.texts, *readings.values])
    units = None if readings.units is None else store.keep(readings.units)
    return lambda: Readings(kind, texts(), pl.DataFrame([way() for way in ways]), question, units and units())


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


def _exact(texts: pl.Series, is_number: pl.Series | None) -> pl.Series:
    """A workbook's own 1.234 as 1234e-3, which is the same under either decimal mark."""
    if is_number is None or not is_number.any():
        return texts
    whole, fraction, power = texts.str.extract_groups(r"^(-?[0-9]+)\.([0-9]+)(?:e(.+))?$").struct.unnest()
    exponent = power.cast(pl.Int64, strict=False).fill_null(0) - fraction.str.len_bytes()
    return (
        (whole + fraction + "e" + exponent.cast(pl.String))
        .zip_with(is_number, texts)
        .fill_null(texts)
        .alias(texts.name)
    )


def _are_lists(texts: pl.Series, *, beside_points: bool) -> bool:
    """Several answers to one question, such as 1,3: beside decimal points, or if all of many pairs rise."""
    if not texts.str.contains("^[0-9]{1,2}(,[0-9]{1,2})?$").all():
        return False
    first, second = texts.str.extract_groups("(.+),(.+)").struct.unnest().drop_nulls().cast(pl.Int8)
    return beside_points or (
        len(first) >= _MIN_LISTS and bool(((first > 0) & (first < second) & (second < 10)).all())
    )


def _narrowed(values: pl.Series, *, keep_time: bool) -> pl.Series:
    """Whole numbers as integers, and midnights as dates."""
    if values.dtype == pl.Float64 and ((values == values.floor()) & (values.abs() < MAX_EXACT_WHOLE)).all():
        return values.cast(pl.Int64)
    if values.dtype == pl.Datetime and not keep_time and (values == values.dt.truncate("1d")).all():
        return values.cast(pl.Date)
    return values

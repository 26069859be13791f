"""The last step of type inference: settle a column's notation and unit, and convert it or refuse it."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import polars as pl

from hornbeam.errors import InputError
from hornbeam.table.origin import Origin, column_subject
from hornbeam.table.parsers import FIRST_SHORT_YEAR_OF_1900S
from hornbeam.table.patterns import MONTH_AND_SHORT_YEAR, ZONE_OF_CLOCK, is_currency
from hornbeam.table.plain import MAX_EXACT_WHOLE
from hornbeam.table.readings import Readings
from hornbeam.table.spelling import UNKNOWN, Spelling, Spellings

_YEARS_NEAR_PIVOT = 10
_FIRST_POSIX_YEAR = 1969  # POSIX puts the two-digit years before this one in the 2000s.


class Converter:
    """Converts the columns of one table, and records in `settled` how each is spelt."""

    def __init__(self, origin: Origin, fitted: Spellings | None) -> None:
        self._origin, self._fitted = origin, fitted or {}
        self._is_for_model = fitted is not None
        self.settled: dict[str, Spelling] = {}

    def settle(self, name: str, **fields: Any) -> None:
        self.settled[name] = self.settled.get(name, UNKNOWN)._replace(**fields)

    def convert(
        self, name: str, readings: Readings, shown: Mapping[str, str], is_stated: bool
    ) -> tuple[pl.Series, str]:
        """The column's values, and a description of how they were read.

        `shown` has the notation of each of the table's columns whose cells show one. `is_stated` says
        whether the user or a model gave the column's kind.
        """
        notation = self._settle_notation(name, readings, shown) if readings.notations else None
        values = readings.best() if notation is None else readings.values[notation]
        if values.null_count() > readings.texts.null_count():
            self._refuse_misfit(name, readings, values, notation)
        if readings.units is not None:
            self._settle_unit(name, readings, readings.units)
        if readings.is_calendar:
            self._check_century(name, readings.texts, values)
            self._check_zones(name, readings.texts)
        values = _narrowed(values, keep_time=is_stated and readings.kind == "datetime")

        description = ["date" if values.dtype == pl.Date else readings.kind]
        ways_differ = not readings.values.to_series(0).equals(readings.values.to_series(-1))
        if ways_differ and notation is not None and notation != ".":
            description.append("decimal comma" if notation == "," else notation)
        if unit := self.settled.get(name, UNKNOWN).unit:
            description.append("percent, so 12% is 0.12" if unit == "%" else f"in {unit}")
        return values.alias(readings.texts.name), ", ".join(description)

    def _settle_notation(self, name: str, readings: Readings, shown: Mapping[str, str]) -> str | None:
        """Choose a notation. The result is None if nothing decides and the values are the same in both.

        The first of these decides: the user, an earlier batch, the column's own cells, the fitted table, the
        table's other columns, custom.
        """
        choices = readings.notations
        given = _sole(choices, self._origin.stated_notations) or self.settled.get(name, UNKNOWN).notation
        fitted = self._fitted_notation(name, choices, shown)
        if not (given or fitted) and readings.may_have_year_first() and not readings.monthly_notation():
            cause = f"in which the year or the day may come first{self._origin.remedy('year first', name)}"
            self._refuse(name, readings.texts, readings.texts.is_not_null(), cause)
        notation = given or shown.get(name) or fitted or _sole(choices, shown.values())
        if notation is None and readings.has_ambiguous():
            notation = self._customary_notation(name, readings)
        if notation is not None:
            self.settle(name, notation=notation)
        return notation

    def _fitted_notation(self, name: str, choices: tuple[str, ...], shown: Mapping[str, str]) -> str | None:
        """The column's notation in the fitted table, unless this table shows that it is written otherwise."""
        if not self._fitted:
            return None
        # A column of whole numbers showed no notation of its own, so it takes that of the others.
        of_table = _sole(choices, (spelling.notation for spelling in self._fitted.values()))

        def recalled(column: str) -> str | None:
            return _sole(choices, [self._fitted.get(column, UNKNOWN).notation]) or of_table

        for column, notation in shown.items():
            if notation in choices and recalled(column) not in (None, notation):
                return None
        return recalled(name)

    def _customary_notation(self, name: str, readings: Readings) -> str:
        """The notation that custom gives an ambiguous column. If there is no custom, it is refused."""
        origin, texts, is_ambiguous = self._origin, readings.texts, readings.is_ambiguous()
        customary = readings.customary_notation()
        if readings.is_calendar:
            if customary is None:
                cause = f"in which the day or the month may come first{origin.remedy('date order', name)}"
                self._refuse(name, texts, is_ambiguous, cause)
            return customary
        # A file that separates its cells with commas is unlikely to have decimal commas.
        if customary is None and origin.separator != ",":
            cause = f"in which the decimal mark may be '.' or ','{origin.remedy('decimal mark', name)}"
            self._refuse(name, texts, is_ambiguous, cause)
        if customary is None or origin.separator == ";":
            origin.notice(
                f"{column_subject(name)}: in {texts.filter(is_ambiguous)[0]!r} the decimal mark is taken to "
                f"be a point{origin.remedy('assumed point', name)}"
            )
        return "."

    def _settle_unit(self, name: str, readings: Readings, units: pl.Series) -> None:
        """Refuse a column with two units, and remark on any difference from the fitted table's unit."""
        fitted_unit = self._fitted.get(name, UNKNOWN).unit
        own_unit = str(units.drop_nulls()[0]) if units.count() else None
        if own_unit is not None:
            unit = self.settled.get(name, UNKNOWN).unit or fitted_unit or own_unit
            self.settle(name, unit=unit)
            if (differs := (units != unit).fill_null(False)).any():
                others = "the model was fitted on values" if fitted_unit else "other values are"
                self._refuse_unit(name, readings.texts, differs, f"{others} in {unit}")
            self._check_bare_numbers(name, readings, units, unit, is_fitted=fitted_unit is not None)
            if self._is_for_model and fitted_unit is None and unit != "%":
                self._origin.notice(f"Column {name!r} is in {unit}, and the fitted table named no unit.")
        if self._is_for_model and readings.texts.count() and (own_unit == "%") != (fitted_unit == "%"):
            self._origin.notice(
                f"Column {name!r} has percent signs here or in the fitted table, not in both: "
                "12% is taken to be 0.12."
            )

    def _check_bare_numbers(
        self, name: str, readings: Readings, units: pl.Series, unit: str, *, is_fitted: bool
    ) -> None:
        """Accept or refuse the numbers that lack the column's unit. A bare 0 is the same in any unit."""
        texts = readings.texts
        is_bare = units.is_null() & (readings.best() != 0).fill_null(False)
        n_bare = int(is_bare.sum())
        if n_bare == 0 or (is_fitted and unit != "%"):
            return
        if is_currency(unit) and 2 * n_bare < texts.count():  # Accountants leave out some currency signs.
            self._origin.notice(f"{column_subject(name)}: values with no sign are taken to be in {unit} too.")
        elif 2 * n_bare > texts.count():
            self._refuse_unit(name, texts, units.is_not_null(), "other values have no unit")
        else:
            self._refuse_unit(name, texts, is_bare, f"other values are in {unit}")

    def _refuse_unit(self, name: str, texts: pl.Series, is_bad: pl.Series, cause: str) -> NoReturn:
        remedy = ". Use one unit." if self._is_for_model else self._origin.remedy("units", name)
        self._refuse(name, texts, is_bad, f"but {cause}{remedy}")

    def _check_century(self, name: str, texts: pl.Series, moments: pl.Series) -> None:
        """Refuse two-digit years on both sides of the pivot, and remark on any that lie near it."""
        has_full_year = texts.str.contains("[0-9]{4}")
        if has_full_year.all():
            return
        is_short = ~has_full_year.fill_null(True)
        years, pivot = moments.dt.year(), FIRST_SHORT_YEAR_OF_1900S
        is_early = is_short & (years < 1900 + pivot + _YEARS_NEAR_PIVOT)
        is_late = is_short & (years >= 2000 + pivot - _YEARS_NEAR_PIVOT)
        if is_early.any() and is_late.any():
            cause = "which may be in either century. Write the years with four digits."
            self._refuse(name, texts, is_late, cause)
        may_be_day = texts.str.to_lowercase().str.contains(MONTH_AND_SHORT_YEAR) & (years >= 2000)  # Jan-24
        if (is_doubtful := is_late | may_be_day | (is_short & (years < _FIRST_POSIX_YEAR))).any():
            row = is_doubtful.arg_true()[0]
            self._origin.notice(
                f"{column_subject(name)}: {texts[row]!r} is taken to be in {years[row]}, since two-digit "
                f"years run from {1900 + pivot} to {1999 + pivot}."
            )

    def _check_zones(self, name: str, texts: pl.Series) -> None:
        """Refuse times from several zones unless they have offsets. A name such as IST stands for several."""
        if not texts.str.contains("[A-Za-z][Tt](?: |$)").any():
            return
        zone, offset = texts.str.to_lowercase().str.extract_groups(ZONE_OF_CLOCK).struct.unnest()
        zone = zone.set(offset.is_not_null(), "utc").replace("z", "utc")
        # A place's summer and winter times, such as CEST and CET or EDT and EST, are one clock.
        is_british = (zone == "bst").any()
        clock = zone.replace("gmt", "bst" if is_british else "utc").str.replace("[sd]t$", "t")
        if clock.drop_nulls().n_unique() > 1:
            first = clock.is_not_null().arg_true()[0]
            cause = (
                f"in another time zone than {texts[first][:60]!r}. Zones' names are not converted, so write "
                "each as an offset, such as +01:00."
            )
            self._refuse(name, texts, (clock != clock[first]).fill_null(False), cause)

    def _refuse_misfit(
        self, name: str, readings: Readings, values: pl.Series, notation: str | None
    ) -> NoReturn:
        fails = readings.failures(values)
        cause = f"which is not a {'date' if readings.is_calendar else readings.kind}"
        if any(value is not None for value in readings.values.filter(fails).row(0)):
            cause += (
                f" with the {notation}" if readings.is_calendar else f" with the decimal mark {notation!r}"
            )
        self._refuse(name, readings.texts, fails, cause + self._origin.remedy("misfit", name))

    def _refuse(self, name: str, texts: pl.Series, is_bad: pl.Series, cause: str) -> NoReturn:
        row = is_bad.arg_true()[0]
        raise InputError(f"{self._origin.cell_name(name, row)} has {texts[row][:60]!r}, {cause}")


def _sole(choices: tuple[str, ...], notations: Iterable[str | None]) -> str | None:
    """The one of the choices that is among the notations. None if neither is, or both are."""
    found = set(choices).intersection(notations)
    return found.pop() if len(found) == 1 else None


def _narrowed(values: pl.Series, *, keep_time: bool) -> pl.Series:
    """Make a column of whole numbers integers, and a column of midnights dates."""
    if values.dtype == pl.Float64 and ((values == values.floor()) & (values.abs() < MAX_EXACT_WHOLE)).all():
        return values.cast(pl.Int64)
    if values.dtype == pl.Datetime and not keep_time and (values == values.dt.truncate("1d")).all():
        return values.cast(pl.Date)
    return values

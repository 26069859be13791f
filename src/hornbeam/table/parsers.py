"""Numbers, dates and times as people write them. A cell that cannot be read comes back null.

1,234 and 01/02/2024 can be read in two ways, so each parser returns both readings for its caller to weigh.
"""

import functools
import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from hornbeam.table.words import BLANK_WORDS

GROUPED_BY_A_POINT = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"

_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč|Rs\.?)"
)
_MEASURE = (
    r"(?:[kmcμ]?m[23]?|[kmμ]?g|lbs?|oz|ft|mi|m[lL]|ms|min|hrs?|°[CF]?|kWh?|k?Hz|[hkM]?Pa|km/h|mph|[kMG]B)"
)
_NUMBER = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<before>{_CURRENCY})? ?(?<late_open>\()?(?<late_sign>[-+])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?<power>[eE][-+]?[0-9]+)?"
    rf"(?: ?(?<after>%|{_CURRENCY}|{_MEASURE})| (?<word>\p{{L}}(?:\p{{L}}|[/23])*))?"
    r"(?<last_sign>-)?(?<close>\))?$"
)
_SIGNS = {0x2212: "-", 0x2013: "-", 0x2019: "'", 0x221E: "inf"}
_DIGITS = {
    # Groups of two are Indian: 12,34,567.
    ".": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]*)?$",
    ",": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+)(?:,[0-9]+)?$",
}

_MONTH_NAMES = (
    "january januar janvier enero jan ene",
    "february februar février febrero feb févr",
    "march märz mars marzo mar mär mrz",
    "april avril abril apr avr abr",
    "may mai mayo",
    "june juni juin junio jun",
    "july juli juillet julio jul juil",
    "august août agosto aug ago",
    "september septembre septiembre sep sept",
    "october oktober octobre octubre oct okt",
    "november novembre noviembre nov",
    "december dezember décembre diciembre dec dez déc dic",
)
_MONTHS = {name: str(month) for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_CLOCK = (
    r"(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?"
    r" ?(?:(?<half>[ap])\.?m\.?)?"
)
_ZONE = r" ?(?:z|utc|gmt)?(?:(?<east>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?"
_MOMENT = rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>.+?)(?:(?:t|,? ){_CLOCK}{_ZONE})?$"
_DURATION = r"^(?<hour>[0-9]{1,6}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?$"
_UNIT_WORD = "years?|months?|weeks?|days?|hours?|count|units?|number|percent|deg.*"
_UNIT = rf"(?i:{_CURRENCY}|{_MEASURE}|{_UNIT_WORD})|.*[%°/²³].*|.{{1,2}}"
_YEAR = "(?<year>[0-9]{4}|[0-9]{2})"
_DAY = "(?<day>[0-9]{1,2})"
_CLEAR_DATES = (
    rf"^(?<year>[0-9]{{4}})[-/.年](?<month>[0-9]{{1,2}}|\p{{L}}+)[-/.月]{_DAY}日?$",
    rf"^{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?(?<month>\p{{L}}+)[-/., ]*{_YEAR}$",
    rf"^(?<month>\p{{L}}+)\.?[-/ ]{_DAY}(?:st|nd|rd|th)?[-/, ]+{_YEAR}$",
    r"^(?<year>(?:19|20)[0-9]{2})-(?<month>[0-9]{2})(?<day>)$",
    r"^(?<month>\p{L}+)[-., ]+(?<year>[0-9]{4})(?<day>)$",
)
# 1.2.10 is a version number, so with points a short year needs two-digit days and months.
_UNCLEAR_DATES = (
    rf"^{_DAY}[-/](?<month>[0-9]{{1,2}})[-/]{_YEAR}$",
    rf"^{_DAY}\. ?(?<month>[0-9]{{1,2}})\. ?(?<year>[0-9]{{4}})$",
    r"^(?<day>[0-9]{2})\.(?<month>[0-9]{2})\.(?<year>[0-9]{2})$",
)
FIRST_SHORT_YEAR_OF_1900S = 40
_SPREADSHEET_DAYS_BEFORE_1970 = 25_569


def kinds_spelled(cells: Iterable[str]) -> list[str]:
    """The kinds that over a third of some cells may spell. It takes far less time than one of the parsers."""
    texts = [unicodedata.normalize("NFKC", cell).strip().translate(_SIGNS) for cell in cells]
    lowered = [text.lower() for text in texts]
    numbers = [_compiled(_NUMBER).match(text) for text in texts]
    if len({found["word"] for found in numbers if found} - {None}) > 1:  # such as 1 bed, 2 beds
        numbers = [None if found and found["word"] else found for found in numbers]
    spelled: dict[str, Iterable[object]] = {
        "number": [found or "inf" in text[:4] for found, text in zip(numbers, lowered, strict=True)],
        "datetime": [
            (found := _compiled(_MOMENT).match(text)) and _is_date(found["date"]) for text in lowered
        ],
        "time": map(_compiled(f"^{_CLOCK}$").match, lowered),
        "duration": [text.count(":") == 2 and _compiled(_DURATION).match(text) for text in texts],
        "boolean": [text in ("true", "false") for text in lowered],
    }
    return [kind for kind, found in spelled.items() if 3 * sum(map(bool, found)) > len(texts)]


def is_unit(text: str) -> bool:
    return _compiled(_UNIT).fullmatch(text) is not None


def is_currency(text: str) -> bool:
    return text != "%" and _compiled(_CURRENCY).fullmatch(text) is not None


def _is_date(text: str) -> bool:
    found = (_compiled(pattern).match(text) for pattern in (*_CLEAR_DATES, *_UNCLEAR_DATES))
    return any(each and (each["month"].isdigit() or each["month"] in _MONTHS) for each in found)


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """A pattern of polars' for Python, which lacks its classes of Unicode."""
    for theirs, ours in ("(?<", "(?P<"), (r"\p{L}", r"[^\W\d_]"), (r"\p{Sc}", "[$¢-¥֏؋৳฿៛\u20a0-\u20c0]"):
        pattern = pattern.replace(theirs, ours)
    return re.compile(pattern)


def read_numbers(texts: pl.Series) -> pl.DataFrame:
    """Columns "." and "," (the value under each decimal mark), "unit", and "word" (an unknown unit)."""
    plain = texts.cast(pl.Float64, strict=False).fill_nan(None)
    if (
        plain.null_count() == texts.null_count()
        or texts.filter(plain.is_null()).drop_nulls().str.to_lowercase().is_in(list(BLANK_WORDS)).all()
    ):
        # The common case needs no pattern. With a decimal comma, a point could only group thousands.
        grouped = pl.when(texts.str.contains(GROUPED_BY_A_POINT)).then((plain * 1000).round())
        other = pl.when(texts.str.contains(".", literal=True)).then(grouped).otherwise(plain)
        nothing = pl.lit(None, pl.String)
        return pl.select(plain.alias("."), other.alias(","), unit=nothing, word=nothing)
    cleaned = texts.str.normalize("NFKC").str.replace_many(list(map(chr, _SIGNS)), list(_SIGNS.values()))
    parts = cleaned.str.extract_groups(_NUMBER).struct.unnest()
    opened = pl.coalesce("open", "late_open").is_not_null()
    signs = pl.concat_str(
        "sign", "late_sign", "last_sign", pl.when(opened).then(pl.lit("-")), ignore_nulls=True
    )
    unit = pl.coalesce("before", "after", "word")
    # Shifting the exponent makes 12.3% the very float that 0.123 is.
    power = pl.col("power").str.slice(1).cast(pl.Int32, strict=False).fill_null(0) - 2 * unit.eq_missing("%")
    well_formed = (opened == pl.col("close").is_not_null()) & (
        pl.col("before").is_null() | pl.coalesce("after", "word").is_null()
    )

    def reading(mark: str) -> pl.Expr:
        digits = pl.col("digits").str.replace_all(f"[^0-9{mark}]", "").str.replace(",", ".")
        value = pl.concat_str(signs, digits, pl.lit("e"), power).cast(pl.Float64, strict=False)
        parsed = pl.when(well_formed & pl.col("digits").str.contains(_DIGITS[mark])).then(value)
        return pl.coalesce(parsed, pl.when(pl.lit(plain).is_infinite()).then(pl.lit(plain))).alias(mark)

    return parts.select(reading("."), reading(","), unit.alias("unit"), "word")


def read_moments(texts: pl.Series) -> pl.DataFrame:
    """Columns "day first" and "month first": datetimes, in UTC where the text has a time zone."""
    parts = texts.str.normalize("NFKC").str.to_lowercase().str.extract_groups(_MOMENT).struct.unnest()
    zone = pl.col("zone_hour").cast(pl.Int64) * 60 + pl.col("zone_minute").cast(pl.Int64).fill_null(0)
    offset = (pl.when(pl.col("east") == "-").then(-zone).otherwise(zone) * 60).fill_null(0)
    seconds = pl.when(pl.col("hour").is_null()).then(0).otherwise(_clock_seconds() - offset)
    elapsed = parts.select((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()
    dates = parts["date"].drop_nulls().unique()
    positions = parts["date"].cast(pl.Enum(dates)).to_physical()
    return pl.DataFrame(
        {order: days.gather(positions) + elapsed for order, days in _read_dates(dates).items()}
    )


def _read_dates(texts: pl.Series) -> dict[str, pl.Series]:
    day_first = month_first = pl.repeat(None, len(texts), dtype=pl.Datetime("us"), eager=True)
    for pattern in (*_CLEAR_DATES, *_UNCLEAR_DATES):
        if day_first.has_nulls() and texts.str.contains(pattern).any():
            days = _dates(texts, pattern, "day", "month")
            swapped = _dates(texts, pattern, "month", "day") if pattern in _UNCLEAR_DATES else days
            day_first, month_first = day_first.fill_null(days), month_first.fill_null(swapped)
    return {"day first": day_first, "month first": month_first}


def read_day_numbers(texts: pl.Series) -> pl.Series:
    """Datetimes from 20240131, or from the count of days that a spreadsheet keeps behind a date."""
    days = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    seconds = ((days - _SPREADSHEET_DAYS_BEFORE_1970) * 86_400).round()
    counted = (
        pl.when(days.is_between(3_000, 100_000)).then(seconds * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))
    )
    compact = texts.str.extract("^([12][0-9]{7})$").str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    return pl.select(pl.coalesce(counted, compact)).to_series()


def read_times(texts: pl.Series) -> pl.Series:
    parts = texts.str.normalize("NFKC").str.to_lowercase().str.extract_groups(f"^{_CLOCK}$").struct.unnest()
    return parts.select(((_clock_seconds() * 1e6).round().cast(pl.Int64) * 1000).cast(pl.Time)).to_series()


def read_durations(texts: pl.Series) -> pl.Series:
    """From 39:30:00, or 39:30."""
    hour, minute, second = (
        texts.str.replace(",", ".").str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64)
    )
    return (
        ((hour * 3600 + minute * 60 + second.fill_null(0)) * 1e6)
        .round()
        .cast(pl.Int64)
        .cast(pl.Duration("us"))
    )


def _clock_seconds() -> pl.Expr:
    written, half = pl.col("hour").cast(pl.Int64), pl.col("half")
    hour = (
        pl.when(half.is_null() & (written < 24))
        .then(written)
        .when(written <= 12)
        .then(written % 12 + 12 * (half == "p").cast(pl.Int64))
    )
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    return hour * 3600 + pl.col("minute").cast(pl.Int64) * 60 + second


def _dates(texts: pl.Series, pattern: str, day: str, month: str) -> pl.Series:
    year = pl.col("year")
    century = (
        pl.when(year.str.len_bytes() == 4)
        .then(pl.lit(""))
        .when(year.cast(pl.Int32) < FIRST_SHORT_YEAR_OF_1900S)
        .then(pl.lit("20"))
        .otherwise(pl.lit("19"))
    )
    fields = (pl.col(month).replace(_MONTHS).str.zfill(2), pl.col(day).replace("", "1").str.zfill(2))
    iso = pl.concat_str(century + year, *fields, separator="-")
    parts = texts.str.extract_groups(pattern).struct.unnest()
    return parts.select(iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)).to_series()

"""Parsers of numbers, dates and times. A cell that cannot be read comes back null.

1,234 and 01/02/2024 can be read in two ways, so their parsers return both readings for the caller to weigh.
"""

import re

import polars as pl

from hornbeam.table import patterns
from hornbeam.table.spelling import DAY_FIRST, MONTH_FIRST
from hornbeam.table.words import BLANK_WORDS

FIRST_SHORT_YEAR_OF_1900S = 40
DAY_COUNTS = (3_000, 100_000)  # A spreadsheet keeps the dates from 1908 to 2173 as these numbers.

_ISO_DATE = "^[12][0-9]{3}-[0-9]{2}-[0-9]{2}$"
_ISO_MOMENT = "^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]$"
_SPREADSHEET_DAYS_BEFORE_1970 = 25_569


def read_numbers(texts: pl.Series) -> pl.DataFrame:
    """A frame with the columns "." and ",", which hold the value under each decimal mark, "unit" and "word".

    "word" repeats the unit where it is not a known one.
    """
    plain = texts.cast(pl.Float64, strict=False).fill_nan(None)
    if (
        plain.null_count() == texts.null_count()
        or texts.filter(plain.is_null()).drop_nulls().str.to_lowercase().is_in(list(BLANK_WORDS)).all()
    ):
        # Plain numbers need no pattern. With a decimal comma, a point could only group thousands.
        grouped = pl.when(texts.str.contains(patterns.GROUPED_BY_A_POINT)).then((plain * 1000).round())
        other = pl.when(texts.str.contains(".", literal=True)).then(grouped).otherwise(plain)
        nothing = pl.lit(None, pl.String)
        return pl.select(plain.alias("."), other.alias(","), unit=nothing, word=nothing)
    cleaned = texts.str.normalize("NFKC").str.replace_many(
        list(map(chr, patterns.SIGNS)), list(patterns.SIGNS.values())
    )
    parts = cleaned.str.extract_groups(patterns.NUMBER).struct.unnest()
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
        parsed = pl.when(well_formed & pl.col("digits").str.contains(patterns.DIGITS[mark])).then(value)
        return pl.coalesce(parsed, pl.when(pl.lit(plain).is_infinite()).then(pl.lit(plain))).alias(mark)

    return parts.select(reading("."), reading(","), unit.alias("unit"), "word")


def read_moments(texts: pl.Series) -> pl.DataFrame:
    """A frame of datetimes, with a column for each order of day and month. A time with a zone becomes UTC."""
    for pattern, form in (_ISO_DATE, "%F"), (_ISO_MOMENT, "%F %T"):
        if texts.str.contains(pattern).all():  # Most columns are written so, and need no taking apart.
            spelt = texts.str.replace("T", " ") if "%T" in form else texts
            moments = spelt.str.to_datetime(form, time_unit="us", strict=False)
            return pl.DataFrame({DAY_FIRST: moments, MONTH_FIRST: moments})
    texts = texts.str.normalize("NFKC").str.to_lowercase()
    if texts.str.contains("|".join(pattern for pattern, _ in patterns.RESPELLINGS)).any():
        for pattern, spelling in patterns.RESPELLINGS:
            texts = texts.str.replace_all(pattern, re.sub(r"\\(\d)", r"${\1}", spelling))
    parts = texts.str.extract_groups(patterns.MOMENT).struct.unnest()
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
    """Each text's midnight under each order of day and month, from the first pattern that it fits."""
    day_first = month_first = pl.repeat(None, len(texts), dtype=pl.Datetime("us"), eager=True)
    for pattern in (*patterns.CLEAR_DATES, *patterns.UNCLEAR_DATES):
        if day_first.has_nulls() and texts.str.contains(pattern).any():
            days = _dates(texts, pattern, "day", "month")
            swapped = _dates(texts, pattern, "month", "day") if pattern in patterns.UNCLEAR_DATES else days
            day_first, month_first = day_first.fill_null(days), month_first.fill_null(swapped)
    if day_first.has_nulls():
        year, week, weekday = texts.str.extract_groups(patterns.WEEK).struct.unnest()
        iso = year + "-" + week.str.zfill(2) + "-" + weekday.fill_null("1")
        days = iso.str.to_datetime("%G-%V-%u", time_unit="us", strict=False)
        day_first, month_first = day_first.fill_null(days), month_first.fill_null(days)
    return {DAY_FIRST: day_first, MONTH_FIRST: month_first}


def read_day_numbers(texts: pl.Series) -> pl.Series:
    """Read numbers as datetimes: 20240131, or the count of days that a spreadsheet keeps for a date."""
    days = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    if not days.count():
        return days.cast(pl.Datetime("us"))
    seconds = ((days - _SPREADSHEET_DAYS_BEFORE_1970) * 86_400).round()
    counted = pl.when(days.is_between(*DAY_COUNTS)).then(seconds * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))
    compact = texts.str.extract("^([12][0-9]{7})$").str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    return pl.select(pl.coalesce(counted, compact)).to_series()


def read_times(texts: pl.Series) -> pl.DataFrame:
    """A frame of one column, from times of day such as 08:30 or 1:05:09 pm."""
    lowered = texts.str.normalize("NFKC").str.to_lowercase()
    parts = lowered.str.extract_groups(f"^{patterns.CLOCK}$").struct.unnest()
    microseconds = (_clock_seconds() * 1e6).round().cast(pl.Int64)
    # A time of day cannot be 24:00, so that is the day's last microsecond.
    return parts.select((microseconds.clip(upper_bound=86_400 * 10**6 - 1) * 1000).cast(pl.Time))


def read_durations(texts: pl.Series) -> pl.DataFrame:
    """A frame of one column, from durations such as 39:30:00, 39:30 or -2:00:00."""
    parts = texts.str.replace(",", ".").str.extract_groups(patterns.DURATION).struct.unnest()
    parts = parts.with_columns(pl.exclude("sign").cast(pl.Float64))
    seconds = pl.col("hour") * 3600 + pl.col("minute") * 60 + pl.col("second").fill_null(0)
    seconds = pl.when(pl.col("sign") == "-").then(-seconds).otherwise(seconds)
    return parts.select((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")))


def _clock_seconds() -> pl.Expr:
    """The seconds since midnight, from the groups of `CLOCK`."""
    written, half = pl.col("hour").cast(pl.Int64), pl.col("half")
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    ends_the_day = (written == 24) & (pl.col("minute") == "00") & (second == 0)
    hour = (
        pl.when(half.is_null() & ((written < 24) | ends_the_day))
        .then(written)
        .when(written <= 12)
        .then(written % 12 + 12 * (half == "p").cast(pl.Int64))
    )
    return hour * 3600 + pl.col("minute").cast(pl.Int64) * 60 + second


def _dates(texts: pl.Series, pattern: str, day: str, month: str) -> pl.Series:
    """The dates that fit a pattern. `day` and `month` name the groups that are taken for those parts."""
    year = pl.col("year")
    century = (
        pl.when(year.str.len_bytes() == 4)
        .then(pl.lit(""))
        .when(year.cast(pl.Int32) < FIRST_SHORT_YEAR_OF_1900S)
        .then(pl.lit("20"))
        .otherwise(pl.lit("19"))
    )
    fields = (pl.col(month).replace(patterns.MONTHS).str.zfill(2), pl.col(day).replace("", "1").str.zfill(2))
    iso = pl.concat_str(century + year, *fields, separator="-")
    parts = texts.str.extract_groups(pattern).struct.unnest()
    return parts.select(iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)).to_series()

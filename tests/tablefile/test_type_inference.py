import datetime as dt
import math

import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.table.columns import Schema, learn_table
from hornbeam.tablefile.given import open_table
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import load_table, read_batches

JANUARY_31, FEBRUARY_1 = dt.date(2024, 1, 31), dt.date(2024, 2, 1)


@pytest.fixture
def column(saved):
    """Read cells as a column of a file, and return its values and the notices."""

    def read(cells, separator="\t", **options):
        text = pl.DataFrame({"key": "k", "x": cells}).write_csv(separator=separator)
        table = load_table(saved(text), ReadOptions(**options))
        return table.frame["x"].to_list(), " ".join(table.notices)

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e3", "+2", ".5", "-inf"], [1000, 2, 0.5, -math.inf]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "1,5E-3"], [1234.5, 1234, 0.0015]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1\u202f234,5", "1'000"], [1234.5, 1000]),
        (["$1,200.50", "-$3", "$-4", "($5)", "$(6)", "$7"], [1200.5, -3, -4, -5, -6, 7]),
        (["12,5 €", "3€"], [12.5, 3]),
        (["CHF 3", "CHF 4.5"], [3, 4.5]),
        (["12.3%", "5 %", "-100%"], [0.123, 0.05, -1]),
        (["85 m²", "90m²"], [85, 90]),
        (["36 months", "60 months"], [36, 60]),
        (["\u22122", "3.0-", "\uff11\uff12"], [-2, -3, 12]),
        (["1", "NA", "n/a", "-", "?", "None", "NaN", "#N/A"], [1] + [None] * 7),
        (["1", "NaN"], [1, None]),
        (["1", "250", "07", "31.5"], [1, 250, 7, 31.5]),
        (["TRUE", "false", None], [True, False, None]),
        (["2024-01-31", "2024/2/1"], [JANUARY_31, FEBRUARY_1]),
        (["31/01/2024", "01/02/24"], [JANUARY_31, FEBRUARY_1]),
        (["1/31/2024", "2/1/2024"], [JANUARY_31, FEBRUARY_1]),
        (["01.02.2024"], [FEBRUARY_1]),
        (["31 Jan 2024", "31-JAN-24", "Wed, January 31st, 2024", "31. Januar 2024"], [JANUARY_31] * 4),
        (["2024-02", "Feb 2024"], [FEBRUARY_1] * 2),
        (["2024-01-31T23:30:00-01:00", "2024-02-01 00:30Z"], [dt.datetime(2024, 2, 1, 0, 30)] * 2),
        (["1/31/2024 12:05:01.5 AM"], [dt.datetime(2024, 1, 31, 0, 5, 1, 500_000)]),
        (["-02:00:00", "03:00:00"], [dt.timedelta(hours=-2), dt.timedelta(hours=3)]),
        (["08:30", "1:05:09 pm"], [dt.time(8, 30), dt.time(13, 5, 9)]),
        (["a", "None", "-", "Na", "NA", "?"], ["a", "None", "-", "Na", None, None]),
    ],
)
def test_spellings(column, cells, expected):
    assert column(cells) == (expected, "")


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (
            JANUARY_31,
            "31JAN2024|2024 Jan 31|31 de enero de 2024|31 gennaio 2024|2024. 01. 31.|2024년 1월 31일",
        ),
        (JANUARY_31, "31st of January 2024|Mittwoch, 31. Januar 2024|2024-W05-3"),
        (
            dt.date(2024, 10, 1),
            "01OCT2024|1er octobre 2024|10/2024|2024M10|2024MM10|2024年10月|Oct2024|2024 OCT",
        ),
        (
            dt.date(2024, 4, 1),
            "2024Q2|Q2/2024|2Q2024|2Q24|2024-T2|2024K2|2nd quarter 2024|2. Quartal 2024|4/2024",
        ),
        (dt.date(2024, 7, 1), "2024 H2|2024-S2|2024 Quarter 3|Qtr 3 2024"),
        (dt.date(2024, 1, 29), "2024 W05|2024W5|W05 2024|Week 5, 2024|KW 5/2024|2024 week 5"),
        (dt.date(1998, 3, 1), "Mar-98|Mar '98"),
        (
            dt.datetime(2024, 10, 7, 2, 30),
            "07OCT2024:02:30:00|20241007T023000Z|20241007:0230|2024-10-07_02:30",
        ),
        (dt.datetime(2024, 10, 7, 2, 30), "Mon Oct  7 02:30:00 2024|Mon Oct 07 04:30:00 +0200 2024"),
        (dt.datetime(2024, 10, 7, 2, 30), "October 7, 2024 at 2:30 AM|07/Oct/2024:02:30:00 +0000"),
        (dt.datetime(2024, 10, 7, 2, 30), "2024-10-07T02:30:00|2024-10-07 02:30:00"),
        (FEBRUARY_1, "2024-01-31 24:00|2024-01-31 24:00:00"),
        (dt.time.max, "24:00"),
    ],
)
def test_dates_in_any_common_spelling(column, expected, spellings):
    for spelling in spellings.split("|"):
        assert column([spelling]) == ([expected], ""), spelling


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
def test_a_model_reads_marks_only_where_its_table_had_them(saved):
    table = learn_table(open_table(saved("a,b\n1.5,1\nND,2\n2.5,3\n")))
    schema = Schema.from_json(table.schema.to_json())
    assert "ND" not in str(schema.to_json())
    (batch,) = read_batches(saved("a,b\nND,3+\n"), schema=schema)
    assert batch.frame.rows() == [(None, 3)]
    with pytest.raises(InputError, match=r"'b' has 'ND'.*--blank"):
        list(read_batches(saved("a,b\n1,ND\n"), schema=schema))


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "123"],
        ["12345678901234567891", "12345678901234567892"],
        ["1.2.10", "1.3.11"],
        ["10.0.0.1", "192.168.100.200"],
        ["10-19", "20-29"],
        ["12A", "14B"],
        ["1 bed", "2 beds", "3 beds"],
        ["yes", "no"],
        ["jan", "may"],
        ["25:61", "30:15"],
        ["<=50", ">50"],
        ["2010-11", "2011-12"],
        ["T1", "T2"],
        ["K1 2", "K2 3"],
    ],
)
def test_what_only_resembles_a_number_or_a_date_stays_text(column, cells):
    assert column(cells) == (cells, "")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2.5", "3,5", "1,234"], "which is not a number with the decimal mark"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], "line 4: .*not a date with the day first"),
        (["1,234", "5"], "line 2: column 'x' has '1,234'.*--decimal"),
        (["01/01/2024", "01/02/2024"], "line 3: .*--day-first or --month-first"),
        (["$1", "€2"], "line 3: .*other values are in \\$"),
        (["1%", "2"], "line 3: .*other values are in %"),
    ],
)
def test_what_reads_two_ways_is_refused_by_line(column, cells, message):
    with pytest.raises(InputError, match=message):
        column(cells)


def test_options_settle_what_the_file_does_not(column):
    assert column(["1,234"], decimal=",") == ([1.234], "")
    assert column(["1.234"], decimal=",") == ([1234], "")
    assert column(["01/02/2024"], day_first=True) == ([FEBRUARY_1], "")
    assert column(["02/01/2024"], day_first=False) == ([FEBRUARY_1], "")
    assert column(["1", "-999", "oops"], blanks=["-999", "oops"]) == ([1, None, None], "")
    assert column(["007"], types={"x": "number"}) == ([7], "")
    assert column(["1", "NA"], types={"X": "category"}) == (["1", "NA"], "")
    assert column(["yes", "N"], types={"x": "boolean"}) == ([True, False], "")
    assert column(["45322", "20240201"], types={"x": "date"})[0] == [JANUARY_31, FEBRUARY_1]


def test_other_columns_settle_what_one_does_not(saved):
    frame = hb.read_table(saved("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n"))
    assert frame.row(0) == (1234, 0.5, FEBRUARY_1, JANUARY_31)


@pytest.mark.parametrize(
    ("cells", "separator", "expected", "notice"),
    [
        (["1,234"], ",", [1234], "taken to be a point"),
        (["1.234"], ";", [1.234], "taken to be a point"),
        (["$1", "$2", "3"], ",", [1, 2, 3], "taken to be in $ too"),
        (["1", "#DIV/0!"], ",", [1, None], "#DIV/0!"),
        (["1", "1", "2", "3+"], ",", [1, 1, 2, 3], "'3+' in line 5 is read as 3"),
        (["<0.5"] * 9 + ["0.7", ">= 9", "1.5"], ",", [0.5] * 9 + [0.7, 9, 1.5], "likewise 9 other cells"),
        (["1.5*", "2.5 (p)", "3.5 e", "4", "5"], ",", [1.5, 2.5, 3.5, 4, 5], "read as 1.5"),
        (["1.5", "2.5", "3,5", "4.5"], ";", [1.5, 2.5, 3.5, 4.5], "'3,5' in line 4 is read as 3.5"),
        (["1", "2", "3", "4O", "5"], ",", [1, 2, 3, None, 5], "'4O' in line 5 is no number"),
        (["1", "2", "3", "4 k", "5"], ",", [1, 2, 3, None, 5], "'4 k' in line 5 is no number"),
        (["x", "1.5", *["x"] * 200, "2.5"], ",", [None, 1.5, *[None] * 200, 2.5], "likewise 200 other"),
        (["2024-01-31", "2024-02-30", "2024-02-01"], ",", [JANUARY_31, None, FEBRUARY_1], "no date"),
        (["20001", "47330-1234", "30001"], ",", ["20001", "47330-1234", "30001"], "read as text"),
        ([*"2345JQ"] * 4, ",", [*"2345JQ"] * 4, "line 6 has 'J'"),
        (["Jan-24", "Feb-24"], ",", [dt.date(2024, 1, 1), FEBRUARY_1], "taken to be in 2024"),
        (["EU", "NA", "APAC"], ",", ["EU", "NA", "APAC"], "'NA' is read as a place"),
        (["YES", "NO", "NA"], ",", ["YES", "NO", None], "'NA' is read as a blank"),
        (["old", "Old"], ",", ["old", "Old"], "both 'Old' and 'old'"),
    ],
)
def test_assumptions_are_reported(column, cells, separator, expected, notice):
    values, notices = column(cells, separator)
    assert values == expected
    assert notice in notices


def test_the_report_says_how_each_column_was_read(saved):
    table = load_table(saved("a;b;c\n1,5 €;31/01/2024;12%\n"))
    assert table.layout == "CSV, utf-8, separated by ';'"
    assert list(table.column_formats.values()) == [
        "number, decimal comma, in €",
        "date, day first",
        "number, percent, so 12% is 0.12",
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"separator": "::"},
        {"decimal": ";"},
        {"header_row": -1},
        {"encoding": "utf-99"},
        {"types": {"a": "int"}},
        {"types": {"b": "text"}},
    ],
)
def test_bad_options_are_refused(saved, options):
    with pytest.raises(InputError):
        hb.read_table(saved("a\n1\n"), **options)


@pytest.mark.parametrize(
    ("zones", "hours"),
    [
        (["CET", "CEST"], [8, 8]),
        (["EST", "EDT"], [8, 8]),
        (["GMT", "BST"], [8, 8]),
        (["GMT", "GMT+01:00", "Z"], [8, 7, 8]),
        (["CET", "PST"], None),
        (["CET", "+01:00"], None),
        (["UTC", "BST"], None),
    ],
)
def test_times_from_several_named_zones_are_refused(saved, zones, hours):
    path = saved("t,v\n" + "".join(f"2024-01-31 08:30 {zone},1\n" for zone in zones))
    if hours is None:
        with pytest.raises(hb.HornbeamError, match=r"line 3.*another time zone"):
            hb.read_table(path)
    else:
        assert hb.read_table(path)["t"].dt.hour().to_list() == hours

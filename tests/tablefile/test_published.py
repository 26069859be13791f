"""Layouts and cells of the kinds that statistical offices and agencies publish."""

import datetime as dt

import pytest

from hornbeam.errors import InputError
from hornbeam.table.columns import learn_table
from hornbeam.tablefile import streams
from hornbeam.tablefile.reading import load_table, read_batches
from tests.tablefile.test_layout import loaded


def column(name, cells):
    return f"{name},n\n" + "".join(f"{cell},{n % 7}\n" for n, cell in enumerate(cells))


def months(count, step=1):
    return [dt.date(2019 + (9 + step * n) // 12, (9 + step * n) % 12 + 1, 1) for n in range(count)]


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%d/%m/%Y", "%d-%m-%y", "%m.%d.%Y", "%d.%m.%y"])
@pytest.mark.parametrize("dates", [months(30), months(6, step=3), months(14) * 2, months(5)[::-1]])
def test_a_series_of_months_shows_the_order_of_its_dates(saved, spelling, dates):
    table, notices = loaded(saved(column("day", [date.strftime(spelling) for date in dates])))
    assert table["day"] == dates
    assert notices == ""


@pytest.mark.parametrize(
    "cells",
    [
        [f"1/{n}/2024" for n in range(1, 13)],  # twelve days, or twelve months
        [f"1/7/{year}" for year in range(2000, 2010)],
        [f"3/{day}/{year}" for year in (2023, 2024) for day in (1, 2, 3)],
    ],
)
def test_dates_that_make_sense_in_both_orders_are_refused(saved, cells):
    with pytest.raises(InputError, match="day or the month may come first"):
        loaded(saved(column("day", cells)))


def test_a_series_of_months_settles_the_other_columns(saved):
    table, _ = loaded(saved("day,paid\n" + "".join(f"{date:%m/%d/%Y},2/5/2021\n" for date in months(6))))
    assert table["paid"] == [dt.date(2021, 2, 5)] * 6


def test_an_option_outranks_a_series_of_months_and_a_model_remembers_it(saved):
    path = saved(column("day", [date.strftime("%m/%d/%Y") for date in months(6)]))
    assert loaded(path, day_first=True)[0]["day"][0] == dt.date(2019, 1, 10)
    schema = learn_table(load_table(path).source).schema
    (batch,) = read_batches(saved("day,n\n02/01/2021,3\n", "new.csv"), schema=schema)
    assert batch.frame["day"].to_list() == [dt.date(2021, 2, 1)]


@pytest.mark.parametrize("margin", ["", ",", ",,"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["wage,low,high", "hourly,8.7,9.5", "daily,70.1,76.2", "Note: Set by the commission,,"],
            {"wage": ["hourly", "daily"], "low": [8.7, 70.1], "high": [9.5, 76.2]},
        ),
        (
            ["wage,low,high", "hourly,8.7,9.5", "daily,70.1,76.2", "weekly,,"],
            {"wage": ["hourly", "daily", "weekly"], "low": [8.7, 70.1, None], "high": [9.5, 76.2, None]},
        ),
        (
            ["year,a,b", "2001,1,2", "2002,3,4", "Projections,,", "2003,5,6", "2004,7,9", "Revised,,"],
            {"year": [2001, 2002, 2003, 2004], "a": [1, 3, 5, 7], "b": [2, 4, 6, 9]},
        ),
    ],
)
def test_a_margin_changes_nothing(saved, margin, lines, expected):
    text = "Back to contents\n" + "".join(margin + line + "\n" for line in lines)
    assert loaded(saved(text))[0] == expected


def test_periods_without_values_below_metadata_are_data(saved):
    text = "Title,gas,coal\nCode,GA,CO\nUnit,Index,Parts per mille\n1800,,\n1801,,\n"
    text += "".join(f"1988 Q{n},{n}.5,{n}\n" for n in range(1, 5)) + "1989,7.5,6\n1990,8.5,7\n1991,9.5,3\n"
    table, _ = loaded(saved(text))
    assert table["Title"][:3] == ["1800", "1801", "1988 Q1"]
    assert table["gas"][:3] == [None, None, 1.5]


def test_a_header_of_three_rows_names_every_column(saved):
    text = ",Now,,,,Later,,,\n,Mild,,Severe,,Mild,,Severe,\nArea,n,share,n,share,n,share,n,share\n"
    text += "".join(f"{name}{f',{n},0.{n}' * 4}\n" for n, name in enumerate(["Ash", "Elm", "Oak"], 1))
    table, notices = loaded(saved(text))
    assert list(table) == [
        "Area",
        *(f"{a} {b} {c}" for a in ("Now", "Later") for b in ("Mild", "Severe") for c in ("n", "share")),
    ]
    assert table["Later Severe share"] == [0.1, 0.2, 0.3]
    assert "joined to name the columns" in notices and "what is above is skipped" not in notices


def test_prose_above_aligned_columns_is_no_header(saved):
    text = "These means come from four air samples taken each hour on several towers.\n\n"
    text += "Station Week Days Gas level\n\n" + "".join(f"MLO  {n}  {n % 7}  31{n}.5\n" for n in range(9))
    assert list(loaded(saved(text))[0])[:4] == ["Station", "Week", "Days", "Gas"]


def test_a_rare_level_that_is_named_after_a_number_is_kept(saved):
    zones = ["1", "2", "3"] * 100 + ["1bis"] * 3
    table, notices = loaded(saved(column("zone", zones)))
    assert table["zone"] == zones and "'1bis'" in notices
    assert loaded(saved(column("zone", zones[:-2])))[0]["zone"][-2:] == [3, None]  # Once, it is a slip.


def test_a_padded_decimal_may_be_a_code(saved):
    codes = ["10.11", "01.11", "01.20", "99.00"]
    table, notices = loaded(path := saved(column("class", codes)))
    assert table["class"] == [10.11, 1.11, 1.2, 99] and "'01.11' in line 3" in notices
    assert loaded(path, types={"class": "category"})[0]["class"] == codes
    assert loaded(saved(column("class", ["10.11", "0.5", "1.20"])))[1] == ""


def test_the_remedy_for_mixed_units_works(saved):
    cells = ["10", "40", "10%", "25"]
    with pytest.raises(InputError, match="--type share=category"):
        loaded(path := saved(column("share", cells)))
    assert loaded(path, types={"share": "category"})[0]["share"] == cells


def test_a_wide_table_gets_few_notices(saved):
    rows = [["use", *(f"q{j}" for j in range(40))]]
    rows += [[f"u{n}", *("[x]" if n == 4 else f"{n}.{j}5" for j in range(40))] for n in range(9)]
    table = load_table(saved("".join(",".join(row) + "\n" for row in rows)))
    assert table.frame["q39"].null_count() == 1
    assert len(table.notices) == 4
    assert table.notices[-1].endswith("'q3', 'q4', 'q5', 'q6', 'q7' and 32 more.")


def test_a_sign_among_few_whole_numbers_marks_a_missing_value(saved):
    table, notices = loaded(saved(column("conf", ["18", "#", "19", "#", "20"] * 20)))
    assert table["conf"] == [18, None, 19, None, 20] * 20 and "'#' in line 3" in notices


@pytest.mark.parametrize(
    ("last", "n_rows"), [("Column Total,-,-", 3), ("Total Recall,-,-", 4), ("Yew,-,-", 4)]
)
def test_a_total_of_dashes_is_no_row(saved, last, n_rows):
    table, notices = loaded(saved(f"name,jobs,median\nAsh,20,26.5\nElm,31,33.5\nOak,33,29.5\n{last}\n"))
    assert len(table["name"]) == n_rows and ("skipped as totals" in notices) == (n_rows == 3)


def test_a_column_that_stops_being_plain_in_a_later_block_is_read_again(saved, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    cells = [f"{n}.25" for n in range(10, 1500)] + ["01.25"]
    table, notices = loaded(saved(column("x", cells)))
    assert table["x"] == list(map(float, cells)) and "'01.25' in line 1492" in notices


@pytest.mark.parametrize(
    ("head", "separator", "names"),
    [
        ("week    observed state\n", "\t", ["week", "observed", "state"]),
        ('"Sweep"\n0,2\n6\n"  Freq (Hz)    Ampl   Bias"\n', ",", ["Freq (Hz)", "Ampl", "Bias"]),
        ("Weekly salmonella counts\n", "\t", ["column_1", "column_2", "column_3"]),
        ("Table 1  Income\narea,2019,2020\n", ",", ["area", "2019", "2020"]),
        ("Table 1  Income\n2018,2019,2020\n", ",", ["2018", "2019", "2020"]),
        ("Weekly  salmonella counts\nweek,n,state\n", ",", ["week", "n", "state"]),
    ],
)
def test_names_may_be_aligned_with_spaces_whatever_separates_the_rows(saved, head, separator, names):
    rows = [[n + 0.5, 3 * n % 7, n % 2] for n in range(6)]
    table, _ = loaded(saved(head + "".join(separator.join(map(str, row)) + "\n" for row in rows)))
    assert table == dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))

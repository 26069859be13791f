"""A workbook keeps dates, times and durations alike, as days since its first day."""

import datetime as dt

import openpyxl
import pytest
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904

import hornbeam as hb
from tests.tablefile.test_evidence import ods

pytestmark = pytest.mark.filterwarnings("error::hornbeam.errors.HornbeamWarning")


def hours(*counts):
    return [None if count is None else dt.timedelta(hours=count) for count in counts]


COLUMNS = {
    "long": hours(30.5, 9000.5, None),
    "whole days": hours(None, 24, 48),
    "signed": hours(-2, 3, -30.25),
    "short": hours(0, 0.5, 7),
    "time": [dt.time(8, 30), dt.time(0), dt.time(23, 59, 59)],
    "born": [dt.date(1904, 1, 2), dt.date(1904, 3, 1), dt.date(1905, 1, 10)],
    "seen": [dt.datetime(1904, 1, 2, 6, 30), None, dt.datetime(2020, 1, 1)],
}


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize("margin", [0, 2])
def test_xlsx(tmp_path, from_1904, margin):
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904 if from_1904 else book.epoch
    for column, (name, cells) in enumerate(COLUMNS.items()):
        for row, cell in enumerate([name, *cells]):
            book.active.cell(margin + row + 1, margin + column + 1, cell)
    book.save(tmp_path / "book.xlsx")
    assert hb.read_table(tmp_path / "book.xlsx").to_dict(as_series=False) == COLUMNS


@pytest.mark.parametrize("from_1904", [False, True])
def test_xls(tmp_path, from_1904):
    sheet = (book := xlwt.Workbook()).add_sheet("S")
    book.dates_1904 = from_1904
    for column, (name, form, days) in enumerate([("took", "[h]:mm", (1, 2)), ("at", "h:mm", (0.25, 0.5))]):
        for row, cell in enumerate([name, *days]):
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str=form))
    book.save(tmp_path / "book.xls")
    expected = {"took": hours(24, 48), "at": [dt.time(6), dt.time(12)]}
    assert hb.read_table(tmp_path / "book.xls").to_dict(as_series=False) == expected


def test_ods(saved):
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    time = '<table:table-cell office:value-type="time" office:time-value="{}"/>'
    rows = [
        text.format("at") + text.format("took"),
        time.format("PT08H30M00S") + time.format("PT30H30M00S"),
        time.format("PT09H00M00.5S") + time.format("-PT02H00M00S"),
    ]
    path = saved(ods("".join(f"<table:table-row>{row}</table:table-row>" for row in rows)))
    expected = {"at": [dt.time(8, 30), dt.time(9, 0, 0, 500_000)], "took": hours(30.5, -2)}
    assert hb.read_table(path).to_dict(as_series=False) == expected

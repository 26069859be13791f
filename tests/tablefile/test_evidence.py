"""A guess that changes a value, or drops or keeps a doubtful row, needs evidence in the file."""

import datetime as dt
import io
import multiprocessing
import struct
import tarfile
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt

import hornbeam as hb
from hornbeam.errors import InputError, LimitError
from hornbeam.table.columns import learn_table
from hornbeam.tablefile import streams, totals
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import load_table, read_batches, read_text_batches
from tests.shared_data import SHARED, needs_shared
from tests.tablefile.test_layout import loaded, workbook

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")

DATA = "".join(f"{n},{n * 3 % 7}.5,{n + 20}\n" for n in range(1, 9))


@pytest.mark.parametrize(
    ("content", "first_column", "notice"),
    [
        ("brand,price\nShell,0.5\nBP,0.4\nTotal,0.3\n", ["Shell", "BP", "Total"], "Line 4 is kept"),
        ("k,a,b\nN,1,2\nS,3,4\nSubtotal,4,6\nE,5,6\nSubtotal,5,6\nTotal,9,12\n", [*"NSE"], "Lines 4, 6, 7"),
        (
            "k,a\nN,1\nS,3\nNorth Total,4\nColgate Total,7\nE,5\n",
            ["N", "S", "Colgate Total", "E"],
            "Line 4 is",
        ),
        ("k;a;mean\nx;1.000,5;2\ny;2,5;4\nSumme;1.003;3\n", ["x", "y"], "totals"),
        ("k,a,b\nw,7,1\nx,8,1\ny,9,1\nz,3,1\nEnsemble,27,4\n", [*"wxyz"], "totals"),
        ("id,brand,price\n1,Shell,0.5\n2,BP,0.4\n3,Total,0.3\n", [1, 2, 3], "Line 4 is kept"),
        ("k,n\nColgate,1\nColgate Total,1\n", ["Colgate", "Colgate Total"], ""),
        ("k,a,b\nTotal,7,9\nx,1,2\ny,6,7\n", ["x", "y"], "Line 2 is skipped as totals"),
        ("k,a\nx,1\ny,2\n_____\n(C) The office\n", ["x", "y"], "as notes"),
        ("k,a\nw,7\nx,8\ny,9\nz,3\nEnsemble,27\n", [*"wxyz", "Ensemble"], ""),
        ("k,a\nx,1\ny,2\nSource: us\nAs of spring.\n\nAsk us\n", ["x", "y"], "as notes"),
        ("k,a,b\n#101,1,2\n#102\n# checked\n#103,,\n", ["#101", "#102", "#103"], "1 row of comments"),
        ("k,a,b\nopen,1,2\ncreated,,\n", ["open", "created"], ""),
        ("age,income\nunknown,refused\n30,100\n31,200\n", [None, 30, 31], "so it is a blank"),
        ("0,1\n1,1\n1,0\n0,0\n", [0, 1, 1, 0], "no header"),
        ("0,1\n5,7\n", [5], "holds only numbers"),
        ("country,2000,2005\nA,1.5,2.5\nB,4.5,5.5\n", ["A", "B"], ""),
        ("country,2024-01,2024-02\nA,1.5,2.5\nB,4.5,5.5\n", ["A", "B"], ""),
        ("n w soil\n1 6.9 chalk\n2 4.1 acid\n", [1, 2], ""),
        ('"a" "b"\n"r" 1.5 2\n"s" 2.5 3\n', ["r", "s"], ""),
        ("Towns: A, B, C, D\nx\ny\nz\nk;a;b\np;1;2\nq;3;4\n", ["p", "q"], "starts at line 5"),
        ('k,place\n1,"3 Main St\nTown, NY"\n2,x\n', [1, 2], ""),
    ],
)
def test_which_rows_are_data(saved, content, first_column, notice):
    columns, notices = loaded(saved(content))
    assert next(iter(columns.values())) == first_column
    assert notice in notices and bool(notice) == bool(notices)


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ('id,Q1,Q2\nid,How was it?,Why?\n"{""a"":1}","{""b"":2}","{""c"":3}"\n', ["id", "Q1", "Q2"]),
        ("n,q1,q2\nRespondent,Weekly hours,Age in years\n", ["n", "q1", "q2"]),
        ("Saved: today\n\n,North,North\nday,sun,sun\n,,quality\n", ["day", "sun", "sun quality"]),
        ("id,Income,\n,men,women\n", ["id", "Income men", "Income women"]),
        ("n,a,b\nWho are you?,Why?,Why?\n", ["n", "a", "b"]),
        ("n,mass,age\n[-],kg,years\n", ["n", "mass", "age"]),
    ],
)
def test_stacked_headers_and_metadata(saved, head, names):
    columns, notices = loaded(saved(head + DATA))
    assert list(columns) == names and columns[names[0]] == list(range(1, 9))
    assert "skipped" in notices or "joined to name the columns" in notices


def test_a_total_is_known_across_blocks_and_only_it_is_dropped_in_predicting(saved, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 200)
    monkeypatch.setattr(totals, "_MAX_BYTES_WAITING", 100)
    rows = "k,x\n" + "".join(f"r{n},{n}\n" for n in range(400))
    for total, n_rows in (79_800, 400), (70_000, 401):
        path = saved(f"{rows}Total,{total}\n")
        batches = read_batches(path, schema=learn_table({"x": [1]}).schema)
        assert (
            sum(batch.frame.height for batch in batches)
            == pl.concat(read_text_batches(path)).height
            == n_rows
        )


@pytest.mark.parametrize(
    ("cells", "expected", "notice"),
    [
        (["1", "1-", "2", "2-", "3"], None, "read as text"),
        (["(1)", "(2)", "(1)"], None, ""),
        (["12.50-", "3-", "4"], [-12.5, -3, 4], ""),
        (['"1,2"', '"1,3"', "2"], ["1,2", "1,3", "2"], "list answers"),
        (["..", "1.5", ":"], [None, 1.5, None], ""),
        (["3/15/55", "1/25/85"], [dt.date(1955, 3, 15), dt.date(1985, 1, 25)], "taken to be in 1955"),
        (["15/01/24", "20/02/24"], [dt.date(2024, 1, 15), dt.date(2024, 2, 20)], ""),
        (["BA", "NA", "-99", "NE"], ["BA", None, "-99", "NE"], "'NA' is read as a blank"),
        (["2 kg", "0", "3 kg"], [2, 0, 3], ""),
        (["10:00:00", "39:30:00"], [dt.timedelta(hours=10), dt.timedelta(hours=39.5)], ""),
        (["1 - Agree", "2 - Disagree"], None, ""),
    ],
)
def test_which_values_are_meant(saved, cells, expected, notice):
    columns, notices = loaded(saved("x,price\n" + "".join(f"{cell},0.5\n" for cell in cells)))
    assert columns["x"] == (expected or cells)
    assert notice in notices and bool(notice) == bool(notices)


def tarred():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("w,x\n500,1\n501,1\n2 kg,1\n", "line 4.*no unit"),
        ("w,x\n5 kg,1\n6 kg,1\n700,1\n", "line 4.*are in kg"),
        ("d,x\n24-01-15,1\n24-02-20,2\n", "the year or the day may come first"),
        ("d,x\n1/15/35,1\n1/15/45,2\n", "either century"),
        ('i\tname\tv\n1\t"Big oak\t2\n2\tplain\t4\n3\tpipe 5"\t6\n', "line 2.*runs to line 4"),
        (b"<stata_dta><header>", "Stata.*CSV"),
        (b"$FL2@(#) IBM", "SPSS"),
        (b"HEADER RECORD*******LIBRARY", "SAS"),
        (tarred(), "tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_has_two_readings_or_none_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        loaded(saved(content))


@pytest.mark.parametrize("options", [{}, {"decimal": ","}, {"types": {"x": "number"}}])
def test_a_workbooks_own_numbers_are_never_parsed_again(saved, options):
    rows = [["k", "x"], ["a", 1.234], ["b", 2.345], ["c", "2,5"], ["d", "1.250"]]
    assert loaded(saved(workbook({"Data": rows})), **options)[0]["x"] == [1.234, 2.345, 2.5, 1250]


def test_what_a_workbook_hides_is_read_or_reported(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append([None, "region", "took", "formula", "error"])
    for region, hours in ("N", 10), (None, 39), ("S", 24):
        sheet.append([None, region, dt.timedelta(hours=hours), "=1+1", "#DIV/0!" if hours == 39 else 1])
    sheet.merge_cells("B2:B3")
    sheet["BZ1000000"].number_format = "0.0"
    book.save(tmp_path / "book.xlsx")
    columns, notices = loaded(tmp_path / "book.xlsx")
    assert columns["region"] == ["N", "N", "S"]
    assert columns["took"] == [dt.timedelta(hours=hours) for hours in (10, 39, 24)]
    assert "merged" in notices and "blanks, in E3." in notices and "D2, D3, D4 seem never" in notices


def ods(rows):
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="S">'
            f"{rows}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return content.getvalue()


@pytest.mark.parametrize("is_calculated", [False, True])
def test_formulas_that_are_all_0_are_blanks_only_if_they_were_never_calculated(tmp_path, is_calculated):
    with xlsxwriter.Workbook(tmp_path / "sums.xlsx") as book:
        book.calc_on_load = not is_calculated  # A spreadsheet program saves no such request.
        sheet = book.add_worksheet()
        for row, cells in enumerate([["paid", "owed"], [5, "=B2-5"], [7, 3], [9, "=B4-9"]]):
            sheet.write_row(row, 1, cells)
    columns, notices = loaded(tmp_path / "sums.xlsx")
    assert columns == {"paid": [5, 7, 9], "owed": [0, 3, 0] if is_calculated else [None, 3, None]}
    assert ("C2, C4 seem never" in notices) != is_calculated


def test_older_and_open_workbooks(saved, tmp_path):
    sheet = (book := xlwt.Workbook()).add_sheet("S")
    for row, value in enumerate(["x", 1.234, 1.234]):
        sheet.write(row, 0, value)
    book.save(tmp_path / "old.xls")
    header = (
        '<table:table-row><table:table-cell office:value-type="string"><text:p>x</text:p>'
        "</table:table-cell></table:table-row>"
    )
    rows = (
        '<table:table-row table:number-rows-repeated="{}"><table:table-cell office:value-type="float" '
        'table:number-columns-repeated="{}" office:value="1.234"/></table:table-row>'
    )
    assert (
        loaded(tmp_path / "old.xls")
        == loaded(saved(ods(header + rows.format(2, 1))))
        == ({"x": [1.234] * 2}, "")
    )
    with pytest.raises(LimitError, match="spans"):
        loaded(saved(ods(header + rows.format(10**6, 1000))))


def test_a_folder_of_parquet_files_and_a_zone_that_is_an_offset(tmp_path):
    moments = pa.array([0, 60, 120], pa.timestamp("s", "+05:30"))
    pq.write_to_dataset(pa.table({"at": moments, "year": [2023, 2024, 2024]}), tmp_path, ["year"])
    (tmp_path / "_SUCCESS").touch()
    rows = [(dt.datetime(1970, 1, 1, 0, n, tzinfo=dt.UTC), 2023 + (n > 0)) for n in range(3)]
    assert hb.read_table(tmp_path).rows() == rows
    pq.write_table(pa.table({"other": [1]}), tmp_path / "z.parquet")
    with pytest.raises(InputError, match=r"z\.parquet: its columns"):
        hb.read_table(tmp_path)


def test_a_frames_unit_is_remembered():
    schema = learn_table({"x": ["1.5 kg", "2 kg"]}).schema
    with pytest.raises(InputError, match="fitted on values in kg"):
        schema.read({"x": ["3 lb"]}).values("x")


def test_only_a_counter_or_an_id_is_left_out_and_a_stated_type_wins(saved):
    spread, rows = np.arange(50) ** 2, np.arange(50)
    frame = pl.DataFrame({"index": spread, "price_key": spread, "row": rows, "id": spread, "x": 1})
    assert [column.name for column in learn_table(frame).schema.columns] == ["index", "price_key", "x"]
    stated = load_table(saved(frame.write_csv()), ReadOptions(types={"row": "number", "id": "category"}))
    assert len(learn_table(stated.frame).schema.columns) == 5


def read_in_a_child(path, results):
    try:
        results.put(hb.read_table(path).height)
    except hb.HornbeamError as error:
        results.put(str(error))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_the_remedy_at_once(saved):
    hb.read_table(path := saved("a,b\n1,2\n"))
    context = multiprocessing.get_context("fork")
    context.Process(target=read_in_a_child, args=(path, results := context.Queue()), daemon=True).start()
    assert "spawn" in results.get(timeout=60)


@needs_shared
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *[
            ("qualtrics.csv", (60, 4)),
            ("station-above-header.csv", (84, 4)),
            ("total-with-words.csv", (60, 3)),
        ],
        *[("title-with-commas.csv", (5, 7)), ("space-separated.csv", (20, 4)), ("r-write-table.txt", (2, 3))],
        *[
            ("far-formatted-cell.xlsx", (2, 2)),
            ("half-hour-zone.parquet", (300, 6)),
            ("subtotals.csv", (3, 3)),
        ],
    ],
)
def test_files_that_imitate_published_ones(name, shape):
    assert hb.read_table(SHARED / "inputs" / name).shape == shape


def in_small_sectors(records):
    """A compound file that keeps a short stream in sectors of 64 bytes, as LibreOffice does, in reverse."""
    end, n_small = 0xFFFFFFFE, -(-len(records) // 64)
    records = records.ljust(64 * n_small, b"\0")
    root = b"".join(records[at : at + 64] for at in range(len(records) - 64, -1, -64)).ljust(4096, b"\0")

    def entry(name, kind, child, first, length):
        name = (name + "\0").encode("utf-16-le")
        return struct.pack("<64sH2B3i36x2I4x", name, len(name), kind, 1, -1, -1, child, first, length)

    def links(*numbers):
        return struct.pack(f"<{len(numbers)}I", *numbers).ljust(512, b"\xff")

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, 2, 1, end, 0, 0
    )
    directory = entry("Root Entry", 5, 1, 3, 4096) + entry("Workbook", 2, -1, n_small - 1, len(records))
    table, small_table = links(end - 1, end, end, *range(4, 11), end), links(end, *range(n_small - 1))
    return header.ljust(512, b"\xff") + table + directory.ljust(512, b"\0") + small_table + root


@pytest.mark.parametrize(("n_rows", "is_small"), [(8, True), (8, False), (4000, False)])
def test_cells_merged_down_an_xls_sheet(tmp_path, n_rows, is_small):
    book = xlwt.Workbook()
    book.add_sheet("notes").write_merge(0, 5, 0, 0, "Read me")
    sheet = book.add_sheet("data")
    book.add_sheet("more").write_merge(3, 4, 3, 3, "Last")
    sheet.write_merge(0, 0, 2, 3, "A title")
    sheet.write(2, 2, "region")
    sheet.write(2, 3, "sales")
    for row in range(n_rows):
        sheet.write(3 + row, 3, row + 0.5)
        if row % 2 == 0:
            sheet.write_merge(3 + row, 4 + row, 2, 2, ["north", "south"][row // 2 % 2])
    book.save(tmp_path / "merged.xls")
    if is_small:
        (tmp_path / "merged.xls").write_bytes(in_small_sectors(book.get_biff_data()))
    columns, notices = loaded(tmp_path / "merged.xls")
    assert columns["region"] == ["north", "north", "south", "south"] * (n_rows // 4)
    assert columns["sales"] == [row + 0.5 for row in range(n_rows)] and "merged" in notices


def test_cells_merged_down_an_ods_sheet(saved):
    def row(*cells):
        return f"<table:table-row><table:table-cell/>{''.join(cells)}</table:table-row>"

    def text(value, span=1):
        attributes = f'office:value-type="string" table:number-rows-spanned="{span}"'
        return f"<table:table-cell {attributes}><text:p>{value}</text:p></table:table-cell>"

    rows = [
        '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>',
        row(text("region"), text("shop")),
        row(text("north", 2), text("a")),
        row("<table:covered-table-cell/>", text("b")),
        row(text("south"), text("c")),
    ]
    table = load_table(saved(ods("".join(rows)), "merged.ods"), ReadOptions())
    assert table.frame["region"].to_list() == ["north", "north", "south"]

"""However a table is saved, the same rows come out."""

import gzip
import io
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from hornbeam.errors import InputError, LimitError
from hornbeam.tablefile import streams
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import load_table
from tests.shared_data import SHARED, needs_shared

HEADER, BODY = "city,area,rooms\n", "Zürich,85.5,3\nSão Paulo,120.25,4\nKöln,,2\n"
CLEAN = HEADER + BODY
EXPECTED = {"city": ["Zürich", "São Paulo", "Köln"], "area": [85.5, 120.25, None], "rooms": [3, 4, 2]}


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def loaded(path, **options):
    table = load_table(path, ReadOptions(**options))
    return table.frame.to_dict(as_series=False), " ".join(table.notices)


def workbook(sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def parquet(columns):
    pl.DataFrame(columns).write_parquet(content := io.BytesIO(), statistics=False)
    return content.getvalue()


SHEET = [list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]
QUIET = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "decomposed": CLEAN.replace("ü", "u\u0308"),
    "stray nul": CLEAN.replace("ch,", "ch\0,"),
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "padded": CLEAN.replace(",", " ,  "),
    "padded quotes": each_line(lambda line: '"' + line.replace(",", '" , "') + '"'),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator below the header": HEADER + BODY.replace("\n", ",\n"),
    "leading separator": each_line(lambda line: "," + line),
    "empty lines": "\n\n" + CLEAN.replace("\nK", "\n  \nK") + "\n,,\n\x1a",
    "markdown": each_line(lambda line: f"| {line.replace(',', ' | ')} |").replace(
        "\n", "\n|---|---:|---|\n", 1
    ),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": parquet(EXPECTED),
    "gzipped parquet": gzip.compress(parquet(EXPECTED)),
    "xlsx": workbook({"Data": SHEET}),
}
REPORTED = {
    "cp1252": (CLEAN.encode("cp1252"), "cp1252"),
    "title": ("Flats, by city\n\n" + CLEAN, "starts at line 3"),
    "padded title": ("Flats,,\n,,\n" + CLEAN, "starts at line 3"),
    "many titles": ("A note\n" * 30 + CLEAN, "starts at line 31"),
    "details": ("Exported,2024-01-31\nBy,Ann\n" + CLEAN, "starts at line 3"),
    "comments": ("# a; b; c\n# d, e, f\n" + CLEAN, "starts at line 3"),
    "groups": ("Place,Size,Size\n" + CLEAN, "starts at line 2"),
    "units": (HEADER + ",m²,-\n" + BODY, "Line 2 is skipped"),
    "no units": (HEADER + "-,-,-\n" + BODY, "Line 2 is skipped"),
    "total": (CLEAN + "Total,205.75,9\n\nSource: survey\n", "Line 5 is skipped as totals"),
    "fence": ("```csv\n" + CLEAN + "```\n", "skipped as notes"),
    "joined files": (CLEAN.replace("\nK", f"\n{HEADER}K"), "repeating the header"),
    "empty row": (CLEAN.replace("\nK", "\n,,\nK"), "1 row in which every cell is empty"),
    "later sheet": (
        workbook({"Notes": [["Read me"]], "Data": [[], ["Flats"], *SHEET]}),
        "Sheet 'Data'.* row 3",
    ),
}


@pytest.mark.parametrize("variant", QUIET)
def test_ordinary_variants_need_no_notice(saved, variant):
    assert loaded(saved(QUIET[variant])) == (EXPECTED, "")


@pytest.mark.parametrize("variant", REPORTED)
def test_what_is_skipped_or_assumed_is_reported(saved, variant):
    content, notice = REPORTED[variant]
    columns, notices = loaded(saved(content))
    assert columns == EXPECTED
    assert pl.Series([notices]).str.contains(notice).item()


@pytest.mark.parametrize("variant", ["gzip", "parquet", "xlsx", "utf-16"])
def test_standard_input(monkeypatch, variant):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(QUIET[variant])))
    assert loaded("-")[0] == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ('x\n1\n\n""\n2\n\n', {"x": [1, None, None, 2]}),
        ("full name\nRoute 66\nArea 51\n", {"full name": ["Route 66", "Area 51"]}),
        ("a  b\n 1 2.5\n3   4\n", {"a": [1, 3], "b": [2.5, 4]}),
        ("a,b\nx;y,1\nz;w,2\n", {"a": ["x;y", "z;w"], "b": [1, 2]}),
        ("a, cm;b\n1,5;2\n2,5;3\n", {"a, cm": [1.5, 2.5], "b": [2, 3]}),
        ('a,b\n5" pipe,1\n6" pipe,2\n', {"a": ['5" pipe', '6" pipe'], "b": [1, 2]}),
        ('"a\nz",b\n"x\n\n""y""",1\n', {"a z": ['x\n\n"y"'], "b": [1]}),
        (",a\n0,x\n1,y\n", {"unnamed_1": [0, 1], "a": ["x", "y"]}),
        (",a\nr,x\ns,y\n", {"unnamed_1": ["r", "s"], "a": ["x", "y"]}),
        ("a,a,a_2\nx,y,z\n", {"a": ["x"], "a_2": ["y"], "a_2_2": ["z"]}),
        ("^a.*$,*\n1,x\n", {"^a.*$_": [1], "*_": ["x"]}),
        ("#,a\n1,x\n2,y\n", {"#": [1, 2], "a": ["x", "y"]}),
        ("0,1\n5,7\n", {"0": [5], "1": [7]}),
        ("place,2020,2021\nx,5,7\n", {"place": ["x"], "2020": [5], "2021": [7]}),
        ("x,1.5\ny,2.5\n", {"column_1": ["x", "y"], "column_2": [1.5, 2.5]}),
        ("a,b,c\n", {"a": [], "b": [], "c": []}),
        ("a,b,c\n1\n2,3,4\n", {"a": [1, 2], "b": [None, 3], "c": [None, 4]}),
        ("a,b,c\nx,,\ny,,\nz,,\n", {"a": ["x", "y", "z"], "b": [None] * 3, "c": [None] * 3}),
        ("a,b\nTotal,1\nPart,2\nTotal,3\n", {"a": ["Total", "Part", "Total"], "b": [1, 2, 3]}),
        ("a,b\nx,NA\ny,2\n", {"a": ["x", "y"], "b": [None, 2]}),
        ("a,b\n\nx,y\nz,1\nw,v\n", {"a": ["x", "z", "w"], "b": ["y", "1", "v"]}),
        ("a,b,c\n#1,,\n#2,,\n", {"a": ["#1", "#2"], "b": [None] * 2, "c": [None] * 2}),
    ],
)
def test_tables_that_resemble_something_else(saved, content, expected):
    assert loaded(saved(content))[0] == expected


def test_inferences_can_be_overridden(saved):
    path = saved("a:b\n1:2\nč:4\n".encode("cp1250"))
    assert loaded(path, separator=":", encoding="cp1250", header_row=2) == ({"1": ["č"], "2": [4]}, "")
    assert loaded(saved("a\nb\n"), header_row=0)[0] == {"column_1": ["a", "b"]}
    path = saved(workbook({"Small": [["x"], [1]], "Large": SHEET}))
    assert loaded(path, sheet="Small") == loaded(path, sheet=1) == ({"x": [1]}, "")


def test_a_workbook_keeps_every_digit_and_its_text(saved):
    rows = [["x", "id", "y"], [1.2345678912345e-11, "007", "1,5"], [1 / 3, "010", "2,5"], [1.234, "011", "3"]]
    expected = {"x": [1.2345678912345e-11, 1 / 3, 1.234], "id": ["007", "010", "011"], "y": [1.5, 2.5, 3]}
    assert loaded(saved(workbook({"Data": rows})))[0] == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("block_bytes", [100, 1_000])
def test_blocks_may_end_anywhere(saved, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    columns = {"n": list(range(150)), "text": [["x", 'é "😀",\n\nü', "放测"][n % 7 % 3] for n in range(150)]}
    text = (pl.DataFrame(columns).write_csv() + "Total,1\n").replace("\n", "\r\n")
    assert loaded(saved(text.encode(encoding)))[0] == columns
    line = text.count("\n") + 1
    with pytest.raises(InputError, match=f"line {line}: has more cells"):
        loaded(saved((text + "1,2,3\r\n").encode(encoding)))


@pytest.mark.parametrize(
    ("early", "late"),
    [
        *(("{}", late) for late in ["2.5", "NA", "1,5", "1.250", "007", "3+", "inf", "1" * 17]),
        *(("{}.5", late) for late in ["nan", "1,5", "$4", '" 6"']),
        *(("{}.125", late) for late in ["2.5", "1,5"]),
        ("", "3"),
    ],
)
def test_a_late_cell_is_judged_as_in_a_short_file(saved, monkeypatch, early, late):
    cells = [early.format(n % 7 + 1) for n in range(200)] + [""] * 150 + [late]
    path = saved("k;x\n" + "".join(f"k;{cell}\n" for cell in cells))

    def outcome():
        try:
            table = load_table(path)
        except InputError as error:
            return str(error)
        return table.frame.schema, table.frame.rows(), table[1:], table.source.file.spellings

    at_once = outcome()
    monkeypatch.setattr(streams, "BLOCK_BYTES", 200)
    assert outcome() == at_once


def test_an_accent_late_in_a_file_decides_its_encoding(saved, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 400)
    content = HEADER + "Bern,1,2\n" * 100 + BODY
    assert loaded(saved(content.encode("cp1252")))[0]["city"][-3:] == EXPECTED["city"]


def zipped(name, content):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(name, content)
    return archive.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        (workbook({"Sheet": []}), "is empty"),
        (CLEAN + "Bern,1,2,3\n", "line 5: has more cells than the header"),
        (CLEAN + '"Bern,1,2\nRome,1,2\n', "line 5: a quotation mark is not closed"),
        (CLEAN + '"Bern,1,2\n"Rome",1,2\n', "line 5: a quotation mark is not closed"),
        ('[{"a": 1}]', "JSON"),
        (b"%PDF-1.7", "PDF"),
        (zipped("table.csv", CLEAN), "zip archive"),
        (QUIET["gzip"][:-9], "cut short"),
        (QUIET["parquet"][:-9], "not a readable Parquet"),
        (QUIET["xlsx"][:-99], "not a readable workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        loaded(saved(content))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gzip.compress(b"1,2\n" * 1_000_000), "200 times"),
        (lambda: zipped("xl/workbook.xml", " " * 4_000_000), "200 times"),
        (lambda: parquet({"x": [f"{n:>100000}" for n in range(40)]}), "200 times"),
        (lambda: "x" * 2_000_000, "longer than the limit"),
        (lambda: "a," * 100_001, "100,002 columns"),
        (lambda: "a," * 50_000 + "\n1" * 5_000, "most have hardly any"),
        (lambda: workbook({"Sheet": {0: ["a"] * 1_000, 1_000_000: ["b"]}}), "spans 1,000,001,000 cells"),
    ],
)
def test_limits(saved, monkeypatch, make, message):
    monkeypatch.setattr(streams, "FREELY_UNPACKED_BYTES", 1_000_000)
    monkeypatch.setattr(streams, "MAX_LINE_LENGTH", 1_000_000)
    with pytest.raises(LimitError, match=message):
        loaded(saved(make()))


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("tables/*.csv.gz")), ids=lambda path: path.name)
def test_public_tables_read_as_polars_reads_them(path):
    table = load_table(path)
    expected = pl.read_csv(path, infer_schema_length=None, null_values=[" ", "NA", "?"])
    assert table.frame.cast(expected.schema).equals(expected)
    assert table.notices == ()

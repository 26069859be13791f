"""Whatever stands above and below a table, every reader finds the same body."""

import itertools

import polars as pl
import pytest

import hornbeam as hb
from hornbeam.table.columns import learn_table
from hornbeam.tablefile import streams
from hornbeam.tablefile.reading import read_batches, read_text_batches
from tests.tablefile.test_layout import loaded, workbook

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")

NAMES = ["site", "depth", "flow", "day"]
ABOVE = [
    [],
    [["Rivers, by site"], []],
    [["Run", "7", "Operator", "anon"], ["lamp", "1", "on"], ["Readings", "1"]],
    [["Kind", "Unit", "From", "To", "Step", "Gain"], ["sweep", "V", "1", "3", "0.5", "10"]],
    [[f"Setting {n}", str(n)] for n in range(130)],
]
BETWEEN = [
    [],
    [["", "m", "l/s", ""]],
    [["", "m", "l/s", ""], ["id", "s_depth", "s_flow", "s_day"]],
    [["***"]],
]
BELOW = [
    [],
    [["¾¾¾¾¾¾"], ["1) Counted anew."]],
    [[], ["Fotnoter"], ["1", "Reviderad"]],
    [["Quelle: Amt"], ["Stand", "heute"]],
    [["The gauge at the third site was moved in the spring"]],
    [[], *([f"Footnote {n} is about a site."] for n in range(120))],
]


def body(n_rows):
    rows = [[f"S{n}", f"{n % 7}.5", str(n * 3 % 11), f"2024-01-{n % 28 + 1:02}"] for n in range(n_rows)]
    rows[0][1] = rows[-1][1] = "ND"  # An odd cell neither starts nor ends the body late.
    return rows


def as_csv(rows, *, is_padded):
    width = max(map(len, rows)) * is_padded
    return "".join(";".join(row + [""] * (width - len(row))) + "\n" for row in rows)


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize(
    ("above", "between"), list(itertools.product(range(len(ABOVE)), range(len(BETWEEN))))
)
def test_the_body_is_found_among_its_surroundings(saved, above, between, is_padded):
    below = BELOW[(above + 2 * between) % len(BELOW)]
    rows = [*ABOVE[above], NAMES, *BETWEEN[between], *body(60), *below]
    columns, notices = loaded(path := saved(as_csv(rows, is_padded=is_padded)))
    assert list(columns) == NAMES and columns["site"] == [f"S{n}" for n in range(60)]
    assert ("starts at" in notices, "as notes" in notices) == (above > 0, bool(below))
    assert pl.concat(read_text_batches(path))["site"].to_list() == columns["site"]


@pytest.mark.parametrize("below", range(len(BELOW)))
def test_a_streamed_file_has_the_rows_of_a_whole_one(saved, monkeypatch, below):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2_000)
    path = saved(as_csv([*ABOVE[2], NAMES, *BETWEEN[2], *body(700), *BELOW[below]], is_padded=False))
    batches = read_batches(path, schema=learn_table({"flow": [1]}).schema, carry=["site"])
    assert pl.concat(batch.carried for batch in batches)["site"].to_list() == [f"S{n}" for n in range(700)]


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        (
            "Label;Index\nSeries;000123\nUpdated;01/02/2024\nPeriod;\n2015-01;9.5\n2015-02;8\n",
            "Label Index",
            2,
        ),
        ("Gain,10\nRows,3\nname,value\na,1\nb,2\nc,4\n", "name value", 3),
        ("sample,conc\n,ND\ns2,1.5\ns3,2.5\n", "sample conc", 3),
        ("who,a,b\nAl,1,2\nBo,absent,excused\nCy,3,5\nDi,4,1\nEd,7,7\nFay,,\n", "who a b", 6),
        ("k,a,b\nN,1,2\nS,3,4\nE,5,6\nAverage,3,4\n", "k a b", 3),
        ("k,a,b\nPoor,1,2\nGood,3,4\nAverage,9,4\n", "k a b", 3),
        ("id,a,b\n007,yes,\nb,NA,no\nc,,no\n", "id a b", 3),
        ("t,v\n1,2\n2,5\nSecond run,\n1,3\n2,4\n", "t v", 4),
        ("k,a,b\nw,1,2\nx,3,4\ny,5,7\nz,1,1\nSome,,\n,notes,\n", "k a b", 4),
        (
            "Konto;1,5 EUR\nTag;Text;Betrag\n1.1.2020;a;-2,50\n2.1.2020;b;-3,50\nSaldo;2,00 EUR\n",
            "Tag Text Betrag",
            2,
        ),
        (
            "# Use, with care\n#\n# year mean unc\n1959 3.5 0.1\n1960 4.5 0.1\n1961 2.5 0.1\n",
            "year mean unc",
            3,
        ),
        ("k,a,b,c\n,Persons,,\nx,1,2,3\ny,5,1,2\n---\nData: ours\n", "k a b c", 2),
        ("y,t\n2001,1.5\n2002,2.5\n2003,3.5\n2004,1.5#,Provisional\n", "y t", 4),
        ("Model,X\nMode,fast\nBy,anon\nnm,Abs\n300,1.5\n301,2.5\n302,1\n303,2\n304,5\n", "nm Abs", 5),
        ("a,b\nx,k\n12,l\n13,m\n15,n\n", "a b", 4),
        ("k,v\nA7,p\nB 3,q\nA7,p\n905,p\n12,q\n12,p\n905,q\n12,p\nA7,p\nA7,q\n5,p\n", "k v", 11),
        ("a,b,c\n4.5,yes,A7\n,no,A8\n,no,12\n,yes,905\n,no,12\n", "a b c", 5),
        ("Mode,fast,,,\n" * 14 + "\na,b,c,d,e\n1,2,3,4,5\n2,2,1,1,7\n3,9,1,2,2\n", "a b c d e", 3),
        ("at\n17:24\n09:46\n14:46\nx\n", "at", 4),
        ("lat:lon:ppm\n50.1:18.2:2\n50.2:18.3:3\n", "lat lon ppm", 2),
        ("at\n10:30:00\n11:30:00\n12:00:05\n", "at", 3),
        ("day\n1 Jan 2024\n2 Jan 2024\n3 Jan 2024\n", "day", 3),
        (
            "Station 7, on a hill\nyear  low  high\n2001  1.5  3\n2002  2.5  4\n2003  1  5\n",
            "year low high",
            3,
        ),
    ],
)
def test_small_tables(saved, content, names, n_rows):
    columns, _ = loaded(saved(content))
    assert list(columns) == names.split() and {len(cells) for cells in columns.values()} == {n_rows}


def test_aligned_names_may_hold_spaces(saved):
    content = "A title here\n\nTime  Volume at STP  P0\n1     2.5   7\n2     3.5   8\n3     1.5   9\n"
    assert list(loaded(saved(content))[0]) == ["Time", "Volume at STP", "P0"]


def test_a_label_beside_a_total_is_neither_a_row_nor_a_column(saved):
    rows = [["k", "a", "b"], ["x", 1, 2], ["y", 2, 4], [], [*[None] * 4, "All"], ["Total", 3, 6, None, 9]]
    path = saved(workbook({"Parts": rows}))
    assert loaded(path)[0] == {"k": ["x", "y"], "a": [1, 2], "b": [2, 4]}
    assert pl.concat(read_text_batches(path)).shape == (2, 3)


@pytest.mark.parametrize("between", ["\nshop,costs\n", ",\nCosts\n\nregion,euros\n"])
def test_a_second_table_is_not_more_rows(saved, between):
    sales, costs = ("".join(f"s{n},{n * factor}\n" for n in range(9)) for factor in (1, 7))
    path, line = saved("shop,sales\n" + sales + between + costs), 10 + between.count("\n")
    with pytest.raises(hb.HornbeamError, match=f"line {line}: seems to be the header of a second table"):
        hb.read_table(path)
    with pytest.warns(hb.HornbeamWarning):
        assert hb.read_table(path, header_row=1)["sales"].to_list() == list(range(9))
    assert hb.read_table(path, header_row=line)[:, 1].to_list() == list(range(0, 63, 7))


def test_a_mark_after_a_gap_starts_no_table(saved):
    rows = [f"s{n},{'ND' if n in (2, 6) else n / 4}\n" for n in range(30)]
    with pytest.warns(hb.HornbeamWarning, match="ND"):
        assert len(hb.read_table(saved("".join(["shop,lead\n", *rows[:6], "\n", *rows[6:]])))) == 30

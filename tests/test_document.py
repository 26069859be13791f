"""Every rendering of a document says the same things, and keeps users' text as text."""

import html
import re

import pytest

import hornbeam as hb
from hornbeam.document import Document, Section, TextTable, as_html, as_text
from hornbeam.report.page import write_page

SCRIPT = "<script>[bold]$x$"
DOCUMENT = Document(
    "sample",
    "The title",
    ["The headline.", SCRIPT],
    [
        Section(
            "a", "First topic", ["A finding."], TextTable(["Name", "Count"], [["pump", "7"], [SCRIPT, "12"]])
        ),
        Section("b", "Only for pictures", legend="How to read it."),
        Section("c", "Facts", table=TextTable(None, [["Rows", "many"]], (0, 1))),
    ],
    ["A caveat."],
)


def test_the_text():
    assert as_text(DOCUMENT).splitlines() == [
        "The headline.",
        SCRIPT,
        "",
        "First topic",
        "A finding.",
        "  Name               Count",
        "  pump                   7",
        "  <script>[bold]$x$     12",
        "",
        "Facts",
        "  Rows  many",
        "",
        "A caveat.",
    ]


def words_of(markup):
    body = re.sub(r"(?s)<head>.*</head>|<footer>.*</footer>|<h1>.*</h1>", "", markup)
    return html.unescape(re.sub("<[^>]*>", " ", body)).split()


def test_a_notebook_and_a_report_have_the_words_of_the_text(tmp_path):
    write_page(tmp_path / "out.html", DOCUMENT, {}, source=None, command=None)
    for markup in as_html(DOCUMENT), (tmp_path / "out.html").read_text("utf-8"):
        assert "<script" not in markup
        assert sorted(words_of(markup)) == sorted(as_text(DOCUMENT).split())


def test_a_narrow_terminal_loses_no_letter_and_obeys_no_escape():
    long = "a long name\x1b[2J " * 5
    document = Document("", "", [long], [Section("", "", table=TextTable(["Name", "N"], [[long, "1"]]))])
    text = as_text(document, width=30)
    assert max(map(len, text.splitlines())) <= 30 and "\x1b" not in text
    assert sorted(text.split()) == sorted(as_text(document).split())


def test_a_frame_and_json_carry_the_notes_of_the_text():
    rules = hb.why({"age": range(200)}, [age >= 150 for age in range(200)])
    assert rules.notes and rules.to_dict()["notes"] == list(rules.notes)
    for note in rules.notes:
        assert note in repr(rules) and rules.to_frame()["notes"].str.contains(note, literal=True).all()


@pytest.mark.parametrize("thing", ["out.html", {"a": 1}, hb.Rules])
def test_a_report_of_something_else_is_refused(thing, tmp_path):
    with pytest.raises(hb.HornbeamError, match="takes a result"):
        hb.write_report(thing, tmp_path / "out.html")
    assert not list(tmp_path.iterdir())

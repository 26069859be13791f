"""The manual's examples run and print what it shows, and its links lead somewhere."""

import importlib
import re
import statistics
from pathlib import Path

import pytest

from tests.manual import PAGES, ROOT, TUTORIALS, Output, examples, run_page, value

FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)")


def page_name(page):
    return str(page.relative_to(ROOT))


def links(page):
    return LOCAL_LINK.findall(FENCED.sub("", page.read_text("utf-8")))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=page_name)
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch):
    """Seeds are fixed, so only another type of CPU can raise a false alarm, by giving other draws.

    Each tolerance held for 20 other random streams, so that happens to under about 1 page in 20.
    """
    monkeypatch.chdir(tmp_path)
    for example, printed in run_page(page):
        assert Output.of(example).matches(printed), f"It printed:\n{printed}\nShown:\n{example['shown']}"
    if page.parent == TUTORIALS:
        shown = {Path(file).name for file, _ in links(page) if file.endswith(".png")}
        assert shown == {picture.name for picture in tmp_path.glob("*.png")}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_every_output_is_compared_and_could_fail(page):
    outputs = [Output.of(example) for example in examples(page) if example["shown"] is not None]
    assert len(outputs) == page.read_text("utf-8").count("```text")
    for output in outputs:
        assert output.percent <= 20 and output.shown.replace("...", "").strip()
        if output.slack:
            assert output.slack <= statistics.median(abs(value(each)) for each in output.numbers()) / 5


@pytest.mark.parametrize(
    ("printed", "is_alike"),
    [
        ("From 13 to 1,300.\nMore\nDone", True),
        ("From  14.5 to 1,200.  Done", True),
        ("From 15 to 1,300. Done", False),
        ("From -13 to 1,300. Done", False),
        ("From 13 to 1,500. Done", False),
        ("From 13 up to 1,300. Done", False),
        ("From 13 to 1,300. Done, nearly", False),
    ],
)
def test_each_number_has_its_own_tolerance(printed, is_alike):
    assert Output("From 13 to 1,300.\n...\nDone\n", percent=10, slack=0.5).matches(printed) == is_alike


def test_without_a_tolerance_the_last_digit_counts():
    assert Output("37.68").matches("37.68\n") and not Output("37.68").matches("37.69")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in links(page):
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page_name(page), file, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {ROOT / file for file, _ in links(PAGES[0])}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "benchmarks").glob("[a-z]*.py")))
def test_benchmarks_import_only_names_that_exist(name):
    try:
        module = importlib.import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        assert not error.name.startswith(("hornbeam", "benchmarks"))
        pytest.skip(f"It needs the peer {error.name}.")
    assert module.__doc__

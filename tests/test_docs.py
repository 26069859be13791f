"""Every Python example and `hornbeam` command in the manual runs, and every link in it leads somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from hornbeam.cli.process import run

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^hornbeam (.*)", re.MULTILINE)
LOCAL_LINK = re.compile(r"\]\((?!https?:|#)([^)#\s]+)(?:#[^)]*)?\)")


def page_name(page):
    return str(page.relative_to(ROOT))


def has_examples(page):
    return any(
        language == "python" or COMMAND.search(code)
        for language, code in BLOCK.findall(page.read_text("utf-8"))
    )


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_above + block[2], str(page), "exec"), namespace)
        else:
            for arguments in COMMAND.findall(block[2]):
                assert run(shlex.split(arguments, comments=True)) == 0, arguments
    pyplot.close("all")


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in LOCAL_LINK.findall(page.read_text("utf-8"))]
    assert [(page_name(page), link) for page, link in links if not (page.parent / link).exists()] == []

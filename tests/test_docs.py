"""Every Python example and `hornbeam` command in the manual runs, and every link in it leads somewhere."""

import contextlib
import re
import shlex
from pathlib import Path

import matplotlib
import polars as pl
import pytest
from matplotlib import pyplot

import hornbeam as hb
from benchmarks.data import network_file
from hornbeam.cli.process import run
from tests.cli.conftest import homes
from tests.shared_data import SHARED

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^hornbeam (.*)", re.MULTILINE)
LOCAL_LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)")
NUMBER = re.compile(r"-?\d+\.?\d*")
SCHEDULER = "tcp://127.0.0.1:8786"


def page_name(page):
    return str(page.relative_to(ROOT))


def has_examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return any(language == "python" or COMMAND.search(code) for language, code, _ in blocks)


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """The files that examples take a reader to have."""
    monkeypatch.chdir(tmp_path)
    hb.write_network(hb.read_network(network_file(SHARED, "alarm.bif")), "alarm.bif")
    hb.write_network(hb.examples.network("circuit"), "pump.xdsl")
    pl.DataFrame({"serial": ["A7", "B2"], "Output": ["current", None]}).write_excel("cases.xlsx")
    table = homes(200).drop("code")
    table.write_csv("homes.csv")
    table.select(age="area", drug=pl.int_range(200) % 2, recovered="sold").write_csv("trial.csv")
    table.drop("price").write_csv("new.csv")
    table.with_columns(Churn=pl.col("sold").str.to_titlecase()).drop("sold").write_csv("customers.csv")


@contextlib.contextmanager
def with_a_scheduler_of_our_own(text):
    if SCHEDULER not in text:
        yield text
        return
    from distributed import LocalCluster

    small = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", protocol="tcp", **small) as cluster:
        yield text.replace(SCHEDULER, cluster.scheduler_address)


def assert_reads_alike(printed, shown):
    """Sentences match exactly. Arrays come from forests, whose draws depend on the type of CPU."""
    if not shown.startswith("["):
        assert printed.split() == shown.split()
        return
    found, expected = ([float(each) for each in NUMBER.findall(text)] for text in (printed, shown))
    assert found == pytest.approx(expected, abs=0.1 * max(expected))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=page_name)
def test_examples_run(page, readers_files, capfd):
    matplotlib.use("agg")
    namespace = {"__name__": "__main__"}
    with with_a_scheduler_of_our_own(page.read_text("utf-8")) as text:
        for block in BLOCK.finditer(text):
            language, code, shown = block.groups()
            capfd.readouterr()
            if language == "python":
                lines_above = "\n" * text.count("\n", 0, block.start(2))
                exec(compile(lines_above + code, str(page), "exec"), namespace)
            else:
                for arguments in COMMAND.findall(code):
                    assert run(shlex.split(arguments, comments=True)) == 0, arguments
            if shown and page.name == "README.md":
                assert_reads_alike(capfd.readouterr().out, shown)
    pyplot.close("all")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for file, anchor in LOCAL_LINK.findall(FENCED.sub("", page.read_text("utf-8"))):
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page_name(page), file, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    linked = {ROOT / file for file, _ in LOCAL_LINK.findall(PAGES[0].read_text("utf-8"))}
    assert set(PAGES[1:]) <= linked

"""Run the manual's examples, and compare what they print with what the manual shows.

A `python` block runs, as do the `hornbeam` lines of an `sh` block. A `text` block after either is its output,
in which `...` stands for anything. Numbers must match exactly, unless a comment between the two blocks says
`<!-- within 10% + 0.02 -->`, for a forest's draws depend on the type of CPU.

`python -m tests.manual PAGE...` writes today's output into the pages, and their pictures into docs/images.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import matplotlib
import polars as pl
from matplotlib import pyplot
from PIL import Image

import hornbeam as hb
from benchmarks.data import network_file
from hornbeam.cli.process import run
from tests.cli.conftest import homes
from tests.shared_data import SHARED

ROOT = Path(__file__).resolve().parents[1]
TUTORIALS, IMAGES = ROOT / "docs" / "tutorials", ROOT / "docs" / "images"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```"
    r"(?:\n\n(?:<!-- within (?P<percent>[\d.]+)%(?: \+ (?P<slack>[\d.]+))? -->\n)?"
    r"```text\n(?P<shown>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^hornbeam (.*)", re.MULTILINE)
NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?"
SCHEDULER = "tcp://127.0.0.1:8786"


class Output(NamedTuple):
    shown: str
    percent: float = 0
    slack: float = 0

    @classmethod
    def of(cls, example):
        return cls(example["shown"], float(example["percent"] or 0), float(example["slack"] or 0))

    def numbers(self):
        return re.findall(NUMBER, self.shown)

    def numbers_in(self, printed):
        """Those that stand in the places of the shown ones, or None if the words differ."""
        pieces = re.findall(rf"\.\.\.|{NUMBER}|\S", self.shown)
        pattern = r"\s*".join(
            ".*?" if piece == "..." else f"((?>{NUMBER}))" if piece[-1].isdigit() else re.escape(piece)
            for piece in pieces
        )
        found = re.fullmatch(pattern, printed.strip(), re.DOTALL)
        return found and found.groups()

    def allowance(self, number):
        return self.percent / 100 * abs(value(number)) + self.slack

    def matches(self, printed):
        found = self.numbers_in(printed)
        return found is not None and all(
            abs(value(one) - value(shown)) <= self.allowance(shown)
            for one, shown in zip(found, self.numbers(), strict=True)
        )


def value(number):
    return float(number.replace(",", ""))


def examples(page):
    found = EXAMPLE.finditer(page.read_text("utf-8"))
    return [each for each in found if each["language"] == "python" or COMMAND.search(each["code"])]


def write_readers_files(page):
    """A tutorial gets only the files that come with it. Other pages take the reader to have some."""
    if page.parent == TUTORIALS:
        shutil.copytree(TUTORIALS / "data", ".", dirs_exist_ok=True)
        return
    hb.write_network(hb.read_network(network_file(SHARED, "alarm.bif")), "alarm.bif")
    hb.write_network(hb.examples.network("circuit"), "pump.xdsl")
    pl.DataFrame({"serial": ["A7", "B2"], "Output": ["current", None]}).write_excel("cases.xlsx")
    table = homes(200).drop("code")
    table.write_csv("homes.csv")
    table.select(age="area", drug=pl.int_range(200) % 2, recovered="sold").write_csv("trial.csv")
    table.drop("price").write_csv("new.csv")
    table.with_columns(Churn=pl.col("sold").str.to_titlecase()).drop("sold").write_csv("customers.csv")


@contextlib.contextmanager
def scheduler_for(page):
    if SCHEDULER not in page.read_text("utf-8"):
        yield SCHEDULER
        return
    from distributed import LocalCluster

    small = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", protocol="tcp", **small) as cluster:
        yield cluster.scheduler_address


def run_page(page):
    """Each example that shows an output, with what it printed, notes included. It runs in this folder."""
    matplotlib.use("agg")
    write_readers_files(page)
    namespace, results = {"__name__": "__main__"}, []
    with scheduler_for(page) as address:
        for example in examples(page):
            code, written = example["code"].replace(SCHEDULER, address), io.BytesIO()
            printed = io.TextIOWrapper(written, "utf-8", write_through=True)
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                if example["language"] == "python":
                    lines_above = "\n" * example.string.count("\n", 0, example.start("code"))
                    with warnings.catch_warnings(action="ignore", category=hb.HornbeamWarning):
                        exec(compile(lines_above + code, str(page), "exec"), namespace)
                else:
                    for arguments in COMMAND.findall(code):
                        assert run(shlex.split(arguments, comments=True)) == 0, written.getvalue()
            if example["shown"] is not None:
                results.append((example, written.getvalue().decode()))
    pyplot.close("all")
    return results


def refresh(page):
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example, printed in reversed(run_page(page)):
            output = Output.of(example)
            if (found := output.numbers_in(printed)) is not None:
                printed = re.sub(NUMBER, "{}", output.shown.replace("{", "{{").replace("}", "}}")).format(
                    *found
                )
            text = text[: example.start("shown")] + printed + text[example.end("shown") :]
        for picture in Path().glob("*.png") if page.parent == TUTORIALS else ():
            keep_picture(picture)
    page.write_text(text, "utf-8")


def keep_picture(path):
    """Put it among the manual's, with a palette, which makes the file a third of the size."""
    small = Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    small.save(IMAGES / path.name, optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())

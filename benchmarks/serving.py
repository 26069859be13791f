"""`hornbeam serve`: from a click to the redrawn page in Chromium, and eight clients at once."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import hornbeam as hb
from benchmarks import diagnosis, mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table

NETWORKS = ("Alarm", "Hepar", "Tcc")
LARGE = ("munin.bif.gz", "link.bif.gz", "diabetes.bif.gz")  # These are served with no targets.
N_ENTERED = (0, 60)  # findings that are already there at the first click, in a network that has so many
N_CLIENTS, N_REQUESTS = 8, 2000

# Until the frame after the page has its answer.
_TIMED_CLICK = """(button) => new Promise((resolve) => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    if (document.body.ariaBusy !== "false") return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  }).observe(document.body, { attributes: true });
  button.click();
})"""


@contextlib.contextmanager
def serving(network: hb.Network, faults: dict[str, list[str]]) -> Iterator[tuple[str, int]]:
    """The address, and the process's id."""
    with tempfile.TemporaryDirectory() as folder:
        hb.write_network(network, path := Path(folder, "network.xdsl" if network.targets else "network.bif"))
        targets = [f"--target={name}={','.join(states)}" for name, states in faults.items()]
        command = [sys.executable, "-m", "hornbeam", "serve", str(path), "--no-browser", *targets]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                yield server.stdout.readline().strip(), server.pid
            finally:
                server.terminate()


def click_times(
    page: Any, address: str, network: hb.Network, case: diagnosis.Case, n_entered: int
) -> Iterator[float]:
    """Up to five more of the case's findings by the search box, and then three suggested tests."""
    entered = {f"e.{name}": state for name, state in islice(case.evidence.items(), n_entered)}
    page.goto("about:blank")
    page.goto(f"{address}#{urllib.parse.urlencode(entered)}")
    page.wait_for_selector("body[aria-busy=false]")

    def click(place: str, name: str) -> float:
        variable, state = network.names.index(name), network.states[name].index(case.truth[name])
        return page.locator(f"{place} [data-variable='{variable}'][data-state='{state}']").evaluate(
            _TIMED_CLICK
        )

    for name in list(case.evidence)[n_entered:][:5]:
        page.fill("#search", name)
        yield click("#matches", name)
    for _ in range(3):
        if (first := page.locator("#tests button").first).count():
            yield click("#tests", network.names[int(first.get_attribute("data-variable"))])


def clicks(data: Path, names: Sequence[str]) -> Iterator[list[str]]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name in names:
            network = mre_protocol.read(data, name)
            faults = diagnosis.faults_of(network, name)
            drawn = diagnosis.cases(network, faults, 0) if faults else diagnosis.samples(network, faults, 0)
            cases = list(islice(drawn, 12 if faults else 3))
            with serving(network, faults) as (address, _):
                for n in (n for n in N_ENTERED if n < len(cases[0].evidence)):
                    times = [each for case in cases for each in click_times(page, address, network, case, n)]
                    spread = (f"{each:,.0f}" for each in np.quantile(times, [0.5, 0.95, 1]))
                    yield [name, str(n), str(len(times)), *spread]


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) / 256


def load(data: Path) -> Iterator[list[str]]:
    """Each request is another case."""
    for name in NETWORKS[:2]:
        network = mre_protocol.read(data, name)
        faults = diagnosis.faults_of(network, name)
        cases = [case.evidence for case in islice(diagnosis.cases(network, faults, 0), N_REQUESTS)]
        with serving(network, faults) as (address, pid), ThreadPoolExecutor(N_CLIENTS) as clients:

            def ask(evidence: dict[str, str], address: str = address, pid: int = pid) -> tuple[Any, float]:
                body = json.dumps({"evidence": evidence}).encode()
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    f"{address}api/explain", body
                ) as reply:
                    return json.load(reply), resident_mib(pid)

            start = time.perf_counter()
            answers, memory = zip(*clients.map(ask, cases), strict=True)
            seconds = time.perf_counter() - start
        expected = (hb.explain(network, case, targets=faults).diagnosis().to_dict() for case in cases)
        n_equal = sum(own == other for own, other in zip(answers, expected, strict=True))
        levels = ", ".join(f"{part.max():.0f}" for part in np.array_split(memory, 4))
        yield [name, f"{n_equal:,} of {len(cases):,}", f"{len(cases) / seconds:.0f}", levels]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--networks", nargs="+", help="time only the clicks, on these names or files")
    options = parser.parse_args()
    print_machine()
    header = ["Network", "Findings at first", "Clicks", "Median ms", "95th percentile", "Longest"]
    print_table(header, clicks(options.data, mre_protocol.chosen(options, NETWORKS + LARGE)))
    if options.networks:
        return
    print_table(
        ["Network", "Equal to the library's", "Requests a second", "MiB in each quarter"], load(options.data)
    )


if __name__ == "__main__":
    main()

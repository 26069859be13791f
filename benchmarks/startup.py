"""Time whole `hornbeam` processes: the first, which compiles, and later ones beside a bare Numba process."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table, timed
from benchmarks.simulated import simulate

BARE = """
import numba

@numba.njit(cache=True)
def successor(x):
    return x + 1

successor(1)
"""
FIRST_RELEASE = "87ff67e"
EXPLAIN = "-m hornbeam explain asia.bif -e dysp=yes"
FIT = "-m hornbeam fit table.csv --target y --no-evaluate -o model.hbm --sampler"
FIRST_RUNS = {
    "explain": EXPLAIN,
    "fit, XBART": f"{FIT} xbart",
    "predict, with intervals": "-m hornbeam predict model.hbm table.csv --interval 0.9",
    "fit, BART": f"{FIT} bart",
    "why": "-m hornbeam why table.csv --outcome y>0",
}


def seconds(arguments: str, folder: Path, **variables: str) -> float:
    command = [sys.executable, *arguments.split()]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | variables
    return timed(
        lambda: subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    )[1]


def write_inputs(folder: Path) -> None:
    import polars as pl

    hb.write_network(hb.examples.network("asia"), folder / "asia.bif")
    data = simulate("trig-poly", 200)
    pl.DataFrame(data.X[:, :5]).with_columns(y=data.y).write_csv(folder / "table.csv")
    (folder / "bare.py").write_text(BARE)


def beside_first_release(folder: Path, rounds: int = 3) -> Iterator[list[str]]:
    """The two take turns, each from an empty cache. Times are the least of the rounds."""
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)

    def cold(lines: list[str], **variables: str) -> float:
        with tempfile.TemporaryDirectory() as cache:
            return sum(seconds(line, folder, NUMBA_CACHE_DIR=cache, **variables) for line in lines)

    jobs = {"explain": [EXPLAIN], "fit and predict": [f"{FIT} xbart", FIRST_RUNS["predict, with intervals"]]}
    for job, lines in jobs.items():
        pairs = [(cold(lines), cold(lines, PYTHONPATH=str(folder / "src"))) for _ in range(rounds)]
        now, before = map(min, zip(*pairs, strict=True))
        yield [job, f"{now:.1f}", f"{before:.1f}", f"{now / before:.2f}"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=11)
    repeats = parser.parse_args().repeats
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        runs = ((job, seconds(line, folder), seconds(line, folder)) for job, line in FIRST_RUNS.items())
        print_table(
            ["Command, in this order", "First run, s", "Second run, s", "Compiling, s"],
            ([job, f"{first:.1f}", f"{second:.1f}", f"{first - second:.1f}"] for job, first, second in runs),
        )
        seconds("bare.py", folder)
        pairs = [(seconds(EXPLAIN, folder), seconds("bare.py", folder)) for _ in range(repeats)]
        ours, bare = map(statistics.median, zip(*pairs, strict=True))
        print_table(
            ["`hornbeam explain` on Asia, s", "Numba and one cached kernel, s", "Ratio"],
            [[f"{ours:.3f}", f"{bare:.3f}", f"{ours / bare:.2f}"]],
        )
        print_table(
            ["From an empty cache", "s", f"Commit {FIRST_RELEASE}", "Ratio"], beside_first_release(folder)
        )
    with tempfile.TemporaryDirectory() as name:
        print(f"`hornbeam compile`, on all cores: {seconds('-m hornbeam compile', Path(name)):.0f} s")


if __name__ == "__main__":
    main()

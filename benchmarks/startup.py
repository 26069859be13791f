"""Time whole `hornbeam` processes: the first, which compiles, and later ones beside a bare Numba process."""

import os
import statistics
import subprocess
import sys
import tempfile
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
EXPLAIN = "-m hornbeam explain asia.bif -e dysp=yes"
FIT = "-m hornbeam fit table.csv --target y --no-evaluate -o model.hbm --sampler"
FIRST_RUNS = {
    "explain": EXPLAIN,
    "fit, XBART": f"{FIT} xbart",
    "predict, with intervals": "-m hornbeam predict model.hbm table.csv --interval 0.9",
    "fit, BART": f"{FIT} bart",
    "why": "-m hornbeam why table.csv --outcome y>0",
}


def seconds(arguments: str, folder: Path) -> float:
    command = [sys.executable, *arguments.split()]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    return timed(
        lambda: subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    )[1]


def write_inputs(folder: Path) -> None:
    import polars as pl

    hb.write_network(hb.examples.network("asia"), folder / "asia.bif")
    data = simulate("trig-poly", 200)
    pl.DataFrame(data.X[:, :5]).with_columns(y=data.y).write_csv(folder / "table.csv")
    (folder / "bare.py").write_text(BARE)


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
    with tempfile.TemporaryDirectory() as name:
        print(f"`hornbeam compile`, on all cores: {seconds('-m hornbeam compile', Path(name)):.0f} s")


if __name__ == "__main__":
    main()

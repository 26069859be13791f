"""Binning beside scikit-learn's, and reading CSV beside polars and pandas."""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper

from benchmarks.common import argument_parser, print_machine, print_table, timed
from hornbeam.table.binning import Binner
from hornbeam.table.columns import learn_table
from hornbeam.tablefile.reading import read_table

CONTAINERS = {
    "NumPy by rows": lambda X: X,
    "NumPy by columns": np.asfortranarray,
    "polars": pl.DataFrame,
    "pandas": pd.DataFrame,
}


def binned(data, n_jobs=1):
    table = learn_table(data)
    return Binner.learn(table, n_jobs=n_jobs).transform(table, n_jobs=n_jobs)


def binning_rows(n_rows, containers):
    X = np.random.default_rng(0).standard_normal((n_rows, 30), dtype=np.float32)
    repeats = 20 if n_rows <= 10_000 else 1
    binned(X[:9])
    _, peer = timed(lambda: _BinMapper(n_threads=1).fit_transform(X), min(repeats, 3))
    for name in containers:
        data = CONTAINERS[name](X)
        one, two = (timed(partial(binned, data, n_jobs), repeats)[1] for n_jobs in (1, 2))
        tracemalloc.start()
        size = binned(data, n_jobs=2).codes.nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        times = (f"{1000 * seconds:,.1f}" for seconds in (one, two, peer))
        yield [f"{n_rows:,} x 30", name, *times, f"{peak / size:.2f}"]


def added_megabytes(reader, path):
    """How far one call raises the peak resident memory of a fresh process. Linux only."""
    script = f"""
import polars, hornbeam
def peak(): return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
read = {reader}
before = peak()
read({str(path)!r})
print(peak() - before)"""
    return int(subprocess.check_output([sys.executable, "-c", script])) * 1024 / 1e6


def reading_row(shape, folder):
    path = Path(folder, "table.csv")
    pl.DataFrame(np.random.default_rng(0).normal(size=shape).round(5)).write_csv(path)
    seconds = [timed(partial(read, path), 3)[1] for read in (read_table, pl.read_csv, pd.read_csv)]
    peaks = [added_megabytes(reader, path) for reader in ("hornbeam.read_table", "polars.read_csv")]
    return [f"{shape[0]:,} x {shape[1]:,}", *(f"{s:.2f}" for s in seconds), *(f"{p:.0f}" for p in peaks)]


def text_row(cells, folder):
    """Milliseconds for each of 200 columns of 30 rows."""
    pl.DataFrame({f"c{j}": cells * 10 for j in range(200)}).write_csv(path := Path(folder, "text.csv"))
    return [cells[0], f"{5 * timed(lambda: read_table(path), 3)[1]:.2f}"]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[5_000, 1_000_000], help="sizes to bin")
    parser.add_argument("--containers", nargs="+", choices=CONTAINERS, default=list(CONTAINERS))
    parser.add_argument("--csv-rows", type=int, nargs="*", default=[30_000, 300_000], help="sizes to read")
    options = parser.parse_args()
    print_machine()
    header = ["Binning", "From", "One thread (ms)", "Two threads", "scikit-learn", "Peak memory / codes"]
    print_table(header, (row for n_rows in options.rows for row in binning_rows(n_rows, options.containers)))
    shapes = [(n_rows, 30) for n_rows in options.csv_rows] + [(100, 5_000)] * bool(options.csv_rows)
    header = ["CSV file", "read_table (s)", "polars", "pandas", "read_table (MB)", "polars"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, (reading_row(shape, folder) for shape in shapes))
        texts = ["Agree", "Neutral", "Disagree"], ["1 - Agree", "2 - Neutral", "3 - Disagree"]
        print_table(["Text such as", "ms a column"], (text_row(cells, folder) for cells in texts))


if __name__ == "__main__":
    main()

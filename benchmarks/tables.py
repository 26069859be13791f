"""Binning beside scikit-learn's, and reading CSV beside polars and pandas."""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper

from benchmarks.common import argument_parser, print_machine, print_table, timed
from hornbeam.table.binning import Binner
from hornbeam.table.columns import learn_table
from hornbeam.table.reading import read_table


def binning_row(n_rows):
    X = np.random.default_rng(0).standard_normal((n_rows, 30), dtype=np.float32)
    repeats = 20 if n_rows <= 10_000 else 1
    Binner.learn(learn_table(X[:9])).transform(X[:9])
    binner, learning = timed(lambda: Binner.learn(learn_table(X)), repeats)
    _, coding = timed(lambda: binner.transform(X), repeats)
    _, peer = timed(lambda: _BinMapper(n_threads=1).fit_transform(X), min(repeats, 3))
    tracemalloc.start()
    binned = Binner.learn(learn_table(X)).transform(X)
    peak = tracemalloc.get_traced_memory()[1] / binned.codes.nbytes
    tracemalloc.stop()
    times = [f"{1000 * seconds:,.1f}" for seconds in (learning, coding, peer)]
    return [f"{n_rows:,} x 30", *times, f"{peer / (learning + coding):.1f}", f"{peak:.2f}"]


def reading_row(shape, folder):
    path = Path(folder, "table.csv")
    pl.DataFrame(np.random.default_rng(0).normal(size=shape).round(5)).write_csv(path)
    seconds = [timed(lambda read=read: read(path))[1] for read in (read_table, pl.read_csv, pd.read_csv)]
    return [f"{shape[0]:,} x {shape[1]:,}", *(f"{each:.2f}" for each in seconds)]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 1_000_000], help="sizes to bin")
    sizes = parser.parse_args().rows
    print_machine()
    header = ["Table", "Edges (ms)", "Codes (ms)", "scikit-learn, both (ms)", "Ratio", "Peak memory / codes"]
    print_table(header, map(binning_row, sizes))
    with tempfile.TemporaryDirectory() as folder:
        rows = (reading_row(shape, folder) for shape in [(30_000, 30), (300_000, 30), (100, 5_000)])
        print_table(["CSV file", "read_table (s)", "polars (s)", "pandas (s)"], rows)


if __name__ == "__main__":
    main()

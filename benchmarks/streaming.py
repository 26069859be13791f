"""Peak memory and speed of `hornbeam predict` and `explain --cases` on files of growing size.

Each command runs as a process of its own on one thread, under a cap on the memory that it may allocate
(RLIMIT_DATA, so Linux only). Mapped files do not count towards the cap, but they count towards the peak.
"""

import gzip
import itertools
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import argument_parser, print_machine, print_table

MB = 1_000_000
MAX_SECONDS = 3_600  # polars may hang when memory runs out.
NOTE_BYTES = {"narrow": 8, "wide": 4_000}
FORMATS = ("csv", "csv.gz", "parquet")


def some_rows(command, n_rows, note_bytes):
    """Columns for the command, and a note of random letters that it copies to its output."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    notes = rng.integers(ord("a"), ord("z") + 1, n_rows * note_bytes, np.uint8).view(f"S{note_bytes}")
    if command == "explain":
        columns = {name: rng.choice(["yes", "no"], n_rows) for name in ("xray", "dysp", "smoke")}
    else:
        columns = {f"x{j}": rng.normal(size=n_rows).round(4) for j in range(8)}
        columns["kind"] = rng.choice(["a", "b", "c"], n_rows)
    return pl.DataFrame({"note": pl.Series(notes).cast(pl.String), **columns})


def write_input(path, command, n_rows, note_bytes):
    """Repeat one part of at most 10 MB, which is also a row group of a Parquet file."""
    import pyarrow.parquet

    part = some_rows(command, min(n_rows, 50_000, 10 * MB // note_bytes), note_bytes)
    n_parts = n_rows // part.height
    if path.suffix == ".parquet":
        with pyarrow.parquet.ParquetWriter(path, part.to_arrow().schema, compression="none") as writer:
            for _ in range(n_parts):
                writer.write_table(part.to_arrow())
        return
    texts = [part[:0].write_csv().encode(), part.write_csv(include_header=False).encode()]
    header, body = (gzip.compress(text, 1) for text in texts) if path.suffix == ".gz" else texts
    with open(path, "wb") as file:
        file.writelines([header, *[body] * n_parts])


def write_models(folder):
    import hornbeam as hb

    X = some_rows("predict", 2_000, 1).drop("note")
    model = hb.XBARTRegressor(n_trees=10, n_draws=5, n_burn=5, random_state=0)
    model.fit(X, (X["x0"] * X["x1"]).to_numpy()).save(folder / "model.hbm")
    hb.write_network(hb.examples.network("asia"), folder / "asia.bif")


def apart(function, *arguments):
    """A child's peak starts from its parent's size, so the parent leaves all real work to other processes."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(function, arguments)


def run(arguments, cap_bytes, output=subprocess.DEVNULL):
    """The peak resident bytes and the CPU seconds of one command, start-up included."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap_bytes, cap_bytes))
        signal.alarm(MAX_SECONDS)

    process = subprocess.Popen(
        [sys.executable, "-m", "hornbeam", *arguments, "--jobs", "1"],
        stdout=output,
        stderr=subprocess.PIPE,
        env=os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=limit,
    )
    complaints = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{complaints}hornbeam {' '.join(map(str, arguments))} failed with wait status {status}.")
    return usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime


def measure(folder, command, shape, form, n_rows, cap_bytes):
    """Read a file and write one of the same format, or for `json`, read CSV and print JSON."""
    source, output = folder / f"in.{form.replace('json', 'csv')}", folder / f"out.{form}"
    apart(write_input, source, command, n_rows, NOTE_BYTES[shape])
    start = {"predict": [folder / "model.hbm"], "explain": [folder / "asia.bif", "--cases"]}[command]
    end = ["--json"] if form == "json" else ["-o", output]
    peak, seconds = run([command, *start, source, *end, "--id", "note"], cap_bytes)
    figures = [n_rows, source.stat().st_size / MB, peak / MB, n_rows / seconds]
    source.unlink()
    output.unlink(missing_ok=True)
    return [command, shape, form, *(f"{figure:,.0f}" for figure in figures)]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--commands", nargs="+", default=["predict", "explain"])
    parser.add_argument("--formats", nargs="+", default=FORMATS, choices=[*FORMATS, "json"])
    parser.add_argument("--narrow", type=int, nargs="*", default=[200_000, 1_000_000], help="numbers of rows")
    parser.add_argument("--wide", type=int, nargs="*", default=[50_000, 300_000], help="the same, of 4 kB")
    parser.add_argument("--cap", type=int, default=1_000, help="megabytes that a command may allocate")
    options = parser.parse_args()
    print_machine()
    print(f"Each command may allocate {options.cap:,} MB.\n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(write_models, folder)
        for command in options.commands:  # Compile outside the measured runs.
            measure(folder, command, "narrow", "csv", 1_000, resource.RLIM_INFINITY)
        rows = (
            measure(folder, command, shape, form, n_rows, options.cap * MB)
            for command, shape, form in itertools.product(options.commands, NOTE_BYTES, options.formats)
            for n_rows in getattr(options, shape)
        )
        print_table(
            ["Command", "Table", "In and out", "Rows", "File (MB)", "Peak (MB)", "Rows a CPU second"], rows
        )


if __name__ == "__main__":
    main()

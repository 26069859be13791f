"""How XBART's time and memory grow with the rows. Each size runs in a fresh process. Linux only.

Ten million rows take about two minutes and 3 GB.
"""

import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table, timed
from benchmarks.simulated import trig_poly
from benchmarks.xbart_speed import TREES, same_model
from hornbeam.forest.posterior.draws import LEAF_NODE, right_children

COLUMNS = 30


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def mean_levels(model) -> float:
    """The nodes on a training row's path, its leaf included, averaged over rows and kept trees."""
    forest, shares = model._posterior.forest.draws, model._posterior.background.leaf_shares
    start, kind = forest.shapes.start, forest.shapes.kind
    right, levels = right_children(start, kind), np.ones(len(kind))
    for node in np.flatnonzero(kind != LEAF_NODE):
        levels[[node + 1, right[node]]] = levels[node] + 1
    first_leaves = np.cumsum(np.append(0, (np.diff(start) + 1) // 2))[:-1]
    by_shape = np.add.reduceat(levels[kind == LEAF_NODE] * shares, first_leaves) / np.add.reduceat(
        shares, first_leaves
    )
    return by_shape[forest.shape_of].mean()


def measure(n_rows: int, sweeps: int | None, n_jobs: int) -> list[str]:
    """With the papers' settings and this many sweeps; or, for None, with the defaults."""
    rng = np.random.default_rng(0)
    X, X_test = (rng.standard_normal((n, COLUMNS), dtype=np.float32) for n in (n_rows, 10_000))
    y = trig_poly(X) + 5.4 * rng.standard_normal(n_rows)
    hb.XBARTRegressor(n_draws=2, n_burn=0).fit(X[:300], y[:300]).predict(X[:9])
    model = hb.XBARTRegressor(random_state=0) if sweeps is None else same_model(n_burn=1, n_draws=sweeps - 1)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, cpu_before = megabytes("VmRSS"), time.process_time()
    _, seconds = timed(lambda: model.set_params(n_jobs=n_jobs).fit(X, y))
    peak, cpu = megabytes("VmHWM") - before, time.process_time() - cpu_before
    predicted, predicting = timed(lambda: model.predict(X_test))
    truth = trig_poly(X_test)
    row = [
        f"{n_rows:,}",
        f"{seconds:.1f}",
        f"{cpu:.1f}",
        f"{np.sqrt(np.mean((predicted - truth) ** 2)):.3f}",
        f"{peak:.0f}",
    ]
    if sweeps is None:
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder) / "model.hbm")
            size = path.stat().st_size
        low, high = model.predict_interval(X_test, level=0.95, of="mean").T
        covered = np.mean((low <= truth) & (truth <= high))
        return [*row, f"{size / 1e6:.1f}", f"{predicting:.2f}", f"{covered:.1%}"]
    table, levels = 2 * TREES * n_rows * (2 * TREES * n_rows <= model.memory_mb * 2**20), mean_levels(model)
    rest = (peak * 1e6 - table) / n_rows - 2 * COLUMNS
    return [
        *row,
        f"{table / 1e6:.0f}",
        f"{rest:.0f}",
        f"{levels:.1f}",
        f"{cpu * 1e9 / (n_rows * TREES * sweeps * levels):.1f}",
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--sweeps", type=int, default=3)
    parser.add_argument("--defaults", action="store_true", help="fit with the default settings instead")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    header = ["rows", "fit, s", "CPU, s", "RMSE", "peak MB beyond the input"]
    if options.defaults:
        header += ["model MB", "predict 10,000 rows, s", "95% intervals cover f"]
    else:
        header += [
            "leaf table MB",
            "bytes a row beyond that and twice the codes",
            "levels",
            "CPU ns a row and level",
        ]
    print_machine()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        sweeps = None if options.defaults else options.sweeps
        print_table(header, (pool.apply(measure, (n_rows, sweeps, options.jobs)) for n_rows in options.rows))


if __name__ == "__main__":
    main()

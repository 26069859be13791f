"""Time and memory of a default fit at ten times the rows, columns, levels and classes, for each family."""

import time
import tracemalloc
import warnings

import numpy as np
import polars as pl

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table

BASE = {"rows": 2000, "columns": 10, "levels": 20, "classes": 3}
FAMILIES = ("normal", "count", "positive", "two classes", "classes", "ordered", "survival", "treatment")


def fit(family: str, rows: int, columns: int, levels: int, classes: int) -> None:
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=(columns, rows)).astype(np.float32), rng.integers(levels, size=rows)
    X = pl.DataFrame({f"x{j}": column for j, column in enumerate(x)} | {"level": level.astype(str)})
    f = np.sin(2 * x[0]) + x[1] * x[2] / 2 + rng.normal(size=levels)[level] / 2
    y, coin = f + rng.normal(size=rows) / 2, rng.random(rows) < 0.7
    if family == "survival":
        hb.SurvivalForest(random_state=0).fit(X, np.exp(y), event=coin)
    elif family == "treatment":
        hb.CausalForest(random_state=0).fit(X, y + coin, treatment=coin)
    elif family in ("normal", "count", "positive"):
        model = hb.XBARTRegressor(family=family, random_state=0)
        model.fit(X, {"normal": y, "count": rng.poisson(np.exp(f)), "positive": np.exp(y)}[family])
    else:
        model = hb.XBARTClassifier(ordered=family == "ordered", random_state=0)
        model.fit(X, y.argsort().argsort() * (2 if family == "two classes" else classes) // rows)


def measure(family: str, **changes: int) -> np.ndarray:
    """CPU seconds, and the peak MiB that NumPy and Python allocate. Tracing slows the smallest fits most."""
    tracemalloc.start()
    start = time.process_time()
    fit(family, **BASE | changes)
    found = time.process_time() - start, tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return np.array(found)


def row(family: str) -> list[str]:
    fit(family, **BASE | {"rows": 300})  # which compiles
    base, sizes = measure(family), [size for size in BASE if size != "classes" or family in FAMILIES[4:6]]
    ratios = [measure(family, **{size: 10 * BASE[size]}) / base for size in sizes]
    cells = [f"{seconds:.1f}; {memory:.1f}" for seconds, memory in (base, *ratios)]
    return [family, *cells, *[""] * (len(BASE) - len(sizes))]


def wide_effect(n_rows: int, n_columns: int = 400) -> list[str]:
    """The work of `hornbeam effect` on the columns of `large_files`, from a frame."""
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=(n_columns, n_rows)), rng.random(n_rows) < 0.5
    y = np.sin(3 * x[0]) + x[1] * x[2] + treated * (x[3] > 0) + rng.normal(size=n_rows)
    X = pl.DataFrame(
        {f"x{j}": column for j, column in enumerate(x)} | {"kind": rng.choice(list("abc"), n_rows)}
    )
    start = time.process_time()
    model = hb.CausalForest(random_state=0).fit(X, y, treatment=treated)
    repr(model.summary())
    seconds, average = time.process_time() - start, model.average_effect()
    error = np.sqrt(np.mean(np.square(model.predict(X) - (x[3] > 0))))
    return [f"{n_rows:,}", f"{seconds:.1f}", f"{average.low:.3f} to {average.high:.3f}", f"{error:.3f}"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    print_table(
        ["Family", "s; MiB", *(f"Times, at 10 x {size}" for size in BASE)], map(row, options.families)
    )
    wide = (
        [family, *("{:.1f}; {:.0f}".format(*measure(family, columns=n)) for n in (500, 5000))]
        for family in ("normal", "two classes")
        if family in options.families
    )
    print_table(["Family", "500 columns: s; MiB", "5,000"], wide)
    if "treatment" in options.families:
        header = [
            "Rows of 400 columns",
            "effect, CPU s",
            "The average, which is 0.5",
            "RMSE of rows' effects",
        ]
        print_table(header, map(wide_effect, (2000, 20_000)))


if __name__ == "__main__":
    main()

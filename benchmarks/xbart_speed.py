"""XBART's speed: beside stochtree, on two threads, against the machine's limit, and beside boosting."""

import time
from collections.abc import Iterator

import numpy as np

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table, timed
from benchmarks.simulated import FUNCTIONS, Simulation, simulate
from hornbeam.forest.sampling import lanes
from hornbeam.forest.sampling.histograms import build_histogram, load_totals, make_workspaces
from hornbeam.forest.sampling.leaves import Targets, normal_leaves
from hornbeam.forest.sampling.prior import tree_prior
from hornbeam.forest.sampling.routing import partition
from hornbeam.forest.sampling.scan import Grower, Visit, score_node
from hornbeam.forest.sampling.trees import Features, plant
from hornbeam.jit import kernel

TREES, SWEEPS, BURN = 50, 40, 15
TREE_PRIOR = {"alpha": 0.95, "beta": 1.25, "min_samples_leaf": 5, "max_depth": 10}


def paper_settings(**options) -> "hb.XBARTRegressor":
    """The papers' model: every column at every node, constant noise and no calibration."""
    plain = {"max_features": 1.0, "sparse": False, "n_variance_trees": 0, "calibrate": False}
    sizes = {"n_trees": TREES, "n_draws": SWEEPS - BURN, "n_burn": BURN, "random_state": 0}
    return hb.XBARTRegressor(**sizes | TREE_PRIOR | plain | options)


def fit_stochtree(data: Simulation) -> tuple[float, float]:
    from stochtree import BARTModel

    model = BARTModel()
    general, forest = (
        {"random_seed": 0, "keep_gfr": True, "num_threads": 1},
        {"num_trees": TREES} | TREE_PRIOR,
    )
    _, seconds = timed(
        lambda: model.sample(
            data.X, data.y, num_gfr=SWEEPS, num_mcmc=0, general_params=general, mean_forest_params=forest
        )
    )
    return seconds, data.rmse(model.predict(data.X_test, terms="y_hat")[:, BURN:].mean(axis=1))


def fit_and_score(model, data: Simulation, repeats: int = 1) -> tuple[float, float]:
    _, seconds = timed(lambda: model.fit(data.X, data.y), repeats)
    return seconds, data.rmse(model.predict(data.X_test))


def beside_stochtree(name: str, data: Simulation) -> list[str]:
    (ours, our_error), (theirs, their_error) = fit_and_score(paper_settings(), data), fit_stochtree(data)
    times = [f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}"]
    return [name, *times, f"{our_error:.3f}", f"{their_error:.3f}", f"{our_error / their_error:.2f}"]


def with_defaults(name: str, data: Simulation) -> list[str]:
    """The same sizes and prior, with calibration and all else left as a user finds it."""
    sizes = {"n_trees": TREES, "n_draws": SWEEPS - BURN, "n_burn": BURN}
    model = hb.XBARTRegressor(**sizes, alpha=0.95, beta=1.25, random_state=0)
    seconds, error = fit_and_score(model, data)
    return [name, f"{seconds:.2f}", f"{error:.3f}", str(model.n_variance_trees_)]


def on_two_threads(name: str, data: Simulation) -> list[str]:
    models = [paper_settings(n_jobs=n_jobs) for n_jobs in (1, 2)]
    one, two = (fit_and_score(model, data, repeats=2)[0] for model in models)
    is_same = np.array_equal(*(model.predict_draws(data.X_test) for model in models))
    return [name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}", "yes" if is_same else "NO"]


def beside_boosting(name: str, data: Simulation) -> Iterator[list[str]]:
    """Each peer's default, and its best: stopped where the test error is least, which no user can know."""
    from catboost import CatBoostRegressor
    from lightgbm import LGBMRegressor

    def lightgbm(**options):
        return LGBMRegressor(n_jobs=1, verbose=-1, **options)

    def catboost(**options):
        return CatBoostRegressor(thread_count=1, verbose=False, allow_writing_files=False, **options)

    slow = {"learning_rate": 0.05, "num_leaves": 8}
    history = lightgbm(n_estimators=2000, **slow).fit(data.X, data.y)
    rounds = min(
        range(100, 2001, 100), key=lambda n: data.rmse(history.predict(data.X_test, num_iteration=n))
    )
    peers = {
        "LightGBM": lightgbm(),
        f"LightGBM, 8 leaves, {rounds} rounds": lightgbm(n_estimators=rounds, **slow),
    }
    ladder = [
        (
            sweeps,
            *fit_and_score(paper_settings(n_burn=sweeps * 3 // 8, n_draws=sweeps - sweeps * 3 // 8), data),
        )
        for sweeps in (3, 5, 8, 12, 20, 40, 80)
    ]
    for label, peer in (peers | {"CatBoost": catboost()}).items():
        seconds, error = fit_and_score(peer, data)
        reached = [
            f"{ours:.2f} ({sweeps} sweeps)" for sweeps, ours, our_error in ladder if our_error <= error
        ]
        yield [name, label, f"{error:.3f}", f"{seconds:.2f}", [*reached, f"never: {ladder[-1][2]:.3f}"][0]]


@kernel(_nrt=False)
def _repeat(grower, rows, columns, step, repeats):
    """Run one step of growing a node many times. Step 3 only loads, adds and stores 64-bit cells in L1."""
    features, forest, _, _, work = grower
    zero, total = np.int64(0), 0.0
    for _ in range(repeats):
        if step == 0:
            build_histogram(features, work, rows, columns, zero)
        elif step == 1:
            total += score_node(grower, Visit(zero, zero, zero, zero, np.bool_(False)), columns)
        elif step == 2:
            total += partition(features, forest, zero, zero, rows, work.spare)
        else:
            for at in range(0, 2048, 16):
                cells = (at, at + 2, at + 4, at + 6, at + 8, at + 10, at + 12, at + 14)
                lanes.add_2(work.sums.cells[1], cells, work.sums.row_cells, at)
    return total


def kernel_rates(n_rows: int = 100_000, n_columns: int = 30) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    codes, no = rng.integers(1, 256, (n_columns, n_rows), dtype=np.uint8), np.zeros(n_columns, bool)
    features = Features(codes, np.empty((0, n_rows), np.uint16), np.full(n_columns, 256, np.int32), no, no)
    targets = Targets(rng.standard_normal((n_rows, 1)), np.empty(0), np.empty(0, np.int32))
    (work,), forest, model = make_workspaces(features, targets), plant(1, features), normal_leaves(0.01, 1)
    load_totals(work.sums, work.team, targets, model.kind)
    forest.nodes["cut"][0, 0] = 128
    grower = Grower(
        features, forest, tree_prior(n_columns, alpha=0.95, beta=1, max_depth=9, min_leaf=5), model, work
    )
    columns = np.arange(n_columns, dtype=np.int32)
    for label, step, share, units_a_row, units in [
        ("histogram, all rows", 0, 1, n_columns, "cell"),
        ("histogram, 3% of the rows", 0, 0.03, n_columns, "cell"),
        ("scoring", 1, 1, n_columns * 254 / n_rows, "cut"),
        ("partition", 2, 1, 1, "row"),
        ("limit: load, add and store in L1", 3, 1, 1024 / n_rows, "cell"),
    ]:
        rows = np.flatnonzero(rng.random(n_rows) < share).astype(np.uint32)
        _repeat(grower, rows, columns, 0, 1)
        repeats, start = int(2e8 / (len(rows) * units_a_row)), time.perf_counter()
        _repeat(grower, rows, columns, step, repeats)
        yield [
            label,
            f"{(time.perf_counter() - start) * 1e9 / (repeats * len(rows) * units_a_row):.2f} a {units}",
        ]


def main() -> None:
    parts = ["stochtree", "defaults", "threads", "boosting", "kernels"]
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    fit_and_score(hb.XBARTRegressor(n_draws=2, n_burn=0), simulate("max", 300))
    tables = {name: simulate(name, options.rows) for name in options.functions}
    print_machine()
    print(f"{options.rows:,} rows, 30 columns, {TREES} trees; times in seconds\n")
    if "stochtree" in options.parts:
        header = ["function", "Hornbeam", "stochtree", "times faster", "RMSE", "its RMSE", "ratio"]
        print_table(header, (beside_stochtree(*table) for table in tables.items()))
    if "defaults" in options.parts:
        header = ["function", "with calibration", "RMSE", "variance trees"]
        print_table(header, (with_defaults(*table) for table in tables.items()))
    if "threads" in options.parts:
        header = ["function", "one thread", "two", "times faster", "same bits"]
        print_table(header, (on_two_threads(*table) for table in tables.items()))
    if "boosting" in options.parts:
        header = ["function", "peer", "its RMSE", "its time", "XBART's time to that RMSE"]
        print_table(header, (row for table in tables.items() for row in beside_boosting(*table)))
    if "kernels" in options.parts:
        print_table(["kernel", "nanoseconds"], kernel_rates())


if __name__ == "__main__":
    main()

"""XBART's speed: beside stochtree, on two threads, and beside boosting at equal accuracy."""

import contextlib
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator

import numpy as np

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table, timed
from benchmarks.simulated import FUNCTIONS, Simulation, simulate

TREES, SWEEPS, BURN = 50, 40, 15
SPLIT_PRIOR = {"alpha": 0.95, "beta": 1.25}
TREE_LIMITS = {"min_samples_leaf": 5, "max_depth": 10}  # stochtree's defaults
REPEATS = 3  # of each of Hornbeam's fits, for the median time
THREADED_ROWS = 100_000


def plain_call(**options) -> "hb.XBARTRegressor":
    """The papers' sizes and split prior. All else is as a user finds it, the calibration of intervals too."""
    sizes = {"n_trees": TREES, "n_draws": SWEEPS - BURN, "n_burn": BURN, "random_state": 0}
    return hb.XBARTRegressor(**sizes | SPLIT_PRIOR | options)


def same_model(**options) -> "hb.XBARTRegressor":
    """What stochtree fits: equal weights on the columns, constant noise and no calibration."""
    bare = {"max_features": 1.0, "sparse": False, "n_variance_trees": 0, "calibrate": False, "linear": False}
    return plain_call(**TREE_LIMITS | bare | options)


SETTINGS = {"plain call": plain_call, "same model": same_model}


def fit_stochtree(data: Simulation) -> tuple[float, float]:
    from stochtree import BARTModel

    model = BARTModel()
    general = {"random_seed": 0, "keep_gfr": True, "num_threads": 1}
    forest = {"num_trees": TREES} | SPLIT_PRIOR | TREE_LIMITS
    _, seconds = timed(
        lambda: model.sample(
            data.X, data.y, num_gfr=SWEEPS, num_mcmc=0, general_params=general, mean_forest_params=forest
        )
    )
    return seconds, data.rmse(model.predict(data.X_test, terms="y_hat")[:, BURN:].mean(axis=1))


def fit_time(model, data: Simulation) -> float:
    return timed(lambda: model.fit(data.X, data.y))[1]


def fit_and_score(model, data: Simulation, repeats: int = 1) -> tuple[float, float]:
    seconds = statistics.median(fit_time(model, data) for _ in range(repeats))
    return seconds, data.rmse(model.predict(data.X_test))


def beside_stochtree(name: str, data: Simulation) -> Iterator[list[str]]:
    theirs, their_error = fit_stochtree(data)
    for label, make in SETTINGS.items():
        ours, our_error = fit_and_score(make(), data, REPEATS)
        times = [f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}"]
        errors = [f"{our_error:.3f}", f"{their_error:.3f}", f"{our_error / their_error:.2f}"]
        yield [name, label, *times, *errors]


@contextlib.contextmanager
def cores_taken(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def on_two_threads(label: str, make, data: Simulation, repeats: int) -> list[str]:
    """The two take turns, so that a change in the machine's speed falls on both."""
    models = [make(n_jobs=n_jobs) for n_jobs in (1, 2)]
    one, two = np.median([[fit_time(model, data) for model in models] for _ in range(repeats)], axis=0)
    is_same = np.array_equal(*(model.predict_interval(data.X_test) for model in models))
    return [label, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}", "yes" if is_same else "NO"]


def compare_threads(data: Simulation) -> Iterator[list[str]]:
    for label, make in SETTINGS.items():
        yield on_two_threads(label, make, data, REPEATS)
    with cores_taken((os.cpu_count() or 2) - 1):
        yield on_two_threads("same model, with only one core free", same_model, data, 1)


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
    ladder = []
    for sweeps in (3, 5, 8, 12, 20, 40, 80):
        n_burn = sweeps * BURN // SWEEPS
        ladder.append((sweeps, *fit_and_score(same_model(n_burn=n_burn, n_draws=sweeps - n_burn), data)))
    for label, peer in (peers | {"CatBoost": catboost()}).items():
        seconds, error = fit_and_score(peer, data)
        reached = [
            f"{ours:.2f} ({sweeps} sweeps)" for sweeps, ours, our_error in ladder if our_error <= error
        ]
        yield [name, label, f"{error:.3f}", f"{seconds:.2f}", [*reached, f"never: {ladder[-1][2]:.3f}"][0]]


def main() -> None:
    parts = ["stochtree", "threads", "boosting"]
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
        header = ["function", "settings", "time", "stochtree", "times faster", "RMSE", "its RMSE", "ratio"]
        print_table(header, (row for table in tables.items() for row in beside_stochtree(*table)))
    if "boosting" in options.parts:
        header = ["function", "peer", "its RMSE", "its time", "XBART's time to that RMSE"]
        print_table(header, (row for table in tables.items() for row in beside_boosting(*table)))
    if "threads" in options.parts:
        header = [f"{THREADED_ROWS:,} rows of trig-poly", "one thread", "two", "times faster", "same bits"]
        print_table(header, compare_threads(simulate("trig-poly", THREADED_ROWS)))


if __name__ == "__main__":
    main()

"""XBART beside cold and warm-started BART, on the papers' four functions, on one thread.

"paper" is XBART with the papers' settings; the others use their defaults, but for "stochtree-gfr".
Both BARTs run as many chains and keep as many draws. The cold one burns in longer, in place of the sweeps.
Intervals are 95% ones for the true function.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.simulated import FUNCTIONS, Simulation, simulate


def hornbeam(estimator, data: Simulation, **options) -> tuple[np.ndarray, float]:
    start = time.process_time()
    model = estimator(random_state=0, **options).fit(data.X, data.y)
    seconds = time.process_time() - start
    return model.predict_draws(data.X_test), seconds


def stochtree(data: Simulation, **options) -> tuple[np.ndarray, float]:
    from stochtree import BARTModel

    model, general = BARTModel(), {"random_seed": 0, "num_threads": 1, "keep_gfr": "num_gfr" in options}
    start = time.process_time()
    model.sample(data.X, data.y, general_params=general, **options)
    seconds = time.process_time() - start
    draws = model.predict(data.X_test, terms="y_hat")
    return draws[:, 15:] if "num_gfr" in options else draws, seconds


TREES_ONLY = {"family": "normal", "linear": False, "calibrate": False}
PAPER = {"n_trees": 50, "n_burn": 15, "n_draws": 25, "beta": 1.25, "sparse": False, "n_variance_trees": 0}
AT_KAPPA_1_ONLY = {"XBART", "stochtree", "stochtree-gfr"}  # the slow ones
METHODS = {
    "paper": partial(hornbeam, hb.XBARTRegressor, **TREES_ONLY, **PAPER),
    "XBART": partial(hornbeam, hb.XBARTRegressor),
    "cold": partial(hornbeam, hb.BARTRegressor, init="root", **TREES_ONLY),
    "warm": partial(hornbeam, hb.BARTRegressor, **TREES_ONLY),
    "stochtree": stochtree,
    "stochtree-gfr": partial(
        stochtree, num_gfr=40, num_mcmc=0, mean_forest_params={"num_trees": 50, "alpha": 0.95, "beta": 1.25}
    ),
}


def measure(method: str, data: Simulation) -> list[float]:
    draws, seconds = METHODS[method](data)
    intervals = np.quantile(draws, [0.025, 0.975], axis=1, method="weibull").T
    return [data.rmse(draws.mean(axis=1)), data.coverage(intervals), np.diff(intervals).mean(), seconds]


def compare(options) -> Iterator[list[str]]:
    for kappa in options.kappas:
        for name in options.functions:
            tables = [simulate(name, options.rows, kappa=kappa, seed=seed) for seed in options.seeds]
            for method in options.methods:
                if kappa == 1 or method not in AT_KAPPA_1_ONLY:
                    means = np.mean([measure(method, data) for data in tables], axis=0)
                    yield [name, f"{kappa:g}", method, *map(format, means, (".3f", ".1%", ".2f", ".1f"))]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--kappas", nargs="+", type=float, default=[1, 2, 10])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1], help="of the data; results are averaged")
    options = parser.parse_args()
    for method in options.methods:  # Compile, or load the compiled code, before the clock runs.
        METHODS[method](simulate("max", 300, n_columns=3, n_test=1))
    print_machine()
    print_table(["function", "kappa", "method", "RMSE", "coverage", "width", "seconds"], compare(options))


if __name__ == "__main__":
    main()

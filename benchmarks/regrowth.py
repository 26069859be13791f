"""Is grow-from-root a good Metropolis-Hastings proposal? Each mix of moves gets the same CPU time.

Two chains of 50 trees start from single leaves, and the first half of each is burn-in. The effective sample
size is the median over rows, of the fitted function.
"""

import time
import warnings
from collections.abc import Iterator

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.simulated import FUNCTIONS, Simulation, simulate

LOCAL = {"grow_prune": 0.6, "change": 0.4}
MIXES = {  # with the move whose acceptance is shown
    "local": (LOCAL, "grow"),
    "informed": ({"informed": 1}, "informed"),
    "trees": ({"regrow_tree": 1}, "regrow_tree"),
    "subtrees": ({"regrow_subtree": 1}, "regrow_subtree"),
    "local + trees": (LOCAL | {"regrow_tree": 0.01}, "regrow_tree"),
    "local + subtrees": (LOCAL | {"regrow_subtree": 0.02}, "regrow_subtree"),
}


def fit(data: Simulation, moves: dict[str, float], n_iterations: int) -> tuple[hb.BARTRegressor, float]:
    n_burn = n_iterations // 2
    thin = -(-n_burn // 250)
    length = {"n_burn": n_burn, "n_draws": n_burn // thin, "thin": thin}
    model = hb.BARTRegressor(n_trees=50, n_chains=2, init="root", moves=moves, random_state=0, **length)
    model.set_params(linear=False, calibrate=False, min_samples_leaf=2)
    start = time.process_time()
    return model.fit(data.X, data.y), time.process_time() - start


def iterations_within(seconds: float, data: Simulation, moves: dict[str, float]) -> int:
    n_iterations, spent = 2, [fit(data, moves, 2)[1]]
    while spent[-1] - spent[0] < seconds / 20:
        n_iterations *= 3
        spent.append(fit(data, moves, n_iterations)[1])
    return max(8, int(seconds * (n_iterations - 2) / (spent[-1] - spent[0])))


def compare(options) -> Iterator[list[str]]:
    for n_rows in options.rows:
        data = simulate(options.function, n_rows, n_columns=options.columns, seed=options.seed)
        for name, (moves, shown) in MIXES.items():
            n_iterations = iterations_within(options.seconds * (n_rows / 1000) ** 0.5, data, moves)
            model, seconds = fit(data, moves, n_iterations)
            figures = {
                ",": n_iterations,
                ".1f": seconds,
                ".0%": model.acceptance_[shown],
                ".3g": model.ess_["f"] / seconds,
                ".3f": data.rmse(model.predict(data.X_test)),
                ".1%": data.coverage(model.predict_interval(data.X_test, level=0.95, of="mean")),
            }
            yield [f"{n_rows:,}", name, *(format(figure, spec) for spec, figure in figures.items())]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[250, 2000, 10_000])
    parser.add_argument("--columns", type=int, default=10)
    parser.add_argument("--function", choices=FUNCTIONS, default="trig-poly")
    parser.add_argument(
        "--seconds", type=float, default=1, help="a fit at 1,000 rows; it grows as their root"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", hb.HornbeamWarning)
    for moves, _ in MIXES.values():  # Compile, or load the compiled code, before the clock runs.
        fit(simulate("max", 50), moves, 200 if len(moves) > 2 else 2)
    print_machine()
    header = [
        "rows",
        "moves",
        "iterations",
        "CPU seconds",
        "accepted",
        "effective draws a second",
        "RMSE",
        "coverage",
    ]
    print_table(header, compare(options))


if __name__ == "__main__":
    main()

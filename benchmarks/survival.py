"""`SurvivalForest` with defaults: its bands against true curves, and its scores and time on real tables."""

import argparse
import functools
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid
from scipy.stats import gmean

from benchmarks.common import argument_parser, print_machine, print_table

N_ROWS, N_NEW, LEVEL = 1000, 50, 0.95
TABLES = ("flchain", "rotterdam", "gbsg", "nwtco", "wa_churn")
Rows = Iterator[list[str]]


class Simulation(NamedTuple):
    """The arguments of a fit, and the true curves at new rows: (rows, times), by cause or under None."""

    y: np.ndarray
    roles: dict[str, np.ndarray]
    times: np.ndarray
    truth: dict[str | None, np.ndarray]


def columns(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """An arm, a number that matters, and three that do not."""
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["x", "noise1", "noise2", "noise3"])
    return X.assign(arm=rng.choice(["a", "b"], n_rows))


class Weibull(NamedTuple):
    """The cumulative hazard is `rate` t^`shape`, for each row."""

    rate: np.ndarray
    shape: np.ndarray

    @classmethod
    def of(cls, X: pd.DataFrame, shapes: tuple[float, float], ratio: float, slope: float) -> "Weibull":
        is_b = (X["arm"] == "b").to_numpy()
        rate = np.where(is_b, ratio, 1) * np.exp(slope * X["x"].to_numpy())
        return cls(rate, np.where(is_b, shapes[1], shapes[0]))

    def lives(self, rng: np.random.Generator) -> np.ndarray:
        return (rng.exponential(size=len(self.rate)) / self.rate) ** (1 / self.shape)

    def cumulative(self, times: np.ndarray) -> np.ndarray:
        return self.rate[:, None] * times ** self.shape[:, None]


def crossing(X: pd.DataFrame, new: pd.DataFrame, rng: np.random.Generator) -> Simulation:
    fitted, true = (Weibull.of(each, (0.7, 2.0), 1, 0.5) for each in (X, new))
    life, end, times = fitted.lives(rng), rng.uniform(0, 4, len(X)), np.linspace(0.2, 1.6, 8)
    return Simulation(
        np.minimum(life, end), {"event": life <= end}, times, {None: np.exp(-true.cumulative(times))}
    )


def yearly(X: pd.DataFrame, new: pd.DataFrame, rng: np.random.Generator) -> Simulation:
    fitted, true = (Weibull.of(each, (1.0, 1.0), 3, 0.5) for each in (X, new))
    year, end, times = np.ceil(5 * fitted.lives(rng)), rng.integers(2, 9, len(X)), np.arange(1.0, 7)
    truth = np.exp(-true.cumulative(times / 5))
    return Simulation(np.minimum(year, end), {"event": year <= end}, times, {None: truth})


def late_entry(X: pd.DataFrame, new: pd.DataFrame, rng: np.random.Generator) -> Simulation:
    """A fifth enter at 0. Rows that end before their entry are never seen, so `X` loses them."""
    fitted, true = (Weibull.of(each, (1.5, 1.5), 2, 0.5) for each in (X, new))
    life, entry = fitted.lives(rng), rng.uniform(-0.2, 0.8, len(X)).clip(0)
    end, times = entry + rng.uniform(0, 3, len(X)), np.linspace(0.2, 1.4, 7)
    roles = {"event": life <= end, "entry": entry}
    return Simulation(np.minimum(life, end), roles, times, {None: np.exp(-true.cumulative(times))})


def two_causes(X: pd.DataFrame, new: pd.DataFrame, rng: np.random.Generator) -> Simulation:
    def causes(rows: pd.DataFrame) -> dict[str, Weibull]:
        return {"relapse": Weibull.of(rows, (1, 1), 0.5, 0.5), "death": Weibull.of(rows, (2, 2), 1.5, -0.3)}

    ends = np.array([rng.uniform(0, 3, len(X)), *(cause.lives(rng) for cause in causes(X).values())])
    status, grid = np.array(["alive", *causes(X)])[ends.argmin(axis=0)], np.linspace(0, 1.2, 1201)
    cumulative = {name: cause.cumulative(grid) for name, cause in causes(new).items()}
    alive, kept = np.exp(-sum(cumulative.values())), slice(200, None, 200)
    truth: Any = {
        name: cumulative_trapezoid(alive, own, initial=0)[:, kept] for name, own in cumulative.items()
    }
    return Simulation(ends.min(axis=0), {"event": status}, grid[kept], truth)


KINDS = {
    "Crossing hazards": crossing,
    "Yearly ties": yearly,
    "Late entry": late_entry,
    "Two causes": two_causes,
}


def simulate(kind: str, seed: int) -> tuple[float, float, float]:
    """The bands' coverage of the true curves, their mean width, and the curves' mean squared error."""
    import hornbeam as hb

    rng = np.random.default_rng([list(KINDS).index(kind), seed])
    X, new = columns(N_ROWS, rng), columns(N_NEW, rng)
    y, roles, times, truth = KINDS[kind](X, new, rng)
    is_seen = y > roles.get("entry", -1)
    roles = {name: values[is_seen] for name, values in roles.items()}
    model = hb.SurvivalForest(random_state=seed, n_jobs=1).fit(X[is_seen], y[is_seen], **roles)
    found = []
    for cause, true in truth.items():
        true = 1 - true if cause is None else true
        low, high = model.predict_incidence_interval(new, times, cause=cause, level=LEVEL).transpose(2, 0, 1)
        error = model.predict_incidence(new, times, cause=cause) - true
        found.append([np.mean((low <= true) & (true <= high)), np.mean(high - low), np.mean(error**2)])
    return tuple(np.mean(found, axis=0))


def bands(options: argparse.Namespace) -> Rows:
    n_runs = options.runs or 100
    found = spread(simulate, [(kind, seed) for kind in KINDS for seed in range(n_runs)], options.jobs)
    for kind, (covered, width, square) in zip(
        KINDS, found.reshape(-1, n_runs, 3).swapaxes(1, 2), strict=True
    ):
        coverage = f"{covered.mean():.1%} ± {100 * covered.std() / np.sqrt(n_runs):.1f}"
        yield [kind, str(n_runs), coverage, f"{width.mean():.3f}", f"{np.sqrt(square.mean()):.4f}"]


@functools.cache
def read_table(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    from sksurv.util import Surv

    from benchmarks.datasets import Dataset, list_datasets, read_dataset

    churn = Dataset(name, "survival", "survival", "tenure churn", "modeldata", "total_charges")
    dataset = churn if name == "wa_churn" else list_datasets(data)[name]
    duration, event = dataset.target.split()
    X, durations = read_dataset(data, dataset._replace(target=duration))
    return X, Surv.from_arrays(X.pop(event).isin([1, "Yes"]), durations)


def score_fold(data: Path, name: str, run: int, method: str = "hornbeam") -> tuple[float, ...]:
    """The integrated Brier score, concordance, CPU seconds to fit and `log_loss`. Five runs are a split."""
    from sklearn.model_selection import StratifiedKFold
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.metrics import concordance_index_censored, integrated_brier_score

    import hornbeam as hb
    from benchmarks.outcomes import encoded

    X, y = read_table(data, name)
    times = np.linspace(*np.quantile(y["time"][y["event"]], [0.1, 0.9]), 30)
    fitted, tested = list(StratifiedKFold(5, shuffle=True, random_state=run // 5).split(X, y["event"]))[
        run % 5
    ]
    model = {
        "hornbeam": hb.SurvivalForest(random_state=run, n_jobs=1),
        "cox": CoxPHSurvivalAnalysis(alpha=1e-3),
        "forest": RandomSurvivalForest(random_state=run),
    }[method]
    old, new = ((X.iloc if method == "hornbeam" else encoded(X))[rows] for rows in (fitted, tested))
    start = time.process_time()
    model.fit(old, y[fitted])
    seconds = time.process_time() - start
    if method == "hornbeam":
        curves = model.predict_survival(new, times)
    else:
        curves = np.array([curve(times) for curve in model.predict_survival_function(new)])
    loss = log_loss(y[tested], curves, times)
    agreement = concordance_index_censored(y["event"][tested], y["time"][tested], model.predict(new))[0]
    return integrated_brier_score(y, y[tested], curves, times), agreement, seconds, loss


def log_loss(y: np.ndarray, curves: np.ndarray, times: np.ndarray) -> float:
    """Of the span between two times in which each event came, or of the last time that a row outlasted.

    Unlike the Brier score's weights, this stays fair where censoring depends on the columns.
    """
    rows, curves = np.arange(len(y)), np.pad(curves, ((0, 0), (1, 1)), constant_values=((0, 0), (1, 0)))
    span = np.where(y["event"], *(np.searchsorted(times, y["time"], side) for side in ("left", "right")))
    return float(-np.log(np.maximum(curves[rows, span] - y["event"] * curves[rows, span + 1], 1e-4)).mean())


def brier(options: argparse.Namespace) -> Rows:
    n_runs = options.runs or 10
    tasks = [(options.data, name, run) for name in TABLES for run in range(n_runs)]
    found = spread(score_fold, tasks, options.jobs).reshape(len(TABLES), n_runs, -1)
    for name, runs in zip(TABLES, found, strict=True):
        yield [name, scores_of(runs), f"{runs[:, 3].mean():.4f}"]


def peers(options: argparse.Namespace) -> Rows:
    ratios, seconds = [], np.zeros(2)
    score_fold(options.data, "gbsg", 0)  # which loads the kernels
    for name in TABLES:
        own, cox, forest = (
            np.array([score_fold(options.data, name, run, method) for run in range(options.runs or 1)])
            for method in ("hornbeam", "cox", "forest")
        )
        ratios.append(own[:, 0].mean() / min(cox[:, 0].mean(), forest[:, 0].mean()))
        times = np.array([own[:, 2].mean(), forest[:, 2].mean()])
        seconds += times
        yield [name, *map(scores_of, (own, cox, forest)), f"{ratios[-1]:.3f}", *times_of(times)]
    yield ["Geometric mean; total time", "", "", "", f"{gmean(ratios):.3f}", *times_of(seconds)]


def scores_of(runs: np.ndarray) -> str:
    return f"{runs[:, 0].mean():.4f} ({runs[:, 1].mean():.3f})"


def times_of(seconds: np.ndarray) -> list[str]:
    return [f"{seconds[0]:.2f}; {seconds[1]:.2f}", f"{seconds[1] / seconds[0]:.1f}"]


def spread(work: Callable[..., Any], tasks: Sequence[tuple], n_jobs: int) -> np.ndarray:
    """Each task's result, from fresh processes."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(n_jobs, context, warnings.simplefilter, ("ignore",)) as pool:
        return np.array(list(pool.map(work, *zip(*tasks, strict=True))))


PEERS = ["SurvivalForest", "Cox", "Random survival forest", "Score / the better peer's"]
PARTS = {
    "bands": (bands, ["Simulation", "Runs", "95% bands cover", "Mean width", "RMSE"]),
    "brier": (brier, ["Table", "Integrated Brier score (concordance)", "Log loss"]),
    "peers": (peers, ["Table", *PEERS, "CPU s: ours; that forest's", "Times faster"]),
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--runs", type=int, help="simulations of each kind (100), or folds (brier 10, peers 1)"
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes; peers is timed, and always takes one")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    for part in options.parts:
        work, header = PARTS[part]
        print_table(header, work(options))


if __name__ == "__main__":
    main()

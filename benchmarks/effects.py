"""`CausalForest` beside stochtree's causal forest, the plain regressor and least squares, on one thread."""

import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.data import table_file

ENDS = (0.025, 0.975)
NSW_EXPERIMENT = 1794


class Study(NamedTuple):
    X: pd.DataFrame
    z: np.ndarray
    y: np.ndarray
    effects: np.ndarray  # each row's true one


def read_studies(data: Path) -> Iterator[tuple[str, Study]]:
    X = pd.read_csv(data / "outcomes/acic2016_x.csv.gz")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    for _, rows in pd.read_csv(data / "outcomes/acic2016_outcomes.csv.gz").groupby("instance"):
        yield "ACIC 2016", Study(X, *(each.to_numpy() for each in (rows.z, rows.y, rows.mu1 - rows.mu0)))
    for _, rows in pd.read_csv(table_file(data, "ihdp")).groupby("rep"):
        columns = (rows.treatment, rows.y_factual, rows.mu1 - rows.mu0)
        yield "IHDP", Study(rows.filter(regex=r"^x\d"), *(each.to_numpy() for each in columns))


def causal_forest(study: Study) -> np.ndarray:
    return hb.CausalForest(random_state=0).fit(study.X, study.y, treatment=study.z).predict_draws(study.X)


def plain_regressor(study: Study) -> np.ndarray:
    propensity = hb.BARTClassifier(random_state=0).fit(study.X, study.z).predict_proba(study.X)[:, 1]
    X = study.X.assign(propensity=propensity)
    model = hb.BARTRegressor(random_state=0).fit(X.assign(z=study.z), study.y)
    return model.predict_draws(X.assign(z=1)) - model.predict_draws(X.assign(z=0))


def stochtree(study: Study) -> np.ndarray:
    from stochtree import BCFModel

    model = BCFModel()
    model.sample(study.X, study.z.astype(float), study.y, general_params={"random_seed": 0, "num_threads": 1})
    return model.tau_hat_train


METHODS: dict[str, Callable[[Study], np.ndarray]] = {
    "CausalForest": causal_forest,
    "BARTRegressor": plain_regressor,
    "stochtree": stochtree,
}


def measure(method: Callable[[Study], np.ndarray], study: Study) -> tuple[float, float, bool, float]:
    """PEHE, the share of the rows' effects covered, whether their average is, and CPU seconds."""
    start = time.process_time()
    draws = method(study)
    seconds, truth = time.process_time() - start, study.effects
    low, high = np.quantile(draws, ENDS, axis=1, method="weibull")
    least, most = np.quantile(draws.mean(axis=0), ENDS, method="weibull")
    error = np.sqrt(np.mean((draws.mean(axis=1) - truth) ** 2))
    return error, np.mean((low <= truth) & (truth <= high)), least <= truth.mean() <= most, seconds


def known_effects(data: Path) -> Iterator[list[str]]:
    studies = list(read_studies(data))
    for method in METHODS.values():
        method(studies[-1][1])  # which compiles
    for source in dict(studies):
        own = [study for name, study in studies if name == source]
        for name, method in METHODS.items():
            error, rows, average, seconds = np.transpose([measure(method, study) for study in own])
            covered = f"{rows.mean():.1%}", f"{average.sum():.0f} of {len(own)}"
            yield [source, name, f"{error.mean():.3f}", *covered, f"{seconds.sum():.1f}"]


def simulated(seed: int, effect: float, is_confounded: bool, n_rows: int = 500) -> Study:
    """The outcome's noise has the standard deviation 1. Confounding follows the expected outcome."""
    rng = np.random.default_rng([seed, is_confounded])
    X = rng.normal(size=(n_rows, 10))
    baseline = X[:, 0] + 0.5 * X[:, 1] + np.sin(2 * X[:, 2]) / 2 + (X[:, 3] > 0) * X[:, 4] / 2
    z = rng.random(n_rows) < expit(is_confounded * baseline * 0.8)
    y = baseline + effect * z + rng.normal(size=n_rows)
    return Study(pd.DataFrame(X).add_prefix("x"), z, y, np.full(n_rows, effect))


def least_squares(study: Study) -> tuple[float, float, float]:
    design = np.column_stack([study.z, np.ones(len(study.z)), study.X])
    (estimate, *_), (squares,), *_ = np.linalg.lstsq(design, study.y)
    degrees = len(design) - design.shape[1]
    error = np.sqrt(squares / degrees * np.linalg.inv(design.T @ design)[0, 0])
    return estimate, *stats.t.ppf(ENDS, degrees, estimate, error)


def average_effect(study: Study) -> tuple[float, float, float]:
    found = hb.CausalForest(random_state=0).fit(study.X, study.y, treatment=study.z).average_effect()
    return found.mean, found.low, found.high


def trials(seeds: range) -> Iterator[list[str]]:
    for title, effect, is_confounded in ("Randomised", 0.2, False), ("Confounded", 0.0, True):
        for name, method in ("CausalForest", average_effect), ("Least squares", least_squares):
            mean, low, high = np.transpose([method(simulated(seed, effect, is_confounded)) for seed in seeds])
            shares = np.mean((low > 0) | (high < 0)), np.mean((low <= effect) & (effect <= high))
            estimate = f"{mean.mean():.3f} ± {stats.sem(mean):.3f}"
            yield [title, f"{effect:g}", name, estimate, *(f"{share:.1%}" for share in shares)]


def job_training(data: Path) -> Iterator[list[str]]:
    table = pd.read_csv(data / "outcomes/lalonde.csv.gz")
    for controls in "nsw", "cps", "psid":
        rows = table[(table.treat == 1) | (table["sample"] == controls)].drop(columns="sample")
        model = hb.CausalForest(random_state=0).fit(
            rows.drop(columns="re78"), rows.re78, treatment=rows.treat
        )
        treated, everyone = model.average_effect("treated"), model.average_effect()
        interval = f"{treated.low:,.0f} to {treated.high:,.0f}"
        answers = [
            f"{'yes' if each.answerable else 'no'} ({each.unsupported:.0%})" for each in (treated, everyone)
        ]
        yield [controls.upper(), f"{treated.mean:,.0f}", interval, *answers]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--trials", type=int, default=200, help="simulations of each kind")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    header = ["Data", "Method", "PEHE", "Rows' effects covered", "Averages covered", "CPU s"]
    print_table(header, known_effects(options.data))
    print_table(
        ["Trial", "Effect", "Method", "Estimate", "Excludes 0", "Covers"], trials(range(options.trials))
    )
    header = ["Controls", "Effect on the treated", "95% interval", "Answerable (unsupported)", "For all rows"]
    print_table(header, job_training(options.data))
    print(f"The experiment's difference in means is {NSW_EXPERIMENT:,}.")


if __name__ == "__main__":
    main()

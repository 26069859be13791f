"""Studies whose true effects are known: public ones, coin flips on real tables, and simulations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from benchmarks.data import table_file

HORIZON = 8.0


class Study(NamedTuple):
    X: pd.DataFrame
    z: np.ndarray
    y: np.ndarray
    effects: Any = None  # each row's true one; or those of each contrast, by its label
    event: np.ndarray | None = None


def public_studies(data: Path) -> Iterator[tuple[str, Study]]:
    """ACIC 2016 and IHDP as published, and then with noise that is skewed and varies by row."""
    X, studies = pd.read_csv(data / "outcomes/acic2016_x.csv.gz"), []
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    for _, rows in pd.read_csv(data / "outcomes/acic2016_outcomes.csv.gz").groupby("instance"):
        studies.append(("ACIC 2016", X, *(rows[name].to_numpy() for name in ("z", "y", "mu0", "mu1"))))
    for _, rows in pd.read_csv(table_file(data, "ihdp")).groupby("rep"):
        columns = (rows[name].to_numpy() for name in ("treatment", "y_factual", "mu0", "mu1"))
        studies.append(("IHDP", rows.filter(regex=r"^x\d"), *columns))
    for name, X, z, y, untreated, treated in studies:
        yield name, Study(X, z, y, treated - untreated)
    for seed, (name, X, z, _, untreated, treated) in enumerate(studies):
        scales = np.exp(0.7 * stats.norm.ppf(stats.rankdata(untreated) / (len(z) + 1)))
        noise = scales * (np.random.default_rng(seed).exponential(size=len(z)) - 1)
        yield (
            f"{name}, uneven noise",
            Study(X, z, np.where(z, treated, untreated) + noise, treated - untreated),
        )


def coin_flip(X: pd.DataFrame, y: np.ndarray, seed: int, n_rows: int = 600) -> Study:
    """A sample of a real table, with a treatment that does nothing."""
    rng = np.random.default_rng([seed, len(X)])
    rows = rng.permutation(len(X))[:n_rows]
    return Study(
        X.iloc[rows].reset_index(drop=True), rng.random(len(rows)) < 0.5, y[rows], np.zeros(len(rows))
    )


def planted(seed: int, n_rows: int = 1000) -> tuple[Study, np.ndarray]:
    """A trial whose effect is larger by the noise's standard deviation in a tenth of the rows; and those."""
    rng = np.random.default_rng([seed, 1])
    X, baseline = _columns(rng, n_rows, 14)
    X["marker"] = is_marked = rng.permutation(n_rows) < n_rows // 10
    z, effects = rng.random(n_rows) < 0.5, 0.2 + is_marked
    return Study(X, z, baseline + effects * z + rng.normal(size=n_rows), effects), is_marked


def two_arms(seed: int, n_rows: int = 600) -> Study:
    """The treatment follows the expected outcome, as it does in the next three."""
    rng = np.random.default_rng([seed, 2])
    X, baseline = _columns(rng, n_rows)
    z, effects = rng.random(n_rows) < expit(0.8 * baseline), 0.5 + 0.3 * X.x0.to_numpy()
    return Study(X, z, baseline + effects * z + rng.normal(size=n_rows), {"": effects})


def three_arms(seed: int, n_rows: int = 600) -> Study:
    rng = np.random.default_rng([seed, 3])
    X, baseline = _columns(rng, n_rows)
    odds = np.column_stack([0 * baseline, 0.6 * baseline, 0.5 * X.x1 - 0.4 * baseline])
    z = np.argmax(odds + rng.gumbel(size=odds.shape), axis=1)
    effects = {"A": 0.5 + 0.3 * X.x0.to_numpy(), "B": 1.0 * (X.x2.to_numpy() > 0)}
    y = baseline + (z == 1) * effects["A"] + (z == 2) * effects["B"] + rng.normal(size=n_rows)
    return Study(X, np.array(["control", "A", "B"])[z], y, effects)


def dose(seed: int, n_rows: int = 600) -> Study:
    rng = np.random.default_rng([seed, 4])
    X, baseline = _columns(rng, n_rows)
    z = 5 + 0.8 * baseline + np.exp(0.25 * X.x1.to_numpy()) * rng.normal(size=n_rows)
    effects = 0.5 + 0.2 * np.tanh(X.x1.to_numpy())
    return Study(X, z, baseline + effects * (z - 5) + rng.normal(size=n_rows), {"": effects})


def censored(seed: int, n_rows: int = 600) -> Study:
    """Lives are Weibull, with another shape in each arm. Censoring follows both the arm and the columns."""
    rng = np.random.default_rng([seed, 5])
    X, baseline = _columns(rng, n_rows)
    z = rng.random(n_rows) < expit(0.6 * baseline)
    scales, shapes = 8 * np.exp(0.4 * baseline + np.array([[0], [0.3]])), np.array([[1.0], [1.5]])
    life = np.choose(z, scales * rng.exponential(size=n_rows) ** (1 / shapes))
    limit = rng.exponential(20 * np.exp(0.4 * X.x0.to_numpy() - 0.3 * z))
    times = np.linspace(0, HORIZON, 201)
    curves = np.exp(-((times[:, None, None] / scales) ** shapes))
    gains = curves[:, 1] - curves[:, 0]
    effects = {"survival": gains[-1], "restricted_mean": np.trapezoid(gains, times, axis=0)}
    return Study(X, z, np.minimum(life, limit), effects, life < limit)


def _columns(rng: np.random.Generator, n_rows: int, n_columns: int = 10) -> tuple[pd.DataFrame, np.ndarray]:
    X = rng.normal(size=(n_rows, n_columns))
    baseline = X[:, 0] + 0.5 * X[:, 1] + np.sin(2 * X[:, 2]) / 2 + (X[:, 3] > 0) * X[:, 4] / 2
    return pd.DataFrame(X).add_prefix("x"), baseline

"""What people wait for with the defaults, beside default CatBoost: many levels, prediction, the command."""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hornbeam as hb
from benchmarks.common import run_parts, timed
from benchmarks.data import table_file
from benchmarks.datasets import Fold, list_datasets, read_dataset, read_folds
from benchmarks.real_tables import METHODS, without_blank_levels

Rows = Iterator[list[str]]


def lecturers(data: Path) -> Fold:
    X, y = read_dataset(data, list_datasets(data)["InstEval"])
    X, rows = (
        X.drop(columns="s").astype({"d": str, "dept": str}),
        np.random.default_rng(0).permutation(len(y)),
    )
    X = X.astype({"d": "category", "dept": "category"})
    return Fold("regression", X.iloc[rows[:4000]], y[rows[:4000]], X.iloc[rows[4000:]], y[rows[4000:]])


def levels(data: Path) -> Rows:
    fold = lecturers(data)
    hb.XBARTRegressor(n_trees=2, n_draws=2).fit(fold.X, fold.y)  # which compiles
    for name in "XBART", "CatBoost":
        found = METHODS[name](fold)
        error = np.sqrt(np.mean((found.predicted - fold.y_test) ** 2))
        yield [name, f"{fold.X.d.nunique():,}", f"{found.seconds:.2f}", f"{error:.4f}"]


def least_seconds(work: Callable[[], Any], span: float = 0.1) -> float:
    work()
    number = max(1, round(span / timeit.timeit(work, number=1)))
    return min(timeit.repeat(work, timer=time.process_time, number=number, repeat=3)) / number


def prediction(data: Path) -> Rows:
    """From pandas frames."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    for name in "concrete", "Wage", "abalone", "credit_data", "telco_churn":
        fold = next(read_folds(data, list_datasets(data)[name], 1))
        X, is_classes = without_blank_levels(fold.X), fold.task == "classes"
        categories = list(fold.X.select_dtypes("category"))
        X = X.astype(dict.fromkeys(categories, "category"))
        own = (hb.XBARTClassifier if is_classes else hb.XBARTRegressor)(random_state=0).fit(X, fold.y)
        peer = (CatBoostClassifier if is_classes else CatBoostRegressor)(
            cat_features=categories, thread_count=1, verbose=False, allow_writing_files=False
        ).fit(X, fold.y)
        cells = []
        for rows in X[:1], X.sample(100_000, replace=True, random_state=0):
            mine = least_seconds(lambda: own.predict(rows))  # noqa: B023
            theirs = least_seconds(lambda: peer.predict(rows, thread_count=1))  # noqa: B023
            cells += [f"{1000 * mine:.3g}; {1000 * theirs:.3g}", f"{mine / theirs:.2f}"]
        yield [name, *cells]


def mixed_table(n_rows: int = 2000) -> tuple[Any, np.ndarray]:
    """49 columns: 20 floats, some with blanks, 8 counts, 8 categoricals, 8 texts, 4 flags and a date."""
    import pandas as pd

    rng, columns = np.random.default_rng(0), dict[str, Any]()
    for j in range(20):
        columns[f"x{j}"] = np.where(
            rng.random(n_rows) < (0 if j % 4 else 0.1), np.nan, rng.normal(size=n_rows)
        )
    for j in range(8):
        words = [f"word {chr(97 + i % 26) * (1 + i // 26)}" for i in range(3 + 8 * j)]
        columns[f"count{j}"] = rng.poisson(3 + 10 * j, n_rows)
        columns[f"kind{j}"] = pd.Categorical(rng.choice(words, n_rows))
        columns[f"text{j}"] = rng.choice(words, n_rows)
    columns |= {f"flag{j}": rng.random(n_rows) < 0.4 for j in range(4)}
    columns["x0"][0] = np.nan
    X = pd.DataFrame(columns | {"day": np.datetime64("2020-01-01") + rng.integers(1000, size=n_rows)})
    f = np.sin(2 * X.x1) + X.x2 * X.x3 / 2 + X.flag0 + (X.kind0 == "word a") + (X.text0 == "word b")
    return X, f.to_numpy() + rng.normal(size=n_rows) / 2


def few_rows(data: Path) -> Rows:
    """CatBoost takes the date as a number. It gets a pandas frame as it is, and other rows as lists."""
    import polars as pl
    from catboost import CatBoostClassifier, CatBoostRegressor

    X, y = mixed_table()
    numeric = X.assign(day=X.day.astype("int64"))
    categories = [name for name in X if name.startswith(("kind", "text"))]
    options = {"cat_features": categories, "thread_count": 1, "verbose": False, "allow_writing_files": False}
    peer = partial(CatBoostRegressor(100, **options).fit(numeric, y).predict, thread_count=1)
    peer_proba = partial(CatBoostClassifier(100, **options).fit(numeric, y > 1).predict_proba, thread_count=1)
    xbart = hb.XBARTRegressor(random_state=0).fit(X, y)

    def records(rows: Any) -> Any:
        found = pl.from_pandas(rows).to_dicts()  # These have None for a blank.
        return found if len(found) > 1 else found[0]

    forms: dict[str, Callable[[Any], Any]] = {
        "pandas": lambda rows: rows,
        "polars": pl.from_pandas,
        "records": records,
        "records, date as text": lambda rows: records(rows.assign(day=rows.day.dt.strftime("%F"))),
        "array": lambda rows: rows.to_numpy(),
    }
    treated = X.x5.to_numpy() > np.random.default_rng(1).normal(size=len(y))
    others = {
        "predict_interval": (xbart.predict_interval, peer),
        "predict_proba": (hb.XBARTClassifier(random_state=0).fit(X, y > 1).predict_proba, peer_proba),
        "BART": (hb.BARTRegressor(random_state=0).fit(X, y).predict, peer),
        "SurvivalForest": (hb.SurvivalForest(random_state=0).fit(X, np.exp(y), event=treated).predict, peer),
        "CausalForest": (hb.CausalForest(random_state=0).fit(X, y, treatment=treated).predict, peer),
    }
    cases = [("predict", form, xbart.predict, peer) for form in forms]
    for name, form, own, other in cases + [(name, "records", *calls) for name, calls in others.items()]:
        cells = []
        for n_rows in 1, 10, 1000:
            theirs = numeric[:n_rows] if form == "pandas" else numeric[:n_rows].to_numpy().tolist()
            works = partial(own, forms[form](X[:n_rows])), partial(other, theirs)
            seconds = np.min([[least_seconds(work, 0.02) for work in works] for _ in range(2)], axis=0)
            cells.append(f"{1000 * seconds[0]:.2f}; {seconds[0] / seconds[1]:.1f}")
        yield [name, form, *cells]


def command(data: Path) -> Rows:
    """Start-up is a process that fits a dozen rows with two trees."""

    def process(path: Path, target: str, *more: str) -> Callable[[], Any]:
        line = [sys.executable, "-m", "hornbeam", "fit", str(path), "-t", target, "-j", "1", *more]
        return partial(subprocess.run, line, check=True, capture_output=True)

    for name in "concrete", "telco_churn":
        dataset, frame = list_datasets(data)[name], hb.read_table(path := table_file(data, name))
        model = hb.XBARTClassifier if dataset.task == "classes" else hb.XBARTRegressor
        X, y = frame.drop(dataset.target), frame[dataset.target]
        with tempfile.TemporaryDirectory() as folder:
            frame[:12].write_csv(small := Path(folder, "small.csv"))
            works = (
                process(path, dataset.target, "-o", str(Path(folder, "model.hbm"))),
                partial(model(random_state=0).fit, X, y),
                process(small, dataset.target, "--trees", "2", "--draws", "2", "--burn", "1"),
            )
            # They take turns, so that a slow spell of the machine hits all three.
            whole, fit, start = np.min([[timed(work)[1] for work in works] for _ in range(4)], axis=0)
        yield [name, *(f"{each:.2f}" for each in (whole, fit, start, whole / (fit + start)))]


PARTS = {
    "levels": (levels, ["4,000 rows of InstEval", "Lecturers", "CPU s", "RMSE"]),
    "prediction": (prediction, ["Table", "One row: ms; CatBoost's", "Ratio", "100,000 rows", "Ratio"]),
    "rows": (few_rows, ["Call", "Rows as", "One row: ms; times CatBoost's", "10 rows", "1,000 rows"]),
    "command": (command, ["Table", "hornbeam fit, s", "The library's fit", "Start-up", "Ratio"]),
}


if __name__ == "__main__":
    run_parts(__doc__, PARTS)

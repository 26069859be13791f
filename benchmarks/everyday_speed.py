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


def least_seconds(work: Callable[[], Any]) -> float:
    work()
    number = max(1, round(0.1 / timeit.timeit(work, number=1)))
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
    "command": (command, ["Table", "hornbeam fit, s", "The library's fit", "Start-up", "Ratio"]),
}


if __name__ == "__main__":
    run_parts(__doc__, PARTS)

"""Inputs on which defaults can mislead: long tails, outliers, weights, few rows, dependent rows."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score
from sklearn.model_selection import train_test_split

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.datasets import list_datasets, read_dataset, read_folds
from benchmarks.real_tables import without_blank_levels
from benchmarks.simulated import FUNCTIONS, simulate, single_index

Rows = Iterator[list[str]]
SAMPLERS = ("XBART", "BART")


def regressors(**options: Any) -> list[Any]:
    return [getattr(hb, f"{name}Regressor")(random_state=0, **options) for name in SAMPLERS]


def classifiers(**options: Any) -> list[Any]:
    return [getattr(hb, f"{name}Classifier")(random_state=0, **options) for name in SAMPLERS]


def table(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    return read_dataset(data, list_datasets(data)[name])


def covered(model: Any, X: Any, y: np.ndarray, level: float = 0.9) -> float:
    low, high = model.predict_interval(X, level=level).T
    return float(np.mean((low <= y) & (y <= high)))


def costs(data: Path) -> Rows:
    X, y = table(data, "MedExp")
    yield [
        "MedExp: predicted total / actual",
        *(f"{m.fit(X, y).predict(X).sum() / y.sum():.3f}" for m in regressors()),
    ]
    X, X_new, y, y_new = train_test_split(X, y, test_size=0.4, random_state=0)
    models = [model.fit(X, y) for model in regressors()]
    yield ["50% intervals cover", *(f"{covered(model, X_new, y_new, 0.5):.1%}" for model in models)]
    yield ["Lowest end of a 90% interval", *(f"{model.predict_interval(X_new).min():g}" for model in models)]
    tails = (f"{model.predict_exceedance(X_new, 2000).mean():.2%}" for model in models)
    yield [f"P(over 2,000), which is {np.mean(y_new > 2000):.2%}", *tails]


def outliers(data: Path) -> Rows:
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 1000, 4))
    y = 10 * X[:, 0] + rng.normal(size=1000)

    def ratio(model: Any, y: np.ndarray, wild: float, truth: np.ndarray) -> str:
        clean, dirty = (
            np.std(model.fit(X, each).predict(X_new) - truth) for each in (y, np.append(wild, y[1:]))
        )
        return f"{dirty / clean:.2f}"

    for wild in 30, 1e4:
        yield [
            f"One target of {wild:g}: RMSE / clean",
            *(ratio(m, y, wild, 10 * X_new[:, 0]) for m in regressors()),
        ]
    truth = np.exp(2 * X_new[:, 0] + 0.02)
    yield [
        "`log_target`, one of 1e-9",
        *(ratio(m, np.exp(y / 5), 1e-9, truth) for m in regressors(log_target=True)),
    ]


def weights(data: Path) -> Rows:
    fold = next(read_folds(data, list_datasets(data)["adult"], 1))
    X, X_new = (frame.drop(columns="fnlwgt") for frame in (fold.X, fold.X_test))
    models = (model.fit(X, fold.y, fold.X["fnlwgt"]) for model in classifiers())
    yield [
        "adult, weighted: log loss",
        *(f"{log_loss(fold.y_test, m.predict_proba(X_new)):.3f}" for m in models),
    ]
    fold = next(read_folds(data, list_datasets(data)["lending_club"], 1))
    for weight in None, "balanced":
        chances = (
            m.fit(fold.X, fold.y).predict_proba(fold.X_test)[:, 1] for m in classifiers(class_weight=weight)
        )
        yield [
            f"lending_club, `class_weight={weight}`: AUC",
            *(f"{roc_auc_score(fold.y_test, p):.3f}" for p in chances),
        ]


def wide(data: Path) -> Rows:
    X, y = table(data, "pd_speech")
    areas = []
    for seed in range(3):
        X_seen, X_new, y_seen, y_new = train_test_split(X, y, train_size=150, stratify=y, random_state=seed)
        models = (*classifiers(), RandomForestClassifier(random_state=0))
        areas.append([roc_auc_score(y_new, m.fit(X_seen, y_seen).predict_proba(X_new)[:, 1]) for m in models])
    *ours, peer = np.mean(areas, axis=0)
    yield [f"150 rows of pd_speech: AUC, where a random forest has {peer:.3f}", *(f"{a:.3f}" for a in ours)]


def few_rows(data: Path) -> Rows:
    for n_rows in 6, 10, 20, 29:
        shares = []
        for seed in range(40):
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(n_rows + 200, 3))
            y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=len(X))
            shares.append(
                [covered(m.fit(X[:n_rows], y[:n_rows]), X[n_rows:], y[n_rows:]) for m in regressors()]
            )
        yield [f"{n_rows} rows: 90% intervals cover", *(f"{share:.1%}" for share in np.mean(shares, axis=0))]


def mean_intervals(data: Path) -> Rows:
    large = [("single-index", 100_000), ("single-index", 1_000_000)]
    for name, n_rows in [*((name, 10_000) for name in FUNCTIONS), *large]:
        case = simulate(name, n_rows)
        found = [
            m.fit(case.X, case.y).predict_interval(case.X_test, level=0.95, of="mean") for m in regressors()
        ]
        cells = (f"{case.coverage(ends):.1%}; {np.diff(ends).mean():.3g}" for ends in found)
        yield [f"{name}, {n_rows:,} rows: 95% intervals for f cover; width", *cells]
        if (name, n_rows) in large:
            smooth = case._replace(f_test=single_index(case.X_test, ripple=0))
            yield [
                "The same intervals cover f less its ripple",
                *(f"{smooth.coverage(e):.1%}" for e in found),
            ]


def dependent_rows(data: Path) -> Rows:
    def compare(label: str, X: Any, y: np.ndarray, is_new: np.ndarray, **given: np.ndarray) -> list[str]:
        models = [
            m.fit(X[~is_new], y[~is_new], **{k: v[~is_new] for k, v in given.items()}) for m in regressors()
        ]
        cells = (f"{m.held_out_.coverage[0.9]:.1%}; {covered(m, X[is_new], y[is_new]):.1%}" for m in models)
        return [f"{label}: reported; true coverage", *cells]

    X, y = table(data, "txhousing")
    is_late = (X["date"] > X["date"].max() - 2).to_numpy()
    yield compare("txhousing's next two years", X, y, is_late)
    yield compare("With `order`", X, y, is_late, order=X["date"].to_numpy())
    X, y = table(data, "Wages")
    person = np.arange(len(y)) // 7
    is_new = np.random.default_rng(0).random(person.max() + 1)[person] < 0.3
    yield compare("Wages' new people", X, y, is_new)
    yield compare("With `groups`", X, y, is_new, groups=person)


def claims(data: Path) -> Rows:
    from catboost import CatBoostRegressor
    from lightgbm import LGBMRegressor

    for name, count, time, others in (
        ("ausprivauto0405", "ClaimNb", "Exposure", ["ClaimOcc", "ClaimAmount"]),
        ("bemtpl97", "nclaims", "expo", ["amount"]),
    ):
        X = pd.read_csv(data / "outcomes" / f"{name}.csv.gz").drop(columns=others)
        X = X.astype(dict.fromkeys(categories := list(X.select_dtypes(exclude="number")), "category"))
        y, exposure = X.pop(count).to_numpy(), X.pop(time).to_numpy()
        X, X_new, y, y_new, exposure, exposure_new = train_test_split(X, y, exposure, random_state=0)
        light = LGBMRegressor(objective="poisson", n_jobs=1, verbose=-1).fit(X, y / exposure, exposure)
        cat = CatBoostRegressor(
            loss_function="Poisson",
            cat_features=categories,
            thread_count=1,
            verbose=False,
            allow_writing_files=False,
        ).fit(without_blank_levels(X), y / exposure, sample_weight=exposure)
        rates = [model.fit(X, y, exposure=exposure).predict(X_new) for model in regressors()]
        rates += [light.predict(X_new), cat.predict(without_blank_levels(X_new), prediction_type="Exponent")]
        *ours, of_light, of_cat = (
            f"{mean_poisson_deviance(y_new, rate * exposure_new):.5f}" for rate in rates
        )
        yield [f"{name}: Poisson deviance; LightGBM's is {of_light}, CatBoost's {of_cat}", *ours]


PARTS: dict[str, Callable[[Path], Rows]] = {
    part.__name__: part
    for part in (costs, outliers, weights, wide, few_rows, mean_intervals, dependent_rows, claims)
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    print_table(["Case", *SAMPLERS], (row for name in options.parts for row in PARTS[name](options.data)))


if __name__ == "__main__":
    main()

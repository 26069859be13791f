"""Groups, ordered classes and monotone effects beside their peers: five folds, one thread."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import hornbeam as hb
from benchmarks.common import run_parts
from benchmarks.datasets import list_datasets, read_dataset

ORDERS = {"WVS": ["Too Little", "About Right", "Too Much"]}
GROUPS = [("InstEval", "s"), ("InstEval", "d"), ("Hsb82", "school"), ("sleepstudy", "Subject"), ("Wages", "")]
MONOTONE = {
    "diamonds": {"carat": 1, "x": 1, "y": 1, "z": 1},
    "Auto": {"displacement": -1, "horsepower": -1, "weight": -1, "year": 1},
}
Rows = Iterator[list[str]]


def encoded(X: pd.DataFrame) -> np.ndarray:
    """For the linear peers: dummies, medians for blanks with a flag, and standardised columns."""
    blanks = X.isna().loc[:, X.isna().any()].add_suffix("_blank")
    X = pd.get_dummies(pd.concat([X, blanks], axis=1), drop_first=True).astype(float)
    X = X.fillna(X.median()).loc[:, X.std() > 0]
    return ((X - X.mean()) / X.std()).to_numpy()


def full_rank(X: np.ndarray) -> np.ndarray:
    return X[:, np.abs(np.linalg.qr(X, mode="r").diagonal()) > 1e-6]


def mixed_model(X: np.ndarray, y: np.ndarray, groups: np.ndarray, fitted: Any, tested: Any) -> np.ndarray:
    from statsmodels.regression.mixed_linear_model import MixedLM

    X = np.column_stack([np.ones(len(y)), X])
    X = X[:, np.abs(np.linalg.qr(X[fitted], mode="r").diagonal()) > 1e-6]
    found = MixedLM(y[fitted], X[fitted], groups[fitted]).fit(
        method="powell"
    )  # Its default fails to converge.
    effects = {group: effect.iloc[0] for group, effect in found.random_effects.items()}
    return X[tested] @ found.fe_params + [effects.get(group, 0) for group in groups[tested]]


def grouped_folds(data: Path, name: str, column: str) -> Iterator[tuple[Any, ...]]:
    """InstEval's other grouping is left out, since the peer has one."""
    X, y = read_dataset(data, list_datasets(data)[name])
    groups = X[column].to_numpy() if column else np.arange(len(y)) // 7
    X = X.drop(columns=["s", "d", column], errors="ignore")
    X = X.astype({"dept": "category"}) if "dept" in X else X
    for kind, splitter in ("known", KFold), ("new", GroupKFold):
        folds = splitter(5, shuffle=True, random_state=0).split(X, y, groups if kind == "new" else None)
        yield kind, X, y, groups, list(folds)


def grouped(data: Path) -> Rows:
    for name, column in GROUPS:
        for kind, X, y, groups, folds in grouped_folds(data, name, column):
            own, peer, covered = np.empty((3, len(y)))
            for fitted, tested in folds:
                model = hb.XBARTRegressor(random_state=0).fit(
                    X.iloc[fitted], y[fitted], groups=groups[fitted]
                )
                own[tested] = model.predict(X.iloc[tested], groups=groups[tested])
                low, high = model.predict_interval(X.iloc[tested], groups=groups[tested]).T
                covered[tested] = (low <= y[tested]) & (y[tested] <= high)
                peer[tested] = mixed_model(encoded(X), y, groups, fitted, tested)
            errors = [np.sqrt(np.mean((each - y) ** 2)) for each in (own, peer)]
            figures = [*(f"{error:.4g}" for error in errors), f"{errors[0] / errors[1]:.3f}"]
            yield [f"{name} by {column or 'person'}", kind, f"{covered.mean():.1%}", *figures]


def ranked_probability_score(chances: np.ndarray, y: np.ndarray) -> float:
    misses = chances.cumsum(axis=1) - (y[:, None] <= np.arange(chances.shape[1]))
    return float(np.square(misses).sum(axis=1).mean() / (chances.shape[1] - 1))


def ordinal_table(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = read_dataset(data, list_datasets(data)[name]._replace(task="classes"))
    if name in ORDERS:
        y = np.array([ORDERS[name].index(label) for label in sorted(ORDERS[name])])[y]
    return X.astype({"RESP": "category"}) if "RESP" in X else X, y


def ordered_logit(X: np.ndarray, y: np.ndarray, fitted: Any, tested: Any) -> np.ndarray:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    model = OrderedModel(y[fitted], X[fitted], distr="logit", hasconst=False)
    return model.fit(method="lbfgs", maxiter=200, disp=False, skip_hessian=True).predict(X[tested])


def ordinal(data: Path) -> Rows:
    for name in "WVS", "soup", "wine_white":
        X, y = ordinal_table(data, name)
        chances = np.empty((3, len(y), y.max() + 1))
        for fitted, tested in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            for place, ordered in enumerate([True, False]):
                model = hb.XBARTClassifier(ordered=ordered, random_state=0).fit(X.iloc[fitted], y[fitted])
                chances[place, tested] = model.predict_proba(X.iloc[tested])
            chances[2, tested] = ordered_logit(full_rank(encoded(X)), y, fitted, tested)
        scores = [ranked_probability_score(each, y) for each in chances]
        yield [name, *(f"{score:.4f}" for score in scores), f"{scores[0] / min(scores[1:]):.3f}"]


def monotone(data: Path) -> Rows:
    from lightgbm import LGBMRegressor

    for name, directions in MONOTONE.items():
        X, y = read_dataset(data, list_datasets(data)[name])
        listed = [directions.get(column, 0) for column in X]
        errors = []
        for model in (
            hb.XBARTRegressor(monotone=directions, random_state=0),
            hb.BARTRegressor(monotone=directions, random_state=0),
            LGBMRegressor(monotone_constraints=listed, n_jobs=1, verbose=-1),
        ):
            predicted = np.empty(len(y))
            for fitted, tested in KFold(5, shuffle=True, random_state=0).split(X):
                predicted[tested] = model.fit(X.iloc[fitted], y[fitted]).predict(X.iloc[tested])
            errors.append(np.sqrt(np.mean((predicted - y) ** 2)))
        yield [name, *(f"{error:.4g} ({error / errors[-1]:.3f})" for error in errors)]


PARTS = {
    "groups": (grouped, ["Table", "Groups", "90% intervals cover", "RMSE", "Mixed model's", "Ratio"]),
    "ordinal": (ordinal, ["Table", "Ordered", "Unordered", "Ordered logit", "Ratio"]),
    "monotone": (monotone, ["Table", "XBART", "BART", "LightGBM"]),
}


if __name__ == "__main__":
    run_parts(__doc__, PARTS)

"""The forests beside CatBoost and LightGBM on public tables: defaults only, one thread.

Each table is cut into five folds. Folds are run until `--held-out` rows have been predicted.
"""

import json
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.datasets import Dataset, Fold, list_datasets, read_folds

QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
LEVELS = (0.5, 0.9, 0.99)
TOO_SMALL_TO_COUNT = {"penguins"}

Scores = dict[str, Any]


class Forecast(NamedTuple):
    seconds: float  # of CPU, to fit
    predicted: np.ndarray  # means, or probabilities by class
    quantiles: np.ndarray | None = None  # (rows, QUANTILES)
    intervals: np.ndarray | None = None  # (rows, LEVELS, 2)


def forecast(model: Any, fold: Fold) -> Forecast:
    start = time.process_time()
    model.fit(fold.X, fold.y)
    seconds = time.process_time() - start
    return Forecast(seconds, (model.predict_proba if fold.task == "classes" else model.predict)(fold.X_test))


def hornbeam(sampler: str, **options: Any) -> Callable[[Fold], Forecast]:
    def run(fold: Fold) -> Forecast:
        estimator = getattr(hb, sampler + ("Classifier" if fold.task == "classes" else "Regressor"))
        found = forecast(model := estimator(**{"random_state": 0} | options), fold)
        if fold.task == "classes":
            return found
        return found._replace(
            quantiles=model.predict_quantiles(fold.X_test, QUANTILES),
            intervals=np.stack([model.predict_interval(fold.X_test, level=level) for level in LEVELS], 1),
        )

    return run


def without_blank_levels(X: pd.DataFrame) -> pd.DataFrame:
    categories = list(X.select_dtypes("category"))
    return X.astype(dict.fromkeys(categories, object)).fillna(dict.fromkeys(categories, ""))


def catboost(fold: Fold) -> Forecast:
    from catboost import CatBoostClassifier, CatBoostRegressor

    estimator = CatBoostClassifier if fold.task == "classes" else CatBoostRegressor
    categories = list(fold.X.select_dtypes("category"))
    model = estimator(cat_features=categories, thread_count=1, verbose=False, allow_writing_files=False)
    return forecast(
        model, fold._replace(X=without_blank_levels(fold.X), X_test=without_blank_levels(fold.X_test))
    )


def lightgbm(fold: Fold) -> Forecast:
    from lightgbm import LGBMClassifier, LGBMRegressor

    found = forecast(
        (LGBMClassifier if fold.task == "classes" else LGBMRegressor)(n_jobs=1, verbose=-1), fold
    )
    if fold.task != "skewed":
        return found
    models = (LGBMRegressor(objective="quantile", alpha=level, n_jobs=1, verbose=-1) for level in QUANTILES)
    return found._replace(
        quantiles=np.sort(np.transpose([forecast(each, fold).predicted for each in models]))
    )


METHODS = {"XBART": hornbeam("XBART"), "BART": hornbeam("BART"), "CatBoost": catboost, "LightGBM": lightgbm}


def score(method: Callable[[Fold], Forecast], folds: list[Fold]) -> Scores:
    """Where outcomes tie with a quantile, any share between those below and those at most is right."""
    forecasts = [method(fold) for fold in folds]
    y = np.concatenate([fold.y_test for fold in folds])
    predicted = np.concatenate([one.predicted for one in forecasts])
    scores = {"seconds": np.mean([one.seconds for one in forecasts]), "rows": len(y)}
    if folds[0].task == "classes":
        return scores | {"loss": -np.log(predicted[np.arange(len(y)), y].clip(1e-15)).mean()}
    scores["loss"] = np.sqrt(np.mean((predicted - y) ** 2))
    if forecasts[0].quantiles is not None:
        excess = y[:, None] - np.concatenate([one.quantiles for one in forecasts])
        scores["pinball"] = np.mean(excess * (QUANTILES - (excess < 0)))
        nearest = np.clip(QUANTILES, (excess < 0).mean(axis=0), (excess <= 0).mean(axis=0))
        scores["level error"] = np.abs(nearest - QUANTILES).max()
    if forecasts[0].intervals is not None:
        low, high = np.concatenate([one.intervals for one in forecasts]).T
        inside, strictly = ((low <= y) & (y <= high)).mean(axis=1), ((low < y) & (y < high)).mean(axis=1)
        scores["coverage"] = np.clip(LEVELS, strictly, inside).tolist()
    return scores


def coverage_errors(scores: Scores) -> np.ndarray:
    """In standard errors."""
    levels = np.array(LEVELS)
    return (scores["coverage"] - levels) / np.sqrt(levels * (1 - levels) / scores["rows"])


def table_row(dataset: Dataset, row: dict[str, Scores], sampler: str) -> list[str]:
    ours, cat, light = row[sampler], row["CatBoost"], row["LightGBM"]
    cells = [
        dataset.name,
        f"{ours['loss']:.4g}",
        *(f"{ours['loss'] / peer['loss']:.3f}" for peer in (cat, light)),
    ]
    cells += [f"{ours['seconds']:.2f}", f"{cat['seconds']:.2f}"]
    cells.append(", ".join(f"{100 * share:.1f}" for share in ours.get("coverage", ())))
    is_skewed = dataset.task == "skewed"
    return [
        *cells,
        f"{ours['level error']:.3f}; {ours['pinball'] / light['pinball']:.3f}" if is_skewed else "",
    ]


def summarise(rows: list[dict[str, Scores]], sampler: str) -> Iterator[list[str]]:
    def ratios(measure: str, peer: str) -> np.ndarray:
        return np.array([row[sampler][measure] / row[peer][measure] for row in rows if measure in row[peer]])

    losses, pinball = ratios("loss", "CatBoost"), ratios("pinball", "LightGBM")
    yield ["Loss / CatBoost's; worst table", f"{np.exp(np.log(losses).mean()):.3f}; {losses.max():.3f}"]
    yield ["Loss / LightGBM's", f"{np.exp(np.log(ratios('loss', 'LightGBM')).mean()):.3f}"]
    for peer in "CatBoost", "LightGBM":
        ours, theirs = (sum(row[method]["seconds"] for row in rows) for method in (sampler, peer))
        yield [f"Total time / {peer}'s", f"{ours / theirs:.2f}"]
    times = ratios("seconds", "CatBoost")
    yield ["Tables slower than CatBoost; worst time / its", f"{np.sum(times > 1)}; {times.max():.2f}"]
    if len(pinball):
        worst = max(row[sampler]["level error"] for row in rows if "pinball" in row["LightGBM"])
        yield ["Skewed: worst error in a quantile's level", f"{worst:.3f}"]
        yield ["Skewed: pinball loss / LightGBM's", f"{np.exp(np.log(pinball).mean()):.3f}"]
    errors = np.abs([coverage_errors(row[sampler]) for row in rows if "coverage" in row[sampler]])
    if errors.size:
        counts = "; ".join(str(np.sum(errors > limit)) for limit in (2, 3))
        yield [f"Of {errors.size} coverages, those off by over 2 standard errors; over 3", counts]


def compare(rows: list[tuple[Scores, Scores]]) -> Iterator[list[str]]:
    """Each table's new scores over its earlier ones. A peer's loss cancels, so none need be run."""
    for label, measure in ("Loss", "loss"), ("Pinball loss", "pinball"), ("Seconds", "seconds"):
        if ratios := [new[measure] / old[measure] for new, old in rows if measure in new]:
            yield [
                f"{label} / before; worst table",
                f"{np.exp(np.log(ratios).mean()):.4f}; {max(ratios):.3f}",
            ]
    if numbers := [pair for pair in rows if "coverage" in pair[0]]:
        errors = np.abs(np.array([[each["coverage"] for each in pair] for pair in numbers]) - LEVELS)
        yield ["Mean error of a coverage; before", "; ".join(f"{e:.2%}" for e in errors.mean(axis=(0, 2)))]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--set", choices=["tune", "confirm", "arena"], default="confirm")
    parser.add_argument("--tables", nargs="+", help="some of the set's, by name")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--held-out", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="of the folds")
    parser.add_argument("--results", type=Path, help="a JSON file that gathers the results of partial runs")
    parser.add_argument("--against", type=Path, help="the --results of an earlier version, to compare with")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    datasets = [
        dataset
        for name, dataset in list_datasets(options.data).items()
        if dataset.use == options.set and name in (options.tables or [name])
    ]
    for dataset in datasets:
        folds = list(read_folds(options.data, dataset, options.held_out, options.seed))
        for name in options.methods:
            if name in ("XBART", "BART"):  # Compile, or load the compiled code, before the clock runs.
                hornbeam(name, n_trees=2, n_draws=4, n_burn=4)(folds[0])
            results.setdefault(dataset.name, {})[name] = score(METHODS[name], folds)
            if options.results:
                options.results.write_text(json.dumps(results))
    print_machine()
    for sampler in ("XBART", "BART"):
        done = [each for each in datasets if {sampler, "CatBoost", "LightGBM"} <= set(results[each.name])]
        if done:
            header = [sampler, "Loss", "/ CatBoost", "/ LightGBM", "Seconds", "CatBoost's"]
            header += ["50, 90, 99% cover", "Level error; pinball / LightGBM"]
            print_table(header, (table_row(each, results[each.name], sampler) for each in done))
            counted = [results[each.name] for each in done if each.name not in TOO_SMALL_TO_COUNT]
            print_table([sampler, options.set], summarise(counted, sampler))
        if options.against:
            before = json.loads(options.against.read_text())
            for label, tasks in (options.set, ("regression", "classes", "skewed")), ("skewed", ("skewed",)):
                names = {each.name for each in datasets if each.task in tasks} - TOO_SMALL_TO_COUNT
                pairs = [(results[name].get(sampler), before.get(name, {}).get(sampler)) for name in names]
                if pairs := [pair for pair in pairs if all(pair)]:
                    print_table([sampler, label], compare(pairs))


if __name__ == "__main__":
    main()

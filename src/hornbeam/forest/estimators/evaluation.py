"""How well an estimator predicts rows that it has not seen, beside a baseline that ignores the columns."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score

from hornbeam.display import counted, format_number, format_percent
from hornbeam.errors import HornbeamWarning

MIN_ROWS = 20
_FOLDS = 5
_ENOUGH_HELD_OUT = 500  # Pins a coverage of 90% down to about 1.3 points.
_MAX_HELD_OUT = 20_000


class Score(NamedTuple):
    key: str
    label: str
    model: float
    baseline: float
    is_share: bool = False


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions of unseen rows. Regression has `intervals`, and classification has `classes`."""

    observed: np.ndarray  # Values, or indices into `classes`.
    predicted: np.ndarray  # Means, or probabilities of shape (rows, classes).
    scores: tuple[Score, ...]
    n_fits: int
    level: float
    intervals: np.ndarray | None = None
    classes: np.ndarray | None = None

    @property
    def caption(self) -> str:
        how = "held out" if self.n_fits == 1 else f"held out over {self.n_fits} fits"
        guess = "the mean" if self.classes is None else "each class's share"
        return (
            f"On {counted(len(self.observed), 'row')} {how}, beside a baseline that always predicts {guess}"
        )

    def table(self) -> tuple[list[str], list[list[str]]]:
        def text(score: Score, value: float) -> str:
            return format_percent(value) if score.is_share else format_number(value)

        rows = [[score.label, text(score, score.model), text(score, score.baseline)] for score in self.scores]
        return ["Measure", "Model", "Baseline"], rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "n_rows": len(self.observed),
            "n_fits": self.n_fits,
            "level": self.level if self.classes is None else None,
            "model": {score.key: score.model for score in self.scores},
            "baseline": {score.key: score.baseline for score in self.scores},
        }


def evaluate(
    estimator: Any,
    X: pl.DataFrame,
    y: np.ndarray,
    *,
    sample_weight: np.ndarray | None = None,
    exposure: np.ndarray | None = None,
    level: float = 0.9,
    random_state: int | None = None,
) -> HeldOut | None:
    """Score copies of `estimator` on a fifth of the rows, or on more fifths of a small table.

    Returns None where the table has too few rows to hold any out.
    """
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    classes, observed = np.unique(y, return_inverse=True) if is_classifier(estimator) else (None, y)
    strata = np.zeros(len(y), int) if classes is None else observed
    folds = _held_out_folds(strata, weight > 0, np.random.default_rng(random_state))
    if not folds:
        return None

    by_model, by_baseline = [], []
    for fold in folds:
        seen = np.delete(np.arange(len(y)), fold)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", HornbeamWarning)  # The fit on all rows gives the same ones.
            seen_weight = None if sample_weight is None else weight[seen]
            of_seen, of_fold = (
                {} if exposure is None else {"exposure": exposure[rows]} for rows in (seen, fold)
            )
            model = clone(estimator).fit(X[seen], observed[seen], sample_weight=seen_weight, **of_seen)
            unseen = X[fold]
            if classes is None:
                by_model.append(
                    np.c_[
                        model.predict(unseen, **of_fold),
                        model.predict_interval(unseen, level=level, **of_fold),
                    ]
                )
                guess = _mean_and_interval(y[seen], weight[seen], level)
            else:
                by_model.append(np.zeros((len(fold), len(classes))))
                by_model[-1][:, model.classes_] = model.predict_proba(unseen)
                guess = np.bincount(observed[seen], weight[seen], len(classes)) / weight[seen].sum()
        by_baseline.append(np.tile(guess, (len(fold), 1)))

    rows, predicted, baseline = np.concatenate(folds), np.vstack(by_model), np.vstack(by_baseline)
    observed, weight = observed[rows], weight[rows]
    if classes is None:
        scores = _regression_scores(observed, weight, predicted, baseline, level)
        return HeldOut(observed, predicted[:, 0], scores, len(folds), level, intervals=predicted[:, 1:])
    scores = _class_scores(observed, weight, predicted, baseline)
    return HeldOut(observed, predicted, scores, len(folds), level, classes=classes)


def _held_out_folds(strata: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Deal the rows that count, class by class. A class's only row stays in, so that each fit knows it."""
    rows = rng.permutation(np.flatnonzero(counts))
    rows = rows[np.bincount(strata[rows])[strata[rows]] > 1]
    if len(rows) < MIN_ROWS:
        return []
    rows = rows[np.argsort(strata[rows], kind="stable")]
    n_dealt = max(_FOLDS, math.ceil(len(rows) / _MAX_HELD_OUT))
    n_used = min(_FOLDS, math.ceil(_ENOUGH_HELD_OUT * n_dealt / len(rows)))
    return [np.sort(rows[fold::n_dealt]) for fold in range(n_used)]


def _mean_and_interval(y: np.ndarray, weight: np.ndarray, level: float) -> np.ndarray:
    ends = np.quantile(y, [(1 - level) / 2, (1 + level) / 2], weights=weight, method="inverted_cdf")
    return np.r_[np.average(y, weights=weight), ends]


def _regression_scores(
    y: np.ndarray, weight: np.ndarray, model: np.ndarray, baseline: np.ndarray, level: float
) -> tuple[Score, ...]:
    mean, low, high = np.stack([model, baseline]).transpose(2, 0, 1)

    model_square, baseline_square = _averages((y - mean) ** 2, weight)
    interval = f"{100 * level:g}% intervals"
    return (
        Score("rmse", "Root mean squared error", math.sqrt(model_square), math.sqrt(baseline_square)),
        Score("mae", "Mean absolute error", *_averages(abs(y - mean), weight)),
        Score(
            "coverage", f"Coverage of {interval}", *_averages((low <= y) & (y <= high), weight), is_share=True
        ),
        Score("interval_width", f"Mean width of {interval}", *_averages(high - low, weight)),
    )


def _class_scores(
    y: np.ndarray, weight: np.ndarray, model: np.ndarray, baseline: np.ndarray
) -> tuple[Score, ...]:
    both = np.stack([model, baseline])

    of_truth = np.maximum(both[:, np.arange(len(y)), y], np.finfo(float).eps)
    scores = [
        Score("log_loss", "Log loss", *_averages(-np.log(of_truth), weight)),
        Score("error_rate", "Error rate", *_averages(both.argmax(axis=2) != y, weight), is_share=True),
        Score(
            "expected_error_rate",
            "Error rate that it expects",
            *_averages(1 - both.max(axis=2), weight),
            is_share=True,
        ),
    ]
    if model.shape[1] == 2 and y.min() < y.max():
        area = float(roc_auc_score(y, model[:, 1], sample_weight=weight))
        scores.append(Score("auc", "Area under the ROC curve", area, 0.5))
    return tuple(scores)


def _averages(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Of the model's row of `values`, and of the baseline's."""
    model, baseline = np.average(values, axis=1, weights=weight).tolist()
    return model, baseline

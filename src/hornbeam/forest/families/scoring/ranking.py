"""How well a model finds a rare class. Accuracy says nothing of that, since never naming it is accurate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.display import format_number, format_percent
from hornbeam.document import Section, TextTable
from hornbeam.forest.families.target import ClassTarget
from hornbeam.table.columns import MIN_ROWS

_RARE = 0.2  # of the rows
_SHARES_FLAGGED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_SHARE_QUOTED = 0.1
_MIN_FLAGGED = 10
_FEW = 30  # rows of the class. With fewer, a recall's standard error can reach ten percentage points.
_LEGEND = (
    "Precision is the share of the flagged rows that have the class, and recall the share of the class that "
    "is flagged. Lift is the precision over that of flagging rows at random."
)


@dataclass(frozen=True)
class Ranking:
    """How well the probability of a rare class ranks the held-out rows.

    Attributes:
        label: The rare class.
        share: Its share of the rows.
        n_rows: How many of the rows have it.
        auc: The chance that one of those gets a higher probability than another row.
        thresholds: For some probabilities, from the highest, what comes of flagging the rows that reach it:
            threshold, flagged (their share of all rows), precision, recall and lift.
    """

    label: Any
    share: float
    n_rows: int
    auc: float
    thresholds: list[dict[str, float]]


def rank_rare_class(
    predicted: np.ndarray, target: ClassTarget, fitted: Sequence[ClassTarget]
) -> Ranking | None:
    """Rank by probabilities of (rows, classes). None if no class is rare, or too few rows have it."""
    weight, place = target.row_weights, _rare_class(target, fitted)
    if place is None:
        return None
    chances, is_rare = predicted[:, place], target.y == place
    if min(np.count_nonzero(is_rare), np.count_nonzero(~is_rare)) < MIN_ROWS:
        return None
    share, thresholds = float(np.average(is_rare, weights=weight)), list[dict[str, float]]()
    tops = np.quantile(chances, 1 - np.array(_SHARES_FLAGGED), weights=weight, method="inverted_cdf")
    for threshold in dict.fromkeys(map(_rounded_down, tops.tolist())):
        if _MIN_FLAGGED <= np.count_nonzero(is_flagged := chances >= threshold) < len(chances):
            flagged = float(np.average(is_flagged, weights=weight))
            precision = float(np.average(is_rare[is_flagged], weights=weight[is_flagged]))
            recall = float(np.average(is_flagged[is_rare], weights=weight[is_rare]))
            found = {"flagged": flagged, "precision": precision, "recall": recall, "lift": precision / share}
            thresholds.append({"threshold": threshold, **found})
    auc = area_under_roc(chances, is_rare, weight)
    return Ranking(target.classes.tolist()[place], share, int(np.count_nonzero(is_rare)), auc, thresholds)


def ranking_sentences(ranking: Ranking, opening: str, target: str) -> list[str]:
    """The main figures in words. `opening` says which rows they are for."""
    sentences = [
        f"{opening}, the model ranks a row where {target} is {ranking.label} above another row "
        f"{format_percent(ranking.auc)} of the time (AUC {ranking.auc:.2f}). Chance would manage half."
    ]
    if ranking.thresholds:
        row = min(ranking.thresholds, key=lambda row: abs(math.log(row["flagged"] / _SHARE_QUOTED)))
        sentences.append(
            f"Flagging the {format_percent(row['flagged'])} of rows whose probability of {ranking.label} is "
            f"at least {row['threshold']:g} finds {format_percent(row['recall'])} of the class. "
            f"Of the flagged rows {format_percent(row['precision'])} have it, against "
            f"{format_percent(ranking.share)} of all rows: a lift of {row['lift']:.1f}."
        )
    if ranking.n_rows < _FEW:
        sentences.append(f"Only {ranking.n_rows} held-out rows have the class, so these figures are rough.")
    return sentences


def ranking_section(ranking: Ranking) -> Section:
    rows = [
        [
            f"{row['threshold']:g}",
            *(format_percent(row[name]) for name in ("flagged", "precision", "recall")),
            format_number(row["lift"], 3),
        ]
        for row in ranking.thresholds
    ]
    table = TextTable(["Probability at least", "Rows flagged", "Precision", "Recall", "Lift"], rows)
    caption = f"Of the held-out rows, {ranking.n_rows:,} have the class {ranking.label}."
    return Section(
        "ranking", f"Finding the class {ranking.label}", [caption], table if rows else None, _LEGEND
    )


def _rare_class(target: ClassTarget, fitted: Sequence[ClassTarget]) -> int | None:
    """The positive class if it is rare. Or else, where one class has most rows, the next commonest."""
    largest = max(fitted, key=lambda each: len(each.y))
    shares = sum(np.bincount(each.y, each.row_weights, target.n_classes) for each in (largest, target))
    shares = np.divide(shares, np.sum(shares))
    first, second = np.argsort(-shares, kind="stable")[:2].tolist()
    if target.positive is not None and shares[target.positive] < _RARE:
        place = target.positive
    elif shares[first] > 1 - _RARE:
        place = second
    else:
        return None
    # The label is stored, and a model file withholds that of a smaller class.
    return place if np.count_nonzero(largest.y == place) >= MIN_ROWS else None


def _rounded_down(chance: float) -> float:
    """Keep two digits, so that a threshold is easy to type and is not one row's own probability."""
    places = 1 - math.floor(math.log10(max(chance, 1e-12)))
    return round(math.floor(chance * 10**places) / 10**places, places)


def area_under_roc(scores: np.ndarray, is_positive: np.ndarray, weight: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one. A tie counts as a half."""
    rank = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(rank, weight * is_positive), np.bincount(rank, weight * ~is_positive)
    beaten = np.cumsum(negatives) - negatives / 2
    return min(float(np.sum(positives * beaten) / (positives.sum() * negatives.sum())), 1.0)

"""How a model did on rows that it had not seen. It holds totals, and nothing of any one row."""

import math
from dataclasses import asdict, dataclass, field
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from hornbeam.checks import probability_level
from hornbeam.display import counted, format_number, format_percent
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.forest.families.scoring.ranking import Ranking, ranking_section, ranking_sentences

Split = Literal["random", "groups", "known", "latest", "runs"]

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)

DEFAULT_LEVEL = 0.9

_MANY_TIED = 0.05
_CLEAR_GAIN = 3.0  # in log likelihood. A model of noise gains this much in under one table in twenty.
_LEVELS_SHOWN = (0.5, 0.99)
_MAX_BINS, _ROWS_PER_BIN = 10, 20
# For each split: how its rows were held out, and what they stand for.
_SPLITS = {
    "random": ("held out at random", "rows that it has not seen"),
    "groups": ("held out in whole groups", "groups that it has not seen"),
    "known": ("held out from the fitted groups", "new rows of the groups that it knows"),
    "latest": ("held out as later than the fitted ones", "rows later than those it has seen"),
    "runs": ("held out in runs of neighbours", "runs of neighbouring rows that it has not seen"),
}
_LABELS = {
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error of the median",
    "bias": "Bias: predicted less observed",
    "log_loss": "Log loss",
    "error_rate": "Error rate",
    "expected_error_rate": "Error rate that it expects",
    "auc": "Area under the ROC curve",
    "ranked_probability_score": "Ranked probability score",
    "concordance": "Concordance",
    "integrated_brier_score": "Integrated Brier score",
    "calibration_error": "Calibration error",
}


@dataclass(frozen=True, repr=False)
class HeldOut(Result):
    """The scores of shorter fits on rows that they left out: a fitted model's `held_out_`.

    Attributes:
        split: How the rows were chosen: "random", by "groups", the "latest", or in "runs" of neighbours.
        n_rows: How many rows were scored.
        n_fits: How many fits left those rows out.
        scores: By name: rmse, mae (of the median) and bias; or log_loss, error_rate, expected_error_rate and,
            for two classes, auc, or for ordered ones, ranked_probability_score; or concordance,
            integrated_brier_score and calibration_error.
        baseline: The same scores, for a model that ignores the columns.
        coverage: For a regressor, the share of the rows inside the intervals of each level.
        widths: Those intervals' mean widths.
        baseline_coverage: The coverage of the baseline's intervals.
        baseline_widths: The mean widths of the baseline's intervals.
        reliability: For groups of rows with like predictions: their number, their mean prediction, their mean
            outcome, and its standard error. That is of the positive class, or else of the predicted one.
        tied: The share of the rows whose exact outcome had a positive probability, as zeros and counts have.
        at_random: The scores on random rows, where others were tried unasked and proved harder; or None.
        known_groups: With groups, the scores on other rows of the fitted groups, whose `split` is "known".
        horizon: For survival, the time by which `reliability` and calibration_error count events.
        since_entry: Whether rows entered late, so that `horizon` counts from each row's entry.
        ranking: For a rare class, its AUC, and its precision, recall and lift by threshold; or None.
        giveaway: A column that by itself all but settles the target, as a leak would; or None.
    """

    split: Split
    n_rows: int
    n_fits: int
    scores: dict[str, float]
    baseline: dict[str, float]
    coverage: dict[float, float] = field(default_factory=dict)
    widths: dict[float, float] = field(default_factory=dict)
    baseline_coverage: dict[float, float] = field(default_factory=dict)
    baseline_widths: dict[float, float] = field(default_factory=dict)
    reliability: list[tuple[int, float, float, float]] = field(default_factory=list)
    tied: float = 0.0
    at_random: "HeldOut | None" = None
    known_groups: "HeldOut | None" = None
    horizon: float | None = None
    ranking: Ranking | None = None
    since_entry: bool = False
    giveaway: str | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the scores should know."""
        notes = []
        if self.giveaway is not None:
            notes.append(
                f"If {self.giveaway!r} is a result of the target, or is not known when you predict, these "
                "scores are too good. Then leave it out, with --exclude or by dropping it from X."
            )
        if self.tied >= _MANY_TIED:
            notes.append(
                "Zeros and counts can lie on an interval's end, so intervals cover more than their level."
            )
        if self.horizon is not None:
            notes.append(
                "Calibration error is the mean gap between the predicted and the observed share of events "
                f"{by_horizon(self)}, in groups of like risk."
            )
        if self.at_random and self.split == "latest":
            notes.append(
                "Later rows are harder to predict than random ones, so they give these scores. "
                "If another column gives the rows' order, name it with --order, or `order` in Python."
            )
        elif self.at_random:
            notes.append(
                "Neighbouring rows are alike, so new subjects, places or periods are harder to predict than "
                "random rows. To calibrate the model for those, name them with --group or --order, or "
                "`groups` or `order` in Python."
            )
        return tuple(notes)

    def to_dict(self, *, level: float = DEFAULT_LEVEL) -> dict[str, Any]:
        """The scores and their notes, as `hornbeam fit --json` gives them.

        Args:
            level: The level of the intervals whose coverage and width are listed among the scores.
        """
        model, baseline = self._scores_at(probability_level("level", level))
        return {
            "split": self.split,
            "n_rows": self.n_rows,
            "n_fits": self.n_fits,
            "level": level if self.coverage else None,
            "model": model,
            "baseline": baseline,
            "coverage_by_level": {f"{each:g}": share for each, share in self.coverage.items()},
            "at_random": self.at_random and self.at_random.to_dict(level=level),
            "horizon": self.horizon,
            "since_entry": self.since_entry,
            "known_groups": self.known_groups and self.known_groups.to_dict(level=level),
            "ranking": self.ranking and asdict(self.ranking),
            "notes": list(self.notes),
        }

    def _scores_at(self, level: float) -> tuple[dict[str, float], dict[str, float]]:
        if not self.coverage:
            return dict(self.scores), dict(self.baseline)
        return (
            self.scores | _interpolated(self.coverage, self.widths, level),
            self.baseline | _interpolated(self.baseline_coverage, self.baseline_widths, level),
        )

    def _document(self, *, in_full: bool) -> Document:
        answer, sections = verdict(self, "the target", DEFAULT_LEVEL), [scores_section(self, DEFAULT_LEVEL)]
        if self.ranking is not None:
            sections.insert(0, ranking_section(self.ranking))
        return Document("scores", "Held-out scores", answer, sections, self.notes)


def by_horizon(held_out: HeldOut) -> str:
    time = format_number(held_out.horizon or 0)
    return f"by time {time} after entry" if held_out.since_entry else f"by time {time}"


def beats_baseline(held_out: HeldOut) -> bool:
    """Whether the model predicts these rows clearly better than one that ignores the columns.

    Each score gives a log likelihood ratio: for the errors' sizes, that of normal or of Laplace noise.
    """
    scores, baseline = held_out.scores, held_out.baseline
    gains = [baseline["log_loss"] - scores["log_loss"]] if "log_loss" in scores else []
    for name, power in ("rmse", 1), ("mae", 1), ("integrated_brier_score", 0.5):
        if baseline.get(name):
            gains.append(power * math.log(baseline[name] / scores[name]) if scores[name] else math.inf)
    return held_out.n_rows * max(gains, default=0.0) > _CLEAR_GAIN


def shows_signal(held_out: HeldOut) -> bool:
    """Whether the model beats the baseline on any of the kinds of row that were held out."""
    return any(beats_baseline(each) for each in (held_out, held_out.at_random, held_out.known_groups) if each)


def verdict(held_out: HeldOut, target: str, level: float, event: str | None = None) -> list[str]:
    """The main scores in plain sentences: a paragraph for new rows, and one for the rows of known groups."""
    rows, known = _SPLITS[held_out.split][1], held_out.known_groups
    lead = []
    if held_out.giveaway is not None:
        lead = [f"Column {held_out.giveaway!r} may give {target} away: by itself it all but settles it."]
    if known is None:
        return [*lead, *_sentences(held_out, rows, target, level, event)]
    known_rows = _SPLITS["known"][1]
    if held_out.split == "latest":
        rows, known_rows = (
            f"later rows of {which}" for which in (_SPLITS["groups"][1], "the groups it knows")
        )
    of_known = " ".join(_sentences(known, known_rows, target, level, None))
    return [*lead, *_sentences(held_out, rows, target, level, event), of_known]


def _sentences(held_out: HeldOut, rows: str, target: str, level: float, event: str | None) -> list[str]:
    (scores, baseline), opening, lead = held_out._scores_at(level), f"On {rows}", []
    if not beats_baseline(held_out):
        lead = [f"{opening}, the model does no better than ignoring the columns, beyond what chance allows."]
        opening = "On those rows"
    if held_out.horizon is not None:
        which = "" if event is None else f" ({event})"
        sizes, _, _, errors = np.transpose(held_out.reliability)
        noise = math.sqrt(2 / math.pi) * np.average(errors, weights=sizes)  # a normal error's mean size
        sentences = [
            f"{opening}, the model tells which of two rows will have the event{which} first "
            f"{format_percent(scores['concordance'])} of the time. Chance would manage half.",
            f"Its chances of the event {by_horizon(held_out)} miss the observed shares by "
            f"{100 * scores['calibration_error']:.1f} percentage points on average. "
            f"With this many rows, even the true chances would miss by about {100 * noise:.1f}.",
        ]
    elif held_out.coverage:
        sentences = [
            f"{opening}, the model's median misses {target} by {format_number(scores['mae'], 3)} on average. "
            f"Always predicting the overall median misses by {format_number(baseline['mae'], 3)}.",
            f"Its {100 * level:g}% intervals hold the true value in "
            f"{format_percent(scores['coverage'])} of those rows.",
        ]
    elif held_out.ranking is not None:
        sentences = ranking_sentences(held_out.ranking, opening, target)
    else:
        rates = scores["error_rate"], baseline["error_rate"], scores["expected_error_rate"]
        right, guess, expected = (format_percent(1 - share) for share in rates)
        sentences = [
            f"{opening}, the model gets {target} right {right} of the time. "
            f"Always naming the commonest class is right {guess} of the time.",
            f"By its own probabilities it expects to be right {expected} of the time.",
        ]
    return [*lead, *sentences]


def scores_section(held_out: HeldOut, level: float) -> Section:
    rows = f"{counted(held_out.n_rows, 'row')} {_SPLITS[held_out.split][0]}"
    caption = f"On {rows}, beside a baseline that ignores the columns:"
    return Section("scores", "How well it predicts", [caption], _score_table(held_out, level))


def _score_table(held_out: HeldOut, level: float) -> TextTable:
    def cells(result: HeldOut, part: str) -> dict[str, str]:
        texts = {
            _LABELS[key]: (format_percent if key.endswith("rate") else format_number)(value)
            for key, value in result.to_dict()[part].items()
            if key in _LABELS
        }
        if result.coverage:
            for each in sorted({level, *_LEVELS_SHOWN}):
                coverage = result.to_dict(level=each)[part]["coverage"]
                texts[f"Coverage of {100 * each:g}% intervals"] = format_percent(coverage)
            width = result.to_dict(level=level)[part]["interval_width"]
            texts[f"Mean width of {100 * level:g}% intervals"] = format_number(width)
        return texts

    columns = {"Model": cells(held_out, "model"), "Baseline": cells(held_out, "baseline")}
    if held_out.at_random:
        columns["Model, on random rows"] = cells(held_out.at_random, "model")
    if held_out.known_groups:
        columns["Model, in known groups"] = cells(held_out.known_groups, "model")
    rows = [[label, *(column.get(label, "") for column in columns.values())] for label in columns["Model"]]
    return TextTable(["Measure", *columns], rows)


def reliability_bins(
    predicted: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> list[tuple[int, float, float, float]]:
    """Sort the rows by their predictions into bins, and summarise each bin as `HeldOut.reliability` does."""
    used = np.flatnonzero(weight)
    n_bins = np.clip(len(used) // _ROWS_PER_BIN, 1, _MAX_BINS)
    bins, unit = [], float(np.abs(y).max()) or 1.0
    for rows in np.array_split(used[np.argsort(predicted[used], kind="stable")], n_bins):
        share = weight[rows] / weight[rows].sum()
        observed = float(np.sum(share * y[rows]))
        error = unit * math.sqrt(np.sum((share * (y[rows] - observed) / unit) ** 2))
        bins.append((len(rows), float(np.sum(share * predicted[rows])), observed, error))
    return bins


def from_stored(stored: dict[str, Any]) -> HeldOut:
    """The inverse of `dataclasses.asdict`. Anything else raises one of Python's own errors."""
    others: Any = {name: stored[name] and from_stored(stored[name]) for name in ("at_random", "known_groups")}
    if stored.get("ranking"):
        others["ranking"] = Ranking(**stored["ranking"])
    found = HeldOut(**stored | others)
    found._document(in_full=True)  # Wording the scores reads every field.
    return found


def _interpolated(coverage: dict[float, float], widths: dict[float, float], level: float) -> dict[str, float]:
    """Interpolate to any level: misses in proportion to the level's own, and widths to the normal's."""
    levels, shares = np.array(list(coverage)), np.array(list(coverage.values()))
    # Opening a model comes here, and should not wait for SciPy.
    scores = -np.array([NormalDist().inv_cdf((1 - each) / 2) for each in (level, *levels)])
    score, known = scores[0], scores[1:]
    missed = (1 - level) * np.interp(level, levels, (1 - shares) / (1 - levels))
    return {
        "coverage": coverage.get(level, max(0.0, 1 - float(missed))),
        "interval_width": widths.get(
            level, float(score * np.interp(score, known, list(widths.values()) / known))
        ),
    }

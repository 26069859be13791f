"""How a model did on rows that it had not seen. It holds totals, and nothing of any one row."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from hornbeam.checks import probability_level
from hornbeam.display import counted, format_number, format_percent, html_table, text_table

Split = Literal["random", "groups", "known", "latest", "runs"]

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)

_MANY_TIED = 0.05
_LEVELS_SHOWN = (0.5, 0.99)
_SPLITS = {
    "random": "held out at random",
    "groups": "held out in whole groups",
    "known": "held out from the fitted groups",
    "latest": "held out as later than the fitted ones",
    "runs": "held out in runs of neighbours",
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
class HeldOut:
    """The scores of shorter fits on rows that they left out: a fitted model's `held_out_`.

    Attributes:
        split: How the rows were chosen: "random", by "groups", the "latest", or in "runs" of neighbours.
        n_rows: How many were scored.
        n_fits: Over how many fits.
        scores: By name: rmse, mae (of the median) and bias; or log_loss, error_rate, expected_error_rate and,
            for two classes, auc, or for ordered ones, ranked_probability_score; or concordance,
            integrated_brier_score and calibration_error.
        baseline: The same, for a model that ignores the columns.
        coverage: For a regressor, the share of the rows inside the intervals of each level.
        widths: Those intervals' mean widths.
        baseline_coverage: The same, for the baseline.
        baseline_widths: Likewise.
        reliability: For groups of rows with like predictions: their number, their mean prediction, their mean
            outcome, and its standard error. With more than two classes, that is of the predicted class.
        tied: The share of the rows whose very outcome had a probability, as zeros and counts have.
        at_random: The scores on random rows, where others were tried unasked and proved harder; or None.
        known_groups: With groups, the scores on other rows of the fitted groups, whose `split` is "known".
        horizon: For survival, the time by which `reliability` and calibration_error count events.
    """

    split: Split
    n_rows: int
    n_fits: int
    scores: dict[str, float]
    baseline: dict[str, float]
    coverage: dict[float, float]
    widths: dict[float, float]
    baseline_coverage: dict[float, float]
    baseline_widths: dict[float, float]
    reliability: list[tuple[int, float, float, float]]
    tied: float = 0.0
    at_random: "HeldOut | None" = None
    known_groups: "HeldOut | None" = None
    horizon: float | None = None

    def to_dict(self, *, level: float = 0.9) -> dict[str, Any]:
        """The scores as `hornbeam fit --json` gives them.

        Args:
            level: Of the intervals whose coverage and width to list among the scores.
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
            "known_groups": self.known_groups and self.known_groups.to_dict(level=level),
        }

    def _scores_at(self, level: float) -> tuple[dict[str, float], dict[str, float]]:
        if not self.coverage:
            return dict(self.scores), dict(self.baseline)
        return (
            self.scores | _interpolated(self.coverage, self.widths, level),
            self.baseline | _interpolated(self.baseline_coverage, self.baseline_widths, level),
        )

    def __repr__(self) -> str:
        return text_table(*score_table(self), caption=caption(self))

    def _repr_html_(self) -> str:
        return html_table(*score_table(self), caption=caption(self))


def caption(held_out: HeldOut) -> str:
    rows = counted(held_out.n_rows, "row")
    return f"On {rows} {_SPLITS[held_out.split]}, beside a baseline that ignores the columns"


def score_table(held_out: HeldOut, level: float = 0.9) -> tuple[list[str], list[list[str]]]:
    def cells(result: HeldOut, part: str) -> dict[str, str]:
        texts = {
            _LABELS[key]: (format_percent if key.endswith("rate") else format_number)(value)
            for key, value in result.to_dict()[part].items()
            if key in _LABELS
        }
        for each in sorted({level, *_LEVELS_SHOWN}) if result.coverage else ():
            texts[f"Coverage of {100 * each:g}% intervals"] = format_percent(
                result.to_dict(level=each)[part]["coverage"]
            )
        if result.coverage:
            width = result.to_dict(level=level)[part]["interval_width"]
            texts[f"Mean width of {100 * level:g}% intervals"] = format_number(width)
        return texts

    columns = {"Model": cells(held_out, "model"), "Baseline": cells(held_out, "baseline")}
    if held_out.at_random:
        columns["Model, on random rows"] = cells(held_out.at_random, "model")
    if held_out.known_groups:
        columns["Model, in known groups"] = cells(held_out.known_groups, "model")
    rows = [[label, *(column.get(label, "") for column in columns.values())] for label in columns["Model"]]
    return ["Measure", *columns], rows


def remarks(held_out: HeldOut) -> list[str]:
    """What a reader of the command line's scores should know."""
    found = []
    if held_out.tied >= _MANY_TIED:
        found.append(
            "Zeros and counts can lie on an interval's end, so intervals cover more than their level."
        )
    if held_out.horizon is not None:
        found.append(
            "Calibration error is the mean gap between the predicted and the observed share of events "
            f"by time {format_number(held_out.horizon)}, in groups of like risk."
        )
    if held_out.at_random and held_out.split == "latest":
        found.append(
            "Later rows are harder to predict than random ones, so they score and calibrate the model. "
            "If another column gives the rows' order, name it with --order."
        )
    elif held_out.at_random:
        found.append(
            "Neighbouring rows are alike, so new subjects, places or periods are harder to predict than "
            "random rows. To calibrate the model for those, name them with --group or --order."
        )
    return found


def as_stored(held_out: HeldOut) -> dict[str, Any]:
    return asdict(held_out)


def from_stored(stored: dict[str, Any]) -> HeldOut:
    """Raises one of Python's own errors for anything that `as_stored` did not give."""
    others: Any = {name: stored[name] and from_stored(stored[name]) for name in ("at_random", "known_groups")}
    found = HeldOut(**stored | others)
    repr(found)
    return found


def _interpolated(coverage: dict[float, float], widths: dict[float, float], level: float) -> dict[str, float]:
    """Between levels, misses are in proportion to the level's own, and widths to the normal's."""
    levels, score = np.array(list(coverage)), ndtri(0.5 + level / 2)
    shares, known = np.array(list(coverage.values())), ndtri(0.5 + levels / 2)
    missed = (1 - level) * np.interp(level, levels, (1 - shares) / (1 - levels))
    return {
        "coverage": coverage.get(level, max(0.0, 1 - float(missed))),
        "interval_width": widths.get(
            level, float(score * np.interp(score, known, list(widths.values()) / known))
        ),
    }

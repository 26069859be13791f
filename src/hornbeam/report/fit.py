"""The report of `fit`."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from hornbeam import plot
from hornbeam.display import counted, format_number, format_percent
from hornbeam.files import FilePath
from hornbeam.forest.inspection.results import Importance
from hornbeam.forest.posterior.diagnostics import worst_trace
from hornbeam.forest.posterior.held_out import HeldOut, caption, remarks, score_table
from hornbeam.plot.accuracy import (
    draw_coverage,
    draw_grouped_outcomes,
    draw_grouped_rates,
    reliability_labels,
)
from hornbeam.plot.curves import curve_times, draw_curves
from hornbeam.plot.dependence import draw_dependence
from hornbeam.plot.forests import draw_importance, quantity_of
from hornbeam.report.former_page import HALF, Page, Picture, Section, Table, write_page
from hornbeam.rules.conditions import listed

_MAX_NAMED, _MAX_DRAWN = 3, 4
_MIN_IMPORTANCE = 0.01
_ROWS_FOR_CURVES, _RISKS = 900, ("low", "middle", "high")
_ROWS = {
    "random": "rows that it has not seen",
    "groups": "groups that it has not seen",
    "known": "new rows of the groups that it knows",
    "latest": "rows later than those it has seen",
    "runs": "runs of neighbouring rows that it has not seen",
}


def write_fit_report(
    path: FilePath,
    model: Any,
    X: Any,
    held_out: HeldOut | None,
    *,
    target: str,
    level: float,
    source: str,
    command: str,
) -> None:
    importance = model.importance(X)
    leading = [
        name
        for name, share in zip(importance.names, importance.mean, strict=True)
        if share >= _MIN_IMPORTANCE
    ]
    answer = _verdict(held_out, target, level)
    if held_out and held_out.known_groups:
        answer.append(" ".join(_verdict(held_out.known_groups, target, level)))
    if leading:
        answer.append(f"Its predictions depend most on {listed(leading[:_MAX_NAMED], 'and')}.")
    page = Page(
        title=f"Predicting {target}",
        source=source,
        answer=answer,
        notes=_notes(model, held_out),
        sections=[
            *([_accuracy(held_out, model, target, level)] if held_out else []),
            *([_curves(model, X)] if model.family_ == "survival" else []),
            _importance(importance),
            *([_dependence(model, X, leading[:_MAX_DRAWN], target)] if leading else []),
            Section(
                "The sampler",
                "The model averages many draws. Lines that drift, or chains that keep apart, mean that more "
                "draws would change it.",
                [
                    Picture(
                        "The sampler's least settled trace",
                        partial(plot.trace, model, of=worst_trace(model.rhat_).removesuffix("_worst")),
                    )
                ],
            ),
        ],
        command=command,
        settings=model.describe() | model.get_params(),
    )
    write_page(path, page)


def _verdict(held_out: HeldOut | None, target: str, level: float) -> list[str]:
    if held_out is None:
        return [f"The model of {target} is untested."]
    found, opening = held_out.to_dict(level=level), f"On {_ROWS[held_out.split]}"
    scores, baseline = found["model"], found["baseline"]
    if held_out.horizon is not None:
        return [
            f"{opening}, the model tells which of two rows will have the event first "
            f"{format_percent(scores['concordance'])} of the time. Chance would manage half.",
            f"Its chances of the event by time {format_number(held_out.horizon)} miss the observed shares by "
            f"{100 * scores['calibration_error']:.1f} percentage points on average.",
        ]
    if held_out.coverage:
        error, guess = (format_number(each["mae"], 3) for each in (scores, baseline))
        return [
            f"{opening}, the model's median misses {target} by {error} on average. "
            f"Always predicting the overall median misses by {guess}.",
            f"Its {100 * level:g}% intervals hold the true value in "
            f"{format_percent(scores['coverage'])} of those rows.",
        ]
    errors = scores["error_rate"], baseline["error_rate"], scores["expected_error_rate"]
    right, guess, expected = (format_percent(1 - share) for share in errors)
    return [
        f"{opening}, the model gets {target} right {right} of the time. "
        f"Always naming the commonest class is right {guess} of the time.",
        f"By its own probabilities it expects to be right {expected} of the time.",
    ]


def _notes(model: Any, held_out: HeldOut | None) -> list[str]:
    n_outliers = len(getattr(model, "outliers_", ()))
    left_out = f"The fit left out {counted(n_outliers, 'row')} whose target is far beyond all others."
    return [*(remarks(held_out) if held_out else ()), *[left_out] * bool(n_outliers)]


def _accuracy(held_out: HeldOut, model: Any, target: str, level: float) -> Section:
    groups = held_out.reliability
    if held_out.coverage:
        pictures = [
            Picture(
                "Observed against predicted averages",
                partial(
                    draw_grouped_outcomes,
                    groups,
                    labels=(f"predicted {target}, in groups of rows", f"mean observed {target}"),
                ),
                HALF,
            ),
            Picture(
                "The intervals' coverage at each level",
                partial(draw_coverage, held_out.coverage, held_out.n_rows),
                HALF,
            ),
        ]
    elif held_out.horizon is not None:
        time = format_number(held_out.horizon)
        labels = f"predicted chance of the event by time {time}", "how often it happened"
        draw = partial(draw_grouped_outcomes, groups, labels=labels, are_shares=True)
        pictures = [Picture("How often the event happened, against its predicted probability", draw)]
    else:
        draw = partial(draw_grouped_rates, groups, reliability_labels(model.classes_, target))
        pictures = [Picture("How often things happened, against their predicted probability", draw)]
    return Section(
        "How well it predicts", f"{caption(held_out)}.", pictures, Table(*score_table(held_out, level))
    )


def _curves(model: Any, X: Any) -> Section:
    """Averages of many rows, so that none is shown."""
    is_drawn = pl.Series(np.random.default_rng(0).permutation(X.height) < _ROWS_FOR_CURVES)
    X, times = X.filter(is_drawn), curve_times(model)
    rows = np.dstack([model.predict_survival(X, times), model.predict_survival_interval(X, times)])
    thirds = np.array_split(rows[model.predict(X).argsort()], 3)
    curves = {
        f"{risk} risk": part.mean(axis=0) for risk, part in zip(_RISKS, thirds, strict=True) if len(part)
    }
    text = (
        "The average curve in each third of the rows, by risk. A band is the 90% interval of a typical row."
    )
    draw = partial(draw_curves, times, curves, time=model.target_name_)
    return Section("Survival over time", text, [Picture("Survival curves", draw)])


def _importance(importance: Importance) -> Section:
    text = (
        "The share of the variation in the model's output that involves each column. Columns that act "
        "together each count that part, so the shares need not add up to 100%."
    )
    return Section(
        "Which columns matter",
        text,
        [Picture("Each column's importance", partial(draw_importance, importance))],
    )


def _dependence(model: Any, X: Any, columns: list[str], target: str) -> Section:
    def grid(column: str) -> list[Any]:
        """From the model's bins, since the table's own values would show its extremes."""
        return list(model.partial_dependence(column, max_rows=1).grid)

    pictures = [
        Picture(
            f"The effect of {column}",
            partial(
                draw_dependence,
                model.partial_dependence(column, X, grid=grid(column)),
                quantity=quantity_of(model, target),
            ),
            HALF,
        )
        for column in columns
    ]
    text = (
        "The average prediction when one column is set to each value, and the others stay as they are. "
        "These are associations that the model has learnt, which need not be causes."
    )
    return Section("How they act", text, pictures)

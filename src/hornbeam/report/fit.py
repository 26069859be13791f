"""The report of `fit`."""

from functools import partial
from typing import Any

import numpy as np

from hornbeam import plot
from hornbeam.display import format_number, format_percent
from hornbeam.files import FilePath
from hornbeam.forest.estimators.evaluation import MIN_ROWS, HeldOut
from hornbeam.forest.inspection.results import Importance
from hornbeam.plot.accuracy import draw_class_calibration, draw_predictions
from hornbeam.plot.forests import draw_dependence, draw_importance
from hornbeam.report.page import HALF, Page, Picture, Section, Table, write_page
from hornbeam.rules.conditions import listed

_MAX_NAMED, _MAX_DRAWN = 3, 4
_MIN_IMPORTANCE = 0.01


def write_fit_report(
    path: FilePath, model: Any, X: Any, held_out: HeldOut | None, *, target: str, source: str, command: str
) -> None:
    importance = model.importance(X)
    leading = [
        name
        for name, share in zip(importance.names, importance.mean, strict=True)
        if share >= _MIN_IMPORTANCE
    ]
    answer = _verdict(held_out, target)
    if leading:
        answer.append(f"Its predictions depend most on {listed(leading[:_MAX_NAMED], 'and')}.")
    page = Page(
        title=f"Predicting {target}",
        source=source,
        answer=answer,
        notes=[],
        sections=[
            *([_accuracy(held_out, target)] if held_out else []),
            _importance(importance),
            *([_dependence(model, X, leading[:_MAX_DRAWN], target)] if leading else []),
            Section(
                "The sampler",
                "The model averages many draws. Lines that drift, or chains that keep apart, mean that more "
                "draws would change it.",
                [Picture("The sampler's trace", partial(plot.trace, model))],
            ),
        ],
        command=command,
        settings=model.describe() | model.get_params(),
    )
    write_page(path, page)


def _verdict(held_out: HeldOut | None, target: str) -> list[str]:
    if held_out is None:
        return [f"The model of {target} is untested: that takes at least {MIN_ROWS} rows."]
    scores, opening = {score.key: score for score in held_out.scores}, "On rows that it has not seen"
    if held_out.classes is None:
        error, guess = (format_number(miss, 3) for miss in (scores["mae"].model, scores["mae"].baseline))
        coverage = format_percent(scores["coverage"].model)
        return [
            f"{opening}, the model misses {target} by {error} on average. "
            f"Always predicting the mean misses by {guess}.",
            f"Its {100 * held_out.level:g}% intervals hold the true value in {coverage} of those rows.",
        ]
    errors = scores["error_rate"].model, scores["error_rate"].baseline, scores["expected_error_rate"].model
    right, guess, expected = (format_percent(1 - share) for share in errors)
    return [
        f"{opening}, the model gets {target} right {right} of the time. "
        f"Always naming the commonest class is right {guess} of the time.",
        f"By its own probabilities it expects to be right {expected} of the time.",
    ]


def _accuracy(held_out: HeldOut, target: str) -> Section:
    observed, predicted, intervals = held_out.observed, held_out.predicted, held_out.intervals
    if intervals is not None:
        draw = partial(draw_predictions, observed, predicted, intervals, level=held_out.level, target=target)
        picture = Picture("Observed against predicted values, with intervals", draw)
    else:
        draw = partial(
            draw_class_calibration, observed, predicted, np.asarray(held_out.classes), target=target
        )
        picture = Picture("How often things happened, against their predicted probability", draw)
    return Section("How well it predicts", f"{held_out.caption}.", [picture], Table(*held_out.table()))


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
    pictures = [
        Picture(
            f"The effect of {column}",
            partial(draw_dependence, model.partial_dependence(column, X), target=target),
            HALF,
        )
        for column in columns
    ]
    text = (
        "The average prediction when one column is set to each value, and the others stay as they are. "
        "These are associations that the model has learnt, which need not be causes."
    )
    return Section("How they act", text, pictures)

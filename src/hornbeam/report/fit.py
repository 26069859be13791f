"""The pictures in a report of a model, or of what was learnt by inspecting one."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam import plot
from hornbeam.forest.families.scoring.held_out import DEFAULT_LEVEL, HeldOut, by_horizon
from hornbeam.forest.inspection.dependence import partial_dependence
from hornbeam.forest.inspection.results import Importance, PairDependence, PartialDependence
from hornbeam.forest.inspection.risk_curves import curves_by_risk, curves_if_ratio_changes, incidence_by_cause
from hornbeam.forest.models.base import PredictorModel
from hornbeam.forest.models.summary import ModelSummary
from hornbeam.forest.posterior.diagnostics import worst_trace
from hornbeam.plot.accuracy import draw_binned_outcomes, draw_binned_rates, draw_coverage, reliability_labels
from hornbeam.plot.curves import draw_curves
from hornbeam.plot.dependence import draw_dependence, draw_pair, value_name
from hornbeam.plot.forests import draw_importance, quantity_of, target_name
from hornbeam.report.page import HALF, Picture
from hornbeam.table.codes import Binned

_MAX_COLUMNS_DRAWN, _CURVE_POINTS, _CURVE_ROWS = 4, 30, 400


def pictures(result: Any) -> dict[str, list[Picture]]:
    if isinstance(result, PredictorModel):
        return _of_model(result.summary())
    if isinstance(result, ModelSummary):
        return _of_model(result)
    if isinstance(result, Importance):
        return {"table": [_importance(result)]}
    if isinstance(result, PartialDependence | PairDependence):
        draw: Any = draw_dependence if isinstance(result, PartialDependence) else draw_pair
        quantity = "prediction" if result.classes is None else "the class"
        draw = partial(draw, result._with_rare_labels_withheld(), quantity=quantity)
        return {"table": [Picture("The partial dependence", draw)]}
    return {}


def _of_model(summary: ModelSummary) -> dict[str, list[Picture]]:
    model = summary._model
    trace = partial(plot.trace, model, of=worst_trace(model.rhat_).removesuffix("_worst"))
    found = {"trace": [Picture("The sampler's least settled trace", trace)]}
    if summary.held_out is not None:
        found["scores"] = _accuracy(summary.held_out, model)
    if (rows := summary._rows) is not None and getattr(model, "causes_", None):
        found["causes"] = [_incidence(model, rows)]
    if rows is None or summary._importance is None:
        return found
    found["importance"] = [_importance(summary._importance)]
    # The curve of a column that another cancels would lie far outside the data.
    drawn = [name for name in summary._leading_columns() if name in model.columns_]
    found["dependence"] = [_dependence(model, name, rows) for name in drawn[:_MAX_COLUMNS_DRAWN]]
    if model._posterior.family.task == "survival":
        times = model.unique_times_
        draw = partial(
            draw_curves, times, curves_by_risk(model._posterior, rows, times), time=model.target_name_
        )
        found["curves"] = [Picture("Survival curves", draw)]
    return found


def _accuracy(held_out: HeldOut, model: Any) -> list[Picture]:
    bins, target = held_out.reliability, target_name(model)
    if held_out.coverage:
        labels = f"predicted {target}, in groups of rows", f"mean observed {target}"
        coverage = partial(draw_coverage, held_out.coverage, held_out.n_rows)
        return [
            Picture(
                "Observed against predicted averages",
                partial(draw_binned_outcomes, bins, labels=labels),
                HALF,
            ),
            Picture("The intervals' coverage at each level", coverage, HALF),
        ]
    if held_out.horizon is not None:
        labels = f"predicted chance of the event {by_horizon(held_out)}", "how often it happened"
        draw = partial(draw_binned_outcomes, bins, labels=labels, are_shares=True)
        return [Picture("How often the event happened, against its predicted probability", draw)]
    place = model._posterior.family.focus
    if len(model.classes_) == 2 and place != (rare := _class_drawn(model)):
        place, bins = rare, [(n, 1 - stated, 1 - rate, error) for n, stated, rate, error in bins[::-1]]
    draw = partial(draw_binned_rates, bins, reliability_labels(model, place))
    return [Picture("How often things happened, against their predicted probability", draw)]


def _class_drawn(model: Any) -> int | None:
    """The place of the class that the user named, or else of the rare class with which the report leads."""
    ranking, labels = (
        model.held_out_ and model.held_out_.ranking,
        getattr(model, "classes_", np.empty(0)).tolist(),
    )
    if ranking and model.positive is None and ranking.label in labels:
        return labels.index(ranking.label)
    return model._posterior.family.focus


def _incidence(model: Any, rows: Binned) -> Picture:
    times = model.unique_times_
    curves = incidence_by_cause(model._posterior, rows, times)
    commonest = dict(sorted(curves.items(), key=lambda item: -item[1][-1, 0]))  # Not all may get a colour.
    draw = partial(draw_curves, times, commonest, time=model.target_name_, chance="cumulative incidence")
    return Picture("Each cause's cumulative incidence", draw)


def _importance(importance: Importance) -> Picture:
    return Picture("Each column's importance", partial(draw_importance, importance))


def _dependence(model: Any, column: str, rows: Binned) -> Picture:
    title = f"The effect of {column}"
    if model._posterior.family.task == "survival":
        times = model.unique_times_
        if curves := curves_if_ratio_changes(model._posterior, rows, column, times):
            named = {f"{column} = {value_name(value)}": curve for value, curve in curves.items()}
            return Picture(title, partial(draw_curves, times, named, time=model.target_name_), HALF)
    curve = partial_dependence(
        model._posterior,
        column,
        rows,
        grid=_CURVE_POINTS,
        level=DEFAULT_LEVEL,
        max_rows=_CURVE_ROWS,
        n_jobs=model.n_jobs,
    )
    curve = replace(curve, positive=_class_drawn(model))
    return Picture(title, partial(draw_dependence, curve, quantity=quantity_of(model)), HALF)

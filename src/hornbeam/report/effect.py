"""The pictures in a report of a treatment's effect, or of its subgroups."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from hornbeam import plot
from hornbeam.errors import HornbeamWarning
from hornbeam.forest.inspection.effects import AverageEffect
from hornbeam.forest.models.causal import CausalModel
from hornbeam.forest.models.effect_summary import EffectSummary
from hornbeam.plot.treatments import draw_averages, draw_overlap
from hornbeam.report.page import Picture
from hornbeam.rules.subgroups import Subgroups


def pictures(result: CausalModel | EffectSummary | Subgroups) -> dict[str, list[Picture]]:
    if isinstance(result, Subgroups):
        return {"subgroups": _by_rule(result)}
    summary = result.summary() if isinstance(result, CausalModel) else result
    model, found = summary._model, dict[str, list[Picture]]()
    for each in summary.contrasts:
        by_rows = {among.capitalize(): effect for among, effect in each._shown.items()}
        found[f"averages {each._place}"] = [_averages("The average effects", by_rows)]
    if (source := model._fitted_source) is None:
        return found
    for each in summary._main:
        one, level = model.contrast(each.arm), each.effects["all"].level
        if each.subgroups is not None:
            each_row = Picture("Each row's effect", partial(_draw_effects, one, source, level=level))
            found[f"subgroups {each._place}"] = [*_by_rule(each.subgroups), each_row]
        if model.arms_:
            overlap = partial(draw_overlap, *one._fitted_rows.comparisons[0].overlap())
            if len(model.arms_) > 2:
                overlap = partial(overlap, names=(str(each.arm), str(model.arms_[0])))
            description = f"The chance of {each.arm} rather than {model.arms_[0]}, in both arms"
            found.setdefault("overlap", []).append(Picture(description, overlap))
    return found


def _draw_effects(*arguments: Any, **options: Any) -> Any:
    """`plot.effects` without its warning of poor overlap, on which the report has a section."""
    with warnings.catch_warnings(action="ignore", category=HornbeamWarning):
        return plot.effects(*arguments, **options)


def _by_rule(subgroups: Subgroups) -> list[Picture]:
    if not subgroups:
        return []
    effects = {f"{number}. {each.text}": each.effect for number, each in enumerate(subgroups, 1)}
    return [_averages("The effect under each rule", effects | {"Otherwise": subgroups.otherwise})]


def _averages(description: str, effects: Mapping[str, AverageEffect]) -> Picture:
    return Picture(description, partial(draw_averages, effects))

"""The pictures in a report of a treatment's effect, or of its subgroups."""

from collections.abc import Mapping
from functools import partial

from hornbeam import plot
from hornbeam.forest.inspection.effects import AverageEffect
from hornbeam.forest.models.causal import CausalModel
from hornbeam.forest.models.effect_summary import EffectSummary
from hornbeam.plot.forests import quantity_of
from hornbeam.plot.treatments import draw_averages, draw_overlap
from hornbeam.report.page import Picture
from hornbeam.rules.subgroups import Subgroups


def pictures(result: CausalModel | EffectSummary | Subgroups) -> dict[str, list[Picture]]:
    if isinstance(result, Subgroups):
        return {"subgroups": _by_rule(result, "effect")}
    summary = result.summary() if isinstance(result, CausalModel) else result
    model, label = summary._model, quantity_of(summary._model)
    by_arm = {name.capitalize(): effect for name, effect in summary.effects.items()}
    found = {"averages": [_averages("The average effects", by_arm, label)]}
    if summary.subgroups is not None:  # The model still has the rows of its fit.
        source, level = model._fitted_source, summary.effects["all"].level
        each_row = Picture("Each row's effect", partial(plot.effects, model, source, level=level))
        found["subgroups"] = [*_by_rule(summary.subgroups, label), each_row]
        overlap = partial(draw_overlap, *model._fitted_overlap())
        found["overlap"] = [Picture("The chance of treatment in each arm", overlap)]
    return found


def _by_rule(subgroups: Subgroups, label: str) -> list[Picture]:
    if not subgroups:
        return []
    effects = {f"{number}. {each.text}": each.effect for number, each in enumerate(subgroups, 1)}
    return [_averages("The effect under each rule", effects | {"Otherwise": subgroups.otherwise}, label)]


def _averages(description: str, effects: Mapping[str, AverageEffect], label: str) -> Picture:
    return Picture(description, partial(draw_averages, effects, label=label))

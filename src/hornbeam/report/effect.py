"""The report of `effect`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from hornbeam import plot
from hornbeam.files import FilePath
from hornbeam.forest.posterior.effects import AverageEffect, averages_table
from hornbeam.plot.forests import quantity_of
from hornbeam.plot.treatments import draw_averages
from hornbeam.report.former_page import Page, Picture, Section, Table, write_page
from hornbeam.rules.subgroups import Subgroups, headline, subgroups_table


def write_effect_report(
    path: FilePath,
    model: Any,
    X: Any,
    treatment: Any,
    averages: Mapping[str, AverageEffect],
    subgroups: Subgroups,
    *,
    answer: Sequence[str],
    notes: Sequence[str],
    source: str,
    command: str,
) -> None:
    def picture(description: str, effects: Mapping[str, AverageEffect]) -> Picture:
        return Picture(description, partial(draw_averages, effects, label=quantity_of(model)))

    by_rule = {f"{number}. {each.text}": each.effect for number, each in enumerate(subgroups, 1)}
    rows = Picture("Each row's effect", partial(plot.effects, model, X, level=subgroups.otherwise.level))
    sections = [
        Section(
            "The average effect",
            "What the outcome would be with the treatment, less what it would be without, over these rows.",
            [picture("The average effects", {name.capitalize(): each for name, each in averages.items()})],
            Table(*averages_table(averages)),
        ),
        Section(
            "Where it does most",
            f"{headline(subgroups)} Each row belongs to the first rule that it meets.",
            [picture("The effect under each rule", by_rule | {"Otherwise": subgroups.otherwise}), rows],
            Table(*subgroups_table(subgroups)),
        )
        if subgroups
        else Section("Where it does most", headline(subgroups), [rows]),
        Section(
            "Are the arms comparable?",
            "An effect is learnt by comparing treated rows with like untreated ones. Where only one arm has "
            "rows, it is a guess.",
            [Picture("The chance of treatment in each arm", partial(plot.overlap, model, X, treatment))],
        ),
    ]
    page = Page(
        title=f"The effect of {model.treatment_name_} on {model.target_name_}",
        source=source,
        answer=answer,
        notes=notes,
        sections=sections,
        command=command,
        settings=model.describe() | model.get_params(),
    )
    write_page(path, page)

"""The report of `learn`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from hornbeam import plot
from hornbeam.files import FilePath
from hornbeam.mre.validation import Validation, validation_tables
from hornbeam.network.labels import state_in_words, title_of
from hornbeam.network.model import Network
from hornbeam.plot.diagram import MAX_DRAWN
from hornbeam.report.former_page import Page, Picture, Section, Table, write_page


def write_learn_report(
    path: FilePath,
    network: Network,
    arcs: tuple[list[str], list[list[str]]] | None,
    validation: Validation | None,
    *,
    answer: Sequence[str],
    notes: Sequence[str],
    source: str,
    command: str,
    settings: Mapping[str, Any],
) -> None:
    sections = [Section("The network", f"It has over {MAX_DRAWN} variables, too many to draw.")]
    if len(network) <= MAX_DRAWN:
        text = "Each variable's probabilities depend on the variables that point to it."
        sections = [
            Section("The network", text, [Picture("The network", partial(plot.network, network), None)])
        ]
    if validation is not None:
        titles = "Diagnosis of the held-out cases", "Are its probabilities right?"
        for title, (header, rows, caption) in zip(titles, validation_tables(validation), strict=True):
            sections.append(Section(title, caption, table=Table(header, rows)))
    if arcs is not None and arcs[1]:
        text = "The search was repeated on resampled rows. A link that few of those runs found may be chance."
        sections.append(Section("How sure each arc is", text, table=Table(*arcs, text_columns=(0, 1))))
    variables = [
        (title_of(network, name), ", ".join(state_in_words(network, name, state) for state in states))
        for name, states in network.states.items()
    ]
    sections.append(Section("The variables", table=Table(("Variable", "States"), variables, (0, 1))))
    settings = {name: value for name, value in settings.items() if value not in ((), [])}
    write_page(path, Page("A network from past cases", source, answer, notes, sections, command, settings))

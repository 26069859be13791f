"""What a network says of itself: its document, and its fields for JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hornbeam.display import counted
from hornbeam.document import Document, Section, TextTable

if TYPE_CHECKING:
    from hornbeam.network.model import Network

_MAX_VARIABLES_IN_A_REPR = 60


def network_fields(network: "Network") -> dict[str, Any]:
    """The network's structure and marks, as `hornbeam info --json` gives them."""
    fields = ("name", "label", "states", "parents", "role", "faults")
    variables = [{field: getattr(node, field) for field in fields} for node in network.nodes]
    return {"name": network.name, "n_arcs": _count_arcs(network), "variables": variables}


def network_document(network: "Network", *, in_full: bool) -> Document:
    named = f"The network {network.name!r}" if network.name else "The network"
    answer = [f"{named} has {size_in_words(network)}."]
    sections = [picture_section(), variables_section(network, in_full=in_full)]
    return Document("network", named, answer, sections)


def size_in_words(network: "Network") -> str:
    return f"{counted(len(network), 'variable')} and {counted(_count_arcs(network), 'arc')}"


def picture_section() -> Section:
    """The place in a report for the picture of the whole network."""
    legend = "Each variable's probabilities depend on the variables that point to it."
    return Section("network", "The network", legend=legend)


def variables_section(network: "Network", *, in_full: bool) -> Section:
    """A table of the variables, without the columns that would be empty."""
    names, sentences = first_variables(network.names, in_full=in_full)
    nodes = network.nodes[: len(names)]
    columns: dict[str, list[str]] = {
        "Variable": list(names),
        "Label": [node.label or "" for node in nodes],
        "Role": [node.role or "" for node in nodes],
        "States": [", ".join(node.states) for node in nodes],
        "Faults": [", ".join(node.faults) for node in nodes],
        "Parents": [", ".join(node.parents) for node in nodes],
    }
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    table = TextTable(list(filled), list(zip(*filled.values(), strict=True)), range(len(filled)))
    return Section("variables", "The variables", sentences, table)


def first_variables(names: Sequence[str], *, in_full: bool) -> tuple[Sequence[str], list[str]]:
    """The variables that a table shows, and a sentence if it leaves any out."""
    if in_full or len(names) <= _MAX_VARIABLES_IN_A_REPR:
        return names, []
    return names[:_MAX_VARIABLES_IN_A_REPR], [f"These are the first {_MAX_VARIABLES_IN_A_REPR} variables."]


def _count_arcs(network: "Network") -> int:
    return sum(map(len, network.parents.values()))

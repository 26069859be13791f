"""What a network says of itself: its document, and its fields for JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hornbeam.display import counted
from hornbeam.document import Document, Section, TextTable
from hornbeam.network.decision_nodes import Decision, arcs_into

if TYPE_CHECKING:
    from hornbeam.network.model import Network

_MAX_VARIABLES_IN_A_REPR = 60


def network_fields(network: "Network") -> dict[str, Any]:
    """The network's structure and marks, as `hornbeam info --json` gives them."""
    fields = ("name", "label", "states", "parents", "role", "faults")
    variables = [{field: getattr(node, field) for field in fields} for node in network.nodes]
    return {
        "name": network.name,
        "n_arcs": _count_arcs(network),
        "variables": variables,
        "decisions": [{"name": name, "knows": arcs_into(network[name])} for name in network.decisions],
        "utilities": [{"name": u.name, "label": u.label, "parents": u.parents} for u in network.utilities],
    }


def network_document(network: "Network", *, in_full: bool) -> Document:
    named = f"The network {network.name!r}" if network.name else "The network"
    answer = [f"{named} has {size_in_words(network)}."]
    sections = [picture_section(network), variables_section(network, in_full=in_full)]
    return Document("network", named, answer, sections)


def size_in_words(network: "Network") -> str:
    sizes = [counted(len(network) - len(network.decisions), "variable")]
    if network.decisions or network.utilities:
        sizes += [
            counted(len(network.decisions), "decision"),
            counted(len(network.utilities), "utility", "utilities"),
        ]
    return f"{', '.join(sizes)} and {counted(_count_arcs(network), 'arc')}"


def picture_section(network: "Network") -> Section:
    """The place in a report for the picture of the whole network."""
    legend = "Each variable's probabilities depend on the variables that point to it."
    if network.decisions:
        legend += " A pale arrow shows what is known when a decision is made."
    return Section("network", "The network", legend=legend)


def variables_section(network: "Network", *, in_full: bool) -> Section:
    """A table of the variables, without the columns that would be empty."""
    names, sentences = first_variables(network.names, in_full=in_full)
    nodes = network.nodes[: len(names)]
    roles = ["decision" if isinstance(node, Decision) else node.role or "" for node in nodes]
    columns: dict[str, list[str]] = {
        "Variable": list(names),
        "Label": [node.label or "" for node in nodes],
        "Role": roles,
        "States": [", ".join(node.states) for node in nodes],
        "Faults": [", ".join(node.faults) for node in nodes],
        "Parents": [", ".join(arcs_into(node)) for node in nodes],
    }
    for utility in network.utilities if len(names) == len(network) else ():
        row = utility.name, utility.label or "", "utility", "", "", ", ".join(utility.parents)
        for cells, cell in zip(columns.values(), row, strict=True):
            cells.append(cell)
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    table = TextTable(list(filled), list(zip(*filled.values(), strict=True)), range(len(filled)))
    return Section("variables", "The variables", sentences, table)


def first_variables(names: Sequence[str], *, in_full: bool) -> tuple[Sequence[str], list[str]]:
    """The variables that a table shows, and a sentence if it leaves any out."""
    if in_full or len(names) <= _MAX_VARIABLES_IN_A_REPR:
        return names, []
    return names[:_MAX_VARIABLES_IN_A_REPR], [f"These are the first {_MAX_VARIABLES_IN_A_REPR} variables."]


def _count_arcs(network: "Network") -> int:
    return sum(len(arcs_into(node)) for nodes in (network.nodes, network.utilities) for node in nodes)

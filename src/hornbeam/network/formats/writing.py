"""BIF and XDSL text for a network. Numbers are written so that they read back exactly."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from hornbeam.errors import InputError, LimitError, warn
from hornbeam.network.decision_nodes import Decision, Utility, arcs_into
from hornbeam.network.dynamic import DynamicNetwork
from hornbeam.network.formats import xdsl_time
from hornbeam.network.gates import reversed_noisy_or
from hornbeam.network.model import Network, arrays_of
from hornbeam.network.nodes import Node, NoisyMax, Probabilities

_BARE_IN_BIF = re.compile(r"(?:[\w.+<>=-]|/(?![/*]))+", re.ASCII)
_BIF_MARKS = (
    "label",
    "state_labels",
    "role",
    "faults",
    "default",
    "ranked",
    "mandatory",
    "cost",
    "repair_cost",
    "unit",
)
_LISTS_OF_NUMBERS = ("edges", "experience")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_GENIE_HALF_WIDTH, _GENIE_HALF_HEIGHT = 40, 20


def bif_lines(network: Network) -> Iterator[str]:
    """The lines in bnlearn's dialect, which the other tools read too. A noisy-MAX is filled out."""
    if others := [*network.decisions, *(utility.name for utility in network.utilities)]:
        raise InputError(f"BIF has no decision or utility nodes, such as {others[0]!r}. Write XDSL instead.")
    if isinstance(network, DynamicNetwork):
        raise InputError("BIF cannot hold a dynamic network. Write XDSL, or unroll it first (--steps N).")
    yield f"network {_bif_name(network.name or 'unknown')} {{\n}}"
    for node in network.nodes:
        yield f"variable {_bif_name(node.name)} {{"
        yield f"  type discrete [ {len(node.states)} ] {{ {', '.join(map(_bif_name, node.states))} }};"
        if node.position:
            yield f"  property position = ({node.position[0]:.10g}, {node.position[1]:.10g});"
        for field in _BIF_MARKS:
            if (value := getattr(node, field)) != getattr(Node, field):
                yield f"  property hornbeam_{field} = {_property_text(value)};"
        for field in _LISTS_OF_NUMBERS:
            # A noisy-MAX is written as its full table, which has other rows.
            is_lost = field == "experience" and isinstance(node.table, NoisyMax)
            if (numbers := getattr(node, field)) and not is_lost:
                yield f"  property hornbeam_{field} = {_numbers(np.array(numbers))};"
        yield "}"
    for node in network.nodes:
        table = _full_table(node)
        given = f" | {', '.join(map(_bif_name, node.parents))}" if node.parents else ""
        yield f"probability ( {_bif_name(node.name)}{given} ) {{"
        labels = itertools.product(*(map(_bif_name, network.states[parent]) for parent in node.parents))
        for label, row in zip(labels, table.reshape(-1, len(node.states)), strict=True):
            start = f"({', '.join(label)})" if label else "table"
            yield f"  {start} {', '.join(map(repr, row.tolist()))};"
        yield "}"


def _full_table(node: Node) -> Probabilities:
    try:
        return node.table.to_table() if isinstance(node.table, NoisyMax) else node.table
    except LimitError as error:
        raise LimitError(f"BIF has no noisy-MAX, and for {node.name!r} {error} Write XDSL instead.") from None


def _bif_name(name: str) -> str:
    if _BARE_IN_BIF.fullmatch(name):
        return name
    if "\n" in name or "\r" in name:
        raise InputError(f"BIF cannot hold the name {name!r}, which has a line break.")
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _property_text(value: object) -> str:
    """A value as JSON, without the characters that end a property or a block in other tools' readers."""
    return re.sub(r"[;{}/]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value))


def xdsl_lines(network: Network) -> Iterator[str]:
    """The lines of an XDSL file. As GeNIe needs, parents come first and names are identifiers."""
    dynamic = network if isinstance(network, DynamicNetwork) else None
    types = dynamic.temporal_types if dynamic else {}
    network, later = xdsl_time.in_genie_form(dynamic) if dynamic else (network, {})
    drawn: list[Node | Utility] = [*network.nodes, *network.utilities]
    names = [node.name for node in drawn]
    ids = dict(zip(names, _identifiers(names, "Node"), strict=True))
    state_ids = {node.name: _identifiers(node.states, "State") for node in network.nodes}
    _warn_of_what_genie_needs(network, ids, state_ids)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield f'<smile version="1.0" id="{_identifiers([network.name], "Network")[0]}" numsamples="10000">'
    yield "\t<nodes>"
    for variable in arrays_of(network).order:
        node = network.nodes[variable]
        tag = "noisymax" if isinstance(node.table, NoisyMax) and (node.parents or dynamic) else "cpt"
        tag = "decision" if isinstance(node, Decision) else tag
        role = f' diagtype="{node.role}"' if node.role else ""
        flags = _flags(ranked=bool(node.role) and node.ranked, mandatory=node.mandatory)
        if (kind := types.get(node.name, "contemporal")) != "contemporal":
            flags += f' dynamic="{kind}"'
        yield f'\t\t<{tag} id="{ids[node.name]}"{role}{flags}>'
        yield from _xdsl_states(node, state_ids[node.name])
        yield from _xdsl_parents(node, ids)
        is_leak = tag == "cpt" and isinstance(node.table, NoisyMax)
        if tag != "decision":
            yield from _xdsl_table(node.table.leak if is_leak else node.table)
        for field in _LISTS_OF_NUMBERS:
            if values := getattr(node, field):
                yield f'\t\t\t<property id="hornbeam_{field}">{_numbers(np.array(values))}</property>'
        if reversed_noisy_or(node):  # GeNIe's noisy-MAX cannot have its absent state first.
            yield f'\t\t\t<property id="hornbeam_noisy_or">{_numbers(np.array(node.noisy_or))}</property>'
        for field in "repair_cost", "unit":
            if (value := getattr(node, field)) is not None:
                text = escape(_NOT_XML.sub(" ", str(value)))
                yield f'\t\t\t<property id="hornbeam_{field}">{text}</property>'
        yield f"\t\t</{tag}>"
    for utility in network.utilities:
        yield from _xdsl_utility(utility, network, ids)
    yield "\t</nodes>"
    if priced := [node for node in network.nodes if node.cost is not None]:
        yield "\t<observationcost>"
        for node in priced:
            yield f'\t\t<node id="{ids[node.name]}">\n\t\t\t<cost>{node.cost!r}</cost>\n\t\t</node>'
        yield "\t</observationcost>"
    if dynamic:
        yield from xdsl_time.dynamic_lines(dynamic, later, ids, _xdsl_table)
    yield "\t<extensions>"
    yield f'\t\t<genie version="1.0" app="Hornbeam" name={_attribute(network.name)}>'
    positions = _positions(network)
    yield from xdsl_time.plate_lines(types, positions)
    for each, (x, y) in zip(drawn, positions, strict=True):
        box = (x - _GENIE_HALF_WIDTH, y - _GENIE_HALF_HEIGHT, x + _GENIE_HALF_WIDTH, y + _GENIE_HALF_HEIGHT)
        yield f'\t\t\t<node id="{ids[each.name]}">'
        yield f"\t\t\t\t<name>{escape(_NOT_XML.sub(' ', each.label or each.name))}</name>"
        yield '\t\t\t\t<interior color="e5f6f7" />\n\t\t\t\t<outline color="000080" />'
        yield '\t\t\t\t<font color="000000" name="Arial" size="8" />'
        yield f"\t\t\t\t<position>{' '.join(str(round(edge)) for edge in box)}</position>\n\t\t\t</node>"
    yield "\t\t</genie>\n\t</extensions>\n</smile>"


def _warn_of_what_genie_needs(network: Network, ids: dict[str, str], state_ids: dict[str, list[str]]) -> None:
    """Warn of names that had to change, and of variables that GeNIe would refuse."""
    renamed = [(name, new) for name, new in ids.items() if name != new]
    for node in network.nodes:
        renamed += [
            pair for pair in zip(node.states, state_ids[node.name], strict=True) if pair[0] != pair[1]
        ]
    if renamed:
        warn(
            f"XDSL needs identifiers, so some names were changed, such as {renamed[0][0]!r} to "
            f"{renamed[0][1]!r}. They become labels, which work wherever names do, unless a "
            "variable has a label already."
        )
    faultless = [node.name for node in network.nodes if node.role == "target" and not node.faults]
    constant = [node.name for node in network.nodes if len(node.states) == 1]
    for what, names in ("a target with no fault state", faultless), ("a variable of one state", constant):
        if names:
            warn(f"GeNIe refuses {what}, such as {names[0]!r}. Hornbeam reads the file back.")


def _xdsl_states(node: Node, ids: Sequence[str]) -> Iterator[str]:
    faults = set(node.faults)
    for state, state_id, label in itertools.zip_longest(node.states, ids, node.state_labels):
        label = state if state != state_id else label
        marks = f" label={_attribute(label)}" if label else ""
        marks += _flags(fault=state in faults, default=state == node.default)
        yield f'\t\t\t<state id="{state_id}"{marks} />'


def _xdsl_parents(node: Node | Utility, ids: dict[str, str]) -> Iterator[str]:
    if parents := arcs_into(node):
        yield f"\t\t\t<parents>{' '.join(ids[parent] for parent in parents)}</parents>"


def _xdsl_utility(utility: Utility, network: Network, ids: dict[str, str]) -> Iterator[str]:
    if utility.table is None or not np.isfinite(utility.table).all():
        cause = "has no numbers" if utility.table is None else "forbids some outcomes"
        raise InputError(f"The utility {utility.name!r} {cause}, and XDSL needs a number for each.")
    are_weights = any(parent not in network.states for parent in utility.parents)
    tag, numbers = ("mau", "weights") if are_weights else ("utility", "utilities")
    yield f'\t\t<{tag} id="{ids[utility.name]}">'
    yield from _xdsl_parents(utility, ids)
    yield f"\t\t\t<{numbers}>{_numbers(utility.table)}</{numbers}>\n\t\t</{tag}>"


def _xdsl_table(table: Probabilities | NoisyMax) -> Iterator[str]:
    """The lines of a table. In a noisy-MAX, each parent's inactive state must come last."""
    if not isinstance(table, NoisyMax):
        yield f"\t\t\t<probabilities>{_numbers(table)}</probabilities>"
        return
    orders = [np.argsort(~effect[:, :-1].any(axis=1), kind="stable") for effect in table.effects]
    columns = [effect[order] for effect, order in zip(table.effects, orders, strict=True)]
    yield f"\t\t\t<strengths>{' '.join(str(state) for order in orders for state in order)}</strengths>"
    yield f"\t\t\t<parameters>{_numbers(np.vstack([*columns, table.leak]))}</parameters>"


def _identifiers(names: Sequence[str], prefix: str) -> list[str]:
    """Distinct identifiers for some names. A name that is an identifier already stays as it is.

    An identifier is a letter and then letters, digits and underscores, in any script.
    """

    def is_identifier(name: str) -> bool:
        return name.isidentifier() and name[0].isalpha()

    taken, identifiers = set(filter(is_identifier, names)), []
    for position, name in enumerate(names):
        identifier = name
        if not is_identifier(name):
            spaced = "".join(each if f"a{each}".isidentifier() else " " for each in name)
            identifier = "_".join(spaced.split()).strip("_")
            identifier = identifier if is_identifier(identifier) else prefix + identifier
            while identifier in taken:
                identifier += f"_{position + 1}"
            taken.add(identifier)
        identifiers.append(identifier)
    return identifiers


def _positions(network: Network) -> list[tuple[float, float]]:
    """The nodes' own positions, moved onto the page. If any node has none, all are set in rows by depth."""
    drawn: list[Node | Utility] = [*network.nodes, *network.utilities]
    own = [node.position for node in drawn if node.position]
    if len(own) == len(drawn):
        left = min(0.0, min(x for x, _ in own) - _GENIE_HALF_WIDTH)
        top = min(0.0, min(y for _, y in own) - _GENIE_HALF_HEIGHT)
        return [(x - left, y - top) for x, y in own]
    depths: dict[str, int] = {}
    widths, places = [0] * len(drawn), [(0.0, 0.0)] * len(drawn)
    for index in (*arrays_of(network).order, *range(len(network), len(drawn))):
        node = drawn[index]
        depth = depths[node.name] = max((depths[parent] + 1 for parent in arcs_into(node)), default=0)
        places[index] = (80.0 + 120 * widths[depth], 60.0 + 100 * depth)
        widths[depth] += 1
    return places


def _flags(**flags: bool) -> str:
    """The attributes of those flags that are set."""
    return "".join(f' {name}="true"' for name, is_set in flags.items() if is_set)


def _attribute(text: str) -> str:
    return quoteattr(_NOT_XML.sub(" ", text))


def _numbers(table: Probabilities) -> str:
    return " ".join(map(repr, table.ravel().tolist()))

"""XMLBIF 0.3, and 0.2, whose tables have another order."""

import re

from hornbeam.network.formats import markup
from hornbeam.network.formats.draft import ConditionalRows, Draft, NodeFamily, unsupported
from hornbeam.network.formats.markup import Element
from hornbeam.network.formats.text import position_in
from hornbeam.network.model import Network

_BROKEN_COMMENT = re.compile(r"<!- [^<>\n]*+>")  # pyAgrum 2.2 writes one in every variable.
_POSITION = re.compile(r"position\s*+=(.*)", re.DOTALL)
_DESCRIPTION = re.compile(r"description\s*+=(.*)", re.DOTALL)


def read(source: str, content: str) -> Network:
    root = markup.parse(source, _BROKEN_COMMENT.sub("", content))
    network = root.only("network")
    draft = Draft(source)
    draft.name = network.text_of("name")
    for variable in network.all("variable"):
        _declare(variable, draft)
    for table in network.all("definition", "probability"):
        if str(table.only("for")) in draft.left_out:
            continue
        parents = [str(parent) for parent in table.all("given")]
        family = draft.family(table.text, str(table.only("for")), parents)
        if table.tag == "definition" or root.attributes.get("version") == "0.3":
            family.define(family.read_rows(table.only("table").text))
        else:
            _read_old_table(table, family)
    return draft.network()


def _declare(variable: Element, draft: Draft) -> None:
    name = str(variable.only("name"))
    for kind in (variable.attributes.get("type", ""), variable.text_of("type")):
        if kind.lower() in ("decision", "utility"):
            draft.leave_out(name, kind.lower())
            return
        if kind.lower() not in ("", "nature", "discrete", "chance"):
            raise unsupported(variable.text, f"the {kind} variable {name!r}")

    def setting(pattern: re.Pattern[str]) -> str:
        matches = (pattern.match(str(item)) for item in variable.all("property"))
        return next((match[1].strip() for match in matches if match), "")

    states = [str(state) for state in variable.all("outcome", "value")]
    draft.declare(
        variable.text, name, states, label=setting(_DESCRIPTION), position=position_in(setting(_POSITION))
    )


def _read_old_table(table: Element, family: NodeFamily) -> None:
    rows = ConditionalRows(family)
    for part in table.children:
        if part.tag == "table":
            rows.add_child_slowest(part.text)
        elif part.tag == "default":
            rows.add_default((part.first("table") or part).text)
        elif part.tag == "entry":
            rows.add_named([str(state) for state in part.all("value")], part.only("table").text)
    rows.finish()

"""Microsoft's DSC, as MSBN, GeNIe and bnlearn write it."""

import re

from hornbeam.network.formats.blocks import Body, read_body, read_family_header
from hornbeam.network.formats.draft import ConditionalRows, Draft, unsupported
from hornbeam.network.formats.text import (
    C_COMMENTS,
    Text,
    position_in,
    unquote,
    whole_number,
    without_comments,
)
from hornbeam.network.model import Network

_HEADER = re.compile(r'(?:\w++\s++)?network\b\s*+("[^"\n]*+")?', re.IGNORECASE)
_KIND = re.compile(r"node\b|probability\b")
_TYPE = re.compile(r"(\w++)\s*+(?:\[\s*+(\d++)\s*+\])?\s*+(?:=|choice\s++of\b)?")
_DEFAULT = re.compile(r"default\s*+[:=]?")
_FUNCTION = re.compile(r"function\s*+(?:[:=]|is\b)\s*+(\w*+)")
# MSBN's troubleshooter labels each node. These are the roles that its labels stand for.
_ROLES = {
    **dict.fromkeys(("hypothesis", "fixobs", "fixunobs", "unfixable"), "target"),
    **dict.fromkeys(("informational", "problem"), "observation"),
}


def read(source: str, content: str) -> Network:
    text = without_comments(source, content, C_COMMENTS)
    draft = Draft(source)
    if title := text.take(_HEADER):
        draft.name = unquote(title[1] or "")
    tables = []
    for header, inside in read_body(text).blocks:
        kind = header.take(_KIND)
        if kind and kind[0] == "node":
            _declare(header.copy(), header.name(), read_body(inside), draft)
        elif kind:
            tables.append((header, inside))
    for header, inside in tables:
        _read_table(header, inside, draft)
    return draft.network()


def _declare(place: Text, name: str, body: Body, draft: Draft) -> None:
    declared = body.settings.get("type")
    kind = declared.take(_TYPE) if declared else None
    if declared is None or kind is None:
        raise place.error(f"the node {name!r} has no type.")
    if kind[1].lower() != "discrete":
        raise unsupported(declared, f"the {kind[1]} node {name!r}")
    count = whole_number(kind[2] or "")
    states = declared.block().names() if declared.more() else draft.numbered_states(place, count or 0)
    if kind[2] and len(states) != count:
        raise place.error(f"the node {name!r} declares {kind[2][:20]} states, but lists {len(states)}.")
    position, role = position_in(body.word("position")), _ROLES.get(body.word("label"))
    draft.declare(place, name, states, label=body.word("name"), position=position, role=role)


def _read_table(header: Text, body: Text, draft: Draft) -> None:
    children, parents = read_family_header(header)
    if len(children) > 1:
        raise unsupported(header, f"a joint table over {children[0]!r} and {children[1]!r}")
    rows = ConditionalRows(draft.family(header, children[0], parents))
    is_noisy_max = False
    while body.more():
        statement = body.until(";")
        body.accept(";")
        if function := statement.take(_FUNCTION):
            if function[1].lower() != "max":
                raise statement.error(
                    f"the table of {children[0]!r} uses the function {function[1]!r}, not max."
                )
            is_noisy_max = True
        elif statement.take(_DEFAULT):
            rows.add_default(statement)
        elif statement.accept("("):
            _read_row(statement, rows)
        elif statement.more():
            rows.add_named([], statement)
    if is_noisy_max:
        rows.finish_as_noisy_max()
    else:
        rows.finish()


def _read_row(statement: Text, rows: ConditionalRows) -> None:
    """Read a row, whose label holds the numbers of its parents' states, or their names in quotes."""
    label = statement.until(")")
    statement.expect(")")
    if not statement.accept(":"):
        statement.accept("=")
    names = label.names()
    indices = [index for index in map(whole_number, names) if index is not None]
    if len(indices) == len(names) and '"' not in str(label):
        rows.add_numbered(indices, statement)
    else:
        rows.add_named(names, statement)

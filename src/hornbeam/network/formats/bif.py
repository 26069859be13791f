"""BIF, as bnlearn, JavaBayes, pgmpy, aGrUM and DXpress write it."""

import json
import re
from collections.abc import Container
from typing import Any

from hornbeam.network.formats.draft import (
    ConditionalRows,
    Draft,
    edges_in,
    numbers_in,
    too_many_variables,
    unsupported,
)
from hornbeam.network.formats.limits import MAX_NAMES, MAX_VARIABLES
from hornbeam.network.formats.text import (
    C_COMMENTS,
    Text,
    position_in,
    unquote,
    whole_number,
    without_comments,
)
from hornbeam.network.model import Network

_KEYWORD = re.compile(r"(network|variable|probability|property|type|table|default)\b|[{}();]", re.IGNORECASE)
# A property is free text. It ends at a semicolon or, where that was left out, before the next statement.
_PROPERTY = re.compile(
    r"""("(?>[^"\\]++|\\.)*+"(?=\s*+;)
       |(?>"(?>[^"\\\n]++|\\[^\n])*+"?|\{[^{}\n]*+\}|[^;\n}]
          |\n\s*+(?!(?:property|type|table|default|variable|probability)\b|\())*+);?""",
    re.VERBOSE | re.DOTALL,
)
# Nearly all of a large file is rows like these, which can skip the general rules.
_PLAIN_ROW = re.compile(r'\(([^()";{}]{0,9999}+)\)([0-9eE+\-., \t]{0,99999}+);')
_PLAIN_ROWS = re.compile(r'(?>\([^()";{}]*+\)[0-9eE+\-., \t]*+;\s*+)*+')
_TYPE = re.compile(r"(\w++)\s*+(?:\[\s*+(\d++)\s*+\])?\s*+=?")
_SETTING = re.compile(r"\s*+(\w++)\s*+=?(.*)", re.DOTALL)
_NOISY_MAX = re.compile(r"function\s*+[=:]?\s*+max\b", re.IGNORECASE)


def read(source: str, content: str) -> Network:
    text = without_comments(source, content, C_COMMENTS, long_strings=False)
    draft = Draft(source)
    tables: list[tuple[Text, Text]] = []
    open_networks = 0  # Some writers put the whole network inside its block.
    while text.more():
        place = text.copy()
        keyword = _keyword(text)
        if keyword == "network":
            draft.name = unquote(str(text.until("{")))
            text.expect("{")
            open_networks += 1
        elif keyword == "variable":
            _read_variable(text, draft)
        elif keyword == "probability":
            tables.append((text.until("{"), _skip_table(text)))
            if len(tables) > MAX_VARIABLES:
                raise too_many_variables(place)
        elif keyword == "property":
            _property(text)
        elif keyword == "}" and open_networks:
            open_networks -= 1
        elif keyword != ";":
            raise place.unexpected("'variable' or 'probability'")
    are_noisy_max = [_read_table(header, body, draft) for header, body in tables]
    if any(are_noisy_max):  # Only DXpress writes those, and it gives no table to a variable without arcs.
        draft.drop_unused()
    return draft.network()


def _keyword(text: Text) -> str:
    match = text.take(_KEYWORD)
    return match[0].lower() if match else ""


def _property(text: Text) -> str:
    match = text.take(_PROPERTY)
    return unquote(match[1].strip()) if match else ""


def _read_variable(text: Text, draft: Draft) -> None:
    place = text.until("{;}")
    name, states = unquote(str(place)), []
    marks: dict[str, Any] = {}
    text.expect("{")
    while not text.accept("}"):
        statement = text.copy()
        keyword = _keyword(text)
        if keyword == "type":
            states = _read_states(text, name)
        elif keyword == "property":
            marks |= _marks(_property(text))
        elif keyword != ";":
            raise statement.unexpected(f"'type', 'property' or '}}' in the variable {name!r}")
    draft.declare(place, name, states, **marks)


def _read_states(text: Text, name: str) -> list[str]:
    match = text.take(_TYPE)
    if match is None:
        raise text.unexpected("'discrete'")
    if match[1].lower() != "discrete":
        raise unsupported(text, f"the {match[1]} variable {name!r}")
    listed = text.block()
    if match[2] is None:
        return listed.names()
    count = whole_number(match[2])
    states = _names(listed, count)
    if len(states) != count:
        raise listed.error(f"the variable {name!r} declares {match[2][:20]} states, but lists {len(states)}.")
    return states


def _names(listed: Text, count: int | None) -> list[str]:
    """Split names at spaces and commas. If that misses the count, split at commas alone, as pgmpy needs."""
    names = listed.names()
    return names if len(names) == count else _between_commas(listed)


def _between_commas(listed: Text) -> list[str]:
    text = str(listed)
    if '"' in text or text.count(",") > MAX_NAMES:
        return listed.names()
    return [name.strip() for name in text.split(",") if name.strip()]


def _marks(setting: str) -> dict[str, Any]:
    """Read a variable's property: a position, or a label or mark that our writer keeps there."""
    match = _SETTING.match(setting)
    if match and match[1] == "position":
        return {"position": position_in(match[2])}
    if match is None or not match[1].startswith("hornbeam_"):
        return {}
    field = match[1].removeprefix("hornbeam_")
    if field == "edges":
        words = match[2].split()
        return {field: edges_in(words, len(words) - 1)}
    if field == "experience":
        return {field: numbers_in(match[2].split())}
    try:
        value = json.loads(match[2])
    except (ValueError, RecursionError):
        return {}
    kinds = {"label": str, "role": str, "default": str, "ranked": bool, "mandatory": bool}
    kinds |= {"cost": float, "repair_cost": float, "unit": str}
    if type(value) is kinds.get(field) or (type(value) is int and kinds.get(field) is float):
        return {field: value}
    is_list = isinstance(value, list) and all(isinstance(item, str | None) for item in value)
    return {field: value} if field in ("state_labels", "faults") and is_list else {}


def _skip_table(text: Text) -> Text:
    """Take a table's block unread, as its variables may be declared after it."""
    text.expect("{")
    body = text.copy()
    text.take(_PLAIN_ROWS)
    while not text.accept("}"):
        if not text.more():
            raise body.error("the table that begins here is never closed. Is the file cut short?")
        if _keyword(text) == "property":
            _property(text)
        else:
            text.until(";}")
            text.accept(";")
    return text.span(body.start, text.start - 1)


def _read_table(header: Text, body: Text, draft: Draft) -> bool:
    """Read a table into the draft, and say whether it was a noisy-MAX."""
    child, *parents = _read_header(header.copy(), draft.nodes)
    rows = ConditionalRows(draft.family(header, child, parents))
    is_noisy_max = False
    while body.more():
        if plain := body.take(_PLAIN_ROW):
            if rows.add_plain(plain[1], plain[2]):
                continue
            body.start = plain.start()  # The general rules read the row again.
        keyword = _keyword(body)
        if keyword == "property":
            is_noisy_max |= bool(_NOISY_MAX.match(_property(body)))
        elif keyword == "(":
            label, numbers = _split_at_last_parenthesis(body.until(";"))
            rows.add_named(_names(label, len(parents)), numbers)
        elif keyword == "default":
            rows.add_default(body.until(";"))
        elif keyword == "table" or (keyword == "" and not parents):
            rows.add_child_slowest(body.until(";"))
        elif keyword != ";":
            raise body.unexpected(f"a row, 'table' or 'default' in the table of {child!r}")
        body.accept(";")
    if is_noisy_max:
        rows.finish_as_noisy_max()
    else:
        rows.finish()
    return is_noisy_max


def _read_header(header: Text, declared: Container[str]) -> list[str]:
    """Read the child and then its parents, from `(child | a, b)` or JavaBayes's `("child" "a" "b")`."""
    header.expect("(")
    inside, _ = _split_at_last_parenthesis(header)
    names = []
    while inside.more():
        side = inside.until("|")
        inside.accept("|")
        whole = _between_commas(side)
        names += whole if all(name in declared for name in whole) else side.names()
    if not names:
        raise header.unexpected("the name of a variable")
    return names


def _split_at_last_parenthesis(text: Text) -> tuple[Text, Text]:
    """Split a row into its label and its numbers. Names may hold parentheses, but numbers never do."""
    close = text.content.rfind(")", text.start, text.end)
    if close < 0:
        raise text.error("a parenthesis is never closed.")
    return text.span(text.start, close), text.span(close + 1, text.end)

"""Netica's DNE (DNET-1)."""

import functools
import itertools
import re

import numpy as np

from hornbeam.network.formats.blocks import Body, read_body
from hornbeam.network.formats.draft import Draft, NodeFamily, edges_in, unsupported
from hornbeam.network.formats.text import (
    C_COMMENTS,
    Text,
    is_number,
    position_in,
    whole_number,
    without_comments,
)
from hornbeam.network.model import Network
from hornbeam.network.nodes import Probabilities

_FINDINGS = {"evidence", "evidvalue", "value", "likelihood"}
_NUMBERED_STATE = re.compile(r"#[0-9]+")
_UNDEFINED = re.compile(r"@imposs|@undef|\*|[(,]\s*+,")


def read(source: str, content: str) -> Network:
    text = without_comments(source, content, C_COMMENTS)
    networks = _blocks_of(read_body(text.copy()), "bnet")
    if len(networks) != 1:
        raise text.error(f"expected one 'bnet' block, but found {len(networks)}.")
    _, name, inside = networks[0]
    network = read_body(inside)
    draft = Draft(source)
    draft.name = name
    declared = []
    if parameters := _blocks_of(network, "param"):
        raise parameters[0][0].error(
            "is a fragment of a network, with 'param' nodes that it does not define. "
            "Link it into a whole network in Netica."
        )
    for header, _ in network.blocks:
        # Other kinds of block are skipped, and a utility that was skipped would change the best choice.
        words = [word.lower() for word in header.names(nested=True)]
        if "node" in words[1:-1] and words[0] not in ("define", "node"):
            raise header.unexpected("'node'")
    classes = {header.names(nested=True)[-1]: inside for header, _, inside in _blocks_of(network, "define")}
    for place, name, inside in _blocks_of(network, "node"):
        body = _with_inherited(place, inside, classes)
        kind = body.word("kind").lower() or "nature"
        if kind in ("constant", "assume"):  # These are titles, notes and the parameters of equations.
            continue
        if kind not in ("nature", "decision", "utility"):
            raise unsupported(place, f"the {kind} node {name!r}")
        if "delays" in body.settings and set(body.names("delays")) - {"0"}:
            raise unsupported(place, f"a dynamic network, with a time delay into {name!r}")
        if kind == "utility":
            draft.declare_utility(place, name, label=body.word("title"), position=_position(body))
        else:
            _declare(place, name, body, draft, is_decision=kind == "decision")
        for key in body.settings.keys() & _FINDINGS:
            draft.notice(
                f"the saved finding '{key} = {body.settings[key]}' is not entered as evidence.", name
            )
        declared.append((place, name, inside))
    for place, name, inside in declared:
        body = _with_inherited(place, inside, classes)
        parents = body.names("parents")
        if draft.is_decision(name):  # Its table is the policy that Netica last found.
            draft.inform(place, name, parents)
        elif name in draft.utilities:
            draft.define_utility(place, name, parents, functools.partial(_read_utilities, body))
        else:
            family = draft.family(place, name, parents)
            family.define(_read_table(body, family))
    return draft.network()


def _with_inherited(header: Text, inside: Text, classes: dict[str, Text]) -> Body:
    """Read a node's body. `node A (Sensor)` inherits the settings of `define node Sensor`."""
    body = read_body(inside.copy())
    for name in header.names(nested=True)[2:]:
        if name in classes:
            body.settings = read_body(classes[name].copy()).settings | body.settings
    return body


def _blocks_of(body: Body, kind: str) -> list[tuple[Text, str, Text]]:
    """The header, name and inside of each block of a kind. `node B(A)` is named B."""
    found = []
    for header, inside in body.blocks:
        words = header.names(nested=True)
        if words and words[0].lower() == kind:
            found.append((header, words[1] if len(words) > 1 else "", inside))
    return found


def _entries(body: Body, key: str) -> list[str]:
    """A list with an entry for each state. Netica writes nothing for a title that a state lacks."""
    entries = body.settings[key].entries() if key in body.settings else []
    # After names or levels, which Netica gives to all states or to none, a last comma is only spare.
    return entries[:-1] if key != "statetitles" and entries[-1:] == [""] else entries


def _declare(place: Text, name: str, body: Body, draft: Draft, *, is_decision: bool) -> None:
    names, levels, titles = (_entries(body, key) for key in ("states", "levels", "statetitles"))
    if body.word("discrete").upper() == "FALSE":
        levels = [f"{low} to {high}" for low, high in itertools.pairwise(levels)]
        if not levels and "states" not in body.settings:
            raise unsupported(place, f"the continuous node {name!r}, which has no levels")
    # The states are named by the first of these that the node has.
    states = names or (titles if all(titles) else []) or levels or titles
    states = [state or f"#{number}" for number, state in enumerate(states)]
    if not states:
        states = draft.numbered_states(place, whole_number(body.word("numstates")) or 0)
    if len(titles) == len(states) + 1 and not titles[-1]:  # The list ends in a spare comma.
        titles.pop()
    titles_are_labels = len(titles) == len(states) and titles != states
    draft.declare(
        place,
        name,
        states,
        is_decision=is_decision,
        label=body.word("title"),
        state_labels=[title or None for title in titles] if titles_are_labels else (),
        position=_position(body),
        edges=edges_in(_entries(body, "levels"), len(states)),
    )


def _position(body: Body) -> tuple[float, float] | None:
    centres = (read_body(inside).word("center") for _, _, inside in _blocks_of(body, "visual"))
    return position_in(next(centres, ""))


def _read_utilities(body: Body, what: str, count: int) -> np.ndarray | None:
    """Read a utility's numbers, or None if some are not given. An impossible outcome is forbidden."""
    values = body.settings.get("functable")
    if values is None or "states" in body.settings:
        return None
    span = values.content[values.start : values.end]
    if _UNDEFINED.search(span.replace("@imposs", "0")):
        return None
    is_forbidden = [word == "@imposs" for word in values.copy().items(nested=True)]
    line = values.first_line + values.content.count("\n", 0, values.start)
    numbers = Text.of(values.source, span.replace("@imposs", "0"), line).numbers(what, count)
    return np.where(is_forbidden, -np.inf, numbers)


def _read_table(body: Body, family: NodeFamily) -> Probabilities:
    numbers = body.settings.get("probs") or body.settings.get("functable")
    if numbers is None:
        advice = " Use Equation to Table in Netica." if "equation" in body.settings else ""
        raise family.place.error(f"the node {family.child.name!r} has no table of probabilities.{advice}")
    if undefined := _UNDEFINED.search(numbers.content, numbers.start, numbers.end):
        raise numbers.error(f"{family.what} has entries that are left undefined ({undefined[0]}).")
    if "probs" not in body.settings:
        return _read_function(numbers, body, family)
    first_row = list(itertools.islice(numbers.copy().until(")").items(nested=True), family.size))
    if first_row and len(first_row) == family.size - 1:
        return _read_short_rows(numbers, family)
    return family.read_rows(numbers)


def _read_short_rows(numbers: Text, family: NodeFamily) -> Probabilities:
    """Read a table of an old file, which leaves out the last number of every row."""
    width = family.size - 1
    rows = numbers.numbers(family.what, family.reserve_rows() * width).reshape(-1, width)
    family.notice("each row is one number short, as in old Netica files, so its last state got the rest.")
    with np.errstate(all="ignore"):
        rest = 1 - rows.sum(axis=1)
    # A tiny rest is only rounding, and would make an impossible state possible.
    return np.column_stack([rows, np.where(rest > 1e-12, rest, 0)])


def _read_function(outcomes: Text, body: Body, family: NodeFamily) -> Probabilities:
    """Read the table of a deterministic node.

    A discrete node's outcomes are states, numbers such as `#0`, or levels. A continuous node's are values.
    """
    states, levels = family.child.states, _entries(body, "levels")
    if body.word("discrete").upper() != "FALSE" or _NUMBERED_STATE.search(str(outcomes)):
        index = {f"#{i}": i for i in range(len(states))}
        index |= {level: i for i, level in enumerate(levels[: len(states)])}
        return family.read_outcomes(outcomes, index | {state: i for i, state in enumerate(states)})
    if len(levels) != len(states) + 1 or not all(map(_is_level, levels)):
        raise family.place.error(f"the levels of {family.child.name!r} must be numbers, around each state.")
    edges = np.array(levels, dtype=np.float64)
    values = outcomes.numbers(family.what, family.reserve_rows())[:, np.newaxis]
    low, high = np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:])
    inside = (low <= values) & ((values < high) | ((values == high) & (low == high)))
    # A range holds its lower end, and the highest range its upper end too.
    inside |= ~inside.any(axis=1, keepdims=True) & (values == high)
    return inside.astype(np.float64)


def _is_level(word: str) -> bool:
    return word in ("INFINITY", "-INFINITY") or is_number(word)

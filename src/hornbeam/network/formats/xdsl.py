"""GeNIe's XDSL."""

import itertools
import math
import re
from collections.abc import Container
from dataclasses import replace

import numpy as np

from hornbeam.network.formats import markup
from hornbeam.network.formats.draft import Draft, NodeFamily, edges_in, numbers_in, unsupported
from hornbeam.network.formats.markup import Element
from hornbeam.network.formats.text import position_in
from hornbeam.network.formats.xdsl_time import is_dynamic, read_dynamic
from hornbeam.network.formats.xdsl_utilities import declare_utility, define_utility
from hornbeam.network.model import Network
from hornbeam.network.nodes import NoisyMax, Probabilities

_VARIABLE_NODES = ("cpt", "deterministic", "noisymax", "decision")
_UTILITY_NODES = ("utility", "mau", "maux")
_OTHER_NODES = {"noisyadder": "noisy-adder"}
_NEWEST_AGRUM_TESTED = (3, 3, 1)  # The versions 1.17.2 and 2.2.1 were tested too.
_MAX_WORDS_IN_A_NAME = 20
_SERIAL_CODE = re.compile(r"F\d+")  # GeNIe numbers the states of a diagnostic model so, in their `label`.


def read(source: str, content: str, parent_order: str | None = None) -> Network:
    root = markup.parse(source, content)
    elements = root.only("nodes").children
    _refuse_other_models(root, elements)
    extensions = [element for section in root.all("extensions") for element in section.descendants()]
    drawn = {element.attributes.get("id"): element for element in extensions if element.tag == "node"}
    draft = Draft(source)
    about = next((element.attributes for element in extensions if element.tag == "genie"), {})
    draft.name = about.get("name") or root.attributes.get("id", "")
    for element in elements:
        if element.tag in _VARIABLE_NODES:
            _declare(element, drawn.get(_id(element)), draft, is_own=about.get("app") == "Hornbeam")
        else:
            declare_utility(element, _id(element), drawn.get(_id(element)), draft)
    longest = min(max((len(name.split()) for name in draft.nodes), default=1), _MAX_WORDS_IN_A_NAME)
    for element in elements:
        listed = element.first("parents")
        parents = _names_among(listed.text.names(), draft.nodes, longest) if listed else []
        has_order = element.tag in ("cpt", "utility") and len(parents) > 1
        if has_order and _is_reversed(element, about, parent_order, draft):
            parents.reverse()
        if element.tag == "decision":
            draft.inform(element.text, _id(element), parents)
            continue
        if element.tag in _UTILITY_NODES:
            define_utility(element, _id(element), parents, draft)
            continue
        family = draft.family(element.text, _id(element), parents)
        family.define(_read_table(element, family))
    for section in root.all("observationcost"):
        for element in section.all("node"):
            _read_cost(element, draft)
    return read_dynamic(root, draft, _read_table) if is_dynamic(root) else draft.network()


def _read_table(element: Element, family: NodeFamily) -> Probabilities | NoisyMax:
    if element.tag == "cpt":
        return family.read_rows(element.only("probabilities").text)
    if element.tag == "deterministic":
        return family.read_outcomes(element.only("resultingstates").text)
    return _read_noisy_max(element, family)


def _names_among(words: list[str], known: Container[str], longest: int) -> list[str]:
    """Join words into declared ids, longest first. pgmpy lists ids that hold spaces unquoted."""
    names, start = [], 0
    while start < len(words):
        counts = range(min(longest, len(words) - start), 1, -1)
        count = next((n for n in counts if " ".join(words[start : start + n]) in known), 1)
        names.append(" ".join(words[start : start + count]))
        start += count
    return names


def _is_reversed(element: Element, about: dict[str, str], parent_order: str | None, draft: Draft) -> bool:
    """Whether the first parent changes fastest in a table, as it does in the files that aGrUM writes."""
    writer = about.get("app", "")
    if parent_order or not writer.startswith("aGrUM"):
        return parent_order == "agrum"
    if tuple(map(int, re.findall(r"[0-9]{1,9}", writer)[:3])) > _NEWEST_AGRUM_TESTED:
        raise element.text.error(
            f"{writer} wrote this file. Older versions let the first parent change fastest, and GeNIe the "
            "last. Say which holds with parent_order (--parent-order): agrum or standard."
        )
    draft.notice(
        "the first parent was taken to change fastest, as aGrUM, which wrote this file, has it. If pyAgrum "
        "only loaded and saved a GeNIe file, that is wrong: pass parent_order='standard' (--parent-order).",
        _id(element),
    )
    return True


def _refuse_other_models(root: Element, elements: list[Element]) -> None:
    others = [element for element in elements if element.tag not in (*_VARIABLE_NODES, *_UTILITY_NODES)]
    if others:
        kinds = list(dict.fromkeys(_OTHER_NODES.get(other.tag, other.tag) for other in others))[:8]
        raise unsupported(others[0].text, f"{', '.join(kinds)} nodes, such as {_id(others[0])!r}")
    if is_dynamic(root) and (
        other := next((e for e in elements if e.tag in ("decision", *_UTILITY_NODES)), None)
    ):
        raise unsupported(other.text, f"both steps of time and the {other.tag} node {_id(other)!r}")


def _id(element: Element) -> str:
    if "id" not in element.attributes:
        raise element.text.error(f"<{element.tag}> has no id.")
    return element.attributes["id"].strip()


def _declare(element: Element, drawn: Element | None, draft: Draft, *, is_own: bool) -> None:
    name, states = _id(element), element.all("state")
    properties = {item.attributes.get("id"): str(item) for item in element.all("property")}
    labels = [drawn.text_of("name") if drawn else "", properties.get("KI_LONGNAME")]
    role = element.attributes.get("diagtype")

    # States that stand for intervals or point values need no ids, nor even elements.
    ends, points = (element.text_of(tag).split() for tag in ("intervals", "pointvalues"))
    values = [f"{low} to {high}" for low, high in itertools.pairwise(ends)] or points
    ids = [state.attributes.get("id", "").strip() for state in states]
    names = [each or f"State{i}" for i, each in enumerate(ids)] or values
    state_labels = [state.attributes.get("label") for state in states]
    if not is_own:
        state_labels = [None if _SERIAL_CODE.fullmatch(label or "") else label for label in state_labels]
    if len(values) == len(ids) and not any(ids):
        state_labels = [label or value for label, value in zip(state_labels, values, strict=True)]

    def is_set(holder: Element, mark: str) -> bool:
        return holder.attributes.get(mark, "").lower() in ("true", "1")

    def marked(mark: str) -> list[str]:
        return list(itertools.compress(names, (is_set(state, mark) for state in states)))

    draft.declare(
        element.text,
        name,
        names,
        is_decision=element.tag == "decision",
        label=next((label for label in labels if label and label != name), None),
        state_labels=state_labels,
        role={"target": "target", "fault": "target", "observation": "observation"}.get(role or ""),
        faults=marked("fault"),
        default=next(iter(marked("default")), None),
        ranked=role in (None, "auxiliary") or is_set(element, "ranked"),
        mandatory=is_set(element, "mandatory"),
        position=position_in(drawn.text_of("position")) if drawn else None,
        edges=edges_in(ends or properties.get("hornbeam_edges", "").split(), len(names)),
        noisy_or=numbers_in(properties.get("hornbeam_noisy_or", "").split()),
        repair_cost=_repair_cost(element),
        unit=properties.get("hornbeam_unit"),
        experience=numbers_in(properties.get("hornbeam_experience", "").split()),
    )


def _repair_cost(element: Element) -> float | None:
    for item in element.all("property"):
        if item.attributes.get("id") == "hornbeam_repair_cost":
            if str(item.text).strip() == "inf":
                return math.inf
            return float(item.text.numbers(f"the repair cost of {_id(element)!r}", 1)[0])
    return None


def _read_cost(element: Element, draft: Draft) -> None:
    """Read what observing a variable costs.

    GeNIe has a cost for each combination of some other variables' states. A negative one is only a flag.
    """
    name, text = _id(element), element.only("cost").text
    if name in draft.utilities:
        return
    if name not in draft.nodes:
        raise element.text.error(f"the variable {name!r} has a cost, but is not declared.")
    costs = text.numbers(f"<cost> of {name!r}", len(text.copy().names()))
    costs = costs[costs >= 0]
    if len(costs):
        draft.nodes[name] = replace(draft.nodes[name], cost=float(costs.mean()))
        if costs.min() < costs.max():
            draft.notice("a cost that depends on other variables was replaced by its average.", name)


def _read_noisy_max(element: Element, family: NodeFamily) -> NoisyMax:
    """Read a noisy-MAX.

    Column j of a parent's parameters belongs to the parent's state `strengths[j]`, and the leak comes last.
    """
    sizes, name = family.shape[:-1], family.child.name
    n_entries = (sum(sizes) + 1) * family.size
    family.draft.reserve(family.place, n_entries)
    columns = element.only("parameters").text.numbers(f"<parameters> of {name!r}", n_entries)
    columns = columns.reshape(-1, family.size)
    listed = element.first("strengths")
    strengths = listed.text.numbers(f"<strengths> of {name!r}", sum(sizes)) if listed else None
    effects, start = [], 0
    for parent, size in zip(family.parents, sizes, strict=True):
        states = np.arange(size) if strengths is None else strengths[start : start + size]
        if not np.array_equal(np.sort(states), np.arange(size)):
            raise element.text.error(f"<strengths> of {name!r} must list each state of {parent.name!r} once.")
        effects.append(columns[start + np.argsort(states)])
        start += size
    return NoisyMax(effects, leak=columns[-1])

"""GeNIe's XDSL."""

import itertools
from dataclasses import replace

import numpy as np

from hornbeam.network.formats import markup
from hornbeam.network.formats.draft import Draft, NodeFamily, unsupported
from hornbeam.network.formats.markup import Element
from hornbeam.network.formats.text import position_in
from hornbeam.network.model import Network
from hornbeam.network.nodes import NoisyMax

_CHANCE_NODES = ("cpt", "deterministic", "noisymax")
_OTHER_NODES = {"mau": "multi-attribute utility", "noisyadder": "noisy-adder"}


def read(source: str, content: str) -> Network:
    root = markup.parse(source, content)
    elements = root.only("nodes").children
    _refuse_other_models(root, elements)
    extensions = [element for section in root.all("extensions") for element in section.descendants()]
    drawn = {element.attributes.get("id"): element for element in extensions if element.tag == "node"}
    draft = Draft(source)
    about = next((element.attributes for element in extensions if element.tag == "genie"), {})
    draft.name = about.get("name") or root.attributes.get("id", "")
    for element in elements:
        _declare(element, drawn.get(_id(element)), draft)
    for element in elements:
        listed = element.first("parents")
        parents = listed.text.names() if listed else []
        if about.get("app", "").startswith("aGrUM") and element.tag == "cpt" and len(parents) > 1:
            parents.reverse()  # As seen in pyAgrum 1.17.2, 2.2.1 and 3.3.1.
            draft.notice(
                "the first parent was taken to change fastest, as aGrUM, which wrote this file, has it. "
                "For GeNIe's order, remove the attribute 'app'.",
                _id(element),
            )
        family = draft.family(element.text, _id(element), parents)
        if element.tag == "cpt":
            family.define(family.read_rows(element.only("probabilities").text))
        elif element.tag == "deterministic":
            family.define(family.read_outcomes(element.only("resultingstates").text))
        else:
            family.define(_read_noisy_max(element, family))
    for section in root.all("observationcost"):
        for element in section.all("node"):
            _read_cost(element, draft)
    return draft.network()


def _refuse_other_models(root: Element, elements: list[Element]) -> None:
    others = [element for element in elements if element.tag not in _CHANCE_NODES]
    if others:
        kinds = list(dict.fromkeys(_OTHER_NODES.get(other.tag, other.tag) for other in others))[:8]
        raise unsupported(others[0].text, f"{', '.join(kinds)} nodes, such as {_id(others[0])!r}")
    for element in root.all("dynamic") + [node for node in elements if "dynamic" in node.attributes]:
        raise unsupported(element.text, "a dynamic network, with time slices; unroll it in GeNIe first")


def _id(element: Element) -> str:
    if "id" not in element.attributes:
        raise element.text.error(f"<{element.tag}> has no id.")
    return element.attributes["id"].strip()


def _declare(element: Element, drawn: Element | None, draft: Draft) -> None:
    name, states = _id(element), element.all("state")
    properties = {item.attributes.get("id"): str(item) for item in element.all("property")}
    labels = [drawn.text_of("name") if drawn else "", properties.get("KI_LONGNAME")]
    role = element.attributes.get("diagtype")

    # States that stand for intervals or point values need no ids.
    names = [state.attributes.get("id", "").strip() or f"State{i}" for i, state in enumerate(states)]

    def marked(mark: str) -> list[str]:
        flags = (state.attributes.get(mark, "").lower() in ("true", "1") for state in states)
        return list(itertools.compress(names, flags))

    draft.declare(
        element.text,
        name,
        names,
        label=next((label for label in labels if label and label != name), None),
        state_labels=[state.attributes.get("label") for state in states],
        role={"target": "target", "fault": "target", "observation": "observation"}.get(role or ""),
        faults=marked("fault"),
        default=next(iter(marked("default")), None),
        ranked=role != "observation" or element.attributes.get("ranked", "").lower() in ("true", "1"),
        position=position_in(drawn.text_of("position")) if drawn else None,
    )


def _read_cost(element: Element, draft: Draft) -> None:
    """GeNIe has a cost for each combination of some other variables' states, and a negative one is a flag."""
    name, text = _id(element), element.only("cost").text
    if name not in draft.nodes:
        raise element.text.error(f"the variable {name!r} has a cost, but is not declared.")
    costs = text.numbers(f"<cost> of {name!r}", len(text.copy().names()))
    if len(costs := costs[costs >= 0]):
        draft.nodes[name] = replace(draft.nodes[name], cost=float(costs.mean()))
        if costs.min() < costs.max():
            draft.notice("a cost that depends on other variables was replaced by its average.", name)


def _read_noisy_max(element: Element, family: NodeFamily) -> NoisyMax:
    """Column j of a parent's parameters belongs to the parent's state `strengths[j]`; the leak is last."""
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

"""Variables and states as people read them: by their labels, where those say more than their names."""

import re
import weakref
from collections import Counter
from collections.abc import Mapping
from typing import Any

from hornbeam.display import counted
from hornbeam.network.model import Network

_MAX_OBSERVATIONS_IN_BRIEF = 3
_NUMBERED_STATE = re.compile(r"(?i)(s|state)_?\d+")
_WORDS: "weakref.WeakKeyDictionary[Network, dict[tuple[str, str], str]]" = weakref.WeakKeyDictionary()
_TITLES: "weakref.WeakKeyDictionary[Network, dict[str, str]]" = weakref.WeakKeyDictionary()


def title_of(network: Network, name: str) -> str:
    """A variable's label, or else its name. It has both if other variables share the label."""
    if network not in _TITLES:
        uses = Counter(node.label for node in network.nodes)
        _TITLES[network] = {
            node.name: node.label if uses[node.label] == 1 else f"{node.label} ({node.name})"
            for node in network.nodes
            if node.label and _letters(node.label) != _letters(node.name)
        }
    return _TITLES[network].get(name, name)


def title_and_name(network: Network, name: str) -> str:
    """A variable's title with the name that the reader may want to type: `Gate Unit R (n24)`."""
    title = title_of(network, name)
    return title if title == name or title.endswith(f"({name})") else f"{title} ({name})"


def state_in_words(network: Network, name: str, value: Any) -> str:
    """A state, a list of states or `{state: likelihood}` as text, with any labels."""
    if isinstance(value, Mapping):
        weights = (f"{state_in_words(network, name, state)} {weight:.3g}" for state, weight in value.items())
        return f"({', '.join(weights)})"
    if not isinstance(value, str):
        return " or ".join(state_in_words(network, name, state) for state in value)
    node = network[name]
    if node.state_labels and (label := node.state_labels[node.states.index(value)]):
        return label
    # A name such as s0 says nothing, so the marks speak for it.
    if (node.faults or value == node.default) and _NUMBERED_STATE.fullmatch(value):
        return f"{'faulty' if value in node.faults else 'normal'} ({value})"
    return value


def in_words(network: Network, states: Mapping[str, Any]) -> str:
    """An assignment or evidence as text, such as `Battery=flat, Fuel tank=empty`."""
    return ", ".join(each_in_words(network, states))


def each_in_words(network: Network, states: Mapping[str, Any]) -> list[str]:
    """The same as `in_words`, with one text for each variable."""
    known, texts = _WORDS.get(network) or _WORDS.setdefault(network, {}), []
    for name, value in states.items():
        is_state = isinstance(value, str)
        if not (is_state and (text := known.get((name, value)))):
            text = f"{title_of(network, name)}={state_in_words(network, name, value)}"
            if is_state:
                known[name, value] = text
        texts.append(text)
    return texts


def evidence_in_brief(network: Network, evidence: Mapping[str, Any]) -> str:
    """The evidence for a title or a headline: a few observations in words, or else their number."""
    if not evidence:
        return "no evidence"
    if len(evidence) > _MAX_OBSERVATIONS_IN_BRIEF:
        return counted(len(evidence), "observation")
    return in_words(network, evidence)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))

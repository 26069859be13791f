"""Reading evidence, targets and costs as they are typed on the command line."""

import re
from collections.abc import Sequence
from typing import Any

from hornbeam.errors import InputError, errors_at
from hornbeam.files import read_text
from hornbeam.network.formats.text import is_number
from hornbeam.network.model import Network, has_state, intervals_of_variable, state_index, variable_index

NamedTargets = dict[str, list[str] | None]

_MAX_TARGETS_BYTES = 2**24


def parse_evidence(network: Network, texts: Sequence[str], evidence_file: str | None) -> dict[str, Any]:
    """Read `NAME=STATE`, `NAME=STATE,STATE` and `NAME=STATE:LIKELIHOOD,...`, after a UAI evidence file."""
    evidence: dict[str, Any] = {}
    if evidence_file is not None:
        from hornbeam.network.formats.api import read_uai_evidence

        cases = read_uai_evidence(evidence_file, network)
        if len(cases) != 1:
            raise InputError(f"{evidence_file}: holds {len(cases):,} cases, and this command takes one.")
        evidence.update(cases[0])
    for text in texts:
        label, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"The evidence {text!r} needs the form NAME=STATE.")
        variable = variable_index(network, _trimmed_name(network, label))
        name, observed = network.names[variable], _states(network, variable, value)
        if evidence.setdefault(name, observed) != observed:
            raise InputError(f"{name!r} is observed twice. For either of two states, write {name}=ONE,OTHER.")
    return evidence


def parse_targets(network: Network, texts: Sequence[str], file: str | None = None) -> NamedTargets | None:
    """Read `NAME` and `NAME=STATE,STATE`. None stands for the default states, or the default targets."""
    targets: NamedTargets = {}
    if file is not None:
        lines = read_text(file, limit=_MAX_TARGETS_BYTES).splitlines()
        for number, line in enumerate(map(str.strip, lines), 1):
            if line and (line in network or not line.startswith("#")):
                with errors_at(f"{file}, line {number}"):
                    _add_target(network, targets, line)
        if not targets:
            raise InputError(f"{file}: names no target. Put one variable on each line.")
    for text in texts:
        _add_target(network, targets, text)
    return targets or None


def parse_costs(network: Network, texts: Sequence[str], *, flag: str = "--cost") -> dict[str, float]:
    """Read `NAME=NUMBER`."""
    costs: dict[str, float] = {}
    for text in texts:
        label, _, number = text.rpartition("=")
        if not label or not (is_number(number.strip()) or number.strip() == "inf"):
            raise InputError(f"{flag} needs the form NAME=NUMBER, not {text!r}.")
        if costs.setdefault(name := _trimmed_name(network, label), float(number)) != float(number):
            raise InputError(f"{flag} gives {name!r} two costs.")
    return costs


def _add_target(network: Network, targets: NamedTargets, text: str) -> None:
    label, equals, value = (text, "", "") if text in network else text.partition("=")
    variable = variable_index(network, _trimmed_name(network, label))
    states = _listed(network, variable, value) if equals else []
    for state in states:
        state_index(network, variable, state)
    name = network.names[variable]
    earlier = targets.get(name, [])
    # A target that is once named without states keeps its default states.
    targets[name] = earlier + states if equals and earlier is not None else None


def _trimmed_name(network: Network, text: str) -> str:
    return text if text in network else text.strip()


def _listed(network: Network, variable: int, text: str) -> list[str]:
    """Split a list of states at its commas, unless the whole text is the name of a state."""
    # The comma of a number such as 1,500 separates no states, so `explain` gets the number, and refuses it.
    parts, node = [part.strip() for part in text.split(",")], network.nodes[variable]
    if text not in node.states and set(parts) <= {*node.states, *node.state_labels}:
        return parts
    is_number_with_comma = intervals_of_variable(network, variable) and re.search(r"\d,\d{3}\b", text)
    return [text] if has_state(network, variable, text) or is_number_with_comma else parts


def _states(network: Network, variable: int, text: str) -> str | list[str] | dict[str, float]:
    """Read what follows the equals sign: a state, several states, or a likelihood for each state."""
    parts = _listed(network, variable, text)
    if not all(":" in part and not has_state(network, variable, part) for part in parts):
        return parts if len(parts) > 1 else parts[0]
    try:
        likelihoods = {state: float(number) for state, _, number in (part.rpartition(":") for part in parts)}
    except ValueError:
        return text
    if len(likelihoods) < len(parts):
        raise InputError(f"The likelihood {text!r} names a state twice.")
    return likelihoods

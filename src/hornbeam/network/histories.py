"""The histories in an unrolled network: the copies of one variable, each a parent of the next.

They are told by their names or labels, such as "pump[3]", so they survive any file format.
"""

import re
import weakref
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hornbeam.network.model import Network
from hornbeam.network.nodes import Node, NoisyMax

_AT_STEP = re.compile(r"(.+)\[(-?[0-9]{1,18})\]", re.DOTALL)


class History(NamedTuple):
    """One variable through time."""

    steps: range
    variables: list[int]  # its copy at each step
    has_lasting_faults: bool  # It marks faults, and never leaves them.


_HISTORIES: "weakref.WeakKeyDictionary[Network, dict[int, History]]" = weakref.WeakKeyDictionary()


def histories_of(network: Network) -> dict[int, History]:
    """The history of each variable that is part of one."""
    if network not in _HISTORIES:
        copies: dict[str, dict[int, int]] = {}
        for variable, node in enumerate(network.nodes):
            if match := _AT_STEP.fullmatch(node.name) or _AT_STEP.fullmatch(node.label or ""):
                copies.setdefault(match[1], {})[int(match[2])] = variable
        found = filter(None, (_history(network, each) for each in copies.values()))
        _HISTORIES[network] = {variable: history for history in found for variable in history.variables}
    return _HISTORIES[network]


def superseded_faults(network: Network) -> set[int]:
    """The earlier copies of permanent faults, which the last copy makes redundant."""
    return {
        variable
        for variable, history in histories_of(network).items()
        if history.has_lasting_faults and variable != history.variables[-1]
    }


def at_all_steps(network: Network, unrolled: Network, targets: Mapping[str, Any]) -> dict[str, Any]:
    """Put its copies in place of each target of a dynamic network that is named without a step.

    As among the default targets, a lasting fault needs only its last copy.
    """
    superseded, found = superseded_faults(unrolled), {}
    for name, states in targets.items():
        if name in unrolled or name not in network:
            found[name] = states
            continue
        for variable, copy in enumerate(unrolled.names):
            if copy.rpartition("[")[0] == network[name].name and (states or variable not in superseded):
                found[copy] = states
    return found


def never_leaves(network: Network, variables: list[int], states: Collection[str]) -> bool:
    """Whether successive copies of a variable, once among some states, stay among them."""
    nodes = [network.nodes[variable] for variable in variables]
    return all(_stays(earlier, later, states) for earlier, later in pairwise(nodes))


def _history(network: Network, copies: dict[int, int]) -> History | None:
    steps = range(min(copies), min(copies) + len(copies))
    if len(steps) < 2 or max(copies) != steps[-1]:
        return None
    variables = [copies[step] for step in steps]
    nodes = [network.nodes[variable] for variable in variables]
    if nodes[-2].name not in nodes[-1].parents or any(node.states != nodes[0].states for node in nodes):
        return None
    faults = nodes[-1].faults
    are_alike = all((node.faults, node.role) == (faults, nodes[-1].role) for node in nodes)
    return History(steps, variables, bool(faults) and are_alike and never_leaves(network, variables, faults))


def _stays(earlier: Node, later: Node, states: Collection[str]) -> bool:
    if earlier.name not in later.parents:
        return False
    axis, among = later.parents.index(earlier.name), np.array([state in states for state in later.states])
    if not isinstance(later.table, NoisyMax):
        return not later.table.compress(among, axis)[..., ~among].any()
    # Other causes can only make the outcome more severe, which is an earlier state.
    return not later.table.effects[axis][among][:, ~among].any() and bool(among[: among.sum()].all())

"""What a variable's marks and the names of its states say about them. The words are in lower case."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.network.nodes import Node

POOLED = "(other)"  # the last state of a learnt variable that had rare levels, or too many

NORMAL_WORDS = frozenset(
    {"normal", "nominal", "ok", "okay", "good", "fine", "healthy", "intact", "pass", "passed"}
    | {"working", "works", "functional", "functioning", "operational"}
)
# These can be faults too, as in `power=no`.
ABSENCE_WORDS = frozenset({"none", "no", "absent", "false", "negative"})


def declared_faults(node: Node) -> NDArray[np.bool_] | None:
    """The states that are marked as faults, or else all but the default. None if there is neither mark."""
    if node.faults:
        return np.isin(node.states, node.faults)
    return None if node.default is None else np.not_equal(node.states, node.default)


def named_as(node: Node, words: frozenset[str]) -> NDArray[np.bool_]:
    """Which states have one of these words for a name."""
    return np.array([state.casefold() in words for state in node.states])

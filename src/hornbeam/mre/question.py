"""A checked question for `explain`: the case, the targets and the options."""

from typing import NamedTuple

from hornbeam.inference.cache import cache_of
from hornbeam.inference.case import Case
from hornbeam.mre.methods import Method
from hornbeam.network.evidence import ChosenTargets, marks_only_usual_states
from hornbeam.network.model import Network
from hornbeam.network.nodes import Node


class ExplainOptions(NamedTuple):
    """The options of `explain`, which a follow-up question inherits."""

    k: int
    max_size: int | None
    min_posterior: float | str
    method: Method | None
    faults_only: bool | str
    skip_implied: bool
    memory_mb: float


class Question(NamedTuple):
    case: Case
    chosen: ChosenTargets
    options: ExplainOptions

    def guesses_targets(self) -> bool:
        """Whether neither the user nor the network names the possible causes."""
        is_named = self.chosen is not None or self.options.faults_only is True
        return not (is_named or marked_variables(self.case.network))

    def is_unmarked(self) -> bool:
        """Whether the possible causes are guessed from the arcs.

        The arcs of a network that was learnt without directions do not run from causes to effects.
        """
        return self.guesses_targets() and not marks_only_usual_states(self.case.network)


def marked_variables(network: Network) -> frozenset[int]:
    return cache_of(network).plans.get(
        "marked", lambda: frozenset(v for v, node in enumerate(network.nodes) if is_marked(node))
    )


def is_marked(node: Node) -> bool:
    """Whether the network marks a variable as a possible cause.

    GeNIe lets an observation have a fault state, which says only that it is abnormal.
    """
    return node.role == "target" or (bool(node.faults) and node.role != "observation")

"""A checked question for `explain`: the case, the targets and the options."""

from collections.abc import Iterable
from typing import NamedTuple

from hornbeam.inference.case import Case
from hornbeam.mre.methods import Method
from hornbeam.network.evidence import ChosenTargets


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

    def assumes_faults(self, targets: Iterable[int]) -> bool:
        """Whether any of the targets has no faults that are marked or named."""
        nodes, named = self.case.network.nodes, self.chosen or {}
        return any(not nodes[target].faults and named.get(target) is None for target in targets)

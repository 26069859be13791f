"""What to observe next: each variable's expected information about the faults, for its cost."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hornbeam.checks import real_number
from hornbeam.errors import InputError
from hornbeam.inference.case import Case
from hornbeam.inference.events import joint_posteriors
from hornbeam.jit.simd import Floats
from hornbeam.mre.factor import DIGITS_RANKED
from hornbeam.mre.question import Question
from hornbeam.mre.suspects import Suspect
from hornbeam.network.evidence import allowed_states, variables_named
from hornbeam.network.histories import superseded_faults
from hornbeam.network.model import variable_index

NEGLIGIBLE_BITS = 5e-4

_MAX_FAULTS = 6  # Each combination of these faults holding or not is one query of a circuit.


@dataclass(frozen=True)
class NextTest:
    """An unobserved variable, with what observing it is expected to tell.

    Attributes:
        variable: The variable's name.
        bits: Its mutual information with which of the six least certain suspects hold.
        outcomes: `{state: probability}` given the evidence so far.
        cost: What observing it costs. It is 1 where none is given.
        sampled: Whether `bits` and `outcomes` are estimates, because exact ones would take too much memory.
    """

    variable: str
    bits: float
    outcomes: dict[str, float]
    cost: float
    sampled: bool

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return asdict(self)


def next_tests(
    question: Question,
    suspects: Sequence[Suspect],
    among: str | Iterable[str] | None,
    costs: Mapping[str, float] | None,
) -> list[NextTest]:
    """Rank the candidates by their mutual information with the least certain suspects, for their cost."""
    case = question.case
    given_costs = _checked_costs(case, costs)
    candidates = _candidates(question, among, given_costs)
    suspects = [each for each in suspects if not case.is_known(variable_index(case.network, each.variable))]
    if not candidates or not suspects:
        return []
    least_certain = sorted(suspects, key=_certainty)[:_MAX_FAULTS]
    faults = [case.unobserved_states({each.variable: each.state}, "faults") for each in least_certain]
    items = case.items([*candidates, *(variable for fault in faults for variable in fault)])
    joint = joint_posteriors(case, items, faults)
    tests = []
    for variable in candidates:
        node, table = case.network.nodes[variable], joint.table[:, items.span(variable)]
        bits = _entropy(table.sum(axis=0)) + _entropy(table.sum(axis=1)) - _entropy(table)
        outcomes = dict(zip(node.states, (table.sum(axis=0) / table.sum()).tolist(), strict=True))
        cost = given_costs.get(variable, 1.0 if node.cost is None else node.cost)
        tests.append(
            NextTest(node.name, max(0.0, round(bits, DIGITS_RANKED)), outcomes, cost, joint.is_sampled)
        )
    return sorted(tests, key=_worth, reverse=True)


def _certainty(suspect: Suspect) -> float:
    """A sort key that puts first the suspects whose posteriors are nearest to a half."""
    return -round(min(suspect.posterior, 1 - suspect.posterior), DIGITS_RANKED)


def _worth(test: NextTest) -> tuple[float, float]:
    """A sort key of a test's bits for its cost. A free test is worth most, unless it tells nothing."""
    if test.bits <= NEGLIGIBLE_BITS:
        return 0.0, test.bits
    return (test.bits / test.cost if test.cost else math.inf), test.bits


def _checked_costs(case: Case, costs: Mapping[str, float] | None) -> dict[int, float]:
    if not isinstance(costs, Mapping | None):
        raise InputError("costs must map variables to numbers, such as {'xray': 80}.")
    return {
        variable_index(case.network, name): real_number(f"The cost of {name!r}", cost, low=0, closed="low")
        for name, cost in (costs or {}).items()
    }


def _candidates(question: Question, among: str | Iterable[str] | None, priced: Collection[int]) -> list[int]:
    case = question.case
    nodes = case.network.nodes
    if among is not None:
        return [variable for variable in variables_named(case.network, among) if not case.is_known(variable)]
    unobserved = sorted(set(range(len(nodes))) - case.observations.keys() - superseded_faults(case.network))
    targets = allowed_states(case.network, question.chosen, {}, faults_only=question.options.faults_only)
    if case.network.observations:
        tests = [v for v in unobserved if nodes[v].role == "observation" and nodes[v].ranked]
    else:
        # Whoever could look at a target would not need a diagnosis, so that is the last resort.
        tests = [v for v in unobserved if v not in targets] or unobserved
    # A target that has an observation cost can be tested.
    return sorted(
        {*tests, *(v for v in unobserved if v in targets and (v in priced or nodes[v].cost is not None))}
    )


def _entropy(probabilities: Floats) -> float:
    positive = probabilities[probabilities > 0]
    return float(-(positive * np.log2(positive)).sum())

"""What to observe next: each variable's expected information about the faults, for its cost."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hornbeam.checks import real_number
from hornbeam.errors import InputError
from hornbeam.inference.case import Case
from hornbeam.inference.items import Items
from hornbeam.inference.sampling import posterior_draws
from hornbeam.jit.simd import Floats
from hornbeam.mre.faults import Suspect
from hornbeam.network.evidence import variables_named
from hornbeam.network.model import variable_index

NEGLIGIBLE_BITS = 5e-4

_MAX_FAULTS = 6  # Each combination of them holding or not takes a lane.
_DRAWS = 20_000
_DIGITS_RANKED = 12


@dataclass(frozen=True)
class NextTest:
    """An unobserved variable, with what observing it is expected to tell.

    Attributes:
        variable: The variable's name.
        bits: Its mutual information with which of the six least certain suspects hold.
        outcomes: `{state: probability}` given the evidence so far.
        cost: What observing it costs. It is 1 where none is given.
    """

    variable: str
    bits: float
    outcomes: dict[str, float]
    cost: float

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return asdict(self)


def next_tests(
    case: Case,
    targets: Collection[str],
    suspects: Sequence[Suspect],
    among: str | Iterable[str] | None,
    costs: Mapping[str, float] | None,
) -> list[NextTest]:
    network, prices = case.network, _prices(case, costs)
    candidates = _candidates(case, among, targets)
    if not candidates or not suspects:
        return []
    doubtful = sorted(
        suspects, key=lambda each: -round(min(each.posterior, 1 - each.posterior), _DIGITS_RANKED)
    )
    faults = [
        case.unobserved_states({each.variable: each.state}, "faults") for each in doubtful[:_MAX_FAULTS]
    ]
    items = case.items([*candidates, *(variable for fault in faults for variable in fault)])
    joint, tests = _joint(case, items, faults), []
    for variable in candidates:
        node, table = network.nodes[variable], joint[:, items.span(variable)]
        bits = _entropy(table.sum(axis=0)) + _entropy(table.sum(axis=1)) - _entropy(table)
        outcomes = dict(zip(node.states, (table.sum(axis=0) / table.sum()).tolist(), strict=True))
        cost = prices.get(variable, 1.0 if node.cost is None else node.cost)
        tests.append(NextTest(node.name, max(0.0, round(bits, _DIGITS_RANKED)), outcomes, cost))
    return sorted(tests, key=_worth, reverse=True)


def _worth(test: NextTest) -> tuple[float, float]:
    """Bits for the cost. A free test comes first, unless it tells nothing."""
    if test.bits <= NEGLIGIBLE_BITS:
        return 0.0, test.bits
    return test.bits / test.cost if test.cost else math.inf, test.bits


def _prices(case: Case, costs: Mapping[str, float] | None) -> dict[int, float]:
    if not isinstance(costs, Mapping | None):
        raise InputError("costs must map variables to numbers, such as {'xray': 80}.")
    return {
        variable_index(case.network, name): real_number(f"The cost of {name!r}", cost, low=0, closed="low")
        for name, cost in (costs or {}).items()
    }


def _candidates(case: Case, among: str | Iterable[str] | None, targets: Collection[str]) -> list[int]:
    nodes = case.network.nodes
    if among is not None:
        return [variable for variable in variables_named(case.network, among) if not case.is_known(variable)]
    unobserved = [variable for variable in range(len(nodes)) if variable not in case.observations]
    if case.network.observations:
        return [v for v in unobserved if nodes[v].role == "observation" and nodes[v].ranked]
    # Whoever could look at a target would not need a diagnosis, so that is the last resort.
    return [v for v in unobserved if nodes[v].name not in targets] or unobserved


def _joint(case: Case, items: Items, faults: Sequence[Mapping[int, int]]) -> Floats:
    """(patterns, items): each item's posterior together with just those faults that are the row's bits."""
    if not case.circuits_are_quick(items):
        return _sampled_joint(case, items, faults)
    # A row first requires the faults of its bits; inclusion and exclusion then rules the others out.
    events = items.indicators([()])
    for indicators in items.indicators([items.entry(fault) for fault in faults]):
        events = np.vstack([events, events * indicators])
    joint = case.joint_posteriors(items, events)
    for bit in range(len(faults)):
        pairs = joint.reshape(-1, 2, 1 << bit, len(items))
        pairs[:, 0] -= pairs[:, 1]
    return joint.clip(min=0)


def _sampled_joint(case: Case, items: Items, faults: Sequence[Mapping[int, int]]) -> Floats:
    states, weights, _ = posterior_draws(case, items.variables, _DRAWS)
    pattern = sum((states[v] == s) << bit for bit, fault in enumerate(faults) for v, s in fault.items())
    return np.hstack(
        [
            np.bincount(pattern * size + states[variable], weights, size << len(faults)).reshape(-1, size)
            for variable, size in zip(items.variables, np.diff(items.firsts).tolist(), strict=True)
        ]
    )


def _entropy(probabilities: Floats) -> float:
    positive = probabilities[probabilities > 0]
    return float(-(positive * np.log2(positive)).sum())

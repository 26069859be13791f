"""The likeliest steps of a plan, numbered so that each points to the next."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

from hornbeam.decisions.repairs.policy import PlanNode
from hornbeam.decisions.repairs.task import Action, RepairTask

MAX_STEPS = 100
SOLVED, NO_REPAIR, BEYOND = "solved", "no repair", "beyond"


class Exit(NamedTuple):
    """What follows one result of a step."""

    state: int
    chance: float
    to: int | str  # a step's number; or SOLVED, NO_REPAIR, or BEYOND for a step that the chart leaves out


class ChartStep(NamedTuple):
    number: int
    action: Action
    chance: float  # of reaching it
    exits: list[Exit]

    def to_dict(self, task: RepairTask) -> dict[str, Any]:
        nodes = task.case.network.nodes
        states = nodes[task.seen_variable(self.action)].states
        return {
            "number": self.number,
            "kind": self.action.kind,
            "variable": task.name(self.action.variable),
            "cost": task.cost(self.action),
            "chance": self.chance,
            "then": {states[each.state]: each.to for each in self.exits},
        }


def flow_chart(start: PlanNode) -> list[ChartStep]:
    """The likeliest steps. After each comes the likeliest of those that follow it, if there is one."""
    chances: dict[PlanNode, float] = {}
    waiting = [(-1.0, start.history, start)] if start.action else []
    while waiting and len(chances) < MAX_STEPS:
        chance, _, node = heapq.heappop(waiting)
        chances[node] = -chance
        for share, later in _steps_after(node):
            heapq.heappush(waiting, (chance * share, later.history, later))

    numbers: dict[PlanNode, int] = {}
    stack = [start] if chances else []
    while stack:
        node = stack.pop()
        numbers[node] = len(numbers) + 1
        stack += [later for _, later in reversed(_steps_after(node)) if later in chances]
    return [
        ChartStep(number, node.action, chances[node], list(_exits(node, numbers)))
        for node, number in numbers.items()
        if node.action
    ]


def likeliest_course(start: PlanNode) -> list[ChartStep]:
    """The steps up to a stop, if each has the likeliest result after which there is more to do."""
    steps: list[ChartStep] = []
    node, chance = start, 1.0
    while node.action:
        following = _steps_after(node)[:1]
        exits = _exits(node, {later: len(steps) + 2 for _, later in following})
        steps.append(ChartStep(len(steps) + 1, node.action, chance, list(exits)))
        if not following:
            break
        chance, node = chance * following[0][0], following[0][1]
    return steps


def chance_beyond(steps: list[ChartStep]) -> float:
    """The chance of coming to a step that a chart leaves out."""
    return sum(step.chance * each.chance for step in steps for each in step.exits if each.to == BEYOND)


def _steps_after(node: PlanNode) -> list[tuple[float, PlanNode]]:
    """The nodes that follow and in which the plan goes on, with their chances, likeliest first."""
    results = [(share, node.after(state)) for state, share in enumerate(node.chances.tolist()) if share]
    return sorted((each for each in results if each[1].action), key=lambda each: -each[0])


def _exits(node: PlanNode, numbers: dict[PlanNode, int]) -> Iterator[Exit]:
    assert node.worlds is not None
    for state, share in enumerate(node.chances.tolist()):
        if node.is_solved_by(state) and (share or not node.worlds.is_exact):
            yield Exit(state, share, SOLVED)
        elif share:
            later = node.after(state)
            yield Exit(state, share, numbers.get(later, BEYOND) if later.action else NO_REPAIR)
        elif not node.worlds.is_exact:  # No draw had this result, yet it may be possible.
            yield Exit(state, share, BEYOND)

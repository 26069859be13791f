"""`plan_repair` and its result."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

from hornbeam.decisions.repairs.chart import ChartStep, flow_chart
from hornbeam.decisions.repairs.costs import with_costs
from hornbeam.decisions.repairs.policy import PlanNode
from hornbeam.decisions.repairs.task import repair_task
from hornbeam.decisions.repairs.wording import plan_document, plan_notes
from hornbeam.document import Document, Result
from hornbeam.errors import ImpossibleError, InputError
from hornbeam.inference.case import Case
from hornbeam.inference.decided import decided_network
from hornbeam.inference.memory import DEFAULT_MEMORY_MB
from hornbeam.network.evidence import Evidence
from hornbeam.network.model import Network, state_index


@dataclass(frozen=True)
class Step:
    """One thing to do.

    Attributes:
        kind: "check", "repair" or "stop".
        variable: The name of the variable to check or repair. None for "stop".
        cost: What the step costs. That of a repair includes looking whether the problem is gone.
        outcomes: `{state: probability}` of what will be seen: the checked variable, or after a repair the
            problem's variable.
    """

    kind: Literal["check", "repair", "stop"]
    variable: str | None
    cost: float
    outcomes: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return asdict(self)


class RepairPlan(Result):
    """The result of `plan_repair`: what to do next, and what it all comes to from here.

    A plan does not change. Its figures follow all its branches, so they are worked out when first read.
    """

    def __init__(self, situation: PlanNode) -> None:
        self._situation = situation

    @property
    def next_step(self) -> Step:
        """What to do now."""
        task, action = self._situation.task, self._situation.action
        if action is None:
            return Step("stop", None, 0.0, {})
        nodes = task.case.network.nodes
        states, chances = nodes[task.seen_variable(action)].states, self._situation.chances.tolist()
        outcomes = dict(zip(states, chances, strict=True))
        return Step(action.kind, task.name(action.variable), task.cost(action), outcomes)

    def after(self, state: Any) -> "RepairPlan":
        """The rest of the plan, once the next step is done.

        Args:
            state: The result of the check, or the state of the problem's variable after the repair.
        """
        task, action = self._situation.task, self._situation.action
        if action is None:
            cause = "the problem is gone" if self.is_solved else "no repair can help"
            raise InputError(f"Nothing follows, for the plan has stopped: {cause}.")
        network, seen = task.case.network, task.seen_variable(action)
        index = state_index(network, seen, state)
        try:
            return RepairPlan(self._situation.after(index))
        except ImpossibleError:
            result = f"{network.names[seen]}={network.nodes[seen].states[index]}"
            when = (
                f"after the repair of {task.name(action.variable)!r}" if action.kind == "repair" else "here"
            )
            raise ImpossibleError(
                f"The network gives {result} probability 0 {when}, given what was seen."
            ) from None

    @property
    def expected_cost(self) -> float:
        """The average cost of following this plan from here until it stops."""
        return self._situation.forecast.cost

    @property
    def standard_error(self) -> float:
        """The standard error of `expected_cost`. It is 0 where that is exact, and not simulated."""
        return self._situation.forecast.cost_error

    @property
    def unsolved(self) -> float:
        """The probability that the plan stops with the problem still there, as no repair can help."""
        return self._situation.forecast.unsolved

    @property
    def is_solved(self) -> bool:
        """Whether the problem is gone."""
        return self._situation.worlds is None

    @property
    def spent(self) -> float:
        """The cost of the steps done so far."""
        return self._situation.spent

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats, as sentences."""
        return plan_notes(self._situation)

    @cached_property
    def _chart(self) -> list[ChartStep]:
        return flow_chart(self._situation)

    def to_dict(self) -> dict[str, Any]:
        """The plan as strict JSON. `history` has the steps done, and `steps` those of the flow chart."""
        task = self._situation.task
        nodes = task.case.network.nodes
        history = [
            {
                "kind": action.kind,
                "variable": task.name(action.variable),
                "state": nodes[task.seen_variable(action)].states[state],
            }
            for action, state in self._situation.history
        ]
        figures = ("expected_cost", "standard_error", "unsolved", "is_solved", "spent")
        return {
            "problem": task.problem_by_name(),
            "next_step": self.next_step.to_dict(),
            **{name: getattr(self, name) for name in figures},
            "history": history,
            "steps": [step.to_dict(task) for step in self._chart],
            "notes": list(self.notes),
        }

    def _document(self, *, in_full: bool) -> Document:
        return plan_document(self._situation, self._chart if in_full else None)


def plan_repair(
    network: Network,
    evidence: Evidence | None = None,
    *,
    problem: Mapping[str, Any],
    repair_costs: Any = None,
    costs: Any = None,
    faults: Mapping[str, Any] | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> RepairPlan:
    """Plan what to check or repair next, so as to end a problem at a low expected cost.

    Any number of parts may be faulty. A repair ends a part's own fault, and changes only what depended on
    that. A faulty cause that remains can damage the new part. The problem is looked at after each repair, and
    a repair that failed is evidence. The plan stops once the chance that any repair helps is under 0.1%.

    Args:
        network: The system, with arcs that run from causes to effects.
        evidence: What has been seen already, as for `explain`. The problem need not be in it.
        problem: One variable, with the state or the states that are the problem.
        repair_costs: `{name: cost}`, in place of the nodes' own `repair_cost`. Only a part with a cost is
            repaired. Each marked fault needs one, which is infinite if it is not to be repaired.
        costs: The same for checks, and the nodes' `cost`. The problem's own is paid after each repair. Either
            argument may be a table or its file: the names, and then a column "repair", "check" or both.
        faults: `{name: states}`, for parts whose faults the network does not mark. Without either, a repair
            gives a part its usual state, and `notes` say which.
        memory_mb: Mebibytes for exact inference on a large network.

    Example:
        >>> import hornbeam as hb
        >>> car = hb.examples.network("car")
        >>> plan = hb.plan_repair(car, {"lights": "dim"}, problem={"engine": "dead"})
        >>> plan.next_step.kind, plan.next_step.variable
        ('repair', 'battery')
        >>> plan.after("runs").is_solved
        True
    """
    priced, asked = with_costs(network, repair_costs, costs), problem if isinstance(problem, Mapping) else ()
    case = Case.of(decided_network(priced, evidence, list(asked)), evidence, memory_mb)
    return RepairPlan(PlanNode.at_start(repair_task(case, problem, faults)))

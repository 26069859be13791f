"""Repair plans for the page and the JSON interface. A request has the problem and the steps done so far."""

import functools
import json
from typing import Any

from hornbeam.decisions.repairs.plan import RepairPlan, plan_repair
from hornbeam.decisions.repairs.task import repairable_parts
from hornbeam.errors import InputError
from hornbeam.mre.results import Explanations, abnormal_among
from hornbeam.network.model import variable_index
from hornbeam.report.api import write_report
from hornbeam.serve.questions import DRAWING, Fields, Questions, bytes_of_file, command_line, read_fields

PLAN_FIELDS = ("evidence", "problem", "repair_costs", "costs", "history")

_PLANS_KEPT = 4


def possible_problems(found: Explanations) -> dict[str, list[str]]:
    """The findings that a repair could change, each with the states that count as the problem.

    If any is abnormal, only those are offered, and the problem lasts while the variable is abnormal at all.
    """
    network, case = found.network, found._question().case
    parts = repairable_parts(network).keys()
    seen = {
        name: state
        for name, state in found.evidence.items()
        if parts
        and isinstance(state, str)
        and parts & case.graph.with_ancestors([variable_index(network, name)])
    }
    abnormal = abnormal_among(found, seen)
    problems = {
        name: [each for each in network.states[name] if each in abnormal[name]]
        for name, state in seen.items()
        if state in abnormal[name] and len(abnormal[name]) < len(network.states[name])
    }
    return problems or {name: [state] for name, state in seen.items()}


class Plans:
    """The latest plans are kept, so that each click goes on in the tree that earlier ones grew."""

    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._first_plan = functools.lru_cache(_PLANS_KEPT)(self._new_plan)

    def _new_plan(self, arguments: str) -> RepairPlan:
        questions = self._questions
        options: Fields = {"problem": None} | json.loads(arguments)
        return plan_repair(questions.network, **options, faults=self._faults(), memory_mb=questions.memory_mb)

    def _faults(self) -> dict[str, list[str]]:
        return {name: states for name, states in (self._questions.targets or {}).items() if states}

    def plan(self, fields: Fields) -> RepairPlan:
        plan = self._first_plan(json.dumps({name: fields[name] for name in fields if name != "history"}))
        for number, step in enumerate(fields.get("history", ()), 1):
            if not isinstance(step, dict) or not step.keys() >= {"variable", "state"}:
                raise InputError('Each step of the history must be {"variable": NAME, "state": STATE}.')
            # A bookmark may be of a plan with other costs, whose results would mean something else here.
            planned = plan.next_step
            if (step["variable"], step.get("kind", planned.kind)) != (planned.variable, planned.kind):
                raise InputError(f"Step {number} is not this plan's. Have the costs or the findings changed?")
            plan = plan.after(step["state"])
        return plan

    def as_dict(self, body: bytes) -> dict[str, Any]:
        return self.plan(read_fields(body, PLAN_FIELDS)).to_dict()

    def report(self, body: bytes) -> bytes:
        fields = read_fields(body, PLAN_FIELDS)
        plan, source = self.plan(fields), self._questions.source
        flags = {
            "--problem": fields["problem"],
            "-e": fields.get("evidence", {}),
            "--fault": self._faults(),
            "--repair-cost": fields.get("repair_costs", {}),
            "--cost": fields.get("costs", {}),
        }
        results = [word for step in fields.get("history", ()) for word in ("--then", str(step["state"]))]
        command = command_line("plan", source, flags, [*self._questions.cost_flags, *results])
        plan.to_dict()  # The long work is done before other reports have to wait.
        with DRAWING:
            return bytes_of_file(
                "plan.html", lambda path: write_report(plan, path, source=source, command=command)
            )

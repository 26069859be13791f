"""A repair plan in words."""

import math

from hornbeam.decisions.repairs.chart import (
    BEYOND,
    NO_REPAIR,
    SOLVED,
    ChartStep,
    Exit,
    chance_beyond,
    likeliest_course,
)
from hornbeam.decisions.repairs.lookahead import MIN_CHANCE
from hornbeam.decisions.repairs.policy import PlanNode
from hornbeam.decisions.repairs.task import Action, RepairTask
from hornbeam.display import counted, format_number, format_percent
from hornbeam.document import Document, Section, TextTable
from hornbeam.network.evidence import label_evidence
from hornbeam.network.labels import each_in_words, in_words, state_in_words, title_of

ENDS = {SOLVED: "Done", NO_REPAIR: "Stop: no repair can help", BEYOND: "Beyond this chart"}


def action_in_words(task: RepairTask, action: Action) -> str:
    return f"{action.kind.capitalize()} {variable_title(task, action.variable)}"


def variable_title(task: RepairTask, variable: int) -> str:
    return title_of(task.case.network, task.name(variable))


def result_in_words(task: RepairTask, action: Action, state: int) -> str:
    node = task.case.network.nodes[task.seen_variable(action)]
    return state_in_words(task.case.network, node.name, node.states[state])


def chance_in_words(chance: float) -> str:
    """The chance of a result that is offered. One that no draw had is not known to be impossible."""
    return format_percent(chance) if chance else "rare"


def exit_in_words(task: RepairTask, step: ChartStep, exit: Exit) -> str:
    return f"{result_in_words(task, step.action, exit.state)} ({chance_in_words(exit.chance)})"


def headline(situation: PlanNode) -> str:
    """What to do next. This needs none of the plan's figures."""
    task, action = situation.task, situation.action
    problem = in_words(task.case.network, task.problem_by_name())
    if situation.worlds is None:
        if not situation.history:
            return f"There is nothing to repair: the evidence rules out {problem}."
        return f"The problem is gone, at a cost of {format_number(situation.spent)} in all."
    if action is None:
        stop = f"Stop: no repair that is left has even a {format_percent(MIN_CHANCE)} chance to end {problem}"
        if situation.worlds.is_exact:
            return f"{stop}."
        return f"{stop}, judging by {counted(round(situation.worlds.n_effective()), 'simulated case')}."
    start = f"{action_in_words(task, action)} {'next' if situation.history else 'first'}"
    cost = f"at a cost of {format_number(task.cost(action))}"
    if action.kind == "check":
        return f"{start}, {cost}."
    cured = min(1.0, float(situation.chances[~task.is_present].sum()))
    if cured == 0:
        return f"{start}, {cost}. That alone is not expected to solve the problem."
    return f"{start}, {cost}. The chance that this solves the problem is {format_percent(cured)}."


def outlook(situation: PlanNode) -> str:
    """What the plan is expected to cost, and how likely it is to fail."""
    cost, error, unsolved, n_runs = situation.forecast
    subject = "The rest of the plan" if situation.history else "The whole plan"
    figure, chance = format_number(cost), format_percent(unsolved)
    if n_runs:
        figure = (
            f"about {format_number(cost, 3)}, with a standard error of {format_number(error, 2)} "
            f"from {n_runs:,} simulated runs"
        )
        chance = f"about {chance}" if unsolved else f"under {format_percent(3 / n_runs)}"
    return f"{subject} is expected to cost {figure}. The chance that no repair can help is {chance}."


def plan_notes(situation: PlanNode) -> tuple[str, ...]:
    notes = list(situation.task.notes)
    if situation.action is not None and situation.worlds is not None and not situation.worlds.is_exact:
        notes.append("The network has too many combinations of states to list, so the chances are estimates.")
    if situation.ignores_outdated:
        notes.append(
            "These results are so improbable together that the plan ignores those which a repair outdated."
        )
    return tuple(notes)


def plan_title(task: RepairTask) -> str:
    return f"What to do about {in_words(task.case.network, task.problem_by_name())}"


def first_findings(task: RepairTask) -> list[str]:
    """What was known at the start, besides the problem."""
    case = task.case.without([task.problem])
    return each_in_words(case.network, label_evidence(case.network, case.observations))


def history_rows(situation: PlanNode) -> list[list[str]]:
    """Each step that was done, its result and its cost."""
    task = situation.task
    return [
        [action_in_words(task, action), _seen(task, action, state), format_number(task.cost(action))]
        for action, state in situation.history
    ]


def plan_document(situation: PlanNode, chart: list[ChartStep] | None) -> Document:
    task, answer, sections = situation.task, [headline(situation)], []
    if situation.history:
        table = TextTable(["Step", "Result", "Cost"], history_rows(situation), (0, 1))
        sections.append(Section("history", "Done so far", table=table))
    if chart:
        sections.append(_chart_section(situation, chart))
    if situation.action is not None:
        answer.append(outlook(situation))
        sections.append(_course_section(situation))
    settings = {
        "known at the start": first_findings(task),
        "repair costs": _by_title(task, task.repair_costs),
        "check costs": _by_title(task, task.check_costs),
    }
    return Document("plan", plan_title(task), answer, sections, plan_notes(situation), settings)


def _seen(task: RepairTask, action: Action, state: int) -> str:
    result = result_in_words(task, action, state)
    return result if action.kind == "check" else f"{variable_title(task, task.problem)}={result}"


def _by_title(task: RepairTask, costs: dict[int, float]) -> dict[str, str]:
    return {variable_title(task, variable): format_number(cost) for variable, cost in costs.items()}


def _course_section(situation: PlanNode) -> Section:
    task, rows = situation.task, []
    ends: dict[int | str, str] = {SOLVED: "done", NO_REPAIR: "no repair can help", BEYOND: "other steps"}
    for step in likeliest_course(situation):
        exits = sorted(step.exits, key=lambda each: each.to in ends)
        results = (f"{exit_in_words(task, step, each)}: {ends.get(each.to, 'go on')}" for each in exits)
        rows.append(
            [action_in_words(task, step.action), format_number(task.cost(step.action)), "; ".join(results)]
        )
    table = TextTable(["Step", "Cost", "Results"], rows, (0, 2))
    legend = f"After each repair, look at {variable_title(task, task.problem)} again."
    return Section("course", "The likeliest course while the problem lasts", table=table, legend=legend)


def _chart_section(situation: PlanNode, chart: list[ChartStep]) -> Section:
    task, worlds = situation.task, situation.worlds
    legend = "Start at step 1. Do what the box says, and follow the arrow of the result that you find."
    if worlds is not None and any(each.to == BEYOND for step in chart for each in step.exits):
        share = format_percent(chance) if (chance := chance_beyond(chart)) else "few"
        faulty = {
            part: worlds.weights @ (worlds.states[part] != good) for part, good in task.good_states.items()
        }
        left = [
            part for part in faulty if part not in situation.done and (faulty[part] or not worlds.is_exact)
        ]
        left.sort(key=lambda part: task.repair_costs[part] / faulty[part] if faulty[part] else math.inf)
        order = ", ".join(variable_title(task, part) for part in left)
        legend += (
            f" The chart has the {len(chart)} likeliest steps, and {share} of cases go beyond it. "
            "Hornbeam can continue from a list of your results. Without it, repair what is left in this "
            f"order until the problem is gone, which costs more: {order}."
        )
    return Section("chart", "The flow chart", legend=legend)

"""A checked question for `plan_repair`: the problem, the parts that can be repaired, and the checks."""

import math
from collections.abc import Collection, Mapping
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from hornbeam.decisions.repairs.own_faults import with_own_faults
from hornbeam.display import counted, first_few
from hornbeam.errors import InputError
from hornbeam.inference.case import Case
from hornbeam.inference.marginals import marginals
from hornbeam.mre.question import is_marked
from hornbeam.mre.repairs import normal_states
from hornbeam.mre.single_states import Mask
from hornbeam.mre.usual_states import CLEAR_MAJORITY
from hornbeam.network.evidence import choose_targets, label_evidence, resolve_evidence
from hornbeam.network.labels import each_in_words, title_of
from hornbeam.network.model import Network, arrays_of, variable_index
from hornbeam.network.state_names import NORMAL_WORDS, declared_faults, named_as
from hornbeam.search.scorer import TIE


class Action(NamedTuple):
    kind: Literal["check", "repair"]
    variable: int


class Outcome(NamedTuple):
    """An action, and the state that was then seen: the checked variable's, or the problem's."""

    action: Action
    state: int


StepsDone = tuple[Outcome, ...]


class RepairTask(NamedTuple):
    """What stays the same throughout a plan. Variables that cannot matter are left out of its network."""

    case: Case  # Its evidence includes the problem, unless that is absent.
    problem: int
    is_present: Mask  # for each state of the problem's variable
    is_absent: bool  # whether the evidence rules the problem out
    causes: tuple[int, ...]  # the problem's variable and its ancestors, parents first
    good_states: dict[int, int]  # the state that each part has after its repair
    repair_costs: dict[int, float]  # Each includes looking whether the problem is gone.
    check_costs: dict[int, float]
    owners: dict[int, int]  # A repair may act on a part's own fault, which is hidden. This is that part.
    notes: tuple[str, ...]

    def visible(self, variable: int) -> int:
        return self.owners.get(variable, variable)

    def name(self, variable: int) -> str:
        return self.case.network.names[self.visible(variable)]

    def seen_variable(self, action: Action) -> int:
        return action.variable if action.kind == "check" else self.problem

    def cost(self, action: Action) -> float:
        return (self.check_costs if action.kind == "check" else self.repair_costs)[action.variable]

    def problem_by_name(self) -> dict[str, list[str]]:
        node = self.case.network.nodes[self.problem]
        return {node.name: list(compress(node.states, self.is_present))}


def repair_task(case: Case, problem: Any, faults: Mapping[str, Any] | None) -> RepairTask:
    network, nodes = case.network, case.network.nodes
    variable, is_present = _checked_problem(network, problem)
    causes = {v for v in case.graph.with_ancestors([variable]) if v < len(nodes)}
    parts = _parts(network, variable, causes)
    good_states, assumed = _good_states(case, parts, faults, variable, is_present)

    likelihood = is_present * (case.likelihood(variable) if variable in case.observations else 1.0)
    evidence = label_evidence(network, case.observations)
    if likelihood.any():
        evidence[nodes[variable].name] = dict(zip(nodes[variable].states, likelihood, strict=True))
    checks = [v for v, node in enumerate(nodes) if node.cost is not None and v != variable]
    needed = case.graph.with_ancestors([variable, *checks, *case.observations])
    kept_nodes = [node for v, node in enumerate(nodes) if v in needed]
    kept = network if len(kept_nodes) == len(nodes) else Network(kept_nodes)
    new = {v: variable_index(kept, node.name) for v, node in enumerate(nodes) if v in needed}
    kept, owners = with_own_faults(Case(kept, {}, case.memory_limit), {new[v]: good_states[v] for v in parts})
    own = {part: fault for fault, part in owners.items()}
    repaired = {v: own.get(new[v], new[v]) for v in parts}
    all_causes = {*owners, *(new[v] for v in causes)}
    return RepairTask(
        case=Case(kept, resolve_evidence(kept, evidence), case.memory_limit),
        problem=new[variable],
        is_present=is_present,
        is_absent=not likelihood.any(),
        causes=tuple(v for v in arrays_of(kept).order if v in all_causes),
        good_states={repaired[v]: good_states[v] for v in parts},
        repair_costs={repaired[v]: cost + (nodes[variable].cost or 0.0) for v, cost in parts.items()},
        check_costs={new[v]: nodes[v].cost or 0.0 for v in checks},
        owners=owners,
        notes=_notes(case, variable, causes, assumed),
    )


def _checked_problem(network: Network, problem: Any) -> tuple[int, Mask]:
    if not isinstance(problem, Mapping) or len(problem) != 1 or next(iter(problem.values())) is None:
        raise InputError(
            "The problem must be one variable with its state, such as {'engine': 'dead'}. "
            "Give other symptoms as evidence."
        )
    ((variable, is_present),) = (choose_targets(network, problem) or {}).items()
    assert is_present is not None
    if is_present.all():
        raise InputError(
            f"The problem has every state of {network.names[variable]!r}, so it can never be gone."
        )
    return variable, is_present


def repairable_parts(network: Network) -> dict[int, float]:
    """The repair cost of each variable that has a finite one."""
    costs = enumerate(node.repair_cost for node in network.nodes)
    return {variable: cost for variable, cost in costs if cost is not None and cost < math.inf}


def _parts(network: Network, problem: int, causes: set[int]) -> dict[int, float]:
    """The repair cost of each variable that can be repaired and can affect the problem."""
    nodes, priced = network.nodes, repairable_parts(network)
    if all(node.repair_cost is None for node in nodes):
        raise InputError(
            "The repair costs are missing: no variable has one. Give them with repair_costs "
            "(--repair-cost NAME=NUMBER), or in a table with a column 'repair' (--costs)."
        )
    # To plan around such a fault would be to advise the wrong repairs, and then to say that none can help.
    if unpriced := [
        repr(nodes[v].name)
        for v in sorted(causes - {problem})
        if is_marked(nodes[v]) and nodes[v].repair_cost is None
    ]:
        raise InputError(
            f"A repair cost is missing for {first_few(unpriced)}. Each marked fault that can affect "
            f"{nodes[problem].name!r} needs one (repair_costs, --repair-cost or --costs), "
            "or inf if it is not to be repaired."
        )
    if not causes & priced.keys():
        others = f" Only {first_few([nodes[v].name for v in priced])} can." if priced else ""
        raise InputError(
            f"No repair can affect {nodes[problem].name!r}: none of its causes can be repaired.{others}"
        )
    return {variable: cost for variable, cost in priced.items() if variable in causes}


def _good_states(
    case: Case, parts: Collection[int], faults: Mapping[str, Any] | None, problem: int, is_present: Mask
) -> tuple[dict[int, int], dict[str, str]]:
    """The state that a repair gives each part, and by name those that rest on no mark."""
    if not isinstance(faults, Mapping | None):
        raise InputError("faults must map parts to their faulty states, such as {'pump': 'failed'}.")
    network, nodes = case.network, case.network.nodes
    named = {problem: is_present} | (choose_targets(network, faults or None) or {})
    unmarked = [v for v in parts if named.get(v) is None and declared_faults(nodes[v]) is None]
    # A common state may well be the fault. So where neither a name nor the prior is clear, the problem tells.
    if unnamed := [v for v in unmarked if not named_as(nodes[v], NORMAL_WORDS).any()]:
        priors = marginals(case.without_evidence(), unnamed).probabilities
        if unclear := [v for v in unnamed if priors[v].max() <= CLEAR_MAJORITY]:
            given_problem = marginals(
                case._replace(observations={problem: is_present.astype(np.float64)}), unclear
            ).probabilities
            for v in unclear:
                ratios = np.divide(
                    given_problem[v], priors[v], out=np.full_like(priors[v], np.inf), where=priors[v] > 0
                )
                named[v] = ratios > ratios.min() + TIE
    good_states = normal_states(case, list(parts), named)
    if names := [network.names[v] for v in parts if v not in good_states]:
        raise InputError(f"Every state of {names[0]!r} is a fault, so a repair could give it none.")
    return good_states, {nodes[v].name: nodes[v].states[good_states[v]] for v in unmarked}


def _notes(case: Case, problem: int, causes: set[int], assumed: Mapping[str, str]) -> tuple[str, ...]:
    nodes, notes = case.network.nodes, []
    if assumed:
        states = first_few(each_in_words(case.network, assumed))
        notes.append(f"Where no fault is marked, a repair is taken to give the normal state: {states}.")

    def titles(variables: list[int]) -> str:
        return first_few([title_of(case.network, nodes[v].name) for v in variables])

    if barred := [v for v in sorted(causes) if nodes[v].repair_cost == math.inf]:
        notes.append(f"The plan never repairs {titles(barred)}, as the cost is infinite.")
    tests = [v for v, node in enumerate(nodes) if node.role == "observation" and node.cost is None]
    if tests := [v for v in tests if v != problem and v not in case.observations]:
        notes.append(f"The plan leaves out {counted(len(tests), 'check')} with no cost: {titles(tests)}.")
    return tuple(notes)

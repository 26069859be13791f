"""Which states count as faults. That depends neither on the evidence nor on the other targets."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hornbeam.checks import is_auto
from hornbeam.inference.cache import cache_of
from hornbeam.inference.case import Case
from hornbeam.inference.marginals import marginals
from hornbeam.inference.tables import table_bytes
from hornbeam.mre.question import Question, marked_variables
from hornbeam.mre.single_states import Mask, SingleStates
from hornbeam.mre.usual_states import has_no_clear_normal_state, unusual_states
from hornbeam.network.evidence import allowed_states
from hornbeam.network.state_names import declared_faults

_BYTES_PER_ITEM = 100
# If the targets' prior needs larger tables, circuits over them all cost more than planning anew for a few.
_MAX_SMALL_BYTES = 2**18


class Faults(NamedTuple):
    """The possible faults of a question, and those of them that were observed."""

    states: dict[int, Mask]  # for each target, observed or not, and for each confirmed fault
    confirmed: dict[int, int]  # the observed states that are marked or named as faults
    are_assumed: bool  # Some target has no marked or named fault, so its unusual states stand in.
    is_fault: Mask  # for each item of the question's `Scope`


class Scope:
    """The unobserved targets' items. Cases that ask the same, and observe the same targets, share a scope."""

    def __init__(self, question: Question) -> None:
        states = _searched_states(question)
        self.items = question.case.items(states)
        self.allowed = _joined(states.values())  # what the options allow before the priors are known
        self.is_small = table_bytes(question.case.without_evidence(), states) <= _MAX_SMALL_BYTES
        self._unconfirmed: Faults | None = None

    @staticmethod
    def of(question: Question) -> "Scope":
        case, chosen, faults_only = question.case, question.chosen, question.options.faults_only
        cache = cache_of(case.network)
        targets = chosen or cache.get(
            ("default targets", faults_only),
            lambda: allowed_states(case.network, None, {}, faults_only=faults_only),
        )
        named = tuple([(v, None if mask is None else mask.tobytes()) for v, mask in (chosen or {}).items()])
        observed = tuple(
            [(v, isinstance(seen, int)) for v, seen in case.observations.items() if v in targets]
        )
        key = "scope", named, faults_only, observed, case.memory_limit
        return cache.get(key, lambda: Scope(question), lambda scope: _BYTES_PER_ITEM * len(scope.items))

    def faults(self, question: Question, singles: SingleStates) -> Faults:
        """The faults of one of the questions that share this scope."""
        if (faults := self._unconfirmed) is None:
            faults = self._unconfirmed = _possible_faults(question, singles)
        observations = question.case.observations
        declared = observations.keys() & {*(question.chosen or ()), *marked_variables(question.case.network)}
        if not declared:
            return faults
        known = {v: state for v in sorted(declared) if isinstance(state := observations[v], int)}
        states = fault_states(question, known, singles)
        confirmed = {variable: state for variable, state in known.items() if states[variable][state]}
        return faults._replace(states=faults.states | {v: states[v] for v in confirmed}, confirmed=confirmed)


def _possible_faults(question: Question, singles: SingleStates) -> Faults:
    case, named = question.case, question.chosen or {}
    nodes = case.network.nodes
    # Allowing normal states in explanations does not change what a fault is.
    faults_only = question.options.faults_only or "auto"
    targets = list(allowed_states(case.network, question.chosen, {}, faults_only=faults_only))
    if question.is_unmarked():
        targets = [variable for variable in targets if not is_logic_gate(case, variable)]
    states = fault_states(question, targets, singles)
    are_assumed = any(not nodes[variable].faults and named.get(variable) is None for variable in targets)
    is_fault = _joined(
        states[variable] if variable in states else np.zeros(len(nodes[variable].states), np.bool_)
        for variable in singles.items.variables
    )
    return Faults(states, {}, are_assumed, is_fault)


def _searched_states(question: Question) -> dict[int, Mask]:
    case, faults_only = question.case, question.options.faults_only
    observed = case.observations
    if faults_only is not False:  # A marked target of which something is known is still in question.
        marked = marked_variables(case.network)
        observed = {v: seen for v, seen in observed.items() if case.is_known(v) or v not in marked}
    states = allowed_states(case.network, question.chosen, observed, faults_only=faults_only)
    if is_auto(faults_only) and question.is_unmarked():
        return {variable: mask for variable, mask in states.items() if not is_logic_gate(case, variable)}
    return states


def _joined(masks: Iterable[Mask]) -> Mask:
    return np.concatenate([np.empty(0, np.bool_), *masks])


def fault_states(
    question: Question, variables: Iterable[int], singles: SingleStates | None = None
) -> dict[int, Mask]:
    """The states that are named for each variable, or else its marked faults, or else its unusual states.

    A named or marked target with no clear normal state is a choice, so all its states count. Priors are read
    from `singles`, as far as it has them.
    """
    case, named = question.case, question.chosen or {}
    nodes, variables = case.network.nodes, list(dict.fromkeys(variables))
    known: dict[int, Mask] = cache_of(case.network).get(("faults", case.memory_limit), dict)
    needs_prior = []
    for variable in variables:
        if variable in known or named.get(variable) is not None:
            continue
        if (declared := declared_faults(nodes[variable])) is not None:
            known[variable] = declared
        elif singles is not None and variable in singles.items.variables:
            prior = np.exp(singles.log_p[0, singles.items.span(variable)])
            known[variable] = unusual_states(case.network, variable, prior)
        else:
            needs_prior.append(variable)
    if needs_prior:
        priors = marginals(case.without_evidence(), needs_prior).probabilities
        known |= {v: unusual_states(case.network, v, priors[v]) for v in needs_prior}
    states = {}
    for variable in variables:
        if (mask := named.get(variable)) is None:
            mask = known[variable]
            is_target = variable in named or nodes[variable].role == "target"
            if is_target and not nodes[variable].faults and has_no_clear_normal_state(case.network, variable):
                mask = np.ones_like(mask)
        states[variable] = mask
    return states


def is_logic_gate(case: Case, variable: int) -> bool:
    """Whether a variable's parents settle its state."""

    def find_gates() -> frozenset[int]:
        graph = case.graph
        is_certain = np.logical_and.reduceat((graph.cells == 0) | (graph.cells == 1), graph.starts[:-1])
        return frozenset(
            v
            for v, parents in enumerate(graph.parents)
            if parents and is_certain[v] and all(is_certain[link] for link in graph.chains.get(v, ()))
        )

    return variable in cache_of(case.network).get("logic gates", find_gates)

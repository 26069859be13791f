"""Evidence, targets and assignments as users give them, turned into indices and vectors."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.checks import is_auto, is_real
from hornbeam.errors import InputError, suggest, warn
from hornbeam.network.cells import is_pooled, state_of_cell
from hornbeam.network.decision_nodes import chance_variables
from hornbeam.network.histories import superseded_faults
from hornbeam.network.model import (
    Network,
    arrays_of,
    by_variable,
    exact_indices,
    has_state,
    intervals_of_variable,
    state_index,
    variable_index,
)
from hornbeam.network.nodes import Probabilities
from hornbeam.network.state_names import POOLED

Evidence = Mapping[str, Any]
Targets = str | Iterable[str] | Mapping[str, Any] | None

# An observation is the index of a state or, if several stay possible, likelihoods with a maximum of 1.
Observation = int | Probabilities
Observations = dict[int, Observation]
AllowedStates = dict[int, NDArray[np.bool_]]
# The targets that the user named, each with any states named for it. None stands for the default.
ChosenTargets = dict[int, NDArray[np.bool_] | None] | None


def resolve_evidence(network: Network, evidence: Evidence | None) -> Observations:
    """What is known of each variable with evidence, by rising index.

    A value is a state, a set or list of states, a mapping from every state to its likelihood, or a list
    of likelihoods in the order of the states. None and NaN mean unobserved.
    """
    arrays_of(network)
    if isinstance(evidence, dict) and (states := exact_indices(network, evidence)) is not None:
        return dict(sorted(states))
    observations: Observations = {}
    for variable, value in by_variable(network, {} if evidence is None else evidence, "evidence").items():
        if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
            _check_blank(network, variable, value)
        else:
            likelihood = _likelihood(network, variable, value)
            is_soft = np.count_nonzero(likelihood) > 1
            observations[variable] = likelihood if is_soft else int(likelihood.argmax())
    return observations


def choose_targets(network: Network, targets: Targets) -> ChosenTargets:
    """Resolve `targets`: a name, names, or a mapping from names to a state, states or None."""
    if targets is None:
        return None
    if isinstance(targets, Mapping):
        named = by_variable(network, targets, "targets")
    else:
        named = dict.fromkeys(sorted(variables_named(network, targets)))
    if not named:
        raise InputError("There is no target to explain the evidence with. Name some variables.")
    return {v: None if states is None else _mask(network, v, states) for v, states in named.items()}


def allowed_states(
    network: Network, chosen: ChosenTargets, observations: Observations, *, faults_only: bool | str
) -> AllowedStates:
    """A mask of the allowed states of each unobserved target, by rising index.

    If `faults_only` is "auto", the masks are narrowed later, once the priors are known.
    """
    sizes, allowed = arrays_of(network).sizes, {}
    if chosen is None:
        defaults = _default_targets(network, faults_only)
        if faults_only is not False:
            defaults = sorted(set(defaults) - superseded_faults(network))
        chosen = dict.fromkeys(variable for variable in defaults if variable not in observations)
    for variable, states in chosen.items():
        node = network.nodes[variable]
        mask = _every_state(sizes[variable]) if states is None else states
        if faults_only is True:
            mask = mask & np.isin(node.states, node.faults)
            if not mask.any():
                raise InputError(f"The target {node.name!r} has no allowed state that is marked as a fault.")
        if not isinstance(observations.get(variable), int):
            allowed[variable] = mask
    return allowed


def variables_named(network: Network, names: str | Iterable[str]) -> list[int]:
    """The indices of some named variables, each once, in the order given."""
    return list(dict.fromkeys(variable_index(network, name) for name in listed(names)))


def resolve_assignment(network: Network, assignment: Mapping[str, Any], kind: str) -> dict[int, int]:
    """One state index for each named variable, by rising index. `kind` names the argument in refusals."""
    named = by_variable(network, assignment, kind)
    return {variable: state_index(network, variable, state) for variable, state in named.items()}


def likelihood_of(network: Network, variable: int, observation: Observation) -> Probabilities:
    """An observation as a likelihood for each state."""
    if isinstance(observation, int):
        return (np.arange(len(network.nodes[variable].states)) == observation).astype(np.float64)
    return observation


def label_evidence(network: Network, observations: Observations) -> dict[str, Any]:
    """The evidence by name, in its simplest form: a state, a list of states, or likelihoods by state."""
    nodes = network.nodes
    return {nodes[v].name: _label(nodes[v].states, observation) for v, observation in observations.items()}


def describe_observation(network: Network, variable: int, observation: Observation) -> str:
    """An observation as text: `BP=LOW`, `BP=LOW or NORMAL`, or `BP=(LOW 1, NORMAL 0.2, HIGH 0)`."""
    node = network.nodes[variable]
    value = _label(node.states, observation)
    if isinstance(value, dict):
        return f"{node.name}=({', '.join(f'{state} {weight:.3g}' for state, weight in value.items())})"
    return f"{node.name}={' or '.join(listed(value))}"


def _label(states: Sequence[str], observation: Observation) -> str | list[str] | dict[str, float]:
    if isinstance(observation, int):
        return states[observation]
    weights = dict(zip(states, observation.tolist(), strict=True))
    return [state for state in states if weights[state]] if set(weights.values()) <= {0, 1} else weights


def marks_only_usual_states(network: Network) -> bool:
    """Whether each variable has a default and no other mark, as in a network learnt without directions."""
    return all(node.default is not None and node.role is None and not node.faults for node in network.nodes)


def _default_targets(network: Network, faults_only: bool | str) -> list[int]:
    faulty = {variable for variable, node in enumerate(network.nodes) if node.faults}
    if faults_only is True:
        if not faulty:
            raise InputError("The network marks no state as a fault. Name the targets and their states.")
        return sorted(faulty)
    marked = {variable for variable, node in enumerate(network.nodes) if node.role == "target"}
    if is_auto(faults_only):
        # GeNIe lets an observation have a fault state, which says only that it is abnormal.
        marked |= {variable for variable in faulty if network.nodes[variable].role != "observation"}
    if not marked and marks_only_usual_states(network):
        return list(range(len(network)))
    if marked:
        return sorted(marked)
    with_children = [v for v in chance_variables(network) if arrays_of(network).children[v]]
    if not with_children:
        raise InputError("There is no target to explain the evidence with, for the network has no arcs.")
    return with_children


@functools.lru_cache(maxsize=256)
def _every_state(size: int) -> NDArray[np.bool_]:
    mask = np.ones(size, np.bool_)
    mask.flags.writeable = False
    return mask


def listed(values: Any) -> list[Any]:
    """Several values, or a single one, as a list."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def _mask(network: Network, variable: int, states: Any) -> NDArray[np.bool_]:
    states = listed(states)
    if not states:
        raise InputError(f"The list of states for {network.names[variable]!r} is empty.")
    mask = np.zeros(len(network.nodes[variable].states), np.bool_)
    for state in states:
        mask[state_index(network, variable, state)] = True
    return mask


def _check_blank(network: Network, variable: int, blank: object) -> None:
    """Refuse a blank for a variable with a state "None", since frames turn that text into None or NaN."""
    if has_state(network, variable, "None"):
        raise InputError(
            f"The evidence for {network.names[variable]!r} is {blank}, but it has a state 'None'. "
            "Give that state as text, or leave the variable out."
        )


def _likelihood(network: Network, variable: int, value: Any) -> Probabilities:
    """Any form of evidence on a variable, as likelihoods with a maximum of 1."""
    node = network.nodes[variable]
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if hasattr(value, "items"):
        by_state = {state_index(network, variable, state): weight for state, weight in value.items()}
        weights = [by_state[state] for state in sorted(by_state)]
    elif _is_likelihood_list(network, variable, value):
        weights = list(value)
    else:
        states = [_pooled_if_unknown(network, variable, state) for state in listed(value)]
        return _mask(network, variable, states).astype(np.float64)
    if len(weights) != len(node.states):
        raise InputError(
            f"The likelihood of {node.name!r} needs one number for each of its {len(node.states)} states "
            f"({', '.join(node.states[:8])}), not {len(weights)}. States are never given by position."
        )
    are_valid = all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in weights)
    if not (are_valid and any(weights)):
        raise InputError(f"The likelihood of {node.name!r} needs finite numbers, at least 0 and not all 0.")
    likelihood = np.array(weights, dtype=np.float64)
    return likelihood / likelihood.max()


def _pooled_if_unknown(network: Network, variable: int, state: Any) -> Any:
    """A level that a learnt variable has no state for is pooled, unless it is misspelt."""
    node = network.nodes[variable]
    if not is_pooled(node) or has_state(network, variable, state):
        return state
    if state_of_cell(network, variable, state) != node.states[-1]:
        return state
    advice = suggest(state, node.states)
    hint = f" {advice}" if advice.startswith("Did you mean") else ""
    warn(f"{node.name!r} has no state {state!r}, so that counts as {POOLED!r}.{hint}")
    return node.states[-1]


def _is_likelihood_list(network: Network, variable: int, value: Any) -> bool:
    """Whether a value lists likelihoods, and not states that are numbers. One in doubt is refused."""
    if isinstance(value, str | bytes | Set) or not isinstance(value, Collection) or len(value) == 0:
        return False
    if not all(map(is_real, value)):
        return False
    if not all(isinstance(item, Integral) and has_state(network, variable, item) for item in value):
        return True
    states = network.nodes[variable].states
    if len(value) == len(states):
        if intervals_of_variable(network, variable) and not set(map(str, value)) <= set(states):
            return True
        raise InputError(
            f"For {network.names[variable]!r}, {list(value)} could be states or likelihoods. "
            "Give states as a set, or likelihoods as {state: number}."
        )
    return False

"""Which states count as faults, and the suspects among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import numpy as np

from hornbeam.inference.arithmetic import log_of
from hornbeam.inference.cache import cache_of
from hornbeam.inference.marginals import marginals
from hornbeam.jit.simd import Floats
from hornbeam.mre.question import Question
from hornbeam.mre.single_states import Mask, SingleStates, named_states
from hornbeam.network.labels import in_words
from hornbeam.network.nodes import Node
from hornbeam.search.scorer import TIE

MIN_TELLING_FACTOR = 1.2  # A lower Bayes factor says next to nothing.


@dataclass(frozen=True)
class Suspect:
    """One fault, by itself.

    Attributes:
        variable: The variable's name.
        state: The state that is a fault or, where none is marked, unusual.
        prior: Its probability without the evidence.
        posterior: Its probability given the evidence.
        in_words: The variable and state as text, with the network's labels.
    """

    variable: str
    state: str
    prior: float
    posterior: float
    in_words: str

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return dict(vars(self))


def fault_mask(question: Question, singles: SingleStates) -> Mask:
    """Mark the states that are named for each target, or else its marked faults, or else its unusual ones."""
    items, nodes, named = singles.items, question.case.network.nodes, question.chosen or {}
    mask = np.zeros(len(items), np.bool_)
    log_priors = singles.log_p[0]
    for variable, (first, end) in zip(items.variables, pairwise(items.firsts.tolist()), strict=True):
        mask[first:end] = _is_fault(nodes[variable], named.get(variable), log_priors[first:end])
    # A lone target with no dominant state is a choice among diagnoses, and the commonest is one of them.
    if len(items.variables) == 1 and question.assumes_faults(items.variables):
        mask |= nodes[items.variables[0]].default is None and log_priors.max() < math.log(0.5)
    return mask


def abnormal_states(question: Question, variables: Sequence[int]) -> dict[str, set[str]]:
    """The states that count as faults or as unusual, for any variables, by name."""
    network, named = question.case.network, question.chosen or {}
    priors: dict[int, Floats] = cache_of(network).get("priors", dict, lambda _: 0)
    if missing := [variable for variable in variables if variable not in priors]:
        priors.update(marginals(question.case.without_evidence(), missing).probabilities)
    found = {}
    for variable in variables:
        node = network.nodes[variable]
        is_fault = _is_fault(node, named.get(variable), log_of(priors[variable]))
        found[node.name] = set(compress(node.states, is_fault))
    return found


def ranked_suspects(question: Question, singles: SingleStates) -> list[Suspect]:
    """All the faults of the targets, likeliest first. Of two that tie, the less expected comes first."""
    network, suspects = question.case.network, []
    priors, posteriors = np.exp(singles.log_p).clip(max=1).tolist()
    for item in np.flatnonzero(fault_mask(question, singles)).tolist():
        states = named_states(network, singles.items, [item])
        ((variable, state),) = states.items()
        posterior = 1.0 if singles.log_factor[item] == math.inf else posteriors[item]
        suspects.append(Suspect(variable, state, priors[item], posterior, in_words(network, states)))
    return sorted(suspects, key=lambda suspect: (-float(f"{suspect.posterior:.12g}"), suspect.prior))


def is_telling(suspect: Suspect) -> bool:
    """Whether the evidence gives a suspect a Bayes factor that says something."""
    prior, posterior = suspect.prior, suspect.posterior
    return posterior * (1 - prior) >= MIN_TELLING_FACTOR * prior * (1 - posterior)


def _is_fault(node: Node, named: Mask | None, log_priors: Floats) -> Mask | list[bool]:
    """For each state of a variable, whether it is a named fault, or else a marked one, or else unusual.

    The usual state is the marked default, or else the likeliest. Where several tie, none is usual.
    """
    if named is not None:
        return named
    if node.faults:
        return [state in node.faults for state in node.states]
    if node.default is not None:
        return [state != node.default for state in node.states]
    is_likeliest = (log_priors >= log_priors.max() - TIE).tolist()
    is_tied = sum(is_likeliest) > 1
    return [is_tied or not each for each in is_likeliest]

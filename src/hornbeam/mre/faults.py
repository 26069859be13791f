"""Single states of the targets: their probabilities, which of them are faults, and the suspects."""

import math
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.case import Case
from hornbeam.inference.circuit import log_of
from hornbeam.inference.items import Items
from hornbeam.inference.marginals import Marginals, marginals
from hornbeam.jit.simd import Floats
from hornbeam.network.evidence import ChosenTargets
from hornbeam.network.labels import in_words
from hornbeam.network.model import Network
from hornbeam.network.nodes import Node
from hornbeam.search.scorer import TIE

Mask = NDArray[np.bool_]

_PRIORS: "weakref.WeakKeyDictionary[Network, dict[int, Floats]]" = weakref.WeakKeyDictionary()


class Singles(NamedTuple):
    """Each state of each target, by itself."""

    items: Items
    log_p: Floats  # (2, items): prior, then posterior
    log_factor: Floats  # -inf where the state is impossible, or certain a priori

    @staticmethod
    def of_marginals(items: Items, prior: Marginals, posterior: Marginals) -> "Singles":
        log_p, log_odds = np.empty((2, 2, len(items)))
        for side, found in enumerate((prior, posterior)):
            for variable in items.variables:
                shares = found.shares[variable]
                if variable in found.errors:  # That no draw had a state does not rule it out.
                    shares = np.maximum(shares, found.errors[variable])
                    shares /= shares.sum()
                others = np.append(0, shares[:-1].cumsum()) + np.append(shares[:0:-1].cumsum()[::-1], 0)
                log_p[side, items.span(variable)] = log_of(shares)
                log_odds[side, items.span(variable)] = log_of(shares) - log_of(others)
        with np.errstate(invalid="ignore"):
            return Singles(
                items, log_p, np.where(np.isfinite(log_odds[0]), log_odds[1] - log_odds[0], -np.inf)
            )

    def favoured(self, allowed: Mask) -> NDArray[np.intp]:
        """The allowed items that the evidence makes more probable, but not certain."""
        return np.flatnonzero(allowed & (self.log_factor > TIE) & (self.log_factor < np.inf))

    def named(self, network: Network, entry: Iterable[int]) -> dict[str, str]:
        pairs = ((network.nodes[v], state) for v, state in map(self.items.variable_and_state, entry))
        return {node.name: node.states[state] for node, state in pairs}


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


def faults_among(network: Network, chosen: ChosenTargets, singles: Singles) -> Mask:
    """For each target, the states named for it, or else its marked faults, or else its unusual ones."""
    items, mask = singles.items, np.zeros(len(singles.items), np.bool_)
    for group, variable in enumerate(items.variables):
        span, named = slice(*items.firsts[group : group + 2]), (chosen or {}).get(variable)
        mask[span] = _abnormal(network.nodes[variable], singles.log_p[0, span]) if named is None else named
    # A lone target with no dominant state is a choice among diagnoses, and the commonest is one of them.
    if len(items.variables) == 1 and assumes_faults(network, chosen, items.variables):
        mask |= network.nodes[items.variables[0]].default is None and singles.log_p[0].max() < math.log(0.5)
    return mask


def assumes_faults(network: Network, chosen: ChosenTargets, variables: Iterable[int]) -> bool:
    """Whether nobody said which states of some target are its faults."""
    return any(not network.nodes[v].faults and (chosen or {}).get(v) is None for v in variables)


def abnormal_states(case: Case, variables: list[int]) -> dict[str, set[str]]:
    """For any variables, by name: their marked faults, or else their unusual states."""
    priors, nodes = _PRIORS.setdefault(case.network, {}), case.network.nodes
    if missing := [variable for variable in variables if variable not in priors]:
        priors.update(marginals(case.without(case.observations), missing).shares)
    masks = ((nodes[v], _abnormal(nodes[v], log_of(priors[v]))) for v in variables)
    return {node.name: set(compress(node.states, mask)) for node, mask in masks}


def ranked_suspects(network: Network, singles: Singles, faults: Mask) -> list[Suspect]:
    """Likeliest first. Of two that tie, the less expected."""
    shares, suspects = np.exp(singles.log_p).clip(max=1).T.tolist(), []
    for item in np.flatnonzero(faults).tolist():
        states = singles.named(network, [item])
        posterior = 1.0 if singles.log_factor[item] == math.inf else shares[item][1]
        suspects.append(
            Suspect(*next(iter(states.items())), shares[item][0], posterior, in_words(network, states))
        )
    return sorted(suspects, key=lambda suspect: (-float(f"{suspect.posterior:.12g}"), suspect.prior))


def _abnormal(node: Node, log_priors: Floats) -> list[bool]:
    """The usual state is the marked default, or else the likeliest. Where several tie, none is usual."""
    if node.faults:
        return [state in node.faults for state in node.states]
    if node.default is not None:
        return [state != node.default for state in node.states]
    is_likeliest = (log_priors >= log_priors.max() - TIE).tolist()
    return [not each or sum(is_likeliest) > 1 for each in is_likeliest]

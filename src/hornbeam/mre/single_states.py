"""The prior, posterior and Bayes factor of each state of each target, by itself."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.arithmetic import log_of
from hornbeam.inference.case import Case
from hornbeam.inference.items import Items
from hornbeam.inference.marginals import Marginals, marginals, sampling_note
from hornbeam.jit.simd import Floats
from hornbeam.mre.problem import Problem
from hornbeam.network.model import Network
from hornbeam.search.scorer import TIE

Mask = NDArray[np.bool_]  # for each item


class SingleStates(NamedTuple):
    """The figures of each item, whichever engine gave them."""

    items: Items
    log_p: Floats  # (2, items): the prior, then the posterior
    log_factor: Floats  # -inf where the state is impossible, or certain a priori
    log_evidence: float
    sampling_note: str | None  # None if all the figures are exact

    @staticmethod
    def of_problem(problem: Problem) -> "SingleStates":
        """Read the figures off the circuits of a search."""
        log_evidence = problem.log_scaled_evidence + problem.posterior.log_scale
        return SingleStates(problem.items, problem.root.log_p[:, 0], problem.root.put[0], log_evidence, None)

    @staticmethod
    def of_marginals(case: Case, items: Items) -> "SingleStates":
        """Find the figures without a circuit over all the items."""
        prior = marginals(case.without_evidence(), items.variables)
        posterior = marginals(case, items.variables)
        log_p, log_odds = np.empty((2, 2, len(items)))
        for side, found in enumerate((prior, posterior)):
            for variable in items.variables:
                probabilities = _probabilities(found, variable)
                log_p[side, items.span(variable)] = log_of(probabilities)
                log_odds[side, items.span(variable)] = log_of(probabilities) - log_of(_others(probabilities))
        with np.errstate(invalid="ignore"):
            log_factor = np.where(np.isfinite(log_odds[0]), log_odds[1] - log_odds[0], -np.inf)
        errors = prior.standard_errors | posterior.standard_errors
        note = sampling_note(errors) if errors else None
        return SingleStates(items, log_p, log_factor, posterior.log_evidence, note)

    def favoured(self, allowed: Mask) -> NDArray[np.intp]:
        """The allowed items that the evidence makes more probable, but not certain."""
        return np.flatnonzero(allowed & (self.log_factor > TIE) & (self.log_factor < np.inf))


def named_states(network: Network, items: Items, entry: Iterable[int]) -> dict[str, str]:
    """Some items as `{name: state}`."""
    pairs = map(items.variable_and_state, entry)
    return {network.names[variable]: network.nodes[variable].states[state] for variable, state in pairs}


def _probabilities(found: Marginals, variable: int) -> Floats:
    """A state that no draw had is not ruled out, so a sampled probability is at least its error."""
    if variable not in found.standard_errors:
        return found.probabilities[variable]
    raised = np.maximum(found.probabilities[variable], found.standard_errors[variable])
    return raised / raised.sum()


def _others(probabilities: Floats) -> Floats:
    """For each state, the sum of the other states. Subtracting from 1 would lose a small sum."""
    earlier = np.append(0, probabilities[:-1].cumsum())
    later = np.append(probabilities[:0:-1].cumsum()[::-1], 0)
    return earlier + later

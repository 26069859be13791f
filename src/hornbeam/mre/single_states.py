"""The prior, posterior and Bayes factor of each state of each target, by itself."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.arithmetic import log_of
from hornbeam.inference.cache import cache_of
from hornbeam.inference.case import Case
from hornbeam.inference.items import Items
from hornbeam.inference.marginals import Marginals, marginals, sampling_note
from hornbeam.jit.simd import Floats
from hornbeam.mre.problem import Problem
from hornbeam.network.model import Network
from hornbeam.search.scorer import TIE

Mask = NDArray[np.bool_]  # for each item

_LOG_TINY = -600
_DOMINANT = 0.75  # Even with rounding, at most one state of a variable is more probable than this.


class SingleStates(NamedTuple):
    """The figures of each item, whichever engine gave them."""

    items: Items
    log_p: Floats  # (2, items): the prior, then the posterior
    log_factor: Floats  # -inf where the state is impossible, or certain a priori
    log_evidence: float
    sampling_note: str | None  # None if all the figures are exact
    may_have_underflowed: bool = False  # A state may seem impossible that is only very improbable.

    @staticmethod
    def of_problem(problem: Problem) -> "SingleStates":
        """Read the figures off the circuits of a search."""
        log_evidence = problem.log_scaled_evidence + problem.posterior.log_scale
        return SingleStates(problem.items, problem.root.log_p[:, 0], problem.root.put[0], log_evidence, None)

    @staticmethod
    def of_marginals(case: Case, items: Items) -> "SingleStates":
        """Find the figures without a circuit over all the items."""
        prior = cache_of(case.network).get(
            ("priors", items.variables, case.memory_limit),
            lambda: marginals(case.without_evidence(), items.variables),
            lambda found: found.of_states.nbytes,
        )
        posterior = marginals(case, items.variables)
        probabilities = [_probabilities(found, items) for found in (prior, posterior)]
        log_p = log_of(probabilities)
        log_odds = log_p - log_of([_others(each, items) for each in probabilities])
        with np.errstate(invalid="ignore"):
            log_factor = np.where(np.isfinite(log_odds[0]), log_odds[1] - log_odds[0], -np.inf)
        errors = prior.standard_errors | posterior.standard_errors
        note = sampling_note(errors) if errors else None
        is_doubtful = (prior.took_logs or posterior.took_logs) and bool((log_p < _LOG_TINY).any())
        return SingleStates(items, log_p, log_factor, posterior.log_evidence, note, is_doubtful)

    def favoured(self, allowed: Mask) -> NDArray[np.intp]:
        """The allowed items that the evidence makes more probable, but not certain."""
        return np.flatnonzero(allowed & (self.log_factor > TIE) & (self.log_factor < np.inf))

    def variables_among(self, mask: Mask) -> list[int]:
        """The variables that have some of these items."""
        return [self.items.variables[group] for group in np.bincount(self.items.groups[mask]).nonzero()[0]]


def named_states(network: Network, items: Items, entry: Iterable[int]) -> dict[str, str]:
    """Some items as `{name: state}`."""
    pairs = map(items.variable_and_state, entry)
    return {network.names[variable]: network.nodes[variable].states[state] for variable, state in pairs}


def _probabilities(found: Marginals, items: Items) -> Floats:
    """Each item's probability. A state that no draw had is not ruled out, but gets at least its error."""
    rows = dict(found.probabilities)
    for variable, errors in found.standard_errors.items():
        raised = np.maximum(rows[variable], errors)
        rows[variable] = raised / raised.sum()
    return np.concatenate([np.empty(0), *(rows[variable] for variable in items.variables)])


def _others(probabilities: Floats, items: Items) -> Floats:
    """For each item, the sum of its variable's other states. Subtracting from 1 would lose a small sum."""
    is_dominant = probabilities > _DOMINANT
    rests = np.bincount(items.groups, np.where(is_dominant, 0.0, probabilities))
    return np.where(is_dominant, rests[items.groups], 1 - probabilities)

"""Weighted draws from a posterior, for queries that are too large to answer exactly."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.inference.arithmetic import log_of
from hornbeam.inference.case import Case
from hornbeam.inference.conflicts import checked_elimination
from hornbeam.inference.engines import advice_for_evidence, evidence_fits
from hornbeam.jit.simd import Floats
from hornbeam.network.model import arrays_of
from hornbeam.network.sampling import States, batch_size, conditional_rows, draw_given_parents, draw_states
from hornbeam.parallel.cancellation import checkpoint

_MIN_BATCH, _MAX_BATCH = 2_000, 10_000
_MAX_CELLS_DRAWN = 1e8  # Drawing so many takes a few seconds.
_MIN_EFFECTIVE_DRAWS = 100  # With fewer, the standard errors are unreliable too.
# Improbable evidence needs many draws. One that is this much lighter than the heaviest is not kept.
_LOG_NEGLIGIBLE = math.log(1e6)


class WeightedDraws(NamedTuple):
    """Draws of some variables, which follow the posterior once they are weighted."""

    states: dict[int, States]
    weights: Floats  # They sum to 1.
    log_evidence: float

    def marginal(self, variable: int, size: int) -> tuple[Floats, Floats]:
        """The probabilities of a variable's states, and their standard errors.

        A state that was never drawn has an error too.
        """
        shares = np.bincount(self.states[variable], self.weights, size)
        squares = np.bincount(self.states[variable], self.weights**2, size)
        variance = squares * (1 - shares) ** 2 + (squares.sum() - squares) * shares**2
        return shares / shares.sum(), np.sqrt(variance + squares.sum() ** 2)


def posterior_draws(case: Case, queried: Iterable[int], n_wanted: int, *, seed: int = 0) -> WeightedDraws:
    """Draw until about `n_wanted` draws are effective, or the work allowed is done.

    The seed is fixed, so results repeat.
    """
    queried, sizes = list(queried), arrays_of(case.network).sizes
    kept: dict[int, list[States]] = {variable: [] for variable in queried}
    log_weights, n_drawn, log_least_kept = np.empty(0), 0, -math.inf
    for states, logs in _batches(case, queried, n_wanted, seed):
        n_drawn += len(logs)
        log_least_kept = max(log_least_kept, logs.max() - _LOG_NEGLIGIBLE)
        heavy = np.flatnonzero(logs > log_least_kept)
        log_weights = np.append(log_weights, logs[heavy])
        for variable in queried:
            kept[variable].append(states[variable].astype(np.min_scalar_type(sizes[variable])).take(heavy))
        log_total = np.logaddexp.reduce(log_weights)
        weights = np.exp(log_weights - log_total)
        n_effective = 1 / np.sum(weights**2) if len(weights) else 0
        if round(n_effective) >= n_wanted:
            break
    if n_effective < _MIN_EFFECTIVE_DRAWS:
        raise LimitError(
            f"The evidence is impossible, or too improbable to sample. {advice_for_evidence(case)}"
        )
    joined = {variable: np.concatenate(parts) for variable, parts in kept.items()}
    return WeightedDraws(joined, weights, float(log_total) - math.log(n_drawn))


def _batches(
    case: Case, queried: list[int], n_wanted: int, seed: int
) -> Iterator[tuple[dict[int, States], Floats]]:
    """Batches of draws, with their log weights.

    The evidence's ancestors are drawn exactly if they fit the memory limit, and else by likelihood weighting.
    """
    arrays, rng = arrays_of(case.network), np.random.default_rng(seed)
    needed = case.graph.with_ancestors([*queried, *case.observations])
    exact = checked_elimination(case, ()) if evidence_fits(case) else None
    size = min(_MAX_BATCH, max(n_wanted, _MIN_BATCH), batch_size(arrays.sizes))
    for _ in range(math.ceil(_MAX_CELLS_DRAWN / (size * max(len(needed), 20)))):
        states = {} if exact is None else exact.draw(size, rng)
        log_weights = np.full(size, 0.0 if exact is None else exact.log_mass)
        for variable in arrays.order:
            if variable in needed and variable not in states:
                parents = [states[parent] for parent in arrays.parents[variable]]
                if variable in case.observations:
                    rows = conditional_rows(arrays.tables[variable], parents, size) * case.likelihood(
                        variable
                    )
                    log_weights += log_of(rows.sum(axis=1))
                    states[variable] = draw_states(rows, rng)
                else:
                    states[variable] = draw_given_parents(arrays.tables[variable], parents, size, rng)
        checkpoint()
        yield states, log_weights

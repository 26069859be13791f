"""Weighted draws from a posterior, for queries that are too large to answer exactly."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.inference.case import Case
from hornbeam.inference.circuit import log_of
from hornbeam.inference.compiler import compiler_of
from hornbeam.jit.simd import Floats
from hornbeam.network.model import arrays_of
from hornbeam.network.sampling import States, batch_size, conditional_rows, draw_states
from hornbeam.parallel.cancellation import checkpoint

_MAX_BATCH = 10_000
_MAX_CELLS_DRAWN = 1e8  # a few seconds' worth
_LEAST_EFFECTIVE = 100  # With fewer effective draws, the standard errors are unreliable too.


class Draws(NamedTuple):
    """Cases in proportion to their posterior probability, once weighted."""

    states: dict[int, States]
    weights: Floats  # They sum to 1.
    log_evidence: float

    def marginal(self, variable: int, size: int) -> tuple[Floats, Floats]:
        """The states' shares, and their standard errors. A state that was never drawn has an error too."""
        shares, squares = (np.bincount(self.states[variable], self.weights**power, size) for power in (1, 2))
        variance = squares * (1 - shares) ** 2 + (squares.sum() - squares) * shares**2
        return shares / shares.sum(), np.sqrt(variance + squares.sum() ** 2)


def posterior_draws(case: Case, queried: Iterable[int], n_wanted: int) -> Draws:
    """About so many effective draws, where the work allows. The seed is fixed, so results repeat.

    The evidence's ancestors are drawn exactly if they fit the memory limit, and else by likelihood weighting.
    """
    queried = list(queried)
    kept: dict[int, list[States]] = {variable: [] for variable in queried}
    log_weights, n_drawn, bar = np.empty(0), 0, -math.inf
    for states, logs in _batches(case, queried):
        # Improbable evidence needs many draws, of which most weigh too little to be worth their memory.
        bar = max(bar, logs.max() - math.log(1e6))
        heavy, n_drawn = np.flatnonzero(logs > bar), n_drawn + len(logs)
        log_weights = np.append(log_weights, logs[heavy])
        for variable in queried:
            size = arrays_of(case.network).sizes[variable]
            kept[variable].append(states[variable][heavy].astype(np.min_scalar_type(size)))
        total = np.logaddexp.reduce(log_weights)
        weights = np.exp(log_weights - total)
        n_effective = 1 / np.sum(weights**2) if len(weights) else 0
        if round(n_effective) >= n_wanted:
            break
    if n_effective < _LEAST_EFFECTIVE:
        raise LimitError(f"The evidence is impossible, or too improbable to sample. {case.need()}")
    joined = {variable: np.concatenate(parts) for variable, parts in kept.items()}
    return Draws(joined, weights, float(total) - math.log(n_drawn))


def _batches(case: Case, queried: list[int]) -> Iterator[tuple[dict[int, States], Floats]]:
    arrays, rng = arrays_of(case.network), np.random.default_rng(0)
    needed = compiler_of(case.network).graph.with_ancestors([*queried, *case.observations])
    exact = case.elimination([])
    log_evidence = case.run(exact) if exact.fits else 0.0
    size = min(_MAX_BATCH, batch_size(arrays.sizes))
    for _ in range(math.ceil(_MAX_CELLS_DRAWN / (size * max(len(needed), 20)))):
        states, logs = exact.draw(size, rng) if exact.fits else {}, np.full(size, log_evidence)
        for variable in arrays.order:
            if variable in needed and variable not in states:
                parents = [states[parent] for parent in arrays.parents[variable]]
                rows = conditional_rows(arrays.tables[variable], parents, size)
                if variable in case.observations:
                    rows = rows * case.likelihood(variable)
                    logs += log_of(rows.sum(axis=1))
                states[variable] = draw_states(rows, rng)
        checkpoint()
        yield states, logs

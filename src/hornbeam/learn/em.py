"""Tables for given arcs: the posterior mean under Dirichlet priors, by EM where there are blanks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.learn.buckets import Parents, RowInference
from hornbeam.learn.expectation import BLANK
from hornbeam.learn.priors import learnt_prior
from hornbeam.progress import progress

_TOLERANCE = 1e-6  # on the gain of an iteration, for each case
_MAX_ITERATIONS = 1000
_PRIOR_ITERATIONS = (0, 3)  # Later the priors stay, so that EM has one objective.
_STARTS, _TRIAL_ITERATIONS = 6, 15  # where hidden variables have no tables to start from
_LEAST = 1e-9  # in place of a 0, so that a case which the prior rules out can still correct it


class Family(NamedTuple):
    """What is known of one variable's table before the cases."""

    given: np.ndarray | None = None
    prior: np.ndarray | None = None  # pseudo-counts, or None to learn them
    has_hard_zeros: bool = False  # No case can move the zeros of `given`.


class Fit(NamedTuple):
    inference: RowInference
    tables: np.ndarray
    log_likelihood: float


def fit_tables(
    sizes: Sequence[int],
    parents: Parents,
    families: Sequence[Family],
    rows: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Fit:
    """Variables past the columns of `rows` are hidden."""
    em = _EM(RowInference(sizes, parents, rows), families, weights)
    is_seen = [*(rows != BLANK).any(axis=0).tolist(), *[False] * (len(sizes) - rows.shape[1])]
    unseen = [v for v, own in enumerate(parents) if not all(is_seen[member] for member in (*own, v))]
    columns = np.ascontiguousarray(rows.T)
    for variable, counts in enumerate(em.counts):
        if variable not in unseen:
            _count_complete(columns[[*parents[variable], variable]], weights, counts)
    em.learn_priors()
    start = em.maximised()
    if em.inference.is_complete:
        return Fit(em.inference, start, float(np.sum(em.all_counts * np.log(start + (start == 0)))))
    # EM cannot tell apart the states of a hidden variable while every table treats them alike.
    tables = em.inference.split(start)
    blind = [v for v in unseen if not families[v].has_hard_zeros]
    if any(not is_seen[v] and _is_ignored(v, parents, tables) for v in range(len(sizes))):
        trials = []
        for _ in range(_STARTS):
            for table in map(em.inference.split(trial := start.copy()).__getitem__, blind):
                table *= rng.gamma(2, size=table.shape)
                table /= table.sum(axis=-1, keepdims=True)
            trials.append(em.run(trial, _TRIAL_ITERATIONS))
        start = max(trials, key=lambda fit: fit.log_likelihood).tables
    return em.run(start, _MAX_ITERATIONS)


def _count_complete(columns: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    is_complete = (columns != BLANK).all(axis=0)
    cells = np.ravel_multi_index(tuple(columns), counts.shape, mode="clip")
    counts[...] = np.bincount(cells, weights * is_complete, counts.size).reshape(counts.shape)


def _is_ignored(variable: int, parents: Parents, tables: Sequence[np.ndarray]) -> bool:
    axes = [
        (table, own.index(variable)) for own, table in zip(parents, tables, strict=True) if variable in own
    ]
    return bool(axes) and all(np.ptp(table, axis=axis).max() < 1e-6 for table, axis in axes)


class _EM:
    def __init__(self, inference: RowInference, families: Sequence[Family], weights: np.ndarray) -> None:
        self.inference, self._families, self._weights = inference, families, weights
        self.all_counts, self._all_priors, self._floor = np.zeros((3, inference.starts[-1]))
        self.counts, self._priors = inference.split(self.all_counts), inference.split(self._all_priors)
        for family, prior, floor in zip(families, self._priors, inference.split(self._floor), strict=True):
            prior[...] = 0 if family.prior is None else family.prior
            floor[...] = _LEAST * (
                family.given > 0 if family.has_hard_zeros and family.given is not None else 1
            )
        widths = np.repeat(
            [each.shape[-1] for each in self.counts], [each[..., 0].size for each in self.counts]
        )
        self._widths, self._row_starts = widths, np.cumsum(widths) - widths

    def learn_priors(self) -> None:
        for family, counts, prior in zip(self._families, self.counts, self._priors, strict=True):
            if family.prior is None:
                prior[...] = learnt_prior(counts, family.given)

    def maximised(self) -> np.ndarray:
        # What only the floor let through is no case against a 0.
        totals = self._all_priors + self.all_counts * ((self._all_priors > 0) | (self.all_counts > 1e-3))
        return totals / np.repeat(np.add.reduceat(totals, self._row_starts), self._widths)

    def run(self, tables: np.ndarray, n_iterations: int) -> Fit:
        before, least_gain = -np.inf, _TOLERANCE * self._weights.sum()
        with progress("Fitting the tables", None) as advance:
            for iteration in range(n_iterations):
                tables = np.maximum(tables, self._floor)
                self.all_counts[:], logs = self.inference.expected_counts(tables, self._weights)
                log_likelihood = float(np.sum(logs * self._weights))
                objective = log_likelihood + np.sum(self._all_priors * np.log(tables + (tables == 0)))
                if iteration in _PRIOR_ITERATIONS:
                    self.learn_priors()
                    objective = -np.inf
                tables = self.maximised()
                advance(1)
                if iteration > _PRIOR_ITERATIONS[-1] and objective - before < least_gain:
                    break
                before = objective
        return Fit(self.inference, tables, log_likelihood)

"""Tables for given arcs: the posterior mean under Dirichlet priors, by EM where there are blanks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.inference.blank import BLANK
from hornbeam.inference.rows import Parents, RowInference
from hornbeam.learn.priors import empirical_bayes_prior
from hornbeam.progress import progress

_TOLERANCE = 1e-6  # EM stops once an iteration gains less than this for each case.
_MAX_ITERATIONS = 1000
# The priors are estimated again at these iterations. After that they stay, so that EM has one objective.
_PRIOR_ITERATIONS = (0, 3)
# Where hidden variables have no tables to start from, EM runs briefly from several random starts.
_N_STARTS = 6
_TRIAL_ITERATIONS = 15
_MIN_PROBABILITY = 1e-9  # It stands in for a 0, so that a case which the prior rules out can correct it.
_MIN_COUNT_AGAINST_A_ZERO = 1e-3


class TablePrior(NamedTuple):
    """What is known of one variable's table before the cases are seen."""

    given: np.ndarray | None = None  # the table of a given network
    pseudo_counts: np.ndarray | None = None  # None if they are to be estimated from the cases
    has_hard_zeros: bool = False  # No case can move the zeros of `given`.


class FittedTables(NamedTuple):
    inference: RowInference
    tables: np.ndarray  # all of them, as one flat array
    log_likelihood: float
    counts: np.ndarray  # the expected counts, in the same layout
    pseudo_counts: np.ndarray

    def split(self) -> list[np.ndarray]:
        """Each variable's table."""
        return self.inference.split(self.tables)

    def experience(self, shares_seen: Sequence[float]) -> list[np.ndarray]:
        """How many cases each row of each table is worth. EM counts a blank too, but it tells nothing."""
        counts, pseudo_counts = map(self.inference.split, (self.counts, self.pseudo_counts))
        return [
            (share * each + prior).sum(axis=-1)
            for share, each, prior in zip(shares_seen, counts, pseudo_counts, strict=True)
        ]


def fit_tables(
    sizes: Sequence[int],
    parents: Parents,
    priors: Sequence[TablePrior],
    rows: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> FittedTables:
    """Fit every variable's table. The variables past the columns of `rows` are hidden."""
    em = _EM(RowInference(sizes, parents, rows), priors, weights)
    is_seen = seen_variables(rows, len(sizes))
    is_family_seen = [is_seen[[*its_parents, v]].all() for v, its_parents in enumerate(parents)]
    # EM starts from the counts of the rows in which a whole family is observed.
    columns = np.ascontiguousarray(rows.T)
    for variable, counts in enumerate(em.counts):
        if is_family_seen[variable]:
            _count_complete_rows(columns[[*parents[variable], variable]], weights, counts)
    em.estimate_priors()
    start = em.maximised()
    if em.inference.is_complete:
        return em.result(start, _sum_of_logs(em.all_counts, start))

    # EM cannot tell apart the states of a hidden variable while every table treats them alike.
    tables = em.inference.split(start)
    if any(_is_ignored(variable, parents, tables) for variable in np.flatnonzero(~is_seen).tolist()):
        free = [v for v, prior in enumerate(priors) if not (is_family_seen[v] or prior.has_hard_zeros)]
        trials = (
            em.run(_perturbed(em.inference, start, free, rng), _TRIAL_ITERATIONS) for _ in range(_N_STARTS)
        )
        start = max(trials, key=lambda trial: trial.log_likelihood).tables
    return em.run(start, _MAX_ITERATIONS)


def seen_variables(rows: np.ndarray, n_variables: int) -> np.ndarray:
    """Whether each variable is observed in any row."""
    return np.pad((rows != BLANK).any(axis=0), (0, n_variables - rows.shape[1]))


def shares_seen(rows: np.ndarray, weights: np.ndarray, parents: Parents) -> list[float]:
    """The share of the cases that tell of each variable. A hidden one has the largest of its children's."""
    shares = [float(weights[column != BLANK].sum() / weights.sum()) for column in rows.T]
    shares += [0.0] * (len(parents) - len(shares))
    is_hidden, waiting = [not share for share in shares], list(range(len(parents)))
    while waiting:
        child = waiting.pop()
        for parent in parents[child]:
            if is_hidden[parent] and shares[parent] < shares[child]:
                shares[parent] = shares[child]
                waiting.append(parent)
    return shares


def _count_complete_rows(columns: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    is_complete = (columns != BLANK).all(axis=0)
    cells = np.ravel_multi_index(tuple(columns), counts.shape, mode="clip")
    counts[...] = np.bincount(cells, weights * is_complete, counts.size).reshape(counts.shape)


def _is_ignored(variable: int, parents: Parents, tables: Sequence[np.ndarray]) -> bool:
    """Whether a variable has children, and no child's table depends on its state."""
    spreads = [
        np.ptp(table, axis=its_parents.index(variable)).max()
        for its_parents, table in zip(parents, tables, strict=True)
        if variable in its_parents
    ]
    return bool(spreads) and max(spreads) < 1e-6


def _perturbed(
    inference: RowInference, tables: np.ndarray, variables: Sequence[int], rng: np.random.Generator
) -> np.ndarray:
    """A copy of the tables in which those of some variables are multiplied by random noise."""
    tables = tables.copy()
    views = inference.split(tables)
    for variable in variables:
        views[variable] *= rng.gamma(2, size=views[variable].shape)
        views[variable] /= views[variable].sum(axis=-1, keepdims=True)
    return tables


def _sum_of_logs(counts: np.ndarray, tables: np.ndarray) -> float:
    """The sum of count times log probability. An entry of probability 0 adds nothing."""
    return float(np.sum(counts * np.log(np.where(tables == 0, 1.0, tables))))


class _EM:
    """The counts and priors of EM. Each is one flat array, with a view of it for each variable."""

    def __init__(self, inference: RowInference, priors: Sequence[TablePrior], weights: np.ndarray) -> None:
        self.inference, self._priors, self._weights = inference, priors, weights
        self.all_counts, self._all_pseudo_counts = np.zeros((2, inference.starts[-1]))
        self.counts = inference.split(self.all_counts)
        self._pseudo_counts = inference.split(self._all_pseudo_counts)
        self._floor = np.full(inference.starts[-1], _MIN_PROBABILITY)
        for prior, pseudo_counts, floor in zip(
            priors, self._pseudo_counts, inference.split(self._floor), strict=True
        ):
            if prior.pseudo_counts is not None:
                pseudo_counts[...] = prior.pseudo_counts
            if prior.has_hard_zeros:
                floor[prior.given == 0] = 0
        n_states = [table.shape[-1] for table in self.counts]
        self._row_widths = np.repeat(n_states, [table[..., 0].size for table in self.counts])
        self._row_starts = np.cumsum(self._row_widths) - self._row_widths

    def estimate_priors(self) -> None:
        """Set the pseudo-counts that were not given, from the present counts."""
        for prior, counts, pseudo_counts in zip(self._priors, self.counts, self._pseudo_counts, strict=True):
            if prior.pseudo_counts is None:
                pseudo_counts[...] = empirical_bayes_prior(counts, prior.given)

    def maximised(self) -> np.ndarray:
        """The M step: the posterior mean of every table, given the present counts."""
        # A tiny count may be there only because of the floor, so it does not move a zero of the prior.
        is_counted = (self._all_pseudo_counts > 0) | (self.all_counts > _MIN_COUNT_AGAINST_A_ZERO)
        totals = self._all_pseudo_counts + np.where(is_counted, self.all_counts, 0.0)
        return totals / np.repeat(np.add.reduceat(totals, self._row_starts), self._row_widths)

    def result(self, tables: np.ndarray, log_likelihood: float) -> FittedTables:
        counts, pseudo_counts = self.all_counts.copy(), self._all_pseudo_counts.copy()
        return FittedTables(self.inference, tables, log_likelihood, counts, pseudo_counts)

    def run(self, tables: np.ndarray, n_iterations: int) -> FittedTables:
        """Iterate from some tables, until the gain is small or the iterations are used up."""
        previous, min_gain = -np.inf, _TOLERANCE * self._weights.sum()
        with progress("Fitting the tables", None) as advance:
            for iteration in range(n_iterations):
                tables = np.maximum(tables, self._floor)
                self.all_counts[:], logs = self.inference.expected_counts(tables, self._weights)
                log_likelihood = float(np.sum(logs * self._weights))
                objective = log_likelihood + _sum_of_logs(self._all_pseudo_counts, tables)
                if iteration in _PRIOR_ITERATIONS:
                    self.estimate_priors()
                    objective = -np.inf
                tables = self.maximised()
                advance(1)
                if iteration > _PRIOR_ITERATIONS[-1] and objective - previous < min_gain:
                    break
                previous = objective
        return self.result(tables, log_likelihood)

"""Shrinking each variable's dependence on a target, as far as that improves the target's posterior.

A graph of few parents treats related columns as independent evidence, so it counts one thing many times.
As in weighted naive Bayes, each child's likelihood ratio is raised to a power from 0 to 1. The powers
maximise the leave-one-out log probability of the target, given all the other variables.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.inference.blank import BLANK
from hornbeam.inference.rows import RowInference
from hornbeam.learn.em import FittedTables, seen_variables
from hornbeam.learn.search import ParentSet
from hornbeam.parallel.cancellation import checkpoint

_MAX_RATIOS = 1 << 21  # Rows are sampled, so that rows x children x the target's states stay within this.
_MIN_ROWS_JUDGED = 500
_MAX_ROWS_COMPARED = 4000
# The precisions of the normal priors: of each power about their mean, and of that mean about 1.
_PRECISION = 20.0
_MEAN_PRECISION = 10.0
_MIN_POWER = 0.02  # An arc that keeps less than this is dropped.
_MIN_COUNT = 1e-3
_MIN_GAIN = 2.0  # in log probability. The powers of a true network seldom gain so much by chance.


class _Cases(NamedTuple):
    """The rows that judge the powers."""

    rows: np.ndarray  # with their blanks drawn from the posterior
    is_seen: np.ndarray  # which cells were not blank
    weights: np.ndarray


def shrunk_for_targets(
    fitted: FittedTables,
    parents: Sequence[ParentSet],
    targets: Sequence[int],
    weights: np.ndarray,
    rng: np.random.Generator,
    *,
    required: Sequence[ParentSet] | None,
) -> tuple[list[ParentSet], list[np.ndarray]]:
    """Each variable's parents and table. An arc that is shrunk to nothing goes, unless it is `required`.

    With None, the network was given. All its arcs stay, and a target's children follow the counts unless
    the powers gain more than chance would.
    """
    inference = fitted.inference
    may_shrink = seen_variables(inference.rows, len(parents)) & ~np.isin(range(len(parents)), targets)
    counts = inference.split(fitted.counts + fitted.pseudo_counts)
    filled = inference.rows if inference.is_complete else inference.filled(fitted.tables, rng)
    new_parents, new_counts = list(parents), list(counts)
    for target in targets:
        children = [v for v, its_parents in enumerate(parents) if target in its_parents and may_shrink[v]]
        judged = np.flatnonzero(inference.rows[:, target] != BLANK)
        if not (children and len(judged)):
            continue
        n_judged = max(_MAX_RATIOS // (len(children) * counts[target].shape[-1]), _MIN_ROWS_JUDGED)
        if len(judged) > n_judged:
            judged = np.sort(rng.choice(judged, n_judged, replace=False))
        cases = _Cases(filled[judged], inference.rows[judged] != BLANK, weights[judged])
        loss = _PowerLoss(counts, parents, target, children, cases)
        powers = loss.best_powers()
        if required is None and loss.gain(powers) < _MIN_GAIN:
            continue
        for child, power in zip(children, powers.tolist(), strict=True):
            axis = new_parents[child].index(target)
            if power < _MIN_POWER and required is not None and target not in required[child]:
                new_counts[child] = new_counts[child].sum(axis)
                new_parents[child] = tuple(parent for parent in new_parents[child] if parent != target)
            else:
                pooled, log_ratios = _pooled_and_log_ratios(new_counts[child], axis)
                shrunk = _normalised(pooled * np.exp(power * log_ratios))
                new_counts[child] = new_counts[child].sum(axis=-1, keepdims=True) * shrunk
    shrunk_graph = new_parents, list(map(_normalised, new_counts))
    if len(targets) == 1:
        return shrunk_graph
    # Shrinking a shared child for one target can blur what it says of another, so all must gain together.
    compared = rng.permutation(len(weights))[:_MAX_ROWS_COMPARED]
    return max(
        (list(parents), fitted.split()),
        shrunk_graph,
        key=lambda graph: _log_posterior(
            graph[0], graph[1], targets, inference.rows[compared], weights[compared]
        ),
    )


def _log_posterior(
    parents: Sequence[ParentSet],
    tables: Sequence[np.ndarray],
    targets: Sequence[int],
    rows: np.ndarray,
    weights: np.ndarray,
) -> float:
    """The log probability of the rows' targets together, given their other cells."""
    sizes, flat = [table.shape[-1] for table in tables], np.concatenate(tables, axis=None)
    hidden = rows.copy()
    hidden[:, targets] = BLANK
    joint, evidence = (RowInference(sizes, parents, each).log_probabilities(flat) for each in (rows, hidden))
    return float(np.sum(weights * (joint - evidence)))


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _pooled_and_log_ratios(counts: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The table that ignores the parent on one axis, and the log of the whole table over that."""
    pooled = np.broadcast_to(_normalised(counts.sum(axis, keepdims=True)), counts.shape)
    return pooled, np.log(_normalised(counts) / pooled)


class _LeftOut(NamedTuple):
    """One table at each case, for each state of the target. The arrays are (the target's states, cases)."""

    log_ratios: np.ndarray  # of the case's entry to that of the pooled table, both learnt without the case
    table_rows: np.ndarray  # the row of the table that holds the entry


def _left_out(counts: np.ndarray, family: ParentSet, target: int, cases: _Cases) -> _LeftOut:
    size = counts.shape[-1]
    states = np.arange(counts.shape[family.index(target)])[:, np.newaxis]
    members = [states if member == target else cases.rows[:, member] for member in family]
    entries = np.ravel_multi_index(members, counts.shape)
    # A row that stands for many cases leaves out one of them.
    own = (states == cases.rows[:, target]) * np.minimum(cases.weights, 1.0)
    hits = np.maximum(counts.ravel()[entries] - own, _MIN_COUNT)
    if family[-1] == target:
        return _LeftOut(np.log(hits / hits.sum(axis=0)), entries // size)
    totals = np.maximum(counts.reshape(-1, size).sum(axis=1)[entries // size] - own, hits)
    return _LeftOut(np.log(hits / totals * totals.sum(axis=0) / hits.sum(axis=0)), entries // size)


class _PowerLoss:
    """The negative log posterior of the powers of one target's children."""

    def __init__(
        self,
        counts: Sequence[np.ndarray],
        parents: Sequence[ParentSet],
        target: int,
        children: Sequence[int],
        cases: _Cases,
    ) -> None:
        left_out = {
            variable: _left_out(counts[variable], (*its_parents, variable), target, cases)
            for variable, its_parents in enumerate(parents)
            if target in (*its_parents, variable)
        }
        self._weights = cases.weights
        self._is_true = np.arange(counts[target].shape[-1])[:, np.newaxis] == cases.rows[:, target]
        # The target's own table and those of other targets are not shrunk.
        self._fixed = sum(each.log_ratios for variable, each in left_out.items() if variable not in children)

        # The children's tables lie one after another, since each row must be normalised again for each power.
        tables = [_pooled_and_log_ratios(counts[child], parents[child].index(target)) for child in children]
        self._pooled, self._log_ratios = (
            np.concatenate(each, axis=None) for each in zip(*tables, strict=True)
        )
        self._n_entries = [counts[child].size for child in children]
        n_rows = np.array([counts[child][..., 0].size for child in children])
        widths = np.repeat([counts[child].shape[-1] for child in children], n_rows)
        self._row_starts, first_rows = np.cumsum(widths) - widths, np.cumsum(n_rows) - n_rows

        # These are (children, the target's states, cases). A blank child says nothing, and has the row -1.
        is_seen = cases.is_seen.T[children, np.newaxis]
        self._case_ratios = np.array([left_out[child].log_ratios for child in children]) * is_seen
        table_rows = np.array([left_out[child].table_rows for child in children]) + first_rows[:, None, None]
        self._case_rows = np.where(is_seen, table_rows, -1)

    def best_powers(self) -> np.ndarray:
        from scipy.optimize import minimize

        start, options = np.full(len(self._n_entries), 0.5), {"maxiter": 60, "ftol": 1e-6}
        bounds = [(0, 1)] * len(start)
        return minimize(self.value_and_slopes, start, jac=True, bounds=bounds, options=options).x

    def gain(self, powers: np.ndarray) -> float:
        """How far the powers beat those of 1."""
        return self.value_and_slopes(np.ones(len(powers)))[0] - self.value_and_slopes(powers)[0]

    def value_and_slopes(self, powers: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        entries = self._pooled * np.exp(np.repeat(powers, self._n_entries) * self._log_ratios)
        sums = np.add.reduceat(entries, self._row_starts)
        log_sums = np.append(np.log(sums), 0)
        slopes_of_log_sums = np.append(
            np.add.reduceat(entries * self._log_ratios, self._row_starts) / sums, 0
        )

        # einsum sums in one order, where BLAS would make the result depend on its threads.
        logs = self._fixed + np.einsum("j,jsn->sn", powers, self._case_ratios)
        logs -= log_sums[self._case_rows].sum(axis=0)
        logs -= np.logaddexp.reduce(logs, axis=0)
        errors = (np.exp(logs) - self._is_true) * self._weights
        slopes = np.einsum("jsn,sn->j", self._case_ratios - slopes_of_log_sums[self._case_rows], errors)

        spread, shortfall = powers - powers.mean(), powers.mean() - 1
        penalty = (_PRECISION * np.sum(spread**2) + _MEAN_PRECISION * shortfall**2) / 2
        slopes += _PRECISION * spread + _MEAN_PRECISION * shortfall / len(powers)
        return penalty - np.sum(logs * self._is_true * self._weights), slopes

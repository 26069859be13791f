"""How much a set of parents tells of a variable, with each other variable added in turn."""

import math
from typing import NamedTuple, Self

import numpy as np

from hornbeam.jit import bundle, helper, kernel

_TABULATED = 4096


@bundle
class Columns(NamedTuple):
    """A table by columns, whose blanks are one past the last state.

    Counting visits only a column's *other* rows, which are not in its commonest state. The rest follow by
    subtraction.
    """

    sizes: np.ndarray  # int64 (variables,)
    states: np.ndarray  # int16 (variables, rows)
    weights: np.ndarray  # float64 (rows,)
    commonest: np.ndarray  # int64 (variables,)
    first: np.ndarray  # int64 (variables + 1,): the place of each one's first state in `start`
    start: np.ndarray  # int64: of each state's rows in `others`, and then of the blanks'
    others: np.ndarray  # uint32
    n_log_n: np.ndarray  # float64 (_TABULATED,)

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> Self:
        states = np.ascontiguousarray(np.where(rows < 0, sizes.astype(np.int16), rows).T)
        commonest, lengths, others = [], [np.zeros(1, np.int64)], []
        for column, size in zip(states, sizes, strict=True):
            counts, ordered = np.bincount(column, minlength=size + 1), column.argsort(kind="stable")
            commonest.append(common := counts[:size].argmax())
            others.append(ordered[column[ordered] != common].astype(np.uint32))
            counts[common] = 0
            lengths.append(counts)
        whole, first = np.arange(_TABULATED), np.append(0, np.cumsum(sizes + 1))
        start, n_log_n = np.concatenate(lengths).cumsum(), whole * np.log(whole.clip(1))
        return cls(sizes, states, weights, np.array(commonest), first, start, np.concatenate(others), n_log_n)


@kernel(optsize=True)
def information(columns: Columns, child: int, parents: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The gain in the child's log likelihood from its parents with each candidate, and last with none.

    Each is over the rows where none of those variables is blank.
    """
    size, n_rows, n_cells = columns.sizes[child], len(columns.weights), 1
    keys, found = np.empty(n_rows, np.uint32), np.empty(len(candidates) + 1)
    for row in range(n_rows):
        keys[row] = 0
    total_cells = size
    for parent in parents:
        total_cells *= columns.sizes[parent]
    for place in range(-1, len(parents)):
        member = child if place < 0 else parents[place]
        _add_to_keys(keys, columns.states[member], columns.sizes[member], n_cells, total_cells)
        n_cells *= columns.sizes[member]
    # The last cell takes the rows with a blank.
    whole, part, rest = np.empty(n_cells + 1), np.empty(n_cells + 1), np.empty(n_cells + 1)
    margin = np.empty(size)
    _clear(whole)
    for row in range(n_rows):
        whole[keys[row]] += columns.weights[row]
    for place in range(len(found)):
        _clear(margin)
        for cell in range(n_cells):
            rest[cell] = whole[cell]
        log, other = 0.0, candidates[place] if place < len(candidates) else 0
        for state in range(columns.sizes[other] + 1 if place < len(candidates) else 0):
            at = columns.first[other] + state
            if columns.start[at] < columns.start[at + 1]:
                _clear(part)
                for row in columns.others[columns.start[at] : columns.start[at + 1]]:
                    part[keys[row]] += columns.weights[row]
                for cell in range(n_cells):
                    rest[cell] -= part[cell]
                if state < columns.sizes[other]:
                    log += _log_likelihood(columns.n_log_n, part[:n_cells], margin)
        log += _log_likelihood(columns.n_log_n, rest[:n_cells], margin)
        found[place] = log - _log_likelihood(columns.n_log_n, margin, part[:size])
    return found


@helper
def _clear(array: np.ndarray) -> None:
    for cell in range(len(array)):
        array[cell] = 0.0


@helper
def _add_to_keys(keys: np.ndarray, states: np.ndarray, size: int, stride: int, blank: int) -> None:
    step, last = np.uint32(stride), np.uint32(blank)
    for row in range(len(keys)):
        key = np.uint32(keys[row] + np.uint32(states[row]) * step)
        keys[row] = last if states[row] == size or key > last else key


@helper(optsize=True)
def _log_likelihood(n_log_n: np.ndarray, counts: np.ndarray, margin: np.ndarray) -> float:
    """Of rows of counts under their own shares. The rows are added to `margin`."""
    log = 0.0
    for first in range(0, len(counts), len(margin)):
        total = 0.0
        for state in range(len(margin)):
            count = counts[first + state]
            log, total = log + _n_log_n(n_log_n, count), total + count
            margin[state] += count
        log -= _n_log_n(n_log_n, total)
    return log


@helper
def _n_log_n(table: np.ndarray, count: float) -> float:
    whole = np.int64(count)
    if whole == count and 0 <= whole < len(table):
        return table[whole]
    return count * math.log(count) if count > 0 else 0.0

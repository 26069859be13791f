"""Inference on all the rows of a table, for one graph and any tables."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.inference.ordering import good_orders
from hornbeam.learn.expectation import BLANK, Elimination, Scratch, count_cells, expect
from hornbeam.parallel.cancellation import checkpoint

Parents = Sequence[Sequence[int]]

_MAX_CELLS_A_ROW, _MAX_CELLS = 1 << 24, 2e10
_CELLS_PER_CALL = 1 << 22
_NONE = np.empty(0)


class RowInference:
    """All tables are one array, each as (parents..., variable). Variables past the columns are hidden."""

    def __init__(self, sizes: Sequence[int], parents: Parents, rows: np.ndarray) -> None:
        self.rows, families = rows, [(*own, variable) for variable, own in enumerate(parents)]
        self._shapes = [tuple(sizes[member] for member in family) for family in families]
        self.starts = [0, *accumulate(map(math.prod, self._shapes))]
        may_be_blank = [*(rows == BLANK).any(axis=0).tolist(), *[True] * (len(sizes) - rows.shape[1])]
        self.is_complete = not any(may_be_blank)
        self._plan, cells = _elimination(sizes, families, self.starts, may_be_blank), np.empty(len(rows))
        count_cells(self._plan, np.full(len(sizes), BLANK), rows, cells)
        if (most := cells.max(initial=0)) > _MAX_CELLS_A_ROW or cells.sum() > _MAX_CELLS:
            raise LimitError(
                f"The network is too densely connected for exact inference on these blanks: one row takes "
                f"{most:.2g} cells, and all take {cells.sum():.2g}. The limits are {_MAX_CELLS_A_ROW:.2g} "
                f"and {_MAX_CELLS:.2g}. Use fewer arcs, or rows with fewer blanks."
            )
        self._scratch = Scratch.of(self._plan, int(most))
        calls = np.cumsum(cells + len(sizes)) // _CELLS_PER_CALL
        self._ends = [0, *(np.flatnonzero(np.diff(calls)) + 1).tolist(), len(rows)]

    def split(self, cells: np.ndarray) -> list[np.ndarray]:
        """Views of each variable's table."""
        return [
            cells[a:b].reshape(shape)
            for (a, b), shape in zip(pairwise(self.starts), self._shapes, strict=True)
        ]

    def expected_counts(self, tables: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And each row's log probability."""
        counts = np.zeros(len(tables))
        return counts, self.log_probabilities(tables, weights, counts)

    def log_probabilities(
        self, tables: np.ndarray, weights: np.ndarray = _NONE, counts: np.ndarray = _NONE
    ) -> np.ndarray:
        rows, logs, no_draws = self.rows, np.empty(len(self.rows)), np.empty((0, 0))
        for part in self._parts():
            expect(self._plan, self._scratch, tables, rows[part], weights[part], logs[part], counts, no_draws)
        return logs

    def filled(self, tables: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows, with their blanks drawn from the posterior. No row may be impossible."""
        rows, logs = self.rows.copy(), np.empty(len(self.rows))
        for part in self._parts():
            uniforms = rng.random(rows[part].shape)
            expect(self._plan, self._scratch, tables, rows[part], _NONE, logs[part], _NONE, uniforms)
        return rows

    def _parts(self) -> Iterator[slice]:
        for first, end in pairwise(self._ends):
            yield slice(first, end)
            checkpoint()


def _elimination(
    sizes: Sequence[int], families: Parents, starts: Sequence[int], may_be_blank: Sequence[bool]
) -> Elimination:
    open_scopes = [scope for family in families if (scope := [v for v in family if may_be_blank[v]])]
    order, rank = good_orders(open_scopes, sizes, math.inf)[0].variables, [len(sizes)] * len(sizes)
    for place, variable in enumerate(order):
        rank[variable] = place
    neighbours, scopes = [set[int]() for _ in order], []
    for scope in open_scopes:
        neighbours[min(rank[variable] for variable in scope)].update(scope)
    for own in neighbours:
        scopes.append(scope := sorted(own, key=rank.__getitem__))
        if len(scope) > 1:
            neighbours[rank[scope[1]]].update(scope[1:])
    fields = (
        sizes,
        rank,
        [0, *accumulate(map(len, scopes))],
        [variable for scope in scopes for variable in scope],
        starts[:-1],
        [0, *accumulate(map(len, families))],
        [(v, math.prod(sizes[m] for m in each[at + 1 :])) for each in families for at, v in enumerate(each)],
    )
    return Elimination(*(np.array(field, np.int64) for field in fields))

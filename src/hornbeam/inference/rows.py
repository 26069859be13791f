"""The executor that runs one elimination plan on every row of a table, for the blanks of each."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.inference.blank import BLANK
from hornbeam.inference.graph import with_ancestors
from hornbeam.inference.plan import best_plan
from hornbeam.inference.row_kernels import (
    BucketArrays,
    RowWorkspace,
    add_expected_counts,
    count_cells,
    draw_blanks,
)
from hornbeam.parallel.cancellation import checkpoint

Parents = Sequence[Sequence[int]]

_MAX_CELLS_IN_A_ROW = 1 << 24
_MAX_CELLS_IN_ALL = 2e10
_CELLS_PER_CALL = 1 << 22  # Kernels return after about so many, so that Ctrl-C works.


class RowInference:
    """Exact inference on the rows of a table, for one graph and any probability tables.

    `rows` is int16 (rows, columns). The variables past its columns are hidden. The methods take all the
    probability tables as one flat array, in which each has the axes (parents..., variable).
    """

    def __init__(self, sizes: Sequence[int], parents: Parents, rows: np.ndarray) -> None:
        self.rows = rows
        families = [(*its_parents, variable) for variable, its_parents in enumerate(parents)]
        self._shapes = [tuple(sizes[member] for member in family) for family in families]
        self.starts = [0, *accumulate(map(math.prod, self._shapes))]
        may_be_blank = np.ones(len(sizes), np.bool_)
        may_be_blank[: rows.shape[1]] = (rows == BLANK).any(axis=0)
        self.is_complete = not may_be_blank.any()
        self._buckets = _bucket_arrays(sizes, families, self.starts, may_be_blank.tolist())

        cells = np.empty(len(rows))
        count_cells(self._buckets, np.full(len(sizes), BLANK), rows, cells)
        most = cells.max(initial=0)
        if most > _MAX_CELLS_IN_A_ROW or cells.sum() > _MAX_CELLS_IN_ALL:
            raise LimitError(
                f"The network is too densely connected for exact inference on these blanks: one row takes "
                f"{most:.2g} cells, and all take {cells.sum():.2g}. The limits are {_MAX_CELLS_IN_A_ROW:.2g} "
                f"and {_MAX_CELLS_IN_ALL:.2g}. Use fewer arcs, or rows with fewer blanks."
            )
        self._workspace = RowWorkspace.of(self._buckets, int(most))
        call_of_row = np.cumsum(cells + len(sizes)) // _CELLS_PER_CALL
        self._call_starts = [0, *(np.flatnonzero(np.diff(call_of_row)) + 1).tolist(), len(rows)]

    def split(self, cells: np.ndarray) -> list[np.ndarray]:
        """Views of each variable's table in a flat array of all the tables."""
        return [
            cells[start:end].reshape(shape)
            for (start, end), shape in zip(pairwise(self.starts), self._shapes, strict=True)
        ]

    def expected_counts(self, tables: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected count of every table entry, and each row's log probability."""
        counts, logs = np.zeros(len(tables)), np.empty(len(self.rows))
        for part in self._parts():
            add_expected_counts(
                self._buckets, self._workspace, tables, self.rows[part], weights[part], logs[part], counts
            )
        return counts, logs

    def log_probabilities(self, tables: np.ndarray) -> np.ndarray:
        """Each row's log probability. A row of weight 0 skips the pass that would count it."""
        _, logs = self.expected_counts(tables, np.zeros(len(self.rows)))
        return logs

    def filled(self, tables: np.ndarray, rng: "np.random.Generator") -> np.ndarray:
        """A copy of the rows, with their blanks drawn from the posterior. No variable may be hidden."""
        rows = self.rows.copy()
        for part in self._parts():
            draw_blanks(self._buckets, self._workspace, tables, rows[part], rng.random(rows[part].shape))
        return rows

    def _parts(self) -> Iterator[slice]:
        for start, end in pairwise(self._call_starts):
            yield slice(start, end)
            checkpoint()


def log_probabilities_of_rows(
    sizes: Sequence[int], parents: Parents, tables: Sequence[np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """Each row's log probability. Only the ancestors of what is observed take part: the rest sum to 1."""
    observed = np.flatnonzero((rows != BLANK).any(axis=0)).tolist()
    places = {variable: place for place, variable in enumerate(sorted(with_ancestors(parents, observed)))}
    if not places:
        return np.zeros(len(rows))
    inference = RowInference(
        [sizes[variable] for variable in places],
        [[places[parent] for parent in parents[variable]] for variable in places],
        rows.take([variable for variable in places if variable < rows.shape[1]], axis=1),
    )
    return inference.log_probabilities(np.concatenate([tables[variable] for variable in places], axis=None))


def _bucket_arrays(
    sizes: Sequence[int], families: Parents, starts: Sequence[int], may_be_blank: Sequence[bool]
) -> BucketArrays:
    """Plan the elimination of the variables that are blank in any row, and lay it out for the kernels."""
    plan = best_plan(([v for v in family if may_be_blank[v]] for family in families), sizes, math.inf)
    scopes = plan.scopes.values()
    axes = [
        (variable, math.prod(sizes[later] for later in family[place + 1 :]))
        for family in families
        for place, variable in enumerate(family)
    ]

    def integers(values: Sequence) -> np.ndarray:
        return np.array(values, np.int64)

    return BucketArrays(
        sizes=integers(sizes),
        rank=integers([plan.rank.get(variable, len(sizes)) for variable in range(len(sizes))]),
        scope_start=integers([0, *accumulate(map(len, scopes))]),
        scopes=integers([variable for scope in scopes for variable in scope]),
        table_start=integers(starts[:-1]),
        axis_start=integers([0, *accumulate(map(len, families))]),
        axes=integers(axes),
    )

"""The root's histograms without a pass over the rows.

From one tree to the next, the residual loses the new tree and gains the next one's old self. For unweighted
rows, a tree's histogram is the sum over its leaves of value times the leaf's counts, which growing it has
just found. So the root's histograms follow from the last root's and two stored ones, where building them is
about half of all the work. Leaf values are rounded to the totals' unit, which makes this exact; whenever the
unit changes, the root is built from the rows again.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.sampling.histograms import TOTAL, Histograms, Workspace
from hornbeam.forest.sampling.lanes import LANES, add_8, add_counts_8, clear_8, copy_8, inlined, subtract_8
from hornbeam.forest.sampling.team import share
from hornbeam.forest.sampling.trees import integer

_MOST_ROWS = 1 << 24  # With more, the unit is too coarse for leaf values.
_MOST_BYTES = 1 << 26


class Carry(NamedTuple):
    """One thread's, for its own share of the columns. The last row is the whole forest's residual."""

    cells: np.ndarray  # int32 (trees + 1, cells * 2)
    unit: np.ndarray  # float64 (trees + 1,): the unit of each row of `cells`, 0 if that is out of date


def make_carry(sums: Histograms, n_trees: int, n_rows: int) -> Carry:
    """Its rows are empty where sums cannot be carried."""
    is_possible = sums.width == 2 and n_rows <= _MOST_ROWS and n_trees * sums.cells[0].nbytes <= _MOST_BYTES
    return Carry(
        np.zeros((n_trees + 1, sums.start[-1] if is_possible else 0), np.int32), np.zeros(n_trees + 1)
    )


@inlined
def _own_cells(work: Workspace) -> tuple[int, int]:
    first, last = share(work.team, len(work.sums.start) - 1)
    return work.sums.start[first], work.sums.start[last]


@inlined
def recall_root(carry: Carry, work: Workspace, tree: int) -> bool:
    """Fill slot 0 with the residual that leaves out `tree`, if the stored histograms allow."""
    if not (len(work.tree_cells) and carry.unit[tree] == carry.unit[-1] == work.sums.unit[TOTAL]):
        return False
    begin, end = _own_cells(work)
    for place in range(begin, end, LANES):
        copy_8(work.sums.cells[0], (place,), carry.cells[-1], place)
        add_8(work.sums.cells[0], (place,), carry.cells[tree], place)
    return True


@inlined
def open_tree(carry: Carry, work: Workspace) -> None:
    begin, end = _own_cells(work)
    for place in range(begin, end, LANES):
        copy_8(carry.cells[-1], (place,), work.sums.cells[0], place)
        clear_8(work.tree_cells, place)


@inlined
def count_leaf(work: Workspace, slot: int, value: float) -> float:
    """Add the leaf in `slot` to the growing tree's histograms, and return its rounded value."""
    (begin, end), unit = _own_cells(work), work.sums.unit[TOTAL]
    units = integer(max(-(2.0**31) + 1, min(np.rint(value / unit), 2.0**31 - 1)))
    for place in range(begin, end, LANES):
        add_counts_8(work.tree_cells, place, work.sums.cells[slot], units)
    return units * unit


@inlined
def close_tree(carry: Carry, work: Workspace, tree: int) -> None:
    begin, end = _own_cells(work)
    for place in range(begin, end, LANES):
        copy_8(carry.cells[tree], (place,), work.tree_cells, place)
        subtract_8(carry.cells[-1], (place,), work.tree_cells, place)
    carry.unit[tree] = carry.unit[-1] = work.sums.unit[TOTAL]

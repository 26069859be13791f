"""The root histogram cache: a root's histograms without a pass over the rows.

From one tree to the next, the residual loses the new tree and gains the next one as it was. For unweighted
rows, a tree's histogram is the sum over its leaves of value times the leaf's counts, which growing it has
just found. So the root's histograms follow from the last root's and two stored ones, where building them is
about half of all the work. Leaf values are rounded to the totals' unit, which makes this exact; whenever the
unit changes, the root is built from the rows again.
"""

import numpy as np

from hornbeam.forest.samplers.histograms import NO_ROOT_CACHE, TOTAL, Histograms, RootCache, Workspace
from hornbeam.forest.samplers.thread_group import share_columns
from hornbeam.forest.samplers.trees import integer
from hornbeam.jit import helper, inlined
from hornbeam.jit.simd import LANES, load, reinterpret, splat, store

_MAX_ROWS = 1 << 24  # With more, the unit is too coarse for leaf values.
_MAX_BYTES = 1 << 26
_MAX_UNITS = 2.0**31 - 1


def make_root_cache(sums: Histograms, n_trees: int, n_rows: int) -> RootCache:
    if sums.width != 2 or n_rows > _MAX_ROWS or n_trees * sums.cells[0].nbytes > _MAX_BYTES:
        return NO_ROOT_CACHE
    columns = np.arange(len(sums.start) - 1, dtype=np.int32)
    return RootCache(np.zeros((n_trees + 1, sums.start[-1]), np.int32), np.zeros(n_trees + 1), columns)


def root_cache_for_sweep(root_cache: RootCache, is_wanted: bool) -> RootCache:
    """The cache that the workspaces hold for one sweep, with its stale parts marked."""
    root_cache.unit[-1 if is_wanted else 0 :] = 0  # The response may have changed the residual since.
    return root_cache if is_wanted else NO_ROOT_CACHE


@inlined
def _own_cells(work: Workspace) -> tuple[int, int]:
    first, last = share_columns(work.group, len(work.sums.start) - 1)
    return work.sums.start[first], work.sums.start[last]


@helper
def is_root_cached(work: Workspace, tree: int) -> bool:
    """Whether the stored histograms give the root of `tree`."""
    unit = work.root_cache.unit
    return len(unit) > 0 and unit[tree] == unit[-1] == work.sums.unit[TOTAL]


@helper(optsize=True)
def take_out_of_cache(work: Workspace, tree: int, is_cached: bool) -> None:
    """Take a tree out of the stored residual. If cached, that fills slot 0; else it is read from there."""
    (begin, end), root = _own_cells(work), work.sums.cells[0]
    residual, own = work.root_cache.cells[-1], work.root_cache.cells[tree]
    for place in range(begin, end, LANES):
        cells = load(residual, place) + load(own, place) if is_cached else load(root, place)
        store(root, place, cells)
        store(residual, place, cells)
        store(own, place, splat(np.int32(0)))


@helper(optsize=True)
def cache_leaf(work: Workspace, tree: int, slot: int, value: float) -> float:
    """Add the leaf in `slot` to its tree's histograms, and return its rounded value."""
    (begin, end), unit = _own_cells(work), work.sums.unit[TOTAL]
    leaf, own = work.sums.cells[slot], work.root_cache.cells[tree]
    units = integer(np.maximum(-_MAX_UNITS, np.minimum(np.rint(value / unit), _MAX_UNITS)))
    for place in range(begin, end, LANES):
        counts_as_totals = reinterpret(reinterpret(load(leaf, place), np.int64) << 32, np.int32)
        store(own, place, load(own, place) + counts_as_totals * units)
    return units * unit


@helper(optsize=True)
def put_into_cache(work: Workspace, tree: int) -> None:
    """Put the new tree into the stored residual."""
    (begin, end), residual, own = _own_cells(work), work.root_cache.cells[-1], work.root_cache.cells[tree]
    for place in range(begin, end, LANES):
        store(residual, place, load(residual, place) - load(own, place))
    work.root_cache.unit[tree] = work.root_cache.unit[-1] = work.sums.unit[TOTAL]

"""The passes over all rows that a visit to a tree makes: adding leaf values, and summing by leaf.

Normal leaves work on float32 copies of the residuals, eight rows an instruction. A sum is float32 within
a block of fixed length and float64 across blocks. A row of tiny weight can have a huge residual, to which
float32 could add no leaf value, so weighted rows keep their changes apart. Gamma leaves work on `Targets`.

A leaf's *sums* are a vector: its number of rows, each output's weight, then each output's total.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.mcmc.labels import inner, int64
from hornbeam.forest.mcmc.vectors import look_up
from hornbeam.forest.sampling.lanes import LANES, load, store
from hornbeam.forest.sampling.leaves import NORMAL, Targets
from hornbeam.jit import kernel

COUNT, WEIGHT, TOTAL = range(3)  # Places in the sums of a leaf with one output.
COPIES = 4  # of a scattered sum, so that neighbouring rows of one leaf do not wait for each other

_BLOCK = 2048
_MOST_MASKED = 16  # With more leaves than this, scattering rows is faster than masking them.

_any_order = kernel(_nrt=False, no_cpython_wrapper=True, fastmath={"reassoc", "nsz"})


class Rows(NamedTuple):
    """What a forest is fitted to, and room to work on it."""

    kind: int
    targets: Targets
    residual: (
        np.ndarray
    )  # float32 (rows,), for normal leaves: the state; if weighted, its change in this pass
    weight: np.ndarray  # float32 (rows,); empty if all are 1
    first_total: np.ndarray  # float32, as `weight`: weight times state, as the pass began
    table: np.ndarray  # float32 (leaves, or at least 16)
    spread: np.ndarray  # float64 (leaves, COPIES, 2)

    def read_targets(self) -> None:
        """Make the float32 copies of `targets`."""
        state = self.targets.state[:, 0]
        if len(self.weight):
            self.residual[:], self.weight[:] = 0, self.targets.weight
            self.first_total[:] = self.targets.weight * state
        elif self.kind == NORMAL:
            self.residual[:] = state

    def write_targets(self) -> None:
        """Bring `targets.state` up to date."""
        if len(self.weight):
            self.targets.state[:, 0] += self.residual
        elif self.kind == NORMAL:
            self.targets.state[:, 0] = self.residual


@inner
def add_tree(rows: Rows, labels: np.ndarray, values: np.ndarray, sign: float) -> None:
    """Add `sign` times each leaf's `values` (leaves, outputs) to its rows' fit. `values` may be changed."""
    if rows.kind != NORMAL:
        state = rows.targets.state
        for leaf in range(len(values)):
            for output in range(values.shape[1]):
                values[leaf, output] = np.exp(sign * values[leaf, output])
        for row in range(len(labels)):
            for output in range(values.shape[1]):
                state[row, output] *= values[labels[row], output]
        return
    residual, table = rows.residual, rows.table
    for leaf in range(len(values)):
        table[leaf] = -sign * values[leaf, 0]
    whole = len(labels) // LANES * LANES if len(values) <= 2 * LANES else 0
    low, high = load(table, 0), load(table, LANES)
    if len(values) <= LANES:
        for start in range(0, whole, LANES):
            store(residual, start, load(residual, start) + look_up(labels, start, low))
    else:
        for start in range(0, whole, LANES):
            store(residual, start, load(residual, start) + look_up(labels, start, low, high))
    residual, labels = residual[whole:], labels[whole:]
    for row in range(len(labels)):
        residual[row] += table[labels[row]]


@inner
def sum_leaves(rows: Rows, labels: np.ndarray, sums: np.ndarray) -> None:
    """Fill in each leaf's weights and totals. The counts must be there already."""
    _clear(rows, sums)
    if rows.kind != NORMAL:
        _sum_rates(rows.targets, labels, int64(0), sums)
    elif len(sums) > _MOST_MASKED:
        _scatter(rows, labels, sums)
    else:
        for start in range(0, len(labels), _BLOCK):
            block = slice(start, start + _BLOCK)
            for first in range(0, len(sums), 4):
                _sum_four(rows, block, labels[block], first, sums)


@inner
def sum_right(rows: Rows, right: np.ndarray, sums: np.ndarray) -> None:
    """Fill in `sums[0]`, whose count must be there already, from the rows where `right` is 1."""
    _clear(rows, sums)
    if rows.kind != NORMAL:
        _sum_rates(rows.targets, right, int64(1), sums)
    else:
        for start in range(0, len(right), _BLOCK):
            block = slice(start, start + _BLOCK)
            _sum_marked(rows, block, right[block], sums[0])


@_any_order
def sum_absolute(rows: Rows, listed: np.ndarray) -> float:
    """At least the sum of the listed rows' absolute totals, but for rounding."""
    total = 0.0
    if rows.kind != NORMAL:
        for position in range(len(listed)):
            rates = rows.targets.state[listed[position]]
            for output in range(len(rates)):
                total += rates[output]
        return total
    for start in range(0, len(rows.residual), _BLOCK):  # All rows in a stream cost less than a few by index.
        block = slice(start, start + _BLOCK)
        residual, weight, first_total = rows.residual[block], rows.weight[block], rows.first_total[block]
        subtotal = np.float32(0)
        for row in range(len(residual)):
            subtotal += abs(first_total[row] + weight[row] * residual[row] if len(weight) else residual[row])
        total += float(subtotal)
    return total


@inner
def _clear(rows: Rows, sums: np.ndarray) -> None:
    for leaf in range(len(sums)):
        for place in range(WEIGHT, sums.shape[1]):
            sums[leaf, place] = 0.0
        if rows.kind == NORMAL and len(rows.weight) == 0:
            sums[leaf, WEIGHT] = sums[leaf, COUNT]


@_any_order
def _sum_four(rows: Rows, block: slice, labels: np.ndarray, first: int, sums: np.ndarray) -> None:
    """Add a block of rows, with these labels, to the sums of up to four leaves from `first` on."""
    residual, weight, first_total = rows.residual[block], rows.weight[block], rows.first_total[block]
    zero = np.float32(0)
    # Compared at the width of a float, the four leaves share one widening of the labels.
    a, b, c, d = np.int32(first), np.int32(first + 1), np.int32(first + 2), np.int32(first + 3)
    total_a = total_b = total_c = total_d = weight_a = weight_b = weight_c = weight_d = zero
    if len(weight) == 0:
        for row in range(len(labels)):
            label, value = np.int32(labels[row]), residual[row]
            total_a += value if label == a else zero
            total_b += value if label == b else zero
            total_c += value if label == c else zero
            total_d += value if label == d else zero
    else:
        for row in range(len(labels)):
            label, share = np.int32(labels[row]), weight[row]
            value = first_total[row] + share * residual[row]
            total_a += value if label == a else zero
            total_b += value if label == b else zero
            total_c += value if label == c else zero
            total_d += value if label == d else zero
            weight_a += share if label == a else zero
            weight_b += share if label == b else zero
            weight_c += share if label == c else zero
            weight_d += share if label == d else zero
    totals, weights = (total_a, total_b, total_c, total_d), (weight_a, weight_b, weight_c, weight_d)
    for offset in range(min(4, len(sums) - first)):
        sums[first + offset, WEIGHT] += weights[offset]
        sums[first + offset, TOTAL] += totals[offset]


@_any_order
def _sum_marked(rows: Rows, block: slice, marks: np.ndarray, sums: np.ndarray) -> None:
    residual, weight, first_total = rows.residual[block], rows.weight[block], rows.first_total[block]
    total = all_weight = np.float32(0)
    if len(weight) == 0:
        for row in range(len(marks)):
            total += np.float32(marks[row]) * residual[row]
    else:
        for row in range(len(marks)):
            mark = np.float32(marks[row])
            all_weight += mark * weight[row]
            total += mark * (first_total[row] + weight[row] * residual[row])
    sums[WEIGHT] += all_weight
    sums[TOTAL] += total


@inner
def _scatter(rows: Rows, labels: np.ndarray, sums: np.ndarray) -> None:
    residual, weight, spread = rows.residual, rows.weight, rows.spread
    for leaf in range(len(sums)):
        for copy in range(COPIES):
            spread[leaf, copy, 0] = spread[leaf, copy, 1] = 0.0
    if len(weight) == 0:
        for row in range(len(labels)):
            spread[labels[row], row & (COPIES - 1), 1] += residual[row]
    else:
        for row in range(len(labels)):
            label, copy, share = labels[row], row & (COPIES - 1), weight[row]
            value = rows.first_total[row] + share * residual[row]
            spread[label, copy, 0] += share
            spread[label, copy, 1] += value
    for leaf in range(len(sums)):
        for copy in range(COPIES):
            sums[leaf, WEIGHT] += spread[leaf, copy, 0]
            sums[leaf, TOTAL] += spread[leaf, copy, 1]


@inner
def _sum_rates(targets: Targets, labels: np.ndarray, first: int, sums: np.ndarray) -> None:
    """Add each row with a label of at least `first` to `sums[label - first]`."""
    n_outputs = targets.state.shape[1]
    for row in range(len(labels)):
        leaf = int64(labels[row]) - first
        if leaf >= 0:
            own = targets.label[row] if len(targets.label) else 0
            sums[leaf, WEIGHT + own] += targets.weight[row] if len(targets.weight) else 1.0
            totals, rates = sums[leaf, WEIGHT + n_outputs :], targets.state[row]
            for output in range(n_outputs):
                totals[output] += rates[output]

"""The basis of a linear term, and evaluating its draws.

The term sees only codes, so it is a table for each feature: a code stands for `value` times one coefficient.
An ordered feature has one coefficient, its slope, and a category has one for each level.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.jit import Array1, Array2, Out2, bundle, kernel
from hornbeam.table.codes import Binned

_TOTALS_AT_ONCE = 2048  # They stay in the first cache while the features go by.


@bundle
class Basis(NamedTuple):
    """What each code of each feature stands for. A code whose value is 0 has no effect."""

    start: Array1[np.int64]  # (features + 1,): each feature's first code
    slot: Array1[np.int32]  # (codes,): the coefficient
    value: Array1[np.float64]  # (codes,)


def used_features(basis: Basis) -> np.ndarray:
    """The positions of the features that have an effect."""
    return np.flatnonzero(np.logical_or.reduceat(basis.value != 0, basis.start[:-1]))


def evaluate_linear(basis: Basis, used: np.ndarray, coefficients: np.ndarray, rows: Binned) -> np.ndarray:
    """The term's values as (rows, outputs, draws), from float64 coefficients of (slots, outputs, draws)."""
    out = np.zeros((rows.n_rows, *coefficients.shape[1:]))
    flat = np.ascontiguousarray(coefficients).reshape(len(coefficients), -1)
    for codes, first in (rows.codes, 0), (rows.wide_codes, len(rows.codes)):
        if codes.size:
            _add_features(codes, first, used, basis, flat, out.reshape(rows.n_rows, -1))
    return out


@kernel
def _add_features(
    codes: Array2[np.uint8] | Array2[np.uint16],
    first: int,
    used: Array1[np.int64],
    basis: Basis,
    coefficients: Array2[np.float64],
    out: Out2[np.float64],
) -> None:
    n_draws = out.shape[1]
    size = _TOTALS_AT_ONCE // n_draws + 1
    for begin in range(0, len(out), size):
        totals = out[begin : begin + size]
        for feature in used:
            if not first <= feature < first + len(codes):
                continue
            own, start = codes[feature - first, begin:], basis.start[feature]
            for row in range(len(totals)):
                code = np.uintp(start + own[row])
                value, slot = basis.value[code], np.uintp(basis.slot[code])
                if n_draws == 1:
                    totals[row, 0] += value * coefficients[slot, 0]
                elif value != 0:
                    for draw in range(n_draws):
                        totals[row, draw] += value * coefficients[slot, draw]

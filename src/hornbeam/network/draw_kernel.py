"""Drawing states from rows of weights."""

import numpy as np

from hornbeam.jit import Array1, Array2, Out1, kernel


@kernel(allocates=True, optsize=True)
def fill_draws(
    weights: Array2[np.float64], rows: Array1[np.int64], uniforms: Array1[np.float64], states: Out1[np.int64]
) -> None:
    """Fill each case's state from its row of `weights`, by the inverse of the cumulative distribution."""
    n_rows, n_states = weights.shape
    ends, totals = np.empty((n_rows, n_states), np.float64), np.empty(n_rows, np.float64)
    for row in range(n_rows):
        total = 0.0
        for state in range(n_states):
            total += weights[row, state]
            ends[row, state] = total
        totals[row] = total
        for state in range(n_states):
            if ends[row, state] == total:  # Rounding must never pick an impossible last state.
                ends[row, state] = np.inf
    for case in range(len(states)):
        own, n_passed = np.uintp(rows[case]), 0
        point = uniforms[case] * totals[own]
        for state in range(n_states - 1):
            n_passed += int(ends[own, state] <= point)
        states[case] = n_passed

"""Draws of a variable's state after a change of its parents, under the coupling of `coupled_rows`.

A large plan asks for tens of thousands of these, each in a few hundred worlds, so NumPy's calls would cost
more than their arithmetic.
"""

import numpy as np

from hornbeam.jit import Array1, Array2, Out2, helper, kernel


@kernel(allocates=True, optsize=True)
def follow_parents(
    table: Array2[np.float64],
    is_noisy: bool,
    parents: Array1[np.int64],
    sizes: Array1[np.int64],
    variable: int,
    before: Array2[np.uint32],
    after: Out2[np.uint32],
    noise: Array1[np.float64],
    rounding: float,
) -> None:
    """Give a variable its later state, where a parent has changed. With a noise of 0 it moves if it can.

    `after` starts with the variable's former states.
    `table` has a row for each combination of the parents' states. That of a noisy-MAX has the rows of each
    parent's effect in turn, and then the leak. `sizes` has each parent's number of states.
    """
    size = table.shape[1]
    was, now = np.empty(size), np.empty(size)
    for world in range(len(noise)):
        has_changed = False
        for parent in parents:
            has_changed |= before[parent, world] != after[parent, world]
        if not has_changed:
            continue
        _fill_row(table, is_noisy, parents, sizes, before, world, was)
        _fill_row(table, is_noisy, parents, sizes, after, world, now)
        former, gained = before[variable, world], 0.0
        for state in range(size):
            gained += max(now[state] - was[state], 0.0)
        if was[former] > now[former] * (1 + rounding) and gained > 0:
            share, end = (1 - now[former] / was[former]) / gained, 0.0
            for state in range(size):
                end += max(now[state] - was[state], 0.0) * share
                if noise[world] < end:
                    after[variable, world] = state
                    break


@helper(optsize=True)
def _fill_row(
    table: np.ndarray,
    is_noisy: bool,
    parents: np.ndarray,
    sizes: np.ndarray,
    states: np.ndarray,
    world: int,
    row: np.ndarray,
) -> None:
    """The variable's distribution, given its parents' states in one world."""
    if not is_noisy:
        at = 0
        for place in range(len(parents)):
            at = at * sizes[place] + states[parents[place], world]
        for state in range(len(row)):
            row[state] = table[at, state]
        return
    for state in range(len(row)):
        row[state] = 1.0
    first = 0
    for place in range(len(parents) + 1):
        at, this_or_milder = first, 0.0
        if place < len(parents):
            at, first = first + states[parents[place], world], first + sizes[place]
        for state in range(len(row) - 1, -1, -1):
            this_or_milder += table[at, state]
            row[state] *= this_or_milder
    for state in range(len(row) - 1):
        row[state] -= row[state + 1]

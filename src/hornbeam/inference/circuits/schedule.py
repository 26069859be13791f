"""A schedule: an elimination and its derivative, as a list of products of two tables.

A schedule depends on which variables are observed and queried, not on their states. Each queried state has an
*indicator*. A table is *varying* if it depends on an indicator, and otherwise constant.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.jit import Array1, Array2, bundle

# Upper bounds on the memory that compiling and running take: see the arrays of `tape.py` and `run.py`.
BYTES_PER_TERM = 16
BYTES_PER_CELL = 56

# Columns of `Schedule.steps`. A table is named by the position of its first cell.
LEFT, RIGHT, RESULT, PRIMAL, FIRST_AXIS, END_AXIS, TERMS_PER_CELL, VARYING_OPERANDS = range(8)


@bundle
class Schedule(NamedTuple):
    """The products of an elimination, over one array of cells.

    The cells are the constant inputs, the indicators, one varying 1, then the steps' results.
    """

    steps: Array2[np.int64]  # constant steps first; where one operand is constant it is the left
    axes: Array2[np.int64]  # size, left stride, right stride; innermost first, summed before kept
    outputs: Array1[np.int64]  # the cell of each indicator's derivative, then of the total
    n_inputs: int
    n_cells: int
    n_terms: int
    largest_step: int

    @property
    def n_bytes(self) -> int:
        return BYTES_PER_TERM * self.n_terms + BYTES_PER_CELL * self.n_cells + 8 * self.largest_step

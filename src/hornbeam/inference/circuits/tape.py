"""Unroll a schedule into a tape of scalar operations, leaving out zeros, ones and unused results.

An operation is `target, 2 * terms + scaled, a, b, a, b, ...` and means: target = the sum of a * b. The
numbers are slots of the varying values, but where `scaled` is 1 each `a` is a slot of the constants.
The first varying slots are the indicators, a 1 and a 0. The first constants are the inputs and a 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.circuits.schedule import (
    END_AXIS,
    FIRST_AXIS,
    LEFT,
    PRIMAL,
    RESULT,
    RIGHT,
    TERMS_PER_CELL,
    VARYING_OPERANDS,
    Schedule,
)
from hornbeam.jit import Array1, helper, kernel
from hornbeam.jit.simd import Floats

Ints = NDArray[np.int32]

_ZERO = -1  # In place of a node, this marks a cell that is 0 whatever the indicators are.
_UNUSED = -1


class Tape(NamedTuple):
    constant_operations: NDArray[np.uint32]  # run once, on the constants alone
    operations: NDArray[np.uint32]
    outputs: NDArray[np.uint32]  # the slot of each indicator's derivative, then of the total
    n_constants: int
    n_slots: int


def make_tape(schedule: Schedule, inputs: Floats) -> Tape:
    """Unroll a schedule. The tape suits any inputs that have their zeros and ones where these do."""
    return Tape(*_compile(schedule, inputs))


@helper
def add_axis(index: Ints, length: int, size: int, stride: int) -> int:
    """Repeat the first `length` positions in a table along a new outer axis. Returns the new length."""
    for at in range(np.uint64(length * (size - 1))):
        index[np.uint64(length) + at] = index[at] + stride
    return length * size


@kernel(allocates=True, optsize=True)
def _compile(
    schedule: Schedule, inputs: Array1[np.float64]
) -> tuple[Array1[np.uint32], Array1[np.uint32], Array1[np.uint32], int, int]:
    # A cell holds a node. Constant nodes are numbered as their slots; varying ones get slots at the end.
    n_inputs, n_given = schedule.n_inputs, len(schedule.outputs)
    nodes = np.empty(schedule.n_cells, np.int32)
    for cell in range(n_inputs):
        nodes[cell] = _ZERO if inputs[cell] == 0 else n_inputs if inputs[cell] == 1 else cell
    for given in range(n_given):
        nodes[n_inputs + given] = given

    # Unroll each step into one operation for each cell of its result.
    code = np.empty(2 * (schedule.n_terms + schedule.n_cells), np.uint32)
    starts = np.empty(schedule.n_cells + 1, np.int64)
    lefts, rights = np.empty(schedule.largest_step, np.int32), np.empty(schedule.largest_step, np.int32)
    end = constants_end = n_operations = 0
    n_constants, n_varying = n_inputs + 1, n_given + 1
    for step in schedule.steps:
        lefts[0], rights[0], n_terms = step[LEFT], step[RIGHT], 1
        for axis in range(step[FIRST_AXIS], step[END_AXIS]):
            add_axis(lefts, n_terms, schedule.axes[axis, 0], schedule.axes[axis, 1])
            n_terms = add_axis(rights, n_terms, schedule.axes[axis, 0], schedule.axes[axis, 2])
        varying, terms_per_cell = step[VARYING_OPERANDS], step[TERMS_PER_CELL]
        for cell in range(n_terms // terms_per_cell):
            at = end + 2
            if step[PRIMAL] < 0 or nodes[step[PRIMAL] + cell] != _ZERO:
                for term in range(cell * terms_per_cell, (cell + 1) * terms_per_cell):
                    left, right = nodes[lefts[term]], nodes[rights[term]]
                    if left != _ZERO and right != _ZERO:
                        code[at], code[at + 1] = left, right
                        at += 2
            node = _ZERO
            if at == end + 4 and varying < 2 and code[end + 2] == n_inputs:  # It is 1 times a node.
                node = int(code[end + 3])
            elif at > end + 2:
                if varying:
                    node, starts[n_operations] = n_varying, end
                    n_varying, n_operations = n_varying + 1, n_operations + 1
                else:
                    node, n_constants, constants_end = n_constants, n_constants + 1, at
                code[end], code[end + 1] = node, at - end - 2 + int(varying < 2)
                end = at
            nodes[step[RESULT] + cell] = node

    # The indicators, the 1, the 0 and the outputs get the first slots.
    slots = np.empty(n_varying, np.int32)
    for node in range(n_varying):
        slots[node] = node if node <= n_given else _UNUSED
    outputs = np.empty(n_given, np.uint32)
    n_slots = n_given + 1
    for output in range(n_given):
        node = nodes[schedule.outputs[output]]
        if node != _ZERO and slots[node] == _UNUSED:
            slots[node] = n_slots
            n_slots += 1
        outputs[output] = n_given if node == _ZERO else slots[node]
    start, n_slots = _assign_slots(code[:end], starts[:n_operations], slots, nodes, n_slots)
    return code[:constants_end], code[start:end], outputs, n_constants, n_slots


@helper(optsize=True)
def _assign_slots(
    code: NDArray[np.uint32], starts: NDArray[np.int64], slots: Ints, free: Ints, n_slots: int
) -> tuple[int, int]:
    """Replace nodes by slots, reusing slots to stay in cache, and pack the live operations at the end.

    Going backwards, a node is first met at its last use, and one that is never met is dead.
    Returns where the operations now start, and the number of slots.
    """
    written, n_free = len(code), 0
    for operation in range(len(starts) - 1, -1, -1):
        start = starts[operation]
        target, header = slots[code[start]], int(code[start + 1])
        if target == _UNUSED:
            continue
        free[n_free] = target
        n_free += 1
        for at in range(start + 1 + (header & ~1), start + 1, -1):
            operand = int(code[at])
            if (at - start) & 1 or not header & 1:  # The operand is varying.
                if slots[operand] == _UNUSED and n_free:
                    n_free -= 1
                    slots[operand] = free[n_free]
                elif slots[operand] == _UNUSED:
                    slots[operand] = n_slots
                    n_slots += 1
                operand = slots[operand]
            written -= 1
            code[written] = operand
        written -= 2
        code[written], code[written + 1] = target, header
    return written, n_slots

"""Walk a tape with one query in each SIMD lane."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import kernel
from hornbeam.network.circuit.lanes import (
    NARROW,
    WIDE,
    Floats,
    Vector,
    helper,
    if_less,
    lane,
    larger,
    load,
    log,
    multiply_add,
    plus,
    smaller,
    splat,
    store,
    times,
)

# A product of positive numbers below this may have lost digits, or become a false zero.
SMALLEST_SAFE = 1e-290
# The lane that can take maxima in place of sums.
MAX_LANE = 1
_IS_MAX_LANE = (np.arange(NARROW) == MAX_LANE).astype(np.float64)
# Past this many slots, wide ones would take much memory and no longer fit any cache.
MOST_WIDE_SLOTS = 1 << 17


class Program(NamedTuple):
    """A tape with its numbers."""

    operations: NDArray[np.uint32]
    outputs: NDArray[np.uint32]
    constants: Floats  # NARROW lanes for each; wide passes read only the first
    n_slots: int
    logs: bool  # constants and results are logs
    watch: bool  # a product might underflow
    maximise: bool  # MAX_LANE takes maxima; then only the first lane is watched


@kernel
def evaluate(program: Program, indicators: Floats, masses: Floats) -> bool:
    """Fill `masses` (outputs, queries) for `indicators` (indicators, queries). False on underflow.

    The number of queries is a multiple of NARROW. Indicators are never logs.
    """
    n_indicators, n_queries = indicators.shape
    wide = n_queries > NARROW and program.n_slots <= MOST_WIDE_SLOTS and not program.logs
    buffer = np.empty(program.n_slots * (WIDE if wide else NARROW) + 8, np.float64)
    values = buffer[(64 - buffer.ctypes.data % 64) // 8 :]  # Each slot starts a cache line.
    safe, first = True, 0
    while first < n_queries:
        width = WIDE if wide and n_queries - first > NARROW else NARROW
        for part in range(0, width, NARROW):
            column = min(first + part, n_queries - NARROW)  # Spare lanes repeat the last queries.
            for slot in range(n_indicators):
                given = load(indicators, slot * n_queries + column, NARROW)
                store(values, slot * width + part, log(given) if program.logs else given)
            store_one_and_zero(program, values, n_indicators * width + part, width)
        safe &= _run_wide(program, values) if width == WIDE else run_narrow(program, values)
        for output in range(n_indicators + 1):
            source, target = program.outputs[output] * width, output * n_queries + first
            for part in range(0, min(width, n_queries - first), NARROW):
                store(masses, target + part, load(values, source + part, NARROW))
        first += width
    return safe


@kernel
def fold_constants(program: Program) -> bool:
    """Run operations whose operands and targets are all constants. False on underflow."""
    return run_narrow(program, program.constants)


@helper
def store_one_and_zero(program: Program, values: Floats, start: int, width: int) -> None:
    store(values, start, splat(0.0 if program.logs else 1.0, NARROW))
    store(values, start + width, splat(-np.inf if program.logs else 0.0, NARROW))


@helper
def run_narrow(program: Program, values: Floats) -> bool:
    """One pass over NARROW lanes, each with its own constants. False on underflow."""
    code, constants, logs = program.operations, program.constants, program.logs
    zero, lowest = splat(0.0, NARROW), splat(1.0, NARROW)
    nothing, takes_maxima = splat(-np.inf, NARROW) if logs else zero, load(_IS_MAX_LANE, 0, NARROW)
    at = 0
    while at < len(code):
        target, header = _read(code, at), _read(code, at + 1)
        lefts = constants if header & 1 else values
        at, end, total = at + 2, at + 2 + (header & ~1), nothing
        while at != end:
            left = load(lefts, _read(code, at) * NARROW, NARROW)
            right = load(values, _read(code, at + 1) * NARROW, NARROW)
            summed = plus(total, left + right, True) if logs else multiply_add(left, right, total)
            if program.maximise:
                summed = if_less(zero, takes_maxima, larger(total, times(left, right, logs)), summed)
            if program.watch:
                lowest = _lowest_product(left, right, lowest, zero)
            at, total = at + 2, summed
        store(values, target * NARROW, total)
    return _is_safe(lowest, 1 if program.maximise else NARROW)


@helper
def _run_wide(program: Program, values: Floats) -> bool:
    """One pass over WIDE lanes of plain probabilities. False on underflow."""
    code, constants = program.operations, program.constants
    zero, lowest = splat(0.0, WIDE), splat(1.0, WIDE)
    at = 0
    while at < len(code):
        target, header = _read(code, at), _read(code, at + 1)
        at, end, total = at + 2, at + 2 + (header & ~1), zero
        while at != end:
            if header & 1:
                left = splat(constants[np.uintp(_read(code, at) * NARROW)], WIDE)
            else:
                left = load(values, _read(code, at) * WIDE, WIDE)
            right = load(values, _read(code, at + 1) * WIDE, WIDE)
            if program.watch:
                lowest = _lowest_product(left, right, lowest, zero)
            at, total = at + 2, multiply_add(left, right, total)
        store(values, target * WIDE, total)
    return _is_safe(lowest, WIDE)


@helper
def _read(code: NDArray[np.uint32], at: int) -> Any:
    """An unsigned position spares the check for a negative one."""
    return np.int64(code[np.uintp(at)])


@helper
def _lowest_product(left: Vector, right: Vector, lowest: Vector, zero: Vector) -> Vector:
    return if_less(zero, smaller(left, right), smaller(lowest, left * right), lowest)


@helper
def _is_safe(lowest: Vector, n_lanes: int) -> bool:
    safe = True
    for index in range(n_lanes):
        safe &= lane(lowest, index) >= SMALLEST_SAFE
    return safe

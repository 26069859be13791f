"""Walk a tape with one query in each SIMD lane."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit import Array1, Array2, Out1, Out2, bundle, helper, inlined, kernel
from hornbeam.jit.simd import (
    NARROW,
    WIDE,
    Floats,
    Vector,
    if_less,
    lane,
    larger,
    largest,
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
MIN_SAFE_PRODUCT = 1e-290
# The lane that can take maxima in place of sums.
MAX_LANE = 1
_IS_MAX_LANE = (np.arange(NARROW) == MAX_LANE).astype(np.float64)
# Past this many slots, wide slots would take much memory and no longer fit any cache.
MAX_WIDE_SLOTS = 1 << 16
CACHE_LINE = 8  # in floats


@bundle
class Program(NamedTuple):
    """A tape with its constants, ready to run."""

    operations: Array1[np.uint32]
    outputs: Array1[np.uint32]
    constants: Out1[np.float64]  # NARROW lanes for each constant
    first_lane: Out1[np.float64]  # the constants' first lane, which a wide pass uses in all of its lanes
    n_slots: int
    logs: bool  # constants and results are logs
    watch: bool  # a product might underflow, so each is checked
    maximise: bool  # MAX_LANE takes maxima; then only the first lane is watched


@kernel(allocates=True, optsize=True)
def evaluate(program: Program, indicators: Array2[np.float64], masses: Out2[np.float64]) -> bool:
    """Fill `masses` (outputs, queries) for `indicators` (indicators, queries). False on underflow.

    The number of queries is a multiple of NARROW. Indicators are never logs.
    """
    n_indicators, n_queries = indicators.shape
    widest = block_width(n_queries, program.n_slots, program.logs)
    buffer = np.empty(program.n_slots * widest + CACHE_LINE, np.float64)
    values = buffer[first_aligned(buffer) :]
    safe, first = True, 0
    while first < n_queries:
        width = block_width(n_queries - first, program.n_slots, program.logs)
        for part in range(0, width, NARROW):
            column = min(first + part, n_queries - NARROW)  # Spare lanes repeat the last queries.
            for slot in range(n_indicators):
                given = load(indicators, slot * n_queries + column, NARROW)
                store(values, slot * width + part, log(given) if program.logs else given)
        safe &= run_block(program, values, width)
        for output in range(n_indicators + 1):
            source, target = program.outputs[output] * width, output * n_queries + first
            for part in range(0, min(width, n_queries - first), NARROW):
                store(masses, target + part, load(values, source + part, NARROW))
        first += width
    return safe


@kernel(nogil=False, optsize=True)  # Too short to be worth handing the GIL over.
def fold_constants(program: Program, inputs: Out2[np.float64]) -> bool:
    """Fill the constants with the inputs, a 1, and the results of the operations. False on underflow."""
    for slot in range(len(inputs)):
        is_one_lane = inputs.shape[1] == 1
        given = splat(inputs[slot, 0], NARROW) if is_one_lane else load(inputs, slot * NARROW, NARROW)
        store(program.constants, slot * NARROW, given)
    store(program.constants, len(inputs) * NARROW, splat(0.0 if program.logs else 1.0, NARROW))
    safe = run_narrow(program, program.constants)
    for slot in range(len(program.first_lane)):
        program.first_lane[slot] = program.constants[slot * NARROW]
    return safe


@helper
def block_width(n_queries: int, n_slots: int, logs: bool) -> int:
    """How many of the remaining queries the next pass takes. A wide pass costs about three narrow ones."""
    return WIDE if n_queries > 3 * NARROW and n_slots <= MAX_WIDE_SLOTS and not logs else NARROW


@helper
def first_aligned(buffer: Floats) -> int:
    """Where a buffer's first cache line starts. From there on, no vector spans two lines."""
    return int(-np.intp(buffer.ctypes.data) // 8 % CACHE_LINE)


@helper(optsize=True)
def run_block(program: Program, values: Floats, width: int) -> bool:
    """Make one pass over the tape, whose indicators are in their slots. False on underflow."""
    for part in range(0, width, NARROW):
        store_one_and_zero(program, values, (len(program.outputs) - 1) * width + part, width)
    if width != WIDE:
        return run_narrow(program, values)
    is_safe, n_tries = False, 0
    while not is_safe and n_tries < 2:
        is_safe, n_tries = _run_wide(program, values, n_tries > 0), n_tries + 1
    return is_safe


@helper
def store_one_and_zero(program: Program, values: Floats, start: int, width: int) -> None:
    store(values, start, splat(0.0 if program.logs else 1.0, NARROW))
    store(values, start + width, splat(-np.inf if program.logs else 0.0, NARROW))


@helper(optsize=True)
def run_narrow(program: Program, values: Floats) -> bool:
    """Make one pass over NARROW lanes, each with its own constants. False on underflow."""
    code, constants, logs = program.operations, program.constants, program.logs
    zero, lowest = splat(0.0, NARROW), splat(1.0, NARROW)
    nothing = splat(-np.inf, NARROW) if logs else zero
    takes_maxima = load(_IS_MAX_LANE, 0, NARROW)
    plain = not (logs or program.maximise or program.watch)
    at = 0
    while at < len(code):
        target, header = _read(code, at), _read(code, at + 1)
        lefts = constants if header & 1 else values
        at, end, total = at + 2, at + 2 + (header & ~1), nothing
        while at != end and plain:  # The usual case gets a loop without branches.
            left = load(lefts, _read(code, at) * NARROW, NARROW)
            at, total = at + 2, multiply_add(left, load(values, _read(code, at + 1) * NARROW, NARROW), total)
        while at != end:
            left = load(lefts, _read(code, at) * NARROW, NARROW)
            right = load(values, _read(code, at + 1) * NARROW, NARROW)
            summed = plus(total, left + right, True) if logs else multiply_add(left, right, total)
            if program.maximise:
                summed = if_less(zero, takes_maxima, larger(total, times(left, right, logs)), summed)
            if program.watch:
                lowest = smaller(lowest, _positive_product(left, right, zero, splat(1.0, NARROW)))
            at, total = at + 2, summed
        store(values, target * NARROW, total)
    return _is_safe(lowest, 1 if program.maximise else NARROW)


@helper(optsize=True)
def _run_wide(program: Program, values: Floats, checks_products: bool) -> bool:
    """Make one pass over WIDE lanes of plain probabilities. False if a product may have underflowed.

    Checking each product takes several times as long as the pass. Without `checks_products`, the least
    positive value vouches for them all.
    """
    code, constants, zero = program.operations, program.first_lane, splat(0.0, WIDE)
    at, lowest, least, least_constant = 0, splat(1.0, NARROW), splat(1.0, WIDE), 1.0
    checks_values = program.watch and not checks_products
    if checks_values:
        for slot in range(len(program.outputs) - 1):
            least = _least_positive(least, load(values, slot * WIDE, WIDE))
        for constant in constants:
            least_constant = min(least_constant, constant if constant > 0 else 1.0)
    while at < len(code):
        target, header = _read(code, at), _read(code, at + 1)
        at, end, total = at + 2, at + 2 + (header & ~1), zero
        if checks_products:
            lowest = _lowest_wide_product(program, values, at, header, lowest)
        while at != end and header & 1:  # The left operands are constants.
            left = splat(constants[np.uintp(_read(code, at))], WIDE)
            at, total = at + 2, multiply_add(left, load(values, _read(code, at + 1) * WIDE, WIDE), total)
        while at != end:
            left = load(values, _read(code, at) * WIDE, WIDE)
            at, total = at + 2, multiply_add(left, load(values, _read(code, at + 1) * WIDE, WIDE), total)
        store(values, target * WIDE, total)
        if checks_values:
            least = _least_positive(least, total)
    least_value = -largest(zero - least)
    return least_value * min(least_value, least_constant) >= MIN_SAFE_PRODUCT and _is_safe(lowest, NARROW)


@inlined
def _least_positive(least: Vector, others: Vector) -> Vector:
    return if_less(splat(0.0, WIDE), others, smaller(least, others), least)


@helper(optsize=True)
def _lowest_wide_product(program: Program, values: Floats, start: int, header: int, lowest: Vector) -> Vector:
    """The least positive product in one operation. It has its own loop, as the sums fill the registers."""
    code, zero, one = program.operations, splat(0.0, NARROW), splat(1.0, NARROW)
    for at in range(start, start + (header & ~1), 2):
        in_term = one
        for part in range(0, WIDE, NARROW):
            if header & 1:
                left = load(program.constants, _read(code, at) * NARROW, NARROW)
            else:
                left = load(values, _read(code, at) * WIDE + part, NARROW)
            right = load(values, _read(code, at + 1) * WIDE + part, NARROW)
            in_term = smaller(in_term, _positive_product(left, right, zero, one))
        lowest = smaller(lowest, in_term)
    return lowest


@helper
def _read(code: NDArray[np.uint32], at: int) -> Any:
    """Read one number of the tape. An unsigned position spares the check for a negative index."""
    return np.int64(code[np.uintp(at)])


@helper
def _positive_product(left: Vector, right: Vector, zero: Vector, one: Vector) -> Vector:
    """The product where both are positive, else 1."""
    return if_less(zero, smaller(left, right), left * right, one)


@helper
def _is_safe(lowest: Vector, n_lanes: int) -> bool:
    safe = True
    for index in range(n_lanes):
        safe &= lane(lowest, index) >= MIN_SAFE_PRODUCT
    return safe

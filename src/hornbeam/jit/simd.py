"""Short vectors for kernels, where LLVM's own vectoriser fails or would have to reorder a sum.

Each Python body below is the operation's definition, and its compiled body is portable LLVM IR.

- Vectors take `abs`, `+`, `-`, `*`, `/` (floats) and `&`, `|`, `^`, `<<`, `>>` (integers). Beside a vector,
  a number takes its dtype and fills every lane.
- Arrays must be C-contiguous, and a `start` is a flat position. A `width` must be a constant.
- The compiler may neither reorder nor fuse this arithmetic, so the bits do not depend on what it inlines.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

from hornbeam.jit.decorators import helper, inlined
from hornbeam.jit.intrinsics import INT32, Call, Function, PlainVector, VectorType, intrinsic

NARROW, LANES, WIDE = 4, 8, 32
# How many float32 fill a register. The last bits of a sum that uses this width depend on the type of CPU.
REGISTER = (
    16
    if "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
    else 8
)

Floats = NDArray[np.float64]
Vector = Any
Position = int | np.integer

_INT64 = ir.IntType(64)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127  # of float32


# Making vectors, and memory


def _of_width(dtype: Any, width: Any = None) -> VectorType | None:
    if width is None:
        return VectorType(dtype, LANES)
    return VectorType(dtype, width.literal_value) if isinstance(width, types.IntegerLiteral) else None


def _window(array: np.ndarray, start: Position, length: int) -> np.ndarray:
    if not 0 <= start <= array.size - length:
        raise IndexError(f"{length} entries from {start} are not all among {array.size}")
    return array.reshape(-1)[int(start) : int(start) + length]


@intrinsic(lambda value, *width: _of_width(types.unliteral(value), *width), lambda call: call.vector(0))
def splat(value: Any, width: int = LANES) -> Vector:
    """A number in every lane, with the number's dtype."""
    return np.full(width, value).view(PlainVector)


@intrinsic(
    lambda array, start, *width: _of_width(array.dtype, *width),
    lambda call: call.read(0, call.scalar(1), call.result.width),
)
def load(array: np.ndarray, start: Position, width: int = LANES) -> Vector:
    return _window(array, start, width).copy().view(PlainVector)


def _emit_store(call: Call) -> None:
    vector, kind = call.values[2], call.types[2]
    address = call.pointer(0, call.scalar(1), vector.type, kind.width)
    call.builder.store(vector, address, kind.dtype.bitwidth // 8)


@intrinsic(lambda array, start, vector: types.none if vector.dtype == array.dtype else None, _emit_store)
def store(array: np.ndarray, start: Position, vector: Vector) -> None:
    _window(array, start, len(vector))[:] = vector


def _emit_load_strided(call: Call) -> Any:
    builder, start, stride = call.builder, call.scalar(1), call.scalar(2)
    result = cgutils.alloca_once(builder, call.lowered(call.result))
    general, done = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(stride, general)
    for known in (2, 4):  # One wide load and a shuffle beat many narrow loads.
        switch.add_case(stride.type(known), block := builder.append_basic_block())
        builder.position_at_end(block)
        wide = call.read(0, start, known * REGISTER)
        builder.store(call.shuffle(wide, list(range(0, known * REGISTER, known))), result)
        builder.branch(done)
    builder.position_at_end(general)
    places = [builder.add(start, builder.mul(stride, stride.type(lane))) for lane in range(REGISTER)]
    builder.store(call.assemble([call.read(0, place) for place in places]), result)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.load(result)


@intrinsic(lambda array, start, stride: VectorType(array.dtype, REGISTER), _emit_load_strided)
def load_strided(array: np.ndarray, start: Position, stride: int) -> Vector:
    """Load `REGISTER` entries, `stride` apart. With a stride of 2 or 4, the last stride is read whole."""
    length = REGISTER * stride if stride in (2, 4) else (REGISTER - 1) * stride + 1
    return _window(array, start, length)[::stride].copy().view(PlainVector)


def _emit_gather(call: Call) -> Any:
    # Plain loads beat the gather instruction on AMD processors and on patched Intel ones.
    builder, first, start, elements = call.builder, call.scalar(1), call.scalar(3), []
    for lane in range(call.result.width):
        place = call.read(2, builder.add(start, start.type(lane)))
        elements.append(call.read(0, builder.add(first, builder.zext(place, _INT64))))
    return call.assemble(elements)


@intrinsic(lambda array, first, places, start, *width: _of_width(array.dtype, *width), _emit_gather)
def gather(array: np.ndarray, first: int, places: np.ndarray, start: Position, width: int = LANES) -> Vector:
    """The entries at `first` plus each of the places listed from `start` on. No place is negative."""
    return array.reshape(-1)[int(first) + _window(places, start, width).astype(np.int64)].view(PlainVector)


@intrinsic(types.int64, lambda call: call.builder.load(call.pointer(0, call.scalar(1), _INT64, 2), align=4))
def load_pair(cells: np.ndarray, start: Position) -> int:
    """Load two int32 as one int64.

    Adding two such integers adds both pairs at once, provided that the first of each pair is not negative.
    """
    return int(_window(cells, start, 2).view(np.int64)[0])


@intrinsic(
    types.none, lambda call: call.builder.store(call.scalar(2), call.pointer(0, call.scalar(1), _INT64, 2), 4)
)
def store_pair(cells: np.ndarray, start: Position, pair: int) -> None:
    _window(cells, start, 2).view(np.int64)[0] = pair


def _emit_add_at(call: Call) -> None:
    builder, addend = call.builder, call.values[2]
    length = call.types[2].width if isinstance(call.types[2], VectorType) else 2
    for start in cgutils.unpack_tuple(builder, call.values[1]):
        address = call.pointer(0, start, addend.type, length)
        builder.store(builder.add(builder.load(address, align=4), addend), address, 4)


@intrinsic(types.none, _emit_add_at)
def add_at(cells: np.ndarray, starts: tuple, addend: Vector) -> None:
    """Add a vector of int32, or a pair, to the int32 `cells` from each of the int64 `starts` in turn."""
    for start in starts:
        if isinstance(addend, PlainVector):
            store(cells, start, load(cells, start, len(addend)) + addend)
        else:
            _window(cells, start, 2).view(np.int64)[:] += addend


def _emit_prefetch(call: Call) -> None:
    address = call.pointer(0, call.scalar(1), ir.IntType(8))
    to_read, all_levels, as_data = INT32(0), INT32(3), INT32(1)
    call.external("llvm.prefetch.p0", ir.VoidType(), address, to_read, all_levels, as_data)


@intrinsic(types.none, _emit_prefetch)
def prefetch(array: np.ndarray, start: Position) -> None:
    """Start to bring an entry into the cache."""


# Arithmetic, lane by lane


def _common(*kinds: Any) -> VectorType | None:
    """The one vector type among these, if the rest are numbers."""
    others = {kind for kind in kinds if not isinstance(kind, types.Number)}
    return kind if len(others) == 1 and isinstance(kind := others.pop(), VectorType) else None


def _is_float(kind: VectorType) -> bool:
    return isinstance(kind.dtype, types.Float)


def _define_operator(function: Any, floats: str | None, signed: str | None, unsigned: str | None) -> None:
    def instruction(kind: VectorType) -> Any:
        return floats if _is_float(kind) else signed if kind.dtype.signed else unsigned

    def result(*kinds: Any) -> VectorType | None:
        return kind if (kind := _common(*kinds)) is not None and instruction(kind) else None

    def emit(call: Call) -> Any:
        return getattr(call.builder, instruction(call.result))(call.vector(0), call.vector(1))

    shapes = (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)
    intrinsic(result, emit, *shapes)(function)


_define_operator(operator.add, "fadd", "add", "add")
_define_operator(operator.sub, "fsub", "sub", "sub")
_define_operator(operator.mul, "fmul", "mul", "mul")
_define_operator(operator.truediv, "fdiv", None, None)
_define_operator(operator.and_, None, "and_", "and_")
_define_operator(operator.or_, None, "or_", "or_")
_define_operator(operator.xor, None, "xor", "xor")
_define_operator(operator.lshift, None, "shl", "shl")
_define_operator(operator.rshift, None, "ashr", "lshr")


def _llvm_intrinsic(name: str, *shapes: tuple) -> Callable[[Function], Function]:
    def emit(call: Call) -> Any:
        vectors, kind = [call.vector(position) for position in range(len(call.values))], call.result
        return call.external(f"llvm.{name}.v{kind.width}f{kind.dtype.bitwidth}", vectors[0].type, *vectors)

    return intrinsic(_common, emit, *shapes)


_llvm_intrinsic("fabs", (VectorType,))(abs)


@_llvm_intrinsic("fmuladd")
def multiply_add(left: Vector, right: Vector, total: Vector) -> Vector:
    """`left * right + total`, rounded only once if the CPU has a fused multiply-add."""
    return left * right + total


@_llvm_intrinsic("sqrt")
def sqrt(vector: Vector) -> Vector:
    return np.sqrt(vector)


@_llvm_intrinsic("rint")
def rounded(vector: Vector) -> Vector:
    return np.rint(vector)


@_llvm_intrinsic("exp")
def exp(vector: Vector) -> Vector:
    """The C library's exponential, called for one lane at a time."""
    return np.exp(vector)


@_llvm_intrinsic("log")
def log(vector: Vector) -> Vector:
    """The C library's logarithm, called for one lane at a time."""
    return np.log(vector)


def _emit_convert(call: Call) -> Any:
    builder, source, target = call.builder, call.types[0], call.result
    if source.dtype.bitwidth == target.dtype.bitwidth and _is_float(source) == _is_float(target):
        return call.values[0]
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    if _is_float(source) and _is_float(target):
        instruction = builder.fpext if widens else builder.fptrunc
    elif _is_float(source):
        instruction = builder.fptosi if target.dtype.signed else builder.fptoui
    elif _is_float(target):
        instruction = builder.sitofp if source.dtype.signed else builder.uitofp
    else:
        instruction = builder.trunc if not widens else builder.sext if source.dtype.signed else builder.zext
    return instruction(call.values[0], call.lowered(target))


@intrinsic(lambda vector, dtype: VectorType(dtype.dtype, vector.width), _emit_convert)
def convert(vector: Vector, dtype: type) -> Vector:
    """Each lane's value as another dtype. The result is undefined if the dtype cannot hold a float."""
    with np.errstate(all="ignore"):
        return vector.astype(dtype)


@intrinsic(
    lambda vector, to: VectorType(to.dtype, vector.width * vector.dtype.bitwidth // to.dtype.bitwidth),
    lambda call: call.builder.bitcast(call.values[0], call.lowered(call.result)),
)
def reinterpret(vector: Vector, dtype: type) -> Vector:
    """The same bits as another dtype."""
    return vector.view(dtype)


# Comparing and selecting


def _compare(call: Call, comparison: str, kind: Any, left: Any, right: Any) -> Any:
    if _is_float(kind):
        return call.builder.fcmp_ordered(comparison, left, right)
    compare = call.builder.icmp_signed if kind.dtype.signed else call.builder.icmp_unsigned
    return compare(comparison, left, right)


def _compare_arguments(call: Call, comparison: str) -> Any:
    kind = _common(*call.types[:2])
    return _compare(call, comparison, kind, call.vector(0, kind), call.vector(1, kind))


def _choice(comparison: str) -> Callable[[Function], Function]:
    def result(left: Any, right: Any, *choices: Any) -> VectorType | None:
        has_vector = any(isinstance(kind, VectorType) for kind in choices)
        return _common(*choices) if has_vector else _common(left, right)

    return intrinsic(
        result,
        lambda call: call.builder.select(_compare_arguments(call, comparison), *map(call.vector, (2, 3))),
    )


def _where(test: Vector, *arguments: Vector) -> Vector:
    dtype = next(argument.dtype for argument in arguments if isinstance(argument, PlainVector))
    return np.array(np.where(test, *arguments[:2]), dtype).view(PlainVector)


@_choice("<")
def if_less(left: Vector, right: Vector, then: Vector, otherwise: Vector) -> Vector:
    """In each lane, `then` if `left < right`, else `otherwise`.

    The choices may have another dtype than the compared vectors. If both are numbers, they take that dtype.
    """
    return _where(left < right, then, otherwise, left, right)


@_choice("==")
def if_equal(left: Vector, right: Vector, then: Vector, otherwise: Vector) -> Vector:
    return _where(left == right, then, otherwise, left, right)


def _emit_extreme(call: Call, comparison: str, kind: VectorType, left: Any, right: Any) -> Any:
    return call.builder.select(_compare(call, comparison, kind, left, right), left, right)


@intrinsic(_common, lambda call: _emit_extreme(call, ">", call.result, call.vector(0), call.vector(1)))
def larger(left: Vector, right: Vector) -> Vector:
    return if_less(right, left, left, right)


@intrinsic(_common, lambda call: _emit_extreme(call, "<", call.result, call.vector(0), call.vector(1)))
def smaller(left: Vector, right: Vector) -> Vector:
    return if_less(left, right, left, right)


def _emit_permute(call: Call) -> Any:
    builder, table, width = call.builder, call.values[0], call.result.width
    places = builder.zext(call.values[1], ir.VectorType(INT32, width))
    features = call.context.codegen().magic_tuple()[2]
    if call.result.dtype != types.float32 or "+avx2" not in features:
        indices = [builder.extract_element(places, INT32(lane)) for lane in range(width)]
        return call.assemble([builder.extract_element(table, index) for index in indices])

    def part(vector: Any, first: int, length: int) -> Any:
        return call.shuffle(vector, [(first + lane) % vector.type.count for lane in range(length)])

    def look_up(own: Any) -> Any:
        step, picked = own.type.count * (1 if own.type.count == LANES else 2), None
        for first in range(0, table.type.count, step):
            low = part(table, first, own.type.count)
            if step == LANES:
                found = call.external("llvm.x86.avx2.permps", low.type, low, own)
            else:
                high = part(table, first + step // 2, step // 2)
                found = call.external("llvm.x86.avx512.vpermi2var.ps.512", low.type, low, own, high)
            is_earlier = builder.icmp_signed("<", own, own.type([first] * own.type.count))
            picked = found if picked is None else builder.select(is_earlier, picked, found)
        return picked

    if width == LANES or "+avx512f" in features:
        return look_up(places)
    halves = (look_up(part(places, first, LANES)) for first in (0, LANES))
    return builder.shuffle_vector(*halves, places.type(list(range(width))))


@intrinsic(
    lambda table, places: (
        VectorType(table.dtype, places.width) if places.width in (LANES, 2 * LANES) else None
    ),
    _emit_permute,
)
def permute(table: Vector, places: Vector) -> Vector:
    """Look up 8 or 16 places in a table whose width is a multiple of 8.

    For float32, one instruction looks up 8 places among 8 entries with AVX2, and 16 among 32 with AVX-512.
    """
    return table[np.asarray(places)]


# From vectors to numbers


@intrinsic(lambda vector, index: vector.dtype, lambda call: call.builder.extract_element(*call.values))
def lane(vector: Vector, index: int) -> Any:
    return vector[index]


def _emit_lanes_less(call: Call) -> Any:
    flags = _compare_arguments(call, "<")
    return call.builder.zext(call.builder.bitcast(flags, ir.IntType(flags.type.count)), _INT64)


@intrinsic(types.int64, _emit_lanes_less)
def lanes_less(left: Vector, right: Vector) -> int:
    """An integer whose bit i says whether lane i is less on the left."""
    return sum(1 << index for index in np.flatnonzero(left < right).tolist())


def _emit_fold(call: Call, combine: Callable[[Any, Any], Any]) -> Any:
    vector = call.values[0]
    while half := vector.type.count // 2:
        vector = combine(*(call.shuffle(vector, list(range(first, first + half))) for first in (0, half)))
    return call.builder.extract_element(vector, INT32(0))


@intrinsic(
    lambda vector: vector.dtype,
    lambda call: _emit_fold(call, lambda *halves: _emit_extreme(call, ">", call.types[0], *halves)),
)
def largest(vector: Vector) -> Any:
    return vector.max()


@intrinsic(
    lambda vector: vector.dtype,
    lambda call: _emit_fold(call, call.builder.fadd if _is_float(call.types[0]) else call.builder.add),
)
def summed(vector: Vector) -> Any:
    """The sum of the lanes, by adding the second half to the first until one is left."""
    while half := len(vector) // 2:
        vector = vector[:half] + vector[half:]
    return vector[0]


@intrinsic(types.int64, lambda call: call.builder.ctpop(call.scalar(0, types.uint64)))
def count_bits(word: Position) -> int:
    return int(word).bit_count()


@intrinsic(types.int64, lambda call: call.builder.cttz(call.scalar(0, types.uint64), cgutils.true_bit))
def lowest_bit(word: Position) -> int:
    """The position of the lowest set bit of a word that has one."""
    return (int(word) & -int(word)).bit_length() - 1


# Whole float32 vectors at once, where the C library would take a call for each lane


@inlined
def fast_exp(vector: Vector) -> Vector:
    """exp(x) for x up to 0, with a relative error of at most 3e-7 + 1e-7 |x|.

    The result is never below 2^-60, which is well above the slow subnormal numbers.
    """
    power = larger(vector * 1.4426950408889634, -60.0)
    whole = rounded(power)
    x = power - whole
    tail = multiply_add(x, multiply_add(x, 0.0013267, 0.00967547), 0.05550743)
    mantissa = multiply_add(x, multiply_add(x, multiply_add(x, tail, 0.24022122), 0.69314695), 1.00000007)
    bits = reinterpret(mantissa, np.int32) + (convert(whole, np.int32) << _MANTISSA_BITS)
    return reinterpret(bits, np.float32)


@inlined
def fast_log(vector: Vector) -> Vector:
    """The logarithm of positive lanes, with a relative error of at most 3e-7."""
    whole = (reinterpret(vector * 1.4142135623730951, np.int32) >> _MANTISSA_BITS) - _EXPONENT_BIAS
    mantissa = reinterpret(reinterpret(vector, np.int32) - (whole << _MANTISSA_BITS), np.float32)
    x = (mantissa - 1.0) / (mantissa + 1.0)
    square = x * x
    series = multiply_add(square, multiply_add(square, multiply_add(square, 2 / 7, 2 / 5), 2 / 3), 2.0)
    return multiply_add(convert(whole, np.float32), 0.6931471805599453, x * series)


# Arithmetic on probabilities, or with `logs` on their logarithms


@helper
def plus(left: Vector, right: Vector, logs: bool | None) -> Vector:
    return _log_plus(left, right) if logs else left + right


@helper
def times(left: Vector, right: Vector, logs: bool | None) -> Vector:
    return left + right if logs else left * right


@helper
def over(left: Vector, right: Vector, logs: bool | None) -> Vector:
    return left - right if logs else left / right


@helper
def _log_plus(left: Vector, right: Vector) -> Vector:
    high, low = larger(left, right), smaller(left, right)
    return if_less(-np.inf, low, high + log(1.0 + exp(low - high)), high)


@helper
def log_sum(left: float, right: float) -> float:
    """ln(exp(left) + exp(right)) for two numbers."""
    high, low = (left, right) if left > right else (right, left)
    return high + np.log1p(np.exp(low - high)) if low > -np.inf else high

"""Eight float32 lanes as one value, and the few raw memory operations that histograms need.

Numba's `exp` and `log` are scalar calls, and LLVM's loop vectoriser gives short columns to a scalar tail.
So the scan is written on explicit vectors, which LLVM lowers to whatever the CPU has. Each operation's
Python body is its definition, and runs when compilation is switched off; arithmetic uses the usual operators.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from hornbeam.jit import Function, kernel

LANES = 8
Lanes = Any  # a float32 array of that length, as Python sees it

_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)

inlined = kernel(_nrt=False, no_cpython_wrapper=True, forceinline=True)


class _LanesType(types.Type):
    pass


LANES_TYPE = _LanesType("float32x8")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


class Call:
    """The arguments of one call to a `native` function, and the builder that emits its body."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.types, self.values = context, builder, signature.args, values

    def scalar(self, position: int, kind: Any = types.int64) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], kind)

    def lanes(self, position: int) -> Any:
        """An argument as lanes: a number fills them all."""
        if self.types[position] == LANES_TYPE:
            return self.values[position]
        return self.spread(self.scalar(position, types.float32))

    def spread(self, scalar: Any) -> Any:
        one = self.builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
        return self.builder.shuffle_vector(one, one, _INTS(None))

    def pointer(self, position: int, index: Any, kind: Any, length: int = 1) -> Any:
        """The address of `length` entries of a contiguous 1-D array argument, as a pointer to `kind`."""
        array = self.context.make_array(self.types[position])(
            self.context, self.builder, self.values[position]
        )
        if self.context.enable_boundscheck:
            for end in (index, self.builder.add(index, index.type(length - 1))):
                cgutils.do_boundscheck(self.context, self.builder, end, array.nitems)
        return self.builder.bitcast(self.builder.gep(array.data, [index]), kind.as_pointer())

    def external(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )


def native(result: Any, emit: Callable[[Call], Any]) -> Callable[[Function], Function]:
    """Let kernels call a Python function, whose compiled body `emit` builds."""

    def attach(function: Function) -> Function:
        _register(function, result, emit, [(types.VarArg(types.Any),)], lambda arguments: True)
        return function

    return attach


def _register(function: Any, result: Any, emit: Callable[[Call], Any], shapes: list, accepts: Any) -> None:
    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return result(*map(types.unliteral, arguments)) if accepts(arguments) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(Call(context, builder, signature, values))
        return context.get_dummy_value() if result == types.none else value

    infer_global(function, types.Function(Typing))
    for shape in shapes:
        lower_builtin(function, *shape)(lower)


def _register_operator(function: Any, instruction: str) -> None:
    def emit(call: Call) -> Any:
        return getattr(call.builder, instruction)(call.lanes(0), call.lanes(1), flags=["contract"])

    shapes = [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]
    _register(function, LANES_TYPE, emit, shapes, lambda arguments: LANES_TYPE in arguments)


for _function, _instruction in [
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _register_operator(_function, _instruction)


def _emit_choice(call: Call, comparison: str, one: Any, other: Any) -> Any:
    return call.builder.select(call.builder.fcmp_ordered(comparison, one, other), one, other)


def _emit_fold(call: Call, combine: Callable[[Any, Any], Any]) -> Any:
    lanes = call.lanes(0)
    for step in (4, 2, 1):
        lanes = combine(
            lanes, call.builder.shuffle_vector(lanes, lanes, _INTS([i ^ step for i in range(LANES)]))
        )
    return call.builder.extract_element(lanes, _INT(0))


@native(LANES_TYPE, lambda call: call.lanes(0))
def filled(value: float) -> Lanes:
    return np.full(LANES, value, np.float32)


@native(LANES_TYPE, lambda call: _FLOATS([float(lane) for lane in range(LANES)]))
def positions() -> Lanes:
    return np.arange(LANES, dtype=np.float32)


@native(LANES_TYPE, lambda call: call.builder.load(call.pointer(0, call.scalar(1), _FLOATS, LANES), align=4))
def load(array: np.ndarray, start: int) -> Lanes:
    return array[start + np.arange(LANES)]


@native(
    types.none,
    lambda call: call.builder.store(call.lanes(2), call.pointer(0, call.scalar(1), _FLOATS, LANES), 4),
)
def store(array: np.ndarray, start: int, lanes: Lanes) -> None:
    array[start + np.arange(LANES)] = lanes


@native(LANES_TYPE, lambda call: _emit_choice(call, ">", call.lanes(0), call.lanes(1)))
def larger(one: Lanes, other: Lanes) -> Lanes:
    return np.maximum(one, other)


@native(LANES_TYPE, lambda call: _emit_choice(call, "<", call.lanes(0), call.lanes(1)))
def smaller(one: Lanes, other: Lanes) -> Lanes:
    return np.minimum(one, other)


def _emit_where_positive(call: Call) -> Any:
    is_positive = call.builder.fcmp_ordered(">", call.lanes(0), _FLOATS(None))
    return call.builder.select(is_positive, call.lanes(1), call.lanes(2))


@native(LANES_TYPE, _emit_where_positive)
def where_positive(test: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.asarray(np.where(test > 0, chosen, otherwise), np.float32)


@native(types.float32, lambda call: _emit_fold(call, lambda one, other: _emit_choice(call, ">", one, other)))
def largest(lanes: Lanes) -> float:
    return lanes.max()


@native(types.float32, lambda call: _emit_fold(call, call.builder.fadd))
def summed(lanes: Lanes) -> float:
    return lanes.sum()


@native(LANES_TYPE, lambda call: call.external("llvm.sqrt.v8f32", _FLOATS, call.lanes(0)))
def sqrt(lanes: Lanes) -> Lanes:
    """Negative lanes give anything."""
    return np.sqrt(np.abs(lanes))


@native(LANES_TYPE, lambda call: call.external("llvm.rint.v8f32", _FLOATS, call.lanes(0)))
def _rounded(lanes: Lanes) -> Lanes:
    return np.rint(lanes)


def _emit_ldexp(call: Call) -> Any:
    builder = call.builder
    shift = builder.shl(builder.fptosi(call.lanes(1), _INTS), _INTS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(call.lanes(0), _INTS), shift), _FLOATS)


@native(LANES_TYPE, _emit_ldexp)
def _ldexp(lanes: Lanes, exponent: Lanes) -> Lanes:
    """Times a power of 2, where both the lanes and the result are normal numbers."""
    return np.ldexp(lanes, np.nan_to_num(exponent, posinf=0, neginf=0).astype(np.int32))


def _emit_exponent(call: Call) -> Any:
    builder = call.builder
    biased = builder.ashr(builder.bitcast(call.lanes(0), _INTS), _INTS([23] * LANES))
    return builder.sitofp(builder.sub(biased, _INTS([127] * LANES)), _FLOATS)


@native(LANES_TYPE, _emit_exponent)
def _exponent(lanes: Lanes) -> Lanes:
    return (np.frexp(lanes)[1] - 1).astype(np.float32)


@inlined
def exp(lanes: Lanes) -> Lanes:
    """For x up to 0, to 3e-7 + 1e-7 |x| of the result. It stops at 2^-60, well above slow subnormals."""
    power = larger(lanes * 1.4426950408889634, -60.0)
    whole = _rounded(power)
    x = power - whole
    tail = 0.05550743 + x * (0.00967547 + x * 0.0013267)
    return _ldexp(1.00000007 + x * (0.69314695 + x * (0.24022122 + x * tail)), whole)


@inlined
def log(lanes: Lanes) -> Lanes:
    """For positive lanes, to 3e-7 of the result."""
    whole = _exponent(lanes * 1.4142135623730951)
    mantissa = _ldexp(lanes, 0.0 - whole)
    x = (mantissa - 1.0) / (mantissa + 1.0)
    square = x * x
    return whole * 0.6931471805599453 + x * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


def _emit_load_cells(call: Call) -> Any:
    builder, start, stride = call.builder, call.scalar(1), call.scalar(2)
    result = cgutils.alloca_once(builder, _INTS)
    general, done = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(stride, general)
    for known in (2, 4):  # One wide load and a shuffle beat eight narrow loads.
        switch.add_case(stride.type(known), block := builder.append_basic_block())
        builder.position_at_end(block)
        wide = builder.load(
            call.pointer(0, start, ir.VectorType(_INT, known * LANES), known * LANES), align=4
        )
        builder.store(builder.shuffle_vector(wide, wide, _INTS([known * i for i in range(LANES)])), result)
        builder.branch(done)
    builder.position_at_end(general)
    gathered = _INTS(None)
    for lane in range(LANES):
        index = builder.add(start, builder.mul(stride, stride.type(lane)))
        gathered = builder.insert_element(gathered, builder.load(call.pointer(0, index, _INT)), _INT(lane))
    builder.store(gathered, result)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.sitofp(
        builder.sub(builder.load(result), call.spread(call.scalar(3, types.int32))), _FLOATS
    )


@native(LANES_TYPE, _emit_load_cells)
def load_cells(cells: np.ndarray, start: int, stride: int, minus: int) -> Lanes:
    """Every `stride`th int32 from `start`, less `minus` before any rounding."""
    return (cells[start + stride * np.arange(LANES)].astype(np.int64) - minus).astype(np.float32)


_PAIR = ir.IntType(64)


@native(types.int64, lambda call: call.builder.load(call.pointer(0, call.scalar(1), _PAIR, 2), align=4))
def load_pair(cells: np.ndarray, start: int) -> int:
    """Two int32 as one integer. Sums of pairs are pairs of sums while the first of each is not negative."""
    return int(cells[start : start + 2].view(np.int64)[0])


@native(
    types.none, lambda call: call.builder.store(call.scalar(2), call.pointer(0, call.scalar(1), _PAIR, 2), 4)
)
def store_pair(cells: np.ndarray, start: int, pair: int) -> None:
    cells[start : start + 2].view(np.int64)[0] = pair


def _updater(length: int, instruction: str) -> Callable[[np.ndarray, tuple, np.ndarray, int], None]:
    kind = _PAIR if length == 2 else ir.VectorType(_INT, length)
    kept, sign = {"add": (1, 1), "sub": (1, -1), "copy": (0, 1)}[instruction]

    def emit(call: Call) -> None:
        builder = call.builder
        given = builder.load(call.pointer(2, call.scalar(3), kind, length), align=4)
        for start in cgutils.unpack_tuple(builder, call.values[1]):
            target = call.pointer(0, start, kind, length)
            builder.store(
                getattr(builder, instruction)(builder.load(target, align=4), given) if kept else given,
                target,
                4,
            )

    @native(types.none, emit)
    def update(cells: np.ndarray, starts: tuple, source: np.ndarray, source_start: int) -> None:
        """Apply `length` int32 of `source` to `cells` at each of the (int64) `starts`."""
        given = sign * source[source_start : source_start + length]
        for start in starts:
            cells[start : start + length] = kept * cells[start : start + length] + given

    return update


add_2, add_4, add_8 = (_updater(length, "add") for length in (2, 4, 8))
subtract_8, copy_8 = _updater(8, "sub"), _updater(8, "copy")


@native(
    types.none, lambda call: call.builder.store(_INTS(None), call.pointer(0, call.scalar(1), _INTS, LANES), 4)
)
def clear_8(cells: np.ndarray, start: int) -> None:
    cells[start : start + LANES] = 0


def _emit_add_counts(call: Call) -> None:
    builder, start = call.builder, call.scalar(1)
    cells = builder.load(call.pointer(2, start, _INTS, LANES), align=4)
    counts = builder.shuffle_vector(cells, _INTS(None), _INTS([8, 0, 8, 2, 8, 4, 8, 6]))
    target, totals = (
        call.pointer(0, start, _INTS, LANES),
        builder.mul(counts, call.spread(call.scalar(3, types.int32))),
    )
    builder.store(builder.add(builder.load(target, align=4), totals), target, 4)


@native(types.none, _emit_add_counts)
def add_counts_8(cells: np.ndarray, start: int, source: np.ndarray, factor: int) -> None:
    """In four cells of two int32, add to the second `factor` times the first of the same cell of `source`."""
    cells[start + 1 : start + LANES : 2] += source[start : start + LANES : 2] * np.int32(factor)


def _emit_prefetch(call: Call) -> None:
    address = call.pointer(0, call.scalar(1), ir.IntType(8))
    call.external("llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))


@native(types.none, _emit_prefetch)
def prefetch(array: np.ndarray, flat_index: int) -> None:
    """Start to bring an entry into the cache."""


@native(types.none, lambda call: call.builder.function.attributes.add("noinline"))
def keep_separate() -> None:
    """Keep the calling kernel from being inlined, so that its loop has all the registers to itself."""

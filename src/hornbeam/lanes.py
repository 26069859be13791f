"""Short vectors of float64 for kernels, and arithmetic on probabilities or on their logs.

Compiled, a vector is an LLVM vector, which becomes the SIMD registers of whatever CPU runs it.
Uncompiled, it is a NumPy array. Vectors take `+`, `-`, `*` and `/`; a `width` must be a constant.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from hornbeam.jit import Function, kernel

NARROW = 4
WIDE = 32

Floats = NDArray[np.float64]
Vector = NDArray[np.float64]


def helper(function: Function) -> Function:
    """A kernel that only other kernels call, and that allocates nothing: no wrapper, no reference counts.

    Numba would compile it again for each constant or width of integer that it is passed.
    """
    compiled: Any = kernel(no_cpython_wrapper=True, _nrt=False)(function)
    if compiled is not function:
        template_for = compiled.get_call_template
        compiled.get_call_template = lambda kinds, keywords: template_for(
            tuple(map(_general, kinds)), keywords
        )
    return compiled


def _general(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


def short_loops() -> None:
    """Tell the compiler not to unroll or vectorise the calling kernel's loops, which run a few times each."""


def splat(value: float, width: int) -> Vector:
    return np.full(width, value, np.float64)


def load(array: Floats, start: int, width: int) -> Vector:
    """The numbers from flat position `start` of a C-contiguous array."""
    return array.reshape(-1)[start : start + width].copy()


def gather(array: Floats, places: NDArray[np.int32], start: int) -> Vector:
    """The narrow vector of the numbers at the places listed from `start` on."""
    return array[places[start : start + NARROW]]


def store(array: Floats, start: int, vector: Vector) -> None:
    array.reshape(-1)[start : start + len(vector)] = vector


def lane(vector: Vector, index: int) -> float:
    return vector[index]


def if_less(left: Vector, right: Vector, then: Vector, otherwise: Vector) -> Vector:
    return np.where(left < right, then, otherwise)


def lanes_less(left: Vector, right: Vector) -> int:
    """An integer whose bit i says whether lane i is less on the left."""
    return sum(1 << index for index in np.flatnonzero(left < right).tolist())


def larger(left: Vector, right: Vector) -> Vector:
    return if_less(right, left, left, right)


def smaller(left: Vector, right: Vector) -> Vector:
    return if_less(left, right, left, right)


def multiply_add(left: Vector, right: Vector, total: Vector) -> Vector:
    return left * right + total


def exp(vector: Vector) -> Vector:
    return np.exp(vector)


def log(vector: Vector) -> Vector:
    return np.log(vector)


@helper
def plus(left: Vector, right: Vector, logs: bool | None) -> Vector:
    """The sum of two narrow vectors of probabilities, or with `logs` the same on their logs."""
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
    return if_less(splat(-np.inf, NARROW), low, high + log(splat(1.0, NARROW) + exp(low - high)), high)


@helper
def log_sum(left: float, right: float) -> float:
    """ln(exp(left) + exp(right)) for two numbers."""
    high, low = (left, right) if left > right else (right, left)
    return high + np.log1p(np.exp(low - high)) if low > -np.inf else high


class _VectorType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float64x{width}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def _compiled_as(function: Any, typer: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """Give a function its compiled form: `typer` finds the result's type, the decorated code emits it."""
    type_callable(function)(lambda context: typer)
    return lower_builtin(function, *arguments)


def _of_width(width: Any) -> _VectorType | None:
    return _VectorType(width.literal_value) if isinstance(width, types.IntegerLiteral) else None


def _common(*kinds: Any) -> _VectorType | None:
    return kinds[0] if isinstance(kinds[0], _VectorType) and len(set(kinds)) == 1 else None


def _address(context: Any, builder: Any, kinds: Any, arguments: Any, vector: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    start = context.cast(builder, arguments[1], kinds[1], types.intp)
    if context.enable_boundscheck:
        for position in (start, builder.add(start, start.type(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, position, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())


@_compiled_as(short_loops, lambda: types.none)
def _emit_short_loops(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.function.attributes.add("optsize")
    return context.get_dummy_value()


@_compiled_as(splat, lambda value, width: _of_width(width), types.Float, types.Integer)
def _emit_splat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, position = context.get_value_type(signature.return_type), ir.IntType(32)
    first = builder.insert_element(vector(ir.Undefined), arguments[0], position(0))
    return builder.shuffle_vector(first, first, ir.VectorType(position, vector.count)(None))


@_compiled_as(load, lambda array, start, width: _of_width(width), types.Array, types.Integer, types.Integer)
def _emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    return builder.load(_address(context, builder, signature.args, arguments, vector), align=8)


@_compiled_as(
    gather, lambda array, places, start: _VectorType(NARROW), types.Array, types.Array, types.Integer
)
def _emit_gather(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = context.get_value_type(signature.return_type)(ir.Undefined)
    places = _address(
        context, builder, signature.args[1:], arguments[1:], ir.VectorType(ir.IntType(32), NARROW)
    )
    for index in map(ir.IntType(32), range(NARROW)):
        place = builder.load(builder.gep(builder.bitcast(places, index.type.as_pointer()), [index]))
        one = ir.VectorType(ir.DoubleType(), 1)
        address = _address(context, builder, (signature.args[0], types.int32), (arguments[0], place), one)
        vector = builder.insert_element(
            vector, builder.extract_element(builder.load(address, align=8), index.type(0)), index
        )
    return vector


@_compiled_as(store, lambda array, start, vector: types.none, types.Array, types.Integer, _VectorType)
def _emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(
        arguments[2], _address(context, builder, signature.args, arguments, arguments[2].type), align=8
    )
    return context.get_dummy_value()


@_compiled_as(lane, lambda vector, index: types.float64, _VectorType, types.Integer)
def _emit_lane(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_element(*arguments)


@_compiled_as(if_less, lambda a, b, c, d: _common(a, b, c, d), *[_VectorType] * 4)
def _emit_if_less(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])


@_compiled_as(lanes_less, lambda a, b: types.int64, _VectorType, _VectorType)
def _emit_lanes_less(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(signature.args[0].width))
    return builder.zext(bits, ir.IntType(64))


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        kind = ir.FunctionType(vector, [vector] * len(arguments))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.count}f64")
        return builder.call(function, arguments)

    return emit


def _binary(function: Any, emit: Callable[..., Any]) -> None:
    _compiled_as(function, lambda a, b: _common(a, b), _VectorType, _VectorType)(
        lambda context, builder, signature, arguments: emit(builder, *arguments)
    )


_compiled_as(multiply_add, lambda a, b, c: _common(a, b, c), *[_VectorType] * 3)(_intrinsic("fmuladd"))
_compiled_as(exp, lambda a: _common(a), _VectorType)(_intrinsic("exp"))
_compiled_as(log, lambda a: _common(a), _VectorType)(_intrinsic("log"))
_binary(operator.add, ir.IRBuilder.fadd)
_binary(operator.sub, ir.IRBuilder.fsub)
_binary(operator.mul, ir.IRBuilder.fmul)
_binary(operator.truediv, ir.IRBuilder.fdiv)
_binary(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_binary(smaller, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))

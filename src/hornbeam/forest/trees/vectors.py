"""Vectors of eight numbers for kernels, as portable LLVM IR.

Loops this short lose more to Numba's alias checks than they gain from its vectoriser. Uncompiled, a vector is
a NumPy array, and the Python bodies below say what each operation means. Arrays must be C-contiguous, and
positions count elements from the array's start.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8

Vector = Any
Position = int | np.integer

_INT32 = ir.IntType(32)


def load(array: np.ndarray, at: Position) -> Vector:
    return array.reshape(-1)[np.arange(at, at + LANES)]


def store(array: np.ndarray, at: Position, vector: Vector) -> None:
    array.reshape(-1)[np.arange(at, at + LANES)] = vector


def splat(value: Any) -> Vector:
    return np.full(LANES, value)


def permute(table: Vector, indices: Vector) -> Vector:
    """A look-up within a vector: one instruction with AVX2."""
    return table[indices]


def gather(array: np.ndarray, first: int, indices: np.ndarray, at: Position) -> Vector:
    """A look-up in memory, from `first` on, of the indices from `at` on."""
    return array.reshape(-1)[first + load(indices, at).astype(np.int64)]


def keep(vector: Vector, flags: Vector) -> Vector:
    """The vector with 0 wherever a flag is 0."""
    return np.where(flags, vector, 0)


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"ForestVector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _compiles(function: Callable[..., Any], typer: Callable[..., Any], *kinds: Any) -> Callable[..., Any]:
    type_callable(function)(lambda context: typer)
    return lower_builtin(function, *kinds)


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any, length: int) -> Any:
    fields = context.make_array(array_type)(context, builder, array)
    if config.BOUNDSCHECK:
        for position in (at, builder.add(at, at.type(length - 1))):
            cgutils.do_boundscheck(context, builder, position, fields.nitems)
    return builder.gep(fields.data, [at])


def _vector_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, at_type = signature.args[:2]
    at = context.cast(builder, arguments[1], at_type, types.intp)
    vector = context.get_value_type(_VectorType(array_type.dtype))
    return builder.bitcast(
        _address(context, builder, array_type, arguments[0], at, LANES), vector.as_pointer()
    )


def _assemble(builder: Any, elements: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(elements[0].type, LANES), ir.Undefined)
    for lane, element in enumerate(elements):
        vector = builder.insert_element(vector, element, _INT32(lane))
    return vector


@_compiles(load, lambda array, at: _VectorType(array.dtype), types.Array, types.Integer)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_vector_address(context, builder, signature, arguments), align=1)


@_compiles(
    store,
    lambda array, at, vector: types.none if vector == _VectorType(array.dtype) else None,
    *(types.Array, types.Integer, _VectorType),
)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _vector_address(context, builder, signature, arguments), align=1)
    return context.get_dummy_value()


@_compiles(splat, lambda value: _VectorType(types.unliteral(value)), types.Number)
def _splat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _assemble(builder, [arguments[0]] * LANES)


@_compiles(permute, lambda table, indices: table, _VectorType, _VectorType)
def _permute(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table, indices = arguments[0], builder.zext(arguments[1], ir.VectorType(_INT32, LANES))
    if "+avx2" in context.codegen().magic_tuple()[2] and signature.return_type.dtype == types.float32:
        prototype = ir.FunctionType(table.type, [table.type, indices.type])
        instruction = cgutils.get_or_insert_function(builder.module, prototype, "llvm.x86.avx2.permps")
        return builder.call(instruction, [table, indices])
    picks = [builder.extract_element(indices, _INT32(lane)) for lane in range(LANES)]
    return _assemble(builder, [builder.extract_element(table, pick) for pick in picks])


@_compiles(
    gather,
    lambda array, first, indices, at: _VectorType(array.dtype),
    *(types.Array, types.int64, types.Array, types.int64),
)
def _gather(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Eight plain loads, which beat the gather instruction on AMD processors and on patched Intel ones.
    array, first, indices, at = arguments
    elements = []
    for lane in range(LANES):
        index = builder.load(
            _address(context, builder, signature.args[2], indices, builder.add(at, at.type(lane)), 1)
        )
        position = builder.add(first, builder.zext(index, first.type))
        elements.append(builder.load(_address(context, builder, signature.args[0], array, position, 1)))
    return _assemble(builder, elements)


@_compiles(keep, lambda vector, flags: vector, _VectorType, _VectorType)
def _keep(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, flags = arguments
    return builder.select(builder.icmp_unsigned("!=", flags, flags.type(None)), vector, vector.type(None))


def _define_operator(function: Callable[..., Any], instruction: str, kind: Any, **options: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        fits = isinstance(left, _VectorType) and left == right and isinstance(left.dtype, kind)
        return left if fits else None

    @_compiles(function, typer, _VectorType, _VectorType)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, **options)


_define_operator(operator.and_, "and_", types.Integer)
_define_operator(operator.or_, "or_", types.Integer)
_define_operator(operator.xor, "xor", types.Integer)
_define_operator(operator.lshift, "shl", types.Integer)
_define_operator(operator.rshift, "lshr", types.Integer)
_define_operator(operator.add, "fadd", types.Float, flags=["contract"])
_define_operator(operator.sub, "fsub", types.Float, flags=["contract"])
_define_operator(operator.mul, "fmul", types.Float, flags=["contract"])
_define_operator(operator.truediv, "fdiv", types.Float)

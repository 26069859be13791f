"""NamedTuples that kernels pass by address. This builds on Numba's types, which are not a public interface.

Numba would take a tuple apart for every call, into seven numbers or more for each of its arrays. For a
workspace of dozens of arrays, that is slow both to compile and to run.
"""

import functools
import hashlib
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

Record = TypeVar("Record", bound=type)


def bundle(record: Record) -> Record:
    """Mark a NamedTuple that only Python builds, and that no kernel returns."""
    typeof_impl.register(record)(
        lambda value, context: _type_of(record, *(typeof_impl(field, context) for field in value))
    )
    return record


class _BundleType(types.NamedTuple):
    def __init__(self, record: type, *fields: Any) -> None:
        super().__init__(fields, record)
        # The compiler hashes and compares types all the time, and the full name has thousands of letters.
        self.name: str = f"{record.__name__}_{hashlib.sha256(self.name.encode()).hexdigest()[:16]}"

    @property
    def key(self) -> tuple:
        return self.instance_class, self.name


_type_of = functools.cache(_BundleType)


@register_model(_BundleType)
class _BundleModel(models.PrimitiveModel):
    """The address of a structure, in which any inner bundle is held whole."""

    def __init__(self, manager: Any, kind: _BundleType) -> None:
        self.structure = ir.LiteralStructType(
            [
                manager[field].structure
                if isinstance(field, _BundleType)
                else manager[field].get_value_type()
                for field in kind
            ]
        )
        self._size = self.structure.get_abi_size(cpu_target.target_context.target_data)
        super().__init__(manager, kind, self.structure.as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        # These attributes let LLVM move the reading of a field out of a loop, even a conditional reading.
        value.attributes.dereferenceable, value.attributes.align = self._size, 8
        return value


@lower_getattr_generic(_BundleType)
def _field_by_name(context: Any, builder: Any, kind: _BundleType, address: Any, name: str) -> Any:
    return _field(context, builder, kind, address, kind.fields.index(name))


@lower_builtin("static_getitem", _BundleType, types.IntegerLiteral)
def _field_by_position(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _field(context, builder, signature.args[0], *values)


def _field(context: Any, builder: Any, kind: _BundleType, address: Any, position: int) -> Any:
    place = cgutils.gep_inbounds(builder, address, 0, position)
    if isinstance(kind[position], _BundleType):
        return place
    value = builder.load(place)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return impl_ret_borrowed(context, builder, kind[position], value)


@unbox(_BundleType)
def _unbox(kind: _BundleType, record: Any, call: Any) -> NativeValue:
    builder, leaves = call.builder, []

    def fill(kind: _BundleType, record: Any, address: Any) -> None:
        for position, field in enumerate(kind):
            item = call.pyapi.tuple_getitem(record, position)
            place = cgutils.gep_inbounds(builder, address, 0, position)
            if isinstance(field, _BundleType):
                fill(field, item, place)
            else:
                leaves.append((field, place, call.unbox(field, item)))
                builder.store(leaves[-1][2].value, place)

    def release() -> None:
        for field, place, native in leaves:
            if call.context.enable_nrt:
                call.context.nrt.decref(builder, field, builder.load(place))
            if native.cleanup is not None:
                native.cleanup()

    address = cgutils.alloca_once(builder, call.context.data_model_manager[kind].structure)
    fill(kind, record, address)
    is_error = functools.reduce(builder.or_, (native.is_error for _, _, native in leaves))
    return NativeValue(address, is_error=is_error, cleanup=release)

"""Compiler policy: how every kernel is compiled and cached."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numba
from numba.extending import is_jitted, models, register_model, typeof_impl

from hornbeam.jit.cache import cache_for
from hornbeam.jit.compiler import compiler_with

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)

# A kernel inherits any option that it leaves unset from whichever caller compiles it first.
_POLICY: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": False,
    "forceinline": False,
    "no_cfunc_wrapper": True,
}


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, optsize: bool = False, noinline: bool = False, **options: Any) -> Any:
    """Compile a function on its first call: cached, free of the GIL, with IEEE arithmetic.

    Args:
        optsize: Neither unroll nor vectorise its loops, which run a few times each. It compiles sooner.
        noinline: Never inline it, so that its loop has all the registers to itself.
        options: For `numba.njit`, but never `fastmath`, whose results depend on what the compiler inlines.
    """
    if function is None:
        return functools.partial(kernel, optsize=optsize, noinline=noinline, **options)
    compiler = compiler_with(("optsize",) * optsize + ("noinline",) * noinline)
    dispatcher = numba.njit(pipeline_class=compiler, **_POLICY | options)(function)
    if dispatcher is not function and (cache := cache_for(function)):
        dispatcher._cache = cache
    return dispatcher


@overload
def helper(function: Function, /) -> Function: ...
@overload
def helper(**options: Any) -> Callable[[Function], Function]: ...
def helper(function: Any = None, /, **options: Any) -> Any:
    """A `kernel` that only other kernels call, and that allocates nothing: no wrapper, no reference counts.

    Its integer arguments become int64, or Numba would compile it again for each constant and each width.
    """
    if function is None:
        return functools.partial(helper, **options)
    compiled: Any = kernel(no_cpython_wrapper=True, _nrt=False, **options)(function)
    if compiled is not function:
        template_for = compiled.get_call_template
        compiled.get_call_template = lambda kinds, keywords: template_for(
            tuple(map(_general, kinds)), keywords
        )
    return compiled


def _general(kind: Any) -> Any:
    return numba.types.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)


def inlined(function: Function) -> Function:
    """A `kernel` that only other kernels call, and that becomes a part of each."""
    return kernel(no_cpython_wrapper=True, _nrt=False, forceinline=True)(function)


def specialised(function: Function, *examples: Any) -> Function:
    """A kernel for arguments of the same types as these, which later calls must keep to: it checks none.

    That saves about 15 microseconds a call, where the arguments hold dozens of arrays.
    """
    dispatcher: Any = function
    return dispatcher.compile(tuple(map(numba.typeof, examples))) if is_jitted(function) else function


def bundle(record: Record) -> Record:
    """Let a NamedTuple that only Python builds pass between kernels whole, which compiles faster.

    Numba would take it apart for every call, into seven numbers or more for each of its arrays.
    """
    typeof_impl.register(record)(
        lambda value, context: _BundleType([typeof_impl(field, context) for field in value], record)
    )
    return record


class _BundleType(numba.types.NamedTuple):
    pass


@register_model(_BundleType)
class _BundleModel(models.TupleModel):
    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value

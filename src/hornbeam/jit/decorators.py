"""Compiler policy: how every kernel is compiled and cached."""

import functools
from collections.abc import Callable
from typing import Any, overload

import numba
from numba.extending import is_jitted

from hornbeam.jit.cache import cache_for
from hornbeam.jit.compiler import compiler_with
from hornbeam.jit.intrinsics import Function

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
        options: For `numba.njit`. Never set `fastmath`, whose results depend on what the compiler inlines.
    """
    if function is None:
        return functools.partial(kernel, optsize=optsize, noinline=noinline, **options)
    attributes = {"optsize": optsize, "noinline": noinline}
    compiler = compiler_with(tuple(name for name, is_set in attributes.items() if is_set))
    dispatcher = numba.njit(pipeline_class=compiler, **_POLICY | options)(function)
    if dispatcher is not function and (cache := cache_for(function)):
        dispatcher._cache = cache
    return dispatcher


@overload
def helper(function: Function, /) -> Function: ...
@overload
def helper(**options: Any) -> Callable[[Function], Function]: ...
def helper(function: Any = None, /, **options: Any) -> Any:
    """A `kernel` that only other kernels call, and that allocates nothing.

    It needs no Python wrapper and no reference counts. Its integer arguments become int64, since Numba would
    otherwise compile it again for each constant and each width.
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
    """Compile a kernel for the types of these arguments. The result checks no types, so calls must match.

    Skipping the check saves about 15 microseconds a call, where the arguments hold dozens of arrays.
    """
    dispatcher: Any = function
    return dispatcher.compile(tuple(map(numba.typeof, examples))) if is_jitted(function) else function

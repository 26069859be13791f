"""A quicker Numba compiler. This builds on Numba's library classes, which are not a public interface.

Numba optimises every function and emits its machine code, and does so again inside each function above it.
Here a helper, which only kernels call, stays IR until it is part of a kernel that Python calls.
"""

import functools
import gc
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.untyped_passes import IRProcessing

from hornbeam.jit.shortcuts import RememberingContext, UseIntrinsics

_MANGLED_PREFIX, _WRAPPER_PREFIX = "_ZN", "_ZN7cpython"
# These passes serve `with`, closures, `raise`, `literally` and fused array expressions, which no kernel has.
_UNUSED_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "RewriteSemanticConstants",
    "RewriteDynamicRaises",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
}


@functools.cache
def compiler_with(attributes: tuple[str, ...]) -> type[Compiler]:
    """A compiler that gives the function these LLVM attributes."""
    return type("KernelCompiler", (_KernelCompiler,), {"attributes": attributes})


class _KernelCompiler(Compiler):
    attributes: tuple[str, ...]

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].__name__ not in _UNUSED_PASSES]
        pipeline.add_pass_after(UseIntrinsics, IRProcessing)
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, source: Callable[..., Any]) -> Any:
        kind = _HelperLibrary if self.state.flags.no_cpython_wrapper else _KernelLibrary
        library = self.state.library = kind(self.state.targetctx.codegen(), source.__qualname__)
        self.state.typingctx = RememberingContext(self.state.typingctx)
        library.attributes = self.attributes
        library.enable_object_caching()
        # Compiling makes millions of lasting objects. Searching them for cycles would add 10% to its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(source)
        finally:
            if was_collecting:
                gc.enable()


class _Library(JITCodeLibrary):
    attributes: tuple[str, ...] = ()

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.name.startswith(_WRAPPER_PREFIX):
                # The wrapper that unpacks Python's arguments is long, and only calls the C API.
                function.attributes.update(("noinline", "optnone"))
            elif function.name.startswith(_MANGLED_PREFIX) and not function.is_declaration:
                function.attributes.update(self.attributes)
        super().add_ir_module(module)

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """Optimise only enough to shrink the IR that each caller will copy."""
        module.data_layout = self.codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self.codegen._pass_builder())


class _HelperLibrary(_Library):
    """A helper's library. It keeps its IR for its callers, and has no machine code of its own."""

    def _optimize_final_module(self) -> None:
        _relink(self._final_module, llvm.Linkage.external, llvm.Linkage.linkonce_odr)
        self._shared_module = self._final_module.clone()
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self.codegen._pass_builder())


class _KernelLibrary(_Library):
    """A kernel's library, with private copies of its callees. Numba would use whichever was loaded first."""

    def _optimize_final_module(self) -> None:
        _relink(self._final_module, llvm.Linkage.linkonce_odr, llvm.Linkage.internal)
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def _relink(module: llvm.ModuleRef, old: llvm.Linkage, new: llvm.Linkage) -> None:
    for function in module.functions:
        if function.linkage == old and not function.is_declaration:
            function.linkage = new

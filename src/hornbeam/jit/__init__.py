"""Compiling with Numba: the decorators, their cache, and SIMD vectors."""

from hornbeam.jit.bundles import bundle
from hornbeam.jit.decorators import helper, inlined, kernel, specialised

__all__ = ["bundle", "helper", "inlined", "kernel", "specialised"]
